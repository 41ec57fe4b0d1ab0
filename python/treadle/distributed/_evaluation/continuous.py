"""Continuous evaluation: follows a model's checkpoints until training is over."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from treadle._errors import BadRequest
from treadle._task import reporting
from treadle.distributed._core.discovery import current_task
from treadle.distributed._evaluation import checkpoints
from treadle.distributed._evaluation.checkpoints import KERAS_SUFFIXES, Checkpoint
from treadle.distributed._evaluation.record import Evaluation, EvaluationRecord
from treadle.distributed._evaluation.subjects import Subject, subject_of

# In seconds.
_BETWEEN_LOOKS = 1.0  # at the model's folder, which may be remote
_BETWEEN_GLANCES = 0.05  # at the local file that says that training is over
_TIMEOUT_WITHOUT_TREADLE = 1800.0  # three of TensorFlow's default checkpoint intervals
_TIME_TO_WRITE_A_FILE = 120.0


def evaluate_continuously(
    model: Any,
    data: Any = None,
    *,
    model_dir: str | os.PathLike[str] | None = None,
    every: bool = False,
    steps: int | None = None,
    name: str | None = None,
    last_step: int | None = None,
    timeout: float | None = None,
) -> list[Evaluation]:
    """Evaluates the newest checkpoint whenever there is a new one, or with `every`, each one.

    `model` and `data` are one of:
      an Estimator, and an EvalSpec or an input_fn;
      a compiled Keras model, and a dataset, (x, y), or a function that returns either;
      a tf.train.Checkpoint, and a function that returns metrics once it is restored;
      a function from a checkpoint's path to metrics, alone.

    No checkpoint is evaluated twice, even after a restart, and the last always is. It returns this
    job's evaluations when training is over, at `last_step`, or after `timeout` seconds with no
    new checkpoint. On the chief, or outside a cluster, it waits only if given one of those two.
    """
    subject = subject_of(model, data, steps, name)
    folder = model_dir or subject.model_dir or os.environ.get("TREADLE_MODEL_DIR")
    if not folder:
        raise BadRequest("there is no folder to look for checkpoints in", "pass model_dir")
    ending = _Ending(last_step, timeout)
    evaluator = _Evaluator(subject, os.fspath(folder), every)
    not_before = time.monotonic() + (0 if every else subject.first_delay)
    try:
        while True:
            # `over` is read before `newest`, or a checkpoint written in between would be missed.
            over = ending.training_is_over()
            newest = checkpoints.newest(os.fspath(folder))
            now = time.monotonic()
            if over or ending.ends_with(newest):
                if evaluator.conclude(newest):
                    ending.report_if_early(newest)
                    return evaluator.record.of_this_job()
            elif newest and now >= not_before and evaluator.catch_up(newest) and not every:
                not_before = now + subject.interval
            ending.pause()
    finally:
        evaluator.close()


class _Ending:
    """Knows when there will be no more checkpoints."""

    def __init__(self, last_step: int | None, timeout: float | None) -> None:
        task = current_task()
        # A chief with no other end does not wait for training to finish: it would wait for itself.
        self._is_over = task.is_master() and last_step is None and timeout is None
        told = "TREADLE_DONE_FILE" in os.environ and not task.is_master()
        if told and os.environ.get("TREADLE_ROLE") == "worker":
            reporting.send("role", role="evaluator", deadline="evaluator")
        self._is_told = told
        default = math.inf if told else _TIMEOUT_WITHOUT_TREADLE
        self._timeout = default if timeout is None else timeout
        self._last_step = math.inf if last_step is None else last_step
        self._newest: Checkpoint | None = None
        self._newest_since = time.monotonic()

    def training_is_over(self) -> bool:
        return self._is_over or reporting.training_is_over()

    def ends_with(self, newest: Checkpoint | None) -> bool:
        if newest != self._newest:
            self._newest, self._newest_since = newest, time.monotonic()
        return self._is_last(newest) or time.monotonic() - self._newest_since >= self._timeout

    def _is_last(self, newest: Checkpoint | None) -> bool:
        return newest is not None and newest.step is not None and newest.step >= self._last_step

    def report_if_early(self, newest: Checkpoint | None) -> None:
        if self._is_told and not self.training_is_over() and not self._is_last(newest):
            reporting.send("gave_up")
            reporting.warn(
                f"evaluate_continuously gave up after its timeout of {self._timeout:g} s, while "
                "training went on, so the final model may not be evaluated"
            )

    def pause(self) -> None:
        deadline = time.monotonic() + min(_BETWEEN_LOOKS, self._timeout)
        time.sleep(_BETWEEN_GLANCES)
        while time.monotonic() < deadline and not self.training_is_over():
            time.sleep(_BETWEEN_GLANCES)


class _Evaluator:
    def __init__(self, subject: Subject, model_dir: str, every: bool) -> None:
        self._subject = subject
        self._model_dir = model_dir
        self._every = every
        self._folder = os.path.join(model_dir, f"eval_{subject.name}" if subject.name else "eval")
        self._writer: Any = None
        self._unreadable_since: dict[Checkpoint, float] = {}
        self.record = EvaluationRecord(self._folder)
        # An earlier attempt may have died between recording an evaluation and sending it.
        for evaluation in self.record.of_this_job()[-1:]:
            _send(evaluation)

    def catch_up(self, newest: Checkpoint) -> bool:
        """Whether there was anything to evaluate."""
        before = len(self.record)
        self._evaluate_older(newest)
        if not self.record.find(newest, by_this_job=False):
            self._evaluate(newest, final=False)
        return len(self.record) > before

    def conclude(self, last: Checkpoint | None) -> bool:
        """False if `last` is not the last after all, or is still being written."""
        if last is None:
            reporting.warn(f"nothing was evaluated: there is no checkpoint in {self._model_dir}")
            return True
        self._evaluate_older(last)
        entry = self.record.find(last, by_this_job=True)
        if entry is None:
            return self._evaluate(last, final=True)
        if not entry.final:
            self._subject.finish(entry.evaluation)
            entry.final = True
            self.record.save()
        return True

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _evaluate_older(self, newest: Checkpoint) -> None:
        if self._every:
            for checkpoint in checkpoints.older_than(newest, self.record.names()):
                self._evaluate(checkpoint, final=False)

    def _evaluate(self, checkpoint: Checkpoint, final: bool) -> bool:
        try:
            if not self._load(checkpoint):
                return False
            results = self._subject.measure(checkpoint.path)
            if not isinstance(results, Mapping):
                raise BadRequest(
                    f"the evaluation returned {results!r}",
                    'return metrics by name, such as {"accuracy": 0.9}',
                )
            self._subject.export(checkpoint.path, results, final)
        except Exception:
            if checkpoint.is_intact():
                raise
            if self._every:
                reporting.warn(
                    f"{checkpoint.path} was gone before its evaluation; keep more checkpoints"
                )
            return False
        self._record(checkpoint, reporting.scalars(results), final)
        return True

    def _load(self, checkpoint: Checkpoint) -> bool:
        try:
            self._subject.load(checkpoint.path)
        except Exception:
            # Keras writes its files in place, so the checkpoint may be half written.
            since = self._unreadable_since.setdefault(checkpoint, time.monotonic())
            may_grow = checkpoint.path.endswith(KERAS_SUFFIXES) and not (
                reporting.training_is_over() or current_task().is_master()
            )
            if may_grow and time.monotonic() - since < _TIME_TO_WRITE_A_FILE:
                return False
            raise
        return True

    def _record(self, checkpoint: Checkpoint, metrics: dict[str, float], final: bool) -> None:
        named_step = len(self.record) + 1 if checkpoint.step is None else checkpoint.step
        step = int(metrics.pop("global_step", named_step))
        evaluation = Evaluation(step, metrics, checkpoint.path)
        if not self._subject.writes_summaries:
            self._write_summary(evaluation)
        self.record.add(evaluation, checkpoint.version, final)
        _send(evaluation)
        shown = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
        print(f"evaluated step {step}: {shown}", flush=True)

    def _write_summary(self, evaluation: Evaluation) -> None:
        # The older writer works in eager and graph programs alike, and without TensorBoard.
        summary = tf.compat.v1.Summary()
        for name, value in evaluation.metrics.items():
            summary.value.add(tag=name, simple_value=value)
        if self._writer is None:
            with tf.Graph().as_default():
                suffix = f".{os.getpid()}.{time.monotonic_ns()}"
                self._writer = tf.compat.v1.summary.FileWriter(self._folder, filename_suffix=suffix)
        self._writer.add_summary(summary, evaluation.step)
        self._writer.flush()


def _send(evaluation: Evaluation) -> None:
    reporting.evaluated(evaluation.step, evaluation.metrics, checkpoint=evaluation.checkpoint)
