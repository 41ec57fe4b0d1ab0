"""score_cases.py OUTPUT [CASE...]: what `predict` writes with `to`, and what it refuses."""

import datetime
import decimal
import json
import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
from cases import RANK, TASK, case, keras, layers, main, refused
from treadle import distributed, records
from treadle.distributed._core.team import Team
from treadle.distributed._data import stream
from treadle.distributed._scoring import rounds

stream._LEAST_PART_BYTES = 1
SHARED = Path(sys.argv[1])
X = np.random.default_rng(0).normal(size=100).astype("float32")
TABLE = pa.table(
    {
        "row": range(100),
        "x": X,
        "word": [*"abcd"] * 25,
        "user": [None, "é"] * 50,
        "price": [decimal.Decimal("1.25")] * 100,
        "seen": pa.array([datetime.datetime(2027, 1, 1)] * 100, pa.timestamp("us")),
    }
)


def rows(**options):
    return distributed.stream_table(SHARED / "table", batch_size=8, **options)


def network(seed=1 + RANK, outputs=lambda y: y, **options):
    keras.utils.set_random_seed(seed)
    inputs = {"x": keras.Input([], name="x"), "word": keras.Input([], dtype="string", name="word")}
    lookup = layers.StringLookup()
    lookup.adapt([*"aaabbc"] if seed == 1 else [*"cccbba"])
    vector = layers.Embedding(4, 2)(lookup(inputs["word"]))
    joined = layers.Concatenate()([vector, layers.Reshape([1])(inputs["x"])])
    model = keras.Model(inputs, outputs(layers.Dense(1)(joined)))
    model.compile(**options)
    return model


def stepping(step, **options):
    model = network(**options)
    model.predict_step = lambda x: step(model, x)
    return model


def score(model, name, data=None, keep=("row",)):
    folder = SHARED / name
    count = distributed.predict(model, rows() if data is None else data, to=folder, keep=keep)
    scores = pq.read_table(folder)
    assert count == len(scores)
    return scores


def chiefs_scores():
    columns = {"x": X, "word": tf.constant(TABLE["word"].to_pylist())}
    return network(seed=1).predict(columns, verbose=0)[:, 0]


@case
def each_row_has_the_chiefs_score_and_its_kept_columns():
    keep = ["user", "row", "price", "seen"]
    scores = score(network(), "plain", keep=keep)
    assert scores.column_names == [*keep, "prediction"]
    assert scores.select(keep) == TABLE.select(keep)
    np.testing.assert_allclose(scores["prediction"], chiefs_scores(), atol=1e-5)
    first, *parts = sorted(os.listdir(SHARED / "plain"))
    assert first == "_SUCCESS"
    assert parts == [f"part-{number:06}.parquet" for number in range(len(parts))]
    assert len(parts) > 2
    with refused("already has data"):
        score(network(), "plain", keep=keep)


@case
def a_folder_tells_one_model_from_another():
    def facts(name, outputs, **options):
        score(network(seed=1, outputs=outputs, **options), name)
        return json.loads((SHARED / name / "_SUCCESS").read_text().splitlines()[1])["facts"]

    first = facts("first", lambda y: y * 2)
    assert facts("again", lambda y: y * 2) == first
    assert facts("other-op", lambda y: y + 2) != first
    if TASK:  # nothing resumes a program outside a cluster
        assert facts("other-constant", lambda y: y * 3) != first
    eager = [facts(f"eager-{n}", lambda y, n=n: y * n, run_eagerly=True) for n in (2, 3)]
    assert eager[0] != eager[1]


@case
def outputs_are_named_after_their_layers():
    def outputs(y):
        return [layers.Activation("tanh", name="click")(y), layers.Dense(2)(y)]

    scores = score(network(outputs=outputs), "named")
    assert scores.column_names == ["row", "click", "prediction_1"]
    assert scores.schema.types[1:] == [pa.float32(), pa.list_(pa.float32())]


@case
def outputs_of_every_kind_in_an_eager_step_too():
    def step(model, batch):
        x = batch["x"][:, None]
        return {
            "grid": x[:, :, None] * tf.ones([2, 3]),
            "own": model(batch),
            "half": tf.cast(x, tf.float16),
            "of": {"sign": tf.ragged.boolean_mask(x, x > 0), "word": batch["word"]},
        }

    for is_eager in (False, True):
        scores = score(stepping(step, run_eagerly=is_eager), f"kinds-{is_eager}", keep=())
        np.testing.assert_allclose(scores["own"], chiefs_scores(), atol=1e-5)
        assert scores.drop_columns("own").to_pydict() == {
            "grid": [[[each] * 3] * 2 for each in X],
            "half": X.astype("float16").tolist(),
            "of_sign": [[each] * int(each > 0) for each in X],
            "of_word": TABLE["word"].to_pylist(),
        }


