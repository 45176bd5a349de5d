"""The indexing functions' CUDA source, run on the host and compiled for a GPU."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opreg.backends import backend_for, indexing
from opreg.backends.cuda import nvrtc
from opreg.backends.cuda.emit import complete_source
from opreg.backends.cuda.indexing import source
from tests.cuda.cases import on_device
from tests.support import needs


def on_gpu(function, *arrays, **flags):
    backend = backend_for(0)
    moved = [on_device(backend, array) for array in arrays]
    indexing.on_device(function, 0, **flags)(*moved)
    return backend.to_host(moved[-1])


@pytest.mark.parametrize(("outer", "size", "inner"), [(1, 7, 1), (3, 50, 900)])
def test_a_gpu_gives_the_bits_of_the_cpu(cupy, outer, size, inner, rng):
    indices = rng.integers(-size, size, 40)
    table, rows = (rng.normal(size=(outer, count, inner)).astype("f") for count in (size, indices.size))
    for function, inputs, like, flags in [
        (indexing.take, [table, indices], rows, {}),
        (indexing.add_at, [rows, indices], table, {}),
        (indexing.put, [rows, indices], table, {}),
        (indexing.running_sum, [table], table, {"exclusive": True, "reverse": True}),
    ]:
        function(*inputs, expected := np.empty_like(like), **flags)
        assert_array_equal(on_gpu(function, *inputs, np.full_like(like, np.nan), **flags), expected)


def test_an_index_outside_its_axis_touches_nothing(cupy):
    indices, values = np.array([2**62, 1, -3, -(2**63)]), np.float32([1, 2, 3, 4]).reshape(1, 4, 1)
    assert on_gpu(indexing.take, values[:, :2], indices, values).ravel().tolist() == [0, 2, 0, 0]
    assert on_gpu(indexing.add_at, values, indices, values[:, :2]).ravel().tolist() == [0, 2]


def test_nvrtc_compiles_them():
    needs("cuda.bindings")
    variants = ("take", "uint16", "int32"), ("add_at", "float32", "int64"), ("running_sum", "float64", "int64")
    compiled = nvrtc.compile_source(complete_source([source(*each) for each in variants]), "sm_80")
    assert compiled.cubin.startswith(b"\x7fELF")
