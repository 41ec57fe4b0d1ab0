"""A call of `predict` that returns its result. Its steps are divided as an evaluation's are."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from treadle._errors import BadRequest
from treadle.distributed._core import agreement
from treadle.distributed._core.course import Course
from treadle.distributed._core.sharing import share
from treadle.distributed._core.team import team
from treadle.distributed._data.datasets import is_sharded
from treadle.distributed._keras import callbacks, inputs, weights
from treadle.distributed._keras.array_feed import ArrayFeed
from treadle.distributed._keras.call_identity import identity_of
from treadle.distributed._keras.dataset_feeds import DatasetFeed
from treadle.distributed._keras.hooks import Keras
from treadle.distributed._keras.position import Position
from treadle.distributed._keras.runs import Run
from treadle.distributed._keras.step import Traces

PREDICT = "distributed.predict"
_SAME_ORDER = "seed what shuffles the rows (keras.utils.set_random_seed), or leave them unshuffled"


class Prediction(Run):
    name = PREDICT
    kind = "predict"
    stop_flag = "stop_predicting"
    _first_state = ""

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        data = self._feed.keras_input
        with self._keras.predicting_by(self._model, data, self._run_steps, self._change_step):
            yield

    def build(self) -> list[int]:
        """Makes the model the chief's, without a step. Returns digests of the step's constants."""
        self._build()
        return [digest for _, digest in self._step.constants()] if self._step else []

    def has_changed_the_model(self) -> bool:
        """As a stateful RNN does, or a layer that draws numbers."""
        return self._is_built and self._state() != self._first_state

    def digest_of_adapted(self) -> int:
        return self._adapted.digest

    def _state(self) -> str:
        draws = Traces.of(self._keras, self._model, self.kind).draws
        counters = self._keras.step_counters(self._model, self.kind)
        return weights.digest_of(weights.distinct([*self._step_variables(), draws], counters))

    def _build(self) -> bool:
        kept = self._keras.kept_with_function(self._model, self.kind)
        if kept.get("adapted") != self._adapted.digest:  # another call may have replaced them
            Traces.of(self._keras, self._model, self.kind).forget()
        has_data = super()._build()
        kept["adapted"], self._first_state = self._adapted.digest, self._state()
        return has_data

    def _forget_traces(self) -> None:
        Traces.of(self._keras, self._model, self.kind).forget()
        super()._forget_traces()

    def _run_steps(self, iterator: Any) -> Any:
        self._feed.use(iterator)
        most, outputs = int(self._model.steps_per_execution or 1), []
        if self.is_passing_over:
            self._feed.pass_over(most)
            calls = self.position.calls
            outputs += [tf.zeros([1])] * (
                calls < self.target.calls and calls not in self.target.ends
            )
        else:
            while len(outputs) < most and self._take_step(None):
                outputs.append(self._logs)
        self.position.end_call(bool(outputs))
        if not outputs:
            raise StopIteration
        return self._keras.join_outputs(outputs)


def predict(
    keras: Keras,
    model: Any,
    keras_predict: Callable[..., Any],
    arguments: dict[str, Any],
    defaults: dict[str, Any],
) -> Any:
    if isinstance(arguments["x"], tf.data.Dataset) and is_sharded(arguments["x"]):
        raise BadRequest(
            "predict was given data from shard or shard_files, whose rows have lost their order",
            "give every worker the whole dataset, or use distributed.stream_table or stream_files",
        )
    facts = {name: (defaults | arguments)[name] for name in ("batch_size", "steps")}
    facts["steps_per_execution"] = int(model.steps_per_execution or 1)
    require_same_call(keras, model, facts)
    feeds = inputs.feeds_of_predict(keras, model, arguments)
    feed = feeds[inputs.DATA]
    if isinstance(feed, ArrayFeed):  # a result for another order would not fit this worker's rows
        order = feed.facts["order"] = f"{feed.arrays.own_order:08x}"
        agreement.require_same(PREDICT, "", {"the order of its rows": order}, _SAME_ORDER)
    own = identity_of("predict", keras, model, facts, feeds)
    course = Course(PREDICT, own)
    inputs.hand_to_keras(feeds, course.identity.setup, arguments)
    arguments = {key: value for key, value in arguments.items() if key in defaults}
    run = Prediction(keras, model, feed, callbacks.given_in(keras, arguments))
    if course.state and team().has_state:
        now = share(PREDICT, 0, lambda: (own.first_weights, own.files, run.digest_of_adapted()))
        then = course.identity.first_weights, course.identity.files, course.state["adapted"]
        # A dataset's identity tells neither what it reads nor in which order.
        if course.state["changes_model"] or isinstance(feed, DatasetFeed) or now != then:
            course.begin_anew(now[0])
            course.identity.files = now[1]
    if course.state:
        result = _unpacked(course.state["result"])
        if isinstance(feed, DatasetFeed):  # its shuffles must have drawn as they would have
            run.target, run.is_passing_over = Position(**course.state["position"]), True
            with run.installed():
                keras_predict(**arguments | {"callbacks": None, "verbose": 0})
    else:
        last = {"on_predict_batch_end": run.end_step}
        callbacks.arrange(keras, arguments, {}, last, callbacks.FOR_THE_CHIEF + callbacks.WRITING)
        with run.installed():
            result = keras_predict(**arguments)
    feed.end_pass()
    course.record_ending(
        lambda: {
            "result": _packed(result),
            "position": dataclasses.asdict(run.position),
            "changes_model": run.has_changed_the_model(),
            "adapted": run.digest_of_adapted(),
        }
    )
    return result


def require_same_call(keras: Keras, model: Any, arguments: dict[str, Any]) -> None:
    facts = {
        "Keras's version": type(keras).__name__,
        "run_eagerly": bool(model.run_eagerly),
        "jit_compile": bool(model.jit_compile),
    }
    agreement.require_same(PREDICT, "arguments", facts | arguments)


def _packed(result: Any) -> dict[str, Any]:
    """A backup holds only dense arrays."""

    def pack(output: Any) -> tuple[str, Any]:
        if isinstance(output, tf.RaggedTensor):
            return "ragged", [output.flat_values, output.nested_row_splits]
        if isinstance(output, tf.SparseTensor):
            return "sparse", [output.indices, output.values, output.dense_shape]
        return "dense", [output]

    structure = tf.nest.map_structure(lambda _: 0, result)
    return {"structure": structure, "outputs": [*map(pack, tf.nest.flatten(result))]}


def _unpacked(packed: dict[str, Any]) -> Any:
    makers = {
        "ragged": tf.RaggedTensor.from_nested_row_splits,
        "sparse": tf.SparseTensor,
        "dense": lambda array: array,
    }
    outputs = [makers[kind](*parts) for kind, parts in packed["outputs"]]
    return tf.nest.pack_sequence_as(packed["structure"], outputs)
