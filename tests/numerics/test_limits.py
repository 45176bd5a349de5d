"""Limits at removable points and at the infinities: as expressions, as the last rung's numbers, and in kernels."""

import math

import numpy as np
import pytest

import opreg
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import var
from opreg.formula.parser import parse
from opreg.formula.simplify import simplify
from opreg.numerics.limits import limit
from opreg.numerics.precision import PRECISIONS
from opreg.numerics.truth import Truth
from tests.numerics.reference import Case

X, W, INF, NAN = var("X"), var("W"), math.inf, math.nan


def parsed(text):
    return simplify([parse(text, ["X", "W"])])[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sin(W * X) / X", 3),
        ("(W**X - 1) / X", math.log(3)),
        ("(1 - cos(W * X)) / X**2", 4.5),
        ("1 / X - W / expm1(W * X)", 1.5),
        ("(tan(X) - sin(X)) / X**3", 0.5),
        ("abs(sin(X)) / abs(X)", 1),
        ("(sqrt(W * W + X) - abs(W)) / X", 1 / 6),
        ("(max(X + W, 0) - max(W, 0)) / X", 1),
        ("7 if X == 0 else X / tanh(X)", 1),
    ],
)
def test_a_limit_at_zero_is_an_expression_of_the_other_inputs(text, expected):
    assert evaluate([limit(parsed(text), X).value], {W: 3.0})[0] == pytest.approx(expected, rel=1e-15)


@pytest.mark.parametrize(
    "text", ["abs(X) / X", "1 / X", "1 / X**2", "sin(1 / X)", "atan(W / X)", "floor(X)", "max(X, 0) / X", "cbrt(X) / X"]
)
def test_where_there_is_no_finite_limit_none_is_given(text):
    assert limit(parsed(text), X) is None


POINTS = [
    ("sin(X) / X", 0, 1),
    ("(X**3 - 8) / (X - 2)", 2, 12),
    ("(0.3 * X - 3) / log(0.1 * X)", 10, 3),
    ("sin(pi * X) / (X - 3)", 3, -math.pi),
    ("sqrt(X * X + X**4) / abs(X)", 0, 1),
    ("cbrt(X**3) / X", 0, 1),
    ("acos(1 - X * X) / abs(X)", 0, math.sqrt(2)),
    ("X * log(X)", 0, 0),
    ("X * sin(1 / X)", 0, 0),
    ("exp(-1 / X**2) / X**3", 0, 0),
    ("abs(X) / X", 0, NAN),
    ("X / X", 0, 1),
    ("X / X", INF, 1),
    ("X * max(X, 0)", -INF, 0),
    ("X * where(X > 0, 1, 0)", -INF, 0),
    ("X * where(abs(X) < 3, 1, 0)", INF, 0),
    ("X * (1 + where(X > 1, 1, -1))", -INF, 0),
    ("X - max(X, 0)", INF, 0),
    ("X * X - X", INF, INF),
    ("sqrt(X * X + X) - X", INF, 0.5),
    ("(1 + 1 / X)**X", INF, math.e),
    ("X**9 * exp(-X)", INF, 0),
    ("X * exp(-1e-200 * X)", INF, 0),
    ("X - log(cosh(X))", INF, math.log(2)),
    ("log(X) / sqrt(X)", INF, 0),
    ("sqrt(X) - log(X)", INF, INF),
    ("X * (pi / 2 - atan(X))", INF, 1),
    ("sin(X) / X", -INF, 0),
    ("X + sin(X)", -INF, -INF),
    ("X * sin(X)", INF, NAN),
    ("cos(2 * pi * X)", INF, NAN),
    ("X - floor(X)", INF, NAN),
    ("floor(X) / X", INF, 1),
    ("cos(X) * X / (1 + X)", INF, NAN),
    ("X * log(X)", -INF, NAN),
]


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize(("text", "x", "expected"), POINTS)
def test_the_last_rung_takes_the_limit(text, x, expected, dtype):
    (found,) = Truth([parsed(text)], (), PRECISIONS[dtype]).at({X: x})
    np.testing.assert_allclose(PRECISIONS[dtype].rounded(found), expected, np.finfo(dtype).eps)


@pytest.mark.parametrize(("text", "x", "expected"), POINTS)
def test_a_kernel_takes_the_limit(text, x, expected):
    np.testing.assert_allclose(Case(text).computed(np.float32([x]), 1)[0], expected, 5e-7)


