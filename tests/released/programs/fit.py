"""Written against 3628500. fit.py arrays|stream [cut]: two calls of fit, of 8 steps an epoch."""

import json
import os
import sys
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from treadle import distributed

FOLDER = Path(os.environ["TREADLE_MODEL_DIR"])
ROWS = np.sin(np.arange(128 * 5) ** 2).astype("float32").reshape(128, 5)


def parse(record):
    row = tf.reshape(tf.io.decode_raw(record, tf.float32), [5])
    return row[:4], row[4:]


def stream():
    draft = FOLDER / f"draft-{os.getpid()}"
    for number, rows in enumerate(np.split(ROWS, 4)):
        with tf.io.TFRecordWriter(str(draft)) as writer:
            for row in rows:
                writer.write(row.tobytes())
        draft.replace(FOLDER / f"{number}.tfrecord")
    return distributed.stream_files(FOLDER / "*.tfrecord", parse, batch_size=16, shuffle=True)


def after_step(batch, logs):
    step = int(model.optimizer.iterations.numpy())
    print("trained step", step)
    if "cut" in sys.argv and step == 27:
        time.sleep(10)  # a backup is then due
    if "cut" in sys.argv and step == 28:
        time.sleep(2)  # and has been written
        os._exit(1)


keras.utils.set_random_seed(1)
model = keras.Sequential([keras.Input([4]), keras.layers.Dense(8, "tanh"), keras.layers.Dense(1)])
model.compile(keras.optimizers.Adam(0.01), "mse", metrics=["mae"])
if sys.argv[1] == "stream":
    data = {"x": stream()}
else:
    data = {"x": ROWS[:, :4], "y": ROWS[:, 4:], "batch_size": 16}
callbacks = [keras.callbacks.LambdaCallback(on_train_batch_end=after_step)]
histories = [
    distributed.fit(model, **data, epochs=epochs, verbose=0, callbacks=callbacks).history
    for epochs in (2, 3)
]
if distributed.is_chief():
    weights = [each.tolist() for each in model.get_weights()]
    (FOLDER / "trained.json").write_text(json.dumps({"weights": weights, "histories": histories}))
