"""A submitted job, and how it came out."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from treadle._client import command, job_keys, notebook
from treadle._errors import Error
from treadle._shipping import return_value


class Record(dict[str, Any]):
    """An object of `treadle status --json`. Its keys can be read as attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"there is no {name!r} among {', '.join(self)}") from None


class Result:
    """What a job that succeeded left behind."""

    def __init__(self, status: Record, stored_value: bytes) -> None:
        self.id: str = status.id
        self.status = status
        self.model_dir: str = status.model_dir
        self.evaluations: list[Record] = status.evaluations
        self._stored_value = stored_value

    @functools.cached_property
    def value(self) -> Any:
        """What the chief's function returned. Unpickling may need TensorFlow, so it is put off."""
        return return_value.decode(self._stored_value)

    @property
    def metrics(self) -> dict[str, float]:
        """The last evaluation's; empty if there was none, or its evaluator did not finish."""
        if not self.evaluations or self.status.get("last_evaluation_is_stale"):
            return {}
        return dict(self.evaluations[-1].metrics)

    @functools.cached_property
    def history(self) -> list[Record]:
        """What was reported, oldest first: each has `task`, `kind`, `time`, `step`, `metrics`."""
        text = command.output_of(self._command("metrics", "--json"))
        points: list[Record] = json.loads(text, object_hook=Record)[0].history
        return points

    def download(self, to: str | os.PathLike[str]) -> Path:
        """Copies what `model_dir` holds into the folder `to`, and replaces nothing there."""
        command.output_of(self._command("get", f"--to={os.path.abspath(to)}"))
        return Path(to)

    def _command(self, verb: str, *options: str) -> list[str]:
        return Job(self.id, self.status.backend)._command(verb, *options)

    def __repr__(self) -> str:
        return f"<Result of {self.id}: {self.status.state}, metrics={self.metrics}>"

    def _repr_html_(self) -> str:
        return notebook.job_table(self.status)


class JobFailed(Error):
    """The job failed or was killed. `cause` is the first thing that went wrong, or None."""

    def __init__(self, status: Record) -> None:
        self.id: str = status.id
        self.status = status
        self.cause: Record | None = status.get("cause")
        cause: dict[str, Any] = self.cause or {}
        self.traceback: str = cause.get("traceback") or ""
        headline = f"job {self.id} {'was killed' if status.state == 'killed' else status.state}"
        if cause.get("task"):
            headline += f" in {cause['task']}"
        if cause.get("host"):
            headline += f" on {cause['host']}"
        if cause.get("message"):
            headline += f": {cause['message']}"
        evidence = (self.traceback or cause.get("log_tail") or "").rstrip()
        if cause.get("kind") == "setup" and f"error: {cause.get('message')}" in evidence:
            evidence = ""  # The log only repeats the cause.
        hints = [cause["hint"]] if cause.get("hint") else []
        if status.get("has_backup") and cause.get("kind") != "diverged":
            hints.append(f"to go on from its backup: treadle.Job({self.id!r}).rerun(resume=True)")
        super().__init__(f"{headline}\n{evidence}".rstrip(), "; ".join(hints))

    def __reduce__(self) -> tuple[type[JobFailed], tuple[Record]]:
        return JobFailed, (self.status,)


class Job:
    """A job that was submitted, by this process or another."""

    def __init__(self, id: str, backend: str | None = None) -> None:
        self.id = id
        self._backend = backend

    @classmethod
    def attach(cls, id: str, backend: str | None = None) -> Job:
        """Finds a job again. `backend` is needed only if this client has never seen it."""
        status = cls(id, backend).status()
        return cls(status.id, status.backend)

    def status(self) -> Record:
        """What `treadle status --json` prints."""
        text = command.output_of(self._command("status", "--json"))
        status: Record = json.loads(text.decode(errors="replace"), object_hook=Record)
        return status

    def wait(self, timeout: float | None = None, *, logs: bool = False) -> Result:
        """Waits for the end, showing the tasks' output if `logs`. Raises JobFailed.

        Ctrl-C only stops the waiting, as does the TimeoutError after `timeout` seconds.
        """
        arguments = self._command("wait", "--quiet", *(["--logs"] if logs else []))
        try:
            command.call(arguments, command.echo(), timeout=timeout, verdict=True)
        except TimeoutError:
            if (status := self.status()).get("ended") is None:
                raise TimeoutError(
                    f"job {self.id} is still {status.state} after {timeout} s"
                ) from None
        status = self.status()
        if status.state != "succeeded":
            raise JobFailed(status)
        return Result(status, command.output_of(self._command("result")))

    def logs(self, task: str | None = None, *, attempt: int | None = None) -> str:
        """The output so far of one task, such as "worker:1", or of all."""
        options = [] if task is None else [task]
        if attempt is not None:
            options += ["--attempt", str(attempt)]
        return command.output_of(self._command("logs", *options)).decode(errors="replace")

    def kill(self) -> None:
        """Stops the job, if it has not ended."""
        command.output_of(self._command("kill"))

    def rerun(self, settings: Mapping[str, Any] | None = None, *, resume: bool = False) -> Job:
        """Submits this ended job again, with the files, function and environment that it had.

        `settings` changes keys as `--set` does, as in `{"tasks.worker.memory": "8g"}`. With
        `resume`, the new job takes this one's model_dir and goes on from its backup.
        """
        options = ["--resume"] if resume else []
        for key, value in (settings or {}).items():
            options += ["--set", f"{key}={job_keys.setting_text(value)}"]
        return submit_job(self._command("rerun", *options), self._backend or self.status().backend)

    def scale(self, **instances: int) -> None:
        """Changes the size of a job that has min_instances, as in `job.scale(worker=8)`."""
        sizes = (f"{name}={number}" for name, number in instances.items())
        command.output_of(self._command("scale", *sizes))

    def _command(self, verb: str, *options: str) -> list[str]:
        backend = ["--backend", self._backend] if self._backend else []
        return [verb, self.id, *options, *backend]

    def __repr__(self) -> str:
        return f"Job({self.id!r})"

    def _repr_html_(self) -> str:
        try:
            return notebook.job_table(self.status())
        except Error as error:  # Merely showing a value should not end in a traceback.
            return notebook.error_table(self.id, error.message)


def submit_job(arguments: list[str], backend: str, job_file: bytes = b"") -> Job:
    """Runs a command of the client that submits a job and prints its id."""
    printed = bytearray()
    try:
        with _reachable(backend) as variables:
            command.call(arguments, printed.extend, stdin=job_file, variables=variables)
    except KeyboardInterrupt:
        if printed:  # The job got away, and the caller will never learn its id.
            Job(printed.decode().strip(), backend).kill()
        raise
    return Job(printed.decode().strip(), backend)


def _reachable(backend: str) -> AbstractContextManager[dict[str, str]]:
    """Within this, the client can reach the cluster, given the variables that it yields."""
    if backend != "spark":
        return nullcontext({})
    from treadle.spark._application import active_context
    from treadle.spark._driver import serving

    return serving(active_context())
