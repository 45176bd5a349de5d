"""Large kernels, pads, strides and dilations give the right values, at a cost that follows the tensors."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opreg.backends import CPU
from opreg.ops.builder import Builder
from opreg.registry import registry
from opreg.registry.signatures import make_signature
from tests.ops.nn import test_convolution, test_pooling
from tests.support import needs, run_op

HUGE = 2**40


def traced(op_type, shapes, outputs=1, **args):
    """The outputs' shapes, the number of steps, and the elements of all buffers."""
    b = Builder(CPU)
    signature = make_signature(op_type, args, len(shapes), outputs)
    results = registry.entry(op_type).implementation(CPU)(b, signature, *(b.new(shape, "float32") for shape in shapes))
    results = results if isinstance(results, list) else [results]
    return [each.shape for each in results], len(b._steps), sum(each.size for each in b._buffers)


@pytest.mark.parametrize("op_type", test_pooling.POOLS)
@pytest.mark.parametrize(
    ("image", "kernels", "strides", "pads", "options"),
    [
        ((2, 3, 4, 5), [9, 11], [2, 3], [8, 4, 7, 10], {"twice": True}),
        ((2, 3, 4, 9), [20, 3], [20, 2], [18, 1, 19, 1], {"order": "NHWC", "count_include_pad": 1}),
        ((1, 2, 9, 1), [2, 3], [1, 1], [0, 1, 1, 1], {"dtype": "float16"}),
        ((1, 2, 12, 12), [9, 9], [1, 2], [4, 0, 4, 1], {"twice": True}),
        ((1, 2, 200), [90], [1], [30, 20], {}),
        ((0, 2, 3), [7], [1], [3, 3], {}),
    ],
)
def test_wide_pools_match_torch(op_type, image, kernels, strides, pads, options, rng):
    options = {name: value for name, value in options.items() if (op_type, name) != ("MaxPool", "count_include_pad")}
    test_pooling.check(rng, op_type, image, kernels, strides, pads, **options)


@pytest.mark.parametrize("size", [HUGE, 2**62])
def test_two_huge_windows_share_an_image(size):
    x, window = np.array([[[1, 5, 3, 8, 2]]], "f"), {"kernel": size, "stride": size, "pads": [size - 3, size - 2]}
    assert_array_equal(run_op("AveragePool", x, **window), [[[3, 5]]])
    assert_array_equal(y := run_op("MaxPool", x, **window), [[[5, 8]]])
    assert_array_equal(run_op("MaxPoolGradient", x, y, y, **window), [[[0, 5, 0, 8, 0]]])


@pytest.mark.parametrize("op_type", test_pooling.POOLS)
@pytest.mark.parametrize(
    ("side", "window"),
    [
        (7, {"kernel": HUGE, "stride": HUGE, "pads": [0, 0, HUGE - 1, HUGE - 1]}),
        (7, {"kernel": HUGE, "stride": HUGE // 4, "pad": HUGE - 1}),
        (7, {"kernel": 2, "stride": HUGE}),
        (400, {"kernel": 200}),
    ],
)
def test_a_pool_costs_what_its_tensors_do(op_type, side, window):
    x = (1, 8, side, side)
    (y,), *forward = traced(op_type, [x], **window)
    _, *backward = traced(f"{op_type}Gradient", [x, y, y], **window)
    for steps, elements in forward, backward:
        assert steps < 40
        assert elements < 10 * (math.prod(x) + math.prod(y))


@pytest.mark.parametrize(("group", "order"), [(1, "NCHW"), (1, "NHWC"), (2, "NCHW"), (2, "NHWC")])
@pytest.mark.parametrize(
    "window",
    [
        {"dilations": [40, 30], "pads": [40, 15, 40, 16]},
        {"strides": [30, 1], "pads": [31, 0, 60, 1]},
        {"strides": [1, 2], "pads": [14, 0, 9, 31]},
        {"strides": [50, 7], "pads": [10, 30, 0, 0]},
    ],
)
def test_sparse_convolutions_match_torch(window, group, order, rng):
    test_convolution.check(rng, (2, 2, 4, 5), 2, [3, 2], group=group, order=order, bias=order == "NCHW", **window)


@pytest.mark.parametrize(
    "window", [{"dilation": HUGE, "pad": HUGE}, {"stride": HUGE, "pad": HUGE}, {"stride": HUGE}, {"pad": 500}]
)
def test_a_convolution_costs_what_its_tensors_do(window):
    x, w = (1, 64, 7, 7), (1, 64, 3, 3)
    (y,), *forward = traced("Conv", [x, w], **window)
    _, *backward = traced("ConvGradient", [x, w, y], 3, **window)
    for steps, elements in forward, backward:
        assert steps < 40
        assert elements < 6 * 9 * math.prod(x) + 4 * math.prod(y)  # a few copies of the nine taps' patches


def test_a_huge_dilation_leaves_the_middle_tap(rng):
    x, w = rng.normal(size=(1, 1, 4, 4)), rng.normal(size=(1, 1, 3, 3))
    assert_allclose(run_op("Conv", x, w, dilation=2**62, pad=2**62), x * w[0, 0, 1, 1])


def test_lrn_costs_no_more_once_its_size_covers_the_channels():
    assert traced("LRN", [(1, 5, 4, 4)], size=HUGE + 1) == traced("LRN", [(1, 5, 4, 4)], size=9)


@pytest.mark.parametrize(("kernel", "stride", "pad"), [(3, 2, 1), (4, 3, 2), (HUGE, HUGE, HUGE // 2 - 4)])
def test_onnx_counts_the_padding_but_not_the_overhang(kernel, stride, pad, rng):
    model = needs("onnx.parser").parse_model(f"""<ir_version: 10, opset_import: ["": 20]>
        g(double[1,1,6,8] x) => (double[1,1,?,?] y) {{y = AveragePool<kernel_shape=[{kernel},{kernel}], ceil_mode=1,
        strides=[{stride},{stride}], pads=[{pad},{pad},{pad},{pad}], count_include_pad=1>(x)}}""")
    x = rng.uniform(1, 2, (1, 1, 6, 8))
    (y,) = needs("opreg.onnx.backend").prepare(model).run([x])
    for place in itertools.product(*map(range, y.shape[2:])):
        starts = [index * stride - pad for index in place]
        count = math.prod(min(kernel, size + pad - start) for size, start in zip(x.shape[2:], starts))
        rows, columns = (slice(max(start, 0), start + kernel) for start in starts)
        assert_allclose(y[0, 0][place], x[0, 0, rows, columns].sum() / float(count))
