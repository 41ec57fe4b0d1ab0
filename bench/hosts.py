"""Runs the workers of a group, on one host or each in a network namespace of its own."""

import collections
import contextlib
import fcntl
import itertools
import json
import os
import select
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

HOSTS = [f"10.99.0.{number}" for number in range(1, 5)]
SUBNET = "10.99.0.0/24"
_NETWORK = f"""
mount -t tmpfs none /run
ip link set lo up
ip link add switch type bridge
ip address add 10.99.0.254/24 dev switch
ip link set switch up
for host in {" ".join(HOSTS)}; do
  ip netns add $host
  ip link add $host type veth peer name eth0 netns $host
  ip link set $host master switch up
  ip -n $host address add $host/24 dev eth0
  ip -n $host link set eth0 up
  ip -n $host link set lo up
done
exec "$@"
"""
_ports = itertools.count(20_000)


def enter_private_network() -> None:
    """Starts this program again, where it can reach only HOSTS."""
    if "TREADLE_BENCH_NETWORK" not in os.environ:
        os.environ["TREADLE_BENCH_NETWORK"] = "1"
        unshare = ["unshare", "--map-root-user", "--net", "--mount"]
        words = Path("/proc/self/cmdline").read_text().split("\0")[:-1]
        os.execvp("unshare", [*unshare, "sh", "-ec", _NETWORK, "sh", *words])


@contextlib.contextmanager
def delay(seconds: float) -> Iterator[None]:
    """Holds each packet between the first two hosts for so long, as the kernel may lack netem."""
    set_interface, plain_packets = 0x400454CA, 0x1001
    ends = [os.open("/dev/net/tun", os.O_RDWR) for _ in range(2)]
    for end, own, other in zip(ends, HOSTS, HOSTS[1::-1]):
        fcntl.ioctl(end, set_interface, struct.pack("16sH", b"delayed", plain_packets))
        script = f"""ip link set delayed netns {own}; ip -n {own} link set delayed mtu 65000 up
            ip -n {own} route add {other} dev delayed src {own}"""
        subprocess.run(["sh", "-ec", script], check=True)
    is_over = threading.Event()

    def relay() -> None:
        held: collections.deque[tuple[float, int, bytes]] = collections.deque()
        while not is_over.is_set():
            patience = max(held[0][0] - time.monotonic(), 0) if held else 0.1
            for end in select.select(ends, [], [], patience)[0]:
                held.append((time.monotonic() + seconds, sum(ends) - end, os.read(end, 1 << 16)))
            while held and held[0][0] <= time.monotonic():
                os.write(*held.popleft()[1:])

    relaying = threading.Thread(target=relay)
    relaying.start()
    try:
        yield
    finally:
        is_over.set()
        relaying.join()
        for end in ends:
            os.close(end)


def turns(workers: int) -> int:
    """How often each side runs. The targets are for two workers, and more are slow to start."""
    return 3 if workers == 2 else 1


def python(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-m", f"training.{module}", *map(str, arguments)]


def run_workers(
    command: Sequence[str],
    workers: int,
    *,
    apart: bool = False,
    encrypt: bool = True,
    one_core_each: bool = False,
    variables: Mapping[str, str] = {},
) -> Any:
    """What the first worker printed, as JSON."""
    hosts = HOSTS[:workers] if apart else ["127.0.0.1"] * workers
    cluster = {"worker": [f"{host}:{next(_ports)}" for host in hosts]}
    cores = itertools.cycle(sorted(os.sched_getaffinity(0)))
    with tempfile.TemporaryDirectory() as folder:

        def start(rank: int) -> subprocess.Popen[bytes]:
            task = {"type": "worker", "index": rank}
            own = {
                "TF_CONFIG": json.dumps({"cluster": cluster, "task": task}),
                "TREADLE_GROUP_KEY": "key",
                "ENCRYPT": str(int(encrypt)),
                "RANK": str(rank),
                "WORLD_SIZE": str(workers),
                "OWN_HOST": hosts[rank],
            }
            words = ["ip", "netns", "exec", hosts[rank]] if apart else []
            words += ["taskset", "-c", str(next(cores))] if one_core_each else []
            with open(f"{folder}/{rank}.log", "w") as log:
                environment = {**os.environ, **variables, **own}
                return subprocess.Popen(
                    [*words, *command], env=environment, stdout=subprocess.PIPE, stderr=log
                )

        processes = [start(rank) for rank in range(workers)]
        try:
            outputs = [process.communicate(timeout=1200)[0] for process in processes]
        finally:
            for process in processes:
                process.kill()
        if not outputs[0]:
            sys.exit("".join(log.read_text() for log in Path(folder).glob("*.log")))
    return json.loads(outputs[0])
