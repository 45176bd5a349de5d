import json

import numpy as np
import pytest

import opreg
from opreg import OpregError, brew, core, functional, model_helper, optimizer, workspace
from opreg.compat.cnn import CNNModelHelper
from opreg.digits import load_digits
from opreg.model_helper import ExtractPredictorNet, ModelHelper
from opreg.proto import read_net
from opreg.registry import registry
from tests.support import DATA


def lenet(model):
    x = brew.conv(model, "data", "conv1", 1, 8, kernel=3, pad=1)
    x = brew.average_pool(model, x, "pool1", kernel=2, stride=2)
    x = brew.max_pool(model, brew.conv(model, x, "conv2", 8, 16, kernel=3, pad=1), "pool2", kernel=2, stride=2)
    x = brew.relu(model, brew.fc(model, x, "fc3", 64, 48), "relu3")
    return brew.softmax(model, brew.fc(model, x, "pred", 48, 10), "softmax")


def mlp(model):
    x = brew.leaky_relu(model, brew.fc(model, "data", "fc1", 64, 48), "fc1", alpha=0.1)
    x = brew.prelu(model, brew.fc(model, x, "fc2", 48, 40), "prelu2", num_channels=40)
    x = brew.hard_sigmoid(model, brew.fc(model, x, "fc3", 40, 32), "hsig3", alpha=0.4, beta=0.5)
    x = brew.relu_n(model, brew.fc(model, x, "fc4", 32, 24), "relun4", n=2.0)
    return brew.softmax(model, brew.fc(model, x, "pred", 24, 10), "softmax")


def fills(net):
    return {op.output[0]: (op.type, list(op.input), list(op.arg)) for op in net.op}


@pytest.mark.parametrize("build", [lenet, mlp])
def test_helpers_write_the_nets_that_caffe2_wrote(build):
    stem = DATA / "training" / build.__name__
    recorded, model = json.loads(stem.with_suffix(".json").read_text()), ModelHelper()
    prob = build(model)
    assert list(model.Proto().op) == list(read_net(f"{stem}_forward.pbtxt").op)
    assert model.params == recorded["params"]

    model.AddGradientOperators([model.LabelCrossEntropy([prob, "label"], "xent").AveragedLoss([], "loss")])
    optimizer.build_sgd(model, **recorded["build_sgd"])
    assert fills(model.InitProto()).items() <= fills(read_net(f"{stem}_init.pbtxt")).items()

    arrays, (images, labels) = np.load(stem.with_suffix(".npz")), load_digits()
    workspace.RunNetOnce(model.param_init_net)
    for param in model.params:
        workspace.FeedBlob(param, arrays[f"init.{param}"])
    workspace.CreateNet(model.net, input_blobs=["data", "label"])
    for rows, loss in zip(arrays["batches"][:30], arrays["loss"]):
        workspace.FeedBlob("data", images[rows])
        workspace.FeedBlob("label", labels[rows])
        workspace.RunNet(model.net)
        assert workspace.FetchBlob("loss") == pytest.approx(loss, rel=1e-5)


def test_every_activation_has_a_helper_that_adds_it():
    for schema in registry.schemas():
        if schema.family == "activation" and not schema.gradient_of and not registry.is_users(schema.name):
            model = ModelHelper(arg_scope={"is_test": True})
            inputs = [port.name for port in schema.inputs if not port.per_channel and not port.optional]
            assert getattr(brew, functional.function_name(schema.name))(model, inputs, "out") == "out"
            workspace.CreateNet(model.net, input_blobs=[*inputs, *model.params])
            assert [op.type for op in model.Proto().op] == [schema.name]


def test_a_users_per_channel_input_becomes_a_parameter(tmp_path):
    (tmp_path / "ops.yaml").write_text(
        "BrewedRamp:\n  doc: A learned ramp.\n  outputs: {Y: Out.}\n  formula: Gain * X\n"
        "  inputs: {X: In., Gain: {doc: Gain., per_channel: true, initial: 2}}\n"
    )
    opreg.load_schemas(tmp_path / "ops.yaml")
    model = ModelHelper(arg_scope={"order": "NHWC"})
    model.AddGradientOperators([brew.brewed_ramp(model, "x", "y", num_channels=3)])
    workspace.FeedBlob("x", np.ones((1, 2, 2, 3), np.float32))
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    assert (model.params, model.weights) == (["y_gain"], [])
    assert (workspace.FetchBlob("y") == 2).all()
    assert workspace.FetchBlob(model.param_to_grad["y_gain"]).tolist() == [4, 4, 4]


def test_layers_in_nhwc_order_inside_a_name_scope():
    model = ModelHelper(arg_scope={"order": "NHWC", "is_test": False})
    with core.NameScope("a"):
        x = brew.conv(model, "x", "conv", 4, 6, [3, 1], group=2, no_bias=True)
        x = brew.lrn(model, brew.prelu(model, brew.spatial_bn(model, x, "bn", 6), "act", 6), "lrn", size=3)
        x = brew.concat(model, [brew.dropout(model, x, x + "_dropped"), x], "both")
        assert model.GetParams() == ["a/conv_w", "a/bn_s", "a/bn_b", "a/act_slope"]
    assert (model.weights, model.biases) == (["a/conv_w", "a/bn_s"], ["a/bn_b"])
    assert (model.GetComputedParams("a"), model.GetParams("b")) == (["a/bn_rm", "a/bn_riv"], [])
    shapes, _ = workspace.InferShapesAndTypes([model.param_init_net, model.net], {"a/x": [2, 5, 5, 4]})
    assert (shapes["a/conv_w"], shapes["a/both"]) == ([6, 3, 1, 2], [2, 3, 5, 12])
    assert {"a/bn_sm", "a/bn_siv", "a/_lrn_scale", "_a/lrn_dropped_mask", "a/_both_concat_dims"} <= shapes.keys()


