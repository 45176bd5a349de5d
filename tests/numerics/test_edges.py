"""Slopes where a formula's domain ends, and limits at a hard label."""

from math import inf

import numpy as np
import pytest

from tests.numerics.reference import Case

BERNOULLI_KL = Case("X * log(X / W) + (1 - X) * log((1 - X) / (1 - W))", ("X", "W"))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("case", "point", "expected"),
    [
        (Case("log(X / (1 - X))"), 1, [inf, inf, inf]),
        (Case("log(X / (1 - X))"), 0, [-inf, inf, -inf]),
        (Case("0.5 * log((1 + X) / (1 - X))"), 1, [inf, inf, inf]),
        (Case("log(1 - exp(X))"), 0, [-inf, -inf, -inf]),
        (Case("log(1 - exp(a * X))", args=(("a", -0.7),)), -0.0, [-inf, inf, -inf]),
        (Case("-X * log(X) - (1 - X) * log(1 - X)"), 1, [0, -inf, -inf]),
        (Case("-log(-log(X))"), 1, [inf, inf, inf]),
        (Case("sqrt(-2 * log(X))"), 1, [0, -inf, -inf]),
        (Case("(-log(X))**0.25"), 1, [0, -inf, -inf]),
        (Case("acos(exp(-X))"), 0, [0, inf, -inf]),
        (Case("where(X >= 0, sqrt(X), sqrt(-X))"), 0, [0, inf, -inf]),
        (Case("where(X >= 0, X**0.88, -2.25 * (-X)**0.88)"), 0, [0, inf, -inf]),
        (Case("where(X <= 1, -log(-log(X)), log(log(X)))"), 1, [inf, inf, inf]),
    ],
    ids=lambda each: getattr(each, "text", ""),
)
def test_an_infinite_slope_has_the_sign_that_it_has_inside(case, point, expected, dtype):
    assert np.ravel(case.computed(np.array([[point]], dtype))).tolist() == expected


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("point", "value", "slope"), [([0, 0], 0, 1), ([0, 1], inf, inf), ([0, 0.5], np.log(2), 2)])
def test_both_hard_labels_have_their_limits(point, value, slope, dtype):
    values, _, by_prediction = BERNOULLI_KL.computed(np.array([point, np.subtract(1, point)], dtype))
    np.testing.assert_allclose([values, by_prediction], [[value, value], [slope, -slope]], 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "text",
    [
        "where(W > 0, log(X / (1 - X)), 0)",
        "where(W > 0, log(X / (1 - X)), W)",
        "where(W > 0 and X > 0.5, log(X / (1 - X)), 0)",
        "where(stop_gradient(W) > 0, log(X / (1 - X)), 0)",
        "(W > 0) * log(X / (1 - X))",
    ],
)
def test_another_inputs_mask_leaves_the_sign_at_an_edge(text, dtype):
    values, slopes, _ = Case(text, ("X", "W")).computed(np.array([[1, 1], [0.75, 1], [1, 0]], dtype))
    np.testing.assert_allclose([values, slopes], [[inf, np.log(3), 0], [inf, 16 / 3, 0]], 1e-6)
