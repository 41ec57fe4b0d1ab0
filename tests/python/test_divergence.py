"""Which loss Keras and sessions leave as a job's last."""

import json
import os
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from treadle import distributed

v1 = tf.compat.v1


def ends_sound(reports):
    """As the agent reads a task's reports."""
    reports("progress")
    lines = Path(os.environ["TREADLE_REPORT_FILE"]).read_text().splitlines()
    told = [each for each in map(json.loads, lines) if "loss" in each.get("metrics", {"loss": 0})]
    return told[-1]["type"] == "recovered" or not isinstance(told[-1]["metrics"]["loss"], str)


def test_an_overflow_spoils_the_epochs_mean_and_is_excused_if_it_passes(reports):
    layer = keras.layers.Dense(1, kernel_initializer="ones", dtype="mixed_float16")
    model = keras.Sequential([keras.Input([1]), layer])
    model.compile(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1), 256.0), "mse")
    for overflowing, passes in ((slice(1, 2), True), (slice(None), False)):
        x = np.ones((4, 1), "float32")
        x[overflowing] = 1e6
        history = model.fit(
            x, 0 * x, batch_size=1, shuffle=False, callbacks=[distributed.ReportCallback()]
        )
        assert not np.isfinite(history.history["loss"][-1])
        assert np.isfinite(layer.kernel).all()
        assert ends_sound(reports) == passes


def test_a_session_reports_the_loss_of_its_very_last_step(reports):
    with tf.Graph().as_default():
        weight = v1.get_variable("weight", initializer=1.0)
        loss = weight**2
        train = v1.train.GradientDescentOptimizer(1e30).minimize(loss)
        with distributed.DistributedSession(hooks=[distributed.ReportHook(loss=loss)]) as session:
            for _ in range(4):
                session.run(train)
    assert not ends_sound(reports)


@pytest.mark.parametrize("index", [0, 1])
def test_a_session_of_workers_that_share_nothing_is_refused(index):
    spec = distributed.TaskSpecDef("worker", index, worker_hosts="127.0.0.1:1,127.0.0.1:2")
    with tf.Graph().as_default(), pytest.raises(Exception, match="there is no ps"):
        distributed.DistributedSession(spec)
