"""all_reduce_worker.py KIND BYTES,CALLS...: prints the median seconds of a call, for each size."""

import json
import os
import statistics
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from harness import timed
from treadle import distributed
from treadle.distributed._core import joining, native


def arrays(count: int) -> Callable[[], object]:
    numbers = np.ones(count, np.float32)
    return lambda: distributed.all_reduce(numbers)


def in_a_function(count: int, all_reduce: Callable[[Any], Any]) -> Callable[[], object]:
    import tensorflow as tf

    numbers = tf.ones([count])
    function = tf.function(all_reduce)
    return lambda: function(numbers)


def tensors(count: int) -> Callable[[], object]:
    return in_a_function(count, distributed.all_reduce)


@cache
def strategy() -> Any:
    import tensorflow as tf

    return tf.distribute.MultiWorkerMirroredStrategy()


def tensorflows_ring(count: int) -> Callable[[], object]:
    import tensorflow as tf

    def on_replica(numbers: Any) -> Any:
        return tf.distribute.get_replica_context().all_reduce("SUM", tf.identity(numbers))

    run = strategy().run
    return in_a_function(count, lambda numbers: run(on_replica, (numbers,)))


if __name__ == "__main__":
    joining._settings = lambda: native.Settings("key", os.environ["ENCRYPT"] == "1")
    medians = []
    for size, calls in (map(int, pair.split(",")) for pair in sys.argv[2:]):
        call = globals()[sys.argv[1]](size // 4)
        seconds = [timed(call) for _ in range(calls + calls // 5)]
        medians.append(statistics.median(seconds[-calls:]))
    print(json.dumps(medians))
