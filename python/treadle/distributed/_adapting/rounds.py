"""The workers tally the parts between them, while members come and go.

Each keeps its own tally until no part is left. So a lost worker costs only the parts that it had
read, which the others then find to be nobody's, and a newcomer begins with nothing.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence

from treadle._errors import BadRequest
from treadle.distributed._adapting.parts import Description, Parts
from treadle.distributed._adapting.tally import Tally
from treadle.distributed._core import agreement, arrays
from treadle.distributed._core.backups import State
from treadle.distributed._core.course import Course, calling
from treadle.distributed._core.identity import Identity
from treadle.distributed._core.joining import group
from treadle.distributed._core.sharing import share
from treadle.distributed._core.team import team

NAME = "distributed.adapt"
# Between rounds, members join and leave, and the parts that are left are dealt anew.
_SECONDS_IN_A_ROUND = 2.0


def tally_alone(parts: Parts, tallies: Sequence[Tally]) -> list[State]:
    for number in range(parts.count):
        _read(parts, number, tallies)
    return _results_of(tallies)


def tally_together(
    parts: Parts, make_tallies: Callable[[], list[Tally]], settings: dict[str, str]
) -> list[State]:
    """Each tally's result. `settings` describe the layer."""
    with calling():
        described = parts.describe()
        _require_same_call(parts, settings)
        identity = Identity(
            "adapt",
            settings | {f"its data's {key}": each for key, each in described.facts.items()},
            {f"its data's {key}": each for key, each in described.circumstances.items()},
            described.files,
        )
        course = Course(NAME, identity)
        if not course.has_ended:
            _require_same_data(parts, described)
        reading = _Reading(parts, described.order, make_tallies)
        state = (course.join() if course.notes else course.state) or {}
        course.finish_restoring(takes_random_state=False)
        course.describe_with(dict, dict)
        course.begin()
        team().required_size = 0 if parts.shard is None else parts.count
        try:
            results: list[State] = state.get("result") or reading.run(course)
        except BadRequest:
            course.leave()
            raise
        finally:
            team().required_size = 0
        course.finish(lambda: {"result": results}, last_weights=None)
        return results


def _require_same_call(parts: Parts, settings: dict[str, str]) -> None:
    is_sharded = parts.shard is not None
    agreement.require_same(NAME, "", settings | {"whether its data is sharded": str(is_sharded)})
    if is_sharded:
        agreement.require_fixed_size()


def _require_same_data(parts: Parts, described: Description) -> None:
    if parts.shard is not None or group().size == 1:
        return
    signs = agreement.gather_numbers(NAME, *parts.signs(described))
    if not any(each[0] and (each == each[0]).all() for each in signs):
        other = group().names[(signs[0] != signs[0][0]).argmax()]
        raise BadRequest(
            f"the workers differ in {NAME}: {other} has other data than {group().names[0]}",
            agreement.SAME_DATA,
        )


class _Reading:
    def __init__(self, parts: Parts, order: str, make_tallies: Callable[[], list[Tally]]) -> None:
        self._parts = parts
        self._order = order
        self._make_tallies = make_tallies
        self._tallies = make_tallies()
        self._done: list[int] = []
        self._problem: list[str] = []
        self._results: list[State] = []

    def run(self, course: Course) -> list[State]:
        course.after_step()  # which tells newcomers of the call, even before its first round
        while not course.commit(NAME, self._take_round)[0]:
            pass
        return self._results

    def _take_round(self) -> list[bool]:
        """Whether it was the last."""
        team().require_all()
        own = json.dumps([self._order, self._parts.count, self._done, self._problem]).encode()
        orders, counts, done, problems = zip(*map(json.loads, arrays.gather_bytes(NAME, own)))
        if problem := next(filter(None, problems), None):
            raise BadRequest(*problem)
        # A worker that has the rows in another order, or has found more files, reads nothing.
        furthest = max(range(len(done)), key=lambda rank: len(done[rank]))
        readers = [rank for rank, order in enumerate(orders) if order == orders[furthest]]
        left = sorted({*range(counts[furthest])}.difference(*(done[rank] for rank in readers)))
        if not left:
            self._results = self._add_up([rank for rank in readers if done[rank]])
        elif self._parts.shard is not None:
            self._read_some([number for number in left if number == self._parts.shard])
        elif group().rank in readers:
            self._read_some(left[readers.index(group().rank) :: len(readers)])
        return [not left]

    def _read_some(self, numbers: list[int]) -> None:
        deadline = time.monotonic() + _SECONDS_IN_A_ROUND
        try:
            for number in numbers:
                _read(self._parts, number, self._tallies)
                self._done.append(number)
                if time.monotonic() > deadline:
                    return
        except BadRequest as error:  # whoever took the part over would only meet it again
            self._problem = [error.message, error.hint]

    def _add_up(self, ranks: list[int]) -> list[State]:
        totals = self._make_tallies()
        for rank in ranks:
            for total, state in zip(totals, share(NAME, rank, self._states)):
                if state:
                    total.merge(state)
        return _results_of(totals)

    def _states(self) -> list[State]:
        return [{} if tally.is_empty() else tally.state() for tally in self._tallies]


def _read(parts: Parts, number: int, tallies: Sequence[Tally]) -> None:
    for batch in parts.read(number):
        for tally, feature in zip(tallies, batch):
            tally.add(feature)
    for tally in tallies:
        tally.end_part()


def _results_of(tallies: Sequence[Tally]) -> list[State]:
    if any(tally.is_empty() for tally in tallies):
        raise BadRequest(f"the data of {NAME} has no values", "check its source and its filters")
    return [tally.result() for tally in tallies]
