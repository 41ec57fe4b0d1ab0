"""An Estimator with its specs, and each task's part in running it."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from treadle._task.task_exit import SetupError
from treadle._tensorflow import estimator_defaults


class Experiment(NamedTuple):
    """What a function returns to have Treadle train and evaluate a tf.estimator.Estimator."""

    estimator: Any
    train_spec: Any
    eval_spec: Any

    @property
    def config(self) -> Any:
        """The estimator's RunConfig."""
        return self.estimator.config

    def __call__(self) -> Any:
        """Runs TensorFlow's own train_and_evaluate in this process."""
        import tensorflow as tf

        return tf.estimator.train_and_evaluate(*self)


def run(experiment: Experiment, *, job_has_evaluator: bool) -> None:
    """Plays the part of the running task."""
    estimator_defaults.require_chief()
    config = experiment.config
    role = os.environ.get("TREADLE_ROLE", config.task_type)
    if role == "evaluator":
        _evaluate(experiment)
    elif config.num_worker_replicas > 1 and not (config.num_ps_replicas or config.train_distribute):
        raise SetupError(
            "the workers of this Experiment could share no variables with its chief",
            "add a ps task, set train_distribute in the RunConfig, or leave the workers out",
        )
    else:
        _train(experiment)
        # With a `master`, TensorFlow has evaluated already.
        if role == "chief" and config.task_type != "master" and not job_has_evaluator:
            _evaluate(experiment)


def _train(experiment: Experiment) -> None:
    import tensorflow as tf

    from treadle.distributed._sessions.hooks import ReportHook, StopWithTraining, WaitForChief

    config = experiment.config
    hooks = [*experiment.train_spec.hooks, ReportHook()]
    if config.task_type == "worker" and not config.train_distribute:
        hooks += [WaitForChief(config.master, config.session_config), StopWithTraining()]
    train_spec = experiment.train_spec._replace(hooks=tuple(hooks))
    # train_and_evaluate insists on an EvalSpec, which only a `master` uses.
    eval_spec = experiment.eval_spec or tf.estimator.EvalSpec(train_spec.input_fn, steps=1)
    tf.estimator.train_and_evaluate(experiment.estimator, train_spec, eval_spec)


def _evaluate(experiment: Experiment) -> None:
    from treadle.distributed import evaluate_continuously
    from treadle.distributed._core.time_limit import is_all_reduce

    if experiment.eval_spec is None:
        return
    # One task evaluates, so it must not call on the cluster. TensorFlow's own evaluator sees to
    # that in the same way.
    experiment.config._distribute_coordinator_mode = None
    if is_all_reduce(experiment.config.eval_distribute):
        experiment.estimator._eval_distribution = None
    evaluate_continuously(experiment.estimator, experiment.eval_spec)
