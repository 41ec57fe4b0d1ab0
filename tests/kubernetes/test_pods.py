"""What is particular to Kubernetes. tests/e2e has the contract that it shares."""

import base64
import json
import shutil
import subprocess
import sys

import pytest
from clusters import images
from support.cli import wait_for
from support.kubernetes import evict, host_python_volumes, kubectl, objects
from treadle import KubernetesCluster, TaskSpec

pytestmark = pytest.mark.kubernetes

WAITER = (
    'echo "attempt $TREADLE_ATTEMPT"; echo up > "$SHARED/$TREADLE_TASK.$TREADLE_ATTEMPT"; '
    'until [ -e "$SHARED/go" ]; do sleep 0.1; done; echo done'
)
KINDS = "job,pod,secret,serviceaccount,role,rolebinding"


@pytest.fixture
def k8s(on_kubernetes):
    return on_kubernetes


def pods_of(job, part):
    return objects("pod", f"--selector=treadle/job={job},treadle/part={part}")


@pytest.mark.parametrize("environment", ["none", pytest.param("auto", marks=pytest.mark.full)])
def test_tensorflow_trains_in_an_image_without_python(k8s, environment):
    def train():
        import os

        import tensorflow as tf

        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        with strategy.scope():
            weight = tf.Variable(0.0, aggregation=tf.VariableAggregation.MEAN)

        def step():  # worker 0 pulls towards 2 and worker 1 towards 4
            weight.assign_sub(0.5 * (weight - 2 * (1 + int(os.environ["RANK"]))))

        for _ in range(20):
            strategy.run(step)
        if os.environ["RANK"] == "0":
            tf.io.write_file(f"{os.environ['TREADLE_MODEL_DIR']}/weight", str(weight.numpy()))
        return float(weight.numpy())

    # The cache is in memory here, and counts against whichever task fills it.
    cluster = KubernetesCluster(
        {"worker": TaskSpec(memory="5g", instances=2)},
        environment=environment,
        volumes=host_python_volumes() if environment == "none" else [],
        node_cache="/var/lib/cache",
        vars={"NO_GCE_CHECK": "true", "GCE_METADATA_IP": "127.0.0.1"},
    )
    as_if_the_images = {"PATH": f"{sys.prefix}/bin:/usr/bin"} if environment == "none" else {}
    result = cluster.run(train, files=[], vars=as_if_the_images)
    assert result.value == pytest.approx(3, abs=0.01)
    model = json.loads(k8s("status", result.id, "--json").stdout)["model_dir"]
    saved = f"cat /var/lib/disks/*/{model.removeprefix('/treadle/store/')}/weight"
    assert float(subprocess.check_output(saved, shell=True)) == pytest.approx(3, abs=0.01)


