"""Operators that the importer builds from several steps, on hard inputs, against float64 NumPy."""

import numpy as np
import pytest
from ml_dtypes import finfo

from opreg import OpregError, core, workspace
from opreg.base import dtypes
from tests.onnx.models import assert_same, in_onnxruntime, in_opreg, model_of, node, onnx

from opreg.onnx import backend, from_onnx, to_onnx  # isort: skip


INF = np.inf
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about infinities and empty axes


@pytest.fixture(params=dtypes.FLOATS)
def kind(request):
    return dtypes.numpy_dtype(request.param)


# ONNX defines some operators for no wider type than float32.
without_float64 = pytest.mark.parametrize("kind", ["float16", "bfloat16", "float32"], indirect=True)


def opsets(op_type, kind):
    """The first operator set of each version of the operator that takes this type."""
    name = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(kind))).lower()
    versions = {each.since_version: each for each in onnx.defs.get_all_schemas_with_history() if each.name == op_type}
    found = {max(since, 6) for since, schema in versions.items() if f"tensor({name})" in schema.inputs[0].types}
    assert found, f"onnx has no {op_type} for {name}"
    return sorted(found)


def check(op_type, opset, arrays, reference, weights=None, steps=1, scale=0, **attributes):
    """The result is right to `steps` of its type, or of `scale` where terms of that size cancel."""
    feeds, kind = {f"in{i}": x for i, x in enumerate(arrays)}, arrays[0].dtype
    nodes = [node(op_type, ",".join([*feeds, *(weights or {})]), **attributes)]
    (found,) = backend.run_model(model_of(nodes, feeds, opset=opset, weights=weights), feeds)
    expected = reference(*(x if x.dtype.kind in "ib" else x.astype(np.float64) for x in arrays))
    # In float64 the reference has rounding errors of its own.
    tolerance = float(finfo(kind).eps) * (steps if kind.itemsize < 8 else 64)
    assert_same([found], [np.asarray(expected).astype(kind)], tolerance, tolerance * scale)


def check_reduction(op_type, opset, x, reference, axes, keepdims):
    given = {} if axes is None else {"weights": {"axes": np.int64(axes)}} if opset >= 18 else {"axes": axes}
    along = tuple(axes or range(x.ndim))
    check(op_type, opset, [x], lambda x: reference(x, along, keepdims=bool(keepdims)), keepdims=keepdims, **given)


REDUCTIONS = {
    "ReduceLogSumExp": lambda x, axis, keepdims: np.logaddexp.reduce(x, axis, keepdims=keepdims),
    "ReduceLogSum": lambda x, axis, keepdims: np.log(x.sum(axis, keepdims=keepdims)),
    "ReduceSumSquare": lambda x, axis, keepdims: (x * x).sum(axis, keepdims=keepdims),
}


@pytest.mark.parametrize("op_type", REDUCTIONS)
def test_reductions(op_type, kind):
    top = float(finfo(kind).max)
    rows = [[1000, 1000, 1], [1, 720, -720], [-1000, -1001, -1002], [top, top, top], [-top, top, 0], [0, -12, -12]]
    rows += [[0, -40, -INF], [1, 2**-12, 0], [INF, INF, 0], [INF, -INF, 0], [-INF] * 3, [np.nan, INF, 0], [0, 0, 0]]
    x = np.array(rows).astype(kind)
    for opset in opsets(op_type, kind):
        check_reduction(op_type, opset, x, REDUCTIONS[op_type], [1], 0)
        for shape, axes in ((2, 3, 1), [0, 2]), ((2, 3), None), ((), None), ((2, 0), [1]), ((2, 0), [0]):
            for keepdims in 0, 1:
                part = x.ravel()[: np.prod(shape, dtype=int)].reshape(shape)
                check_reduction(op_type, opset, part, REDUCTIONS[op_type], axes, keepdims)
        if opset >= 18:
            check(op_type, opset, [x], lambda x: REDUCTIONS[op_type](x[None], 0, False), noop_with_empty_axes=1)


def test_log_sum_exp_of_integers():
    assert_same(backend.run_node(node("ReduceLogSumExp"), [np.int32([999] * 3)], opset_version=18), [np.int32([1000])])


def test_log_sum_exp_has_the_gradient_softmax_at_ties_too():
    x = np.array([[1000.0, 1000, 999], [0, -40, -INF]])
    init_net, definition = from_onnx(model_of([node("ReduceLogSumExp", axes=[1])], {"X": x}, opset=17))
    net = core.Net(definition)
    workspace.RunNetOnce(init_net)
    gradient = net.AddGradientOperators([net.SumElements("Y")])["X"]
    assert_same(in_opreg(net, {"X": x}, [gradient]), [np.exp(x - np.logaddexp.reduce(x, 1, keepdims=True))], 1e-12, 0)


