"""Parquet and ORC files as Spark, Hive, pandas and DuckDB leave them."""

import io
import os
import random
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc
from treadle import BadRequest, Error, fs, records
from treadle._tables.formats import format_of, list_table
from treadle._tables.numbers import plain_type, to_plain
from treadle._tables.table import Table, partition_columns

NULL = "__HIVE_DEFAULT_PARTITION__"
ODD_TIMES = [datetime(1, 1, 1), datetime(1969, 12, 31, 23, 59, 59, 5), datetime(9999, 12, 31)]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(path, content=b""):
    with fs.open(path, "wb") as file:
        file.write(content)


def write(path, columns, writer=pq, **options):
    content = io.BytesIO()
    writer.write_table(pa.table(columns), content, **options)
    put(path, content.getvalue())
    return content.getvalue()


def read(patterns, columns=None, rows=1000):
    table = Table(list_table(patterns))
    columns = table.columns_named(columns)
    batches = [each for block in table.blocks(columns) for each in table.read(block, columns, rows)]
    whole = pa.Table.from_batches(batches, table.schema_of(columns))
    whole.validate(full=True)
    assert len(whole) == table.rows
    return whole


def test_a_hive_table_with_its_litter(folder):
    write(f"{folder}/day=1/_src=a%2Fb%3D%25 é+/000000_0", {"id": [1, 2, 3]}, row_group_size=2)
    write(f"{folder}/day=2/_src={NULL}/000000_0", {"ID": pa.array([4], pa.int32())}, orc)
    write(f"{folder}/day=2/_src=c/000001_0", {"id": pa.array([], pa.string())})
    write(f"{folder}/day=2/_src=c/000002_0", {"id": pa.array([], pa.string())}, orc)
    put(f"{folder}/day=2/_src=c/000003_0")
    for name in ("_SUCCESS", ".0.crc", "_temporary/0", "day=1_$folder$", "0._COPYING_"):
        put(f"{folder}/{name}", b"litter")
    for name in ("_tmp.day=1/0", ".hive-staging_1/0", "day=3/_SUCCESS"):
        put(f"{folder}/{name}", b"litter")
    rows = {"id": [1, 2, 3, 4], "day": [1, 1, 1, 2], "_src": [*["a/b=% é+"] * 3, None]}
    assert read(folder).to_pydict() == rows
    assert read(f"{folder}/day={{2,3,4}}", ["Day", "id"]).to_pydict() == {"day": [2], "ID": [4]}
    assert read(folder, ["day"], rows=1).to_pydict() == {"day": rows["day"]}

    table = Table(list_table(folder))
    write(table.paths[0], {"id": [5]})
    with pytest.raises(Error, match="000000_0 has changed"):
        list(table.read(table.blocks(["id"])[0], ["id"], 10))
    put(f"{folder}/_delta_log/0.json")
    with pytest.raises(BadRequest, match="is a Delta table"):
        list_table(f"{folder}/day=1")


def test_an_empty_partition_may_be_named_among_others():
    write("day=1/0", {"a": [1]})
    os.mkdir("day=2")
    assert list_table(["day=2/", "day=1"]) == list_table("day={1,2}") == ["day=1/0"]
    with pytest.raises(BadRequest, match="holds no data files"):
        list_table("day=2")
    with pytest.raises(BadRequest, match="no file matches"):
        list_table("day={2,3}")
    assert list_table("day={" + ",".join(map(str, range(2000))) + "}") == ["day=1/0"]


def test_only_canonical_integers_make_a_folder_a_number():
    paths = [f"a=-7/b=01/c={2**63}/d={NULL}/e=1/e=2/f=1", f"A={NULL}/b=2/c=1/d={NULL}/=3/0"]
    assert partition_columns(paths).to_pydict() == {
        "a": [-7, None],
        "b": ["01", "2"],
        "c": [str(2**63), "1"],
        "d": [None, None],
        "e": [2, None],
    }
    assert len(partition_columns(["a", "b"])) == 2


def test_a_column_in_the_file_wins_over_its_folder():
    write("t/DAY=2027-01-01/0", {"day": [date(2000, 1, 1)]})
    write("t/DAY=2027-01-02/0", {"a": [1]})
    assert read("t", ["day"])["day"].to_pylist() == [date(2000, 1, 1), date(2027, 1, 2)]


