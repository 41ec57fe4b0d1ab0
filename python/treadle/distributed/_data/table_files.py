"""The two kinds of file behind `stream_table`: those that pyarrow decodes, and TFRecord."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from treadle import records
from treadle._tables import names, sizes
from treadle._tables.arrow import pa, pc
from treadle._tables.formats import format_of_first
from treadle._tables.table import Table, partition_columns
from treadle.distributed._data import files
from treadle.distributed._data.native import BLOCK, Read, Section, record_blocks
from treadle.distributed._data.source import describe_records, no_rows
from treadle.records import _arrow

_MOST_CHUNK_ROWS = 1 << 16
# A table is sorted if its runs explain this share of a label's variance. Chance explains 1/1024.
_SORTED_SHARE = 0.1
_RUN_ROWS = 1024
_SAMPLED_BLOCKS = 12
_SHUFFLING_BYTES = 16  # for each row
# The features and their types are those of this much of TFRecord files.
_SAMPLED_BYTES = 32 << 20
_SAMPLED_FILES = 16


class TableFiles:
    paths: list[str]
    schema: Any

    def column_named(self, name: str) -> str:
        return names.column_named(name, self.schema.names)

    def blocks(self, columns: Sequence[str]) -> Any:
        """An array of native.BLOCK. The columns decide only their sizes in memory."""
        raise NotImplementedError

    def is_sorted_by(self, column: str) -> bool:
        return False

    def reading(
        self, columns: Sequence[str], first_block: int, has_lanes: bool
    ) -> tuple[dict[str, Any], Read]:
        """For one reader: its part of the request, and what gives those columns with nulls."""
        raise NotImplementedError

    def place_of(self, section: Section, block: int, row: int) -> str:
        """In words, for a row that is counted from the section's start."""
        raise NotImplementedError


def open_table(paths: list[str], fill: Mapping[str, Any]) -> TableFiles:
    return _Examples(paths, fill) if format_of_first(paths) == "tfrecord" else _Columnar(paths)


