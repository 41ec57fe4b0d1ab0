"""Rendered jobs, on what they were rendered for."""

import itertools
import json
import os
import signal
import subprocess
import sys
import zipfile

import pytest
from support.cli import BIN, ROOT, wait_for
from support.formats import (
    AWKWARD,
    PYTHON_FOLDERS,
    QUIET_TENSORFLOW,
    TRAIN,
    output_of_job,
    render,
    schema,
    tool,
)

pytestmark = pytest.mark.kubernetes

GROUP = "from treadle import distributed; print('a group of', distributed.all_reduce(1))"


def volumes(*folders):
    return {"volumes": [{"host_path": str(path), "read_only": True} for path in folders]}


def test_plain_manifests_train(cli):
    script = 'printf "<%s>\\n" "$1" "$AWKWARD" && "$2" -c "$4" && exec "$2" "$3"'
    libraries = BIN.parent / "lib"
    with_treadle = {"PYTHONPATH": str(ROOT / "python"), "TREADLE_LIBRARIES": str(libraries)}
    job = {
        "name": "plain",
        "command": ["sh", "-c", script, "sh", AWKWARD, sys.executable, str(TRAIN), GROUP],
        "tasks": {"worker": {"instances": 2}},
        "vars": {**QUIET_TENSORFLOW, "AWKWARD": AWKWARD, **with_treadle},
        "model_dir": str(cli.shared),
        "kubernetes": volumes(*PYTHON_FOLDERS, TRAIN.parent, ROOT / "python", libraries),
    }
    job["kubernetes"]["volumes"].append({"host_path": str(cli.shared)})
    manifests = render(cli, job, "kubernetes").stdout
    tool("sh", "-c", manifests.splitlines()[0].partition("make its key: ")[2])
    tool("kubectl", "apply", "-f", "-", stdin=manifests)
    try:
        for index in range(2):
            log = output_of_job(f"plain-worker-{index}")
            assert log.count(f"<{AWKWARD}>\n") == 2
            assert "a group of 2" in log
            assert "worker learnt 3.00" in log
        assert "created" not in tool("kubectl", "apply", "-f", "-", stdin=manifests)
    finally:
        tool("kubectl", "delete", "-f", "-", stdin=manifests)
        tool("kubectl", "delete", "secret", "plain-group-key")


def test_the_api_server_accepts_every_kind_of_task(cli):
    job = {
        "name": "1st try",
        "command": ["echo", AWKWARD],
        "model_dir": "/data/model",
        "tasks": {"chief": 1, "worker": {"instances": 2, "gpus": 1}, "ps": {"serve": True}},
        "max_restarts": 1,
        "timeouts": {"job": "1h"},
        "kubernetes": {
            "volumes": [{"claim": "data", "mount": "/data"}],
            "secrets": ["keys"],
            "tolerations": ["gpu"],
        },
    }
    job["tasks"] |= {"evaluator": 1, "tensorboard": 1}
    check = ["kubectl", "create", "--dry-run=server", "--validate=strict", "-f", "-"]
    assert tool(*check, stdin=render(cli, job, "kubernetes").stdout).count("created") == 8
    tfjob = render(cli, job, "tfjob").stdout
    by_exit_code = tfjob.replace("OnFailure", "ExitCode")
    plain = cli("render", "-", "--as", "kubernetes", input=by_exit_code).stdout
    assert tool(*check, stdin=plain).count("created") == 7

    if definition := schema("kubeflow.org_tfjobs.yaml"):
        tool("kubectl", "apply", "--server-side", "-f", definition)
        # `kubectl wait` fails if it looks before the definition has any conditions.
        status = ["kubectl", "get", "-f", definition, "-o", "jsonpath={.status}"]
        wait_for(lambda: "InitialNamesAccepted" in tool(*status), "TFJobs to be served")
        stored = json.loads(tool(*check, "-o", "json", stdin=tfjob.split("\n---\n")[0]))
        assert set(stored["spec"]["tfReplicaSpecs"]) == {"Chief", "Worker", "PS", "Evaluator"}


