"""A formula as Python statements on another library's arrays."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from opreg.backends.foreign.lowering import lower
from opreg.backends.foreign.targets import Dialect
from opreg.backends.widths import number_in
from opreg.formula.nodes import Node, node, rewrite, walk

# How tightly an operator binds, and the least that each operand must do without brackets.
_RANKS = {
    **dict.fromkeys(("lt", "le", "eq", "ne"), (0, (3, 3))),
    **{"or": (1, (1, 5)), "and": (2, (2, 5)), "add": (3, (3, 4)), "sub": (3, (3, 4))},
    **{"mul": (4, (4, 5)), "div": (4, (4, 5)), "neg": (5, (6,)), "not": (5, (6,)), "pow": (6, (7, 5))},
    **dict.fromkeys(("widened", "narrowed"), (7, (7,))),
}
_UNARY, _ATOM = 5, 7
_LONGEST_LINE = 96
_NUMBERS = ("const", "wide")


def python_source(
    roots: Sequence[Node], dialect: Dialect, compute: str, leaves: Mapping[Node, str]
) -> tuple[list[str], list[str]]:
    """Assignments, and an expression for each root.

    `leaves` names variables that hold arrays of the compute type. The first has the shape of the results.
    """
    first, like = next(iter(leaves.items()))
    roots = rewrite(lower(roots, dialect, compute), partial(_with_an_array, first))
    roots = [_full(root, first) if root.op == "const" else root for root in roots]
    order = walk(roots)
    uses = Counter([*roots, *(arg for found in order for arg in found.args)])
    fresh = (each for each in map("t{}".format, itertools.count(1)) if each not in leaves.values())
    lines: list[str] = []
    texts = {leaf: (name, _ATOM) for leaf, name in leaves.items()}

    def name(found: Node) -> None:
        lines.append(f"{(variable := next(fresh))} = {texts[found][0]}")
        texts[found] = variable, _ATOM

    def text_of(found: Node) -> tuple[str, int]:
        rank, least = _RANKS.get(found.op, (_ATOM, (0, 0, 0)))
        operands = [texts[arg] for arg in found.args]
        args = [text if own >= needed else f"({text})" for (text, own), needed in zip(operands, least)]
        return dialect.names[found.op].format(*args, m=dialect.module, like=like, value=found.value), rank

    for found in order:
        if (number := number_in(found)) is not None:
            text = _number(number, compute if found.op == "const" else "float64", dialect.module)
            texts[found] = text, _UNARY if text.startswith("-") else _ATOM
        elif found not in leaves:
            for arg in sorted(found.args, key=lambda arg: -len(texts[arg][0])):
                if len(text_of(found)[0]) > _LONGEST_LINE and arg.args and not texts[arg][0].isidentifier():
                    name(arg)
            texts[found] = text_of(found)
            if uses[found] > 1:
                name(found)
    return lines, [texts[root][0] for root in roots]


def python_function(
    roots: Sequence[Node], dialect: Dialect, compute: str, leaves: Sequence[Node]
) -> Callable[..., list[Any]]:
    """That source as a function of the leaves. No text of the formula enters the code, only numbering."""
    names = {leaf: f"v{number}" for number, leaf in enumerate(leaves)}
    lines, results = python_source(roots, dialect, compute, names)
    body = "\n    ".join([f"def function({', '.join(names.values())}):", *lines, f"return [{', '.join(results)}]"])
    scope: dict[str, Any] = {}
    exec(f"{dialect.imports}\n{body}", scope)
    return scope["function"]


def _with_an_array(like: Node, current: Node) -> Node | None:
    """A plain number takes its type from an array beside it, which torch wants first."""
    match current.op, current.args:
        case "min" | "max", [a, b] if a.op in _NUMBERS:
            return node(current.op, b, a)
        case "select", [condition, a, b] if a.op in _NUMBERS and b.op in _NUMBERS:
            return node("select", condition, _full(a, like), b)
        case op, [a] if a.op == "const":  # What folding leaves: a row's reduction, or a rounding.
            return node(op, _full(a, like), value=current.value)
    return None


def _full(number: Node, like: Node) -> Node:
    return node("full", number, like if number.op == "const" else node("widened", like))


def _number(value: float, compute: str, module: str) -> str:
    """The shortest text that gives the number in the compute type."""
    with np.errstate(over="ignore"):
        held = np.dtype(compute).type(value)
    # The largest float32's shortest text lies above it, and torch refuses that.
    rounded = float(held) if abs(held) == np.finfo(compute).max else float(str(held))
    return repr(rounded).replace("inf", f"{module}.inf").replace("nan", f"{module}.nan")
