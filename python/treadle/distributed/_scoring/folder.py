"""The folder that `predict` writes: a file for each part of the data, and a marker.

See docs/formats.md. A part's file has a fixed name and appears whole, so repeating one is harmless.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import re
import secrets
from collections.abc import Iterator
from typing import IO, Any

from treadle import fs
from treadle._errors import BadRequest
from treadle._task import reporting
from treadle.fs import _native

_STARTED, _SUCCESS = "_STARTED", "_SUCCESS"
_FIRST_LINE = b"treadle-scores 1\n"
_PART = re.compile(r"part-\d+\.parquet")
_DRAFT = ".draft-"
_ANOTHER = "remove that folder, or name another with to="
#: It may differ by chance, so it is held only against scores that are unfinished.
FIRST_BATCH = "first batch"

# The ids of the markers of the folders that this program has filled, so that a second call does
# not take one for its own, however it spells the path.
_filled: set[str] = set()


@dataclasses.dataclass
class Marker:
    #: The id of the job that began the backups. Empty if nothing can resume this program.
    job: str
    #: By subject, such as "weights", what the scores depend on.
    facts: dict[str, str]
    id: str = dataclasses.field(default_factory=lambda: secrets.token_hex(8))
    rows: int | None = None  # once all are scored


class ScoreFolder:
    def __init__(self, url: str) -> None:
        if not url:
            raise BadRequest("to is empty", "name a new folder")
        self.url = url.rstrip("/") or url

    def claim(self, own: Marker) -> Marker:
        """The marker that counts from now on: `own`, or that of the attempt that it carries on."""
        with _native.as_os_errors(self.url):
            entry = _native.entry_of(self.url)
        if entry and not entry.is_folder:
            raise BadRequest(f"{self.url} is a file", "name a new folder with to=")
        names = [name for name in self._names() if not name.startswith(".")]
        found = self._read(_SUCCESS) if _SUCCESS in names else self._read(_STARTED)
        if names:
            found = self._require_own(names, found, own.job)
            if not (changed := _changes(found, own)):
                return found
            if found.rows is not None:
                raise BadRequest(
                    f"{self.url} has this job's finished scores, but its {changed} changed since",
                    _ANOTHER,
                )
            reporting.warn(f"predict begins {self.url} afresh, as its {changed} changed")
            # The marker first stops any worker that is left, and matches no attempt meanwhile.
            self._write(_STARTED, Marker(own.job, {}))
            self._remove_parts()
        self._write(_STARTED, own)
        return own

    def is_marked(self, marker_id: str) -> bool:
        return any(
            (found := self._read(name)) is not None and found.id == marker_id
            for name in (_STARTED, _SUCCESS)
        )

    def open_part(self, number: int) -> IO[bytes] | None:
        """None if it has not been scored."""
        try:
            return fs.open(self._path_of(number), "rb")
        except FileNotFoundError:
            return None

    @contextlib.contextmanager
    def writing_part(self, number: int, marker_id: str) -> Iterator[IO[bytes]]:
        with fs.open(self._path_of(number), "wb") as file:
            yield file
            self._require_marker(marker_id)

    def finish(self, marker: Marker, parts: int, rows: int) -> None:
        """Harmless to repeat."""
        names = set(self._names())
        if missing := sorted({*map(_name_of, range(parts))} - names):
            raise BadRequest(f"{self.url}/{missing[0]} has gone since it was written", _ANOTHER)
        for name in names:
            if name.startswith(_DRAFT):
                self._remove(name)
        if _SUCCESS not in names:
            self._require_marker(marker.id)
            self._write(_SUCCESS, dataclasses.replace(marker, rows=rows))
        self._remove(_STARTED)

    def give_up(self, marker_id: str) -> None:
        """Removes unfinished scores that nothing can resume."""
        if (found := self._read(_STARTED)) and found.id == marker_id:
            self._remove_parts()
            self._remove(_STARTED)

    def note_filled(self) -> None:
        if found := self._read(_SUCCESS):
            _filled.add(found.id)

    def _require_own(self, names: list[str], found: Marker | None, job: str) -> Marker:
        others = [name for name in names if not _PART.fullmatch(name) and name[0] != "_"]
        if found and not others and job and found.job == job and found.id not in _filled:
            return found
        if found and found.rows is None and found.job != job and found.job:
            raise BadRequest(
                f"{self.url} has the unfinished scores of job {found.job}",
                f"if that has ended, go on with --resume {found.job}; or {_ANOTHER}",
            )
        raise BadRequest(
            f"{self.url} already has data, such as {(others or names)[-1]}, and predict never "
            "writes over any",
            _ANOTHER,
        )

    def _require_marker(self, marker_id: str) -> None:
        if (found := self._read(_STARTED)) is None or found.id != marker_id:
            raise BadRequest(
                f"{self.url} has been removed or taken by another program while predict wrote it",
                "give each call of predict a folder of its own",
            )

    def _path_of(self, number: int) -> str:
        return f"{self.url}/{_name_of(number)}"

    def _names(self) -> list[str]:
        with _native.as_os_errors(self.url):
            return [entry.name for entry in _native.entries_of(self.url)]

    def _remove(self, name: str) -> None:
        with _native.as_os_errors(self.url):
            _native.ask("remove", f"{self.url}/{name}")

    def _remove_parts(self) -> None:
        for name in self._names():
            if name.startswith(_DRAFT) or _PART.fullmatch(name):
                self._remove(name)

    def _read(self, name: str) -> Marker | None:
        """None also for another program's file of that name."""
        try:
            with fs.open(f"{self.url}/{name}", "rb") as file:
                if file.read(len(_FIRST_LINE)) != _FIRST_LINE:
                    return None
                fields: Any = json.load(file)
            return Marker(*(fields[each.name] for each in dataclasses.fields(Marker)))
        except (FileNotFoundError, json.JSONDecodeError, KeyError):
            return None

    def _write(self, name: str, marker: Marker) -> None:
        with fs.open(f"{self.url}/{name}", "wb") as file:
            file.write(_FIRST_LINE + json.dumps(dataclasses.asdict(marker)).encode() + b"\n")


def _name_of(number: int) -> str:
    return f"part-{number:06}.parquet"


def _changes(found: Marker, own: Marker) -> str:
    return " and ".join(
        subject
        for subject, value in own.facts.items()
        if found.facts.get(subject) != value and (found.rows is None or subject != FIRST_BATCH)
    )
