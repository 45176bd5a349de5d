"""A user's operator may have any name. What was built before, and opreg's own uses, keep the built-in one."""

import numpy as np
import pytest

import opreg
from opreg import SchemaError, brew, core, functional, model_helper, optimizer, workspace
from opreg.predictor import mobile_exporter, predictor_exporter
from opreg.registry import table
from opreg.schema.builtin import builtin_names
from tests.custom.test_replacing import built, result
from tests.support import needs


def take_every_name(but=()):
    for name in builtin_names():
        if name not in ("Python", *but) and "Gradient" not in name:
            opreg.define(name, "1000 + X")


@pytest.mark.parametrize(
    ("name", "function", "value", "slope"),
    [("Cube", "cube", 8, 12), ("Sqr", "sqr", 4, 4), ("LeakyRelu", "leaky_relu", 2, 1), ("Softmax", "softmax", 1, 0)],
)
def test_a_built_in_name_means_the_users_operator_afterwards(name, function, value, slope):
    early, held = built(name), getattr(functional, function, None)
    definition, trained = built(name).Proto(), built(name)
    trained.AddGradientOperators(["y"])
    opreg.define(name, "5 * X")
    for net, expected in ((early, [value, slope]), (core.Net(definition), [value, slope]), (built(name), [10, 5])):
        net.AddGradientOperators(["y"])
        assert [result(net), result(net, "x_grad")] == expected
    assert (result(definition), result(definition.SerializeToString()), result(trained, "x_grad")) == (
        value,
        value,
        slope,
    )
    assert getattr(functional, function)(np.ones(1)) == 5
    assert held is None or held(np.array([2.0])) == value
    model = model_helper.ModelHelper()
    getattr(brew, function)(model, "x", "y")
    assert result(model.net) == 10


def test_a_name_may_differ_from_a_built_in_one_only_in_case_but_not_from_ones_own():
    opreg.define("GELU", "5 * X")
    assert (functional.gelu(1.0), result(built("GELU")), round(result(built("Gelu")), 4)) == (5, 10, 1.9545)
    with pytest.raises(SchemaError, match="only in case"):
        opreg.define("Ge_lu", "X")


def test_a_gradient_operators_name_may_be_taken():
    opreg.define("ReluGradient(Y, G)", "7 * G")
    opreg.define("SigmoidExact", "7 * X")
    for name, slope in (("Relu", 1), ("Sigmoid", 0.104993585), ("SigmoidExact", 7)):
        net = built(name)
        assert result(net, net.AddGradientOperators(["y"])["x"]) == pytest.approx(slope)


def trained_weights(build):
    model = model_helper.ModelHelper("m")
    model.param_init_net.Proto().device_option.random_seed = 1
    hidden = brew.spatial_bn(model, brew.conv(model, "x", "conv", 1, 2, 2), "bn", 2, is_test=0)
    scores = brew.fc(model, brew.max_pool(model, hidden, "pool", kernel=2), "fc", 2, 3)
    model.AddGradientOperators([model.SoftmaxWithLoss([scores, "label"], ["p", "loss"])[1]])
    optimizer.add_weight_decay(model, 0.1)
    build(model, 0.1, max_gradient_norm=0.5)
    workspace.FeedBlob("x", np.arange(18, dtype="f").reshape(2, 1, 3, 3) % 5)
    workspace.FeedBlob("label", np.int32([0, 2]))
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    return np.concatenate([workspace.FetchBlob(name).ravel() for name in model.params])


def test_layers_gradients_and_optimisers_use_the_built_ins():
    builds = optimizer.build_sgd, optimizer.build_adam, optimizer.build_adagrad
    expected = [trained_weights(build) for build in builds]
    take_every_name(but=["SoftmaxWithLoss"])
    np.testing.assert_array_equal([trained_weights(build) for build in builds], expected)


def test_caffe2s_gradient_calls_use_the_built_ins():
    ops = [core.CreateOperator("Transpose", "x", "a"), core.CreateOperator("Concat", ["a", "a"], ["y", "n"], axis=0)]
    take_every_name(but=["Transpose", "Concat"])
    made, grads = core.GradientRegistry.GetBackwardPass(ops, ["y"])
    workspace.FeedBlob("x", np.ones(2))
    workspace.RunOperatorsOnce([*ops, *made])
    assert workspace.FetchBlob(grads["x"]).tolist() == [2, 2]


def test_exports_use_the_built_ins(tmp_path):
    net = core.Net("n")
    net.Mul(["x", "w"], "y")
    take_every_name()
    workspace.FeedBlob("w", np.float32([3]))
    assert workspace.Predictor(*mobile_exporter.Export(workspace, net, ["w"])).run([np.float32([2])]) == [6]
    meta = predictor_exporter.PredictorExportMeta(net, ["w"], ["x"], ["y"])
    predictor_exporter.save_to_db("minidb", tmp_path / "db", meta)
    workspace.ResetWorkspace()
    loaded = predictor_exporter.prepare_prediction_net(tmp_path / "db", "minidb")
    workspace.FeedBlob("x", np.float32([2]))
    workspace.RunNet(loaded)
    assert workspace.FetchBlob("y") == 6


def test_onnx_never_takes_one_for_the_other():
    needs("onnx")
    from opreg.onnx import backend

    net, x = core.Net("n"), np.float32([1, 2])
    net.Mul([net.Tile("x", "t", tiles=2, axis=0).Tanh(), net.Const([2.0])], "y")
    take_every_name()
    assert [node.op_type for node in opreg.onnx.to_onnx(built("Tile"), inputs={"x": (2,)}).graph.node] == ["Add"]
    model = opreg.onnx.to_onnx(net, inputs={"x": (2,)})
    for (y,) in (backend.prepare(model).run([x]), workspace.Predictor(*opreg.onnx.from_onnx(model)).run([x])):
        np.testing.assert_allclose(y, 2 * np.tanh([1, 2, 1, 2]), 1e-6)


def test_the_bridges_use_the_built_ins():
    torch, jax = needs("torch"), needs("jax")
    layer, gated, x = (
        opreg.torch.module("Cube"),
        opreg.jax.function("Glu"),
        torch.tensor([2.0, 0.0], requires_grad=True),
    )
    glu = opreg.torch.function("Glu")
    take_every_name()
    assert (layer(x).tolist(), opreg.torch.module("Cube")(x).tolist()) == ([8, 0], [1002, 1000])
    assert torch.autograd.grad(glu(x), x)[0].tolist() == [0.5, 0.5]
    assert (gated(jax.numpy.array([2.0, 0.0])), opreg.jax.function("Glu")(1.0)) == (1, 1001)


def test_a_definition_looks_up_no_other_built_in_operator(monkeypatch):
    asked, find = set(), table.builtin_schema
    monkeypatch.setattr(table, "builtin_schema", lambda name: asked.add(name) or find(name))
    opreg.define("Lone", "X + 1")
    assert not asked.intersection(builtin_names())
