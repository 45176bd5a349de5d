"""A stand-in for the parts of CuPy that opreg calls: two GPUs whose memory is the host's.

It is stricter than CuPy. Arrays have no arithmetic and cannot become NumPy's by accident, fresh memory is filled with
NaNs, and using a device that is not the current one fails. `log` records launches, copies and waits.
"""

import ctypes
import math
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from opreg.backends import backend_for
from opreg.backends.cuda import nvrtc
from opreg.base.dtypes import numpy_dtype
from opreg.registry import registry, signatures

DEVICES = 2
MEMORY_BYTES = 1 << 32
log = []
pinned = set()
runner = None


class _Current(threading.local):
    def __init__(self):
        self.devices = [0]
        self.streams = [[Stream(device)] for device in range(DEVICES)]


class Device:
    compute_capability = "90"
    cublas_handle = property(lambda self: 100 + self.id)

    def __init__(self, device=None):
        self.id = _current.devices[-1] if device is None else int(device)

    def __enter__(self):
        assert 0 <= self.id < DEVICES
        _current.devices.append(self.id)
        return self

    def __exit__(self, *error):
        _current.devices.pop()


class Stream:
    def __init__(self, device=None):
        self.device_id = Device(device).id if device is None else device
        self.ptr = id(self)

    def __enter__(self):
        _current.streams[self.device_id].append(self)
        return self

    def __exit__(self, *error):
        _current.streams[self.device_id].pop()

    def synchronize(self):
        log.append(("synchronize", self))

    def record(self):
        assert Device().id == self.device_id, "an event is made on the current device"
        return SimpleNamespace(stream=self)

    def wait_event(self, event):
        log.append(("wait", self, event.stream))


_current = _Current()


def get_current_stream():
    return _current.streams[Device().id][-1]


class MemoryPointer:
    def __init__(self, memory, offset, device_id):
        self.memory, self.offset, self.device_id = memory, offset, device_id
        self.ptr = memory.ctypes.data + offset if memory.size else 0

    def __add__(self, offset):
        assert self.ptr or not offset
        return MemoryPointer(self.memory, self.offset + offset, self.device_id)

    def _fill(self, kind, source, size):
        assert Device().id == self.device_id and self.offset + size <= self.memory.size
        log.append((kind, get_current_stream()))
        ctypes.memmove(self.ptr, source, size)

    def copy_from_host_async(self, mem, size):
        self._fill("upload", mem, size)

    def copy_from_device_async(self, src, size):
        self._fill("copy", src.ptr, size)


def alloc(size):
    if size > MEMORY_BYTES:
        raise MemoryError
    return MemoryPointer(np.full(size, 0xFF, np.uint8), 0, Device().id)


class ndarray:
    def __init__(self, shape, dtype, memptr, strides=None):
        self.data, self.device = memptr, Device(memptr.device_id)
        self._values = np.ndarray(shape, dtype, memptr.memory, memptr.offset, strides)
        for name in ("shape", "dtype", "strides", "flags", "ndim", "size", "nbytes", "itemsize"):
            setattr(self, name, getattr(self._values, name))

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def get(self):
        assert Device().id == self.device.id, "CuPy would wait on another device's stream"
        log.append(("download", get_current_stream()))
        return self._values.copy()

    def __getitem__(self, slices):
        part = self._values[slices]
        return ndarray(part.shape, self.dtype, self.data + (part.ctypes.data - self.data.ptr), part.strides)

    def __dlpack_device__(self):
        return 2, self.device.id

    def __dlpack__(self, **options):
        return self

    @property
    def __cuda_array_interface__(self):
        return {"array": self}


def asarray(a):
    if hasattr(a, "__cuda_array_interface__"):
        return a.__cuda_array_interface__["array"]
    values = np.asarray(a)
    array = ndarray(values.shape, values.dtype, alloc(math.prod(values.shape) * values.itemsize))
    array._values[...] = values
    return array


def from_dlpack(array):
    if array.__dlpack_device__()[0] != 2:
        raise TypeError("CPU arrays cannot be directly imported to CuPy")
    return array.__dlpack__(stream=1)


def ascontiguousarray(a):
    assert Device().id == a.device.id and a.dtype.kind in "uif"
    return asarray(a._values)


