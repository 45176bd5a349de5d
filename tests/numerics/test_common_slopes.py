"""Slopes at ties, against those on both sides."""

import math

import numpy as np
import pytest

import opreg
from opreg import core, workspace
from opreg.formula.derivative import derivative
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import node, var
from tests.numerics.reference import Case

TWO = ("X", "W")
YEO_JOHNSON = """
above = ((X + 1)**W - 1) / W if W != 0 else log1p(X)
below = ((1 - X)**(2 - W) - 1) / (2 - W) if W != 2 else log1p(-X)
above if X >= 0 else -below
"""


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("case", "point", "slopes"),
    [
        (Case("sign(X - 1) * log1p(abs(X - 1))"), [1], [1]),
        (Case("sign(2 * X - 4) * abs(2 - X)"), [2], [1, 0]),
        (Case("sign(X - a) * log1p(abs(X - a))", args=(("a", 0.25),)), [0.25], [1]),
        (Case("sign(X - a) * log1p(abs(X - a))", args=(("a", 0.0),)), [0], [1]),
        (Case("sign(X - W) * log1p(abs(X - W))", TWO), [3, 3], [1, -1]),
        (Case("sign(X * W - 1) * abs(X * W - 1)", TWO), [4, 0.25], [0.25, 4]),
        (Case("where(X == W, exp(X), (exp(X) - exp(W)) / (X - W))", TWO), [1, 1], [math.e / 2] * 2),
        (Case("where(X == W, X, (X - W) / (log(X) - log(W)))", TWO), [2, 2], [0.5, 0.5]),
        (Case("where(X - 1 == 0, 1, log(X) / (X - 1))"), [1], [-0.5, 2 / 3]),
        (Case("relu(X**2 - 1) - relu(1 - X**2)"), [1], [2, 2]),
        (Case("max(X, X**3) + min(X, X**3)"), [1], [4, 6]),
        (Case("abs(log(X))**2"), [1], [0, 2]),
        (Case("X / (1 - exp(-X)) if abs(X) > 0 else 1"), [0], [0.5, 1 / 6]),
        (Case("expm1(X) / X if X * X > 0 else 1"), [0], [0.5, 1 / 3]),
        (Case("1 if abs(X - 1) <= 0 else log(X) / (X - 1)"), [1], [-0.5, 2 / 3]),
        (Case("X if W == 0 else (exp(W * X) - 1) / W", TWO), [3, 0], [1, 4.5]),
        (Case("X / (1 - exp(-X / W)) if X != 0 else W", TWO), [0, 3], [0.5, 1]),
        (Case("(X**W - 1) / W if W != 0 else log(X)", TWO), [2, 0], [0.5, math.log(2) ** 2 / 2]),
        (Case("((X + 1)**W - 1) / W if W != 0 else log1p(X)", TWO), [2, 0], [1 / 3, math.log(3) ** 2 / 2]),
        (Case("(X**(1 - W) - 1) / (1 - W) if W != 1 else log(X)", TWO), [2, 1], [0.5, -(math.log(2) ** 2) / 2]),
        (Case("X / W if X != 0 else 0", TWO), [0, 2], [0.5, 0]),
        (Case("X / W if X != 0 else 0", TWO), [0, 0], [0, 0]),
        (Case("X * W if abs(X) > 0 else 0", TWO), [0, 2], [2, 0]),
        (Case("X if abs(X) > 0 else 0"), [0], [1]),
        (Case("(X + W) / 2 if X != W else X", TWO), [1, 1], [0.5, 0.5]),
        (Case("X if X == W else W", TWO), [1, 1], [0, 1]),
        (Case("X * exp(W) if X != 0 else 0", TWO), [0, math.inf], [0, 0]),
        (Case("X * W * W if X != 0 else 0", TWO), [0, math.nan], [0, 0]),
        # The limit for other values of W does not hold at 0.
        (Case("0 if X == 0 and W == 0 else 2 * X * W / (X + W)", TWO), [0, 0], [0, 0]),
        (Case("0 if X == 0 and W == 0 else X * W / hypot(X, W)", TWO), [0, 0], [0, 0]),
        (Case("0 if X == 0 else X * W / (X + W)", TWO), [0, 0], [0, 0]),
        (Case("0 if X == 0 else X * W / (X + W)", TWO), [0, 2], [1, 0]),
        (Case("X**3 / (X * X + W * W) if X != 0 else 0", TWO), [0, 0], [1, 0]),
        (Case("0 if X == 0 else X * log(W)", TWO), [0, 0], [0, 0]),
        (Case("0 if X == 0 else X * log(W)", TWO), [0, 2], [math.log(2), 0]),
        # The other input is where a series for its usual values fails.
        (Case(YEO_JOHNSON, TWO), [1, 0], [0.5, math.log(2) ** 2 / 2]),
        (Case(YEO_JOHNSON, TWO), [-1, 2], [0.5, math.log(2) ** 2 / 2]),
        (Case("sign(X) * abs(X)**W", TWO), [0, 1], [1, 0]),
        (Case("sign(X) * abs(X)**W", TWO), [0, 2], [0, 0]),
        (Case("sign(X) * log1p(W * abs(X)) / log1p(W)", TWO), [0, 0], [1, 0]),
        (Case("sign(X) * ((abs(X) + 1)**a - 1) / a", args=(("a", 0.0),)), [0], [1]),
        (Case("sign(X) * min(abs(X), W)", TWO), [0, math.inf], [1, 0]),
        # The arguments have settled which way the kinks face.
        (Case("abs(expm1(a * X)) / abs(X)", args=(("a", -1.7),)), [0], [-(1.7**2) / 2, 1.7**3 / 3]),
        (Case("tanh(abs(a * X)) / abs(X)", args=(("a", -2.0),)), [0], [0, -16 / 3]),
        (Case("abs(expm1((a - 3) * X)) / abs(X)", args=(("a", 5.0),)), [0], [2, 8 / 3]),
        (Case("abs(expm1(a * b * X)) / abs(X)", args=(("a", -3.0), ("b", 0.5))), [0], [-9 / 8, 9 / 8]),
        # A patch also guards against whatever the other input may be.
        (Case("W + X * sqrt(W) if X != 0 else W", TWO), [0, -1], [0, 1]),
        (Case("W + X * W**-2 if X != 0 else W", TWO), [0, 0], [0, 1]),
        (Case("(X**W - 1) / W if W != 0 else log(X)", TWO), [0, 0], [math.inf]),
        (Case("(exp(W * X) - 1) / W if W != 0 else X", TWO), [math.inf, 0], [1]),
        (Case("sin(W * X) / X if X != 0 else W", TWO), [0, math.inf], [0, 1]),
        # These have no finite slope on either side.
        (Case("X * log(X) if X != 0 else 0"), [0], [0]),
        (Case("X * X * sin(1 / X) if X != 0 else 0"), [0], [0]),
        (Case("(X**3 - 1) / (X * X - 1) if X * X != 1 else 1.5"), [-1], [0]),
        # These ties hold all along a stretch, where the branch that is taken counts.
        (Case("where(relu(X) == 0, X, 2 * X)"), [-1], [1]),
        (Case("where(X * W == 0, X, 2 * X)", TWO), [3, 0], [1]),
        (Case("where(max(X, W) == X, X, 2 * X)", TWO), [3, 1], [1]),
        # These are kinks.
        (Case("abs(X - 1)"), [1], [0]),
        (Case("X if X**2 < 4 else 2"), [2], [0]),
    ],
    ids=lambda each: getattr(each, "text", ""),
)
def test_a_slope_is_the_one_that_both_sides_have(case, point, slopes, dtype):
    found = case.computed(np.array([point], dtype))[1:]
    np.testing.assert_allclose(np.ravel(found)[: len(slopes)], slopes, 32 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("text", "point"),
    [
        ("(X**W - X) / (W - 1) if W != 1 else X * log(X)", [2, 1]),
        ("(exp(W * log(X)) - X) / (W - 1) if W > 1 or W < 1 else X * log(X)", [2, 1]),
        ("(X**W - W * X + W - 1) / (W * (W - 1)) if W != 1 else X * log(X) - X + 1", [2, 1]),
        ("(X**W - X**V) / (W - V) if W != V else X**W * log(X)", [3, 0.5, 0.5]),
        ("(X**V - W**V) / (X - W) if X != W else V * X**(V - 1)", [2, 2, 1.5]),
        ("(sin(W * atan(X)) - X / sqrt(1 + X * X)) / (W - 1) if W != 1 else atan(X) / sqrt(1 + X * X)", [3, 1]),
        ("(X - W) / (log(X) - log(W)) if log(X) != log(W) else X", [2, 2]),
        ("log(X / W) / (X - W) if X / W != 1 else 1 / W", [2, 2]),
        ("(X**3 - 1) / (X * X - 1) if X * X != 1 else 1.5", [1]),
        ("(atan(X) - pi / 4) / (X - 1) if X != 1 else 0.5", [1]),
        ("cos(pi * X) / (1 - 4 * X * X) if X != 0.5 else pi / 4", [0.5]),
    ],
)
def test_a_point_that_is_filled_in_by_hand_has_the_slopes_of_finite_differences(text, point, dtype):
    Case(text, ("X", "W", "V")[: len(point)]).assert_right(np.array([point], dtype))


