"""A function of PyTorch's operations as a node, with its arguments still names."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import fx
from torch.overrides import TorchFunctionMode

from opreg.capture.numpy_code import Decide
from opreg.capture.purity import UnfitError, refuse, unobserved
from opreg.capture.torch_recording import Recorder, is_of_parameters
from opreg.capture.torch_regions import grown, steps_of, value_of
from opreg.capture.torch_steps import name_of
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import Node, var, variables
from opreg.formula.shorthands import as_condition

# Any shapes will do that differ throughout, can be halved, and have no axis of one element.
_SHAPES = (2, 6, 12), (4, 8, 10, 14)
_NUDGE = 2.0**-18  # It makes a float32 that nobody has typed.
_AS_NUMBERS = ("__float__", "__int__", "__index__", "__complex__", "item")


class NeedsModuleError(UnfitError):
    """No operator's formula is the same, but a module can trace it for each kind of input."""


class _WithArguments(Recorder):
    """Arguments are tensors of no axes. Where ATen wants a plain number, it gets one that stands for such a tensor."""

    def __init__(self, defaults: Mapping[str, float]) -> None:
        super().__init__()
        self.defaults, self.leaves = defaults, dict[fx.Node, Node]()
        self.unused: set[float] = set()
        self._tensors: dict[float, Any] = {}

    def named(self, name: str, like: Any) -> Any:
        made = self.input(like)
        self.leaves[self.node_of(made)] = var(name)
        return made

    def meaning(self, root: fx.Node) -> Node:
        if root in self.leaves:
            return self.leaves[root]
        region = grown(root, lambda found: True, is_whole=True) if steps_of(root) else None
        for found in (each for each in (region.leaves if region else [root]) if each not in self.leaves):
            if found in self.given or is_of_parameters(found):
                raise NeedsModuleError("a formula cannot hold a tensor; make it an input or an argument")
            step = found.meta.get("step") or found.args[0].meta["step"]
            raise NeedsModuleError(str(step.unfit("; make the parts inputs of their own")))
        assert region is not None
        return region.meaning(region.translator((), self.defaults), self.leaves)

    def of_arguments(self, x: Any) -> Node:
        found = self.meaning(self.node_of(x))
        if not variables([found]) <= self.defaults.keys():
            refuse("a formula cannot branch on a tensor's values, or take them as numbers; use torch.where")
        return found

    def dispatch(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if name_of(op) != "_local_scalar_dense":
            self._plain = args, kwargs
            args, kwargs = fx.node.map_aggregate((args, kwargs), self._tensor_for)
            return super().dispatch(op, args, dict(kwargs))
        value = float(evaluate([self.of_arguments(args[0])], {var(k): x for k, x in self.defaults.items()})[0])
        if args[0].dtype == torch.bool:  # One of torch's own functions checks an argument.
            return bool(value)
        stand_in = float(np.float32((value or _NUDGE) * (1 + _NUDGE * (len(self._tensors) + 1))))
        self._tensors[stand_in] = args[0]
        self.unused.add(stand_in)
        return stand_in

    def runnable(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        return self._plain

    def _tensor_for(self, value: Any) -> Any:
        if type(value) is not float:
            return value
        self.unused.discard(value)
        return self._tensors.get(value, value)


class _Branches(TorchFunctionMode):
    def __init__(self, recorder: _WithArguments, decide: Decide) -> None:
        super().__init__()
        self._recorder, self._decide = recorder, decide

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if name in _AS_NUMBERS:
            refuse("the value of an input or an argument is not known beforehand; use torch's functions on it")
        if name != "__bool__":
            return function(*args, **kwargs or {})
        with unobserved():
            return self._decide(as_condition(self._recorder.of_arguments(args[0])))


def traced(
    call: Callable[..., Any], inputs: Sequence[str], defaults: Mapping[str, float], decide: Decide, sample: int = 0
) -> Node:
    """`call` takes the inputs by position and the arguments by name. `sample` picks their shape."""
    recorder, shape = _WithArguments(defaults), _SHAPES[sample]
    tensors = [recorder.named(name, torch.empty(shape, dtype=torch.float32)) for name in inputs]
    arguments = {name: recorder.named(name, torch.empty((), dtype=torch.float64)) for name in defaults}

    def work() -> Any:
        with _Branches(recorder, decide):
            return call(*tensors, **arguments)

    value = recorder.meaning(root := recorder.run(work))
    if value_of(root).shape != shape:
        refuse(f"the result must have its inputs' shape, found {tuple(value_of(root).shape)} for {tuple(shape)}")
    if recorder.unused:
        refuse("one of torch's functions computes with an argument as a plain number; write that function out")
    return value
