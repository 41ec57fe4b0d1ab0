"""Which rows of a global batch a worker has, in the terms of src/partition/request.h."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Optional

import tensorflow as tf

from treadle.distributed._core.cutting import part_of

Shape = tuple[Optional[int], ...]
#: Each worker's number of rows, by rank.
Counts = tuple[int, ...]
#: One row could be broadcast against any number of them, so it is not cut.
LEAST_ROWS_TO_CUT = 2


class Column(NamedTuple):
    """A dense, ragged or sparse tensor of the global batch."""

    shape: Shape
    #: What the tensors that it consists of say of its rows: "whole", "part" and the like.
    forms: tuple[str | None, ...]
    counts: Counts = ()


class Layout(NamedTuple):
    shapes: tuple[Shape, ...]  # of the columns
    #: For each of the columns' tensors, its form and which of the numbers of rows it has, or -1.
    inputs: tuple[tuple[str, int], ...]
    bounds: tuple[int, ...]

    @property
    def has_rows(self) -> bool:
        return bool(self.bounds[0])


class Batch(NamedTuple):
    element: Any  # as this worker holds it
    layout: Layout


def column_of(tensor: Any) -> Column:
    """The Column of a tensor that every worker has in full."""
    shape = tuple(tensor.shape)
    if isinstance(tensor, tf.RaggedTensor):
        return Column(shape, (None, "row_splits", *[None] * (tensor.ragged_rank - 1)))
    if isinstance(tensor, tf.SparseTensor):
        return Column(shape, (None, None, "dense_shape"))
    return Column(shape, ("whole",))


def even_counts(rows: int, workers: int, size: int) -> Counts:
    """Among the first `workers` of a group of `size`."""
    return tuple(len(part_of(rows, rank, workers)) if rank < workers else 0 for rank in range(size))


@functools.lru_cache(maxsize=64)
def cut_evenly(columns: tuple[Column, ...], rank: int, size: int) -> Layout:
    lengths = [column.shape[0] or 0 if column.shape else 0 for column in columns]
    workers = max(1, min(size, max(lengths)))
    counted = [
        column._replace(counts=even_counts(length, workers, size))
        for column, length in zip(columns, lengths)
    ]
    return layout_of(counted, rank, [each < workers for each in range(size)])


def layout_of(columns: Sequence[Column], rank: int, has_rows: Sequence[bool]) -> Layout:
    """Columns whose counts are the same are taken to have the same rows."""
    numbers: dict[Counts, int] = {}
    inputs = []
    for column in columns:
        is_cut = sum(column.counts) >= LEAST_ROWS_TO_CUT
        number = numbers.setdefault(column.counts, len(numbers)) if is_cut else -1
        inputs += [(form or "whole", number if form else -1) for form in column.forms]
    bounds = [int(has_rows[rank]), int(rank == has_rows.index(True))]
    for counts in numbers:
        own = (sum(counts[:rank]), counts[rank]) if has_rows[rank] else (0, 1)
        bounds += [*own, sum(counts)]
    return Layout(tuple(column.shape for column in columns), tuple(inputs), tuple(bounds))