def test_mean_and_sum(kind):
    top = float(finfo(kind).max) if kind.itemsize < 8 else 1e307
    a, b = (np.array(each).astype(kind) for each in ([top, -top, 1, INF, INF], [top, -top, 3, 0, -INF]))
    for opset in opsets("Mean", kind):
        check("Mean", opset, [a, b, a], lambda a, b, c: (a + b + c) / 3)
        check("Mean", opset, [a[:0], b[:0]], np.add)
        if opset >= 8:
            check("Mean", opset, [a[:, None], b], lambda a, b: (a + b) / 2)
            terms = [np.array(each).astype(kind) for each in ([[40000], [2048]], [40000, 1], [-40000, -2048])]
            check("Sum", opset, terms, lambda a, b, c: a + b + c)


def hard_images(rng, kind):
    """Far from zero, with squares that overflow, constant, with an infinity, and empty."""
    noise, info = rng.standard_normal((2, 6, 5, 3)), finfo(kind)
    far, large = min(0.1 / float(info.eps), 2**20), min(float(info.max) / 8, 1e150)
    spoilt = noise.copy()
    spoilt[0, 0, 0, 0] = INF
    images = noise + far, noise * large, np.full_like(noise, 1013.25), spoilt, noise[:0], noise[:, :, :0]
    return [each.astype(kind) for each in images]


def centred(x, axes):
    """Less one element first, which is exact for data far from zero."""
    x = x - np.nan_to_num(x[tuple(slice(1 if axis in axes else None) for axis in range(x.ndim))], posinf=0)
    return x - x.mean(axes, keepdims=True)


def test_mean_variance_normalisation(kind, rng):
    def reference(x, axes=(0, 2, 3), epsilon=1e-9):
        d = centred(x, axes)
        return d / (np.sqrt((d * d).mean(axes, keepdims=True)) + epsilon)

    for opset in opsets("MeanVarianceNormalization", kind):
        images = hard_images(rng, kind)
        for x in images:
            check("MeanVarianceNormalization", opset, [x], reference, scale=1)
        check("MeanVarianceNormalization", opset, images[:1], lambda x: reference(x, (1,)), scale=1, axes=[1])
        if opset >= 29:
            check(
                "MeanVarianceNormalization", 29, images[:1], lambda x: reference(x, epsilon=0.1), scale=1, epsilon=0.1
            )


def group_norm(x, scale, bias):
    d = centred(x.reshape(len(x), 3, 2, *x.shape[2:]), (2, 3, 4))
    y = d / np.sqrt((d * d).mean((2, 3, 4), keepdims=True) + 1e-5)
    return (y * scale.reshape(3, -1, 1, 1) + bias.reshape(3, -1, 1, 1)).reshape(x.shape)


def test_group_normalisation(kind, rng):
    for opset in opsets("GroupNormalization", kind):
        vectors = rng.standard_normal((2, 6 if opset >= 21 else 3)).astype(kind)
        for x in hard_images(rng, kind):
            # A float64 mean is rounded, and so is off by a step of the data's size.
            scale = 1 if kind.itemsize < 8 else 2**15
            check("GroupNormalization", opset, [x, *vectors], group_norm, scale=scale, num_groups=3)


@pytest.mark.parametrize(("groups", "message"), [(0, "num_groups"), (4, "num_groups"), (3, "for each group")])
def test_groups_must_fit_the_channels_and_the_scale(groups, message):
    model = model_of([node("GroupNormalization", "X,S,S", num_groups=groups)], {"X": (2, 6, 3), "S": (6,)}, opset=18)
    with pytest.raises(OpregError, match=message):
        from_onnx(model)


def test_free_sizes_stay_free_and_the_steps_are_exported(rng):
    nodes = [
        node("GroupNormalization", "X,S,B", "G", num_groups=3),
        node("MeanVarianceNormalization", "G", "M"),
        node("ReduceLogSumExp", "M,A", keepdims=0),
    ]
    weights = dict(zip("SB", rng.standard_normal((2, 6)).astype("f")), A=np.int64([1]))
    model = model_of(nodes, {"X": ("N", 6, "H", "W")}, opset=21, weights=weights)
    init_net, net = from_onnx(model)
    predictor, again = workspace.Predictor(init_net, net), to_onnx(net, init_net)
    for shape in (2, 6, 3, 4), (1, 6, 5, 2):
        feeds = {"X": rng.standard_normal(shape).astype("f")}
        assert_same(predictor.run([feeds["X"]]), in_onnxruntime(model, feeds))
        assert_same(in_onnxruntime(again, feeds), in_onnxruntime(model, feeds))


@pytest.mark.parametrize("trans_b", [0, 1])
def test_gemm_whose_product_alone_is_too_large(trans_b, kind):
    a, b = np.array([[256, 256], [256, 1]]).astype(kind), np.array([[256, 1], [128, 2]]).astype(kind)
    c, given = np.array([-(2**15) * 1.5, -256]).astype(kind), b.T.copy() if trans_b else b
    for opset in (each for each in opsets("Gemm", kind) if each >= 7):
        for alpha, beta, bias in (1.0, 1.0, c), (1.0, 1.0, c[None]), (0.25, 0.0, c), (2.0, 4.0, c):
            expected = alpha * a.astype(float) @ b.astype(float) + beta * bias.astype(float)
            check("Gemm", opset, [a, given, bias], lambda *_, y=expected: y, alpha=alpha, beta=beta, transB=trans_b)


