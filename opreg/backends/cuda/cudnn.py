"""cuDNN's clipped ReLU, from NVIDIA's wheel."""

from __future__ import annotations

import ctypes
from ctypes import c_double, c_int, c_void_p
from functools import cache
from typing import Any

from opreg.backends.cuda.driver import Gpu, address, one_and_zero
from opreg.base.forking import new_lock
from opreg.errors import OpregError
from opreg.ir.backend import Array

# Each function's parameters, and the constants, as the header of cuDNN 9 has them
FUNCTIONS: dict[str, list[Any]] = {
    "cudnnCreate": [c_void_p],
    "cudnnCreateTensorDescriptor": [c_void_p],
    "cudnnCreateActivationDescriptor": [c_void_p],
    "cudnnSetStream": [c_void_p] * 2,
    "cudnnSetTensor4dDescriptor": [c_void_p, *[c_int] * 6],
    "cudnnSetActivationDescriptor": [c_void_p, c_int, c_int, c_double],
    "cudnnActivationForward": [c_void_p] * 8,
    "cudnnActivationBackward": [c_void_p] * 12,
    "cudnnGetErrorString": [c_int],
}
CUDNN_TENSOR_NCHW, CUDNN_ACTIVATION_CLIPPED_RELU, CUDNN_PROPAGATE_NAN = 0, 3, 1
DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2}
_MAX_ELEMENTS = 1 << 30  # of one call, since cuDNN counts in ints


@cache
def library() -> Any:
    """None if cuDNN is not installed."""
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        found = ctypes.CDLL(load_nvidia_dynamic_lib("cudnn").abs_path)
    except (ImportError, RuntimeError):
        return None
    for name, parameters in FUNCTIONS.items():
        getattr(found, name).argtypes = parameters
    found.cudnnGetErrorString.restype = ctypes.c_char_p
    return found


def call(name: str, *args: Any) -> None:
    if status := getattr(library(), name)(*args):
        reason = library().cudnnGetErrorString(status).decode()
        raise OpregError(f"{name} failed with {reason}; without engine='CUDNN', opreg's own kernel runs")


def create(kind: str = "") -> int | None:
    made = c_void_p()
    call(f"cudnnCreate{kind}", ctypes.addressof(made))
    return made.value


class Cudnn:
    """One device's handle, and descriptors that each call sets anew."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._lock = gpu, new_lock()
        with gpu.device:
            self._handle, self._tensor, self._activation = map(create, ("", "TensorDescriptor", "ActivationDescriptor"))

    def clipped_relu(self, direction: str, ceiling: float, *arrays: Array) -> None:
        """`direction` is "Forward" or "Backward". The arrays are dense, and in cuDNN's order."""
        size, dtype = arrays[0].size, arrays[0].dtype
        one, zero = one_and_zero(dtype.name)
        with self._lock, self._gpu.device:
            call("cudnnSetStream", self._handle, self._gpu.stream())
            how = CUDNN_ACTIVATION_CLIPPED_RELU, CUDNN_PROPAGATE_NAN, ceiling
            call("cudnnSetActivationDescriptor", self._activation, *how)
            for start in range(0, size, _MAX_ELEMENTS):
                shape = 1, 1, 1, min(size - start, _MAX_ELEMENTS)
                call("cudnnSetTensor4dDescriptor", self._tensor, CUDNN_TENSOR_NCHW, DATA_TYPES[dtype.name], *shape)
                described = [each for x in arrays for each in (self._tensor, address(x) + start * dtype.itemsize)]
                operands = *described[:-2], zero, *described[-2:]
                call(f"cudnnActivation{direction}", self._handle, self._activation, one, *operands)
