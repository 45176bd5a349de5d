"""Gathering, slicing, repeating, counting and reducing, against torch and NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opreg import OpregError, core, workspace
from tests.support import needs, run_op

torch = needs("torch")
interpolate = torch.nn.functional.interpolate

PAIRS = np.array([[2, -1], [0, 2], [2, 2]])
LENGTHS = np.int32([1, 5, 3] * 4)
INSIDE = torch.arange(5) < torch.tensor(LENGTHS).reshape(3, 4, 1)
CHOICE = np.arange(2 * 12).reshape(2, 3, 4, 1) % 3 == 0
# The operator, its inputs after X, its arguments, and what torch makes of an X of shape (3, 4, 5)
CASES = [
    ("Gather", [PAIRS], {}, lambda x: x[PAIRS]),
    ("Gather", [PAIRS.astype("i")], {"axis": -1}, lambda x: x[..., PAIRS]),
    ("Gather", [np.array(1)], {"axis": 1}, lambda x: x[:, 1]),
    ("Gather", [PAIRS[:0]], {"axis": 1}, lambda x: x[:, PAIRS[:0]]),
    ("Gather", [PAIRS], {"axis": 1, "match_outer": 1}, lambda x: x[[[0], [1], [2]], PAIRS]),
    ("GatherElements", [PAIRS[None]], {"axis": 1}, lambda x: x.gather(1, torch.tensor(PAIRS[None] % 4))),
    ("GatherND", [PAIRS], {}, lambda x: x[PAIRS[:, 0], PAIRS[:, 1]]),
    ("GatherND", [PAIRS], {"batch_dims": 1}, lambda x: x[[0, 1, 2], PAIRS[:, 0], PAIRS[:, 1]]),
    ("Slice", [], {"starts": [0, 1, -3], "ends": [-1, -2, 99]}, lambda x: x[:, 1:3, 3:]),
    ("Slice", [np.int32([3, 1]), np.int32([3, 2])], {}, lambda x: x[3:, 1:2]),
    (
        "Slice",
        [np.array([-1, 1]), np.array([-99, -1]), np.array([-2, 2])],
        {"axes": [2, 1], "as_numpy": 1},
        lambda x: x.flip(2)[:, 1:-1:2, ::2],
    ),
    ("Expand", [np.array([2, -1, 1, 5])], {}, lambda x: x.expand(2, 3, 4, 5)),
    ("Tile", [], {"tiles": 2, "axis": -2}, lambda x: x.repeat(1, 2, 1)),
    ("Tile", [np.array([2, 1, 3])], {}, lambda x: x.repeat(2, 1, 3)),
    ("Trilu", [], {"k": 1}, lambda x: x.triu(1)),
    ("Trilu", [np.array(-1)], {"upper": 0}, lambda x: x.tril(-1)),
    ("CumSum", [], {"axis": 1}, lambda x: x.cumsum(1)),
    ("CumSum", [], {"axis": -1, "exclusive": 1, "reverse": 1}, lambda x: x.flip(2).cumsum(2).flip(2) - x),
    (
        "Resize",
        [np.array([7, 3])],
        {"axes": [1, 2], "mode": "linear"},
        lambda x: interpolate(x[None], (7, 3), mode="bilinear")[0],
    ),
    ("Resize", [np.array([3, 9, 4])], {"mode": "cubic"}, lambda x: interpolate(x[None], (9, 4), mode="bicubic")[0]),
    ("Resize", [np.float32([1, 1, 2])], {}, lambda x: x.repeat_interleave(2, 2)),
    ("ReduceMax", [], {"axes": [0, 2]}, lambda x: x.amax((0, 2), True)),
    ("ReduceMin", [], {"axes": [1], "keepdims": 0}, lambda x: x.amin(1)),
    ("ReduceL1", [], {"axes": [1]}, lambda x: x.abs().sum(1, True)),
    ("ReduceL2", [], {"axes": [1], "keepdims": 0}, lambda x: x.norm(dim=1)),
    ("ReduceFrontSum", [], {"num_reduce_dim": 2}, lambda x: x.sum((0, 1))),
    ("ReduceFrontMean", [], {}, lambda x: x.mean(0)),
    ("ReduceFrontMax", [np.full(20, 2)], {}, lambda x: x[:2].amax(0)),
    ("ReduceBackSum", [], {"num_reduce_dim": 0}, lambda x: x * 1),
    ("ReduceBackMean", [LENGTHS], {}, lambda x: (x * INSIDE).sum(2) / INSIDE.sum(2)),
    ("ReduceBackMax", [LENGTHS], {}, lambda x: x.where(INSIDE, -np.inf).amax(2)),
    ("Reciprocal", [], {}, torch.reciprocal),
    ("Cube", [], {}, lambda x: x**3),
    ("Cbrt", [], {}, lambda x: x.sign() * x.abs() ** (1 / 3)),
    ("Tan", [], {}, torch.tan),
    ("Atan", [], {}, torch.atan),
    ("Sinh", [], {}, torch.sinh),
    ("Cosh", [], {}, torch.cosh),
]


def agree_to_second_order(op_type, inputs, varied, args, reference, rng):
    names, x = [f"in{i}" for i in range(len(inputs))], torch.tensor(inputs[varied], requires_grad=True)
    y = reference(x)
    dy, ddx = (torch.tensor(rng.normal(size=each.shape), requires_grad=True) for each in (y, x))
    for name, value in zip([*names, "dY", "ddX"], [*inputs, dy.detach().numpy(), ddx.detach().numpy()]):
        workspace.FeedBlob(name, value)
    net = core.Net("compared")
    getattr(net, op_type)(names, "Y", **args)
    first = net.AddGradientOperators({"Y": "dY"})[names[varied]]
    second = net.AddGradientOperators({first: "ddX"})
    workspace.RunNetOnce(net)
    (dx,) = torch.autograd.grad(y, x, dy, create_graph=True)
    by_x, by_dy = torch.autograd.grad(dx, [x, dy], ddx, materialize_grads=True)
    for blob, expected in ("Y", y), (first, dx), (second["dY"], by_dy), (second.get(names[varied]), by_x):
        found = workspace.FetchBlob(blob) if blob else np.zeros(x.shape)
        assert_allclose(found, expected.numpy(force=True), 1e-12, 1e-13, strict=True)


@pytest.mark.parametrize(("op_type", "others", "args", "reference"), CASES, ids=[case[0] for case in CASES])
def test_values_and_two_orders_of_gradients(op_type, others, args, reference, rng):
    agree_to_second_order(op_type, [rng.normal(size=(3, 4, 5)), *others], 0, args, reference, rng)


def test_operators_of_several_tensors(rng):
    x, other = rng.uniform(0.1, 0.9, (2, 3, 4, 5))
    theirs, entropy = torch.tensor(other), torch.nn.functional.binary_cross_entropy_with_logits
    for op_type, inputs, varied, reference in [
        ("Where", [CHOICE, other, x[0]], 2, lambda x: theirs.where(torch.tensor(CHOICE), x)),
        ("DotProduct", [other, x], 1, lambda x: (x * theirs).sum((1, 2))),
        ("SigmoidCrossEntropyWithLogits", [x, other], 0, lambda x: entropy(x, theirs, reduction="none").mean(2)),
        ("Rsqrt", [x], 0, torch.rsqrt),
        ("Log1p", [x], 0, torch.log1p),
    ]:
        agree_to_second_order(op_type, inputs, varied, {}, reference, rng)


def test_cube_roots_and_signs_keep_zeros_infinities_and_digits():
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1e300, -1e-300, 5e-324, 27])
    assert_allclose(run_op("Cbrt", x), np.cbrt(x), 4e-16)
    assert np.signbit(run_op("Cbrt", x)[1])
    assert_array_equal(run_op("Sign", x), np.sign(x))
    assert_array_equal(run_op("Sign", np.int8([-128, 0, 7])), np.int8([-1, 0, 1]), strict=True)


@pytest.mark.parametrize("bad", [3, -4, 2**62, -(2**63)])
@pytest.mark.parametrize("op_type", ["Gather", "GatherElements", "GatherND"])
def test_an_index_out_of_range_is_an_error_on_any_run(op_type, bad):
    net = core.Net("lookup")
    getattr(net, op_type)(["table", "indices"], "rows")
    workspace.FeedBlob("table", np.arange(9.0).reshape(3, 3))
    workspace.FeedBlob("indices", np.array([[0], [2]]))
    workspace.CreateNet(net)
    workspace.RunNet(net)
    before = workspace.FetchBlob("rows")
    workspace.FeedBlob("indices", np.array([[0], [bad]]))
    with pytest.raises(OpregError, match=f"index {bad} .* is out of range for an axis of size 3"):
        workspace.RunNet(net)
    assert_array_equal(workspace.FetchBlob("rows"), before)


def test_repeated_indices_add_in_their_order():
    dy = np.float32([2**24, 1, 1, -(2**24)])
    assert run_op("GatherGradient", np.zeros(2, "f"), np.array([1, 1, -1, 1]), dy).tolist() == [0, 0]
    assert run_op("GatherGradient", np.zeros(2, "f"), np.array([1, 1, -1, 1]), dy[::-1].copy()).tolist() == [0, 2]


@pytest.mark.parametrize("bounds", [(10,), (0,), (2, 100, 7), (2, 10, -1), (10.0, 5.0, -0.75), (2**60, 2**60 + 3)])
def test_range(bounds):
    assert_array_equal(run_op("Range", *map(np.array, bounds)), np.arange(*bounds), strict=True)


def test_places_of_extremes():
    x = np.float32([[1, 5, 5], [np.nan, 2, np.nan], [-np.inf] * 3])
    assert_array_equal(run_op("ArgMax", x, keepdims=0), x.argmax(1), strict=True)
    assert_array_equal(run_op("ArgMin", x, axis=0), x.argmin(0, keepdims=True), strict=True)
    assert run_op("ArgMax", x, keepdims=0, select_last_index=1).tolist() == [2, 2, 2]
    assert run_op("ArgMax", np.array([2**62, 2**62 + 1, 0])).tolist() == [1]


def test_running_sums_lose_no_small_terms():
    assert run_op("CumSum", np.float32([2**24, *[1] * 10]))[-1] == 2**24 + 10


@pytest.mark.parametrize(
    ("op_type", "inputs", "args", "words"),
    [
        ("Gather", [np.array([-1])], {"wrap_indices": 0}, "index -1"),
        ("GatherElements", [np.zeros((1, 4), int)], {}, "fit it off axis 0"),
        ("GatherND", [np.zeros((1, 3), int)], {}, "must name some axes"),
        ("Slice", [], {"starts": [2], "ends": [1]}, "cannot go from 2 to 1"),
        ("Slice", [], {"starts": [0], "ends": [1], "steps": [0]}, "no step may be 0"),
        ("Slice", [np.array([0])], {"starts": [0], "ends": [1]}, "not both"),
        ("Expand", [np.array([4, 3])], {}, "does not broadcast"),
        ("Tile", [], {"tiles": -1}, "negative size"),
        ("Tile", [], {"tiles": 2**60}, "too large"),
        ("Resize", [np.float32([1, np.nan])], {}, "positive scale"),
        ("Resize", [np.array([2, 2**46])], {}, "not enough memory"),
        ("ReduceBackSum", [np.array([1, 4])], {}, "length 4"),
        ("ReduceFrontMax", [], {"num_reduce_dim": 3}, "has 2 axes"),
        ("Sizes", [], {"values": ["size(0, 0) % 0"]}, "divides by zero"),
        ("Sizes", [], {"values": ["2 ** size(0, 0)"]}, "has no meaning"),
        ("Sizes", [], {"values": ["size(1, 0)"]}, "no input 1"),
    ],
)
def test_what_does_not_fit_is_refused(op_type, inputs, args, words):
    with pytest.raises(OpregError, match=words):
        run_op(op_type, np.zeros((2, 3), "f"), *inputs, **args)
