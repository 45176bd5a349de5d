"""Activations that join several elements, against SciPy and torch."""

import numpy as np
import pytest

from opreg import OpregError, core, workspace
from tests.ops.activations.definitions import ROWS
from tests.ops.activations.measure import FLOATS, assert_at_most, ulps, value_and_gradients
from tests.support import needs, run_op


@pytest.mark.parametrize("shape", [(5, 1), (200, 2), (200, 10), (20, 33), (8, 1000), (1, 1_000_003)])
@pytest.mark.parametrize("op", ROWS)
def test_float32_rows_keep_their_relative_precision(op, shape, rng):
    for spread, offset in ((0, 3), (0.01, 0), (3, 0), (20, -1e4)):
        x = (spread * rng.standard_normal(shape) + offset).astype(np.float32)
        np.testing.assert_allclose(run_op(op, x), ROWS[op](x.astype(np.float64)), rtol=1e-5, atol=1e-37)


@pytest.mark.parametrize("length", [3, 70_000])
@pytest.mark.parametrize("op", ROWS)
def test_other_types_of_rows(op, length, rng):
    for dtype in FLOATS[:2]:
        x = (4 * rng.standard_normal((3, length))).astype(dtype)
        assert_at_most(ulps(run_op(op, x), ROWS[op](x.astype(np.float64))).ravel(), 1, x.ravel())
    x = 30 * rng.standard_normal((3, length))
    np.testing.assert_allclose(run_op(op, x), ROWS[op](x), rtol=1e-13)


def test_log_softmax_keeps_the_tail_of_a_confident_row():
    y = run_op("LogSoftmax", np.float32([[0, -30, -80], [60, 0, 0]]))
    np.testing.assert_allclose(y[:, 0], [-np.exp(-30), -2 * np.exp(-60)], rtol=1e-6)


def test_a_huge_value_keeps_its_digits_beside_a_closed_gate():
    y, dx = value_and_gradients("Glu", [np.float32([2.0**100, -110])])
    np.testing.assert_allclose([y[0], dx[1]], 2.0**100 * np.exp(-110), rtol=1e-6)


def test_the_curvature_of_a_gate_near_zero():
    net, workspace.blobs["x"] = core.Net("glu"), np.float32([1, 1e-10])
    workspace.blobs["by gate"], slope = np.float32([0, 1]), net.AddGradientOperators([net.Glu("x", "y")])["x"]
    curvature = net.AddGradientOperators({slope: "by gate"})["x"]
    workspace.RunNetOnce(net)
    np.testing.assert_allclose(workspace.FetchBlob(curvature), [0.25, -1e-10 / 8], rtol=1e-6)


def test_rows_with_infinities_and_nan():
    x = np.float32([[np.inf, 1, np.inf], [-np.inf, 5, -np.inf], [3e38, -3e38, 0], [1, np.nan, 2], [np.inf, np.nan, 0]])
    want = np.array([[0.5, 0, 0.5], [0, 1, 0], [1, 0, 0], [np.nan] * 3, [np.nan] * 3])
    np.testing.assert_array_equal(run_op("Softmax", x), want)
    y, dx = value_and_gradients("LogSoftmax", [x])
    np.testing.assert_allclose(np.exp(y), want, rtol=1e-6)
    np.testing.assert_allclose(dx, 1 - 3 * want, rtol=1e-6)
    np.testing.assert_array_equal(run_op("Hardmax", x), [[1, 0, 0], *want[1:]])


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_hardmax_marks_the_first_maximum(axis, rng):
    x = rng.integers(0, 4, (3, 5, 37)).astype(np.float16)
    x[0] = -np.inf
    rows = x.reshape(-1, np.prod(x.shape[axis:]))
    y, dx = value_and_gradients("Hardmax", [x], axis=axis)
    np.testing.assert_array_equal(y.reshape(rows.shape), np.arange(rows.shape[1]) == rows.argmax(1)[:, None])
    np.testing.assert_array_equal(dx, np.zeros_like(x), strict=True)


def _maxout(torch, x, pool_size=2, axis=1):
    return x.movedim(axis, -1).unflatten(-1, (-1, pool_size)).amax(-1).movedim(-1, axis)


IN_TORCH = {
    "Softmax": lambda torch, x, axis=1: x.flatten(axis).softmax(-1).view_as(x),
    "LogSoftmax": lambda torch, x, axis=1: x.flatten(axis).log_softmax(-1).view_as(x),
    "Glu": lambda torch, x, dim=-1: torch.nn.functional.glu(x, dim),
    "CRelu": lambda torch, x, axis=1: torch.cat([x.relu(), (-x).relu()], axis),
    "Maxout": _maxout,
    "SwiGlu": lambda torch, a, b: torch.nn.functional.silu(a) * b,
    "GeGlu": lambda torch, a, b, fast_gelu=False: (
        b * torch.nn.functional.gelu(a, approximate="tanh" if fast_gelu else "none")
    ),
}


