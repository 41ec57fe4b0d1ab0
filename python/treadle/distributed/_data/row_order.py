"""Finds out whether a `transform` moves rows, which would put scores beside others' keys."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from treadle.distributed._dividing import rows


def moves_rows(transform: Callable[[Any], Any], batch: Any) -> bool:
    """One that leaves them in place gives the same rows, shuffled, for the batch shuffled.

    A column of random numbers, or one that is drawn from other rows, shows nothing either way.
    """
    (count, *_) = rows.lengths_of(batch)
    order = np.random.default_rng(0).permutation(count)
    shuffled = rows.gather(batch, order)  # before `transform` can change the batch
    results = zip(_hashes_of(transform(batch)), _hashes_of(transform(shuffled)))
    are_in_place = [
        np.array_equal(one[order], other)
        for one, other in results
        if len(one) == count and np.ptp(one) and np.array_equal(np.sort(one), np.sort(other))
    ]
    return bool(are_in_place) and not any(are_in_place)


def _hashes_of(batch: Any) -> list[Any]:
    return [rows.hashes([column]) for column in rows.columns_of(batch)]
