"""The calls for custom loops in real jobs, and the group that they form."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from dev_cache import ENVS
from support.cli import ROOT
from support.listeners import listening_hosts

PROGRAMS = Path(__file__).parent / "programs"
PRELUDE = """
import os, sys, time, numpy as np
from treadle import distributed
rank = distributed.TaskSpec().shard_index
"""


def python(code):
    return [sys.executable, "-c", PRELUDE + code]


@pytest.mark.parametrize("workers", range(1, 9))
def test_arrays_give_what_numpy_gives(cli, workers):
    tasks = {"chief": 1, "worker": workers - 1} if workers % 2 == 0 else {"worker": workers}
    done = cli.run([sys.executable, str(PROGRAMS / "numpy_properties.py")], tasks=tasks)
    assert done.stdout.count("all hold") == workers


@pytest.mark.parametrize("environment", ["tf-newest", "tf-2.15"])
def test_tensors_work_eagerly_and_in_a_function(cli, environment):
    command = [str(ENVS / environment / "bin/python"), str(PROGRAMS / "tensor_calls.py")]
    assert cli.run(command, tasks={"worker": 3}).stdout.count("all hold") == 3


def test_pytorch_jax_and_text_come_back_in_kind(cli):
    command = [str(ENVS / "torch-jax/bin/python"), str(PROGRAMS / "framework_calls.py")]
    # With this, malloc gives every large array back at once, so only reuse avoids page faults.
    done = cli.run(command, tasks={"worker": 3}, vars={"MALLOC_MMAP_THRESHOLD_": "65536"})
    assert done.stdout.count("all hold") == 3


@pytest.mark.parametrize("encrypt", [True, False])
def test_the_library_travels_with_the_job(anywhere, encrypt):
    code = "print('sum', distributed.all_reduce(np.full(100_000, rank + 1))[-1])"
    done = anywhere.run(python(code), tasks={"worker": 2}, collective={"encrypt": encrypt})
    assert done.stdout.count("sum 3\n") == 2


def test_outside_a_cluster_the_group_is_one_process(monkeypatch):
    monkeypatch.delenv("TF_CONFIG", raising=False)
    from treadle import distributed

    assert distributed.all_reduce({"a": 2.5}, "mean") == {"a": 2.5}
    assert distributed.all_gather(7).tolist() == [7]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("distributed.all_reduce(np.ones(2 + rank // 2))", "float64[2], but worker:2 calls"),
        ("distributed.broadcast(np.ones(1, 'if'[rank // 2]))", "int32[1], but worker:2 calls"),
        ("distributed.all_reduce(1, 'max' if rank else 'sum')", "worker:1 calls all_reduce(max)"),
        ("distributed.all_reduce({'ab'[rank // 2]: 1})", "all_reduce(sum) on {'b': *}"),
        ("distributed.barrier() if rank else distributed.broadcast(1)", "worker:1 calls barrier"),
        ("distributed.barrier(); distributed.all_reduce(1j)", "cannot take the type complex128"),
        ("distributed.all_reduce(1, 'product')", 'it can be "sum"'),
        ("rank == 1 or distributed.barrier()", "worker:1 has finished"),
        ("for _ in range(1 if rank == 1 else 2): distributed.barrier()", "worker:1 has exited"),
    ],
)
def test_a_mistake_is_named_on_every_worker_that_calls(cli, code, words):
    # Each waits for the others' messages, since the first failure would end the job.
    guarded = f"""
try:
    {code}
except Exception as error:
    print(error)
"""
    done = cli.run(python(guarded), tasks={"worker": 3}, timeouts={"job": "2m"})
    assert done.stdout.count(words) == (2 if "worker:1 has" in words else 3), done.stdout


def test_a_job_with_a_ps_is_refused(cli):
    done = cli.run(
        python("distributed.barrier()"), tasks={"worker": 2, "ps": {"command": "sleep 600"}}, code=1
    )
    assert "remove the ps task" in done.status["cause"]["log_tail"]


LOOP = """
for step in range(10**9):
    distributed.all_reduce(np.ones(200_000))
    if step == 3 and rank == 1:
        print(os.getpid(), file=open(os.environ["SHARED"] + "/pid", "w"), flush=True)
"""


def test_a_killed_worker_is_the_root_cause(cli):
    job = cli.submit(python(LOOP), tasks={"worker": 3})
    os.kill(int(cli.read("pid")), signal.SIGKILL)
    assert cli.finish(job, code=1)["cause"]["task"] == "worker:1"


def test_a_frozen_worker_is_named(cli):
    job = cli.submit(python(LOOP), tasks={"worker": 3}, timeouts={"heartbeat": "5s", "stop": "1s"})
    os.kill(int(cli.read("pid")), signal.SIGSTOP)
    cause = cli.finish(job, code=1)["cause"]
    assert (cause["task"], cause["kind"]) == ("worker:1", "stalled")


@pytest.fixture
def launch():
    """Starts either of two workers, as another launcher would."""
    with contextlib.ExitStack() as exits:
        ports = [exits.enter_context(socket.socket()) for _ in range(2)]
        for held in ports:
            held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            held.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{held.getsockname()[1]}" for held in ports]}

        def start(index, code, **variables):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            own = {"TF_CONFIG": config, "PYTHONPATH": f"{ROOT}/python", **variables}
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            worker = subprocess.Popen(python(code), env={**os.environ, **own}, **pipes)
            exits.enter_context(worker)
            exits.callback(worker.kill)
            return worker

        yield start


@pytest.mark.parametrize("key", ["secret", ""])
def test_another_launcher_gives_the_key_or_stays_on_loopback(launch, key):
    code = "distributed.barrier(); print(distributed.all_reduce(rank + 1))"
    chief = launch(0, code, TREADLE_GROUP_KEY=key)
    output, errors = launch(1, code, TREADLE_GROUP_KEY="a guess").communicate(timeout=120)
    assert output == ""
    assert "does not have the group's key" in errors
    listeners = listening_hosts(chief.pid)
    assert (listeners == ["127.0.0.1"]) == (key == ""), listeners
    for worker in (launch(1, code, TREADLE_GROUP_KEY=key), chief):
        output, errors = worker.communicate(timeout=120)
        assert output == "3\n"


def test_a_group_with_no_key_is_refused_beyond_loopback_by_every_worker(launch):
    cluster = {"worker": ["localhost:1", "[::1]:2", "far.invalid:3"]}
    refusals = set()
    for index in range(3):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        worker = launch(0, "distributed.barrier()", TF_CONFIG=config, TREADLE_GROUP_KEY="")
        refusals.add(worker.communicate(timeout=120)[1].rpartition("BadRequest: ")[2])
    (refusal,) = refusals
    assert "has no key, and worker:2 at far.invalid:3 is not on loopback" in refusal
    assert "set TREADLE_GROUP_KEY to the same secret on every worker" in refusal


def test_the_group_notices_a_frozen_worker_by_itself(launch):
    code = f"""
from treadle.distributed._core import joining
from treadle.distributed._core import native
joining._settings = lambda: native.Settings("key", silence_timeout_ms=3000)
distributed.barrier()
rank and os.kill(os.getpid(), {signal.SIGSTOP:d})
distributed.barrier()
"""
    chief, _ = (launch(index, code) for index in (0, 1))
    assert re.search(r"worker:1 at \S+ is lost \(silent for 3s", chief.communicate(timeout=120)[1])
