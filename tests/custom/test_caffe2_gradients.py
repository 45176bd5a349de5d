"""Gradient functions in Caffe2's form, and the checks that go with them."""

import numpy as np
import pytest

import opreg
from opreg import GradientError, OpregError, SchemaError, core, workspace
from opreg.core import CreateOperator, GradientRegistry
from opreg.gradient_checker import GradientChecker, NetGradientChecker


def product_gradient(op, g_output):
    (a, b), (dy,) = op.input, g_output
    ops = [CreateOperator("Mul", [dy, b], f"{a}_grad"), CreateOperator("Mul", [dy, a], f"{b}_grad")]
    return ops, [f"{a}_grad", f"{b}_grad"]


@pytest.mark.parametrize("declared_first", [True, False])
def test_a_registered_function_serves_blobs_that_are_read_many_times(declared_first):
    steps = [lambda: opreg.operator("Product")(lambda A, B: A * B)]
    steps.insert(declared_first, lambda: GradientRegistry.RegisterGradient("Product")(product_gradient))
    for step in steps:
        step()
    net = core.Net("n")
    with core.NameScope("s"):
        y = net.Product([net.Product(["x", "x"], "square"), "x"], "cube")
        first = net.AddGradientOperators([y])["s/x"]
    second = net.AddGradientOperators([first])["s/x"]
    workspace.FeedBlob("s/x", np.array([5.0]))
    workspace.RunNetOnce(net)
    assert workspace.FetchBlobs([first, second]) == [75, 30]


def test_the_backward_pass_of_operators_that_have_no_schema():
    GradientRegistry.RegisterGradient("Step")(
        lambda op, g: (CreateOperator("Back", [op.output[0], *g], f"{op.input[0]}_grad"), [f"{op.input[0]}_grad"])
    )
    GradientRegistry.RegisterGradient("Through")(lambda op, g: (None, [g[0], None]))
    ops = [
        CreateOperator("Step", "x", "a", k=1),
        CreateOperator("Step", "x", "b"),
        CreateOperator("Sum", ["a", "b"], "c"),
    ]
    ops.append(CreateOperator("Through", ["c", "label"], "y"))
    made, grads = GradientRegistry.GetBackwardPass(ops, {"y": "dy"})
    assert [(op.type, op.input, op.output) for op in made] == [
        ("Back", ["b", "dy"], ["x_grad"]),
        ("Back", ["a", "dy"], ["_x_grad_autosplit_0"]),
        ("Sum", ["x_grad", "_x_grad_autosplit_0"], ["x_grad"]),
    ]
    assert (grads["x"], "label" in grads) == ("x_grad", False)
    assert GradientRegistry.GetGradientForOp(ops[-1], ["dy"]) == ([], ["dy", None])
    with pytest.raises(GradientError, match="overwrites that blob"):
        GradientRegistry.GetBackwardPass([*ops, CreateOperator("Relu", "y", "a")], ["y"])


@pytest.mark.parametrize("returned", [None, [], ([], []), (["op"], [None]), ([], [("indices", "values")])])
def test_a_bad_result_is_named(returned):
    GradientRegistry.RegisterGradient("Odd")(lambda op, g: returned)
    with pytest.raises(GradientError, match=r"must return its operators|sparse"):
        GradientRegistry.GetBackwardPass([CreateOperator("Odd", "x", "y")], ["y"])


def test_a_built_in_gradient_stays():
    with pytest.raises(SchemaError, match="built in"):
        GradientRegistry.RegisterGradient("Relu")


def scaled(forward, backward):
    return core.CreatePythonOperator(
        lambda inputs, outputs: outputs[0].feed(forward * inputs[0].data),
        "x",
        "y",
        grad_f=lambda inputs, outputs: outputs[0].feed(backward * inputs[2].data),
    )


def test_net_checks_tell_right_from_wrong(rng):
    right, wrong, plain = nets = [core.Net("n") for _ in range(3)]
    right.Proto().op.append(scaled(2, 2))
    wrong.Proto().op.append(scaled(2, 3))
    plain.Add(["x", "x"], "y")
    for net in nets:
        net.Mul(["y", "w"], "z")
    workspace.FeedBlob("w", rng.uniform(1, 2, 3))
    values = {"x": rng.normal(size=3)}
    NetGradientChecker.Check(right, ["z"], values, "x")
    NetGradientChecker.CompareNets([plain, right], [["z"]] * 2, [0], ["x", "w"], values)
    with pytest.raises(AssertionError, match=r"finite difference differ at \[0\]"):
        NetGradientChecker.Check(wrong, ["z"], values, "x")
    with pytest.raises(AssertionError, match="gradient of 'x'"):
        NetGradientChecker.CompareNets([plain, wrong], [["z"]] * 2, [0], ["x"], values)
    assert workspace.Blobs() == ["w"]


def test_a_check_may_demand_inferred_shapes():
    checker, x = GradientChecker(1e-3, 1e-3), [np.array([0.5, 1.0])]
    assert checker.CheckSimple(CreateOperator("Tanh", "x", "y"), x, 0, [0], ensure_outputs_are_inferred=True)[0]
    assert checker.CheckSimple(scaled(2, 2), x, 0, [0])[0]
    with pytest.raises(OpregError, match="shape inference gives None"):
        checker.CheckSimple(scaled(2, 2), x, 0, [0], ensure_outputs_are_inferred=True)
