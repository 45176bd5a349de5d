"""A formula means its value over the reals. Expected values come from mpmath, or are plain to see."""

import mpmath as mp
import numpy as np
import pytest

import opreg
from opreg import core, workspace
from tests.numerics.reference import Case


def orders(name, inputs, by=0, count=2, **args):
    """The value, and its derivatives by one input."""
    net, names = core.Net("orders"), [f"x{index}" for index in range(len(inputs))]
    blobs = [getattr(net, name)(names, "y", **args)]
    for _ in range(count):
        blobs.append(net.AddGradientOperators([blobs[-1]], exact=True)[names[by]])
    for blob, x in zip(names, inputs):
        workspace.FeedBlob(blob, np.float32(x))
    workspace.RunNetOnce(net)
    return workspace.FetchBlobs(blobs)


def true(function, xs, order=0):
    with mp.workdps(150):
        return [float(mp.diff(function, mp.mpf(float(x)), order)) for x in np.float32(xs)]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=4e-6, atol=1e-36)


@pytest.mark.parametrize(
    "formula", ["1 / (1 + exp(-X))", "exp(X) / (exp(X) + 1)", "1 - 1 / (1 + exp(X))", "0.5 + 0.5 * tanh(X / 2)"]
)
def test_every_spelling_of_a_function_has_its_digits_in_both_tails(formula):
    opreg.define("Typed", formula)
    x = [-80, -20, -1e-6, 0.3, 20, 80, 100]
    for order, found in enumerate(orders("Typed", [x])):
        assert_close(found, true(lambda x: 1 / (1 + mp.exp(-x)), x, order))


def test_as_written_keeps_the_rounding_of_each_step():
    opreg.define("Repaired", "(1 + X) - 1")
    opreg.define("Kept", "as_written((1 + X) - 1)")
    assert [orders(name, [[2**-30]], count=0)[0] for name in ("Repaired", "Kept")] == [2**-30, 0]


@pytest.mark.parametrize(
    ("formula", "slope"), [("sqrt(1 + X) - 1", 0.5), ("(X + 1)**2 - 1", 2), ("1 / (1 + X) - 1", -1)]
)
def test_a_shift_does_not_cost_a_root_its_digits(formula, slope):
    opreg.define("Typed", formula)
    assert_close(orders("Typed", [[1e-20, -1e-7]], count=0)[0], [1e-20 * slope, -1e-7 * slope])


@pytest.mark.parametrize(
    ("formula", "at", "expected"),
    [
        ("sin(X) / X", 0, [1, 0, -1 / 3]),
        ("X / (1 - exp(-X))", 0, [1, 1 / 2, 1 / 6]),
        ("X * tanh(exp(X))", np.inf, [np.inf, 1, 0]),
        ("X * log(1 + sigmoid(X))", -np.inf, [0, 0, 0]),
        ("X / sqrt(1 + X**2)", -np.inf, [-1, 0, 0]),
        ("max(X - 2, 0) + log(1 + exp(-abs(X - 2)))", 2, [np.log(2), 1 / 2, 1 / 4]),
        ("min(abs(X), 1)**2 / 2 + max(abs(X) - 1, 0)", 1, [1 / 2, 1]),
    ],
)
def test_limits_are_taken_and_kinks_that_cancel_have_the_true_slope(formula, at, expected):
    opreg.define("Typed", formula)
    assert_close(np.ravel(orders("Typed", [[at]], count=len(expected) - 1)), expected)


def test_a_value_that_the_formula_gives_one_point_stays():
    opreg.define("Typed", "7 if X == 0 else sin(X) / X")
    assert_close(orders("Typed", [[0, 1e-20]], count=0)[0], [7, 1])


@pytest.mark.parametrize("a", [0.003, 0.5, 1.0, -2.0, 37.0])
def test_the_form_suits_each_value_of_an_argument(a):
    opreg.define("Typed", "log(1 + exp(a * X)) / a", a=1.0)
    x = np.array([-60, -15, -1e-3, 2, 15, 100]) / a
    for order, found in enumerate(orders("Typed", [x], a=a)):
        np.testing.assert_allclose(found, true(lambda x: mp.log1p(mp.exp(a * x)) / a, x, order), 2e-5, 1e-36)


def test_a_function_may_be_centred_on_an_argument():
    opreg.define("Typed", "sin(X - at) / (X - at)", at=1.0)
    assert_close(orders("Typed", [[0.75, 0]], count=0, at=0.75)[0], [1, np.sin(0.75) / 0.75])


@pytest.mark.parametrize("b", [32.3, 63.68])
def test_a_shift_by_an_argument_takes_the_form_along(b):
    opreg.define("Typed", "X * (1 + erf((X - b) / a)) / 2", a=1.0, b=0.0)
    x = b + np.array([-8.0, 0, 30])
    expected = [float(at * mp.erfc((b - at) / 1.7) / 2) for at in x]
    np.testing.assert_allclose(opreg.functional.typed(x, a=1.7, b=b), expected, 1e-12)


def test_a_form_whose_constants_overflow_is_not_used():
    opreg.define("Typed", "X * tanh(softplus(509 - 1.6 * X))")
    assert opreg.functional.typed(np.array([12.0, 100])).tolist() == [12, 100]


