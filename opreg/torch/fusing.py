"""A region of a graph as one call of a formula, and whether that gains."""

from __future__ import annotations

from collections.abc import Callable, Collection
from operator import methodcaller
from typing import Any

import torch
from torch import fx

from opreg.capture.kinks import chain_rule
from opreg.capture.torch_regions import Region, has_shape, is_same, numbered, steps_of, value_of
from opreg.formula.derivative import pull_back
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import CONDITIONS, ONE, uses_rows, walk
from opreg.formula.shorthands import written
from opreg.torch.calls import make_call
from opreg.torch.library import run_text
from opreg.torch.sources import entry_of_formula

# Alone, these take PyTorch longer than a kernel of ours does, and they save their input as ours would.
_COSTLY = ("silu", "gelu", "mish", "elu", "celu", "softplus", "log_sigmoid_forward")
_FEWEST_CHEAP_STEPS = 4  # Arithmetic of several tensors runs in float64, which costs about three passes.
_SAVING_OPERANDS = (
    *(*_COSTLY, "pow", "abs", "sin", "cos", "log", "log1p", "erf", "erfc", "atan", "maximum", "minimum", "leaky_relu"),
    *("clamp", "clamp_min", "clamp_max", "hardtanh", "hardswish", "hardsigmoid", "_prelu_kernel", "var", "std"),
    *("linalg_vector_norm", "amax", "native_layer_norm", "_fused_rms_norm", "sinh", "cosh", "asinh", "atanh"),
)
_SAVING_THE_RESULT = ("exp", "expm1", "tanh", "sigmoid", "relu", "sqrt", "rsqrt", "reciprocal", "tan", "exp2")


class Fusion:
    """The code's plain numbers at the positions in `varying` are passed at run time."""

    def __init__(self, region: Region, varying: Collection[int] = ()) -> None:
        self._region, self._translator = region, region.translator(varying)
        self._names = numbered(region.leaves)
        self._value = region.meaning(self._translator, self._names)
        used = set(walk([self._value]))
        self.leaves = [leaf for leaf, name in self._names.items() if name in used]
        self.numbers = self._translator.numbers

    @property
    def is_possible(self) -> bool:
        """Whether the tensors that it reads are floats that span its result."""
        tensors, y = list(map(value_of, self.leaves)), self._region.result
        spans = all(
            any(x.dim() >= -axis and is_same(x.shape[axis], y.shape[axis]) for x in tensors)
            for axis in range(-y.dim(), 0)
        )
        return bool(tensors) and spans and all(x.is_floating_point() and x.device == y.device for x in (*tensors, y))

    @property
    def gains(self) -> bool:
        region, nodes = self._region, walk([self._value])
        steps = [step for step in region.full_steps if not step.is_constant]
        full = [leaf for leaf in self.leaves if region.is_full(value_of(leaf))]
        is_rich = len(full) == 1 or uses_rows(nodes) or any(each.op in FUNCTIONS for each in nodes)
        is_long = len(steps) >= (2 if is_rich else _FEWEST_CHEAP_STEPS) or any(step.name in _COSTLY for step in steps)
        return is_long and self._bytes(list(map(value_of, self._saved()))) <= self._bytes(self._saved_by_torch())

    def _saved(self) -> list[fx.Node]:
        """The leaves that its backward pass reads."""
        wanted = [self._names[leaf] for leaf in self.leaves if value_of(leaf).requires_grad]
        read = set(walk(pull_back([self._value], [ONE], wanted)))
        return [leaf for leaf in self.leaves if self._names[leaf] in read]

    def _saved_by_torch(self) -> list[Any]:
        """The result does not count, since whatever reads it next is likely to save it."""
        saved, moving = [], {id(x) for x in map(value_of, self._region.leaves) if x.requires_grad}
        for step in (step for found in self._region.nodes for step in steps_of(found) or ()):
            operands = step.tensors
            if step.name == "detach" or not step.result.is_floating_point() or moving.isdisjoint(map(id, operands)):
                continue
            moving.add(id(step.result))
            if step.name in ("mul", "div") and len(operands) == 2:  # A factor is saved for the other's gradient.
                saved += [x for x, other in zip(operands, operands[::-1]) if id(other) in moving]
                saved += operands[1:] * (step.name == "div")
            else:
                saved += (
                    [step.result] if step.name in _SAVING_THE_RESULT else operands * (step.name in _SAVING_OPERANDS)
                )
        return [x for x in saved if x is not self._region.result]

    def _bytes(self, tensors: list[Any]) -> int:
        """For each element of the result."""
        return sum({id(x): x.element_size() for x in tensors if has_shape(x, self._region.result.shape)}.values())

    def function(self, engine: str | None = None) -> Callable[..., torch.Tensor]:
        """Of the leaves' tensors. Its result has the type and the layout that PyTorch's would."""
        region, tensors = self._region, list(map(value_of, self.leaves))
        dtype, result_type, order = region.data_type, region.result.dtype, region.result.dim_order()
        # The data give the kernel its type. Any other tensor keeps its own, as a parameter.
        alike = [number for number, x in enumerate(tensors) if x.dtype == dtype]
        data = [number for number in alike if region.is_full(tensors[number])] or alike[:1] or [0]
        text, steps = self._call_text(data), self._preparations()
        steps += [] if alike else [(0, methodcaller("to", dtype))]
        back = None if order == tuple(sorted(order)) else sorted(range(len(order)), key=order.__getitem__)

        def fused(*given: torch.Tensor) -> torch.Tensor:
            inputs = list(given)
            for number, prepare in steps:
                inputs[number] = prepare(inputs[number])
            (y,) = run_text(text, inputs, engine)
            y = y if dtype == result_type else y.to(result_type)
            return y.contiguous() if back is None else y.permute(order).contiguous().permute(back)

        return fused

    def _call_text(self, data: Collection[int]) -> str:
        names, args = [self._names[leaf].value for leaf in self.leaves], self._translator.arguments
        ports = {name: {"per_channel": number not in data} for number, name in enumerate(names)}
        facts = {"inputs": ports, "args": dict.fromkeys(args, 1.0), "formula": written([self._value])}
        facts |= {"gradient": gradients} if (gradients := chain_rule(self._value, names, "Y")) else {}
        return make_call(entry_of_formula(facts | {"shape": "broadcast"}), args, len(ports)).text

    def _preparations(self) -> list[tuple[int, Callable[[Any], Any]]]:
        """Autograd sees each leaf as it would in the code: one that is only compared gets no gradient, not zeros; and
        one that PyTorch would not save may be changed in place before the backward pass.
        """
        moving = walk([self._value], lambda found: found.op in CONDITIONS or found.op == "stop_gradient")
        theirs, ours, found = self._saved_by_torch(), self._saved(), list[tuple[int, Any]]()
        for number, leaf in enumerate(self.leaves):
            if self._names[leaf] not in moving:
                found.append((number, torch.Tensor.detach))
            if leaf in ours and not any(value_of(leaf) is x for x in theirs):
                found.append((number, _copied_for_backward))
        return found


def _copied_for_backward(x: torch.Tensor) -> torch.Tensor:
    return x.clone() if torch.is_grad_enabled() else x
