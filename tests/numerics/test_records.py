"""What each function's record says of it is true. tests/backends/test_mathlib.py holds the kernels to their errors."""

from itertools import pairwise

import mpmath as mp
import numpy as np
import pytest

from opreg.formula.evaluate import evaluate
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import node, var
from opreg.numerics.truth import Truth
from tests.numerics import reference

X, Y = var("X"), var("Y")
SIZES = np.r_[1e-30, 1e-9, 0.01, np.linspace(0.1, 0.9, 5), 0.999, 1.001, np.linspace(1.3, 6, 6), 2.5, 15, 25, 300]
each_function = pytest.mark.parametrize("name", FUNCTIONS)
each_smooth_one = pytest.mark.parametrize("name", [name for name in FUNCTIONS if FUNCTIONS[name].shape != "steps"])


@pytest.fixture(autouse=True)
def digits():
    with mp.workprec(400):
        yield


def table(name):
    """Points in the domain, in order, and the values there."""
    low, high = FUNCTIONS[name].domain
    points = [x for x in np.sort(np.r_[-SIZES, SIZES]).tolist() if low < x < high]
    return points, [reference.FUNCTIONS[name](mp.mpf(x)) for x in points]


def true_slopes(name, points):
    # Where a function is flat, its slope lies far down among the digits.
    return [mp.diff(reference.FUNCTIONS[name], x, h=abs(x) * mp.mpf(2) ** -60, addprec=300) for x in points]


def exactly(root, points):
    return [Truth([root]).at({X: x})[0] for x in points]


def assert_same(found, expected, tolerance=2e-16):
    np.testing.assert_allclose(found, list(map(float, expected)), tolerance, 1e-200)


@each_function
def test_numpy_the_ball_and_the_meaning_give_its_value(name):
    record, (points, values) = FUNCTIONS[name], table(name)
    assert_same(record.numpy(np.array(points)), values, 1e-13 if record.drift else 1e-15)
    assert_same(exactly(node(name, X), points), values)
    if record.meaning:
        assert_same(exactly(record.meaning(X), points), values)


@each_function
def test_its_domain_range_and_shape(name):
    record, (points, values) = FUNCTIONS[name], table(name)
    assert all(record.range[0] <= value <= record.range[1] for value in values)
    for outside in filter(np.isfinite, np.add(record.domain, [-1e-9, 1e-9]).tolist()):
        with pytest.raises(reference.UndefinedError):
            reference.in_mpmath(f"{name}(X)", "X")(mp.mpf(outside))
    for (x, a), (_, b) in pairwise(zip(points, values) if record.shape != "waves" else ()):
        rises = {"rises": True, "steps": True, "falls": False, "peak": x < 0, "valley": x > 0}[record.shape]
        assert a == b or (b > a) == rises
    if record.shape in ("peak", "valley"):
        assert values == values[::-1]
    if record.range[0] == 0 and record.domain[0] < 0:  # The judge's bound for a tail that underflows
        assert all(value < 4 * mp.exp(-abs(x)) for x, value in zip(points, values) if value < 1e-10)


@each_smooth_one
def test_its_slope_condition_and_steepness(name):
    record, (points, values) = FUNCTIONS[name], table(name)
    slopes = true_slopes(name, points)
    assert_same(exactly(record.slope_at(X, node(name, X)), points), slopes)
    for x, y, slope in zip(points, values, slopes):
        stated = min(record.condition, record.condition_above_zero) if x > 0 else record.condition
        assert abs(x * slope / y) <= stated * (1 + 1e-15)
    for off in (-record.error, record.error) if record.steepness else ():
        computed = [float(value * (1 + off * mp.mpf(2) ** -53)) for value in values]
        (bounds,) = evaluate([record.steepness(X, Y)], {X: np.array(points), Y: np.clip(computed, *record.range)})
        assert (bounds >= np.array([float(abs(slope)) for slope in slopes]) * (1 - 1e-14)).all()
