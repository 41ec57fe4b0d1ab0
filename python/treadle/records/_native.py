"""Calls the core for TFRecord. Its side is src/c_api/records.cc."""

from __future__ import annotations

import ctypes
import json
import os
import threading
import weakref
from typing import Any

from treadle import _native
from treadle._errors import BadRequest


def ask(verb: str, foreign: object = None, **request: object) -> Any:
    _native.call("records_ask", verb.encode(), json.dumps(request).encode(), foreign)
    return _native.answer()


def pack_path(path: str | os.PathLike[str]) -> str:
    raw = os.fsencode(path)
    if b"\0" in raw:
        raise BadRequest(f"the path {path!r} holds a zero byte")
    return raw.hex()


def unpack_path(packed: str) -> str:
    return os.fsdecode(bytes.fromhex(packed))


def _close(pointer: ctypes.c_void_p, owner: int) -> None:
    # A forked child that exits must not remove its parent's draft.
    if os.getpid() == owner:
        _native.library().treadle_records_close(pointer)


class Handle:
    """A native reader or writer. Threads take turns at it."""

    def __init__(self, verb: str, **request: object) -> None:
        self._pointer = ctypes.c_void_p()
        self._lock = threading.Lock()
        _native.call(
            "records_open", verb.encode(), json.dumps(request).encode(), ctypes.byref(self._pointer)
        )
        self._finalizer = weakref.finalize(self, _close, self._pointer, os.getpid())

    @property
    def is_open(self) -> bool:
        return self._finalizer.alive

    def call(self, name: str, *arguments: object) -> None:
        with self._lock:
            if not self.is_open:
                raise BadRequest("the reader or writer is closed")
            _native.call("records_" + name, self._pointer, *arguments)

    def close(self) -> None:
        with self._lock:
            self._finalizer()
