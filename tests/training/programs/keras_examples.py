"""Whole programs as Keras's users write them: python keras_examples.py OUTPUT [CASE...]

The examples here learn from images, text, graphs and tables. The generative ones run too.
"""

import sys

import generative_examples  # noqa: F401
import numpy as np
import tensorflow as tf
from cases import IS_KERAS_3, case, descend, evaluate, fit, keras, keras_3_case, layers, main
from example_parts import (
    BATCH,
    CLASSES,
    FEATURES,
    IMAGES,
    ROWS,
    SEQUENCES,
    SGD,
    TOKENS,
    VOCABULARY,
    Trainer,
    batches,
    encoder,
)

ENTROPY = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def normalised_convolution(x, filters, size=3, strides=1):
    x = layers.Conv2D(filters, size, strides, "same", use_bias=False)(x)
    return layers.BatchNormalization(momentum=0.8)(x)


@case
def a_residual_network():
    images = keras.Input([8, 8, 1])
    x = layers.ReLU()(normalised_convolution(images, 3))
    for filters, strides in (3, 1), (6, 2):
        inner = layers.ReLU()(normalised_convolution(x, filters, strides=strides))
        shortcut = x if strides == 1 else normalised_convolution(x, filters, 1, strides)
        x = layers.ReLU()(layers.Add()([shortcut, normalised_convolution(inner, filters)]))
    x = layers.Dropout(0.25)(layers.GlobalAveragePooling2D()(x))
    model = keras.Model(images, layers.Dense(3)(x))
    model.compile(SGD(0.02, momentum=0.9), ENTROPY, metrics=["accuracy"])
    return fit(model, IMAGES, CLASSES, batch_size=BATCH, validation_data=(IMAGES, CLASSES))


@case
def a_u_net_with_a_dice_loss():
    def dice(truth, answer):
        return 1 - 2 * tf.reduce_sum(truth * answer) / tf.reduce_sum(truth + answer)

    images = keras.Input([8, 8, 1])
    fine = layers.Activation("tanh")(normalised_convolution(images, 2))
    coarse = layers.SeparableConv2D(4, 3, padding="same")(layers.MaxPooling2D()(fine))
    both = layers.Concatenate()([fine, layers.UpSampling2D(interpolation="bilinear")(coarse)])
    model = keras.Model(images, layers.Conv2D(1, 1, activation="sigmoid")(both))
    model.compile(SGD(0.3), dice, metrics=[keras.metrics.BinaryIoU(name="overlap")])
    data = batches((IMAGES, (IMAGES > 0.6).astype("float32")))
    return [fit(model, data), evaluate(model, data)]


@keras_3_case
def contrastive_pretraining_with_a_probe():
    class Contrastive(Trainer):
        def train_step(self, data):
            images, labels = data
            own = tf.range(tf.shape(images)[0])
            with tf.GradientTape() as tape:
                views = [self.network(self.distort(images, training=True)) for _ in range(2)]
                first, second = (tf.math.l2_normalize(view, axis=1) for view in views)
                likeness = tf.matmul(first, second, transpose_b=True) / 0.5
                contrast = (ENTROPY(own, likeness) + ENTROPY(own, tf.transpose(likeness))) / 2
            descend(self.optimizer, tape, contrast, self.network.trainable_weights)
            with tf.GradientTape() as tape:
                probing = ENTROPY(labels, self.probe(self.network(images)))
            descend(self.probes_optimizer, tape, probing, self.probe.trainable_weights)
            matched = tf.argmax(likeness, axis=0, output_type=tf.int32) == own
            return self.logs(contrast, probing, tf.cast(matched, tf.float32))

    distortions = [layers.RandomFlip("horizontal"), layers.GaussianNoise(0.1)]
    networks = {
        "distort": keras.Sequential([keras.Input([8, 8, 1]), *distortions]),
        "network": encoder(4),
        "probe": keras.Sequential([keras.Input([4]), layers.Dense(3)]),
    }
    model = Contrastive("contrast", "probing", "matched", **networks)
    model.probes_optimizer = SGD(0.1)
    model.compile(SGD(0.02))
    return fit(model, batches((IMAGES, CLASSES)))