@pytest.mark.parametrize(
    ("op", "args"),
    [
        *[(op, {}) for op in IN_TORCH],
        ("LogSoftmax", {"axis": -1}),
        ("Glu", {"dim": 1}),
        ("CRelu", {"axis": -1}),
        ("Maxout", {"pool_size": 1}),
        ("Maxout", {"pool_size": 3, "axis": -1}),
        ("Maxout", {"pool_size": 18}),
        ("Maxout", {"pool_size": 21, "axis": 2}),
        ("GeGlu", {"fast_gelu": True}),
    ],
    ids=str,
)
def test_orders_zero_to_three_match_torch(op, args, rng):
    """Each order differentiates the sum of the cubes of the one before, so that every path carries a gradient."""
    torch = needs("torch")
    names, net = ["a", "b"][: 2 if op in ("SwiGlu", "GeGlu") else 1], core.Net("orders")
    tensors = [torch.tensor(rng.uniform(-1, 1, (2, 36, 42)), requires_grad=True) for _ in names]
    for name, tensor in zip(names, tensors):
        workspace.FeedBlob(name, tensor.detach().numpy())
    ours, theirs = [[getattr(net, op)(names, "y", **args)]], [[IN_TORCH[op](torch, *tensors, **args)]]
    for _ in range(3):
        gradients = net.AddGradientOperators([net.Mul([net.Mul([blob, blob]), blob]) for blob in ours[-1]])
        ours.append([gradients[name] for name in names])
        theirs.append(torch.autograd.grad(sum((y**3).sum() for y in theirs[-1]), tensors, create_graph=True))
    workspace.RunNetOnce(net)
    for order, (blobs, results) in enumerate(zip(ours, theirs)):
        for blob, result in zip(blobs, results):
            want = result.detach().numpy()
            got = workspace.FetchBlob(blob)
            np.testing.assert_allclose(got, want, 1e-9, 1e-12 * abs(want).max(), err_msg=f"order {order}", strict=True)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("pool_size", [3, 20])
def test_maxout_gives_a_tie_to_the_first_and_keeps_nan(pool_size, dtype):
    x = np.zeros((3, pool_size), dtype)
    x[0, 1:], x[1], x[2, 1] = 7, -np.inf, np.nan
    y, dx = value_and_gradients("Maxout", [x], pool_size=pool_size)
    np.testing.assert_array_equal(y.astype(float), [[7], [-np.inf], [np.nan]])
    np.testing.assert_array_equal(dx.astype(float), [*np.eye(pool_size)[[1, 0]], [np.nan] * pool_size])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_crelu_and_glu_at_zero_infinity_and_nan(dtype):
    inf, nan = np.inf, np.nan
    x = np.array([-inf, 0, inf, nan], dtype)
    y, dx = value_and_gradients("CRelu", [x], np.arange(1, 9).astype(dtype))
    np.testing.assert_array_equal(y.astype(float), [0, 0, inf, nan, inf, 0, 0, nan])
    np.testing.assert_array_equal(dx.astype(float), [-5, 0, 3, nan])
    y, dx = value_and_gradients("Glu", [np.concatenate([np.full(4, 2, dtype), x])])
    np.testing.assert_array_equal(y.astype(float), [0, 1, 2, nan])
    np.testing.assert_array_equal(dx.astype(float), [0, 0.5, 1, nan, 0, 0.5, 0, nan])


@pytest.mark.parametrize("shape", [(0, 4), (3, 0)])
@pytest.mark.parametrize(
    ("op", "growth"), [("Softmax", 1), ("LogSoftmax", 1), ("Hardmax", 1), ("Glu", 0.5), ("CRelu", 2), ("Maxout", 0.5)]
)
def test_empty_tensors(op, growth, shape):
    y, dx = value_and_gradients(op, [np.zeros(shape, np.float32)])
    assert (y.shape, dx.shape) == ((shape[0], shape[1] * growth), shape)


@pytest.mark.parametrize(
    ("op", "shapes", "args", "message"),
    [
        ("Glu", [(2, 3)], {}, "even size"),
        ("Glu", [()], {}, "dim -1 is out of range"),
        ("CRelu", [(2, 3)], {"axis": 2}, "axis 2 is out of range"),
        ("Maxout", [(2, 4)], {"pool_size": 3}, "multiple of pool_size 3"),
        ("LogSoftmax", [(2, 3)], {"axis": -3}, "axis -3 is out of range"),
        ("SwiGlu", [(2, 3), (3,)], {}, "B must have the shape of A"),
        ("GluGradient", [(2, 4), (2, 4)], {}, r"dY must have shape \(2, 2\)"),
        ("CReluGradient", [(2, 4), (2, 4)], {}, r"dY must have shape \(2, 8\)"),
        ("MaxoutGradient", [(2, 4), (1, 2)], {}, r"dY must have shape \(2, 2\)"),
        ("CReluGradientGradient", [(2, 4), (2, 8)], {}, r"ddX must have shape \(2, 4\)"),
        ("MaxoutGradientGradient", [(2, 4), (2, 2)], {}, r"ddX must have shape \(2, 4\)"),
    ],
)
def test_wrong_shapes_are_refused(op, shapes, args, message):
    with pytest.raises(OpregError, match=message):
        run_op(op, *(np.ones(shape, np.float32) for shape in shapes), **args)
