"""The page on treadle.fs, in a job on YARN."""

import sys

import pandas as pd
from support.manual import runs
from treadle import fs


@runs("files.md", "# files.py")
def test_a_task_writes_to_its_model_dir(on_yarn, code):
    done = on_yarn.run([sys.executable, "-c", code], tasks={"worker": {"memory": 512}})
    with fs.open(f"{done.status['model_dir']}/scores.parquet", "rb") as file:
        assert pd.read_parquet(file).score.tolist() == [0.5, 0.9]