def test_pods_are_as_asked_and_go_with_the_job_but_logs_stay(k8s, tmp_path):
    subprocess.run(["ctr", "images", "import", images.write_empty_image(tmp_path)], check=True)
    shutil.copy("/bin/busybox", k8s.folder)
    gpus = {"status": {"capacity": {"example.com/gpu": "2"}}}
    kubectl("patch", "node", "node1", "--subresource=status", "--patch", json.dumps(gpus))
    wait_for(lambda: "example.com/gpu" in objects("node")[0]["status"]["allocatable"])
    kubectl("create", "secret", "generic", "keys", "--from-literal=TOKEN=hush")
    template = {
        "metadata": {"labels": {"team": "7"}},
        "spec": {"containers": [{"env": [{"name": "FROM_TEMPLATE", "value": "yes"}]}]},
    }
    script = 'read t < /keys/TOKEN; echo $t $TOKEN $FROM_TEMPLATE; echo > "$SHARED/up"; sleep 600'
    job = k8s.submit(
        ["./busybox", "sh", "-c", script.replace("sleep", "./busybox sleep")],
        image=images.EMPTY,
        files=["busybox"],
        tasks={"worker": {"gpus": 1, "vcores": 2, "memory": 300}},
        kubernetes={
            "volumes": [{"host_path": str(k8s.shared)}],
            "secrets": ["keys", {"name": "keys", "mount": "/keys"}],
            "node_selector": {"kubernetes.io/hostname": "node1"},
            "tolerations": ["spot"],
            "gpu_resource": "example.com/gpu",
            "pod_template": template,
        },
    )
    k8s.read("up")
    (pod,) = pods_of(job, "task")
    asked = {"cpu": "2", "memory": "300Mi", "example.com/gpu": "1"}
    assert pod["spec"]["containers"][0]["resources"]["requests"] == asked
    assert pod["spec"]["nodeSelector"].keys() == {"kubernetes.io/hostname", "kubernetes.io/arch"}
    assert pod["metadata"]["annotations"]["sidecar.istio.io/inject"] == "false"
    assert "node/node1 drained" in kubectl(
        "drain", "node1", "--dry-run=server", "--delete-emptydir-data"
    )
    assert {"key": "spot", "operator": "Exists"} in pod["spec"]["tolerations"]
    assert pod["metadata"]["labels"]["team"] == "7"
    (role,) = objects("role", f"--selector=treadle/job={job}")
    assert [(r["resources"], r["verbs"], r.get("resourceNames")) for r in role["rules"]] == [
        (["pods"], ["create", "delete", "list", "watch"], None),
        (["events"], ["list"], None),
        (["jobs"], ["patch"], [job]),
    ]

    wait_for(lambda: k8s("logs", job).stdout)
    kubectl("delete", "job", job)
    wait_for(lambda: not objects(KINDS, f"--selector=treadle/job={job}"))
    assert k8s.status(job)["state"] == "killed"
    assert k8s("logs", job).stdout.startswith("worker:0 | hush hush yes\n")


def test_a_dry_run_prints_what_is_sent(k8s):
    words = k8s.arguments("true")
    job = k8s("submit", *words).stdout.strip()
    text = k8s("run", *words, "--dry-run").stdout
    planned = json.loads(text)["request"]["objects"][-1]["metadata"]["name"]
    assert not objects(KINDS, f"--selector=treadle/job={planned}")
    request = json.loads(text.replace(planned, job))["request"]

    def within(ours, theirs):  # the API server adds its defaults
        if isinstance(ours, dict):
            return all(within(value, theirs[key]) for key, value in ours.items())
        if isinstance(ours, list):
            return len(ours) == len(theirs) and all(map(within, ours, theirs))
        return ours == theirs

    sent = {
        o["kind"]: o for o in objects(KINDS, f"--selector=treadle/job={job},treadle/part!=task")
    }
    assert {o["kind"] for o in request["objects"]} == set(sent) - {"Pod"}
    for printed in request["objects"]:
        printed.pop("stringData", None)
        assert within(printed, sent[printed["kind"]]), printed
    assert json.loads(base64.b64decode(sent["Secret"]["data"]["pods"])) == request["task_pods"]
    k8s.finish(job)


