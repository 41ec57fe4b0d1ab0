"""What `rm --model` spares, and the commands that must change nothing."""

import json
import os
import shlex
import signal
import subprocess
import urllib.request
import uuid
from pathlib import Path

import pytest
from support.cli import BIN, is_alive, wait_for
from treadle import records

SAVES = 'echo weights > "${TREADLE_MODEL_DIR#file://}/w"'
RUNS = 'echo up > "$SHARED/up"; exec sleep 600'


def home():
    return Path(os.environ["TREADLE_HOME"])


def saved(cli, model_dir):
    return cli.run(SAVES, model_dir=model_dir).status["id"]


@pytest.mark.parametrize("other", ["m/a", "m", "m/a/inner", "link", "file://{}/m//a/"])
def test_a_finished_jobs_model_is_spared_until_that_job_goes_too(cli, other):
    first = saved(cli, "m/a")
    Path("link").symlink_to("m/a")
    second = saved(cli, other.format(cli.folder))
    neighbour = saved(cli, "m2")
    assert "shares" not in cli("rm", first, second, "--model", "--dry-run").stderr
    for flags in (["--dry-run"], []):
        assert f"job {second} shares" in cli("rm", first, "--model", *flags).stderr
    assert Path("m/a/w").exists()
    cli("rm", second, neighbour, "--model")
    assert not Path(other.removeprefix("file://{}/"), "w").exists()
    assert not Path("m2").exists()


def test_a_job_that_had_the_whole_folder_keeps_no_other_model(cli):
    saved(cli, ".")
    cli("rm", saved(cli, "m"), "--model")
    assert (Path("w").exists(), Path("m").exists()) == (True, False)


def test_a_model_is_spared_while_another_job_cannot_be_read(cli):
    job, damaged, gone = (saved(cli, name) for name in "abc")
    (home() / "jobs" / damaged / "job.json").write_text("X")
    refused = cli("rm", job, "--model", code=2).stderr
    assert f"cannot tell whether job {damaged} uses it" in refused
    cli("rm", damaged)
    shelved = home() / "bookmarks" / gone
    bookmark = json.loads(shelved.read_text())
    cli("rm", gone)
    Path("no-cluster").mkdir()
    bookmark["backend"], bookmark["yarn"]["conf_dir"] = "yarn", str(cli.folder / "no-cluster")
    shelved.write_text(json.dumps(bookmark))
    assert f"treadle rm {gone} --forget" in cli("rm", job, "--model", code=2).stderr
    assert Path("a/w").exists()
    cli("rm", gone, "--forget")
    cli("rm", job, "--model")
    assert not Path("a").exists()


@pytest.mark.parametrize(
    ("one", "other"),
    [("s3://bucket/m", "s3a://bucket//m/"), ("gs://bucket/m/a", "gs://bucket/m")],
)
def test_a_bucket_has_one_name(cli, one, other):
    variables = {"AWS_ENDPOINT_URL": "http://127.0.0.1:9", "AWS_ACCESS_KEY_ID": "key"}
    variables |= {"AWS_SECRET_ACCESS_KEY": "secret", "AWS_REGION": "here"}
    job, live = (
        cli.submit("exec sleep 600", model_dir=url, vars=variables) for url in (one, other)
    )
    cli("kill", job)
    assert f"job {live} is using it" in cli("rm", job, "--model", code=2).stderr


@pytest.mark.usefixtures("yarn")
def test_a_folder_on_hdfs_has_one_name(cli, monkeypatch):
    path = f"/tmp/{uuid.uuid4().hex}"
    settings = Path(os.environ["HADOOP_CONF_DIR"], "core-site.xml").read_text()
    server = "hdfs://" + settings.split("hdfs://")[1].split("<")[0].rstrip("/")
    web = os.environ["TREADLE_TEST_WEBHDFS_URL"].replace("http", "webhdfs").rsplit("/", 2)[0]
    mounts = Path("mounts").absolute()
    mounts.mkdir()
    link = f"<name>fs.viewfs.mounttable.all.link./set</name><value>{server}{path}</value>"
    (mounts / "core-site.xml").write_text(
        settings.replace("</configuration>", f"<property>{link}</property></configuration>")
    )
    with records.Writer(f"hdfs://{path}/m/w") as writer:
        writer.write(b"weights")
    job = cli.run("true", model_dir=f"hdfs://{path}/m").status["id"]
    for url in (f"{server}{path}/m", f"{web}{path}", "viewfs://all/set/m/inner"):
        with monkeypatch.context() as patch:
            patch.setenv("HADOOP_CONF_DIR", str(mounts))
            other = cli.run("true", model_dir=url).status["id"]
        assert f"job {other} shares" in cli("rm", job, "--model", "--dry-run").stderr
        cli("rm", other)
    cli("rm", job, "--model")
    assert "m/w" in cli("records", "count", f"hdfs://{path}/m/w", code=2).stderr


