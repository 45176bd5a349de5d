"""An operator as a function on tensors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from opreg.errors import OpregError
from opreg.helptext.text import help_text
from opreg.registry import registry
from opreg.schema.model import OpSchema, ports_for
from opreg.torch.calls import is_formula, make_call
from opreg.torch.library import run_text

CHANNEL_AXIS = "channel_axis"
AXIS_OF_ORDER = {"NCHW": 1, "NHWC": -1}
_NARROW = (torch.float16, torch.bfloat16)
_PLAIN = (torch.Tensor, torch.nn.Parameter)

# A call's text; the channel axis; "" or "rows" if it broadcasts, else None; each parameter's position, its name and
# whether it is a scalar; and the other inputs' positions. `torch.compile` takes only plain tuples as constants.
_Use = tuple[str, int, str | None, tuple[tuple[int, str, bool], ...], tuple[int, ...]]


class Bound:
    """An operator with its arguments. It is plain data, so that it pickles and `torch.compile` can follow it."""

    def __init__(self, meaning: str, args: dict[str, Any], output_count: int | None) -> None:
        """`meaning` is the operator's mark."""
        schema = registry.marked(meaning).schema
        if schema.random:
            raise OpregError(
                f"{schema.name} draws random numbers, which PyTorch could not seed or replay; use torch's own"
            )
        self.meaning, self.op_type, self.args, self.output_count = meaning, schema.name, args, output_count
        self.uses: dict[int, _Use] = {}  # by the number of inputs
        if all(arg.name in args for arg in schema.args if arg.required):
            self.uses[schema.min_input] = _use(meaning, schema.min_input, output_count, **args)

    def __getstate__(self) -> dict[str, Any]:
        return {"meaning": registry.marked(self.meaning).mark, "args": self.args, "output_count": self.output_count}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first format has only the operator's name.
        entry = registry.marked(state["meaning"]) if "meaning" in state else registry.entry(state["op_type"])
        Bound.__init__(self, entry.mark, state["args"], state["output_count"])

    def __repr__(self) -> str:
        return f"function({', '.join([repr(self.op_type), *(f'{k}={v!r}' for k, v in self.args.items())])})"

    def __call__(self, *inputs: Any, **args: Any) -> Any:
        if not inputs or not isinstance(inputs[0], torch.Tensor):
            found = type(inputs[0]).__name__ if inputs else "nothing"
            raise OpregError(f"{self.op_type}: the first input must be a torch.Tensor, found {found}")
        use = None if args else self.uses.get(len(inputs))
        if use is None:
            given = with_arguments(self.args, {name: _as_constant(value) for name, value in args.items()})
            use = _use(self.meaning, len(inputs), self.output_count, **given)
        is_simple = len(inputs) == 1 and type(inputs[0]) in _PLAIN
        results = run_text(use[0], inputs) if is_simple else self._run(use, inputs)
        return results[0] if len(results) == 1 else tuple(results)

    def _run(self, use: _Use, inputs: tuple[Any, ...]) -> Any:
        (text, axis, broadcasting, parameters, data), x, tensors = use, inputs[0], list(inputs)
        if len(data) > 1:
            for position in data:
                if not isinstance(tensors[position], torch.Tensor):
                    tensors[position] = x.new_tensor(tensors[position])
            if (x.is_cpu or x.is_cuda) and torch.is_autocast_enabled(x.device.type):
                _promote(tensors, data)
        for position, name, is_scalar in parameters:
            if not isinstance(tensors[position], torch.Tensor):
                wide = torch.float32 if x.dtype in _NARROW else x.dtype
                tensors[position] = torch.tensor(tensors[position], dtype=wide, device=x.device)
            if broadcasting is not None:
                space = x.shape if data == (0,) else torch.broadcast_shapes(*[tensors[index].shape for index in data])
                tensors[position] = self._aligned(tensors[position], name, is_scalar, space, axis)
            elif x.is_floating_point():
                tensors[position] = tensors[position].to(tensors[0].dtype)
        for each in tensors:
            if type(each) not in _PLAIN and hasattr(each, "device_mesh"):
                return self._run_sharded(text, tensors, broadcasting)
        return run_text(text, tensors)

    def _run_sharded(self, text: str, tensors: list[Any], broadcasting: str | None) -> Any:
        if broadcasting is None:
            raise OpregError(
                f"{self.op_type}: only pointwise formulas, and those along the last axis, take a DTensor. "
                "Pass x.full_tensor(), or x.to_local() if the operator does not reach across the shards"
            )
        from opreg.torch.sharding import run_on_shards

        return run_on_shards(partial(run_text, text), tensors, broadcasting == "rows")

    def _aligned(self, parameter: torch.Tensor, name: str, is_scalar: bool, space: Any, axis: int) -> torch.Tensor:
        """With axes of size 1 behind it, so that it broadcasts. A sample that is all channels needs no batch axis."""
        shape = parameter.shape
        rank, own = len(space), len(shape)
        is_known = not torch.jit.is_tracing()  # It would warn of each size that is looked at.
        if is_known and parameter.numel() == 1:
            return parameter if own <= rank else parameter.reshape(())
        if is_known and is_scalar:
            raise OpregError(f"{self.op_type}: input {name} must have one element, found shape {tuple(shape)}")
        start = 0 if (axis, rank) == (1, own) else axis if axis >= 0 else rank + axis + 1 - own
        if is_known and (start < 0 or space[start : start + own] != shape):
            raise OpregError(
                f"{self.op_type}: input {name} must have one element, or the shape of the channel axes of "
                f"{tuple(space)} at channel_axis={axis}; found {tuple(shape)}"
            )
        behind = rank - start - own
        return parameter.view(*shape, *[1] * behind) if behind > 0 and own else parameter