def test_a_call_beats_arg_scope_which_beats_the_model():
    model = ModelHelper(arg_scope={"stride": 4, "pad": 4})
    with brew.arg_scope([brew.conv, brew.max_pool], kernel=2, pad=1):
        brew.conv(model, "x", "conv", 1, 1, 3)
        with brew.arg_scope(brew.max_pool, pad=0):
            brew.max_pool(model, "x", "pool", stride=1)
    brew.max_pool(model, "x", "after", kernel=5)
    args = [{arg.name: arg.i for arg in op.arg} for op in model.Proto().op]
    assert [(each["kernel"], each["stride"], each["pad"]) for each in args] == [(3, 4, 1), (2, 1, 0), (5, 4, 4)]


def test_registered_helpers_get_the_defaults_that_they_take():
    def which_order(model, order=None):
        return order

    brew.Register(which_order)
    assert brew.has_helper("which_order") and brew.has_helper(which_order) and not brew.has_helper("other")
    assert brew.which_order(ModelHelper(arg_scope={"order": "NHWC"})) == "NHWC"
    with pytest.raises(AttributeError, match="exists already"):
        brew.Register(which_order)


def test_parameters_are_shared_or_left_unfilled():
    first, unfilled = ModelHelper(), ModelHelper(init_params=False)
    for model in (first, ModelHelper(param_model=first), unfilled):
        brew.fc(model, "x", "fc", 2, 3)
        assert model.params == ["fc_w", "fc_b"]
    assert (len(first.InitProto().op), len(unfilled.InitProto().op)) == (2, 0)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda m: brew.leakyrelu, AttributeError, "Did you mean 'leaky_relu'"),
        (lambda m: m.Rleu, AttributeError, "Did you mean 'Relu'"),
        (lambda m: brew.dropout(m, "x", "y"), OpregError, "needs is_test"),
        (lambda m: brew.relu(m.net, "x", "y"), OpregError, "takes a ModelHelper"),
        (lambda m: brew.elu(m, "x", "y", num_channels=3), OpregError, "no num_channels"),
        (lambda m: brew.conv(m, "x", "y", 3, 4, 3, group=2), OpregError, "must divide"),
        (lambda m: brew.fc(m, "x", "y", 2.5, 4), OpregError, "whole numbers"),
        (lambda m: brew.fc(m, "x", "y", 2, 4, weight_init="XavierFill"), OpregError, "must be a pair"),
        (lambda m: [brew.fc(m, "x", "y", 2, n) for n in (3, 4)], OpregError, "exists with the shape"),
        (lambda m: [m.AddGradientOperators([brew.relu(m, "x", y)]) for y in "ab"], RuntimeError, "twice"),
        (lambda m: ExtractPredictorNet(brew.relu(m, "x", "y").Net(), ["x"], ["z"]), OpregError, "writes 'z'"),
    ],
)
def test_mistakes_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call(ModelHelper())


def test_extraction_keeps_the_forward_path_in_test_mode():
    model = ModelHelper()
    data = model.Cast("bytes", "data", to=core.DataType.FLOAT)
    x = brew.spatial_bn(model, brew.conv(model, model.StopGradient(data, data), "conv", 1, 2, 1), "bn", 2)
    prob = brew.softmax(model, brew.dropout(model, brew.relu(model, x, x), "kept", is_test=False), "prob")
    brew.accuracy(model, [prob, "label"], "accuracy")
    model.AddGradientOperators([model.AveragedLoss(prob, "loss")])
    optimizer.build_sgd(model, 0.1)
    before = model.Proto().SerializeToString()

    net, params = model_helper.ExtractPredictorNet(model.Proto(), ["data"], [prob], renames={"data": "image"})

    assert model.Proto().SerializeToString() == before
    assert [op.type for op in net.Proto().op] == ["Conv", "SpatialBN", "Relu", "Dropout", "Softmax"]
    assert params == ["conv_w", "conv_b", "bn_s", "bn_b", "bn_rm", "bn_riv"]
    workspace.RunNetOnce(model.param_init_net)
    workspace.FeedBlob("conv_w", np.float32([1, -1]).reshape(2, 1, 1, 1))
    workspace.FeedBlob("image", np.full((1, 1, 1, 1), np.log(3), np.float32))
    workspace.RunNetOnce(net)
    np.testing.assert_allclose(workspace.FetchBlob("prob").ravel(), [0.75, 0.25], rtol=1e-4)


def test_initializer_classes_and_the_older_helpers_inits():
    class Sevens(model_helper.Initializer):
        def create_param(self, param_name, init_net, shape):
            init_net.ConstantFill([], param_name, shape=shape, value=7.0)

    model = CNNModelHelper()
    with brew.arg_scope([brew.conv, brew.fc], WeightInitializer=Sevens, BiasInitializer=model_helper.Initializer):
        model.Conv("data", "conv", 1, 1, 1, model.MSRAInit, model.ConstantInit(2))
        model.FC("conv", "fc", 1, 1, model.XavierInit, model.ZeroInit)
    workspace.FeedBlob("data", np.ones((1, 1, 1, 1), np.float32))
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    assert workspace.FetchBlob("fc") == (7 + 2) * 7
