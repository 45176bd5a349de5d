"""By default no slope is lost to a rounded or an overwritten blob. Caffe2's definitions are there on request."""

import subprocess
import sys

import mpmath
import numpy as np
import pytest

from opreg import core, model_helper, workspace
from opreg.base import dtypes
from tests.gradients.test_backward import X, listing, run

SLOPES = {
    "Sigmoid": lambda x: mpmath.sech(x / 2) ** 2 / 4,
    "Tanh": lambda x: mpmath.sech(x) ** 2,
    "Elu": lambda x: mpmath.exp(min(x, 0)),
    "Softplus": lambda x: 1 / (1 + mpmath.exp(-x)),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("bfloat16", 2**-8)])
@pytest.mark.parametrize("output", ["y", "x"])
@pytest.mark.parametrize("name", SLOPES)
def test_a_saturated_slope_is_kept_also_in_place(name, output, dtype, tolerance):
    model, points = model_helper.ModelHelper(), [-20, -6.25, 6.25, 20]
    slope = model.AddGradientOperators([getattr(model, name)("x", output)])["x"]
    found = run(model.net, slope, x=np.array(points, dtypes.numpy_dtype(dtype))).astype(float)
    np.testing.assert_allclose(found, [float(SLOPES[name](mpmath.mpf(x))) for x in points], tolerance)


def test_whatever_is_overwritten_is_saved_to_any_order():
    net = core.Net("in_place")
    net.Tanh("x", "h")
    net.Sqr("x", "x")
    net.Mul(["h", "x"], "h")
    first = net.AddGradientOperators(["h"])["x"]
    second = net.AddGradientOperators([first])["x"]
    for order, blob in enumerate((first, second), 1):
        expected = [float(mpmath.diff(lambda x: x * x * mpmath.tanh(x), x, order)) for x in X]
        np.testing.assert_allclose(run(net, blob, x=X), expected)


@pytest.mark.parametrize(
    "name", ["Relu", "LeakyRelu", "HardSigmoid", "Relu6", "ReluN", "ClippedRelu", "Swish", "Gelu", "Exp", "Softsign"]
)
def test_what_loses_nothing_keeps_caffe2s_definition(name):
    net = core.Net("plain")
    getattr(net, name)("x", "y")
    expected, _ = core.GradientRegistry.GetGradientForOp(net.Proto().op[0], ["dy"])
    net.AddGradientOperators({"y": "dy"})
    assert net.Proto().op[1:] == expected


def test_an_exact_gradient_has_a_type_that_caffe2_lacks():
    net = core.Net("gate")
    net.Sigmoid("x", "y")
    assert [op.type for op in core.GradientRegistry.GetBackwardPass(net.Proto().op, {"y": "dy"})[0]] == [
        "SigmoidGradient"
    ]
    net.AddGradientOperators({"y": "dy"})
    assert listing(net, 1) == ["SigmoidExactGradient(x, dy) -> x_grad"] and not net.Proto().op[1].arg
    assert workspace.C.OpSchema.get("SigmoidExactGradient").gradient_of == "Sigmoid"


def test_scripts_for_caffe2_get_its_definitions():
    script = """if True:
        import opreg.compat
        opreg.compat.install()
        from caffe2.python import model_helper
        for options in ({}, {"exact": True}):
            model = model_helper.ModelHelper()
            model.AddGradientOperators([model.Sigmoid("x", "y")], **options)
            print(model.Proto().op[-1].type)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["SigmoidGradient", "SigmoidExactGradient"], done.stderr