@pytest.mark.parametrize(
    ("sign", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "a Delta"),
        (".hoodie/hoodie.properties", "a Hudi"),
        ("metadata/v3.metadata.json", "an Iceberg"),
        (f"metadata/00001-{uuid.UUID(int=1)}.metadata.json", "an Iceberg"),
        ("data/day=1/delta_0000001_0000001_0000/bucket_00000", "a transactional Hive"),
        ("data/day=1/delete_delta_0000002_0000002/bucket_00000", "a transactional Hive"),
        ("data/day=1/base_0000005_v0000007/bucket_00000", "a transactional Hive"),
    ],
)
def test_a_table_with_a_log_is_refused_from_any_depth(sign, kind, monkeypatch):
    write("t/data/day=1/base_1/0", {"a": [1]})
    put("t/metadata/notes.metadata.json")
    assert len(read("t")) == 1
    write(f"t/{sign}", {"a": [2]})
    for pattern in ("t", "t/data/day=1", "t/*/*/*"):
        with pytest.raises(BadRequest, match=f"is {kind} table"):
            list_table(pattern)
    monkeypatch.chdir("t/data")
    with pytest.raises(BadRequest, match=f"is {kind} table"):
        records.schema("day=1")


def test_content_tells_the_format():
    write("a.orc", {"a": [1]})
    write("b.parquet", {"a": [1]}, orc)
    records.write("c", [bytes(int.from_bytes(b"ORC", "little"))])
    put("d")
    assert [*map(format_of, list_table("."))] == ["parquet", "orc", "tfrecord", "tfrecord"]
    with pytest.raises(BadRequest, match="c is neither Parquet nor ORC"):
        read(".")


def one(value, kind):
    return pa.array([value], kind)


CENTS = pa.decimal128(4, 2)
CHANGES = {
    "wider": (one(1, pa.int32()), one(2**40, pa.int64()), pa.int64()),
    "signed": (one(2**32 - 1, pa.uint32()), one(-1, pa.int8()), pa.int64()),
    "double": (one(0.5, pa.float32()), one(0.1, pa.float64()), pa.float64()),
    "fraction": (one(2**24 + 1, pa.int32()), one(0.5, pa.float32()), pa.float64()),
    "finer": (one(Decimal("99.99"), CENTS), [Decimal("0.001")], pa.decimal128(5, 3)),
    "money": (one(2**31 - 1, pa.int32()), [Decimal("0.5")], pa.decimal128(11, 1)),
    "coded": (pa.array(["a"]).dictionary_encode(), one("b", pa.large_string()), pa.string()),
    "unit": (one(ODD_TIMES[2], pa.timestamp("ms")), [ODD_TIMES[1]], pa.timestamp("us")),
    "unknown": ([None], ["a"], pa.string()),
    "a.b": ([[]], [[None, 1]], pa.list_(pa.int64())),
    "items": (one([1, 2], pa.list_(pa.int8(), 2)), [[0.5]], pa.list_(pa.float64())),
    "pairs": (
        one([("k", 1)], pa.map_(pa.string(), pa.int32())),
        one(None, pa.map_(pa.string(), pa.int64())),
        pa.map_(pa.string(), pa.int64()),
    ),
}


def test_columns_that_change_between_days():
    old = {name: change[0] for name, change in CHANGES.items()}
    new = {name.upper(): change[1] for name, change in reversed(CHANGES.items())}
    write("t/1", {**old, "a": [{"b": 1}], "gone": [1]})
    write("t/2", {"added": [2], "a": [{"c": "x", "B": 2.5}], **new})
    table = read("t")
    assert table.column_names == [*CHANGES, "a", "gone", "added"]
    for name, (first, second, kind) in CHANGES.items():
        assert table[name].type == kind
        assert table[name].to_pylist() == pa.array(first).to_pylist() + pa.array(second).to_pylist()
    assert read("t", ["added", "gone", "a"]).to_pydict() == {
        "added": [None, 2],
        "gone": [1, None],
        "a": [{"b": 1.0, "c": None}, {"b": 2.5, "c": "x"}],
    }


def test_files_that_disagree_fail_only_for_that_column():
    write("t/1", {"a": [1], "b": [2**53 + 1], "c": [1], "x": [1], "X": [2]})
    write("t/2", {"a": ["1"], "b": [0.5], "c": [2], "X": [3]})
    assert read("t", ["c", "x", "X"]).to_pydict() == {"c": [1, 2], "x": [1, None], "X": [2, 3]}
    with pytest.raises(BadRequest, match="'a' is int64 in t/1, but string in t/2"):
        read("t", ["a"])
    with pytest.raises(Error, match="'b' of t/1 does not fit double"):
        read("t", ["b"])
    with pytest.raises(BadRequest, match=r"no column 'cc'\nhint: did you mean 'c'\? .* a, b, c"):
        read("t", ["cc"])


