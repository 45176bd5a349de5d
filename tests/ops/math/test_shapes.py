"""Casts and shape operators against NumPy."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opreg import OpregError, core, workspace
from opreg.core import DataType
from tests.support import run_op

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize(
    ("values", "to", "expected"),
    [
        (np.array([-2.9, 2.9, np.nan], np.float32), DataType.INT32, np.array([-2, 2, 0], np.int32)),
        (np.array([0, -0.0, 1e-300, np.nan]), DataType.BOOL, np.array([False, False, True, True])),
        (np.array([2**53 + 1, -1]), DataType.INT64, np.array([2**53 + 1, -1])),
        (np.array([2**24 + 1], np.int32), DataType.DOUBLE, np.array([2.0**24 + 1])),
        (np.array([256, -1]), DataType.UINT8, np.array([0, 255], np.uint8)),
        (np.array([True, False]), DataType.FLOAT16, np.array([1, 0], np.float16)),
        (np.array([1 + 2**-11 + 2**-40, 1e5]), DataType.FLOAT16, np.array([1 + 2**-10, np.inf], np.float16)),
    ],
)
def test_casts_round_once(values, to, expected):
    assert_array_equal(run_op("Cast", values, to=to), expected, strict=True)


@pytest.mark.parametrize(
    ("op_type", "x", "args", "expected"),
    [
        ("Shape", X, {"axes": [-1, 0]}, np.array([4, 2])),
        ("Shape", np.float32(1), {}, np.zeros(0, np.int64)),
        ("Reshape", X[0, 0, :0], {"shape": [0, -1]}, np.zeros((0, 0), np.float32)),
        ("Reshape", X[:, 0, :0], {"shape": [-1, 0]}, np.zeros((0, 0), np.float32)),
        ("Reshape", X[:1, :1, :1], {"shape": []}, np.array(0, np.float32)),
        ("Reshape", X[:0], {"shape": [0, -1]}, np.zeros((0, 12), np.float32)),
        ("Reshape", X[:0], {"shape": [-1, 6]}, np.zeros((0, 6), np.float32)),
        ("Reshape", X[:0], {"shape": [5, 0]}, np.zeros((5, 0), np.float32)),
        ("Flatten", X, {"axis": 3}, X.reshape(24, 1)),
        ("Flatten", X[:0], {}, np.zeros((0, 12), np.float32)),
        ("FlattenToVec", X > 3, {}, X.ravel() > 3),
        ("ExpandDims", X, {"dims": [-1, 1, 1]}, X[:, None, :, :, None]),
        ("Squeeze", X[:1, :1, :1], {"dims": [0, 1, 2]}, np.array(0, np.float32)),
        ("Transpose", X.astype(np.int64) + 2**60, {"axes": [2, 0, 1]}, X.astype(np.int64).transpose(2, 0, 1) + 2**60),
        ("NCHW2NHWC", X[None], {}, X[None].transpose(0, 2, 3, 1)),
        ("NHWC2NCHW", X[None], {}, X[None].transpose(0, 3, 1, 2)),
    ],
)
def test_shapes(op_type, x, args, expected):
    assert_array_equal(run_op(op_type, x, **args), expected, strict=True)


@pytest.mark.parametrize("dtype", ["float16", "int64", "bool"])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_split_undoes_concat_with_empty_parts(dtype, axis, rng):
    whole = rng.integers(3, size=(40, 40, 40)).astype(dtype)
    parts = np.split(whole, [0, 1, 1, 36], axis)
    joined, sizes = run_op("Concat", *parts, outputs=2, axis=axis)
    assert_array_equal(joined, whole, strict=True)
    for found, part in zip(run_op("Split", whole, sizes, outputs=5, axis=axis), parts):
        assert_array_equal(found, part, strict=True)


@pytest.mark.parametrize("shape", [(70, 3, 1, 200), (2, 5, 2051, 2), (64, 32, 16, 1)])
def test_large_transposes_in_every_order(shape):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    for axes in permutations(range(4)):
        assert_array_equal(run_op("Transpose", x, axes=axes), x.transpose(axes), strict=True)


def test_scalars_stack():
    assert run_op("Concat", np.float32(1), np.float32(2), axis=0, add_axis=1).tolist() == [1, 2]


def test_shapes_that_earlier_operators_give_are_inferred():
    net = core.Net("inferred")
    flat, old = net.Reshape("x", ["flat", "old"], shape=[-1])
    net.Split(net.Concat([net.Reshape([flat, old]), net.Reshape([flat, net.Shape("x")])], 2), ["a", "b"])
    shapes, _ = workspace.InferShapesAndTypes([net], {"x": [2, 3]})
    assert shapes["a"] == shapes["b"] == [2, 3]


def test_a_created_net_follows_new_sizes():
    net = core.Net("sizes")
    net.Reshape(["x", net.Add(["sizes", "sizes"])], "y")
    workspace.FeedBlob("x", X)
    workspace.CreateNet(net, input_blobs=["sizes"])
    for sizes in ([1, 6], [3, 2]):
        workspace.FeedBlob("sizes", sizes)
        workspace.RunNet(net)
        assert_array_equal(workspace.FetchBlob("y"), X.reshape(2 * sizes[0], -1))


@pytest.mark.parametrize(
    ("op_type", "inputs", "args", "message"),
    [
        ("Cast", [X], {"to": DataType.STRING}, "not supported"),
        ("Reshape", [X], {}, "either"),
        ("Reshape", [X, [24]], {"shape": [24]}, "not both"),
        ("Reshape", [X, [[24]]], {}, "vector"),
        ("Reshape", [X], {"shape": [5, -1]}, "do not fit"),
        ("Reshape", [X], {"shape": [1, 1, 24, 0]}, "do not fit"),
        ("Reshape", [X], {"shape": [-1, -1]}, "one -1"),
        ("Reshape", [X], {"shape": [-4, -6]}, "negative"),
        ("Reshape", [X[:0]], {"shape": [0, 2**62, 2**62]}, "too large"),
        ("ResizeLike", [X, X[0]], {}, "same number"),
        ("Flatten", [X], {"axis": 4}, "out of range"),
        ("Squeeze", [X], {"dims": [0]}, "size 1"),
        ("ExpandDims", [X], {"dims": [4]}, "out of range"),
        ("Transpose", [X], {"axes": [0, 1]}, "each axis"),
        ("Transpose", [X], {"axes": [0, 1, 1]}, "twice"),
        ("NCHW2NHWC", [X[0]], {}, "3 dimensions"),
        ("Concat", [X, X[:1]], {}, "input 1 must have the shape"),
        ("Concat", [X, X[:, :, 0]], {"axis": 2}, "input 1 must have the shape"),
        ("Concat", [X, X[:, :1]], {"add_axis": 1}, "input 1 must have the shape"),
        ("Concat", [X, X > 0], {}, "type"),
        ("Split", [X], {"outputs": 2}, "2 equal parts"),
        ("Split", [X], {"outputs": 2, "split": [4, -1]}, "add up"),
        ("Split", [X, [1, 1]], {"outputs": 2}, "add up"),
        ("Split", [X, [3]], {"split": [3]}, "not both"),
        ("Split", [X], {"add_axis": 1}, "size 1"),
    ],
)
def test_bad_input(op_type, inputs, args, message):
    with pytest.raises(OpregError, match=message):
        run_op(op_type, *inputs, **args)
