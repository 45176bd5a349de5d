import math

import mpmath
import numpy as np
import pytest

import opreg
from opreg.conformance.accuracy import audit
from opreg.conformance.sweep import Subject, sweep
from opreg.conformance.truth import Oracle, Quantity, quantities
from opreg.formula.nodes import var
from opreg.formula.parser import parse
from opreg.registry import registry
from tests.support import cli

X = var("X")
IN_MPMATH = "exp expm1 log log1p tanh erf erfc sin cos tan atan sinh cosh asinh sqrt"


def truths(text, x):
    found = Oracle([parse(text, ["X"])], [X], quantities(1, [0])).reviewed((x,), 0)
    return [found.get(key) for key in quantities(1, [0])]


def misses(schema):
    return [str(each) for each in audit(schema, types=["float32"]) if not each.holds]


@pytest.mark.parametrize(
    ("text", "f"),
    [
        *((f"{name}(X * X)", lambda x, name=name: getattr(mpmath, name)(x * x)) for name in IN_MPMATH.split()),
        ("softplus(X) / sigmoid(X)", lambda x: mpmath.log(1 + mpmath.exp(x)) * (1 + mpmath.exp(-x))),
        (
            "ndtr(X) * log2(X) - X**X + hypot(X, pi)",
            lambda x: mpmath.ncdf(x) * mpmath.log(x, 2) - x**x + mpmath.hypot(x, mpmath.pi),
        ),
    ],
)
def test_true_values_and_units_against_numerical_differentiation(text, f):
    with mpmath.workdps(40):
        g = [float(each) for each in mpmath.diffs(f, mpmath.mpf(0.75), 4)]
    for k, truth in enumerate(truths(text, 0.75)):
        scale = abs(g[k]) + 0.75 * abs(g[k + 1]) + 0.75**2 * abs(g[k + 2])
        assert (float(truth.value), float(truth.scale)) == pytest.approx((g[k], scale), rel=1e-13)


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("sin(X) / X", 0, [1, 0, -1 / 3]),
        ("sin(X) / X", math.inf, [0, 0, 0]),
        ("X * cos(X)", math.inf, [None, None, None]),
        ("X * (atan(X) / pi + 1 / 2)", -math.inf, [-1 / math.pi, 0, 0]),
        ("X * exp(-exp(-X))", -math.inf, [0, 0, 0]),
        ("log(X)", math.inf, [math.inf, 0, 0]),
        ("log(X)", -1, [None, None, None]),
        ("1 / X", 0, [None, -math.inf, None]),
        ("max(X, 0)", 0, [0, None, 0]),
        ("0.5 * min(abs(X), 1)**2 + max(abs(X) - 1, 0)", 1, [0.5, 1, None]),
        ("X * stop_gradient(X)", 3, [9, 3, 0]),
    ],
)
def test_limits_kinks_and_domains(text, x, expected):
    assert [truth and float(truth.value) for truth in truths(text, x)] == pytest.approx(expected, abs=1e-30)


def test_mixed_derivatives():
    oracle = Oracle([parse("A**2 * B**3", ["A", "B"])], [var("A"), var("B")], quantities(1, [0, 1]))
    assert oracle.at((5.0, 2.0))[Quantity(0, (0, 1))].value == 2 * 5 * 3 * 4


def test_an_oracle_that_runs_out_of_bits_knows_it():
    assert truths("(1 + exp(-X) - 1) * exp(X)", 1e4)[0].doubt > 1


def test_a_fault_in_a_narrow_range_is_found():
    def compute(columns):
        (x,) = columns
        return {Quantity(0): np.where((x > 3.01) & (x < 3.02), x * (1 + 32 * np.finfo(x.dtype).eps), x)}

    subject = Subject([X], [X], ["Y"], [Quantity(0)], ["float16", "float32", "float64"], compute)
    for result in sweep(subject, ["float16", "float32"]):
        assert not result.holds and 3.01 < result.at["X"] < 3.02 and result.units == pytest.approx(32, abs=1)


@pytest.mark.parametrize("schema", [s for s in registry.pointwise() if s.family == "activation"], ids=lambda s: s.name)
def test_built_in_activations_hold(schema):
    assert misses(schema) == []


def test_a_formula_that_cannot_be_made_right_fails_and_the_command_says_where(load):
    load("Fast: {doc: A, inputs: {X: In}, outputs: {Y: Out}, dtypes: float32, formula: sin(exp(X))}")
    done = cli("check", "Fast")
    assert done.exit_code == 1 and "accuracy failed" in done.stdout and "float32: dY/dX is inf at X=88." in done.stdout


def test_as_written_is_told_and_does_not_fail(load):
    load("Old: {doc: A, inputs: {X: In}, outputs: {Y: Out}, dtypes: float32, formula: as_written(exp(X) - 1)}")
    done = cli("check", "Old")
    assert done.exit_code == 0 and "accuracy warned" in done.stdout and "float32: Y is 0 at X=" in done.stdout


def test_several_inputs_are_swept_in_turn():
    (miss, *_) = misses(opreg.define("Gate(A, B)", "A * as_written(1 - cos(B))"))
    assert miss.startswith("float32: Y is") and abs(float(miss.split("B=")[1].split(",")[0])) < 1e-3


def test_learned_inputs_are_swept_and_differentiated(load):
    opreg.define("Bent", "X + as_written(exp(a) - 1) * X * X", a=1.0)
    assert misses(registry.schema("Bent_learning_a"))
    (scaled,) = load(
        "Scaled: {doc: A, inputs: {X: In, W: {doc: B, scalar: true}}, outputs: {Y: Out}, formula: W * X**2}"
    )
    results = audit(scaled, types=["float16"])
    assert [each.holds for each in results] == [True] * 3 and 0 < results[1].units < 2
