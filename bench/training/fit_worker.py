"""fit_worker.py MODEL WAY BATCH STEPS: trains, and prints what it measured as JSON.

WAY is "treadle", "strategy" (with tf-keras) or "alone". BATCH is the global batch.
"""

import contextlib
import json
import os
import statistics
import sys
import time
import types
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from treadle import distributed
from treadle.distributed._core import native
from treadle.distributed._keras import step

from training import networks
from training.memory import memory_bytes

keras = tf.keras
_STEPS_AN_EPOCH = {"resnet": 1, "tiny": 500, "transformer": 5, "lstm": 10, "convolutional": 10}


def note_steps(model: Any) -> list[float]:
    """On one core, plain Keras can wait seconds for tf.data at an epoch's end, which is no step."""
    beginnings = []
    model.make_train_function()
    function = model.train_function

    def noting(iterator: Any) -> Any:
        beginnings.append(time.perf_counter())
        return function(iterator)

    model.train_function = noting
    return beginnings


def measure(name: str, way: str, batch: int, steps: int) -> dict[str, float]:
    keras.utils.set_random_seed(1)
    if "BATCH_STATISTICS" in os.environ:  # there is no agent here to say so
        told = {"batch_statistics": os.environ["BATCH_STATISTICS"]}
        vars(step)["agent"] = types.SimpleNamespace(job_settings=lambda: told)
    strategy = tf.distribute.MultiWorkerMirroredStrategy() if way == "strategy" else None
    with strategy.scope() if strategy else contextlib.nullcontext():
        model = networks.build(name)
    an_epoch = _STEPS_AN_EPOCH.get(name, 20)
    x, y = networks.rows_for(name, model, batch * an_epoch)

    ends, memory, peaks, sent = [], [], [], []

    def note_epoch(epoch: int, logs: Any) -> None:
        ends.append(time.perf_counter())
        memory.append(memory_bytes("VmRSS"))
        sent.append(native.bytes_sent() if way == "treadle" else 0)
        peaks.append(memory_bytes("VmHWM"))
        Path("/proc/self/clear_refs").write_text("5")  # so that each epoch has a peak of its own

    if way != "strategy":
        distributed.barrier()  # so that they compete for the cores from start to end
    fit = distributed.fit if way == "treadle" else type(model).fit
    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=note_epoch)]
    epochs = 1 + steps // an_epoch
    beginnings = note_steps(model) if way == "alone" and an_epoch > 1 else []
    began = time.perf_counter()
    history = fit(model, x, y, batch_size=batch, epochs=epochs, verbose=0, callbacks=callbacks)
    return {
        "step": statistics.median(np.diff(beginnings) if beginnings else np.diff(ends) / an_epoch),
        "mean": (ends[-1] - ends[0]) / steps,
        "first epoch": ends[0] - began,
        "first loss": history.history["loss"][0],
        "rounds": 1 + step.plans_of(model)[0].calls if way == "treadle" else 0,
        "sent": (sent[-1] - sent[0]) / steps,
        "peak": max(peaks),
        "activations": peaks[-1] - memory[-1],
        "growth": memory[-1] - memory[len(memory) // 10],
        "gradients": model.count_params() * 4,
    }


if __name__ == "__main__":
    name, way, batch, steps = sys.argv[1:]
    print(json.dumps(measure(name, way, int(batch), int(steps))))
