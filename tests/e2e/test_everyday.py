"""Secrets, labels, results and the like: the work around a job."""

import base64
import contextlib
import csv
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest
import treadle
from support import hadoop, kubernetes
from support.cli import BIN, of_every_process, wait_for
from support.reporting import UNTIL_GO, report


def files_under(folder):
    for root, _, names in os.walk(folder):
        for path in (Path(root, name) for name in names):
            with contextlib.suppress(OSError):
                if path.is_file():
                    yield str(path), path.read_bytes()


def records_of(cli, job):
    """What the store and the cluster manager hold, and every command line, by where it was."""
    places = {f"process {pid}": line for pid, line in of_every_process("cmdline")}
    places.update(files_under(os.environ["TREADLE_HOME"]))
    places["status"] = cli("status", job, "--json").stdout.encode()
    if cli.backend == "yarn":
        seen = hadoop.all_that_others_might_read()
        places.update((str(path), text) for path, text in seen if path.name != "environ")
        # Not by WebHDFS, which a site may close. A running job's files may vanish meanwhile.
        is_running = not cli.status(job)["ended"]
        with tempfile.TemporaryDirectory() as copy:
            hadoop.tool("fs.FsShell", "-get", f".treadle/jobs/{job}", copy, may_fail=is_running)
            assert Path(copy, job, "job.json").exists()
            places.update(files_under(copy))
    if cli.backend == "kubernetes":
        words = ["get", "pods,jobs,secrets,configmaps,events", "--all-namespaces", "-o", "json"]
        found = json.loads(kubernetes.kubectl(*words))["items"]
        places["objects"] = json.dumps(found).encode()
        for secret in (each for each in found if each["kind"] == "Secret"):
            places["objects"] += b"".join(map(base64.b64decode, secret.get("data", {}).values()))
        for store in Path("/var/lib/disks").glob("*/**/jobs"):
            places.update(files_under(store))
    if cli.backend == "slurm":
        places.update(files_under(Path(os.environ["TREADLE_SLURM_STORE"], "jobs")))
    if cli.backend == "slurm" and os.geteuid() == 0:  # an ordinary user cannot read these
        saved = dict(files_under("/run/slurm/state"))
        assert cli.status(job)["ended"] or any(path.endswith("environment") for path in saved)
        places.update(saved)
    return places


def test_a_secret_reaches_the_tasks_and_nothing_keeps_it(anywhere, monkeypatch):
    value = uuid.uuid4().hex
    monkeypatch.setenv("DB_PASSWORD", f"{value} '=\n$x")
    script = f'printf "%s\\n" "$DB_PASSWORD" > "$SHARED/seen"; {UNTIL_GO}'
    arguments = anywhere.arguments(script, secrets=["DB_PASSWORD"])
    assert value not in anywhere("run", "--dry-run", *arguments).stdout
    job = anywhere("submit", *arguments).stdout.strip()
    wait_for(lambda: anywhere.read("seen") == f"{value} '=\n$x")

    def holders():
        return [name for name, text in records_of(anywhere, job).items() if value.encode() in text]

    assert {name.rpartition(job)[2] for name in holders()} == {"/staging/variables"}
    anywhere.touch("go")
    anywhere.finish(job)
    assert holders() == []


def test_mistakes_with_secrets_are_named_and_never_repeat_them(cli):
    def said(code=2, **job):
        return cli("run", "--dry-run", *cli.arguments("true", **job), code=code).stderr

    assert "the variable NOT_SET_HERE is not set" in said(secrets=["NOT_SET_HERE"])
    for written in (["KEY=hunter2"], {"KEY": "hunter2"}):
        assert "hunter2" not in said(secrets=written)
    assert "in 'secrets' too" in said(secrets=["HOME"], vars={"HOME": "/"})
    assert "write 'secrets: [TOKEN]'" in said(0, vars={"A": "${TOKEN}"})
    assert said(0, vars={"A": "${TOKEN}/x"}) == ""


