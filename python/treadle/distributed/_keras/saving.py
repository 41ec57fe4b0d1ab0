"""Lets any of the workers save to one path, and load from it, as a script for one machine does.

No worker can know whether the others make the same call, or see the same folder. So each that is
asked saves in a folder of its own, and puts whole files in place.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import inspect
import io
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from treadle._task.after_import import after_import
from treadle.distributed._core.discovery import TaskSpec, current_task
from treadle.distributed._keras import hooks

Method = Callable[..., Any]

_ONE_FILE = (".keras", ".h5", ".hdf5")
# A reader goes by these to the other files of a checkpoint or a SavedModel, so they come last.
_INDEXES = (".json", ".index", "saved_model.pb", "checkpoint")
_BEGAN = time.time()


class _OfThread(threading.local):
    is_inside = False  # `Model.save` calls `save_model`, and Keras 2's calls `save_weights`
    check: Callable[[], None] | None = None
    note: Callable[[str], None] | None = None


_own = _OfThread()
# A newcomer repeats the script, and must not put its old models over the others' new ones. So it
# keeps what it saves, by the path that it was given, and loads from there.
_kept_by_newcomer: dict[str, tuple[tempfile.TemporaryDirectory[str], str]] = {}


@functools.cache
def install() -> None:
    """Imports no Keras, and waits for the program to."""
    wrappers: dict[str, Callable[[Method], Method]]
    wrappers = dict.fromkeys(("save", "save_weights", "save_model", "export"), _saving)
    wrappers |= dict.fromkeys(("load_weights", "load_model"), _loading)
    for package in ("keras", "tf_keras"):
        after_import(package, lambda keras: hooks.wrap_for_good(keras, wrappers))


@contextlib.contextmanager
def watched(check: Callable[[], None], note: Callable[[str], None]) -> Iterator[None]:
    """`check` may raise before a file takes its place. `note` is given each local one that has."""
    _own.check, _own.note = check, note
    try:
        yield
    finally:
        _own.check = _own.note = None


def private_name_of(path: str) -> str | None:
    """Where the path lies in the working folder, if this task has that to itself."""
    folder = os.environ.get("TREADLE_PRIVATE_FOLDER")
    return name_within(folder, path) if folder and "://" not in path else None


def name_within(folder: str, path: str) -> str | None:
    whole, above = Path(path).resolve(), Path(folder).resolve()
    return str(whole.relative_to(above)) if whole.is_relative_to(above) else None


def _taking_paths(original: Method, ours: Callable[[str, inspect.BoundArguments], Any]) -> Method:
    @functools.wraps(original)
    def step_in(*arguments: Any, **keywords: Any) -> Any:
        try:
            call = inspect.signature(original).bind(*arguments, **keywords)
            path = os.fsdecode(call.arguments["filepath"])
        except (TypeError, KeyError):  # an open file, or a mistake that is Keras's to name
            path = ""
        if not path or path.startswith("hf://") or _own.is_inside or TaskSpec() is None:
            return original(*arguments, **keywords)
        _own.is_inside = True
        try:
            return ours(path, call)
        finally:
            _own.is_inside = False

    return step_in


def _saving(save: Method) -> Method:
    def save_whole(path: str, call: inspect.BoundArguments) -> Any:
        if not path.endswith(_ONE_FILE) and _is_tensorflows_to_arrange(call):
            return save(*call.args, **call.kwargs)
        if not call.arguments.get("overwrite", True) and (_time_of(path) or _BEGAN) < _BEGAN:
            return save(*call.args, **call.kwargs)  # which asks; a newer file is another worker's
        with _staging(path) as staged, _printing_as(staged, path, save.__name__ == "export"):
            call.arguments["filepath"] = staged
            return save(*call.args, **call.kwargs)

    return _taking_paths(save, save_whole)


def _loading(load: Method) -> Method:
    """Only a local disk lets a reader finish a file that another worker has just replaced."""

    def load_again_if_replaced(path: str, call: inspect.BoundArguments) -> Any:
        if _kept_by_newcomer and _is_newcomer() and _whole(path) in _kept_by_newcomer:
            call.arguments["filepath"] = _kept_by_newcomer[_whole(path)][1]
        tf = sys.modules.get("tensorflow")
        of_server = (tf.errors.UnknownError,) if tf and "://" in path else ()
        for _ in range(current_task().num_workers - 1):
            try:
                return load(*call.args, **call.kwargs)
            except (OSError, *of_server) as error:
                if getattr(error, "errno", errno.ESTALE) != errno.ESTALE:
                    raise
        return load(*call.args, **call.kwargs)

    return _taking_paths(load, load_again_if_replaced)


def _is_newcomer() -> bool:
    from treadle.distributed._core.team import is_newcomer

    if not (is_behind := is_newcomer()):
        while _kept_by_newcomer:
            _kept_by_newcomer.popitem()[1][0].cleanup()
    return is_behind


def _whole(path: str) -> str:
    from treadle.fs._files import local_path_of

    local = local_path_of(path)
    return os.path.abspath(local) if local else path.rstrip("/")


def _is_tensorflows_to_arrange(call: inspect.BoundArguments) -> bool:
    """Under a strategy, in a graph or with options, other tasks or threads may write parts."""
    if (tf := sys.modules.get("tensorflow")) is None:
        return False
    strategy = getattr(call.args[0], "distribute_strategy", None) or tf.distribute.get_strategy()
    return (
        tf.distribute.has_strategy()
        or strategy is not tf.distribute.get_strategy()
        or not tf.executing_eagerly()
        or (call.kwargs | call.arguments).get("options") is not None
    )


def _time_of(path: str) -> float | None:
    from treadle.distributed._frameworks import foreign_files
    from treadle.fs._native import entry_of

    entry = entry_of(path, foreign_files.call_for(path))
    return None if entry is None else entry.modified / 1000


@contextlib.contextmanager
def _printing_as(staged: str, path: str, is_wanted: bool) -> Iterator[None]:
    """`export` says where it has saved."""
    said = io.StringIO()
    try:
        with contextlib.redirect_stdout(said) if is_wanted else contextlib.nullcontext():
            yield
    finally:
        print(said.getvalue().replace(staged, path), end="")


@contextlib.contextmanager
def _staging(path: str) -> Iterator[str]:
    """Yields a local path of the same name. What is saved there and beside it then moves."""
    from treadle.fs._files import scratch_folder_beside

    whole = _whole(path)
    folder, _, name = whole.rpartition("/")
    is_local = os.path.isabs(whole)
    is_kept = _is_newcomer() and private_name_of(path) is None
    with contextlib.ExitStack() as exits:
        if is_kept:
            place = (kept := tempfile.TemporaryDirectory()).name
        elif is_local:  # a folder may be a volume of its own
            beside = f"{whole}/any" if os.path.isdir(whole) else whole
            place = exits.enter_context(scratch_folder_beside(beside))
        else:  # h5py, for one, writes only local files
            place = exits.enter_context(tempfile.TemporaryDirectory())
        staged = f"{place}/{name}{'/' if path.endswith('/') else ''}"
        yield staged
        if is_kept:
            _kept_by_newcomer[whole] = kept, staged
        for each in sorted(Path(place).rglob("*"), key=_turn_of):
            target = f"{folder}/{each.relative_to(place)}"
            if not is_kept or _time_of(target) is None:
                _put_in_place(each, target, may_move=is_local and not is_kept)


def _turn_of(staged: Path) -> tuple[list[bool], Path]:
    return [staged.name.endswith(ending) for ending in reversed(_INDEXES)], staged


def _put_in_place(staged: Path, target: str, may_move: bool) -> None:
    from treadle.distributed._frameworks import foreign_files
    from treadle.fs._files import open_binary

    is_local = os.path.isabs(target)
    if staged.is_dir():
        return os.makedirs(target, exist_ok=True) if is_local else None
    check = _own.check or (lambda: None)
    check()
    if not (may_move and _rename(staged, os.path.realpath(target))):
        foreign = foreign_files.call_for(target)
        with staged.open("rb") as source, open_binary(target, "w", foreign) as file:
            shutil.copyfileobj(source, file, 1 << 20)
            check()
    if is_local and _own.note:
        _own.note(target)


def _rename(staged: Path, target: str) -> bool:
    """False if a link leads to another disk."""
    with contextlib.suppress(OSError):
        shutil.copymode(target, staged)
    try:
        staged.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True
