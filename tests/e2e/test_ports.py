"""A task's ports admit only the job's hosts. Strangers call within a network namespace."""

import subprocess
import sys
import textwrap

from support.cli import BIN

# Any address of these subnets can be a caller's, and yet none is an interface's.
NETWORK = """
ip link set lo up
ip route add local 192.0.2.0/24 dev lo
ip route add local 2001:db8::/64 dev lo
exec "$@"
"""
PRELUDE = """
import contextlib, os, socket, subprocess, sys, time
from pathlib import Path

STRANGER, STRANGER_6 = "192.0.2.7", "2001:db8::7"
shared = Path(os.environ["SHARED"])

def port(variable):
    return int(os.environ[variable].rpartition(":")[2])

def reaches(source, port, patience=0.2):
    with socket.socket(socket.AF_INET6 if ":" in source else socket.AF_INET) as line:
        line.setsockopt(socket.SOL_IP, 15, 1)  # IP_FREEBIND
        line.bind((source, 0))
        line.settimeout(patience)
        try:
            line.connect((source, port))
        except TimeoutError:
            return False
        return True

def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
"""


def run_isolated(cli, program, **job):
    """Returns the job's status."""
    (cli.folder / "program.py").write_text(PRELUDE + textwrap.dedent(program))
    words = cli.arguments(f"sh -c '{sys.executable} program.py; exit $?'", **job)
    isolate = ["unshare", "--net", "--map-root-user", "sh", "-ec", NETWORK, "sh"]
    done = subprocess.run(
        [*isolate, BIN / "treadle", "run", *words], capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return cli.status(done.stderr.split("submitted job ")[1].split()[0])


def test_each_kind_of_listener_turns_strangers_away(cli):
    status = run_isolated(
        cli,
        """
        own, spare = port("MASTER_PORT"), port("JAX_COORDINATOR_ADDRESS")
        os.environ.clear()
        for number in (own, spare):  # each listener must free the port for the next
            with socket.create_server(("", number)):
                assert not reaches(STRANGER, number) and reaches("127.0.0.1", number, 30)
            with socket.create_server(("", number), family=socket.AF_INET6):
                assert not reaches(STRANGER_6, number) and reaches("::1", number, 30)
        with socket.create_server(("", 0)) as other:
            assert reaches(STRANGER, other.getsockname()[1], 30)
        with socket.create_server(("", own), family=socket.AF_INET6, dualstack_ipv6=True):
            assert not reaches(STRANGER, own) and not reaches(STRANGER_6, own)
            assert reaches("127.0.0.1", own, 30) and reaches("::1", own, 30)
            journals = lambda: [each for each in shared.parent.glob("home/jobs/*/journal*/*")]
            wait_for(lambda: any(b"turned a caller" in each.read_bytes() for each in journals()))
        """,
    )
    assert "`open_ports: true`" in status["warnings"][0]


def test_open_ports_admits_any_host(cli):
    program = """
        with socket.create_server(("", port("MASTER_PORT"))):
            assert reaches(STRANGER, port("MASTER_PORT"), 30)
        """
    assert run_isolated(cli, program, open_ports=True)["warnings"] == []


def test_a_running_ps_follows_a_task_that_moves(cli):
    program = """
        ps, role = port("PS_HOSTS"), os.environ["TREADLE_ROLE"]
        if role == "ps":
            with socket.create_server(("", ps), backlog=4096), open(shared / "ps", "x"):
                time.sleep(200)
        wait_for((shared / "ps").exists)
        if role == "worker":
            wait_for((shared / "done").exists)
        elif os.environ["TREADLE_ATTEMPT"] == "0":
            assert not reaches(STRANGER, ps)
            subprocess.run(["ip", "address", "add", STRANGER, "dev", "lo"], check=True)
            agent = os.getpid()
            while b"treadle-node" not in os.fsencode(os.readlink(f"/proc/{agent}/exe")):
                agent = int(Path(f"/proc/{agent}/stat").read_text().rpartition(")")[2].split()[1])
            os.kill(agent, 9)
            time.sleep(200)
        else:
            assert reaches(STRANGER, ps, 30) and not reaches("192.0.2.8", ps)
            (shared / "done").touch()
        """
    tasks = {"ps": {"serve": False}, "worker": 1, "evaluator": 1}
    run_isolated(cli, program, tasks=tasks)


def test_the_workers_group_is_not_taken_for_an_open_port(cli):
    program = """
        from treadle import distributed

        if os.environ["RANK"] == "1":
            time.sleep(1.5)  # the agent has several looks at the first worker's port
        assert distributed.all_reduce(1) == 2
        """
    assert run_isolated(cli, program, tasks={"worker": 2})["warnings"] == []


def test_a_task_that_evades_the_filter_is_stopped(cli):
    listen = "import socket, sys, time; s = socket.create_server(('127.0.0.1', int(sys.argv[1])))"
    done = cli.run(f'env -i {sys.executable} -c "{listen}; time.sleep(60)" $MASTER_PORT', code=1)
    assert done.status["cause"]["kind"] == "setup"
    assert "any host could reach its port" in done.stderr
    assert "open_ports" in done.stderr


def test_where_no_filter_can_be_attached_a_stranger_is_never_accepted(cli):
    program = """
        own = port("MASTER_PORT")
        listener = socket.socket(socket.AF_INET6)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.SOL_SOCKET, 44, 1)  # SO_LOCK_FILTER
        listener.bind(("", own))
        listener.listen()
        for source in (STRANGER, STRANGER_6, "127.0.0.1", STRANGER, "::1", STRANGER):
            assert reaches(source, own, 30)
        assert [listener.accept()[1][0] for _ in "12"] == ["::ffff:127.0.0.1", "::1"]
        listener.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            sys.exit(listener.accept())
        """
    (warning,) = run_isolated(cli, program)["warnings"]
    assert "has turned 192.0.2.7 away" in warning


def test_a_port_stays_shut_if_the_agent_cannot_be_asked(cli):
    program = "import socket, sys; socket.create_server(('127.0.0.1', int(sys.argv[1])))"
    setting = 'TREADLE_PORT_GUARD="gone-$TREADLE_PORT_GUARD"'
    done = cli.run(f'{setting} {sys.executable} -c "{program}" $MASTER_PORT', code=1)
    assert "so it stays shut" in done.stdout


def test_the_preloaded_library_suits_any_c_library():
    library = BIN.parent / "lib/libtreadle_listen.so"
    dynamic = subprocess.check_output(["readelf", "--dynamic", library], text=True)
    assert "NEEDED" not in dynamic
    assert "VERNEED" not in dynamic
