"""What a job says of its loss and its evaluations is true, and a lost task does not run on."""

import hashlib
import json
import math
import os
import re
import signal
from pathlib import Path

import pytest
import treadle
from support.cli import is_alive, wait_for
from support.reporting import report


def losses(*reports):
    return "; ".join(report(kind, step=1, metrics={"loss": loss}) for kind, loss in reports)


@pytest.mark.parametrize("first", ["progress", "evaluation"])
@pytest.mark.parametrize("last", ["progress", "evaluation"])
def test_the_loss_that_was_reported_last_decides(cli, first, last):
    assert not cli.run(losses((first, math.nan), (last, 1))).status["warnings"]
    script = losses((first, 1), (last, math.inf)) + "; " + report("progress", step=2)
    done = cli.run(script, code=1, max_restarts=2)
    assert (done.status["cause"]["kind"], done.status["restarts"]) == ("diverged", 0)
    assert done.stderr.count("the job fails unless it recovers") == 1
    assert "its last loss is infinite, at step 1" in done.stderr


def test_the_last_evaluation_is_the_last_though_it_recurs(cli):
    done = cli.run(losses(("evaluation", 1), ("evaluation", 49), ("evaluation", 1)))
    assert [each["metrics"]["loss"] for each in done.status["evaluations"]] == [1, 49, 1]
    assert "last evaluation: loss 1 " in done.stderr


def test_a_late_evaluators_figures_are_not_the_jobs(cli):
    early = report("evaluation", step=1, metrics={"loss": 9, "accuracy": 0.1})
    tasks = {"worker": 1, "evaluator": {"command": f'{early}; touch "$SHARED/go"; exec sleep 600'}}
    script = 'until [ -e "$SHARED/go" ]; do sleep 0.05; done; ' + losses(("progress", 2))
    done = cli.run(script, tasks=tasks, timeouts={"evaluator": "2s"})
    assert "last evaluation" not in done.stderr
    assert "earlier evaluation: accuracy 0.1, loss 9" in done.stderr
    result = treadle.Job(done.status["id"]).wait()
    assert (result.metrics, len(result.evaluations)) == ({}, 1)
    assert json.loads(cli("metrics", result.id, "--json").stdout)[0]["metrics"] == {"loss": 2}


def test_a_lost_task_stops_though_its_agent_reaches_only_the_store(cli, monkeypatch):
    """Here the cluster manager kills a lost container, so the second is dismissed by hand."""
    monkeypatch.setenv("TEST_MARK", cli.mark)
    script = 'echo $$ $PPID > "$SHARED/$TREADLE_ATTEMPT"; exec sleep 600'
    job = cli.submit(script, timeouts={"heartbeat": "3s", "orphan": "1h"})
    monkeypatch.delenv("TEST_MARK")
    os.kill(int(cli.read("0").split()[1]), signal.SIGSTOP)
    task = int(cli.read("1").split()[0])
    folder = Path(os.environ["TREADLE_HOME"], "jobs", job)
    journal = "".join(path.read_text() for path in sorted(folder.glob("journal/*")))
    first, second = (
        folder / "staging/dismissed" / hashlib.sha256(name.encode()).hexdigest()
        for name in re.findall('"container":"(.*?)"', journal)
    )
    wait_for(first.exists)

    coordinators = cli.coordinators()
    try:
        for pid in coordinators:
            os.kill(pid, signal.SIGSTOP)
        second.write_text(first.read_text())
        wait_for(lambda: not is_alive(task), seconds=30)
    finally:
        for pid in coordinators:
            os.kill(pid, signal.SIGCONT)
