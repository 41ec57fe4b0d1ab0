"""Every suite gets the built binaries on PATH, a home of its own and no cloud metadata."""

import importlib
import os
import shutil
import uuid

import pytest
from clusters import hosts, kubernetes_site
from clusters.s3 import NO_AWS
from support.cli import BIN, ROOT, Treadle, marked_processes
from support.kubernetes import as_claim, failing_registry, host_python_volumes
from support.spark import SparkDriver

os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
os.environ["NO_GCE_CHECK"] = "true"
os.environ["GCE_METADATA_IP"] = "127.0.0.1"
if "TREADLE_TEST_BUCKET" not in os.environ:  # or else dev/with-cluster has done this
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(NO_AWS)


@pytest.fixture(scope="session", autouse=True)
def _never_the_users_home(tmp_path_factory):
    assert (BIN / "treadle").exists(), f"{BIN / 'treadle'} is missing: run make in {ROOT}"
    os.environ["TREADLE_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    # The cluster goes with the run, and this is then all that is known of a rare failure.
    if report.failed and report.when == "call" and "cli" in item.funcargs:
        report.sections.append(("the test's jobs", item.funcargs["cli"].describe_jobs()))
    # CI has all that any test needs, so a skip there is a check that went missing.
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", report.longrepr[2]
    return report


CLUSTER_FIXTURES = {"hadoop", "on_kubernetes", "on_slurm", "s3_folder", "spark_driver", "yarn"}
CLUSTER_MARKS = {"hosts", "kubernetes", "slurm"}


def pytest_itemcollected(item):
    # A test with either parameter asks for its back end's fixture only once it runs.
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    backends = {parameters.get(name, "local") for name in ("anywhere", "backend")}
    marks = {mark.name for mark in item.iter_markers()}
    if backends != {"local"} or CLUSTER_FIXTURES & {*item.fixturenames} or CLUSTER_MARKS & marks:
        item.add_marker("cluster")


def pytest_collection_finish(session):
    """That module sets TensorFlow's threads, which is too late once any test has run an op."""
    if any("dividing" in item.fixturenames for item in session.items):
        importlib.import_module("support.dividing")


def pytest_runtest_setup(item):
    for kind in ("kubernetes", "slurm"):
        if item.get_closest_marker(kind) and os.environ.get("TREADLE_TEST_SANDBOX") != kind:
            pytest.skip(f"runs under dev/with-cluster {kind}, which needs root")
    if item.get_closest_marker("untidy") and "TREADLE_TEST_UNTIDY" not in os.environ:
        pytest.skip("runs under dev/with-cluster --untidy, which needs root")
    if item.get_closest_marker("hosts") and "TREADLE_TEST_HOSTS" not in os.environ:
        pytest.skip("runs under dev/with-untidy-yarn, which needs root")


@pytest.fixture
def yarn():
    """The throw-away cluster of dev/with-cluster. No other is ever used."""
    if "TREADLE_TEST_CLUSTER" not in os.environ:
        pytest.skip("needs YARN: run pytest under dev/with-cluster yarn")


@pytest.fixture
def s3_folder():
    """A new one, on the throw-away server of dev/with-cluster."""
    if "TREADLE_TEST_BUCKET" not in os.environ:
        pytest.skip("needs S3: run pytest under dev/with-cluster s3")
    return f"s3://{os.environ['TREADLE_TEST_BUCKET']}/{uuid.uuid4().hex}"


@pytest.fixture(
    params=["local", *(pytest.param(kind, marks=pytest.mark.cluster) for kind in ("hdfs", "s3"))]
)
def folder(request, tmp_path):
    """One that does not exist yet, on each file system."""
    if request.param == "hdfs":
        request.getfixturevalue("yarn")
        return f"hdfs:///tmp/files-{uuid.uuid4().hex}"
    return request.getfixturevalue("s3_folder") if request.param == "s3" else str(tmp_path / "new")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """The command line, in an empty folder with an empty home. Its jobs end with the test."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TREADLE_HOME", str(tmp_path / "home"))
    treadle = Treadle(folder)
    if "TREADLE_TEST_HOSTS" in os.environ:  # where tasks run as another user
        for above in (tmp_path, *tmp_path.parents[:2]):
            above.chmod(above.stat().st_mode | 0o055)
        shutil.chown(treadle.shared, hosts.DAEMON_USER)
    yield treadle
    treadle.end_all()
    assert marked_processes(treadle.mark, patience=30) == []


@pytest.fixture
def on_local(cli):
    return cli


@pytest.fixture
def on_yarn(yarn, cli):
    cli.backend = "yarn"
    return cli


@pytest.fixture
def on_kubernetes(cli):
    cli.backend = "kubernetes"
    volumes = [{"host_path": str(cli.folder.parent)}, *host_python_volumes()]
    if "TREADLE_TEST_UNTIDY" in os.environ:  # where tasks run as another user
        for folder in (cli.folder.parent, cli.shared):
            shutil.chown(folder, kubernetes_site.ASSIGNED_ID)
        volumes = [as_claim(volume, kubernetes_site.NAMESPACE) for volume in volumes]
    cli.defaults = {"kubernetes": {"volumes": volumes}}
    return cli


@pytest.fixture
def missing_image():
    with failing_registry(404) as image:
        yield image


@pytest.fixture
def on_slurm(cli):
    cli.backend = "slurm"
    return cli


@pytest.fixture(scope="session")
def spark_driver():
    with SparkDriver() as driver:
        yield driver


@pytest.fixture
def on_spark(spark_driver, cli, monkeypatch):
    for name, value in spark_driver.variables().items():
        monkeypatch.setenv(name, value)
    cli.backend = "spark"
    return cli


BACKENDS = [
    pytest.param("kubernetes", marks=pytest.mark.kubernetes),
    "local",
    pytest.param("slurm", marks=pytest.mark.slurm),
    "spark",
    "yarn",
]


@pytest.fixture(params=BACKENDS)
def anywhere(request):
    """The command line, once for each back end."""
    return request.getfixturevalue(f"on_{request.param}")
