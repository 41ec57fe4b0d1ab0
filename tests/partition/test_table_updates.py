"""Tables are looked up and updated as in one process, at a cost that goes by the batch's rows."""

import numpy as np
import pytest
from treadle.distributed._core.native import Operation

ROWS, WIDTH, LARGE, SMALL = 48, 8, 2100, 3
SHARES = (20, 28), (7, 0, 41)
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(ROWS, WIDTH)).astype("float32")


@pytest.fixture
def tf(dividing):
    return dividing.tf


def ids_below(rows):
    """Many are repeated."""
    return RANDOM.choice(RANDOM.integers(0, rows, ROWS // 3), ROWS)


def divide(dividing, step, rows=ROWS):
    tf = dividing.tf
    specs = tf.TensorSpec([rows], tf.int64), tf.TensorSpec([rows, WIDTH])
    return dividing.Divided(step, specs, [0, 0])


def training(tf, optimizer, table_rows, lookups=1):
    table = tf.keras.layers.Embedding(table_rows, WIDTH)
    table.build([None])
    optimizer.build(table.weights)

    def step(ids, x):
        with tf.GradientTape() as tape:
            vectors = sum(table(ids // (1 + number)) for number in range(lookups))
            loss = tf.reduce_sum(tf.square(vectors - x))
        optimizer.apply_gradients(zip(tape.gradient(loss, table.weights), table.weights))
        return loss

    return step


def nodes_of(plan, *ops):
    """Those that run in every step: a branch's are in functions with longer names."""
    halves = [f"{plan.name}_prepare", f"{plan.name}_apply"]
    functions = [each for each in plan.library.function if each.signature.name in halves]
    return [node for function in functions for node in function.node_def if node.op in ops]


def gathered_by(plan):
    starts = [
        each
        for each in nodes_of(plan, "TreadleStart")
        if each.attr["operation"].i == Operation.ALL_GATHER
    ]
    return sorted(name for each in starts for name in each.attr["type_names"].s.decode().split(","))


OPTIMIZERS = {
    "SGD": {},
    "SGD with momentum": {"momentum": 0.9, "nesterov": True},
    "Adagrad": {},
    "Adagrad with clipping": {"clipnorm": 0.5},
    "Adagrad with decay": {"weight_decay": 0.5, "global_clipnorm": 0.5},
    "Adam": {"amsgrad": True, "epsilon": 0.01},
    "RMSprop": {"centered": True, "momentum": 0.5, "epsilon": 0.01},
}


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize(("table_rows", "rows", "lookups"), [(LARGE, ROWS, 2), (SMALL, None, 1)])
def test_an_optimizer_gives_one_processs_tables(dividing, tf, name, table_rows, rows, lookups):
    optimizer = getattr(tf.keras.optimizers, name.split()[0])(0.1, **OPTIMIZERS[name])
    divided = divide(dividing, training(tf, optimizer, table_rows, lookups), rows)
    first, second = ([ids_below(table_rows), X] for _ in range(2))
    divided.assert_same(second, *SHARES, tolerance=1e-5, earlier=[first])
    plan = divided.plan
    assert not plan.written_early or table_rows == SMALL
    # RMSprop's momentum uses the rows that a branch has chosen.
    assert gathered_by(plan).count("float32") == (table_rows == LARGE or name == "RMSprop")
    writes_rows = name in ("SGD", "Adagrad", "Adagrad with clipping")
    assert table_rows == SMALL or bool(plan.tables_written_whole) != writes_rows


def test_an_update_within_a_branch_searches_only_its_rows(dividing, tf):
    optimizer = tf.keras.optimizers.Adagrad(0.1)
    table, steps = tf.Variable(tf.ones([LARGE, WIDTH])), tf.Variable(0)
    optimizer.build([table])

    def step(ids, x):
        def update():
            optimizer.apply_gradients([(tf.IndexedSlices(x, ids, tf.shape(table)), table)])

        tf.cond(steps.assign_add(1) % 2 == 0, update, lambda: None)
        return steps + 0

    divided = divide(dividing, step)
    *earlier, last = ([ids_below(LARGE), X] for _ in range(4))
    divided.assert_same(last, SHARES[1], earlier=earlier)
    assert (divided.plan.doubts, divided.plan.written_early) == (1, [])


def test_adam_passes_over_its_tables_once(dividing, tf):
    plan = divide(dividing, training(tf, tf.keras.optimizers.Adam(), LARGE)).plan
    assert len(nodes_of(plan, "TreadleUpdate")) == 1
    assert not nodes_of(plan, "UnsortedSegmentSum", "AssignSubVariableOp")


@pytest.mark.parametrize("table_rows", [LARGE, 2 * ROWS], ids=["by rows", "dense"])
@pytest.mark.parametrize("fault", ["a zero accumulator", "a gradient that is no number"])
def test_adagrad_fails_as_in_one_process(dividing, tf, table_rows, fault):
    """Keras then takes another branch, which allows no repeated ids, in this step and the next."""
    start = 0.0 if fault == "a zero accumulator" else 0.1
    optimizer = tf.keras.optimizers.Adagrad(0.1, start, epsilon=0.0)
    divided = divide(dividing, training(tf, optimizer, table_rows), None)
    ids = RANDOM.permutation(table_rows - 1)[:ROWS] + 1
    spoilt = np.where(np.arange(ROWS)[:, None] == 5, np.float32("nan" if start else 1), X)
    steps = [[ids, X], [np.where(ids == ids[5], 0, ids), spoilt], [ids, X]]
    divided.assert_same(steps[-1], SHARES[0], earlier=steps[:-1])


def test_a_table_is_searched_only_while_it_is_in_doubt(dividing, tf):
    table = tf.Variable(tf.ones([LARGE, WIDTH]))

    def step(ids, x):
        table.scatter_add(tf.IndexedSlices(x * x, ids))
        return tf.cond(tf.reduce_any(table < 0), lambda: tf.constant(1), lambda: tf.constant(0))

    divided, arguments = divide(dividing, step), [ids_below(LARGE - 1), X]
    assert divided.run_alone(arguments) == 0
    table[-1].assign(-table[-1])
    assert divided.run_alone(arguments) == 0
    divided.program.doubt_tables()
    assert [divided.run_alone(arguments) for _ in range(2)] == [1, 1]


def test_a_gather_from_a_function_of_tables_computes_only_its_rows(dividing, tf):
    first, second = (tf.Variable(RANDOM.random((LARGE, WIDTH), "float32")) for _ in range(2))

    def step(ids, x):
        before = tf.exp(first * tf.reduce_max(x)) + second
        first.assign_add(second)
        return tf.gather(before, ids) * x

    divided = divide(dividing, step)
    divided.assert_same([ids_below(LARGE), X], *SHARES)
    (product,) = (
        each for each in nodes_of(divided.plan, "AddV2") if each.name.startswith("GatherV2")
    )
    assert "GatherV2" in product.input[1]


@pytest.mark.parametrize("shape", [(LARGE, WIDTH), (140_001, WIDTH)], ids=["small", "on threads"])
def test_a_fused_update_keeps_the_order_of_its_reads_and_writes(dividing, tf, shape, monkeypatch):
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "2")
    a, b, c = (tf.Variable(RANDOM.normal(size=shape).astype("float32")) for _ in range(3))

    def step(ids, x):
        old = a.read_value()
        a.assign(b)
        b.assign(tf.minimum(-old, tf.math.rsqrt(tf.abs(c) + 1)))
        a.scatter_sub(tf.IndexedSlices(x, ids))
        a.scatter_add(tf.IndexedSlices(tf.constant(2.0), tf.cast(ids, tf.int32)))
        shown = a * 2
        total = tf.reduce_sum(tf.gather(b, ids))
        c.assign_sub(shown / total + tf.math.unsorted_segment_sum(x, ids - ids[0], shape[0]))
        return shown

    divided = divide(dividing, step)
    assert nodes_of(divided.plan, "TreadleUpdate")
    divided.assert_same([ids_below(shape[0]), X], SHARES[0], tolerance=1e-5)


def test_an_update_leaves_an_earlier_copy_of_its_table_alone(dividing, tf):
    table = tf.Variable(tf.zeros([LARGE, WIDTH]))
    divided = divide(dividing, lambda ids, x: table.scatter_add(tf.IndexedSlices(x, ids))[0])
    copy = table.read_value()
    divided.run_alone([ids_below(LARGE), X])
    assert table.numpy().any()
    assert not copy.numpy().any()


@pytest.mark.parametrize("is_negative", [True, False])
@pytest.mark.parametrize(
    ("use", "rows"), [("gather", LARGE), ("scatter", LARGE), ("scatter", SMALL), ("branch", SMALL)]
)
def test_an_id_outside_its_table_fails_at_the_users_line(dividing, tf, is_negative, use, rows):
    table, other = (tf.Variable(tf.zeros([rows, WIDTH])) for _ in range(2))

    def step(ids, x):
        if use == "gather":
            return tf.gather(table, ids)
        if use == "branch":
            other.scatter_add(tf.IndexedSlices(x * x, ids % rows))
            x, ids = tf.cond(tf.reduce_any(other < 0), lambda: (x, ids), lambda: (-x, ids))
        return table.scatter_add(tf.IndexedSlices(x, ids))[0]

    wrong, line = -1 if is_negative else rows, "gather" if use == "gather" else "scatter"
    message = rf"(?s)in step\n[^\n]*{line}.* = {wrong} is not in \[0, {rows}\)"
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        divide(dividing, step).run([np.full(ROWS, wrong), X], SHARES[0])


def test_ids_that_were_looked_up_are_not_checked_again(dividing, tf):
    plan = divide(dividing, training(tf, tf.keras.optimizers.Adagrad(), SMALL)).plan
    assert nodes_of(plan, "UnsortedSegmentSum")
    gathers = nodes_of(plan, "GatherV2", "TreadleGather")
    assert not [each.name for each in gathers if "Scatter" in each.name]


def test_a_branch_may_choose_the_ids_and_the_number_of_segments(dividing, tf):
    table = tf.Variable(tf.ones([SMALL, WIDTH]))

    def step(ids, x):
        table.scatter_add(tf.IndexedSlices(x * x, ids))
        chosen = tf.cond(tf.reduce_any(table < 0), lambda: (ids * 0, SMALL), lambda: (ids, SMALL))
        sums = tf.math.unsorted_segment_sum(2 * x, *chosen)
        sums.set_shape(table.shape)
        return sums

    divide(dividing, step).assert_same([ids_below(SMALL), X], SHARES[1])
