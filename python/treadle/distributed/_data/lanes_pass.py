"""Finishes the epoch of a backup whose stream has `lanes`, in the order that it was begun in.

Up to 48 files were open, each in a lane, and a batch took some records from every lane. Here each
worker reads all of them, which spares this one epoch a protocol of its own.
"""

from __future__ import annotations

import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from treadle import records
from treadle.distributed._core.cutting import part_of
from treadle.distributed._data.native import Deal, Dealt, Packed
from treadle.distributed._data.passes import Pass
from treadle.distributed._data.stream import Stream

# A lane read this much at a time, and shuffled within it.
_RUN_BYTES = 1 << 20
_FRAMING_BYTES = 16
_NO_FILE = -1
#: A lane's file, the offset and the first record of its run, and how much of that is used.
Lane = list[int]


class LanesPass(Pass):
    """Its position is the lanes, and the number of files that have been begun."""

    def _place(self) -> dict[str, Any]:
        return {"lanes": np.array(self._position[0], np.int64), "files_begun": self._position[1]}

    def _reader(self, **settings: Any) -> Any:
        return _Reader(self._stream, self._number, self._position, settings)


class _Reader:
    """As native.Reader."""

    def __init__(self, stream: Stream, number: int, start: Any, settings: dict[str, Any]) -> None:
        self._stream = stream
        self._number = number
        self._lanes, self._files_begun = start
        self._settings = settings
        self._files = list(range(len(stream.paths)))
        if stream.shuffle:
            random.Random(number).shuffle(self._files)
        self._runs: dict[int, _Runs] = {}

    def close(self) -> None:
        self._runs = {}

    def next(self) -> list[Dealt]:
        own = batch = self._batch()
        if self._settings["deal"] == Deal.CUT:
            part = part_of(len(batch), self._settings["rank"], self._settings["size"])
            own = batch[part.start : part.stop] or batch[:1]
        return [Dealt(_packed(own), len(batch), (self._lanes, self._files_begun))] if batch else []

    def _batch(self) -> list[tuple[bytes, int, int]]:
        lanes = self._lanes = list(self._lanes)
        taken: list[list[Any]] = [[] for _ in lanes]
        while (wanted := self._stream.batch_size - sum(map(len, taken))) > 0:
            for place, lane in enumerate(lanes):
                if lane[0] == _NO_FILE and self._files_begun < len(self._files):
                    lanes[place] = [self._files_begun, 0, 0, 0]
                    self._files_begun += 1
            if not (busy := [place for place, lane in enumerate(lanes) if lane[0] != _NO_FILE]):
                break
            for turn, place in enumerate(busy):
                quota = len(range(turn, wanted, len(busy)))
                lanes[place] = self._take(lanes[place], quota, taken[place])
        return [record for some in taken for record in some]

    def _take(self, lane: Lane, count: int, taken: list[Any]) -> Lane:
        file, offset, record, used = lane
        if file not in self._runs:
            seed = f"{self._number} {file}" if self._stream.shuffle else None
            self._runs[file] = _Runs(self._stream, self._files[file], seed)
        while count:
            if not (run := self._runs[file].at(offset, record)):
                del self._runs[file]
                return [_NO_FILE, 0, 0, 0]
            some = run[used : used + count]
            taken += some
            used, count = used + len(some), count - len(some)
            if used == len(run):
                offset, record, used = self._runs[file].end, record + len(run), 0
        return [file, offset, record, used]


class _Runs:
    def __init__(self, stream: Stream, file: int, seed: str | None) -> None:
        self._path, self._file, self._seed = stream.paths[file], file, seed
        self._records: Iterator[bytes] = iter(())
        self._run: list[tuple[bytes, int, int]] = []
        self._begin = self.end = -1

    def at(self, offset: int, record: int) -> list[tuple[bytes, int, int]]:
        """Each record of the run that begins there, with its file and its offset."""
        if offset == self._begin:
            return self._run
        if offset != self.end:
            self._records = iter(records.read([records.Range(self._path, offset, record, -1)]))
        self._run, self._begin, self.end = [], offset, offset
        for each in self._records:
            self._run.append((each, self._file, self.end))
            self.end += len(each) + _FRAMING_BYTES
            if self.end - offset >= _RUN_BYTES:
                break
        if self._seed is not None:
            random.Random(f"{self._seed} {offset}").shuffle(self._run)
        return self._run


def _packed(some: list[tuple[bytes, int, int]]) -> Packed:
    """In the layout of `RecordSource.types`."""
    origins = np.array([origin for _, *origin in some], np.int64).tobytes()
    offsets = np.cumsum([0, *(len(each[0]) for each in some)], dtype=np.int32).tobytes()
    values = b"".join(each[0] for each in some)
    places = [len(origins), len(offsets), len(origins + offsets), len(values), 0, len(origins)]
    return Packed(len(some), np.frombuffer(origins + offsets + values, np.uint8), places)
