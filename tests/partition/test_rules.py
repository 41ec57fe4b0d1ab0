"""Each rule gives what TensorFlow's own op does, and so does the lack of it."""

import re

import numpy as np
import pytest
from support.cli import ROOT

SHARES = (2, 3, 2), (1, 0, 6)
SHAPES = {"known rows": [7, 4, 6], "any rows": [None, 4, 6]}
ARGUMENTS = list(np.random.default_rng(0).normal(size=(2, 7, 4, 6)).astype("float32"))


def ops_with_rules():
    table = (ROOT / "src/partition/rules.cc").read_text()
    rows = re.findall(r'^    \{((?:"[^"]+"\s*)+),', table, re.MULTILINE)
    return {op for row in rows for op in re.findall(r"\w+", row)}


def ops_in(traced):
    definition = traced.graph.as_graph_def()
    inner = [node for function in definition.library.function for node in function.node_def]
    return {
        re.sub("^Stateless(?=While|If|Case)", "", node.op) for node in [*definition.node, *inner]
    }


def faults_of(samples, check):
    faults = []
    for name, sample in samples.items():
        try:
            check(name, sample)
        except Exception as error:
            faults.append(f"{name}: {str(error)[-600:]}")
    return "\n\n".join(faults)


@pytest.fixture(scope="module")
def samples(dividing):
    from partition import op_samples

    named = {op for name in [*op_samples.DIVIDED, *op_samples.GATHERING] for op in name.split()}
    plain = {op: op_samples.elementwise(op) for op in sorted(ops_with_rules() - named)}
    return {**plain, **op_samples.DIVIDED}, op_samples.GATHERING


def divide(dividing, sample, shape, **options):
    return dividing.Divided(sample, [dividing.tf.TensorSpec(shape)] * 2, [0, 0], **options)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_each_rule_gives_what_the_op_does(dividing, samples, shape):
    divided_samples, gathering_samples = samples
    met = set()

    def check(name, sample):
        divided = divide(dividing, sample, shape)
        met.update(ops := ops_in(divided.traced))
        assert set(name.split()) & ops_with_rules() <= ops
        divided.assert_same(ARGUMENTS, *SHARES)
        repeated = divided.plan.repeated_work
        assert name in gathering_samples or not repeated, repeated

    assert not (faults := faults_of({**divided_samples, **gathering_samples}, check)), faults
    assert ops_with_rules() <= met


def test_the_result_is_right_with_any_rule_removed(dividing, samples):
    removed = set()

    def check(name, sample):
        traced = divide(dividing, sample, SHAPES["any rows"]).traced
        named = set(name.split()) & ops_with_rules()
        for op in sorted(named or ops_in(traced) & ops_with_rules() - removed):
            removed.add(op)
            without = divide(dividing, sample, SHAPES["any rows"], without_rules=[op])
            without.assert_same(ARGUMENTS, SHARES[0])

    assert not (faults := faults_of({**samples[0], **samples[1]}, check)), faults
    assert ops_with_rules() <= removed
