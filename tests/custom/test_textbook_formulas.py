"""Formulas as papers and other libraries' manuals write them."""

import mpmath
import numpy as np
import pytest

import opreg
from opreg import core, workspace


def slopes(formula, x, orders, **args):
    opreg.define("Textbook", formula, **args)
    net = core.Net("orders")
    blobs = [net.Textbook("x", "y")]
    for _ in range(orders):
        blobs.append(net.AddGradientOperators([blobs[-1]])["x"])
    workspace.FeedBlob("x", x)
    workspace.RunNetOnce(net)
    return np.array(workspace.FetchBlobs(blobs[1:]))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("max(X, 0) + log1p(exp(-abs(X)))", [0.5, 0.25]),
        ("max(0, X) + min(0, a * expm1(X / a))", [1, 4]),
        ("max(X, 0)**2 + min(X, 0)**2", [0, 2]),
        ("max(0, X) + a * min(0, X)", [0.25]),
        # A slope between those of the two sides stays, and so does one between infinite ones.
        ("max(X, 0) + max(-X, 0)", [0]),
        ("min(max(X, 0), 6)", [0]),
        ("sqrt(max(X, 0)) - sqrt(max(-X, 0))", [0]),
    ],
)
def test_kinks_that_meet_at_zero(formula, expected):
    assert slopes(formula, np.array([0.0, -0.0]), len(expected), a=0.25).T.tolist() == [expected] * 2


def test_a_logistic_loss_learns_from_scores_of_zero(load):
    load("""
Logistic:
  doc: A loss.
  inputs: {X: Scores., T: Targets.}
  outputs: {Y: Losses.}
  formula: max(X, 0) - X * T + log1p(exp(-abs(X)))
""")
    net = core.Net("loss")
    grads = net.AddGradientOperators([net.Logistic(["x", "t"], "y")])
    workspace.FeedBlob("x", np.zeros(3))
    workspace.FeedBlob("t", np.array([0, 0.25, 1]))
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob(grads["x"]).tolist() == [0.5, 0.25, -0.5]


@pytest.mark.parametrize("formula", ["X * tanh(log1p(exp(X)))", "X * tanh(log(exp(X) + 1))", "X / (1 + exp(-2 * X))"])
def test_slopes_are_right_where_exp_overflows(formula):
    x = np.float32([-200, -1, 0, 2, 200])
    exact = eval(f"lambda X: {formula}", vars(mpmath).copy())
    with mpmath.workdps(40):
        expected = [[float(mpmath.diff(exact, float(each), order)) for each in x] for order in (1, 2)]
    np.testing.assert_allclose(slopes(formula, x, 2), expected, atol=2e-6)
