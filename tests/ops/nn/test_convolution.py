import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opreg import OpregError, core, workspace
from opreg.ops.layers import patches
from tests.ops.nn.oracle import compare, functional, normal, padded
from tests.support import run_op

ORDERS = ["NCHW", "NHWC"]


def check(rng, image, filters, kernels, *, dtype="float32", bias=True, group=1, order="NCHW", twice=False, **given):
    rank = len(kernels)
    args = {"strides": [1] * rank, "dilations": [1] * rank, "pads": [0] * 2 * rank} | given
    inputs = {"X": normal(rng, image, dtype), "W": normal(rng, (filters, image[1] // group, *kernels), dtype)}
    inputs |= {"b": normal(rng, filters, dtype)} if bias else {}

    def reference(x, w, b=None):
        convolve = getattr(functional, f"conv{rank}d")
        return convolve(padded(x, args["pads"]), w, b, args["strides"], 0, args["dilations"], group)

    compare("Conv", inputs, reference, rng, order=order, twice=twice, kernels=kernels, group=group, **args)


@pytest.mark.parametrize("seed", range(30))
def test_random_layers_match_torch(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(patches, "_CPU_SCRATCH", int(rng.choice([40, 400, 1 << 21])))
    rank, group = rng.choice([1, 2, 2, 3]), int(rng.choice([1, 1, 2, 3]))
    kernels, strides, dilations = rng.integers(1, [[4], [4], [3]], (3, rank))
    pads = rng.integers(0, 3, 2 * rank) * rng.integers(2)
    sizes = np.maximum((kernels - 1) * dilations + 1 - pads[:rank] - pads[rank:], 1) + rng.integers(0, 7, rank)
    images, depth, filters = rng.integers(1, 4, 3).tolist()
    args = {"strides": strides.tolist(), "dilations": dilations.tolist(), "pads": pads.tolist()}
    options = {"bias": seed % 3 > 0, "group": group, "order": ORDERS[seed % 2], "twice": seed % 5 == 0}
    check(rng, (images, depth * group, *sizes), filters * group, kernels.tolist(), **options, **args)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("image", "filters", "kernels", "args"),
    [
        ((2, 4, 12, 12), 6, [1, 1], {"group": 2}),
        ((3, 4, 3, 3), 5, [1, 1], {"bias": False}),
        ((2, 3, 4, 5), 2, [4, 5], {}),
        ((2, 3, 8, 8), 4, [4, 4], {"strides": [4, 4]}),
        ((2, 4, 6, 7), 4, [3, 3], {"group": 4, "pads": [1] * 4, "twice": True}),
        ((1, 2, 11, 10), 2, [9, 9], {"group": 2}),
        ((1, 1, 300), 1, [200], {}),
        ((0, 2, 5, 5), 3, [3, 3], {"pads": [1] * 4}),
    ],
    ids=["1x1", "small 1x1", "whole image", "tiles", "depthwise", "wide depthwise", "long", "empty batch"],
)
def test_special_shapes_match_torch(image, filters, kernels, args, order, rng):
    check(rng, image, filters, kernels, order=order, **args)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("image", "kernels", "args"),
    [
        ((2, 4, 14, 15), [5, 4], {"group": 2, "pads": [2, 1, 0, 3]}),
        ((1, 2, 1, 150), [1, 24], {"strides": [1, 2], "dilations": [1, 3]}),
        ((1, 2, 100), [80], {"dtype": "float16"}),
    ],
)
def test_parts_that_cut_taps_or_columns_match_torch(image, kernels, args, order, rng, monkeypatch):
    monkeypatch.setattr(patches, "_CPU_SCRATCH", 1)
    monkeypatch.setattr(patches, "_MAX_PARTS", 2)
    check(rng, image, 2, kernels, order=order, **args)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_other_types_round_once(dtype, rng):
    check(rng, (2, 6, 6, 6), 4, [3, 3], dtype=dtype, pads=[1] * 4)


@pytest.mark.parametrize(("size", "pads"), [(6, [0, 0, 1, 1]), (7, [1, 1, 1, 1])])
def test_same_padding_puts_the_odd_element_last(size, pads, rng):
    x, w = normal(rng, (1, 2, size, size)), normal(rng, (3, 2, 3, 3))
    assert_array_equal(run_op("Conv", x, w, stride=2, legacy_pad=2), run_op("Conv", x, w, stride=2, pads=pads))


def test_no_channels_give_the_bias():
    y = run_op("Conv", np.ones((1, 0, 2, 2), "f"), np.ones((2, 0, 2, 2), "f"), np.array([3, 4], "f"))
    assert y.tolist() == [[[[3]], [[4]]]]


def test_no_gradient_to_input():
    net = core.Net("first_layer")
    net.Conv(["X", "W", "b"], "Y", kernel=1, no_gradient_to_input=1)
    assert set(net.AddGradientOperators(["Y"])) == {"Y", "W", "b"}


def test_cost_counts_the_products():
    workspace.FeedBlob("X", np.ones((2, 4, 5, 5), "f"))
    workspace.FeedBlob("W", np.ones((6, 2, 3, 3), "f"))
    flops, written, read = workspace.GetOperatorCost(core.CreateOperator("Conv", ["X", "W"], "Y", group=2), ["X", "W"])
    assert (flops, written, read) == (2 * 108 * 18, 4 * 108, 4 * (200 + 108))


@pytest.mark.parametrize(
    ("shapes", "args", "message"),
    [
        ([(4, 5), (4, 5)], {}, "a batch axis, a channel axis"),
        ([(1, 2, 5, 5), (4, 2, 3)], {}, "as many axes"),
        ([(1, 3, 5, 5), (4, 2, 3, 3)], {}, "3 channels in NCHW order"),
        ([(1, 4, 5, 5), (3, 2, 3, 3)], {"group": 2}, "does not divide"),
        ([(1, 2, 5, 5), (4, 2, 3, 3), (3,)], {}, "one element for each of W's 4 filters"),
        ([(1, 2, 5, 5), (4, 2, 3, 3)], {"kernel": 2}, r"kernel of \(2, 2\), but W's is \(3, 3\)"),
        ([(1, 2, 2, 5), (4, 2, 3, 3)], {}, "does not fit"),
        ([(1, 2, 5, 5), (4, 2, 3, 3)], {"stride": 0}, "stride must be at least 1"),
        ([(1, 2, 5, 5), (4, 2, 3, 3)], {"pad": -1}, "pad must be at least 0"),
        ([(1, 2, 5, 5), (4, 2, 3, 3)], {"pads": [1, 1]}, "need 4 value"),
        ([(1, 2, 5, 5), (4, 2, 3, 3)], {"pad": 1, "pad_t": 2}, "disagree"),
        ([(1, 2, 5, 5), (4, 2, 3, 3)], {"pad": 1, "legacy_pad": 2}, "decides the padding"),
        ([(1, 2, 5, 5), (4, 2, 3, 3)], {"pad": 2**40}, "too large"),
    ],
)
def test_bad_layers_are_refused(shapes, args, message):
    with pytest.raises(OpregError, match=message):
        run_op("Conv", *(np.ones(shape, "f") for shape in shapes), **args)
