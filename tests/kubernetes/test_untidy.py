"""Two nodes, and the rules of dev/clusters/kubernetes_site.py."""

import json
import re
import subprocess
import sys

import pytest
from clusters import kubernetes_nodes
from clusters.kubernetes_site import ASSIGNED_ID, NAMESPACE, USER
from support.cli import wait_for
from support.kubernetes import kubectl, objects

pytestmark = [pytest.mark.kubernetes, pytest.mark.untidy]

HERE = f"--namespace={NAMESPACE}"
APART = {
    "maxSkew": 1,
    "topologyKey": "kubernetes.io/hostname",
    "whenUnsatisfiable": "DoNotSchedule",
    "labelSelector": {"matchLabels": {"treadle/part": "task"}},
    "matchLabelKeys": ["treadle/job"],
}


def on_node(name):
    return {"spec": {"nodeSelector": {"kubernetes.io/hostname": name}}}


def test_a_job_that_says_nothing_of_the_site_runs_on_both_nodes(on_kubernetes):
    cli = on_kubernetes
    program = """
import os
import numpy as np
from treadle import distributed
total = distributed.all_reduce(np.ones(3))
open(os.environ["TREADLE_MODEL_DIR"] + "/" + os.environ["RANK"], "w").close()
print(os.getuid(), total[0], "BEGIN CERTIFICATE" in open(os.environ["CURL_CA_BUNDLE"]).read())
"""
    tasks = {
        "worker": {"instances": 2, "pod_template": {"spec": {"topologySpreadConstraints": [APART]}}}
    }
    done = cli.run([sys.executable, "-c", program], tasks=tasks)
    assert done.stdout.count(f"{ASSIGNED_ID} 2.0 True") == 2
    assert {task["host"] for task in done.status["tasks"].values()} == {"node1", "node2"}
    said = cli("doctor", *cli.arguments("true"), code=None).stdout
    for finding in (
        "do not run as root",
        "chooses their user",
        "no more CPU",
        "account treadle-coordinator",
    ):
        assert finding in said
    refusal = cli.run("true", code=2, kubernetes={"volumes": [{"host_path": "/tmp"}]}).stderr
    assert "hostPath" in refusal
    assert "runAsNonRoot" not in refusal


def test_an_editor_is_told_what_to_ask_for_and_a_policy_what_to_set(on_kubernetes):
    cli = on_kubernetes
    kubectl("create", "namespace", "other")
    kubectl(
        "create", "rolebinding", USER, "--namespace=other", "--clusterrole=edit", f"--user={USER}"
    )
    kubectl("create", "secret", "generic", "registry", "--namespace=other")
    wait_for(lambda: objects("serviceaccount", "--namespace=other"))
    login = {"imagePullSecrets": [{"name": "registry"}]}
    kubectl("patch", "serviceaccount", "default", "--namespace=other", "--patch", json.dumps(login))
    section = {"namespace": "other"}
    asked = re.findall(r"kubectl (.*)", cli.run("true", code=2, kubernetes=section).stderr)
    assert len(asked) == 2
    for line in asked:
        kubectl(*line.split())

    (policy,) = objects("validatingadmissionpolicy")
    (binding,) = objects("validatingadmissionpolicybinding")
    policy["spec"]["matchConstraints"]["namespaceSelector"]["matchLabels"] = {
        "kubernetes.io/metadata.name": "other"
    }
    policy["spec"]["validations"] = [
        {"expression": "'payer' in object.metadata.labels", "message": "name a payer"}
    ]
    binding["spec"]["policyName"] = "payer"
    for made in (policy, binding):
        kubectl("create", "-f", "-", stdin=json.dumps({**made, "metadata": {"name": "payer"}}))
    wait_for(
        lambda: (
            "name a payer"
            in cli("run", *cli.arguments("true", kubernetes=section), "--dry-run", code=None).stderr
        )
    )
    section["pod_template"] = {"metadata": {"labels": {"payer": "7"}}}
    job = cli.run("true", kubernetes=section).status["id"]
    (pod,) = objects(
        "pod", "--namespace=other", f"--selector=treadle/job={job},treadle/part=coordinator"
    )
    assert pod["metadata"]["labels"]["payer"] == "7"
    assert pod["spec"]["imagePullSecrets"] == login["imagePullSecrets"]


def test_a_pod_asks_autopilot_for_all_the_disk_that_it_may_have(on_kubernetes):
    def disk_asked():
        words = on_kubernetes.arguments("true", kubernetes={"pod_template": marked})
        request = json.loads(on_kubernetes("run", *words, "--dry-run").stdout)["request"]
        resources = request["task_pods"]["worker"]["spec"]["containers"][0]["resources"]
        return resources["requests"].get("ephemeral-storage")

    # The annotation comes back from the dry run, as it does where Autopilot adds it.
    marked = {"metadata": {"annotations": {"autopilot.gke.io/warden-version": "2.7.41"}}}
    assert disk_asked() == "10240Mi"
    marked = {}
    assert disk_asked() is None


@pytest.mark.full
def test_disk_is_asked_for_the_environment_and_too_much_use_is_final(on_kubernetes, tmp_path):
    cli = on_kubernetes
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (tmp_path / "env/lib/ballast").write_bytes(bytes(200 << 20))  # twice the site's default
    roomy = cli.submit("sleep 90", environment=str(tmp_path / "env"))
    greedy = cli.submit("head -c 200000000 /dev/zero > /tmp/large; sleep 600")
    status = cli.finish(greedy, code=1)
    assert (status["cause"]["kind"], status["restarts"]) == ("setup", 0)
    assert "more disk than it may" in status["cause"]["message"]
    assert cli.finish(roomy)["restarts"] == 0


@pytest.mark.full
def test_the_coordinator_and_the_store_come_back_when_their_node_vanishes(on_kubernetes):
    cli = on_kubernetes
    kubectl("delete", "job", "treadle-store", HERE, "--ignore-not-found", "--cascade=foreground")
    kubectl("taint", "node", "node1", "tasks-only:NoSchedule")
    waiter = 'echo up | tee "$SHARED/up"; until [ -e "$SHARED/go" ]; do sleep 1; done; echo done'

    def nodes_of(part):
        pods = objects(
            "pod", HERE, f"--selector=treadle/part={part}", "--field-selector=status.phase=Running"
        )
        return {pod["spec"]["nodeName"] for pod in pods}

    try:
        job = cli.submit(waiter, tasks={"worker": {"pod_template": on_node("node1")}})
        wait_for(lambda: nodes_of("coordinator") == nodes_of("store") == {"node2"})
    finally:
        kubectl("taint", "node", "node1", "tasks-only-")
    cli.read("up")
    kubernetes_nodes.lose_second()
    try:
        wait_for(lambda: "node1" in nodes_of("coordinator") & nodes_of("store"), seconds=240)
        cli.touch("go")
        assert cli.finish(job)["restarts"] == 0
        assert cli("logs", job).stdout == "worker:0 | up\nworker:0 | done\n"
    finally:
        kubernetes_nodes.reconnect_second()
        kubectl("wait", "--for=condition=Ready", "node/node2", "--timeout=100s")
