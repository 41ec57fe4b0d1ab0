"""Three workers of `steps`, with no TensorFlow, share tables on each file system."""

import json
import os
import sys

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from treadle import fs, records

PROGRAM = """
import json, sys
import numpy as np
from treadle import distributed
from treadle._tables.table import Table

read, blocks = Table.read, []
Table.read = lambda self, block, *rest: blocks.append(block.number) or read(self, block, *rest)

def sums_of(kind, **arguments):
    stream = distributed.stream_table(f"{sys.argv[1]}/{kind}", batch_size=100, **arguments)
    def mean(batch):
        lengths = [len(row) for name in ("word", "ids") for row in batch.get(name, [])]
        return np.array([batch["n"].sum(), sum(lengths)]) / len(batch["n"])
    return [step.average(mean).tolist() for step in distributed.steps(stream, save=dict, load=dict)]

def centred(batch):
    return batch | {"n": batch["n"] - batch["n"].min()}

results = {"numbers": sums_of("parquet", columns=["n"])}
own_blocks = sorted(blocks)
for kind in ("parquet", "orc", "tfrecord"):
    results[kind] = sums_of(kind)
results["shuffled"] = sums_of("parquet", shuffle=True)
results["centred"] = sums_of("orc", transform=centred)
print("results", json.dumps({"blocks": own_blocks, **results}))
"""
ROWS = 1202  # which leaves one worker without a row of the last batch


def results_of(cli, folder, workers):
    variables = {name: os.environ[name] for name in ["AWS_ENDPOINT_URL"] if name in os.environ}
    command = [sys.executable, "-c", PROGRAM, folder]
    lines = cli.run(command, tasks={"worker": workers}, vars=variables).stdout.splitlines()
    return [json.loads(line.partition("results ")[2]) for line in lines if "results " in line]


def test_each_worker_reads_its_own_row_groups_of_the_same_batches(cli, folder):
    lengths = [number % 4 for number in range(ROWS)]
    words, ids = ["é" * each for each in lengths], [[7] * each for each in lengths]
    table = pa.table({"n": range(ROWS), "word": words, "ids": ids})
    with fs.open(f"{folder}/parquet", "wb") as file:
        pq.write_table(table, file, row_group_size=210)
    with fs.open(f"{folder}/orc", "wb") as file:
        pyarrow.orc.write_table(table, file)
    records.write_table(f"{folder}/tfrecord", table)

    (alone,), three = results_of(cli, folder, 1), results_of(cli, folder, 3)
    assert alone.pop("blocks") == [0, 1, 2, 3, 4, 5]
    assert sorted(each.pop("blocks") for each in three) == [[0, 3], [1, 4], [2, 5]]
    assert alone["parquet"][1] == pytest.approx([149.5, 3])
    assert alone["centred"][1] == pytest.approx([49.5, 3])
    assert alone["parquet"] == alone["orc"] != alone["shuffled"]
    for kind, means in alone.items():
        assert three[0][kind] == [*map(pytest.approx, means)], kind


ARRIVING = """
import os, sys, time
import keras, numpy as np, pyarrow as pa, pyarrow.parquet as pq
from treadle import distributed
from treadle.distributed._core.joining import group

def after_step(step, logs):
    if step == 1 and not distributed.is_chief() and os.environ["TREADLE_ATTEMPT"] == "0":
        pq.write_table(pa.table({"x": [0.5], "y": [9.0]}), f"{sys.argv[1]}/b")
        os._exit(1)
    time.sleep(0.5 * (group().size == 1))  # so that the newcomer comes in mid-epoch

x = keras.Input([1], name="x")
model = keras.Model({"x": x}, keras.layers.Dense(1, use_bias=False)(x))
model.compile(keras.optimizers.SGD(0.1), "mse")
callbacks = [keras.callbacks.LambdaCallback(on_train_batch_end=after_step)]
rows = distributed.stream_table(sys.argv[1], label="y", batch_size=2)
distributed.fit(model, rows, callbacks=callbacks, verbose=0)
print(f"slope {model.get_weights()[0].item():.3f} after {model.optimizer.iterations.numpy()}")
"""


def test_a_newcomer_leaves_out_a_file_that_has_arrived_with_wider_types(cli):
    folder = cli.shared / "table"
    folder.mkdir()
    pq.write_table(pa.table({"x": [1] * 400, "y": [3] * 400}), folder / "a")
    command = [sys.executable, "-c", ARRIVING, str(folder)]
    done = cli.run(command, tasks={"worker": 2}, max_restarts=1)
    assert done.stdout.count("slope 3.000 after 200") == 2
    assert [task["attempt"] for task in done.status["tasks"].values()] == [0, 1]
