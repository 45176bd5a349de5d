"""The product against what Caffe2 and Chainer gave, and against computed edge cases."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from opreg import OpregError, core, functional, workspace
from opreg.digits import load_digits
from opreg.proto import read_net
from tests.support import DATA

CAFFE2, CHAINER = dict(np.load(DATA / "caffe2_ops.npz")), dict(np.load(DATA / "chainer_ops.npz"))
OPERATORS = {"leaky_relu": "LeakyRelu", "prelu": "PRelu", "hard_sigmoid": "HardSigmoid"}
OPERATORS |= {"clipped_relu": "ClippedRelu", "relu6": "Relu6"}


def each_case(file, having=None):
    cases = [case for case in json.loads((DATA / file).read_text()) if having is None or having in case]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["id"])


def definition(spec):
    return core.CreateOperator(spec["type"], spec["inputs"], spec["outputs"], **spec["args"])


def assert_blob(name, expected, rtol, atol=None):
    assert_allclose(workspace.FetchBlob(name), expected, rtol, rtol if atol is None else atol, strict=True)


def run_forward(case):
    for name, key in case["inputs"].items():
        workspace.FeedBlob(name, CAFFE2[key])
    workspace.RunOperatorOnce(definition(case["op"]))
    for name, key in case.get("output_grads", {}).items():
        workspace.FeedBlob(f"{name}_grad", CAFFE2[key])


@each_case("caffe2_ops.json")
def test_caffe2_outputs(case):
    run_forward(case)
    for name, key in case["outputs"].items():
        assert_blob(name, CAFFE2[key], 2e-5)


@each_case("caffe2_ops.json", having="gradient_ops")
def test_our_gradient_definitions_give_caffe2s_values(case):
    run_forward(case)
    seeds = [f"{name}_grad" if name in case["output_grads"] else None for name in case["op"]["outputs"]]
    ops, grads = core.GradientRegistry.GetGradientForOp(definition(case["op"]), seeds)
    if case["group"] == "activation":
        recorded = [(op["type"], op["inputs"], op["outputs"]) for op in case["gradient_ops"]]
        assert [(op.type, op.input, op.output) for op in ops] == recorded
    workspace.RunOperatorsOnce(ops)
    for name, key in case["input_grads"].items():
        assert_blob(grads[case["op"]["inputs"].index(name)], CAFFE2[key], 1e-4)


@each_case("caffe2_ops.json", having="gradient_ops")
def test_caffe2s_gradient_definitions_run_as_they_stand(case):
    run_forward(case)
    workspace.RunOperatorsOnce(map(definition, case["gradient_ops"]))
    for name, key in case["input_grads"].items():
        assert_blob(case["input_grad_blobs"][name], CAFFE2[key], 1e-4)


@each_case("chainer_ops.json")
def test_chainer_to_second_order(case):
    given = {name: CHAINER[key] for name, key in case["inputs"].items()}
    tolerance = {"float16": 6e-3, "float32": 2e-6, "float64": 1e-12}[case["dtype"]]
    inputs, params = [name for name in ("x", "W") if name in given], case["params"]
    for name, value in given.items():
        workspace.FeedBlob(name, value)
    net = core.Net("chainer")
    args = {"alpha": params.get("slope", 0.2)} if case["function"] == "leaky_relu" else params
    getattr(net, OPERATORS[case["function"]])(inputs, "y", **args)
    first = net.AddGradientOperators({"y": "gy"})
    second = net.AddGradientOperators({first[name]: f"gg{name}" for name in inputs})
    workspace.RunNetOnce(net)

    y = CHAINER[case["outputs"]["y"]]
    assert_blob("y", y, tolerance)
    direct = getattr(functional, case["function"])(*(given[name] for name in inputs), **params)
    assert_allclose(direct, y, tolerance, tolerance, strict=True)
    for field, grads in (("grads", first), ("second_grads", second)):
        for name, key in case.get(f"opreg_{field}", case[field]).items():
            expected = np.zeros_like(given[name]) if key is None else CHAINER[key]
            if name in grads:
                assert_blob(grads[name], expected, tolerance)
            else:
                assert not expected.any()


def edge_array(values, like):
    return np.broadcast_to(
        np.array(values, "d").reshape(like["shape"] if isinstance(values, list) else ()), like["shape"]
    ).astype(like["dtype"])


def edge_net(case):
    for name, spec in case["inputs"].items():
        workspace.FeedBlob(name, edge_array(spec.get("values", spec.get("fill")), spec))
    net, op = core.Net("edge"), case["op"]
    getattr(net, op["type"])(op["inputs"], op["outputs"], **op["args"])
    return net


@each_case("edge-cases.json", having="expect")
def test_edge_values(case):
    net, expect = edge_net(case), case["expect"]
    grads = net.AddGradientOperators(case["op"]["outputs"]) if expect["input_grads"] else {}
    workspace.RunNetOnce(net)
    for name, values in expect["outputs"].items():
        assert_blob(name, edge_array(values, case["inputs"]["X"]), expect["rtol"], expect["atol"])
    for name, values in expect["input_grads"].items():
        assert_blob(grads[name], edge_array(values, case["inputs"][name]), expect["rtol"], expect["atol"])


@each_case("edge-cases.json", having="error")
def test_edge_errors(case):
    net = edge_net(case)
    with pytest.raises(OpregError) as raised:
        if case["error"]["when"] == "gradient":
            net.AddGradientOperators(case["op"]["outputs"])
        workspace.RunNetOnce(net)
    assert all(word in str(raised.value) for word in case["error"]["mentions"])


@pytest.mark.parametrize("keep", [None, ["loss"]])
@pytest.mark.parametrize("name", ["mlp", "lenet"])
def test_training_follows_caffe2s_losses(name, keep):
    (images, labels), recorded = load_digits(), np.load(DATA / "training" / f"{name}.npz")
    workspace.RunNetOnce(read_net(DATA / "training" / f"{name}_init.pbtxt"))
    for key in recorded:
        if key.startswith("init."):
            workspace.FeedBlob(key.removeprefix("init."), recorded[key])
    train, losses = read_net(DATA / "training" / f"{name}_train.pbtxt"), []
    workspace.CreateNet(train, input_blobs=["data", "label"], keep=keep)
    for rows in recorded["batches"]:
        workspace.FeedBlob("data", images[rows])
        workspace.FeedBlob("label", labels[rows])
        workspace.RunNet(train)
        losses.append(workspace.FetchBlob("loss"))
    # One value rounding to the other side of a kink moves all later steps.
    assert_allclose(losses[:20], recorded["loss"][:20], 1e-4, 1e-4)
    assert_allclose(losses, recorded["loss"], 2e-2, 2e-2)
    workspace.FeedBlob("data", images[recorded["test_rows"]])
    workspace.RunNetOnce(read_net(DATA / "training" / f"{name}_forward.pb"))
    assert np.mean(workspace.FetchBlob("softmax").argmax(1) == recorded["test_softmax"].argmax(1)) >= 0.99