@pytest.mark.parametrize(
    ("url", "tool"),
    [("gs://b/it's $HOME", "gcloud"), ("gs://b/m*", "python"), ("oss://b/m", "python")],
)
def test_a_folder_that_is_out_of_reach_gets_its_command(cli, url, tool):
    job = cli.run("true", model_dir=url).status["id"]
    words = shlex.split(cli("rm", job, "--model", code=2).stderr.split("run: ")[1])
    assert (words[0], words[-5:]) == (tool, [url, "&&", "treadle", "rm", job])


def test_a_model_that_is_partly_in_the_store_stays_or_goes_whole(cli):
    for flags in ([], ["--model"]):
        job = saved(cli, f"own{len(flags)}")
        brought = home() / "jobs" / job / "model/w"
        brought.parent.mkdir(exist_ok=True)
        brought.write_text("from a node")
        cli("rm", job, *flags)
        assert (brought.exists(), Path(f"own{len(flags)}/w").exists()) == (not flags, not flags)


def snapshot(cli):
    """Agents that have no coordinator go on writing Treadle's own log."""
    paths = (
        path for path in home().rglob("*") if not {"containers", "coordinator.log"} & {*path.parts}
    )
    files = {
        (path, path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths
    }
    return files | set(cli.leftovers())


def look_with_the_dashboard(job):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen([BIN / "treadle", "ui", job], stdout=subprocess.PIPE, text=True) as ui:
        try:
            root = ui.stdout.readline().partition("#")[0]
            pages = ("api/jobs", f"api/job?id={job}")
            return [json.load(opener.open(root + page)) for page in pages]
        finally:
            ui.kill()


def test_looking_at_a_job_that_has_lost_its_coordinator_changes_nothing(cli, monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter2")
    backup = '"$TREADLE_MODEL_DIR/.treadle-backup-$TREADLE_BACKUP_ID"'
    script = f"mkdir -p {backup}; touch {backup}/1-state; {RUNS}"
    monkeypatch.setenv("TEST_MARK", cli.mark)
    job = cli.submit(script, secrets=["PASSWORD"], timeouts={"orphan": "1m"})
    monkeypatch.delenv("TEST_MARK")
    cli.read("up")
    coordinators = cli.coordinators()
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in coordinators:
            os.kill(pid, number)
    wait_for(lambda: not any(map(is_alive, coordinators)))
    abandoned = home() / "jobs/abandoned-1/staging"
    abandoned.mkdir(parents=True)
    os.utime(abandoned, (0, 0))
    (home() / "bookmarks" / job).rename(home() / "bookmarks/abandoned-1")

    before = snapshot(cli)
    listed = [json.loads(cli("ls", "--json", "--backend", "local").stdout) for _ in range(2)]
    for cause in (jobs[0]["cause"] for jobs in listed):
        # After its colon, the message quotes the log that the agents still write.
        cause["message"] = cause["message"].partition(": ")[0]
    assert (listed[0][0]["state"], listed[0]) == ("failed", listed[1])
    assert json.loads(cli("ls", "--json").stdout) == []
    assert look_with_the_dashboard(job)[1]["state"] == "failed"
    cli("rm", job, "--model", "--dry-run")
    assert job in cli("rm", "--older-than", "0", "--backend", "local", "--dry-run").stderr
    cli("run", *cli.arguments("true"), "--resume", job, "--dry-run")
    assert snapshot(cli) ^ before == set()
    assert cli.leftovers()

    cli("rm", "--older-than", "1d", "--backend", "local")
    assert (list(home().glob("jobs/*/staging")), cli.leftovers()) == ([], [])
    assert cli.status(job)["ended"] == listed[0][0]["ended"]
