"""Results' shapes for `torch.compile`, whose sizes may be symbols. Turning a symbol into a number costs a recompile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch._prims_common import is_contiguous_or_false
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, optimization_hint

from opreg.backends import CPU
from opreg.errors import OpregError, prefixed
from opreg.ir.tensor import Spec
from opreg.planner.free_sizes import FreeSizes
from opreg.planner.tracing import implementation_of, shape_inputs, trace
from opreg.registry import Direct, Signature
from opreg.runtime.strided import common_type, memory_order, results_like
from opreg.schema.layouts import BROADCASTING
from opreg.torch.calls import Call, FormulaCall
from opreg.torch.kernels import dtype_name

_FEW = 2
Described = tuple[Sequence[Any], str]  # sizes, and a dtype


def empty_results(call: Call, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """With the strides that a run gives them."""
    try:
        if isinstance(call, FormulaCall):
            return _of_formula(call, inputs)
        specs = _output_specs(call.signature, inputs)
    except OpregError as error:
        raise prefixed(call.op_type, error) from None
    return [inputs[0].new_empty(shape, dtype=getattr(torch, dtype)) for shape, dtype in specs]


def _of_formula(call: FormulaCall, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    form, dtype = call.form, getattr(torch, common_type(call.signature, list(map(dtype_name, inputs))))
    space = tuple(torch.broadcast_shapes(*(x.shape for x in inputs)))
    order = list(range(len(space)))
    if form.root.is_pointwise and not all(map(is_contiguous_or_false, inputs)):  # A look at a symbol adds a guard.
        order = memory_order(form, _usual(space), [(_usual(x.shape), _usual(x.stride())) for x in inputs])
    results = results_like(form, [(x.shape, x.dtype) for x in inputs], (space, dtype), order)
    return [torch.empty_permuted(shape, axes, dtype=own, device=inputs[0].device) for shape, axes, own in results]


def _usual(sizes: Sequence[Any]) -> tuple[Any, ...]:
    """A count that depends on data stands for a few. With one element or none, any layout is as good as another."""
    return tuple(optimization_hint(size, _FEW) if free_unbacked_symbols(size) else size for size in sizes)


def _output_specs(op: Signature, inputs: Sequence[torch.Tensor]) -> list[Described]:
    if isinstance(implementation_of(op), Direct) or shape_inputs(op):
        raise OpregError(
            "torch.compile needs its results' shapes beforehand, from its inputs' shapes alone. "
            "Register a shape rule with opreg.shape_rule, or call it outside the compiled function"
        )
    if op.form and op.form.root.shape in (*BROADCASTING, "rows"):
        return _by_role(op, inputs)
    if op.entry and not op.entry.is_users and (found := _with_free_batch(op, inputs)):
        return found
    return _traced(op, inputs, lambda axis, size: int(size))


def _traced(op: Signature, inputs: Sequence[torch.Tensor], number: Callable[[int, Any], int]) -> list[Described]:
    specs = [Spec(tuple(number(*each) for each in enumerate(x.shape)), dtype_name(x), CPU) for x in inputs]
    fragment = trace(op, specs, [""] * len(specs))
    return [fragment.buffers[buffer][:2] for buffer in fragment.outputs if buffer is not None]


def _by_role(op: Signature, inputs: Sequence[torch.Tensor]) -> list[Described]:
    """Every result of such a formula has the shape of an input, or that of them all broadcast. The run checks them."""
    form = op.form
    assert form is not None
    by_role = {operand.role: x for operand, x in zip(form.inputs, inputs)}
    ports = [form.ports.get(role) for role in by_role]
    common = [x for x, port in zip(by_role.values(), ports) if port is None or port.dtypes is None]
    full = [x.shape for x, port in zip(by_role.values(), ports) if not (port and port.is_parameter)]
    is_legacy = op.args.get("broadcast") and "axis_str" in op.args
    space = (
        torch.broadcast_shapes(*full) if form.root.shape in ("broadcast", "last_axis") and not is_legacy else full[0]
    )
    likes = [by_role.get(operand.role) if operand.role in form.ports else None for operand in form.outputs]
    return [(space, dtype_name(common[0])) if x is None else (x.shape, dtype_name(x)) for x in likes]


def _with_free_batch(op: Signature, inputs: Sequence[torch.Tensor]) -> list[Described] | None:
    """Keeps the first axis a symbol, where a built-in operator only carries it through to its results."""
    batch = inputs[0].shape[0] if inputs and inputs[0].dim() else None
    if not isinstance(batch, torch.SymInt):
        return None

    free = FreeSizes()

    def stand_in(trial: int, axis: int, size: Any) -> int:
        return free.tried("batch", 0, trial) if not axis and str(size) == str(batch) else int(size)

    try:
        first, second = (_traced(op, inputs, partial(stand_in, trial)) for trial in range(2))
    except OpregError:
        return None
    found = [(free.recovered([one, other]), dtype) for (one, dtype), (other, _) in zip(first, second)]
    if any(None in shape for shape, _ in found):
        return None
    return [([batch if size == "batch" else size for size in shape], dtype) for shape, dtype in found]