SAVES = """
cd "$TREADLE_MODEL_DIR"; mkdir -p "export/a b" empty .treadle-backup-x
echo weights > model.keras; seq 300000 > "export/a b/data"
"""
SAVES_BY_URL = """
import os, tensorflow as tf
def save(name, text):
    with tf.io.gfile.GFile(os.environ["TREADLE_MODEL_DIR"] + name, "w") as file:
        file.write(text)
save("/model.keras", "weights\\n")
save("/export/a b/data", "".join(f"{n + 1}\\n" for n in range(300000)))
tf.io.gfile.makedirs(os.environ["TREADLE_MODEL_DIR"] + "/empty")
"""


def check_get_of_folders(cli, job):
    cli("get", job)
    assert sorted(os.listdir(job)) == ["empty", "export", "model.keras"]
    assert Path(job, "export/a b/data").read_text().split() == [*map(str, range(1, 300001))]
    cli("get", job, "export/a b/", "--to", "new/place")
    assert os.listdir("new/place/a b") == ["data"]


def check_get_of_a_file_and_refusals(cli, job):
    cli("get", job, "model.keras")
    assert Path("model.keras").read_text() == "weights\n"
    assert "already there" in cli("get", job, "model.keras", code=2).stderr
    assert "it has empty, export, model.keras" in cli("get", job, "best", code=2).stderr
    assert "not inside" in cli("get", job, "../job.json", code=2).stderr


def test_get_copies_a_model_or_a_part_and_replaces_nothing(anywhere):
    if anywhere.backend == "yarn":
        done = anywhere.run(
            [sys.executable, "-c", SAVES_BY_URL], tasks={"worker": {"memory": 1024}}
        )
    else:
        done = anywhere.run(SAVES)
    job = done.status["id"]
    check_get_of_folders(anywhere, job)
    anywhere("rm", job)
    check_get_of_a_file_and_refusals(anywhere, job)


def test_get_copies_from_s3(cli, s3_folder):
    job = cli.run([sys.executable, "-c", SAVES_BY_URL], model_dir=s3_folder).status["id"]
    check_get_of_folders(cli, job)
    check_get_of_a_file_and_refusals(cli, job)


def trial(cli, rate, ending="true"):
    steps = [report("progress", step=step, metrics={"loss": rate / step}) for step in (1, 2)]
    script = [*steps, report("evaluation", step=2, metrics={"a,uc": rate}), ending]
    labels = {"sweep": "a b", "lr": rate}
    return cli.run("; ".join(script), code=int(ending != "true"), labels=labels).status["id"]


def test_trials_are_listed_compared_and_removed_together(cli):
    first, second = trial(cli, 0.5), trial(cli, 0.25, "exit 3")
    other = cli.submit(UNTIL_GO)

    def listed(*words):
        return [job["id"] for job in json.loads(cli("ls", "--json", *words).stdout)]

    assert cli.status(first)["labels"] == {"sweep": "a b", "lr": "0.5"}
    assert "lr=0.5 sweep=a b" in cli("status", first).stdout
    assert listed("--label", "sweep=a b") == listed("--label", "lr") == [first, second]
    assert listed("--label", "sweep=a b", "--label", "lr=0.25") == [second]
    assert listed("--state", "failed", "--state", "Succeeded") == [first, second]
    assert "use one of" in cli("ls", "--state", "done", code=2).stderr

    assert [line.split() for line in cli("metrics", first, second).stdout.splitlines()] == [
        ["ID", "STATE", "lr", "sweep", "STEP", "a,uc", "loss"],
        [first, "succeeded", "0.5", "a", "b", "2", "0.5", "0.25"],
        [second, "failed", "0.25", "a", "b", "2", "0.25", "0.125"],
    ]
    assert "worker:0  evaluation  2     0.5   -" in cli("metrics", first).stdout
    rows = list(csv.DictReader(io.StringIO(cli("metrics", first, second, "--csv").stdout)))
    assert [(row["lr"], row["a,uc"]) for row in rows if row["kind"] == "evaluation"] == [
        ("0.5", "0.5"),
        ("0.25", "0.25"),
    ]
    (job,) = json.loads(cli("metrics", first, "--json").stdout)
    assert (job["step"], job["metrics"]) == (2, {"a,uc": 0.5, "loss": 0.25})

    assert "no job ended" in cli("rm", "--older-than", "1h").stderr
    assert cli("rm", "--older-than", "0", "--dry-run").stderr.count("would remove") == 2
    assert listed() == [first, second, other]
    assert "has not ended" in cli("rm", other, first, code=2).stderr
    cli("rm", "--older-than", "0")
    assert listed() == [other]
    cli("rm", code=2)


