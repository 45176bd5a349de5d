"""Runs code on tensors without elements, and records the graph of the ATen operations that it dispatches."""

from __future__ import annotations

import logging
from collections.abc import Callable
from operator import getitem
from typing import Any

import torch
from torch import fx
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from opreg.capture.purity import THREAD, current_line, refuse, unobserved
from opreg.capture.torch_operations import AFTER_A_REDUCTION, ALONG_ROWS
from opreg.capture.torch_steps import Step, is_known, name_of, only_asks

# What fails on tensors without elements is reported by whoever traces, or is raised by the code's own run.
logging.getLogger(FakeTensorMode.__module__).addFilter(lambda record: not str(record.threadName).startswith(THREAD))
_REARRANGING = ("_unsafe_view", "clone")  # beside the views


class Recorder(TorchDispatchMode):
    """A tensor that the code has from elsewhere, such as a parameter, becomes a placeholder among `given`."""

    def __init__(self) -> None:
        super().__init__()
        self.fakes, self.graph = FakeTensorMode(allow_non_fake_inputs=True), fx.Graph()
        self.given: dict[fx.Node, Any] = {}
        self._nodes: dict[int, fx.Node | None] = {}  # by a tensor's id; None if it has no meaning
        self._bases: dict[int, Any] = {}  # of views
        self._kept: list[Any] = []  # so that no id is used again

    def input(self, like: Any) -> Any:
        with self.fakes:
            made = torch.empty_strided(like.shape, like.stride(), dtype=like.dtype, device=like.device)
            copy = made.requires_grad_(like.requires_grad).clone()  # It is no leaf, as an activation's input is none.
        made = copy if copy.stride() == made.stride() else made
        self._note(made, self.graph.placeholder("x"))
        return made

    def run(self, work: Callable[[], Any]) -> fx.Node:
        """Gives the node of its result. The graph keeps only what leads there."""
        with self.fakes, self:
            result = work()
        if not isinstance(result, torch.Tensor) or not result.is_floating_point():
            refuse(f"the result must be one tensor of floats, found {getattr(result, 'dtype', type(result).__name__)}")
        self.graph.output(root := self.node_of(result))
        for found in reversed(self.graph.nodes):
            if found.op == "call_function" and not found.users:
                self.graph.erase_node(found)
        return root

    def node_of(self, x: Any) -> fx.Node:
        if id(x) not in self._nodes:
            self.given[self._note(x, self.graph.placeholder("given"))] = x
        return self._nodes[id(x)] or refuse(
            "a formula cannot read a second result, or a view of what has changed since"
        )

    def _note(self, x: Any, found: fx.Node) -> fx.Node:
        self._kept.append(x)
        self._nodes[id(x)], found.meta["example_value"] = found, x
        return found

    def __torch_dispatch__(self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        with unobserved():
            return self.dispatch(op, args, kwargs or {})

    def dispatch(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = name_of(op)
        if only_asks(op):
            return op(*args, **kwargs)
        if name == "glu":
            with self:
                value, gate = args[0].chunk(2, args[1] if args[1:] else -1)
                return value * gate.sigmoid()
        is_outside = (name in ALONG_ROWS or not _is_traceable(op)) and self._is_of_parameters(op, (args, kwargs))
        self._check(op, args, is_outside)
        if name.startswith("lift_fresh"):
            found = self.graph.create_node("call_function", lambda: args[0].clone(), name=name)
        else:
            operands = fx.node.map_aggregate((args, kwargs), lambda x: self.node_of(x) if torch.is_tensor(x) else x)
            found = self.graph.create_node("call_function", op, *operands, name=name)
        plain, named = self.runnable(args, kwargs)
        result = op(*plain, **named)
        first, *others = result if isinstance(result, list | tuple) else [result]
        found.meta["step"] = step = Step(op, args, kwargs, first, current_line())
        found.meta["of_parameters"] = is_outside
        if op.is_view and not step.is_constant:
            self._bases |= {id(x): self._bases.get(id(args[0]), args[0]) for x in (first, *others)}
        if op._schema.is_mutable:
            self._nodes |= {view: None for view, base in self._bases.items() if base is first}
        if others and not op.is_view:
            found.target = lambda *given, **named: op(*given, **named)[0]
        self._kept += others
        self._nodes |= dict.fromkeys(map(id, others))
        if op.is_view and isinstance(result, list | tuple):
            for number, part in enumerate(result):
                self._note(part, self.graph.call_function(getitem, (found, number)))
        else:
            self._note(first, found).meta["steps"] = [step] if self._may_be_in_a_formula(found, step) else None
        return result

    def runnable(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        return args, kwargs

    def _is_of_parameters(self, op: Any, operands: Any) -> bool:
        """Whether it only reads what comes from `given` tensors, so that PyTorch can run it before the formula."""
        seen, waiting = set(), [self.node_of(x) for x in tree_leaves(operands) if torch.is_tensor(x)]
        while waiting:
            seen.add(current := waiting.pop())
            waiting += [each for each in current.all_input_nodes if each not in seen]
        sources = {each for each in seen if each.op == "placeholder"}
        return bool(sources) and sources <= self.given.keys() and op.namespace == "aten" and not op._schema.is_mutable

    def _may_be_in_a_formula(self, found: fx.Node, step: Step) -> bool:
        if is_of_parameters(found):
            return False
        if step.name in AFTER_A_REDUCTION:
            is_last = step.name == "expand" or step.args[1] in (-1, step.args[0].dim())
            return is_last and bool(found.args[0].meta.get("steps")) and _is_reduced(found)
        return is_known(step.op) and not (step.name == "clone" and step.kwargs.get("memory_format"))

    def _check(self, op: Any, args: tuple[Any, ...], is_outside: bool) -> None:
        if name_of(op) == "_local_scalar_dense":
            refuse("a formula cannot branch on a tensor's values, or take them as numbers; use torch.where")
        if torch.Tag.nondeterministic_seeded in op.tags:
            refuse(f"a formula cannot draw random numbers, as {name_of(op)} does")
        if not (is_outside or _is_traceable(op)) or torch.Tag.inplace_view in op.tags:
            refuse(f"a formula cannot express {name_of(op)}")
        if not torch.is_grad_enabled():
            refuse(f"{name_of(op)} runs without gradients; use detach()")
        if op._schema.is_mutable and (id(args[0]) in self._bases or self.node_of(args[0]).op == "placeholder"):
            refuse(f"{name_of(op)}_ writes to an input, a parameter or a view, which is a side effect")


def _is_traceable(op: Any) -> bool:
    return is_known(op) or op.is_view or name_of(op) in _REARRANGING


def is_of_parameters(found: fx.Node) -> bool:
    """Whether it is a function of parameters alone that is neither pointwise nor a view, such as their norm."""
    return bool(found.meta.get("of_parameters"))


def _is_reduced(found: fx.Node) -> bool:
    """Whether a reduction lies before it."""
    seen, waiting = set(), [found]
    while waiting:
        seen.add(current := waiting.pop())
        waiting += [each for each in current.all_input_nodes if each not in seen and each.meta.get("steps")]
    return any(each.meta["step"].name in ALONG_ROWS for each in seen)
