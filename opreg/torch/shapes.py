"""Results' shapes for `torch.compile`, whose sizes may be symbols. Turning a symbol into a number costs a recompile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from opreg.backends import CPU
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.ir.tensor import Spec
from opreg.planner.free_sizes import FreeSizes
from opreg.planner.tracing import implementation_of, shape_inputs, trace
from opreg.registry import Direct, Signature, registry

Described = tuple[Sequence[Any], str]  # sizes, and a dtype


def dtype_name(tensor: torch.Tensor) -> str:
    name = str(tensor.dtype).removeprefix("torch.")
    if name not in dtypes.ALL:
        raise OpregError(f"the dtype {name} is not supported; use one of {', '.join(dtypes.ALL)}")
    return name


def output_specs(op: Signature, inputs: Sequence[torch.Tensor]) -> list[Described]:
    if isinstance(implementation_of(op), Direct) or shape_inputs(op):
        raise OpregError(
            "torch.compile needs its results' shapes beforehand, from its inputs' shapes alone. "
            "Register a shape rule with opreg.shape_rule, or call it outside the compiled function"
        )
    if op.form and op.form.root.shape in ("same", "rows", "broadcast"):
        return _by_role(op, inputs)
    if not registry.is_users(op.schema.name) and (found := _with_free_batch(op, inputs)):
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
    full = [x.shape for x, port in zip(by_role.values(), ports) if not (port and (port.per_channel or port.scalar))]
    is_legacy = op.args.get("broadcast") and "axis_str" in op.args
    space = torch.broadcast_shapes(*full) if form.root.shape == "broadcast" and not is_legacy else full[0]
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
