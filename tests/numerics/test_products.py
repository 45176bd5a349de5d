"""A formula that is taken apart into factors, or read as a function of one product or quotient, keeps its bound."""

import numpy as np
import pytest

from tests.numerics.reference import Case

_OFFSETS = np.array([1e-6, -1e-5, 1e-4, -1e-3, 1e-2])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "text", ["X * log(X / W) - X + W", "X / W - log(X / W) - 1", "log(X / W) + W * W / (2 * X * X) - 0.5"]
)
def test_a_divergence_keeps_its_digits_near_its_minimum(text, dtype):
    points = [(size, size * (1 + offset)) for size in (0.01, 40, -1000, 1e6) for offset in _OFFSETS]
    Case(text, ("X", "W")).assert_right(np.array(points, dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("text", "k", "flat_point"),
    [("X / k - log(X / k) - 1", 1234.5, 1234.5), ("1 - cos(k * X)", 0.0012345, 2 * np.pi / 0.0012345)],
)
def test_an_argument_that_widens_a_flat_point_widens_no_error(text, k, flat_point, dtype):
    Case(text, args=(("k", k),), defaults=(("k", k),)).assert_right((flat_point * (1 + _OFFSETS)).astype(dtype))
    Case(text, args=(("k", k),)).assert_right((flat_point * (1 + _OFFSETS)).astype(dtype))


@pytest.mark.parametrize("text", ["W * log(cosh(X))", "W * exp(X) / (1 + exp(X))**2", "log(cosh(W * X)) / W"])
def test_a_factor_may_leave_the_range_beside_a_huge_one(text):
    points = [(x, w) for x in (1e-30, 1e-4, 70, -75, 100, 3e38) for w in (1e-30, 1e-4, 9000, -1e30)]
    Case(text, ("X", "W")).assert_right(np.float32(points))
