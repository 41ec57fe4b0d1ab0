"""What a task writes outlasts its container."""

import getpass
import os
import subprocess
import uuid

import pytest
from support.cli import BIN, wait_for
from treadle import fs


def fetched(cli, job, *part):
    folder = cli.folder.parent / uuid.uuid4().hex
    cli("get", job, *part, "--to", folder)
    return {
        str(path.relative_to(folder)): path.read_text().strip()
        for path in folder.rglob("*")
        if path.is_file()
    }


def hdfs(*words):
    shell = ["java", "-cp", os.environ["HADOOP_CLASSPATH"], "org.apache.hadoop.hdfs.tools.DFSAdmin"]
    subprocess.run([*shell, *words], check=True, capture_output=True)


@pytest.fixture
def sent(cli):
    for name in ("changed", "same"):
        (cli.folder / name).write_text("sent")
    return ["changed", "same"]


def test_what_the_chief_writes_is_stored_also_after_a_failure(anywhere, sent):
    script = """
        echo $TREADLE_TASK > m.keras; echo new > changed
        [ $TREADLE_TASK = worker:0 ] || { echo x > the-workers; touch $SHARED/written; exit; }
        mkdir -p deep/er __pycache__ tool; echo 1 > "deep/er/a b"; ln -s m.keras best.keras
        ln -s /etc/passwd outside; echo 1 > __pycache__/x; echo 1 > core.12; echo 1 > core.json
        touch tool/CACHEDIR.TAG; echo A=1 > .env
        until [ -e $SHARED/written ]; do sleep 0.1; done; printf 'last words'; exit 3
    """
    done = anywhere.run(script, files=sent, tasks={"worker": 2}, code=1)
    assert fetched(anywhere, done.status["id"]) == {
        "m.keras": "worker:0",
        "best.keras": "worker:0",
        "changed": "new",
        "deep/er/a b": "1",
        "core.json": "1",
    }
    assert (done.status["cause"]["exit_code"], done.status["cause"]["log_tail"]) == (
        3,
        "last words",
    )
    assert "worker:0 | [treadle: storing best.keras, m.keras, changed, " in done.stdout


def test_patterns_choose_the_outputs(cli, sent):
    script = "mkdir -p a/logs b; for f in m.keras a/m.keras a/logs/1 a/logs/2.tmp x b/x .env; do "
    script += "echo $f > $f; done; mkdir .aws; echo 1 > .aws/config"
    patterns = ["*.keras", "logs/", "!*.tmp", "./x", ".env", "*.onnx"]
    status = cli.run(script, files=sent, outputs=patterns).status
    assert set(fetched(cli, status["id"])) == {"m.keras", "a/m.keras", "a/logs/1", "x", ".env"}
    assert status["warnings"] == ["worker:0: it wrote no file that matches '*.onnx' of its outputs"]
    status = cli.run(script, files=sent, outputs=[]).status
    assert "there is nothing in" in cli("get", status["id"], code=1).stderr
    status = cli.run(script, files=sent, outputs=["!a/"]).status
    assert set(fetched(cli, status["id"])) == {"m.keras", "x", "b/x"}
    assert status["warnings"][0].endswith("unless 'outputs' names them: .aws/config, .env")


@pytest.mark.parametrize("pattern", ["../m", "a/../../m", "/tmp/*", "~/m", "!/m", "s3://b/m"])
def test_a_pattern_that_leaves_the_folder_is_refused(cli, pattern):
    assert "leaves the working folder" in cli.run("true", outputs=[pattern], code=2).stderr


def test_a_file_that_the_program_put_in_model_dir_is_not_replaced(cli, sent):
    (cli.shared / "old").write_text("of an earlier job")
    os.utime(cli.shared / "old", (1, 1))
    script = "echo last > m; echo best > $SHARED/m; echo 1 > copy; cp copy $SHARED; echo new > old"
    status = cli.run(script, files=sent, model_dir=str(cli.shared)).status
    expected = {"m": "best", "working-folder/m": "last", "copy": "1", "old": "new"}
    assert fetched(cli, status["id"]) == expected
    assert "working-folder/" in status["warnings"][0]


def test_a_killed_job_and_a_restarted_one_keep_their_last_outputs(cli, sent):
    script = "echo $TREADLE_ATTEMPT | tee m first-$TREADLE_ATTEMPT > $SHARED/at-$TREADLE_ATTEMPT; "
    job = cli.submit(script + "[ $TREADLE_ATTEMPT = 1 ] && sleep 99", files=sent, max_restarts=1)
    cli.read("at-1")
    cli("kill", job)
    assert fetched(cli, job) == {"m": "1", "first-0": "0", "first-1": "1"}


def test_outputs_that_cannot_be_stored_fail_the_job_and_are_kept(cli, sent):
    (cli.shared / "m").mkdir()
    (cli.shared / "m/in-the-way").touch()
    os.utime(cli.shared / "m", (1, 1))
    job = {"files": sent, "model_dir": str(cli.shared), "max_restarts": 3}
    status = cli.run("echo model > m; echo 1 > other", code=1, **job).status
    assert (status["cause"]["kind"], status["restarts"]) == ("outputs", 0)
    assert f"cannot store m (6 B) in {cli.shared}: " in status["cause"]["message"]
    assert f"treadle get {status['id']} not-stored" in status["cause"]["message"]
    assert fetched(cli, status["id"], "not-stored") == {"not-stored/m": "model"}
    assert sorted(os.listdir(cli.shared)) == ["m", "other"]


