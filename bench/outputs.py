"""Storing a task's outputs on HDFS, beside our plain write and `hdfs dfs -put`.

Each time runs from the task's last act to the job's end in its journal, in a local job.
bench/run outputs [EARLIER_BIN] also compares a job with no outputs with an earlier build's.
"""

import json
import os
import subprocess
import sys
import tempfile
import uuid
from functools import partial
from pathlib import Path

from clusters.hadoop_site import YarnOptions
from clusters.yarn import YarnCluster
from harness import alternate, at_least, at_most, print_table, timed

ROOT = Path(__file__).resolve().parent.parent
SMALL_FILES = 10_000
# The agent's peak is read until it has gone, by a process that it does not know of.
WATCH = "while grep VmHWM /proc/$0/status >> $1; do sleep 0.05; done 2>/dev/null"


def new_url() -> str:
    return f"hdfs:///tmp/{uuid.uuid4().hex}"


def time_to_end(folder: Path, script: str, treadle: str = "treadle") -> float:
    """The agent's peak memory is left in the last line of `folder/peak`."""
    start = f"echo $PPID > {folder}/agent; {script}; date +%s.%N > {folder}/done"
    job = {"command": start, "files": [], "environment": "none", "model_dir": new_url()}
    (folder / "job.json").write_text(json.dumps(job))
    (folder / "agent").unlink(missing_ok=True)
    os.mkfifo(folder / "agent")
    submit = [treadle, "submit", str(folder / "job.json")]
    name = subprocess.check_output(submit, text=True, stderr=subprocess.DEVNULL).strip()
    agent = (folder / "agent").read_text().strip()
    subprocess.run(["sh", "-c", WATCH, agent, folder / "peak"], check=True)
    subprocess.run([treadle, "wait", name], check=True, capture_output=True)
    status = json.loads(subprocess.check_output([treadle, "status", name, "--json"]))
    return float(status["ended"]) - float((folder / "done").read_text())


def large_rows(folder: Path) -> list[list[str]]:
    (folder / "large").write_bytes(os.urandom(1 << 20) * 1024)

    def plain() -> float:
        words = [str(ROOT / "build/release/bin/hdfs_client"), "write", new_url()]
        return float(subprocess.check_output(words).split()[0])

    plain()
    stored, written = alternate(5, partial(time_to_end, folder, f"ln {folder}/large ."), plain)
    peak = max(int(line.split()[1]) for line in (folder / "peak").read_text().splitlines()) / 1024
    return [
        [
            "1 GiB, beside our plain write",
            *seconds(stored, written),
            at_most(stored / written, 1.2),
        ],
        ["the agent's peak memory", f"{peak:.0f} MiB", "", at_most(peak, 64, " MiB")],
    ]


def small_row(folder: Path) -> list[str]:
    for index in range(SMALL_FILES):
        path = folder / f"small/{index % 100}/{index}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(2048))
    shell = ["java", "-cp", os.environ["HADOOP_CLASSPATH"], "org.apache.hadoop.fs.FsShell"]

    def put() -> float:
        # With one thread, which is its default, it sleeps for 400 ms after most files.
        words = [*shell, "-put", "-t", "16", str(folder / "small"), new_url()]
        return timed(partial(subprocess.run, words, check=True, capture_output=True))

    # A first round warms the servers.
    time_to_end(folder, f"cp -al {folder}/small .")
    theirs, ours = alternate(1, put, partial(time_to_end, folder, f"cp -al {folder}/small ."))
    label = f"{SMALL_FILES:,} files of 2 KiB, beside hdfs dfs -put -t 16"
    return [label, *seconds(ours, theirs), at_least(theirs / ours, 2)]


def empty_row(folder: Path, earlier: str) -> list[str]:
    measures = (partial(time_to_end, folder, "true", each) for each in ("treadle", earlier))
    now, before = alternate(21, *measures)
    return ["no outputs, beside the earlier build", *seconds(now, before), at_most(now / before, 1)]


def seconds(*times: float) -> list[str]:
    return [f"{time:.3f} s" for time in times]


def main() -> None:
    build = ["cmake", "--build", "--preset", "release", "--target", "hdfs_client"]
    subprocess.run(build, cwd=ROOT, check=True, stdout=sys.stderr)
    with tempfile.TemporaryDirectory() as name, YarnCluster(YarnOptions()) as cluster:
        folder = Path(name)
        os.environ.update(cluster.variables(), TREADLE_HOME=str(folder / "home"))
        rows = [empty_row(folder, f"{earlier}/treadle") for earlier in sys.argv[1:]]
        rows += [*large_rows(folder), small_row(folder)]
    print_table(["Outputs", "Treadle", "Peer", "Ratio"], rows)
