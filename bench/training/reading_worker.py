"""reading_worker.py WAY FOLDER BATCH: reads Parquet into NumPy's batches, and prints JSON.

WAY is "treadle", "shuffled" or "pyarrow". No way imports TensorFlow.
"""

import json
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow.parquet
from treadle import distributed

from training.memory import memory_bytes


def batches_of(way: str, folder: str, batch_size: int) -> Iterable[dict[str, Any]]:
    if way != "pyarrow":
        yield from distributed.stream_table(folder, batch_size=batch_size, shuffle=way != "treadle")
        return
    # Large chunks that NumPy cuts are pyarrow's fastest way to small batches.
    for path in sorted(Path(folder).iterdir()):
        for chunk in pyarrow.parquet.ParquetFile(path).iter_batches(32 * batch_size):
            columns = dict(zip(chunk.schema.names, (each.to_numpy() for each in chunk.columns)))
            for begin in range(0, len(chunk), batch_size):
                yield {name: each[begin : begin + batch_size] for name, each in columns.items()}


def measure(way: str, folder: str, batch_size: int) -> dict[str, float]:
    """The first pass imports what the way needs, and shows its memory. The second is timed."""
    before = memory_bytes("VmRSS")
    for _ in batches_of(way, folder, batch_size):
        pass
    memory, began = memory_bytes("VmHWM") - before, time.perf_counter()
    rows = sum(len(next(iter(each.values()))) for each in batches_of(way, folder, batch_size))
    return {"seconds": time.perf_counter() - began, "rows": rows, "memory": memory}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
