"""Stores that are damaged or deleted, and clients that are ended."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.cli import BIN, wait_for

RUNNER = 'echo hello; echo up > "$SHARED/up"; exec sleep 600'


def folder_of(job):
    return Path(os.environ["TREADLE_HOME"], "jobs", job)


def states(cli):
    return {job["id"]: job["state"] for job in json.loads(cli("ls", "--json").stdout)}


def test_no_changed_byte_gives_another_answer(cli):
    report = '{"type": "evaluation", "step": 1, "metrics": {"accuracy": 0.91}}'
    script = f"echo '{report}' >> $TREADLE_REPORT_FILE; seq 100000 > $TREADLE_RESULT_FILE"
    job = cli.run(script).status["id"]
    folder = folder_of(job)
    readers = {
        folder / "job.json": "wait",
        next(folder.glob("journal/*")): "wait",
        folder / "result": "result",
    }
    assert cli("result", job).stdout.split() == [str(n + 1) for n in range(100000)]
    for path, command in readers.items():
        good = path.read_bytes()
        for at in range(3, len(good) - 20, len(good) // 23):
            path.write_bytes(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :])
            done = cli(command, job, code=None)
            if done.returncode == 0:  # only the checksum's own key was hit
                assert cli.status(job)["evaluations"][0]["metrics"] == {"accuracy": 0.91}
                assert b'"crc":"' in good[at - 8 : at + 9]
            else:
                assert (done.returncode, f"{path} is damaged" in done.stderr) == (2, True), at
        path.write_bytes(good)
    (folder / "result").write_bytes(good[: (256 << 10) + 8])
    assert "is damaged" in cli("result", job, code=2).stderr


@pytest.mark.parametrize("victim", ["journal/*", "job.json"])
def test_a_damaged_job_can_be_read_killed_and_removed(cli, victim):
    other = cli.run("true").status["id"]
    job = cli.submit(RUNNER)
    wait_for(lambda: cli("logs", job).stdout)
    with next(folder_of(job).glob(victim)).open("r+b") as file:
        file.write(b"X")
    assert states(cli) == {other: "succeeded", job: "unknown"}
    for flags in (["--dry-run"], []):
        assert "has not ended" in cli("rm", job, *flags, code=2).stderr
    assert "was killed" in cli("kill", job).stderr
    assert cli.leftovers() == []
    logs = cli("logs", job)
    assert (logs.stdout, "is damaged" in logs.stderr) == ("worker:0 | hello\n", True)
    assert cli("logs", job, "worker:0").stdout == "hello\n"
    cli("rm", job)
    assert not folder_of(job).exists()


@pytest.mark.full
def test_a_deleted_store_ends_its_job_and_stays_deleted(cli):
    cli.submit('echo up > "$SHARED/up"; while :; do echo more; sleep 0.1; done')
    cli.read("up")
    home = Path(os.environ["TREADLE_HOME"])
    shutil.rmtree(home.rename(home.with_name("gone")))
    wait_for(lambda: not cli.leftovers())
    assert not home.exists()


def test_a_model_is_spared_while_in_use_and_can_be_removed_later(cli):
    first = cli.run('touch "$TREADLE_MODEL_DIR/weights"').status
    second = cli.submit(RUNNER, model_dir=first["model_dir"] + "/.")
    for flags in (["--dry-run"], []):
        refused = cli("rm", first["id"], "--model", *flags, code=2)
        assert f"job {second} is using it" in refused.stderr
    cli("kill", second)
    cli("rm", first["id"])
    assert states(cli)[first["id"]] == "removed"
    assert "--model" in cli("status", first["id"], code=2).stderr
    assert f"job {second} shares" in cli("rm", first["id"], "--model").stderr
    cli("rm", second)
    cli("rm", first["id"], "--model")
    assert states(cli) == {}
    assert not folder_of(first["id"]).exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_client_that_is_ended_as_it_uploads_leaves_nothing(cli, number):
    block = os.urandom(10 << 20)
    with (cli.folder / "big").open("wb") as big:
        big.writelines([block] * 40)
    home = Path(os.environ["TREADLE_HOME"])
    with subprocess.Popen(
        [BIN / "treadle", "run", *cli.arguments("true", files=["big"])]
    ) as client:
        wait_for(
            lambda: (
                list(home.glob("jobs/*/kept/.draft-*")) and list(home.glob("jobs/*/staging/secret"))
            )
        )
        client.send_signal(number)
    (cli.folder / "big").unlink()
    assert client.returncode == -number
    if number == signal.SIGKILL:
        two_days_ago = time.time() - 48 * 3600
        os.utime(next(home.glob("jobs/*/staging")), (two_days_ago, two_days_ago))
        cli("rm", "--older-than", "30d")
    assert [path for path in home.rglob("*") if path.is_file()] == []


def test_a_hang_up_leaves_a_submitted_job_running(cli):
    with subprocess.Popen([BIN / "treadle", "run", *cli.arguments(RUNNER)]) as client:
        cli.read("up")
        client.send_signal(signal.SIGHUP)
    assert (client.returncode, list(states(cli).values())) == (-signal.SIGHUP, ["running"])
