"""Where a process listens."""

import contextlib
import socket
from pathlib import Path


def listening_hosts(pid):
    sockets = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            sockets.add(str(link.readlink()))
    hosts = []
    for table in Path(f"/proc/{pid}/net").glob("tcp*"):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if fields[3] == "0A" and f"socket:[{fields[9]}]" in sockets:
                words = bytes.fromhex(fields[1].partition(":")[0])
                raw = b"".join(words[at : at + 4][::-1] for at in range(0, len(words), 4))
                family = socket.AF_INET if len(raw) == 4 else socket.AF_INET6
                hosts.append(socket.inet_ntop(family, raw))
    return hosts