def test_marathons_commands_train_under_its_host_names(cli):
    job = {
        "name": "mesos",
        "command": ["python3", str(TRAIN)],
        "tasks": {"worker": 1, "ps": {"serve": True}},
        "vars": QUIET_TENSORFLOW,
        "model_dir": str(cli.shared),
    }
    apps = json.loads(render(cli, job, "marathon").stdout)["apps"]
    # As Mesos-DNS names them: the parts of an app's id, last first.
    names = ["-".join(app["id"].split("/")[:0:-1]) + ".marathon.mesos" for app in apps]
    hosts = cli.folder / "hosts"
    hosts.write_text("".join(f"127.0.0.{i} {name}\n" for i, name in enumerate(names, 2)))
    with_hosts = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount --bind "$0" /etc/hosts && exec "$@"',
        hosts,
    ]
    path = f"{sys.prefix}/bin:{os.defpath}"
    worker, ps = (
        subprocess.Popen(
            [*with_hosts, "/bin/sh", "-c", app["cmd"]],
            env={"PATH": path, **app["env"]},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        for app in apps
    )
    try:
        said = itertools.takewhile(lambda line: "has succeeded" not in line, worker.stdout)
        assert "worker learnt 3.00" in "".join(said)
        assert (worker.poll(), ps.poll()) == (None, None)
    finally:
        for process in (worker, ps):
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


def write_wheel(folder):
    with zipfile.ZipFile(folder / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "ANSWER = 42")
        wheel.writestr(
            "tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n"
        )
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")


PROBE = """
import glob, json, os, tiny
from treadle import distributed
files = {name: open(name).read() for name in glob.glob("**/*.txt", recursive=True)}
print(json.dumps([tiny.ANSWER, distributed.is_chief(), os.environ["AWKWARD"], files]))
"""


def test_a_dockerfile_builds_and_runs_as_a_pod(cli, tmp_path):
    # In memory, and gone with the cluster.
    buildah = ["buildah", "--root", "/var/lib/buildah", "--runroot", "/run/buildah"]
    borrowed = [sys.base_prefix, "/usr/lib", cli.shared]
    build = [*buildah, "build", "--pull-never", "--network=host"]  # the sandbox's
    build += [f"--volume={path}:{path}:ro" for path in borrowed]
    write_wheel(cli.shared)
    tool("ctr", "images", "export", tmp_path / "base.tar", os.environ["TREADLE_IMAGE"])
    (tmp_path / "base").mkdir()
    (tmp_path / "base/Dockerfile").write_text(
        f'FROM docker-archive:{tmp_path}/base.tar\nENTRYPOINT ["false"]\n'
        f"ENV PATH={sys.base_prefix}/bin:/bin PIP_NO_INDEX=1 PIP_FIND_LINKS={cli.shared}\n"
    )
    tool(*build, "-t", "localhost/python:1", tmp_path / "base")

    awkward_name = 'it\'s "$HOME" #1.txt'
    (cli.folder / "data").mkdir()
    for name in (awkward_name, "data/a.txt", "data/b.txt", "../outside.txt", "unlisted.txt"):
        (cli.folder / name).write_text(name)
    (cli.folder / "probe.py").write_text(PROBE)
    files = {name: name for name in ("probe.py", awkward_name)}
    job = {
        "image": "localhost/python:1",
        "command": ["python", "probe.py"],
        "environment": {"python": "{}.{}".format(*sys.version_info), "packages": ["tiny>=1,<2"]},
        "files": {**files, "in": "data", "deep/renamed.txt": "../outside.txt"},
        "vars": {"AWKWARD": AWKWARD, "LINES": "1\nRUN false"},
    }
    done = render(cli, job, "dockerfile")
    assert 'the variable "LINES" is left out' in done.stderr
    assert "docker build -f Dockerfile -t NAME ..\n" in done.stdout
    (cli.folder / "Dockerfile").write_text(done.stdout)
    package = f"--build-context=treadle={ROOT}/python/treadle"
    tool(*build, package, "-f", cli.folder / "Dockerfile", "-t", "localhost/job:1", "..")
    archive = f"docker-archive:{tmp_path}/job.tar:localhost/job:1"
    tool(*buildah, "push", "localhost/job:1", archive)
    tool("ctr", "images", "import", tmp_path / "job.tar")

    # With no command and no variables, so that the image's own are used.
    container = {"name": "tensorflow", "image": "localhost/job:1"}
    container["volumeMounts"] = [
        {"name": f"v{i}", "mountPath": p} for i, p in enumerate(borrowed[:2])
    ]
    mounted = [{"name": f"v{i}", "hostPath": {"path": p}} for i, p in enumerate(borrowed[:2])]
    worker = {"template": {"spec": {"containers": [container], "volumes": mounted}}}
    tfjob = {"apiVersion": "kubeflow.org/v1", "kind": "TFJob", "metadata": {"name": "built"}}
    manifests = render(cli, {**tfjob, "spec": {"tfReplicaSpecs": {"Worker": worker}}}, "kubernetes")
    tool("kubectl", "apply", "-f", "-", stdin=manifests.stdout)
    try:
        seen = json.loads(output_of_job("built-worker-0"))
    finally:
        tool("kubectl", "delete", "-f", "-", stdin=manifests.stdout)
    copied = {"in/a.txt": "data/a.txt", "in/b.txt": "data/b.txt", awkward_name: awkward_name}
    assert seen == [42, True, AWKWARD, {**copied, "deep/renamed.txt": "../outside.txt"}]

    bare = {"image": "localhost/python:1", "command": "true", "environment": "none"}
    (cli.folder / "Dockerfile").write_text(render(cli, bare, "dockerfile").stdout)
    tool(*build, "-t", "localhost/bare:1", ".")
