"""A job as HTML tables, for notebooks. Every text passes through `_row`, which escapes it."""

from __future__ import annotations

import collections
import html
import time
from collections.abc import Iterable, Mapping
from typing import Any

_MOST_TASKS = 20
_TITLES = ("Task", "State", "Attempt", "Host", "CPU", "Peak memory", "Step", "Metrics")


class _Link(str):
    pass


def job_table(status: Mapping[str, Any]) -> str:
    seconds = max((status["ended"] or time.time()) - status["submitted"], 0)
    is_stale = status.get("last_evaluation_is_stale")
    facts = {
        "Job": f"{status['id']} ({status['backend']})",
        "State": f"{status['state']} after {_duration(seconds)}",
        "Labels": " ".join(f"{key}={value}" for key, value in status.get("labels", {}).items()),
        "Root cause": _headline(status["cause"]) if status["cause"] else "",
        "Restarts": status["restarts"],
        "Earlier evaluation" if is_stale else "Last evaluation": "".join(
            f"{_metrics(last)} (step {last['step']})" for last in status["evaluations"][-1:]
        ),
        "TensorBoard": _Link(status.get("tensorboard_url") or ""),
        "Model directory": status["model_dir"],
        "Warnings": "; ".join(status["warnings"][-3:]),
    }
    tasks = status["tasks"]
    if len(tasks) > _MOST_TASKS:
        tasks = sorted(tasks, key=lambda task: task["state"] not in ("failed", "lost"))
    rows = [_row(_TITLES, len(_TITLES)), *(_row(_cells(task)) for task in tasks[:_MOST_TASKS])]
    rest = collections.Counter(task["state"] for task in tasks[_MOST_TASKS:])
    rows += [_row((f"and {count} more", state)) for state, count in rest.items()]
    return _table(_row(fact, 1) for fact in facts.items() if fact[1]) + _table(rows)


def error_table(job: str, message: str) -> str:
    return _table([_row(("Job", job), 1), _row(("State", f"unknown: {message}"), 1)])


def _cells(task: Mapping[str, Any]) -> tuple[object, ...]:
    peak, requested = (round(task[key] / 2**20) for key in ("peak_memory", "requested_memory"))
    progress = task["progress"]
    return (
        *(task[key] for key in ("task", "state", "attempt", "host")),
        "" if task["cpu"] is None else f"{task['cpu']:.2f}",
        f"{peak:,} of {requested:,} MiB" if peak else "",
        *((progress["step"], _metrics(progress)) if progress else ("", "")),
    )


def _headline(cause: Mapping[str, Any]) -> str:
    return ": ".join(filter(None, (cause["task"], cause["message"])))


def _metrics(measurement: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} {'nan' if value is None else format(value, '.4g')}"
        for name, value in measurement["metrics"].items()
    )


def _duration(seconds: float) -> str:
    minutes = int(seconds // 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60}m"
    return f"{minutes}m{int(seconds % 60)}s" if minutes else f"{seconds:.1f}s"


def _row(cells: Iterable[object], headings: int = 0) -> str:
    row = ""
    for column, cell in enumerate(cells):
        tag = "th" if column < headings else "td"
        text = html.escape(str(cell))
        if isinstance(cell, _Link):
            text = f'<a href="{text}" target="_blank">{text}</a>'
        row += f'<{tag} style="text-align: left">{text}</{tag}>'
    return f"<tr>{row}</tr>"


def _table(rows: Iterable[str]) -> str:
    # These classes keep MathJax from reading a path or a message with two $ as a formula.
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'
