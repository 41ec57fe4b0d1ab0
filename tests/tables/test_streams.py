"""What `stream_table` and `stream_files` give one process, as NumPy's arrays and as tensors."""

import datetime
import decimal
import functools
import gzip
import sys

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from treadle import BadRequest, Error, distributed, records
from treadle.distributed._data.stream import stream_of

keras = tf.keras
NEW_YEAR = datetime.datetime(2027, 1, 1)
MICROSECONDS = 1798761600 * 10**6


@pytest.fixture
def without_tensorflow(monkeypatch):
    monkeypatch.delitem(sys.modules, "tensorflow")


@pytest.fixture(params=["numpy", "tensorflow"])
def either_way(request):
    if request.param == "numpy":
        request.getfixturevalue("without_tensorflow")


def write(path, columns, kind="parquet", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    writers = {"parquet": pq.write_table, "orc": pyarrow.orc.write_table}
    if kind == "tfrecord":
        records.write_table(path, pa.table(columns))
    else:
        writers[kind](pa.table(columns), str(path), **options)
    return path


def listed(column):
    if hasattr(column, "to_list"):
        return listed(column.to_list())
    if hasattr(column, "numpy"):
        return listed(column.numpy())
    if isinstance(column, (list, np.ndarray)):
        return [*map(listed, column)]
    return column.decode() if isinstance(column, bytes) else np.asarray(column).item()


def joined(batches):
    batches = list(batches)
    return {name: [row for each in batches for row in listed(each[name])] for name in batches[0]}


def numbers_of(stream):
    return np.concatenate([np.asarray(batch) for batch in stream_of(stream)])


def test_every_kind_of_column_has_its_values(tmp_path, either_way):
    cases = {
        "small": (pa.array([1, None, 3], pa.int8()), -1, [1, -1, 3]),
        "flag": ([True, None, False], True, [True, True, False]),
        "price": ([decimal.Decimal("1.25"), None, decimal.Decimal(2)], 0, [1.25, 0, 2]),
        "time": ([NEW_YEAR, None, NEW_YEAR], NEW_YEAR, [MICROSECONDS] * 3),
        "day": ([NEW_YEAR.date(), None, None], 0, [MICROSECONDS, 0, 0]),
        "word": (pa.array(["é", None, ""]).dictionary_encode(), "?", ["é", "?", ""]),
        "tags": ([["a", None], None, []], "", [["a", ""], [], []]),
        "ids": ([[1, 2], None, [3]], [7, 8], [[1, 2], [7, 8], [3]]),
        "pair": (pa.array([[1, 2], [3, None], [5, 6]], pa.list_(pa.int32(), 2)), 0, None),
        "nested": ([[[1.5], []], [None], [[2.5, 3.5]]], 0, [[[1.5], []], [[]], [[2.5, 3.5]]]),
        "nothing": (pa.nulls(3), "none", ["none"] * 3),
    }
    write(tmp_path / "city=New%20York/a", {name: case[0] for name, case in cases.items()})
    fill = {name: case[1] for name, case in cases.items()}
    expected = {name: case[2] for name, case in cases.items()}
    expected |= {"pair": [[1, 2], [3, 0], [5, 6]], "city": ["New York"] * 3}
    stream = distributed.stream_table(tmp_path, batch_size=2, fill=fill)
    assert joined(stream) == expected
    assert next(iter(stream))["pair"].shape == (2, 2)


@pytest.mark.parametrize("kind", ["parquet", "orc", "tfrecord"])
def test_a_batch_has_the_form_that_was_asked_for(tmp_path, kind, either_way):
    for day in (1, 2, 3):
        write(tmp_path / f"day={day}/part", {"a": [day] * 3, "Y": [0] * 3, "w": [2] * 3}, kind)

    def first(**arguments):
        stream = distributed.stream_table(f"{tmp_path}/day={{1,3}}", batch_size=4, **arguments)
        return tf.nest.map_structure(listed, next(iter(stream)))

    days = [1, 1, 1, 3]
    assert first(columns="day") == days
    assert first(label="y", weight="w") == ({"a": days, "day": days}, [0] * 4, [2] * 4)
    assert first(columns=["a"], label=["Y", "w"]) == ({"a": days}, {"Y": [0] * 4, "w": [2] * 4})
    centred = first(columns="a", transform=lambda a: {"centred": a - np.max(a)})
    assert centred == {"centred": [-2, -2, -2, 0]}


@pytest.mark.parametrize("kind", ["parquet", "orc", "tfrecord", "gzip"])
def test_data_of_many_windows_comes_once_and_a_shuffle_mixes_it(tmp_path, kind, without_tensorflow):
    count = 90_000
    padding = pa.array([b"x" * 1000]).take(np.zeros(count, int))
    columns = {"n": np.arange(count), "padding": padding}
    options = {"parquet": {"row_group_size": 40_000}, "orc": {"stripe_size": 8 << 20}}
    path = write(tmp_path / "a", columns, kind.replace("gzip", "tfrecord"), **options.get(kind, {}))
    if kind == "gzip":
        path.write_bytes(gzip.compress(path.read_bytes(), 1))

    def stream(shuffle):
        return distributed.stream_table(
            path, batch_size=1000, shuffle=shuffle, transform=lambda batch: batch["n"]
        )

    assert (numbers_of(stream(False)) == np.arange(count)).all()
    shuffled = stream(True)
    first, second = numbers_of(shuffled), numbers_of(shuffled)
    assert (np.sort(first) == np.arange(count)).all()
    assert (first != second).any()
    late_shares = (first >= count / 2).reshape(-1, 1000).mean(axis=1)
    assert late_shares.min() > 0.25
    assert late_shares.max() < 0.75
    parts = stream(False)
    kept = [
        (listed(batch), keys["n"].to_pylist())
        for number in range(parts.parts())
        for batch, keys in parts.read_part(number, ["N"])
    ]
    assert all(batch == keys for batch, keys in kept)
    assert [row for batch, _ in kept for row in batch] == list(range(count))


@pytest.mark.parametrize("is_sorted", [True, False])
def test_a_rare_label_is_in_every_batch_of_large_row_groups(
    tmp_path, is_sorted, without_tensorflow
):
    labels = np.where(np.arange(3_000_000) < 2_940_000, 0, 1).astype("int8")
    if not is_sorted:
        np.random.default_rng(0).shuffle(labels)
    write(tmp_path / "a", {"n": np.arange(len(labels)), "y": labels})
    stream = distributed.stream_table(tmp_path, label="y", batch_size=10_000, shuffle=True)
    batches = list(stream)
    assert stream.source.is_sorted == is_sorted
    assert all(140 < y.sum() < 260 for _, y in batches)
    assert (np.bincount(np.concatenate([x["n"] for x, _ in batches])) == 1).all()


def test_changing_a_batch_in_place_changes_no_other(tmp_path, without_tensorflow):
    write(tmp_path / "day=7/a", {"n": np.arange(200_000)})
    for number, batch in enumerate(distributed.stream_table(tmp_path, batch_size=50_000)):
        assert (batch["day"] == 7).all()
        assert (batch["n"] == np.arange(50_000) + 50_000 * number).all()
        batch["day"][:] = batch["n"][:] = 0


@pytest.mark.parametrize("batch_size", [1, 2])
def test_a_transform_may_pad_to_the_longest_list(tmp_path, batch_size):
    write(tmp_path / "a", {"ids": [[1, 2, 3], [1], [1], [2]], "pair": [[1, 2]] * 4})

    def padded(batch):
        return {name: column.to_tensor() for name, column in batch.items()}

    stream = distributed.stream_table(tmp_path, batch_size=batch_size, transform=padded)
    assert joined(stream)["ids"][2:] == [[1], [2]]
    assert stream.element_spec["pair"].shape.as_list() == [None, 2]


def test_a_transform_may_return_a_table_of_pandas(tmp_path, without_tensorflow):
    write(tmp_path / "a", {"a": [1, 2], "b": [3, 4]})
    (batch,) = distributed.stream_table(tmp_path, batch_size=2, transform=pandas.DataFrame)
    assert batch.tolist() == [[1, 3], [2, 4]]


def test_fills_and_labels_of_unusual_types_serve(tmp_path, without_tensorflow):
    columns = {"real": pa.nulls(2000, pa.float32()), "key": pa.nulls(2000, pa.uint64())}
    write(tmp_path / "a", columns | {"y": np.ones(2000, "float16")})
    fill = {"real": -999_999_999, "key": 2**63 + 1}
    stream = distributed.stream_table(tmp_path, batch_size=2000, label="y", fill=fill, shuffle=True)
    ((x, y),) = stream
    assert (x["real"][0], x["key"][0], y[0]) == (np.float32(-1e9), 2**63 + 1, 1)


def test_a_normalization_adapts_to_lists(tmp_path):
    write(tmp_path / "a", {"pairs": [[1.0, 10.0], [3.0, 30.0]], "any": [[1.0, 2.0, 3.0], [6.0]]})
    for column, axis, mean in [("pairs", -1, [2, 20]), ("any", None, [3])]:
        layer = keras.layers.Normalization(axis)
        distributed.adapt(layer, distributed.stream_table(tmp_path, columns=column, batch_size=2))
        assert np.ravel(layer.mean).tolist() == mean
    uneven = distributed.stream_table(tmp_path, columns="any", batch_size=2)
    with pytest.raises(BadRequest, match="pad the lists to one length"):
        distributed.adapt(keras.layers.Normalization(), uneven)


def test_a_models_inputs_choose_the_columns_and_their_shapes(tmp_path):
    columns = {"Vector": [[1.0, 2.0]] * 4, "unused": [None, 1, 2, 3], "y": [1.0] * 4}
    write(tmp_path / "a", columns | {"place": [{"x": 1}] * 4})
    stream = distributed.stream_table(tmp_path, batch_size=2, label="y")
    vector = keras.Input([2], name="vector")
    model = keras.Model({"vector": vector}, keras.layers.Dense(1)(vector))
    model.compile("sgd", "mse")
    assert np.isfinite(distributed.fit(model, stream, verbose=0).history["loss"][0])
    with pytest.raises(BadRequest, match=r"'place' of .*/a is struct"):
        next(iter(stream_of(stream)))
    wider = keras.Input([3], name="vector")
    with pytest.raises(BadRequest, match=r"row 0 of .*/a, .* a list of 2 where 3 are needed"):
        distributed.predict(keras.Model(wider, wider * 2), stream, verbose=0)
    with pytest.raises(BadRequest, match="missing"):
        stream_of(stream).for_inputs({"vector": (2,), "missing": ()})


@pytest.mark.parametrize("kind", ["parquet", "orc", "tfrecord"])
def test_a_null_is_traced_to_its_file_row_and_column(tmp_path, kind, without_tensorflow):
    ages = pa.array(np.ones(150_000, int), mask=np.arange(150_000) == 140_007)
    options = {"row_group_size": 50_000} if kind == "parquet" else {}
    write(tmp_path / "a", {"age": ages, "n": np.arange(150_000)}, kind, **options)
    stream = distributed.stream_table(tmp_path, batch_size=4096)
    with pytest.raises(BadRequest, match=r"140007 of .*/a, the column 'age' is null\n.*'age': 0"):
        list(stream)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"columns": "prize"}, "did you mean 'price'"),
        ({"fill": {"prize": 0}}, "did you mean 'price'"),
        ({"fill": {"price": 0.5}}, "the fill 0.5 does not fit the column 'price'"),
        ({"fill": {"price": None}}, "does not fit"),
        ({"fill": 0}, "give a dictionary"),
        ({"weight": "price"}, "and also a label"),
        ({"columns": []}, "a list of names"),
        ({"columns": "ids"}, r"row 1 of .*/a, the column 'ids' has a null in its list"),
        ({"columns": "price", "transform": lambda batch: None}, "transform has returned None"),
        ({"columns": "key"}, r"row 1 of .*/a, the column 'key' does not fit int64"),
        ({"batch_size": 0}, "from 1 up"),
    ],
)
def test_a_mistake_has_its_cause_and_its_fix(tmp_path, arguments, words):
    keys = [decimal.Decimal(2**63 - 1), decimal.Decimal(2**63)]
    write(tmp_path / "a", {"price": [1, 2], "ids": [[1, 2], [3, None]], "key": keys})
    with pytest.raises(BadRequest, match=words):
        list(stream_of(distributed.stream_table(tmp_path, **{"batch_size": 2} | arguments)))


