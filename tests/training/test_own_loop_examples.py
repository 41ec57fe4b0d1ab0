"""Each example of examples/own_loop loses a worker, and ends as one undisturbed process does."""

import os
import pickle
import re
import subprocess
import sys
import zipfile

import pytest
import yaml
from dev_cache import ENVS
from support.cli import ROOT
from support.training import NO_METADATA, PROGRAMS, assert_close
from treadle import fs

EXAMPLES = ROOT / "examples/own_loop"
WITHOUT_TENSORFLOW = ENVS / "torch-jax"


@pytest.mark.parametrize(
    ("framework", "prefix", "backend", "victim"),
    [
        pytest.param("torch", WITHOUT_TENSORFLOW, "yarn", 1, id="torch-on-yarn"),
        pytest.param("jax", WITHOUT_TENSORFLOW, "local", 0, id="jax"),
        pytest.param("tensorflow", sys.prefix, "local", 1, id="tensorflow"),
    ],
)
def test_a_kill_leaves_the_result_as_it_is(request, framework, prefix, backend, victim):
    cli = request.getfixturevalue(f"on_{backend}")
    job = yaml.safe_load((EXAMPLES / f"{framework}.yaml").read_text())
    _, script = job.pop("command")
    disturber = PROGRAMS / "disturbed_example.py"
    own = {"PYTHONPATH": f"{ROOT}/python:{EXAMPLES.parent}", "TREADLE_MODEL_DIR": str(cli.shared)}
    alone = [f"{prefix}/bin/python", disturber, EXAMPLES / script, cli.shared]
    subprocess.run(alone, env={**os.environ, **own}, check=True)

    job["files"] = [str(disturber), *(str(EXAMPLES / path) for path in job["files"].values())]
    job["tasks"]["worker"]["memory"] = "1500m"
    job["vars"] = {**NO_METADATA, **job.get("vars", {})}
    command = ["python", disturber.name, script, str(cli.shared), f"worker:{victim}"]
    done = cli.run(command, environment=str(prefix), **job)

    assert float(re.search(r"held-out accuracy: ([\d.]+)", done.stdout)[1]) > 0.9
    assert [task["attempt"] for task in done.status["tasks"].values()] == [victim == 0, victim == 1]
    expected, survivor, restarted = (
        pickle.loads((cli.shared / f"{name}.pickle").read_bytes())
        for name in ("alone", 1 - victim, victim)
    )
    assert survivor["numbers"] == expected["numbers"]
    assert {*survivor["sizes"]} == {1, 2}
    assert 0 < len(restarted["numbers"]) < len(expected["numbers"]) - 30
    assert_close(restarted["state"], survivor["state"], 0)
    assert_close(survivor["state"], expected["state"], 2e-4)
    if prefix == WITHOUT_TENSORFLOW:
        name = {"torch": "digits.pt", "jax": "digits.npz"}[framework]
        with fs.open(f"{done.status['model_dir']}/{name}", "rb") as file:
            assert zipfile.ZipFile(file).testzip() is None
        assert survivor["frameworks"] == {framework}
        assert not [*prefix.glob("lib/*/site-packages/tensorflow*")]
