"""One plan serves every value of a float argument, and every thread."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opreg
from opreg import functional
from opreg.runtime import eager
from tests.scratch import scratch_registry  # noqa: F401

X = np.linspace(-3, 3, 64)


def test_a_new_slope_plans_nothing(monkeypatch):
    functional.leaky_relu(X, 0.5)
    monkeypatch.setattr(eager, "_plan", None)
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
