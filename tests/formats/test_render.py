"""What `treadle render` prints, as far as that can be judged without a cluster."""

import json
import re
import subprocess
import sys

import jsonschema
import pytest
import referencing
import referencing.jsonschema
import yaml
from support.formats import AWKWARD, render, schema

FULL_JOB = {
    "name": "My Digits",
    "image": "my/image:1",
    "command": ["python", "train.py", AWKWARD, "two\n---\nlines", ""],
    "vars": {"ON": "on", "TIME": "1:30", "BIG": "1e3", "AWKWARD": AWKWARD},
    "model_dir": "/shared/model",
    "tasks": {
        "chief": {},
        "worker": {"instances": 2, "gpus": 1, "memory": "4g", "vcores": 3, "node_label": "gpu"},
        "ps": {"serve": True},
        "evaluator": {},
        "tensorboard": {},
    },
    "max_restarts": 2,
    "outputs": ["*.keras"],
    "timeouts": {"stall": "5m", "job": "1h", "stop": 20},
    "yarn": {"queue": "ml"},
    "kubernetes": {"namespace": "ml", "volumes": [{"host_path": "/shared"}], "store": "other"},
}


def of_kind(kind, text):
    return [each for each in yaml.safe_load_all(text) if each["kind"] == kind]


def container_of(spec):
    container = spec["template"]["spec"]["containers"][0]
    return {**container, "env": {e["name"]: e.get("value", e) for e in container["env"]}}


@pytest.mark.parametrize("form", ["kubernetes", "tfjob", "marathon", "dockerfile"])
def test_output_is_stable_and_omissions_are_named(cli, form):
    first, second = (render(cli, FULL_JOB, form) for _ in range(2))
    assert first.stdout == second.stdout
    assert str(cli.folder) not in first.stdout
    if form == "dockerfile":
        named = "kubernetes, max_restarts, model_dir, outputs, tasks, timeouts, yarn"
    else:
        named = r"kubernetes.store, .*outputs, .*tasks.worker.node_label, .*timeouts.stall, yarn"
    assert re.search(named, first.stderr)


def test_rendered_tasks_see_what_supervised_ones_do(cli):
    job = {"name": "a", "image": "i", "command": ["env"], "model_dir": str(cli.shared)}
    job |= {"tasks": {"chief": 1, "worker": 2, "ps": 1}, "success": "all", "environment": "none"}
    job["kubernetes"] = {"volumes": [{"host_path": str(cli.shared)}]}
    service, _, *jobs = yaml.safe_load_all(render(cli, job, "kubernetes").stdout)
    apps = json.loads(render(cli, job, "marathon").stdout)["apps"]
    output = cli("run", "job.json", env={"TREADLE_HOME": str(cli.shared / "home")}).stdout
    supervised = dict(re.findall(r"^worker:1 *\| (\w+)=(.*)", output, re.M))
    of_the_agent = ("DONE_FILE", "REPORT_FILE", "STACK_FILE", "AGENT_SOCKET")
    of_the_agent += ("LIBRARIES", "SCHEMES", "PORT_GUARD", "LD_PRELOAD", "ASAN_OPTIONS")
    of_the_agent += tuple(name for name in supervised if name.startswith(("JAX_", "KERAS_")))
    for name in ("PATH", "PWD", "PYTHONPATH", "HOME", *of_the_agent):
        supervised.pop(name, None)
        supervised.pop(f"TREADLE_{name}", None)

    def placeless(variables):
        places = r"[\w.-]+:\d{4,5}|^[\w-]+\.[\w.]+$|^\d{4,5}$"
        return {name: re.sub(places, "X", value) for name, value in variables.items()}

    differing = {"TREADLE_JOB_ID": "a", "TREADLE_BACKUP_ID": "a"}
    differing |= {"LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1"}  # each has a host of its own
    in_pod = container_of(jobs[2]["spec"])["env"]
    del in_pod["TREADLE_GROUP_KEY"]
    for rendered in (in_pod, apps[2]["env"]):
        assert placeless(rendered) == placeless(supervised) | differing
    assert service["spec"]["clusterIP"] == "None"


def test_a_pod_templates_hash_seed_is_kept(cli):
    own = {"env": [{"name": "PYTHONHASHSEED", "value": "7"}]}
    tasks = {"chief": {"pod_template": {"spec": {"containers": [own]}}}, "worker": 1}
    job = {"image": "i", "command": "true", "tasks": tasks, "model_dir": "gs://b/m"}
    jobs = of_kind("Job", render(cli, job, "kubernetes").stdout)
    assert [container_of(each["spec"])["env"]["PYTHONHASHSEED"] for each in jobs] == ["7", "0"]


