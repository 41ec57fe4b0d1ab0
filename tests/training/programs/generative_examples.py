"""Examples of keras_examples.py that learn to make data."""

import tensorflow as tf
from cases import case, descend, fit, keras, keras_3_case, layers
from example_parts import FEATURES, IMAGES, SGD, Trainer, batches, encoder


def decoder(inputs, *middle):
    start = [keras.Input([inputs]), layers.Dense(32, "tanh"), layers.Reshape([4, 4, 2])]
    last = layers.Conv2DTranspose(1, 4, 2, "same", activation="sigmoid")
    return keras.Sequential([*start, *middle, last])


@keras_3_case
def a_convolutional_gan():
    entropy = keras.losses.BinaryCrossentropy(from_logits=True)

    class Gan(Trainer):
        def train_step(self, real):
            rows = tf.shape(real)[0]
            both = tf.concat([self.maker(self.normal(rows, 4), training=True), real], 0)
            truth = tf.concat([tf.zeros([rows, 1]), tf.ones([rows, 1])], 0)
            truth = tf.abs(truth - 0.1 * self.uniform(2 * rows, 1))
            with tf.GradientTape() as tape:
                judging = entropy(truth, self.judge(both, training=True))
            descend(self.optimizer, tape, judging, self.judge.trainable_weights)
            with tf.GradientTape() as tape:
                fakes = self.maker(self.normal(rows, 4), training=True)
                fooling = entropy(tf.ones([rows, 1]), self.judge(fakes, training=True))
            descend(self.makers_optimizer, tape, fooling, self.maker.trainable_weights)
            return self.logs(judging, fooling)

    stack = [layers.Conv2D(3, 3, 2), layers.BatchNormalization(), layers.LeakyReLU(0.2)]
    judge = keras.Sequential([keras.Input([8, 8, 1]), *stack, layers.Flatten(), layers.Dense(1)])
    model = Gan("judging", "fooling", judge=judge, maker=decoder(4, layers.BatchNormalization()))
    model.makers_optimizer = SGD(0.05, momentum=0.5)
    model.compile(SGD(0.05, momentum=0.5))
    return fit(model, batches(IMAGES))


@keras_3_case
def a_wasserstein_gan_with_a_gradient_penalty():
    class Gan(Trainer):
        def penalty(self, real, fake):
            between = real + self.uniform(tf.shape(real)[0], 1, 1, 1) * (fake - real)
            with tf.GradientTape() as tape:
                tape.watch(between)
                scores = self.critic(between)
            slopes = tf.sqrt(tf.reduce_sum(tape.gradient(scores, between) ** 2, [1, 2, 3]))
            return tf.reduce_mean((slopes - 1) ** 2)

        def train_step(self, real):
            rows = tf.shape(real)[0]
            for _ in range(2):
                fake = self.maker(self.normal(rows, 4))
                with tf.GradientTape() as tape:
                    gap = tf.reduce_mean(self.critic(fake)) - tf.reduce_mean(self.critic(real))
                    cost = gap + 5 * self.penalty(real, fake)
                descend(self.optimizer, tape, cost, self.critic.trainable_weights)
            with tf.GradientTape() as tape:
                fooling = -tf.reduce_mean(self.critic(self.maker(self.normal(rows, 4))))
            descend(self.makers_optimizer, tape, fooling, self.maker.trainable_weights)
            return self.logs(cost, fooling)

    model = Gan("cost", "fooling", critic=encoder(1), maker=decoder(4))
    model.makers_optimizer = SGD(0.05)
    model.compile(SGD(0.01))
    return fit(model, batches(IMAGES))


@keras_3_case
def a_variational_autoencoder():
    class Sample(layers.Layer):
        def __init__(self):
            super().__init__()
            self.seeds = keras.random.SeedGenerator()

        def call(self, moments):
            mean, log_variance = tf.split(moments, 2, axis=1)
            divergence = tf.exp(log_variance) + mean**2 - 1 - log_variance
            self.add_loss(0.5 * tf.reduce_mean(tf.reduce_sum(divergence, axis=1)))
            noise = keras.random.normal(tf.shape(mean), seed=self.seeds)
            return mean + noise * tf.exp(log_variance / 2)

    def summed_over_pixels(image, copy):
        return tf.reduce_sum(keras.losses.binary_crossentropy(image, copy), [1, 2])

    model = keras.Sequential([keras.Input([8, 8, 1]), encoder(4), Sample(), decoder(2)])
    model.compile(SGD(0.01), summed_over_pixels)
    return fit(model, IMAGES, IMAGES, batch_size=7, validation_data=(IMAGES, IMAGES))


@case
def a_vector_quantised_autoencoder():
    class Codebook(layers.Layer):
        def build(self, shape):
            self.codes = self.add_weight(name="codes", shape=(6, 2), initializer="glorot_uniform")

        def call(self, x):
            flat = tf.reshape(x, [-1, 2])
            distances = tf.reduce_sum((flat[:, None] - self.codes) ** 2, axis=2)
            chosen = tf.one_hot(tf.argmin(distances, axis=1), 6)
            nearest = tf.reshape(tf.matmul(chosen, self.codes), tf.shape(x))
            self.add_loss(tf.reduce_mean((nearest - tf.stop_gradient(x)) ** 2))
            self.add_loss(0.25 * tf.reduce_mean((tf.stop_gradient(nearest) - x) ** 2))
            return x + tf.stop_gradient(nearest - x)

    down, up = layers.Conv2D(2, 3, 2, "same"), layers.Conv2DTranspose(1, 3, 2, "same")
    model = keras.Sequential([keras.Input([8, 8, 1]), down, Codebook(), up])
    model.compile(SGD(0.1), "mse")
    return fit(model, batches((IMAGES, IMAGES)))


@keras_3_case
def a_diffusion_model_with_an_averaged_network():
    def denoiser():
        noisy, angle = keras.Input([6]), keras.Input([1])
        waves = layers.Lambda(lambda x: tf.sin(x * [1.0, 2.0, 4.0]))(angle)
        hidden = layers.Dense(8, use_bias=False)(layers.Concatenate()([noisy, waves]))
        hidden = layers.Activation("swish")(layers.BatchNormalization(momentum=0.8)(hidden))
        return keras.Model([noisy, angle], layers.Dense(6)(hidden))

    class Diffusion(Trainer):
        def error(self, network, clean, training):
            rows = tf.shape(clean)[0]
            angle, noise = 1.5 * self.uniform(rows, 1), self.normal(rows, 6)
            noisy = tf.cos(angle) * clean + tf.sin(angle) * noise
            return tf.reduce_mean((network([noisy, angle], training=training) - noise) ** 2)

        def train_step(self, clean):
            with tf.GradientTape() as tape:
                error = self.error(self.network, clean, True)
            descend(self.optimizer, tape, error, self.network.trainable_weights)
            for average, weight in zip(self.averaged.weights, self.network.weights):
                average.assign(0.8 * average + 0.2 * weight)
            return self.logs(error)

        def test_step(self, clean):
            return self.logs(self.error(self.averaged, clean, False))

    model = Diffusion("error", network=denoiser(), averaged=denoiser())
    model.averaged.set_weights(model.network.get_weights())
    model.compile(SGD(0.1))
    return fit(model, batches(FEATURES), validation_data=batches(FEATURES))