@pytest.mark.parametrize(
    ("text", "point", "by", "expected"),
    [
        ("(X**W - 1) / W if W != 0 else log(X)", [2, 0], "XW", math.log(2) / 2),
        ("(X**W - 1) / W if W != 0 else log(X)", [2, 0], "WX", math.log(2) / 2),
        ("(sin(X) - sin(W)) / (X - W) if X != W else cos(X)", [0, 0], "XW", -1 / 6),
        ("(W**X - 1) / (W - 1) if W != 1 else X", [0, 1], "WX", -0.5),
        ("sin(hypot(X, W)) / hypot(X, W) if hypot(X, W) != 0 else 1", [0, 0], "XX", -1 / 3),
    ],
)
def test_so_have_second_derivatives_by_two_inputs(text, point, by, expected):
    opreg.define("Patched(X, W)", text)
    (workspace.blobs["X"], workspace.blobs["W"]), net = np.float64(point)[:, None], core.Net("mixed")
    result = net.Patched(list(TWO), "y")
    for name in by:
        result = net.AddGradientOperators([result])[name]
    workspace.RunNetOnce(net)
    np.testing.assert_allclose(workspace.FetchBlob(result), [expected], 1e-14)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "text",
    [
        "X * sqrt(W) if X > 0 else 0",
        "0 if X <= 0 else log(X) * log(W)",
        "X * exp(W) if X > 0 else 0",
        "2 * (tanh(X) * log(W) if X > 0 else 0)",
        "tanh(X) * log(W) if tanh(X) > 0.1 else 0",
    ],
)
def test_a_branch_that_is_not_taken_leaves_no_trace(text, dtype):
    points = np.array([[-1, -1], [0, -1], [-2, 0], [-1, np.inf], [-1, np.nan]], dtype)
    assert not np.any(Case(text, TWO).computed(points))


