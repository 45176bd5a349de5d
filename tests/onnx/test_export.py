"""Exported nets pass ONNX's checker and give opreg's values in onnxruntime."""

import json

import numpy as np
import pytest

import opreg
from opreg import OpregError, core, workspace
from opreg.base import dtypes
from opreg.proto import read_net
from opreg.registry import registry
from opreg.schema.builtin import builtin_names
from tests.onnx.models import assert_same, in_onnxruntime, in_opreg, one_op_net, onnx
from tests.support import DATA

from opreg.onnx import backend, to_onnx  # isort: skip

ACTIVATIONS = [s.name for s in map(registry.schema, builtin_names()) if s.family == "activation" and not s.gradient_of]
EDGES = np.array(
    [-np.inf, -1e30, -700, -80, -30, -12, -5, -1e-4, -1e-20, 0, 1e-20, 1e-4, 0.5, 5, 30, 1e30, np.inf, np.nan]
)
RECORDED = json.loads((DATA / "caffe2_ops.json").read_text())
NOT_EXPORTED = {"LabelCrossEntropy", "SoftmaxWithLoss", "Accuracy", "LearningRate"}


def exported(net, feeds, **options):
    model = to_onnx(net, **{"inputs": feeds} | options)
    onnx.checker.check_model(model, full_check=True)
    return model


def agree(net, feeds, rtol=1e-5, atol=1e-6, **options):
    model = exported(net, feeds, **options)
    expected = in_opreg(net, feeds, options.get("outputs"))
    assert_same(in_onnxruntime(model, feeds), expected, rtol, atol)
    return model, expected


def operands(name, rng, dtype):
    ports = [port for port in registry.schema(name).inputs if not port.optional]
    return {
        port.name: (3 * rng.standard_normal((4,) if port.per_channel else (3, 4, 4, 4))).astype(dtype) for port in ports
    }


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_every_activation_goes_there_and_back(name, rng):
    for dtype, rtol, atol in ("float32", 1e-5, 2e-6), ("float64", 1e-12, 1e-15), ("float16", 4e-3, 2e-3):
        feeds = operands(name, rng, dtype)
        model, expected = agree(one_op_net(name, feeds), feeds, rtol, atol)
        if dtype == "float32":
            assert_same(backend.run_model(model, feeds), expected, rtol, atol)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_arguments_opsets_and_free_sizes(name, rng):
    feeds, schema = operands(name, rng, "float32"), registry.schema(name)
    numbers = {key: 0.3 + 0.4 * i for i, (key, arg) in enumerate(schema.arguments.items()) if arg.type == "float"}
    others = {"fast_gelu": 1, "axis": 2, "dim": 1, "order": "NHWC", "pool_size": 4}
    net = one_op_net(name, feeds, **numbers, **{key: others[key] for key in schema.arguments.keys() & others})
    shapes = {key: ("N", None, 4, 4) if x.ndim == 4 else x.shape for key, x in feeds.items()}
    for opset in 14, 24:
        agree(net, feeds, atol=2e-6, inputs=shapes, opset=opset)
    newest = exported(net, feeds, opset=onnx.defs.onnx_opset_version())
    assert_same(backend.run_model(newest, feeds), in_opreg(net, feeds), atol=2e-6)


@pytest.mark.parametrize("name", ["Relu", "Gelu", "Softmax", "CRelu", "Maxout"])
def test_bfloat16_is_computed_in_float32(name, rng):
    feeds = operands(name, rng, dtypes.numpy_dtype("bfloat16"))
    net = one_op_net(name, feeds)
    assert_same(backend.run_model(exported(net, feeds), feeds), in_opreg(net, feeds), 2**-7, 0)


def test_activations_with_a_counterpart_are_one_node():
    for name, expected in {"Gelu": "Gelu", "Relu6": "Clip", "Softshrink": "Shrink", "Softmax": "Softmax"}.items():
        model = to_onnx(one_op_net(name, ["X"]), inputs={"X": (2, 3)})
        assert [each.op_type for each in model.graph.node] == [expected]


