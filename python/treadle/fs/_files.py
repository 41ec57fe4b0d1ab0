"""Python's file objects on the core's files. A local file is Python's own, as far as it can be."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import ctypes
import errno
import functools
import io
import os
import re
import shutil
import sys
import weakref
from collections.abc import Iterator
from typing import IO, Any

from treadle._errors import BadRequest
from treadle._task import reporting
from treadle.fs import _native
from treadle.fs._native import Handle

# The core reads ahead, and puts a read of this size straight into its caller's memory.
_BUFFER_SIZE = 64 << 10
_URL = re.compile(r"[a-z][a-z0-9+.-]*://|(hdfs|s?webhdfs|viewfs):/", re.IGNORECASE)


def open(
    url: str | os.PathLike[str],
    mode: str = "r",
    *,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
) -> IO[Any]:
    """As Python's `open`, for a path or a URL, with the modes "r", "w", "x" and "a".

    Missing folders are made. With "w" and "x" the file appears whole when it is closed, and not at
    all if its `with` ends in an exception.
    """
    if not re.fullmatch("[rwxa][bt]?|[bt][rwxa]", mode):
        raise BadRequest(
            f"the mode is {mode!r}", 'it can be "r", "w", "x" or "a", with "b" for bytes'
        )
    if "b" in mode and (encoding, errors, newline) != (None, None, None):
        raise BadRequest("a binary mode takes no encoding, errors or newline")
    if "b" not in mode:
        io.TextIOWrapper(io.BytesIO(), encoding, errors, newline)  # a mistake then makes no file
    file = open_binary(os.fsdecode(url), mode.strip("bt"))
    if "b" in mode:
        return file
    kind = _TextOutput if isinstance(file, _Output) else io.TextIOWrapper
    # Text that waited here would be missed if the binary file were closed first, as at exit.
    text: Any = kind(file, encoding, errors, newline, write_through=kind is _TextOutput)
    text.mode = mode
    return text  # type: ignore[no-any-return]


def local_path_of(url: str) -> str | None:
    path = re.sub("^file:(//)?(?=/)(?!//[^/])", "", url, flags=re.IGNORECASE)
    return None if _URL.match(path) else path


def open_binary(url: str, mode: str, foreign: object = None) -> IO[bytes]:
    local = local_path_of(url)
    if mode == "x":
        with _native.as_os_errors(url):
            if _native.entry_of(url, foreign):
                raise _native.os_error(errno.EEXIST, url)
    if local is None:
        if mode == "r":
            return io.BufferedReader(_RemoteInput(url), _BUFFER_SIZE)
        if mode != "a" and not foreign:
            _remove_stale_drafts(os.path.dirname(url))
        return _Output(_RemoteOutput(url, mode, foreign))
    if mode != "r":
        with contextlib.suppress(FileExistsError):  # opening then finds that it is no folder
            os.makedirs(os.path.dirname(local) or ".", exist_ok=True)
    # A pipe or a device cannot be replaced, and a folder gets Python's own error.
    if mode in "ra" or not local or (os.path.exists(local) and not os.path.isfile(local)):
        return builtins.open(local, mode + "b")
    return _Output(_LocalOutput(local))


@functools.lru_cache(maxsize=1024)
def _remove_stale_drafts(folder: str) -> None:
    """Once for each folder, since it lists all of that."""
    _native.ask("remove_stale_drafts", os.path.join(folder, "any"))


def _draft_of(path: str) -> tuple[Handle, str]:
    _remove_stale_drafts(os.path.dirname(os.path.realpath(path)))
    draft = Handle("draft", path)
    return draft, _native.decoded(draft.answer)


@contextlib.contextmanager
def scratch_folder_beside(path: str) -> Iterator[str]:
    """A hidden local folder, from which files can be renamed into place. It is then removed."""
    draft, folder = _draft_of(path)
    try:
        os.makedirs(folder)
        yield folder
    finally:
        draft.close()


class _RemoteInput(io.RawIOBase):
    mode = "rb"

    def __init__(self, url: str) -> None:
        self.name = url
        self._position = 0
        self._handle: Handle | None = None
        self._handle = Handle("read", url)
        self._size: int = self._handle.answer

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        starts = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        if whence not in starts or starts[whence] + offset < 0:
            raise _native.os_error(errno.EINVAL, self.name)
        self._position = starts[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        assert self._handle
        size = ctypes.c_size_t(memoryview(buffer).nbytes)
        start = (ctypes.c_char * 0).from_buffer(buffer)
        self._handle.call("read", ctypes.c_int64(self._position), start, ctypes.byref(size))
        self._position += size.value
        return size.value

    def readall(self) -> bytes:
        # A BufferedReader is the one way to fill a new bytes object without a copy.
        reader = io.BufferedReader(self)
        try:
            known = reader.read(max(self._size - self._position, 0))
            return known + b"".join(iter(lambda: reader.read(_BUFFER_SIZE), b""))
        finally:
            reader.detach()

    def close(self) -> None:
        if self._handle:
            self._handle.close()
        super().close()


class _RawOutput(io.RawIOBase):
    """Closing it drops all that has not been committed."""

    mode = "wb"
    handle: Handle | None = None
    appends = False
    #: Set once an error has been raised or the file has been given up. Writes then do nothing.
    is_dropped = False

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        if self.is_dropped:
            return len(view)
        assert self.handle
        if self.handle.is_inherited:
            raise OSError(errno.EBADF, "it was opened by another process", self.handle.path)
        return self._write(view)

    def _write(self, data: memoryview) -> int:
        raise NotImplementedError

    def commit(self) -> None:
        assert self.handle
        self.handle.call("commit")

    def close(self) -> None:
        if self.handle:
            self.handle.close()
        super().close()


class _RemoteOutput(_RawOutput):
    def __init__(self, url: str, mode: str, foreign: object) -> None:
        self.name = url
        self.appends = mode == "a"
        self.handle = Handle("append" if self.appends else "write", url, foreign)
        self._size: int = self.handle.answer

    def tell(self) -> int:
        return self._size

    def _write(self, data: memoryview) -> int:
        assert self.handle
        for start in range(0, len(data), 16 * _BUFFER_SIZE):
            piece = bytes(data[start : start + 16 * _BUFFER_SIZE])  # ctypes takes no read-only view
            self.handle.call("write", piece, ctypes.c_size_t(len(piece)))
        self._size += len(data)
        return len(data)


class _LocalOutput(_RawOutput):
    _file: io.FileIO | None = None

    def __init__(self, path: str) -> None:
        self.name = path
        if os.path.exists(path) and not os.access(path, os.W_OK):
            raise _native.os_error(errno.EACCES, path)
        try:
            self.handle, draft = _draft_of(path)
            self._file = io.FileIO(draft, "x")
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None
        with contextlib.suppress(OSError):  # a private file stays private
            shutil.copymode(path, draft)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        assert self._file
        return 0 if self.is_dropped else self._file.seek(offset, whence)

    def _write(self, data: memoryview) -> int:
        assert self._file
        return self._file.write(data)

    def commit(self) -> None:
        assert self._file
        os.fdatasync(self._file)
        super().commit()

    def close(self) -> None:
        if self._file:
            self._file.close()
        super().close()


class _Output(io.BufferedWriter):
    raw: _RawOutput
    _error: BaseException | None = None

    def __init__(self, raw: _RawOutput) -> None:
        super().__init__(raw, _BUFFER_SIZE)
        _unclosed[raw] = weakref.ref(self)

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self._error = error  # a library may go on to close the file, which lacks these bytes
            raise

    def flush(self) -> None:
        super().flush()
        if self.raw.appends and self.raw.handle and not self.raw.is_dropped:
            self.raw.handle.call("flush")

    def close(self) -> None:
        if self.closed:
            return
        try:
            if self._is_own and not self.raw.is_dropped:
                if self._error:
                    raise self._error
                super().flush()
                self.raw.commit()
        finally:
            self.raw.is_dropped = True
            _unclosed.pop(self.raw, None)
            super().close()

    @property
    def _is_own(self) -> bool:
        return bool(self.raw.handle and not self.raw.handle.is_inherited)

    def give_up(self) -> None:
        """What has been appended stays, as in any file."""
        self.raw.is_dropped |= not (self.raw.appends and self._is_own)

    def close_as_dropped(self, outermost: io.IOBase) -> None:
        """`pickle.dump(model, open(...))` counts on this. Python ignores a finalizer's error."""
        try:
            outermost.close()
        except OSError as error:
            reporting.warn(f"{self.name} is not written: {error}")

    def __exit__(self, kind: object, *_: object) -> None:
        if kind:
            self.give_up()
        self.close()

    def __del__(self) -> None:
        self.close_as_dropped(self)


class _TextOutput(io.TextIOWrapper):
    buffer: _Output

    def __exit__(self, kind: object, *_: object) -> None:
        if kind:
            self.buffer.give_up()
        self.close()

    def __del__(self) -> None:
        with contextlib.suppress(ValueError, AttributeError):  # it has been detached
            self.buffer.close_as_dropped(self)


# A raw file is held here, or the collector of cycles might drop it before its output has committed.
_unclosed: dict[_RawOutput, weakref.ref[_Output]] = {}


@atexit.register
def _close_all() -> None:
    """Python does not promise to finalize what is left at its exit."""
    has_failed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    for reference in list(_unclosed.values()):
        if output := reference():
            if has_failed:
                output.give_up()
            output.close_as_dropped(output)
