"""Gives every worker the files that callbacks have written on one worker's own disk.

So the script can load a checkpoint after `fit`, and the chief has it whoever was lost meanwhile.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from pathlib import Path

from treadle import fs
from treadle._task import reporting
from treadle.distributed._core import arrays
from treadle.distributed._core.course import Course
from treadle.distributed._core.sharing import share
from treadle.distributed._keras import saving

_KIND = "file"


class LocalFiles:
    """A file's version is its time of change, which tells a worker that shares the disk so."""

    def __init__(self, course: Course) -> None:
        self._course = course
        self._folder = os.environ.get("TREADLE_PRIVATE_FOLDER") or os.getcwd()
        self._versions: dict[str, int] = {}  # by a name that is relative to `_folder` if it can be

    def note(self, path: str) -> None:
        """This worker has just written it. A private folder's file also goes into the backup."""
        name = saving.name_within(self._folder, path) or os.path.realpath(path)
        version = max(os.stat(path).st_mtime_ns, self._versions.get(name, 0) + 1)
        self._versions[name] = version
        if saving.private_name_of(path) is not None:
            kind = _KIND + hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
            content = Path(path).read_bytes()
            self._course.remember(kind, {"name": name, "version": version, "content": content})

    def recall(self) -> None:
        """Takes from the backup those that are newer than its own."""
        for file in self._course.recall_news(_KIND):
            if file["version"] > self._versions.get(file["name"], 0):
                self._take(file["name"], file["version"], file["content"])

    def exchange(self, call: str) -> None:
        """All members make this call. Afterwards each has the newest of every file."""
        newest: dict[str, tuple[int, int]] = {}
        for rank, told in enumerate(arrays.gather_bytes(call, json.dumps(self._versions).encode())):
            for name, version in json.loads(told).items():
                if version > newest.get(name, (0, 0))[0]:
                    newest[name] = version, rank
        if not newest:
            return
        own = [name for name, (version, _) in newest.items() if self._lacks(name, version)]
        wishes = arrays.gather_bytes(call, json.dumps(own).encode())
        for name in sorted({name for told in wishes for name in json.loads(told)}):
            version, rank = newest[name]
            content = share(call, rank, lambda name=name: self._content_of(name), name in own)  # type: ignore[misc]
            if name in own:
                self._take(name, version, content)

    def _lacks(self, name: str, version: int) -> bool:
        with contextlib.suppress(OSError):
            if self._versions.get(name) != version == Path(self._folder, name).stat().st_mtime_ns:
                self._versions[name] = version
        return self._versions.get(name) != version

    def _content_of(self, name: str) -> bytes | None:
        try:
            return Path(self._folder, name).read_bytes()
        except FileNotFoundError:  # the program keeps only its last few checkpoints
            return None

    def _take(self, name: str, version: int, content: bytes | None) -> None:
        self._versions[name] = version
        if content is None:
            return
        path = Path(self._folder, name)
        try:
            with fs.open(path, "wb") as file:
                file.write(content)
            os.utime(path, ns=(version, version))
        except OSError as error:
            if not os.path.isabs(name):
                raise
            reporting.warn(f"this worker cannot have the chief's {name}: {error.strerror}")
