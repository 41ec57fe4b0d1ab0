"""The plain cluster, as clients' configurations at real sites describe it."""

import getpass
import json
import os
import shutil
import uuid
from pathlib import Path

import pytest
from clusters.daemons import free_port
from support import hadoop
from treadle import records

CLOSED = f"localhost:{free_port()}"


@pytest.fixture
def site(on_yarn, monkeypatch, tmp_path):
    def change(settings):
        folder = tmp_path / f"conf-{uuid.uuid4().hex}"
        hadoop.use_changed_configuration(monkeypatch, folder, settings)

    change.name_node = hadoop.setting("core-site", "fs.defaultFS").removeprefix("hdfs://")
    return change


def write(url):
    with records.Writer(url) as writer:
        writer.write(b"record")


def findings(cli, **job):
    """Without a Python to examine, which would take seconds."""
    variables = {**os.environ, "PATH": "/nonexistent"}
    return cli("doctor", *cli.arguments("true", **job), env=variables, code=None).stdout


def test_amazon_emr_has_no_webhdfs_and_may_have_a_bucket_as_its_default(on_yarn, site):
    no_webhdfs = os.environ["TREADLE_TEST_RM_URL"].removeprefix("http://")
    site(
        {
            "fs.defaultFS": "s3://bucket",
            "dfs.namenode.rpc-address": site.name_node,
            "dfs.namenode.http-address": no_webhdfs,
        }
    )
    done = on_yarn.run("echo trained")
    assert done.status["model_dir"].startswith(f"hdfs://{site.name_node}/user/")
    assert "is reached by its own protocols" in findings(on_yarn)
    refusal = on_yarn("records", "count", f"webhdfs://{no_webhdfs}/data", code=3).stderr
    assert "dfs.webhdfs.enabled" in refusal


def test_a_client_that_reaches_only_the_web_ports(on_yarn, site):
    job = on_yarn.submit("echo trained")
    web = hadoop.setting("hdfs-site", "dfs.namenode.http-address")
    shutil.rmtree(Path(os.environ["TREADLE_HOME"], "bookmarks"))
    site({"fs.defaultFS": f"hdfs://{CLOSED}", "dfs.namenode.http-address": CLOSED})
    site({"dfs.http.address": web})  # the key's older name
    on_yarn("wait", job, "--backend", "yarn")
    assert on_yarn("logs", job, "worker:0", "--backend", "yarn").stdout == "trained\n"
    assert "is reached by WebHDFS" in findings(on_yarn)
    write(f"hdfs:///tmp/{job}")
    assert records.count(f"hdfs://{site.name_node}/tmp/{job}") == 1


def test_a_mount_table_as_the_default(on_yarn, site):
    root = f"hdfs://{site.name_node}/tmp/view-{uuid.uuid4().hex}"
    links = {
        f"fs.viewfs.mounttable.all.link./{name}": f"{root}/{name}s" for name in ("home", "set")
    }
    site({"fs.defaultFS": "viewfs://all", "fs.viewfs.mounttable.all.homedir": "/home", **links})
    write("viewfs://all/set/a")
    write("hdfs:///set/b")
    assert records.list_files("viewfs:///s*/*") == ["viewfs:///set/a", "viewfs:///set/b"]
    assert "nothing is mounted" in on_yarn.run("true", code=2, yarn={"store": "viewfs:///x"}).stderr
    count = f"{shutil.which('treadle')} records count viewfs:///set"
    done = on_yarn.run(count, model_dir="viewfs:///set")
    assert done.stdout.split()[-1] == "2"
    assert "mount table" in on_yarn("rm", done.status["id"], "--model", code=2).stderr
    assert records.list_files(f"{root}/homes/{getpass.getuser()}/.treadle/jobs/*/job.json")


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_new_files_have_the_sites_umask(site, scheme):
    site({"fs.permissions.umask-mode": "007"})
    web = hadoop.setting("hdfs-site", "dfs.namenode.http-address")
    path = f"/tmp/umask-{uuid.uuid4().hex}"
    write(f"{scheme}://{web if scheme == 'webhdfs' else ''}{path}")
    status = json.loads(hadoop.curl(f"http://{web}/webhdfs/v1{path}?op=GETFILESTATUS")[1])
    assert status["FileStatus"]["permission"] == "660"


def test_gpus_that_come_with_a_label_are_not_hidden(on_yarn):
    show = 'echo "devices=${CUDA_VISIBLE_DEVICES-all}"'
    tasks = {"chief": {}, "worker": {"gpus": 1, "node_label": ""}}
    lines = on_yarn.run(show, tasks=tasks).stdout.replace(" ", "").split()
    assert sorted(lines) == ["chief:0|devices=", "worker:0|devices=all"]
    assert "a 'worker' may share one with other jobs" in findings(on_yarn, tasks=tasks)


def test_doctor_names_the_limit_for_one_user_and_the_check_of_virtual_memory(on_yarn, site):
    site({"yarn.nodemanager.vmem-check-enabled": "true"})
    scheduler = Path(os.environ["HADOOP_CONF_DIR"], "capacity-scheduler.xml")
    scheduler.write_text(scheduler.read_text().replace("<value>2</value>", "<value>1</value>"))
    found = findings(on_yarn, tasks={"worker": {"instances": 6, "memory": "2GiB"}})
    assert "one user of the queue 'default' can have" in found
    assert "yarn.scheduler.capacity.root.default.user-limit-factor" in found
    assert "yarn.nodemanager.vmem-check-enabled" in found


@pytest.mark.usefixtures("site")
def test_hadoops_own_client_and_ours_read_each_others_files(tmp_path):
    url = f"hdfs:///tmp/both-{uuid.uuid4().hex}"
    write(url)
    (tmp_path / "copy").write_bytes(hadoop.tool("fs.FsShell", "-cat", url) * 30_000)
    small = ["-Ddfs.checksum.type=CRC32", "-Ddfs.bytes-per-checksum=4096", "-Ddfs.blocksize=1m"]
    hadoop.tool("fs.FsShell", *small, "-put", "-f", tmp_path / "copy", url)
    assert records.count(url) == 30_000
