"""Exact gradients never replace what a user has written on purpose."""

import numpy as np
import pytest

import opreg
from opreg import core, workspace
from tests.support import needs

GATE = "Gate: {doc: A., inputs: {X: x}, outputs: {Y: y}, formula: sigmoid(X), gradient: {X: '%s'}}"


def in_a_net(x, name="Gate", **options):
    net = core.Net("n")
    grads = net.AddGradientOperators([getattr(net, name)("x", "y", **options)])
    workspace.FeedBlob("x", np.float32([x]))
    workspace.RunNetOnce(net)
    return workspace.FetchBlob(grads["x"]).item()


def in_torch(x):
    leaf = needs("torch").tensor([x], requires_grad=True)
    needs("opreg.torch").function("Gate")(leaf).backward()
    return leaf.grad.item()


def in_jax(x):
    return needs("jax").grad(needs("opreg.jax").function("Gate"))(x).item()


@pytest.mark.parametrize("slope", [in_a_net, in_torch, in_jax])
@pytest.mark.parametrize(
    ("gradient", "x", "expected"),
    [
        ("max(Y * (1 - Y), 1e-4) * dY", 20.0, 1e-4),
        ("0 if X == 0 else Y * (1 - Y) * dY", 0.0, 0),
        ("Y * (1 - Y) * dY", 20.0, np.exp(-20)),
    ],
)
def test_a_written_gradient_stays_if_it_differs_anywhere(slope, gradient, x, expected, load):
    load(GATE % gradient)
    np.testing.assert_allclose(slope(x), expected, 1e-6)


def test_an_engine_for_a_gradient_operator_is_used_where_it_is_asked_for():
    opreg.implementation("SigmoidGradient", engine="MINE")(lambda Y, dY: 7 * dY)
    assert in_a_net(20, "Sigmoid", engine="OTHER,MINE") == 7
    np.testing.assert_allclose(in_a_net(20, "Sigmoid", engine="OTHER"), np.exp(-20), 1e-6)