def test_plain_manifests(cli):
    done = render(cli, FULL_JOB, "kubernetes", "--port", "5000", "--set", "image=other:2")
    objects = {o["metadata"]["name"]: o for o in yaml.safe_load_all(done.stdout)}
    assert {o["metadata"]["namespace"] for o in objects.values()} == {"ml"}
    worker = objects["my-digits-worker-1"]["spec"]
    assert (worker["backoffLimit"], worker["activeDeadlineSeconds"]) == (2, 3600)
    container = container_of(worker)
    assert container["image"] == "other:2"
    assert container["resources"]["limits"] == {"memory": "4096Mi", "nvidia.com/gpu": 1}
    assert container["command"] == [word.replace("$", "$$") for word in FULL_JOB["command"]]
    assert container["env"]["PS_HOSTS"] == "my-digits-ps-0.my-digits:5000"
    assert [container["env"][name] for name in ("ON", "TIME", "BIG")] == ["on", "1:30", "1e3"]
    assert "nothing stops ps or tensorboard" in done.stderr


@pytest.mark.parametrize("form", ["kubernetes", "tfjob"])
def test_only_the_jobs_own_pods_reach_its_ports_and_join_its_group(cli, form):
    done = render(cli, {**FULL_JOB, "tasks": {"worker": 2}}, form)
    (policy,) = of_kind("NetworkPolicy", done.stdout)
    own = policy["spec"]["podSelector"]
    assert policy["spec"]["ingress"] == [{"from": [{"podSelector": own}]}]
    specs = [job["spec"] for job in of_kind("Job", done.stdout)]
    specs += [job["spec"]["tfReplicaSpecs"]["Worker"] for job in of_kind("TFJob", done.stdout)]
    assert own["matchLabels"].items() <= specs[0]["template"]["metadata"]["labels"].items()
    secret = container_of(specs[0])["env"]["TREADLE_GROUP_KEY"]["valueFrom"]["secretKeyRef"]
    command = f"generic {secret['name']} --from-file={secret['key']}=/dev/stdin --namespace=ml"
    assert command in done.stderr
    assert command in done.stdout.splitlines()[0]

    done = render(cli, {**FULL_JOB, "tasks": {"worker": 1}, "open_ports": True}, form)
    assert not re.search("NetworkPolicy|group-key|open_ports", done.stdout + done.stderr)


def test_a_tfjob_and_the_way_back(cli):
    job = {**FULL_JOB, "tasks": {"worker": 2, "ps": 1}, "cluster_flags": True, "success": "all"}
    text = render(cli, job, "tfjob").stdout
    spec = of_kind("TFJob", text)[0]["spec"]
    assert spec["successPolicy"] == "AllWorkers"
    policy = {"activeDeadlineSeconds": 3600, "backoffLimit": 3, "cleanPodPolicy": "Running"}
    assert spec["runPolicy"] == policy
    assert {name: r["replicas"] for name, r in spec["tfReplicaSpecs"].items()} == {
        "PS": 1,
        "Worker": 2,
    }
    worker = container_of(spec["tfReplicaSpecs"]["Worker"])
    assert worker["command"][-1] == "--task_index=$(TASK_INDEX)"
    assert "TF_CONFIG" not in worker["env"]

    plain = cli("render", "-", "--as", "kubernetes", input=text).stdout
    again = container_of(of_kind("Job", plain)[1]["spec"])
    assert (again["command"], again["resources"]) == (worker["command"], worker["resources"])
    assert again["env"]["PS_HOSTS"] == "my-digits-ps-0.my-digits:2222"
    assert again["env"]["AWKWARD"] == worker["env"]["AWKWARD"]

    refusal = cli("run", "-", "--backend", "local", input=text, code=2)
    assert "a TFJob describes pods" in refusal.stderr
    older = text.replace("kubeflow.org/v1", "kubeflow.org/v1beta1")
    assert cli("render", "-", "--as", "kubernetes", input=older).stdout == plain
    refusal = cli("run", "-", input=text.replace("kind: TFJob", "kind: PyTorchJob"), code=2)
    assert "kubectl apply" in refusal.stderr