def test_data_without_rows_is_named(tmp_path, either_way):
    write(tmp_path / "table/a", {"n": pa.array([], pa.int64())})
    records.write(tmp_path / "plain/a", [])
    records.write(tmp_path / "packed/a.gz", [])
    for folder in ("table", "plain", "packed"):
        with pytest.raises(BadRequest, match=f"no rows in .*/{folder}/a"):
            distributed.stream_table(tmp_path / folder, batch_size=1)
    for folder in ("plain", "packed"):
        with pytest.raises(BadRequest, match=f"no rows in .*/{folder}/a"):
            list(stream_of(distributed.stream_files(tmp_path / folder, batch_size=1)))


def test_a_bad_record_is_traced_to_its_file(tmp_path, either_way):
    records.write(tmp_path / "a", [b"1", b"2"])
    records.write(tmp_path / "b", [b"3", b"oops"])
    parse = tf.strings.to_number if "tensorflow" in sys.modules else float
    with pytest.raises(BadRequest, match=r"parse fails on the record at offset 17 of .*/b: .*oops"):
        list(stream_of(distributed.stream_files(tmp_path, parse, batch_size=4)))
    (tmp_path / "b").write_bytes((tmp_path / "b").read_bytes()[:-3])
    with pytest.raises(Error, match=r"/b: record 1, .* cut short.*\n.* out of the folder$"):
        list(stream_of(distributed.stream_files(tmp_path, batch_size=4)))


