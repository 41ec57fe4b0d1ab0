"""A pass over a stream by the group. Any worker can take up its position, in any group."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from treadle.distributed._core.joining import group
from treadle.distributed._core.sharing import share
from treadle.distributed._data.ahead import Ahead
from treadle.distributed._data.native import Deal, Packed
from treadle.distributed._data.source import no_rows
from treadle.distributed._data.stream import Stream, length_of


class Head(NamedTuple):
    #: All rows if `is_whole`. Otherwise this worker's `part_of` them, or if none the first row.
    batch: Any
    rows: int
    is_whole: bool


class Pass:
    """Only `advance` moves its position. What it has read ahead is for one group alone."""

    def __init__(self, stream: Stream, number: int, position: Any = (0, 0)) -> None:
        self._stream = stream
        self._number = number
        self._position = position
        self._ahead: Ahead | None = None
        self._head: Head | None = None
        self._group: int | None = None
        self._is_fresh = position == (0, 0)

    def state(self) -> dict[str, Any]:
        return {"pass": self._number, "files": self._stream.files(), **self._place()}

    def head(self, name: str, wants_whole: bool) -> Head | None:
        """The next batch, or None at the end. It makes collective calls."""
        if self._group != group().number:
            self.close()
            self._begin(name, wants_whole)
        assert self._ahead
        while self._head is None and (upcoming := self._ahead.head()):
            self._after = upcoming.after
            batch = self._hand_round(name, upcoming.make)
            rows = length_of(batch) if self._stream.source.needs_whole_batches else upcoming.rows
            self._head = Head(batch, rows, self._deal != Deal.CUT)
            if not rows:  # a group that begins here passes over it again
                self._drop_head()
        if self._head is None and self._is_fresh:
            raise no_rows(self._stream.paths)
        return self._head

    def advance(self) -> None:
        self._position, self._is_fresh = self._after, False
        self._drop_head()

    def close(self) -> None:
        """Frees what has been read ahead. The pass can still go on."""
        if self._ahead:
            self._ahead.close()
        self._ahead = self._head = self._group = None

    def _place(self) -> dict[str, Any]:
        return {"position": list(self._position)}

    def _reader(self, **settings: Any) -> Any:
        return self._stream.reader(self._number, start=self._position, **settings)

    def _begin(self, name: str, wants_whole: bool) -> None:
        members, source = group(), self._stream.source
        self._deal = Deal.WHOLE if wants_whole or source.needs_whole_batches else Deal.CUT
        batch_of: Callable[[Packed], Any] = source.batch_of
        least_ahead = 2
        if members.size > 1 and self._deal == Deal.WHOLE and source.runs_users_code:
            # The user's code may draw random numbers, so one worker runs it for all.
            self._deal, least_ahead = Deal.TURNS, members.size + 1

            def batch_of(own: Packed) -> Any:
                return self._travel.packed(source.batch_of(own))

            self._travel = _travel_for(source.element_spec)
        self._turn = 0
        reader = self._reader(name=name, rank=members.rank, size=members.size, deal=self._deal)
        self._ahead = Ahead(reader, batch_of, source.runs_users_code, least_ahead)
        self._group = members.number

    def _hand_round(self, name: str, make: Callable[[], Any]) -> Any:
        if self._deal != Deal.TURNS:
            return make()
        return self._travel.unpacked(share(name, self._turn % group().size, make))

    def _drop_head(self) -> None:
        self._head = None
        if self._ahead:
            self._ahead.advance()
            self._turn += 1


class _AsItIs:
    """`share` takes a nest of NumPy's arrays."""

    def packed(self, batch: Any) -> Any:
        return batch

    unpacked = packed


def _travel_for(element_spec: Any) -> Any:
    if element_spec is None:
        return _AsItIs()
    from treadle.distributed._data.tensors import Serializer

    return Serializer(element_spec)


def next_of_training(stream: Stream) -> Pass:
    stream.passes.in_training += 1
    return Pass(stream, stream.passes.in_training)


def restored(stream: Stream, state: dict[str, Any]) -> Pass:
    stream.keep_only(state.get("files") or stream.files())  # version 1 lists none
    stream.passes.in_training = state["pass"]
    if "lanes" in state:
        from treadle.distributed._data.lanes_pass import LanesPass

        return LanesPass(stream, state["pass"], (state["lanes"].tolist(), state["files_begun"]))
    return Pass(stream, state["pass"], tuple(state["position"]))
