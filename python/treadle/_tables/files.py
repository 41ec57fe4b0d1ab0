"""One Parquet or ORC file: what its footer says, and the rows of a row group or stripe."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Generator, Iterator, Sequence
from typing import IO, Any, NamedTuple

from treadle import fs
from treadle._errors import BadRequest, Error
from treadle._tables import calendars, times
from treadle._tables.arrow import pa
from treadle._tables.formats import format_of
from treadle.fs._files import local_path_of
from treadle.fs._native import entry_of

_MIB = 1 << 20
_LEAST_FOOTERS = 8
_KEPT_FOOTER_BYTES = _MIB  # as stored; they take several times that in memory
_FAILURES = (
    pa.ArrowException,
    OSError,
    UnicodeError,
    times.TimeOutOfRange,
    calendars.UnknownCalendar,
)


class Layout(NamedTuple):
    """A file's columns. The files that agree on them share one."""

    names: tuple[str, ...]
    types: tuple[Any, ...]
    #: For Parquet, the numbers of the leaves that store each column.
    leaves: tuple[tuple[int, ...], ...]
    #: The columns that may have dates or timestamps, and those that have 96-bit ones.
    dated: frozenset[int]
    int96: frozenset[int]


class File(NamedTuple):
    """The little that is kept of a footer."""

    path: str
    #: The size and the time of the last change.
    stamp: tuple[int, int]
    is_orc: bool
    layout: Layout
    #: Of each row group. For a stripe it is the file's mean, since pyarrow does not tell.
    rows: tuple[int, ...]
    total_rows: int
    #: Each row group's bytes, encoded but not compressed. ORC does not tell, so it has zeros.
    sizes: tuple[int, ...]

    def stored_row_bytes(self, number: int) -> int:
        return self.sizes[number] // self.rows[number]


