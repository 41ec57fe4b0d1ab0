"""`adapt` itself, which chooses a tally for each layer."""

from __future__ import annotations

import json
from typing import Any

import tensorflow as tf

from treadle._errors import BadRequest
from treadle.distributed._adapting import rounds
from treadle.distributed._adapting.counts import Counts
from treadle.distributed._adapting.moments import Moments
from treadle.distributed._adapting.parts import parts_of
from treadle.distributed._adapting.privates import Preprocessing
from treadle.distributed._adapting.quantiles import Quantiles
from treadle.distributed._adapting.tally import Tally
from treadle.distributed._core.discovery import current_task, works_alone
from treadle.distributed._data.datasets import is_sharded
from treadle.distributed._data.stream import stream_of

_TALLIES: dict[str, type[Tally]] = {
    "Discretization": Quantiles,
    "IntegerLookup": Counts,
    "Normalization": Moments,
    "StringLookup": Counts,
    "TextVectorization": Counts,
}
# Those on which a tally's result depends.
_SETTINGS = (
    *("axis", "epsilon", "max_tokens", "ngrams"),
    *("num_bins", "output_mode", "split", "standardize"),
)


def adapt(layer: Any, data: Any) -> None:
    """`layer.adapt` on all of the data, with each worker reading only its part.

    Of batches that have labels, only the inputs count. All workers get the same statistics.
    """
    if isinstance(layer, type) or not callable(getattr(layer, "adapt", None)):
        raise BadRequest(
            f"the first argument is of type {type(layer).__name__}, which cannot be adapted",
            "write distributed.adapt(layer, data) for a layer such as keras.layers.Normalization()",
        )
    keras = Preprocessing.of_layer(layer)
    if keras is None:
        return _adapt_by_itself(layer, data)
    if keras.is_fixed(layer):
        raise BadRequest(
            f"the layer {layer.name} was made with its vocabulary, mean or bin_boundaries",
            "make it without them, or do not adapt it",
        )
    is_space = keras.kind_of(layer) == "FeatureSpace"
    layers: dict[Any, Any] = keras.preprocessors(layer) if is_space else {None: layer}
    # What a layer learns of several features depends on the version of Keras.
    shares_a_layer = len({*map(id, layers.values())}) < len(layers)
    if shares_a_layer or not all(keras.kind_of(each) in _TALLIES for each in layers.values()):
        return _adapt_by_itself(layer, data)
    if layers:
        _adapt_by_tallies(keras, layers, data)
    if is_space:
        keras.mark_adapted(layer)


def _adapt_by_tallies(keras: Preprocessing, layers: dict[str | None, Any], data: Any) -> None:
    names = sorted(layers, key=str)
    kinds = [keras.kind_of(layers[name]) for name in names]

    def make_tallies() -> list[Tally]:
        return [
            _TALLIES[kind](keras, layers[name], form)
            for name, kind, form in zip(names, kinds, parts.forms)
        ]

    with tf.device("CPU:0"):
        parts = parts_of(data, names)
        if works_alone():
            results = rounds.tally_alone(parts, make_tallies())
        else:
            settings = {
                f"its layer{f' for {name}' if name else ''}": f"{kind} {_settings_of(layers[name])}"
                for name, kind in zip(names, kinds)
            }
            settings["its features"] = ", ".join(filter(None, names))
            results = rounds.tally_together(parts, make_tallies, settings)
    for tally, result in zip(make_tallies(), results):
        tally.teach(result)


def _adapt_by_itself(layer: Any, data: Any) -> None:
    """What such a layer learns is not known, so every worker gives it all of the data."""
    is_dataset = isinstance(data, tf.data.Dataset)
    if is_dataset and is_sharded(data) and not works_alone() and current_task().num_workers > 1:
        raise BadRequest(
            f"{type(layer).__name__} adapts in a way of its own, so it cannot be given shards",
            "give every worker the whole dataset, or a stream",
        )
    if is_dataset and stream_of(data) and isinstance(data.element_spec, tuple):
        data = data.map(tf.autograph.experimental.do_not_convert(lambda inputs, *_: inputs))
    layer.adapt(data)


def _settings_of(layer: Any) -> str:
    config = layer.get_config()
    settings = {key: config[key] for key in _SETTINGS if key in config}
    return json.dumps(settings, default=lambda each: getattr(each, "__name__", "a function"))
