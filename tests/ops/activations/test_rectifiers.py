"""Bounds, caps and learned slopes, and arguments out of the ordinary."""

import numpy as np
import pytest

from opreg import OpregError, core, functional, workspace
from tests.ops.activations.measure import FLOATS, every_value, value_and_gradients
from tests.support import run_op

# 1.0004883 is a little more than halfway between two float16s, but exactly halfway once it is a float32.
CAPS = [0.1, 0.3, 1.0004883, 1.0039063, 2049.0, 1e5]


@pytest.mark.parametrize("cap", CAPS)
@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
@pytest.mark.parametrize("op", ["ClippedRelu", "ReluN", "Clip"])
def test_a_cap_that_16_bits_cannot_hold(op, dtype, cap):
    x = every_value(dtype)[: 1 << 15]
    x = x[: np.argmax(x.astype(np.float32) == np.inf) + 1]
    args = {"ClippedRelu": {"z": cap}, "ReluN": {"n": cap}, "Clip": {"min": 0.0, "max": cap}}[op]
    y, dx = value_and_gradients(op, [x], **args)
    with np.errstate(over="ignore"):
        rounded = np.float32(cap).astype(dtype)
    np.testing.assert_array_equal(y, np.minimum(x, rounded))
    np.testing.assert_array_equal(dx, (x > 0) & (x < rounded))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_clip_defaults_to_the_limits_of_the_type(dtype):
    largest = np.finfo(dtype).max
    x = np.array([-np.inf, -largest / 2, 1, largest / 2, np.inf, np.nan], dtype)
    y, dx = value_and_gradients("Clip", [x])
    np.testing.assert_array_equal(y, np.clip(x, -largest, largest))
    np.testing.assert_array_equal(dx, [0, 1, 1, 1, 0, np.nan])
    # Caffe2 writes its defaults out, and they mean the same then.
    np.testing.assert_array_equal(run_op("Clip", x, min=np.finfo("f").min, max=np.finfo("f").max), y)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "int64"])
