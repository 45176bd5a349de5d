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


@pytest.mark.parametrize("k", [0.7, 0.7312, -0.5001, 0.3123, 0.01234, 3.217])
def test_snake_keeps_its_bound_where_it_is_flat_and_among_huge_inputs(k):
    flat = np.outer(np.pi / k * np.array([-0.25, 0.75, -7.25]), 1 + _OFFSETS).ravel()
    points = np.r_[np.linspace(-3, 3, 40), 1e6, flat, -3e30, np.linspace(-9, 9, 20)]  # past one turn of the hot loop
    Case("X + sin(k * X)**2 / k", args=(("k", k),)).assert_right(np.float32(points))


def test_an_argument_that_narrows_a_flat_point_does_not_undo_a_divisor_that_widens_it():
    points = [(2 * np.pi / 1.2345 * size * (1 + offset), size) for size in (40, 1e4) for offset in _OFFSETS]
    Case("1 - cos(k * (X / W))", ("X", "W"), (("k", 1.2345),)).assert_right(np.float32(points))


@pytest.mark.parametrize("text", ["W * log(cosh(X))", "W * exp(X) / (1 + exp(X))**2", "log(cosh(W * X)) / W"])
def test_a_factor_may_leave_the_range_beside_a_huge_one(text):
    points = [(x, w) for x in (1e-30, 1e-4, 70, -75, 100, 3e38) for w in (1e-30, 1e-4, 9000, -1e30)]
    Case(text, ("X", "W")).assert_right(np.float32(points))


def _around(points, dtype):
    """Each X with its neighbours, so that the product or quotient with W rounds onto the edge from both sides."""
    x, w = np.array(points, dtype).T
    moved = [x + count * np.spacing(x) for count in range(-2, 3)]
    return np.c_[np.concatenate(moved), np.tile(w, len(moved))].astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("text", "joint"),
    [
        ("round(X / W) * W", lambda w: 2.5 * w),
        ("floor(X / W)", lambda w: 10 * w),
        ("tanh(X * W) if X * W > 1 else 0", lambda w: 1 / w),
        ("tanh(X * W) if X * W > 300 else 0", lambda w: 300 / w),
        ("exp(min(W * X, 4))", lambda w: 4 / w),
        ("-log(1 - W * X)", lambda w: 1 / w),
        ("log(W * X - 0.001)", lambda w: 0.001 / w),
        ("tan(W * X)", lambda w: np.pi / 2 / w),
        ("sigmoid(1e9 * (W * X - 1))", lambda w: 1 / w),
    ],
)
def test_a_product_is_not_rounded_onto_a_jump_or_a_pole(text, joint, dtype):
    Case(text, ("X", "W")).assert_right(_around([(joint(w), w) for w in (0.1, 0.7, 1.3, -0.37)], dtype))


def test_a_quotient_by_an_argument_is_not_rounded_onto_a_jump():
    points = np.float32(0.37 * np.arange(1, 25))
    Case("sigmoid(X / a) + floor(X / a)", args=(("a", 0.37),)).assert_right(points)


def test_a_wave_keeps_its_crests_far_from_zero():
    crests = (np.arange(100_000, 400_000) + 0.5) * np.pi / float(np.float32(0.7))
    nearest = crests[np.argsort(abs(crests - np.float32(crests)))[:20]]
    Case("sin(W * X)", ("X", "W")).assert_right(np.float32(np.c_[nearest, np.full(20, 0.7)]))


@pytest.mark.parametrize("text", ["X * sigmoid(W * X)", "X * erf(W * X)", "X + sin(W * X)**2 / W"])
def test_zero_times_an_infinite_scale_gets_its_limit(text):
    assert Case(text, ("X", "W")).computed(np.float32([[0, np.inf], [0, -np.inf]]), 1)[0].tolist() == [0, 0]


@pytest.mark.parametrize("text", ["V * tanh(k * (W * X))", "sin(W * X)**2 / (V * k)", "V * log(k - W * X)"])
def test_a_product_may_stand_beside_a_third_input_and_an_argument(text):
    points = _around([(1.7 / w, w) for w in (0.1, 0.7, 1.3, -0.37)], "float32")
    Case(text, ("X", "W", "V"), (("k", 1.7),)).assert_right(np.c_[points, np.full(len(points), 0.3, "f")])
