"""A region of a graph as one call of a formula, and whether that gains."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import torch

from opreg.capture.torch_regions import Region, has_shape, is_same, numbered, value_of
from opreg.formula.derivative import pull_back
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import ONE, uses_rows, walk
from opreg.formula.shorthands import written
from opreg.torch.calls import make_call
from opreg.torch.library import run_text
from opreg.torch.sources import entry_of_formula

# Alone, these take PyTorch longer than a kernel of ours does, and they save their input as ours would.
_COSTLY = ("silu", "gelu", "mish", "elu", "celu", "softplus", "log_sigmoid_forward")
_FEWEST_CHEAP_STEPS = 4  # Arithmetic of several tensors runs in float64, which costs about three passes.
_SAVING_NOTHING = ("add", "sub", "rsub", "neg", "_to_copy", "clone", "mean", "sum", "where", "masked_fill")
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
        return is_long and self._bytes_saved() <= self._bytes_saved_by_torch()

    def _bytes_saved(self) -> int:
        """For each element of the result, for the backward pass."""
        wanted = [self._names[leaf] for leaf in self.leaves if value_of(leaf).requires_grad]
        read = set(walk(pull_back([self._value], [ONE], wanted)))
        return self._bytes([value_of(leaf) for leaf in self.leaves if self._names[leaf] in read])

    def _bytes_saved_by_torch(self) -> int:
        """The result does not count, since whatever reads it next is likely to save it."""
        saved = []
        for step in self._region.full_steps:
            is_scaling = step.name in ("mul", "div") and len(step.tensors) == 1
            if step.name not in _SAVING_NOTHING and not is_scaling and step.result.is_floating_point():
                saved += [step.result] if step.name in _SAVING_THE_RESULT else step.tensors
        return self._bytes([x for x in saved if x is not self._region.result])

    def _bytes(self, tensors: list[Any]) -> int:
        return sum({id(x): x.element_size() for x in tensors if has_shape(x, self._region.result.shape)}.values())

    def function(self, engine: str | None = None) -> Callable[..., torch.Tensor]:
        """Of the leaves' tensors. Its result has the type and the layout that PyTorch's would."""
        region, tensors = self._region, list(map(value_of, self.leaves))
        dtype, order = region.result.dtype, region.result.dim_order()
        # The data give the result its type. Any other tensor keeps its own, as a parameter.
        alike = [number for number, x in enumerate(tensors) if x.dtype == dtype]
        data = [number for number in alike if region.is_full(tensors[number])] or alike[:1] or [0]
        ports = {
            self._names[leaf].value: {"per_channel": number not in data} for number, leaf in enumerate(self.leaves)
        }
        args = self._translator.arguments
        facts = {
            "inputs": ports,
            "args": dict.fromkeys(args, 1.0),
            "shape": "broadcast",
            "formula": written([self._value]),
        }
        text = make_call(entry_of_formula(facts), args, len(ports)).text
        back = None if order == tuple(sorted(order)) else sorted(range(len(order)), key=order.__getitem__)

        def fused(*inputs: torch.Tensor) -> torch.Tensor:
            (y,) = run_text(text, inputs if alike else (inputs[0].to(dtype), *inputs[1:]), engine)
            return y.contiguous() if back is None else y.permute(order).contiguous().permute(back)

        return fused
