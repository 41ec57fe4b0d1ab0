"""Deals out arrays. Keras shuffles and batches the rows' numbers, and a worker gathers its own."""

from __future__ import annotations

import collections
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from treadle.distributed._core import agreement, arrays
from treadle.distributed._core.native import Call, Operation
from treadle.distributed._dividing import layouts, rows
from treadle.distributed._dividing.layouts import Batch, Column
from treadle.distributed._keras import description
from treadle.distributed._keras.feeds import ComparedFeed


class Arrays:
    """The same rows on every worker, put in the chief's order."""

    def __init__(self, name: str, topic: str, data: Any) -> None:
        self.structure = rows.with_columns(
            data, map(tf.type_spec_from_value, rows.columns_of(data))
        )
        self._keep(rows.columns_of(data))
        self.hashes = rows.hashes(self.columns)
        facts = description.of_variables("array", self.columns)
        facts["a digest of the arrays' rows"] = f"{self.hashes.sum():016x}"
        agreement.require_same(name, topic, facts, agreement.SAME_DATA)
        #: A digest of the order in which this worker was given the rows.
        self.own_order = zlib.crc32(self.hashes)
        (orders,) = agreement.gather_numbers(name, self.own_order)
        if (orders != orders[0]).any():
            self.follow(arrays.exchange_one(Call(Operation.BROADCAST, name), self.hashes))

    def follow(self, hashes: Any) -> None:
        """Puts the rows in the order in which they have these hashes."""
        if np.array_equal(hashes, self.hashes):
            return
        own, theirs = np.argsort(self.hashes), np.argsort(hashes)
        places = np.empty_like(own)
        places[theirs] = own
        self._keep(rows.gather(self.columns, places))
        self.hashes = hashes

    def _keep(self, columns: list[Any]) -> None:
        self.columns, self.tensors = columns, rows.tensors_of(columns)


class ArrayFeed(ComparedFeed):
    """The order is read as the steps need it.

    Where it must outlast the worker that drew it, as in a backup, the rest of the epoch's is read.
    """

    def __init__(self, name: str, data: Arrays, numbers: Any) -> None:
        """`numbers` are those of the rows that it deals out."""
        super().__init__(name, numbers)
        self.arrays = data
        self._length = len(numbers)
        self.facts = {"rows": f"{len(data.hashes):,} with the digest {data.hashes.sum():016x}"}
        self._later: collections.deque[Any] = collections.deque()
        #: The rows of the present order that Keras's iterator has yet to give.
        self._unread = 0

    def further_columns(self) -> list[Any]:
        return self.arrays.columns

    def arguments_for(self, element: Any) -> list[Any]:
        return [element, *self.arrays.tensors]

    def data_of(self, element: Any, further: Sequence[Any]) -> Any:
        return super().data_of(
            rows.gather(rows.with_columns(self.arrays.structure, further), element), ()
        )

    def state(self) -> dict[str, Any]:
        return {**self._rest_of_epoch(), "hashes": self.arrays.hashes}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.arrays.follow(state.get("hashes", self.arrays.hashes))
        self._go_on_with(state)

    def source(self) -> Any:
        return self.arrays.hashes

    def follow_source(self, source: Any) -> None:
        self.arrays.follow(source)

    def _batches_in_hand(self) -> list[Any]:
        return [*(each for each in self._pending if isinstance(each, np.ndarray)), *self._later]

    def _rest_of_epoch(self) -> dict[str, Any]:
        while self._unread:
            self._read_batch()
        batches = self._batches_in_hand()
        sizes = np.array([len(batch) for batch in batches], np.int64)
        return {"order": np.concatenate([sizes[:0], *batches]), "sizes": sizes}

    def _go_on_with(self, state: dict[str, Any]) -> None:
        if not len(state["sizes"]):
            return
        # Keras 2 has one iterator for all epochs, which must pass what is given here.
        missing = len(state["order"]) - sum(map(len, self._batches_in_hand()))
        while missing > 0 and self._read_batch():
            missing -= len(self._later[-1])
        self._later = collections.deque(np.split(state["order"], np.cumsum(state["sizes"])[:-1]))
        self._pending.clear()

    def _begin_pass(self) -> None:
        super()._begin_pass()
        self._later.clear()
        self._unread = 0

    def _fetch(self) -> Any:
        if not self._later:
            self._read_batch()
        return self._later.popleft() if self._later else None

    def _read_batch(self) -> bool:
        """False if the iterator has ended."""
        if (batch := self._read()) is None:
            self._unread = 0
            return False
        self._later.append(np.ravel(batch).astype(np.int64))
        self._unread = (self._unread or self._length) - len(self._later[-1])
        return True

    def _cut(self, element: Any, rank: int, size: int) -> Batch:
        layout = layouts.cut_evenly((Column(element.shape, ("whole",)),), rank, size)
        with tf.device("CPU:0"):
            return Batch(tf.constant(element), layout)

    def _digest(self, element: Any) -> int:
        return 0 if element is None else zlib.crc32(element) | 1 << 32

    def _compare(self) -> None:
        (digests,) = agreement.gather_numbers(self._name, self._digest(self._peek()))
        if (digests == digests[0]).all():
            return
        own = self._rest_of_epoch()
        chiefs = arrays.exchange(Call(Operation.BROADCAST, self._name), [*own.values()])
        self._go_on_with(dict(zip(own, chiefs)))
