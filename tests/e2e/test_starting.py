"""What a task is given, on every back end."""

import json
import os
import subprocess
import sys

import pytest
from support.cli import BIN

AWKWARD = [
    "a b",
    "'\"`id`",
    "$HOME $(id)",
    "{{x}} }} <CPS> <LOG_DIR>",
    "é😀\n\\",
    "\udce9",
    "",
    "--",
]


def python(code, *arguments):
    return [sys.executable, "-c", code, *arguments]


def test_each_role_sees_the_right_cluster(anywhere):
    code = "import json, os; print(json.dumps(dict(os.environ)))"
    script = (
        '"$@" > "$SHARED/.$TREADLE_TASK"; cd "$SHARED"; mv .$TREADLE_TASK $TREADLE_TASK; '
        "until [ $(ls | wc -l) = 6 ]; do sleep 0.1; done"
    )
    dump = ["sh", "-c", script, "sh", *python(code)]
    tasks = {"chief": 1, "worker": 2, "ps": 1, "evaluator": 1, "tensorboard": {"command": dump}}
    status = anywhere.run(dump, tasks=tasks).status
    seen = {name: json.loads(anywhere.read(name)) for name in status["tasks"]}
    address = {name: task["address"] for name, task in status["tasks"].items()}
    cluster = {
        "chief": [address["chief:0"]],
        "worker": [address["worker:0"], address["worker:1"]],
        "ps": [address["ps:0"]],
    }
    worker = seen["worker:1"]
    assert json.loads(worker["TF_CONFIG"]) == {
        "cluster": cluster,
        "task": {"type": "worker", "index": 1},
    }
    assert json.loads(seen["tensorboard:0"]["TF_CONFIG"])["cluster"] == cluster
    evaluators = json.loads(seen["evaluator:0"]["TF_CONFIG"])["cluster"]
    assert evaluators == {**cluster, "evaluator": [address["evaluator:0"]]}
    expected = {
        "JOB_NAME": "worker",
        "TASK_INDEX": "1",
        "PS_HOSTS": address["ps:0"],
        "WORKER_HOSTS": ",".join(cluster["worker"]),
        "MASTER_HOST": address["chief:0"],
        "RANK": "2",
        "WORLD_SIZE": "3",
        "MASTER_PORT": address["chief:0"].rpartition(":")[2],
        "TREADLE_JOB_ID": status["id"],
        "TREADLE_BACKUP_ID": status["id"],
        "KERAS_DISTRIBUTION_NUM_PROCESSES": "3",
        "KERAS_DISTRIBUTION_PROCESS_ID": "2",
        "KERAS_DISTRIBUTION_JOB_ADDRESSES": seen["chief:0"]["JAX_COORDINATOR_ADDRESS"],
        "TREADLE_ATTEMPT": "0",
        "TREADLE_MODEL_DIR": status["model_dir"],
    }
    assert {name: worker[name] for name in expected} == expected
    assert "RANK" not in seen["ps:0"]
    jax_host, _, jax_port = worker["JAX_COORDINATOR_ADDRESS"].rpartition(":")
    assert jax_host == address["chief:0"].rpartition(":")[0]
    assert jax_port != worker["MASTER_PORT"]


