"""Finds the user's line for an op that has failed in a plan, whose nodes keep the step's names."""

from __future__ import annotations

import os
import re
import traceback
from typing import Any

import tensorflow as tf

import treadle

_LIBRARIES = tuple(os.path.dirname(each.__file__ or "") + os.sep for each in (tf, treadle))


def with_users_line(error: Any, traced: Any) -> Any:
    graphs = [traced.graph, *(each.graph for each in traced.graph._functions.values())]
    ops = {op.name: op for graph in graphs for op in graph.get_operations()}
    for name in re.findall(r"\{\{node ([^}]+)\}\}", error.message):
        # A copy has a number at its end, and a node of a loop has the loop's name in front.
        parts = re.sub(r"/_\d+$", "", name).split("/")
        endings = ("/".join(parts[begin:]) for begin in range(len(parts)))
        if op := next((ops[ending] for ending in endings if ending in ops), None):
            frames = [
                (frame.filename, frame.lineno, frame.name, None)
                for frame in op.traceback
                if not frame.filename.startswith(_LIBRARIES)
            ]
            lines = "".join(traceback.format_list(frames))
            heading = f"Detected at node {op.name} defined at (most recent call last):"
            return type(error)(None, None, f"{heading}\n{lines}\n{error.message}")
    return error
