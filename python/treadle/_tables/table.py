"""Parquet and ORC files, read as one table."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

from treadle._errors import Error
from treadle._tables import names, sizes
from treadle._tables.arrow import pa
from treadle._tables.casts import cast
from treadle._tables.files import File, Files
from treadle._tables.formats import on_threads
from treadle._tables.partitions import partition_columns, partitions_of
from treadle._tables.schema import Columns

__all__ = ["Block", "Table", "partition_columns", "partitions_of"]

_SAMPLE_ROWS = 1024
_SAMPLE_BYTES = 8 << 20


class Block(NamedTuple):
    """A row group or a stripe."""

    #: Its file's place in `Table.paths`.
    file: int
    number: int
    #: Exact for Parquet, and an estimate for ORC.
    rows: int
    #: Estimates of a decoded row, and of what an open `Table.read` holds.
    row_bytes: int
    cursor_bytes: int


class _Sample(NamedTuple):
    """The most bytes, in the sampled files, of a column's decoded value and of a stored row."""

    decoded: int
    stored: int


class Table:
    """It may be used from several threads. Columns are named as `schema` spells them."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = list(paths)
        self._reader = Files()
        described = enumerate(on_threads(self._reader.describe, self.paths))
        files = {place: file for place, file in described if file}
        # A file with no rows may have stale or guessed types, so it counts only among its like.
        self._files = {place: file for place, file in files.items() if any(file.rows)} or files
        self._folders = partition_columns(self.paths)
        self._columns = Columns(list(self._files.values()), self._folders.schema)
        self._sampled: dict[str, _Sample] = {}
        #: The pyarrow.Schema that fits every file, with the partition columns last.
        self.schema = self._columns.schema
        self.rows = sum(file.total_rows for file in self._files.values())

    def column_named(self, name: str) -> str:
        """The schema's spelling of the name."""
        return names.column_named(name, self.schema.names)

    def columns_named(self, asked: Sequence[str] | None) -> list[str]:
        """The schema's spelling of each name. None stands for all columns."""
        return (
            self.schema.names if asked is None else [*dict.fromkeys(map(self.column_named, asked))]
        )

    def schema_of(self, columns: Sequence[str]) -> Any:
        """That of `read`'s batches. It raises if the files disagree on one of the columns."""
        return self._columns.select(columns)

    def blocks(self, columns: Sequence[str]) -> list[Block]:
        """Those that have rows, in the files' order."""
        schema = self.schema_of(columns)
        varying = [field.name for field in schema if not sizes.is_fixed_width(field.type)]
        self._sample([name for name in varying if name not in self._sampled])
        samples = [self._sampled[name] for name in varying]
        usual = sizes.VALUE_BYTES * (len(columns) - len(varying))
        usual = max(usual + sum(sample.decoded for sample in samples), sizes.VALUE_BYTES)
        usual_stored = max((sample.stored for sample in samples), default=0)
        costs: dict[int, tuple[int, float]] = {}
        blocks = []
        for place, file in self._files.items():
            if id(file.layout) not in costs:
                costs[id(file.layout)] = self._costs(file, columns, max(usual_stored - usual, 0))
            leaves, others = costs[id(file.layout)]
            for number in (number for number, rows in enumerate(file.rows) if rows):
                # A row group may hold longer values than any that were sampled.
                row_bytes = int(max(usual, file.stored_row_bytes(number) - others))
                held = sizes.cursor_bytes(file, number, leaves, row_bytes)
                blocks.append(Block(place, number, file.rows[number], row_bytes, held))
        return blocks

    def _costs(self, file: File, columns: Sequence[str], unexplained: int) -> tuple[int, float]:
        """The leaves of the columns, and how much of a stored row may be of other columns."""
        own, types = self._columns.places_in(file), file.layout.types
        chosen = {own[name] for name in columns if name in own}
        leaves = sum(len(file.layout.leaves[column]) for column in chosen)
        varying = {column for column, kind in enumerate(types) if not sizes.is_fixed_width(kind)}
        if not varying & chosen:
            return leaves, math.inf
        fixed = sizes.VALUE_BYTES * (len(types) - len(chosen))
        return leaves, max(fixed, unexplained) if varying - chosen else fixed

    def _sample(self, columns: list[str]) -> None:
        """Measures each column in the first, middle and last file that has it."""
        files = {place: file for place, file in self._files.items() if any(file.rows)}
        wanted: dict[int, list[str]] = {}
        for name in columns:
            having = [at for at, file in files.items() if name in self._columns.places_in(file)]
            having = having or list(files)
            for place in {*having[:1], *having[len(having) // 2 :][:1], *having[-1:]}:
                wanted.setdefault(place, []).append(name)
        measured = dict.fromkeys(columns, _Sample(sizes.VALUE_BYTES, 0))
        for place, chosen in sorted(wanted.items()):
            number = next(number for number, rows in enumerate(files[place].rows) if rows)
            stored = files[place].stored_row_bytes(number)
            rows = min(_SAMPLE_ROWS, 1 + _SAMPLE_BYTES // (stored + 1))
            with contextlib.closing(self.read(Block(place, number, 0, 0, 0), chosen, rows)) as read:
                batch = next(read, None)
            for name, array in zip(chosen, [] if batch is None else batch.columns):
                sample = math.ceil(sizes.decoded_bytes(array) / len(array)), stored
                measured[name] = _Sample(*map(max, measured[name], sample))
        self._sampled.update(measured)

    def read(
        self, block: Block, columns: Sequence[str], rows_at_a_time: int, on_threads: bool = False
    ) -> Generator[Any, None, None]:
        """The block's rows of those columns, as pyarrow.RecordBatch.

        `on_threads` has pyarrow decode the columns side by side. No two batches share a value.
        """
        schema, file = self.schema_of(columns), self._files[block.file]
        own = self._columns.places_in(file)
        stored = sorted({own[name] for name in columns if name in own})

        def column_of(batch: Any, field: Any) -> Any:
            name = field.name
            if name in own:
                return cast(batch.column(file.layout.names[own[name]]), field.type)
            return self._constant(block.file, field, len(batch))

        with contextlib.closing(
            self._reader.read(file, block.number, stored, rows_at_a_time, on_threads)
        ) as batches:
            for batch in batches:
                if not columns:
                    yield batch.select([])
                elif batch.schema.equals(schema):
                    yield batch
                else:
                    arrays = []
                    for field in schema:
                        try:
                            arrays.append(column_of(batch, field))
                        except pa.ArrowException as error:
                            raise _unfit(file, field, error) from None
                    yield pa.RecordBatch.from_arrays(arrays, schema=schema)

    def _constant(self, place: int, field: Any, rows: int) -> Any:
        """A column that the file lacks: its folder's value, or else null."""
        if field.name not in self._columns.folders:
            return pa.nulls(rows, field.type)
        value = self._folders.column(self._columns.folders[field.name])[place]
        if not value.is_valid:
            return pa.nulls(rows, field.type)
        return pa.repeat(pa.array([str(value.as_py())]).cast(field.type)[0], rows)

    def first_row(self, block: Block) -> int:
        """Counted from 0 in its file. For ORC it reads the earlier stripes, which is slow."""
        file = self._files[block.file]
        if not file.is_orc:
            return sum(file.rows[: block.number])
        stripes = (self._reader.read(file, number, [], 2**31) for number in range(block.number))
        return sum(len(batch) for stripe in stripes for batch in stripe)


def _unfit(file: File, field: Any, error: Exception) -> Error:
    return Error(
        f"the column {field.name!r} of {file.path} does not fit {field.type}: {error}",
        "leave the column out, or write the files again with one type for it",
    )
