"""Functions of the language that have no node of their own, and are written in terms of others."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import CONDITIONS, EULER, ONE, ZERO, Node, node, printed, rebuilt, select


def as_number(found: Node) -> Node:
    return select(found, 1, 0) if found.op in CONDITIONS else found


def as_condition(found: Node) -> Node:
    if found.op == "select" and found.args[1:] == (ONE, ZERO):
        return found.args[0]
    return found if found.op in CONDITIONS else node("ne", found, 0)


def tests_for_a_fault(test: Node) -> bool:
    """Whether it asks if something computed is NaN or infinite."""
    sides = [each.args[0] if each.op == "abs" else each for each in test.args]
    is_special = len({*test.args}) == 1 or any(each.op == "const" and math.isinf(each.value) for each in sides)
    return test.op in ("eq", "ne", "lt", "le") and is_special and any(each.args for each in sides)


def power(base: Node, exponent: Node) -> Node:
    return node("exp", exponent) if base is EULER else base**exponent


def _sign(x: Node) -> Node:
    return select(x > 0, 1, select(x < 0, -1, select(node("eq", x, 0), 0, x)))


def _clip(x: Node, low: Node, high: Node) -> Node:
    return node("min", node("max", x, low), high)


def _mean(x: Node) -> Node:
    return node("row_sum", x) / node("row_sum", ONE)


def _amax(x: Node) -> Node:
    """`row_max` has no slope. The term added to it is 0, and shares the slope among the largest elements."""
    top = node("row_max", x)
    is_top = node("eq", x, top)
    moved = select(is_top & (abs(x) < math.inf), x - node("stop_gradient", x), 0)
    return top + node("row_sum", moved) / node("row_sum", select(is_top, 1, 0))


def reduction_of(found: Node) -> tuple[str, Node] | None:
    """The `mean`, `sum` or `amax` that a node stands for, and its operand."""
    if found.op == "row_sum":
        return "sum", found.args[0]
    if found.op in ("div", "add") and found.args[0].op in ("row_sum", "row_max"):
        name, (operand,) = "mean" if found.op == "div" else "amax", found.args[0].args
        return (name, operand) if ALONG_LAST_AXIS[name][1](operand) is found else None
    return None


def written(values: Sequence[Node], names: Sequence[str] = (), names_means: bool = True) -> str:
    """As text that reads back the same. With `names`, each value is assigned to one."""

    def by_name(old: Node, new: Node) -> Node | None:
        name, _ = reduction_of(old) or ("", old)
        if old.op == "row_max" and names_means:  # as a gradient has it
            return node("amax", *new.args)
        return (
            node(name, *(new if name == "sum" else new.args[0]).args)
            if name and (names_means or name != "mean")
            else None
        )

    lines, results = printed(list(map(rebuilt(values, by_name).__getitem__, values)))
    return "\n".join([*lines, *([f"{name} = {text}" for name, text in zip(names, results)] or results)])


# For each name, how many operands it takes and what it makes of them.
Spelling = tuple[int, Callable[..., Node]]

SPELLINGS: dict[str, Spelling] = {
    "relu": (1, lambda x: node("max", x, 0)),
    "sign": (1, _sign),
    "clip": (3, _clip),
    "clamp": (3, _clip),
    "pow": (2, power),
    "square": (1, lambda x: x**2),
    "rsqrt": (1, lambda x: 1 / node("sqrt", x)),
    "atanh": (1, lambda x: (node("log1p", x) - node("log1p", -x)) / 2),
    **{alias: (1, partial(node, name)) for name, each in FUNCTIONS.items() for alias in each.aliases},
    "minimum": (2, partial(node, "min")),
    "maximum": (2, partial(node, "max")),
}
ALONG_LAST_AXIS: dict[str, Spelling] = {"mean": (1, _mean), "sum": (1, partial(node, "row_sum")), "amax": (1, _amax)}
