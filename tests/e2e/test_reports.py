"""Nothing that a task says is dropped in silence, and none of it harms the job."""

import json
import os
import signal
import sys

import pytest
from support.cli import parent_of

SEND = 'cat "$SHARED/lines" >> $TREADLE_REPORT_FILE'
AWAIT_GO = 'echo $PPID > "$SHARED/up"; until [ -e "$SHARED/go" ]; do sleep 0.05; done; '


def write_reports(cli, reports):
    (cli.shared / "lines").write_text("".join(json.dumps(each) + "\n" for each in reports))


def test_evaluations_outlast_their_coordinator(cli, monkeypatch):
    write_reports(cli, ({"type": "evaluation", "step": n} for n in range(10_000)))
    monkeypatch.setenv("TEST_MARK", cli.mark)
    job = cli.submit(AWAIT_GO + SEND + '; echo > "$SHARED/sent"')
    monkeypatch.delenv("TEST_MARK")
    cli.read("up")
    pair = cli.coordinators()
    (coordinator,) = (pid for pid in pair if parent_of(pid) in pair)
    os.kill(coordinator, signal.SIGSTOP)
    cli.touch("go")
    cli.read("sent")
    os.kill(coordinator, signal.SIGKILL)
    assert [each["step"] for each in cli.finish(job)["evaluations"]] == list(range(10_000))


def test_a_flood_of_odd_numbers_nonsense_and_warnings(cli):
    odd = {"loss": float("nan"), "up": float("inf"), "down": float("-inf"), "NaN": 1}
    progress = [{"type": "progress", "step": 1, "metrics": odd}] * 50_000
    warnings = [{"type": "warning", "message": str(n)} for n in range(300)]
    last = {"type": "evaluation", "step": 2, "metrics": odd}
    write_reports(cli, [*[{"type": "progress"}] * 999, *progress, *warnings, last])
    done = cli.run(SEND, max_losses=0, code=1)
    assert done.status["cause"]["kind"] == "diverged"
    assert "evaluated step 2: NaN 1, down -inf, loss nan, up inf" in done.stderr
    assert done.status["evaluations"][0]["infinite"] == {"up": 1, "down": -1}
    told = done.status["warnings"]
    assert (len(told), "are passed over" in told[0], "too many warnings" in told[-1]) == (
        101,
        True,
        True,
    )


def test_the_end_of_a_log_outlives_its_agent(cli):
    job = cli.submit(
        "echo first; " + AWAIT_GO + 'echo last; echo > "$SHARED/said"; sleep 600', max_losses=0
    )
    agent = int(cli.read("up"))
    os.kill(agent, signal.SIGSTOP)
    cli.touch("go")
    cli.read("said")
    os.kill(agent, signal.SIGKILL)
    cli.finish(job, code=1)
    assert cli("logs", job, "worker:0").stdout.startswith("first\nlast\n")


def test_odd_homes_and_long_variables(cli, monkeypatch):
    assert "128 KiB" in cli.run("true", vars={"LONG": "x" * 140_000}, code=2).stderr
    with monkeypatch.context() as patch:
        patch.setenv("TREADLE_HOME", "s3://bucket/home")
        assert "is a URL" in cli.run("true", code=2).stderr
    monkeypatch.setenv("TREADLE_HOME", str(cli.shared / "12:30"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    printed = cli.run(
        [sys.executable, "-c", "import os, treadle; print(os.environ['CLUSTER_SPEC'])"]
    ).stdout
    assert list(json.loads(printed.partition("| ")[2])) == ["worker"]


@pytest.mark.parametrize(("written", "told"), [(None, "global"), ("worker", "worker")])
def test_a_task_is_told_whose_batch_statistics_to_use(cli, written, told):
    code = "from treadle._task.agent import agent; print(agent.job_settings()['batch_statistics'])"
    done = cli.run([sys.executable, "-c", code], collective={"batch_statistics": written})
    assert done.stdout.endswith(f"| {told}\n")
