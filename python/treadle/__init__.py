"""Train TensorFlow on YARN, Kubernetes, Slurm, Spark or one machine, in a few lines."""

import os as _os

# Every run of the command line imports this file, so its names load on first use.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from treadle._client.cluster import (
        KubernetesCluster,
        LocalCluster,
        SlurmCluster,
        SparkCluster,
        YARNCluster,
    )
    from treadle._client.job import Job, JobFailed, Result
    from treadle._client.task_spec import TaskSpec
    from treadle._errors import BadRequest, Error, Unreachable
    from treadle._tensorflow.experiment import Experiment

__version__ = "0.1.0"
__all__ = [
    "BadRequest",
    "Error",
    "Experiment",
    "Job",
    "JobFailed",
    "KubernetesCluster",
    "LocalCluster",
    "Result",
    "SlurmCluster",
    "SparkCluster",
    "TaskSpec",
    "Unreachable",
    "YARNCluster",
]

_HOMES: "dict[str, tuple[str, ...]]" = {
    "_client.cluster": (
        "KubernetesCluster",
        "LocalCluster",
        "SlurmCluster",
        "SparkCluster",
        "YARNCluster",
    ),
    "_client.job": ("Job", "JobFailed", "Result"),
    "_client.task_spec": ("TaskSpec",),
    "_errors": ("BadRequest", "Error", "Unreachable"),
    "_tensorflow.experiment": ("Experiment",),
}
# See _shipping/variables.py.
_VARIABLES_AT_IMPORT = dict(_os.environ)


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name in ("distributed", "fs", "records", "spark"):
        return import_module(f"treadle.{name}")
    return import_module("treadle._lazy").import_name(__name__, name, _HOMES)


def __dir__() -> "list[str]":  # quoted, so that a task on too old a Python can still say so
    return sorted({*globals(), *__all__})
