"""The parts of a formula that follow from arguments alone. They are worked out once, in float64, outside the kernel."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

from opreg.formula.evaluate import Computed, evaluate
from opreg.formula.nodes import (
    ATOM,
    COMPARISONS,
    CONDITIONS,
    FALSE,
    ROW_REDUCTIONS,
    TRUE,
    ZERO,
    Node,
    Text,
    as_function,
    const,
    in_the_language,
    node,
    rebuilt,
    rewrite,
    substitute,
    walk,
)
from opreg.formula.simplify import rounded

_AS_IN_PYTHON = (*CONDITIONS - {"signbit"}, "add", "sub", "mul", "neg", "abs", "select")


class Derived(float):
    """A kernel's scalar that remembers the expression of arguments that gave it."""

    source: Node


def _uniform(roots: Sequence[Node], known: Collection[Node]) -> set[Node]:
    found: set[Node] = set()
    for current in walk(roots):
        derived = current.args and current.op not in ROW_REDUCTIONS and found.issuperset(current.args)
        if derived or current in known or current.op in ("const", "truth"):
            found.add(current)
    return found


def settle_conditions(
    roots: Sequence[Node], known: Mapping[Node, float], compute: str = "float64"
) -> tuple[list[Node], list[Node]]:
    """Take the branches that arguments alone decide. Gives the conditions that this took to be true, too."""
    uniform, assumed = _uniform(roots, known), []

    def as_kernel_sees(found: Node) -> Node | None:
        is_rounded = found.op in COMPARISONS and compute == "float32"
        return (
            node(found.op, *(arg if arg is ZERO else node("stored", arg, value=compute) for arg in found.args))
            if is_rounded
            else None
        )

    def is_decided(found: Node) -> bool:
        return found in uniform and found.op in CONDITIONS

    def verdict(old: Node, new: Node) -> Node | None:
        if not is_decided(old):
            return None
        (test,) = rewrite([old], as_kernel_sees)
        assumed.append(test if (holds := evaluate([test], known)[0]) else ~test)
        return TRUE if holds else FALSE

    done = rebuilt(roots, verdict, is_decided)
    return rounded([done[root] for root in roots]), assumed


def hoist_scalars(roots: Sequence[Node], known: Mapping[Node, float]) -> tuple[list[Node], list[float]]:
    """Replace what depends on arguments alone by `scalar` leaves, and give their values."""
    uniform, values = _uniform(roots, known), list[float]()

    def scalar(old: Node, new: Node) -> Node | None:
        if old not in uniform or old.op == "const" or old.op in CONDITIONS:
            return None
        if not isinstance(value := known.get(old), int):  # Those stay exact.
            value = Derived(evaluate([old], known)[0])
            value.source = old
        values.append(value)
        return node("scalar", value=len(values) - 1)

    done = rebuilt(roots, scalar, uniform.__contains__)
    return [done[root] for root in roots], values


def on_numbers(roots: Sequence[Node], leaves: Sequence[Node], fixed: Mapping[Node, float]) -> Callable[..., Any]:
    """`evaluate` for single numbers, many times quicker."""
    scope: dict[str, Any] = {"single": ctypes.c_float}

    def named(value: Any) -> str:
        scope[name := f"c{len(scope)}"] = value
        return name

    def spell(found: Node, operands: Sequence[Text]) -> Text:
        if not found.args:
            return named(found.value), ATOM
        if found.op in _AS_IN_PYTHON:
            return in_the_language(found, operands)
        args = ", ".join(text for text, _ in operands)
        if found.op == "stored" and found.value == "float32":
            return f"single({args}).value", ATOM
        # A cache takes the two zeros for one, which only exact arithmetic may do.
        step = _remembered if isinstance(found.value, Computed) else _divided if found.op == "div" else _slowly
        return f"{named(partial(step, found))}({args})", ATOM

    roots = rounded(substitute(roots, {leaf: const(x) for leaf, x in fixed.items() if leaf not in leaves}))
    return as_function(roots, leaves, spell, scope)


def _divided(found: Node, a: float, b: float) -> float:
    return a / b if b else _slowly(found, a, b)


@lru_cache(maxsize=1024)
def _remembered(found: Node, *args: float) -> float:
    return _slowly(found, *args)


def _slowly(found: Node, *args: float) -> float:
    return evaluate([node(found.op, *map(const, args), value=found.value)], {})[0].item()