def buffer_bytes(leaves: int) -> int:
    """How much of each leaf to fetch at a time from HDFS or S3, where a request is slow."""
    return min(max(32 * _MIB // max(leaves, 1), _MIB // 4), 8 * _MIB)


class Files:
    """Reads files, from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._layouts: dict[object, Layout] = {}
        self._footers: dict[str, Any] = {}  # the one used last is last
        self._footer_bytes = 0

    def describe(self, path: str) -> File | None:
        """None for a file of no bytes."""
        try:
            stamp = _stamp_of(path)
            if not stamp[0]:
                return None
            with _open(path) as source:
                # Trying Parquet first spares it a request for the file's first bytes.
                try:
                    return self._describe_parquet(path, stamp, _parquet_reader(source))
                except _FAILURES:
                    found = format_of(path)
                    if found == "parquet":
                        raise
                if found == "orc":
                    return self._describe_orc(path, stamp, _orc_file(source))
        except _FAILURES as error:
            raise _unreadable(path, error) from None
        raise BadRequest(
            f"{path} is neither Parquet nor ORC",
            "move it away, begin its name with _, or use a pattern that leaves it out",
        )

    def _describe_parquet(self, path: str, stamp: tuple[int, int], reader: Any) -> File:
        footer = reader.metadata
        layout = self._shared_layout(reader.schema_arrow, reader)
        groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
        # The columns' sizes are left alone, as pyarrow aborts on an encrypted or damaged one.
        rows = tuple(group.num_rows for group in groups)
        sizes = tuple(max(group.total_byte_size, 0) for group in groups)
        if min(rows, default=0) < 0:
            raise pa.ArrowInvalid("a row group's number of rows is negative")
        self._keep_footer(path, footer)
        return File(path, stamp, False, layout, rows, sum(rows), sizes)

    def _describe_orc(self, path: str, stamp: tuple[int, int], file: Any) -> File:
        stripes = file.nstripes if file.nrows else 0
        rows = tuple(-(-file.nrows // stripes) for _ in range(stripes))
        return File(
            path, stamp, True, self._shared_layout(file.schema), rows, file.nrows, (0,) * stripes
        )

    def _shared_layout(self, schema: Any, parquet: Any = None) -> Layout:
        stored = parquet.metadata.schema if parquet else []
        old_times = frozenset(at for at, leaf in enumerate(stored) if leaf.physical_type == "INT96")
        key = schema.remove_metadata().serialize().to_pybytes(), old_times, len(stored)
        if key not in self._layouts:
            leaves: dict[str, list[int]] = {name: [] for name in schema.names}
            for leaf, (name, *_) in enumerate(parquet.column_paths if parquet else []):
                leaves[name].append(leaf)
            of_columns = tuple(tuple(leaves[name]) for name in schema.names)
            int96 = frozenset(at for at, own in enumerate(of_columns) if old_times & {*own})
            kinds = enumerate(map(str, schema.types))
            dated = frozenset(at for at, kind in kinds if "date" in kind or "timestamp" in kind)
            layout = Layout(tuple(schema.names), tuple(schema.types), of_columns, dated, int96)
            self._layouts.setdefault(key, layout)
        return self._layouts[key]

    def _keep_footer(self, path: str, footer: Any) -> None:
        with self._lock:
            if self._footers.pop(path, None) is None:
                self._footer_bytes += footer.serialized_size
            self._footers[path] = footer
            while self._footer_bytes > _KEPT_FOOTER_BYTES and len(self._footers) > _LEAST_FOOTERS:
                self._footer_bytes -= self._footers.pop(next(iter(self._footers))).serialized_size

    def read(
        self, file: File, number: int, columns: Sequence[int], rows: int, on_threads: bool = False
    ) -> Generator[Any, None, None]:
        """Batches of a row group or stripe, with at least those columns, in any order."""
        decode = functools.partial(self._decode, file, number, rows=rows, on_threads=on_threads)
        try:
            yield from decode(columns)
        except _FAILURES as error:
            _check_unchanged(file)
            for column in columns:  # pyarrow seldom says which it was
                try:
                    for _ in decode([column]):
                        pass
                except _FAILURES as own:
                    raise _unreadable(file.path, own, file.layout.names[column]) from None
            raise _unreadable(file.path, error) from None

    def _decode(
        self, file: File, number: int, columns: Sequence[int], rows: int, on_threads: bool
    ) -> Iterator[Any]:
        with _open(file.path) as source:
            _check_unchanged(file)
            if file.is_orc:
                yield from _stripe(source, file, number, columns, rows)
            else:
                yield from self._row_group(source, file, number, columns, rows, on_threads)
            if isinstance(source, pa.OSFile):  # the core holds other files to their identity
                _check_unchanged(file)

    def _row_group(
        self,
        source: IO[bytes],
        file: File,
        number: int,
        columns: Sequence[int],
        rows: int,
        on_threads: bool,
    ) -> Iterator[Any]:
        leaves = sorted(leaf for column in columns for leaf in file.layout.leaves[column])
        buffer = _MIB // 16 if isinstance(source, pa.OSFile) else buffer_bytes(len(leaves))
        reader = _parquet_reader(source, self._footers.get(file.path), buffer)
        self._keep_footer(file.path, reader.metadata)
        layout = file.layout
        dated = {
            column: calendars.parquet_calendar(reader.metadata, column in layout.int96)
            for column in layout.dated.intersection(columns)
        }
        count = 0
        for batch in reader.iter_batches(rows, [number], leaves, use_threads=on_threads):
            for column, calendar in dated.items():
                array = batch[layout.names[column]]
                if column in layout.int96:
                    times.check_int96(array, reader.metadata.created_by)
                calendars.make_gregorian(array, calendar)
            count += len(batch)
            yield batch
        if count != file.rows[number]:
            raise pa.ArrowInvalid(f"row group {number} has {count} of {file.rows[number]} rows")


def _stripe(
    source: IO[bytes], file: File, number: int, columns: Sequence[int], rows: int
) -> Iterator[Any]:
    names = [file.layout.names[column] for column in columns or [0]]  # one, to count the rows
    orc = _orc_file(source)
    stripe = orc.read_stripe(number, names)
    for column in file.layout.dated.intersection(columns):
        array = stripe[file.layout.names[column]]
        times.check_orc(array)
        calendars.make_gregorian(array, calendars.orc_calendar(orc))
    return (stripe.slice(start, rows) for start in range(0, len(stripe), rows))


def _open(path: str) -> IO[bytes]:
    local = local_path_of(path)
    return fs.open(path, "rb") if local is None else pa.OSFile(os.fsencode(local))


def _stamp_of(path: str) -> tuple[int, int]:
    entry = entry_of(path)
    if not entry:
        raise Error(f"{path} does not exist", "if it was rewritten meanwhile, run again")
    return entry.size, entry.modified


def _check_unchanged(file: File) -> None:
    if _stamp_of(file.path) != file.stamp:
        raise Error(f"{file.path} has changed while it was read", "run again once it is written")


def _parquet_reader(source: IO[bytes], footer: Any = None, buffer: int = 0) -> Any:
    import pyarrow.parquet as pq

    # Buffering ahead would hold a whole row group. Nanoseconds end in the year 2262.
    return pq.ParquetFile(
        source,
        metadata=footer,
        buffer_size=buffer,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
    ).reader


def _orc_file(source: IO[bytes]) -> Any:
    import pyarrow.orc

    return pyarrow.orc.ORCFile(source)


def _unreadable(path: str, error: Exception, column: str | None = None) -> Error:
    if isinstance(error, Error):
        return error
    what = path if column is None else f"the column {column!r} of {path}"
    if isinstance(error, OSError) and error.errno:
        return Error(f"cannot read {what}: {error.strerror}")
    cause = " ".join(str(error).split())
    if isinstance(error, pa.ArrowNotImplementedError):
        hint = "upgrade pyarrow, or write the file again with common types and Snappy or Zstandard"
    elif isinstance(error, times.TimeOutOfRange):
        hint = "leave the column out, or write the file again with 64-bit times, and not INT96"
    elif isinstance(error, calendars.UnknownCalendar):
        hint = "leave the column out, or write the file again with Spark 3 or later"
    elif "crypt" in cause:
        hint = "Treadle has no keys for Parquet's own encryption, so write a copy without it"
    elif "out of range for nanosecond" in cause:
        hint = "pyarrow reads ORC's years from 1678 to 2261: leave the column out, or use Parquet"
    else:
        hint = "if the file is damaged or half written, write it again or move it away"
    return Error(f"cannot read {what}: {cause}", hint)
