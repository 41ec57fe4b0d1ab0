"""predict_cases.py OUTPUT [CASE...]: holds `predict` without `to` to the chief's model alone."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from cases import IS_KERAS_3, RANK, case, keras, keras_3_case, layers, main, refused
from treadle import distributed, records
from treadle.distributed._core import encoding
from treadle.distributed._keras import prediction

X = np.random.default_rng(0).normal(size=(37, 4)).astype("float32")


def assert_same(actual, expected):
    tf.nest.assert_same_structure(actual, expected)
    for own, wanted in zip(tf.nest.flatten(actual), tf.nest.flatten(expected)):
        assert type(own) is type(wanted)
        for pair in zip(*(tf.nest.flatten(each, expand_composites=True) for each in (own, wanted))):
            one, other = map(np.asarray, pair)
            assert (one.shape, one.dtype) == (other.shape, other.dtype)
            if one.dtype.hasobject:
                assert one.tolist() == other.tolist()
            else:
                np.testing.assert_allclose(one, other, 1e-4, 1e-5)


def compare(build, *inputs, **keywords):
    """Each of `inputs` makes the data of one call. The workers' own weights differ."""
    results = []
    for seed, predict in ((1, keras.Model.predict), (1 + RANK, distributed.predict)):
        keras.utils.set_random_seed(seed)
        model = build()
        results.append([predict(model, make(), verbose=0, **keywords) for make in inputs])
    assert_same(*reversed(results))
    backed_up = encoding.decode(encoding.encode(prediction._packed(results[1]), is_strict=True))
    assert_same(prediction._unpacked(backed_up), results[1])


def dense():
    return keras.Sequential([keras.Input([4]), layers.Dense(8, "tanh"), layers.Dense(2)])


def batches():
    return tf.data.Dataset.from_tensor_slices((X, X[:, 0])).batch(9)


def stepping(step, **options):
    def build():
        model = type("Stepping", (keras.Sequential,), {"predict_step": step})(dense().layers)
        model.build([None, 4])
        model.compile(**options)
        return model

    return build


@case
def every_kind_of_data():
    path = Path(sys.argv[1], f"records-{RANK}", "all")
    records.write(path, [row.tobytes() for row in X])

    def parse(record):
        return tf.ensure_shape(tf.io.decode_raw(record, tf.float32), [4])

    compare(
        dense,
        lambda: X,
        batches,
        lambda: batches().filter(lambda x, y: True),
        lambda: ((X[start : start + 9],) for start in range(0, len(X), 9)),
        lambda: distributed.stream_files(path, parse, batch_size=9),
    )


@case
def steps_of_endless_data_several_in_an_execution():
    def build():
        model = dense()
        model.compile(steps_per_execution=3)
        return model

    compare(build, lambda: batches().repeat(), steps=6)
    compare(build, lambda: X, batch_size=8)


def odd_outputs(model, x):
    y = model(x)
    return {
        "centred": y - tf.reduce_mean(y, 0),
        "more": (tf.ragged.boolean_mask(x, x > 0), tf.strings.as_string(tf.argmax(y, 1))),
        "sparse": tf.sparse.from_dense(tf.nn.relu(x)),
    }


@case
def nested_ragged_and_text_outputs():
    compare(stepping(odd_outputs), lambda: X, batch_size=10)


@case
def an_eager_step():
    compare(stepping(odd_outputs, run_eagerly=True), lambda: X, batch_size=20)


@case
def two_inputs_and_the_chiefs_vocabulary():
    def build():
        word, numbers = keras.Input([], dtype="string"), keras.Input([4])
        words = np.random.permutation([*"abc"]).tolist()
        lookup = layers.StringLookup()
        lookup.adapt([each for count, word in enumerate(words) for each in [word] * (count + 1)])
        vector = layers.Embedding(4, 4)(lookup(word))
        return keras.Model([word, numbers], [vector, layers.Add()([vector, numbers])])

    compare(build, lambda: (tf.constant([*"abcd"] * 9), X[:36]))


@case
def state_goes_from_batch_to_batch_and_call_to_call():
    def build():
        start = keras.Input([2, 2], batch_size=6)
        return keras.Model(start, layers.GRU(3, stateful=True)(start))

    compare(build, *[lambda: X[:36].reshape(36, 2, 2)] * 2, batch_size=6)


@keras_3_case
def seeded_layers_draw_as_in_one_process():
    kind = type(
        "Drawing", (keras.Sequential,), {"predict_step": lambda me, x: me(x, training=True)}
    )
    compare(lambda: kind([keras.Input([4]), layers.Dropout(0.5)]), lambda: X, batch_size=10)


@case
def one_workers_callback_stops_all():
    def stop(batch, logs):
        model.stop_predicting = RANK == 1 and batch == 1

    model, callback = dense(), keras.callbacks.Callback()
    callback.on_predict_batch_end = stop
    result = distributed.predict(model, X, batch_size=5, callbacks=[callback], verbose=0)
    assert len(result) == (10 if IS_KERAS_3 else len(X))  # Keras 2 cannot be stopped


@case
def mistakes():
    with refused("lost their order"):
        distributed.predict(dense(), distributed.shard(batches()))
    with refused("batch_size is 4 on worker:0, but 5 on worker:1"):
        distributed.predict(dense(), X, batch_size=4 + RANK)
    with refused("the order of its rows"):
        distributed.predict(dense(), np.roll(X, RANK, axis=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
