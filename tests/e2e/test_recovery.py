"""Faults in tasks and in Treadle's own processes."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.cli import is_alive, marked_processes, own_pid, parent_of, wait_for

# Says who it is, then runs until the test lets it go.
WAITER = (
    '(setsid sleep 600 &); echo "attempt $TREADLE_ATTEMPT"; '
    'echo $$ > "$SHARED/$TREADLE_TASK.$TREADLE_ATTEMPT"; '
    'until [ -e "$SHARED/go" ]; do sleep 0.1; done; echo done'
)


def pid_of(cli, task, attempt=0):
    pid = int(cli.read(f"{task}.{attempt}"))
    if cli.backend != "kubernetes":
        return pid
    # A pod numbers its processes by itself.
    mine = {*cli.leftovers()} & {*marked_processes(f"TREADLE_TASK={task}\0")}
    mine &= {*marked_processes(f"TREADLE_ATTEMPT={attempt}\0")}
    return next(outer for outer in mine if own_pid(outer) == pid)


def attempts(status):
    return [task["attempt"] for task in status["tasks"].values()]


def staging(job):
    return Path(os.environ["TREADLE_HOME"], "jobs", job, "staging")


def coordinator_of(cli, task):
    """Of a local job: task, agent, its keeper, coordinator."""
    return parent_of(parent_of(parent_of(pid_of(cli, task))))


@pytest.mark.races
def test_a_gang_restarts_in_place_and_every_attempts_log_is_kept(anywhere):
    job = anywhere.submit(WAITER, tasks={"worker": 3, "evaluator": 1}, max_restarts=1)
    pids = [pid_of(anywhere, f"worker:{index}") for index in range(3)]
    agent, before = parent_of(pids[1]), anywhere.status(job)
    os.kill(pids[1], signal.SIGKILL)
    assert parent_of(pid_of(anywhere, "worker:1", 1)) == agent
    assert not any(map(is_alive, pids))
    anywhere.touch("go")
    after = anywhere.finish(job)
    assert (attempts(after), after["restarts"]) == ([1, 1, 1, 0], 1)
    assert after["tasks"]["worker:1"]["address"] == before["tasks"]["worker:1"]["address"]
    assert anywhere("logs", job, "worker:1").stdout == "attempt 0\nattempt 1\ndone\n"
    assert anywhere("logs", job, "worker:1", "--attempt", "0").stdout == "attempt 0\n"


def test_tensorboard_and_a_worker_with_a_ps_restart_alone(cli):
    tasks = {"chief": 1, "worker": 1, "ps": 1, "tensorboard": {"command": WAITER}}
    job = cli.submit(WAITER, tasks=tasks, max_restarts=1)
    for task in ("worker:0", "tensorboard:0"):
        os.kill(pid_of(cli, task), signal.SIGKILL)
        pid_of(cli, task, 1)
    cli.touch("go")
    assert len(re.findall("TensorBoard (is at http://|was at )127", cli("wait", job).stderr)) == 2
    assert attempts(cli.status(job)) == [0, 1, 0, 1]


@pytest.mark.parametrize("victim", ["agent", "keeper"])
def test_the_death_of_an_agent_is_a_loss_and_leaves_nothing(anywhere, victim):
    job = anywhere.submit(WAITER, tasks={"worker": 2})
    task = pid_of(anywhere, "worker:1")
    agent = parent_of(task)
    os.kill(agent if victim == "agent" else parent_of(agent), signal.SIGKILL)
    pid_of(anywhere, "worker:1", 1)
    wait_for(lambda: not is_alive(task))
    anywhere.touch("go")
    status = anywhere.finish(job)
    assert (attempts(status), status["restarts"]) == ([1, 1], 1)
    if victim == "agent":  # one that has lost only its keeper still hands over the log
        assert "the end of this log may be" in anywhere("logs", job, "worker:1").stdout
    wait_for(lambda: not anywhere.leftovers())


def test_a_frozen_agent_is_replaced_and_its_task_ended(anywhere):
    job = anywhere.submit(WAITER, timeouts={"heartbeat": 6})
    task = pid_of(anywhere, "worker:0")
    os.kill(parent_of(task), signal.SIGSTOP)
    pid_of(anywhere, "worker:0", 1)
    wait_for(lambda: not is_alive(task))
    anywhere.touch("go")
    anywhere.finish(job)


def test_a_frozen_task_is_the_cause(cli):
    job = cli.submit(WAITER, tasks={"worker": 2}, timeouts={"heartbeat": 4})
    os.kill(pid_of(cli, "worker:1"), signal.SIGSTOP)
    cause = cli.finish(job, code=1)["cause"]
    assert (cause["task"], cause["kind"]) == ("worker:1", "stalled")


def test_out_of_memory_is_told_from_a_plain_kill(cli):
    hog = [sys.executable, "-c", "import time; x = b'x' * (300 << 20); time.sleep(600)"]
    cause = cli.run(hog, tasks={"worker": {"memory": 100}}, code=1).status["cause"]
    assert cause["kind"] == "oom"
    assert "limit 100 MiB, peak seen" in cause["message"]
    cause = cli.run("kill -9 $$", tasks={"worker": {"memory": 100}}, code=1).status["cause"]
    assert (cause["kind"], cause["exit_code"]) == ("signal", 137)


@pytest.mark.races
def test_the_coordinators_death_loses_no_process_and_no_line(cli):
    counter = (
        'echo $$ > "$SHARED/$TREADLE_TASK.0"; i=0; '
        'until [ -e "$SHARED/go" ]; do echo $i; i=$((i+1)); sleep 0.002; done; echo $i'
    )
    # Among many busy tasks, some print just as their agents reconnect.
    tasks = [f"worker:{index}" for index in range(40)]
    job = cli.submit(counter, tasks={"worker": len(tasks)})
    for task in tasks:
        pid_of(cli, task)
    os.kill(coordinator_of(cli, "worker:0"), signal.SIGKILL)
    wait_for((staging(job) / "coordinator-000002").exists)
    time.sleep(1)
    cli.touch("go")
    done = cli("wait", job, "--logs")
    assert "a new coordinator has taken over" in done.stderr
    assert attempts(cli.status(job)) == [0] * len(tasks)
    for task in tasks:
        lines = cli("logs", job, task).stdout.split()
        assert lines == [str(number) for number in range(len(lines))]
        assert len(re.findall(rf"^{task} +\| ", done.stdout, re.M)) == len(lines)


def test_agents_whose_coordinator_is_gone_for_good_stop_their_tasks(cli):
    job = cli.submit(WAITER, timeouts={"orphan": 2, "heartbeat": 3})
    os.killpg(os.getpgid(coordinator_of(cli, "worker:0")), signal.SIGKILL)
    wait_for(lambda: not cli.leftovers())
    status = cli.finish(job, code=1)
    assert (status["cause"]["kind"], status["tasks"]["worker:0"]["state"]) == ("lost", "lost")
    assert not staging(job).exists()


@pytest.mark.parametrize("lost", ["agent", "coordinator"])
def test_the_backup_goes_after_a_success_though_its_remover_is_lost(cli, lost):
    straggler = """
    echo $$ > "$SHARED/$TREADLE_TASK.0"
    [ $TASK_INDEX = 0 ] && until [ -e "$SHARED/go" ]; do sleep 0.05; done && exit
    mkdir "$TREADLE_MODEL_DIR/.treadle-backup-$TREADLE_BACKUP_ID"
    trap 'echo > "$SHARED/stopping"' TERM; touch "$SHARED/go"
    until [ -e "$SHARED/end" ]; do sleep 0.05; done
    """
    keys = {"success": "chief", "restart": "task", "timeouts": {"drain": 1, "stop": 100}}
    job = cli.submit(straggler, tasks={"worker": 2}, **keys)
    wait_for((cli.shared / "stopping").exists)
    if lost == "coordinator":
        os.killpg(os.getpgid(coordinator_of(cli, "worker:1")), signal.SIGKILL)
    else:
        os.kill(parent_of(pid_of(cli, "worker:1")), signal.SIGKILL)
    cli.touch("end")
    assert os.listdir(cli.finish(job)["model_dir"]) == []


def test_a_client_does_not_wait_for_a_job_whose_folder_was_deleted(cli):
    job = cli.submit(WAITER)
    group = os.getpgid(coordinator_of(cli, "worker:0"))
    words = ["treadle", "wait", job, "--logs"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as client:
        client.stdout.readline()
        staging(job).parent.rename(cli.shared / "deleted")
        os.killpg(group, signal.SIGKILL)
        assert b"has been removed" in client.communicate(timeout=120)[1]


def test_strangers_neither_disturb_nor_stop_a_job(cli):
    job = cli.submit(WAITER, max_restarts=1)
    task = pid_of(cli, "worker:0")
    wait_for((staging(job) / "coordinator-000001").exists)
    host, port = (staging(job) / "coordinator-000001").read_text().split(":")
    strangers = [socket.create_connection((host, int(port))) for _ in range(400)]
    kill = json.dumps({"type": "kill"}).encode()
    for junk in (os.urandom(5000), len(kill).to_bytes(4, "big") + bytes(4) + kill):
        strangers.pop().sendall(junk)
    os.kill(task, signal.SIGKILL)
    pid_of(cli, "worker:0", 1)
    cli.touch("go")
    assert cli.finish(job)["state"] == "succeeded"
    for stranger in strangers:
        stranger.close()


def test_the_secret_is_private_and_in_no_command_line_or_variable(cli):
    job = cli.submit(WAITER)
    pid_of(cli, "worker:0")
    secret = staging(job) / "secret"
    assert secret.stat().st_mode & 0o077 == staging(job).parent.stat().st_mode & 0o077 == 0
    task = pid_of(cli, "worker:0")
    for pid in (task, parent_of(task), coordinator_of(cli, "worker:0")):
        for name in ("cmdline", "environ"):
            assert secret.read_bytes() not in Path(f"/proc/{pid}/{name}").read_bytes()


def test_a_cut_network_is_noticed_and_the_job_goes_on_when_it_heals(cli):
    isolated = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up; exec "$@"']
    words = cli.arguments(WAITER, tasks={"worker": 2}, timeouts={"heartbeat": 3})
    job = subprocess.check_output([*isolated, "sh", "treadle", "submit", *words], text=True).strip()
    task = pid_of(cli, "worker:0")
    inside = ["nsenter", "--net", "--user", "--preserve-credentials", "--target"]
    link = [*inside, str(coordinator_of(cli, "worker:0")), "ip", "link", "set", "lo"]
    subprocess.run([*link, "down"], check=True)
    wait_for(lambda: not is_alive(task))
    subprocess.run([*link, "up"], check=True)
    pid_of(cli, "worker:0", 1)
    cli.touch("go")
    wait_for(lambda: cli.status(job)["state"] == "succeeded")  # its coordinator is out of our reach
    assert "its agent was silent" in cli("wait", job).stderr


def test_a_job_on_another_machine_with_the_same_home_is_left_alone_until_killed(cli):
    elsewhere = ["unshare", "--uts", "--map-root-user", "sh", "-c", 'hostname other; exec "$@"']
    words = [*elsewhere, "sh", "treadle", "submit", *cli.arguments(WAITER)]
    job = subprocess.check_output(words, text=True).strip()
    pid_of(cli, "worker:0")
    (staging(job) / "coordinator-000001").write_text("127.0.0.1:1")  # as if out of reach
    assert cli.status(job)["tasks"]["worker:0"]["host"] == "other"
    cli("kill", job)
    wait_for(lambda: not cli.leftovers())
    assert cli.status(job)["state"] == "killed"
