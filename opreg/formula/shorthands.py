"""Functions of the language that have no node of their own, and are written in terms of others."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial

from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import (
    COMPARISONS,
    CONDITIONS,
    EULER,
    ONE,
    ZERO,
    Node,
    is_nan_test,
    node,
    printed,
    rebuilt,
    rewrite,
    select,
)


def as_number(found: Node) -> Node:
    return select(found, 1, 0) if found.op in CONDITIONS else found


def as_condition(found: Node) -> Node:
    if found.op == "select" and found.args[1:] == (ONE, ZERO):
        return found.args[0]
    return found if found.op in CONDITIONS else node("ne", found, 0)


def tests_for_a_fault(test: Node) -> bool:
    """Whether it asks if something computed is NaN or infinite."""
    sides = [each.args[0] if each.op == "abs" else each for each in test.args]
    is_special = is_nan_test(test) or any(each.op == "const" and math.isinf(each.value) for each in sides)
    return test.op in COMPARISONS and is_special and any(each.args for each in sides)


def power(base: Node, exponent: Node) -> Node:
    return node("exp", exponent) if base is EULER else base**exponent


def _sign(x: Node) -> Node:
    return select(x > 0, 1, select(x < 0, -1, select(node("eq", x, 0), 0, x)))


def _clip(x: Node, low: Node, high: Node) -> Node:
    return node("min", node("max", x, low), high)


def mean(x: Node) -> Node:
    return node("row_sum", x) / node("row_sum", ONE)


def _amax(x: Node, lone_apart: bool = False) -> Node:
    """`row_max` has no slope. The term added to it is 0, and shares the slope among the largest elements."""
    top = node("row_max", x)
    is_top = node("eq", x, top)
    moved = select(is_top & (abs(top) < math.inf), x - node("stop_gradient", x), 0)
    count = node("row_sum", select(is_top, 1, 0))
    shared = node("row_sum", moved) / count
    return top + (select(is_top & node("eq", count, 1), moved, shared) if lone_apart else shared)


def with_plain_maxima(roots: Sequence[Node]) -> list[Node]:
    """Without the term that only gives `amax` its slope."""
    return rewrite(roots, lambda found: found.args[0] if is_amax(found) else None)


def with_lone_tops(roots: Sequence[Node], tops: Collection[Node]) -> list[Node]:
    """For each `amax` of these, an element that alone is the largest has its own slope, not one through a sum."""

    def rule(old: Node, new: Node) -> Node | None:
        return _amax(new.args[0].args[0], lone_apart=True) if is_amax(old) and old.args[0] in tops else None

    return list(map(rebuilt(roots, rule).__getitem__, roots))


def is_amax(found: Node) -> bool:
    is_likely = found.op == "add" and found.args[0].op == "row_max"
    return is_likely and any(_amax(found.args[0].args[0], lone_apart) is found for lone_apart in (False, True))


def reduction_of(found: Node) -> tuple[str, Node] | None:
    """The `mean`, `sum` or `amax` that a node stands for, and its operand."""
    if found.op == "row_sum":
        return "sum", found.args[0]
    if found.op == "div" and found.args[0].op == "row_sum" and mean(*found.args[0].args) is found:
        return "mean", found.args[0].args[0]
    return ("amax", found.args[0].args[0]) if is_amax(found) else None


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
ALONG_LAST_AXIS: dict[str, Spelling] = {"mean": (1, mean), "sum": (1, partial(node, "row_sum")), "amax": (1, _amax)}