_BLAS_TYPES = {0: "float32", 1: "float64", 2: "float16", 14: "bfloat16"}
# The factors', the result's and the sums' types that cuBLAS's manual lists, and that opreg may use
_BLAS_CHOICES = {(0, 0, 68), (0, 0, 77), (1, 1, 70), (2, 0, 68), (14, 0, 68)}
products = []


def memory_at(address, dtype, shape, strides):
    """`strides` are in elements."""
    dtype = numpy_dtype(dtype)
    size = 1 + sum((count - 1) * stride for count, stride in zip(shape, strides))
    memory = (ctypes.c_char * (size * dtype.itemsize)).from_address(address)
    return np.ndarray(shape, dtype, memory, 0, [stride * dtype.itemsize for stride in strides])


def gemmStridedBatchedEx(handle, turn_a, turn_b, m, n, k, alpha, *rest):
    a, b, beta, c, (count, compute, algorithm) = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13:]
    assert handle == Device().cublas_handle and algorithm == -1
    assert a[1] == b[1] and (a[1], c[1], compute) in _BLAS_CHOICES
    assert a[1] != 14 or int(Device.compute_capability) >= 80
    assert [memory_at(each, _BLAS_TYPES[c[1]], (), ()) for each in (alpha, beta)] == [1, 0]

    def stack(address, code, leading, stride, turned, *shape):
        assert leading >= shape[turned]
        return memory_at(address, _BLAS_TYPES[code], (count, *shape), (stride, *(1, leading)[:: -1 if turned else 1]))

    log.append(("matmul", get_current_stream()))
    products.append(SimpleNamespace(dtype=_BLAS_TYPES[a[1]], compute=compute, addresses={a[0], b[0], c[0]}))
    stack(*c, 0, m, n)[...] = stack(*a, turn_a, m, k).astype("d") @ stack(*b, turn_b, k, n).astype("d")


def gemmEx(*args):
    gemmStridedBatchedEx(*args[:10], 0, *args[10:13], 0, *args[13:17], 0, 1, *args[17:])


cublas = SimpleNamespace(
    gemmEx=gemmEx,
    gemmStridedBatchedEx=gemmStridedBatchedEx,
    CUBLAS_OP_N=0,
    CUBLAS_OP_T=1,
    CUBLAS_GEMM_DEFAULT=-1,
    CUBLAS_COMPUTE_32F=68,
    CUBLAS_COMPUTE_64F=70,
    CUBLAS_COMPUTE_32F_FAST_TF32=77,
)


class Module:
    def load(self, cubin):
        self._device, self._name = Device().id, runner.add(cubin.decode())

    def get_function(self, name):
        assert name == self._name
        return self._launch

    def _launch(self, grid, block, args):
        (blocks,), (params,) = grid, args
        assert Device().id == self._device and block == (256,) and 0 < blocks < 2**31
        assert isinstance(params, np.ndarray) and params.size == 1 and params.nbytes <= 4096
        log.append(("launch", get_current_stream()))
        runner.launch(self._name, blocks, params)


runtime = SimpleNamespace(
    getDeviceCount=lambda: DEVICES,
    pointerGetAttributes=lambda ptr: SimpleNamespace(type=int(ptr in pinned)),
    memoryTypeUnregistered=0,
    CUDA_R_32F=0,
    CUDA_R_64F=1,
    CUDA_R_16F=2,
    CUDA_R_16BF=14,
)
cuda = SimpleNamespace(
    Device=Device,
    Module=Module,
    Stream=Stream,
    alloc=alloc,
    get_current_stream=get_current_stream,
    runtime=runtime,
    cublas=cublas,
)


def _forget_devices():
    backend_for.cache_clear()
    signatures._signatures.clear()  # Cached plans hold a back end.
    registry.restore(replace(registry.state))


@contextmanager
def installed(host_runner):
    """Makes this module `cupy`, and hands sources to the host runner instead of NVRTC."""
    module = sys.modules[__name__]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", module)
        patch.setattr(module, "runner", host_runner)
        patch.setattr(nvrtc, "module_image", lambda source, capability: source.encode())
        _forget_devices()
        log.clear()
        products.clear()
        try:
            yield module
        finally:
            _forget_devices()
