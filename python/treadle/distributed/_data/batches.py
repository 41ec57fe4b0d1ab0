"""The global batches of `steps`, and this worker's rows of each. No group changes them."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from treadle._errors import BadRequest
from treadle.distributed._core import encoding, nests
from treadle.distributed._core.cutting import part_of
from treadle.distributed._core.joining import group
from treadle.distributed._data import passes
from treadle.distributed._data.stream import Stream, stream_of
from treadle.distributed._frameworks import kinds

_DEFAULT_BATCH_SIZE = 32  # as in Keras


class Batches:
    #: The data's part of the call's Identity.
    facts: dict[str, str]
    files: list[str]
    setup: dict[str, Any]

    def begin(self, setup: dict[str, Any]) -> None:
        """`setup` is that of the attempt in which the loop first began."""

    def has_batch(self) -> bool:
        """False at the end of an epoch. It may make collective calls, as may `own_rows`."""
        raise NotImplementedError

    def own_rows(self) -> tuple[Any, float]:
        """The rows and their share of the batch. A worker with none is lent one, at share 0."""
        raise NotImplementedError

    def advance(self) -> None:
        raise NotImplementedError

    def next_epoch(self) -> None:
        raise NotImplementedError

    def state(self) -> dict[str, Any]:
        raise NotImplementedError

    def restore(self, state: dict[str, Any]) -> None:
        raise NotImplementedError


def batches_of(name: str, data: Any, batch_size: int | None, shuffle: bool) -> Batches:
    if stream := stream_of(data):
        if shuffle or batch_size not in (None, stream.batch_size):
            raise BadRequest(
                "a stream makes its own batches", "give batch_size and shuffle to the stream"
            )
        return _StreamBatches(name, stream)
    size = _DEFAULT_BATCH_SIZE if batch_size is None else batch_size
    if not isinstance(size, numbers.Integral) or size < 1:
        raise BadRequest(f"batch_size is {size!r}", "give a whole number from 1 up")
    return _ArrayBatches(data, int(size), bool(shuffle))


class _ArrayBatches(Batches):
    _next_seed = 0  # each shuffled loop of a program has orders of its own

    def __init__(self, data: Any, batch_size: int, shuffle: bool) -> None:
        self._structure = data
        leaves: list[Any] = []
        nests.flatten(data, leaves)
        self._columns = [*map(_as_column, leaves)]
        lengths = sorted({int(column.shape[0]) for column in self._columns})
        if len(lengths) != 1 or not lengths[0]:
            raise BadRequest(
                f"the arrays have {lengths or [0]} rows", "give each the same number, from 1 up"
            )
        self._length, self._batch_size = lengths[0], batch_size
        self.facts = {
            "its batch_size": str(batch_size),
            "its shuffle": str(shuffle),
            "its data": f"{self._length:,} rows with the digest {encoding.digest(self._columns)}",
        }
        self.files = []
        self.setup = {"order_seed": _ArrayBatches._next_seed if shuffle else None}
        self._epoch = self._first_row = 0

    def begin(self, setup: dict[str, Any]) -> None:
        self._seed = setup["order_seed"]
        if self._seed is not None:
            _ArrayBatches._next_seed = self._seed + 1
        self._draw_order()

    def has_batch(self) -> bool:
        return self._first_row < self._length

    def own_rows(self) -> tuple[Any, float]:
        rows = self._order[self._first_row : self._first_row + self._batch_size]
        members = group()
        own = np.array_split(rows, members.size)[members.rank]
        taken = [kinds.take_rows(column, own if len(own) else rows[:1]) for column in self._columns]
        return nests.refill(self._structure, taken), len(own) / len(rows)

    def advance(self) -> None:
        self._first_row += self._batch_size

    def next_epoch(self) -> None:
        self.restore({"epoch": self._epoch + 1, "first_row": 0})

    def state(self) -> dict[str, Any]:
        return {"epoch": self._epoch, "first_row": self._first_row}

    def restore(self, state: dict[str, Any]) -> None:
        self._epoch, self._first_row = state["epoch"], state["first_row"]
        self._draw_order()

    def _draw_order(self) -> None:
        self._order = np.arange(self._length)
        if self._seed is not None:  # RandomState draws the same in every version of NumPy
            np.random.RandomState([self._seed, self._epoch]).shuffle(self._order)


def _as_column(leaf: Any) -> Any:
    column = np.asarray(leaf) if hasattr(leaf, "iloc") else leaf  # pandas's
    if not kinds.kind_of(column) or not len(column.shape):
        raise BadRequest(
            f"the data holds a value of type {type(leaf).__name__}, which has no rows",
            "give arrays, a tuple or dictionary of arrays, or a stream",
        )
    return column


class _StreamBatches(Batches):
    def __init__(self, name: str, stream: Stream) -> None:
        self._name = name
        self._stream = stream
        self.facts = {f"its data's {key}": each for key, each in stream.facts().items()}
        self.files, self.setup = stream.files(), {}

    def begin(self, setup: dict[str, Any]) -> None:
        self._pass = passes.next_of_training(self._stream)

    def has_batch(self) -> bool:
        return self._pass.head(self._name, wants_whole=False) is not None

    def own_rows(self) -> tuple[Any, float]:
        head, members = self._pass.head(self._name, wants_whole=False), group()
        assert head
        own = part_of(head.rows, members.rank, members.size)
        batch = head.batch
        if head.is_whole and members.size > 1:
            leaves: list[Any] = []
            nests.flatten(batch, leaves)
            taken = slice(own.start, own.stop) if own else slice(1)
            batch = nests.refill(batch, [leaf[taken] for leaf in leaves])
        return batch, len(own) / head.rows

    def advance(self) -> None:
        self._pass.advance()

    def next_epoch(self) -> None:
        self._pass = passes.next_of_training(self._stream)

    def state(self) -> dict[str, Any]:
        return self._pass.state()

    def restore(self, state: dict[str, Any]) -> None:
        self._pass = passes.restored(self._stream, state)
