"""A job that hangs, raises or diverges says where and why."""

import sys
import time

import pytest
from support.cli import wait_for

HANGS = """
import os, re, threading, time
from treadle import distributed

def load_batch():
    open(os.environ["SHARED"] + "/hung", "w").write("yes\\n")
    threading.Event().wait()

for step in range(1000):
    if step == 3 and os.environ["RANK"] == "1":
        time.sleep(1.5)  # so it is not the first to fall silent
        distributed.report(step)
        load_batch()
    distributed.all_reduce(1.0)
    distributed.report(step)
"""


def script(cli, text):
    (cli.folder / "train.py").write_text(text)
    return [sys.executable, str(cli.folder / "train.py")]


def test_stack_shows_where_each_task_is_and_disturbs_none(anywhere):
    job = anywhere.submit(script(anywhere, HANGS), tasks={"worker": 2})
    anywhere.read("hung")
    printed = anywhere("stack", job).stdout
    assert 'worker:1 |   File "' in printed
    assert printed.count("line 7 in load_batch") == printed.count("line 14 in <module>") == 1
    assert "worker:0" not in anywhere("stack", job, "worker:1").stdout
    assert anywhere("logs", job).stdout == ""
    assert anywhere.status(job)["state"] == "running"


BUSY = """
import ast, ctypes, inspect, os, threading, time

def churn():
    while True:
        ast.unparse(ast.parse(inspect.getsource(ast)))

threading.Thread(target=churn, daemon=True).start()
open(os.environ["SHARED"] + "/up", "w").write("yes\\n")
while not os.path.exists(os.environ["SHARED"] + "/go"):
    time.sleep(0.05)
ctypes.PyDLL(None).system(b"echo > $SHARED/holds; sleep 600")  # which keeps the GIL
"""


def test_stack_neither_crashes_a_busy_python_nor_needs_its_gil(cli):
    job = cli.submit(script(cli, BUSY))
    cli.read("up")
    for _ in range(20):
        assert "in churn" in cli("stack", job).stdout
    cli.touch("go")
    cli.read("holds")
    assert "line 12 in <module>" in cli("stack", job).stdout


def test_stack_says_why_it_has_none(cli):
    job = cli.submit('echo > "$SHARED/up"; sleep 600')
    cli.read("up")
    assert "no Python process" in cli("stack", job).stderr
    cli("kill", job)
    assert "has no task running" in cli("stack", job, code=2).stderr


def test_a_stall_names_the_worker_that_the_others_wait_for(cli):
    job = cli.submit(script(cli, HANGS), tasks={"worker": 3}, timeouts={"stall": 10})
    cli.read("hung")
    stepped = wait_for(lambda: cli.status(job)["tasks"]["worker:0"]["last_step_time"])
    assert 0 <= time.time() - stepped < 60
    cause = cli.finish(job, 1)["cause"]
    assert (cause["task"], cause["kind"]) == ("worker:1", "stalled")
    assert cause["message"].startswith("the others wait for it")
    assert cause["message"].endswith("at train.py:7 in load_batch")
    assert "line 13 in <module>" in cause["traceback"]
    for task in ("worker:0", "worker:2"):
        assert "line 14 in <module>" in cli("logs", job, task).stdout


def test_a_stall_that_nobody_waits_in_names_all(cli):
    command = script(cli, "import time\nprint('begun')\ntime.sleep(600)")
    done = cli.run(command, code=1, tasks={"worker": 2}, timeouts={"stall": 4})
    assert done.status["cause"]["task"] == ""
    assert "worker:0, at train.py:3 in <module>; worker:1, at train.py:3" in done.stderr


def test_a_script_that_raises_gives_its_message_and_traceback(anywhere):
    text = "def load():\n    raise KeyError('no column' + '\\n.' * 900000)\nload()"
    cause = anywhere.run(script(anywhere, text), code=1).status["cause"]
    assert cause["kind"] == "exception"
    assert cause["message"].startswith("KeyError: 'no column")
    assert "line 2, in load" in cause["traceback"]


@pytest.mark.full
def test_an_exception_is_still_the_cause_when_a_thread_holds_the_exit_up_for_long(cli):
    text = "import threading\nthreading.Timer(63, print).start()\nraise KeyError('no column')"
    cause = cli.run(script(cli, text), code=1).status["cause"]
    assert (cause["kind"], cause["message"]) == ("exception", "KeyError: 'no column'")


@pytest.mark.parametrize(
    "command",
    [
        "{python} -c 'raise KeyError'; exit 3",
        "{python} -c 'import os, sys; os.system(sys.executable + \" -c 1/0\"); sys.exit(1)'",
    ],
)
def test_an_exception_that_was_got_over_is_not_the_cause(cli, command):
    assert cli.run(command.format(python=sys.executable), code=1).status["cause"]["kind"] == "exit"
