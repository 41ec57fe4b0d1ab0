"""All-reduce training with the interface of spark-tensorflow-distributor."""

from __future__ import annotations

import functools
import math
import secrets
import warnings
from collections.abc import Callable
from typing import Any

from treadle._errors import BadRequest
from treadle.spark import _application, _on_executor
from treadle.spark._meeting import meeting_place

_IGNORE_SSL = "tensorflow.spark.distributor.ignoreSsl"


class MirroredStrategyRunner:
    """Calls a function in each task of a barrier stage, under a MultiWorkerMirroredStrategy.

    `num_slots` counts GPUs, or Spark tasks without `use_gpu`. `local_mode` trains on the driver.
    With `use_custom_strategy`, the function makes its own strategy. It runs in Spark's own Python
    workers, so it can use broadcasts and BarrierTaskContext. For restarts, see SparkCluster.
    """

    def __init__(
        self,
        *,
        num_slots: int,
        local_mode: bool = False,
        use_gpu: bool = True,
        gpu_resource_name: str = "gpu",
        use_custom_strategy: bool = False,
    ) -> None:
        if num_slots <= 0:
            raise BadRequest(f"num_slots is {num_slots}", "ask for one slot or more")
        from pyspark.sql import SparkSession

        SparkSession.builder.getOrCreate()
        self.sc = _application.active_context()
        self._slots = num_slots
        self._local_mode = local_mode
        self._use_gpu = use_gpu
        self._gpu_name = gpu_resource_name
        self._has_strategy = use_custom_strategy
        if not local_mode:
            self.get_num_tasks()

    def get_num_tasks(self) -> int:
        """How many Spark tasks will train."""
        if not self._use_gpu:
            return self._slots
        key = f"resource.{self._gpu_name}.amount"
        gpus = _application.per_task(self.sc, key)
        if gpus < 1:
            raise BadRequest(
                f"Spark gives its tasks no GPU: spark.task.{key} is not set to 1 or more",
                "start Spark with it, or pass use_gpu=False",
            )
        return math.ceil(self._slots / gpus)

    def run(self, train_fn: Callable[..., Any], **kwargs: Any) -> Any:
        """Returns what `train_fn(**kwargs)` returned in the first task."""
        train = functools.partial(_on_executor.train, train_fn, kwargs, self._has_strategy)
        if self._local_mode:
            with _on_executor.variables_set(CUDA_VISIBLE_DEVICES=",".join(self._drivers_gpus())):
                return train()
        self._check_encryption()
        tasks = self.get_num_tasks()
        _application.require_slots(self.sc, tasks)
        each, spare = divmod(self._slots if self._use_gpu else 0, tasks)
        gpus = [each + (index < spare) for index in range(tasks)]
        key = secrets.token_hex(32)
        with meeting_place(_application.driver_host(self.sc), tasks) as place:
            (value,) = _application.run_barrier_stage(
                self.sc, tasks, _on_executor.run_worker, train, gpus, self._gpu_name, place, key
            )
        return value

    def _drivers_gpus(self) -> list[str]:
        if not self._use_gpu:
            if self._slots > 1:
                raise BadRequest(
                    f"local mode has one CPU slot, and num_slots is {self._slots}",
                    "pass num_slots=1, which may use every core",
                )
            return []
        devices = _on_executor.devices_of(self.sc.resources, self._gpu_name)
        if len(devices) < self._slots:
            raise BadRequest(
                f"num_slots is {self._slots}, and the Spark driver has {len(devices)} GPU(s)",
                f"raise spark.driver.resource.{self._gpu_name}.amount, or pass use_gpu=False",
            )
        return devices[: self._slots]

    def _check_encryption(self) -> None:
        if not _application.is_set(self.sc, "spark.ssl.enabled"):
            return
        danger = "Spark is set to encrypt its traffic, and TensorFlow sends the model in the clear"
        if not _application.is_set(self.sc, _IGNORE_SSL):
            raise BadRequest(danger, f"to train all the same, set Spark's {_IGNORE_SSL} to true")
        warnings.warn(danger, stacklevel=3)
