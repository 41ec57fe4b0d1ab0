"""Fits whose last logged loss is not finite. The chief prints what its agent was told last."""

import keras
import numpy as np
from treadle import distributed
from treadle._task import reporting

told = []
send = reporting.send


def note_and_send(type, **fields):
    if type == "recovered" or "loss" in fields.get("metrics", {}):
        told.append(type if type == "recovered" else fields["metrics"]["loss"])
    send(type, **fields)


def fit(case, optimizer, x, dtype=None, **keywords):
    layer = keras.layers.Dense(1, kernel_initializer="ones", dtype=dtype)
    model = keras.Sequential([keras.Input([1]), layer])
    model.compile(optimizer, "mse")
    history = distributed.fit(model, x, 0 * x, batch_size=2, shuffle=False, verbose=0, **keywords)
    assert not np.isfinite(history.history["loss"][-1])
    reporting.progress.flush()
    if distributed.TaskSpec().is_chief():
        print(f"{case}: {'ruined' if told[-1] in ('NaN', 'Infinity') else 'sound'}")


reporting.send = note_and_send
ones = np.ones((8, 1), "float32")
for case, rows in (("one overflow", slice(2, 3)), ("overflows to the end", slice(2, None))):
    x = ones.copy()
    x[rows] = 1e6
    scaling = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1), 256.0)
    fit(case, scaling, x, "mixed_float16")
for case, restores in (("restored", True), ("terminated", False)):
    callbacks = [
        keras.callbacks.LearningRateScheduler(lambda epoch, _: 1e30 if epoch else 0.01),
        keras.callbacks.EarlyStopping("loss", patience=5, restore_best_weights=restores),
        keras.callbacks.TerminateOnNaN(),
    ]
    fit(case, "sgd", ones, epochs=3, callbacks=callbacks)
