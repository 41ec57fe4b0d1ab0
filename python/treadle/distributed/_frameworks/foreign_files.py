"""Lends the core those file systems that only TensorFlow has. See src/c_api/python_files.h."""

from __future__ import annotations

import ctypes
import json
import os
import sys
import threading
from typing import Any

from treadle.distributed._data.files import is_on_our_file_systems


class _OfThread(threading.local):
    def __init__(self) -> None:
        self.open_files: dict[str, Any] = {}
        self.text = b""


_own = _OfThread()


def _serve(verb: bytes, path: bytes, address: int, size: int, text: Any) -> int:
    try:
        result = _do(verb.decode(), os.fsdecode(path), address, size)
        number, said = (0, result) if isinstance(result, str) else (result, "")
    except Exception as error:  # none may pass through the core
        number, said = -1, getattr(error, "message", None) or str(error)
    text[0] = _own.text = said.encode(errors="replace")
    return number


def _do(verb: str, path: str, address: int, size: int) -> int | str:
    if "tensorflow" not in sys.modules:
        raise OSError("only TensorFlow can reach it, and this program has not imported that")
    gfile = sys.modules["tensorflow"].io.gfile
    if verb == "list":
        names = gfile.listdir(path) if gfile.isdir(path) else []
        entries = (_entry_of(gfile, os.path.join(path, name)) for name in sorted(names) if name)
        return json.dumps([*filter(None, entries)])  # a file may have just been removed
    if verb == "stat":
        return json.dumps(_entry_of(gfile, path))
    if verb in ("read", "write") and path not in _own.open_files:
        _own.open_files[path] = gfile.GFile(path, verb[0] + "b")
    if verb == "read":
        data = _own.open_files[path].read(min(size, 4 << 20))
        ctypes.memmove(address, data, len(data))
        return len(data)
    if verb == "write":
        _own.open_files[path].write(ctypes.string_at(address, size))
    elif verb == "close" and path in _own.open_files:
        _own.open_files.pop(path).close()
    elif verb == "make":
        gfile.makedirs(path)
    elif verb == "rename":
        gfile.rename(path, os.fsdecode(ctypes.string_at(address, size)), overwrite=True)
    elif verb == "remove_tree" and gfile.isdir(path):
        gfile.rmtree(path)
    elif verb.startswith("remove") and gfile.exists(path):
        gfile.remove(path)
    return 0


def _entry_of(gfile: Any, path: str) -> tuple[str, bool, int] | None:
    name = os.path.basename(path.rstrip("/"))  # object stores end a folder's name with one
    try:
        facts = gfile.stat(path)
    except sys.modules["tensorflow"].errors.NotFoundError:
        return None
    return name, bool(facts.is_directory), int(facts.length)


_ARGUMENTS = ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t
_call = ctypes.CFUNCTYPE(ctypes.c_int64, *_ARGUMENTS, ctypes.POINTER(ctypes.c_char_p))(_serve)


def call_for(*paths: str) -> Any:
    """What the core takes as `foreign` for these paths."""
    return None if all(map(is_on_our_file_systems, paths)) else _call