def test_a_slope_at_a_pole_is_that_from_above():
    assert np.ravel(Case("X * log(X)").computed(np.float32([0]))).tolist() == [0, -INF, INF]
    assert Case("sqrt(tanh(X))").computed(np.float32([-0.0, 0]), 2)[1].tolist() == [INF, INF]
    assert np.ravel(Case("X**X").computed(np.float32([0]), 2)).tolist() == [1, -INF]


@pytest.mark.parametrize("dtype", ["float16", *PRECISIONS])
@pytest.mark.parametrize(
    ("text", "args", "expected"),
    [
        ("tanh(exp(X)) if signbit(X) else sigmoid(X)", {}, [math.tanh(1), 0.5]),
        ("exp(X) * (1 - 2 * signbit(X))", {}, [-1, 1]),
        ("log(1 + exp(X)) - a if signbit(X) else 1 / (1 + exp(-X))", {"a": 0.7}, [math.log(2) - 0.7, 0.5]),
        ("atan(1 / X)", {}, [-math.pi / 2, math.pi / 2]),
        ("sigmoid(1 / X) * erf(X + 1) * atan(exp(X))", {}, [0, math.erf(1) * math.pi / 4]),
        ("exp(X) / sin(X)", {}, [-INF, INF]),
    ],
)
def test_signbit_and_a_division_tell_the_zeros_apart(text, args, expected, dtype):
    (found,) = Case(text, args=tuple(args.items())).computed(np.array([-0.0, 0], dtype), 1)
    np.testing.assert_allclose(found, expected, 4 * np.finfo(dtype).eps, np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("text", "points", "expected"),
    [
        ("(exp(X) - exp(W)) / (X - W)", [[1, 1], [0, 0], [-INF, 2]], [math.e, 1, 0]),
        ("X * W / (X * X + W * W)", [[0, 0], [0, 1], [INF, INF], [INF, 1]], [NAN, 0, NAN, 0]),
        ("X * X * W / (X * X + W * W)", [[0, 0], [INF, 2]], [0, 2]),
        ("tanh(X - W) + X / W", [[INF, INF], [1, INF]], [NAN, -1]),
        ("hypot(X, X * W) / abs(X)", [[0, 0.75]], [1.25]),
        ("W + X * where(X > 0, 1, 0)", [[NAN, 1], [-INF, 1], [2, 1]], [NAN, 1, 3]),
        ("X * W + X", [[INF, -0.5], [INF, -2]], [INF, -INF]),
        ("exp(W) - 1 - W if X != X else X", [[1, 1e-20]], [1]),
        ("exp(X) - 1 - X if X > 0 else W", [[1e-10, NAN], [-1, NAN]], [5e-21, NAN]),
    ],
)
def test_limits_of_two_inputs(text, points, expected):
    np.testing.assert_allclose(Case(text, ("X", "W")).computed(np.float32(points), 1)[0], expected, 5e-7)


@pytest.mark.parametrize("text", ["sqrt(X / W - 1)", "acosh(X / W)", "log(X / W - 1)", "sqrt((X - W) / (X + W))"])
def test_a_value_that_depends_on_the_direction_is_no_limit_though_few_directions_lie_in_the_domain(text):
    assert np.isnan(Case(text, ("X", "W")).computed(np.float32([[0, 0], [np.inf, np.inf]]), 1)[0]).all()


def test_zero_times_a_number_beyond_any_arithmetic_is_zero():
    opreg.define("Tower(X, W)", "exp(exp(X)) * X * W")
    assert opreg.functional.tower(np.float32([6.8e14, 6.8e14]), np.float32([0, -1])).tolist() == [0, -np.inf]