@case
def knowledge_distillation():
    class Distiller(Trainer):
        def train_step(self, data):
            images, labels = data
            taught = tf.nn.softmax(self.teacher(images, training=False) / 3)
            with tf.GradientTape() as tape:
                scores = self.student(images, training=True)
                imitation = 9 * keras.losses.KLDivergence()(taught, tf.nn.softmax(scores / 3))
                loss = 0.7 * imitation + 0.3 * ENTROPY(labels, scores)
            descend(self.optimizer, tape, loss, self.student.trainable_weights)
            return self.logs(imitation, loss)

    teacher, data = encoder(3), batches((IMAGES, CLASSES))
    teacher.compile(SGD(0.1), ENTROPY)
    lessons = fit(teacher, data)
    model = Distiller("imitation", "total", teacher=teacher, student=encoder(3))
    model.compile(SGD(0.1))
    return [lessons, fit(model, data)]


@case
def semi_supervised_learning_with_two_batch_sizes():
    class PseudoLabels(Trainer):
        def train_step(self, data):
            (images, labels), unlabelled = data
            known = tf.shape(images)[0]
            with tf.GradientTape() as tape:
                everything = tf.concat([images, unlabelled, unlabelled[:, :, ::-1]], 0)
                scores = self.network(everything, training=True)
                plain, mirrored = tf.split(scores[known:], 2)
                guesses = tf.stop_gradient(tf.nn.softmax(plain))
                confidence = tf.reduce_max(guesses, axis=1)
                is_sure = tf.cast(confidence > tf.reduce_mean(confidence), tf.float32)
                agreement = ENTROPY(tf.argmax(guesses, axis=1), mirrored, is_sure)
                loss = ENTROPY(labels, scores[:known]) + 0.5 * agreement
            descend(self.optimizer, tape, loss, self.network.trainable_weights)
            return self.logs(loss, is_sure)

    stack = [encoder(6), layers.BatchNormalization(), layers.Dense(3)]
    network = keras.Sequential([keras.Input([8, 8, 1]), *stack])
    model = PseudoLabels("total", "sure", network=network)
    model.compile(SGD(0.02))
    labelled = batches((IMAGES[:10], CLASSES[:10]), 4)
    return fit(model, tf.data.Dataset.zip((labelled, batches(IMAGES[::-1] ** 2))))


@keras_3_case
def mixup_in_the_step():
    class Mixing(Trainer):
        def train_step(self, data):
            images, labels = data[0], tf.one_hot(data[1], 3)
            rows = tf.shape(images)[0]
            partners = keras.random.shuffle(tf.range(rows), seed=self.seeds)
            part = keras.random.beta((rows, 1), 0.4, 0.4, seed=self.seeds)
            images += part[:, :, None, None] * (tf.gather(images, partners) - images)
            labels += part * (tf.gather(labels, partners) - labels)
            with tf.GradientTape() as tape:
                each = tf.nn.softmax_cross_entropy_with_logits(labels, self.network(images))
                loss = tf.reduce_mean(each)
            descend(self.optimizer, tape, loss, self.network.trainable_weights)
            return self.logs(each)

    model = Mixing("entropy", network=encoder(3))
    model.compile(SGD(0.1))
    return fit(model, batches((IMAGES, CLASSES)))