def test_removing_old_jobs_keeps_a_model_that_a_later_one_shares(cli):
    saves = 'echo > "$TREADLE_MODEL_DIR/model"'
    cli.run(saves, model_dir="once")
    cli.run(saves, model_dir="nightly")
    cli.submit(UNTIL_GO, model_dir="nightly")
    assert "shares" in cli("rm", "--older-than", "0", "--model").stderr
    assert (os.path.exists("once"), os.path.exists("nightly/model")) == (False, True)


def test_a_label_does_not_take_the_column_of_a_metric(cli):
    done = cli.run(report("progress", step=1, metrics={"lr": 2}), labels={"lr": 1, "id": 3})
    (row,) = csv.DictReader(io.StringIO(cli("metrics", done.status["id"], "--csv").stdout))
    assert (row["label.lr"], row["lr"], row["label.id"]) == ("1", "2", "3")


def test_a_result_has_its_history_and_its_model(cli, monkeypatch):
    def train():
        from treadle import distributed

        for step in range(1, 26):
            distributed.report(step, loss=1 / step, **({"auc": 0.5} if step == 20 else {}))
        Path(os.environ["TREADLE_MODEL_DIR"], "model").write_text(os.environ["TOKEN"])

    monkeypatch.setenv("TOKEN", "t")
    cluster = treadle.LocalCluster(labels={"a": 1}, model_dir="kept")
    result = cluster.run(train, labels={"b": 0.01}, secrets=["TOKEN"])
    assert result.status.labels == {"a": "1", "b": "0.01"}
    assert [point.step for point in result.history if "auc" in point.metrics] == [20]
    assert all(p.metrics.loss == 1 / p.step for p in result.history if "loss" in p.metrics)
    assert result.status.tasks[0].progress.metrics == {"auc": 0.5, "loss": 1 / 25}
    assert (result.download("-here") / "model").read_text() == "t"


def test_wait_gives_up_and_leaves_the_job_running(cli):
    job = cli.submit(UNTIL_GO)
    assert "goes on" in cli("wait", job, "--timeout", "300ms", code=124).stderr
    cli("wait", job, "--timeout", "soon", code=2)
    cli.touch("go")
    cli("wait", job, "--timeout", "1h")
    cli("wait", job, "--timeout", "0")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_an_attached_job_ends_with_its_client(cli, number):
    arguments = cli.arguments('echo $TREADLE_JOB_ID > "$SHARED/id"; sleep 600')
    with subprocess.Popen([BIN / "treadle", "run", "--attached", *arguments]) as client:
        job = cli.read("id")
        client.send_signal(number)
    assert (client.returncode, cli.status(job)["state"]) == (-number, "killed")


def test_run_prints_each_bar_once_and_other_lines_as_they_are(cli):
    written = (
        "\033[31mred\033[0m\nEpoch 1\n\r1/3\b\b\b\r2/3\b\b\b\r3/3\nEpoch 2\n"
        "\router 0\n\rinner 0\033[A\n\rinner 1\033[A\router 1\n\rinner 2\ndone"
    )
    printed = cli.run(["printf", "%s", written]).stdout.replace("worker:0 | ", "")
    assert printed == "\033[31mred\033[0m\nEpoch 1\n3/3\nEpoch 2\nouter 0\nouter 1\ninner 2\ndone\n"
