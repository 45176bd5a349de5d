"""Calls of operators, and reductions along the last axis."""

import numpy as np
import pytest

import opreg
from opreg import SchemaError, core, functional, workspace
from tests.support import needs


def derivatives(op_type, arrays, seed, orders=1, **args):
    """The output, the inputs' gradients and, for order 2, the gradients of the first one's sum of squares."""
    net, names = core.Net("n"), [f"in{index}" for index in range(len(arrays))]
    for name, array in zip([*names, "seed"], [*arrays, seed]):
        workspace.FeedBlob(name, array)
    blobs = [getattr(net, op_type)(names, "y", **args)]
    grads = net.AddGradientOperators({"y": "seed"})
    blobs += [grads[name] for name in names]
    if orders == 2:
        blobs += list(map(net.AddGradientOperators([net.Sqr(blobs[1])]).get, names[:2]))
    workspace.RunNetOnce(net)
    return workspace.FetchBlobs(blobs)


def torch_derivatives(function, arrays, seed, orders=1):
    torch = needs("torch")

    inputs = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]
    y = function(torch, *inputs)
    results = [y, *torch.autograd.grad(y, inputs, torch.tensor(seed, dtype=torch.float64), create_graph=True)]
    results += torch.autograd.grad((results[1] ** 2).sum(), inputs[:2]) if orders == 2 else []
    return [each.detach().numpy() for each in results]


def assert_all_close(found, expected, tolerance=1e-11):
    assert [each.shape for each in found] == [each.shape for each in expected]
    for ours, theirs in zip(found, expected):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def test_a_call_is_the_callee_s_formula(rng):
    opreg.define("Twice", "k * X", k=2.0)
    opreg.define("Gated(A, B)", "Swish(A, alpha=2) * Twice(B) + LeakyRelu(Max(A, B, 0.5) - 1, alpha=s / 2)", s=1.0)
    a, b, seed = rng.normal(size=(3, 21))

    def gated(torch, a, b):
        return a * torch.sigmoid(2 * a) * 2 * b + torch.nn.functional.leaky_relu(a.maximum(b).clamp(0.5) - 1, 0.2)

    assert_all_close(derivatives("Gated", [a, b], seed, s=0.4), torch_derivatives(gated, [a, b], seed))


def test_a_callee_keeps_what_it_stops_and_its_nan(load):
    load("""
        Frozen: {doc: A., inputs: {X: x}, outputs: {Y: y}, formula: X**2, gradient: none}
        Half: {doc: B., inputs: {A: a, B: {doc: b, differentiable: false}}, outputs: {Y: y}, formula: A * B}
        Grows: {doc: C., inputs: {X: x}, outputs: {Y: y}, formula: exp(2 * X), gradient: {X: 2 * Y * dY}}
    """)
    opreg.define("Caller", "X * Frozen(X) + Half(X, X) + Grows(X - 3) + StopGradient(X)")
    assert_all_close(derivatives("Caller", [np.array([3.0])], np.ones(1)), np.array([[40.0], [14.0]]))
    opreg.define("Gated(A, B)", "ThresholdedRelu(A) * B")
    assert np.isnan(functional.gated(np.array([np.nan]), np.ones(1)))


@pytest.mark.parametrize(
    ("formula", "gradient"), [("floor(X)", "dY"), ("X", "clip(dY, -50, 50)"), ("relu(X - 3)", "dY if X >= 3 else 0")]
)
def test_a_callee_with_a_gradient_of_its_own_is_refused(load, formula, gradient):
    load(f"Own: {{doc: A., inputs: {{X: x}}, outputs: {{Y: y}}, formula: '{formula}', gradient: {{X: '{gradient}'}}}}")
    with pytest.raises(SchemaError, match="cannot call Own: its gradient is written by hand"):
        opreg.define("Caller", "2 * Own(X)")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Softmax(X)", "only a pointwise operator"),
        ("Swish(X, 2)", "arguments go by keyword"),
        ("Swish(X, alhpa=2)", "Did you mean 'alpha'"),
        ("Swish(X, alpha=1, alpha=2)", "twice"),
        ("Swish(X, **X)", "no argument"),
        ("ClippedRelu(X, z=-1)", "must satisfy"),
        ("Pow(X)", "'exponent' is required"),
        ("gelu(X)", "Did you mean 'Gelu'"),
        ("Caller(X)", "unknown function 'Caller'"),
        ("mean(X, axis=0)", "runs along the last axis"),
        ("max(X)", "write amax"),
        ("Long(Long(Long(X)))", "the limit is 200"),
    ],
)
def test_a_bad_call_is_named(formula, message):
    opreg.define("Caller", "X")
    opreg.define("Long", "sin(" * 70 + "X" + ")" * 70)
    with pytest.raises(SchemaError, match=message):
        opreg.define("Caller", formula)


