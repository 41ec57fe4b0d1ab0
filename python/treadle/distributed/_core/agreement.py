"""Small facts that the workers tell each other, and the check that they mean to do the same."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from treadle._errors import BadRequest
from treadle._task.agent import agent
from treadle.distributed._core import arrays
from treadle.distributed._core.joining import group
from treadle.distributed._core.native import Call, Operation

SAME_PROGRAM = "every worker must build and compile the same model, and pass the same arguments"
SAME_DATA = (
    "give every worker the same data, with a seed for whatever makes, splits or shuffles it "
    "(keras.utils.set_random_seed); or make a tf.data.Dataset of each worker's own with "
    "distributed.shard or shard_files"
)


def gather_numbers(name: str, *numbers: int) -> Any:
    """For each of the numbers, an array of every worker's value."""
    row = np.array([numbers], np.int64)
    return arrays.exchange(Call(Operation.ALL_GATHER, name), [row])[0].T


#: By topic, of the facts that this call has agreed on. A newcomer must have the same.
digests_agreed: dict[str, str] = {}


def require_same(
    name: str, topic: str, facts: Mapping[str, object], hint: str = SAME_PROGRAM
) -> None:
    """Raises on every worker if a fact differs on any. A newcomer is held to those with a topic."""
    pairs = {
        key: fact if isinstance(fact, Labelled) else Labelled(fact) for key, fact in facts.items()
    }
    counted = json.dumps({key: str(pair.fact) for key, pair in pairs.items()})
    digests = arrays.gather_bytes(name, hashlib.sha256(counted.encode()).digest())
    if topic:
        digests_agreed.setdefault(topic, digests[0].hex()[:16])
    other = next((rank for rank, digest in enumerate(digests) if digest != digests[0]), None)
    if other is None:
        return
    own = json.dumps({key: [str(pair.fact), pair.label] for key, pair in pairs.items()})
    told = arrays.gather_bytes(name, own.encode() if group().rank in (0, other) else b"")
    chiefs, others = json.loads(told[0]), json.loads(told[other])
    missing = ["missing", ""]
    for key in [*chiefs, *others]:
        first, second = chiefs.get(key, missing), others.get(key, missing)
        if first[0] != second[0]:
            raise BadRequest(
                f"the workers differ in {name}: {key} is {''.join(first)} on {group().names[0]}, "
                f"but {''.join(second)} on {group().names[other]}",
                hint,
            )


def require_none(name: str, problem: str, hint: str) -> None:
    """Raises on every worker if any has a problem."""
    for worker, told in zip(group().names, arrays.gather_bytes(name, problem.encode())):
        if told:
            raise BadRequest(f"on {worker}, {told.decode()}", hint)


def require_fixed_size() -> None:
    """For a call that is given shards."""
    if agent.job_settings().get("is_elastic"):
        raise BadRequest(
            "the job has min_instances, but shard and shard_files need a fixed number of workers",
            "use distributed.stream_table or stream_files, or give every worker the whole dataset",
        )


class Labelled:
    """A fact with a label, which is shown beside it and may differ, as layers' own names do."""

    def __init__(self, fact: object, label: str = "") -> None:
        self.fact = fact
        self.label = label and f" ({label})"
