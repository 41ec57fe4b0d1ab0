import gzip

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from treadle import BadRequest
from treadle.distributed import TaskSpecDef, shard, shard_files
from treadle.records import write


def workers(count):
    hosts = [f"host{index}:1" for index in range(count)]
    return [TaskSpecDef("worker", index, worker_hosts=hosts) for index in range(count)]


def check(shards, records, equal):
    everything = sorted(record for part in shards for record in part)
    if equal is True:
        assert everything == list(range(records - records % len(shards)))
    elif equal == "repeat":
        assert sorted(set(everything)) == list(range(records))
        assert len(everything) < records + len(shards)
    else:
        assert everything == list(range(records))
    assert all(shards)
    assert not equal or len({len(part) for part in shards}) == 1


def read_in_graph(make_dataset):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        dataset = make_dataset().batch(100)
        return session.run(tf.compat.v1.data.make_one_shot_iterator(dataset).get_next()).tolist()


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.integers(1, 9),
    st.integers(0, 30),
    st.sampled_from([False, True, "repeat"]),
    st.sampled_from([list, tuple, iter, np.array, tf.constant]),
)
def test_records_are_split_exactly(count, spare, equal, kind):
    records = count + spare
    shards = [shard(kind(list(range(records))), spec, equal=equal) for spec in workers(count)]
    check([[int(record) for record in part] for part in shards], records, equal)


@pytest.mark.parametrize("equal", [False, True, "repeat"])
def test_datasets_are_split_exactly(equal):
    def sized():
        return tf.data.Dataset.range(10)

    def unsized():
        return sized().filter(lambda _: True)

    for make in (sized, unsized):
        shards = [shard(make(), spec, equal=equal) for spec in workers(3)]
        check([list(part.as_numpy_iterator()) for part in shards], 10, equal)
        policy = shards[0].options().experimental_distribute.auto_shard_policy
        assert policy == tf.data.experimental.AutoShardPolicy.OFF
    in_graph = [read_in_graph(lambda s=s: shard(unsized(), s, equal=equal)) for s in workers(3)]
    check(in_graph, 10, equal)
    endless = shard(sized().repeat().filter(lambda _: True), workers(3)[1], equal=equal)
    assert list(endless.take(2).as_numpy_iterator()) == [1, 4]


def test_columns_stay_in_line(become):
    become("worker", 0, chief=1, worker=1)
    features, labels = shard((np.arange(8).reshape(4, 2), np.arange(4)))
    assert (features.tolist(), labels.tolist()) == ([[2, 3], [6, 7]], [1, 3])
    assert shard({"x": [0, 1, 2], "y": "abc"}, equal="repeat") == {"x": [1, 1], "y": ["b", "b"]}
    with pytest.raises(BadRequest, match=r"\[4, 3\] rows"):
        shard((np.arange(4), np.arange(3)))
    become("evaluator", 0, chief=1, worker=1)
    assert shard([0, 1, 2]) == [0, 1, 2]


def test_too_few_records_are_an_error_on_every_worker():
    two = tf.data.Dataset.range(2)
    for spec in workers(3):
        for data in ([0, 1], two, two.filter(lambda _: True)):
            with pytest.raises(BadRequest, match=r"2 record\(s\) over 3 worker"):
                shard(data, spec)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"2 record\(s\) over 3 worker"):
        read_in_graph(lambda: shard(tf.data.Dataset.range(2), workers(3)[2]))


def test_an_order_that_differs_between_tasks_is_refused():
    rows = tf.data.Dataset.range(10)
    spec = workers(2)[0]
    for data in (rows.shuffle(10).map(abs), tf.data.Dataset.list_files(__file__), {1, 2}):
        with pytest.raises(BadRequest, match=r"shuffled|order"):
            shard(data, spec)
    with tf.Graph().as_default(), pytest.raises(BadRequest, match="shuffled"):
        shard(tf.compat.v1.data.Dataset.range(10).shuffle(10), spec)
    assert len(shard(rows.shuffle(10, seed=0), spec)) == 5


def write_records(path, numbers):
    with tf.io.TFRecordWriter(str(path), "GZIP" if path.suffix == ".gz" else "") as writer:
        for number in numbers:
            writer.write(str(number).encode())


def shards_of_files(files, count, **options):
    datasets = [shard_files(files, task_spec=spec, **options) for spec in workers(count)]
    return [[int(record) for record in dataset.as_numpy_iterator()] for dataset in datasets]


def test_one_file_is_split_by_record(tmp_path):
    write_records(tmp_path / "all", range(10))
    for equal in (False, True, "repeat"):
        check(shards_of_files(tmp_path / "all", 3, equal=equal), 10, equal)
    write_records(tmp_path / "all", range(2))
    with pytest.raises(BadRequest, match="2 record"):
        shards_of_files(tmp_path / "all", 3)


def test_files_that_only_tensorflow_reaches_follow_the_same_rules():
    for name, compression in {"a": "", "b.gz": "GZIP", "c.z": "ZLIB", "_SUCCESS": ""}.items():
        tf.io.gfile.makedirs("ram://shards/day")
        with tf.io.TFRecordWriter(f"ram://shards/day/{name}", compression) as writer:
            writer.write(name.encode())
    for files in ("ram://shards", "ram://shards/d*/*"):
        assert [*shard_files(files).as_numpy_iterator()] == [b"a", b"b.gz", b"c.z"]


def test_enough_files_are_split_by_file(tmp_path):
    write_records(tmp_path / "part-0", range(4))
    write_records(tmp_path / "part-1.gz", range(4, 10))
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part-0.crc").write_text("not records")
    for files in (tmp_path, f"{tmp_path}/*", [tmp_path / "part-1.gz", tmp_path / "part-0"]):
        assert shards_of_files(files, 2) == [[0, 1, 2, 3], [4, 5, 6, 7, 8, 9]]

    (tmp_path / "part-2.gz").write_bytes(gzip.compress(b""))
    with pytest.raises(BadRequest, match=r"0 records: .*part-2.gz\nhint: pass by_record"):
        shards_of_files(tmp_path, 3)
    check(shards_of_files(tmp_path, 3, by_record=True), 10, False)
    with pytest.raises(BadRequest, match=r"no file matches .*prat"):
        shard_files(tmp_path / "prat-*")


def test_folders_are_read_to_any_depth_and_as_the_records_module_writes_them(tmp_path):
    write(tmp_path / "day=1/a.deflate", [b"0"])
    write(tmp_path / "day=2/hour=0/a.zlib", [b"1"])
    write(tmp_path / "top", [b"2"])
    write(tmp_path / "_temporary/a", [b"9"])
    (tmp_path / "top.crc").write_text("not records")
    assert shards_of_files(tmp_path, 2) == [[0, 2], [1]]
    assert shards_of_files(tmp_path / "day=*", 2) == [[0], [1]]


def test_files_can_have_any_reader(tmp_path):
    (tmp_path / "lines").write_text("0\n1\n2\n")
    assert shards_of_files(tmp_path, 2, reader=tf.data.TextLineDataset) == [[0, 2], [1]]


def test_compression_is_told_by_content(tmp_path):
    # The length of a plain file's first record may begin as gzip and zlib do.
    payloads = {"GZIP": [b"0"], "ZLIB": [b"1"], "": [b"2".ljust(0x88B1F)]}
    for number, (kind, some) in enumerate([*payloads.items(), ("", [b"3".ljust(0x178)])]):
        with tf.io.TFRecordWriter(str(tmp_path / f"{number}.data"), kind) as writer:
            writer.write(*some)
    assert shards_of_files(tmp_path, 2) == [[0, 2], [1, 3]]
