"""An ordinary user, at a site that picks the partition, hides its nodes and forbids --mem."""

import os
import re
import subprocess

import pytest
from support.cli import BIN

pytestmark = [pytest.mark.slurm, pytest.mark.untidy]


def test_the_site_is_as_strict_as_it_claims(slurm):
    assert os.geteuid() != 0
    assert "permission denied" in subprocess.run(["sinfo"], capture_output=True, text=True).stderr
    refused = subprocess.run(
        ["sbatch", "--mem=100", "--wrap=true"], capture_output=True, text=True, check=False
    )
    assert "takes --mem-per-cpu only" in refused.stderr


def test_a_gpu_job_is_routed_by_the_site(cli, slurm):
    workers = {"instances": 2, "gpus": 1, "memory": 300}
    done = cli.run('echo "$(hostname) $CUDA_VISIBLE_DEVICES"', tasks={"worker": workers})
    assert sorted(re.findall(r"\| (.*)", done.stdout)) == ["n2 0", "n2 1"]


def test_a_job_too_large_for_one_hidden_node_is_spread(cli, slurm):
    status = cli.run("true", tasks={"worker": {"instances": 2, "vcores": 3}}).status
    assert {task["host"] for task in status["tasks"].values()} == {"n1", "n2"}


def test_a_job_that_can_never_run_is_refused_at_once(cli, slurm):
    refused = cli.run("true", tasks={"worker": {"vcores": 5}}, code=2).stderr
    assert "sbatch refused" in refused
    assert slurm.queue() == []


def test_a_shell_inside_srun_runs_jobs(cli, slurm):
    words = cli.arguments("hostname", tasks={"worker": 2})
    printed = slurm("srun", "--cpus-per-task=4", str(BIN / "treadle"), "run", *words)
    assert len(re.findall(r"\| n[12]", printed)) == 2


def test_workers_in_the_users_own_allocation_get_a_gpu_each(cli, slurm):
    workers = {"instances": 2, "gpus": 1}
    words = cli.arguments('echo "[$CUDA_VISIBLE_DEVICES]"', tasks={"worker": workers})
    allocation = ["salloc", "--cpus-per-task=4", "--gres=gpu:2", "--time=5"]
    printed = slurm(*allocation, str(BIN / "treadle"), "run", *words)
    assert sorted(re.findall(r"\| (.*)", printed)) == ["[0]", "[1]"]


def test_doctor_names_the_set_up(cli, slurm):
    printed = cli("doctor", *cli.arguments("true"), code=None).stdout
    assert "the site hides its nodes or partitions" in printed
    assert "the site refuses --mem" in printed
