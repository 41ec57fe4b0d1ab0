"""Files that a real Spark writes. test_files.py imitates their traits, less the two-level lists."""

from datetime import date, datetime, timezone

import pytest
from treadle._tables.formats import list_table
from treadle._tables.numbers import to_plain
from treadle._tables.table import Table

ROWS = """
    select id, cast(19.99 as decimal(9, 2)) price, array(id, 7) items, array(array('a')) nested,
           timestamp '2027-01-04 01:02:03.000004Z' at, if(id = 0, null, 'a/b: é') kind,
           array(date '0001-01-01', date '1000-03-01') early
    from range(0, 2, 1, 1)
"""
WAYS = [
    *(("parquet", codec, {}) for codec in ("none", "snappy", "gzip", "lz4", "lz4_raw", "zstd")),
    *(("orc", codec, {}) for codec in ("none", "snappy", "zlib", "lz4", "zstd", "lzo")),
    ("parquet", "snappy", {"writeLegacyFormat": "true", "datetimeRebaseModeInWrite": "LEGACY"}),
    ("parquet", "snappy", {"outputTimestampType": "TIMESTAMP_MICROS"}),
]


@pytest.mark.full
def test_each_way_of_writing_gives_the_same_rows(tmp_path, monkeypatch):
    from pyspark.sql import SparkSession

    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.delenv("HADOOP_CONF_DIR", raising=False)
    monkeypatch.chdir(tmp_path)
    settings = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}
    with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as spark:
        for number, (kind, codec, options) in enumerate(WAYS):
            for key, value in options.items():
                spark.conf.set(f"spark.sql.parquet.{key}", value)
            writer = spark.sql(ROWS).write.partitionBy("kind").option("compression", codec)
            writer.save(f"{tmp_path}/t/way={number}", kind)
        spark.sql(ROWS).limit(0).write.parquet(f"{tmp_path}/t/way=99")

    table = Table(list_table("t"))
    columns = ["way", "id", "kind", "price", "items", "nested", "at", "early"]
    batches = (each for block in table.blocks(columns) for each in table.read(block, columns, 9))
    rows = [tuple(to_plain(array)[0].as_py() for array in batch.columns) for batch in batches]
    at = int(datetime(2027, 1, 4, 1, 2, 3, tzinfo=timezone.utc).timestamp()) * 10**6 + 4
    early = [(day - date(1970, 1, 1)).days * 86400 * 10**6 for day in (date.min, date(1000, 3, 1))]
    assert sorted(rows) == [
        (way, key, kind, 19.99, [key, 7], [["a"]], at, early)
        for way in range(len(WAYS))
        for key, kind in enumerate([None, "a/b: é"])
    ]
