"""A loop of distributed.steps ends as it does in one process, whatever happens to its job."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.cli import ROOT, wait_for
from support.training import PROGRAMS, assert_close
from treadle import BadRequest, distributed, records


def write_rows(shared, *numbers):
    for number in numbers:
        rows = np.random.default_rng(number).normal(size=(13, 4))
        records.write(shared / "data" / str(number), [row.tobytes() for row in rows])


def results_in(output):
    return json.loads(re.findall(r"results (\{.*)", output)[-1])


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    def run(*parts):
        shared = tmp_path_factory.mktemp("undisturbed")
        write_rows(shared, 1, 2, 3)
        variables = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "SHARED": str(shared)}
        command = [sys.executable, PROGRAMS / "own_loop.py", *parts]
        return results_in(subprocess.check_output(command, env=variables, text=True))

    return run


def arguments(cli, parts, blows=(), variables=(), **job):
    if not (cli.shared / "data").exists():
        write_rows(cli.shared, 1, 2, 3)
    return cli.arguments(
        [sys.executable, "own_loop.py", *parts],
        files=[str(PROGRAMS / name) for name in ("own_loop.py", "blows.py")],
        vars={"BLOWS": json.dumps(dict(blows)), **dict(variables)},
        **{"tasks": {"worker": 3}, "max_restarts": 9, **job},
    )


def steps_of(cli, job, part, attempt):
    log = cli("logs", job, "worker:0", "--attempt", str(attempt)).stdout
    return [*map(int, re.findall(rf"^{part} step (\d+)", log, re.M))]


def test_workers_are_lost_and_return_in_any_call(cli, undisturbed):
    blows = {"arrays 3": ["worker:0"], "stream 7": ["worker:1"]}
    parts = ["arrays", "stream", "broken_off"]
    done = cli("run", *arguments(cli, parts, blows))
    assert_close(results_in(done.stdout), undisturbed(*parts), 1e-9)
    status = cli.status(re.search(r"submitted job (\S+)", done.stderr)[1])
    assert [task["attempt"] for task in status["tasks"].values()] == [1, 1, 0]
    assert status["warnings"] == []


def test_a_restarted_script_that_skips_calls_gets_no_other_calls_result(cli, undisturbed):
    blows = {"stage-0 kept": ["any"], "stage-1 5": ["any"], "own_checkpoint 6": ["any"]}
    parts = ["broken_off", "stages", "own_checkpoint"]
    job = cli("submit", *arguments(cli, parts, blows, tasks={"worker": 1}))
    job = job.stdout.strip()
    cli("wait", job)
    assert steps_of(cli, job, "stage-1", 1) == [0, 1, 2, 3, 4, 5]
    assert steps_of(cli, job, "stage-1", 2)[0] == 5
    assert_close(results_in(cli("logs", job).stdout), undisturbed(*parts), 1e-9)


def test_a_failed_job_is_resumed_whatever_is_damaged_and_never_by_another(cli, undisturbed):
    parts, two = ["arrays", "stream"], {"tasks": {"worker": 2}, "max_restarts": 0}
    job = cli("submit", *arguments(cli, parts, {"stream 25": ["any"]}, **two)).stdout.strip()
    (folder,) = Path(cli.finish(job, code=1)["model_dir"]).glob(".treadle-backup-*")
    for variables, words in [
        ({"WIDTH": "4"}, "its model's state, which is 8 numbers"),
        ({"SCALE": "2"}, "differs in its data"),
    ]:
        refused = cli("run", *arguments(cli, parts, (), variables, **two), "--resume", job, code=1)
        assert words in refused.stderr
        assert "arrays step" not in refused.stdout

    # A third backup is there if the kill came between adding one and removing the oldest.
    newest = max(folder.glob("2-*-state"), key=lambda path: int(path.name.split("-")[1]))
    with newest.open("r+b") as file:
        file.seek(-9, os.SEEK_END)
        file.write(b"damage")
    write_rows(cli.shared, 0)  # the next day's data
    again = cli("submit", *arguments(cli, parts, tasks={"worker": 3}), "--resume", job)
    again = again.stdout.strip()
    (warning,) = cli.finish(again)["warnings"]
    assert f"passing over the backup {newest}: its checksum is wrong" in warning
    assert steps_of(cli, again, "arrays", 0) == []
    assert steps_of(cli, again, "stream", 0)[0] in (23, 24)
    assert_close(results_in(cli("logs", again).stdout), undisturbed(*parts), 1e-9)
    assert not folder.exists()


def test_a_script_that_skips_its_finished_stages_is_resumed(cli, undisturbed):
    one = {"tasks": {"worker": 1}, "max_restarts": 0}
    job = cli("submit", *arguments(cli, ["stages"], {"stage-1 5": ["any"]}, **one)).stdout.strip()
    cli("wait", job, code=1)
    again = cli("rerun", job, "--resume").stdout.strip()
    cli("wait", again)
    assert steps_of(cli, again, "stage-1", 0)[0] == 5
    assert_close(results_in(cli("logs", again).stdout), undisturbed("stages"), 1e-9)


def test_a_call_whose_result_is_damaged_is_trained_again(cli, undisturbed):
    blows = {"arrays end": ["any SIGSTOP"]}
    job = cli("submit", *arguments(cli, ["arrays"], blows, tasks={"worker": 1})).stdout.strip()
    pid = int(cli.read("struck arrays end worker:0"))
    for path in Path(cli.status(job)["model_dir"]).glob(".treadle-backup-*/*"):
        os.truncate(path, path.stat().st_size - 1)
    os.kill(pid, 9)
    cli("wait", job)
    assert steps_of(cli, job, "arrays", 1) == [*range(42)]
    assert_close(results_in(cli("logs", job).stdout), undisturbed("arrays"), 1e-9)


def test_it_grows_and_shrinks(cli, undisturbed):
    tasks = {"worker": {"instances": 1, "min_instances": 1}}
    words = arguments(
        cli, ["stream"], (), {"SLOW_UNTIL": "go", "SLOW_STEP": "1"}, tasks=tasks, max_restarts=0
    )
    job = cli("submit", *words).stdout.strip()
    for size in (3, 2):
        cli("scale", job, f"worker={size}")
        await_size(cli, job, size)
    cli.touch("go")
    cli("wait", job)
    assert_close(results_in(cli("logs", job).stdout), undisturbed("stream"), 1e-9)


def await_size(cli, job, size):
    wait_for(lambda: [each["size"] for each in cli.status(job)["group_changes"][-1:]] == [size])


def test_bad_input_is_named():
    rows, state = np.ones((4, 2)), {"model": [np.ones(2)]}
    own = {"save": lambda: state, "load": state.update}
    for data, keywords, words in [
        ((rows, rows[:3]), own, r"the arrays have \[3, 4\] rows"),
        ("data.csv", own, "of type str, which has no rows"),
        (rows, {**own, "batch_size": 0}, "batch_size is 0"),
        (rows, {**own, "epochs": 1.5}, "epochs is 1.5"),
        (rows, {**own, "save": state}, "save is of type dict"),
    ]:
        with pytest.raises(BadRequest, match=words):
            distributed.steps(data, **keywords)

    seen = []
    with pytest.raises(BadRequest, match=r"save\(\)\['model'\]\[1\] is of type object"):  # noqa: PT012
        for step in distributed.steps(rows, batch_size=1, **own):
            seen.append(step)
            state["model"].append(object())
    assert len(seen) == 1
    with pytest.raises(BadRequest, match="step 0 is over"):
        seen[0].average(np.sum)
    with pytest.raises(BadRequest, match="cannot be stored"):
        next(distributed.steps(rows, **own))
