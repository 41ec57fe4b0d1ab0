"""fit_worker.py MODEL WAY BATCH STEPS: trains, and prints what it measured as JSON.

WAY is "treadle", "strategy" (with tf-keras) or "alone". BATCH is the global batch.
"""

import contextlib
import json
import resource
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from treadle import _iterator_deletion, distributed
from treadle.distributed._group import native
from treadle.distributed._keras.step import plans_of

from training import networks

keras = tf.keras
_STEPS_AN_EPOCH = {"resnet": 1, "tiny": 500, "transformer": 5, "lstm": 10, "convolutional": 10}


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def measure(name: str, way: str, batch: int, steps: int) -> dict[str, float]:
    # On one core, plain Keras can stand still for seconds at each epoch's end, which is no step.
    _iterator_deletion.install()
    keras.utils.set_random_seed(1)
    strategy = tf.distribute.MultiWorkerMirroredStrategy() if way == "strategy" else None
    with strategy.scope() if strategy else contextlib.nullcontext():
        model = networks.build(name)
    an_epoch = _STEPS_AN_EPOCH.get(name, 20)
    x, y = networks.rows_for(name, model, batch * an_epoch)

    ends, memory, sent, faults = [], [], [], []

    def note_epoch(epoch: int, logs: Any) -> None:
        ends.append(time.perf_counter())
        memory.append(resident_bytes())
        sent.append(native.bytes_sent() if way == "treadle" else 0)
        faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt)

    if way != "strategy":
        distributed.barrier()  # so that they compete for the cores from start to end
    fit = distributed.fit if way == "treadle" else type(model).fit
    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=note_epoch)]
    epochs = 1 + steps // an_epoch
    began = time.perf_counter()
    history = fit(model, x, y, batch_size=batch, epochs=epochs, verbose=0, callbacks=callbacks)
    return {
        "step": statistics.median(np.diff(ends)) / an_epoch,
        "mean": (ends[-1] - ends[0]) / steps,
        "first epoch": ends[0] - began,
        "first loss": history.history["loss"][0],
        "rounds": 1 + plans_of(model)[0].calls if way == "treadle" else 0,
        "sent": (sent[-1] - sent[0]) / steps,
        "faults": (faults[-1] - faults[0]) / steps,
        "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        "growth": memory[-1] - memory[len(memory) // 10],
        "gradients": model.count_params() * 4,
    }


if __name__ == "__main__":
    name, way, batch, steps = sys.argv[1:]
    print(json.dumps(measure(name, way, int(batch), int(steps))))