def test_storage_that_only_tensorflow_reaches(cli, sent):
    job = {"files": sent, "model_dir": "gs://bucket/my model"}
    status = cli.run("echo 1 > notes", **job).status
    assert any("cannot store notes" in warning for warning in status["warnings"])
    assert fetched(cli, status["id"], "not-stored") == {"not-stored/notes": "1"}
    said = cli("get", status["id"], "--to", "here", code=2).stderr
    assert "gcloud storage cp --recursive 'gs://bucket/my model' here" in said
    script = 'mkdir -p "$TREADLE_MODEL_DIR"; echo 1 > "$TREADLE_MODEL_DIR/m"'
    assert cli.run(script, code=1, **job).status["cause"]["kind"] == "outputs"


def test_a_file_written_to_a_url_arrives_there(on_yarn, s3_folder, sent):
    path = f"/tmp/{uuid.uuid4().hex}"
    with fs.open(f"hdfs://{path}/there", "w"):
        pass
    script = f"""
        put() {{ mkdir -p "$(dirname "$1")"; echo $TREADLE_TASK > "$1"; }}
        server=$(echo $TREADLE_MODEL_DIR | cut -d/ -f3)
        put $TREADLE_MODEL_DIR/part-$TASK_INDEX
        [ $TASK_INDEX = 0 ] && put 12:30.keras && exit
        mkdir elsewhere; cd elsewhere
        put hdfs://{path}/a; put hdfs://$server{path}/b; put {s3_folder}/c; put file://$SHARED/d
    """
    aws = [name for name in os.environ if name.startswith("AWS_")]
    status = on_yarn.run(script, files=sent, tasks={"worker": 2}, secrets=aws).status
    expected = {"part-0": "worker:0", "part-1": "worker:1", "12%3A30.keras": "worker:0"}
    assert fetched(on_yarn, status["id"]) == expected
    for url in (f"hdfs://{path}/a", f"hdfs://{path}/b", f"{s3_folder}/c", on_yarn.shared / "d"):
        with fs.open(str(url)) as file:
            assert file.read() == "worker:1\n"


def test_a_model_dir_on_a_nodes_own_disk_is_brought_to_the_store(on_yarn, sent):
    folder = on_yarn.shared / "model"
    folder.mkdir()
    (folder / "of-another-job").touch()
    script = "echo $TREADLE_TASK | tee m > $TREADLE_MODEL_DIR/$TASK_INDEX"
    job = on_yarn.arguments(script, files=sent, model_dir=str(folder), tasks={"worker": 2})
    # The client has another disk at that path.
    hide = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && "$@"']
    user = {**os.environ, "HADOOP_USER_NAME": getpass.getuser()}
    words = [*hide, folder, BIN / "treadle", "submit", *job]
    status = on_yarn.finish(subprocess.check_output(words, text=True, env=user).strip())
    assert fetched(on_yarn, status["id"]) == {"0": "worker:0", "1": "worker:1", "m": "worker:0"}
    assert f"the job's store has a copy: treadle get {status['id']}" in "".join(status["warnings"])
    on_yarn("rm", status["id"], "--model")
    assert (folder / "of-another-job").exists()


def test_a_job_in_its_own_folder_leaves_its_files_but_for_urls(cli):
    script = f"echo 1 > m; mkdir -p file://$SHARED; echo 2 > file://{cli.shared}/url"
    status = cli.run(script).status
    assert ((cli.folder / "m").read_text(), cli.read("url")) == ("1\n", "2")
    assert os.listdir(status["model_dir"]) == []


@pytest.mark.usefixtures("yarn")
def test_outputs_too_large_for_a_quota_leave_no_half_file(cli, sent):
    folder = f"/tmp/{uuid.uuid4().hex}"
    with fs.open(f"hdfs://{folder}/there", "w"):
        pass
    hdfs("-setSpaceQuota", "1m", folder)
    job = {"files": sent, "model_dir": f"hdfs://{folder}", "timeouts": {"orphan": 2}}
    cause = cli.run("head -c 3000000 /dev/zero > big", code=1, **job).status["cause"]
    assert (cause["kind"], "cannot store big (3 MiB)" in cause["message"]) == ("outputs", True)
    assert "make room there" in cause["hint"]
    assert len(fs.filesystem(f"hdfs://{folder}").ls(f"hdfs://{folder}")) == 1


def test_an_interrupted_upload_leaves_no_half_file(cli, sent):
    folder = cli.shared / "model"
    script = "echo $PPID > $SHARED/agent; truncate -s 20G m"
    job = cli.submit(script, files=sent, model_dir=str(folder), max_losses=0)
    agent = int(cli.read("agent"))
    wait_for(lambda: os.listdir(folder), "the upload")
    os.kill(agent, 9)
    assert cli.finish(job, code=1)["cause"]["kind"] == "lost"
    assert "there is nothing in" in cli("get", job, code=1).stderr
    for draft in folder.glob(".draft-*"):
        os.utime(draft, (1, 1))
    cli.run("echo 1 > m", files=sent, model_dir=str(folder))
    assert os.listdir(folder) == ["m"]
