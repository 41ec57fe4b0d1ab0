"""Gives each Estimator that a task builds the defaults that suit a job.

They must be in place when it is built: hooks and exporters copy its model_dir at once, and a
model_dir in TF_CONFIG would clash with one that the user names. TensorFlow is not imported here,
since a function may not want it, or may set variables first. Estimator's last release is 2.15, so
the one internal function that is wrapped will not change.
"""

from __future__ import annotations

import json
import os
from typing import Any

from treadle._task.after_import import after_import
from treadle._task.task_exit import SetupError

_ESTIMATOR_MODULE = "tensorflow_estimator.python.estimator.estimator"


def install() -> None:
    after_import(_ESTIMATOR_MODULE, _adapt)


def require_chief() -> None:
    cluster = json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster")
    if cluster and not {"chief", "master"} & set(cluster):
        raise SetupError(
            f"an Experiment needs a task named chief, and this job has only {', '.join(cluster)}",
            'add "chief": TaskSpec(...) to task_specs; it trains too, so it can replace a worker',
        )


def _adapt(module: Any) -> None:
    complete_config = module.maybe_overwrite_model_dir_and_session_config

    def with_job_defaults(config: Any, model_dir: Any) -> Any:
        if not model_dir and getattr(config, "model_dir", None) is None:
            model_dir = os.environ.get("TREADLE_MODEL_DIR") or None
        return _for_parameter_servers(complete_config(config, model_dir))

    module.maybe_overwrite_model_dir_and_session_config = with_job_defaults


def _for_parameter_servers(config: Any) -> Any:
    if not config.num_ps_replicas or config.train_distribute or config.task_type == "ps":
        return config
    if config.experimental_max_worker_delay_secs is None:
        # Worker N would idle for 5(N + 1) seconds, and miss a short job altogether.
        config = config.replace(experimental_max_worker_delay_secs=0)
    if not config.session_config.device_filters and not config.device_fn:
        # TensorFlow drops its filters for any session_config, and then all wait for all.
        filtered = type(config.session_config)()
        filtered.CopyFrom(config.session_config)
        filtered.device_filters[:] = ["/job:ps", f"/job:{config.task_type}/task:{config.task_id}"]
        config = config.replace(session_config=filtered)
    return config
