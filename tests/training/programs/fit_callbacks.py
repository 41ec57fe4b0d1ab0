"""Keras's callbacks that write files, given to every worker. The chief checks what they wrote."""

import os
import time

import numpy as np
import tensorflow as tf
from treadle import distributed

keras = tf.keras
folder = os.environ["TREADLE_MODEL_DIR"]
x = np.linspace(-1, 1, 40, dtype="float32")[:, None]


class SlowChief(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        if epoch == 0 and distributed.is_chief():
            time.sleep(float(os.environ.get("PAUSE", 0)))


class Logging(keras.layers.Activation):
    def call(self, inputs):
        tf.summary.scalar("size", tf.reduce_mean(abs(inputs)))
        tf.summary.histogram("inputs", inputs)
        return inputs


model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1), Logging("linear")])
model.compile("sgd", "mse")
callbacks = [
    keras.callbacks.ModelCheckpoint(f"{folder}/best.keras", save_best_only=True),
    keras.callbacks.ModelCheckpoint(f"{folder}/{{epoch}}.weights.h5", save_weights_only=True),
    keras.callbacks.CSVLogger(f"{folder}/history.csv", append=True),
    keras.callbacks.TensorBoard(f"{folder}/board", histogram_freq=1, update_freq=5),
    SlowChief(),
]
history = distributed.fit(
    model, x, 3 * x, batch_size=8, epochs=3, validation_data=(x, 3 * x), callbacks=callbacks
).history

if distributed.is_chief():
    for name in ("best.keras", "3.weights.h5"):
        tf.io.gfile.copy(f"{folder}/{name}", name)
    assert b"treadle" not in open("best.keras", "rb").read()  # noqa: SIM115
    best = keras.models.load_model("best.keras", {"Logging": Logging})
    np.testing.assert_allclose(best.evaluate(x, 3 * x, verbose=0), history["val_loss"][-1], 1e-5)
    best.load_weights("3.weights.h5")
    np.testing.assert_array_equal(best.get_weights()[0], model.get_weights()[0])

    with tf.io.gfile.GFile(f"{folder}/history.csv") as file:
        logged = np.loadtxt(file, delimiter=",", skiprows=1)
    np.testing.assert_allclose(logged.T, [range(3), history["loss"], history["val_loss"]], 1e-6)

    for part, key in {"train": "loss", "validation": "val_loss"}.items():
        (events,) = tf.io.gfile.glob(f"{folder}/board/{part}/events.*")
        summaries = (event.summary for event in tf.compat.v1.train.summary_iterator(events))
        values = [value for summary in summaries for value in summary.value]
        losses = [tf.make_ndarray(value.tensor) for value in values if value.tag == "epoch_loss"]
        np.testing.assert_allclose(losses, history[key], 1e-6)
    print("all were written once, and the last loss is", history["val_loss"][-1])
