"""Arithmetic and reductions against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opreg import OpregError, core, workspace
from tests.support import run_op

BINARY = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Max": np.maximum, "Min": np.minimum}
SPECIAL = np.array([-np.inf, -2.5, -0.0, 0.0, 1e-40, 1, 3e38, np.inf, np.nan], np.float32)


@pytest.mark.parametrize("op_type", BINARY)
def test_every_pair_of_special_values(op_type):
    with np.errstate(all="ignore"):
        expected = BINARY[op_type](SPECIAL[:, None], SPECIAL)
    assert_array_equal(run_op(op_type, SPECIAL[:, None], SPECIAL), expected, strict=True)


@pytest.mark.parametrize(
    ("op_type", "function"),
    {"Exp": np.exp, "Log": np.log, "Sqrt": np.sqrt, "Sqr": np.square, "Abs": np.abs, "Negative": np.negative}.items(),
)
def test_functions_at_special_values(op_type, function):
    with np.errstate(all="ignore"):
        assert_allclose(run_op(op_type, SPECIAL), function(SPECIAL), 3e-7, strict=True)


@pytest.mark.parametrize("exponent", [-2.0, -1.0, 0.0, 0.5, 1.0, 1.5, 2.0, 3.0])
def test_an_exponent_means_the_same_as_argument_or_input(exponent):
    x = SPECIAL[1:]
    with np.errstate(all="ignore"):
        expected = (x.astype(np.float64) ** exponent).astype(np.float32)
    assert_allclose(run_op("Pow", x, exponent=exponent), expected, 3e-7)
    assert_allclose(run_op("Pow", x, np.float32(exponent)), expected, 3e-7)


@pytest.mark.parametrize("shapes", [((), ()), ((0, 3), (3,)), ((2, 1, 5), (4, 1)), ((1,), (2, 0))])
def test_numpy_broadcasting(shapes, rng):
    a, b = (rng.normal(size=shape).astype(np.float16) for shape in shapes)
    assert_array_equal(run_op("Sub", a, b), a - b, strict=True)


def test_a_legacy_axis_by_its_letter(rng):
    a, b = rng.normal(size=(2, 3, 3, 3)), rng.normal(size=3)
    assert_array_equal(run_op("Mul", a, b, broadcast=1, axis_str="C"), a * b[:, None, None])
    assert_array_equal(run_op("Mul", a, b, broadcast=1, axis_str="C", order="NHWC"), a * b)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_integers_are_exact_and_wrap(dtype):
    limits = np.iinfo(dtype)
    a, b = np.array([limits.max, limits.min, 7], dtype), np.array([3, 1, 2], dtype)
    for op_type in ("Add", "Mul", "Max"):
        assert_array_equal(run_op(op_type, a, b), BINARY[op_type](a, b), strict=True)
    assert_array_equal(run_op("Div", a, b), a // b, strict=True)
    assert_array_equal(run_op("ReduceSum", a, keepdims=0), a.sum(dtype=dtype), strict=True)


def test_integer_division_rounds_towards_zero_and_never_traps():
    lowest = np.iinfo(np.int64).min
    assert run_op("Div", np.array([-7, 7, lowest]), np.array([2, -2, -1])).tolist() == [-3, -3, lowest]
    with pytest.raises(OpregError, match="division by zero"):
        run_op("Div", np.array([1]), np.array([0]))


@pytest.mark.parametrize("axes", [[], [0], [-1], [0, 2], [2, 1]])
@pytest.mark.parametrize("keepdims", [False, True])
def test_reductions(axes, keepdims, rng):
    x = rng.normal(size=(3, 37, 5))
    expected = x.mean(tuple(axes) or None, keepdims=keepdims)
    assert_allclose(run_op("ReduceMean", x, axes=axes or None, keepdims=keepdims), expected, 1e-12, strict=True)


def test_long_sums_neither_stall_nor_overflow_on_the_way():
    assert run_op("SumElements", np.full(10**6, 0.1, np.float32)) == np.float32(1e5)
    assert run_op("SumElements", np.full(10**5, 1000, np.float16), average=1) == 1000


def test_reductions_of_nothing_are_zero():
    assert run_op("ReduceMean", np.ones((2, 0)), axes=[1]).tolist() == [[0], [0]]
    assert run_op("SumElements", np.ones(0), average=1) == 0


def test_many_inputs(rng):
    terms, weights = rng.normal(size=(40, 5)), rng.normal(size=(40, 1)).astype(np.float32)
    pairs = [each for pair in zip(terms, weights) for each in pair]
    assert_allclose(run_op("WeightedSum", *pairs), (terms * weights).sum(0))
    assert_array_equal(run_op("Max", *terms[1:], terms[0, 0]), np.maximum(terms[1:].max(0), terms[0, 0]))


@pytest.mark.parametrize(
    ("op_type", "inputs", "args", "message"),
    [
        ("Add", [np.ones(2), np.ones(3)], {}, "do not broadcast"),
        ("Add", [np.ones(2), np.ones(2, np.float32)], {}, "must have the type of"),
        ("Add", [np.ones((2, 3)), np.ones(2)], {"axis": 0}, "need broadcast=1"),
        ("Add", [np.ones((2, 3)), np.ones(2)], {"broadcast": 1}, "must match"),
        ("Add", [np.ones((2, 3)), np.ones(3)], {"broadcast": 1, "axis": 5}, "must match"),
        ("Sum", [np.ones(2), np.ones(2), np.ones(3)], {}, "X2 must have the shape of X0"),
        ("Pow", [np.ones(2)], {}, "'exponent' is required"),
        ("Exp", [np.ones(2, np.int32)], {}, "found int32"),
        ("Scale", [np.ones(2, np.int32)], {"scale": 0.5}, "whole numbers"),
        ("SumElements", [np.ones(2, np.int32)], {"average": 1}, "floating-point"),
        ("ReduceSum", [np.ones(2)], {"axes": [1]}, "out of range"),
        ("ReduceSum", [np.ones(2)], {"axes": [0, -1]}, "twice"),
        ("WeightedSum", [np.ones(2), np.ones(1), np.ones(2)], {}, "groups of 2"),
    ],
)
def test_bad_input(op_type, inputs, args, message):
    with pytest.raises(OpregError, match=message):
        run_op(op_type, *inputs, **args)


def test_a_broadcast_input_cannot_take_the_result():
    workspace.FeedBlob("a", np.ones(3))
    workspace.FeedBlob("b", np.ones((2, 3)))
    with pytest.raises(OpregError, match="in-place"):
        workspace.RunOperatorOnce(core.CreateOperator("Add", ["a", "b"], "a"))
