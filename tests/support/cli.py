"""Drives the built `treadle` as a user would."""

import contextlib
import json
import os
import subprocess
import time
import uuid
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = (ROOT / os.environ.get("TREADLE_BUILD", "build/release")).resolve() / "bin"


def wait_for(condition, what="the condition", seconds=120):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.05)
    return value


def of_every_process(name):
    """Each pid with its /proc/PID/NAME. Globbing for NAME itself raises when a process ends."""
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            yield int(folder.name), (folder / name).read_bytes()


def marked_processes(mark, patience=0):
    """The processes that have `mark` among their variables, after waiting for there to be none."""
    deadline = time.monotonic() + patience
    while True:
        found = [pid for pid, text in of_every_process("environ") if mark.encode() in text]
        if not found or time.monotonic() >= deadline:
            return found
        time.sleep(0.1)


def _stat(pid):
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()


def parent_of(pid):
    return int(_stat(pid)[1])


def own_pid(pid):
    """What the process calls itself, in its own namespace. None if it has gone."""
    with contextlib.suppress(OSError):
        return int(
            Path(f"/proc/{pid}/status").read_text().split("NSpid:")[1].split("\n")[0].split()[-1]
        )


def is_alive(pid):
    """A process looks dead when its first thread ends, but holds its locks until the last does."""
    try:
        return _stat(pid)[0] != b"Z" or len(os.listdir(f"/proc/{pid}/task")) > 1
    except OSError:
        return False


class Treadle:
    """Tasks get $SHARED, a folder in which they and the test can leave each other files."""

    def __init__(self, folder, backend="local"):
        self.folder = folder
        self.backend = backend
        self.shared = folder.parent / "shared"
        self.shared.mkdir(exist_ok=True)
        self.mark = uuid.uuid4().hex
        self.defaults = {}  # job-file keys that the back end needs

    def __call__(self, *words, code=0, **options):
        """Runs the client. `code` is the exit code that it must give, or None for any."""
        options = {"text": True, "errors": "surrogateescape", "timeout": 300, **options}
        done = subprocess.run([BIN / "treadle", *words], capture_output=True, **options)
        assert code in (None, done.returncode), f"{done.stdout[-3000:]}\n{done.stderr}"
        return done

    def arguments(self, command, **job):
        """Writes a job file, and returns the words that name it and the back end."""
        job = {"command": command, "environment": "none", **self.defaults, **job}
        job["vars"] = {"SHARED": str(self.shared), "TEST_MARK": self.mark, **job.get("vars", {})}
        tasks = job.setdefault("tasks", {"worker": {}})
        for name, task in tasks.items():
            tasks[name] = {"instances": task} if isinstance(task, int) else dict(task)
            if self.backend != "local":
                tasks[name].setdefault("memory", 256)
        path = self.folder / f"job-{uuid.uuid4().hex[:6]}.json"
        path.write_text(json.dumps({"name": "test", **job}))
        return [str(path), "--backend", self.backend]

    def run(self, command, code=0, **job):
        """The finished process, with the job's `status` added."""
        done = self("run", *self.arguments(command, **job), code=code)
        if code in (0, 1):
            done.status = self.status(done.stderr.split("submitted job ")[1].split()[0])
        return done

    def submit(self, command, **job):
        return self("submit", *self.arguments(command, **job)).stdout.removesuffix("\n")

    def status(self, job):
        """As `status --json`, but with the tasks by name."""
        status = json.loads(self("status", job, "--json").stdout)
        return {**status, "tasks": {task["task"]: task for task in status["tasks"]}}

    def wait_for_warning(self, job, text, seconds=120):
        """Others may come first, such as the reason for a moment in the queue."""
        wait_for(lambda: text in "".join(self.status(job)["warnings"]), text, seconds)

    def finish(self, job, code=0):
        self("wait", job, code=code)
        return self.status(job)

    def read(self, name):
        """Waits for a task to write a whole line to $SHARED/name."""
        path = self.shared / name

        def whole_lines():
            text = path.read_text() if path.exists() else ""
            return text.endswith("\n") and text

        return wait_for(whole_lines, path).strip()

    def touch(self, name):
        (self.shared / name).touch()

    def leftovers(self):
        return marked_processes(self.mark)

    def coordinators(self):
        """The pids of local coordinators and their keepers, if submitted with $TEST_MARK set."""
        ours = set(marked_processes(self.mark))
        lines = of_every_process("cmdline")
        return {pid for pid, words in lines if pid in ours and b"\0coordinator\0" in words}

    def describe_jobs(self):
        """What a user would be told of the last few."""
        try:
            jobs = json.loads(self("ls", "--json", timeout=30).stdout)[:3]
            told = [self("status", job["id"], code=None, timeout=30) for job in jobs]
        except (AssertionError, OSError, subprocess.TimeoutExpired) as error:
            return str(error)
        return "\n".join(done.stdout + done.stderr for done in told)

    def end_all(self):
        for job in json.loads(self("ls", "--json").stdout):
            if job["state"] in ("pending", "running"):
                self("kill", job["id"])