def test_layer_normalisation_with_a_scale_that_broadcasts(kind):
    def reference(x, scale, bias):
        return (x - x.mean()) / np.sqrt(x.var() + 1e-5) * scale + bias

    arrays = [np.array(each).astype(kind) for each in ([[0, 1, 0, 9]], [50000], [-25000])]
    for opset in opsets("LayerNormalization", kind):
        check("LayerNormalization", opset, arrays, reference, steps=4)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_mod_at_the_ends_of_a_type(dtype):
    info = np.iinfo(dtype)
    a, b = np.meshgrid(*[np.array([info.min, info.min + 1, -7, -1, 1, 3, info.max], dtype)] * 2)
    for fmod, reference in enumerate([np.mod, np.fmod]):
        assert_same(backend.run_node(node("Mod", "A,B", fmod=fmod), [a, b], opset_version=13), [reference(a, b)])


def log_softmax(x, axis):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.logaddexp.reduce(shifted, axis, keepdims=True)


def test_attention(kind, rng):
    def reference(q, k, v, mask=True, softcap=None):
        scores = q @ k.repeat(2, 1).swapaxes(2, 3) / np.sqrt(3)
        scores = np.where(mask, softcap * np.tanh(scores / softcap) if softcap else scores, -INF)
        return np.nan_to_num(np.exp(log_softmax(scores, 3))) @ v.repeat(2, 1)

    q, k, v = (rng.standard_normal((1, heads, 4, 3)) for heads in (4, 2, 2))
    mask = np.tri(4, k=-1, dtype=bool)  # The first row sees nothing.
    for opset in opsets("Attention", kind):
        for arrays in (q, k, v), (q * 1000, k * 1000, v), (q[:0], k[:0], v[:0]):
            arrays = [each.astype(kind) for each in arrays]
            options = {"steps": 1 if kind.itemsize == 2 else 4, "scale": 1}
            check("Attention", opset, arrays, reference, **options)
            check("Attention", opset, [*arrays, mask], reference, **options)
            check("Attention", opset, arrays, lambda *x: reference(*x, softcap=0.3), softcap=0.3, **options)


@without_float64
def test_rotary_embedding_whose_products_cancel(kind, rng):
    def reference(x, cos, sin):
        first, second = np.split(x, 2, -1)
        return np.concatenate([cos * first - sin * second, sin * first + cos * second], -1)

    angles = np.pi / 4 + rng.uniform(0.01, 0.05, (1, 5, 2))
    arrays = [each.astype(kind) for each in (np.full((1, 1, 5, 4), 30000), np.cos(angles), np.sin(angles))]
    for opset in opsets("RotaryEmbedding", kind):
        check("RotaryEmbedding", opset, arrays, reference, scale=0 if kind.itemsize == 2 else 30000)


@pytest.mark.parametrize("op_type", ["SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"])
def test_a_mean_loss_whose_sum_is_too_large(op_type, kind, rng):
    def reference(scores, labels, weights):
        picked = (log_softmax(scores, 1) if "Softmax" in op_type else scores)[np.arange(len(labels)), labels]
        return -np.average(picked[labels != 0], weights=weights[labels[labels != 0]])

    scores, labels = rng.uniform(-30000, 0, (40, 4)), rng.integers(0, 4, 40)
    scores[:, 0] = -INF
    arrays = [scores.astype(kind), labels, rng.uniform(1, 9, 4).astype(kind)]
    for opset in opsets(op_type, kind):
        check(op_type, opset, arrays, reference, steps=2, ignore_index=0)


@without_float64
def test_causal_convolution_with_its_activation(kind, rng):
    def reference(x, w):
        y = np.pad(x, [(0, 0), (0, 0), (1, 0)])[..., :-1] * w[:, :, 0] + x * w[:, :, 1]
        return y / (1 + np.exp(-y))

    arrays = [rng.standard_normal(shape).astype(kind) for shape in ((2, 3, 5), (3, 1, 2))]
    for opset in opsets("CausalConvWithState", kind):
        check("CausalConvWithState", opset, arrays, reference, scale=1, outputs="Y,state", activation="silu")


def test_grouped_product_whose_bias_brings_it_back_into_range(kind):
    x, w, bias = (np.array(each).astype(kind) for each in ([[256, 256]], [[[256], [128]]], [[-(2**15) * 1.5]]))
    for opset in opsets("GroupedMatMul", kind):
        check("GroupedMatMul", opset, [x, w, np.int64([[0]]), bias], lambda x, w, _, bias: x @ w + bias)


@pytest.mark.parametrize(("op_type", "reference"), [("HannWindow", np.hanning), ("BlackmanWindow", np.blackman)])
def test_long_windows(op_type, reference):
    found = backend.run_node(node(op_type, periodic=0), [np.array(100_000)], opset_version=17)
    assert_same(found, [reference(100_000).astype("f")], 0, 1e-6)
