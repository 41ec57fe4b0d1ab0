"""Finds out whether a `transform` moves rows, which would put scores beside others' keys."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf


def moves_rows(transform: Callable[[Any], Any], batch: Any) -> bool:
    """One that leaves them in place gives the same rows, shuffled, for the batch shuffled.

    A column of random numbers, or one that is drawn from other rows, shows nothing either way.
    """
    rows = len(_prints_of(batch)[0])
    order = np.random.default_rng(0).permutation(rows)
    shuffled = tf.nest.map_structure(lambda column: tf.gather(column, order), batch)
    results = zip(_prints_of(transform(batch)), _prints_of(transform(shuffled)))
    are_in_place = [
        np.array_equal(one[order], other)
        for one, other in results
        if len(one) == rows and np.ptp(one) and np.array_equal(np.sort(one), np.sort(other))
    ]
    return bool(are_in_place) and not any(are_in_place)


def _prints_of(batch: Any) -> list[Any]:
    """For each column, a number for each row."""
    prints = []
    for column in tf.nest.flatten(batch):
        if isinstance(column, tf.SparseTensor):
            column = tf.RaggedTensor.from_value_rowids(
                column.values, column.indices[:, 0], column.dense_shape[0]
            )
        dense = column.to_tensor() if isinstance(column, tf.RaggedTensor) else column
        prints.append(tf.fingerprint(dense).numpy().view(np.uint64).ravel())
    return prints