def with_arguments(args: dict[str, Any], changed: dict[str, Any]) -> dict[str, Any]:
    """`order` and `channel_axis` say the same thing, so a new one of them replaces either."""
    outdated = ("order", CHANNEL_AXIS) if "order" in changed or CHANNEL_AXIS in changed else ()
    return {name: value for name, value in args.items() if name not in outdated} | changed


def _promote(tensors: list[torch.Tensor], data: tuple[int, ...]) -> None:
    """Autocast mixes 16-bit and float32 data. Its own rule for such a mix is the wider type."""
    if any(tensors[position].dtype == torch.float32 for position in data):
        for position in data:
            if tensors[position].dtype in _NARROW:
                tensors[position] = tensors[position].float()


def _as_constant(value: Any) -> Any:
    """`torch.compile` makes a symbol of a number that changes between calls, but a call's text needs its value."""
    if torch.compiler.is_compiling() and isinstance(value, float | int):
        return torch.fx.experimental.symbolic_shapes.guard_scalar(value)
    return value


@torch.compiler.assume_constant_result
def _use(meaning_text: str, input_count: int, output_count: int | None, /, **args: Any) -> _Use:
    return _find_use(meaning_text, input_count, output_count, args)


@torch.compiler.disable
def _find_use(meaning_text: str, input_count: int, output_count: int | None, args: dict[str, Any]) -> _Use:
    entry = registry.marked(meaning_text)
    schema = entry.schema
    for name, value in args.items():
        if isinstance(value, torch.Tensor):
            raise OpregError(
                f"{schema.name}: the argument {name!r} must be a plain value, found a tensor. "
                f"To learn it, use opreg.torch.module({schema.name!r}, learn=[{name!r}])"
            )
    axis = args.pop(CHANNEL_AXIS, None) if takes_channel_axis(schema) else None
    if axis is not None:
        if type(axis) is not int or "order" in args:
            raise OpregError(f"{schema.name}: channel_axis must be a whole number, and cannot go with order")
        if not is_formula(entry) and axis not in (1, -1):
            raise OpregError(f"{schema.name} has no formula, so its channel_axis must be 1 or -1, found {axis}")
        args["order"] = "NHWC" if axis < 0 else "NCHW"
    call = make_call(entry, args, input_count, output_count)
    ports = list(enumerate(ports_for(schema.inputs, input_count)))
    parameters = tuple((position, port.name, port.scalar) for position, port in ports if port.is_parameter)
    data = tuple(position for position, port in ports if not port.is_parameter)
    order = AXIS_OF_ORDER.get(call.signature.args.get("order", ""), 1)
    broadcasting = ("" if schema.is_pointwise else "rows") if call.broadcasts else None
    return call.text, order if axis is None else axis, broadcasting, parameters, data


def takes_channel_axis(schema: OpSchema) -> bool:
    return CHANNEL_AXIS not in schema.arguments and any(port.per_channel for port in schema.inputs)


def checked_name(op_type: Any) -> str:
    if not isinstance(op_type, str):
        raise OpregError(f"an operator is named by a string, found {type(op_type).__name__}")
    return op_type


def function(op_type: str, /, *, outputs: int | None = None, **args: Any) -> Callable[..., Any]:
    """A function that takes the operator's inputs as tensors, and its arguments by keyword.

    Arguments given here are its defaults. `outputs` asks for optional outputs too.
    """
    entry = registry.entry(checked_name(op_type))
    bound = Bound(entry.mark, args, outputs)
    bound.__doc__ = help_text(entry)
    return bound
