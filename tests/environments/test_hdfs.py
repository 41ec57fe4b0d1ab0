"""hdfs:// in TensorFlow."""

import json
import sys
from pathlib import Path

import pytest
from dev_cache import ENVS
from environments.tools import TREADLE, run, write
from support.cli import BIN, ROOT

PLUGIN = BIN.parent / "lib/libtreadle_schemes.so"
IN_A_TASK = {
    "PYTHONPATH": f"{ROOT}/python:{ROOT}/python/treadle/_site",
    "TREADLE_SCHEMES": "hdfs",
    "TREADLE_LIBRARIES": str(PLUGIN.parent),
}


@pytest.mark.parametrize("tensorflow", ["tf-2.15", "tf-newest"])
def test_tensorflow_works_on_hdfs(tensorflow, hdfs_folder):
    checks = Path(__file__).with_name("hdfs_checks.py")
    run(ENVS / tensorflow / "bin/python", checks, hdfs_folder, variables=IN_A_TASK)


def test_a_command_gets_it_with_no_change(tmp_path, hdfs_folder):
    script = """
import os, tensorflow as tf
path = os.environ["TREADLE_MODEL_DIR"] + "/note"
tf.io.write_file(path, "written")
print(tf.io.read_file(path).numpy())
"""
    job = {
        "command": [sys.executable, "-c", script],
        "tasks": {"chief": {}},
        "model_dir": hdfs_folder,
    }
    write(tmp_path / "job.json", json.dumps(job))
    done = run(TREADLE, "run", tmp_path / "job.json")
    assert "| b'written'" in done.stdout


def test_one_import_turns_it_on_elsewhere_and_it_shares_the_scheme(tmp_path):
    write(tmp_path / "tensorflow_io.py")
    script = """
import importlib, sys
import treadle.hdfs
import tensorflow as tf

tf.experimental.register_filesystem_plugin(sys.argv[1])  # as tensorflow-io would
tf.experimental.register_filesystem_plugin = None
importlib.reload(treadle.hdfs)
try:
    tf.io.gfile.stat("hdfs:///")
except tf.errors.InvalidArgumentError as error:
    print(error.message)
"""
    variables = {
        "PATH": str(BIN),
        "PYTHONPATH": f"{ROOT}/python:{tmp_path}",
        "HADOOP_CONF_DIR": str(tmp_path / "absent"),
    }
    assert (
        str(tmp_path / "absent")
        in run(sys.executable, "-c", script, PLUGIN, variables=variables).stdout
    )


def test_the_hook_imports_little_and_runs_the_users_sitecustomize(tmp_path):
    write(tmp_path / "sitecustomize.py", "owner = 'the user'")
    script = "import sys, sitecustomize as s; print(s.owner, *sys.modules, sep='\\n')"
    variables = {**IN_A_TASK, "PYTHONPATH": f"{IN_A_TASK['PYTHONPATH']}:{tmp_path}"}
    owner, *modules = run(sys.executable, "-c", script, variables=variables).stdout.splitlines()
    bare = run(sys.executable, "-c", script, variables={"PYTHONPATH": str(tmp_path)}).stdout
    assert owner == "the user"
    assert {*modules} - {*bare.splitlines()} <= {
        *("__future__", "atexit", "faulthandler"),
        *("treadle", "treadle._task", "treadle._task.after_import"),
    }
    assert run(sys.executable, "-c", "", variables=IN_A_TASK).stderr == ""


def test_a_missing_plugin_does_not_stop_tensorflow(tmp_path):
    stand_in = "from unittest.mock import MagicMock\nio = MagicMock()"
    write(tmp_path / "tensorflow.py", stand_in)
    variables = {**IN_A_TASK, "TREADLE_LIBRARIES": str(tmp_path), "PATH": str(tmp_path)}
    script = "import importlib.util as u; u.find_spec('tensorflow'); import tensorflow"
    warning = run(sys.executable, "-c", script, variables=variables, cwd=tmp_path).stderr
    assert warning.count("hdfs:// will not work") == 1


def test_the_plugin_exports_only_its_entry_point():
    symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", PLUGIN)
    assert symbols.stdout.split() == ["TF_InitPlugin"]
    assert "libstdc++" not in run("readelf", "--dynamic", PLUGIN).stdout