def test_an_index_of_pandas_is_data_only_if_it_has_a_name():
    frame = pd.DataFrame({"user": [7, 3, 9], "kind": pd.Categorical(["a", None, "a"])})
    frame.iloc[[2, 0, 1]].to_parquet("1")
    frame.set_index("user").to_parquet("2")
    assert read("?").to_pydict() == {
        "user": [9, 7, 3, 7, 3, 9],
        "kind": ["a", "a", None, "a", None, "a"],
    }


def test_times_far_from_now_are_right_or_refused():
    times = {"at": ODD_TIMES, "all": [ODD_TIMES, None, []]}
    write("spark", times, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read("spark").to_pydict() == times
    write("far", {"at": one(2**62, pa.timestamp("us"))}, use_deprecated_int96_timestamps=True)
    write("huge", {"at": one(2**62, pa.timestamp("ms"))})
    write("hive", {"id": [1, 2, 3], "at": ODD_TIMES}, orc)
    # This is how 1950 reads where pyarrow 15 wrote it.
    content = write("old", {"at": [datetime(2534, 7, 22)]}, use_deprecated_int96_timestamps=True)
    put("old", re.sub(rb"(?<=arrow version )\d\d", b"15", content))
    for name in ("far", "huge", "hive", "old"):
        with pytest.raises(Error, match=f"'at' of {name}"):
            read(name)


def test_early_dates_are_those_that_were_written():
    # The Julian 0001-01-01, 1000-02-28, 1000-03-01 and 1582-10-04, and the next day.
    stored = pa.array([-719164, -354222, -354220, -141428, -141427, None], pa.int32())
    days = [date(1, 1, 1), date(1000, 2, 28), date(1000, 3, 1), date(1582, 10, 4)]
    days += [date(1582, 10, 15), None]
    on = stored.view(pa.date32())
    at = on.cast(pa.timestamp("us"))
    table = pa.table({"on": on, "at": at, "all": pa.ListArray.from_arrays([0] * 6 + [6], on)})
    written = {"on": days, "at": [day and datetime(*day.timetuple()[:3]) for day in days]}
    written["all"] = [[]] * 5 + [days]
    spark = "org.apache.spark."
    for keys in ({"version": "2.4.8"}, {"version": "4.0.0", "legacyDateTime": ""}):
        marked = table.replace_schema_metadata({spark + key: keys[key] for key in keys})
        pq.write_table(marked, "julian")
        assert read("julian").to_pydict() == written
    pq.write_table(table[2:].replace_schema_metadata({spark + "version": "3.0.0"}), "gregorian")
    assert read("gregorian")["on"].to_pylist() == on[2:].to_pylist()

    for name, rows in {"hive": table.select(["on"]), "recent": table.select(["on"])[4:]}.items():
        put(name, write(name, rows).replace(b"parquet-cpp-arrow", b"parquet-mr-likely"))
    assert read("recent")["on"].to_pylist() == days[4:]
    with pytest.raises(Error, match=r"'on' of hive.*calendar"):
        read("hive")


class Amount(pa.ExtensionType):
    """Like most such types, it has no hash."""

    def __init__(self):
        super().__init__(pa.int64(), "tests.amount")

    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, serialized):
        return cls()


def test_a_programs_own_type_gives_its_stored_values(request):
    pa.register_extension_type(Amount())
    request.addfinalizer(lambda: pa.unregister_extension_type("tests.amount"))
    write("t", {"amount": pa.ExtensionArray.from_storage(Amount(), pa.array([1, 2]))})
    assert to_plain(read("t")["amount"].chunk(0)).to_pylist() == [1, 2]


def test_every_codec():
    rows = {"n": list(range(3000)), "text": [f"row {n % 7}" for n in range(3000)]}
    for codec in ("none", "snappy", "gzip", "brotli", "lz4", "zstd"):
        write(f"t/{codec}", rows, compression=codec)
        write(f"t/{codec}-2", rows, compression=codec, data_page_version="2.0")
    for codec in ("uncompressed", "snappy", "zlib", "lz4", "zstd"):
        write(f"t/orc-{codec}", rows, orc, compression=codec)
    assert read("t").to_pydict() == {name: values * 17 for name, values in rows.items()}


def test_damage_names_the_file_and_the_column():
    rows = {"a": [b"sound"], "b": [b"needle"]}
    content = write("t", rows, compression="none", write_page_checksum=True)
    put("t", content.replace(b"needle", b"noodle"))
    assert read("t", ["a"]).to_pydict() == {"a": [b"sound"]}
    with pytest.raises(Error, match=r"the column 'b' of t: .*checksum"):
        read("t")
    for whole in (content, write("t", rows, orc)):
        put("t", whole[:-9])
        with pytest.raises(Error, match=r"cannot read t: .*\nhint: .*half written"):
            read("t")


