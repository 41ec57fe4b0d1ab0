"""What a task reports to its agent: progress, evaluations, warnings and errors."""

from __future__ import annotations

import atexit
import contextlib
import json
import math
import os
import sys
import threading
import time
from collections.abc import Mapping
from typing import Any

from treadle._task.agent import agent, line_of

PROGRESS_INTERVAL = 1.0  # seconds


def send(type: str, **fields: object) -> None:
    """Nothing happens unless Treadle runs this task. A failure must not end the training."""
    path = os.environ.get("TREADLE_REPORT_FILE")
    if not path or agent.send(type, **fields):
        return
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o600)
        try:
            os.write(descriptor, line_of(type, **fields))
        finally:
            os.close(descriptor)


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr, flush=True)
    send("warning", message=message)


def scalars(values: Mapping[str, Any]) -> dict[str, float]:
    """Those of `values` that are single numbers."""
    numbers = {}
    for name, value in values.items():
        if not isinstance(value, (str, bytes)):
            with contextlib.suppress(TypeError, ValueError):
                numbers[str(name)] = float(value)
    return numbers


def spelled(metrics: Mapping[str, float]) -> dict[str, float | str]:
    """JSON has no NaN or infinity, so they go as text."""
    return {
        name: value if math.isfinite(value) else json.dumps(value)
        for name, value in metrics.items()
    }


def evaluated(step: int, metrics: Mapping[str, float], **fields: object) -> None:
    progress.flush()  # The job is judged by the loss that was sent last.
    send("evaluation", step=step, metrics=spelled(metrics), **fields)


def training_is_over() -> bool:
    """Whether the job's training has succeeded. Outside Treadle, never."""
    return os.path.exists(os.environ.get("TREADLE_DONE_FILE", ""))


class _Progress:
    """Keeps each metric's newest value with its step, and sends them about once a second."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)
        atexit.register(self.flush)

    def _reset(self) -> None:
        self._updating = threading.Lock()
        self._sending = threading.Lock()
        self._unsent = threading.Event()
        self._step = 0
        self._metrics: dict[str, tuple[int, float]] = {}
        self._sender: threading.Thread | None = None

    def update(self, step: int, metrics: Mapping[str, float]) -> None:
        if "TREADLE_REPORT_FILE" not in os.environ:
            return
        with self._updating:
            self._step = step
            self._metrics.update((name, (step, value)) for name, value in metrics.items())
            self._unsent.set()
            if self._sender is None:
                self._sender = threading.Thread(target=self._run, name="treadle", daemon=True)
                self._sender.start()

    def flush(self) -> None:
        with self._sending:
            with self._updating:
                if not self._unsent.is_set():
                    return
                self._unsent.clear()
                latest, unsent, self._metrics = self._step, self._metrics, {}
            for step in [*sorted({step for step, _ in unsent.values()} - {latest}), latest]:
                metrics = {name: value for name, (at, value) in unsent.items() if at == step}
                send("progress", step=step, metrics=spelled(metrics))

    def _run(self) -> None:
        while self._unsent.wait():
            self.flush()
            time.sleep(PROGRESS_INTERVAL)


progress = _Progress()
