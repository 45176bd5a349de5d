"""`out=`, arrays as arguments, Python's numbers and other names."""

import numpy as np
import pytest

import opreg
from opreg import OpregError, functional
from tests.scratch import scratch_registry  # noqa: F401

X = np.linspace(-3, 3, 12, dtype=np.float32).reshape(4, 3)


def test_out_may_be_the_input_overlap_it_or_be_strided():
    expected = np.where(X < 0, X / 2, X)
    own, memory, strided = X.copy(), np.append(X, np.float32(0)), np.empty((3, 4), "f").T
    for x, out in [(X, X * 0), (own, own), (memory[:-1].reshape(4, 3), memory[1:].reshape(4, 3)), (X, strided)]:
        assert functional.leaky_relu(x, 0.5, out=out) is out
        np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(functional.softmax(own, out=own), functional.softmax(expected))


@pytest.mark.parametrize(
    "out", [np.zeros(12, "f"), np.zeros((4, 3)), np.frombuffer(X.tobytes(), "f").reshape(4, 3), [0.0], (X, X)]
)
def test_an_out_that_does_not_fit_is_refused(out):
    functional.relu(X, out=X * 0)
    with pytest.raises(OpregError, match="Relu: out must"):
        functional.relu(X, out=out)


def test_float_arguments_may_be_arrays_that_broadcast():
    slopes, column = np.array([0.1, -2, 3]), np.arange(1, 5)[:, None]
    np.testing.assert_allclose(
        functional.leaky_relu(X, slopes), np.where(X < 0, slopes * X, X).astype("f"), 1e-6, strict=True
    )
    np.testing.assert_allclose(functional.elu(X[0], alpha=column), column * np.expm1(X[0]), 1e-6)
    np.testing.assert_array_equal(functional.clip(X, min=[-1, 0, 1], max=2), np.clip(X, [-1, 0, 1], 2))
    with pytest.raises(OpregError, match=r"'z' must satisfy .* in every element"):
        functional.clipped_relu(X, z=slopes)
    with pytest.raises(OpregError, match="do not broadcast"):
        functional.elu(X, alpha=[1.0, 2.0])
    with pytest.raises(OpregError, match="must hold numbers"):
        functional.elu(X, alpha=["a", "b", "c"])


def test_python_s_whole_numbers_are_taken_as_floats_where_they_must_be():
    np.testing.assert_array_equal(functional.relu([-1, 2]), [0.0, 2.0], strict=True)
    assert functional.sigmoid(0) == 0.5
    assert functional.swiglu(0, 2) == 0
    np.testing.assert_array_equal(functional.clip([-1, 5], 0, 3), [0, 3], strict=True)


def test_leaky_relu_takes_alpha_for_slope():
    assert functional.leaky_relu(-1.0, alpha=0.5) == -0.5
    with pytest.raises(OpregError, match="only one"):
        functional.leaky_relu(X, 0.2, alpha=0.5)


def test_a_name_with_capitals_inside_a_word():
    opreg.define("TeLU", "X * tanh(exp(X))")
    assert functional.telu(1.0) == functional.te_lu(1.0) == pytest.approx(np.tanh(np.e))
