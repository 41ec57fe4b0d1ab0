"""own_loop.py PART...: loops of distributed.steps on NumPy alone. The chief prints their results.

Each part has the moments "PART N", in step N's body, and "PART end".
"""

import collections
import json
import os
import random
import sys
import time
from pathlib import Path

import blows
import numpy as np
from treadle import distributed
from treadle.distributed._core import backups

SHARED = Path(os.environ["SHARED"])
X = np.random.default_rng(0).normal(size=(49, 3))  # the last batch has one row
Y = X @ [1.0, -2.0, 3.0]
HELD = []
Momentum = collections.namedtuple("Momentum", "speed")
backups._LEAST_SECONDS_APART, backups._LARGEST_SHARE_OF_TIME = 0, 1


def train(part, data, first=None, stop_at=None, width=3, **keywords):
    random.seed(1)
    first = np.zeros(width) + (not distributed.is_chief()) if first is None else first
    state = {"weights": np.array(first), "momentum": Momentum(np.zeros(width)), 0: ("seen", [])}

    def gradient(batch):
        x, y = batch
        return {"weights": 2 * x.T @ (x @ state["weights"] - y) / len(y), "mean": y.mean()}

    loop = distributed.steps(data, save=lambda: state, load=state.update, **keywords)
    HELD.append(loop)  # as a progress bar may hold it after a break
    for step in loop:
        print(f"{part} step {step.number}")
        state[0][1].append([step.number, step.epoch])
        backups.backups().wait()  # so that each step has its backup, however slow the disk
        blows.reach(f"{part} {step.number}")
        mean = step.average(gradient)
        state["momentum"].speed[:] = 0.5 * state["momentum"].speed + mean["weights"]
        state["weights"] -= 0.02 * random.random() * state["momentum"].speed
        state[0][1][-1].append(float(mean["mean"]))
        time.sleep(0.02 * bool(distributed.TaskSpec()))
        if "SLOW_UNTIL" in os.environ:
            blows.dawdle_until("go")
        if step.number == stop_at:
            break
    backups.backups().wait()
    blows.reach(f"{part} end")
    return {"weights": state["weights"].tolist(), "seen": state[0][1]}


def arrays():
    width = int(os.environ.get("WIDTH", 3))
    rows = {"data": (X * float(os.environ.get("SCALE", 1)), Y), "width": width}
    return train("arrays", **rows, epochs=6, batch_size=8, shuffle=True)


def stream():
    def parse(record):
        row = np.frombuffer(record)
        return row[:3], row[3]

    batches = distributed.stream_files(SHARED / "data", parse, batch_size=4, shuffle=True)
    return train("stream", batches, epochs=4)


def stages():
    """As a script does that keeps its own progress: a restart leaves out what it has done."""
    own = None
    for settings in [{"name": f"stage-{number}"} for number in range(3)]:
        earlier, own = own, SHARED / settings["name"]
        if not own.exists():
            first = earlier and json.loads(earlier.read_text())
            own.write_text(json.dumps(train(own.name, (X, Y), first, epochs=4)["weights"]))
            blows.reach(f"{own.name} kept")
    return json.loads(own.read_text())


def own_checkpoint():
    """The state grows in its first step, as an optimizer's does, and the script loads its own."""
    own = SHARED / "checkpoint.npy"
    state = {"seen": [*np.load(own)] if own.exists() else []}
    for step in distributed.steps(X, epochs=5, save=lambda: state, load=state.update):
        state["seen"] = [state["seen"][0] + 1 if state["seen"] else np.ones(1)]
        np.save(own, state["seen"])
        backups.backups().wait()
        blows.reach(f"own_checkpoint {step.number}")
    return state["seen"][0].tolist()


def broken_off():
    return train("broken_off", (X, Y), stop_at=5, epochs=9, batch_size=16)


results = {part: globals()[part]() for part in sys.argv[1:]}
assert not {"tensorflow", "torch", "jax"} & sys.modules.keys()
if distributed.is_chief():
    print("results", json.dumps(results))
