"""Calls the core for the files of a backup. Its side is src/c_api/backups.cc."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from treadle import _native
from treadle.distributed._core import encoding
from treadle.distributed._frameworks import foreign_files

_PlaceFor = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)
_IsStillWanted = ctypes.CFUNCTYPE(ctypes.c_bool)


class Entry(NamedTuple):
    name: str
    size: int
    call: int
    serial: int
    kind: str


class Folder:
    """See src/backup/folder.h. Each method may raise an Error."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._pointer = ctypes.c_void_p()
        foreign = foreign_files.call_for(path)
        encoded = path.encode(errors="surrogateescape")
        _native.call("backup_folder", encoded, foreign, ctypes.byref(self._pointer))

    def entries(self) -> list[Entry]:
        _native.call("backup_list", self._pointer)
        return [Entry(**fields) for fields in _native.answer()]

    def about(self, entry: Entry) -> dict[str, Any]:
        return self._read(entry, None)

    def load(self, entry: Entry) -> tuple[dict[str, Any], list[Any]]:
        """What the file says of itself, and its parts."""
        parts: list[Any] = []

        def place_for(size: int) -> int | None:
            try:
                parts.append(encoding.new_part(size))
            except MemoryError:
                return None
            return int(parts[-1].ctypes.data)

        try:
            return self._read(entry, _PlaceFor(place_for)), list(parts)
        finally:
            parts.clear()  # a ctypes callback lives until the next collection of cycles

    def add(
        self,
        call: int,
        kind: str,
        writer: str,
        about: dict[str, Any],
        parts: Sequence[Any],
        is_still_wanted: Callable[[], bool],
    ) -> bool:
        extents = np.array([[part.ctypes.data, len(part)] for part in parts], np.uintp)
        texts = [text.encode() for text in (kind, writer, _as_json(about))]
        rest = len(parts), ctypes.c_void_p(extents.ctypes.data), _IsStillWanted(is_still_wanted)
        _native.call("backup_add", self._pointer, call, *texts, *rest)
        return bool(_native.answer())

    def keep_only_result(self, call: int) -> None:
        _native.call("backup_keep_only_result", self._pointer, call)

    def _read(self, entry: Entry, place_for: Any) -> dict[str, Any]:
        _native.call("backup_read", self._pointer, json.dumps(entry._asdict()).encode(), place_for)
        return dict(_native.answer())


class Match(NamedTuple):
    number: int
    skipped: list[int]
    nearest: int
    difference: str


def find_call(identity: dict[str, Any], recorded: Sequence[dict[str, Any]]) -> Match:
    """See src/backup/identity.h."""
    _native.call("backup_find_call", _as_json(identity).encode(), _as_json(recorded).encode())
    return Match(**_native.answer())


def _as_json(value: Any) -> str:
    """A file's name may hold bytes that are no text, which the core's JSON refuses."""
    return json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
