"""Turns Python arguments into a job file. The binary alone judges it."""

from __future__ import annotations

import datetime
import functools
import json
import numbers
import operator
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from treadle._client.task_spec import Program, TaskSpec
from treadle._errors import BadRequest
from treadle._shipping.payload import Payload

_SECTIONS = ("kubernetes", "slurm", "yarn")
_MERGED_KEYS = {"labels", "timeouts", "vars", *_SECTIONS}


class Capabilities(NamedTuple):
    """What a back end's tasks have without being sent it."""

    callers_environment: bool = False  # the one that is active here
    callers_paths: bool = True  # where a job sends no environment, they find this interpreter
    own_environment: bool = False  # one from the cluster, which leads their PATH


@functools.cache
def _section_keys() -> dict[str, set[str]]:
    schema = json.loads(Path(__file__).parent.with_name("job.schema.json").read_bytes())
    return {name: set(schema["properties"][name]["properties"]) for name in _SECTIONS}


def merge_keys(*layers: Mapping[str, Any], backend: str = "") -> dict[str, Any]:
    """Later layers win, entry by entry within a section. A section's keys may stand alone."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in _in_their_sections(layer, backend):
            sections = (merged.get(key), value)
            if key in _MERGED_KEYS and all(isinstance(part, Mapping) for part in sections):
                value = {**merged[key], **value}
            merged[key] = value
    return merged


def _in_their_sections(layer: Mapping[str, Any], backend: str) -> Iterator[tuple[str, Any]]:
    for key, value in layer.items():
        if value is None:
            continue
        owners = [name for name, known in _section_keys().items() if key in known]
        if owners and key != "secrets":  # which the job has too
            yield backend if backend in owners else owners[-1], {key: value}
        else:
            yield key, value


def render(
    keys: Mapping[str, Any], fn: Program | None, payload: Payload, has: Capabilities
) -> bytes:
    """The job file, as JSON. The functions that it runs are added to `payload`."""
    job = dict(keys)
    if isinstance(job.get("files"), Mapping):  # JSON's keys cannot be paths
        job["files"] = {str(name): source for name, source in job["files"].items()}
    python = _choose_interpreter(job, has)
    if fn is not None:
        if "command" in job:
            raise BadRequest("the job has both `fn` and `command`", "give one of them")
        job["command"] = _command(fn, python, payload)
        if getattr(fn, "__name__", "").isidentifier():
            job.setdefault("name", getattr(fn, "__name__", ""))
    if isinstance(job.get("tasks"), Mapping):
        specs = {name: _task_keys(name, spec) for name, spec in job["tasks"].items()}
        runs_functions = callable(fn) or (
            "command" not in job and any(callable(task.get("fn")) for task in specs.values())
        )
        job["tasks"] = {
            name: _task(name, task, runs_functions, python, payload) for name, task in specs.items()
        }
        payload.has_evaluator = any(
            _role(name, task) in ("evaluator", "evaluators") and task.get("instances") != 0
            for name, task in specs.items()
        )
    payload.carry_variables(job)
    return json.dumps(job, default=_plain).encode()


def setting_text(value: object) -> str:
    """A value as `--set` takes it."""
    text = json.dumps(value, default=_plain)
    return str(json.loads(text)) if text.startswith('"') else text


def _choose_interpreter(job: dict[str, Any], has: Capabilities) -> str:
    """For Python callers the active environment is the caller's own, whatever PATH says."""
    environment = job.get("environment", "auto")
    if has.own_environment and environment in ("auto", "none"):
        job["environment"] = "none"
        return "python3"
    if not has.callers_paths and environment == "none":
        return "python3"
    if environment == "auto":
        job["environment"] = sys.prefix
    runs_in_place = environment == "none" or (has.callers_environment and environment == "auto")
    return sys.executable if runs_in_place else "python3"


def _command(program: Program, python: str, payload: Payload) -> object:
    if callable(program) and not isinstance(program, tuple):
        return [python, "-m", "treadle._run", payload.add(program)]
    if isinstance(program, str) or type(program) in (list, tuple):
        return program
    raise BadRequest(
        f"`fn` is of type {type(program).__name__}, which is neither a function nor a command",
        "pass the function itself, without calling it: run(experiment_fn)",
    )


def _task_keys(name: str, spec: object) -> dict[str, Any]:
    if isinstance(spec, TaskSpec):
        return spec._written()
    if isinstance(spec, Mapping):
        return dict(spec)
    raise BadRequest(
        f"task_specs[{name!r}] is {spec!r}, which is not a TaskSpec",
        f"write, for instance, {name!r}: TaskSpec(memory='2 GiB', vcores=1, instances=1)",
    )


def _role(name: str, task: Mapping[str, Any]) -> str:
    return str(task.get("role", name)).lower()


def _task(
    name: str, task: dict[str, Any], runs_functions: bool, python: str, payload: Payload
) -> dict[str, Any]:
    if "fn" in task:
        if "command" in task:
            raise BadRequest(f"the task {name} has both `fn` and `command`", "give one of them")
        task["command"] = _command(task.pop("fn"), python, payload)
    if "command" not in task:
        if runs_functions and _role(name, task) == "ps":
            task.setdefault("serve", True)
        if task.get("serve") is True:
            task["command"] = [python, "-m", "treadle._serve"]
    return task


def _plain(value: Any) -> object:
    if isinstance(value, (os.PathLike, bytes)):
        return os.fsdecode(value)
    if isinstance(value, datetime.timedelta):
        return f"{round(value.total_seconds() * 1000)}ms"
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable):
        return list(value)
    if hasattr(value, "__index__"):
        return operator.index(value)
    if isinstance(value, numbers.Real):  # NumPy's, as a sweep's labels often are
        return str(value)
    raise BadRequest(
        f"{value!r} cannot be part of a job's settings",
        "use text, numbers, paths, lists and dictionaries",
    )
