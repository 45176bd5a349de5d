"""Where ONNX's meaning differs from opreg's, against onnxruntime and torch."""

import io
import itertools
import warnings

import ml_dtypes
import numpy as np
import pytest

from opreg import OpregError, workspace
from opreg.base import dtypes
from opreg.proto import read_net, write_net
from tests.onnx.models import assert_same, in_onnxruntime, in_opreg, model_of, node, onnx
from tests.support import needs

from opreg.onnx import backend, from_onnx  # isort: skip


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def as_nets(model, feeds, shapes=None):
    init_net, net = from_onnx(model, shapes)
    workspace.RunNetOnce(init_net)
    return in_opreg(net, feeds)


def agree(nodes, feeds, **options):
    model = model_of(nodes, feeds, **options)
    assert_same(as_nets(model, feeds), in_onnxruntime(model, feeds))


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
def test_the_axis_of_a_row_follows_the_opset(op_type, opset, rng):
    for axis in None, 0, 1, 2, -1, -3:
        agree([node(op_type, axis=axis)], {"X": normal(rng, 2, 3, 4, 5)}, opset=opset)


@pytest.mark.parametrize("slope", [(), (1,), (3,), (3, 1), (3, 1, 1), (1, 3, 1, 1), (3, 1, 1, 1), (3, 1, 3), (3,) * 4])
def test_prelu_slope_lines_up_with_the_last_axes(slope, rng):
    agree([node("PRelu", "X,S")], {"X": normal(rng, 3, 3, 3, 3)}, weights={"S": normal(rng, *slope)})


def test_opset_6_broadcasts_along_channels(rng):
    x, v = normal(rng, 2, 3, 4, 3), normal(rng, 3)
    nodes = [node("PRelu", "X,V", "H"), node("Add", "H,V", broadcast=1, axis=1)]
    expected = np.where(x < 0, x * v[:, None, None], x) + v[:, None, None]
    assert_same(as_nets(model_of(nodes, {"X": x}, opset=6, weights={"V": v}), {"X": x}), [expected])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("inputs", ["X", "X,L", "X,,H", "X,L,H", "X,H,L"])
def test_clip_with_constant_bounds(dtype, inputs):
    scale = 2**55 + 1 if dtype == "int64" else 0.1
    x, low, high = (np.asarray(np.array(each) * scale, dtype) for each in ([-9, -1, 0, 1, 9], -2, 3))
    model = model_of([node("Clip", inputs)], {"X": x}, weights={"L": low, "H": high})
    assert_same(as_nets(model, {"X": x}), in_onnxruntime(model, {"X": x}), 0, 0)


@pytest.mark.parametrize(("size", "kernel", "stride", "pad"), [(5, 2, 2, 0), (6, 3, 2, 1), (5, 2, 2, 1), (7, 3, 3, 1)])
@pytest.mark.parametrize("opset", [11, 22])
def test_ceil_mode_matches_torch(size, kernel, stride, pad, opset, rng):
    torch = needs("torch")
    x, window = normal(rng, 2, 2, size, size + 1), {"kernel_shape": [kernel] * 2, "strides": [stride] * 2}
    pools = [("MaxPool", {}), ("AveragePool", {"count_include_pad": 0}), ("AveragePool", {"count_include_pad": 1})]
    for op_type, counting in pools:
        nodes = [node(op_type, pads=[pad] * 4, ceil_mode=1, **window, **counting), node("Shape", "Y", "S")]
        function = torch.nn.functional.avg_pool2d if counting else torch.nn.functional.max_pool2d
        options = {name: bool(value) for name, value in counting.items()}
        y = function(torch.from_numpy(x), kernel, stride, pad, ceil_mode=True, **options).numpy()
        model = model_of(nodes, {"X": ("N", *x.shape[1:])}, ["Y", "S"], opset)
        assert_same(as_nets(model, {"X": x}), [y, np.array(y.shape)])


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_auto_pad_is_worked_out_for_each_size_that_is_fed(mode, rng):
    nodes = [
        node("Conv", "X,W", "H", auto_pad=mode, strides=[2, 1], group=2),
        node("AveragePool", "H", auto_pad=mode, strides=[2, 2], kernel_shape=[2, 3]),
    ]
    model = model_of(nodes, {"X": ("N", 4, "H", "W")}, weights={"W": normal(rng, 2, 2, 3, 2)})
    prepared = backend.prepare(model)
    for x in normal(rng, 1, 4, 8, 9), normal(rng, 2, 4, 9, 8):
        assert_same(prepared.run(x), in_onnxruntime(model, {"X": x}), atol=1e-5)
    if mode != "VALID":
        with pytest.raises(OpregError, match=r"Conv.*give the shapes"):
            from_onnx(model)
    assert_same(as_nets(model, {"X": x}, {"X": x.shape}), in_onnxruntime(model, {"X": x}), atol=1e-5)