def test_any_damage_to_a_footer_is_an_error_of_ours_or_none():
    content = write("t", {"a": [1, None], "s": ["x", None], "l": [[1], []]}, store_schema=False)
    messages = []
    for place in range(len(content) - 8 - int.from_bytes(content[-8:-4], "little"), len(content)):
        with open("t", "wb") as file:
            file.write(content[:place] + bytes([content[place] ^ 16]) + content[place + 1 :])
        try:
            table = Table(["t"])
            for block in table.blocks(table.schema.names):
                list(table.read(block, table.schema.names, 10))
        except Error as error:
            messages.append(error.message)
    assert len(messages) > 50
    assert [each for each in messages if not re.search(r"\bt\b", each)] == []


@pytest.mark.parametrize(
    ("writer", "options"),
    [(pq, {"row_group_size": 7000}), (orc, {"stripe_size": 1, "batch_size": 7000})],
)
def test_blocks_are_read_apart_on_many_threads(writer, options):
    write("t", {"n": range(30000), "text": ["x" * 1000] * 30000}, writer, **options)
    table = Table(["t"])
    blocks = table.blocks(["text", "n"])
    assert [table.first_row(block) for block in blocks] == [0, 7000, 14000, 21000, 28000]
    assert {block.row_bytes for block in blocks} == {1016}
    assert {block.row_bytes for block in table.blocks(["n"])} == {8}
    with ThreadPoolExecutor(4) as pool:
        batches = pool.map(lambda block: list(table.read(block, ["n"], 999)), blocks)
    batches = [batch for each in batches for batch in each]
    assert max(map(len, batches)) == 999
    assert pa.Table.from_batches(batches)["n"].to_pylist() == list(range(30000))


def test_a_large_row_group_is_streamed_and_its_long_rows_are_noticed():
    noise = random.Random(1).randbytes
    rows = pa.table({"blob": [noise(1000) for _ in range(20000)], "other": ["x"] * 20000})
    for name in "acd":
        write(name, {"blob": [b""], "other": ["x"]})
    write("b", rows)
    table = Table(["a", "b", "c", "d"])
    block = table.blocks(["blob"])[1]
    assert 800 < block.row_bytes < 1100
    before = pa.total_allocated_bytes()
    held = max(pa.total_allocated_bytes() - before for _ in table.read(block, ["blob"], 100))
    assert held < block.cursor_bytes < 12 << 20


DAY = 86400 * 10**6
PLAIN = [
    (one(7, pa.uint8()), 7, pa.uint8()),
    (pa.array([1.5]).cast(pa.float16()), 1.5, pa.float32()),
    (one(Decimal("19.99"), CENTS), 19.99, pa.float64()),
    (one(Decimal("-0.5"), pa.decimal256(50, 3)), -0.5, pa.float64()),
    (one(10**18 - 1, pa.decimal128(18)), 10**18 - 1, pa.int64()),
    (one(-1, pa.timestamp("ns")), -1, pa.int64()),
    (one(1999, pa.timestamp("ns", "Asia/Tokyo")), 1, pa.int64()),
    (one(date(1969, 12, 31), pa.date32()), -DAY, pa.int64()),
    (one(date(1970, 1, 2), pa.date64()), DAY, pa.int64()),
    (one(time(12), pa.time32("s")), DAY // 2, pa.int64()),
    (one(timedelta(1), pa.duration("ms")), DAY, pa.int64()),
    (one("é", pa.string_view()), "é", pa.string()),
    (one(b"x" * 16, pa.uuid()), b"x" * 16, pa.binary()),
    (one(["a", None], pa.large_list(pa.large_string())), ["a", None], pa.list_(pa.string())),
    (one([[1], None], pa.list_view(pa.list_(pa.date32()))), [[DAY], None], None),
    (one([1, 2], pa.list_(pa.duration("ms"), 2)), [1000, 2000], pa.list_(pa.int64(), 2)),
]


@pytest.mark.parametrize(("array", "value", "kind"), PLAIN, ids=[str(a[0].type) for a in PLAIN])
def test_what_a_tensor_can_hold(array, value, kind):
    plain = to_plain(pa.concat_arrays([array, pa.nulls(1, array.type), array])[1:])
    assert plain.equals(pa.array([None, value], kind))
    assert plain_type(array.type) == plain.type


def test_what_no_tensor_can_hold():
    struct = pa.struct([("a", pa.int8())])
    for kind in (struct, pa.list_(struct), pa.map_(pa.int8(), pa.int8()), pa.null()):
        assert plain_type(kind) is None
