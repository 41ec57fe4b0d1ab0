"""What a backup can hold, and the file systems that only TensorFlow has."""

import collections

import numpy as np
import pytest
import tensorflow as tf
from treadle import Error
from treadle.distributed._core import encoding
from treadle.distributed._core.backup_files import Folder

Pair = collections.namedtuple("Pair", "first second")


def test_every_plain_value_comes_back_as_it_was():
    value = {
        "$array": [None, True, 2**70, float("inf"), "\udcff", b"\0\xff"],
        3: collections.OrderedDict(b=Pair({1}, frozenset()), a=collections.deque([()], 2)),
        (1, "x"): collections.Counter("aab"),
        None: [collections.defaultdict(list, a=[1]), tf.Variable([1.0, 2.0])],
        "arrays": [np.float32(1), np.array(2), np.arange(6).reshape(2, 3).T, np.array(["é"])],
        "others": [np.zeros((0, 2)), np.array([b"a", "b"], object), tf.constant([b"text"])],
    }
    decoded = encoding.decode([bytes(part) for part in encoding.encode(value, is_strict=True)])
    assert repr(decoded) == repr(value)


def test_a_copy_does_not_follow_its_array():
    array = np.zeros(3)
    copied, shared = (encoding.encode(array, copies=copies) for copies in (True, False))
    array += 1
    assert (encoding.decode(copied).sum(), encoding.decode(shared).sum()) == (0, 3)


def test_a_backup_that_a_killed_writer_did_not_remove_goes_with_the_next(tmp_path):
    for serial in (1, 2, 3):
        (tmp_path / f"1-{serial}-state").touch()
    folder = Folder(str(tmp_path))
    assert folder.add(1, "state", "worker-0", {}, encoding.encode(0), lambda: True)
    assert [entry.name for entry in folder.entries()] == ["1-4-state", "1-3-state"]


def test_backups_are_kept_where_only_tensorflow_can_reach():
    folder = Folder("ram://treadle-test/backups")
    assert folder.entries() == []
    for steps in range(3):
        parts = encoding.encode(np.full(2_000_000, steps))
        assert folder.add(1, "state", "worker-0", {"steps": steps}, parts, lambda: True)
    assert [entry.name for entry in folder.entries()] == ["1-3-state", "1-2-state"]
    about, parts = folder.load(folder.entries()[0])
    assert (about, encoding.decode(parts).sum()) == ({"steps": 2}, 4_000_000)
    with pytest.raises(Error, match="not implemented"):
        Folder("nowhere://backups").add(1, "state", "worker-0", {}, parts, lambda: True)