@pytest.mark.parametrize("function", ["expm1", "log1p", "sigmoid", "ndtr", "erf", "signbit"])
def test_primitives_keep_tails_and_infinities(function):
    name = f"Exported{function.capitalize()}"
    opreg.define(name, f"{function}(X) + 0")
    for dtype, rtol in ("float32", 3e-6), ("float64", 1e-14):
        x = np.concatenate([EDGES, [-0.0, -1], np.linspace(-37, 9, 999), np.geomspace(1e-9, 1, 99)]).astype(dtype)
        agree(one_op_net(name, ["X"]), {"X": x}, rtol, np.finfo(dtype).tiny)


@pytest.mark.parametrize("name", ["LogSigmoid", "Tanhshrink", "Squareplus", "Swish", "Mish", "Gelu"])
def test_formulas_keep_tails_and_infinities(name):
    x = np.concatenate([EDGES, np.linspace(-12, 12, 97)]).astype(np.float32)
    agree(one_op_net(name, ["X"]), {"X": x}, 3e-6, 1e-35, opset=17)


@pytest.mark.parametrize("name", ["Softmax", "LogSoftmax", "Hardmax"])
def test_row_formulas_keep_nan_and_infinities(name):
    x = np.array([[0, np.nan, 1], [np.inf, 0, 1], [-np.inf, 0, -40], [2, 2, 1]])
    agree(one_op_net(name, ["X"]), {"X": x}, 1e-14, 0)


def test_a_users_formula_with_a_learned_input_and_its_gradients(rng, tmp_path):
    (tmp_path / "ops.yaml").write_text(
        "ExportedSnake:\n  doc: Snake.\n  inputs: {X: Data., a: {doc: Frequency., per_channel: true}}\n"
        "  outputs: {Y: Result.}\n  args: {gain: {type: float, default: 1.0}}\n"
        "  formula: X + gain * sin(a * X)**2 / a\n"
    )
    opreg.load_schemas(tmp_path / "ops.yaml")
    net = core.Net("snake")
    rows = net.LogSoftmax(net.Mul([net.ExportedSnake(["X", "a"], "Y", gain=0.5), "scale"], "scaled"), "rows", axis=2)
    first = net.AddGradientOperators([net.AveragedLoss(net.Mish(rows), "loss")])
    second = net.AddGradientOperators([net.SumElements(net.Sqr(first["X"]), "penalty")])
    outputs = ["Y", "loss", *(str(each) for each in (first["X"], first["a"], first["scale"], second["a"]))]
    feeds = {"X": rng.standard_normal((5, 3, 4)), "a": rng.uniform(1, 2, 3), "scale": rng.uniform(1, 2, (3, 1))}
    model, expected = agree(net, feeds, 1e-10, 1e-14, outputs=outputs)
    assert_same(backend.run_model(model, feeds), expected, 1e-10, 1e-14)
    feeds = {name: array.astype(np.float32) for name, array in feeds.items()}
    workspace.ResetWorkspace()
    agree(net, feeds, 1e-4, outputs=outputs, inputs=feeds | {"X": ("N", 3, "T")})


@pytest.mark.parametrize("op_type", sorted({case["op"]["type"] for case in RECORDED} - NOT_EXPORTED))
def test_recorded_caffe2_cases_give_their_values_in_onnxruntime(op_type):
    with np.load(DATA / "caffe2_ops.npz") as arrays:
        for case in (each for each in RECORDED if each["op"]["type"] == op_type):
            op, feeds = case["op"], {name: arrays[key] for name, key in case["inputs"].items()}
            if op_type in ("SpatialBN", "Dropout") and not op["args"].get("is_test") and op["args"].get("ratio") != 0:
                continue
            net = core.Net("recorded")
            net.Proto().op.append(core.CreateOperator(op_type, op["inputs"], op["outputs"], **op["args"]))
            outputs = list(case["outputs"])[: 1 if op_type == "LRN" else None]
            for name, array in feeds.items():
                workspace.FeedBlob(name, array)
            data = {name: array for name, array in feeds.items() if array.dtype.kind == "f"}
            found = in_onnxruntime(exported(net, data, outputs=outputs), feeds)
            assert_same(found, [arrays[case["outputs"][name]] for name in outputs], 2e-5, 2e-5)


