"""Functions that have levelled off cancel to their tails, far past the digits of the last rung."""

import numpy as np
import pytest

from tests.numerics.reference import Case

_ENDS = "a = (X + 0.5) / W; b = (X - 0.5) / W; "


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("typed", "by_tails"),
    [
        ("ndtr(a) - ndtr(b)", "ndtr(-b) - ndtr(-a)"),
        ("0.5 * (1 + erf(a)) - (1 + erf(b)) / 2", "(erfc(b) - erfc(a)) / 2"),
        ("erf(-b) - erf(-a)", "erfc(b) - erfc(a)"),
        ("erfc(-a) - erfc(-b)", "erfc(b) - erfc(a)"),
        ("sigmoid(a) - sigmoid(b)", "sigmoid(-b) - sigmoid(-a)"),
        ("1 / (3 + exp(-a) - 1) - 1 / (2 + exp(-b))", "(exp(-b) - exp(-a)) / (2 + exp(-a)) / (2 + exp(-b))"),
        ("tanh(a) + tanh(-b)", "2 * (sigmoid(-2 * b) - sigmoid(-2 * a))"),
        ("0.5 * sign(b) * expm1(-abs(b)) - 0.5 * sign(a) * expm1(-abs(a))", "(exp(-b) - exp(-a)) / 2"),
        ("exp(-exp(-a)) - exp(-exp(-b))", "expm1(-exp(-a)) - expm1(-exp(-b))"),
        ("log(ndtr(a)) - log(ndtr(b))", "log1p(-ndtr(-a)) - log1p(-ndtr(-b))"),
        ("clip(ndtr(a), 0, 1) - clip(ndtr(b), 0, 1)", "ndtr(-b) - ndtr(-a)"),
        ("1 - max(sigmoid(b), sigmoid(a))", "sigmoid(-a)"),
        ("1 - abs(tanh(-a))", "2 * sigmoid(-2 * a)"),
        ("1 - sqrt(sigmoid(a))", "-expm1(log1p(-sigmoid(-a)) / 2)"),
        ("1 - ndtr(a)**5", "-expm1(log1p(-ndtr(-a)) * 5)"),
        ("(1 - sigmoid(a) if sigmoid(a) < 1 else 0.5)", "sigmoid(-a)"),
        ("1 - sigmoid(a) * sigmoid(b)", "sigmoid(-a) + sigmoid(a) * sigmoid(-b)"),
    ],
)
def test_a_bin_far_out_in_a_distribution_has_its_log_likelihood(typed, by_tails, dtype):
    points = np.array([[2, 0.11], [16, 0.11], [200, 0.11], [20, 0.001], [3000, 0.01]], dtype)
    case, same = (Case(f"{_ENDS}-log({text})", ("X", "W")) for text in (typed, by_tails))
    case.assert_right(points, same.truths(points))


def test_an_input_may_be_the_level():
    points = np.float32([[140], [1e4]])
    Case("log(X - X * ndtr(X))").assert_right(points, Case("log(X * ndtr(-X))").truths(points))


def test_a_quotient_of_tails_may_be_flat():
    text = "p = 1 - sigmoid(X); q = 1 - abs(sigmoid(X + 1)); p / sqrt(p * p + q * q)"
    value, slope = Case(text).computed(np.float64([9500]), 2)
    assert [*value, *slope] == pytest.approx([1 / np.hypot(1, np.exp(-1)), 0], rel=1e-15, abs=1e-300)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_exponent_may_be_smaller_than_any_digits_can_show(dtype):
    points = np.array([[2, -1e19], [2, -3e38], [2, -np.inf]], dtype)
    found = Case("(X**exp(W) - 1) / exp(W)", ("X", "W")).computed(points)
    np.testing.assert_allclose(found, [[np.log(2)] * 3, [0.5] * 3, [0] * 3], 1e-7, 1e-300)


@pytest.mark.parametrize("name", ["expm1", "tanh", "sinh"])
def test_a_function_that_is_nearly_its_operand_keeps_the_digits_of_a_vanishing_one(name):
    case = Case(f"{name}(X * exp(W)) / {name}(exp(W))", ("X", "W"))
    assert case.computed(np.float64([[3, -1e19]]), 2)[0].tolist() == [3]
