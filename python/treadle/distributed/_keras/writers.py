"""The callbacks that act once for the job. All workers have them, and the group's first acts.

They are Keras's own that write files, and those that have been given to `chief_only`.
"""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from treadle.distributed._core import chief_only, encoding, native
from treadle.distributed._core.backups import backups
from treadle.distributed._core.course import Course
from treadle.distributed._core.joining import group
from treadle.distributed._core.sharing import share
from treadle.distributed._core.team import team
from treadle.distributed._frameworks import foreign_files
from treadle.distributed._keras import callbacks, saving
from treadle.distributed._keras.callback_states import CallbackStates
from treadle.distributed._keras.hooks import Keras
from treadle.distributed._keras.local_files import LocalFiles
from treadle.fs._files import open_binary

_HOOKS = [
    f"on_{span}_{edge}"
    for span in ("train", "epoch", "train_batch", "test", "test_batch")
    for edge in ("begin", "end")
]

Hook = Callable[..., None]


class _OwnState:
    """What a user's callback has changed in itself, since the call began and since it last told."""

    def __init__(self, callback: Any) -> None:
        self.in_call, self.untold = CallbackStates([callback]), CallbackStates([callback])
        self.in_call.mark()
        self.untold.mark()


class Writers:
    def __init__(
        self,
        keras: Keras,
        given: list[Any],
        course: Course,
        exits: contextlib.ExitStack,
    ) -> None:
        self._keras = keras
        self._of_keras = callbacks.of_kinds(keras, given, callbacks.WRITING)
        marked = [each for each in given if hasattr(each, chief_only.MARK)]
        for callback in marked:
            exits.enter_context(keras.replacing_hooks(callback, {chief_only.MARK: True}))
        own = [each for each in marked if each not in self._of_keras]
        self._own_states = {id(each): _OwnState(each) for each in own}
        self._callbacks = [*self._of_keras, *own]
        self._course = course
        self._exits = exits
        self._files = LocalFiles(course)
        self.is_active = False
        #: Of each CSV file at the last epoch's end, or -1.
        self.file_sizes = [-1] * len(self._callbacks)
        self._epoch = 0
        for callback in self._callbacks:
            hooks: Any = {
                name: functools.partial(self._call, callback, getattr(callback, name))
                for name in _HOOKS
            }
            steps: dict[str, Any] = {
                "set_model": self._set_model,
                "on_epoch_begin": self._begin_epoch,
                "on_epoch_end": self._call_surely,
                **({"on_train_end": self._call_surely} if callback in own else {}),
            }
            for name, step in steps.items():
                hooks[name] = functools.partial(step, callback, getattr(callback, name))
            exits.enter_context(keras.replacing_hooks(callback, hooks))
        if course.is_restarted:
            self.recall_files()

    def follow_group(self) -> None:
        """Takes over or gives up the writing, if the group's first is no longer who it was."""
        if self.is_active and group().rank > 0:
            for callback in self._of_keras:  # which close their files
                callback.on_train_end({})
            self.is_active = False
            backups().wait()
        elif not self.is_active and group().rank == 0:
            self.is_active = True
            self.recall_files()
            for callback, size in zip(self._callbacks, self.file_sizes):
                self._take_over(callback, size)
            self.recall_best()

    def recall_files(self) -> None:
        if self._callbacks:
            self._files.recall()

    def finish(self) -> None:
        """All members call this at the end, with any that have come back only then."""
        # A stand-in's TensorBoard has files of its own, which would go with its working folder.
        boards = callbacks.of_kinds(self._keras, self._callbacks, ["TensorBoard"])
        for board in boards if group().rank > 0 else ():
            if saving.private_name_of(os.fspath(board.log_dir)):
                for path in Path(board.log_dir).rglob("events.out.*"):
                    self._files.note(str(path))
        if self._callbacks:
            self._files.exchange("the callbacks' files")

    def mark_appended_files(self) -> None:
        """Notes where this call's rows begin, and drops those of an earlier attempt."""
        logs = callbacks.of_kinds(self._keras, self._callbacks, ["CSVLogger"])
        appended = [each for each in logs if each.append]
        if not appended:
            return
        known = self._course.is_restarted and self._course.recall("sizes")
        sizes = [_size_of(each.filename) if each in appended else -1 for each in self._callbacks]
        self.file_sizes = known["sizes"] if known else sizes
        if self.is_active:
            self._course.remember("sizes", {"sizes": self.file_sizes})
            for callback, size in zip(self._callbacks, self.file_sizes):
                if size >= 0:
                    _shorten(callback.filename, size)

    def recall_best(self) -> None:
        """The best checkpoint may be from later than the backup, or than the last epoch's end."""
        for callback, best in zip(self._of_keras, self._course.recall("best").get("best", ())):
            if best is not None:
                callbacks.restore(callback, {"best": best})

    def _take_over(self, callback: Any, file_size: int) -> None:
        if file_size >= 0:
            _shorten(callback.filename, file_size)  # the later epochs are run again
            self._exits.enter_context(self._keras.appending(callback))
        state, own = callbacks.state_of(callback), self._own_states.get(id(callback))
        changes = own and encoding.decode(encoding.encode(own.in_call.capture(), copies=True))
        callback.set_model(callback.model)
        callback.on_train_begin({})
        callback.on_epoch_begin(self._epoch, {})
        callback.on_train_batch_begin(0, {})
        callbacks.restore(callback, state)
        if own and changes:
            own.in_call.restore(changes)

    def _call(self, callback: Any, hook: Hook, *arguments: Any, **keywords: Any) -> None:
        if self.is_active:
            # A checkpoint in mid-epoch is passed over if the group breaks meanwhile.
            with contextlib.suppress(native.GroupBroken), self._calling(callback):
                hook(*arguments, **keywords)

    @contextlib.contextmanager
    def _calling(self, callback: Any) -> Iterator[None]:
        """A checkpoint appears only if its writer is still in the group.

        A user's callback is never broken off so, since it would then do its other work twice.
        """
        check = native.raise_unless_intact if callback in self._of_keras else lambda: None
        before = self._best_values()
        with saving.watched(check, self._files.note):
            yield
        if (best := self._best_values()) != before:
            self._course.remember("best", {"best": best})

    def _best_values(self) -> list[Any]:
        return [getattr(each, "best", None) for each in self._of_keras]

    def _set_model(self, callback: Any, own: Callable[[Any], None], model: Any) -> None:
        if self.is_active:
            own(model)
        else:
            self._keras.package.callbacks.Callback.set_model(callback, model)

    def _begin_epoch(self, callback: Any, hook: Hook, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch
        self._call(callback, hook, epoch, logs)

    def _call_surely(self, callback: Any, hook: Hook, *arguments: Any, **keywords: Any) -> None:
        """If the writer is lost before all have heard that it has written, the next writes."""
        if self._course.has_ended:
            return
        name = f"a call of {type(callback).__name__}"
        before, own = callbacks.state_of(callback), self._own_states.get(id(callback))
        is_csv = isinstance(callback, self._keras.package.callbacks.CSVLogger)
        has_written = False

        def outcome() -> tuple[int, Any]:
            state = own.untold.capture() if own else callbacks.counters_of(callback)
            return _size_of(callback.filename) if is_csv else -1, state

        def write() -> Any:
            nonlocal has_written
            self.follow_group()
            if self.is_active and not has_written:
                native.raise_unless_intact()
                callbacks.restore(callback, before)
                with self._calling(callback):
                    hook(*arguments, **keywords)
                has_written = True
                # On a shared disk, another worker's copy would take the place of the open file.
                if is_csv and saving.private_name_of(os.fspath(callback.filename)):
                    self._files.note(os.fspath(callback.filename))
            self._files.exchange(name)
            return share(name, 0, outcome)

        self.file_sizes[self._callbacks.index(callback)], state = team().together(name, write)
        if not self.is_active:
            own.untold.restore(state) if own else callbacks.restore(callback, state)
        if own:
            own.untold.mark()


def _size_of(path: Any) -> int:
    name = os.fspath(path)
    return int(tf.io.gfile.stat(name).length) if tf.io.gfile.exists(name) else 0


def _shorten(path: Any, size: int) -> None:
    """A kill at any moment leaves the file whole."""
    name = os.fspath(path)
    if _size_of(name) <= size:
        return
    if "://" not in name:
        return os.truncate(name, size)
    with tf.io.gfile.GFile(name, "rb") as whole:
        kept = whole.read()[:size]
    with open_binary(name, "w", foreign_files.call_for(name)) as file:
        file.write(kept)