def rms(x):
    return x / (x.square().mean(-1, keepdim=True) + 1e-6).sqrt()


ROWS = {
    "RMS(X, G)": ("G * X / sqrt(mean(X**2) + 1e-6)", [(19,)], lambda torch, x, g: g * rms(x)),
    "Layer(X, G, B)": (
        "G * (X - mean(X)) / sqrt(mean((X - mean(X))**2) + 1e-5) + B",
        [(19,), (19,)],
        lambda torch, x, g, b: torch.nn.functional.layer_norm(x, (19,), g, b),
    ),
    "Poly(X, U, V, B)": (
        "U * X / sqrt(mean(X**2) + 1e-6) + V * X**2 / sqrt(mean(X**4) + 1e-6) + B",
        [(1,), (), (1,)],
        lambda torch, x, u, v, b: u * rms(x) + v * rms(x**2) + b,
    ),
    "Peak(X, G)": (
        "X / amax(abs(G * X)) + sum(G)",
        [(19,)],
        lambda torch, x, g: x / (g * x).abs().amax(-1, keepdim=True) + g.sum(),
    ),
}


@pytest.mark.parametrize("head", ROWS)
def test_norms_agree_with_torch(head, rng):
    formula, shapes, function = ROWS[head]
    name = opreg.define(head, formula).name
    for shape, orders in (((2, 3, 19), 2), ((19,), 1)):
        arrays, seed = [rng.normal(size=each) for each in (shape, *shapes)], rng.normal(size=shape)
        assert_all_close(derivatives(name, arrays, seed, orders), torch_derivatives(function, arrays, seed, orders))


@pytest.mark.parametrize(("head", "scale", "shift"), [("RMS(X, G)", 1e25, 0), ("Layer(X, G, B)", 1, 1e5)])
def test_float32_norms_keep_their_digits_far_from_1(head, scale, shift, rng):
    formula, shapes, function = ROWS[head]
    *arrays, seed = (rng.normal(size=each).astype(np.float32) for each in ((5, 19), *shapes, (5, 19)))
    arrays[0] = arrays[0] * np.float32(scale) + np.float32(shift)
    found = derivatives(opreg.define(head, formula).name, arrays, seed)
    for ours, theirs in zip(found, torch_derivatives(function, arrays, seed)):
        np.testing.assert_allclose(ours, theirs, rtol=2e-7)


def test_amax_shares_its_slope_at_a_tie_and_keeps_infinities():
    opreg.define("Top", "amax(X)")
    x = np.float32([[1, 3, 3], [0, np.inf, 1], [-np.inf] * 3, [1, np.nan, 2]])
    y, slope = derivatives("Top", [x], np.ones_like(x))
    np.testing.assert_array_equal(y, np.repeat(x.max(-1, keepdims=True), 3, -1))
    np.testing.assert_array_equal(slope[0], [0, 1.5, 1.5])


@pytest.mark.parametrize("shape", [(2, 4, 4), (4,), (0, 4), (3, 1), (3, 0), ()])
def test_a_per_channel_input_lies_along_the_last_axis(load, shape, rng):
    load("""
        Scaled:
          doc: A norm.
          inputs: {X: x, G: {doc: g, per_channel: true, initial: 1}}
          outputs: {Y: y}
          formula: G * X / sqrt(mean(X**2) + 1e-6)
    """)
    arrays = [rng.normal(size=each).astype(np.float32) for each in (shape, shape[-1:], shape)]
    expected = torch_derivatives(lambda torch, x, g: g * rms(x), arrays[:2], arrays[2])
    assert_all_close(derivatives("Scaled", arrays[:2], arrays[2]), expected, 1e-5)


def test_a_call_of_a_built_in_activation_has_its_slopes_at_the_kinks():
    x = np.array([-3, -2.5, -1, -0.5, 0, 0.5, 1, 2.5, 3, 6, 20])
    for name in ("Relu", "LeakyRelu", "HardSigmoid", "Relu6", "HardSwish", "Elu", "Selu", "Hardshrink", "Softshrink"):
        opreg.define("Caller", f"{name}(X)")
        slopes = [derivatives(each, [x], np.ones_like(x)) for each in ("Caller", name)]
        np.testing.assert_allclose(*slopes, rtol=1e-12, atol=1e-15, err_msg=name)
