"""One plan serves every size, every value of a float argument, and every thread."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opreg
from opreg import functional
from opreg.runtime import routines
from tests.scratch import scratch_registry  # noqa: F401

X = np.linspace(-3, 3, 64)


def test_a_new_slope_plans_nothing(monkeypatch):
    functional.leaky_relu(X, np.array(0.5))  # No shortcut takes this, so it is planned.
    monkeypatch.setattr(routines, "planned", None)
    for slope in (0.1, -3.0, 1e300, np.float32(0.25), 3, np.array(0.7)):
        np.testing.assert_array_equal(functional.leaky_relu(X, slope), np.where(X < 0, slope * X, X))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_value_takes_its_own_branch_and_scalars(dtype):
    opreg.define("Mixed", "(abs(X) ** p / b if a > 1 else X * log(a)) + a / b", a=1.0, b=1.0, p=1.0)
    x = X.astype(dtype)
    for a, b, p in [
        (2.0, 3.0, 2.0),
        (0.5, 3.0, 2.0),
        (3.0, 0.0, 2.5),
        (-1.0, 1.0, 1.0),
        (4.0, 2.0, 0.5),
        (0.7, 9.0, 3.0),
    ] * 2:
        with np.errstate(all="ignore"):
            expected = (abs(X) ** p / b if a > 1 else X * np.log(a)) + np.float64(a) / b
        np.testing.assert_allclose(functional.mixed(x, a=a, b=b, p=p), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("bad", [-1.0, float("nan")])
def test_a_new_value_is_still_checked(bad):
    functional.clipped_relu(X, z=2.0)
    with pytest.raises(opreg.OpregError, match="argument 'z' must"):
        functional.clipped_relu(X, z=bad)


def test_threads_share_a_plan():
    def holds(slope):
        x = np.full(50_000, -slope)
        return all((functional.leaky_relu(x, slope) == -slope * slope).all() for _ in range(100))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(holds, [0.5, 2.0, 3.0, 4.0]))


def test_a_new_size_plans_nothing(monkeypatch):
    functional.leaky_relu(X, np.array(0.5))  # No shortcut takes this, so it is planned.
    monkeypatch.setattr(routines, "planned", None)
    for shape in [(), (0,), (1,), (3, 7), (4095,), (4096,), (32_768,), (32_769,), (3, 200_001)] * 2:
        x = np.random.default_rng(0).standard_normal(shape)
        np.testing.assert_array_equal(functional.leaky_relu(x, 0.3), np.where(x < 0, 0.3 * x, x), strict=True)


def test_a_repeated_small_call_skips_python_and_leaks_nothing(monkeypatch):
    calls = [
        lambda a: functional.leaky_relu(X, a),
        lambda a: functional.hard_sigmoid(X, beta=a, alpha=2 * a),
        lambda a: functional.swiglu(X, X, alpha=np.float64(a)),
        lambda a: functional.elu(X, round(10 * a)),
        lambda a: functional.selu(X, out=X * 0, scale=a),
        lambda a: functional.selu(np.tile(X, 300), a, out=None),
        lambda a: functional.softmax(X.reshape(8, 8), axis=1),
        lambda a: functional.prelu(X.reshape(8, 8), X[:8]),
    ]
    expected = [call(0.3) for call in calls]
    for call in calls:
        call(0.7)
    monkeypatch.setattr(functional, "run_operator", None)
    references = sys.getrefcount(X), sys.getrefcount(X.dtype), sys.getrefcount(expected[0])
    for call, wanted in list(zip(calls, expected)) * 50:
        np.testing.assert_array_equal(call(0.3), wanted, strict=True)
    assert (sys.getrefcount(X), sys.getrefcount(X.dtype), sys.getrefcount(expected[0])) == references


def test_a_call_that_is_only_alike_is_not_repeated():
    grid = X.reshape(8, 8)
    for x in (grid, grid.T, grid[::2], grid.astype(">f8"), grid.astype("f"), grid.reshape(4, 16), grid.tolist()) * 2:
        wide = np.asarray(x, float)
        np.testing.assert_allclose(functional.swiglu(x, x), wide * wide / (1 + np.exp(-wide)), rtol=1e-6)
        np.testing.assert_allclose(functional.softmax(x), np.exp(wide) / np.exp(wide).sum(1)[:, None], rtol=1e-6)
    for alpha, beta in [(0.1, 0.4), (0.4, 0.1)]:
        expected = np.clip(alpha * X + beta, 0, 1)
        np.testing.assert_allclose(functional.hard_sigmoid(X, alpha=alpha, beta=beta), expected, atol=1e-15)
        np.testing.assert_allclose(functional.hard_sigmoid(X, beta=beta, alpha=alpha), expected, atol=1e-15)
    with pytest.raises(opreg.OpregError, match="must have the shape"):
        functional.swiglu(grid, grid[:4])
    with pytest.raises(opreg.OpregError, match="masked"):
        functional.swiglu(grid, np.ma.array(grid))


def test_whole_numbers_beyond_a_float_s_stay_exact():
    x = np.array([2**62, -(2**62)])
    for bound in (5, 2**53 + 1, 5, 6, 2**60 + 1, 10**30):
        assert functional.clip(x, -1, bound).tolist() == [min(bound, 2**62), -1]
