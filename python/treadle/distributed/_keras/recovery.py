"""Tells a model that has diverged from a sound one whose last logged loss is not finite."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from treadle._task import reporting


def excuse_passed_overflow(model: Any, logs: Any, step: int) -> None:
    """Keras logs the epoch's mean, which one overflow spoils, though loss scaling skips that step.

    So the job is told if the last step was taken.
    """
    numbers = reporting.scalars(logs) if isinstance(logs, Mapping) else {}
    if math.isfinite(numbers.get("loss", 0)) or not math.isfinite(numbers.get("val_loss", 0)):
        return
    optimizer = getattr(model, "optimizer", None)
    # Keras 3 and Keras 2 each have one of these, and count in it the steps since an overflow.
    counter = getattr(optimizer, "step_counter", getattr(optimizer, "dynamic_counter", None))
    if counter is not None and counter.numpy() > 0:
        reporting.progress.flush()
        reporting.send("recovered", step=step)


def final_logs(model: Any, history: Any, callbacks: Iterable[Any]) -> dict[str, Any]:
    """The last epoch's logs, or the best one's if EarlyStopping has undone a divergence."""
    rows = history.history
    last = {name: row[-1] for name, row in rows.items()}
    if _has_finite_losses(last):
        return last
    for callback in callbacks:
        if not getattr(callback, "restore_best_weights", False):
            continue
        if (epoch := getattr(callback, "best_epoch", None)) not in history.epoch:
            continue
        at = history.epoch.index(epoch)
        best = {name: row[at] for name, row in rows.items() if len(row) == len(history.epoch)}
        if _has_finite_losses(best) and _is_restored(model, callback.best_weights):
            return best
    return last


def _has_finite_losses(logs: Mapping[str, Any]) -> bool:
    numbers = reporting.scalars(logs)
    return all(math.isfinite(numbers.get(name, 0)) for name in ("loss", "val_loss"))


def _is_restored(model: Any, best_weights: Any) -> bool:
    """The backup of an ended call has no `best_weights`. NaN is then all that can be looked for."""
    own = model.get_weights()
    return all(map(np.array_equal, own, own if best_weights is None else best_weights))