def test_unshuffled_files_each_give_to_every_batch(tmp_path, without_tensorflow):
    for name in "ab":
        records.write(tmp_path / name, [f"{name}{number}".encode() for number in range(4)])
    batches = [*map(listed, distributed.stream_files(tmp_path, batch_size=4))]
    assert batches == [["a0", "a1", "b0", "b1"], ["a2", "a3", "b2", "b3"]]


FEATURES = {"n": tf.io.FixedLenFeature([], tf.int64), "text": tf.io.FixedLenFeature([], tf.string)}
IDS = [[1], [], [2, 3], [4]]


def example(record, **features):
    return tf.io.parse_single_example(record, FEATURES | features)


def sum_of_ids(record):
    ids = example(record, ids=tf.io.FixedLenSequenceFeature([], tf.int64, True, 100))["ids"]
    return tf.reduce_sum(ids)


@functools.cache
def held():
    """A table and a variable. Making them at collection would start TensorFlow too early."""
    with tf.init_scope():
        words = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["d"], [7]), -1)
        return words, tf.Variable(5, dtype=tf.int64)


def looked_up(record):
    return held()[0].lookup(example(record)["text"])


def fixed(name, shape, dtype, default=None):
    feature = tf.io.FixedLenFeature(shape, dtype, default)
    return lambda record: example(record, **{name: feature})[name]