@case
def sharpness_aware_minimisation():
    class Sharpness(Trainer):
        def slope(self, images, labels):
            with tf.GradientTape() as tape:
                loss = ENTROPY(labels, self.network(images))
            return loss, tape.gradient(loss, self.network.trainable_weights)

        def train_step(self, data):
            weights = self.network.trainable_weights
            here, gradients = self.slope(*data)
            length = tf.linalg.global_norm(gradients)
            climbs = [0.1 * gradient / length for gradient in gradients]
            for weight, climb in zip(weights, climbs):
                weight.assign_add(climb)
            uphill, gradients = self.slope(*data)
            for weight, climb in zip(weights, climbs):
                weight.assign_sub(climb)
            self.optimizer.apply_gradients(zip(gradients, weights))
            return self.logs(here, uphill)

    model = Sharpness("here", "uphill", network=encoder(3))
    model.compile(SGD(0.1))
    return fit(model, batches((IMAGES, CLASSES)))


class Transformer(layers.Layer):
    """Embeds tokens and their places, and passes them through one block that ignores padding."""

    def __init__(self, dropout):
        super().__init__()
        self.tokens, self.places = layers.Embedding(VOCABULARY, 8), layers.Embedding(6, 8)
        self.attention = layers.MultiHeadAttention(2, 4, dropout=dropout)
        self.wide, self.narrow = layers.Dense(10, "gelu"), layers.Dense(8)
        self.norms = [layers.LayerNormalization(epsilon=0.01) for _ in range(2)]
        self.dropout = layers.Dropout(dropout)

    def call(self, tokens, training=None):
        x = self.tokens(tokens) + self.places(tf.range(tf.shape(tokens)[1]))
        seen = self.attention(x, x, attention_mask=(tokens != 0)[:, None], training=training)
        x = self.norms[0](x + seen)
        return self.norms[1](x + self.dropout(self.narrow(self.wide(x)), training=training))

    def compute_mask(self, tokens, mask=None):
        return tokens != 0


@case
def a_transformer_that_classifies_text():
    words = [f"word{number}" for number in range(VOCABULARY)]
    texts = np.array([[" ".join(words[token] for token in row).title()] for row in SEQUENCES])
    stack = [
        layers.TextVectorization(vocabulary=words[2:], output_sequence_length=6),
        Transformer(dropout=0.2),
        layers.GlobalAveragePooling1D(),
        layers.Dense(3),
    ]
    model = keras.Sequential([keras.Input([1], dtype="string"), *stack])
    model.compile(SGD(0.01), ENTROPY, metrics=["accuracy"])
    return fit(model, batches((texts, CLASSES)))


@keras_3_case
def a_masked_language_model():
    class Masked(Trainer):
        def train_step(self, tokens):
            is_hidden = (self.uniform(tf.shape(tokens)[0], 6) < 0.3) & (tokens != 0)
            shown = tf.where(is_hidden, tf.ones_like(tokens), tokens)
            with tf.GradientTape() as tape:
                states = tf.boolean_mask(self.network(shown, training=True), is_hidden)
                loss = ENTROPY(tf.boolean_mask(tokens, is_hidden), self.guess(states))
            descend(self.optimizer, tape, loss, self.trainable_weights)
            return self.logs(loss, tf.shape(states)[0])

    network = keras.Sequential([keras.Input([6], dtype="int64"), Transformer(dropout=0.0)])
    guess = keras.Sequential([keras.Input([8]), layers.Dense(VOCABULARY)])
    model = Masked("entropy", "hidden", network=network, guess=guess)
    model.compile(SGD(0.01))
    return fit(model, batches(TOKENS))


@case
def a_masked_sequence_to_sequence_model():
    # Keras 2 draws these masks in a loop's parallel iterations, so not even it can repeat them.
    rate = 0.2 if IS_KERAS_3 else 0.0
    source, so_far = (keras.Input([None], dtype="int32") for _ in range(2))
    reader = layers.Bidirectional(layers.LSTM(2, recurrent_dropout=rate))
    summary = reader(layers.Embedding(VOCABULARY, 3, mask_zero=True)(source))
    writer = layers.GRU(4, return_sequences=True, dropout=rate, recurrent_dropout=rate)
    written = layers.Embedding(VOCABULARY, 3, mask_zero=True)(so_far)
    scores = layers.Dense(VOCABULARY)(writer(written, initial_state=summary))
    model = keras.Model([source, so_far], scores)
    model.compile(SGD(0.5), ENTROPY, metrics=["accuracy"])

    def reversal(row):
        answer = row[::-1]
        return (row, tf.concat([[1], answer[:-1]], 0)), answer

    rows = tf.data.Dataset.from_tensor_slices(tf.ragged.constant(SEQUENCES)).map(reversal)
    return fit(model, rows.padded_batch(BATCH))


