"""The models that `bench/run fit` trains, each with random rows for it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

keras = tf.keras
layers = keras.layers
WORDS, LENGTH = 2000, 64


def _convolutional() -> Any:
    def block(filters: int) -> list[Any]:
        convolution = layers.Conv2D(filters, 3, use_bias=False)
        return [convolution, layers.BatchNormalization(), layers.ReLU(), layers.MaxPooling2D()]

    return keras.Sequential([keras.Input([28, 28, 1]), *block(32), *block(64), layers.Flatten()])


def _transformer() -> Any:
    tokens = keras.Input([LENGTH], dtype="int64")
    x = layers.Embedding(WORDS, 128, mask_zero=True)(tokens)
    for _ in range(2):
        seen = layers.MultiHeadAttention(4, 32, dropout=0.1)(x, x)
        x = layers.LayerNormalization()(layers.Add()([x, layers.Dropout(0.1)(seen)]))
        mixed = layers.Dense(128)(layers.Dense(512, "relu")(x))
        x = layers.LayerNormalization()(layers.Add()([x, layers.Dropout(0.1)(mixed)]))
    return keras.Model(tokens, layers.GlobalAveragePooling1D()(x))


def _lstm() -> Any:
    stack = [layers.Embedding(WORDS, 64), layers.LSTM(128)]
    return keras.Sequential([keras.Input([LENGTH], dtype="int64"), *stack])


def _dense(inputs: int, *widths: int) -> Any:
    return keras.Sequential(
        [keras.Input([inputs]), *(layers.Dense(each, "relu") for each in widths)]
    )


_BODIES: dict[str, Callable[[], Any]] = {
    "convolutional": _convolutional,
    "transformer": _transformer,
    "lstm": _lstm,
    "wide": lambda: _dense(784, 2048, 2048),
    "tiny": lambda: _dense(64, 64),
    "resnet": lambda: keras.applications.ResNet50(False, None, None, (128, 128, 3), "avg"),
}


def build(name: str) -> Any:
    """A name that is a number is a table of so many rows."""
    if name.isdigit():
        body = keras.Sequential([keras.Input([], dtype="int64"), layers.Embedding(int(name), 16)])
    else:
        body = _BODIES[name]()
    model = keras.Model(body.inputs[0], layers.Dense(10, "softmax")(body.outputs[0]))
    model.compile("sgd" if name.isdigit() else "adam", "sparse_categorical_crossentropy")
    return model


def rows_for(name: str, model: Any, count: int) -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    shape = (count, *model.input_shape[1:])
    if name.isdigit():
        x = random.integers(0, int(name), shape)
    elif name in ("transformer", "lstm"):
        is_word = np.arange(LENGTH) < random.integers(LENGTH // 2, LENGTH, (count, 1))
        x = random.integers(1, WORDS, shape) * is_word
    else:
        x = random.random(shape, np.float32)
    return x, random.integers(0, 10, count)
