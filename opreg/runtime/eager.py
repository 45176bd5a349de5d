"""One operator on arrays, with no workspace: arrays in, new arrays out."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from opreg.backends import CPU, backend_for, device_of
from opreg.base import dtypes
from opreg.base.lru import LruCache
from opreg.errors import OpregError, prefixed
from opreg.formula.nodes import TRUE, Node, const, node, var
from opreg.formula.uniform import python_function
from opreg.ir.backend import Array, Binder
from opreg.ir.program import Fragment, Program
from opreg.ir.tensor import Spec
from opreg.planner.plan import Plan
from opreg.planner.tracing import implementation_of, shape_inputs, trace
from opreg.registry import Direct, Signature, registry
from opreg.registry.signatures import make_signature
from opreg.runtime.arrays import as_array, copy_to, is_dense, spec_of, to_host
from opreg.runtime.blobs import BlobStore
from opreg.schema.arguments import numeric_leaves

_ALIGNED_FROM_BYTES = 1 << 15  # Aligning an array takes longer than a kernel on a smaller one.
_MAX_VARIANTS = 16


class _Prepared(NamedTuple):
    scalars: Callable[..., list[Any]]  # of the float arguments: the kernel's scalars, then whether this plan holds
    binders: Sequence[Binder]
    allocators: list[Callable[[], Array]]  # for the slots after the inputs
    results: list[int]


_plans: LruCache[list[_Prepared]] = LruCache(256)
registry.on_change.append(_plans.clear)


def run_operator(
    op_type: str, inputs: Sequence[Any], args: Mapping[str, Any], output_count: int | None = None
) -> list[Array]:
    """Runs on the device of the inputs. Arguments keep double precision. By default, gives the required outputs."""
    try:
        # Plain loops, since this is most of a small call's time.
        arrays: list[Array] = []
        parts: list[object] = [op_type, output_count]
        floats: list[float] = []
        for value in inputs:
            is_ready = type(value) is np.ndarray and value.flags.carray and value.dtype.isnative
            array = value if is_ready else _dense(value)
            arrays.append(array)
            parts += array.shape, array.dtype, CPU if is_ready else device_of(array)
        for name, value in args.items():
            if type(value) is float or _is_float(op_type, name, value):
                floats.append(float(value))
                parts.append(name)
            else:
                parts += name, _exactly(value)
        key = tuple(parts)
        variants = _plans.get(key) or []
        for found in variants:
            scalars = found.scalars(*floats)
            if scalars.pop():
                break
        else:
            signature = make_signature(
                op_type, args, len(arrays), output_count, max(map(device_of, arrays), default=CPU)
            )
            if isinstance(direct := implementation_of(signature), Direct):
                return _run_direct(direct, signature, arrays)
            found, scalars = _plan(signature, arrays, args), []
            if not shape_inputs(signature):
                _plans.put(key, [found, *variants[: _MAX_VARIANTS - 1]])
        for allocate in found.allocators:
            arrays.append(allocate())
        for binder in found.binders:
            binder(arrays, scalars)()
        results = found.results
        return [arrays[results[0]]] if len(results) == 1 else [arrays[slot] for slot in results]
    except OpregError as error:
        raise prefixed(op_type, error) from None


def _is_float(op_type: str, name: str, value: Any) -> bool:
    number = value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value
    if type(number) is not int or abs(number) > 2**53:
        return type(number) is float
    arg = registry.schema(op_type).arguments.get(name)
    return arg is not None and arg.type == "float"


def _exactly(value: Any) -> Hashable:
    """As a key that tells apart what == does not, such as (2,) and (2.0,)."""
    if isinstance(value, np.generic | np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return tuple(map(_exactly, value)) if isinstance(value, list | tuple) else repr(value)


def _dense(value: Any) -> Array:
    array = as_array(value)
    return array if is_dense(array) else copy_to(array, device_of(array))


def _allocator(spec: Spec) -> Callable[[], Array]:
    if spec.device == CPU and spec.nbytes < _ALIGNED_FROM_BYTES:
        return partial(np.empty, spec.shape, dtypes.numpy_dtype(spec.dtype))
    return partial(backend_for(spec.device).empty, spec.shape, spec.dtype)


def _plan(signature: Signature, arrays: Sequence[Array], args: Mapping[str, Any]) -> _Prepared:
    values = {index: to_host(arrays[index]).copy() for index in shape_inputs(signature)}
    fragment = trace(signature, [spec_of(array) for array in arrays], [""] * len(arrays), values)
    program = Program(list(fragment.buffers), list(fragment.steps))
    program.inputs = {f"in{index}": index for index in range(len(arrays))}
    program.outputs = {f"out{index}": buffer for index, buffer in enumerate(fragment.outputs) if buffer is not None}
    plan = Plan(program, None, budget=1)
    allocators = [_allocator(spec) for spec in plan.storage.slots[len(arrays) :]]
    floats = {name: float(value) for name, value in args.items() if _is_float(signature.schema.name, name, value)}
    scalars = _scalars_function(signature, fragment, floats)
    return _Prepared(scalars, plan.binders, allocators, list(plan.storage.outputs.values()))


def _scalars_function(op: Signature, fragment: Fragment, floats: Mapping[str, float]) -> Callable[..., list[Any]]:
    launch = fragment.steps[0].launch if len(fragment.steps) == 1 else None
    if fragment.assumptions is None or launch is None or not floats:
        same = repr(tuple(floats.values()))
        return lambda *given: [not given or repr(given) == same]
    leaves, sources = list(map(var, floats)), [getattr(each, "source", const(each)) for each in launch.scalars]
    are_numbers = [node("eq", each, each) for each in dict.fromkeys([*leaves, *sources])]
    holds = reduce(Node.__and__, [*fragment.assumptions, *are_numbers], TRUE)
    return python_function([*sources, holds], leaves, numeric_leaves(op.args))


def _run_direct(direct: Direct, signature: Signature, arrays: Sequence[Array]) -> list[Array]:
    store = BlobStore()
    inputs, outputs = [f"in{i}" for i in range(len(arrays))], [f"out{i}" for i in range(signature.output_count)]
    for name, array in zip(inputs, arrays):
        store.feed(name, array, device_of(array))
    direct.run(signature, inputs, outputs, store)
    return [store.read(name) for name in outputs]