@case
def a_graph_network_that_classifies_nodes():
    senders, receivers = np.random.default_rng(1).integers(0, ROWS, (2, 40))

    class Graph(keras.Model):
        """Passes messages over the whole graph, and answers for the batch's nodes."""

        def __init__(self):
            super().__init__()
            self.message, self.update = layers.Dense(4, "tanh"), layers.Dense(6, "tanh")
            self.last = layers.Dense(3)

        def call(self, nodes):
            states = tf.constant(FEATURES)
            for _ in range(2):
                messages = self.message(tf.gather(states, senders))
                heard = tf.math.unsorted_segment_mean(messages, receivers, ROWS)
                states += self.update(tf.concat([states, heard], 1))
            return self.last(tf.gather(states, nodes))

    model = Graph()
    model.compile(SGD(0.1), ENTROPY)
    return fit(model, np.arange(ROWS), CLASSES, batch_size=BATCH)


@case
def a_graph_network_that_classifies_molecules():
    class Molecules(keras.Model):
        """Joins the batch's molecules into one graph, whose atoms are rows of another number."""

        def __init__(self):
            super().__init__()
            self.atoms, self.message = layers.Embedding(VOCABULARY, 4), layers.Dense(4, "tanh")
            self.last = layers.Dense(3)

        def call(self, tokens):
            places = tf.where(tokens != 0)
            molecule, states = places[:, 0], self.atoms(tf.gather_nd(tokens, places))
            bonds = tf.where(molecule[1:] == molecule[:-1])[:, 0]  # each molecule is a chain
            messages = self.message(tf.gather(states, bonds))
            states += tf.math.unsorted_segment_sum(messages, bonds + 1, tf.shape(states)[0])
            return self.last(tf.math.segment_sum(states, molecule))

    model = Molecules()
    model(TOKENS)
    model.compile(SGD(0.1), ENTROPY)
    return fit(model, batches((TOKENS, CLASSES)))


@case
def a_wide_and_deep_model_with_ragged_and_sparse_inputs():
    class WideAndDeep(keras.Model):
        def __init__(self):
            super().__init__()
            self.wide = self.add_weight(name="wide", shape=(6, 1), initializer="glorot_uniform")
            self.items, self.hidden = layers.Embedding(VOCABULARY, 4), layers.Dense(5, "tanh")
            self.last = layers.Dense(1)

        def call(self, x):
            history = x["history"].with_values(self.items(x["history"].values))
            deep = self.hidden(tf.concat([x["numbers"], tf.reduce_sum(history, axis=1)], 1))
            wide = tf.sparse.sparse_dense_matmul(x["crosses"], tf.identity(self.wide))
            return tf.sigmoid(wide + self.last(deep))

    x = {
        "numbers": tf.constant(FEATURES),
        "history": tf.ragged.constant([row[2:] for row in SEQUENCES]),  # some have none
        "crosses": tf.sparse.from_dense(np.where(FEATURES > 0.7, FEATURES, 0)),
    }
    model = WideAndDeep()
    model(x)
    model.compile(keras.optimizers.Adagrad(0.1), "binary_crossentropy", metrics=["AUC"])
    return fit(model, batches((x, (CLASSES[:, None] == 1).astype("float32"))))


if __name__ == "__main__":
    main(*sys.argv[1:])