def test_each_way_of_failing_has_its_cause(k8s, missing_image):
    hog = [sys.executable, "-c", "x = b'x' * (400 << 20)"]
    elsewhere = {"key": "zone", "operator": "Exists"}
    terms = {"nodeSelectorTerms": [{"matchExpressions": [elsewhere]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    keyless = {"containers": [{"envFrom": [{"configMapRef": {"name": "absent"}}]}]}
    jobs = {
        "evicted": k8s.submit(WAITER, max_losses=0),
        "oom": k8s.submit(hog, tasks={"worker": {"memory": 128}}),
        "killed": k8s.submit("kill -9 $$"),
        "image": k8s.submit("true", tasks={"chief": 1, "worker": {"image": missing_image}}),
        "coordinator's image": k8s.submit("true", image=missing_image),
        "variables": k8s.submit("true", tasks={"worker": {"pod_template": {"spec": keyless}}}),
        "nowhere": k8s.submit(
            "true",
            tasks={"worker": {"pod_template": {"spec": {"affinity": affinity}}}},
            timeouts={"allocation": 20},
        ),
    }
    k8s.read("worker:0.0")
    evict(pods_of(jobs["evicted"], "task")[0])
    causes = {name: k8s.finish(job, code=1)["cause"] for name, job in jobs.items()}
    assert {name: cause["kind"] for name, cause in causes.items()} == {
        "evicted": "preempted",
        "oom": "oom",
        "killed": "signal",
        "image": "setup",
        "coordinator's image": "setup",
        "variables": "setup",
        "nowhere": "unschedulable",
    }
    assert "limit 128 MiB" in causes["oom"]["message"]
    assert causes["image"]["task"] == "worker:0"
    for name in ("image", "coordinator's image"):
        assert f"cannot pull the image {missing_image}" in causes[name]["message"]
    assert 'configmap "absent" not found' in causes["variables"]["message"]
    assert "node affinity" in causes["nowhere"]["message"]
    failed = f"job/{jobs['oom']}"
    kubectl("wait", "--for=condition=Failed", failed, "--timeout=100s")
    k8s("rm", jobs["oom"])
    assert kubectl("get", failed, "--ignore-not-found") == ""


# Asks the store for another job with the task's own ticket. On Spark, a node reads that file.
NEIGHBOUR = """
mkdir /tmp/own
sed "s/\\"$TREADLE_JOB_ID\\"/\\"$OTHER\\"/" /treadle/secret/ticket > /tmp/own/ticket
TREADLE_NODE_SCRATCH=/tmp/own /treadle/scratch/treadle-node coordinator --backend spark 2>&1 | uniq
echo "sees" /treadle/secret/* /treadle/store/* /treadle/store/jobs/*/* /var/run/secrets/*
cat /treadle/secret/ticket
"""


def test_a_job_outlives_the_pods_of_its_coordinator_and_its_store(k8s):
    job = k8s.submit(WAITER, tasks={"worker": 2})
    k8s.read("worker:1.0")

    # The server of an earlier release has no version, and the next job replaces it.
    kubectl("annotate", "job", "treadle-store", "treadle/server-version-")
    done = k8s.run(NEIGHBOUR, vars={"OTHER": job})
    assert "replacing the job store's server" in done.stderr
    assert f"may not read /treadle/store/jobs/{job}/job.json" in done.stdout
    own = f"/treadle/store/jobs /treadle/store/jobs/{done.status['id']}/model"
    assert f"sees /treadle/secret/ticket {own} /var/run/secrets/*\n" in done.stdout
    key = kubectl("get", "secret", "treadle-store", "--output=jsonpath={.data.key}")
    assert "store_secret" in done.stdout
    assert base64.b64decode(key).decode() not in done.stdout

    evict(pods_of(job, "coordinator")[0])
    kubectl("delete", "job", "treadle-store", "--cascade=foreground")
    wait_for(lambda: k8s.status(job)["state"] == "running")  # which starts the store again
    k8s.touch("go")
    done = k8s("wait", job, "--logs")
    assert "a new coordinator has taken over" in done.stderr
    assert k8s.status(job)["restarts"] == 0
    assert k8s("logs", job, "worker:1").stdout == "attempt 0\ndone\n"


@pytest.mark.full
def test_a_job_waits_for_its_quota_in_a_restricted_namespace(k8s):
    kubectl("create", "namespace", "strict")
    kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted")
    kubectl("create", "quota", "gpus", "--namespace=strict", "--hard=requests.cpu=4")
    wait_for(lambda: objects("serviceaccount", "--namespace=strict"))
    wait_for(lambda: objects("quota", "--namespace=strict")[0]["status"])
    user = {"runAsUser": 1000, "runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    locked = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    pod = {"securityContext": user, "containers": [{"securityContext": locked}]}
    job = {
        "tasks": {"worker": {"vcores": 3}},
        "kubernetes": {"namespace": "strict", "pod_template": {"spec": pod}},
    }
    first = k8s.submit("sleep 600", **job)
    wait_for(lambda: k8s.status(first)["tasks"]["worker:0"]["state"] == "running")
    second = k8s.submit('id -u; touch "$TREADLE_MODEL_DIR/model"', **job)
    k8s.wait_for_warning(second, "exceeded quota")
    k8s("kill", first)
    k8s.finish(second)
    assert k8s("logs", second).stdout == "worker:0 | 1000\n"
