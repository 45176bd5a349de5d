"""Kernels on tensors' own memory. PyTorch allocates a formula's results, and lends its threads or its CUDA stream."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from opreg.backends import CPU, backend_for
from opreg.backends.cpu.entry import Entry
from opreg.base import dtypes
from opreg.base.lru import LruCache
from opreg.errors import OpregError, prefixed
from opreg.registry import Entry as Operator
from opreg.registry import Signature
from opreg.runtime.arrays import materialised
from opreg.runtime.eager import run_operator, scalars_function
from opreg.runtime.strided import FormulaPlan, Strided, plan_formula
from opreg.schema.layouts import BROADCASTING

_MAX_LAYOUTS, _MAX_VARIANTS = 256, 16
_WIDEST_ELEMENT = max(dtypes.ITEMSIZE.values())


class _Kernel(NamedTuple):
    plan: FormulaPlan
    allocators: list[Callable[[], torch.Tensor]]
    entry: Entry | None  # None off the compiled CPU back end
    scalars: Callable[..., list[Any]]


_shared: LruCache[list[_Kernel]] = LruCache(1024)


class FormulaKernels:
    """Those of one signature, by the inputs' layouts. Signatures that differ in float arguments share their plans."""

    def __init__(self, op: Signature) -> None:
        assert op.form is not None
        self._op, self._takes_strides = op, op.form.root.shape in BROADCASTING
        self._ready: dict[Hashable, tuple[Callable[[list[int]], None], list[Any], list[int] | None]] = {}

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
                key += x.shape, x.stride(), x.dtype, is_plain
            ready = self._ready.get(tuple(key))
        except RuntimeError:
            ready = None
        if ready is None:
            try:
                return self._compute_anew(inputs)
            except OpregError as error:
                raise prefixed(self._op.schema.name, error) from None
        launch, allocators, results = ready
        for allocate in allocators:
            made.append(y := allocate())
            addresses.append(y.data_ptr())
        launch(addresses)
        return made if results is None else [made[index] for index in results]

    def _compute_anew(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        if len(inputs) != self._op.input_count:
            raise OpregError(f"the number of inputs must be {self._op.input_count}, found {len(inputs)}")
        device = _device_of(inputs)
        tensors = [_readable(x) if self._takes_strides else _readable(x).contiguous() for x in inputs]
        kernel, scalars = self._kernel(
            tuple(Strided(tuple(x.shape), x.stride(), dtype_name(x)) for x in tensors), device
        )
        key = tuple(part for x in tensors for part in (x.shape, x.stride(), x.dtype, True))
        tensors += [allocate() for allocate in kernel.allocators]
        if kernel.entry:
            launch = kernel.entry.with_scalars(scalars, len(tensors))
            launch([x.data_ptr() for x in tensors])
            if len(self._ready) >= _MAX_LAYOUTS:
                self._ready = {}
            results = [number - len(inputs) for number in kernel.plan.results]
            self._ready[key] = launch, kernel.allocators, None if len(results) == len(kernel.allocators) else results
        else:
            with _on_current_stream(device):
                spans = [x.detach().as_strided((each.reach,), (1,)) for x, each in zip(tensors, kernel.plan.buffers)]
                kernel.plan.run(list(map(_as_array, spans)))
        return [tensors[number] for number in kernel.plan.results]

    def _kernel(self, layouts: tuple[Strided, ...], device: torch.device) -> tuple[_Kernel, list[float]]:
        op = replace(self._op, device=CPU if device.type == "cpu" else device.index)
        floats = {name: value for name, value in op.args.items() if type(value) is float}
        key = op.form, layouts, device, repr([item for item in op.args.items() if item[0] not in floats])
        variants = _shared.get(key) or []
        for kernel in variants:
            *scalars, holds = kernel.scalars(*floats.values())
            if holds:
                return kernel, scalars
        plan = plan_formula(op, layouts)
        allocators: list[Callable[[], torch.Tensor]] = [
            partial(torch.empty_strided, each.shape, each.strides, dtype=getattr(torch, each.dtype), device=device)
            for each in plan.buffers[len(layouts) :]
        ]
        entry = plan.entry(True, _parallel_for()) if plan.is_native else None
        fragment = plan.fragment if entry else replace(plan.fragment, assumptions=None)
        kernel = _Kernel(plan, allocators, entry, scalars_function(op, fragment, floats))
        _shared.put(key, [kernel, *variants[: _MAX_VARIANTS - 1]])
        return kernel, []


@cache
def _parallel_for() -> int:
    """From PyTorch's stable C interface. Its threads spin between its own operators, so ours would fight them."""
    found = (Path(torch.__file__).parent / "lib").glob("*torch_cpu.*")
    library = ctypes.CDLL(str(next(path for path in found if path.suffix != ".lib")))
    return ctypes.cast(library.torch_parallel_for, ctypes.c_void_p).value or 0


def run_registered(
    entry: Operator, inputs: Sequence[torch.Tensor], args: Mapping[str, Any], output_count: int
) -> list[torch.Tensor]:
    """As `functional` would, so the results' memory is NumPy's or CuPy's."""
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


def _device_of(inputs: Sequence[torch.Tensor]) -> torch.device:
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
    """opreg launches on CuPy's current stream, which this makes PyTorch's."""
    if device.type != "cuda":
        yield
        return
    backend: Any = backend_for(device.index)  # It tells what to install, if CuPy is missing.
    with backend.activate():
        import cupy

        with cupy.cuda.Stream.from_external(torch.cuda.current_stream(device)):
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
