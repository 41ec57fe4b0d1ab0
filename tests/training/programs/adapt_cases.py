"""adapt_cases.py FOLDER PACKAGE: adapts layers of that Keras, and leaves what they have learnt.

Outside a cluster it holds each to Keras's own `adapt`, and fills FOLDER. Each batch that `noting`
sees adds a line to $SHARED/reads, and is a moment for a blow.
"""

import importlib
import importlib.util
import os
import pickle
import sys
import unittest
from pathlib import Path
from unittest import mock

import blows
import numpy as np
import tensorflow as tf
import treadle
from treadle import distributed
from treadle.distributed._adapting import parts, quantiles, rounds
from treadle.distributed._data import stream

FOLDER, keras = Path(sys.argv[1]), importlib.import_module(sys.argv[2])
layers, Space, Dataset = keras.layers, keras.utils.FeatureSpace, tf.data.Dataset
IS_ALONE = distributed.TaskSpec() is None
WHO = f"{os.environ.get('TASK_INDEX')}-{os.environ.get('TREADLE_ATTEMPT')}"
# The run outside a cluster writes it. TensorFlow 2.15's environment has no pyarrow.
TABLE = importlib.util.find_spec("pyarrow") and FOLDER / "table.parquet"
ROWS = 600
parts._MOST_ROWS_IN_A_PART = 128
stream._LEAST_PART_BYTES = 1

