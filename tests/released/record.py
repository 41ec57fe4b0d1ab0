"""record.py COMMIT: builds a release, runs jobs with it, and keeps what it stored and said."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
PLACE = Path("/tmp/treadle-released")
KEPT = ("home", "packed", "staging")
SCRIPTS = {
    "failed": "echo before the fault; printf 'not UTF-8: \\377\\n'; exit 3",
    "restarted": "echo attempt $TREADLE_ATTEMPT; test $TREADLE_ATTEMPT = 1",
    "killed": "echo waiting; sleep 600",
}
FUNCTION = """
import os, treadle

def train():
    import tensorflow as tf
    from treadle import distributed
    checkpoint = tf.train.Checkpoint(value=tf.Variable(0.5))
    tf.train.CheckpointManager(checkpoint, os.environ["TREADLE_MODEL_DIR"], 1).save(7)
    distributed.report(7, loss=0.25)
    distributed.evaluate_continuously(checkpoint, lambda: {"accuracy": 0.91}, last_step=7)
    return {"answer": 42}

cluster = treadle.LocalCluster(vars={"TF_CPP_MIN_LOG_LEVEL": "3"})
print(cluster.submit(train, name="succeeded", environment="none").wait().id)
"""
# The function copies what carried it: its manifest, its pickle and the script's set-up.
CARRIED = """
import logging, os, shutil, sys, treadle

def keep_payload():
    if "KEEP_IN" in os.environ:
        others = shutil.ignore_patterns("cloudpickle*")
        shutil.copytree(os.environ["TREADLE_PAYLOAD"], os.environ["KEEP_IN"], ignore=others)
    logging.info("it was sent by %s", " ".join(sys.argv))

logging.basicConfig(level=logging.INFO, format="logged: %(message)s")
cluster = treadle.LocalCluster(vars={"KEEP_IN": "staging/payload"})
print(cluster.submit(keep_payload, name="carried", environment="none").wait().id)
"""


def output(*words):
    return subprocess.check_output(words, cwd=PLACE, text=True, errors="surrogateescape").strip()


def build(commit, source):
    """With the preset of `make build`, so that ccache has the objects of a recent commit."""
    (source / "src/leave_tokens").mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", commit], cwd=HERE.parents[1])
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    (source / "src/leave_tokens/CMakeLists.txt").write_text(
        f"add_executable(leave_tokens {HERE}/leave_tokens.cc)\n"
        "target_link_libraries(leave_tokens PRIVATE treadle_yarn)\n"
    )
    subprocess.run(["cmake", "--preset", "release"], cwd=source, check=True)
    subprocess.run(["cmake", "--build", "--preset", "release"], cwd=source, check=True)


def submit(name, *words):
    return output("treadle", "submit", "--set", f"name={name}", *words)


def run_fits():
    """Each kind of data is trained on twice: to the end, and until the workers exit."""
    shutil.copy(HERE / "programs/fit.py", PLACE)
    for data in ("arrays", "stream"):
        for ending in ("whole", "cut"):
            name = f"{data}-{ending}"
            words = ["--worker", "2", "--set", "vars.TF_CPP_MIN_LOG_LEVEL=3"]
            job = submit(name, *words, "--", PLACE / "venv/bin/python", "fit.py", data, ending)
            subprocess.run(["treadle", "wait", job, "--quiet"])
            yield name, job


def keep_staging(job):
    """Of a live job, since its end removes the folder."""
    output("leave_tokens", PLACE / "home", job)
    for name in ("variables", "tokens"):
        shutil.copy(PLACE / "home/jobs" / job / "staging" / name, PLACE / "staging")


def run_jobs():
    python = PLACE / "venv/bin/python"
    (PLACE / "carried.py").write_text(CARRIED)
    jobs = {
        "succeeded": output(python, "-c", FUNCTION),
        "carried": output(python, "carried.py", "--rate", "0.5"),
        **dict(run_fits()),
    }
    for name, script in SCRIPTS.items():
        restarts = f"max_restarts={int(name == 'restarted')}"
        words = ["--set", restarts, "--set", "secrets=[PASSWORD]", "--", "sh", "-c", script]
        jobs[name] = submit(name, *words)
    while "waiting" not in output("treadle", "logs", jobs["killed"]):
        time.sleep(0.1)
    keep_staging(jobs["killed"])
    output("treadle", "kill", jobs["killed"])
    return {
        name: {
            "exit_code": subprocess.run(["treadle", "wait", job, "--quiet"]).returncode,
            "status": json.loads(output("treadle", "status", job, "--json")),
            "logs": output("treadle", "logs", job),
        }
        for name, job in jobs.items()
    }


def pack_environment():
    prefix = PLACE / "environment"
    (prefix / "conda-meta").mkdir(parents=True)
    (prefix / "bin").mkdir()
    (prefix / "bin/python").write_text("#!/bin/sh\necho from the packed environment\n")
    (prefix / "bin/python").chmod(0o755)
    (prefix / "bin/python3").symlink_to("python")
    return output("treadle", "env", "pack", prefix, PLACE / "packed")


def main(commit):
    source = PLACE / commit
    build(commit, source)
    for name in (*KEPT, "environment"):
        shutil.rmtree(PLACE / name, ignore_errors=True)
    if not (PLACE / "venv").exists():
        (PLACE / "venv").symlink_to(sys.prefix)
    socket.sethostname("node")
    os.environ.update(
        PATH=f"{source}/build/release/bin:{os.defpath}",
        PYTHONPATH=f"{source}/python",
        TREADLE_HOME=f"{PLACE}/home",
        PASSWORD="made=up\nsecret",
        NO_GCE_CHECK="true",
        GCE_METADATA_IP="127.0.0.1",
    )
    said = {"jobs": run_jobs(), "environment": pack_environment()}
    for name in KEPT:
        shutil.copytree(PLACE / name, HERE / commit / name)
    (HERE / commit / "said.json").write_text(json.dumps(said, indent=1) + "\n")
    (HERE / commit / "surface.json").write_text(output(sys.executable, HERE / "surface.py") + "\n")


if __name__ == "__main__":
    if len(sys.argv) == 2:  # the host name that it sets must be its own
        os.execvp("unshare", ["unshare", "--uts", sys.executable, *sys.argv, "unshared"])
    main(sys.argv[1])
