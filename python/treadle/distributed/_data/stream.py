"""Global batches of files' rows, which do not depend on who reads them. src/stream plans them."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from treadle._errors import BadRequest
from treadle.distributed._core import encoding, nests
from treadle.distributed._data import files
from treadle.distributed._data.ahead import Ahead
from treadle.distributed._data.native import Order, Packed, Reader
from treadle.distributed._data.source import InputShapes, Source, no_rows

# Parts are many enough to share out, and large enough to be files of their own.
_WANTED_PARTS = 48
_LEAST_PART_BYTES, _MOST_PART_BYTES = 4 << 20, 256 << 20


@dataclasses.dataclass
class PassCounts:
    alone: int = 0
    #: Counted apart, since the workers must agree on it whatever else one of them reads.
    in_training: int = 0


class Stream:
    def __init__(self, patterns: list[str], source: Source, batch_size: int, shuffle: bool) -> None:
        self._patterns = patterns
        self.source = source
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.passes = PassCounts()
        self._wider: Stream | None = None  # that of which `for_inputs` has made this one

    @property
    def paths(self) -> list[str]:
        return self.source.paths

    def __iter__(self) -> Iterator[Any]:
        """One pass, by this process alone."""
        return self._batches(self._reader_alone())

    def use_tensorflow(self) -> None:
        """For a stream that may have been made before TensorFlow was imported."""
        if self.source.element_spec is None:
            self.source.use_tensorflow()

    def packed_batches(self) -> Iterator[Packed]:
        with contextlib.closing(self._reader_alone()) as reader:
            while some := reader.next():
                yield from (each.own for each in some)

    def facts(self) -> dict[str, str]:
        return self.source.facts() | {
            "batch_size": str(self.batch_size),
            "shuffle": str(self.shuffle),
            "paths' digest": encoding.digest([*map(files.portable, self._patterns)]),
        }

    def files(self) -> list[str]:
        return sorted(self._paths_by_file)

    def keep_only(self, wanted: list[str]) -> None:
        """Leaves out the files that have arrived since the training began."""
        own = self._paths_by_file
        if missing := sorted(set(wanted) - own.keys()):
            # A worker may reach the same files by other paths.
            if sorted(map(os.path.basename, wanted)) != sorted(map(os.path.basename, own)):
                raise BadRequest(
                    f"the file {missing[0]} has gone or changed since the training began",
                    "change no file while a job reads it",
                )
        elif len(wanted) < len(own):
            self._paths_by_file = {file: own[file] for file in wanted}
            self.source = self.source.on(sorted(self._paths_by_file.values()))
            if self._wider:
                self._wider.keep_only(wanted)

    def for_model(self, model: Any) -> Stream:
        """The same passes, with the columns and the shapes that a Keras model's inputs ask for."""
        self.use_tensorflow()
        return self.for_inputs(_inputs_of(model))

    def for_inputs(self, inputs: InputShapes) -> Stream:
        if (source := self.source.for_inputs(inputs)) is self.source:
            return self
        narrowed = copy.copy(self)
        narrowed.source, narrowed._wider = source, self
        return narrowed

    def reader(self, number: int, **settings: Any) -> Reader:
        """For the pass of that number."""
        order = Order.SHUFFLED if self.shuffle else self.source.order
        settings["is_sorted"] = self.shuffle and self.source.is_sorted
        return self.source.reader(self.batch_size, order=order, seed=number, **settings)

    def parts(self) -> int:
        """The unshuffled rows fall into so many runs of whole blocks, whoever reads them."""
        return len(_part_starts(self.source)) - 1

    def kept_schema(self, keep: Sequence[str]) -> Any:
        return self.source.kept_schema(keep)

    def read_part(self, number: int, keep: Sequence[str] = ()) -> Iterator[tuple[Any, Any]]:
        """Each batch, and its rows of the `keep` columns as the files have them."""
        blocks = range(*_part_starts(self.source)[number : number + 2])
        kept = None
        if keep:
            from treadle.distributed._data.kept_columns import KeptColumns

            kept = KeptColumns(self.kept_schema(keep))
        reader = self.source.reader(self.batch_size, blocks, kept)
        with contextlib.closing(self._ahead(reader)) as ahead:
            while head := ahead.head():
                ahead.advance()
                yield head.make(), kept and kept.take(head.rows)

    @functools.cached_property
    def _paths_by_file(self) -> dict[str, str]:
        return dict(zip(files.names_with_sizes(self.paths), self.paths))

    def _reader_alone(self) -> Reader:
        self.passes.alone += 1
        return self.reader(self.passes.alone)

    def _ahead(self, reader: Reader) -> Ahead:
        return Ahead(reader, self.source.batch_of, self.source.runs_users_code)

    def _batches(self, reader: Reader) -> Iterator[Any]:
        with contextlib.closing(self._ahead(reader)) as ahead:
            if not ahead.head():
                raise no_rows(self.paths)
            while head := ahead.head():
                ahead.advance()
                batch = head.make()
                if not self.source.needs_whole_batches or length_of(batch):
                    yield batch


def stream_of(data: Any) -> Stream | None:
    """Reading ahead changes no element of a dataset, so it is passed over."""
    while "Prefetch" in type(data).__name__:
        data = data._input_dataset
    return data if isinstance(data, Stream) else getattr(data, "_treadle_stream", None)


def length_of(batch: Any) -> int:
    """The rows of a batch that `transform` has made. It may have dropped some, or all."""
    leaves: list[Any] = []
    nests.flatten(batch, leaves)
    return int(leaves[0].shape[0])


@functools.lru_cache(maxsize=4)
def _part_starts(source: Source) -> list[int]:
    """The first block of each part, and the number of blocks."""
    ends = np.cumsum(source.blocks["bytes"])
    size = min(max(int(ends[-1]) // _WANTED_PARTS, _LEAST_PART_BYTES), _MOST_PART_BYTES)
    begins = (ends - source.blocks["bytes"]) // size
    return [*np.unique(begins, return_index=True)[1].tolist(), len(ends)]


def _inputs_of(model: Any) -> InputShapes:
    """Empty for a model that has a `call` of its own, and so has named no inputs."""
    inputs = getattr(model, "inputs", None) or []
    structure = getattr(model, "input", None) if inputs else None
    named = structure if isinstance(structure, dict) else {each.name: each for each in inputs}
    shapes: dict[str, Any] = {}
    for name, each in named.items():
        shape = tuple(getattr(each, "shape", (None, None)))[1:]
        is_ragged = getattr(each, "ragged", False) or "Ragged" in type(each).__name__
        shapes[name] = None if is_ragged or None in shape else shape
    return shapes