random = np.random.default_rng(0)
ids = random.zipf(1.3, ROWS) % 300 - 1  # with many ties, the mask 0 and the unknown -1
words = np.array([f"wö{each}" for each in ids], object)
words[::50], words[1::50] = "", "[UNK]"
texts = np.array([" ".join(random.choice(words, each % 7)) + "!" for each in range(ROWS)], object)
prices = np.sort(random.lognormal(size=ROWS)).astype("float32")
cubes = random.normal(1000, [1, 2, 3], (ROWS, 2, 3)).astype("float32")
lists = tf.RaggedTensor.from_row_lengths(ids, [0, 1, 3, 0] * (ROWS // 4))
columns = {"id": ids, "word": words, "price": prices, "size": prices[::-1] ** 2}
columns["other id"] = ids + 7
results = {}


def batched(data):
    return Dataset.from_tensor_slices(data).batch(250)


def table(**choices):
    return distributed.stream_table(TABLE, batch_size=64, **choices)


def learnt_by(layer):
    if isinstance(layer, Space):
        layer({name: tf.constant(columns[name][:2]) for name in layer.features})
        own = layer.preprocessors.items()
        return {name: learnt_by(each) for name, each in own if hasattr(each, "adapt")}
    if isinstance(layer, layers.Normalization):
        return {"mean": np.array(layer.mean), "variance": np.array(layer.variance)}
    if isinstance(layer, layers.Discretization):
        return {"bins": np.array(layer.bin_boundaries)}
    lookup = getattr(layer, "_lookup_layer", layer)
    idf = np.array(lookup.idf_weights_const if lookup.output_mode == "tf_idf" else [])
    return {"tokens": [*map(str, layer.get_vocabulary())], "idf": idf}


def assert_alike(ours, theirs, where):
    for key, own in ours.items():
        if isinstance(own, dict):
            assert_alike(own, theirs[key], f"{where}/{key}")
        elif key == "tokens":
            assert own == theirs[key], where
        elif key == "bins":  # Keras's own are no nearer the truth than this
            ranks = np.searchsorted(prices, own) / ROWS
            np.testing.assert_allclose(ranks, np.arange(1, 8) / 8, atol=0.01, err_msg=where)
        else:
            assert own.shape == theirs[key].shape, where
            np.testing.assert_allclose(own, theirs[key], rtol=2e-4, err_msg=where)


def case(name, make, data, for_keras=None):
    layer = make()
    distributed.adapt(layer, data)
    results[name] = learnt_by(layer)
    if IS_ALONE:
        plain = make()
        plain.adapt(data if for_keras is None else for_keras)
        assert_alike(results[name], learnt_by(plain), name)


def refused(words, layer, data):
    with unittest.TestCase().assertRaisesRegex(treadle.BadRequest, words):  # noqa: PT027
        distributed.adapt(layer, data)


def noting(moment):
    def standardize(batch):
        if not IS_ALONE:
            with Path(os.environ["SHARED"], "reads").open("a") as file:
                print(moment, WHO, len(batch), file=file)
            blows.reach(moment)
        return batch

    return lambda: layers.TextVectorization(standardize=standardize)


def make_space():
    features = {
        "id": Space.integer_categorical(max_tokens=20),
        "word": "string_categorical",
        "price": Space.float_discretized(8),
        "size": "float_normalized",
    }
    return Space(features, crosses=[("id", "word")])


def make_sharing_space():
    shared = Space.feature("int64", layers.IntegerLookup(), "int")
    return Space({"id": shared, "other id": shared}, output_mode="dict")


class Doubling(layers.Normalization):
    def adapt(self, data):
        super().adapt(data.map(lambda x: 2 * x))


def adapt_numbers():
    case("cubes", layers.Normalization, cubes)
    case("two axes", lambda: layers.Normalization((1, 2)), batched((cubes, ids)), batched(cubes))
    case("no axis", lambda: layers.Normalization(None), prices)
    case("samples", layers.Normalization, Dataset.from_tensor_slices(cubes[:, 0]))
    case("column", layers.Normalization, batched(prices), prices[:, None])
    case("bins", lambda: layers.Discretization(num_bins=8), prices)
    case("scalars", lambda: layers.Discretization(num_bins=8), Dataset.from_tensor_slices(prices))
    with mock.patch.multiple(quantiles, _MOST_SAMPLES=1, _SAMPLES_AFTER_THINNING=1):
        case("thinned", lambda: layers.Discretization(num_bins=8), prices)
    del results["thinned"]  # only this may depend on the number of workers
    case("its own way", Doubling, batched(cubes))


def adapt_tokens():
    case("ids", lambda: layers.IntegerLookup(mask_token=0), ids.astype("int32"))
    case("lists", lambda: layers.IntegerLookup(max_tokens=40), lists)
    case("sparse", layers.IntegerLookup, lists.to_sparse(), ids)
    case("words", lambda: layers.StringLookup(max_tokens=9, mask_token=""), words.tolist())
    case("unseeded", layers.StringLookup, Dataset.from_tensor_slices(words).shuffle(99), words)
    case("generator", layers.StringLookup, iter(np.split(words, 3)), words)
    pairs = words.reshape(-1, 4)
    documents = tf.RaggedTensor.from_tensor(pairs)
    case("documents", lambda: layers.StringLookup(output_mode="tf_idf"), pairs, documents)
    case("texts", lambda: layers.TextVectorization(50, ngrams=2, output_mode="tf_idf"), texts)
    case("space", make_space, columns, batched(columns))
    case("space of rows", make_space, Dataset.from_tensor_slices(columns), batched(columns))
    case("one layer for two features", make_sharing_space, batched(columns))


def adapt_tables():
    import pyarrow as pa
    import pyarrow.parquet as pq

    own = {"text": texts, "list": lists.to_list(), "label": ids > 0, "unwanted": [None] * ROWS}
    if IS_ALONE:
        pq.write_table(pa.table(columns | own), TABLE, row_group_size=100)
        pq.write_table(pa.table({"id": ids}), FOLDER / "arrived.parquet", row_group_size=100)

    case("table", noting("table"), table(columns="text", label="label", shuffle=True), texts)
    case("table's column", layers.Normalization, table(columns="price"), prices[:, None])
    case("table's lists", layers.IntegerLookup, table(columns=["list"]), ids)
    case("table's space", make_space, table(label="label"), batched(columns))
    # As for a newcomer, which is not held to the members' files.
    files = [TABLE, FOLDER / "arrived.parquet"] if WHO[0] == "1" else TABLE
    with mock.patch.object(rounds, "_require_same_data"):
        ids_of_files = distributed.stream_table(files, columns="id", batch_size=64)
        case("more files", layers.IntegerLookup, ids_of_files, ids)
    column = table(columns="price", label="label", transform=lambda xy: (xy[0][:, None], xy[1]))
    case("table in its own way", Doubling, column, batched(prices[:, None]))


def adapt_under_blows():
    case("arrays", noting("arrays"), texts)
    case("another order", layers.StringLookup, words[:: -1 if WHO[0] == "1" else 1])
    for start in (0, 300):
        case(f"turn {start}", noting(f"turn-{start}"), texts[start : start + 300])
    shuffled = Dataset.from_tensor_slices(texts).shuffle(ROWS, seed=1).batch(ROWS)
    case("dataset", noting("dataset"), shuffled, texts)
    results["next order"] = next(iter(shuffled)).numpy().astype(bytes).view("uint8")
    shard = distributed.shard(Dataset.from_tensor_slices(texts)).batch(100)
    if "IS_ELASTIC" in os.environ:
        refused("has min_instances", layers.TextVectorization(), shard)
    else:
        case("shards", noting("shards"), shard, texts)
    case("last", layers.Normalization, cubes)  # which begins once the last record is written
    blows.reach("after")


def make_mistakes():
    refused("Dense, which cannot be adapted", layers.Dense(1), prices)
    refused("was made with its vocabulary", layers.StringLookup(vocabulary=["a"]), words)
    refused("takes one input, and the data has 5", layers.Normalization(), batched(columns))
    refused("no feature 'price'", make_space(), {"id": ids})
    refused("has no end", layers.Normalization(), batched(cubes).repeat())
    refused("cannot be made a tensor", layers.StringLookup(), ["a", None])
    refused("takes numbers, and its data is string", layers.Normalization(), batched(words))
    refused("takes strings, and its data is int64", layers.StringLookup(), ids)
    refused("has no values", layers.IntegerLookup(), ids[:0])
    refused("that of the rows", layers.Normalization(0), cubes)
    refused("batches of shape", layers.Normalization(), [cubes, cubes[..., :2]])
    if TABLE:
        refused("'unwanted' is null", layers.Normalization(), table(columns="unwanted"))
    if not IS_ALONE:
        refused("worker:1 has other data", layers.IntegerLookup(), distributed.shard(ids))
        refused("worker:1 has other data", layers.IntegerLookup(), iter([distributed.shard(ids)]))
        refused("cannot be given shards", Doubling(), distributed.shard(batched(cubes)))


if TABLE:
    adapt_tables()
adapt_under_blows()
adapt_numbers()
adapt_tokens()
if "IS_ELASTIC" not in os.environ:
    make_mistakes()
place = FOLDER / "learnt" if IS_ALONE else Path(os.environ["SHARED"], f"learnt-{WHO[0]}")
place.write_bytes(pickle.dumps(results))
