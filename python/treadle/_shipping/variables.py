"""What the script has done to `os.environ`, which its function's tasks must find too.

A value may be a password, so it travels as the job's secrets do. Only names are recorded.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

# These describe this machine, this process or the way to the cluster. A task has its own.
_OF_THIS_MACHINE = """
    _ HOME HOSTNAME LOGNAME OLDPWD PATH PWD SHELL SHLVL TEMP TMP TMPDIR USER DISPLAY LC_CTYPE
    LD_* SSH_* XDG_* CONDA_* VIRTUAL_ENV* PYTHONHOME PYTHONPATH JAVA_HOME CLASSPATH CUDA_HOME
    *_VISIBLE_DEVICES *_proxy *_PROXY *_CA_BUNDLE SSL_CERT_* KRB5* KUBECONFIG KUBERNETES_*
    AWS_*PROFILE AWS_*_FILE GOOGLE_APPLICATION_CREDENTIALS
    HADOOP_* YARN_* SPARK_* PYSPARK_* SLURM_* SBATCH_* SALLOC_* SRUN_* TREADLE_*
    TF_CONFIG CLUSTER_SPEC JOB_NAME TASK_INDEX PS_HOSTS WORKER_HOSTS MASTER_HOST MASTER_ADDR
    MASTER_PORT RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE JAX_COORDINATOR_ADDRESS
    KERAS_DISTRIBUTION_*
"""
# Libraries set these for themselves, and do so again in a task that imports them.
_OF_LIBRARIES = """
    TF2_BEHAVIOR=1 TF_CPP_MIN_LOG_LEVEL=1 ENABLE_RUNTIME_UPTIME_TELEMETRY=1 GRPC_VERBOSITY=ERROR
    TPU_ML_PLATFORM*=* TPU_SKIP_MDS_QUERY=* TENSORSTORE_CURL_LOW_SPEED_*=* CUDA_MODULE_LOADING=LAZY
    KMP_DUPLICATE_LIB_OK=True KMP_INIT_AT_FORK=FALSE TORCHINDUCTOR_CACHE_DIR=* QT_QPA_*=*
    HDF5_PLUGIN_PATH=/dev/null
    MPLBACKEND=module:* TERM=* CLICOLOR*=* FORCE_COLOR=* *PAGER=* PYDEVD_*=* JPY_*=* PYTEST_*=*
"""
_VARIABLE_NAME = re.compile("[A-Za-z_][A-Za-z0-9_]*")


class Changes(NamedTuple):
    """For the payload's manifest. Each name comes with the task types whose `vars` have it."""

    renamed: dict[str, tuple[str, list[str]]]  # by the name of the secret that holds the value
    deleted: dict[str, list[str]]


def carry(job: dict[str, Any]) -> Changes:
    """Adds the changed variables to the job's secrets.

    `vars` win. The client refuses a secret that is in a task's `vars` or has an odd name, so such
    a variable travels under another.
    """
    changes = Changes({}, {})
    secrets, tasks = job.get("secrets", []), job.get("tasks")
    if isinstance(secrets, Mapping):  # the client refuses the job
        return changes
    secrets = list(secrets) if isinstance(secrets, (list, tuple, set)) else [secrets]
    given = len(secrets)
    for name, value in sorted(_changed().items()):
        if name in secrets or _has_in_vars(job, name):
            continue
        groups = tasks.items() if isinstance(tasks, Mapping) else ()
        exempt = [str(group).lower() for group, task in groups if _has_in_vars(task, name)]
        if value is None:
            changes.deleted[name] = exempt
        elif exempt or not _VARIABLE_NAME.fullmatch(name):
            secrets.append("TREADLE_SCRIPTS_" + re.sub("[^A-Za-z0-9_]", _as_hex, name))
            changes.renamed[secrets[-1]], os.environ[secrets[-1]] = (name, exempt), value
        else:
            secrets.append(name)
    if len(secrets) > given:
        job["secrets"] = secrets
    return changes


def apply(changes: Changes) -> None:
    """The task's side. Its agent has set all the others."""
    group = os.environ.get("TREADLE_TASK", "").rpartition(":")[0].lower()
    for secret, (name, exempt) in changes.renamed.items():
        if (value := os.environ.pop(secret, None)) is not None and group not in exempt:
            os.environ[name] = value
    for name, exempt in changes.deleted.items():
        if group not in exempt:
            os.environ.pop(name, None)


def _as_hex(match: re.Match[str]) -> str:
    return f"_{ord(match[0]):X}_"


def _has_in_vars(keys: Mapping[str, Any], name: str) -> bool:
    return isinstance(keys.get("vars"), Mapping) and name in keys["vars"]


def _changed() -> dict[str, str | None]:
    """None for a variable that has been deleted."""
    first, now = _at_start(), dict(os.environ)
    return {
        name: now.get(name)
        for name in {*first, *now}
        if first.get(name) != now.get(name)
        and not any(fnmatchcase(name, each) for each in _OF_THIS_MACHINE.split())
        and not any(fnmatchcase(f"{name}={now.get(name)}", each) for each in _OF_LIBRARIES.split())
    }


def _at_start() -> dict[str, str]:
    """Linux keeps the variables that a process began with, unless it has changed its title."""
    import treadle

    try:
        entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")[:-1]
    except OSError:
        entries = [""]
    if not all("=" in entry for entry in entries):
        return treadle._VARIABLES_AT_IMPORT
    return dict(entry.split("=", 1) for entry in reversed(entries))  # the first of a name counts
