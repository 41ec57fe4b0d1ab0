"""A call of `predict` with `to`: what it is given, and how all workers come to one model."""

from __future__ import annotations

import inspect
import os
from collections.abc import Sequence
from typing import Any

from treadle._errors import BadRequest
from treadle.distributed._core import agreement, encoding, heap
from treadle.distributed._core.backups import State, backup_id
from treadle.distributed._core.course import Course, calling
from treadle.distributed._core.sharing import share
from treadle.distributed._core.team import team
from treadle.distributed._data.files import portable
from treadle.distributed._data.source import no_rows
from treadle.distributed._data.stream import length_of, stream_of
from treadle.distributed._dividing import layouts, rows
from treadle.distributed._dividing.layouts import Batch, Shape
from treadle.distributed._keras import description, methods, weights
from treadle.distributed._keras.adapted import Adapted
from treadle.distributed._keras.call_identity import facts_of_model, identity_of
from treadle.distributed._keras.feeds import Feed
from treadle.distributed._keras.hooks import Keras
from treadle.distributed._keras.part_model import PartModel, runs_eagerly
from treadle.distributed._keras.prediction import PREDICT, Prediction, require_same_call
from treadle.distributed._scoring import rounds
from treadle.distributed._scoring.folder import FIRST_BATCH, Marker, ScoreFolder
from treadle.distributed._scoring.scorer import Source


class Scoring:
    def __init__(
        self,
        keras: Keras,
        model: Any,
        arguments: Sequence[Any],
        keywords: dict[str, Any],
        to: str,
        keep: Sequence[str],
    ) -> None:
        self._keras = keras
        self._model = model
        self._stream = _stream_in(keras, model, arguments, keywords).for_model(model)
        self._folder = ScoreFolder(to)
        self._keep = list(dict.fromkeys(keep))
        self._constants: list[int] = []  # digests of the step's, once the group has built it
        if self._keep:
            self._stream.kept_schema(self._keep)

    def run_alone(self) -> int:
        heap.keep_freed_memory()
        batch = self._first_batch()
        scoring = self._part_model(batch)
        count = rounds.score_alone(
            self._folder, self._marker(scoring, batch), self._source(scoring)
        )
        self._folder.note_filled()
        return count

    def run_in_group(self) -> int:
        methods.prepare_process(self._model, "predict")
        with calling():
            agreement.digests_agreed.clear()
            course = self._find_course()
            if course.has_ended and not team().has_state:
                count = (course.state or {})["result"]
            else:
                count = self._score(course)
            if course.keeps_backups:
                course.finish(lambda: {"result": count, "files": course.identity.files}, None)
        self._folder.note_filled()
        return int(count)

    def _find_course(self) -> Course:
        stream = self._stream
        facts = {"keep": self._keep, "folder": portable(self._folder.url)}
        require_same_call(self._keras, self._model, facts | {"batch_size": stream.batch_size})
        team().required_size = 0
        own = identity_of("scoring", self._keras, self._model, facts, {})
        own.facts |= {f"its data's {key}": each for key, each in stream.facts().items()}
        own.files = stream.files()
        course = Course(PREDICT, own)
        if team().has_state:
            stream.keep_only(share(PREDICT, 0, lambda: course.identity.files))
            course.begin_anew(course.identity.first_weights)  # the folder tells what is done
        return course

    def _score(self, course: Course) -> int:
        batch = self._first_batch()
        scoring = self._chiefs_part_model(batch)
        together = rounds.GroupScoring(self._folder, course, lambda: self._capture(scoring))
        if not course.notes:
            together.begin(self._marker(scoring, batch), self._stream.parts())
            return together.score(self._source(scoring))
        state = together.join()
        course.finish_restoring()
        course.identity.files = state["files"]  # which the notes leave out
        if "result" in state:
            return int(state["result"])
        own_files = self._stream.files()
        self._stream.keep_only(state["files"])
        for variable, value in zip(scoring.variables, state["variables"]):
            variable.assign(value)
        changes: list[bool] = []
        Adapted(self._keras, self._model, lambda: changes.append(True)).restore(state["adapted"])
        if changes or self._stream.files() != own_files:  # another file may have wider columns
            scoring = self._part_model(self._first_batch())
        return together.score(self._source(scoring))

    def _first_batch(self) -> Any:
        for part in range(self._stream.parts()):
            for batch, _ in self._stream.read_part(part):
                if length_of(batch):
                    return batch
        raise no_rows(self._stream.paths)

    def _chiefs_part_model(self, batch: Any) -> PartModel:
        """Makes the model the chief's, and finds any difference that cannot be mended so."""
        if not runs_eagerly(self._model):
            self._constants = Prediction(self._keras, self._model, _OneBatch(batch), []).build()
            return self._part_model(batch)
        Adapted(self._keras, self._model, lambda: None).take_chiefs(PREDICT)
        scoring = self._part_model(batch)
        facts = description.of_variables("variable", scoring.variables)
        agreement.require_same(PREDICT, "model", facts)
        weights.copy_from_chief(PREDICT, scoring.variables)
        return scoring

    def _part_model(self, batch: Any) -> PartModel:
        return PartModel(self._keras, self._model, self._stream, self._keep, batch)

    def _source(self, scoring: PartModel) -> Source:
        return Source(self._stream.parts(), scoring.columns.schema, scoring.score)

    def _capture(self, scoring: PartModel) -> State:
        return {
            "files": self._stream.files(),
            "variables": [*map(encoding.OnHost, scoring.variables)],
            "adapted": Adapted(self._keras, self._model, lambda: None).state,
        }

    def _marker(self, scoring: PartModel, batch: Any) -> Marker:
        keras, model, stream = self._keras, self._model, self._stream
        seeds = keras.seed_states(model)  # an unseeded layer has others in each process
        adapted = Adapted(keras, model, lambda: None).digest
        first = [*rows.tensors_of(rows.columns_of(batch)), *scoring.eager_outputs]
        told = {
            "model": [facts_of_model(keras, model), adapted, scoring.ops, self._constants],
            "weights": weights.digest_of(weights.distinct(scoring.variables, seeds)),
            "data": [stream.facts(), [*map(os.path.basename, stream.files())], stream.parts()],
            "columns": [(each.name, str(each.type)) for each in scoring.columns.schema],
            FIRST_BATCH: int(rows.fingerprint(first)),
        }
        return Marker(backup_id(), {key: encoding.digest(each) for key, each in told.items()})


