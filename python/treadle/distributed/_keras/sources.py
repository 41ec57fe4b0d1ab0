"""Tells data that is only shuffled or augmented otherwise on each worker from other data."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from treadle.distributed._dividing import rows
from treadle.distributed._shard_dataset import graph_of

# These take their seeds after so many other inputs.
_SEEDED = {"ShuffleDataset": 2, "ShuffleAndRepeatDataset": 2, "RandomDataset": 0}


def signs_of(data: Any, first_batch: Any) -> tuple[int, int]:
    """Digests. The data is the same if the workers agree on one that is not 0."""
    if isinstance(data, tf.data.Dataset):
        return _of_labels(first_batch), _of_pipeline(data)
    # Keras takes a PyDataset's batches in an order of its own.
    is_indexed = hasattr(data, "__getitem__") and hasattr(data, "on_epoch_end")
    first = tf.nest.map_structure(_as_tensor, data[0]) if is_indexed else None
    return _of_labels(first_batch), _of_labels(first) or _of_columns(first)


def _as_tensor(leaf: Any) -> Any:
    return tf.constant(leaf) if isinstance(leaf, np.ndarray) else leaf


def _of_columns(batch: Any) -> int:
    tensors = rows.tensors_of(rows.columns_of(batch))
    return int(rows.fingerprint(tensors)) if tensors else 0


def _of_labels(batch: Any) -> int:
    """Random changes are made to the inputs. Labels that are all alike say nothing."""
    labels = batch[1] if isinstance(batch, (tuple, list)) and len(batch) > 1 else None
    columns = [column for column in rows.columns_of(labels) if column.shape.rank]
    return _of_columns(columns) if columns and len(np.unique(rows.hashes(columns[:1]))) > 1 else 0


def _of_pipeline(dataset: Any) -> int:
    """Of its constants but for the seeds, each with its rows in any order; if it draws numbers."""
    graph = graph_of(dataset)
    inner = [node for function in graph.library.function for node in function.node_def]
    ops = " ".join(node.op for node in [*graph.node, *inner])
    if "GeneratorDataset" in ops or not any(
        word in ops for word in ("Random", "Shuffle", "PyFunc")
    ):
        return 0
    digest = np.zeros(1, np.uint64)
    for nodes in (graph.node, *(function.node_def for function in graph.library.function)):
        seeds = {
            name.partition(":")[0]
            for node in nodes
            for kind, place in _SEEDED.items()
            if node.op.startswith(kind)
            for name in node.input[place : place + 2]
        }
        for node in nodes:
            is_data = node.op == "Const" and node.attr["dtype"].type not in (
                tf.resource,
                tf.variant,
            )
            if is_data and node.name not in seeds:
                values = np.atleast_1d(tf.make_ndarray(node.attr["value"].tensor))
                digest += (
                    rows.hashes([tf.constant(values, node.attr["dtype"].type)]).sum()
                    if values.size
                    else np.uint64(0)
                )
    return int(digest.view(np.int64)[0])
