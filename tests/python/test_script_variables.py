"""A function's task gets what its script has done to os.environ, and no record does."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.cli import ROOT
from treadle import BadRequest, LocalCluster, TaskSpec
from treadle._client.job_keys import merge_keys

SCRIPT = """
import json, os, sys
import treadle

hidden = sys.stdin.read()
NAMES = ["SEED", "CHANGED", "IN_VARS", "IN_ONE", "odd.name", "GONE", "KRB5_MINE", "MPLBACKEND"]
os.environ.update(dict.fromkeys(NAMES, hidden), MPLBACKEND="module://inline")
del os.environ["GONE"]

def show():
    print(json.dumps([os.environ.get(name, "")[::-1] for name in NAMES]))

tasks = {
    "chief": treadle.TaskSpec(256),
    "worker": treadle.TaskSpec(256, vars={"IN_ONE": "eno"}),
}
cluster = getattr(treadle, sys.argv[1])(tasks, environment="none", files=[])
job = cluster.submit(show, vars={"IN_VARS": "srav"})
job.wait()
print(json.dumps([json.loads(job.logs(f"{task}:0").rpartition("| ")[2]) for task in tasks]))
"""


@pytest.mark.parametrize("backend", ["local", "yarn"])
def test_changes_arrive_and_are_not_recorded(request, backend):
    request.getfixturevalue(f"on_{backend}")
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "CHANGED": "0", "GONE": "0"}
    Path("launch.py").write_text(SCRIPT)
    words = [sys.executable, "launch.py", {"local": "LocalCluster", "yarn": "YARNCluster"}[backend]]
    chief, worker = json.loads(subprocess.check_output(words, env=variables, input=b"hunter2"))
    sent = "hunter2"[::-1]
    assert chief[:6] == [sent, sent, "vars", sent, sent, ""]
    assert worker[:6] == [sent, sent, "vars", "one", sent, ""]
    if backend == "yarn":  # a local task inherits everything
        assert chief[6:] == ["", ""]
    stored = [path for path in Path(os.environ["TREADLE_HOME"]).rglob("*") if path.is_file()]
    assert stored
    assert [path for path in stored if b"hunter2" in path.read_bytes()] == []


def test_a_process_that_has_changed_its_title_sends_only_later_changes(monkeypatch):
    from treadle._shipping import variables

    monkeypatch.setattr(Path, "read_bytes", lambda _: b"\0" * 100)
    monkeypatch.setattr("treadle._VARIABLES_AT_IMPORT", dict(os.environ))
    monkeypatch.setenv("LATER", "1")
    job = {"secrets": "OWN"}
    variables.carry(job)
    assert job == {"secrets": ["OWN", "LATER"]}


@pytest.mark.usefixtures("cli")
def test_secrets_are_variables_whatever_their_spelling():
    keys = {"secrets": ["token"], "kubernetes": {"secrets": ["api-keys"]}}
    assert merge_keys(keys, backend="kubernetes") == keys
    with pytest.raises(BadRequest, match="the variable not_set_here is not set"):
        LocalCluster({"worker": TaskSpec()}).submit("true", secrets=["not_set_here"])
