"""Lends the native client our SparkContext: see src/backends/spark/driver_connection.h."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import socket
import tempfile
import threading
import warnings
from collections.abc import Iterator
from typing import Any

from treadle._errors import Error
from treadle.spark import _application
from treadle.spark._stages import Stages

_LARGEST_PACKET = 1 << 16
_temporary_homes: set[str] = set()


@contextlib.contextmanager
def serving(context: Any) -> Iterator[dict[str, str]]:
    """Yields the variables that lead a client here. The jobs that it submits outlive the block."""
    _find_a_home()
    home = os.environ.get("TREADLE_HOME")
    is_in_a_container = context.getConf().get("spark.submit.deployMode") == "cluster"
    store_is_passing = home in _temporary_homes if home else is_in_a_container
    pool = context.getLocalProperty("spark.scheduler.pool")  # each thread has its own
    with contextlib.ExitStack() as stack:
        folder = tempfile.mkdtemp(prefix="treadle-spark-")
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        listener = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        # The folder's own path may be too long for a socket's address.
        descriptor = os.open(folder, os.O_PATH)
        stack.callback(os.close, descriptor)
        listener.bind(f"/proc/self/fd/{descriptor}/driver")
        listener.listen()
        acceptor = threading.Thread(target=_accept, args=(listener, context, pool), daemon=True)
        acceptor.start()
        stack.callback(acceptor.join)
        stack.callback(listener.shutdown, socket.SHUT_RDWR)
        yield {
            "TREADLE_SPARK_DRIVER": os.path.join(folder, "driver"),
            "TREADLE_SPARK_PASSING_STORE": "1" if store_is_passing else "",
        }


def _find_a_home() -> None:
    """A driver in a YARN container has HOME=/home/, which it may not write."""
    home = os.environ.get("HOME", "")
    if os.environ.get("TREADLE_HOME") or (
        home and any(os.access(path, os.W_OK) for path in (home, f"{home}/.treadle"))
    ):
        return
    folder = os.environ["TREADLE_HOME"] = tempfile.mkdtemp(prefix="treadle-home-")
    _temporary_homes.add(folder)
    warnings.warn(
        f"HOME cannot be written, so logs are in {folder}, which may go with the driver",
        stacklevel=2,
    )


def _accept(listener: socket.socket, context: Any, pool: str | None) -> None:
    with contextlib.suppress(OSError):
        while True:
            connection = _Connection(listener.accept()[0], context, pool)
            threading.Thread(target=connection.serve, daemon=True).start()


class _Connection:
    """One client's connection, which the job's coordinator inherits."""

    def __init__(self, connection: socket.socket, context: Any, pool: str | None) -> None:
        self._connection = connection
        self._context = context
        self._pool = pool
        self._stages: Stages | None = None

    def serve(self) -> None:
        with self._connection, contextlib.suppress(OSError):
            self._connection.settimeout(None)
            while packet := self._connection.recv(_LARGEST_PACKET):
                request = json.loads(packet)
                if self._stages is None:
                    self._send(self._answer(request))
                if self._stages is not None:
                    self._stages.run_next()
        if self._stages is not None:
            self._stages.close()

    def _answer(self, request: dict[str, Any]) -> dict[str, Any]:
        context = self._context
        try:
            if request["ask"] == "start":
                self._stages = Stages(context, self._pool, request, self._send)
                return {}
            return {
                "slots": _application.require_slots(context, request["slots"]),
                "cpus": _application.per_task(context, "cpus", 1),
                "gpus": _application.per_task(context, "resource.gpu.amount"),
                "application": context.applicationId,
                "host": _application.driver_host(context),
            }
        except Error as error:
            return {"error": error.message, "hint": error.hint}
        except Exception as error:
            return {
                "error": f"the Spark session cannot be used: {error!r:.1000}",
                "hint": "check that it still runs, and is of Spark 3.2 or later",
            }

    def _send(self, message: dict[str, Any]) -> None:
        with contextlib.suppress(OSError):
            self._connection.send(json.dumps(message).encode())
