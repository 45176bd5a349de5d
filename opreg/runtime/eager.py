"""One operator on arrays, with no workspace: arrays in, new arrays out."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opreg.base import dtypes
from opreg.registry import registry
from opreg.backends import CPU, backend_for, device_of
from opreg.ir.backend import Array, Binder
from opreg.errors import OpregError
from opreg.base.lru import LruCache
from opreg.ir.tensor import Spec
from opreg.registry import Direct, Signature
from opreg.runtime.arrays import as_array, copy_to, is_dense, spec_of, to_host
from opreg.runtime.blobs import BlobStore
from opreg.planner.plan import Plan
from opreg.planner.joining import Program
from opreg.planner.tracing import implementation_of, shape_inputs, trace
from opreg.registry.signatures import make_signature

_ALIGNED_FROM_BYTES = 1 << 15  # Aligning an array takes longer than a kernel on a smaller one.


class _Prepared(NamedTuple):
    binders: Sequence[Binder]
    allocators: list[Callable[[], Array]]  # for the slots after the inputs
    results: list[int]


class _Plans(threading.local):
    """Binding writes addresses into a plan, so each thread has its own."""

    def __init__(self) -> None:
        self.cache: LruCache[_Prepared] = LruCache(256)


_plans = _Plans()


def run_operator(
    op_type: str, inputs: Sequence[Any], args: Mapping[str, Any], output_count: int | None = None
) -> list[Array]:
    """Runs on the device of the inputs. Arguments keep double precision. By default, gives the required outputs."""
    try:
        # Plain loops, since this is most of a small call's time.
        arrays: list[Array] = []
        parts: list[object] = [op_type, output_count, registry.generation]
        for value in inputs:
            is_ready = type(value) is np.ndarray and value.flags.carray and value.dtype.isnative
            array = value if is_ready else _dense(value)
            arrays.append(array)
            parts += array.shape, array.dtype, CPU if is_ready else device_of(array)
        for name, value in args.items():
            # 2 == 2.0, but only one of them is a valid axis; and 0.0 == -0.0.
            parts += name, value, type(value), repr(value) if type(value) is not float or not value else None
        key = tuple(parts)
        try:
            found = _plans.cache.get(key)
        except TypeError:  # A list or an array among the arguments.
            found, key = None, ()
        if found is None:
            device = max(map(device_of, arrays), default=CPU)
            signature = make_signature(op_type, args, len(arrays), output_count, device)
            if isinstance(direct := implementation_of(signature), Direct):
                return _run_direct(direct, signature, arrays)
            found = _plan(signature, arrays)
            if key and not shape_inputs(signature):
                _plans.cache.put(key, found)
        binders, allocators, results = found
        for allocate in allocators:
            arrays.append(allocate())
        for binder in binders:
            binder(arrays)()
        return [arrays[results[0]]] if len(results) == 1 else [arrays[slot] for slot in results]
    except OpregError as error:
        raise type(error)(f"{op_type}: {error}") from None


def _dense(value: Any) -> Array:
    array = as_array(value)
    return array if is_dense(array) else copy_to(array, device_of(array))


def _allocator(spec: Spec) -> Callable[[], Array]:
    if spec.device == CPU and spec.nbytes < _ALIGNED_FROM_BYTES:
        return partial(np.empty, spec.shape, dtypes.numpy_dtype(spec.dtype))
    return partial(backend_for(spec.device).empty, spec.shape, spec.dtype)


def _plan(signature: Signature, arrays: Sequence[Array]) -> _Prepared:
    values = {index: to_host(arrays[index]).copy() for index in shape_inputs(signature)}
    fragment = trace(signature, [spec_of(array) for array in arrays], [""] * len(arrays), values)
    program = Program(list(fragment.buffers), list(fragment.steps))
    program.inputs = {f"in{index}": index for index in range(len(arrays))}
    program.outputs = {f"out{index}": buffer for index, buffer in enumerate(fragment.outputs) if buffer is not None}
    plan = Plan(program, None, budget=1)
    allocators = [_allocator(spec) for spec in plan.storage.slots[len(arrays) :]]
    return _Prepared(plan.binders, allocators, list(plan.storage.outputs.values()))


def _run_direct(direct: Direct, signature: Signature, arrays: Sequence[Array]) -> list[Array]:
    store = BlobStore()
    inputs, outputs = [f"in{i}" for i in range(len(arrays))], [f"out{i}" for i in range(signature.output_count)]
    for name, array in zip(inputs, arrays):
        store.feed(name, array, device_of(array))
    direct.run(signature, inputs, outputs, store)
    return [store.read(name) for name in outputs]
