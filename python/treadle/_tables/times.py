"""Finds the times that pyarrow misreads without an error, as they overflow."""

from __future__ import annotations

import datetime
import functools
import io
import re
from collections.abc import Iterator
from typing import Any

from treadle._tables.arrow import pa, pc
from treadle._tables.types import is_list, table_type

_YEAR = 31_556_952 * 10**6
# A time zone, or the Julian calendar, may take a time a little beyond the years 1 to 9999.
_EARLIEST, _LATEST = -1970 * _YEAR, 8031 * _YEAR
# Older pyarrows write a negative time of day before 1970, which is then read this much too late.
_NEGATIVE_WRITER = re.compile(r"parquet-cpp\S* version (1?\d|2[0-6])\.")
_WRAP = 2**64 // 1000


class TimeOutOfRange(ValueError):
    pass


def times_in(array: Any) -> Iterator[Any]:
    """The array's dates and timestamps, at any depth and with no copy, unless all are null."""
    if is_list(array.type) or pa.types.is_map(array.type):
        yield from times_in(array.values)
    elif pa.types.is_struct(array.type):
        for place in range(array.type.num_fields):
            yield from times_in(array.field(place))
    elif pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
        yield from [array] if array.null_count < len(array) else []


def check_int96(array: Any, writer: str) -> None:
    """For a column that has Spark's and Hive's 96-bit times. `writer` is as the footer names it."""
    for times in (each for each in times_in(array) if pa.types.is_timestamp(each.type)):
        counts = times.view(pa.int64())
        least, most = pc.min_max(counts).as_py().values()
        if least < _EARLIEST or most > _LATEST:
            raise TimeOutOfRange("a time is outside the years 1 to 9999")
        if most > _WRAP // 2 and _NEGATIVE_WRITER.match(writer):
            wrapped = pc.and_(pc.greater(counts, _WRAP // 2), pc.less_equal(counts, _WRAP))
            if pc.any(wrapped).as_py():
                raise TimeOutOfRange(f"{writer} stores times before 1970 as if after the year 2262")


def check_orc(array: Any) -> None:
    """A time that has wrapped around is no longer a whole number of microseconds."""
    if "timestamp[ns" in str(array.type) and _wraps_orc_times():
        try:
            array.cast(table_type(array.type))
        except pa.ArrowInvalid:
            problem = f"pyarrow {pa.__version__} may have misread a time"
            raise pa.ArrowNotImplementedError(problem) from None


@functools.cache
def _wraps_orc_times() -> bool:
    """Whether this pyarrow is an older one, which reads the year 9999 as 1816."""
    from pyarrow import orc

    file = io.BytesIO()
    orc.write_table(pa.table({"time": [datetime.datetime(9999, 1, 1)]}), file)
    try:
        orc.ORCFile(file).read()
    except pa.ArrowInvalid:
        return False
    return True
