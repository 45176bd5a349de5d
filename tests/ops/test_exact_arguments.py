"""Arguments and constants reach a kernel as they were given."""

import numpy as np
import pytest

import opreg
from opreg import core, functional, workspace
from opreg.base import dtypes
from opreg.formula.evaluate import convert
from tests.backends.launches import around_the_ends
from tests.scratch import load, scratch_registry  # noqa: F401
from tests.support import run_op

BIG = 2**53 + 1


@pytest.fixture
def on_integers(load):  # noqa: F811
    def run(formula, x, **args):
        ports = "inputs: {X: Data.}, outputs: {Y: Result.}, args: {k: {type: int, default: 0}}"
        load(f"Whole: {{doc: A test., {ports}, dtypes: integer, formula: '{formula}'}}")
        return functional.whole(x, **args).tolist()

    return run


@pytest.mark.parametrize(
    ("formula", "x", "k", "expected"),
    [
        ("X + k", np.uint8([5, 200]), -1, [4, 199]),
        ("X + k", np.int8([-100]), 200, [100]),
        ("1 if X < k else 0", np.uint8([255]), 256, [1]),
        ("1 if X == k else 0", np.uint8([0]), -1, [0]),
        ("min(X + 100, k) - 200", np.uint8([250]), 300, [100]),
        ("X + k", np.int64([0]), BIG, [BIG]),
        ("X + (2 * k - 1)", np.int64([0]), BIG, [2 * BIG - 1]),
        (f"X + {BIG}", np.int64([0]), 0, [BIG]),
        (f"X * -{BIG}", np.int64([1]), 0, [-BIG]),
        ("X + (2**53 + 1)", np.int64([0]), 0, [BIG]),
        (f"X if k > {BIG - 1} else 0", np.int64([7]), BIG, [7]),
    ],
)
def test_on_integer_data(on_integers, formula, x, k, expected):
    assert on_integers(formula, x, k=k) == expected


def test_a_number_beyond_int64_is_refused(on_integers):
    with pytest.raises(opreg.OpregError, match="must fit int64"):
        on_integers("X + k * k", np.int64([0]), k=2**40)


def test_scale_wraps_as_negative_does_and_clip_saturates():
    assert run_op("Scale", np.uint8([1, 2]), scale=-1).tolist() == [255, 254]
    assert run_op("Clip", np.uint8([1, 200]), min=-5, max=300).tolist() == [1, 200]
    assert run_op("Clip", np.uint8([1, 200]), min=300, max=400).tolist() == [255, 255]
    assert run_op("Clip", np.int64([-(2**63), 2**63 - 1])).tolist() == [-(2**63), 2**63 - 1]


@pytest.mark.parametrize("target", ["int8", "uint8", "int16", "uint16", "int32", "int64"])
@pytest.mark.parametrize("source", ["float32", "float64"])
def test_cast_saturates_at_the_infinities(source, target):
    limits = np.iinfo(target)
    got = run_op("Cast", np.array([np.inf, -np.inf, 1e30, -1e30, np.nan, 7.9], source), to=target)
    assert got.tolist() == [limits.max, limits.min, limits.max, limits.min, 0, 7]


@pytest.mark.parametrize("target", dtypes.INTEGERS)
@pytest.mark.parametrize("source", dtypes.FLOATS)
def test_cast_saturates_at_each_types_ends(source, target):
    x, expected = around_the_ends(source, target)
    assert run_op("Cast", x, to=target).tolist() == convert(x.astype("d"), target).tolist() == expected


def test_a_fused_cast_saturates_too(monkeypatch):
    monkeypatch.setenv("OPREG_FUSION", "always")
    net = core.Net("there_and_back")
    net.Scale("x", scale=2.0).Cast([], to="int8").Cast([], "y", to="float")
    workspace.FeedBlob("x", np.float32([150, -150, 3.3, np.nan]))
    workspace.CreateNet(net, keep=["y"])
    workspace.RunNet(net)
    assert workspace.FetchBlob("y").tolist() == [127, -128, 6, 0]


def test_the_sign_of_a_zero_argument_counts():
    opreg.define("Over", "X / a", a=1.0)
    for zero in (0.0, -0.0, np.float32(0.0), np.float32(-0.0)):
        assert functional.over(np.ones(1), a=zero)[0] == np.copysign(np.inf, zero)
        assert np.signbit(run_op("Scale", np.ones(1), scale=zero)[0]) == np.signbit(zero)


@pytest.mark.parametrize("op_type", ["LeakyRelu", "Elu"])
def test_a_slope_of_minus_zero_is_flat(op_type):
    net = core.Net("flat")
    slope = net.AddGradientOperators([getattr(net, op_type)("x", "y", alpha=-0.0)])["x"]
    workspace.FeedBlob("x", np.float32([-2, 2]))
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob(slope).tolist() == [0, 1]
