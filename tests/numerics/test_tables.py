"""16-bit results that come from a table are the nearest numbers to mpmath's."""

import mpmath as mp
import numpy as np
import pytest

import opreg
from opreg import core, functional, workspace
from opreg.base import dtypes

each_type = pytest.mark.parametrize("dtype", dtypes.NARROW_FLOATS)
FORMULAS = {
    "X * sigmoid(X)": lambda x: x / (1 + mp.exp(-x)),  # Half of a subnormal number is a tie, but for its square.
    "0.75 * X if X > 0 else expm1(X)": lambda x: 0.75 * x if x > 0 else mp.expm1(x),  # True ties
    "exp(X)": mp.exp,  # It overflows.
    "(X - tanh(X)) / X**2": lambda x: (x - mp.tanh(x)) / x**2 if x else 0,
}


def inputs_of(dtype):
    codes = np.r_[np.arange(0, 1 << 16, 23), np.arange(40), np.arange(40) + (1 << 15)].astype(np.uint16)
    x = codes.view(dtypes.numpy_dtype(dtype))
    with np.errstate(invalid="ignore"):
        return x[abs(x.astype(float)) < 200]


def nearest(truth, dtype):
    digits, least, largest = (11, -24, 65504) if dtype == "float16" else (8, -133, 255 * 2**120)
    step = mp.ldexp(1, max(mp.frexp(truth)[1] - digits, least))
    value = float(mp.nint(truth / step) * step)
    return value if abs(value) <= largest else value * np.inf


@each_type
@pytest.mark.parametrize("text", FORMULAS)
def test_each_value_is_the_nearest(text, dtype, backend):
    x = inputs_of(dtype)
    with mp.workprec(450):
        expected = [nearest(FORMULAS[text](mp.mpf(each)), dtype) for each in x.astype(float).tolist()]
    np.testing.assert_array_equal(opreg.activation(text)(x).astype(float), expected)


@each_type
def test_limits_nan_and_the_sign_of_zero(dtype, backend):
    x = np.array([-np.inf, np.inf, np.nan, -0.0, 0.0], dtypes.numpy_dtype(dtype))
    assert list(map(str, functional.gelu(x).astype(float)[1:])) == ["inf", "nan", "-0.0", "0.0"]
    assert functional.gelu(x)[0] == 0
    assert np.isnan(opreg.activation("log(X) * X")(np.full(100, -2, x.dtype)).astype(float)).all()


@each_type
def test_fused_strided_and_in_place_give_the_same_bits(dtype):
    x = inputs_of(dtype)
    expected = functional.mish(functional.gelu(x))
    workspace.FeedBlob("x", x)
    net = core.Net("chain")
    net.Gelu("x", "h").Mish([], "y")
    workspace.CreateNet(net, keep=["y"])
    workspace.RunNet(net)
    overwritten = functional.gelu(x)
    functional.mish(overwritten, out=overwritten)
    assert workspace.FetchBlob("y").tobytes() == overwritten.tobytes() == expected.tobytes()
    assert functional.mish(functional.gelu(x)[::3]).tobytes() == expected[::3].tobytes()