@pytest.mark.parametrize(
    ("text", "slope"),
    [
        ("max(X, 0) - X * W + log1p(exp(-abs(X)))", lambda w: 0.5 - w),
        ("sign(X) * max(abs(X) - W, 0)", np.zeros_like),
        ("sign(X) * min(abs(X), W)", np.ones_like),
        ("max(X, 0) + min(0, W * expm1(X / W))", np.ones_like),
    ],
)
def test_zeros_beside_many_values_of_another_input_stay_off_the_last_rung(text, slope, exact_calls, rng):
    w = rng.uniform(0.1, 1, 200).astype("f")
    np.testing.assert_allclose(Case(text, TWO).computed(np.c_[0 * w, w])[1], slope(w), 1e-6, 1e-7)
    assert not exact_calls


@pytest.mark.parametrize(
    "text", ["max(X, 0) + min(0, a * expm1(X / a))", "max(X, 0) + a * min(X, 0)", "clip(X, -a, a)"]
)
def test_a_nan_reaches_the_gradient_when_an_argument_is_learned(text):
    opreg.define("Kinked", text, a=1.5)
    workspace.blobs["x"], workspace.blobs["a"], net = np.float32([np.nan, 1]), np.float32([1.5]), core.Net("learned")
    slopes = net.AddGradientOperators([net.Kinked_learning_a(["x", "a"], "y")])
    workspace.RunNetOnce(net)
    np.testing.assert_array_equal(
        [*workspace.FetchBlob(slopes["x"]), *workspace.FetchBlob(slopes["a"])], [np.nan, 1, np.nan]
    )


