"""The data and the network that most cases of fit_cases.py train."""

import numpy as np
import tensorflow as tf
from cases import WORKERS, keras, layers
from treadle import distributed

# In batches of 16 the last has one row: fewer than there are workers.
ROWS = 49
random = np.random.default_rng(0)
X = random.normal(size=(ROWS, 5)).astype("float32")
Y = (X[:, :1] - 2 * X[:, 1:2] + 0.3).astype("float32")
LABELS = (Y > 0).astype("float32")
CLASSES = X[:, :3].argmax(axis=1)
IDS = random.integers(0, 20, size=(ROWS, 3))
WEIGHTS = random.uniform(0, 3, ROWS).astype("float32")


def network(outputs=1, activation=None, optimizer="adam", loss="mse", **settings):
    hidden = layers.Dense(8, activation="tanh", kernel_regularizer="l2")
    model = keras.Sequential([keras.Input([5]), hidden, layers.Dense(outputs, activation)])
    model.compile(optimizer, loss, **settings)
    return model


def stacked(*stack, shape=(5,), dtype=None, rate=0.05, **settings):
    """The layers and one output, under SGD, which magnifies no rounding error."""
    model = keras.Sequential([keras.Input(shape, dtype=dtype), *stack, layers.Dense(1)])
    model.compile(keras.optimizers.SGD(rate), "mse", **settings)
    return model


def row_table(rows, *stack):
    """Has one weight for each row's number, so the weights show how often a row was trained on."""
    table = layers.Embedding(rows, 1, embeddings_initializer="zeros")
    model = keras.Sequential([keras.Input([1], dtype="int64"), table, layers.Flatten(), *stack])
    model.compile(keras.optimizers.SGD(1.0), "mse")
    return model


def batches(*columns):
    return tf.data.Dataset.from_tensor_slices(columns).batch(16)


def own_batches(rows):
    """Together, the workers' batches have the rows of one process's, in another order."""
    return distributed.shard(rows).batch(12 // WORKERS)
