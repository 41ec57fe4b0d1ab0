"""Java's writers may count the days before 1582-10-15 in the Julian calendar, unlike pyarrow."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from treadle._tables.arrow import pa, pc
from treadle._tables.times import times_in

Calendar = Literal["gregorian", "julian", "unknown"]

# Days since 1970. The second is the Julian 1 March of the year 0.
_FIRST_GREGORIAN_DAY, _JULIAN_ORIGIN = -141_427, -719_470
_JULIAN_CENTURY = 36_525
_UNITS_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SPARK = b"org.apache.spark."


class UnknownCalendar(ValueError):
    pass


def parquet_calendar(footer: Any, is_int96: bool) -> Calendar:
    keys: Mapping[bytes, bytes] = footer.metadata or {}
    if version := keys.get(_SPARK + b"version"):
        since, mark = (b"3.1", b"legacyINT96") if is_int96 else (b"3.0", b"legacyDateTime")
        return "julian" if version < since or _SPARK + mark in keys else "gregorian"
    return "unknown" if footer.created_by.startswith("parquet-mr") else "gregorian"


def orc_calendar(file: Any) -> Calendar:
    """pyarrow does not show the footer's own word on it. Every Spark writes the Julian."""
    if _SPARK + b"version" in file.metadata:
        return "julian"
    return "unknown" if file.writer == "ORC_JAVA" else "gregorian"


def make_gregorian(array: Any, calendar: Calendar) -> None:
    """Gives each time the date that was written, in place, so the array must be newly decoded."""
    for times in times_in(array) if calendar != "gregorian" else ():
        is_date = pa.types.is_date32(times.type)
        day = 1 if is_date else 86_400 * _UNITS_IN_A_SECOND[getattr(times.type, "unit", "ms")]
        counts = times.view(pa.int32() if is_date else pa.int64())
        if pc.min(counts).as_py() // day >= _FIRST_GREGORIAN_DAY:
            continue
        if calendar == "unknown":
            raise UnknownCalendar("it has a date before 1582-10-15, and does not name its calendar")
        values = np.frombuffer(counts.buffers()[1], counts.type.to_pandas_dtype())
        values = values[counts.offset : counts.offset + len(counts)]
        early = values // day < _FIRST_GREGORIAN_DAY
        centuries = (values[early] // day - _JULIAN_ORIGIN) // _JULIAN_CENTURY
        values[early] += (2 - centuries + centuries // 4) * day
