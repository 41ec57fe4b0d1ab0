"""Runs a divided function on several workers, which are threads here, beside the undivided one."""

import concurrent.futures
import dataclasses
import threading

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import script_ops
from treadle.distributed._core.joining import group
from treadle.distributed._core.native import Operation, Reduction
from treadle.distributed._dividing import layouts, plans, program

MOST_WORKERS = 5
# Each worker's exchange holds one of TensorFlow's threads until all have come.
tf.config.threading.set_inter_op_parallelism_threads(4 * MOST_WORKERS)
group()  # of this process alone, which a program asks about its errors
_COMBINE = {Reduction.MIN: np.min, Reduction.MAX: np.max}
_meeting = None


class _Meeting:
    def __init__(self, size):
        self.barrier = threading.Barrier(size, timeout=60)
        self.given = [None] * size

    def all_given(self, rank, own):
        self.given[rank] = own
        self.barrier.wait()
        given = list(self.given)
        self.barrier.wait()
        return given


def _exchange(kind, rank, scale, *values):
    kinds, scales, given = zip(*_meeting.all_given(int(rank), (kind, scale, values)))
    assert len({tuple(each) for each in kinds}) == 1, "the workers' calls differ"
    results = []
    for parts in zip(*given):
        if kind[0] == Operation.ALL_GATHER:
            results.append(np.concatenate(parts))
        elif kind[1] == Reduction.SUM:
            counted = [part for part, scale in zip(parts, scales) if scale]
            results.append(np.sum(counted, axis=0, dtype=parts[0].dtype))
        else:
            results.append(_COMBINE[kind[1]](parts, axis=0))
    return results


_TOKEN = script_ops._py_funcs.insert(_exchange)


def _with_threads_for_workers(library):
    """Replaces the collective ops. A worker's order handle is a variable that holds its rank."""
    for function in library.function:
        calls = {}
        for node in list(function.node_def):
            controls = [name for name in node.input if name.startswith("^")]
            inputs = node.input[: len(node.input) - len(controls)]
            types = list(node.attr["T"].list.type) if node.op.startswith("Treadle") else []
            if node.op == "TreadleStart":
                *values, scale, order = inputs
                rank = function.node_def.add(name=f"{node.name}/rank", op="ReadVariableOp")
                rank.input.append(order)
                rank.attr["dtype"].type = tf.int32.as_datatype_enum
                kind = function.node_def.add(name=f"{node.name}/kind", op="Const")
                numbers = [node.attr[name].i for name in ("operation", "reduction")]
                kind.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(numbers, tf.int32))
                kind.attr["dtype"].type = tf.int32.as_datatype_enum
                node.op = "PyFunc"
                node.input[:] = [
                    f"{kind.name}:output:0",
                    f"{rank.name}:value:0",
                    scale,
                    *values,
                    *controls,
                ]
                node.ClearField("attr")
                node.attr["token"].s = _TOKEN.encode()
                leading = [each.as_datatype_enum for each in (tf.int32, tf.int32, tf.float64)]
                node.attr["Tin"].list.type[:] = [*leading, *types]
                node.attr["Tout"].list.type[:] = types
            elif node.op == "TreadleWait":
                start = inputs[0].partition(":")[0]
                node.op = "IdentityN"
                node.input[:] = [*(f"{start}:output:{at}" for at in range(len(types))), *controls]
                calls[f"{node.name}:results"] = f"{node.name}:output"

        def renamed(name, calls=calls):
            output, _, index = name.rpartition(":")
            return f"{calls[output]}:{index}" if output in calls else name

        for node in function.node_def:
            node.input[:] = map(renamed, list(node.input))
        for key in function.ret:
            function.ret[key] = renamed(function.ret[key])
    return library


