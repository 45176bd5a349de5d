"""Labels, targets and weights that a net computes get their gradients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opreg
from opreg import core, workspace
from opreg.base.dtypes import numpy_dtype
from opreg.errors import GradientError
from tests.scratch import scratch_registry  # noqa: F401

STEP = 1e-6


def gradients(op_type, inputs, outputs=1, **args):
    net, names = core.Net("loss"), [f"in{index}" for index in range(len(inputs))]
    getattr(net, op_type)(names, [f"out{index}" for index in range(outputs)], **args)
    grads = net.AddGradientOperators([f"out{outputs - 1}"], exact=True)
    for name, value in zip(names, inputs):
        workspace.FeedBlob(name, value)
    workspace.RunNetOnce(net)
    return [workspace.FetchBlob(grads[name]) if name in grads else None for name in names]


def check_orders(rng, net, loss, varied, fixed=()):
    """Three orders, each against central differences of the one below."""
    targets, levels = [loss], []
    for _ in range(3):
        objective = net.Sum([net.SumElements(net.Softplus(net.Scale(target, scale=0.5))) for target in targets])
        grads = net.AddGradientOperators([objective], exact=True)
        targets = [grads[name] for name in varied]
        levels.append((objective, grads))
    workspace.CreateNet(net, input_blobs=[*varied, *fixed])

    def objectives(**changed):
        for name, value in (dict(fixed) | varied | changed).items():
            workspace.FeedBlob(name, value)
        workspace.RunNet(net)
        return np.array([workspace.FetchBlob(objective) for objective, _ in levels])

    for name, x in varied.items():
        direction = rng.normal(size=x.shape)
        ahead, behind = (objectives(**{name: x + sign * STEP * direction}) for sign in (1, -1))
        objectives()
        slopes = [np.sum(workspace.FetchBlob(grads[name]) * direction) for _, grads in levels]
        assert_allclose(slopes, (ahead - behind) / (2 * STEP), 1e-6, 2e-8)


@pytest.mark.parametrize(
    ("shape", "label", "weight", "args"),
    [
        ((2, 3), (2, 3), None, {}),
        ((3,), (1, 3), (1,), {"average_by_batch_size": 1}),
        ((3, 2, 2), (3, 4), (3, 1), {"scale": 2.0}),
        ((2, 2, 3), None, (2, 2), {"axis": 2}),
    ],
)
def test_softmax_with_loss_to_the_third_order(shape, label, weight, args, rng):
    varied, net = {"x": rng.normal(size=shape)}, core.Net("orders")
    varied |= {"label": rng.dirichlet([5] * label[-1], label[0])} if label else {}
    varied |= {"w": rng.uniform(0.5, 2, weight)} if weight else {}
    _, loss = net.SoftmaxWithLoss(["x", "label", *["w"] * bool(weight)], 2, label_prob=bool(label), **args)
    check_orders(rng, net, loss, varied, {} if label else {"label": np.array([[2, 0], [1, 1]])})


@pytest.mark.parametrize("args", [{}, {"log_D_trick": 1}, {"unjoined_lr_loss": 1}])
def test_sigmoid_cross_entropy_to_the_third_order_also_at_hard_targets(args, rng):
    net, varied = core.Net("orders"), {"x": rng.normal(size=(2, 3)), "t": np.array([[0, 1, 0.3], [0.9, 0, 1]])}
    check_orders(rng, net, net.SigmoidCrossEntropyWithLogits(["x", "t"], **args), varied)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_labels_and_weights_keep_their_slopes_where_a_probability_rounds_to_zero(dtype):
    x, label, weight = np.array([[0, -200], [0, 0]]), np.array([[0.75, 0.25], [1, 0]]), np.array([1, 3])
    found = gradients(
        "SoftmaxWithLoss", [x.astype("f"), *(v.astype(numpy_dtype(dtype)) for v in (label, weight))], 2, label_prob=1
    )
    losses = np.array([50, np.log(2)])
    expected = [[0, 50], [0.75 * np.log(2)] * 2], (losses - losses @ weight / 4) / 4
    for ours, theirs in zip(found[1:], expected):
        assert ours.dtype.name == dtype
        assert_allclose(ours.astype("d"), theirs, 1e-6 if dtype == "float32" else 4e-3)


def test_what_a_zero_masks_passes_on_no_infinity():
    x, label = np.float32([[0, -np.inf], [-np.inf, 0]]), np.float32([[1, 0], [1, 0]])
    for each in gradients("SoftmaxWithLoss", [x, label, np.float32([1, 0])], 2, label_prob=1):
        assert_array_equal(each, 0)
    assert_array_equal(gradients("SoftmaxWithLoss", [label, np.int32([0, 1]), np.float32([0, 0])], 2)[2], 0)
    x, targets = np.float32([-np.inf, np.inf, 30, -30]), np.float32([0, 1, 1, 0])
    dx, dt = gradients("SigmoidCrossEntropyWithLogits", [x, targets])
    assert_allclose(dx, np.array([0, 0, -1, 1]) * np.exp(-30) / 4, 1e-6)
    assert_array_equal(dt, [0, 0, -7.5, 7.5])


def test_integer_labels_add_no_operator():
    net = core.Net("hard")
    grads = net.AddGradientOperators([net.SoftmaxWithLoss(["x", "label"], ["p", "loss"])[1]], exact=True)
    assert "label" not in grads
    assert [op.type for op in net.Proto().op] == ["SoftmaxWithLoss", "ConstantFill", "SoftmaxWithLossGradient"]


@pytest.mark.parametrize(
    ("op", "seeds", "inputs"),
    [
        (("SoftmaxWithLoss", ["x", "t", "w"], ["p", "y"], {"label_prob": 1}), [None, "dy"], ["x", "t", "w", "p", "dy"]),
        (("SigmoidCrossEntropyWithLogits", ["x", "t"], ["y"], {}), ["dy"], ["dy", "x", "t"]),
    ],
)
def test_caffe2s_definitions_are_still_to_be_had(op, seeds, inputs):
    (made,), grads = core.GradientRegistry.GetGradientForOp(core.CreateOperator(*op[:3], **op[3]), seeds)
    assert (made.type, made.input, made.output) == (f"{op[0]}Gradient", inputs, ["x_grad"])
    assert [arg.name for arg in made.arg] == list(op[3]) and not any(grads[1:])


LOSSES = {
    "labels": lambda net, t: net.SoftmaxWithLoss(["x", t], 2, label_prob=1)[1],
    "weights": lambda net, t: net.SoftmaxWithLoss(["x", "classes", net.ReduceMax(t, axes=[1], keepdims=0)], 2)[1],
    "targets": lambda net, t: net.SigmoidCrossEntropyWithLogits(["x", t]),
}


def two_orders(loss, targets):
    net = core.Net("data")
    first = net.AddGradientOperators([LOSSES[loss](net, targets(net))])
    second = net.AddGradientOperators([net.Sqr(first["x"])])
    workspace.FeedBlob("x", np.array([[0.5, -1], [2, 1]]))
    workspace.FeedBlob("classes", np.array([0, 1]))
    workspace.RunNetOnce(net)
    return workspace.FetchBlobs([first["x"], second["x"]])


@pytest.mark.parametrize("loss", LOSSES)
def test_an_operator_with_no_gradient_may_make_the_targets(loss):
    values = np.array([[0.25, 0.75], [1, 0]])
    workspace.FeedBlob("fed", values)
    opreg.operator("Lookup")(lambda X: values)
    for targets in (
        lambda net: net.Python(lambda inputs, outputs: outputs[0].feed(values))("x", "t"),
        lambda net: net.Abs(net.Lookup("x", "t"), "t"),
    ):
        assert_array_equal(two_orders(loss, targets), two_orders(loss, lambda net: "fed"))


def test_an_operator_with_no_gradient_is_refused_if_it_also_leads_to_the_scores():
    opreg.operator("Lookup")(lambda X: X)
    net = core.Net("both")
    t = net.Abs(net.Lookup("x", "t"), "u")
    with pytest.raises(GradientError, match="Lookup has no gradient"):
        net.AddGradientOperators([net.SigmoidCrossEntropyWithLogits([net.Sqr(t), t])])


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("dtype", ["int32", "uint8", "bool"])
@pytest.mark.parametrize(
    "picked",
    [
        lambda net: net.Gather(["table", "classes"]),
        lambda net: net.Slice("table", starts=[0, 0], ends=[2, 2]),
        lambda net: net.Tile("table", tiles=1, axis=0),
    ],
)
def test_targets_may_be_cast_from_whole_numbers(loss, dtype, picked):
    workspace.FeedBlob("table", np.eye(2, dtype=dtype))
    workspace.FeedBlob("fed", np.eye(2))
    found = two_orders(loss, lambda net: net.Cast(picked(net), to=core.DataType.DOUBLE))
    assert_array_equal(found, two_orders(loss, lambda net: "fed"))


@pytest.mark.parametrize("loss", LOSSES)
def test_a_mask_may_be_cast_twice(loss):
    def targets(net):
        return net.Mul([net.Cast("mask", to=core.DataType.DOUBLE) for _ in range(2)])

    workspace.FeedBlob("mask", np.eye(2, dtype=bool))
    workspace.FeedBlob("fed", np.eye(2))
    assert_array_equal(two_orders(loss, targets), two_orders(loss, lambda net: "fed"))


def test_a_sum_of_bools_is_true_where_any_is():
    workspace.FeedBlob("a", np.array([False, True, True]))
    workspace.FeedBlob("b", np.array([False, False, True]))
    workspace.RunOperatorOnce(core.CreateOperator("Sum", ["a", "b"], "y"))
    assert_array_equal(workspace.FetchBlob("y").view("uint8"), [0, 1, 1])
