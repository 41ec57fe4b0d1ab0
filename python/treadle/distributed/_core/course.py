"""What one call of `fit` or the like keeps in backups, and leaves for newcomers."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from treadle._errors import BadRequest
from treadle.distributed._core import call_site, encoding
from treadle.distributed._core.backup_files import Entry
from treadle.distributed._core.backups import About, State, backups
from treadle.distributed._core.calls import note_own_call
from treadle.distributed._core.identity import Identity
from treadle.distributed._core.joining import group
from treadle.distributed._core.report import Pace
from treadle.distributed._core.resuming import Found, calls
from treadle.distributed._core.team import JoiningPoint, team

_GENERATORS: list[tuple[Callable[[], Any], Callable[[Any], None]]] = [
    (random.getstate, random.setstate),
    (np.random.get_state, np.random.set_state),
]
# For each call that has not ended, a test of whether the program is still inside it.
_calls_under_way: list[Callable[[], bool]] = []


@contextlib.contextmanager
def calling(is_inside: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """Surrounds a call. A newcomer could not repeat one that is made inside another."""
    _calls_under_way[:] = [each for each in _calls_under_way if each()]
    if _calls_under_way:
        note_own_call()
    elif team().survives:  # the program has broken out of a loop of steps
        team().leave()
    _calls_under_way.append(is_inside)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            _calls_under_way.remove(is_inside)


class Course:
    """A call that is made inside another has the number 0, and no record."""

    def __init__(self, name: str, own: Identity) -> None:
        self._name = name
        self._first_random = [encoding.digest(get_state()) for get_state, _ in _GENERATORS]
        own.facts |= call_site.loop_variables()
        is_nested = len(_calls_under_way) > 1
        found = Found(0, own.of_group(name)) if is_nested else calls().find(name, own)
        self._number = found.number
        self._previous = calls().previous
        #: The identity with which the call first began, in whichever attempt.
        self.identity = found.identity
        #: The state that this worker is to take on. It has "result" if the call has ended.
        self.state = found.state
        #: For a newcomer to a call that goes on, what the members have left for it.
        self.notes = found.notes or {}
        self.is_restarted = bool(self._number) and calls().is_restarted
        self.keeps_backups = bool(self._number)
        self.steps = 0
        self._is_stored = self.has_ended and found.is_stored
        self._notes_pace = Pace()
        self._recalled: set[str] = set()
        if self._number:
            team().call = calls().previous = self._number

    @property
    def has_ended(self) -> bool:
        return self.state is not None and "result" in self.state

    def begin_anew(self, first_weights: str) -> None:
        """The members repeat a call whose record does not serve them. Its ending replaces that."""
        self.state, self._is_stored = None, False
        self.identity.first_weights = first_weights

    def describe_with(
        self, capture: Callable[[], State], notes: Callable[[], dict[str, Any]]
    ) -> None:
        """Gives a training's course its sources. `capture` returns all that the next step needs."""
        self._capture, self._own_notes = capture, notes
        self.joining_point = JoiningPoint(lambda: self._with_own(capture()), self.back_up_now)

    def begin(self) -> None:
        """From here on, the others can do without this worker."""
        if not self._number:
            return
        if team().has_state:
            team().enter()
        backups().restart_clock()

    def leave(self) -> None:
        """Undoes `begin`, but not that of a call which this one is made inside."""
        if self._number:
            team().leave()

    def join(self) -> State:
        """For a newcomer: waits to be let in, and returns the others' state or their result."""

        def is_too_late() -> bool:
            notes = team().notes_for_newcomers()
            return bool(notes) and (notes["number"] != self._number or "identity" not in notes)

        self.state = team().ask_to_join(is_too_late) or calls().await_ending(self._number)
        return self.state

    def news(self) -> dict[str, Any]:
        """The members' latest notes, if they are of this call."""
        notes = team().notes_for_newcomers()
        return notes if notes.get("number") == self._number else {}

    def finish_restoring(self, takes_random_state: bool = True) -> None:
        """Call this once the worker has taken on `state`. It frees that copy."""
        state, self.state = self.state or {}, None
        self.steps = state.get("steps", 0)
        saved = state.get("random", ()) if takes_random_state else ()
        for (_, set_state), own_first, (first, now) in zip(_GENERATORS, self._first_random, saved):
            if first == own_first:  # a worker that was seeded otherwise keeps its own numbers
                set_state(now)

    def go_back_to_start_of_epoch(self) -> None:
        self.state = calls().start_of_epoch(self._name, self._number)
        if self.state is None:
            raise BadRequest(
                "the data comes in another order than before the restart, and there is no backup "
                "from an epoch's start",
                "seed what shuffles the data (keras.utils.set_random_seed), and start a new job",
            )

    def before_step(self, begins_epoch: bool = False) -> None:
        """`begins_epoch` asks for backups that serve even if the data's order is lost."""
        if begins_epoch and backups().is_due("epoch"):
            self._back_up("epoch")
        if team().wants_backup:
            team().back_up(self._back_up_on_warning)
        elif backups().is_due("state"):
            self._back_up("state")

    def after_step(self) -> None:
        self.steps += 1
        if self._notes_pace.is_due() or group().rank > 0:
            self._leave_notes()

    def commit(
        self, name: str, prepare: Callable[[], Any], capture: Callable[[], State] | None = None
    ) -> Any:
        """`Team.commit` as a step. `capture` is for newcomers, if they need more than a backup."""
        if not self._number:  # the outer call makes the backups, and its newcomers cannot join here
            return team().commit(name, prepare)
        self.before_step()
        point = self.joining_point._replace(capture=capture) if capture else self.joining_point
        sums = team().commit(name, prepare, point)
        self.after_step()
        return sums

    def back_up_now(self) -> None:
        self._leave_notes()
        self._back_up("state")
        backups().wait()

    def finish(
        self,
        capture: Callable[[], State],
        last_weights: str | None,
        action: Callable[[], None] = lambda: None,
    ) -> None:
        """After a training's last step. `capture` gives its "result" and last state.

        `last_weights` is None for a call that changes none. For `action`, see `Team.finish`.
        """
        if last_weights is not None:
            calls().last_weights = last_weights
        if not team().has_state:
            return
        backups().wait()
        name = f"the end of {self._name}"
        team().finish(name, lambda: self._with_own(capture()), self._leave_notes, action)
        self.leave()
        self.record_ending(capture, last_weights or "")

    def record_ending(self, capture: Callable[[], State], last_weights: str = "") -> None:
        if not self._number or not team().has_state:
            return
        if group().rank > 0:
            return team().leave_notes("")
        team().leave_notes(json.dumps({"number": self._number, "previous": self._previous}))
        if self.keeps_backups and not self._is_stored:
            backups().save(
                "state",
                self._about() | {"has_ended": True, "last_weights": last_weights, "steps": 1 << 62},
                lambda: self._with_own(capture()),
                needs_group=False,
                then=lambda: backups().keep_only_result(self._previous),
            )

    def remember(self, kind: str, facts: State) -> None:
        """Stores a few facts at once, which must not wait for the next backup."""
        if self._number:
            backups().save_small(kind, self._about(), facts)

    def recall(self, kind: str) -> State:
        return next(backups().states(self._number, [kind]), ({}, {}))[1]

    def recall_news(self, prefix: str) -> Iterator[State]:
        """The facts of each kind that begins so, unless they are those that it has given before."""
        newest = {each.kind: each for each in reversed(self._entries())}
        for kind, entry in newest.items():
            if kind.startswith(prefix) and entry.name not in self._recalled:
                self._recalled.add(entry.name)
                yield from filter(None, [self.recall(kind)])

    def _entries(self) -> list[Entry]:
        return [each for each in backups().entries() if each.call == self._number]

    def _about(self) -> About:
        return {"number": self._number, "identity": self.identity.fields(), "steps": self.steps}

    def _with_own(self, state: State) -> State:
        now = [get_state() for get_state, _ in _GENERATORS]
        return {**state, "steps": self.steps, "random": [*zip(self._first_random, now)]}

    def _leave_notes(self) -> None:
        if group().rank > 0 or not team().survives:
            return team().leave_notes("")
        # A newcomer takes the members' weights and files, so its own do not matter.
        identity = dataclasses.replace(self.identity, files=[], continues=False)
        own = {"number": self._number, "previous": self._previous, "identity": identity.fields()}
        team().leave_notes(json.dumps(self._own_notes() | own))

    def _back_up(self, kind: str) -> None:
        if self.keeps_backups and group().rank == 0:
            backups().save(kind, self._about(), self.joining_point.capture, needs_group=True)

    def _back_up_on_warning(self) -> None:
        self._back_up("state")
        backups().wait()
        if self.keeps_backups and group().rank == 0:
            said = f"{self.identity.kind} has backed up at step {self.steps}"
            print(f"treadle: {said}, as a worker may be stopped", file=sys.stderr)
