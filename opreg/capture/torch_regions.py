"""The part of one of PyTorch's graphs that a single formula computes, from its root back to the tensors that it reads.

A node's `meta` has its `example_value`, and the `steps` that it dispatches if a formula may express those.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from opreg.capture.torch_operations import ALONG_ROWS
from opreg.capture.torch_steps import Meaning, Step, Translator, is_same
from opreg.formula.nodes import Node, var
from opreg.formula.shorthands import as_number


def value_of(found: fx.Node) -> Any:
    return found.meta.get("example_value")


def steps_of(found: fx.Node) -> Sequence[Step] | None:
    return found.meta.get("steps")


def has_shape(x: Any, shape: Sequence[Any]) -> bool:
    return x.dim() == len(shape) and all(map(is_same, x.shape, shape))


def is_constant(found: fx.Node) -> bool:
    steps = steps_of(found)
    return bool(steps and steps[0].is_constant and all(not step.tensors for step in steps))


class Region(NamedTuple):
    """`nodes` are in the graph's order, so the root is the last."""

    nodes: list[fx.Node]
    leaves: list[fx.Node]

    @property
    def result(self) -> Any:
        return value_of(self.nodes[-1])

    def is_full(self, x: Any) -> bool:
        return has_shape(x, self.result.shape)

    @property
    def full_steps(self) -> list[Step]:
        """Those that make a pass over tensors of the result's size."""
        steps = [step for found in self.nodes for step in steps_of(found) or () if not step.op.is_view]
        return [step for step in steps if any(map(self.is_full, (step.result, *step.tensors)))]

    @property
    def data_type(self) -> Any:
        """The result's, unless the code computes in float64 or reads nothing of that type."""
        dtype, read = self.result.dtype, [x.dtype for x in map(value_of, self.leaves) if x.is_floating_point()]
        if any(x.dtype == torch.float64 for step in self.full_steps for x in (step.result, *step.tensors) if x.dim()):
            return torch.float64
        return dtype if dtype in read or not read else torch.promote_types(dtype, torch.float32)

    def translator(self, varying: Collection[int] = (), defaults: Mapping[str, float] = {}) -> Translator:
        length = self.result.shape[-1] if self.result.dim() else None
        return Translator(self.data_type, self._goes_back, length, varying, defaults)

    def _goes_back(self, cast: Step) -> bool:
        """Code that also reads the number before it was rounded wants to see that rounding."""
        steps = [step for found in self.nodes for step in steps_of(found) or ()]
        types = {x.dtype for x in map(value_of, self.leaves) if self.is_full(x)}
        is_lone_reader = sum(any(x is cast.tensors[0] for x in step.tensors) for step in steps) == 1
        return is_lone_reader and (cast.result.dtype == torch.float32 or types == {cast.result.dtype})

    def meaning(self, translator: Translator, leaves: Mapping[fx.Node, Node]) -> Node:
        found = meanings(self.nodes, translator, leaves)[self.nodes[-1]]
        if found.lacks_last_axis:
            raise next(step for step in self.full_steps if step.name in ALONG_ROWS).unfit(" without keepdim=True")
        return as_number(found.value)


def meanings(
    nodes: Sequence[fx.Node], translator: Translator, leaves: Mapping[fx.Node, Node]
) -> dict[fx.Node, Meaning]:
    found = {leaf: Meaning(value) for leaf, value in leaves.items()}
    for current in nodes:
        known = {id(value_of(x)): found[x] for x in current.all_input_nodes if x in found}
        for step in steps_of(current) or ():
            known[id(step.result)] = translator.translate(step, lambda x, known=known: known[id(x)])  # type: ignore[misc]
        found[current] = known[id(current.meta.get("result", value_of(current)))]
    return found


def _operands(found: fx.Node) -> list[fx.Node]:
    """The tensors whose elements it reads."""
    read = {id(x) for step in steps_of(found) or () for x in (*step.tensors, *step.args[1:] * step.is_constant)}
    return [x for x in found.all_input_nodes if id(value_of(x)) in read or value_of(x) is found.meta.get("result")]


def grown(root: fx.Node, may_join: Callable[[fx.Node], bool], is_whole: bool = False) -> Region:
    """What is smaller than the result, such as a function of a parameter, is cheaper outside, unless `is_whole`."""
    shape, inside, waiting = value_of(root).shape, {root}, set(_operands(root))
    leaves, current = list[fx.Node](), root
    while waiting:
        current = current.prev
        if current not in waiting:
            continue
        waiting.remove(current)
        x = value_of(current)
        is_private = is_whole or all(user in inside or is_constant(user) for user in current.users)
        is_wanted = is_whole or has_shape(x, shape) or not x.is_floating_point() or _comes_from_rows(current, shape)
        if is_constant(current) or (steps_of(current) is not None and is_private and is_wanted and may_join(current)):
            inside.add(current)
            waiting.update(_operands(current))
        else:
            leaves.append(current)
    return Region(sorted(inside), leaves[::-1])


def _comes_from_rows(found: fx.Node, shape: Sequence[Any]) -> bool:
    seen, waiting = set(), [found]
    while waiting:
        if (current := waiting.pop()) not in seen and steps_of(current) is not None:
            seen.add(current)
            if any(has_shape(value_of(x), shape) for x in _operands(current)):
                return True
            waiting += _operands(current)
    return False


def numbered(leaves: Sequence[fx.Node]) -> dict[fx.Node, Node]:
    return {leaf: var(f"X{number}") for number, leaf in enumerate(leaves)}


def is_plain_tensor(x: Any) -> bool:
    return (
        isinstance(x, torch.Tensor)
        and x.layout == torch.strided
        and not x.is_nested
        and not hasattr(x, "__tensor_flatten__")
    )