def test_sets_have_one_order_in_every_task_and_attempt(anywhere, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    order = python("print('order', *set('abcdefghijklmnop'))")
    script = (
        '"$@"; touch "$SHARED/$TREADLE_TASK"; [ $TREADLE_ATTEMPT = 1 ] && exit; '
        'until [ $(ls "$SHARED" | wc -l) = 2 ]; do sleep 0.1; done; exit 1'
    )
    done = anywhere.run(["sh", "-c", script, "sh", *order], tasks={"worker": 2}, max_restarts=1)
    alone = subprocess.check_output(order, env={"PYTHONHASHSEED": "0"}, text=True)
    assert done.stdout.count(alone) == 4


def test_the_users_own_hash_seed_is_kept(cli, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    tasks = {"chief": {"vars": {"PYTHONHASHSEED": "random"}}, "worker": 1}
    said = cli.run("echo $TREADLE_ROLE has $PYTHONHASHSEED", tasks=tasks).stdout
    assert "chief has random\n" in said
    assert "worker has 7\n" in said


def test_arguments_variables_and_file_names_arrive_byte_for_byte(anywhere):
    names = [f"f{word}" for word in AWKWARD]
    for name in [*names, "not-shipped"]:
        (anywhere.folder / name).write_bytes(os.fsencode(name))
    code = (
        "import json, os, sys\n"
        "files = {n: os.fsdecode(open(n, 'rb').read()) for n in os.listdir()}\n"
        "print(json.dumps([sys.argv[1:], [os.environ[f'V{i}'] for i in range(8)], files]))"
    )
    variables = {"PYTHONUTF8": "1", **{f"V{i}": word for i, word in enumerate(AWKWARD)}}
    words = anywhere.arguments("false", files=names, vars=variables, name="$(x) }} é")
    done = anywhere("run", *words, "--", *python(code, *AWKWARD))
    assert json.loads(done.stdout.split(" | ", 1)[1]) == [AWKWARD, AWKWARD, {n: n for n in names}]


def test_files_are_private_and_importable(anywhere):
    (anywhere.folder / "package").mkdir()
    (anywhere.folder / "package/module.py").write_text("VALUE = 7")
    code = (
        "import os, treadle; open('mine', 'x'); os.chdir('/')\n"
        "from renamed.module import VALUE; print(VALUE)"
    )
    done = anywhere.run(python(code), files={"renamed": "package"}, tasks={"worker": 2})
    said = [line for line in done.stdout.splitlines() if "[treadle: storing mine " not in line]
    assert sorted(said) == ["worker:0 | 7", "worker:1 | 7"]
    assert not (anywhere.folder / "mine").exists()


def test_without_files_tasks_run_in_the_jobs_folder_where_they_see_it(anywhere):
    assert anywhere.run("pwd -P").stdout == f"worker:0 | {anywhere.folder}\n"


def test_the_four_flags_are_appended(cli):
    done = cli.run(
        "echo", cluster_flags=True, tasks={"worker": 1, "ps": {"command": "sleep 600 #"}}
    )
    ps, worker = (done.status["tasks"][name]["address"] for name in ("ps:0", "worker:0"))
    flags = f"--ps_hosts={ps} --worker_hosts={worker} --job_name=worker --task_index=0"
    assert done.stdout == f"worker:0 | {flags}\n"


def test_the_port_is_held_for_the_task_alone(anywhere):
    code = """
import errno, os, socket
address = ("", int(os.environ["MASTER_PORT"]))
try:
    socket.socket().bind(address)
except OSError as error:
    print(errno.errorcode[error.errno])
with socket.create_server(("127.0.0.1", address[1])):
    socket.create_connection(("127.0.0.1", address[1]))
"""
    assert anywhere.run(python(code)).stdout == "worker:0 | EADDRINUSE\n"


def test_twenty_jobs_at_once_share_no_port(cli):
    command = 'echo up > "$SHARED/$TREADLE_JOB_ID"; sleep 600'
    jobs = [cli.submit(command, tasks={"worker": 3}) for _ in range(20)]
    assert all(cli.read(job) for job in jobs)
    addresses = {task["address"] for job in jobs for task in cli.status(job)["tasks"].values()}
    assert len(addresses) == 60


def test_grpc_is_kept_away_from_a_proxy(cli):
    proxy = {"http_proxy": "http://127.0.0.1:9", "no_proxy": "example"}
    assert cli.run("echo $no_grpc_proxy", vars=proxy).stdout == "worker:0 | example,127.0.0.1\n"


def test_gpu_tasks_get_their_own_devices(cli, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    command = 'echo "[$CUDA_VISIBLE_DEVICES]" > "$SHARED/$TREADLE_TASK"; sleep 600'
    job = cli.submit(command, tasks={"worker": {"instances": 2, "gpus": 1}, "ps": 1})
    assert sorted(map(cli.read, ["worker:0", "worker:1"])) == ["[3]", "[5]"]
    assert cli.read("ps:0") == "[]"
    waiting = cli.submit("true", tasks={"worker": {"gpus": 1}})
    refused = cli.run("true", tasks={"worker": {"instances": 3, "gpus": 1}}, code=2)
    assert "tasks.worker.gpus: the job needs 3 GPU(s), and this machine has 2" in refused.stderr
    assert cli.status(waiting)["state"] == "pending"
    cli("kill", job)
    cli.finish(waiting)


@pytest.mark.parametrize(("network", "host"), [("side", "10.9.1.1"), ("10.9.2.0/24", "10.9.2.1")])
def test_network_chooses_the_address_on_a_host_with_two(cli, network, host):
    two_addresses = (
        "ip link set lo up && ip link add side type veth peer name other && "
        "ip addr add 10.9.1.1/24 dev side && ip addr add 10.9.2.1/24 dev other && "
        'ip link set side up && ip link set other up && exec "$@"'
    )
    isolated = ["unshare", "--net", "--map-root-user", "sh", "-c", two_addresses, "sh"]
    words = cli.arguments("echo $MASTER_ADDR", network=network)
    done = subprocess.run(
        [*isolated, BIN / "treadle", "run", *words], capture_output=True, text=True
    )
    assert done.stdout == f"worker:0 | {host}\n", done.stderr


def test_an_unknown_network_is_named(cli):
    cause = cli.run("true", network="ib9", code=1).status["cause"]
    assert (cause["kind"], "'ib9'" in cause["message"]) == ("setup", True)


@pytest.mark.usefixtures("yarn")
def test_a_model_dir_that_is_not_shared_is_reported_before_training(cli):
    cli.backend = "yarn"
    job = {"tasks": {"chief": 1, "evaluator": 1}}
    # Each process has its own working folder, as each node has its own disk.
    status = cli.run("echo trained", model_dir="/proc/self/cwd/model", code=1, **job).status
    assert (status["cause"]["task"], status["cause"]["kind"]) == ("chief:0", "setup")
    assert "is not shared: evaluator:0" in status["cause"]["message"]
    assert cli("logs", status["id"], "chief").stdout == ""
    cli.run("true", model_dir=str(cli.shared / "model"), **job)
    assert list((cli.shared / "model").iterdir()) == []
