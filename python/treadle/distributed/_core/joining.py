"""Says who is in the group, and joins it at the first call."""

from __future__ import annotations

import os
import threading
from typing import NamedTuple

from treadle._errors import BadRequest
from treadle._task.agent import agent
from treadle.distributed._core import native, native_team
from treadle.distributed._core.discovery import current_task


class Group(NamedTuple):
    names: list[str]  # by rank, the chief first
    rank: int
    number: int  # see kRoundsInAGeneration in src/team/member.h

    @property
    def size(self) -> int:
        return len(self.names)


class _Known(NamedTuple):
    cluster: str | None  # TF_CONFIG, as Spark runs one job after another in a process
    groups_formed: int
    group: Group


_joining = threading.Lock()
_known: _Known | None = None


def group() -> Group:
    """Outside a cluster, and for a newcomer that has not been let in, this process alone."""
    global _known
    cluster, known = os.environ.get("TF_CONFIG"), _known
    if known and known[:2] == (cluster, native_team.view().groups_formed):
        return known.group
    with _joining:
        if _known is None or _known.cluster != cluster:
            _known = None
            _join_first()
        groups_formed = native_team.view().groups_formed
        _known = _Known(cluster, groups_formed, Group(*native_team.ask("group")))
        return _known.group


def _join_first() -> None:
    task = current_task()
    if task.num_ps:
        raise BadRequest(
            "the job has a ps, and treadle.distributed's fit and all_reduce work without one",
            "remove the ps task; to train on parameter servers, use ParameterServerStrategy",
        )
    if not task._trains():
        raise BadRequest(
            f"{task.type}:{task.index} is not in the group, which is the chief and the workers",
            "let it call evaluate_continuously instead, if TaskSpec().is_evaluator()",
        )
    trainers = [(f"{each.job}:{each.task}", each.address) for each in task._trainers or [task._own]]
    native_team.open_member(f"{task._own.job}:{task._own.task}", trainers, _settings())
    try:
        native_team.call("run", b"")
        while native_team.view().action != native_team.Action.DONE:
            native_team.call("run", b"")
    finally:
        native_team.call("cancel")


def _settings() -> native.Settings:
    if told := agent.job_settings():
        return native.Settings(*(told[name] for name in native.Settings._fields))
    return native.Settings(os.environ.get("TREADLE_GROUP_KEY", ""))
