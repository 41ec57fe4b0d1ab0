"""Continuous evaluation in this process, with a script in the trainers' place."""

import os

import keras
import numpy as np
import pytest
import tensorflow as tf
from treadle import BadRequest
from treadle.distributed import evaluate_continuously
from treadle.distributed._evaluation import continuous


@pytest.fixture
def meanwhile(tmp_path, monkeypatch, become):
    """meanwhile(a, b) runs a() in the evaluator's first pause, and b() as training ends."""
    become("evaluator", worker=1)
    monkeypatch.setenv("TREADLE_DONE_FILE", str(tmp_path / "done"))
    monkeypatch.setenv("TREADLE_MODEL_DIR", str(tmp_path / "model"))
    monkeypatch.setenv("TREADLE_JOB_ID", "first")
    script = []

    def pause(_):
        script.pop(0)()
        if not script:
            (tmp_path / "done").touch()

    monkeypatch.setattr(continuous._Ending, "pause", pause)
    return lambda *events: script.extend(events)


class Counter:
    """A model whose one metric is the step at which it was saved."""

    def __init__(self, folder, keep=5):
        self.folder = folder
        self.trained, self.restored = tf.Variable(0), tf.Variable(-1)
        self.manager = tf.train.CheckpointManager(tf.train.Checkpoint(v=self.trained), folder, keep)
        self.seen = []

    def save(self, *steps):
        for step in steps:
            self.trained.assign(step)
            self.manager.save(step)

    def measure(self):
        self.seen.append(int(self.restored))
        return {"value": self.restored, "undefined": float("nan"), "table": np.eye(2)}

    def evaluate(self, measure=None, **options):
        checkpoint = tf.train.Checkpoint(v=self.restored)
        found = evaluate_continuously(checkpoint, measure or self.measure, **options)
        return [evaluation.step for evaluation in found]


@pytest.fixture
def counter(tmp_path):
    return Counter(str(tmp_path / "model"))


def idle():
    pass


def summaries(folder):
    return sorted(
        (event.step, value.simple_value)
        for file in folder.glob("events.*")
        for event in tf.compat.v1.train.summary_iterator(str(file))
        for value in event.summary.value
        if value.tag == "value"
    )


@pytest.mark.parametrize(("every", "steps"), [(False, [2, 10]), (True, [1, 2, 9, 10])])
def test_each_checkpoint_is_evaluated_once(counter, meanwhile, reports, tmp_path, every, steps):
    meanwhile(idle, lambda: counter.save(1, 2), idle, idle, lambda: counter.save(9, 10))
    assert counter.evaluate(every=every) == counter.seen == steps
    assert summaries(tmp_path / "model/eval") == [(step, step) for step in steps]
    sent = reports("evaluation")
    assert [record["step"] for record in sent] == steps
    assert sent[-1]["metrics"] == {"value": 10, "undefined": "NaN"}
    assert sent[-1]["checkpoint"] == str(tmp_path / "model/ckpt-10")


def test_training_may_end_during_an_evaluation(counter, meanwhile, tmp_path):
    def measure():
        if not counter.seen:
            counter.save(100)
            (tmp_path / "done").touch()
        return counter.measure()

    counter.save(50)
    meanwhile(idle)
    assert counter.evaluate(measure) == [50, 100]


def test_a_restart_repeats_nothing_and_a_new_job_only_the_last(counter, meanwhile, monkeypatch):
    def die():
        raise SystemExit

    counter.save(1, 2)
    meanwhile(die, lambda: counter.save(3))
    with pytest.raises(SystemExit):
        counter.evaluate(every=True)
    assert counter.evaluate(every=True) == counter.seen == [1, 2, 3]
    assert counter.evaluate(every=True) == counter.seen == [1, 2, 3]
    monkeypatch.setenv("TREADLE_JOB_ID", "second")
    assert counter.evaluate(every=True) == [3]


def test_a_checkpoint_may_be_overwritten_or_deleted(meanwhile, reports, tmp_path):
    counter = Counter(str(tmp_path / "model"), keep=1)

    def measure(path):
        if path.endswith("-1"):
            counter.save(2)
        return {"value": tf.train.load_variable(path, "v/.ATTRIBUTES/VARIABLE_VALUE")}

    def overwrite():
        counter.trained.assign(7)
        counter.manager.save(2)

    counter.save(1)
    meanwhile(idle, overwrite)
    found = evaluate_continuously(measure, every=True)
    assert [(each.step, each.metrics["value"]) for each in found] == [(2, 2), (2, 7)]
    assert "ckpt-1 was gone" in reports("warning")[0]["message"]


def test_it_ends_without_a_checkpoint(counter, meanwhile, reports):
    meanwhile(idle)
    assert counter.evaluate() == []
    assert "no checkpoint" in reports("warning")[0]["message"]


def test_it_ends_under_other_launchers_and_none(counter, become):
    counter.save(5)
    assert counter.evaluate(model_dir=counter.folder) == [5]
    become("evaluator", worker=1)
    counter.save(6)
    assert counter.evaluate(model_dir=counter.folder, last_step=6) == [5, 6]
    counter.save(7)
    assert counter.evaluate(model_dir=counter.folder, timeout=0.1) == [5, 6, 7]


def test_giving_up_while_training_goes_on_is_reported(counter, meanwhile, tmp_path, monkeypatch):
    monkeypatch.setenv("TREADLE_REPORT_FILE", str(tmp_path / "reports"))
    counter.save(1)
    assert counter.evaluate(timeout=0) == [1]
    assert '"gave_up"' in (tmp_path / "reports").read_text()


def test_errors_of_the_evaluation_are_not_swallowed(counter):
    counter.save(1)
    with pytest.raises(ZeroDivisionError):
        counter.evaluate(lambda: 1 / 0, model_dir=counter.folder)
    with pytest.raises(BadRequest, match=r"returned 0\.9"):
        counter.evaluate(lambda: 0.9, model_dir=counter.folder)


def constant_model(value, outputs=1):
    """Its mean absolute error on ONE is `value`."""
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(outputs, use_bias=False)])
    model.set_weights([np.full((1, outputs), value)])
    model.compile(loss="mae")
    return model


ONE = (np.ones((1, 1)), np.zeros((1, 1)))


def test_keras_files_are_followed_even_if_caught_half_written(meanwhile, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    meanwhile(
        lambda: (folder / "net50-01-0.35.weights.h5").write_bytes(b"\x89HDF"),
        lambda: constant_model(1).save_weights(folder / "net50-01-0.35.weights.h5"),
        lambda: constant_model(2).save(folder / "epoch12.keras"),
    )
    found = evaluate_continuously(constant_model(0), ONE)
    assert [(each.step, each.metrics["loss"]) for each in found] == [(1, 1), (12, 2)]


@pytest.mark.parametrize("name", ["root", "model", "net"])
def test_a_keras_model_is_found_wherever_a_checkpoint_holds_it(tmp_path, name):
    saved = constant_model(3)
    optimizer = keras.optimizers.SGD()
    optimizer.build(saved.trainable_variables)
    tf.train.Checkpoint(**{name: saved}, adam=optimizer).save(os.path.join(tmp_path, "ckpt"))
    with pytest.raises(BadRequest, match="does not hold the weights"):
        evaluate_continuously(constant_model(0, outputs=2), ONE, model_dir=tmp_path)
    (found,) = evaluate_continuously(constant_model(0), ONE, model_dir=tmp_path)
    assert found.metrics["loss"] == 3
