"""A package's names that are imported at their first use."""

import sys
from importlib import import_module


def import_name(package: str, name: str, homes: "dict[str, tuple[str, ...]]") -> object:
    """For a package's `__getattr__`. `homes` has the names of each module within the package."""
    for home, names in homes.items():
        if name in names:
            value = getattr(import_module(f"{package}.{home}"), name)
            setattr(sys.modules[package], name, value)
            return value
    raise AttributeError(f"module {package!r} has no attribute {name!r}")
