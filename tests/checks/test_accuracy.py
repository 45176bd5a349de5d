import math
from dataclasses import replace
from itertools import zip_longest

import mpmath
import numpy as np
import pytest

import opreg
from opreg.checks.accuracy import audit, audit_learned
from opreg.checks.sweep import Subject, sweep
from opreg.checks.truth import Oracle, Quantity, quantities
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import node, select, var
from opreg.formula.parser import parse
from opreg.ops.formulas import lowering
from opreg.registry import registry
from tests.support import cli

X = var("X")
IN_MPMATH = "exp expm1 log log1p tanh erf erfc sin cos tan atan sinh cosh asinh sqrt asin acos cbrt"


def truths(text, x):
    found = Oracle([parse(text, ["X"])], [X], quantities(1, [0])).at((x,))
    return [found.get(key) for key in quantities(1, [0])]


def misses(schema):
    return [str(each) for each in audit(schema, types=["float32"]) if not each.holds]


@pytest.mark.parametrize(
    ("text", "f"),
    [
        *((f"{name}(X * X)", lambda x, name=name: getattr(mpmath, name)(x * x)) for name in IN_MPMATH.split()),
        ("acosh(2 * X) * cbrt(-X)", lambda x: -mpmath.acosh(2 * x) * mpmath.cbrt(x)),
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
        assert (truth.value, truth.unit * 2**53) == pytest.approx((g[k], scale), rel=1e-13)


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
        ("log(X)", 0, [-math.inf, math.inf, -math.inf]),
        ("max(X, 0)", 0, [0, None, 0]),
        ("0.5 * min(abs(X), 1)**2 + max(abs(X) - 1, 0)", 1, [0.5, 1, None]),
        ("1 if X == 0 else sin(X) / X", 0, [1, 0, -1 / 3]),
        ("floor(10 * X) + X", 0.5, [5.5, 1, 0]),
        ("max(0.1 * X, 0.3)", 3, [0.3, None, 0]),
        ("(1 + exp(-X) - 1) * exp(X)", 1e3, [1, 0, 0]),
        ("X * tanh(exp(X))", 1e30, [1e30, 1, 0]),
        ("X * stop_gradient(X)", 3, [9, 3, 0]),
    ],
)
def test_limits_kinks_and_domains(text, x, expected):
    assert [truth and truth.value for truth in truths(text, x)] == pytest.approx(expected, abs=1e-30)


def test_mixed_derivatives():
    oracle = Oracle([parse("A**2 * B**3", ["A", "B"])], [var("A"), var("B")], quantities(1, [0, 1]))
    assert oracle.at((5.0, 2.0))[Quantity(0, (0, 1))].value == 2 * 5 * 3 * 4


def test_a_slope_is_not_expected_where_only_one_line_through_a_kink_is_smooth():
    found = Oracle([parse("abs(A * B)", ["A", "B"])], [var("A"), var("B")], quantities(1, [0, 1])).at((0.0, 0.0))
    assert found[Quantity(0, (0,))].value == 0 and Quantity(0, (0, 1)) not in found


def test_a_wrong_rule_for_a_slope_is_caught(monkeypatch):
    monkeypatch.setitem(FUNCTIONS, "atan", replace(FUNCTIONS["atan"], divisor=lambda x, y: 1 + 1.0001 * x * x))
    found = audit(opreg.define("Slipped", "atan(1.625 * X)"), types=["float32"])
    assert [each.holds for each in found] == [True, False, False]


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


@pytest.fixture
def plant(monkeypatch):
    """Changes the forms that kernels are made from. The check of kernels cannot tell: NumPy computes the same forms."""
    right = lowering.checked_form

    def planted(change):
        def wrong(values, setting):
            forms, assumptions = right(values, setting)
            return [change(form, setting, by) for form, by in zip_longest(forms, setting.slopes_by)], assumptions

        monkeypatch.setattr(lowering, "checked_form", wrong)

    return planted


@pytest.mark.parametrize(
    ("dtype", "roundings", "status", "words"),
    [
        ("float32", 40, "inexact", "a slight error"),
        ("float32", 4000, "FAILED", "a gross error"),
        ("bfloat16", 40 * 2**16, "FAILED", "a gross error"),
    ],
)
def test_a_gross_error_fails_and_a_slight_one_is_told(load, plant, dtype, roundings, status, words):
    plant(lambda form, _, by: form if by else select(X > 50, form * (1 + roundings * 2.0**-24), form))
    load(f"Off: {{doc: A, inputs: {{X: In}}, outputs: {{Y: Out}}, dtypes: {dtype}, formula: 0.5 * X}}")
    verdict, done = opreg.check("Off"), cli("check", "Off")
    assert (verdict.status, bool(verdict), done.exit_code) == (status, status == "inexact", status == "FAILED")
    assert done.stdout.split()[:2] == ["Off", status] and f"{dtype}: Y is" in done.stdout and words in done.stdout
    assert done.stdout.splitlines()[-1].startswith("0 passed, 1 inexact" if verdict else "0 passed, 1 failed")


SRELU, TL, AL = "tr + ar*(X-tr) if X >= tr else (X if X > tl else tl + al*(X-tl))", var("tl"), var("al")


def srelu():
    return opreg.define("SRelu", SRELU, tr=1.0, ar=0.5, tl=-1.0, al=0.1)


def test_an_operator_with_arguments_passes_with_them_learned():
    verdict = opreg.check(srelu())
    assert verdict.status == "ok" and verdict.findings[-1].note.endswith("with tr, ar, tl, al learned"), verdict


def test_a_wrong_branch_under_learned_arguments_fails(plant):
    def taking_tl_for_positive(form, setting, by):
        is_learned = TL not in setting.arguments and not by
        return select((X > TL) & (X < 0), TL + AL * (X - TL), form) if is_learned else form

    plant(taking_tl_for_positive)
    (failure,) = opreg.check(srelu()).failures
    assert failure.check == "accuracy" and "a gross error" in failure.note
    assert {line.split(", float")[0] for line in failure.note.splitlines()} == {
        "with tr, ar, tl, al learned",
        "with tr, ar, tl, al as arrays",
    }


@pytest.mark.parametrize("where", [AL < 0, node("eq", AL, 0), node("eq", TL, 0) & node("eq", AL, 0)], ids=repr)
@pytest.mark.parametrize("quantity", ["Y", "dY/dal"])
def test_learned_arguments_take_both_signs_and_zero_and_their_gradients_count(plant, where, quantity):
    plant(lambda form, setting, by: select(where, form + 1, form) if by is {"dY/dal": AL}.get(quantity) else form)
    found = audit_learned(srelu(), ["tr", "ar", "tl", "al"], ["float32"])
    assert [each.quantity for each in found if each.is_gross] == [quantity]


def test_array_arguments_keep_to_their_checks():
    assert "with z learned" in opreg.check("ClippedRelu").findings[-1].note


def test_an_infinite_learned_rate_gives_the_limit():
    x = np.float32([0.5, -0.5])
    assert opreg.functional.swish(x, alpha=np.float32([np.inf, np.inf])).tolist() == [0.5, 0]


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
