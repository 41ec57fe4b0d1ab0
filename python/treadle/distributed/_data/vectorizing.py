"""Runs a traced `parse` on all records at once, which is many times as fast as on each.

With only fixed shapes no row is padded, so the values are the same.
"""

from __future__ import annotations

import functools
import itertools
import json
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from treadle.distributed._data import native, tensors

# Ops whose result for a record depends on that record alone, although they count as stateful.
_HARMLESS_OPS = {"Assert", "ReadVariableOp"}
_TYPE_NAMES = {tf.int64: "int64", tf.float32: "float32", tf.string: "binary"}
_KEYS_INPUTS = (2, 3, 4)  # of ParseExampleV2: the names of its sparse, dense and ragged features

#: Takes the offsets and the bytes of some records. Gives the results of `parse`, or None.
Way = Callable[[Any, Any], "list[Any] | None"]


def ways_for(traced: Any, features: Sequence[bytes]) -> list[Way]:
    """The fastest comes first. Its results must be dense, and `features` are its `features_of`."""
    graphs = (traced.graph, *(inner.graph for inner in traced.graph._functions.values()))
    for op in (op for graph in graphs for op in graph.get_operations()):
        is_fixed = all(each.shape.is_fully_defined() for each in op.outputs)
        if not is_fixed or (op._is_stateful and op.type not in _HARMLESS_OPS):
            return []
    ways: list[Way] = []
    if features and (op := _dense_parser(traced)) and (rest := _rest_after(traced, op)):
        ways.append(_OwnDecoder(op, features, rest))
    if whole := _vectorized(traced, [tf.TensorSpec([], tf.string)]):
        ways.append(lambda offsets, values: list(whole(tensors.strings(offsets, values))))
    return ways


def _vectorized(function: Callable[..., Any], specs: Sequence[Any]) -> Any:
    def for_all(*columns: Any) -> Any:
        return tf.vectorized_map(lambda row: function(*row), columns, fallback_to_while_loop=False)

    with_rows = [tf.TensorSpec([None, *spec.shape], spec.dtype) for spec in specs]
    own_thread = threading.get_ident()

    def is_of_another_thread(record: Any) -> bool:
        return bool(record.thread != own_thread)

    # For an op that it cannot convert, TensorFlow logs pages, and has no one kind of error.
    tf.get_logger().addFilter(is_of_another_thread)
    try:
        return tensors.traced(for_all, with_rows)
    except Exception:
        return None
    finally:
        tf.get_logger().removeFilter(is_of_another_thread)


def features_of(traced: Any) -> list[bytes]:
    """The names of the features that it parses, if nothing else looks at the record."""
    readers = traced.inputs[0].consumers()
    if len(readers) != 1 or readers[0].type != "ParseExampleV2":
        return []
    keys = [tf.get_static_value(readers[0].inputs[place]) for place in _KEYS_INPUTS]
    if any(each is None for each in keys):
        return []
    return [name for each in keys for name in each]


def _dense_parser(traced: Any) -> Any:
    """The op that alone looks at the record, if all of its features are dense."""
    (op,) = traced.inputs[0].consumers()
    is_dense = len(op.outputs) == len(op.get_attr("Tdense"))
    return op if is_dense and not traced.graph._functions else None


def _rest_after(traced: Any, op: Any) -> Callable[[list[Any]], Any] | None:
    """What makes the function's results of that op's, for all rows. Most only pick among them."""
    origins = [*map(_origin_of, traced.outputs)]
    if all(each.op is op for each in origins):
        return lambda features: [features[each.value_index] for each in origins]
    specs = [tf.TensorSpec(each.shape, each.dtype) for each in op.outputs]
    rest = _vectorized(lambda *features: _after(traced, op, features), specs)
    # An ordinary call would check each column's type, which takes as long as the decoding.
    return rest and functools.partial(rest._call_flat, captured_inputs=rest.captured_inputs)


def _origin_of(tensor: Any) -> Any:
    is_copy = tensor.op.type == "Identity" and not tensor.op.control_inputs
    return _origin_of(tensor.op.inputs[0]) if is_copy else tensor


def _after(traced: Any, op: Any, features: Sequence[Any]) -> list[Any]:
    """The traced function's results, with these in the place of that op's."""
    replaced = zip([*op.outputs, *traced.inputs[1:]], [*features, *traced.captured_inputs])
    results: list[Any] = tf.graph_util.import_graph_def(
        traced.graph.as_graph_def(),
        {old.name: tf.identity(new) for old, new in replaced}
        | {traced.inputs[0].name: tf.constant(b"")},
        [each.name for each in traced.outputs],
    )
    return results


class _OwnDecoder:
    """The core's decoder takes a quarter of the time of TensorFlow's. It knows no defaults."""

    def __init__(self, op: Any, keys: Sequence[bytes], rest: Any) -> None:
        self._rest = rest
        self._features = [(each.dtype, tuple(each.shape)) for each in op.outputs]
        counts = [math.prod(shape) for _, shape in self._features]
        names = map(bytes.decode, keys)
        schema = [
            (name, _TYPE_NAMES[dtype], int(count != 1))
            for name, (dtype, _), count in zip(names, self._features, counts)
        ]
        self._request = json.dumps({"schema": schema, "counts": counts}).encode()
        #: For each feature, the number of buffers up to its values.
        self._ends = [
            *itertools.accumulate(1 + depth + (kind == "binary") for _, kind, depth in schema)
        ]

    def __call__(self, offsets: Any, values: Any) -> list[Any] | None:
        if (own := native.decode_fixed(self._request, self._ends[-1], offsets, values)) is None:
            return None
        columns = [
            tensors.reshaped(
                tensors.strings(own.buffer(end - 2, np.int32), own.buffer(end - 1, np.uint8)),
                [own.rows, *shape],
            )
            if dtype is tf.string
            else own.buffer(end - 1, dtype.as_numpy_dtype).reshape(own.rows, *shape)
            for (dtype, shape), end in zip(self._features, self._ends)
        ]
        return list(self._rest(tensors.of_arrays(columns)))
