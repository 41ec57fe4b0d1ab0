"""Calls the core for files. Its side is src/c_api/files.cc."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import threading
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from treadle import _native
from treadle._errors import BadRequest, Error


class Entry(NamedTuple):
    name: str
    is_folder: bool
    size: int
    modified: int  # milliseconds since 1970


class _CallsUnderWay:
    """A fork waits for them to end. The core's locks would otherwise stay taken in the child."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(
            before=self._hold, after_in_parent=self._release, after_in_child=self._reset
        )

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._calls = self._forks = 0

    def __enter__(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._forks)
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._calls -= 1
            self._changed.notify_all()

    def _hold(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: not self._calls)

    def _release(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()


_calls_under_way = _CallsUnderWay()


def _call(name: str, *arguments: object) -> None:
    with _calls_under_way:
        _native.call("files_" + name, *arguments)


def _encoded(path: str) -> bytes:
    if "\0" in path:
        raise BadRequest(f"the path {path!r} holds a zero byte")
    return os.fsencode(path)


def decoded(packed: str) -> str:
    return os.fsdecode(bytes.fromhex(packed))


@contextlib.contextmanager
def as_os_errors(path: str) -> Iterator[None]:
    """BadRequest is a ValueError and Unreachable a ConnectionError, so they stay as they are."""
    try:
        yield
    except Error as error:
        if type(error) is not Error:
            raise
        text = f"{error.message} (hint: {error.hint})" if error.hint else error.message
        raise OSError(_native.library().treadle_files_errno(), text, path) from None


def os_error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


def ask(verb: str, path: str, other: str = "", foreign: object = None) -> Any:
    _call("ask", verb.encode(), _encoded(path), _encoded(other), foreign)
    return _native.answer()


def entry_of(path: str, foreign: object = None) -> Entry | None:
    found = ask("stat", path, foreign=foreign)
    return found and Entry(decoded(found[0]), *found[1:])


def entries_of(folder: str) -> list[Entry]:
    return [Entry(decoded(name), *rest) for name, *rest in ask("list", folder)]


def _close(pointer: ctypes.c_void_p, owner: int) -> None:
    # A forked child that exits must not remove its parent's draft.
    if os.getpid() == owner:
        _native.library().treadle_files_close(pointer)


class Handle:
    """A native file or draft. What it has not committed when it is closed, it drops."""

    def __init__(self, purpose: str, path: str, foreign: object = None) -> None:
        self.path = path
        self._owner = os.getpid()
        self._pointer = ctypes.c_void_p()
        with as_os_errors(path):
            _call("open", purpose.encode(), _encoded(path), foreign, ctypes.byref(self._pointer))
        #: The file's size, or the draft's path.
        self.answer = _native.answer()
        self._finalizer = weakref.finalize(self, _close, self._pointer, self._owner)
        self._finalizer.atexit = False  # an exit handler may still use the file

    def close(self) -> None:
        if self._finalizer.detach():  # calling it would do nothing in an exit handler
            _close(self._pointer, self._owner)

    @property
    def is_inherited(self) -> bool:
        return os.getpid() != self._owner

    def call(self, name: str, *arguments: object) -> None:
        if not self._finalizer.alive:
            raise os_error(errno.EBADF, self.path)
        with as_os_errors(self.path):
            _call(name, self._pointer, *arguments)
