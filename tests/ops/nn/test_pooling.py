import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opreg import OpregError, core, workspace
from tests.ops.nn.oracle import compare, functional, normal, padded, torch
from tests.support import run_op

POOLS, ORDERS = ["MaxPool", "AveragePool"], ["NCHW", "NHWC"]


def check(rng, op_type, image, kernels, strides, pads, *, dtype="float32", **options):
    def reference(x):
        if op_type == "MaxPool":
            return getattr(functional, f"max_pool{len(kernels)}d")(padded(x, pads, -math.inf), kernels, strides)
        mean = getattr(functional, f"avg_pool{len(kernels)}d")
        share = 1 if options.get("count_include_pad") else mean(padded(torch.ones_like(x), pads), kernels, strides)
        return mean(padded(x, pads), kernels, strides) / share

    x = normal(rng, image, dtype).round(1).astype(dtype)  # with ties, which torch also gives to the first element
    compare(op_type, {"X": x}, reference, rng, kernels=kernels, strides=strides, pads=pads, **options)


@pytest.mark.parametrize("op_type", POOLS)
@pytest.mark.parametrize("seed", range(10))
def test_random_windows_match_torch(seed, op_type):
    rng = np.random.default_rng(seed)
    rank = rng.choice([1, 2, 2, 3])
    kernels, strides = rng.integers(1, [[3 if rank == 3 else 4], [4]], (2, rank))
    pads = rng.integers(0, [*kernels, *kernels]) * rng.integers(2)
    sizes = np.maximum(kernels - pads[:rank] - pads[rank:], 1) + rng.integers(0, 10, rank)
    options = {"order": ORDERS[seed % 2], "twice": seed % 3 == 0}
    options |= {"count_include_pad": seed % 5 == 0} if op_type == "AveragePool" else {}
    check(rng, op_type, (*rng.integers(1, 4, 2), *sizes), kernels.tolist(), strides.tolist(), pads.tolist(), **options)


@pytest.mark.parametrize("op_type", POOLS)
@pytest.mark.parametrize(
    ("image", "kernels", "strides", "pads", "options"),
    [
        ((2, 3, 6, 7), [6, 7], [1, 1], [0] * 4, {"global_pooling": 1}),
        ((2, 3, 6, 7), [6, 7], [1, 1], [0] * 4, {"global_pooling": 1, "order": "NHWC"}),
        ((1, 2, 200), [90], [7], [30, 20], {"twice": True}),
        ((0, 2, 4, 4), [2, 2], [2, 2], [1] * 4, {}),
        ((2, 2, 6, 6), [2, 2], [1, 1], [1, 0, 0, 1], {"dtype": "float16"}),
        ((2, 2, 6, 6), [2, 2], [1, 1], [1, 0, 0, 1], {"dtype": "float64"}),
    ],
    ids=["global", "global NHWC", "long", "empty batch", "float16", "float64"],
)
def test_special_windows_match_torch(op_type, image, kernels, strides, pads, options, rng):
    check(rng, op_type, image, kernels, strides, pads, **options)


@pytest.mark.parametrize(("size", "pad"), [(6, 0), (7, 0), (6, 1), (5, 1)])
def test_caffes_rounding_is_torchs_ceil_mode(size, pad, rng):
    x = normal(rng, (1, 2, size))
    expected = functional.max_pool1d(torch.tensor(x), 2, 2, pad, ceil_mode=True)
    assert_array_equal(run_op("MaxPool", x, kernel=2, stride=2, pad=pad, legacy_pad=3), expected.numpy(), strict=True)


@pytest.mark.parametrize("size", [3, 100])
@pytest.mark.parametrize(("rest", "second", "winner"), [(1, 1, 0), (-np.inf, -np.inf, 0), (np.inf, np.nan, 1)])
def test_one_element_gets_the_gradient_and_never_the_padding(size, rest, second, winner):
    x = np.full((1, 1, size), rest, "f")
    x[0, 0, 1] = second
    window = {"kernel": size + 2, "pad": 1}
    y = run_op("MaxPool", x, **window)
    assert_array_equal(y, [[[second]]])
    assert_array_equal(run_op("MaxPoolGradient", x, y, np.ones_like(y), **window)[0, 0], np.arange(size) == winner)


@pytest.mark.parametrize("op_type", POOLS)
@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({}, "needs the window's size"),
        ({"kernel": 0}, "kernel must be at least 1"),
        ({"kernel": 6}, "does not fit"),
        ({"kernel": 2, "pad": 2}, "wholly in the padding"),
        ({"kernel": 2, "dilation": 2}, "no dilation"),
        ({"pad": 1, "global_pooling": 1}, "cannot go with padding"),
    ],
)
def test_bad_windows_are_refused(op_type, args, message):
    with pytest.raises(OpregError, match=message):
        run_op(op_type, np.ones((1, 1, 5, 5), "f"), **args)


@pytest.mark.parametrize("op_type", POOLS)
def test_a_gradient_of_the_wrong_shape_is_refused(op_type):
    x, y = np.ones((1, 1, 4, 4), "f"), np.ones((1, 1, 2, 2), "f")
    with pytest.raises(OpregError, match="dY must have the output's shape"):
        run_op(f"{op_type}Gradient", x, y, y[..., :1], kernel=2, stride=2)


@pytest.mark.parametrize(("kernel", "stride", "pad"), [(3001, 1, 1500), (5600, 2, 2600), (1500, 1, 0)])
def test_long_windows_that_overlap_many_times(kernel, stride, pad, rng):
    x = rng.integers(-900, 0, (2, 2, 3000)).astype("d")  # with ties
    args = {"kernel": kernel, "stride": stride, "pad": pad, "twice": True, "order": "NHWC" if stride > 1 else "NCHW"}
    compare("AveragePool", {"X": x}, lambda x: functional.avg_pool1d(x, kernel, stride, pad, False, False), rng, **args)
    x[0, 0, :1600] = -np.inf
    compare("MaxPool", {"X": x[1:]}, lambda x: functional.max_pool1d(x, kernel, stride, pad), rng, **args)
    dy = np.ones_like(y := run_op("MaxPool", x, kernel=kernel, stride=stride, pad=pad))
    assert run_op("MaxPoolGradient", x, y, dy, kernel=kernel, stride=stride, pad=pad).sum() == dy.size


def test_a_window_as_long_as_the_axis_costs_no_square():
    workspace.FeedBlob("X", np.zeros((1, 1, 80_000), "f"))
    cost = workspace.GetOperatorCost(core.CreateOperator("MaxPool", "X", "Y", kernel=80_001, pad=40_000), ["X"])
    assert cost[0] < 1000 * 80_000


def test_global_pooling_pays_no_heed_to_a_kernel(rng):
    x = normal(rng, (1, 2, 5, 5))
    assert_array_equal(run_op("MaxPool", x, global_pooling=1, kernel=3), x.max((2, 3), keepdims=True))
