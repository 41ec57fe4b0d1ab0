"""Deals out the batches of `stream_files` and `stream_table`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from treadle.distributed._core.joining import group
from treadle.distributed._data import passes
from treadle.distributed._data.stream import Stream
from treadle.distributed._dividing import layouts, parts, rows
from treadle.distributed._dividing.layouts import Batch, Column, Layout
from treadle.distributed._keras.feeds import Feed


class StreamFeed(Feed):
    """Keras's iterators only mark the passes."""

    def __init__(self, name: str, stream: Stream, is_training: bool) -> None:
        # An iterator of the stream's own dataset would have TensorFlow undo `keep_freed_memory`.
        of_unknown_length = tf.data.Dataset.range(0).unique()
        super().__init__(name, of_unknown_length)
        self.facts, self.files = stream.facts(), stream.files()
        self._stream = stream
        self._is_training = is_training
        self._pass = passes.Pass(stream, 0)
        self._take_spec()

    def next_batch(self) -> Batch | None:
        members, source = group(), self._stream.source
        # The core sends rows faster than `parts.join` does, but `parse` needs only a worker's own.
        wants_whole = not source.runs_users_code and (self.is_whole or not self._are_numbers)
        if (head := self._pass.head(self._name, wants_whole)) is None:
            return None
        if head.is_whole:
            columns = tuple(map(layouts.column_of, rows.columns_of(head.batch)))
            return Batch(head.batch, layouts.cut_evenly(columns, members.rank, members.size))
        counts = layouts.even_counts(head.rows, members.size, members.size)
        is_cut = all(counts) and head.rows >= layouts.LEAST_ROWS_TO_CUT and not self.is_whole
        if is_cut and self._are_numbers:
            return Batch(head.batch, _layout_of_parts(self._tails, counts, members.rank))
        element = head.batch if counts[members.rank] else None
        if self._tails is None:
            shapes = parts.gather_shapes(self._name, element)
        else:
            shapes = [[[each, *tail] for tail in self._tails] if each else None for each in counts]
        return parts.join(self._name, element, self._spec, shapes, is_whole=self.is_whole)

    def advance(self, sums: Sequence[float]) -> None:
        self._pass.advance()

    def pass_over(self, steps: int) -> None:
        pass

    def end_pass(self) -> None:
        self._pass.close()

    def state(self) -> dict[str, Any]:
        return self._pass.state()

    def restore(self, state: dict[str, Any]) -> None:
        self._pass.close()
        self._pass = passes.restored(self._stream, state)
        self._take_spec()

    def source(self) -> Any:
        return self._stream.files()

    def follow_source(self, source: Any) -> None:
        self._stream.keep_only(source)
        self._take_spec()

    def state_for_next_call(self) -> Any:
        return self.state()

    def restore_from_last_call(self, state: Any) -> None:
        if isinstance(state, dict):
            return self.restore(state)
        self._stream.passes.in_training = state  # which is all that version 1 has

    def _take_spec(self) -> None:
        """Files that are left out may have added columns, or widened some."""
        self._spec = self._stream.source.element_spec
        specs = rows.specs_of(self._spec)
        are_fixed = all(spec.shape[1:].is_fully_defined() for spec in specs)
        #: The shape of each column's rows, unless one may vary.
        self._tails = tuple(tuple(spec.shape[1:]) for spec in specs) if are_fixed else None
        self._are_numbers = are_fixed and all(
            isinstance(spec, tf.TensorSpec) and spec.dtype != tf.string for spec in specs
        )

    def _element_spec(self) -> Any:
        return self._spec

    def _begin_pass(self) -> None:
        stream = self._stream
        self._pass = (
            passes.next_of_training(stream) if self._is_training else passes.Pass(stream, 0)
        )


@functools.lru_cache(maxsize=16)
def _layout_of_parts(tails: Any, counts: tuple[int, ...], rank: int) -> Layout:
    """The same object for like batches, which spares the step its search for a program."""
    columns = [Column((sum(counts), *tail), ("part",), counts) for tail in tails]
    return layouts.layout_of(columns, rank, [True] * len(counts))
