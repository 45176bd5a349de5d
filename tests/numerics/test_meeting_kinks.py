"""Slopes where several kinks lie on one point, for some values of arguments or parameters."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import opreg
from opreg import core, workspace
from tests.numerics.reference import Case

NAMES, LATTICE, STEP = ("X", "a", "b"), (-1, 0, 1, 2), Fraction(1, 10**30)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("text", "args"),
    [
        ("max(X, b) + min(X, a)", {"a": 0.5, "b": 0.5}),
        ("max(X, 0.5) + min(X, a)", {"a": 0.5}),
        ("clip(X, a, b) + min(X, c)", {"a": 0.5, "b": 6.0, "c": 0.5}),
    ],
)
def test_kinks_that_meet_for_some_arguments_alone(text, args, dtype):
    x = np.array([0.25, 0.5, 0.75], dtype)
    assert Case(text, args=tuple(args.items())).computed(x, 2)[1].tolist() == [1, 1, 1]
    learned = [x, *(np.full_like(x, value) for value in args.values())]
    assert Case(text, ("X", *args)).computed(np.transpose(learned))[1].tolist() == [1, 1, 1]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("text", "point", "slope"),
    [
        ("relu(a * X - 1) - relu(1 - b * X)", (0.5, 2, 2), 2),
        ("relu(X / a - 1) - relu(1 - X / b)", (2, 2, 2), 0.5),
        ("relu(X - a * a) - relu(b * b - X)", (1, 1, 1), 1),
        ("relu(X - exp(a)) - relu(exp(b) - X)", (1, 0, 0), 1),
        ("clip(X, a, b) + min(X - a, 0) + max(X - b, 0)", (1, 1, 1), 1),
        ("min(max(X, a), b) + min(X - a, 0) / 4 + max(X - b, 0) / 2", (0, 0, 0), 0.25),
    ],
)
def test_learned_bounds_that_meet(text, point, slope, dtype):
    assert Case(text, ("X", "a", "b")).computed(np.array([point], dtype))[1].tolist() == [slope]


def sides(text, point, index):
    """The slopes below and above, in fractions."""

    def at(step):
        return eval(text, {name: Fraction(x) + step * (name == NAMES[index]) for name, x in zip(NAMES, point)})

    return [float((at(step) - at(0)) / step) for step in (-STEP, STEP)]


@pytest.mark.parametrize(
    "text",
    [
        "min(max(X, a), b) + 2 * min(X - a, 0) + 3 * max(X - b, 0)",
        "max(a * (X + b) - b, min(a * (X - b) + b, X))",
        "max(X * X, a) + min(X * X * X, b)",
        "abs(max(max(X, 0), a * X - X)) + b",
        "(X if X > a else a) + (X if X < b else b)",
        "X * (X > 0) + a * X * (X < 0) + b",
        "X if a <= X <= b else min(max(X, a), b)",
        "max(a * X, 0) + (a * X if a * X < X - a else X - a) + abs(max(X, b))",
    ],
)
def test_on_a_lattice_each_slope_lies_between_those_of_the_sides(text):
    points = list(product(LATTICE, repeat=3))
    _, *learned = Case(text, NAMES).computed(np.float32(points))
    found = [(point, index, slopes[row]) for index, slopes in enumerate(learned) for row, point in enumerate(points)]
    for a, b in (0, 0), (1, 1), (1, -1):
        slopes = Case(text, args=(("a", float(a)), ("b", float(b)))).computed(np.float32(LATTICE), 2)[1]
        found += [((x, a, b), 0, slope) for x, slope in zip(LATTICE, slopes)]
    for point, index, slope in found:
        low, high = sorted(sides(text, point, index))
        assert low - 1e-20 <= slope <= high + 1e-20, (point, NAMES[index])


@pytest.mark.parametrize("start", [(0, 0), (1, 1), (0.1, 1), (-1, 2)])
@pytest.mark.parametrize(
    "text",
    [
        "clip(X, a, b) + 0.2 * min(X - a, 0) + 0.7 * max(X - b, 0)",
        "max(a * (X + b) - b, min(a * (X - b) + b, X))",
        "max(X, 0) + 0.2 * max(a - X, 0) + 0.3 * max(b - X, 0)",
        "X if X > a else X if X < -b else 0",
    ],
)
def test_learned_kinks_stay_off_the_last_rung_wherever_they_start(text, start, exact_calls, rng):
    x = np.append(rng.normal(0, 3, 200), 0)
    Case(text, NAMES).computed(np.float32([(each, *start) for each in x]))
    assert not exact_calls


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("text", "slope"),
    [
        ("X if abs(X) > a else 0", 1),
        ("X if X > a or X < -a else 0", 1),
        ("X * (abs(X) > a)", 1),
        ("X if X * X > a else 0", 1),
        ("X - a * a / X if abs(X) > a else 0", 1),
        ("X * (X > a) + 0.25 * X * (X < a)", 0.25),
        ("X * (X > 0) + exp(a) / 4 * expm1(X) * (X < 0)", 0.25),
    ],
)
def test_choices_at_a_threshold_of_zero(text, slope, dtype):
    assert Case(text, args=(("a", 0.0),)).computed(np.zeros(1, dtype), 2)[1].tolist() == [slope]
    assert Case(text, ("X", "a")).computed(np.zeros((1, 2), dtype))[1].tolist() == [slope]


def test_beyond_a_clip_an_infinite_gradient_is_stopped():
    net = core.Net("clipped")
    opreg.define("Clipped", "clip(X, -a, a)", a=0.5)
    slope = net.AddGradientOperators({net.Clipped("x", "y"): "dy"})["x"]
    workspace.FeedBlob("x", np.float32([-1, 0, 1]))
    workspace.FeedBlob("dy", np.full(3, np.inf, np.float32))
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob(slope).tolist() == [0, np.inf, 0]


def test_a_spline_has_the_slope_from_below_at_every_knot():
    case = Case(" + ".join(f"{i + 1} * clip(X, {i}, {i + 1})" for i in range(16)))
    assert case.computed(np.arange(1, 16, dtype="f"), 2)[1].tolist() == list(range(1, 16))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("text", "slope"),
    [("max(r, 0) + log1p(exp(-abs(r)))", 0.5), ("sign(r) * abs(r)", 1), ("relu(r) - 0.25 * relu(-r)", 0.25)],
)
def test_kinks_meet_along_a_bin_of_a_straight_through_rounding(text, slope, dtype):
    case = Case(f"r = X + stop_gradient(round(X) - X); {text}")
    assert case.computed(np.array([-0.3, 0, 0.3], dtype), 2)[1].tolist() == [slope] * 3


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("mask", ["X != 0", "abs(X) > 0", "1 - (X == 0)", "(X > 0) + (X < 0)"])
def test_a_frozen_mask_keeps_pruned_zeros_from_a_gradient(mask, dtype):
    slopes = Case(f"X * stop_gradient({mask})").computed(np.array([-1, 0, 2, np.nan], dtype), 2)[1]
    np.testing.assert_array_equal(slopes, [1, 0, 1, np.nan])


def test_a_frozen_mask_keeps_out_the_overflow_of_its_other_branch():
    case = Case("m = stop_gradient(X > 0); m * X + (1 - m) * (exp(X) - 1)")
    _, slopes, bends = case.computed(np.float32([800, np.inf, -np.inf]))
    assert (slopes.tolist(), bends.tolist()) == ([1, 1, 0], [0, 0, 0])


@pytest.mark.parametrize("mask", ["W >= 0", "X >= 0", "round(X) == 0"])
def test_a_frozen_mask_at_its_edge_leaves_other_ties_their_slope(mask):
    case = Case(f"stop_gradient({mask}) * (1 if X == 0 else expm1(X) / X) + 0 * W", ("X", "W"))
    assert case.computed(np.zeros((1, 2), "f"))[1].tolist() == [0.5]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("term", ["X + stop_gradient(round(X) - X)", "X - stop_gradient(X)"])
def test_a_straight_through_value_has_the_slopes_of_a_point_that_is_filled_in(term, dtype):
    _, slopes, bends = Case(f"u = {term}; 1 if u == 0 else expm1(u) / u").computed(np.array([0, 0.25], dtype))
    np.testing.assert_allclose([slopes, bends], [[1 / 2] * 2, [1 / 3] * 2], 1e-6)


@pytest.mark.parametrize(
    ("text", "slope"),
    [("X * (stop_gradient(X) != 0)", 0), ("X + 1 if stop_gradient(X) > 0 else 1 if X == 0 else expm1(X) / X", 0.5)],
)
def test_a_mask_of_a_frozen_input_is_data_too(text, slope):
    assert Case(text).computed(np.zeros(1, "f"), 2)[1].tolist() == [slope]


def test_a_frozen_mask_may_tell_the_zeros_apart():
    case = Case("stop_gradient(2 if signbit(X) else 1) * (1 if X == 0 else expm1(X) / X)")
    assert case.computed(np.float32([-0.0, 0.0]), 2)[1].tolist() == [1, 0.5]


def test_a_frozen_mask_is_data_along_rows_too():
    case = Case("X * stop_gradient(X != 0) - mean(X)")
    assert case.computed(np.float32([-1, 0, 1, 2]), 2)[1].tolist() == [0, -1, 0, 0]


def test_sides_that_are_infinite_do_not_agree():
    case = Case("1 if X == 0 else expm1(X) / stop_gradient(5 if X > 5 else X)")
    assert case.computed(np.zeros(1, "f"), 2)[1].tolist() == [0]


@pytest.mark.parametrize(("weight", "slope"), [("2 if X > 0 else 1", -0.5), ("2 if X >= 0 else 1", -1)])
def test_kinks_cancel_within_the_branch_that_is_taken(weight, slope):
    loss = f"({weight}) * (max(X, 0) - X * Y + log1p(exp(-abs(X))))"
    assert Case(loss, ("X", "Y")).computed(np.float32([[0, 1]]))[1].tolist() == [slope]
    assert np.ravel(Case(loss.replace("Y", "1")).computed(np.zeros(1, "f"))[1:]).tolist() == [slope, -slope / 2]


@pytest.mark.parametrize("norm", ["hypot(relu(p), relu(q))", "sqrt(max(p, 0)**2 + max(q, 0)**2)"])
def test_the_distance_from_a_box_has_its_normal_on_a_face(norm):
    box = Case(f"p = abs(X) - 1; q = abs(W) - 1; {norm} + min(max(p, q), 0)", ("X", "W"))
    _, by_x, by_w = box.computed(np.float32([(1, 0.5), (-1, 0.5), (0.25, 1), (0, -1), (0.5, 0.25), (2, 0)]))
    assert by_x.tolist() == [1, -1, 0, 0, 1, 1] and by_w.tolist() == [0, 0, 1, -1, 0, 0]


def test_an_interpolation_between_floor_and_ceiling_has_a_slope_at_its_knots():
    case, x = Case("f = X - floor(X); (1 - f) * tanh(floor(X)) + f * tanh(ceil(X))"), np.float32([-1, 0, 0.5, 1, 3])
    np.testing.assert_allclose(
        case.computed(x, 2)[1], np.tanh(np.ceil(x), dtype="d") - np.tanh(np.ceil(x) - 1.0, dtype="d"), 1e-6
    )


def test_a_truncation_keeps_the_slope_of_its_own_step():
    case = Case("t = X / W; W * (floor(t) if t > 0 else ceil(t))", ("X", "W"))
    assert case.computed(np.float32([(1, 0.5), (-1.5, 0.5), (0, 0.5), (1.1, 0.5)]))[2].tolist() == [2, -3, 0, 2]


def test_a_truncation_of_what_stands_still_on_a_whole_number():
    case = Case("t = clip(X / W, -8, 7); W * (floor(t) if t >= 0 else ceil(t))", ("X", "W"))
    assert case.computed(np.float32([(0, 0.5), (10, 0.5), (-10, 0.5)]))[2].tolist() == [0, 7, -8]


@pytest.mark.parametrize("root", ["sqrt(0.25 * (p**2 + q**2))", "sqrt((p * p + q * q) / 4)"])
def test_a_root_of_a_mean_of_squares_is_a_norm(root):
    case = Case(f"p = relu(X); q = relu(W); 2 * {root} + min(max(X, W), 0)", ("X", "W"))
    assert np.ravel(case.computed(np.float32([(0, -1)]))).tolist() == [0, 1, 0]


@pytest.mark.parametrize("squares", ["p**2 + q**2 + r**2", "p * p + q * q + r * r", "p**2 + 2 * q * q + r**2 / 3"])
def test_a_box_in_three_dimensions_has_its_normal_on_a_face(squares):
    gaps = "a = abs(X) - 1; b = abs(W) - 1; c = abs(V) - 1; p = relu(a); q = relu(b); r = relu(c)"
    box = Case(f"{gaps}; sqrt({squares}) + min(max(a, b, c), 0)", ("X", "W", "V"))
    slopes = box.computed(np.float32([(1, 0.5, 0), (-1, 0.5, 0.25)]))[1:]
    assert np.transpose(slopes).tolist() == [[1, 0, 0], [-1, 0, 0]]


@pytest.mark.parametrize("norm", ["hypot(X, W)", "sqrt(X * X + W * W)", "sqrt(X**2 + W**2 + (X * W)**2)"])
@pytest.mark.parametrize(("text", "slope"), [("# - 2 * relu(X)", -1), ("min(-X, 2 * #)", -1), ("# + abs(X)", 0)])
def test_the_origin_of_a_norm_is_a_kink_that_meets_others(norm, text, slope):
    assert Case(text.replace("#", norm), ("X", "W")).computed(np.zeros((1, 2), "f"))[1].tolist() == [slope]
