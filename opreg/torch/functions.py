"""An operator as a function on tensors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from opreg.errors import OpregError
from opreg.inspection.help import help_text
from opreg.registry import registry
from opreg.torch.calls import encode, is_elementwise
from opreg.torch.library import run

_MEMORY_ORDERS = {4: (torch.channels_last, (0, 2, 3, 1)), 5: (torch.channels_last_3d, (0, 2, 3, 4, 1))}


@dataclass(frozen=True)
class Bound:
    """An operator with its arguments. It is plain data, so that it pickles and `torch.compile` can follow it."""

    op_type: str
    args: dict[str, Any]
    output_count: int | None
    keeps_layout: bool
    calls: dict[int, str]  # by the number of inputs

    def __call__(self, *inputs: Any, **args: Any) -> Any:
        if not inputs or not isinstance(inputs[0], torch.Tensor):
            found = type(inputs[0]).__name__ if inputs else "nothing"
            raise OpregError(f"{self.op_type}: the first input must be a torch.Tensor, found {found}")
        x = inputs[0]
        tensors = [each if isinstance(each, torch.Tensor) else x.new_tensor(each) for each in inputs]
        if len(tensors) > 1 and (x.is_cpu or x.is_cuda) and torch.is_autocast_enabled(x.device.type):
            tensors = _promoted(tensors)
        call = None if args else self.calls.get(len(inputs))
        if call is None:
            given = {**self.args, **{name: _as_constant(value) for name, value in args.items()}}
            call = _encoded(self.op_type, len(inputs), self.output_count, **given)
        layout, order = _MEMORY_ORDERS.get(x.dim(), (None, ()))
        if self.keeps_layout and layout and not x.is_contiguous() and x.is_contiguous(memory_format=layout):
            # In memory order it is dense, so nothing is copied and the result keeps the layout.
            results = tuple([y.movedim(-1, 1) for y in run(call, [x.permute(order)])])
        else:
            results = tuple(run(call, tensors))
        return results[0] if len(results) == 1 else results


def _promoted(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """Autocast mixes 16-bit results with float32 weights. Its own rule for such a mix is the wider type."""
    if not any(x.dtype == torch.float32 for x in tensors):
        return tensors
    return [x.float() if x.dtype in (torch.float16, torch.bfloat16) else x for x in tensors]


def _as_constant(value: Any) -> Any:
    """`torch.compile` makes a symbol of a number that changes between calls, but a call's text needs its value."""
    if torch.compiler.is_compiling() and isinstance(value, float | int):
        return torch.fx.experimental.symbolic_shapes.guard_scalar(value)
    return value


@torch.compiler.assume_constant_result
def _encoded(op_type: str, input_count: int, output_count: int | None, /, **args: Any) -> str:
    for name, value in args.items():
        if isinstance(value, torch.Tensor):
            raise OpregError(
                f"{op_type}: the argument {name!r} must be a plain value, found a tensor. "
                f"To learn it, use opreg.torch.module({op_type!r}, learn=[{name!r}])"
            )
    return encode(op_type, args, input_count, output_count)


def bind(op_type: str, args: dict[str, Any], output_count: int | None = None) -> Bound:
    if not isinstance(op_type, str):
        raise OpregError(f"an operator is named by a string, found {type(op_type).__name__}")
    schema = registry.schema(op_type)
    if schema.random:
        raise OpregError(f"{op_type} draws random numbers, which PyTorch could not seed or replay; use torch's own")
    calls = {}
    if all(arg.name in args for arg in schema.args if arg.required):
        calls[schema.min_input] = _encoded(op_type, schema.min_input, output_count, **args)
    return Bound(op_type, args, output_count, is_elementwise(op_type) and schema.max_input == 1, calls)


def function(op_type: str, /, *, outputs: int | None = None, **args: Any) -> Callable[..., Any]:
    """A function that takes the operator's inputs as tensors, and its arguments by keyword.

    Arguments given here are its defaults. `outputs` asks for optional outputs too.
    """
    bound = bind(op_type, args, outputs)
    object.__setattr__(bound, "__doc__", help_text(registry.schema(op_type)))
    return bound
