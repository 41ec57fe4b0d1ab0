"""`treadle records` and `records.schema` on Parquet and ORC."""

import json
import os
import shutil
import sys
from datetime import date
from decimal import Decimal
from glob import glob
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc
from treadle import BadRequest, records


@pytest.fixture
def clicks(cli, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    for day in (1, 2):
        os.makedirs(f"clicks/day={day}")
    Path("clicks/day=1/000000_0").touch()
    first = {
        "id": pa.array([1, 2], pa.int32()),
        "at": pa.array([5, None], pa.timestamp("ms")),
        "price": [Decimal("1.25"), None],
        "scores": pa.array([[float("nan")], []], pa.list_(pa.float32())),
    }
    pq.write_table(pa.table(first), "clicks/day=1/000001_0")
    orc.write_table(pa.table({"ID": [3], "born": [date(1970, 1, 2)]}), "clicks/day=2/000000_0")
    return cli


def test_schema(clicks):
    assert clicks("records", "schema", "clicks").stdout.splitlines() == [
        "id: int64",
        "at: timestamp[us] (missing in 2 of 3 records)",
        "price: decimal128(3, 2) (missing in 2 of 3 records)",
        "scores: list<float32> (missing in 1 of 3 records, 1 NaN)",
        "born: date32[day] (missing in 2 of 3 records)",
        "day: int64",
    ]
    done = clicks("records", "schema", "--json", "--columns", "Day,id", "clicks/day={1,7}")
    assert json.loads(done.stdout) == {"day": "int64", "id": "int32"}
    assert "000001_0 is Parquet or ORC" in clicks("records", "count", "clicks", code=1).stderr
    assert records.schema("clicks", columns=["AT"]) == pa.schema({"at": pa.timestamp("us")})


def test_convert(clicks):
    done = clicks("records", "convert", "clicks", "all.gz")
    assert "narrowed: price\n" in done.stderr
    assert Path("all.gz").read_bytes()[:2] == b"\x1f\x8b"
    assert records.read_table(
        "all.gz", columns=["id", "at", "price", "born", "day"]
    ).to_pydict() == {
        "id": [1, 2, 3],
        "at": [5000, None, None],
        "price": [1.25, None, None],
        "born": [None, None, 86400 * 10**6],
        "day": [1, 1, 2],
    }
    options = ["--parts=2", "--columns=id,born", "--type=ID=float32", "--type=born=string"]
    done = clicks("records", "convert", "clicks/*", "parts", *options, "--compression=zlib")
    assert done.stderr == "treadle: wrote 3 record(s) to 2 file(s) in parts\n"
    assert records.count("parts/part-00000.tfrecord.deflate") == 2
    assert records.read_table("parts").equals(
        pa.table({"born": [None, None, "1970-01-02"], "id": pa.array([1, 2, 3], pa.float32())})
    )


@pytest.mark.parametrize("scratch", ["_tmp.day=1", "_task_tmp.-ext-1", "_temporary-0a"])
def test_a_shells_pattern_reads_no_unfinished_output(clicks, scratch):
    files = records.list_files("clicks")
    os.mkdir(f"clicks/{scratch}")
    for name in (f"{scratch}/000000_0", "_metadata", "_common_metadata"):
        shutil.copy("clicks/day=1/000001_0", f"clicks/{name}")
    assert records.list_files(sorted(glob("clicks/*"))) == files
    with pytest.raises(BadRequest, match=f"000000_0 is in {scratch}, which holds a job's"):
        records.list_files(glob("clicks/*/*"))
    assert records.list_files("clicks/*/*") == files
    inside = [f"clicks/{scratch}/000000_0"]
    assert records.list_files([*inside, f"clicks/{scratch}/0*"]) == inside
    Path("_tmp.tfrecord").touch()
    assert records.list_files(["_tmp.tfrecord", "clicks"]) == ["_tmp.tfrecord", *files]


@pytest.mark.parametrize("header", ["PARENT,CHILD", "PAR1,B", "ORCID,NAME"])
def test_text_that_begins_as_a_table_does_is_called_text(cli, header):
    Path("rows").write_text(f"{header}\n1,2\n3,4\n")
    assert "rows holds text" in cli("records", "schema", "rows", code=1).stderr


@pytest.mark.parametrize(
    ("columns", "options", "code", "message"),
    [
        ({"a": [{"b": 1}]}, [], 2, "no feature can hold\nhint: name the others with --columns"),
        ({"a": [[1], [None]]}, [], 1, "day=3/0: row 1, column 'a': a list holds a null"),
        ({"a": ["x"]}, ["--type=a=int64"], 1, "day=3/0: the column 'a' does not fit int64"),
        ({"id": ["x"]}, [], 2, "'id' is int32 in clicks/day=1/000001_0, but string in"),
    ],
)
def test_a_failure_leaves_the_old_output(clicks, columns, options, code, message):
    os.mkdir("clicks/day=3")
    pq.write_table(pa.table(columns), "clicks/day=3/0")
    records.write("out", [b"old"])
    assert message in clicks("records", "convert", "clicks", "out", *options, code=code).stderr
    assert list(records.read("out")) == [b"old"]
    assert sorted(os.listdir()) == ["clicks", "out"]


def test_python_is_missing_lacks_pyarrow_or_dies(clicks):
    def error_with(**variables):
        options = {"env": {**os.environ, **variables}, "code": 1}
        return clicks("records", "convert", "clicks", "out", **options).stderr

    assert "python3 is not on PATH" in error_with(PATH="/nowhere")
    Path("pyarrow.py").write_text("raise ImportError('gone')")
    assert "cannot import: gone\nhint: " in error_with(PYTHONPATH=os.getcwd())
    Path("pyarrow.py").write_text("import os; os._exit(0)")
    assert "Python ended before" in error_with(PYTHONPATH=os.getcwd())
    assert not Path("out").exists()
