"""The hooks' counterparts for Keras's `fit`, in Keras 2 and 3."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from treadle._task import reporting
from treadle.distributed._core.report import Pace
from treadle.distributed._core.time_limit import SharedClock, TimeLimit
from treadle.distributed._evaluation.checkpoints import resolve_checkpoint
from treadle.distributed._evaluation.keras_weights import load_weights
from treadle.distributed._keras.recovery import excuse_passed_overflow

# A program that imports tf_keras itself means that one, whatever tf.keras is.
Callback: Any = (sys.modules.get("tf_keras") or tf.keras).callbacks.Callback


class _QuietCallback(Callback):
    def __init__(self) -> None:
        super().__init__()
        self._supports_tf_logs = True  # or Keras 2 waits for each step's results, to convert them

    def _strategy(self) -> Any:
        return getattr(self.model, "distribute_strategy", None)

    def _steps_are_only_queued(self) -> bool:
        return isinstance(self._strategy(), tf.distribute.ParameterServerStrategy)


class StopAtTimeCallback(_QuietCallback):
    """Stops `fit` after `time_running` seconds.

    All-reduce workers stop at the same step. ParameterServerStrategy finishes the epoch.
    """

    def __init__(self, time_running: float) -> None:
        super().__init__()
        SharedClock(time_running)  # A bad value is refused here rather than in `fit`.
        self._seconds = time_running

    def on_train_begin(self, logs: Any = None) -> None:
        self._limit = TimeLimit(self._seconds, self._strategy())

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._limit.reached():
            self.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._steps_are_only_queued() and self._limit.reached():
            self.model.stop_training = True


class LoadCheckpointCallback(_QuietCallback):
    """Loads the model's weights from `checkpoint`, or the newest in a folder, at the first `fit`.

    Put it before BackupAndRestore, so that a restarted job goes on from its backup.
    """

    def __init__(self, checkpoint: str | os.PathLike[str]) -> None:
        super().__init__()
        self._checkpoint = checkpoint
        self._loaded = False

    def on_train_begin(self, logs: Any = None) -> None:
        if not self._loaded:
            load_weights(self.model, resolve_checkpoint(self._checkpoint))
            self._loaded = True


class ReportCallback(_QuietCallback):
    """Reports the optimizer's step and the metrics of `fit`."""

    def __init__(self) -> None:
        super().__init__()
        self._pace = Pace()
        self._batches = 0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._batches += 1
        if self._pace.is_due() and not self._steps_are_only_queued():
            # Within an epoch, Keras 2 adds up the replicas' copies of each metric.
            summed = getattr(self.model, "distribute_reduction_method", None) in ("auto", "sum")
            self._report(logs, self._strategy().num_replicas_in_sync if summed else 1)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._report(logs, 1)
        excuse_passed_overflow(self.model, logs, self._step())

    def _step(self) -> int:
        iterations = getattr(getattr(self.model, "optimizer", None), "iterations", None)
        return self._batches if iterations is None else int(iterations.numpy())

    def _report(self, logs: Any, copies: int) -> None:
        step = self._step()
        metrics = reporting.scalars(logs) if isinstance(logs, Mapping) else {}
        reporting.progress.update(step, {name: total / copies for name, total in metrics.items()})