PAIRS = [["a", ""], ["b", "c"], ["", "d"], ["e", "f"]]
# The numbers are those of the fast ways that remain: the core's decoder, and TensorFlow's.
PARSES = {
    "arithmetic": (lambda record: example(record)["n"] * 2, [0, 2, 4, 6], 2),
    "as it is": (lambda record: example(record)["text"], ["a", "b c", "", "d"], 2),
    "a table": (looked_up, [-1, -1, -1, 7], 0),
    "a variable": (lambda record: example(record)["n"] + held()[1], [5, 6, 7, 8], 2),
    "no converter": (lambda r: tf.strings.upper(example(r)["text"]), ["A", "B C", "", "D"], 0),
    "a matrix": (fixed("pair", [2, 1], tf.float32), [[[1], [2]]] * 4, 2),
    "strings": (fixed("words", [2], tf.string), PAIRS, 2),
    "a default": (fixed("some", [], tf.int64, 9), [1, 2, 3, 9], 1),
    "padding": (sum_of_ids, [1, 0, 5, 4], 0),  # rows that were parsed together would be padded
    "ragged": (lambda record: example(record, ids=tf.io.RaggedFeature(tf.int64))["ids"], IDS, 0),
    "split": (lambda r: tf.strings.split(example(r)["text"]), [["a"], ["b", "c"], [], ["d"]], 0),
    "open but even": (lambda record: tf.range(example(record)["n"] * 0 + 2), [[0, 1]] * 4, 0),
}


@pytest.mark.parametrize("case", PARSES)
def test_parse_gives_what_it_would_for_each_record(tmp_path, case, caplog):
    parse, expected, fast_ways = PARSES[case]
    held()
    columns = {"n": range(4), "ids": IDS, "text": ["a", "b c", "", "d"], "words": PAIRS}
    pairs = pa.array([[1, 2]] * 4, pa.list_(pa.float32()))
    write(tmp_path / "a", columns | {"pair": pairs, "some": [1, 2, 3, None]}, "tfrecord")
    stream = distributed.stream_files(tmp_path, parse, batch_size=3)
    assert [row for batch in stream for row in listed(batch)] == expected
    assert len(stream_of(stream).source.parser._fast_ways) == fast_ways
    assert "pfor" not in caplog.text
    is_even = len({np.size(row) for row in expected}) == 1
    assert isinstance(stream.element_spec, tf.TensorSpec) == is_even