def test_a_marathon_group(cli):
    group = json.loads(render(cli, FULL_JOB, "marathon", "--domain", "m.example").stdout)
    apps = {app["id"].removeprefix("/my-digits/"): app for app in group["apps"]}
    worker = apps["worker-1"]
    assert (worker["cpus"], worker["mem"], worker["gpus"]) == (3, 4096, 1)
    assert worker["env"]["WORKER_HOSTS"].endswith(",worker-1-my-digits.m.example:31002")
    assert worker["portDefinitions"][0]["port"] == 31002
    assert apps["tensorboard-0"]["cmd"].endswith(" --logdir /shared/model")
    assert apps["tensorboard-0"]["env"]["TREADLE_TENSORBOARD_ADDRESS"] == "0.0.0.0:31005"

    if schema("Group.json"):
        draft = referencing.jsonschema.DRAFT4

        def beside_it(uri):
            return draft.create_resource(json.loads(schema(uri.split("/")[-1]).read_text()))

        validator = jsonschema.Draft4Validator(
            beside_it("Group.json").contents, registry=referencing.Registry(retrieve=beside_it)
        )
        validator.validate(group)
        least = {"command": "true", "model_dir": "gs://b/m"}
        validator.validate(json.loads(render(cli, least, "marathon").stdout))
        assert not validator.is_valid({**group, "apps": [{**worker, "memory": 1}]})


def test_a_dockerfile_pins_what_is_installed(cli, monkeypatch):
    monkeypatch.delenv("TREADLE_IMAGE", raising=False)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    (site,) = cli.folder.glob("env/lib/python*/site-packages")
    from_git = {"url": "https://example.org/b", "vcs_info": {"vcs": "git", "commit_id": "f00"}}
    for name, origin in {"a_z-1.2": None, "b-1": from_git, "mine-0": {"url": "file:///x"}}.items():
        (site / f"{name}.dist-info").mkdir()
        if origin:
            (site / f"{name}.dist-info/direct_url.json").write_text(json.dumps(origin))
    for name, text in {"train.py": "", "secret.txt": "", ".gitignore": "secret.txt"}.items():
        (cli.folder / name).write_text(text)
    done = render(cli, {"command": "true", "environment": "env"}, "dockerfile")
    assert "/python:{}.{}-slim\n".format(*sys.version_info) in done.stdout
    assert '"a_z==1.2", \\\n    "b @ git+https://example.org/b@f00"]' in done.stdout
    assert 'COPY [".gitignore", "job.json", "train.py", "/work/"]' in done.stdout
    assert "from a folder on this machine: mine" in done.stderr

    conda = {"python": "3.11", "packages": ["numpy=1.26"]}
    text = render(cli, {"command": "true", "environment": conda}, "dockerfile").stdout
    assert re.search(r'RUN \["micromamba", .*"python=3.11",.*"numpy=1.26"\]', text, re.S)


@pytest.mark.parametrize(
    ("changes", "words", "message"),
    [
        ({}, ["helm"], "give --as one of"),
        ({}, ["marathon", "--port", "65535", "--set", "tasks.worker=2"], "lower --port"),
        ({}, ["marathon", "--domain", 'a"b'], "not a domain"),
        ({}, ["tfjob", "--port", "http"], "not a port"),
        ({"image": None}, ["kubernetes"], "--set image="),
        ({"name": "n" * 60}, ["kubernetes"], "shorter name"),
        ({"name": "数字"}, ["marathon"], "--set name="),
        ({"vars": {"A": "\udcff"}}, ["kubernetes"], "not UTF-8"),
        ({"tasks": {"worker": 4000}}, ["marathon"], "fewer tasks"),
        ({"model_dir": None}, ["marathon"], "--set model_dir="),
        ({"model_dir": None}, ["kubernetes"], "--set model_dir="),
        ({"model_dir": "/m"}, ["tfjob"], "lose it at the end"),
        ({**FULL_JOB, "model_dir": "/sharedx"}, ["kubernetes"], "lose it at the end"),
        ({**FULL_JOB, "model_dir": "file:///shared/../m"}, ["kubernetes"], "lose it at the end"),
        ({"tasks": {"worker": 1, "b": {"role": "worker"}}}, ["tfjob"], "one template"),
        ({"tasks": {"a": {"role": "worker"}, "A": {"role": "ps"}}}, ["marathon"], "two tasks"),
        ({"image": "i\nRUN reboot"}, ["dockerfile"], "not the name of an image"),
        ({"environment": {"packages": ["--index-url=x"]}}, ["dockerfile"], "name of a package"),
        ({"environment": {"python": "3\nRUN x"}}, ["dockerfile"], "not a version"),
        ({"files": {"a\nRUN x": "job.json"}}, ["dockerfile"], "cannot name the file"),
        ({"files": {"a[1]": "job.json"}}, ["dockerfile"], "cannot name the file"),
        ({"files": ["/etc/hosts"]}, ["dockerfile"], "shares no folder"),
    ],
)
def test_what_cannot_be_expressed_is_refused(cli, monkeypatch, changes, words, message):
    monkeypatch.delenv("TREADLE_IMAGE", raising=False)
    job = {"name": "a", "command": "true", "image": "i", "model_dir": "gs://b/m", **changes}
    done = render(cli, job, *words, code=2)
    assert message in done.stderr
    assert done.stdout == ""
