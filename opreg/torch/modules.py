"""An operator as an `nn.Module`, whose per-channel inputs, and any arguments asked for, are learned."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch

from opreg.errors import OpregError
from opreg.registry import Entry, registry
from opreg.schema.model import Port
from opreg.torch.functions import AXIS_OF_ORDER, CHANNEL_AXIS, Bound, takes_channel_axis, with_arguments

_ANY_MODULE = torch.nn.Module()
_FLOAT32_EPS = torch.finfo(torch.float32).eps
NORMS = {"RMSNorm": {"gamma": 1.0}, "LayerNorm": {"gamma": 1.0, "beta": 0.0}}  # the parameters that PyTorch's have


def _is_learned(port: Port) -> bool:
    return port.is_parameter and not port.variadic and (port.initial is not None or not port.optional)


class Operator(torch.nn.Module):
    """Parameters have their inputs' names, and arguments are attributes. `forward` takes the other inputs, in order."""

    def __init__(
        self,
        entry: Entry,
        channels: tuple[int, ...],
        shapes: Mapping[str, tuple[int, ...]],
        given: dict[str, Any],
        engine: str | None,
        placement: Mapping[str, Any],
    ) -> None:
        """`shapes` has the arguments to learn, and any parameter whose shape is not `channels`."""
        super().__init__()
        self._op_type, inputs = entry.schema.name, [port.name for port in entry.schema.inputs]
        entry, op_type = entry.learning([name for name in shapes if name not in inputs]), self._op_type
        schema = entry.schema
        self._learned = [
            (index, port.name)
            for index, port in enumerate(schema.inputs)
            if _is_learned(port) or (index and (port.name in shapes or (op_type in NORMS and port.name in given)))
        ]
        self._initial = {name: given.pop(name, schema.inputs[index].initial) for index, name in self._learned}
        for index, name in self._learned:
            if self._initial[name] is None:
                raise OpregError(f"{op_type}: its schema has no `initial` for {name}; pass one, as in {name}=1.0")
            if hasattr(self, name):
                raise OpregError(f"{op_type}: a parameter cannot be called {name!r}, which every nn.Module has")
            shape = shapes.get(name, (1,) if schema.inputs[index].scalar else channels)
            self.register_parameter(name, torch.nn.Parameter(torch.empty(shape, **placement)))
        self._bind(Bound(entry.mark, given, None, engine))
        self.reset_parameters()

    def _bind(self, bound: Bound) -> None:
        """Arguments whose names every module has, such as `training`, stay that module's."""
        schema = registry.marked(bound.meaning).schema
        values = {arg.name: arg.default for arg in schema.args} | bound.args
        if takes_channel_axis(schema):
            axis = values.setdefault(CHANNEL_AXIS, AXIS_OF_ORDER[values["order"]])
            values["order"] = "NHWC" if axis is not None and axis < 0 else "NCHW"
        values = {name: value for name, value in values.items() if not hasattr(_ANY_MODULE, name)}
        self.__dict__.update(values, _arguments=tuple(values))
        self._bound = bound

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_arguments", ()):
            self._bind(
                Bound(self._bound.meaning, with_arguments(self._bound.args, {name: value}), None, self._bound.engine)
            )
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

    def __prepare_scriptable__(self) -> None:
        self._bound.__prepare_scriptable__()

    def extra_repr(self) -> str:
        parts = [self._op_type, *(f"{name}={value!r}" for name, value in self._bound.args.items())]
        return ", ".join(parts + [f"{name}: {list(each.shape)}" for name, each in self.named_parameters()])


class Norm(Operator):
    """LayerNorm or RMSNorm, with the parameters and the `eps` of PyTorch's."""

    _eps_follows_type = False  # as that of PyTorch's RMSNorm does, unless it is given

    def __init__(
        self,
        entry: Entry,
        channels: tuple[int, ...],
        shapes: Mapping[str, tuple[int, ...]],
        given: dict[str, Any],
        *options: Any,
    ) -> None:
        op_type = entry.schema.name
        if op_type == "LayerNorm":
            given = {"epsilon" if name == "eps" else name: value for name, value in given.items()}
        if shapes or channels != (1,):
            axis = -len(next(iter(shapes.values()), channels))
            if op_type == "RMSNorm" and given.get("eps") is None:
                given, self._eps_follows_type = given | {"eps": _FLOAT32_EPS}, True
            parameters = NORMS[op_type] if given.get("elementwise_affine") in (None, True) else {}
            given = {"axis": axis} | dict.fromkeys(shapes, 0.0) | parameters | given
        super().__init__(entry, channels, shapes, given, *options)

    def __getattr__(self, name: str) -> Any:
        return self.epsilon if name == "eps" else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "eps" and self._op_type == "LayerNorm":
            name = "epsilon"
        elif name == "eps":
            self._eps_follows_type, value = value is None, _FLOAT32_EPS if value is None else value
        super().__setattr__(name, value)

    def forward(self, x: torch.Tensor, *others: Any, **args: Any) -> Any:
        if self._eps_follows_type and getattr(x, "dtype", None) is torch.float64:
            args.setdefault("eps", torch.finfo(torch.float64).eps)
        return super().forward(x, *others, **args)


class Code(torch.nn.Module):
    """A function, with its keywords as attributes."""

    def __init__(self, function: Callable[..., Any], keywords: Mapping[str, Any]) -> None:
        super().__init__()
        self.function, self.keywords = function, tuple(keywords)
        self.__dict__.update(keywords)

    def reset_parameters(self) -> None:
        """It has none."""

    def forward(self, *inputs: Any, **changed: Any) -> Any:
        return self.function(*inputs, **{name: getattr(self, name) for name in self.keywords} | changed)
