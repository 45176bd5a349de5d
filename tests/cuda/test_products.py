"""Matrix products reach cuBLAS as they lie in memory."""

import itertools
from unittest.mock import Mock

import numpy as np
import pytest

from opreg import OpregError, core, workspace
from opreg.backends.cuda import CudaBackend
from opreg.base import dtypes
from opreg.ir.kernel import Access
from tests.cuda.cases import on_device
from tests.cuda.operators import CUDA

# Strides of the factors, (2, 3, 3, 4) and (2, 3, 4, 5), and of the result. Only the last of each needs a copy.
LEFT = [(36, 12, 4, 1), (0, 15, 1, 3), (0, 0, 7, 1), (0, 5, 2, 1)]
RIGHT = [(60, 20, 5, 1), (25, 0, 1, 5), (3, 40, 10, 2)]
RESULT = [(45, 15, 5, 1), (60, 20, 1, 4), (90, 30, 10, 2)]


def check_product(backend, dtype, strides, sizes=(3, 4, 5)):
    (m, k, n), wide = sizes, dtypes.compute_type(dtype)
    values = np.random.default_rng(0).integers(-200, 200, 200).astype(dtypes.numpy_dtype(dtype))
    whole = [values, values, np.zeros(200, wide)]
    shapes, arrays = [(2, 3, m, k), (2, 3, k, n), (2, 3, m, n)], [on_device(backend, each) for each in whole]
    views = [backend.view(x, x.dtype.name, shape, Access(1, each)) for x, shape, each in zip(arrays, shapes, strides)]
    backend.matmul(*views)()
    a, b, out = (np.ndarray(v.shape, v.dtype, x, x.itemsize, v.strides) for v, x in zip(views, whole))
    out[...] = a.astype("d") @ b.astype("d")  # These sums need more digits than a 16-bit type has.
    np.testing.assert_array_equal(backend.to_host(arrays[2]), whole[2])


@pytest.mark.parametrize("dtype", dtypes.FLOATS)
def test_products_of_strided_views(cupy, dtype):
    backend = CudaBackend(0)
    for strides in itertools.product(LEFT[:-1], RIGHT[:-1], RESULT[:-1]):
        for sizes in [(3, 4, 5), (1, 4, 5), (3, 1, 1)]:
            check_product(backend, dtype, strides, sizes)
    check_product(backend, dtype, (LEFT[-1], RIGHT[-1], RESULT[-1]))


def test_transposes_gaps_and_repeats_cost_no_copy(fake):
    for strides in itertools.product(LEFT[:-1], RIGHT[:-1], RESULT[:-1]):
        check_product(CudaBackend(0), "float16", strides)
    assert "launch" not in {kind for kind, _ in fake.log}


def test_a_gpu_without_bfloat16_products_gets_float32(fake, monkeypatch):
    monkeypatch.setattr(fake.Device, "compute_capability", "75")
    check_product(CudaBackend(0), "bfloat16", (LEFT[0], RIGHT[0], RESULT[0]))
    assert [each.dtype for each in fake.products] == ["float32"]


@pytest.mark.parametrize(("setting", "compute"), [("0", "32F"), ("1", "32F_FAST_TF32")])
def test_tf32_is_used_only_if_asked_for(fake, monkeypatch, setting, compute):
    monkeypatch.setenv("CUPY_TF32", setting)
    check_product(CudaBackend(0), "float32", (LEFT[0], RIGHT[0], RESULT[0]))
    assert [each.compute for each in fake.products] == [getattr(fake.cublas, f"CUBLAS_COMPUTE_{compute}")]


@pytest.mark.parametrize(
    ("layer", "shapes", "args"),
    [("FC", [(6, 8), (4, 8), (4,)], {}), ("Conv", [(2, 3, 6, 6), (4, 3, 3, 3), (4,)], {"kernel": 3})],
)
def test_layers_give_cublas_16_bit_factors_and_copy_nothing_for_it(fake, monkeypatch, layer, shapes, args):
    monkeypatch.setattr(CudaBackend, "_convert", Mock(side_effect=AssertionError("a factor was copied")))
    net = core.Net("half")
    with core.DeviceScope(CUDA):
        for name, shape in zip("xwb", shapes):
            workspace.FeedBlob(name, np.ones(shape, dtypes.numpy_dtype("bfloat16")))
        net.AddGradientOperators([getattr(net, layer)(list("xwb"), "y", **args)])
    workspace.RunNetOnce(net)
    assert [each.dtype for each in fake.products] == ["bfloat16"] * 3
    assert workspace.FetchBlob("w", copy=False).data.ptr in fake.products[0].addresses
    assert (workspace.FetchBlob("y") == np.prod(shapes[1][1:]) + 1).all()


@pytest.mark.parametrize(("fault", "message"), [(ImportError, "need cuBLAS"), (RuntimeError, "cuBLAS cannot multiply")])
def test_a_product_that_cublas_cannot_make_is_a_clear_error(fake, monkeypatch, fault, message):
    backend = CudaBackend(0)
    monkeypatch.setattr(fake.cublas, "gemmEx", Mock(side_effect=fault))
    with pytest.raises(OpregError, match=message):
        backend.matmul(*(backend.empty((2, 2), "float32") for _ in range(3)))()


def test_a_side_that_cublas_cannot_count_is_a_clear_error(fake):
    backend = CudaBackend(0)
    one = backend.empty((1, 1), "float32")
    a, b = (backend.view(one, "float32", shape, Access(0, (0, 0))) for shape in ((1, 2**31), (2**31, 1)))
    with pytest.raises(OpregError, match=r"sizes below 2\*\*31"):
        backend.matmul(a, b, one)
