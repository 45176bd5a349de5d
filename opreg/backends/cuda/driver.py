"""Every call that opreg makes to CuPy. Work goes on the device's current stream."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from opreg.backends.cuda.nvrtc import INSTALL
from opreg.errors import OpregError
from opreg.ir.backend import Array
from opreg.ir.kernel import Shape

# A function, its grid, its block and its arguments
Queued = tuple[Callable[..., None], tuple[int], tuple[int], tuple[Any]]
_DATA_TYPES = {"float16": "CUDA_R_16F", "bfloat16": "CUDA_R_16BF", "float32": "CUDA_R_32F", "float64": "CUDA_R_64F"}
# What cuBLAS and cuDNN multiply a result and its array's old contents by, for float64 data and for the rest
_ONE_AND_ZERO = {is_wide: np.array([1, 0], "d" if is_wide else "f") for is_wide in (False, True)}


class Matrices(NamedTuple):
    """A stack of column-major matrices. The distances are in elements."""

    address: int
    dtype: str
    is_transposed: bool
    between_columns: int
    between_matrices: int


class Gemm(NamedTuple):
    operands: Sequence[Matrices]  # the factors and the result
    sizes: Shape  # m, n and k
    batch: int


def one_and_zero(dtype: str) -> tuple[int, int]:
    """Their addresses on the host."""
    numbers = _ONE_AND_ZERO[dtype == "float64"]
    return numbers.ctypes.data, numbers.ctypes.data + numbers.itemsize


def _cupy() -> Any:
    try:
        return importlib.import_module("cupy")
    except (ImportError, OSError, RuntimeError) as error:
        raise OpregError(f"CUDA needs CuPy, which cannot be imported ({str(error).strip()}). {INSTALL}") from None


def count_devices() -> int:
    """At least 1, or an error that says what is missing."""
    runtime = _cupy().cuda.runtime
    try:
        if count := runtime.getDeviceCount():
            return count
        reason = "there are no devices"
    except RuntimeError as error:
        reason = str(error)
    raise OpregError(
        f"CUDA cannot be used ({reason}). Check that nvidia-smi lists a GPU, that CUDA_VISIBLE_DEVICES does not hide "
        "it, and that the CUDA version it shows is not below CuPy's; or run on the CPU"
    )


def from_foreign(obj: Any) -> Array:
    """A CuPy array on the memory of a CuPy array, or of a DLPack or `__cuda_array_interface__` producer on a GPU."""
    cupy = _cupy()
    if isinstance(obj, cupy.ndarray):
        return obj
    count_devices()
    try:
        if hasattr(obj, "__dlpack__"):
            return cupy.from_dlpack(obj)
        if hasattr(obj, "__cuda_array_interface__"):
            return cupy.asarray(obj)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise OpregError(f"cannot use this {type(obj).__name__} as a CUDA array: {error}") from None
    raise OpregError(f"expected a CuPy array or a DLPack producer on a GPU, found {type(obj).__name__}")


def is_dense(array: Array) -> bool:
    """Whether kernels can use the array as it is: row-major, with no gaps, and with aligned elements."""
    return array.flags.c_contiguous and array.data.ptr % array.dtype.itemsize == 0


def address(array: Array) -> int:
    return array.data.ptr


class Gpu:
    def __init__(self, device_id: int) -> None:
        count = count_devices()
        if not 0 <= device_id < count:
            expected = f"0 to {count - 1}" if count > 1 else "0"
            raise OpregError(
                f"there is no CUDA device {device_id}: {count} can be seen, so device_id must be {expected}"
            )
        self._cupy = _cupy()
        self.device = self._cupy.cuda.Device(device_id)  # As a context manager it nests, and threads may share it.
        self.capability = int(self.device.compute_capability)

    def empty(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        # Given memory, CuPy accepts any element type, even a bfloat16 that its own kernels do not know.
        with self.device:
            return self._cupy.ndarray(shape, dtype, self._cupy.cuda.alloc(math.prod(shape) * dtype.itemsize))

    def view(self, array: Array, dtype: np.dtype[Any], shape: Shape, offset: int, strides: Shape) -> Array:
        """`offset` and `strides` are in bytes."""
        return self._cupy.ndarray(shape, dtype, array.data + offset, strides)

    def upload(self, target: Array, source: Array) -> None:
        cuda, dense = self._cupy.cuda, np.ascontiguousarray(source)
        with self.device:
            target.data.copy_from_host_async(dense.ctypes.data, dense.nbytes)
            # The driver has staged pageable memory by now, but reads pinned memory later, when it may have changed.
            if cuda.runtime.pointerGetAttributes(dense.ctypes.data).type != cuda.runtime.memoryTypeUnregistered:
                cuda.get_current_stream().synchronize()

    def download(self, array: Array) -> Array:
        with array.device:
            return self._contiguous(array).get()

    def copy(self, target: Array, source: Array) -> None:
        cuda = self._cupy.cuda
        with source.device:
            source, theirs = self._contiguous(source), cuda.get_current_stream()
            ready = None if source.device.id == self.device.id else theirs.record()
        with self.device:
            ours = cuda.get_current_stream()
            if ready is not None:
                ours.wait_event(ready)
            target.data.copy_from_device_async(source.data, source.nbytes)
            if ready is not None:  # The other device must not reuse the source before it is read.
                theirs.wait_event(ours.record())

    def _contiguous(self, array: Array) -> Array:
        """Elements move as integers, so that CuPy's kernel needs no bfloat16 and changes no bit."""
        if array.flags.c_contiguous:
            return array
        words = self.view(array, np.dtype(f"u{array.dtype.itemsize}"), array.shape, 0, array.strides)
        return self._cupy.ndarray(array.shape, array.dtype, self._cupy.ascontiguousarray(words).data)

    def multiply(self, products: Sequence[Gemm], allows_tf32: bool) -> None:
        with self.device:
            try:
                cublas = self._cupy.cuda.cublas  # CuPy loads it now.
                for product in products:
                    self._gemm(cublas, product, allows_tf32)
            except ImportError as error:
                raise OpregError(f"matrix products need cuBLAS, which cannot be loaded ({error}). {INSTALL}") from None
            except RuntimeError as error:
                raise OpregError(f"cuBLAS cannot multiply on CUDA device {self.device.id} ({error})") from None

    def _gemm(self, cublas: Any, product: Gemm, allows_tf32: bool) -> None:
        dtype, is_batch = product.operands[0].dtype, product.batch > 1
        sums = "64F" if dtype == "float64" else "32F_FAST_TF32" if dtype == "float32" and allows_tf32 else "32F"
        one, zero = one_and_zero(dtype)
        a, b, out = (
            (x.address, getattr(self._cupy.cuda.runtime, _DATA_TYPES[x.dtype]), *x[3 : 4 + is_batch])
            for x in product.operands
        )
        turns = [cublas.CUBLAS_OP_T if x.is_transposed else cublas.CUBLAS_OP_N for x in product.operands[:2]]
        shared = self.device.cublas_handle, *turns, *product.sizes, one, *a, *b, zero, *out
        how = getattr(cublas, f"CUBLAS_COMPUTE_{sums}"), cublas.CUBLAS_GEMM_DEFAULT
        if is_batch:
            cublas.gemmStridedBatchedEx(*shared, product.batch, *how)
        else:
            cublas.gemmEx(*shared, *how)

    def stream(self) -> int:
        """The current one's handle. The device must be current."""
        return self._cupy.cuda.get_current_stream().ptr

    def load(self, image: bytes, name: str) -> Callable[..., None]:
        """The function keeps its module loaded."""
        with self.device:
            module = self._cupy.cuda.Module()
            try:
                module.load(image)
                return module.get_function(name)
            except RuntimeError as error:
                raise OpregError(
                    f"CUDA device {self.device.id} cannot load a kernel ({error}). If the driver is older than "
                    "NVRTC, update it, or install the cuda-toolkit package of the version that nvidia-smi shows"
                ) from None

    def run(self, launches: Sequence[Queued]) -> None:
        with self.device:
            for function, grid, block, args in launches:
                function(grid, block, args)

    def array_at(self, start: int, size: int, owner: object) -> Array:
        """Bytes that another library has allocated. `owner` lives as long as they do."""
        memory = self._cupy.cuda.UnownedMemory(start, size, owner, self.device.id)
        return self._cupy.ndarray((size,), np.uint8, self._cupy.cuda.MemoryPointer(memory, 0))

    def synchronize(self) -> None:
        with self.device:
            self._cupy.cuda.get_current_stream().synchronize()