def test_one_far_input_does_not_disturb_the_others_in_its_vector(rng):
    opreg.define("Typed", "X * tanh(exp(X))")
    usual = np.float32(rng.normal(size=1000))
    mixed = usual.copy()
    mixed[::37], mixed[5] = 1e30, np.nan
    same = mixed == usual
    for alone, found, far in zip(orders("Typed", [usual]), orders("Typed", [mixed]), (1e30, 1, 0)):
        np.testing.assert_array_equal(found[same], alone[same])
        assert (found[::37] == np.float32(far)).all() and np.isnan(found[5])


def test_a_learned_argument_has_its_slope_at_the_default_and_its_limit_at_zero():
    opreg.define("Typed(X, A)", "(exp(A * X) - 1) / A")
    a = [1, 1e-6, 0, -3]
    y, slope = orders("Typed", [[2] * 4, a], by=1, count=1)
    for order, found in enumerate((y, slope)):
        assert_close(found, true(lambda a: mp.expm1(2 * a) / a if a else mp.mpf(2), a, order))


@pytest.mark.parametrize(
    ("formula", "a", "b", "expected"),
    [("sqrt(A**2 + B**2)", 3e30, 4e30, 5e30), ("log(exp(A) + exp(B))", 200, 200, 200 + np.log(2))],
)
def test_an_intermediate_of_two_inputs_may_overflow(formula, a, b, expected):
    opreg.define("Typed(A, B)", formula)
    assert_close(orders("Typed", [[a], [b]], count=0)[0], [expected])


@pytest.mark.parametrize(("name", "function"), [("Sigmoid", mp.sigmoid), ("Tanh", mp.tanh), ("Elu", mp.expm1)])
def test_exact_gradients_keep_the_digits_that_the_output_has_lost(name, function):
    x = [-20, -30] if name == "Elu" else [-20, 20]
    assert_close(orders(name, [x], count=1)[1], true(function, x, 1))


@pytest.mark.parametrize(
    ("formula", "x", "expected"),
    [
        ("tanh(X) + tanh(X - 20)", 25, 1 + np.tanh(5)),
        ("tanh(X) + tanh(X - 150) + 3", 50, 3),
        ("softplus(X) - softplus(10 * (X - 6)) / 10", 20, 6),
        ("tanh(X) + exp(-(X - 8)**2)", 8, 1 + np.tanh(8)),
        ("tanh(X) * (1 + erf(8 - X)) / 2", 8, np.tanh(8) / 2),
        ("tanh(X) + (X / 20)**16", 20, 2),
        ("tanh(X) + sqrt((X - 5)**2) + X - 5", 20, 31),
        ("log(X) - log(X + 1)", -2, np.nan),
        ("sqrt(X)**2", -2, np.nan),
        ("exp(log(X))", -2, np.nan),
    ],
)
def test_a_formula_is_not_taken_for_one_that_it_equals_only_in_places(formula, x, expected):
    opreg.define("Typed", formula)
    assert_close(orders("Typed", [[x]], count=0)[0], [expected])


@pytest.mark.parametrize(
    ("formula", "dtype"),
    [
        ("X * (1 + erf(a * X + b)) / 2", "float32"),
        ("X * (1 + erf((X - b) / a)) / 2", "float64"),
        ("X * tanh(softplus(a * X + b))", "float32"),
        ("X * sigmoid(a * X + b * X**3 / 100)", "float64"),
        ("b * X * tanh(softplus(a * X))", "float32"),
        ("b * X / sqrt(X**2 + a * a)", "float64"),
    ],
)
def test_learned_arguments_may_stray_far_from_where_they_began(load, rng, formula, dtype):
    learned = "{doc: Learned., per_channel: true}"
    load(
        f"Typed: {{doc: A., inputs: {{X: In, a: {learned}, b: {learned}}}, outputs: {{Y: Out}}, formula: '{formula}'}}"
    )
    x, a, b = (rng.choice([-1, 1], (3, 12)) * 10 ** rng.uniform([[-1], [-2], [-2]], 1.3, (3, 12))).astype(dtype)
    net = core.Net("learned")
    slopes = net.AddGradientOperators([net.Typed(["x", "a", "b"], "y")])
    workspace.blobs["x"], workspace.blobs["a"], workspace.blobs["b"] = x[None], a, b
    workspace.RunNetOnce(net)
    found = np.array([np.ravel(each) for each in workspace.FetchBlobs(["y", *map(slopes.get, "xab")])]).T
    truths, units = Case(formula, ("X", "a", "b")).truths(np.array([x, a, b]).T).transpose(2, 0, 1)
    assert (abs(found - truths) <= units * [8, 16, 16, 16]).all()


def test_a_row_of_zeros_has_the_gradient_of_its_limit():
    opreg.define("Typed", "X / (sqrt(sum(X**2)) + 0.001)")
    _, slopes = orders("Typed", [[[0, 0], [3, 4]]], count=1)
    assert_close(slopes, [[1000, 1000], [1 / 5.001 - 7 * x / 5 / 5.001**2 for x in (3, 4)]])


def test_a_learned_exponent_of_zero_makes_a_logarithm():
    x = np.float32([0.5, 2, 100])
    found = Case("(X**W - 1) / W", ("X", "W")).computed(np.array([x, 0 * x]).T)
    assert_close(found, [np.log(x), 1 / x, np.log(x) ** 2 / 2])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_removable_point_may_lie_anywhere(dtype):
    found = Case("(0.2 * X - 3) / (1 - exp(1.5 - 0.1 * X))").computed(np.array([15], dtype))
    np.testing.assert_allclose(np.ravel(found), [2, 1 / 10, 1 / 300], 8 * np.finfo(dtype).eps)
