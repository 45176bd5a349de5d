"""A formula as Python statements on another library's arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opreg.backends.foreign.lowering import lower
from opreg.backends.foreign.targets import Dialect
from opreg.backends.widths import number_in
from opreg.formula.nodes import ATOM, LONGEST_LINE, Node, Text, as_function, bracketed, node, printed, rewrite

# How tightly an operator binds, and the least that each operand must do without brackets.
_RANKS = {
    **dict.fromkeys(("lt", "le", "eq", "ne"), (0, (3, 3))),
    **{"or": (1, (1, 5)), "and": (2, (2, 5)), "add": (3, (3, 4)), "sub": (3, (3, 4))},
    **{"mul": (4, (4, 5)), "div": (4, (4, 5)), "neg": (5, (6,)), "not": (5, (6,)), "pow": (6, (7, 5))},
    **dict.fromkeys(("widened", "narrowed"), (7, (7,))),
}
_NUMBERS = ("const", "wide")


def python_source(
    roots: Sequence[Node], dialect: Dialect, compute: str, leaves: Sequence[Node]
) -> tuple[list[str], list[str]]:
    """Assignments, and an expression for each root. The leaves are arrays of the compute type and of one shape."""
    roots = rewrite(_on_arrays(roots, dialect, compute, leaves[0]), _with_plain_signs)
    return printed(roots, partial(_spelt, dialect, compute, leaves[0].value), 0, LONGEST_LINE)


def python_function(
    roots: Sequence[Node], dialect: Dialect, compute: str, leaves: Sequence[Node]
) -> Callable[..., list[Any]]:
    """Of arrays of the compute type. The first has the shape of the results."""
    exec(dialect.imports, scope := dict[str, Any]())
    roots = _on_arrays(roots, dialect, compute, leaves[0])
    return as_function(roots, leaves, partial(_spelt, dialect, compute, "v0"), scope)


def _on_arrays(roots: Sequence[Node], dialect: Dialect, compute: str, like: Node) -> list[Node]:
    roots = rewrite(lower(roots, dialect, compute), partial(_with_an_array, like))
    return [_full(root, like) if root.op == "const" else root for root in roots]


def _spelt(dialect: Dialect, compute: str, like: str, found: Node, operands: Sequence[Text]) -> Text:
    if found.op == "var":
        return found.value, ATOM
    if (number := number_in(found)) is not None:
        text = _number(number, kind := compute if found.op == "const" else "float64", dialect.module)
        if "fine_number" in dialect.names and kind != "int64" and _is_fine(number):
            return dialect.names["fine_number"].format(text, like=like, kind=kind), ATOM
        return text, _RANKS["neg"][0] if text.startswith("-") else ATOM
    rank, least = _RANKS.get(found.op, (ATOM, (0, 0, 0)))
    args = bracketed(operands, least)
    return dialect.names[found.op].format(*args, m=dialect.module, like=like, value=found.value), rank


@np.errstate(over="ignore")
def _is_fine(number: float) -> bool:
    """Whether a tool may spoil it. One that float16 holds survives any rounding, and is not mistaken for 0 or 1."""
    return float(np.float16(number)) != number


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


def _with_plain_signs(current: Node) -> Node | None:
    """It changes no bit."""
    match current.op, current.args:
        case "mul", [a, b] if number_in(a) == -1:
            return -b
        case "add", [a, b] if b.op == "neg":
            return a - b.args[0]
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