def gradient_along(text, x, dy):
    opreg.define("Tied", text)
    workspace.blobs["x"], workspace.blobs["dy"], net = np.float32([x]), np.float32([dy]), core.Net("tied")
    slope = net.AddGradientOperators({net.Tied("x", "y"): "dy"})["x"]
    workspace.RunNetOnce(net)
    return workspace.FetchBlob(slope)[0]


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("sign(X) * abs(X) - mean(X)", [-1, 0, 1], np.array([1, 2, 4]) - 7 / 3),
        ("z = X - mean(X); max(z, 0) + min(0, z)", [1, 2, 3], np.array([1, 2, 4]) - 7 / 3),
        ("z = sum(X); X + max(z, 0) - relu(-z)", [1, -1, 0], np.array([1, 2, 4]) + 7),
        ("s = sign(X) * abs(X); s + sum(s)", [1, 0, 0], np.array([1, 2, 4]) + 7),
        ("X * sum(where(X == 0, 1, 0))", [0, 0, 5], np.array([1, 2, 4]) * 2),
        ("X / sum(X) if X != 0 else 0", [0, 0, 0], [0, 0, 0]),
        ("X - amax(X)", [0, -1, -2], [1 - 7, 2, 4]),
        ("where(X == mean(X), X, 2 * X)", [3], [1]),
    ],
)
def test_so_it_is_along_a_row(text, x, expected):
    np.testing.assert_allclose(gradient_along(text, x, [1, 2, 4][: len(x)]), expected, 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("text", "slope"),
    [
        ("sqrt(1 - min(-X, 1))", 0),
        ("X + sqrt(1 - clip(X, -1, 1)**2)", 1),
        ("sqrt(relu(X) + relu(X - 1))", 0),
        ("sqrt(relu(X)**3)", 0),
        ("sqrt(X * relu(X))", 0),
        ("sqrt(X + abs(X))", 0),
        ("sqrt(0.5 * X + 0.5 * abs(X))", 0),
        ("cbrt(X - clip(X, -3, 3))", 0),
        ("(1 - exp(-relu(X)))**0.3", 0),
        ("acos(1 - relu(X))", 0),
        ("exp(-1 / relu(1 - X * X))", 0),
        ("exp(-1 / relu(X)**2)", 0),
        ("sqrt(X * X + X * abs(X))", 0),
        ("X + sqrt(0.1 * X * X + 0.1 * X * abs(X))", 1),
        ("X + (exp(X) - exp(min(X, 0)))**0.3", 1),
    ],
)
def test_an_upright_function_of_a_flat_part_is_flat(text, slope, dtype):
    assert np.ravel(Case(text).computed(np.array([-2], dtype))[1:]).tolist() == [slope, 0]


@pytest.mark.parametrize(
    ("text", "point"), [("cbrt(X - clip(X, -abs(W), abs(W)))", [0.5, -1]), ("sqrt(relu(X) * relu(W))", [1, 0])]
)
def test_so_it_is_with_two_inputs(text, point):
    assert np.ravel(Case(text, TWO).computed(np.float32([point]))).tolist() == [0, 0, 0]


