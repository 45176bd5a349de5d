"""Poles that cancel, however their divisors are written."""

from math import e, inf, log, nan

import numpy as np
import pytest

import opreg
from tests.numerics.reference import Case

TWO_RATES = "b / (b - a) * exp(-a * X) + a / (a - b) * exp(-b * X)"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("case", "point", "expected"),
    [
        (Case("X / (2 * X - 1) + 1 / (2 * atanh(1 - 2 * X))"), [0.5], [0.5, 1 / 3, 0]),
        (Case("1 / (X - 2)**2 + 0.5 / (cos(X - 2) - 1)"), [2], [-1 / 12, 0, -1 / 120]),
        (Case("X * (X - 2)**-1 + 2 * (2 - X)**-1"), [2], [1, 0, 0]),
        (Case("min(X / (X - 2) + 2 / (2 - X), 5)"), [2], [1, 0, 0]),
        (Case("exp(-X) / (W - X) + exp(-W) / (X - W)", ("X", "W")), [1, 1], [1 / e, -0.5 / e, -0.5 / e]),
        (Case("X * log(X) / (X - W) + W * log(W) / (W - X)", ("X", "W")), [0.5, 0.5], [1 - log(2), 1, 1]),
        (Case(TWO_RATES, args=(("a", 2.0), ("b", 2.0))), [1], [3 / e**2, -4 / e**2, 4 / e**2]),
        (Case(TWO_RATES, args=(("a", 7.0), ("b", 7.0))), [1], [8 / e**7, -49 / e**7, 294 / e**7]),
        (Case(TWO_RATES, args=(("a", 7.0), ("b", 7.0))), [inf], [0, 0, 0]),
        (Case(TWO_RATES, args=(("a", 7.0), ("b", 7.0))), [-inf], [-inf, inf, -inf]),
    ],
    ids=lambda each: getattr(each, "text", ""),
)
def test_a_sum_of_poles_that_cancel_has_its_limit(case, point, expected, dtype):
    np.testing.assert_allclose(np.ravel(case.computed(np.array([point], dtype))), expected, 1e-6, 1e-30)


@pytest.mark.parametrize(
    ("case", "point", "value"),
    [
        (Case("1 / (X - 2) + 2 / (2 - X)"), [2], inf),
        (Case("1 / (X - 1) + 1 / (1 - W)", ("X", "W")), [1, 1], inf),
        (Case("sigmoid(X / (X - V)) * sigmoid(X / (V - W))", ("X", "V", "W")), [1, 1, 1], 1),
        (Case("exp(-1 / (1 - X * X))"), [1], 0),
        (Case("where(X == 2, 7, X / (X - 2) + 2 / (2 - X))"), [2], 7),
        (Case("X / (X - W) + W / (W - X)", ("X", "W")), [nan, 1], nan),
    ],
    ids=lambda each: getattr(each, "text", ""),
)
def test_the_steps_stand_where_there_is_no_other_limit(case, point, value):
    np.testing.assert_array_equal(case.computed(np.float32([point]))[0], [value])


@pytest.mark.parametrize(
    ("text", "row", "value"),
    [
        ("sum(X / (X - 1) + 1 / (1 - X))", [1, 2, 1, 0], 4),
        ("sum(X / (X - 1)) + sum(1 / (1 - X))", [1, 2, 1, 0], 4),
        ("sum(exp(-1 / (1 - X * X)))", [-1, 1, 1, 0], 1 / e),
        ("sum(exp(-1 / (1 - X) - 1 / (1 + X)))", [-1, 1, 1, 0], 1 / e**2),
        ("sigmoid(sum(1 / (1 - X) + 1 / (1 + X)))", [-1, 1, 1, 0], 1),
    ],
)
def test_a_row_tells_poles_that_cancel_from_those_that_do_not(text, row, value):
    np.testing.assert_allclose(opreg.activation(text)(np.float32(row)), value, 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("text", "point", "value"), [("ndtr(X / sqrt(-expm1(2 * W)))", [2, 0], 1), ("exp(-X / sqrt(-log(W)))", [2, 1], 0)]
)
def test_a_root_vanishes_from_above(text, point, value, dtype):
    assert np.ravel(Case(text, ("X", "W")).computed(np.array([point], dtype))).tolist() == [value, 0, 0]