_AT_AN_ARGUMENT = [
    ("abs(a * X) / abs(a)", 0, "abs(X)"),
    ("abs((a - 1) * X) / abs(a - 1)", 1, "abs(X)"),
    ("tanh(abs(a * X)) / abs(a)", 0, "abs(X)"),
    ("max(a * a * X, 0) / (a * a)", 0, "max(X, 0)"),
    ("sign(a * X) * log1p(abs(a * X)) / a", 0, "X"),
    ("sqrt(abs(a * X)) / sqrt(abs(a))", 0, "sqrt(abs(X))"),
    ("cbrt((a - 2) * X) / cbrt(a - 2)", 2, "cbrt(X)"),
    ("X + a * log(a * X * X)", 0, "X"),
    ("(abs(X)**(1 - a) - 1) / (1 - a)", 1, "log(abs(X))"),
    ("(abs(X)**a - X**2) / (a - 2)", 2, "X**2 * log(abs(X))"),
    ("(abs(X)**(1.7 - a) - 1) / (1.7 - a)", 1.7, "log(abs(X))"),
    ("sin((a - 0.375) * X) / (a - 0.375)", 0.375, "X"),
    (
        "((X + 1)**a - 1) / a if X >= 0 else -((1 - X)**(2 - a) - 1) / (2 - a)",
        0,
        "log1p(X) if X >= 0 else X - X * X / 2",
    ),
    (
        "((X + 1)**a - 1) / a if X >= 0 else -((1 - X)**(2 - a) - 1) / (2 - a)",
        2,
        "X + X * X / 2 if X >= 0 else -log1p(-X)",
    ),
    ("(X**(1 - a) - 1) / (1 - a) if X > 2.75 else X", 1, "log(X) if X > 2.75 else X"),
    ("(X**a - a * X + a - 1) / (a * (a - 1)) if X > 0 else X", 1, "X * log(X) - X + 1 if X > 0 else X"),
    ("((abs(X)**a + 1) / 2)**(1 / a)", 0, "sqrt(abs(X))"),
    ("(abs(X)**((a - 1) / a) / 2 + 0.5)**(a / (a - 1))", 1, "sqrt(abs(X))"),
    ("tanh(sqrt(a) * X) / sqrt(a) if X > 2.75 else -X", 0, "X if X > 2.75 else -X"),
    ("abs(log(a) * X) / abs(log(a))", 1, "abs(X)"),
    ("a * tanh(X / a)", INF, "X"),
    ("(1 + X / a)**a", INF, "exp(X)"),
    ("abs(a - 2) / a * ((X**2 / abs(a - 2) + 1)**(a / 2) - 1)", -INF, "-expm1(-X**2 / 2)"),
    ("X / (1 + abs(X)**a)**(1 / a)", INF, "clip(X, -1, 1)"),
]


@pytest.mark.parametrize("is_learned", [False, True])
@pytest.mark.parametrize(("text", "a", "meant"), _AT_AN_ARGUMENT)
def test_at_a_removable_value_of_an_argument_a_formula_is_its_limit(text, a, meant, is_learned):
    x = np.float64([-30, -2, -0.3, 1e-3, 0.5, 3])
    case = Case(text, ("X", "a")) if is_learned else Case(text, args=(("a", float(a)),))
    found = case.computed(np.stack([x, np.full_like(x, a)], 1) if is_learned else x, 2)
    np.testing.assert_allclose(found[:2], Case(meant).truths(x[:, None])[:, :2, 0].T, rtol=1e-13, atol=1e-300)


def test_an_argument_whose_two_sides_differ_gives_no_value():
    assert np.isnan(Case("abs(a * X) / a", args=(("a", 0.0),)).computed(np.float32([-2, 3]), 1)).all()


@pytest.mark.parametrize(
    ("text", "b", "x", "want"),
    [
        ("# if X >= b else -5", 1, 1, 1),
        ("# + (X >= b)", 0, 0, 1),
        ("floor(X / b) * #", 0.5, 2, 8),
        ("# + X**b", 2, -2, 2),
    ],
)
def test_only_the_argument_at_a_removable_value_moves(text, b, x, want):
    case = Case(text.replace("#", "(tanh(sqrt(a) * X) / sqrt(a))"), args=(("a", 0.0), ("b", float(b))))
    assert case.computed(np.float32([x]), 1) == [want]


@pytest.mark.parametrize(
    ("text", "x", "want"),
    [("(1 + exp(X))**(1 / X)", INF, math.e), ("X**(1 / log(X))", 0, math.e), ("exp(-1 / X)**X", 0, 1 / math.e)],
)
def test_a_power_of_zero_that_is_only_a_limit_is_not_taken_for_one(text, x, want):
    assert Case(text).computed(np.float64([x]), 1)[0] == pytest.approx(want, rel=1e-15)


def test_any_number_to_an_argument_of_zero_is_one():
    found = Case("max(X, 0)**a", ("X", "a")).computed(np.float32([[-INF, 0], [-1, 0], [0, 0], [INF, 0]]), 1)
    assert found[0].tolist() == [1] * 4


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("text", "point", "slopes"),
    [
        ("-a * log(X) - (1 - a) * log(1 - X)", (0, 0), (1, INF)),
        ("-a * log(X) - (1 - a) * log(1 - X)", (1, 1), (-1, -INF)),
        ("X - a * log(X)", (0, 0), (1, INF)),
        ("-(1 - X)**a * log(X)", (1, 2), (0, 0)),
        ("cos(acos(X) + a)", (1, 0), (1, 0)),
        ("X + a * sqrt(1 - X)", (1, 0), (1, 0)),
        ("X**a / (1 + X**a)", (0, 2.0**-10), (INF, 0)),
        ("(X**a - 1) / a", (0, 2.0**-10), (INF, 2**20)),
    ],
)
def test_slopes_at_the_end_of_a_domain(text, point, slopes, dtype):
    _, *found = Case(text, ("X", "a")).computed(np.array([point], dtype), 2)
    assert np.ravel(found).tolist() == list(slopes)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("a", [0.01, 1e-3, 1e-9, 1e-30])
