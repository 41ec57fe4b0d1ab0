"""Chooses a feed for each input of `fit` or `evaluate`, and changes what Keras reads to suit."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from treadle._errors import BadRequest
from treadle.distributed._core import agreement
from treadle.distributed._core.discovery import current_task
from treadle.distributed._core.team import team
from treadle.distributed._data.datasets import is_sharded
from treadle.distributed._data.stream import stream_of
from treadle.distributed._keras import array_input, sources
from treadle.distributed._keras.array_feed import ArrayFeed
from treadle.distributed._keras.dataset_feeds import ShardFeed, WholeFeed
from treadle.distributed._keras.feeds import Feed
from treadle.distributed._keras.hooks import Keras
from treadle.distributed._keras.runs import EVALUATE, FIT
from treadle.distributed._keras.stream_feed import StreamFeed

DATA = "data"
VALIDATION = "validation data"
_PARTS = ("x", "y", "sample_weight")


def feeds_of_evaluate(keras: Keras, model: Any, arguments: dict[str, Any]) -> dict[str, Feed]:
    given = [*map(arguments.get, _PARTS)]
    return {DATA: _feed_for(keras, model, EVALUATE, given, arguments.get("steps"))}


def feeds_of_predict(keras: Keras, model: Any, arguments: dict[str, Any]) -> dict[str, Feed]:
    given = [arguments.get("x"), None, None]
    return {DATA: _feed_for(keras, model, "distributed.predict", given, arguments.get("steps"))}


def feeds_of_fit(keras: Keras, model: Any, arguments: dict[str, Any]) -> dict[str, Feed]:
    """Takes the arguments that a feed now sees to out of `arguments`."""
    parts = [*map(arguments.get, _PARTS)]
    feed = _feed_for(keras, model, FIT, parts, arguments.get("steps_per_epoch"))
    feeds = {DATA: feed}
    if isinstance(feed, StreamFeed):  # or Keras says that its default of True is ignored
        arguments.setdefault("shuffle", False)
    if (given := arguments.get("validation_data")) is not None:
        parts = arguments["validation_data"] = keras.package.utils.unpack_x_y_sample_weight(given)
        steps = arguments.get("validation_steps")
        feeds[VALIDATION] = _feed_for(keras, model, EVALUATE, parts, steps)
    elif isinstance(feed, ArrayFeed) and (part := arguments.pop("validation_split", 0)):
        feeds[DATA], feeds[VALIDATION] = array_input.hold_out(feed.arrays, part, (FIT, EVALUATE))
    if arguments.get("class_weight") and isinstance(feed, (ArrayFeed, StreamFeed)):
        if arguments.get("sample_weight") is not None:
            raise BadRequest(
                "fit was given both class_weight and sample_weight", "give one of them"
            )
        feeds[DATA].add_weights = keras.class_weigher(arguments.pop("class_weight"))
    return feeds


def hand_to_keras(
    feeds: Mapping[str, Feed], setup: Mapping[str, Any], arguments: dict[str, Any]
) -> None:
    """`setup` is that of the attempt in which the call first began."""
    for topic, feed in feeds.items():
        feed.prepare(setup[topic], setup["seed"])
    arguments["x"] = feeds[DATA].keras_input
    if isinstance(feeds[DATA], ArrayFeed):
        arguments.update(y=None, sample_weight=None)
    if validation := feeds.get(VALIDATION):
        rest = () if isinstance(validation, ArrayFeed) else arguments["validation_data"][1:]
        arguments["validation_data"] = (validation.keras_input, *rest)


def _feed_for(keras: Keras, model: Any, name: str, given: Sequence[Any], steps: int | None) -> Feed:
    """For x, y and sample_weight, of which Keras takes so many `steps` at a time."""
    data, topic = given[0], VALIDATION if name == EVALUATE else DATA
    stream = stream_of(data)
    if not stream and array_input.are_arrays(data):
        return array_input.feed_for(keras, name, topic, given)
    sharded = isinstance(data, tf.data.Dataset) and is_sharded(data)
    facts: dict[str, object] = {"whether the data is sharded": sharded}
    if stream:
        facts["the stream"] = {"batch_size": stream.batch_size, "shuffle": stream.shuffle}
    elif not sharded:
        facts["the data's length"] = sources.length_of(data)
    agreement.require_same(name, topic, facts, agreement.SAME_DATA)
    if stream:
        # A newcomer is not held to the files, as more may have arrived.
        files = {"the stream's list of files": [*map(os.path.basename, stream.paths)]}
        agreement.require_same(name, "", files, agreement.SAME_DATA)
        return StreamFeed(name, stream.for_model(model), name == FIT)
    if sharded:
        agreement.require_fixed_size()
        team().required_size = current_task().num_workers
    feed = ShardFeed(name, data) if sharded else WholeFeed(name, data)
    is_endless = steps is not None and sources.length_of(data) is None
    feed.is_endless = bool(agreement.gather_numbers(name, is_endless).any())
    return feed