class _OneBatch(Feed):
    """A batch to trace a step with. It is not cut, since no such step is taken."""

    def __init__(self, element: Any) -> None:
        super().__init__(PREDICT, None)
        self._element = element

    def next_batch(self) -> Batch:
        columns = [*map(layouts.column_of, rows.columns_of(self._element))]
        layout = layouts.layout_of(columns, 0, [True])
        return Batch(self._element, layout)

    def static_shapes(self, shapes: Sequence[Shape]) -> tuple[Shape, ...]:
        return tuple(shapes)


def _stream_in(keras: Keras, model: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    own = keras.package.Model.predict
    if type(model).predict is not own:
        raise BadRequest(
            f"{type(model).__name__} has a predict of its own, which is not called with to=",
            "override predict_step instead",
        )
    given = dict(inspect.signature(own).bind(model, *arguments, **keywords).arguments)
    if (stream := stream_of(given["x"])) is None:
        raise BadRequest(
            f"with to=, the data must be a stream, and is of type {type(given['x']).__name__}",
            "pass what distributed.stream_table or stream_files returns, and change its batches "
            "with transform= or parse; or leave to= out, and write what predict returns",
        )
    for name, value in given.items():
        if name not in ("self", "x", "verbose") and value is not None:
            raise BadRequest(
                f"with to=, predict takes no {name}, since it scores the stream's batches in parts",
                f"leave {name} out",
            )
    return stream
