"""With no host to call, a ladder ends at float64."""

import numpy as np
import pytest

import opreg
from opreg import core, workspace
from tests import hostless
from tests.cuda.cases import compile_together
from tests.cuda.operators import CUDA, only_recording
from tests.scratch import scratch_registry  # noqa: F401
from tests.support import run_op


def on_cuda(formula, columns):
    workspace.ResetWorkspace()
    with core.DeviceScope(CUDA):
        net, blobs = hostless.net_of(formula)
        for name, column in zip(hostless.inputs_of(formula), columns):
            workspace.FeedBlob(name, column)
    workspace.RunNetOnce(net)
    return workspace.FetchBlobs(blobs)


def test_cancelling_and_overflowing_formulas_have_their_values_and_slopes(cupy):
    with only_recording() as launches:
        for formula in hostless.HARD:
            on_cuda(formula, hostless.hard(formula)[0])
    compile_together(launches)
    for formula in hostless.HARD:
        columns, expected = hostless.hard(formula)
        hostless.assert_close(on_cuda(formula, columns), expected, formula)


def test_random_formulas_are_no_worse_than_their_text(cupy):
    for formula in (*hostless.random_formulas(1, 2, "X"), *hostless.random_formulas(2, 3, "XW")):
        hostless.assert_no_worse_than_the_text(formula, lambda columns: on_cuda(formula, columns)[0])  # noqa: B023


def applied(name, *inputs, **args):
    with core.DeviceScope(CUDA):
        return run_op(name, *inputs, **args)


def test_an_argument_reaches_the_ladder_unrounded(cupy):
    opreg.define("Gap(X, W)", "exp(X) + exp(W) - a", a=1.0)
    for a in (0.3, 0.31):
        x = np.log(np.float32([a / 2]))
        np.testing.assert_allclose(applied("Gap", x, x, a=a), 2 * np.exp(x.astype("d")) - a, 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_ladder_between_the_reductions_of_a_row(cupy, dtype):
    opreg.define("Spread", "X * (sqrt(1 + mean(X**2)) - 1) + sum(X / (1 - exp(-X)))")
    x = np.float32([[1, -2, 30], [0.5, 3, -800]]).astype(dtype)
    wide = x.astype("d")
    with np.errstate(over="ignore"):
        total = np.sum(wide / -np.expm1(-wide), 1, keepdims=True)
    expected = wide * (np.sqrt(1 + np.mean(wide**2, 1, keepdims=True)) - 1) + total
    np.testing.assert_allclose(applied("Spread", x), expected, 8 * np.finfo(dtype).eps)
