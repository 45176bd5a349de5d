"""An operator as an `nn.Module`, whose per-channel inputs, and any arguments asked for, are learned."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import torch

from opreg.errors import OpregError
from opreg.registry import registry
from opreg.schema.model import Port
from opreg.torch.functions import AXIS_OF_ORDER, CHANNEL_AXIS, Bound, checked_name, takes_channel_axis, with_arguments

_ANY_MODULE = torch.nn.Module()


def _is_learned(port: Port) -> bool:
    return port.is_parameter and not port.variadic and (port.initial is not None or not port.optional)


class Operator(torch.nn.Module):
    """Parameters have their inputs' names, and arguments are attributes. `forward` takes the other inputs, in order."""

    _bound: Bound

    def __init__(self, op_type: str, channels: tuple[int, ...], learn: tuple[str, ...], given: dict[str, Any]) -> None:
        super().__init__()
        entry = registry.entry(checked_name(op_type)).learning(learn)
        schema = entry.schema
        self._op_type = op_type
        self._learned = [(index, port.name) for index, port in enumerate(schema.inputs) if _is_learned(port)]
        self._initial = {name: given.pop(name, schema.inputs[index].initial) for index, name in self._learned}
        for index, name in self._learned:
            if self._initial[name] is None:
                raise OpregError(f"{op_type}: its schema has no `initial` for {name}; pass one, as in {name}=1.0")
            if hasattr(self, name):
                raise OpregError(f"{op_type}: a parameter cannot be called {name!r}, which every nn.Module has")
            shape = (1,) if schema.inputs[index].scalar else channels
            self.register_parameter(name, torch.nn.Parameter(torch.empty(shape)))
        self._bind(Bound(entry.mark, given, None))
        self.reset_parameters()

    def _bind(self, bound: Bound) -> None:
        """Arguments whose names every module has, such as `training`, stay that module's."""
        schema = registry.marked(bound.meaning).schema
        values = {arg.name: arg.default for arg in schema.args} | bound.args
        if takes_channel_axis(schema):
            axis = values.setdefault(CHANNEL_AXIS, AXIS_OF_ORDER[values["order"]])
            values["order"] = "NHWC" if axis is not None and axis < 0 else "NCHW"
        values = {name: value for name, value in values.items() if not hasattr(_ANY_MODULE, name)}
        self.__dict__.update(values, _bound=bound, _arguments=tuple(values))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_arguments", ()):
            self._bind(Bound(self._bound.meaning, with_arguments(self._bound.args, {name: value}), None))
        else:
            super().__setattr__(name, value)

    def reset_parameters(self) -> None:
        for name, value in self._initial.items():
            parameter = getattr(self, name)
            try:
                with torch.no_grad():
                    parameter.copy_(torch.as_tensor(value, dtype=parameter.dtype))
            except (TypeError, ValueError, RuntimeError):
                raise OpregError(
                    f"{self._op_type}: {name} must start as a number, or as values of shape {tuple(parameter.shape)}"
                ) from None

    def forward(self, x: torch.Tensor, *others: Any, **args: Any) -> Any:
        inputs = [x, *others]
        for index, name in self._learned:
            inputs.insert(index, getattr(self, name))
        return self._bound(*inputs, **args)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._bind(self._bound)  # The first format has no attributes for the arguments.

    def extra_repr(self) -> str:
        parts = [self._op_type, *(f"{name}={value!r}" for name, value in self._bound.args.items())]
        return ", ".join(parts + [f"{name}: {list(each.shape)}" for name, each in self.named_parameters()])


def module(op_type: str, /, channels: int | Sequence[int] = 1, learn: str | Sequence[str] = (), **args: Any) -> Any:
    """An `nn.Module` with a parameter of shape `channels` for each per-channel input.

    `learn` names float arguments of a pointwise formula to learn in the same way. A keyword gives an argument's
    value, a parameter's first one, or the `channel_axis`.
    """
    sizes = tuple(channels) if isinstance(channels, Sequence) else (channels,)
    if not all(isinstance(size, Integral) and size > 0 for size in sizes):
        raise OpregError(f"channels must be a positive whole number, or a tuple of them; found {channels!r}")
    made = Operator(op_type, tuple(map(int, sizes)), (learn,) if isinstance(learn, str) else tuple(learn), args)
    if sizes != (1,) and not list(made.parameters()):
        raise OpregError(f"{op_type} has no per-channel input; to learn an argument for each channel, name it in learn")
    return made
