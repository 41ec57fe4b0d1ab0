"""A task that asked for a GPU is measured, and never runs without one in silence."""

import re
import subprocess
from pathlib import Path

import pytest
from support.cli import wait_for
from support.kubernetes import kubectl, objects

ONE_GPU = {"worker": {"gpus": 1}}
UNTIL_GO = 'echo 87 > "$SHARED/percent"; until [ -e "$SHARED/go" ]; do sleep 0.1; done'
# The GPU watcher starts beside the task, and may be late.
UNTIL_MEASURED = 'until grep -q gpus "$TREADLE_REPORT_FILE"; do sleep 0.1; done'
UNTIL_WARNED = 'until grep -q warning "$TREADLE_REPORT_FILE"; do sleep 0.1; done'


@pytest.fixture
def driver(cli, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    folder = cli.shared / "driver"
    folder.mkdir()
    source = Path(__file__).with_name("gpu_driver.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", folder / "libcuda.so.1"], check=True)
    (folder / "libnvidia-ml.so.1").symlink_to("libcuda.so.1")
    return str(folder)


def with_fast_clock(driver):
    return {"LD_LIBRARY_PATH": driver, "LD_PRELOAD": f"{driver}/libcuda.so.1"}


def check_measured(cli, job):
    busy = [{"percent": 87, "memory": 4 << 30, "total_memory": 16 << 30}]
    wait_for(lambda: cli.status(job)["tasks"]["worker:0"]["gpus"] == busy)
    assert "87%, 4 GiB / 16 GiB" in cli("status", job).stdout
    cli.touch("go")
    status = cli.finish(job)
    assert [warning for warning in status["warnings"] if "GPU" in warning] == []
    assert status["tasks"]["worker:0"]["gpus"] == []


def test_use_and_memory_are_shown(cli, driver):
    check_measured(cli, cli.submit(UNTIL_GO, tasks=ONE_GPU, vars={"LD_LIBRARY_PATH": driver}))


def test_each_way_to_end_up_on_the_cpu_is_told(cli, driver, monkeypatch):
    found = {"LD_LIBRARY_PATH": driver}
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    said = cli.run(UNTIL_WARNED, tasks=ONE_GPU, vars={**found, "NO_DEVICE": "1"}).stderr
    assert "worker:0: it asked for a GPU and cannot use one" in said
    assert "CUDA_ERROR_NO_DEVICE" in said
    too_few = cli.run(UNTIL_WARNED, tasks={"worker": {"gpus": 2}}, vars=found).stderr
    assert "asked for 2 GPUs, and CUDA finds 1" in too_few
    idle = cli.run(f"{UNTIL_MEASURED}; sleep 1.1", tasks=ONE_GPU, vars=with_fast_clock(driver))
    assert "ended without using its GPU" in idle.status["warnings"][-1]
    assert "tensorflow[and-cuda]" in idle.status["warnings"][-1]


def test_cuda_is_not_blamed_for_a_task_that_begins_late(cli, driver):
    job = cli.submit(f"{UNTIL_WARNED}; {UNTIL_GO}", tasks=ONE_GPU, vars=with_fast_clock(driver))
    wait_for(
        lambda: [gpu["percent"] for gpu in cli.status(job)["tasks"]["worker:0"]["gpus"]] == [87]
    )
    cli.touch("go")
    (warning,) = cli.finish(job)["warnings"]
    assert "not used its GPU yet, which is normal while it waits" in warning
    assert "cuda" not in warning.lower()


def test_a_worker_with_several_gpus_is_told_that_fit_uses_one(cli, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7,8,9,10")
    tasks = {"chief": {"gpus": 2}, "worker": {"gpus": 1}, "evaluator": {"gpus": 2}}
    tasks["second"] = {"role": "worker", "gpus": 2}
    done = cli("submit", *cli.arguments("true", tasks=tasks))
    told = re.findall(
        r"tasks\.(\w+)\.gpus: distributed.fit uses one GPU in each worker", done.stderr
    )
    assert told == ["chief", "second"]
    assert "ask for more workers with 'gpus: 1'" in done.stderr
    assert cli.finish(done.stdout.strip())["state"] == "succeeded"


@pytest.mark.kubernetes
def test_the_driver_is_found_where_gke_mounts_it(on_kubernetes, driver):
    cli = on_kubernetes
    if "claim" in cli.defaults["kubernetes"]["volumes"][0]:
        pytest.skip("needs a host path")
    gpus = '{"status": {"capacity": {"nvidia.com/mig-1g.5gb": "1"}}}'
    kubectl("patch", "node", "node1", "--subresource=status", "--patch", gpus)
    wait_for(lambda: "nvidia.com/mig-1g.5gb" in objects("node")[0]["status"]["allocatable"])
    section = {"gpu_resource": "nvidia.com/mig-1g.5gb", "volumes": [{"host_path": str(cli.shared)}]}
    said = cli.run(UNTIL_WARNED, tasks=dict(ONE_GPU), kubernetes=section).stderr
    assert "the GPU driver cannot be loaded (libcuda.so.1" in said
    section["volumes"].append({"host_path": driver, "mount": "/usr/local/nvidia/lib64"})
    check_measured(cli, cli.submit(UNTIL_GO, tasks=dict(ONE_GPU), kubernetes=section))
