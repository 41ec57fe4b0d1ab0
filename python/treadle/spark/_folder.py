"""A job's output folder. Tasks write where readers do not look; the driver picks the winners."""

from __future__ import annotations

import uuid
from pathlib import PurePosixPath

from treadle import records
from treadle._errors import BadRequest, Error
from treadle.fs._native import ask, entries_of


def exists(path: str) -> bool:
    return ask("stat", path) is not None


class Staging:
    def __init__(self, folder: str, overwrite: bool, keeps_other_partitions: bool) -> None:
        self._folder = folder.rstrip("/")
        if not self._folder.partition("://")[2].partition("/")[2] and (
            "://" in folder or not self._folder
        ):
            raise BadRequest(f"{folder} is the root of a file system", "save to a folder in it")
        self._overwrite = overwrite
        self._keeps_other_partitions = keeps_other_partitions
        self._is_new = not exists(folder)
        self._name = f"_temporary-{uuid.uuid4().hex}"

    def path(self, name: str) -> str:
        return f"{self._folder}/{self._name}/{name}"

    def commit(self, names: list[str]) -> None:
        """The old files go only once all the new ones are in place."""
        old = self._replaced_by(names) if self._overwrite else []
        moved = []
        try:
            for folder in {name.rpartition("/")[0] for name in names} - {""}:
                ask("make_folders", f"{self._folder}/{folder}")
            for name in names:
                ask("rename", self.path(name), f"{self._folder}/{name}")
                moved.append(name)
        except Error as error:
            for name in moved:
                ask("remove_tree", f"{self._folder}/{name}")
            hint = "the driver and all executors must see the same folder, as on HDFS"
            raise Error(error.message, hint) from None
        for name in {*old, self._name}:
            ask("remove_tree", f"{self._folder}/{name}")
        records.write(f"{self._folder}/_SUCCESS", [])

    def _replaced_by(self, names: list[str]) -> list[str]:
        folders = {PurePosixPath(name).parent for name in names}
        if not self._keeps_other_partitions:
            folders |= {PurePosixPath(), *(above for each in folders for above in each.parents)}
        paths = {folder: "/".join([self._folder, *folder.parts]) for folder in folders}
        entries = (
            folder / name for folder, path in paths.items() if exists(path) for name in _names(path)
        )
        return [str(entry) for entry in entries if entry not in folders]

    def abort(self) -> None:
        ask("remove_tree", f"{self._folder}/{self._name}")
        if self._is_new and not _names(self._folder):
            ask("remove_tree", self._folder)


def _names(folder: str) -> list[str]:
    return [entry.name for entry in entries_of(folder)]
