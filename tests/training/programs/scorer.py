"""scorer.py TO: predicts, trains a little, and scores $SHARED/table into TO.

Its moments for a blow are "part N", "epoch N", "writing" and "the end". It notes each part.
"""

import os
import sys
from pathlib import Path

import blows
import numpy as np
import tensorflow as tf
from treadle import distributed
from treadle.distributed._data import stream
from treadle.distributed._keras.part_model import PartModel
from treadle.distributed._scoring.folder import ScoreFolder

keras = tf.keras
stream._LEAST_PART_BYTES = 1
SHARED = Path(os.environ["SHARED"])
X = np.arange(8, dtype="float32")[:, None]


def before(owner, name, action):
    original = getattr(owner, name)

    def both(*arguments):
        action(*arguments)
        return original(*arguments)

    setattr(owner, name, both)


def begin_part(_, part):
    with open(SHARED / "scored", "a") as log:
        print(os.environ["TREADLE_TASK"], os.environ["TREADLE_ATTEMPT"], part, file=log)
    blows.reach(f"part {part}")
    blows.dawdle_until("go")


before(PartModel, "score", begin_part)
before(ScoreFolder, "_require_marker", lambda *_: blows.reach("writing"))

# A restarted worker has another slope, which must never show among the scores.
slope = float(os.environ.get("SLOPE", 2)) + 5 * ("DRIFTS" in os.environ) * int(
    os.environ["TREADLE_ATTEMPT"]
)
start = keras.Input([1], name="x")
end = keras.layers.Dense(1, use_bias=False)(start)
for _ in range(2):  # they undo each other, unless their weights are mixed up
    end = keras.layers.Dense(1, trainable=False)(end)
model = keras.Model({"x": start}, end)
model.set_weights([*map(np.array, ([[slope]], [[4.0]], [1.0], [[0.25]], [-0.25]))])

if "PREDICTS_ALL" in os.environ:
    table = distributed.stream_table(SHARED / "table", columns=["x"], batch_size=1000)
    (batch,) = table
    values = batch["x"].numpy()[:, None]
    turned = np.roll(X, len(values))
    generator = (({"x": each},) for each in [values])
    for data, x in ((table, values), (generator, values), ({"x": turned}, turned)):
        np.testing.assert_allclose(distributed.predict(model, data, verbose=0), slope * x)

if "PREDICTS" in os.environ:
    shuffled = tf.data.Dataset.from_tensor_slices({"x": X}).shuffle(8, seed=1).batch(3)
    print("earlier", distributed.predict(model, shuffled, verbose=0).ravel().tolist())
    print("next", next(iter(shuffled))["x"].numpy().ravel().tolist())

if "TRAINS" in os.environ:

    def end_epoch(epoch, logs):
        print("epoch", epoch, distributed.predict(model, {"x": X}, verbose=0)[1].round(3))
        blows.reach(f"epoch {epoch}")

    model.compile(keras.optimizers.SGD(1 / 35), "mse")
    callback = keras.callbacks.LambdaCallback(on_epoch_end=end_epoch)
    distributed.fit(model, {"x": X}, 3 * X, epochs=3, verbose=0, callbacks=[callback])

rows = distributed.stream_table(SHARED / "table", batch_size=4)
print("rows", distributed.predict(model, rows, to=sys.argv[1], keep="key"))
blows.reach("the end")
