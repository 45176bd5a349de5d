"""Memory, copies, streams and errors of the CUDA back end."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from opreg.backends import CPU, backend_for
from opreg.backends.cuda import CudaBackend, device_count, from_foreign, is_dense
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.ir.kernel import Access
from tests.backends.launches import leaky, product_and_sum
from tests.cuda.cases import on_device
from tests.support import ROOT


def kinds(fake):
    return [entry[0] for entry in fake.log]


@pytest.mark.parametrize("dtype", dtypes.ALL)
def test_strided_arrays_are_copied_to_from_and_on_the_device(cupy, dtype):
    backend, values = CudaBackend(0), np.arange(60).reshape(6, 10).astype(dtypes.numpy_dtype(dtype))
    for source in (values, values[::-1, 1::3], values.T, np.broadcast_to(values[0], (2, 10)), values[:0], values[2, 3]):
        array = on_device(backend, source)
        assert (array.shape, array.dtype, is_dense(array)) == (source.shape, source.dtype, True)
        np.testing.assert_array_equal(backend.to_host(array), source)
    gaps = backend.view(on_device(backend, values), dtype, (3, 6), Access(1, (3, 10)))
    assert not is_dense(gaps)
    for found in (gaps, on_device(backend, gaps)):
        np.testing.assert_array_equal(backend.to_host(found), values[:, 1::3].T)


def test_a_foreign_byte_order_is_converted(cupy):
    backend = CudaBackend(0)
    assert backend.to_host(on_device(backend, np.array([1, 2], ">f4"))).tolist() == [1, 2]


def test_a_copy_that_does_not_fit_is_refused(cupy):
    backend = CudaBackend(0)
    with pytest.raises(OpregError, match=r"cannot copy float32\(5,\) into float32\(4,\)"):
        backend.assign(backend.empty((4,), "float32"), np.zeros(5, "f"))


def test_foreign_arrays_are_shared_not_copied(cupy):
    array = cupy.asarray(np.float32([1, 2]))
    dlpack = SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)
    interface = SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__)
    assert from_foreign(array) is array
    assert from_foreign(dlpack).data.ptr == from_foreign(interface).data.ptr == array.data.ptr
    for wrong in (np.zeros(2), [1.0]):
        with pytest.raises(OpregError, match=type(wrong).__name__):
            from_foreign(wrong)


def test_too_large_a_tensor_is_an_error(cupy):
    with pytest.raises(OpregError, match="not enough memory on CUDA device 0"):
        CudaBackend(0).empty((2**48,), "float64")


def test_binding_again_moves_the_launch_to_other_arrays(cupy):
    backend = CudaBackend(0)
    binder = backend.prepare([(leaky(2, "float32"), [0, 1]), (leaky(2, "float32"), [1, 1])])
    for x in (-16, -32):
        arrays = [on_device(backend, np.float32([x, 3])), backend.empty((2,), "float32")]
        binder(arrays)()
        assert backend.to_host(arrays[1]).tolist() == [x / 16, 3]


def test_launches_go_on_the_stream_that_is_current_when_they_run_and_never_wait(fake):
    backend = CudaBackend(1)
    arrays = [backend.empty((900 * 11,), "float32") for _ in range(4)]
    call = backend.prepare([(product_and_sum((900, 11), (0, 1), "float32"), range(4))])(arrays)
    with fake.Device(1):
        stream = fake.Stream()
    with stream:
        call()
    assert fake.log == [("launch", stream)] * 2
    assert (arrays[0].device.id, fake.Device().id) == (1, 0)


def test_room_for_partial_sums_is_taken_on_the_stream_that_uses_it(fake, monkeypatch):
    backend = CudaBackend(0)
    arrays = [backend.empty((900 * 11,), "float32") for _ in range(4)]
    call = backend.prepare([(product_and_sum((900, 11), (0, 1), "float32"), range(4))])(arrays)
    takers, streams = [], [fake.Stream(), fake.Stream()]
    monkeypatch.setattr(fake.cuda, "alloc", lambda size: takers.append(fake.get_current_stream()) or fake.alloc(size))
    for stream in streams:
        with stream:
            call()
    assert takers == streams


def test_a_copy_between_devices_is_ordered_with_both_streams(fake):
    source = on_device(CudaBackend(0), np.arange(6.0))[::2]
    fake.log.clear()
    copied = on_device(CudaBackend(1), source)
    assert [(kind, *(stream.device_id for stream in streams)) for kind, *streams in fake.log] == [
        ("wait", 1, 0),
        ("copy", 1),
        ("wait", 0, 1),
    ]
    assert on_device(backend_for(CPU), copied).tolist() == [0, 2, 4]


def test_only_an_upload_from_pinned_memory_waits(fake, monkeypatch):
    pageable, pinned = np.zeros(3), np.zeros(3)
    monkeypatch.setattr(fake, "pinned", {pinned.ctypes.data})
    for values in (pageable, pinned):
        on_device(CudaBackend(0), values)
    assert kinds(fake) == ["upload", "upload", "synchronize"]


@pytest.mark.parametrize("device_id", [-2, 2])
def test_a_bad_device_id_is_an_error(fake, device_id):
    with pytest.raises(OpregError, match=f"no CUDA device {device_id}: 2 can be seen, so device_id must be 0 to 1"):
        CudaBackend(device_id)


def test_without_a_driver_there_are_no_devices(fake, monkeypatch):
    def fail():
        raise RuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setattr(fake.runtime, "getDeviceCount", fail)
    assert device_count() == 0
    with pytest.raises(OpregError, match=r"cudaErrorInsufficientDriver.*nvidia-smi"):
        CudaBackend(0)


def test_without_cupy_there_are_no_devices(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert device_count() == 0
    with pytest.raises(OpregError, match=r"pip install cupy-cuda13x 'cuda-bindings==13\.\*' 'cuda-toolkit"):
        CudaBackend(0)


def test_source_is_made_without_importing_cupy_or_nvrtc():
    script = """
import sys
from opreg.backends.cuda import kernel_source
from tests.backends.launches import leaky
assert "__global__" in kernel_source(leaky(9, "float16"))
assert not {"cupy", "cuda.bindings", "llvmlite"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
