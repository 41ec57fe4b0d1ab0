"""The core's file systems as fsspec's."""

from __future__ import annotations

import errno
import os
import re
import shutil
from datetime import datetime, timezone
from typing import IO, Any

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from treadle._errors import BadRequest
from treadle.fs import _files, _native

_START_AND_PATH = re.compile(r"([a-z][a-z0-9+.-]*):(?://([^/]*)|(?=/))(.*)", re.I | re.S)


def filesystem(url: str) -> Any:
    if _files.local_path_of(url) is not None:
        return LocalFiles(auto_mkdir=True)
    match = _START_AND_PATH.fullmatch(url)
    assert match
    return RemoteFiles(match[1].lower(), match[2] or "")


def _open_whole(url: str, mode: str, autocommit: bool) -> IO[bytes]:
    if not autocommit:
        raise NotImplementedError("Treadle's file systems have no transactions")
    return _files.open(url, mode)


class LocalFiles(LocalFileSystem):
    def _open(self, path: str, mode: str = "rb", autocommit: bool = True, **_: Any) -> IO[bytes]:
        return _open_whole(self._strip_protocol(path), mode, autocommit)


class RemoteFiles(AbstractFileSystem):
    """One HDFS or one bucket. It takes URLs, and paths as they are in `name`.

    As in fsspec's own file systems, such a path is "/folder/file" on HDFS and "bucket/key" on S3.
    """

    cachable = False

    def __init__(self, scheme: str, authority: str) -> None:
        super().__init__(scheme, authority)
        self.protocol = scheme
        self._authority = authority
        self._has_buckets = scheme in ("s3", "s3a")
        self.root_marker = "" if self._has_buckets else "/"

    def _strip_protocol(self, path: Any) -> Any:
        if isinstance(path, list):
            return [*map(self._strip_protocol, path)]
        path = str(path)
        if match := _START_AND_PATH.fullmatch(path):
            scheme, authority, rest = match[1].lower(), match[2] or "", match[3]
            if self._has_buckets and scheme in ("s3", "s3a"):
                path = authority + rest
            elif (scheme, authority) == (self.protocol, self._authority):
                path = rest
            else:
                raise BadRequest(
                    f"{path} is not on {self.protocol}://{self._authority}",
                    "call treadle.fs.filesystem with that URL",
                )
        return self.root_marker + path.strip("/")

    def _parent(self, path: str) -> str:
        return str(self._strip_protocol(path).rpartition("/")[0] or self.root_marker)

    def unstrip_protocol(self, name: str) -> str:
        authority = "" if self._has_buckets else self._authority
        return f"{self.protocol}://{authority}{self._strip_protocol(name)}"

    def _ask(self, verb: str, *paths: str) -> None:
        with _native.as_os_errors(paths[0]):
            _native.ask(verb, *map(self.unstrip_protocol, paths))

    def _open(self, path: str, mode: str = "rb", autocommit: bool = True, **_: Any) -> IO[bytes]:
        return _open_whole(self.unstrip_protocol(path), mode, autocommit)

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        with _native.as_os_errors(path):
            entry = _native.entry_of(self.unstrip_protocol(path))
        if entry is None:
            raise _native.os_error(errno.ENOENT, path)
        return _details(self._strip_protocol(path), entry)

    def _type_of(self, path: str) -> str:
        """fsspec's own tests take any error, such as an outage, for a missing file."""
        try:
            return str(self.info(path)["type"])
        except FileNotFoundError:
            return ""

    def exists(self, path: str, **_: Any) -> bool:
        return bool(self._type_of(path))

    def isfile(self, path: str) -> bool:
        return self._type_of(path) == "file"

    def isdir(self, path: str) -> bool:
        return self._type_of(path) == "directory"

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        folder = self._strip_protocol(path).rstrip("/")
        with _native.as_os_errors(path):
            entries = _native.entries_of(self.unstrip_protocol(path))
        found = [_details(f"{folder}/{entry.name}", entry) for entry in entries]
        if not found and (own := self.info(path))["type"] == "file":
            found = [own]
        return found if detail else [each["name"] for each in found]

    def walk(
        self,
        path: str,
        maxdepth: int | None = None,
        topdown: bool = True,
        on_error: Any = None,
        **keywords: Any,
    ) -> Any:
        """fsspec would pass over a folder that cannot be listed, and so lose its data unseen."""

        def raise_unless_missing(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        on_error = on_error or raise_unless_missing
        return super().walk(path, maxdepth, topdown, on_error=on_error, **keywords)

    def find(self, path: str, *arguments: Any, **keywords: Any) -> Any:
        """Answers a URL with URLs, as pyarrow wants a folder's files to begin with its name."""
        found = super().find(path, *arguments, **keywords)
        if not _START_AND_PATH.fullmatch(path):
            return found
        length = len(self._strip_protocol(path).rstrip("/"))
        urls = [path.rstrip("/") + name[length:] for name in found]
        return dict(zip(urls, found.values())) if isinstance(found, dict) else urls

    def cat_file(
        self, path: str, start: int | None = None, end: int | None = None, **_: Any
    ) -> bytes:
        with self.open(path, "rb") as file:
            start, end, _step = slice(start, end).indices(file.seek(0, os.SEEK_END))
            file.seek(start)
            return bytes(file.read(max(end - start, 0)))

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self.info(path)["mtime"], timezone.utc)

    def mkdir(self, path: str, create_parents: bool = True, **_: Any) -> None:
        if not create_parents:
            self.info(self._parent(path))
        self.makedirs(path)

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        if not exist_ok and self.exists(path):
            raise _native.os_error(errno.EEXIST, path)
        self._ask("make_folders", path)

    def rm_file(self, path: str) -> None:
        self.info(path)
        self._ask("remove", path)

    rmdir = rm_file

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None) -> None:
        if not recursive or maxdepth is not None:
            return super().rm(path, recursive, maxdepth)  # type: ignore[no-any-return]
        for each in self.expand_path(path):
            self.info(each)
            self._ask("remove_tree", each)

    def cp_file(self, path1: str, path2: str, **_: Any) -> None:
        if self.isdir(path1):
            return self.makedirs(path2, exist_ok=True)
        with self.open(path1, "rb") as source, self.open(path2, "wb") as target:
            shutil.copyfileobj(source, target, 1 << 20)

    def mv(self, path1: Any, path2: Any, *arguments: Any, **keywords: Any) -> None:
        if isinstance(path1, str) and self.exists(path1) and not self.isdir(path2):
            self._ask("make_folders", self._parent(path2))
            return self._ask("rename", path1, path2)
        super().mv(path1, path2, *arguments, **keywords)


def _details(name: str, entry: _native.Entry) -> dict[str, Any]:
    kind = "directory" if entry.is_folder else "file"
    return {"name": name, "size": entry.size, "type": kind, "mtime": entry.modified / 1000}
