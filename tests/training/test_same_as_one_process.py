"""Workers compute what Keras computes in one process. One job runs all cases of a program."""

import ast
import functools
import os
import pickle
import re
import subprocess
from typing import NamedTuple

import pytest
from dev_cache import ENVS
from support.cli import ROOT, Treadle
from support.training import NEWEST, NO_METADATA, OLDEST, PROGRAMS, assert_close

KERASES = {
    "keras-3": (NEWEST, {}),
    "tf-2.15": (OLDEST, {}),
    "lowest-keras-3": (str(ENVS / "keras-lowest/bin/python"), {}),
    "tf-keras": (NEWEST, {"TF_USE_LEGACY_KERAS": "1"}),
}
MODULES_OF_CASES = {
    "fit_cases": ["fit_cases", "fit_data_cases", "fit_step_cases"],
    "keras_examples": ["keras_examples", "generative_examples"],
}
TOLERANCES = {"mixed_precision_with_loss_scaling": 5e-3}

COMMON_LAYERS = """
    Dense EinsumDense Embedding
    Conv1D Conv2D Conv3D Conv1DTranspose Conv2DTranspose
    DepthwiseConv1D DepthwiseConv2D SeparableConv1D SeparableConv2D
    AveragePooling1D AveragePooling2D AveragePooling3D MaxPooling1D MaxPooling2D MaxPooling3D
    GlobalAveragePooling1D GlobalAveragePooling2D GlobalMaxPooling1D GlobalMaxPooling2D
    BatchNormalization GroupNormalization LayerNormalization RMSNormalization UnitNormalization
    Dropout GaussianDropout GaussianNoise SpatialDropout1D SpatialDropout2D
    Activation ELU LeakyReLU PReLU ReLU Softmax
    AdditiveAttention Attention GroupedQueryAttention MultiHeadAttention
    Bidirectional GRU LSTM Masking SimpleRNN TimeDistributed
    Cropping2D Flatten Permute RepeatVector Reshape UpSampling1D UpSampling2D ZeroPadding2D
    Add Average Concatenate Dot Maximum Minimum Multiply Subtract
    Normalization Rescaling Resizing
"""
NOT_IN_KERAS_2 = {"GroupedQueryAttention", "RMSNormalization"}
# An embedding's gradient is a list of the table's rows, which all workers' updates need.
MAY_BE_GATHERED = {"Embedding": re.compile("gradient|SGD")}


class Job(NamedTuple):
    program: str
    keras: str
    workers: int
    short_last_batch: bool = False

    def __str__(self):
        return f"{self.keras}-on-{self.workers}" + "-short" * self.short_last_batch

    def param(self, *more):
        marks = [] if self in DAILY else [pytest.mark.full]
        return pytest.param(self, *more, id="-".join([str(self), *more]), marks=marks)


DAILY = [
    Job("fit_cases", "keras-3", 3),
    Job("fit_cases", "tf-2.15", 2),
    Job("keras_examples", "keras-3", 2),
    Job("keras_exports", "keras-3", 2),
]
EXPORT_JOBS = [
    Job("keras_exports", keras, workers, short).param()
    for keras in KERASES
    if keras != "lowest-keras-3"  # the table of layers is written for the newest
    for short in (False, True)
    for workers in (2, 3)
]


def cases_of(program, keras):
    """Read from the source, since an import of TensorFlow would slow every collection."""
    decorators = {"case", "keras_3_case"} if "keras-3" in keras else {"case"}
    return [
        node.name
        for module in MODULES_OF_CASES[program]
        for node in ast.parse((PROGRAMS / f"{module}.py").read_text()).body
        if isinstance(node, ast.FunctionDef)
        and decorators & {ast.unparse(each) for each in node.decorator_list}
    ]


def jobs_and_cases(program, *sizes):
    return [
        Job(program, keras, workers).param(case)
        for keras in KERASES
        for workers in sizes
        for case in cases_of(program, keras)
    ]


def run_plainly(command, variables):
    plain = {**os.environ, **variables, "PYTHONPATH": str(ROOT / "python")}
    subprocess.run(command, env=plain, check=True)


