"""SparkCluster on a real Spark: two executors, each with four slots and four pretended GPUs."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import treadle
from support.cli import ROOT, is_alive, marked_processes, parent_of, wait_for
from support.spark import SparkDriver
from treadle import SparkCluster, TaskSpec

WAITER = (
    'echo $$ > "$SHARED/$TREADLE_TASK.$TREADLE_ATTEMPT"; '
    'until [ -e "$SHARED/go" ]; do sleep 0.1; done; echo done'
)


def pid_of(cli, task, attempt=0):
    return int(cli.read(f"{task}.{attempt}"))


def ancestor(pid, word):
    while word not in Path(f"/proc/{pid}/cmdline").read_bytes():
        pid = parent_of(pid)
    return pid


def coordinator_of(job):
    """The child among the two processes that name the job: the other is its keeper."""
    pair = marked_processes(f"TREADLE_NODE_JOB={job}\0")
    return next(pid for pid in pair if parent_of(pid) in pair)


def spark_jobs(spark_driver):
    return spark_driver.call(lambda sc: len(sc.statusTracker().getActiveJobsIds()))


def assert_nothing_is_left(spark_driver):
    wait_for(lambda: spark_jobs(spark_driver) == 0)
    wait_for(lambda: not list(spark_driver.folder.glob("local/*/*/treadle-slot-*")))


def with_wrapped_python(spark_driver, script, fn):
    """Calls `fn` in the driver, while executors start their Python through a shell script."""
    wrapper = Path.cwd().parent / "python"
    wrapper.write_text(f"#!/bin/sh\n{script}\n")
    wrapper.chmod(0o755)

    def call(sc):
        sc.pythonExec = str(wrapper)
        try:
            return fn()
        finally:
            sc.pythonExec = sys.executable

    return spark_driver.call(call)


def test_a_model_trains_with_a_ps_and_an_evaluator(on_spark, spark_driver):
    def train():
        import tensorflow as tf

        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        strategy = tf.distribute.ParameterServerStrategy(resolver)
        coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
        with strategy.scope():
            slope = tf.Variable(0.0)

        def step():
            x = tf.random.normal([32])
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((slope * x - 3 * x) ** 2)
            slope.assign_sub(0.1 * tape.gradient(loss, slope))

        scheduled = tf.function(lambda: strategy.run(step))
        for _ in range(60):
            coordinator.schedule(scheduled)
        coordinator.join()
        tf.train.Checkpoint(slope=slope).write(os.environ["TREADLE_MODEL_DIR"] + "/trained")
        return float(slope.numpy()), slope.device

    evaluate = 'until [ -e "$TREADLE_DONE_FILE" ]; do sleep 0.1; done; ls "$TREADLE_MODEL_DIR"'
    tasks = {
        "chief": TaskSpec(),
        "worker": TaskSpec(serve=True),
        "ps": TaskSpec(),
        "evaluator": TaskSpec(fn=evaluate),
    }
    job = treadle.Job.attach(spark_driver.call(lambda _: SparkCluster(tasks).submit(train).id))
    result = job.wait()
    slope, device = result.value
    assert slope == pytest.approx(3, abs=0.01)
    assert "/job:ps/" in device
    assert "trained.index" in job.logs("evaluator")
    assert Path(result.model_dir, "trained.index").exists()
    assert result.status.backend == "spark"
    assert not any("model_dir" in warning for warning in result.status.warnings)
    assert_nothing_is_left(spark_driver)


def test_executors_need_no_sight_of_the_drivers_disk(on_spark, spark_driver):
    (on_spark.folder / "note").write_text("shipped")
    hidden = [ROOT, on_spark.folder, os.environ["TREADLE_HOME"]]
    os.mkdir(hidden[-1])
    hide = "".join(f"mount -t tmpfs none {shlex.quote(str(path))} && " for path in hidden)
    inside = shlex.join(["sh", "-c", hide + 'exec "$0" "$@"', sys.executable])

    def look():
        import treadle.distributed

        gpus = os.environ["CUDA_VISIBLE_DEVICES"]
        print(f"{treadle.distributed.is_chief()} [{gpus}]")
        Path("m.keras").write_text("in the working folder")
        Path(os.environ["TREADLE_MODEL_DIR"], os.environ["JOB_NAME"]).write_text("in model_dir")
        return Path("note").read_text(), os.listdir(ROOT), sys.prefix

    tasks = {"chief": TaskSpec(gpus=1), "worker": TaskSpec()}
    job = with_wrapped_python(
        spark_driver,
        f'exec unshare --map-root-user --mount {inside} "$@"',
        lambda: SparkCluster(tasks).run(look).id,
    )
    result = treadle.Job.attach(job).wait()
    assert result.value == ("shipped", [], sys.prefix)
    said = on_spark("logs", job, "chief:0").stdout.splitlines()
    assert said[0] in [f"True [{n}]" for n in range(4)]
    assert on_spark("logs", job, "worker:0").stdout.startswith("False []\n")
    assert sorted(os.listdir(result.model_dir)) == ["chief", "m.keras", "worker"]


def test_a_driver_without_a_home_runs_its_job_and_says_where_it_is(on_spark, spark_driver):
    def run(_):
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("TREADLE_HOME")
            patch.setenv("HOME", "/nonexistent")
            patch.setattr("tempfile.tempdir", os.path.dirname(os.getcwd()))
            with pytest.warns(UserWarning, match="HOME cannot be written") as said:
                job = SparkCluster().submit("echo trained", environment="none", outputs=[])
            with pytest.raises(treadle.BadRequest, match="would go with the Spark driver"):
                SparkCluster().submit("echo trained", environment="none")
            job.wait()
            return os.environ["TREADLE_HOME"], str(said[0].message), job.id, job.logs("worker")

    home, warning, job, log = spark_driver.call(run)
    assert home in warning
    assert Path(home, "spark/jobs", job).is_dir()
    assert log == "trained\n"


def test_a_stage_that_cannot_start_fails_the_job_with_sparks_reason(on_spark, spark_driver):
    def run():
        with pytest.raises(treadle.JobFailed) as failure:
            SparkCluster().run("true")
        return dict(failure.value.cause)

    cause = with_wrapped_python(spark_driver, "exit 1", run)
    assert cause["kind"] == "setup"
    assert "could not start" in cause["message"]
    assert "pyspark.daemon" in cause["message"]


def test_a_job_survives_its_coordinator_and_an_executor(on_spark, spark_driver):
    job = on_spark.submit(WAITER, tasks={"worker": 2})
    first = [pid_of(on_spark, f"worker:{index}") for index in range(2)]

    secret = Path(os.environ["TREADLE_HOME"], "spark/jobs", job, "staging/secret")
    slot = ancestor(first[0], b"\0slot\0")
    for pid in (first[0], parent_of(first[0]), slot, parent_of(slot), coordinator_of(job)):
        for name in ("cmdline", "environ"):
            assert secret.read_bytes() not in Path(f"/proc/{pid}/{name}").read_bytes()
    for log in [spark_driver.driver.log, *spark_driver.folder.glob("home/work/*/*/std*")]:
        assert secret.read_bytes() not in log.read_bytes()

    os.kill(coordinator_of(job), signal.SIGKILL)
    wait_for(secret.with_name("coordinator-000002").exists)
    assert all(map(is_alive, first))
    os.kill(ancestor(first[1], b"CoarseGrainedExecutorBackend"), signal.SIGKILL)
    pid_of(on_spark, "worker:1", 1)
    wait_for(lambda: not any(map(is_alive, first)))
    on_spark.touch("go")
    status = on_spark.finish(job)
    assert status["restarts"] == 1
    assert any("the Spark stage failed" in warning for warning in status["warnings"])
    assert_nothing_is_left(spark_driver)
    wait_for(lambda: spark_driver.call(lambda sc: sc._jsc.sc().getExecutorIds().size()) == 2)


def test_cancelling_a_stage_kills_its_job_and_killing_a_queued_job_cancels_its_stage(
    on_spark, spark_driver
):
    running = on_spark.submit(WAITER, tasks={"worker": 5})
    pid_of(on_spark, "worker:0")
    queued = on_spark.submit("true", tasks={"worker": 4})
    wait_for(lambda: spark_jobs(spark_driver) == 2)
    assert on_spark.status(queued)["state"] == "pending"
    on_spark("kill", queued)
    wait_for(lambda: spark_jobs(spark_driver) == 1)

    spark_driver.call(lambda sc: sc.cancelJobGroup(running))
    status = on_spark.finish(running, code=1)
    assert (status["state"], status["restarts"]) == ("killed", 0)
    wait_for(lambda: not on_spark.leftovers())
    assert_nothing_is_left(spark_driver)


def test_losing_the_driver_fails_the_job(cli):
    keys = {"vars": {"SHARED": str(cli.shared), "TEST_MARK": cli.mark}}

    def submit(_):
        from pyspark.sql import SparkSession

        SparkSession.builder.getOrCreate()
        return SparkCluster(**keys).submit(WAITER).id, os.getpid()

    def stop(_):
        from pyspark.sql import SparkSession

        SparkSession.builder.getOrCreate().stop()

    with SparkDriver("local[1]") as driver:
        job, _ = driver.call(submit)
        pid_of(cli, "worker:0")
        driver.call(stop)
        assert "its SparkContext was stopped" in cli.finish(job, code=1)["cause"]["message"]

        (cli.shared / "worker:0.0").unlink()
        job, pid = driver.call(submit)
        pid_of(cli, "worker:0")
        os.kill(pid, signal.SIGKILL)
        cause = cli.finish(job, code=1)["cause"]
        assert cause["kind"] == "lost"
        assert "the Spark driver has gone" in cause["message"]
        wait_for(lambda: not cli.leftovers())


@pytest.mark.parametrize(
    ("worker", "dynamic", "message"),
    [
        ({"instances": 9}, "false", "needs 9 Spark slot(s) at once, and the application has 8"),
        ({"gpus": 2}, "false", "tasks.worker.gpus: the task needs 2 GPU(s)"),
        ({}, "true", "spark.dynamicAllocation.enabled=false"),
    ],
)
def test_what_can_never_run_is_refused(on_spark, spark_driver, worker, dynamic, message):
    def refusal(sc):
        sc._conf.set("spark.dynamicAllocation.enabled", dynamic)
        try:
            SparkCluster({"worker": worker}).submit("true")
        except treadle.BadRequest as error:
            return str(error)
        finally:
            sc._conf.set("spark.dynamicAllocation.enabled", "false")

    assert message in spark_driver.call(refusal)
    assert not Path(os.environ["TREADLE_HOME"]).exists()


def test_without_a_driver_the_fix_is_named(cli, monkeypatch):
    words = ["run", "--backend", "spark", "--", "true"]
    monkeypatch.delenv("TREADLE_SPARK_DRIVER", raising=False)
    assert "treadle.SparkCluster" in cli(*words, code=2).stderr
    monkeypatch.setenv("TREADLE_SPARK_DRIVER", str(cli.folder / "gone"))
    assert "no Spark driver answers" in cli(*words, code=3).stderr
    done = subprocess.run(
        [sys.executable, "-c", "import treadle; treadle.SparkCluster().run('true')"],
        env={**os.environ, "PYTHONPATH": str(ROOT / "python")},
        capture_output=True,
        text=True,
    )
    assert "BadRequest: there is no active Spark session" in done.stderr
    assert json.loads(cli("ls", "--backend", "spark", "--json").stdout) == []


def test_a_job_is_run_again_only_from_a_driver(on_spark, spark_driver):
    first = on_spark.run("echo $WORD", vars={"WORD": "one"}).status["id"]
    variables = {k: v for k, v in os.environ.items() if k not in spark_driver.variables()}
    assert "Job.rerun" in on_spark("rerun", first, env=variables, code=2).stderr

    def rerun(sc):
        job = treadle.Job(first).rerun({"vars.WORD": "two"})
        job.wait()
        return job.logs("worker:0")

    assert spark_driver.call(rerun) == "two\n"