def test_comparisons_logic_and_extremes(rng):
    net, outputs = core.Net("logic"), []
    for name in "LT", "LE", "GT", "GE", "EQ", "NE":
        outputs.append(getattr(net, name)(["A", "B"], name, broadcast=1, axis=0))
    outputs += [net.And(["LE", "GE"]), net.Or(["LT", "EQ"]), net.Not("LT"), net.Where(["LT", "A", net.Negative("A")])]
    outputs += [net.ReduceMax("A", axes=[1]), net.ReduceMin("A", axes=[0], keepdims=0)]
    for a in np.array([[1, 2, np.nan], [3, -1, 0]], np.float32), np.array([[1, 2, 7], [3, -1, 0]], np.int32):
        agree(net, {"A": a, "B": np.array([2, 0], a.dtype)}, outputs=[str(each) for each in outputs])


def test_free_sizes_stay_free_through_layers(rng):
    net = core.Net("images")
    features = net.Conv(["X", "filters"], kernel=3, stride=2, legacy_pad=2, order="NHWC")
    pooled = net.MaxPool(net.PRelu([features, "slope"], order="NHWC"), kernel=2, stride=2, pad=1, order="NHWC")
    net.Softmax(net.FC([pooled, "W", "b"], axis=3), "Y", axis=2)
    for name, shape in {"filters": (4, 3, 3, 2), "slope": (4,), "W": (5, 4), "b": (5,)}.items():
        workspace.FeedBlob(name, rng.standard_normal(shape).astype(np.float32))
    model = exported(net, {"X": ("N", "H", "W", 2)})
    for shape in (1, 8, 9, 2), (3, 11, 6, 2):
        feeds = {"X": rng.standard_normal(shape).astype(np.float32)}
        assert_same(in_onnxruntime(model, feeds), in_opreg(net, feeds, ["Y"]), 1e-4)
        assert_same(backend.run_model(model, feeds), in_opreg(net, feeds, ["Y"]), 1e-4)


def test_matrix_products(rng):
    for a, b in ((4,), (4,)), ((2, 4, 3), (5, 4)), ((4,), (2, 5, 4)):
        feeds = {"A": rng.standard_normal(a), "B": rng.standard_normal(b)}
        agree(one_op_net("BatchMatMul", feeds, trans_a=1, trans_b=1, broadcast=1), feeds)


def test_blobs_written_in_place_get_a_name_for_each_version(rng):
    net = core.Net("in_place")
    net.Relu("X", "X")
    net.Scale("X", "H", scale=2.0)
    net.Tanh("H", "H")
    net.Add(["H", "X"], "H")
    x = rng.standard_normal((2, 3)).astype(np.float32)
    model, _ = agree(net, {"X": x}, outputs=["H", "X"])
    assert [model.graph.input[0].name, model.graph.output[0].name] == ["X", "H"]


def test_weights_come_from_the_init_net_or_the_workspace():
    init_net, net = (read_net(DATA / "saved" / f"{name}_net.pb") for name in ("init", "predict"))
    with np.load(DATA / "saved" / "prediction.npz") as saved:
        data, prob = saved["data"], saved["prob"]
    shapes = {"data": ("N", *data.shape[1:])}
    model = to_onnx(net, init_net, inputs=shapes)
    assert model.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "N"
    assert not workspace.Blobs()
    workspace.RunNetOnce(init_net)
    assert to_onnx(net, inputs=shapes) == model
    assert_same(in_onnxruntime(model, {"data": data}), [prob])


def test_everything_unsupported_is_named_at_once(tmp_path):
    net = core.Net("training")
    net.LabelCrossEntropy([net.Dropout("X", ["kept", "mask"])[0], "label"], "loss")
    net.Add(["loss", net.UniformFill([], "noise", shape=[2])], "Y")
    with pytest.raises(OpregError, match=r"(?s)LabelCrossEntropy \(op 1\).*UniformFill.*Dropout \(op 0\): training"):
        to_onnx(net, inputs={"X": (2, 3), "label": (2,)}, path=tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing gives 'X'"),
        ({"inputs": {"x": (2,)}}, "Did you mean 'X'"),
        ({"inputs": {"X": (2.5,)}}, "whole numbers"),
        ({"inputs": {"X": (1, 1, 9, 9)}, "outputs": ["Y"]}, "no blob 'Y'"),
        ({"inputs": {"X": (1, 1, 9, 9)}, "opset": 9}, "opset must be from 14"),
        ({"inputs": {"X": (1, 1, None, None)}}, "legacy_pad=3 needs images of a fixed size"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(OpregError, match=message):
        to_onnx(one_op_net("MaxPool", ["X"], kernel=2, stride=2, legacy_pad=3), **options)
