"""The records of `stream_files`, and the batches that `parse` makes of them."""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from treadle._errors import BadRequest, Error
from treadle.distributed._core import nests
from treadle.distributed._data.native import Order, Packed, Reader, record_blocks
from treadle.distributed._data.source import Source, describe_records, no_rows

_OFFSETS, _BYTES, _ORIGINS = range(3)
_SAMPLED_RECORDS = 256


class RecordSource(Source):
    def __init__(
        self, paths: list[str], parse: Callable[[Any], Any] | None, batch_size: int
    ) -> None:
        self.types = [(1, 1), (0, 16)]
        self._take_files(paths)
        self._parse = parse
        self._batch_size = batch_size
        self.runs_users_code = parse is not None
        self.parser: Any = None
        if "tensorflow" in sys.modules:
            self.use_tensorflow()

    def use_tensorflow(self) -> None:
        from treadle.distributed._data.parser import Parser

        # Batches of one row are the usual way to train on dense rows of any length.
        self.parser = Parser(self._parse, self._sample if self._batch_size > 1 else None)
        self.element_spec = self.parser.element_spec

    def on(self, paths: list[str]) -> Source:
        fewer = copy.copy(self)
        fewer._take_files(paths)
        return fewer

    def open(self, request: dict[str, Any], blocks: range, kept: Any = None) -> Reader:
        features = self.parser.features if self.parser else []
        request |= {"files": self._files, "features": [name.hex() for name in features]}
        return Reader(request, self.blocks[blocks.start : blocks.stop], self.paths, None)

    def records_of(self, own: Packed) -> Any:
        """A vector of strings, or without TensorFlow a list of bytes."""
        offsets, values = _buffers_of(own)
        if self.parser:
            return self.parser.strings(offsets, values)
        ends, joined = offsets.tolist(), values.tobytes()
        return [joined[begin:end] for begin, end in zip(ends, ends[1:])]

    def batch_of(self, own: Packed) -> Any:
        if self.parser and self._parse:
            return self.parser.batch_of(*_buffers_of(own), functools.partial(self._refused, own))
        some = self.records_of(own)
        if self._parse is None:
            return some if self.parser else np.array(some, object)
        parsed: list[Any] = []
        for record in some:
            try:
                parsed.append(self._parse(record))
            except Exception as error:
                raise self._refused(own, len(parsed), repr(error)) from error
        return _stacked(parsed)

    def _take_files(self, paths: list[str]) -> None:
        self.paths, self.blocks = paths, record_blocks(paths)
        if not len(self.blocks):
            raise no_rows(paths)
        self._files = describe_records(paths, self.blocks)
        self.order = Order.INTERLEAVED if len(paths) > 1 else Order.OF_FILES

    def _sample(self) -> Any:
        return _buffers_of(self.first_rows(_SAMPLED_RECORDS))

    def _refused(self, own: Packed, row: int, cause: str) -> Error:
        file, offset = own.buffer(_ORIGINS, np.int64)[2 * row : 2 * row + 2]
        return BadRequest(
            f"parse fails on the record at offset {offset} of {self.paths[file]}: {cause}",
            "mend parse or that file, or use a pattern that leaves the file out",
        )


def _buffers_of(own: Packed) -> tuple[Any, Any]:
    return own.buffer(_OFFSETS, np.int32), own.buffer(_BYTES, np.uint8)


def _stacked(parsed: list[Any]) -> Any:
    """Values of different shapes give an array of arrays."""
    rows: list[list[Any]] = [[] for _ in parsed]
    for each, leaves in zip(parsed, rows):
        nests.flatten(each, leaves)
    columns = [
        np.stack(column) if len({*map(np.shape, column)}) == 1 else np.fromiter(column, object)
        for column in zip(*rows)
    ]
    return nests.refill(parsed[0], columns)
