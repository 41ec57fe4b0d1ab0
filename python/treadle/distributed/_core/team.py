"""Workers that take steps together while members come and go.

The protocol is src/team/member.h. This front runs the program's callbacks when the core asks.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from treadle._errors import Unreachable
from treadle._task.agent import agent
from treadle.distributed._core import native_team
from treadle.distributed._core.joining import group
from treadle.distributed._core.native import GroupBroken
from treadle.distributed._core.native_team import Action, Boundary, Message, call, tell
from treadle.distributed._core.sharing import share

_FIRST_NOTICE_SECONDS = 30.0


class JoiningPoint(NamedTuple):
    """Marks a commit before which newcomers may join, and members leave."""

    capture: Callable[[], Any]  # all that a newcomer needs to make that commit
    on_waiting: Callable[[], None] = lambda: None  # the commit is put off for lack of members


_NO_JOINING = JoiningPoint(dict)


class Team:
    def __init__(self) -> None:
        group()
        self._view = native_team.view()
        self.has_made_own_calls = False
        self._call = 0
        self._required_size = 0
        self._notes = ""

    @property
    def has_state(self) -> bool:
        """False for a newcomer, until it has been let in."""
        return bool(self._view.has_state)

    @property
    def survives(self) -> bool:
        """Whether a broken group is answered by regrouping, and not by an error."""
        return bool(self._view.survives)

    @property
    def wants_backup(self) -> bool:
        """Whether the last commit showed that some worker's agent has asked for a backup."""
        return bool(self._view.wants_backup)

    @property
    def call(self) -> int:
        """The number of the program's call of `fit` or the like. A newcomer joins only its own."""
        return self._call

    @call.setter
    def call(self, number: int) -> None:
        self._call = number
        tell(Message.SET_CALL, number)

    @property
    def required_size(self) -> int:
        """Where each worker has data of its own, how many workers a step needs."""
        return self._required_size

    @required_size.setter
    def required_size(self, size: int) -> None:
        self._required_size = size
        tell(Message.SET_REQUIRED_SIZE, size)

    def enter(self) -> None:
        """From now on the others can do without this worker, and a newcomer can replace it."""
        tell(Message.ENTER_TRAINING)

    def leave(self) -> None:
        tell(Message.LEAVE_TRAINING)

    def give_up_surviving(self) -> None:
        """The program does what a newcomer could not repeat, so a failure restarts all."""
        tell(Message.GIVE_UP_SURVIVING)

    def leave_notes(self, notes: str) -> None:
        """For newcomers, who read those of the group's first member."""
        if notes != self._notes:
            self._notes = notes
            call("leave_notes", notes.encode())

    def refuse(self) -> None:
        """This newcomer does not train what the others do, and they go on without it."""
        tell(Message.REFUSE)

    def notes_for_newcomers(self) -> dict[str, Any]:
        """What the first of the members has last left for newcomers."""
        return dict(json.loads(native_team.ask("notes") or "{}"))

    def commit(
        self, name: str, prepare: Callable[[], Any], joining_point: JoiningPoint | None = None
    ) -> Any:
        """The sum of the numbers that `prepare` returns, on all survivors or on none.

        `prepare` may make collective calls. It may be called again, and must then begin by undoing
        what it has done.
        """
        self._commit(
            name,
            Boundary.STEP if joining_point else Boundary.NONE,
            prepare,
            joining_point or _NO_JOINING,
        )
        return np.frombuffer(bytearray(ctypes.string_at(self._view.sums, 8 * self._view.count)))

    def together(self, name: str, action: Callable[[], Any]) -> Any:
        """The result of an action that is harmless to repeat."""
        results: list[Any] = []

        def prepare() -> Sequence[float]:
            results[:] = [action()]
            return ()

        self._commit(name, Boundary.NONE, prepare, _NO_JOINING)
        return results[0]

    def finish(
        self,
        name: str,
        capture: Callable[[], Any],
        on_waiting: Callable[[], None] = lambda: None,
        action: Callable[[], None] = lambda: None,
    ) -> None:
        """Returns once everyone who must run the rest of the program is in the group.

        They have then run `action` together, which is harmless to repeat.
        """

        def prepare() -> Sequence[float]:
            action()
            return ()

        self._commit(name, Boundary.CALL, prepare, JoiningPoint(capture, on_waiting))

    def ask_to_join(self, is_too_late: Callable[[], bool]) -> Any:
        """Waits to be let in, and returns the members' state; or None, if it is too late."""

        def withdraw_if_too_late() -> None:
            if is_too_late():
                tell(Message.WITHDRAW)

        tell(Message.ASK_TO_JOIN)
        return self._serve(b"", tuple, _NO_JOINING, withdraw_if_too_late)

    def back_up(self, save: Callable[[], None]) -> None:
        """Call this once `wants_backup`. An agent holds its task's SIGTERM back until it ends."""
        tell(Message.BEGIN_BACKUP)
        self.together("a backup", save)
        tell(Message.END_BACKUP)

    def require_all(self) -> None:
        """For a step that cannot wait for a newcomer. The error has all workers restarted."""
        if group().size < self._required_size:
            self.leave()
            raise GroupBroken("the group of workers is broken: a worker's shard is missing")

    def _commit(
        self, name: str, boundary: Boundary, prepare: Callable[[], Any], joining_point: JoiningPoint
    ) -> None:
        tell(Message.COMMIT, boundary)
        self._serve(name.encode(), prepare, joining_point)

    def _serve(
        self,
        name: bytes,
        prepare: Callable[[], Any],
        joining_point: JoiningPoint,
        while_waiting: Callable[[], None] = lambda: None,
    ) -> Any:
        """Does what the core asks until the request is met. Returns the state that was passed."""
        state, waiting = None, None
        answer: tuple[Any, ...] = ("run",)  # the function of the core that goes on, and its data
        try:
            while True:
                call(answer[0], name, *answer[1:])
                action, answer = self._view.action, ("run",)
                if action == Action.DONE:
                    return state
                try:
                    if action == Action.PREPARE:
                        numbers = np.asarray(prepare(), np.float64)
                        answer, waiting = ("prepared", numbers.tobytes(), numbers.size), None
                    elif action == Action.PASS_STATE:
                        leader, is_new = self._view.leader, not self.has_state
                        state = share("regrouping", leader, joining_point.capture, is_new)
                        tell(Message.STATE_PASSED)
                    elif action == Action.ANNOUNCE_WAIT:
                        joining_point.on_waiting()
                        tell(Message.WAIT_ANNOUNCED)
                    else:
                        while_waiting()
                        waiting = _explain_wait(waiting) if action == Action.WAIT else None
                except GroupBroken:
                    if self.has_state and not self.survives:
                        raise
                    answer = ("broke",)
        except BaseException:
            call("cancel")
            raise


class Waiting:
    """Says in the log what a long wait is for, less and less often."""

    def __init__(self, purpose: str) -> None:
        self.purpose = purpose
        self._began = time.monotonic()
        self._next = _FIRST_NOTICE_SECONDS

    def notice(self) -> None:
        if time.monotonic() - self._began > self._next:
            print(f"treadle: waited {self._next:.0f}s for {self.purpose}", file=sys.stderr)
            self._next *= 2


def _explain_wait(waiting: Waiting | None) -> Waiting:
    purpose = native_team.ask("waits_for")
    if waiting is None or waiting.purpose != purpose:
        return Waiting(purpose)
    waiting.notice()
    return waiting


def team() -> Team:
    return _team_of(os.environ.get("TF_CONFIG"))


def is_newcomer() -> bool:
    """Whether this worker is still on its way to the others. Asking joins no group."""
    if _team_of.cache_info().currsize:
        return not team().has_state
    with contextlib.suppress(Unreachable):  # a process out of its agent's reach joins no group
        return bool(agent.job_settings().get("is_newcomer"))
    return False


@functools.lru_cache(maxsize=1)
def _team_of(cluster: str | None) -> Team:
    """Spark runs one job after another in a process."""
    return Team()
