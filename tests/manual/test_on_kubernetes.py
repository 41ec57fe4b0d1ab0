"""The snippets of the manual that run on Kubernetes."""

import json
import os
from pathlib import Path

import pytest
from support.formats import output_of_job
from support.kubernetes import kubectl, objects
from support.manual import runs, swap, without


@pytest.mark.kubernetes
@runs("kubernetes.md", "--backend kubernetes")
def test_kubernetes(k8s, code):
    assert k8s.sh(code).count("| trained\n") == 2


@pytest.mark.full
@pytest.mark.kubernetes
@runs("kubernetes.md", "node_selector", "pod_template", "kubectl delete")
def test_kubernetes_keys_and_the_stores_removal(k8s, code):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    claim = {"kind": "PersistentVolumeClaim", "metadata": {"name": "datasets"}, "spec": claim}
    kubectl("create", "-f", "-", stdin=json.dumps({"apiVersion": "v1", **claim}))
    kubectl("create", "secret", "generic", "api-keys", "--from-literal=KEY=1")
    kubectl("label", "node", "--all", "accelerator=a100")
    own = {
        "my/base:1": os.environ["TREADLE_IMAGE"],
        "research": "default",
        "instances: 4, gpus: 1, memory: 16GiB": "instances: 2, memory: 256",
    }
    try:
        assert k8s.run_job(swap(code[0], own), "--backend", "kubernetes") == 2
        assert k8s.run_job(code[1], "--backend", "kubernetes") == 1
    finally:
        kubectl("label", "node", "--all", "accelerator-")
        kubectl("delete", "secret/api-keys", "pvc/datasets", "--wait=false")
    for job in json.loads(k8s.cli("ls", "--json").stdout):
        k8s.cli("rm", job["id"])
    store = ["job,pvc", "--selector=treadle/store"]
    assert objects(*store)
    k8s.sh(code[2])
    assert not objects(*store)


@pytest.mark.full
@pytest.mark.kubernetes
@runs("render.md", "kubectl apply")
def test_rendered_manifests(k8s, code):
    # test_rendered_jobs.py builds such a Dockerfile, with buildah.
    k8s.sh(swap(without(code, "docker build"), {"my/digits:1": os.environ["TREADLE_IMAGE"]}))
    try:
        assert "\nFROM " in Path("Dockerfile").read_text()
        assert output_of_job("digits-worker-1") == "trained\n"
    finally:
        kubectl("delete", "-f", "digits.yaml")


@pytest.fixture
def with_tfjob(k8s):
    k8s.sh("treadle render job.yaml --as tfjob --set model_dir=gs://me/digits > tfjob.yaml")
    return k8s


@pytest.mark.full
@pytest.mark.kubernetes
@runs("render.md", "--worker 4", "/opt/mnist.py")
def test_a_tfjob_with_changes(with_tfjob, code):
    printed = with_tfjob.sh(swap(code[0], {"my/mnist:2": os.environ["TREADLE_IMAGE"]}))
    assert printed.count("| trained\n") == 4
    printed = with_tfjob.sh(swap(code[1], {"python /opt/mnist.py": "echo given"}))
    assert (printed.count("| given"), "kind: Service" in printed) == (2, True)


@pytest.mark.full
@pytest.mark.kubernetes
@runs("migrating.md", "tfjob.yaml")
def test_a_tfjob(with_tfjob, code):
    assert with_tfjob.sh(code).count("| trained\n") == 2
