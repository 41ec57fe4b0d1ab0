"""saver.py [FOLDER...]: every worker saves in each folder and loads, and then uses callbacks."""

import os
import sys
from pathlib import Path

import numpy as np
from blows import reach
from tensorflow import keras
from treadle import distributed

load_model = keras.models.load_model
SHARED = Path(os.environ["SHARED"])
SCORES = [5, 3, 4, 2, 6, 7]
x = np.linspace(-1, 1, 16, dtype="float32")[:, None]
keras.utils.set_random_seed(0)
model = keras.Sequential([keras.Input([1]), keras.layers.Dense(300), keras.layers.Dense(300)])
model.add(keras.layers.Dense(1))
model.compile(keras.optimizers.SGD(0.01), keras.losses.MeanSquaredError())


def fingerprint(of=model):
    return f"{of.get_weights()[0].sum():.7f}"


def save_and_load(folder):
    expected = fingerprint()
    model.save(f"{folder}/model.keras")
    assert fingerprint(load_model(f"{folder}/model.keras")) == expected
    model.save_weights(f"{folder}/latest.weights.h5")
    model.load_weights(f"{folder}/latest.weights.h5")
    assert fingerprint() == expected


class Scorer(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        reach(f"epoch {epoch}")

    def on_epoch_end(self, epoch, logs=None):
        logs["score_loss"] = SCORES[epoch]


class Diary(keras.callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.weights = []

    def on_epoch_end(self, epoch, logs=None):
        self.weights.append(fingerprint())
        self.write(f"epoch {epoch}")

    def on_train_end(self, logs=None):
        self.write("end")

    def write(self, line):
        with (SHARED / "diary").open("a") as file:
            print(line, file=file)


for _ in range(3 if sys.argv[1:] else 0):
    for folder in sys.argv[1:]:
        save_and_load(folder)
    distributed.fit(model, x, 3 * x, verbose=0)
for folder in sys.argv[1:]:
    save_and_load(folder)
    model.export(f"{folder}/exported")
    if distributed.is_chief():
        keras.models.save_model(model, Path(SHARED, "by the chief.keras"))

last_saved = fingerprint()
diary = Diary()
callbacks = [
    Scorer(),
    keras.callbacks.ModelCheckpoint("best.keras", "score_loss", save_best_only=True, mode="min"),
    keras.callbacks.ModelCheckpoint("epochs/{epoch}.weights.h5", save_weights_only=True),
    keras.callbacks.CSVLogger("history.csv"),
    *([keras.callbacks.TensorBoard("board")] if sys.argv[1:] else []),
    distributed.chief_only(diary),
]
distributed.fit(model, x, 3 * x, batch_size=8, epochs=6, callbacks=callbacks, verbose=0)

for folder in sys.argv[1:]:
    assert fingerprint(load_model(f"{folder}/model.keras")) == last_saved
assert len(set(diary.weights)) == len(diary.weights) == 6, diary.weights
model.load_weights("best.keras")
assert fingerprint() == diary.weights[3]
for epoch, expected in enumerate(diary.weights):
    model.load_weights(f"epochs/{epoch + 1}.weights.h5")
    assert fingerprint() == expected
logged = np.genfromtxt("history.csv", delimiter=",", names=True)
assert logged["score_loss"].tolist() == SCORES, logged
if distributed.is_chief() and sys.argv[1:]:
    assert [*Path("board").rglob("events.out.*")]
assert not [*Path().rglob(".draft-*")]
print("all is as on one machine")