@pytest.mark.parametrize(
    ("text", "x", "want"),
    [("X**a * log(X)", 0, 0), ("exp(a * log(X)) * log(X)", 0, 0), ("X / (1 + abs(X)**a)**(1 / a)", INF, 1)],
)
def test_a_small_power_is_followed_to_its_limit(text, x, want, a, dtype):
    assert Case(text, args=(("a", a),)).computed(np.array([x], dtype), 1)[0] == pytest.approx(want, 1e-15, 0)


@pytest.mark.parametrize("text", ["sin(a * X)**2 / a", "a * log(a / X)"])
def test_a_limit_that_reads_no_input_passes_its_nan_on(text):
    (found,) = Case(text, ("X", "a")).computed(np.float32([[np.nan, 0], [2, 0]]), 1)
    np.testing.assert_array_equal(found, [np.nan, 0])


@pytest.mark.parametrize(
    ("text", "want"),
    [("a * log(a * X) + X", 2), ("log(a * X) - log(a)", np.log(2)), ("a * exp(-log(a / X))", 2), ("X / log(a)", 0)],
)
def test_a_logarithm_grows_more_slowly_than_any_power(text, want):
    np.testing.assert_allclose(Case(text, ("X", "a")).computed(np.float64([[2, 0]]), 1)[0], want, 1e-15)


@pytest.mark.parametrize("is_learned", [False, True])
@pytest.mark.parametrize("text", ["X / (1 + relu(X) / a)", "X / (1 + (X / a if X > 0 else 0))"])
def test_a_pole_in_one_branch_leaves_the_other_alone(text, is_learned):
    case = Case(text, ("X", "a")) if is_learned else Case(text, args=(("a", 0.0),))
    found = case.computed(np.float32([[-3, 0], [2, 0]] if is_learned else [-3, 2]), 2)
    assert np.array(found[:2]).tolist() == [[-3, 0], [1, 0]]


def test_leaving_a_domain_is_no_limit():
    Case("log(a + min(max(X, 0), b)**2)", ("X", "a", "b")).assert_right(np.float32([[23.5, 12.75, 0], [-2, 3, 0]]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("text", "value", "slope"),
    [
        ("max(X, 0.1 * X + tanh(X))", np.inf, 1),
        ("max(X, 0.5 * relu(X))", np.inf, 1),
        ("min(abs(X), 2 * X)", np.inf, 1),
        ("where(X / 2 < abs(X), 1, 2)", 1, 0),
        ("where(min(X / 2, X) < X + 1, 1, 2)", 1, 0),
    ],
)
def test_two_sides_that_are_both_infinite_compare_by_their_rates(text, value, slope, dtype):
    assert np.ravel(Case(text).computed(np.array([np.inf], dtype), 2)).tolist() == [value, slope]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("weight", [0.3, 3])
def test_a_multiple_of_a_mask_is_a_mask(weight, dtype):
    points = np.array([[-np.inf, weight], [-1e30, weight], [np.inf, weight]], dtype)
    assert Case("where(W * X > -inf, 1, 0)", ("X", "W")).computed(points, 1)[0].tolist() == [0, 1, 1]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_choice_at_a_threshold_that_is_a_limit_can_be_compared_again(dtype):
    case = Case("t = X if X > log(W) / (W - 1) else 0; 1 if t > 0.5 else 2", ("X", "W"))
    assert case.computed(np.array([[x, 1] for x in (0, 0.75, 2, 3)], dtype), 1)[0].tolist() == [2, 2, 1, 1]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "text", ["(X > 0) * log(X) + W", "(W > 0) * log(X)", "(X > 0) / sqrt(W)", "(X * X + W * W > 0) / hypot(X, W)"]
)
def test_a_mask_that_is_zero_at_a_pole_gives_zero(text, dtype):
    assert Case(text, ("X", "W")).computed(np.zeros((1, 2), dtype), 1)[0].tolist() == [0]


