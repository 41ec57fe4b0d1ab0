"""treadle.fs, on each file system."""

import gc
import multiprocessing
import os
import pickle
import subprocess
import sys
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.cli import ROOT
from treadle import BadRequest, fs

DATA = os.urandom(3 << 20)


def write(url, data, mode="wb"):
    with fs.open(url, mode) as file:
        file.write(data)
    return url


def read(url, mode="rb"):
    with fs.open(url, mode) as file:
        return file.read()


def names_in(folder):
    return sorted(map(os.path.basename, fs.filesystem(folder).ls(folder, detail=False)))


def test_text_bytes_seeking_and_appending(folder):
    assert read(write(f"{folder}/deep/er/é [1]", DATA)) == DATA
    with fs.open(f"{folder}/deep/er/é [1]", "rb") as file:
        assert (file.seek(-5, os.SEEK_END), file.read()) == (len(DATA) - 5, DATA[-5:])
        assert (file.seek(7), file.read(200_000), file.tell()) == (7, DATA[7:200_007], 200_007)
        assert (file.read(), file.read(1)) == (DATA[200_007:], b"")
    assert read(write(f"{folder}/empty", b"")) == b""

    with fs.open(f"{folder}/log", "a", encoding="utf-8") as file:
        print("één", file=file, flush=True)
        assert read(f"{folder}/log") == "één\n".encode()
    write(f"{folder}/log", "two\n", "a")
    with fs.open(f"{folder}/log", encoding="utf-8") as file:
        assert [*file] == ["één\n", "two\n"]

    with fs.open(f"{folder}/zip", "wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("data", DATA)
    with fs.open(f"{folder}/zip", "rb") as file:
        assert zipfile.ZipFile(file).read("data") == DATA


@pytest.mark.parametrize(("mode", "data"), [("wb", DATA), ("w", "new")], ids=["bytes", "text"])
def test_a_file_appears_whole_or_not_at_all(folder, mode, data, capsys):
    url = write(f"{folder}/model", b"old")

    def fail_half_way():
        with fs.open(url, mode) as file:
            file.write(data)
            file.flush()
            assert read(url) == b"old"
            raise KeyError

    with pytest.raises(KeyError):
        fail_half_way()
    assert capsys.readouterr().err == ""
    assert (read(url), names_in(folder)) == (b"old", ["model"])
    fs.open(url, mode).write(data)
    gc.collect()
    assert read(url, mode.replace("w", "r")) == data


def test_a_file_that_is_dropped_in_a_cycle_appears(folder):
    cycle = [fs.open(f"{folder}/model", "w")]
    cycle.append(cycle)
    cycle[0].write("new")
    del cycle
    gc.collect()
    assert (read(f"{folder}/model"), names_in(folder)) == (b"new", ["model"])


@pytest.mark.parametrize(("ending", "kept"), [("pass", b"new"), ("1 / 0", b"old")])
def test_a_file_that_is_open_at_exit_appears_unless_the_program_failed(folder, ending, kept):
    url = write(f"{folder}/model", b"old")
    program = f"from treadle import fs; file = fs.open({url!r}, 'w'); file.write('new'); {ending}"
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    done = subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True)
    assert (b"ZeroDivisionError" in done.stderr) == (done.returncode != 0)
    assert (read(url), names_in(folder)) == (kept, ["model"])


def test_errors_are_pythons_own(folder):
    url = write(f"{folder}/file", b"1")
    with pytest.raises(FileNotFoundError) as missing:
        fs.open(f"{folder}/missing")
    assert missing.value.filename == f"{folder}/missing"
    with pytest.raises(IsADirectoryError):
        fs.open(folder)
    with pytest.raises(FileExistsError):
        fs.open(url, "x")
    with pytest.raises(BadRequest, match="the mode is 'r\\+'"):
        fs.open(url, "r+")
    with pytest.raises(LookupError):
        fs.open(url, "w", encoding="none such")
    with pytest.raises(BadRequest, match="cannot reach nope://a/b"):
        fs.open("nope://a/b")
    with pytest.raises(FileNotFoundError):
        fs.filesystem(folder).ls(f"{folder}/missing")
    assert (read(url), names_in(folder)) == (b"1", ["file"])


