"""Finds and copies the user's own modules, which no environment holds, without importing them."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import os
import shutil
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from treadle._shipping.pickling import imports_of

_CODE_SUFFIXES = tuple(importlib.machinery.all_suffixes())
_PACKAGE_DATA_LIMIT = 32 * 2**20


class _Unit(NamedTuple):
    """What travels as a whole: a lone module's file, or a package's folder."""

    name: str
    path: Path

    def files(self) -> Iterator[tuple[Path, Path]]:
        """Each file, and its place under a folder on sys.path."""
        place = Path(*self.name.split("."))
        if not self.path.is_dir():
            suffix = self.path.name[self.path.name.find(".") :] if self.path.suffix == ".so" else ""
            yield self.path, place.with_name(place.name + (suffix or self.path.suffix))
            return
        for file in _walk(self.path, set()):
            yield file, place / file.relative_to(self.path)


def copy_local_modules(names: Iterable[str], destination: Path) -> None:
    """Copies those of `names` that are the user's own, and all of the user's that they import."""
    seen = set(names)
    waiting = sorted(seen)
    copied: set[_Unit] = set()
    while waiting:
        unit = _locate(waiting.pop())
        if unit is None or unit in copied or _is_installed(unit):
            continue
        copied.add(unit)
        for file, place in _copy(unit, destination):
            found = set(_imports_in(file, ".".join(place.parent.parts))) - seen
            seen |= found
            waiting += found


def is_users(name: str) -> bool:
    unit = _locate(name)
    return unit is not None and not _is_installed(unit)


def copy_script(destination: Path) -> set[str]:
    """Returns what it imports. Nothing is copied where there is no script, as in a notebook."""
    script = Path(getattr(sys.modules["__main__"], "__file__", ""))
    if script.suffix != ".py" or not script.is_file():
        return set()
    shutil.copy(script, destination)
    return set(_imports_in(script, ""))


def copy_installed(name: str, destination: Path) -> None:
    unit = _locate(name)
    assert unit, f"{name} is not a file or a folder"
    _copy(unit, destination)


def _locate(name: str) -> _Unit | None:
    """The outermost regular package around a module, or else the module."""
    parts = name.split(".")
    if parts[0] in ("", "__main__", "__mp_main__", "treadle"):
        return None
    folders: list[str] = []
    for depth in range(1, len(parts) + 1):
        prefix = ".".join(parts[:depth])
        origin, folders = _find(prefix, folders)
        if origin and os.path.isfile(origin):
            file = Path(origin).absolute()
            return _Unit(prefix, file.parent if file.name.startswith("__init__.") else file)
    return None


def _find(name: str, parent_folders: list[str]) -> tuple[str | None, list[str]]:
    """A module's file, and the folders of its submodules."""
    if name in sys.modules:
        attributes = getattr(sys.modules[name], "__dict__", {})
        return attributes.get("__file__"), list(attributes.get("__path__") or ())
    if "." in name:
        # The module is looked up by its last part alone, since a parent that was never imported is
        # not in sys.modules.
        last = name.rpartition(".")[2]
        spec = importlib.machinery.PathFinder.find_spec(last, parent_folders)
        if spec and not spec.has_location:
            return None, [os.path.join(folder, last) for folder in parent_folders]
    else:
        spec = importlib.util.find_spec(name)
    if spec is None:
        return None, []
    return spec.origin if spec.has_location else None, list(spec.submodule_search_locations or ())


def _is_installed(unit: _Unit) -> bool:
    if {"site-packages", "dist-packages"} & set(unit.path.parts):
        return True
    if unit.path.resolve().is_relative_to(Path(sysconfig.get_path("stdlib")).resolve()):
        return True
    return unit.name.partition(".")[0] in _installed_in(unit.path.parent)


@functools.cache
def _installed_in(folder: Path) -> set[str]:
    """The top-level names that `pip install --target` put in a folder."""
    return {
        line.partition(",")[0].partition("/")[0].partition(".")[0]
        for record in folder.glob("*.dist-info/RECORD")
        for line in record.read_text(errors="replace").splitlines()
    }


def _walk(folder: Path, above: set[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above or (folder / "pyvenv.cfg").exists():
        return
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or entry.name == "__pycache__":
            continue
        if entry.is_dir():
            yield from _walk(entry, above | {real})
        elif entry.is_file():
            yield entry


def _copy(unit: _Unit, destination: Path) -> list[tuple[Path, Path]]:
    files = list(unit.files())
    code = [(file, place) for file, place in files if file.name.endswith(_CODE_SUFFIXES)]
    data_size = sum(file.stat().st_size for file, _ in set(files) - set(code))
    if data_size > _PACKAGE_DATA_LIMIT:
        warnings.warn(
            f"the package {unit.name} travels without its {data_size >> 20} MiB of data; "
            f"if the tasks need that, list {unit.path} in `files`",
            stacklevel=1,
        )
        files = code
    for file, place in files:
        (destination / place).parent.mkdir(parents=True, exist_ok=True)
        if file.name.endswith(_CODE_SUFFIXES):
            shutil.copy(file, destination / place)
        else:  # The client follows the link, unless the file is private or Git ignores it.
            (destination / place).symlink_to(file)
    return code


def _imports_in(file: Path, package: str) -> Iterable[str]:
    if file.suffix != ".py":
        return ()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            code = compile(file.read_bytes(), file, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return ()  # If a task does import it, Python says what is wrong.
    return imports_of(code, package)
