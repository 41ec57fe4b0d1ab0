"""What a divided step does besides computing: its updates, its draws and its errors."""

import numpy as np
import pytest

X = np.random.default_rng(0).normal(size=(6, 3)).astype("float32")


@pytest.fixture
def tf(dividing):
    return dividing.tf


def divide(dividing, step, rows=None, **options):
    return dividing.Divided(step, [dividing.tf.TensorSpec([rows, 3])], [0], **options)


def test_only_an_update_that_an_exchange_needs_comes_before_the_vote(dividing, tf):
    first, second = tf.Variable(1.0), tf.Variable(2.0)

    def step(x):
        first.assign_sub(tf.reduce_sum(x * second))
        second.assign_sub(tf.reduce_sum(x * first))
        return first + second

    divided = divide(dividing, step)
    divided.assert_same([X], (1, 5), (0, 2, 4))
    (early,) = divided.plan.written_early
    assert divided.traced.captured_inputs[early - 1] is first.handle
    assert (divided.plan.calls, divided.plan.vote_size) == (1, 1)


def test_an_update_in_a_branch_waits_for_the_vote(dividing, tf):
    weights = tf.Variable(tf.ones([3]))

    def step(x):
        gradient = tf.reduce_sum(x * weights, 0)
        is_finite = tf.reduce_all(tf.math.is_finite(gradient))
        return tf.cond(is_finite, lambda: weights.assign_sub(gradient), lambda: weights * 1)

    divided = divide(dividing, step)
    divided.assert_same([X], (2, 4))
    assert (divided.plan.calls, divided.plan.written_early) == (0, [])


def test_an_update_waits_for_the_reads_in_a_branch_before_it(dividing, tf):
    weights = tf.Variable(tf.range(4.0))

    def step(x):
        read = tf.cond(tf.reduce_sum(x) < 1e9, lambda: weights * 2, lambda: weights * 3)
        weights.assign(tf.fill([4], 100.0))
        return read

    divide(dividing, step).assert_same([X], *[(2, 4)] * 5)


def test_large_gradients_travel_in_buckets_and_a_loop_adds_up_once(dividing, tf):
    matrices = [tf.Variable(tf.fill([3, 400_000], 1e-3 * at)) for at in range(3)]

    def step(x):
        def add(at, total):
            return at + 1, total + tf.matmul(x, x @ matrices[0], transpose_a=True)

        looped = tf.while_loop(lambda at, _: at < 3, add, (0, tf.zeros_like(matrices[0])))[1]
        others = [tf.matmul(x, x @ matrix, transpose_a=True) for matrix in matrices[1:]]
        return [matrix.assign_sub(each) for matrix, each in zip(matrices, [looped, *others])]

    divided = divide(dividing, step)
    divided.assert_same([X], (4, 2))
    assert (divided.plan.calls, divided.plan.gathered) == (3, [])


@pytest.mark.parametrize(("rows", "are_gathered"), [(8, False), (100_000, True)])
def test_rows_of_a_table_travel_alone_only_if_they_are_fewer(dividing, tf, rows, are_gathered):
    table = tf.Variable(tf.zeros([rows, 3]))

    def step(x):
        places = tf.cast(tf.abs(x[:, 0]), tf.int32)
        return table.scatter_add(tf.IndexedSlices(x, places))[:8]

    divided = divide(dividing, step, 6)
    divided.assert_same([X], (4, 2))
    assert bool(divided.plan.gathered) == are_gathered


def test_a_seeded_op_with_a_state_draws_what_it_does_alone(dividing, tf):
    def step(x):
        shape = tf.shape(x)
        draws = tf.random.normal, tf.random.uniform, tf.random.truncated_normal
        whole = tf.random.uniform(shape, 0, 9, tf.int32, seed=5)
        return [x * draw(shape, seed=4) for draw in draws], whole, tf.random.shuffle(x, seed=6)

    divided = divide(dividing, step)
    (actual, _), _ = divided.run([X], (1, 5))
    for pair in zip(tf.nest.flatten(actual), tf.nest.flatten(divided.traced(tf.constant(X)))):
        np.testing.assert_allclose(*pair, 1e-6)


def test_other_draws_are_each_rows_own_and_the_same_for_any_workers(dividing, tf):
    def step(x):
        rows = tf.shape(x)[:1]
        again = tf.map_fn(lambda _: tf.random.uniform([]), x[:, 0])
        counts = tf.random.poisson(rows, 1e6), tf.random.categorical(tf.zeros([rows[0], 10**5]), 1)
        return x[:, 0] * tf.random.normal(rows), tf.random.gamma(rows, 2.0), again, *counts

    divided = divide(dividing, step)
    first, *others = [*divided.run([X], (3, 3)), *divided.run([X], (1, 0, 5))]
    assert all(len(np.unique(draws)) > 4 for draws in first[0])
    for other in others:
        for pair in zip(first[0], other[0]):
            np.testing.assert_array_equal(*pair)


def test_what_python_makes_up_is_the_first_workers(dividing, tf):
    def step(x):
        return tf.numpy_function(lambda: np.random.default_rng().random(4), [], tf.float64), x

    (first, _), (second, _) = divide(dividing, step).run([X], (0, 6))
    np.testing.assert_array_equal(first[0], second[0])


def test_a_size_that_does_not_fit_fails_at_the_users_line(dividing, tf):
    def step(x):
        return x + tf.ones([8, 3])

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"return x \+ tf.ones\(\[8, 3\]\)"):
        divide(dividing, step).run([X], (3, 3))
