"""`--resume`, `rerun`, and when a backup is removed. A file stands in for the backup."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import treadle
from support.cli import BIN

TRAINS = """
backup=$TREADLE_MODEL_DIR/.treadle-backup-$TREADLE_BACKUP_ID
echo "$(cat version) $PASSWORD $TREADLE_BACKUP_ID $(ls "$backup" 2>/dev/null)"
[ "$TASK_INDEX" = 0 ] && mkdir -p "$backup" && touch "$backup/${SAVES:-1-state}"
echo weights > "$TREADLE_MODEL_DIR/model"
while [ "$WAITS" ]; do sleep 0.1; done
exit "${CODE:-1}"
"""


def rerun(cli, job, *words):
    return cli("rerun", job, *words).stdout.strip()


def output(cli, job, code):
    cli.finish(job, code)
    return cli("logs", job, "worker:0").stdout.split()


def refusal(cli, *words):
    return cli(*words, code=2).stderr


def test_a_failed_job_is_run_again_and_resumed_after_its_folder_has_gone(anywhere, monkeypatch):
    cli = anywhere
    monkeypatch.setenv("PASSWORD", "first")
    (cli.folder / "version").write_text("kept")
    # A shell cannot write the default model_dir on HDFS.
    keys = {"model_dir": str(cli.shared / "model")} if cli.backend == "yarn" else {}
    failed = cli.run(TRAINS, code=1, secrets=["PASSWORD"], **keys)
    first = failed.status["id"]
    assert f"treadle rerun {first} --resume" in failed.stderr
    monkeypatch.chdir(cli.shared)
    shutil.rmtree(cli.folder)

    monkeypatch.setenv("PASSWORD", "second")
    second = rerun(cli, first, "--resume", "--set", "vars.CODE=0")
    assert output(cli, second, 0) == ["kept", "second", first, "1-state"]
    assert cli.status(first)["has_backup"] is False

    cli("rm", first)
    cli("get", second, "--to", "copy")
    assert Path("copy/model").read_text() == "weights\n"
    cli("rm", second, "--model")
    assert json.loads(cli("ls", "--json").stdout) == []


def test_what_cannot_be_resumed_is_refused_with_its_reason(cli):
    (cli.folder / "version").write_text("1")
    job = cli.arguments(TRAINS)
    first = cli.run(TRAINS, code=1).status["id"]
    resume = ["submit", *job, "--resume"]
    assert "there is no job test-00000000" in refusal(cli, *resume, "test-00000000")
    assert "is not a job's id" in refusal(cli, *resume, "")
    assert "had another model_dir" in refusal(cli, *resume, first, "--set", "model_dir=other")
    only_a_draft = cli.run(TRAINS, code=1, vars={"SAVES": ".draft"})
    assert "--resume" not in only_a_draft.stderr
    assert "has no backup in" in refusal(cli, *resume, only_a_draft.status["id"], "--dry-run")

    live = cli(*resume, first, "--set", "vars.WAITS=1").stdout.strip()
    assert "cannot be resumed: it is still" in refusal(cli, *resume, live)
    assert "cannot be run again: it is still" in refusal(cli, "rerun", live)
    assert f"job {live} is using the backup" in refusal(cli, "rerun", first, "--resume")
    assert f"job {live} is using it" in refusal(cli, "rm", first, "--model")
    cli("kill", live)

    waiting = [BIN / "treadle", *resume, first, "--set", "vars.WAITS=1"]
    rivals = [subprocess.Popen(waiting, stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [rival.wait() for rival in rivals].count(0) <= 1
    cli.end_all()

    last = cli(*resume, live, "--set", "vars.CODE=0").stdout.strip()
    model = Path(cli.finish(last)["model_dir"])
    assert "because it succeeded" in refusal(cli, *resume, last)
    others = {job["id"] for job in json.loads(cli("ls", "--json").stdout)} - {first, last}
    cli("rm", last, *others)
    assert "shares its model" in cli("rm", first, "--model").stderr
    assert os.listdir(model) == ["model"]
    assert "it has been removed" in refusal(cli, "rerun", first)
    cli("rm", last, "--model")
    assert not model.exists()


def test_a_rerun_in_an_unchanged_folder_keeps_what_it_writes_there(cli):
    (cli.folder / "version").write_text("1")
    first = cli.run("cat version >> written").status["id"]
    cli.finish(rerun(cli, first))
    assert (cli.folder / "written").read_text() == "11"
    (cli.folder / "version").write_text("2")
    done = cli("rerun", first)
    assert "what it writes there is stored under model_dir" in done.stderr
    cli.finish(done.stdout.strip())


def test_a_rerun_keeps_code_and_environment_but_no_secret_and_no_large_data(cli, monkeypatch):
    secret = uuid.uuid4().hex
    tools = cli.shared / "venv/bin"
    tools.mkdir(parents=True)
    (tools / "tool").symlink_to("/bin/cat")
    (cli.folder / "src").mkdir()
    (cli.folder / "src/version").write_text("old ")
    (cli.folder / ".env").write_text(secret)
    (cli.folder / "large").write_bytes(bytes(5 << 20))
    command = "tool src/version; wc -c < large; ls | grep -c added; echo $TREADLE_MODEL_DIR"
    with monkeypatch.context() as patch:
        patch.setenv("PASSWORD", secret)
        patch.setenv("VIRTUAL_ENV", str(tools.parent))
        patch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
        first = cli.run(command, secrets=["PASSWORD"], environment="auto").status["id"]
    stored = [path for path in Path(os.environ["TREADLE_HOME"]).rglob("*") if path.is_file()]
    assert [path for path in stored if secret.encode() in path.read_bytes()] == []
    assert "the variable PASSWORD is not set" in refusal(cli, "rerun", first)

    monkeypatch.setenv("PASSWORD", "other")
    (cli.folder / "src/version").write_text("new ")
    (cli.folder / "large").write_bytes(bytes(7))
    (cli.folder / "added").touch()
    done = cli("rerun", first)
    assert "kept no copy of large;" in done.stderr
    second = done.stdout.strip()
    *seen, model_dir = output(cli, second, 0)
    assert seen == ["old", "7", "0"]
    assert model_dir.endswith(f"{second}/model")
    cli("rm", first)
    assert output(cli, rerun(cli, second), 0)[:3] == seen
    assert output(cli, rerun(cli, second, "--set", "files=null"), 0)[:3] == ["new", "7", "1"]
    assert "did you mean 'tasks'" in refusal(cli, "rerun", second, "--set", "taks=1")
    shutil.rmtree(tools.parent)
    assert f"{tools.parent}, which is gone" in refusal(cli, "rerun", second)


def test_an_environment_from_an_archive_is_kept_from_pruning_until_rm(cli):
    (cli.shared / "env/bin").mkdir(parents=True)
    (cli.shared / "env/bin/python").write_text("#!/bin/sh\necho from the archive")
    (cli.shared / "env/bin/python").chmod(0o755)
    archive = shutil.make_archive("env", "gztar", cli.shared / "env")
    first = cli.run("python", environment=archive).status["id"]
    os.remove(archive)
    assert "removed 0 " in cli("env", "prune", "--older-than", "0").stderr
    second = rerun(cli, first)
    assert output(cli, second, 0) == ["from", "the", "archive"]
    cli("rm", first, second)
    assert "removed 1 " in cli("env", "prune", "--older-than", "0").stderr


def test_a_function_is_resumed_and_run_again_from_python(cli):
    def train():
        folder = "{TREADLE_MODEL_DIR}/.treadle-backup-{TREADLE_BACKUP_ID}".format(**os.environ)
        os.makedirs(folder, exist_ok=True)
        count = len(os.listdir(folder)) + 1
        Path(folder, str(count)).touch()
        assert count == 3
        return Path("data").read_text(), os.environ["RATE"]

    (cli.folder / "data").write_text("kept")
    cluster = treadle.LocalCluster(files=["data"])
    with pytest.raises(treadle.JobFailed, match=r"rerun\(resume=True\)") as first:
        cluster.run(train)
    second = cluster.submit(train, resume=treadle.Job(first.value.id))
    cli.finish(second.id, 1)
    with pytest.raises(treadle.BadRequest, match="neither a job nor its id"):
        cluster.submit(train, resume=True)
    (cli.folder / "data").unlink()
    assert second.rerun({"vars.RATE": 0.5}, resume=True).wait().value == ("kept", "0.5")


def test_a_chief_that_exits_0_on_sigterm_keeps_the_backup_until_the_job_succeeds(cli):
    script = """
    backup=$TREADLE_MODEL_DIR/.treadle-backup-$TREADLE_BACKUP_ID
    case $TREADLE_ATTEMPT:$TASK_INDEX in
      0:0) trap 'exit 0' TERM; mkdir "$backup"; touch "$backup/1-state"; sleep 600 & wait;;
      0:1) until [ -e "$backup/1-state" ]; do sleep 0.05; done; exit 1;;
      *) ls "$backup";;
    esac
    """
    done = cli.run(script, tasks={"worker": 2}, max_restarts=1)
    assert done.stdout.count("1-state") == 2
    assert os.listdir(done.status["model_dir"]) == []


WRITES_BY_URL = """
import os, sys
from treadle import records
folder = "{TREADLE_MODEL_DIR}/.treadle-backup-{TREADLE_BACKUP_ID}".format(**os.environ)
with records.Writer(folder + "/1-state") as writer:
    writer.write(b"")
sys.exit(int(os.environ["CODE"]))
"""


def fail_and_resume(cli, **keys):
    keys["vars"] = {"CODE": "1", **keys.get("vars", {})}
    first = cli.run([sys.executable, "-c", WRITES_BY_URL], code=1, **keys).status
    assert first["has_backup"] is (None if "model_dir" in keys else True)
    cli.finish(rerun(cli, first["id"], "--resume", "--set", "vars.CODE=0"))
    assert "has no backup" in refusal(cli, "rerun", first["id"], "--resume")


def test_a_backup_on_hdfs_is_found_and_removed(on_yarn):
    fail_and_resume(on_yarn)


def test_a_backup_on_s3_is_found_and_removed_with_the_jobs_secrets(on_yarn, s3_folder):
    secrets = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
    variables = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    variables = {name: value for name, value in variables.items() if name not in secrets}
    fail_and_resume(on_yarn, model_dir=s3_folder, secrets=secrets, vars=variables)
