"""The CUDA back end: kernels compiled by NVRTC, with memory, streams and matrix products from CuPy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from opreg.backends.cuda import nvrtc
from opreg.backends.cuda.cudnn import Cudnn
from opreg.backends.cuda.driver import Gpu, Queued, address, count_devices, from_foreign, is_dense
from opreg.backends.cuda.emit import Variant, complete_source, emit, scalar_type
from opreg.backends.cuda.index_ranges import IndexRanges
from opreg.backends.cuda.products import Products
from opreg.backends.cuda.schedule import BLOCK, PACK_BYTES, SCRATCH, schedule
from opreg.base import dtypes
from opreg.base.lru import LruCache, cached_property
from opreg.errors import OpregError
from opreg.formula.nodes import node
from opreg.ir.backend import Array, Backend, Binder, Call, Placed
from opreg.ir.kernel import CONTIGUOUS, Access, Kernel, Launch, Read, Shape, Write, collapse, inner_mode

__all__ = ["CudaBackend", "device_count", "from_foreign", "is_dense", "kernel_source"]

_schedule = lru_cache(maxsize=1024)(schedule)
_WORD = Launch(
    Kernel("int64", (), (Write("int64", CONTIGUOUS, node("scalar", value=0)),), 1), (1,), (Access(0, (1,)),), (0,)
)


def device_count() -> int:
    """0 without CuPy or a driver."""
    try:
        return count_devices()
    except OpregError:
        return 0


def kernel_source(launch: Launch) -> str:
    """The complete source of the CUDA functions that run a launch. It needs no CuPy, NVRTC or GPU."""
    return complete_source([emit(grid.variant) for grid in schedule(launch).grids])


class CudaBackend(Backend):
    def __init__(self, device_id: int) -> None:
        self._gpu = Gpu(device_id)
        self._functions: LruCache[Callable[..., None]] = LruCache(1024)
        self._products = Products(self._gpu, self.empty, self._convert)
        self.indexes = IndexRanges(self._gpu, self.prepare)

    def empty(self, shape: Shape, dtype: str) -> Array:
        try:
            return self._gpu.empty(shape, dtypes.numpy_dtype(dtype))
        except (MemoryError, OverflowError):
            raise OpregError(
                f"not enough memory on CUDA device {self._gpu.device.id} for a {dtype} tensor of shape {shape} "
                f"({math.prod(shape) * dtypes.ITEMSIZE[dtype]:,} bytes)"
            ) from None

    def assign(self, target: Array, source: Array) -> None:
        if isinstance(source, np.ndarray | np.generic):
            source = np.asarray(source, target.dtype)  # which also mends a foreign byte order
        # Bytes are copied, so a mismatch would write past the target's end.
        if (source.shape, source.dtype) != (target.shape, target.dtype) or not is_dense(target):
            raise OpregError(f"cannot copy {source.dtype}{source.shape} into {target.dtype}{target.shape} on a GPU")
        if source is target or 0 in target.shape:
            return
        self.indexes.forget(target)
        if not isinstance(source, np.ndarray):
            return self._gpu.copy(target, source)
        if source.nbytes == 8 and not address(target) % 8:
            # A counter or a random key travels as a kernel's argument, for which a driver never waits.
            self._word_writer([target], np.frombuffer(source.tobytes(), np.int64).tolist())()
        else:
            self._gpu.upload(target, source)
        self.indexes.note_upload(target, source)

    @cached_property
    def _word_writer(self) -> Binder:
        return self.prepare([(_WORD, [0])])

    @cached_property
    def cudnn(self) -> Cudnn:
        return Cudnn(self._gpu)

    def to_host(self, array: Array) -> Array:
        return self._gpu.download(array)

    def view(self, array: Array, dtype: str, shape: Shape, access: Access) -> Array:
        if 0 in shape:
            return self.empty(shape, dtype)
        width = dtypes.ITEMSIZE[dtype]
        strides = tuple(stride * width for stride in access.strides)
        return self._gpu.view(array, dtypes.numpy_dtype(dtype), shape, access.offset * width, strides)

    def matmul(self, a: Array, b: Array, out: Array) -> Call:
        return self._products.bind(a, b, out)

    def _convert(self, target: Array, source: Array) -> None:
        views = [Access(0, tuple(stride // x.itemsize for stride in x.strides)) for x in (source, target)]
        shape, accesses = collapse(target.shape, views)
        read = Read(source.dtype.name, inner_mode(accesses[0]))
        write = Write(target.dtype.name, inner_mode(accesses[1]), node("load", value=0))
        launch = Launch(Kernel(dtypes.compute_type(read.dtype), (read,), (write,), 0), shape, accesses, ())
        self.prepare([(launch, [0, 1])])([source, target])()

    def prepare(self, launches: Sequence[Placed], beside_blas: bool = False) -> Binder:
        return _Tape(self, launches).bind

    def array_at(self, start: int, size: int, owner: object = None) -> Array:
        return self._gpu.array_at(start, size, owner)

    def _function(self, variant: Variant) -> Callable[..., None]:
        if (found := self._functions.get(variant)) is not None:
            return found
        function = emit(variant)
        image = nvrtc.module_image(complete_source([function]), self._gpu.capability)
        return self._functions.put(variant, self._gpu.load(image, function.name))

    def activate(self) -> AbstractContextManager[Any]:
        return self._gpu.device

    def synchronize(self) -> None:
        self._gpu.synchronize()


class _Tape:
    """Launches ready to be queued. Each binding fills in a copy of their parameters."""

    def __init__(self, backend: CudaBackend, launches: Sequence[Placed]) -> None:
        plans = [(_schedule(launch), buffers) for launch, buffers in launches]
        # Launches run one after another, so they share the room for partial results.
        self._scratch_bytes = max(plan.scratch_bytes for plan, _ in plans)
        self._backend = backend
        self._grids = [
            (grid, backend._function(grid.variant), buffers, number == 0)
            for number, (plan, buffers) in enumerate(plans)
            for grid in plan.grids
            if grid.blocks
        ]

    def bind(self, arrays: Sequence[Array], scalars: Sequence[float] = ()) -> Call:
        queue: list[Queued] = []
        in_scratch: list[tuple[Array, int, int]] = []  # parameters, word, byte offset
        for grid, function, buffers, is_first in self._grids:
            words, kernel = np.frombuffer(grid.params, np.int64).copy(), grid.variant.kernel
            odd_bits = 0
            for word, operand in grid.addresses:
                if operand == SCRATCH:
                    in_scratch.append((words, word, int(words[word])))
                else:
                    start = address(arrays[buffers[operand]])
                    words[word] += start
                    odd_bits |= start % PACK_BYTES
            if odd_bits:
                function = self._backend._function(replace(grid.variant, whole=False))
            if scalars and is_first and kernel.scalars:
                with np.errstate(over="ignore"):
                    words[grid.scalars_word :].view(scalar_type(kernel))[: len(scalars)] = scalars
            # CuPy passes a NumPy array of one element as a struct.
            queue.append((function, (grid.blocks,), (BLOCK,), (words.view(f"V{words.nbytes}"),)))
        return partial(self._run, queue, in_scratch)

    def _run(self, queue: Sequence[Queued], in_scratch: Sequence[tuple[Array, int, int]]) -> None:
        if in_scratch:
            # CuPy's pool keeps streams apart. Room of our own would be shared by calls on two streams at once.
            scratch = self._backend.empty((self._scratch_bytes,), "uint8")
            for words, word, offset in in_scratch:
                words[word] = address(scratch) + offset
        self._backend._gpu.run(queue)