def test_rows_of_any_length_are_dense_one_at_a_time(tmp_path):
    records.write(tmp_path / "a", [b"a", b"b c"])

    def parse(record):
        return None, tf.strings.split(record)

    single, double = (distributed.stream_files(tmp_path, parse, batch_size=n) for n in (1, 2))
    assert [words.numpy().shape for _, words in stream_of(single)] == [(1, 1), (1, 2)]
    assert [listed(words) for _, words in double] == [[["a"], ["b", "c"]]]


def test_a_feature_of_another_length_is_refused_however_it_is_decoded(tmp_path):
    write(tmp_path / "a", {"n": [0] * 2, "text": [""] * 2, "ids": [[1], [2, 3, 4]]}, "tfrecord")
    with pytest.raises(BadRequest, match=r"offset 0 of .*/a: .*ids"):
        list(
            stream_of(distributed.stream_files(tmp_path, fixed("ids", [2], tf.int64), batch_size=2))
        )


def test_a_stream_of_records_can_be_part_of_a_graph(tmp_path):
    records.write(tmp_path / "a", [b"1", b"2"])
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        factor = tf.constant(3.0)
        stream = distributed.stream_files(
            tmp_path, lambda record: factor * tf.strings.to_number(record), batch_size=2
        )
        batch = tf.compat.v1.data.make_one_shot_iterator(stream).get_next()
        assert session.run(batch).tolist() == [3, 6]


def test_keys_are_not_kept_beside_rows_that_transform_has_moved(tmp_path):
    columns = {"n": range(64), "day": [1] * 64, "ids": [[n] * (n % 3) for n in range(64)]}
    path = write(tmp_path / "t", columns)

    def kept(transform):
        stream = stream_of(distributed.stream_table(path, batch_size=32, transform=transform))
        return [n for _, keys in stream.read_part(0, ["n"]) for n in keys["n"].to_pylist()]

    def in_order(order_of):
        def transform(batch):
            order = order_of(batch["n"])
            return {name: tf.gather(column, order) for name, column in batch.items()}

        return transform

    # The rows are sorted already, so only a trial on other rows can tell.
    for order_of in (tf.argsort, lambda n: tf.range(len(n))[::-1]):
        with pytest.raises(BadRequest, match="changes the order"):
            kept(in_order(order_of))
    for harmless in (
        lambda batch: batch | {"other": tf.random.shuffle(batch["n"])},
        lambda batch: {"noise": tf.random.normal([len(batch["n"])]), "day": batch["day"]},
        lambda batch: {"ids": batch["ids"].to_sparse(), "n": batch["n"] - batch["n"][0]},
    ):
        assert kept(harmless) == [*range(64)]


def test_only_features_that_parse_cannot_see_are_left_out(tmp_path):
    unused = {f"unused_{number}": ["x" * 200] * 4 for number in range(30)}
    path = write(
        tmp_path / "a", {"n": range(4), **unused, "ids": IDS, "text": [""] * 4}, "tfrecord"
    )
    stored = [len(record) for record in records.read(path)]

    def sparse(record):
        return example(record, ids=tf.io.VarLenFeature(tf.int64))["ids"]

    def with_length(record):
        return example(record)["n"], tf.strings.length(record)

    stream = stream_of(distributed.stream_files(path, sparse, batch_size=4))
    assert listed(tf.RaggedTensor.from_sparse(next(iter(stream)))) == IDS
    assert next(stream.packed_batches()).buffer(1, np.uint8).size < sum(stored) / 10
    ((_, lengths),) = stream_of(distributed.stream_files(path, with_length, batch_size=4))
    assert listed(lengths) == stored
    records.write(tmp_path / "b", [next(iter(records.read(path))), b"\x0a\x02\xff\xff"])
    with pytest.raises(BadRequest, match=rf"the record at offset {stored[0] + 16} of .*/b"):
        list(stream_of(distributed.stream_files(tmp_path / "b", sparse, batch_size=4)))


def test_an_assertion_of_parse_holds_for_a_feature_that_it_returns_as_it_is(tmp_path):
    def parse(record):
        number = example(record)["n"]
        tf.debugging.Assert(number < 2, ["too large"])
        return number

    path = write(tmp_path / "a", {"n": range(4), "text": [""] * 4}, "tfrecord")
    with pytest.raises(BadRequest, match="too large"):
        list(stream_of(distributed.stream_files(path, parse, batch_size=4)))
