"""LayerNorm, RMSNorm and InstanceNorm against torch, to second order."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from opreg import OpregError
from tests.ops.nn.oracle import compare, functional, normal
from tests.support import run_op


@pytest.mark.parametrize(("count", "axis", "dtype"), [(1, 1, "float64"), (2, -1, "float64"), (3, 1, "float32")])
def test_layer_norm_and_rms_norm(count, axis, dtype, rng):
    row = (3, 4, 9)[axis:]
    inputs = {"X": normal(rng, (3, 4, 9), dtype), "gamma": normal(rng, row, dtype), "beta": normal(rng, row, dtype)}
    inputs = dict(list(inputs.items())[:count])

    def layer_norm(x, gamma=1, beta=0):
        return functional.layer_norm(x, row, eps=0.25) * gamma + beta

    def rms_norm(x, gamma=1, beta=0):
        return functional.rms_norm(x, row, eps=0.25) * gamma + beta

    compare("LayerNorm", inputs, layer_norm, rng, twice=True, axis=axis, epsilon=0.25)
    compare("RMSNorm", inputs, rms_norm, rng, twice=True, axis=axis, eps=0.25)


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_instance_norm(order, rng):
    inputs = {name: normal(rng, shape, "float64") for name, shape in (("X", (2, 3, 4, 5)), ("s", 3), ("b", 3))}

    def reference(x, scale, bias):
        return functional.instance_norm(x, weight=scale, bias=bias)

    compare("InstanceNorm", inputs, reference, rng, order=order, twice=True)


def test_statistics_have_caffe2s_shapes_and_survive_a_large_mean(rng):
    x = normal(rng, (2, 3, 64)) + 1000
    exact = x.astype("d")
    _, mean, deviation = run_op("LayerNorm", x, outputs=3, axis=2, epsilon=0.0)
    assert_allclose(mean, exact.mean(2, keepdims=True).astype("f"), 1e-6, strict=True)
    assert_allclose(deviation, exact.std(2, keepdims=True).astype("f"), 1e-5, strict=True)
    _, inverse = run_op("RMSNorm", x, outputs=2, axis=2)
    assert_allclose(inverse, ((exact**2).mean(2) ** -0.5).astype("f"), 1e-6, strict=True)


@pytest.mark.parametrize("length", [3, 33, 1000])
def test_a_constant_row_is_centred_exactly(length, backend):
    x = np.linspace(1000, 1010, 40, dtype="f")[:, None].repeat(length, 1)
    y, mean, _ = run_op("LayerNorm", x, outputs=3)
    assert not y.any() and (mean == x).all()


def test_empty_tensors_and_wrong_parameters():
    for shape in (0, 4), (3, 0):
        assert run_op("LayerNorm", np.zeros(shape, "f")).shape == shape
    with pytest.raises(OpregError, match=r"gamma must have a row's shape, \(4,\)"):
        run_op("LayerNorm", np.zeros((2, 4), "f"), np.zeros(2, "f"))
    with pytest.raises(OpregError, match="elementwise_affine"):
        run_op("LayerNorm", np.zeros((2, 4), "f"), elementwise_affine=True)