@functools.cache
def load(folder, workers):
    """What one plain process wrote, then what each worker did."""
    names = ["0-0", *(f"{workers}-{rank}" for rank in range(workers))]
    return [pickle.loads((folder / f"{name}.pickle").read_bytes()) for name in names]


@pytest.fixture(scope="module")
def outputs_of(tmp_path_factory):
    started = set()  # a job that failed does not run again for each of its cases

    def outputs_of(job):
        python, variables = KERASES[job.keras]
        short = str(int(job.short_last_batch))
        variables = {**variables, "SHORT_LAST_BATCH": short}
        folder = tmp_path_factory.getbasetemp() / f"{job.program}-{job.keras}-{short}"
        if job not in started:
            started.add(job)
            folder.mkdir(exist_ok=True)
            command = [python, str(PROGRAMS / f"{job.program}.py"), str(folder)]
            cli = Treadle(folder)
            submitted = cli.submit(command, tasks={"worker": job.workers}, vars=variables)
            try:
                if not (folder / "0-0.pickle").exists():
                    run_plainly(command, variables)
                cli("wait", submitted, timeout=550)
            finally:
                cli.end_all()
        return load(folder, job.workers)

    return outputs_of


def assert_same(outputs, case):
    """Workers match each other exactly, and one process to rounding."""
    plain, chief, *others = outcomes = [each["results"][case] for each in outputs]
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    for other in others:
        assert_close(other, chief, 0)
    # Unseeded draws need not be those of one process.
    if not (isinstance(plain, dict) and "only among workers" in plain):
        assert_close(chief, plain, TOLERANCES.get(case, 2e-5))


@pytest.mark.parametrize(("job", "case"), jobs_and_cases("fit_cases", 1, 2, 3))
def test_a_way_to_train_matches_one_process(outputs_of, job, case):
    assert_same(outputs_of(job), case)


@pytest.mark.parametrize(("job", "case"), jobs_and_cases("keras_examples", 2, 3))
def test_an_example_matches_one_process(outputs_of, job, case):
    assert_same(outputs_of(job), case)


@pytest.mark.parametrize("job", EXPORT_JOBS)
def test_all_that_keras_exports_matches_one_process(outputs_of, job):
    outputs = outputs_of(job)
    assert "every_export_is_covered" in outputs[0]["results"]
    failures = {}
    for case in outputs[0]["results"]:  # only that Keras knows what it exports
        try:
            assert_same(outputs, case)
        except (AssertionError, RuntimeError) as error:
            failures[case] = f"{case}: {str(error)[-1500:]}"
    assert not failures, "\n\n".join([f"these fail: {' '.join(failures)}", *failures.values()])


@pytest.mark.parametrize("job", EXPORT_JOBS)
def test_common_layers_are_divided(outputs_of, job):
    names = set(COMMON_LAYERS.split()) - (set() if job.keras == "keras-3" else NOT_IN_KERAS_2)
    faults = set()
    for output in outputs_of(job)[1:]:
        for name in names:
            plans = output["plans"].get(name)
            if not plans or isinstance(plans, Exception):
                faults.add(f"{name} has no plans: {plans}")
                continue
            for gathered, whole_part in plans:
                if allowed := MAY_BE_GATHERED.get(name):
                    gathered = [node for node in gathered if not allowed.search(node)]
                if gathered or not whole_part < 0.2:
                    faults.add(f"{name} gathers for {gathered}, and repeats {whole_part:.0%}")
    assert not faults, "\n".join(sorted(faults))


def test_a_residual_network_trains_on_yarn_to_the_weights_of_one_process(on_yarn):
    case = "a_residual_network"
    modules = ["cases", "example_parts", *MODULES_OF_CASES["keras_examples"]]
    job = on_yarn.submit(
        [NEWEST, "keras_examples.py", str(on_yarn.shared), case],
        files=[str(PROGRAMS / f"{module}.py") for module in modules],
        tasks={"worker": {"instances": 2, "memory": "1500m"}},
        vars=NO_METADATA,
    )
    run_plainly([NEWEST, PROGRAMS / "keras_examples.py", on_yarn.shared, case], {})
    on_yarn.finish(job)
    assert_same(load(on_yarn.shared, 2), case)