class _Columnar(TableFiles):
    def __init__(self, paths: list[str]) -> None:
        self._table = Table(paths)
        self.paths, self.schema = paths, self._table.schema
        self._blocks = self._table.blocks([])
        self._widths: dict[tuple[str, ...], int] = {}
        if not self._blocks:
            raise no_rows(paths)

    def blocks(self, columns: Sequence[str]) -> Any:
        found = self._table.blocks(columns)
        fields = [
            (file, 0, rows, rows * (width + _SHUFFLING_BYTES), held + _chunk_rows(width, 2) * width)
            for file, _, rows, width, held in found
        ]
        return np.array(fields, BLOCK)

    def is_sorted_by(self, column: str) -> bool:
        """Whether runs of rows differ from each other far more than chance would have them."""
        if pa.types.is_nested(self.schema.field(column).type):
            return False
        places = np.unique(np.linspace(0, len(self._blocks) - 1, _SAMPLED_BLOCKS).round())
        means: list[Any] = []
        pivot = None
        for place in np.roll(places.astype(int), len(places) // 2):
            chunks = self._table.read(self._blocks[place], [column], _MOST_CHUNK_ROWS)
            values = pa.Table.from_batches(chunks).column(0).drop_null()
            values = values.cast(pa.float32()) if pa.types.is_float16(values.type) else values
            if runs := len(values) // _RUN_ROWS:
                if pivot is None:
                    pivot = values[::runs].sort()[_RUN_ROWS // 2]
                sides = [test(values, pivot).to_numpy() for test in (pc.less, pc.less_equal)]
                means.append(np.stack(sides)[:, : runs * _RUN_ROWS].reshape(2, runs, -1).mean(2))
        shares = np.concatenate(means, axis=1) if means else np.zeros((2, 1))
        overall = shares.mean(axis=1)
        return bool((shares.var(axis=1) > _SORTED_SHARE * overall * (1 - overall)).any())

    def reading(
        self, columns: Sequence[str], first_block: int, has_lanes: bool
    ) -> tuple[dict[str, Any], Read]:
        # With no lanes, one block is open at a time, and may take more memory and all cores.
        at_a_time = _chunk_rows(self._widest(tuple(columns)), 2 if has_lanes else 32)
        # By a block and a row, the chunks from that row on, which a later section will want.
        cursors: dict[tuple[int, int], tuple[list[Any], Iterator[Any]]] = {}

        def read(section: Section) -> Iterator[Any]:
            block = self._blocks[first_block + section.block]
            cursor = cursors.pop((section.block, section.begin), None)
            rest, chunks = cursor or (
                [],
                self._table.read(block, columns, at_a_time, not has_lanes),
            )
            at = section.begin if cursor else 0
            # A stripe's number of rows is an estimate, so its last section takes all the rest.
            end = section.end if section.end < block.rows else sys.maxsize
            while at < end and (chunk := rest.pop() if rest else next(chunks, None)) is not None:
                first, at = at, at + len(chunk)
                if at > end:
                    rest.append(chunk[end - first :])
                if at > section.begin:
                    yield chunk[max(section.begin - first, 0) : min(end, at) - first]
            if section.goes_on:
                cursors[section.block, section.end] = rest, chunks

        return {}, read

    def _widest(self, columns: tuple[str, ...]) -> int:
        if columns not in self._widths:
            self._widths[columns] = max(each.row_bytes for each in self._table.blocks(columns))
        return self._widths[columns]

    def place_of(self, section: Section, block: int, row: int) -> str:
        first = self._table.first_row(self._blocks[block]) + section.begin
        return f"row {first + row} of {self.paths[self._blocks[block].file]}"


def _chunk_rows(row_bytes: int, mebibytes: int) -> int:
    """A wide table has up to 32 MiB, as each column of a chunk has a cost of its own."""
    least = min(8192, (32 << 20) // row_bytes + 1)
    return min(max((mebibytes << 20) // row_bytes, least), _MOST_CHUNK_ROWS)


class _Examples(TableFiles):
    def __init__(self, paths: list[str], fill: Mapping[str, Any]) -> None:
        self.paths, self._blocks = paths, record_blocks(paths)
        self._files = describe_records(paths, self._blocks)
        features = _sampled_schema(paths)
        if not features.names:
            raise no_rows(paths)
        self._features = pa.schema(
            field.with_type(pa.list_(field.type))
            if isinstance(fill.get(field.name), list) and not pa.types.is_list(field.type)
            else field
            for field in features
        )
        self._folders = partition_columns(paths)
        further = [field for field in self._folders.schema if field.name not in features.names]
        self.schema = pa.schema([*self._features, *further])

    def blocks(self, columns: Sequence[str]) -> Any:
        """A list of small integers takes up to eight times its bytes in the file."""
        lists = [
            field
            for field in self._features
            if field.name in columns and pa.types.is_list(field.type)
        ]
        blocks = self._blocks.copy()
        if lists:
            start, size = _start_of(self.paths[blocks["file"][0]])
            sample = records.read_table([start], pa.schema(map(_with_any_bytes, lists)))
            decoded = sum(sizes.decoded_bytes(each.combine_chunks()) for each in sample.columns)
            blocks["bytes"] *= 1 + decoded // max(size, 1)
        return blocks

    def reading(
        self, columns: Sequence[str], first_block: int, has_lanes: bool
    ) -> tuple[dict[str, Any], Read]:
        stored = [self._features.field(name) for name in columns if name in self._features.names]
        decoded = pa.schema(map(_with_any_bytes, stored))
        fields = [*map(_arrow.field_for, decoded)]

        def read(section: Section) -> Iterator[Any]:
            batch = pa.RecordBatch._import_from_c(section.examples, decoded)
            file = self._blocks["file"][first_block + section.block]
            arrays = [
                batch[name]
                if name in decoded.names
                else pa.repeat(self._folders[name][file], len(batch))
                for name in columns
            ]
            yield pa.RecordBatch.from_arrays(arrays, names=list(columns))

        return {"files": self._files, "schema": fields}, read

    def place_of(self, section: Section, block: int, row: int) -> str:
        return f"record {section.first_record + row} of {self.paths[self._blocks['file'][block]]}"


def _with_any_bytes(field: Any) -> Any:
    """A feature that is text in the sample need not be in later records."""
    name, kind, depth = _arrow.field_for(field)
    return _arrow.schema_of([(name, kind.replace("string", "binary"), depth)])[0]


def _sampled_schema(paths: list[str]) -> Any:
    """From all records if they are few, and otherwise from the start of some of the files."""
    lengths = files.sizes_of(paths)
    if sum(lengths) <= _SAMPLED_BYTES:
        return records.schema([*map(records.Range, paths)])
    filled = [path for path, size in zip(paths, lengths) if size]
    places = np.unique(np.linspace(0, len(filled) - 1, _SAMPLED_FILES).round().astype(int))
    return records.schema([_start_of(filled[place])[0] for place in places])


def _start_of(path: str) -> tuple[records.Range, int]:
    """The file's first records, and their bytes."""
    count = size = 0
    with records.read([records.Range(path)]) as reader:
        for record in reader:
            count, size = count + 1, size + len(record) + 16
            if size > _SAMPLED_BYTES // _SAMPLED_FILES:
                break
    return records.Range(path, 0, 0, count), size
