"""Estimators, Keras and sessions, in real jobs on this machine."""

import functools
import re
from pathlib import Path

import pytest
from python.programs import estimators, strategies
from treadle import JobFailed, LocalCluster, TaskSpec

pytestmark = pytest.mark.usefixtures("cli")


@pytest.fixture
def run(old_tensorflow):
    def run_job(fn, tasks, **keys):
        specs = {name: TaskSpec(instances=count) for name, count in tasks.items()}
        return LocalCluster(specs, environment=old_tensorflow).run(fn, **keys)

    return run_job


def states(result):
    return {task.task: task.state for task in result.status.tasks}


def steps(result):
    return [task.progress.step for task in result.status.tasks if task.get("progress")]


def test_the_last_checkpoint_is_evaluated_and_exported_though_input_ends_early(run, capsys):
    result = run(estimators.input_ends_early, {"chief": 1, "evaluator": 1})
    assert [evaluation.step for evaluation in result.evaluations] == [70]
    assert result.metrics["loss"] < 1e-6
    assert states(result) == {"chief:0": "succeeded", "evaluator:0": "succeeded"}
    assert result.status.tasks[0].progress.step == 70
    assert "loss" in result.status.tasks[0].progress.metrics
    assert not result.status.warnings
    output = capsys.readouterr().out
    assert output.count(f"built in {result.model_dir}") == 2
    assert re.findall(r"hook at (\d+)", output) == ["70"]
    assert len(list(Path(result.model_dir).glob("export/final/*/saved_model.pb"))) == 1
    assert list(Path(result.model_dir).glob("eval/events.*"))


@pytest.mark.full
def test_a_late_or_endless_worker_holds_up_nobody_and_the_chief_can_evaluate(run, tmp_path):
    fn = functools.partial(estimators.one_worker_never_comes, tmp_path)
    result = run(fn, {"chief": 1, "worker": 2, "ps": 1}, timeouts={"drain": "5m"})
    assert states(result)["worker:0"] == states(result)["worker:1"] == "succeeded"
    (evaluation,) = result.evaluations
    assert evaluation.step > 50
    assert evaluation.metrics.loss < 1e-6


def test_an_experiment_without_a_chief_names_the_fix(run):
    with pytest.raises(JobFailed, match='add "chief": TaskSpec') as caught:
        run(estimators.input_ends_early, {"worker": 1}, max_restarts=3)
    assert (caught.value.cause.kind, caught.value.status.restarts) == ("setup", 0)


@pytest.mark.full
def test_an_experiment_whose_workers_share_nothing_is_refused(run):
    with pytest.raises(JobFailed, match="add a ps task") as caught:
        run(estimators.input_ends_early, {"chief": 1, "worker": 1}, max_restarts=3)
    assert (caught.value.cause.kind, caught.value.status.restarts) == ("setup", 0)


def test_the_hook_stops_all_reduce_workers_at_one_step(run):
    result = run(estimators.all_reduce_with_a_time_limit, {"chief": 1, "worker": 1})
    chief, worker = steps(result)
    assert chief == worker == result.evaluations[-1].step


@pytest.mark.full
def test_the_callback_does_too_and_the_last_worker_evaluates_their_last_weights(run):
    result = run(strategies.fit_until_time_is_up, {"worker": 3}, timeouts={"drain": "1s"})
    step, slope = result.value
    assert steps(result)[:2] == [step, step]
    assert set(states(result).values()) == {"succeeded"}
    assert result.evaluations[-1].step == step
    assert result.metrics["loss"] == pytest.approx((3 - slope) ** 2, abs=1e-4)


def test_the_newest_tensorflow_is_told_what_it_cannot_do():
    with pytest.raises(JobFailed, match=r"2\.15"):
        LocalCluster({"chief": TaskSpec()}).run(estimators.input_ends_early)
    with_ps = {"chief": TaskSpec(), "worker": TaskSpec(serve=True), "ps": TaskSpec()}
    for tasks in ({"worker": TaskSpec(instances=2)}, with_ps):
        with pytest.raises(JobFailed, match=r"distributed\.fit\(model.*TF_USE_LEGACY_KERAS"):
            LocalCluster(tasks).run(strategies.plain_fit)


@pytest.mark.full
def test_the_callbacks_work_with_parameter_servers(old_tensorflow):
    tasks = {"chief": TaskSpec(), "worker": TaskSpec(serve=True), "ps": TaskSpec()}
    cluster = LocalCluster(tasks, environment=old_tensorflow)
    result = cluster.run(strategies.fit_on_parameter_servers)
    (taken,) = steps(result)
    assert 1 <= taken <= 3
    assert result.value == pytest.approx(3 + 97 * 0.9**taken)


@pytest.mark.full
def test_a_session_waits_for_no_late_or_finished_peer(old_tensorflow):
    tasks = {"master": TaskSpec(role="chief"), "worker": TaskSpec(), "ps": TaskSpec()}
    cluster = LocalCluster(tasks, environment=old_tensorflow, timeouts={"drain": "5m"})
    result = cluster.run(strategies.count_in_a_session, success="chief")
    assert steps(result) == [10, 20]
