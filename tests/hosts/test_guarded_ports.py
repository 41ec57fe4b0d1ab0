"""TensorFlow's server on hosts with two addresses, under dev/with-untidy-yarn."""

import socket
import sys

import pytest
from clusters import sandbox

pytestmark = [pytest.mark.hosts, pytest.mark.full]

WORKER = """
import json, os, socket, time
from pathlib import Path
import tensorflow as tf

shared, index = Path(os.environ["SHARED"]), os.environ["TASK_INDEX"]
server = tf.distribute.Server(json.loads(os.environ["CLUSTER_SPEC"]), "worker", int(index))
with tf.compat.v1.Session("grpc://" + os.environ["PS_HOSTS"], tf.Graph()) as session:
    assert session.run(tf.constant(2) + 3) == 5
host, port = os.environ["PS_HOSTS"].split(":")
with socket.create_connection((host, int(port))) as line:
    (shared / index).write_text(f"{line.getsockname()[0]} {host} {port}\\n")
while not (shared / "done").exists():
    time.sleep(0.1)
"""


def greet(host, port):
    """Begins HTTP/2, and waits for the server's answer."""
    with socket.create_connection((host, port), 5) as line:
        line.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        line.recv(1)


@pytest.fixture
def _calls_leave_from_a_second_address():
    """Only those between hosts, so the coordinator may see either."""
    names = sorted(line.split()[0] for line in sandbox.run("ip", "netns", "list").splitlines())
    for number, name in enumerate(names, 1):
        second = f"10.98.0.{number}"
        sandbox.run("ip", "-n", name, "address", "add", f"{second}/24", "dev", "eth0")
        sandbox.run("ip", "-n", name, "route", "add", "10.99.0.0/25", "dev", "eth0", "src", second)
    yield
    for number, name in enumerate(names, 1):
        sandbox.run("ip", "-n", name, "address", "del", f"10.98.0.{number}/24", "dev", "eth0")


@pytest.mark.usefixtures("_calls_leave_from_a_second_address")
def test_a_ps_admits_every_address_of_the_jobs_hosts_and_no_other(on_yarn):
    (on_yarn.shared / "worker.py").write_text(WORKER)
    job = on_yarn.submit(
        f"{sys.executable} $SHARED/worker.py",
        tasks={"ps": {"serve": True, "memory": "2G"}, "worker": {"instances": 2, "memory": "2G"}},
        network="10.99.0.0/24",
        vars={"PATH": f"{sys.prefix}/bin:/usr/bin:/bin"},
    )
    calls = [on_yarn.read(index).split() for index in "01"]
    assert any(source.startswith("10.98.") for source, _, _ in calls)
    _, host, port = calls[0]
    with pytest.raises((TimeoutError, ConnectionError)):  # the client's host has no task
        greet(host, int(port))
    on_yarn.wait_for_warning(job, "open_ports")
    on_yarn.touch("done")
    on_yarn.finish(job)
