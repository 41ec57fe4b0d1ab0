"""A monitored session that is wired to its task's cluster."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from treadle._task.task_exit import SetupError
from treadle.distributed._core.task import TaskSpecDef
from treadle.distributed._core.time_limit import is_all_reduce
from treadle.distributed._sessions.hooks import ReportHook, WaitForChief

v1 = tf.compat.v1
_DEFAULT: Any = object()


def DistributedSession(
    task_spec: TaskSpecDef | None = None,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    scaffold: Any = None,
    hooks: Iterable[Any] | None = None,
    chief_only_hooks: Iterable[Any] | None = None,
    save_checkpoint_secs: float | None = _DEFAULT,
    save_summaries_steps: int | None = _DEFAULT,
    save_summaries_secs: float | None = _DEFAULT,
    config: Any = None,
    stop_grace_period_secs: float = 120,
    log_step_count_steps: int | None = 100,
    **options: Any,
) -> Any:
    """A MonitoredTrainingSession for this task, or for a lone chief if `task_spec` is None.

    The arguments are that function's, with its defaults. The session has device filters, and
    reports its progress. On a ps this call never returns.
    """
    spec = task_spec or TaskSpecDef()
    if not spec.is_evaluator() and spec.num_workers > 1 and not spec.num_ps:
        _require_exchange(spec.num_workers)
    target = spec.target() or ""
    folder = None if checkpoint_dir is None else os.fspath(checkpoint_dir)
    config = _with_filters(config, spec)
    hooks = list(hooks or ())
    if not spec.is_evaluator() and not any(isinstance(hook, ReportHook) for hook in hooks):
        hooks.append(ReportHook())

    if not spec.is_master():
        if spec.is_evaluator() or not spec.num_ps:
            # No chief can reach these variables, so this task sets them up, and saves nothing.
            creator = v1.train.ChiefSessionCreator(scaffold, target, config, folder)
            return v1.train.MonitoredSession(creator, hooks, stop_grace_period_secs)
        hooks.append(WaitForChief(target, config))

    periods = {
        "save_checkpoint_secs": save_checkpoint_secs,
        "save_summaries_steps": save_summaries_steps,
        "save_summaries_secs": save_summaries_secs,
    }
    return v1.train.MonitoredTrainingSession(
        master=target,
        is_chief=spec.is_master(),
        checkpoint_dir=folder,
        scaffold=scaffold,
        hooks=hooks,
        chief_only_hooks=list(chief_only_hooks or ()),
        config=config,
        stop_grace_period_secs=stop_grace_period_secs,
        log_step_count_steps=log_step_count_steps,
        **{name: period for name, period in periods.items() if period is not _DEFAULT},
        **options,
    )


def _require_exchange(workers: int) -> None:
    """Without a ps each worker has variables of its own, which only collective ops keep alike."""
    kinds = (op.type.lower() for op in v1.get_default_graph().get_operations())
    if is_all_reduce(tf.distribute.get_strategy()) or any(
        "allreduce" in kind or kind.startswith("collective") for kind in kinds
    ):
        return
    raise SetupError(
        f"the session's {workers} workers would each train a model of their own: there is no ps",
        "add a ps task, or run one worker",
    )


def _with_filters(config: Any, spec: TaskSpecDef) -> Any:
    filtered = v1.ConfigProto()
    if config is not None:
        filtered.CopyFrom(config)
    if not filtered.device_filters:
        filtered.device_filters.extend(spec.device_filters())
    return filtered
