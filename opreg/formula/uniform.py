"""The parts of a formula that follow from arguments alone. They are worked out once, in float64, outside the kernel."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

from opreg.formula.evaluate import Computed, evaluate
from opreg.formula.nodes import (
    CONDITIONS,
    FALSE,
    ROW_REDUCTIONS,
    TRUE,
    ZERO,
    Node,
    const,
    node,
    rewrite,
    substitute,
    walk,
)
from opreg.formula.simplify import rounded

_PYTHON = {
    **{op: f"{{}} {sign} {{}}" for op, sign in zip(("add", "sub", "mul", "lt", "le"), ("+", "-", "*", "<", "<="))},
    **{"eq": "{} == {}", "ne": "{} != {}", "and": "{} and {}", "or": "{} or {}", "not": "not {}", "neg": "-{}"},
    **{"abs": "abs({})", "select": "{1} if {0} else {2}", "div": "{0} / {1} if {1} else {slowly}"},
}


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
        is_rounded = found.op in ("lt", "le", "eq", "ne") and compute == "float32"
        return (
            node(found.op, *(arg if arg is ZERO else node("stored", arg, value=compute) for arg in found.args))
            if is_rounded
            else None
        )

    done: dict[Node, Node] = {}
    for old in walk(roots, lambda found: found in uniform and found.op in CONDITIONS):
        if old in uniform and old.op in CONDITIONS:
            (test,) = rewrite([old], as_kernel_sees)
            done[old] = TRUE if evaluate([test], known)[0] else FALSE
            assumed.append(test if done[old] is TRUE else ~test)
        else:
            done[old] = node(old.op, *(done[arg] for arg in old.args), value=old.value)
    return rounded([done[root] for root in roots]), assumed


def hoist_scalars(roots: Sequence[Node], known: Mapping[Node, float]) -> tuple[list[Node], list[float]]:
    """Replace what depends on arguments alone by `scalar` leaves, and give their values."""
    uniform = _uniform(roots, known)
    values: list[float] = []
    done: dict[Node, Node] = {}
    for old in walk(roots, uniform.__contains__):
        if old in uniform and old.op != "const" and old.op not in CONDITIONS:
            done[old], value = node("scalar", value=len(values)), known.get(old)
            if not isinstance(value, int):  # Those stay exact.
                value = Derived(evaluate([old], known)[0])
                value.source = old
            values.append(value)
        else:
            done[old] = old if old in uniform else node(old.op, *(done[arg] for arg in old.args), value=old.value)
    return [done[root] for root in roots], values


def on_numbers(roots: Sequence[Node], leaves: Sequence[Node], fixed: Mapping[Node, float]) -> Callable[..., Any]:
    """`evaluate` for single numbers, many times quicker. No text of the formula enters the code, only numbering."""
    roots = rounded(substitute(roots, {leaf: const(x) for leaf, x in fixed.items() if leaf not in leaves}))
    nodes = walk([*leaves, *roots])
    names = {found: f"v{number}" for number, found in enumerate(nodes)}
    scope: dict[str, Any] = {"single": ctypes.c_float, "nodes": nodes, "slowly": _slowly, "remembered": _remembered}
    lines = [f"def function({', '.join(names[leaf] for leaf in leaves)}):"]
    for number, found in enumerate(nodes[len(leaves) :], len(leaves)):
        args = [names[arg] for arg in found.args]
        # A cache takes the two zeros for one, which only exact arithmetic may do.
        call = "remembered" if isinstance(found.value, Computed) else "slowly"
        slowly = f"{call}(nodes[{number}], {', '.join(args)})"
        if not args:
            scope[names[found]] = found.value
        elif found.op == "stored" and found.value == "float32":
            lines.append(f"v{number} = single({args[0]}).value")
        else:
            lines.append(f"v{number} = {_PYTHON.get(found.op, '{slowly}').format(*args, slowly=slowly)}")
    exec("\n    ".join([*lines, f"return [{', '.join(names[root] for root in roots)}]"]), scope)
    return scope["function"]


@lru_cache(maxsize=1024)
def _remembered(found: Node, *args: float) -> float:
    return _slowly(found, *args)


def _slowly(found: Node, *args: float) -> float:
    return evaluate([node(found.op, *map(const, args), value=found.value)], {})[0].item()