def test_matmul_takes_every_rank(rng):
    for a, b in itertools.product([(4,), (3, 4), (2, 1, 3, 4)], [(4,), (4, 5), (2, 4, 5)]):
        agree([node("MatMul", "A,B")], {"A": normal(rng, *a), "B": normal(rng, *b)})


def test_one_name_for_two_free_sizes_does_not_mix_them_up(rng):
    nodes = [node("Shape", "X", "S"), node("Gather", "S,I", "T"), node("Reshape", "X,T")]
    model, x = model_of(nodes, {"X": ("?", "?", "?")}, weights={"I": [2, 0, 1]}), normal(rng, 2, 3, 4)
    assert_same(as_nets(model, {"X": x}), [x.reshape(4, 2, 3)])


def test_outputs_may_be_inputs_constants_or_the_same_tensor(rng):
    nodes = [node("Relu", "X", "A"), node("Identity", "A", "B"), node("Exp", "W", "C"), node("Shape", "W", "D")]
    agree(nodes, {"X": normal(rng, 3)}, outputs=["A", "B", "C", "D", "X", "W"], weights={"W": normal(rng, 2)})


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])
@pytest.mark.parametrize("dtype", dtypes.ALL)
def test_weights_keep_every_bit(dtype, suffix, rng, tmp_path):
    kind = dtypes.numpy_dtype(dtype)
    weights = rng.integers(0, 2 if dtype == "bool" else 256, 3000 * kind.itemsize, np.uint8).view(kind)
    if dtype in dtypes.FLOATS:
        with np.errstate(invalid="ignore"):
            weights = weights[~np.isnan(weights)]
        weights[:3] = -0.0, -np.inf, ml_dtypes.finfo(kind).smallest_subnormal
    given = {"W": weights, "scalar": weights[5], "empty": weights[:0].reshape(2, 0)}
    init_net, net = from_onnx(model_of([], {}, list(given), weights=given))
    write_net(init_net, tmp_path / f"init{suffix}")
    workspace.RunNetOnce(read_net(tmp_path / f"init{suffix}"))
    for found, expected in zip(in_opreg(net, {}), given.values()):
        assert (found.dtype, found.shape, found.tobytes()) == (kind, expected.shape, expected.tobytes())


def test_local_functions_are_expanded(rng):
    model, x = model_of([node("Twice", domain="mine")], {"X": (3,)}), normal(rng, 3)
    body = [node("Add", "a,a", "b")]
    model.functions.append(onnx.helper.make_function("mine", "Twice", ["a"], ["b"], body, model.opset_import))
    model.opset_import.append(onnx.helper.make_opsetid("mine", 1))
    assert_same(backend.run_model(model, [x]), [2 * x])


def test_a_cnn_from_torch_matches_onnxruntime_at_any_batch_size(rng):
    torch = needs("torch")
    nn = torch.nn

    class Cnn(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(
                nn.Conv2d(3, 8, 3, 2, 1), nn.PReLU(8), nn.BatchNorm2d(8), nn.MaxPool2d(3, 2, ceil_mode=True)
            )
            self.block = nn.Sequential(
                nn.Conv2d(8, 8, 3, padding=2, dilation=2, groups=4), nn.Hardswish(), nn.Conv2d(8, 8, 1), nn.GELU()
            )
            self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.SiLU(), nn.Hardsigmoid())
            self.pool = nn.Sequential(nn.ReLU6(), nn.AvgPool2d(3, 2, 1))
            self.head = nn.Sequential(nn.Dropout(), nn.Linear(256, 16), nn.LayerNorm(16), nn.Mish(), nn.Linear(16, 5))

        def forward(self, x):
            x = self.stem(x)
            x = self.pool(torch.cat([x + self.block(x) * self.gate(x), x.softmax(1)], 1))
            return self.head(x.view(x.size(0), -1)).log_softmax(1)

    torch.manual_seed(0)
    cnn = Cnn()
    cnn(torch.randn(4, 3, 32, 32))  # It gives the running statistics values of their own.
    for opset in 14, 20:
        file = io.BytesIO()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            options = {"input_names": ["X"], "dynamic_axes": {"X": {0: "N"}}, "opset_version": opset, "dynamo": False}
            torch.onnx.export(cnn.eval(), (torch.randn(2, 3, 32, 32),), file, **options)
        predictor = workspace.Predictor(*from_onnx(file.getvalue()))
        for x in normal(rng, 1, 3, 32, 32), normal(rng, 3, 3, 32, 32):
            assert_same(predictor.run([x]), in_onnxruntime(onnx.load_from_string(file.getvalue()), {"X": x}), atol=1e-5)


