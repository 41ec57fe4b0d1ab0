"""This process's memory, as the kernel counts it."""

import re
from pathlib import Path


def memory_bytes(kind: str) -> int:
    return int(re.findall(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10