def test_clip_on_integers(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([low, low + 1, 0, 3, 7, high - 1, high], dtype)
    np.testing.assert_array_equal(run_op("Clip", x), x, strict=True)
    np.testing.assert_array_equal(run_op("Clip", x, min=-1e30, max=5), np.minimum(x, 5), strict=True)
    inner = np.clip(x, low + 2, high - 2)
    np.testing.assert_array_equal(run_op("Clip", x, min=low + 2, max=high - 2), inner, strict=True)
    bounds = np.array([low + 2, high - 2], dtype)
    np.testing.assert_array_equal(run_op("Clip", x, *bounds), inner, strict=True)
    with pytest.raises(OpregError, match="whole numbers"):
        run_op("Clip", x, max=2.5)


@pytest.mark.parametrize(
    ("bounds", "y", "gradients"),
    [
        ([-1], [-1, -1, 0, 2, 5], [[0, 0, 4, 8, 16], 3]),
        ([-1, 2], [-1, -1, 0, 2, 2], [[0, 0, 4, 0, 0], 3, 24]),
        ([1, 1], [1] * 5, [[0] * 5, 0, 31]),
        ([2, -1], [-1] * 5, [[0] * 5, 0, 31]),
        ([np.nan, 2], [np.nan] * 5, [[np.nan] * 5, np.nan, np.nan]),
    ],
)
def test_clip_takes_bounds_as_inputs_and_gives_them_gradients(bounds, y, gradients):
    x, dy = np.float32([-3, -1, 0, 2, 5]), np.float32([1, 2, 4, 8, 16])
    found = value_and_gradients("Clip", [x, *np.float32(bounds)], dy)
    for got, want in zip(found, [y, *gradients], strict=True):
        np.testing.assert_array_equal(got, np.float32(want), strict=True)


def test_clip_mixes_an_input_with_an_argument_and_refuses_a_wide_bound():
    x = np.float32([-3, 0, 5])
    assert run_op("Clip", x, np.float32([-1]), min=-2.0, max=4.0).tolist() == [-1, 0, 4]
    with pytest.raises(OpregError, match="Min must have one element"):
        run_op("Clip", x, x)


@pytest.mark.parametrize(
    ("shape", "slope_shape", "order", "aligned"),
    [
        ((2, 3, 4, 5), (), "NCHW", (1, 1, 1, 1)),
        ((2, 3, 4, 5), (1,), "NHWC", (1, 1, 1, 1)),
        ((2, 3, 4, 5), (3,), "NCHW", (1, 3, 1, 1)),
        ((2, 3, 4, 5), (3, 4), "NCHW", (1, 3, 4, 1)),
        ((2, 3, 4, 5), (3, 4, 5), "NCHW", (1, 3, 4, 5)),
        ((2, 5, 4, 5), (5,), "NHWC", (1, 1, 1, 5)),
        ((2, 3, 4, 37), (4, 37), "NHWC", (1, 1, 4, 37)),
        ((70, 33), (33,), "NCHW", (1, 33)),
        ((9,), (1,), "NCHW", (1,)),
        ((), (), "NCHW", ()),
    ],
)
def test_prelu_slope_shapes(shape, slope_shape, order, aligned, rng):
    x, dy, slope = (np.asarray(2 * rng.standard_normal(each)) for each in (shape, shape, slope_shape))
    y, dx, d_slope = value_and_gradients("PRelu", [x, slope], dy, order=order)
    factor = np.where(x < 0, slope.reshape(aligned), 1)
    summed = np.sum(np.minimum(x, 0) * dy, tuple(axis for axis, size in enumerate(aligned) if size == 1))
    for got, want in ((y, x * factor), (dx, dy * factor), (d_slope, summed.reshape(slope_shape))):
        np.testing.assert_allclose(got, want, rtol=1e-12, strict=True)


def test_prelu_with_a_zero_slope_is_relu_at_infinity():
    y, dx, _ = value_and_gradients("PRelu", [np.float32([[-np.inf, np.inf]]), np.float32([0, 0])])
    assert (y.tolist(), dx.tolist()) == ([[0, np.inf]], [[0, 1]])


def test_celu_with_a_negative_alpha_falls_exponentially():
    x = np.array([-np.inf, -3, -0.5, 0, 2, np.inf])
    y, dx = value_and_gradients("Celu", [x], alpha=-2.0)
    np.testing.assert_allclose(y, np.where(x < 0, -2 * np.expm1(x / -2), x), rtol=1e-14)
    np.testing.assert_allclose(dx, np.where(x < 0, np.exp(x / -2), 1), rtol=1e-14)


@pytest.mark.parametrize("op", ["LeakyRelu", "Elu", "Selu", "ThresholdedRelu"])
def test_where_the_output_cannot_tell_the_gradient_also_reads_the_input(op):
    (gradient,), _ = core.GradientRegistry.GetGradientForOp(core.CreateOperator(op, "x", "y", alpha=-1.0), ["dy"])
    assert gradient.input == ["y", "dy", "x"]
    net = core.Net("in_place")
    getattr(net, op)("x", "x", alpha=-1.0)
    with pytest.raises(OpregError, match="alpha >= 0"):
        net.AddGradientOperators(["x"])


@pytest.mark.parametrize(
    ("op", "name", "value"),
    [
        ("ClippedRelu", "z", 0.0),
        ("ReluN", "n", -1.0),
        ("Selu", "scale", 0.0),
        ("Celu", "alpha", 0.0),
        ("Squareplus", "b", -1.0),
        ("Shrink", "lambd", -0.5),
        ("Softshrink", "lambd", -0.5),
        ("Hardshrink", "lambd", -0.5),
        ("Elu", "alpha", np.nan),
        ("Maxout", "pool_size", 0),
    ],
)
def test_meaningless_arguments_are_refused(op, name, value):
    with pytest.raises(OpregError, match=f"{op}.*'{name}'"):
        run_op(op, np.ones((2, 2), np.float32), **{name: value})
    assert not workspace.HasBlob("out0")


def test_functional_clip():
    x = np.array([-3.0, 0.05, 5.0])
    assert functional.clip(x, 0.1, 2).tolist() == [0.1, 0.1, 2]
    assert functional.clip(x, None, 2).tolist() == functional.clip(x, max=2).tolist() == [-3, 0.05, 2]
    assert functional.clip(x, Min=0, Max=np.array([1.0])).tolist() == [0, 0.05, 1]
    assert functional.clip(np.array([2**62 + 5]), 0, 2**62 + 1).tolist() == [2**62 + 1]
    with pytest.raises(OpregError, match="-1 does not fit uint8"):
        functional.clip(np.uint8([1, 200]), Min=-1)