class Divided:
    """`specs` are the function's arguments. `rows` says of each which number of rows it has."""

    def __init__(self, function, specs, rows, form="part", **options):
        self.traced = tf.function(function, autograph=False).get_concrete_function(*specs)
        self.rows, self.form = rows, form
        self.inputs = [("whole", -1) if each is None else (form, each) for each in rows]
        library = plans.library_of(self.traced)
        self.plan = plans.make_plan(self.traced, library, self.inputs, "a test", **options)
        draws = program.new_draws()
        program.start_draws(draws, self.plan)
        runnable = _with_threads_for_workers(
            type(self.plan.library).FromString(self.plan.library.SerializeToString())
        )
        self.program = program.Program(
            self.traced, dataclasses.replace(self.plan, library=runnable), draws
        )
        self._variables = [*self.traced.variables, draws, self.program._doubts]

    def run(self, arguments, *counts, earlier=()):
        """Each worker's results and variables. `counts` are theirs, for each number of rows.

        `earlier` are the arguments of steps to take first.
        """
        global _meeting
        size = len(counts[0])
        _meeting = _Meeting(size)
        with concurrent.futures.ThreadPoolExecutor(size) as threads:
            running = [
                threads.submit(self._work, [*earlier, arguments], counts, rank)
                for rank in range(size)
            ]
        errors = [each.exception() for each in running if each.exception()]
        # TensorFlow's errors name a broken barrier only in their text, and Python's only by type.
        for error in sorted(errors, key=lambda each: "BrokenBarrier" in f"{each!r} {each}"):
            raise error
        return [each.result() for each in running]

    def run_alone(self, arguments):
        """As the only worker, on the function's own variables."""
        global _meeting
        _meeting = _Meeting(1)
        return self._take_step(self._worker({}, 0), arguments, [[len(arguments[0])]], 0)

    def assert_same(self, arguments, *shares, tolerance=1e-4, earlier=()):
        """Each of `shares` is the workers' counts of the one number of rows, or a list of such."""
        start = [each.numpy() for each in self.traced.variables]
        outcomes = [
            outcome
            for counts in shares
            for outcome in self.run(
                arguments, *(counts if isinstance(counts, list) else [counts]), earlier=earlier
            )
        ]
        for each in earlier:
            self.traced(*map(tf.constant, each))
        expected = self.traced(*map(tf.constant, arguments)), [*self.traced.variables]
        for outcome in outcomes:
            for actual, wanted in zip(
                tf.nest.flatten(outcome), tf.nest.flatten(expected), strict=True
            ):
                assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
                actual, wanted = (np.asarray(each.numpy(), complex) for each in (actual, wanted))
                scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
                np.testing.assert_allclose(actual, wanted, tolerance, tolerance * scale)
        for variable, value in zip(self.traced.variables, start):
            variable.assign(value)

    def _work(self, steps, counts, rank):
        copies = {id(each.handle): tf.Variable(each.numpy()) for each in self._variables}
        worker = self._worker(copies, rank)
        results = [self._take_step(worker, arguments, counts, rank) for arguments in steps]
        return results[-1], [*copies.values()][:-2]

    def _worker(self, copies, rank):
        worker = program.Program.__new__(program.Program)
        vars(worker).update(vars(self.program), order=tf.Variable(rank))
        worker._fixed = [
            copies[id(each)].handle if id(each) in copies else each for each in worker._fixed
        ]
        worker._fixed[-3] = worker.order.handle
        return worker

    def _take_step(self, worker, arguments, counts, rank):
        columns = [layouts.Column((), ("part",), each) for each in map(tuple, counts)]
        layout = layouts.layout_of(columns, rank, [count > 0 for count in counts[0]])
        own = []
        for argument, number in zip(arguments, self.rows):
            if number is not None and self.form == "part":
                begin, count = layout.bounds[2 + 3 * number :][:2]
                argument = argument[begin : begin + count]
            own.append(tf.constant(argument))
        try:
            sums = np.sum(_meeting.all_given(rank, worker.prepare(own, layout, False)), axis=0)
        except Exception:
            _meeting.barrier.abort()
            raise
        return worker.apply(sums)