def test_hdfs_refuses_as_a_disk_does(yarn, monkeypatch):
    url = write(f"hdfs:///tmp/files-{uuid.uuid4().hex}/file", b"1")
    monkeypatch.setenv("HADOOP_USER_NAME", "stranger")
    with pytest.raises(PermissionError):
        write(url, b"2")


def test_a_local_file_keeps_its_links_and_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write(f"file://{tmp_path}/link", b"1")
    assert ((tmp_path / "real").read_bytes(), (tmp_path / "real").stat().st_mode) == (
        b"1",
        0o100600,
    )
    with pytest.raises(NotADirectoryError):
        write(tmp_path / "real/below", b"1")
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        pool.submit(write, tmp_path / "pipe", b"through")
        assert read(tmp_path / "pipe") == b"through"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forked_children(folder):
    url = write(f"{folder}/data", DATA)

    def read_in_child(inherited):
        assert read(url) == DATA
        if "://" in url:  # a local file's position is the parent's too
            assert inherited.read() == DATA[100_000:]
        unfinished.close()

    with ThreadPoolExecutor(3) as pool, fs.open(f"{folder}/later", "wb") as unfinished:
        unfinished.write(b"once")
        readings = [pool.submit(read, url) for _ in range(9)]
        with fs.open(url, "rb") as file:
            file.read(100_000)
            child = multiprocessing.get_context("fork").Process(target=read_in_child, args=[file])
            child.start()
            child.join(60)
            assert (child.exitcode, file.read()) == (0, DATA[100_000:])
        assert all(each.result() == DATA for each in readings)
        assert "later" not in names_in(folder)
    assert read(f"{folder}/later") == b"once"


def test_pandas_and_pyarrow(folder):
    import pandas as pd
    import pyarrow as pa
    import pyarrow.dataset as ds

    files = pickle.loads(pickle.dumps(fs.filesystem(folder)))
    frame = pd.DataFrame({"x": range(1000), "day": ["a", "b"] * 500})
    with fs.open(f"{folder}/rows.csv", "w") as file:
        frame.to_csv(file, index=False)
    with fs.open(f"{folder}/rows.csv") as file:
        assert pd.read_csv(file).equals(frame)
    frame.to_parquet(f"{folder}/rows.parquet", filesystem=files)
    assert pd.read_parquet(f"{folder}/rows.parquet", filesystem=files).equals(frame)

    by_day = {"format": "parquet", "filesystem": files}
    for _ in range(2):
        ds.write_dataset(
            pa.table(frame),
            f"{folder}/days",
            partitioning=["day"],
            partitioning_flavor="hive",
            existing_data_behavior="delete_matching",
            **by_day,
        )
    table = ds.dataset(f"{folder}/days", partitioning="hive", **by_day).to_table()
    assert table.sort_by("x").to_pydict() == frame.to_dict("list")

    assert len(files.glob(f"{folder}/days/*/*.parquet")) == 2
    assert files.cat_file(f"{folder}/rows.csv", 2, 5) == b"day"
    files.mv(f"{folder}/rows.csv", f"{folder}/moved.csv")
    files.copy(f"{folder}/moved.csv", f"{folder}/copied.csv")
    files.rm(f"{folder}/days", recursive=True)
    assert names_in(folder) == ["copied.csv", "moved.csv", "rows.parquet"]


def test_it_imports_little_and_claims_no_scheme(tmp_path):
    code = """
import sys, treadle
treadle.fs.open("file", "w").close()
assert not {"fsspec", "numpy", "tensorflow"} & {*sys.modules}
import fsspec.implementations.local
before = dict(fsspec.registry), fsspec.available_protocols()
treadle.fs.filesystem("hdfs:///"), treadle.fs.filesystem("s3://bucket")
assert before == (dict(fsspec.registry), fsspec.available_protocols())
"""
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=variables, check=True)
