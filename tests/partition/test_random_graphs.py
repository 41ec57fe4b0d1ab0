"""A divided graph gives what the undivided one does, for any shares of the rows."""

import random

import pytest


def shares_of(rows, workers, choose):
    ends = sorted(choose.randint(0, rows) for _ in range(workers - 1))
    return [end - begin for begin, end in zip([0, *ends], [*ends, rows])]


@pytest.mark.parametrize(
    "seed", [*range(40), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(40, 600))]
)
def test_a_random_step_is_the_same_for_any_shares(dividing, seed):
    from partition.random_graphs import RandomStep

    choose, step = random.Random(seed), RandomStep(seed)
    (rows, *_), _, (others, _) = step.shapes
    shares = []
    for workers in (1 + seed % dividing.MOST_WORKERS, 2 + seed % 2):
        first = shares_of(rows, workers, choose)
        # Only a worker that has some of the first batch has any of the second.
        second = iter(shares_of(others, sum(map(bool, first)), choose))
        shares.append([first, [next(second) if count else 0 for count in first]])
    form = choose.choice(["part", "whole"])
    divided = dividing.Divided(step.__call__, step.specs, [0, 0, 1], form)
    divided.assert_same(step.arguments, *shares, tolerance=1e-9)
