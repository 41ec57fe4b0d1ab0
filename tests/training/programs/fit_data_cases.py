"""Cases of fit_cases.py in which the workers' data or preprocessing differ from the chief's."""

import numpy as np
import tensorflow as tf
from cases import RANK, WORKERS, case, fit, keras, layers
from small_problem import IDS, ROWS, X, Y, batches, own_batches, row_table, stacked
from treadle import BadRequest, distributed

WORDS = np.array([f"word{number}" for number in range(20)])
NUMBERS = np.arange(48)[:, None]
TARGETS = (1 + NUMBERS / 48).astype("float32")
# Lengths from 1 to 6, with no 0 among the tokens, since that is the padding.
SEQUENCES = [(1 + (row + np.arange(1 + row * 5 % 11 % 6)) % 9).tolist() for row in range(ROWS)]


def with_answers(model, x, *data, **keywords):
    """The answers show what the model holds besides its weights."""
    return [fit(model, *data, **keywords), model(tf.constant(x)).numpy()]


@case
def vocabularies_in_another_order_on_each_worker():
    words, numbers = (np.roll(each, 3 * RANK).tolist() for each in (WORDS, np.arange(20)))
    sentences = np.array([[" ".join(row)] for row in WORDS[IDS]])
    results = []
    for lookup, x in [
        (layers.StringLookup(vocabulary=words), WORDS[IDS]),
        (layers.IntegerLookup(vocabulary=numbers), IDS),
        (layers.TextVectorization(vocabulary=words, output_sequence_length=3), sentences),
    ]:
        stack = lookup, layers.Embedding(22, 2), layers.Reshape([6])
        model = stacked(*stack, shape=x.shape[1:], dtype=tf.constant(x).dtype.name)
        results.append(with_answers(model, x, batches(x, Y)))
        results.append([str(token) for token in lookup.get_vocabulary()])
    return results


@case
def normalisation_adapted_on_another_sample_on_each_worker():
    scaling = layers.Normalization()
    scaling.adapt(X[12 * RANK :][:12])
    return with_answers(stacked(scaling), X, X, Y, batch_size=16)


@case
def bins_adapted_on_another_sample_on_each_worker():
    bins = layers.Discretization(num_bins=4)
    bins.adapt(X[12 * RANK :][:12])
    model = stacked(bins, layers.Embedding(4, 2), layers.Flatten())
    return with_answers(model, X, X, Y, batch_size=16)


@case
def arrays_in_another_order_on_each_worker():
    order = np.roll(np.arange(ROWS), 5 * RANK)
    return [
        fit(stacked(layers.Dense(4, "tanh")), X[order], Y[order], batch_size=16, shuffle=False),
        fit(stacked(layers.Dense(4, "tanh")), X[order], Y[order], validation_split=0.25),
    ]


@case
def another_split_on_each_worker():
    def train(shift):
        used, held = np.split(np.roll(np.arange(48), shift), [32])
        data = {"validation_data": (NUMBERS[held], TARGETS[held]), "shuffle": False}
        return fit(model, NUMBERS[used], TARGETS[used], batch_size=16, **data)

    model = row_table(48)
    # To train on the chief's split is right, and so is to refuse before any update.
    try:
        return train(5 * RANK)
    except BadRequest:
        assert not model.get_weights()[0].any()
        return train(0)


def assert_each_row_once(result, epochs):
    """In a batch of 16, a step of `row_table` takes a row's weight an eighth of the way."""
    np.testing.assert_allclose(result["weights"][0], TARGETS * (1 - (7 / 8) ** epochs), 1e-5)
    return result


@case
def a_dataset_shuffled_without_a_seed():
    tf.random.set_seed(None)
    rows = tf.data.Dataset.from_tensor_slices((NUMBERS, TARGETS)).shuffle(48)
    return assert_each_row_once(fit(row_table(48), rows.batch(16)), epochs=2)


@case
def a_sequence_that_reshuffles_itself_without_a_seed():
    class Batches(keras.utils.Sequence):
        order = np.arange(48)

        def __len__(self):
            return 3

        def __getitem__(self, index):
            chosen = self.order[16 * index :][:16]
            return NUMBERS[chosen], TARGETS[chosen]

        def on_epoch_end(self):
            self.order = np.random.default_rng().permutation(48)

    return assert_each_row_once(fit(row_table(48), Batches(), epochs=3, shuffle=False), epochs=3)


def sequences():
    return tf.data.Dataset.from_tensor_slices((tf.ragged.constant(SEQUENCES), Y))


@case
def shards_padded_to_different_lengths():
    # The map makes each row a plain tensor, which padded_batch needs.
    rows = distributed.shard(sequences().map(lambda x, y: (x, y)))
    stack = layers.Embedding(10, 3, mask_zero=True), layers.GRU(3)
    return fit(stacked(*stack, shape=(None,), dtype="int32"), rows.padded_batch(12 // WORKERS))


@case
def ragged_shards():
    class Bags(keras.Model):
        def __init__(self):
            super().__init__()
            self.table, self.last = layers.Embedding(10, 3), layers.Dense(1)

        def call(self, x):
            return self.last(tf.reduce_mean(x.with_values(self.table(x.values)), axis=1))

    model = Bags()
    model(tf.ragged.constant(SEQUENCES))
    model.compile(keras.optimizers.SGD(0.1), "mse")
    return fit(model, own_batches(sequences()))


@case
def shards_under_batch_normalisation():
    rows = tf.data.Dataset.from_tensor_slices((X[:43], Y[:43]))
    model = stacked(layers.Dense(3), layers.BatchNormalization(momentum=0.5))
    return fit(model, own_batches(rows))


@case
def shards_follow_one_another_in_the_global_batch():
    def in_turn(batch):
        return np.concatenate([batch[rank::WORKERS] for rank in range(WORKERS)])

    # Each row carries its expected place in the batch, and the layer gives its distance from that.
    places = np.tile(in_turn(np.arange(12)).argsort(), 2).astype("float32")[:, None]
    distance = layers.Lambda(lambda x: x - (tf.cumsum(tf.ones_like(x)) - 1))
    rows = tf.data.Dataset.from_tensor_slices((places, Y[:24]))
    return fit(stacked(distance, shape=(1,)), own_batches(rows))
