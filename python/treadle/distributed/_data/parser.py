"""Runs the `parse` of `stream_files`, which takes one record, on a batch of them."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.data.util import structure

from treadle._errors import BadRequest, Error
from treadle.distributed._data import tensors, vectorizing

# TensorFlow quotes a record in its error, and fails to raise one that is then not UTF-8.
_FAILURES = (tf.errors.OpError, UnicodeDecodeError)
_LONGEST_CAUSE = 500


class Parser:
    strings = staticmethod(tensors.strings)

    def __init__(
        self, parse: Callable[[Any], Any] | None, sample: Callable[[], Any] | None
    ) -> None:
        """`sample` gives the first records' offsets and bytes. Without it none is made ragged."""
        self._parse = parse or tf.identity
        self._mapped = tf.data.Dataset.from_tensors(b"").map(self._parse)
        self._traced: Any = self._mapped._functions()[0].function if parse else None
        #: All that `parse` reads of an Example. It is empty if that is not known.
        self.features = vectorizing.features_of(self._traced) if parse else []
        self._specs = tf.nest.flatten(self._mapped.element_spec)
        self._are_ragged = self._find_ragged(sample) if sample else [False] * len(self._specs)
        self._one_by_one = tensors.traced(self.one_by_one, [tf.TensorSpec([None], tf.string)])
        outputs = self._one_by_one.structured_outputs
        self.element_spec = tf.nest.map_structure(tf.type_spec_from_value, outputs)

    def batch_of(self, offsets: Any, values: Any, refusal: Callable[[int, str], Error]) -> Any:
        """`refusal` makes the error for a row, from its cause."""
        with tf.device("CPU:0"):
            for way in list(self._fast_ways):
                with contextlib.suppress(*_FAILURES):
                    if (columns := way(offsets, values)) is not None:
                        return tf.nest.pack_sequence_as(self.element_spec, columns)
                self._fast_ways = [each for each in self._fast_ways if each is not way]
            records = tensors.strings(offsets, values)
            try:
                return self._one_by_one(records)
            except _FAILURES as error:
                raise self._explained(records, refusal, error) from None

    def one_by_one(self, records: Any) -> Any:
        def wrapped(record: Any) -> Any:
            return tuple(
                tf.RaggedTensor.from_tensor(each[None], ragged_rank=_ragged_rank(each))
                if is_ragged
                else each
                for each, is_ragged in zip(self._flat(record), self._are_ragged)
            )

        options = tf.data.Options()  # optimising a pipeline takes longer than running this one
        options.autotune.enabled = False
        options.experimental_optimization.apply_default_optimizations = False
        parsed = tf.data.Dataset.from_tensor_slices(records).map(_as_it_is(wrapped))
        batch = parsed.batch(tf.size(records, tf.int64)).with_options(options).get_single_element()
        columns = [
            each.merge_dims(0, 1) if is_ragged else each
            for each, is_ragged in zip(batch, self._are_ragged)
        ]
        return tf.nest.pack_sequence_as(self._mapped.element_spec, columns)

    def _flat(self, record: Any) -> list[Any]:
        """Through the one trace of `parse`, in which tf.data has made tensors of its results."""
        if self._traced is None:
            return [record]
        element = structure.from_compatible_tensor_list(
            self._mapped.element_spec, self._traced(record)
        )
        return list(tf.nest.flatten(element))

    @functools.cached_property
    def _fast_ways(self) -> list[vectorizing.Way]:
        """One that has failed on a batch would probably fail on the next, and is dropped."""
        is_dense = all(isinstance(spec, tf.TensorSpec) for spec in self._specs)
        return vectorizing.ways_for(self._traced, self.features) if is_dense else []

    def _find_ragged(self, sample: Callable[[], Any]) -> list[bool]:
        """A dense result is ragged if it comes of a RaggedFeature, or varies among the first."""
        are_open = [
            isinstance(spec, tf.TensorSpec)
            and bool(spec.shape.rank)
            and not spec.shape.is_fully_defined()
            for spec in self._specs
        ]
        if not any(are_open):
            return are_open
        shapes: list[set[Any]] = [set() for _ in are_open]
        if tf.executing_eagerly():
            for record in tensors.strings(*sample()):
                with contextlib.suppress(*_FAILURES):  # it is reported in its turn
                    for seen, each in zip(shapes, self._flat(record)):
                        seen.add(str(getattr(each, "shape", None)))
        # A result is one of the trace's outputs, unless it is None.
        places = itertools.accumulate(
            len(structure.get_flat_tensor_specs(each)) for each in self._specs
        )
        return [
            is_open and (len(seen) > 1 or _comes_of_ragged_feature(self._traced.outputs[end - 1]))
            for is_open, seen, end in zip(are_open, shapes, places)
        ]

    def _explained(self, records: Any, refusal: Callable[[int, str], Error], error: Any) -> Error:
        first: list[Any] = []
        for row, record in enumerate(records):
            try:
                parsed = self._flat(record)
            except _FAILURES as own:
                return refusal(row, _cause_of(own))
            first = first or parsed
            for one, other, is_ragged in zip(first, parsed, self._are_ragged):
                if isinstance(one, tf.Tensor) and not is_ragged and one.shape != other.shape:
                    cause = f"it gives the shape {other.shape}, and others of its batch {one.shape}"
                    return BadRequest(
                        refusal(row, cause).message,
                        "pad the value to one shape, or read it with tf.io.RaggedFeature",
                    )
        return refusal(0, f"or on another of its batch: {_cause_of(error)}")


def _as_it_is(function: Any) -> Any:
    return tf.autograph.experimental.do_not_convert(function)


def _ragged_rank(value: Any) -> int:
    """Of the value with one more axis in front: up to its last axis of unknown size."""
    return 1 + max(axis for axis, size in enumerate(value.shape) if size is None)


def _comes_of_ragged_feature(output: Any) -> bool:
    """Only by tensors whose size is open too, so not by one that has been padded or summed."""
    seen, unvisited = set(), [output]
    while unvisited:
        op = unvisited.pop().op
        if op.type.startswith("Parse") and op.type.endswith("ExampleV2"):
            kinds = [name for name in op.node_def.attr if name.endswith("ragged_value_types")]
            return any(map(op.get_attr, kinds))
        if op.name not in seen:
            seen.add(op.name)
            unvisited += [each for each in op.inputs if not each.shape.is_fully_defined()]
    return False


def _cause_of(error: Any) -> str:
    """TensorFlow puts the op's place in the program first, and the op's name last."""
    is_binary = isinstance(error, UnicodeDecodeError)
    message = error.object.decode(errors="backslashreplace") if is_binary else error.message
    cause = " ".join(message.rpartition("\n\n")[2].partition("[[{{node")[0].split()) or message
    return "".join(each if each.isprintable() else "?" for each in cause[:_LONGEST_CAUSE])
