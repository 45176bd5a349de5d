"""Kernels on tensors' own memory. PyTorch allocates a formula's results, and lends its threads or its stream."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from opreg.backends import CPU, backend_for
from opreg.base import dtypes
from opreg.errors import OpregError, prefixed
from opreg.registry import Entry
from opreg.runtime.arrays import materialised
from opreg.runtime.eager import run_operator
from opreg.runtime.routines import Caller, routine_for
from opreg.runtime.strided import Strided
from opreg.schema.forms import Form
from opreg.schema.layouts import BROADCASTING

_MAX_LAYOUTS = 256
_WIDEST_ELEMENT = max(dtypes.ITEMSIZE.values())


class FormulaKernels:
    """A form with its arguments, on the CPU. It remembers recent layouts as torch gives them, to save translating."""

    def __init__(self, form: Form, args: Mapping[str, Any], on_gpu: Callable[..., list[torch.Tensor]]) -> None:
        self._on_gpu = on_gpu  # for a graph that was traced on the CPU
        self._form, self._args, self._takes_strides = form, args, form.root.shape in BROADCASTING
        self._ready: dict[Hashable, tuple[Callable[[list[int]], None], list[Any], int]] = {}

    def compute(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        # Plain loops, since this is much of a small call's time.
        addresses: list[int] = []
        key: list[object] = []
        made = []
        try:
            for x in inputs:
                addresses.append(address := x.data_ptr())
                # Without memory, a view's address is its offset alone.
                is_plain = x.is_cpu and address > x.storage_offset() * _WIDEST_ELEMENT and not x.is_neg()
                key += x.shape, x.stride(), x.dtype, is_plain and x.device
            ready = self._ready.get(tuple(key))
        except RuntimeError:
            ready = None
        if ready is None:
            if inputs and inputs[0].is_cuda:
                return self._on_gpu(inputs)
            try:
                return self._compute_anew(inputs)
            except OpregError as error:
                raise prefixed(self._form.root.name, error) from None
        launch, allocators, count = ready
        for allocate in allocators:
            made.append(y := allocate())
            addresses.append(y.data_ptr())
        launch(addresses)
        return made[:count]

    def _compute_anew(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        if len(inputs) != len(self._form.inputs):
            raise OpregError(f"the number of inputs must be {len(self._form.inputs)}, found {len(inputs)}")
        device = device_of(inputs)
        tensors = [_readable(x) if self._takes_strides else _readable(x).contiguous() for x in inputs]
        layouts = tuple(Strided(tuple(x.shape), x.stride(), dtype_name(x)) for x in tensors)
        routine = routine_for(self._form, self._args, layouts, CPU, caller=Caller(False, False, _parallel_for()))
        allocators = [
            partial(torch.empty_strided, each.shape, each.strides, dtype=getattr(torch, each.dtype), device=device)
            for each in routine.buffers
        ]
        key = tuple(part for x in tensors for part in (x.shape, x.stride(), x.dtype, device))
        tensors += [allocate() for allocate in allocators]
        if routine.native:
            launch = routine.native.with_scalars(routine.scalars, len(tensors))
            launch([x.data_ptr() for x in tensors])
            if len(self._ready) >= _MAX_LAYOUTS:
                self._ready = {}
            self._ready[key] = launch, allocators, len(routine.results)
        else:
            spans = zip(tensors, (*layouts, *routine.buffers))
            routine.run([_as_array(x.detach().as_strided((each.reach,), (1,))) for x, each in spans])
        return [tensors[number] for number in routine.results]


@cache
def _parallel_for() -> int:
    """From PyTorch's stable C interface. Its threads spin between its own operators, so ours would fight them."""
    found = (Path(torch.__file__).parent / "lib").glob("*torch_cpu.*")
    library = ctypes.CDLL(str(next(path for path in found if path.suffix != ".lib")))
    return ctypes.cast(library.torch_parallel_for, ctypes.c_void_p).value or 0


def run_registered(
    entry: Entry, inputs: Sequence[torch.Tensor], args: Mapping[str, Any], output_count: int
) -> list[torch.Tensor]:
    """As `functional` would, so on the CPU the results' memory is NumPy's."""
    with _on_current_stream(inputs[0].device):
        try:
            arrays = [_as_array(_readable(x).contiguous()) for x in inputs]
        except OpregError as error:
            raise prefixed(entry.schema.name, error) from None
        return list(map(_as_tensor, run_operator(entry, arrays, args, output_count)))


def dtype_name(tensor: torch.Tensor) -> str:
    name = str(tensor.dtype).removeprefix("torch.")
    if name not in dtypes.ALL:
        raise OpregError(f"the dtype {name} is not supported; use one of {', '.join(dtypes.ALL)}")
    return name


def device_of(inputs: Sequence[torch.Tensor]) -> torch.device:
    if len(devices := {x.device for x in inputs}) > 1:
        raise OpregError(f"the inputs must be on one device, found {' and '.join(sorted(map(str, devices)))}")
    return inputs[0].device


def _readable(x: torch.Tensor) -> torch.Tensor:
    if not (x.is_cpu or x.is_cuda) or x.layout != torch.strided or x.is_nested:
        raise OpregError(f"expected dense CPU or CUDA tensors, found {x.layout} on {x.device}")
    if not torch._C._has_storage(x):
        raise OpregError("vectorize=True and is_grads_batched=True are not supported; use torch.func's transforms")
    return materialised(x.detach())


@contextmanager
def _on_current_stream(device: torch.device) -> Iterator[None]:
    """CuPy gets PyTorch's stream and allocator, so a graph that PyTorch records owns all the memory that it uses."""
    if device.type != "cuda":
        yield
        return
    backend: Any = backend_for(device.index)  # It tells what to install, if CuPy is missing.
    import cupy

    def allocate(size: int) -> Any:
        owner = torch.empty(size, dtype=torch.uint8, device=device)
        return backend.array_at(owner.data_ptr(), size, owner).data

    stream = torch.cuda.current_stream(device)
    with backend.activate(), cupy.cuda.Stream.from_external(stream), cupy.cuda.using_allocator(allocate):
        yield


def _as_array(dense: torch.Tensor) -> Any:
    if dtype_name(dense) == "bfloat16":  # Neither NumPy nor CuPy takes it through DLPack, so it travels as its bits.
        return _as_array(dense.view(torch.int16)).view(dtypes.numpy_dtype("bfloat16"))
    if dense.is_cpu:
        return dense.numpy()
    from opreg.backends.cuda import from_foreign

    return from_foreign(dense)


def _as_tensor(array: Any) -> torch.Tensor:
    if dtypes.name_of(array.dtype) == "bfloat16":
        return _as_tensor(array.view(np.int16)).view(torch.bfloat16)
    if not array.size:  # NumPy gives an empty array strides of 0.
        device = "cpu" if isinstance(array, np.ndarray) else f"cuda:{array.device.id}"
        return torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), device=device)
    return torch.from_numpy(array) if isinstance(array, np.ndarray) else torch.from_dlpack(array)
