"""The synthetic data and the parts that the examples of keras_examples.py share."""

import numpy as np
import tensorflow as tf
from cases import IS_KERAS_3, keras, layers

SGD = keras.optimizers.SGD

# Batches of 7, 7 and 5 rows cut unevenly for two and for three workers.
ROWS, BATCH = 19, 7
random = np.random.default_rng(0)
CLASSES = random.integers(0, 3, ROWS)
IMAGES = random.uniform(0, 0.6, (ROWS, 8, 8, 1)).astype("float32")
for image, label in zip(IMAGES, CLASSES):
    image[2 * label : 2 * label + 3] += 0.4  # the class is the place of a bright band
FEATURES = (random.normal(size=(ROWS, 6)) + np.eye(6)[CLASSES]).astype("float32")
VOCABULARY = 12  # of which 0 is the padding, and 1 is kept for a mark
SEQUENCES = [random.integers(2, VOCABULARY, 2 + row // 7 + row % 3).tolist() for row in range(ROWS)]
TOKENS = np.array([row + [0] * (6 - len(row)) for row in SEQUENCES])


def batches(data, size=BATCH):
    return tf.data.Dataset.from_tensor_slices(data).batch(size)


def encoder(outputs):
    stack = [layers.Conv2D(3, 3, 2, "same", activation="tanh"), layers.Flatten()]
    return keras.Sequential([keras.Input([8, 8, 1]), *stack, layers.Dense(outputs)])


class Trainer(keras.Model):
    """Holds the networks of a step of one's own, a seed, and the mean of each named number."""

    def __init__(self, *names, **networks):
        super().__init__()
        for name, network in networks.items():
            setattr(self, name, network)
        self.means = [keras.metrics.Mean(name=name) for name in names]
        if IS_KERAS_3:
            self.seeds = keras.random.SeedGenerator()
        self.built = True

    def normal(self, *shape):
        return keras.random.normal(shape, seed=self.seeds)

    def uniform(self, *shape):
        return keras.random.uniform(shape, seed=self.seeds)

    def logs(self, *numbers):
        for mean, number in zip(self.means, numbers):
            mean.update_state(number)
        return {mean.name: mean.result() for mean in self.means}