def _value_and_slope_at_a_half(text, w, dtype):
    return np.ravel(Case(text, ("X", "W")).computed(np.array([[0.5, w]], dtype))[:2]).tolist()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("text", "w", "value", "slope"),
    [
        ("(W > 0) * abs(log(X) - log(W))", 0, 0, 0),
        ("d = (W != 0) * (log(X) - log(W)); d * d", 0, 0, 0),
        ("(W > 0) * X * log(W) + X * X", 0, 0.25, 1),
        ("(W > 0) * X * sin(W) / W", 0, 0, 0),
        ("(W > 0) * (W < 1) * X * log(W / (1 - W))", 1, 0, 0),
        ("(W > 0) * relu(log(X) - log(W)) + abs(X * W) / abs(W)", 0, 0.5, 1),
        ("abs(W * log(W) - X)", 0, 0.5, 1),
        ("abs(relu((1 - W) * log((1 - W) / X)) - X)", 1, 0.5, 1),
        ("relu(X - (W > 0) * log(W))", 0, 0.5, 1),
        ("X * sigmoid(X / W)", 0.0, 0.5, 1),
        ("X * tanh(X / W)", -0.0, -0.5, -1),
        ("X * tanh(X / -W)", 0.0, -0.5, -1),
        ("W * softplus(X / W)", 0.0, 0.5, 1),
    ],
)
def test_where_another_input_is_at_a_pole_the_slope_is_that_of_the_value_there(text, w, value, slope, dtype):
    assert _value_and_slope_at_a_half(text, w, dtype) == pytest.approx([value, slope])


_DIVERGENCE = "(W * log(W / X) + (1 - W) * log((1 - W) / (1 - X)))"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("text", "w", "value", "slope"),
    [
        ("(W > 0) * (W * log(W / X) - W + X)", 0, 0, 0),
        (f"where(W > 0, 1, 3) * {_DIVERGENCE}", 0, 3 * np.log(2), 6),
        (f"where(W >= 1, 1, 3) * {_DIVERGENCE}", 1, np.log(2), -2),
        ("sign(W) * X + W * log(W)", 0, 0, 0),
        ("ceil(W) * X + W * log(W)", 0, 0, 0),
        ("floor(W) * X + sin(W) / W", 0, 1, 0),
        ("(W > 0) * (tanh(sqrt(W) * X) / sqrt(W)) + (W == 0) * X", 0, 0.5, 1),
        ("(abs(W) > 0) * sin(W * X) / W + (W == 0) * X", 0, 0.5, 1),
        ("(W > 0) * sin(W * X) / W + (W < 0) * sin(W * X) / W + (W == 0) * X", 0, 0.5, 1),
        ("exp(X + (W > 0) * log(W))", 0, np.exp(0.5), np.exp(0.5)),
        ("max((W > 0) * log(W), -100) * X", 0, 0, 0),
        ("relu(sin(X * W) / W) + (W < 1)", 0, 1.5, 1),
        ("(X if sin(W) / W > 0.5 else -X) * sin(W) / W", 0, 0.5, 1),
        ("(X if W * log(W) > -1 else -X) + W * log(W)", 0, 0.5, 1),
        ("sign(W) * log1p(abs(W) * X) / W", 0, 0.5, 1),
        ("where(W >= 0, 1, -1) * log1p(abs(W) * X) / W", 0, 0.5, 1),
    ],
)
def test_a_limit_leaves_the_conditions_as_they_are_at_the_point(text, w, value, slope, dtype):
    assert _value_and_slope_at_a_half(text, w, dtype) == pytest.approx([value, slope])


@pytest.mark.parametrize("text", ["X * sigmoid(X / t)", "t * softplus(X / t)"])
def test_a_temperature_of_zero_gives_a_rectifier(text):
    values, slopes = Case(text, args=(("t", 0.0),)).computed(np.float32([-2, 0, 0.5, 2]), 2)
    assert (values.tolist(), slopes.tolist()) == ([0, 0, 0.5, 2], [0, 0, 1, 1])


def test_a_smooth_part_without_width_is_no_pole():
    case = Case("where(abs(X) <= a, 0.5 * X * X / a, abs(X) - 0.5 * a)", args=(("a", 0.0),))
    assert case.computed(np.float32([-2, 0, 1]), 1)[0].tolist() == [2, 0, 1]


def test_a_sign_that_is_spelt_as_a_choice_leaves_no_pole_in_the_slope():
    found = Case("where(X >= 0, 1, -1) * log1p(abs(X)) / X").computed(np.zeros(1, "f"), 2)
    assert np.ravel(found).tolist() == [1, 0]


def test_a_guarded_pole_is_flat():
    assert np.ravel(Case("where(abs(X) > 0, 1 / X**2, 0)").computed(np.zeros(1, "f"))).tolist() == [0, 0, 0]
