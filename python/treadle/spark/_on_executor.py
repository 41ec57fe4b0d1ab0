"""What runs in Spark's Python workers.

Executors need not have Treadle, so this module is pickled by value, and may not import it.
"""

from __future__ import annotations

import contextlib
import hmac
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

PROGRAM = "treadle-node"
# Brackets a message of ours within Spark's account of a failed stage.
MARKS = ("treadle<<", ">>treadle")
MeetingPlace = tuple[str, int, bytes]  # a host, a port and a key: see _meeting.py


def devices_of(resources: Mapping[str, Any], name: str) -> list[str]:
    """Spark's GPUs, as CUDA names them. Where some are hidden, Spark counts among the rest."""
    addresses = list(resources[name].addresses) if name in resources else []
    visible = [device for device in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if device]
    if all(address.isdigit() and int(address) < len(visible) for address in addresses):
        return [visible[int(address)] for address in addresses]
    return addresses


def run_slot(
    stage: int, ticket: str, variables: Mapping[str, str], rows: Iterable[int]
) -> list[int]:
    """One task of a SparkCluster's stage: see src/backends/spark/slot.h."""
    from pyspark import BarrierTaskContext, SparkFiles

    (index,) = rows
    # Spark removes this folder with the executor.
    disk = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or tempfile.gettempdir()
    scratch = os.path.abspath(tempfile.mkdtemp(prefix="treadle-slot-", dir=disk))
    try:
        own = {
            **os.environ,
            **variables,
            "TREADLE_NODE_SLOT": f"{stage}.{index}",
            "TREADLE_NODE_SCRATCH": scratch,
            "TREADLE_NODE_CACHE": os.path.abspath(os.path.join(disk, "treadle-cache")),
            "CUDA_VISIBLE_DEVICES": ",".join(
                devices_of(BarrierTaskContext.get().resources(), "gpu")
            ),
            "PATH": _path_to_this_python(scratch),
        }
        own.pop("PYTHON_WORKER_FACTORY_SECRET", None)
        failure = _run_program(SparkFiles.get(PROGRAM), own, ticket)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    if failure:
        raise RuntimeError(failure.join(MARKS))
    return []


def _path_to_this_python(scratch: str) -> str:
    """A PATH on which `python` and `python3` are the executor's own."""
    folders = [os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)]
    for name in ("python", "python3"):
        if os.path.realpath(os.path.join(folders[-2], name)) != os.path.realpath(sys.executable):
            # A script stands in for a link, through which Python would not find its virtual
            # environment.
            with open(os.path.join(scratch, name), "w") as script:
                script.write(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
            os.chmod(script.name, 0o700)
            folders[:-2] = [scratch]
    return os.pathsep.join(folders)


def _run_program(program: str, variables: Mapping[str, str], ticket: str) -> str:
    """Returns why it failed, if it did."""
    try:
        # Spark ends us with SIGKILL. The slot learns of that from its stdin, and clears up.
        slot = subprocess.Popen(
            [program, "slot", "--backend", "spark"],
            env=variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
    except OSError as error:
        return (
            f"{socket.gethostname()} cannot run {program}: {error.strerror}; executors need Linux, "
            "the driver's kind of CPU, and a working folder that may hold programs"
        )
    with slot:
        assert slot.stdin
        assert slot.stdout
        with contextlib.suppress(BrokenPipeError):
            slot.stdin.write(f"{ticket}\n".encode())
        words = slot.stdout.read().decode(errors="replace")
        code = slot.wait()
    return words or (f"a slot on {socket.gethostname()} ended with code {code}" if code else "")


def run_worker(
    train: Callable[[], object],
    gpus: list[int],
    gpu_name: str,
    place: MeetingPlace | None,
    group_key: str,
    rows: Iterable[int],
) -> list[object]:
    """One task of a MirroredStrategyRunner's stage. `gpus` is how many each task is to use."""
    from pyspark import BarrierTaskContext

    (index,) = rows
    context = BarrierTaskContext.get()
    devices = devices_of(context.resources(), gpu_name)[: gpus[index]]
    host = context.getTaskInfos()[index].address.rpartition(":")[0]
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as port:
        # The port is bound but not listening: TensorFlow can bind it too, and nobody else is given
        # it.
        port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        port.bind(("", 0))
        address = f"{host}:{port.getsockname()[1]}"
        cluster = {"worker": (place and meet(place, index, address)) or context.allGather(address)}
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        with variables_set(
            TF_CONFIG=config, TREADLE_GROUP_KEY=group_key, CUDA_VISIBLE_DEVICES=",".join(devices)
        ):
            value = train()
    return [value] if index == 0 else []


def signed(key: bytes, value: object) -> bytes:
    text = json.dumps(value).encode()
    return hmac.digest(key, text, "sha256").hex().encode() + b" " + text


def meet(place: MeetingPlace, index: int, address: str) -> list[str] | None:
    """Every task's address, or None if the meeting failed."""
    host, port, key = place
    with (
        contextlib.suppress(OSError, ValueError),
        socket.create_connection((host, port), 1) as line,
    ):
        line.settimeout(60)
        line.sendall(signed(key, [index, address]))
        answer = b"".join(iter(lambda: line.recv(1 << 16), b""))
        addresses: list[str] = json.loads(answer.partition(b" ")[2])
        if hmac.compare_digest(answer, signed(key, addresses)):
            return addresses
    return None


def train(fn: Callable[..., object], arguments: Mapping[str, Any], has_strategy: bool) -> object:
    if has_strategy:
        return fn(**arguments)
    import tensorflow as tf
    from tensorflow.python.eager import context

    context._reset_context()  # Spark reuses its workers, and a context can join only one cluster.
    with tf.distribute.MultiWorkerMirroredStrategy().scope():
        return fn(**arguments)


@contextlib.contextmanager
def variables_set(**variables: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
