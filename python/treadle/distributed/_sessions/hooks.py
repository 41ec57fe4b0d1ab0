"""Hooks for monitored sessions and Estimators."""

from __future__ import annotations

import os
import time
from typing import Any

import tensorflow as tf

from treadle._task import reporting
from treadle.distributed._core.report import Pace
from treadle.distributed._core.time_limit import SharedClock, is_all_reduce, mean_over_workers
from treadle.distributed._evaluation.checkpoints import resolve_checkpoint

v1 = tf.compat.v1
Hook: Any = v1.train.SessionRunHook


class StopAtTimeHook(Hook):
    """Stops training after `time_running` seconds; under all-reduce, at the same step for all."""

    def __init__(self, time_running: float) -> None:
        self._clock = SharedClock(time_running)
        self._mean_elapsed = None

    def begin(self) -> None:
        self._clock.restart()
        self._mean_elapsed = None
        strategy = tf.distribute.get_strategy()
        if is_all_reduce(strategy):
            self._elapsed = v1.placeholder(tf.float32, [])
            self._mean_elapsed = mean_over_workers(strategy, self._elapsed)

    def before_run(self, run_context: Any) -> Any:
        if self._mean_elapsed is None or not self._clock.step_needs_vote():
            return None
        return v1.train.SessionRunArgs(self._mean_elapsed, {self._elapsed: self._clock.elapsed()})

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if self._mean_elapsed is None:
            self._clock.settle(self._clock.elapsed())
        elif run_values.results is not None:
            self._clock.settle(float(run_values.results))
        if self._clock.is_up:
            run_context.request_stop()


class LoadCheckpoint(Hook):
    """Restores `checkpoint`, or the newest in a folder, once: when the first session is ready.

    With shared variables it belongs in chief_only_hooks, or each worker would rewind the others.
    """

    def __init__(self, saver: Any, checkpoint: str | os.PathLike[str]) -> None:
        self._saver = saver
        self._checkpoint = checkpoint
        self._loaded = False

    def after_create_session(self, session: Any, coord: Any) -> None:
        if not self._loaded:
            self._saver.restore(session, resolve_checkpoint(self._checkpoint))
            self._loaded = True


class ReportHook(Hook):
    """Reports the global step and the given tensors, by name, and an Estimator's loss."""

    def __init__(self, **metrics: Any) -> None:
        self._metrics = metrics
        self._pace = Pace()

    def begin(self) -> None:
        self._step = v1.train.get_global_step()
        self._local_steps = 0
        self._losses = v1.get_collection(v1.GraphKeys.LOSSES)
        self._train_ops = v1.get_collection(v1.GraphKeys.TRAIN_OP)
        self._unreported: dict[str, Any] = {}

    def before_run(self, run_context: Any) -> Any:
        """The loss is fetched at every step of training, since the job is judged by the last."""
        self._is_due = self._pace.is_due()
        fetches = {id(each) for each in tf.nest.flatten(run_context.original_args.fetches)}
        trains = any(id(op) in fetches for op in self._train_ops)
        metrics = {
            name: tensor
            for name, tensor in self._metrics.items()
            if self._is_due or (name == "loss" and (trains or id(tensor) in fetches))
        }
        # Fetching a loss that the step does not compute would eat a batch, or miss a feed.
        for loss in self._losses:
            if id(loss) in fetches and "loss" not in self._metrics:
                metrics.setdefault("loss", loss)
        return v1.train.SessionRunArgs(metrics)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self._local_steps += 1
        self._unreported = run_values.results or self._unreported
        if self._is_due:
            self._report(run_context.session)

    def end(self, session: Any) -> None:
        self._report(session)

    def _report(self, session: Any) -> None:
        metrics, self._unreported = self._unreported, {}
        step = self._local_steps if self._step is None else int(session.run(self._step))
        reporting.progress.update(step, reporting.scalars(metrics))


class WaitForChief(Hook):
    """Lets a worker start as soon as the variables are ready. TensorFlow looks every 30 seconds."""

    _PATIENCE = 120  # seconds; then TensorFlow's own wait, which has a deadline, takes over

    def __init__(self, target: str, config: Any) -> None:
        self._target = target
        self._config = config

    def begin(self) -> None:
        shared = [v for v in v1.global_variables() if "/job:worker" not in v.device]
        uninitialised = v1.report_uninitialized_variables(shared)
        deadline = time.monotonic() + self._PATIENCE
        try:
            with v1.Session(self._target, config=self._config) as session:
                while session.run(uninitialised).size and time.monotonic() < deadline:
                    time.sleep(0.2)
        except tf.errors.OpError:
            pass  # The real session recovers from it, or raises it.


class StopWithTraining(Hook):
    """Stops a worker once the chief has finished, after which nobody would save its steps."""

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if reporting.training_is_over():
            run_context.request_stop()