@pytest.mark.parametrize("text", ["X + sqrt(sum(X * relu(X)))", "X / (1 + sum(relu(X) + relu(X - 1))**0.3)"])
def test_so_it_is_through_a_sum(text):
    assert gradient_along(text, [-1, -2, -0.5], [1, 2, 4]).tolist() == [1, 2, 4]


@pytest.mark.parametrize(
    ("text", "slope"),
    [("1e30 * X * tanh(1 / X)", 0), ("X + sqrt(0.1 * X * X + 0.1 * X * abs(X))", 1 + math.sqrt(0.2) / 2)],
)
def test_a_kink_from_a_root_or_a_division_has_the_mean_slope(text, slope):
    assert np.ravel(Case(text).computed(np.float64([0]))[1]) == pytest.approx([slope], rel=1e-14, abs=0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sqrt(amax(X) - X)", [-(8**-0.5), -1, 8**-0.5 + 1]),
        ("lo = -amax(-X); ((X - lo) / (amax(X) - lo))**0.45", 0.45 * 0.5**-0.55 * np.array([-0.5, 1, -0.5])),
        ("sqrt(max(amax(X), 1.5) - X)", [-(8**-0.5), -1, 8**-0.5 + 1]),
        ("sqrt(amax(X) - clip(X, 1.5, 6))", [0, 0, 3 * 0.5**0.5]),
        ("cbrt(amax(X) - 2 - (X - 2) / 2)**3", [-0.5, -1, 5]),
        ("cbrt(amax(X) - 2)**3", [0, 0, 7]),
        ("acos(X / amax(abs(X)))", [-0.5, -2 / 3**0.5, 1 / 3**0.5]),
    ],
)
def test_a_root_of_the_distance_from_the_largest_element_is_smooth(text, expected):
    np.testing.assert_allclose(gradient_along(text, [0, 1, 2], [1, 2, 4]), expected, 1e-6)


def along_a_row(text, x, order, **args):
    """The gradient of the sum of the results times 1, 2 and 4; or that of the same sum of that gradient."""
    opreg.define("Along", text, **args)
    net = core.Net("along")
    found = net.Along("x", "y")
    for _ in range(order):
        found = net.AddGradientOperators({found: "weights"})["x"]
    workspace.blobs["x"], workspace.blobs["weights"] = np.float32([x]), np.float32([[1, 2, 4]])
    workspace.RunNetOnce(net)
    return workspace.FetchBlob(found)[0]


@pytest.mark.parametrize("text", ["relu(c) - a * relu(-c)", "sign(c) * abs(c)**a", "sign(c) * abs(c)**(3 * a - 2)"])
@pytest.mark.parametrize("x", [[1, 2, 3], [0, 0, 0]])
def test_kinks_at_a_mean_may_cancel_through_an_argument(text, x):
    np.testing.assert_allclose(along_a_row(f"c = X - mean(X); {text}", x, 1, a=1.0), np.array([1, 2, 4]) - 7 / 3, 1e-6)


def test_a_smooth_function_made_of_kinks_at_a_mean_has_a_second_derivative():
    c, moved = np.array([-1.0, 0, 1]), np.array([1, 2, 4]) - 7 / 3
    terms = np.array([1, 2, 4]) * moved / (4 * np.cosh(c / 2) ** 2)
    found = along_a_row("c = X - mean(X); max(c, 0) + log1p(exp(-abs(c)))", [1, 2, 3], 2)
    np.testing.assert_allclose(found, terms - terms.mean(), 1e-5)


@pytest.mark.parametrize(
    ("text", "bend"),
    [
        ("n = sqrt(sum(X**2)); 0.5 * n * n if n < 1 else n - 0.5", 1),
        ("cos(sqrt(mean(X**2)))", -1 / 3),
        ("sqrt(sum(X**2))", 0),
    ],
)
def test_a_smooth_function_of_a_norm_bends_at_a_row_of_zeros(text, bend):
    assert along_a_row(text, [0, 0, 0], 1).tolist() == [0, 0, 0]
    np.testing.assert_allclose(along_a_row(text, [0, 0, 0], 2), 7 * bend * np.array([1, 2, 4]), 1e-6)


