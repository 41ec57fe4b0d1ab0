"""A Marathon app's command, started and signalled as Marathon and Mesos do."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import pytest
from support.formats import AWKWARD, render


@pytest.fixture
def start(cli):
    """Starts a worker of a job whose model_dir has an awkward name."""
    started = []

    def start(command, worker=0, version="1", model_dir=str(cli.shared / AWKWARD)):
        job = {"name": "a", "command": command, "tasks": {"worker": 2}, "model_dir": model_dir}
        app = json.loads(render(cli, job, "marathon").stdout)["apps"][worker]
        task = subprocess.Popen(
            ["/bin/sh", "-c", app["cmd"]],
            env={"PATH": os.defpath, "MARATHON_APP_VERSION": version, **app["env"]},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        started.append(task)
        return task

    yield start
    for task in started:
        with task, contextlib.suppress(ProcessLookupError):
            os.killpg(task.pid, signal.SIGKILL)


def said_before_idling(task):
    said = []
    while "has succeeded" not in (line := task.stdout.readline()):
        assert line, said
        said.append(line.strip())
    assert task.poll() is None
    return said


def test_a_task_trains_until_it_has_succeeded_once(start):
    assert start("exit 3").wait() == 3
    saver = start("trap 'sleep 0.1; echo saved; exit 0' TERM; echo up; sleep 600 & wait")
    assert saver.stdout.readline() == "up\n"
    os.killpg(saver.pid, signal.SIGTERM)
    assert (saver.stdout.readline(), saver.wait()) == ("saved\n", 143)

    first = start("echo trained")
    assert said_before_idling(first) == ["trained"]
    os.killpg(first.pid, signal.SIGTERM)
    first.wait()
    assert said_before_idling(start("echo trained")) == []
    assert said_before_idling(start("echo trained", worker=1)) == ["trained"]
    assert said_before_idling(start("echo trained", version="2")) == ["trained"]
    assert said_before_idling(start("echo trained", model_dir="gs://b/m")) == ["trained"]


def test_workers_agree_on_a_key_that_is_in_no_manifest(cli, start):
    workers = [start('echo "$TREADLE_GROUP_KEY"', worker) for worker in range(2)]
    (one,), (other,) = map(said_before_idling, workers)
    assert (len(one), one) == (64, other)
    (kept,) = cli.shared.rglob("a.key*")
    assert (kept.read_text(), kept.stat().st_mode & 0o777) == (one, 0o600)


def test_a_commands_words_stay_text(start):
    words = [AWKWARD, "two\n---\nlines", "", "{}"]
    echo = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]
    assert said_before_idling(start(echo + words)) == [json.dumps(words)]
