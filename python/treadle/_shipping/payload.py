"""The folder that carries a job's functions to its tasks, where it is on PYTHONPATH.

Beside the user's modules and cloudpickle it holds `treadle-functions/`: a manifest, and one pickle
for each function.
"""

from __future__ import annotations

import json
import linecache
import os
import platform
import socket
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from treadle import _script_setup
from treadle._shipping import variables
from treadle._shipping.unpickling import Unpickler
from treadle._task.task_exit import SetupError

_FORMAT = 2  # Format 1 has neither the command line nor the script's set-up.
_SCRIPT = "script.py"
_PROCESS_STARTERS = {"concurrent", "multiprocessing"}
_FOLDER = "treadle-functions"


class Payload:
    """The client's side."""

    def __init__(self) -> None:
        self.has_evaluator = False
        self._changes = variables.Changes({}, {})
        self._pickles: list[bytes] = []
        self._modules: set[str] = set()
        self._sources: dict[str, list[str]] = {}

    def add(self, fn: Callable[[], object]) -> str:
        """Returns the name under which a task can load `fn`."""
        from treadle._shipping.local_modules import is_users
        from treadle._shipping.pickling import pickle_function

        pickled = pickle_function(fn, is_users)
        self._pickles.append(pickled.data)
        self._modules |= pickled.modules
        self._sources.update(pickled.sources)
        return str(len(self._pickles) - 1)

    def carry_variables(self, job: dict[str, Any]) -> None:
        """Call this after the last `add`. A command gets nothing of the script's."""
        if self._pickles:
            self._changes = variables.carry(job)

    def write(self, folder: Path) -> bool:
        """False if there is nothing to carry."""
        if not self._pickles:
            return False
        from treadle._shipping.local_modules import copy_installed, copy_local_modules, copy_script

        (folder / _FOLDER).mkdir()
        # A process that is spawned, and not forked, finds its functions by running the script.
        if _PROCESS_STARTERS & {name.partition(".")[0] for name in self._modules}:
            self._modules |= copy_script(folder / _FOLDER / _SCRIPT)
        copy_local_modules(self._modules, folder)
        # A pickle calls into the very version of cloudpickle that made it.
        copy_installed("cloudpickle", folder)
        for number, pickled in enumerate(self._pickles):
            (folder / _FOLDER / f"{number}.pickle").write_bytes(pickled)
        manifest = {
            "version": _FORMAT,
            "python": platform.python_version(),
            "has_evaluator": self.has_evaluator,
            "sources": self._sources,
            "argv": _script_setup.command_line(),
            "variables": self._changes._asdict(),
        }
        (folder / _FOLDER / "manifest.json").write_text(json.dumps(manifest))
        return True


class Delivery(NamedTuple):
    fn: Callable[[], object]
    has_evaluator: bool


def receive(name: str) -> Delivery:
    """The task's side."""
    folder = Path(os.environ["TREADLE_PAYLOAD"], _FOLDER)
    manifest = json.loads((folder / "manifest.json").read_text())
    if manifest["version"] > _FORMAT:
        raise SetupError(
            f"the function was sent in format {manifest['version']}; this task reads {_FORMAT}",
            "use the treadle program and the Python package of one release",
        )
    _check_python(manifest["python"])
    if "variables" in manifest:
        variables.apply(variables.Changes(**manifest["variables"]))
    for file, lines in manifest["sources"].items():
        if lines:  # With no time of change, an entry is never checked against the disk.
            linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
    own_argv = sys.argv
    sys.argv = manifest.get("argv") or own_argv
    script = types.ModuleType("__main__")
    if (folder / _SCRIPT).exists():
        script.__file__ = str(folder / _SCRIPT)
    sys.modules["treadle._main"], sys.modules["__main__"] = sys.modules["__main__"], script
    try:
        with (folder / f"{name}.pickle").open("rb") as file:
            pickles = Unpickler(file)
            fn = pickles.load()
            if manifest["version"] > 1:
                for step in pickles.load():
                    step()
                _script_setup.name_in_main(pickles.load())
    except ModuleNotFoundError as error:
        raise SetupError(
            f"the function needs the module {error.name}, which {sys.executable} lacks",
            "install it in the job's environment, or list it in `files`",
        ) from error
    if len(own_argv) > 1:  # A function that asked for the cluster flags parses those alone.
        sys.argv = own_argv
    return Delivery(fn, manifest["has_evaluator"])


def _check_python(sender: str) -> None:
    # A pickled function is byte code, and another minor version may crash on it.
    own = platform.python_version()
    wanted = ".".join(sender.split(".")[:2])
    if not own.startswith(wanted + "."):
        raise SetupError(
            f"the function was sent from Python {sender}, but {sys.executable} on "
            f"{socket.gethostname()} is Python {own}",
            f"give the job an environment with Python {wanted}, or submit from the job's",
        )