def test_a_gap_that_vanishes_at_the_top_by_chance_keeps_its_bend():
    # It is X**2 at the top, and the other elements have no weight.
    found = along_a_row("sqrt(amax(X) - X + X**4) * (X > -0.5)", [0, -1, -2], 2)
    np.testing.assert_allclose(found, [2, 0, 0], 1e-6)


def test_a_rows_second_derivative_may_need_no_reduction():
    x = np.array([0.5, 1, 2])
    gate, opened = np.tanh(np.logaddexp(0, x)), 1 / (1 + np.exp(-x))
    bend = (1 - gate**2) * opened * (2 + x * (1 - opened - 2 * gate * opened))
    np.testing.assert_allclose(along_a_row("X * tanh(softplus(X)) - mean(X)", x, 2), bend * [1, 4, 16], 1e-5)


def test_cancellation_past_the_last_digit_is_not_taken_for_flat():
    assert np.isnan(Case("log(X - X * cbrt(ndtr(X)))").computed(np.float32([140]))[:2]).all()


@pytest.mark.parametrize(
    ("text", "bend"), [("abs(X)**W", 2), ("exp(-abs(X)**W)", -2), ("abs(tanh(X))**W", 2), ("abs(X)**(4 / W)", 2)]
)
def test_a_learned_power_of_2_bends_at_0(text, bend):
    opreg.define("Bent(X, W)", text)
    net = core.Net("bent")
    slope = net.AddGradientOperators([net.Bent(["X", "W"], "Y")])["X"]
    second = net.AddGradientOperators([slope])["X"]
    workspace.blobs["X"], workspace.blobs["W"] = np.float32([0]), np.float32([2])
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob(second).tolist() == [bend]


def test_an_odd_negative_power_sees_the_sign_of_zero():
    assert opreg.activation("atan(X**-3)")(np.float64([0.0, -0.0])).tolist() == [math.pi / 2, -math.pi / 2]


def test_slopes_that_cancel_only_by_rounding_make_no_flat_part():
    x = var("X")
    slope = derivative(node("sqrt", x + 1e-20 * x - node("min", x, 50)), x)
    assert np.isnan(evaluate([slope], {x: 0.25})[0])  # The steps have lost the true 1e-10, and must not claim 0.


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("text", "point", "slopes"),
    [
        ("d = clip(X - W, -5, 5); 1 if d == 0 else d / (1 - exp(-d))", (1, 1), (0.5, -0.5)),
        ("a = max(X, 0.25); b = max(W, 0.25); a if a == b else (a - b) / (log(a) - log(b))", (1, 1), (0.5, 0.5)),
        ("a = max(X, 0.25); b = max(W, 0.25); a if a == b else (a - b) / (log(a) - log(b))", (0, 0), (0, 0)),
        ("p = clip(W, -3, 3); log(X) if p == 1 else (X**(1 - p) - 1) / (1 - p)", (2, 1), (0.5, -(np.log(2) ** 2) / 2)),
        ("d = max(X, 0.001); W if d == 1 else W * log(d) / (d - 1)", (1, 1), (-0.5, 1)),
        ("d = abs(X) - W; 1 if d == 0 else expm1(d) / d", (-1, 1), (-0.5, -0.5)),
    ],
)
def test_a_point_that_is_filled_in_behind_a_clamp_has_the_common_slope(text, point, slopes, dtype):
    found = Case(text, ("X", "W")).computed(np.array([point], dtype))[1:]
    np.testing.assert_allclose(np.ravel(found), slopes, 1e-6)


def test_a_patch_that_holds_on_one_side_of_a_clamp_keeps_its_own_slope():
    case = Case("d = X - clip(X, -1, 1); 1 if d == 0 else expm1(d) / d")
    assert case.computed(np.float32([-1, 0, 1]), 2)[1].tolist() == [0, 0, 0]
