"""Has the parts scored, alone or in the group. No worker waits for another's part.

A few times a second the workers commit what each has finished, and take further parts.
"""

from __future__ import annotations

import dataclasses
import json
import time
from collections.abc import Callable
from typing import Any

from treadle._errors import BadRequest, Error
from treadle._task import reporting
from treadle.distributed._core import agreement, arrays, resuming
from treadle.distributed._core.backups import State
from treadle.distributed._core.course import Course
from treadle.distributed._core.joining import group
from treadle.distributed._core.sharing import share
from treadle.distributed._core.team import Waiting, team
from treadle.distributed._scoring.folder import Marker, ScoreFolder
from treadle.distributed._scoring.ledger import Ledger, Standing
from treadle.distributed._scoring.scorer import Scorer, Source

NAME = "distributed.predict"
_SECONDS_IN_A_ROUND = 0.1
_SECONDS_FOR_THE_MARKER_TO_APPEAR = 5  # as on NFS
_SHARED_FOLDER = "give to= a folder that all workers share, such as one on HDFS or S3"

#: Tells the others this worker's standing. Returns everyone's, and this worker's place among them.
_Exchange = Callable[[Standing], tuple[list[Standing], int]]


def score_alone(folder: ScoreFolder, own: Marker, source: Source) -> int:
    """Returns the number of rows."""
    marker, ledger = folder.claim(own), Ledger(source.parts)
    try:
        _score(folder, marker, source, ledger, lambda standing: ([standing], 0))
    except BaseException:
        if not marker.job:
            folder.give_up(marker.id)
        raise
    folder.finish(marker, source.parts, ledger.rows)
    return ledger.rows


class GroupScoring:
    def __init__(self, folder: ScoreFolder, course: Course, of_model: Callable[[], State]) -> None:
        """`of_model` gives what a newcomer needs to score as the members do."""
        self._folder = folder
        self._course = course
        self._of_model = of_model
        self._digests = dict(agreement.digests_agreed)
        self._marker: Marker
        self._ledger: Ledger
        # The folder tells what has been done, so a backup needs only the call's identity.
        course.describe_with(dict, lambda: {"marker": self._marker.id, "digests": self._digests})

    def begin(self, own: Marker, parts: int) -> None:
        """For the workers that begin the call together."""
        claimed = _on_first(lambda: dataclasses.asdict(self._folder.claim(own)))
        self._marker, self._ledger = Marker(**claimed), Ledger(parts)
        problem = "" if self._sees(self._marker.id) else f"{self._folder.url} is another folder"
        try:
            agreement.require_none(NAME, problem and f"{problem} than the chief's", _SHARED_FOLDER)
        except BadRequest:
            _on_first(lambda: self._folder.give_up(own.id))
            raise
        if self._course.keeps_backups:
            self._course.back_up_now()
            self._course.begin()

    def join(self) -> State:
        """For a newcomer. Returns the members' state, which has "result" if they have finished."""
        notes = self._course.notes
        resuming.require_digests(self._digests, notes["digests"])
        if not self._sees(notes["marker"]):
            resuming.refuse(f"finds another folder at {self._folder.url}", _SHARED_FOLDER)
        state = self._course.join()
        if "result" not in state:
            self._marker, self._ledger = Marker(**state["marker"]), Ledger(state["parts"])
            self._ledger.restore(state["ledger"])
        return state

    def score(self, source: Source) -> int:
        """Returns the number of rows."""
        course, ledger, marker = self._course, self._ledger, self._marker

        def capture() -> State:
            own = {"marker": dataclasses.asdict(marker), "parts": source.parts}
            return {**self._of_model(), **own, "ledger": ledger.state()}

        def exchange(standing: Standing) -> tuple[list[Standing], int]:
            told: list[Any] = []

            def prepare() -> tuple[()]:
                own = json.dumps([[*each.items()] for each in standing]).encode()
                told[:] = arrays.gather_bytes(NAME, own), group().rank
                return ()

            course.commit(NAME, prepare, capture)
            pairs = map(json.loads, told[0])
            return [(dict(held), dict(finished)) for held, finished in pairs], told[1]

        _score(self._folder, marker, source, ledger, exchange)
        team().together(
            NAME, lambda: _on_first(lambda: self._folder.finish(marker, source.parts, ledger.rows))
        )
        return ledger.rows

    def _sees(self, marker_id: str) -> bool:
        deadline = time.monotonic() + _SECONDS_FOR_THE_MARKER_TO_APPEAR
        while not self._folder.is_marked(marker_id):
            if time.monotonic() > deadline:
                return False
            time.sleep(_SECONDS_IN_A_ROUND)
        return True


def _score(
    folder: ScoreFolder, marker: Marker, source: Source, ledger: Ledger, exchange: _Exchange
) -> None:
    last_rows = None
    with Scorer(folder, marker.id, source) as scorer:
        while True:
            own = scorer.standing()
            standings, rank = exchange(own)
            scorer.forget(own[1])
            scorer.add(ledger.deal(standings)[rank])
            rows = ledger.rows + sum(sum(held.values()) for held, _ in standings)
            if rows != last_rows:
                last_rows, waiting = rows, Waiting("the next rows to be read and scored")
            waiting.notice()
            reporting.progress.update(rows, {"percent_scored": ledger.percent})
            if ledger.is_complete:
                return
            scorer.wait(_SECONDS_IN_A_ROUND)


def _on_first(action: Callable[[], Any]) -> Any:
    """Every worker gets the result of the first worker's action, or its error."""

    def outcome() -> tuple[Any, tuple[str, str] | None]:
        try:
            return action(), None
        except BadRequest as error:
            return None, (error.message, error.hint)
        except (Error, OSError) as error:
            return None, (f"the scores cannot be written: {error}", "check the folder given as to=")

    result, problem = share(NAME, 0, outcome)
    if problem:
        raise BadRequest(*problem)
    return result
