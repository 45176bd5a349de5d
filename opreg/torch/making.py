"""`function` and `module`, of an operator's name, a formula or code."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import torch

from opreg.analysis import Activation
from opreg.analysis.layer import Layer
from opreg.capture.torch_code import NeedsModuleError
from opreg.errors import OpregError
from opreg.helptext.text import help_text
from opreg.torch.adoption import adopted_copy
from opreg.torch.functions import CHANNEL_AXIS, Bound, checked_engine
from opreg.torch.modules import NORMS, Code, Norm, Operator
from opreg.torch.sources import read_source

Sizes = int | Sequence[int]
_OF_ANY_LAYER = ("device", "dtype", "inplace")  # unless the operator has an argument of that name


def function(
    op_type: Any, /, *, outputs: int | None = None, engine: str | None = None, **args: Any
) -> Callable[..., Any]:
    """A function that takes the operator's inputs as tensors, and its arguments by keyword.

    `op_type` is a name, a formula, a function or an activation. Arguments given here are its defaults.
    `outputs` asks for optional outputs too. With `engine="aten"` it runs as PyTorch's own operations.
    """
    entry, args = read_source(op_type, args)
    bound = Bound(entry.mark, args, outputs, engine)
    bound.__doc__ = help_text(entry)
    return bound


def _shape(sizes: Any, what: str) -> tuple[int, ...]:
    shape = tuple(sizes) if isinstance(sizes, Sequence) else (sizes,)
    if not all(isinstance(size, Integral) and int(size) > 0 for size in shape):
        raise OpregError(f"{what} must be a positive whole number, or a tuple of them; found {sizes!r}")
    return tuple(map(int, shape))


def _checked(placement: Mapping[str, Any]) -> Mapping[str, Any]:
    if (dtype := placement.get("dtype")) is not None and not getattr(dtype, "is_floating_point", False):
        raise OpregError(
            f"dtype must be one of torch's floating-point types, such as torch.float32; found {dtype!r:.80}"
        )
    return placement


def module(
    op_type: Any,
    /,
    channels: Sizes = 1,
    learn: str | Sequence[str] | Mapping[str, Sizes] = (),
    *,
    engine: str | None = None,
    **args: Any,
) -> Any:
    """An `nn.Module` with a parameter of shape `channels` for each per-channel input.

    `op_type` is as for `function`, or an `nn.Module`, whose parameters it shares, unless `device` or `dtype` is
    given. `learn` names arguments to learn in the same way, or maps them to their shapes. A keyword gives an
    argument's value, a parameter's first one, the `channel_axis`, or the parameters' `device` and `dtype`.
    `inplace` is accepted, and the input is left as it is.
    """
    shapes = dict.fromkeys([learn] if isinstance(learn, str) else learn, sizes := _shape(channels, "channels"))
    if isinstance(learn, Mapping):
        shapes = {name: _shape(own, f"the shape of {name}") for name, own in learn.items()}
    options = {name: args.pop(name) for name in _OF_ANY_LAYER if name in args}
    placement = {name: options.get(name) for name in ("device", "dtype")}
    if isinstance(op_type, torch.nn.Module):
        if shapes or args or sizes != (1,):
            raise OpregError(
                "an nn.Module has its own parameters and attributes, so it takes no channels, learn or arguments"
            )
        if any(x is not None for x in placement.values()):
            op_type = copy.deepcopy(op_type).to(**_checked(placement))
        return adopted_copy(op_type, checked_engine(engine))
    try:
        entry, args = read_source(op_type, args)
    except NeedsModuleError:
        if shapes or sizes != (1,):
            raise
        keywords = {k: x.default for k, x in inspect.signature(op_type).parameters.items() if x.default is not x.empty}
        return adopted_copy(Code(op_type, keywords | args), checked_engine(engine))
    if own := options.keys() & entry.schema.arguments:
        args, placement = (
            args | {name: options[name] for name in own},
            {k: x for k, x in placement.items() if k not in own},
        )
    is_code = callable(op_type) and not isinstance(op_type, Activation | Layer)
    if is_code and isinstance(learn, Mapping) and any(shapes.values()) and "order" not in args:
        args = {CHANNEL_AXIS: -1} | args  # as its code would broadcast them
    kind = Norm if entry.schema.name in NORMS and not entry.is_users else Operator
    made = kind(entry, sizes, shapes, args, engine, _checked(placement))
    if sizes != (1,) and kind is Operator and not list(made.parameters()):
        raise OpregError(
            f"{entry.schema.name} has no per-channel input; to learn an argument for each channel, name it in learn"
        )
    return made
