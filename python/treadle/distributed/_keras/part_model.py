"""Runs a model's predict step on the parts of a stream, in any order and with no other worker."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from treadle._errors import BadRequest
from treadle._tables.arrow import pa
from treadle.distributed._core import alone
from treadle.distributed._data.stream import length_of
from treadle.distributed._dividing import plans, rows
from treadle.distributed._keras import description, weights
from treadle.distributed._keras.hooks import Keras
from treadle.distributed._keras.score_columns import ScoreColumns
from treadle.distributed._keras.step import _spec_of

_CHANGING_A_TABLE = {"LookupTableInsertV2", "LookupTableRemoveV2", "LookupTableImportV2"}


class PartModel:
    def __init__(
        self, keras: Keras, model: Any, stream: Any, keep: Sequence[str], first_batch: Any
    ) -> None:
        """Tries the step on that batch, and leaves the model as it was."""
        self._stream = stream
        self._keep = keep
        self._keras = keras
        self._model = model
        self._is_eager = runs_eagerly(model)
        self._step: Any = model.predict_step
        #: All that the step may use, in the same order in every process.
        self.variables: list[Any] = []
        #: The kinds of the traced step's ops.
        self.ops: list[str] = []
        with alone.in_step(is_divided=False):
            shapes = None if self._is_eager else self._trace(first_batch)
            outputs = self._try(first_batch)
        #: An eager step has no ops to be known by, so it is known by these.
        self.eager_outputs = [
            each for each in rows.tensors_of(outputs) if self._is_eager and each is not None
        ]
        kept = stream.kept_schema(keep) if keep else pa.schema([])
        names = keras.output_names(model)
        self.columns = ScoreColumns(outputs, outputs if shapes is None else shapes, names, kept)

    def score(self, part: int) -> Iterator[Any]:
        """A seeded layer draws other numbers for each part, and the same whoever scores that."""
        seeds = self._keras.seed_states(self._model)
        before = [each.numpy() for each in seeds]
        try:
            for state, (seed, draws) in zip(seeds, before) if part else ():
                state.assign([zlib.crc32(f"{seed} {part}".encode()) >> 1, draws])
            for batch, kept in self._stream.read_part(part, self._keep):
                count = length_of(batch)
                if kept is not None and kept.num_rows != count:
                    raise BadRequest(
                        f"transform has made {count} rows of {kept.num_rows}, so the kept columns "
                        "cannot be put beside their scores",
                        "with keep, have transform return each row in its place",
                    )
                if not count:
                    continue
                with alone.in_step(is_divided=False):
                    outputs = self._step(batch)
                yield self.columns.batch_of(outputs, kept, count)
        finally:
            for state, value in zip(seeds, before):
                state.assign(value)

    def _trace(self, batch: Any) -> Any:
        """For any number of rows, as each part ends with a short batch. Returns the outputs."""
        own = self._keras.step_function(self._model, "predict")

        def step(data: Any) -> Any:
            # Ops that count their own draws would otherwise draw the same on every worker.
            graph = tf.compat.v1.get_default_graph()
            if graph.seed is not None:
                process = [os.environ.get(f"TREADLE_{name}") for name in ("TASK", "ATTEMPT")]
                graph.seed = zlib.crc32(f"{graph.seed} {process}".encode())
            return own(data)

        self._step = tf.function(step, autograph=False, reduce_retracing=True)
        specs = rows.with_columns(batch, map(_spec_for_any_rows, rows.columns_of(batch)))
        traced = self._step.get_concrete_function(specs)
        by_handle = plans.variables_of(traced)  # in the order of their addresses
        handles = map(id, traced.captured_inputs)
        self.variables = [by_handle[each] for each in handles if each in by_handle]
        graph = traced.graph.as_graph_def()
        nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
        self.ops = sorted(node.op for node in nodes)
        if _CHANGING_A_TABLE.intersection(self.ops):
            raise _carries_state("a lookup table")
        return traced.structured_outputs

    def _try(self, batch: Any) -> Any:
        model = self._model
        for layer in self._keras.layers(model):
            if getattr(layer, "stateful", False) and hasattr(layer, "states"):
                raise _carries_state(f"the state of the layer {layer.name}")
        if self._is_eager and not model.built:
            self._step(batch)
        self.variables = weights.distinct(model.variables if self._is_eager else self.variables)
        seeds = self._keras.seed_states(model)
        drawn = [each.numpy() for each in seeds]
        fixed = weights.distinct(self.variables, seeds)
        before = [tf.identity(each) for each in fixed]
        outputs = self._step(batch)
        for state, value in zip(seeds, drawn):
            state.assign(value)
        for variable, value in zip(fixed, before):
            if weights.digest_of([variable]) != weights.digest_of([value]):
                variable.assign(value)
                raise _carries_state(f"the variable {description.name_of_variable(variable)}")
        return outputs


def runs_eagerly(model: Any) -> bool:
    return bool(model.run_eagerly or tf.config.functions_run_eagerly())


def _spec_for_any_rows(column: Any) -> Any:
    shape = tuple(column.shape)
    return _spec_of(column, shape and (None, *shape[1:]))


def _carries_state(subject: str) -> BadRequest:
    return BadRequest(
        f"the model's predict step changes {subject}, so each batch depends on those before it, "
        "and the data cannot be scored in parts",
        "call predict without to=, which takes the batches in order, and write its result",
    )
