"""Requests that Kubernetes could never meet."""

import json
import os
from pathlib import Path

import pytest
from support.cli import BIN, wait_for
from support.kubernetes import kubectl, objects

pytestmark = pytest.mark.kubernetes

EVERYTHING = "job,pod,secret,service,role,rolebinding,persistentvolumeclaim"


@pytest.fixture(scope="module")
def _namespace():
    kubectl("create", "namespace", "empty")
    kubectl("create", "quota", "small", "--namespace=empty", "--hard=requests.cpu=8")
    wait_for(lambda: objects("serviceaccount", "--namespace=empty"))
    wait_for(lambda: objects("quota", "--namespace=empty")[0]["status"])


@pytest.fixture
def refusal(on_kubernetes, _namespace):
    def refuse(code=2, kubernetes=None, **job):
        section = {"namespace": "empty", **(kubernetes or {})}
        return on_kubernetes.run("true", code=code, kubernetes=section, **job).stderr

    yield refuse
    wait_for(lambda: not objects(EVERYTHING, "--namespace=empty"))
    assert not objects("configmap", "--namespace=empty", "--selector=treadle/store")


def other_kubeconfig(folder, cluster=None, user=None):
    settings = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    settings["clusters"][0]["cluster"].update(cluster or {})
    settings["users"][0]["user"] = user or settings["users"][0]["user"]
    (folder / "kubeconfig").write_text(json.dumps(settings))
    return str(folder / "kubeconfig")


def test_what_cannot_fit_or_is_missing_is_named(refusal, on_kubernetes):
    assert "no node has more than" in refusal(tasks={"worker": {"memory": "9000g"}})
    assert "1 nvidia.com/gpu" in refusal(tasks={"worker": {"gpus": 1}})
    assert "the whole cluster has" in refusal(tasks={"worker": 500})
    assert "the quota 'small' allows 8 cpu" in refusal(tasks={"worker": 9})
    assert "no node has the labels" in refusal(kubernetes={"node_selector": {"disk": "ssd"}})
    assert "no namespace 'nowhere'" in refusal(kubernetes={"namespace": "nowhere"})
    assert "has no secret/keys" in refusal(kubernetes={"secrets": ["keys"]})
    assert "has no cluster to talk to" in refusal(kubernetes={"context": "other"})
    assert "hostNetwrk" in refusal(kubernetes={"pod_template": {"spec": {"hostNetwrk": True}}})
    assert "no job's model" in refusal(model_dir="/treadle/store/jobs")
    assert "model_dir: /out is not shared storage" in refusal(model_dir="/out")
    read_only = {"volumes": [{"host_path": "/out", "read_only": True}]}
    assert "read-only" in refusal(model_dir="/out/model", kubernetes=read_only)


def test_a_first_job_whose_image_is_wrong_leaves_no_store(refusal, missing_image):
    assert f"cannot pull the image {missing_image}" in refusal(image=missing_image)


def test_a_cluster_that_is_out_of_reach_or_forbids(refusal, tmp_path, monkeypatch):
    closed = other_kubeconfig(tmp_path, cluster={"server": "https://127.0.0.1:9"})
    assert "cannot reach Kubernetes" in refusal(code=3, kubernetes={"kubeconfig": closed})
    token = kubectl("create", "token", "default", "--namespace=empty").strip()
    powerless = other_kubeconfig(tmp_path, user={"token": token})
    assert "ask for the 'edit' role" in refusal(kubernetes={"kubeconfig": powerless})
    stranger = other_kubeconfig(tmp_path, user={"token": "expired"})
    assert "log in again" in refusal(kubernetes={"kubeconfig": stranger})
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(BIN))
        assert "needs kubectl" in refusal()