@case
def each_row_has_a_draw_of_its_own():
    def outputs(y):
        class Noisy(layers.Layer):
            def __init__(self):
                super().__init__()
                self.noise = layers.GaussianNoise(1.0)

            def call(self, y):
                return self.noise(0 * y * tf.ones([4]), training=True)

        return Noisy()(y)

    draws = score(network(seed=1, outputs=outputs), "draws")["prediction"].to_pylist()
    assert len({*map(tuple, draws)}) == 100


@case
def records_that_are_no_table():
    def parse(record):
        return tf.ensure_shape(tf.io.decode_raw(record, tf.float32), [1])

    data = distributed.stream_files(SHARED / "records", parse, batch_size=8, shuffle=True)
    model = keras.Sequential([layers.Rescaling(2.0)])
    assert score(model, "doubled", data, keep=())["prediction"].to_pylist() == (2 * X).tolist()


@case
def a_callback_may_score_and_adapt():
    def end_epoch(epoch, logs):
        with mock.patch.object(Team, "leave") as leave:
            means.append(np.mean(score(model, f"epoch-{epoch}")["prediction"]))
            distributed.adapt(layers.Normalization(None), X)
        leave.assert_not_called()  # or fit would make no backup when it is told to stop

    model, means = network(optimizer="sgd", loss="mse"), []
    callback = keras.callbacks.LambdaCallback(on_epoch_end=end_epoch)
    ones = tf.data.Dataset.from_tensors(({"x": X, "word": ["a"] * 100}, np.full(100, 9.0)))
    distributed.fit(model, ones, epochs=2, verbose=0, callbacks=[callback])
    assert means[0] < means[1]


@case
def mistakes_are_refused_before_anything_is_written():
    total = tf.Variable(0.0)
    mistakes = {
        "changes the variable": stepping(lambda _, x: x["x"] + total.assign_add(1.0)),
        "no value for each row": stepping(lambda _, x: tf.reduce_sum(x["x"])),
        "the output Row has the name of a kept": stepping(lambda _, x: {"Row": x["x"]}),
    }
    for words, model in mistakes.items():
        with refused(words):
            score(model, "refused")
    assert total == 0
    model = network()
    with refused("must be a stream"):
        score(model, "refused", X)
    with refused("nobody"):
        score(model, "refused", keep="nobody")
    with refused("no rows"):
        score(model, "refused", distributed.stream_table(SHARED / "empty", batch_size=8))
    with refused("takes no steps"):
        distributed.predict(model, rows(), steps=1, to=SHARED / "refused")
    with refused("keep without to"):
        distributed.predict(model, rows(), keep=["row"])
    with refused("such as b.parquet"):
        score(model, "table")
    if TASK:
        mock.patch.object(rounds, "_SECONDS_FOR_THE_MARKER_TO_APPEAR", 0).start()
        os.chdir(SHARED / f"own-{RANK}")
        with refused("on worker:1, refused is another folder"):
            distributed.predict(model, rows(), to="refused")
    assert not [*SHARED.glob("**/refused/*")]


if TASK is None:

    @case
    def a_program_that_cannot_resume_leaves_nothing_when_it_fails():
        def transform(batch):
            kept = batch["x"] != X[-1]
            return {name: column[kept] for name, column in batch.items()}

        model, options = network(), {"columns": ["x", "word"], "transform": transform}
        with refused("transform has made"):
            score(model, "failed", rows(**options))
        assert not os.listdir(SHARED / "failed")
        assert len(score(model, "failed", rows(**options), keep=())) == 99

    @case
    def only_the_models_columns_are_read():
        model = network(loss="mse")  # the column user has nulls, which would be an error
        np.testing.assert_allclose(
            distributed.predict(model, rows(), verbose=0)[:, 0], chiefs_scores(), 1e-4
        )
        labelled = rows(label="row")
        history = distributed.fit(model, labelled, validation_data=labelled, verbose=0).history
        assert history["val_loss"] == [distributed.evaluate(model, labelled, verbose=0)]


if __name__ == "__main__":
    if TASK:  # its cases share this job, which saves two imports of TensorFlow
        import predict_cases  # noqa: F401
    if distributed.is_chief():
        for name in ("table", "empty", "own-0", "own-1"):
            (SHARED / name).mkdir()
        pq.write_table(TABLE[:70], SHARED / "table/a.parquet", row_group_size=20)
        pq.write_table(TABLE[70:], SHARED / "table/b.parquet")
        pq.write_table(TABLE[:0], SHARED / "empty/a.parquet")
        records.write(SHARED / "records/a", [each.tobytes() for each in X])
    distributed.barrier()
    main(*sys.argv[1:])