def test_backend_takes_lists_dicts_and_replaced_initializers(rng):
    x, w = normal(rng, 3), normal(rng, 3)
    prepared = backend.prepare(model_of([node("Mul", "X,W")], {"X": x, "W": w}, weights={"W": w}))
    first = prepared.run([x])
    assert_same([prepared.run({"X": x, "W": x})["Y"], prepared.run(-x).Y, first[0]], [x * x, -x * w, x * w])
    assert_same(backend.run_node(node("Softmax"), [np.zeros((1, 2, 2))], opset_version=11), [np.full((1, 2, 2), 0.25)])
    assert backend.supports_device("CPU") and not backend.supports_device("TPU")
    for inputs, message in [
        ([x, x], "takes 1 input"),
        ({"Z": x}, "no input 'Z'"),
        ({"W": w}, "also needs"),
        ([x[:2]], r"shape \(3,\)"),
        ([x.astype(np.float64)], "must be float32"),
    ]:
        with pytest.raises(OpregError, match=message):
            prepared.run(inputs)


def test_everything_unsupported_is_named_at_once():
    nodes = [
        node("Acos", "X", "A"),
        node("MaxPool", "A", "B", kernel_shape=[2, 2], dilations=[2, 2]),
        node("Pad", "B,P", "C", mode="spiral"),
        node("Relu", "C", "D", alpha=2.0),
        node("Own", "D", "E", domain="com.example"),
        node("Acos", "E", "F"),
        node("Asin", "F"),
    ]
    model = model_of(nodes, {"X": (1, 1, 8, 8)}, weights={"P": [0] * 8})
    assert not backend.is_compatible(model)
    for convert in from_onnx, backend.prepare:
        with pytest.raises(OpregError) as caught:
            convert(model)
        for words in "Acos (node 0, node 5)", "dilations", "'spiral'", "alpha", "com.example.Own", "Asin":
            assert words in str(caught.value)


@pytest.mark.parametrize(
    ("nodes", "options", "message"),
    [
        ([node("Relu", "Z")], {}, "nothing before it gives its input 'Z'"),
        ([node("Relu"), node("Tanh")], {}, "already taken"),
        ([node("Relu", "X", "Z")], {}, "output 'Y': no node gives it"),
        ([node("Max", "X,,X")], {}, "has no name"),
        ([node("Softmax", axis=5)], {}, "Softmax.*axis"),
        ([node("Add", "X,W")], {"weights": {"W": [1, 2]}}, "Add.*not valid"),
        ([node("Add", "X,W")], {"weights": {"W": np.ones(2, np.uint64)}}, "uint64 is not supported"),
        ([node("Gelu")], {"opset": 13}, "Gelu.*operator set 13"),
        ([node("Relu")], {"opset": 3}, "Relu.*operator set 3"),
        ([node("Relu")], {"opset": 1000}, "operator set 1000"),
    ],
)
def test_invalid_models_are_refused(nodes, options, message):
    with pytest.raises(OpregError, match=message):
        from_onnx(model_of(nodes, {"X": (2,)}, **options))


def test_normalisation_by_instance_and_of_a_vector(rng):
    agree(
        [node("InstanceNormalization", "X,s,b", epsilon=0.1)],
        {"X": normal(rng, 2, 3, 3) + 5, "s": normal(rng, 3), "b": normal(rng, 3)},
    )
    weights = {name: np.abs(normal(rng, 1)) for name in "sbmv"}
    agree([node("BatchNormalization", "X,s,b,m,v")], {"X": normal(rng, 4)}, weights=weights)


def test_sign():
    for x in np.array([-np.inf, -1e-30, 0, 3, np.nan], np.float32), np.int64([-(2**62), 0, 7]), np.uint8([0, 200]):
        assert_same(as_nets(model_of([node("Sign")], {"X": x}), {"X": x}), [np.sign(x)])
