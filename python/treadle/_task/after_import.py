"""Acts on a library once the program has imported it, without importing it for the program."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # `typing` is slow to import, and every Python of a task imports this
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def after_import(name: str, action: Callable[[ModuleType], None]) -> None:
    """At once, if that module has been imported."""
    if sys.modules.get(name):
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, action))


class _Watcher:
    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self._name = name
        self._action = action

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if hasattr(spec.loader, "exec_module"):
                    self._watch(spec.loader)
                return spec
        return None

    def _watch(self, loader: Any) -> None:
        execute = loader.exec_module

        def execute_then_act(module: ModuleType) -> None:
            vars(loader).pop("exec_module", None)
            execute(module)
            self._action(module)

        loader.exec_module = execute_then_act
