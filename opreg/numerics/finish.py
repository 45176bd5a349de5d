"""From a form over the reals to the steps that a kernel takes. None of this adds to the error that was bounded."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from opreg.formula.bounds import Bounds, bounds_of
from opreg.formula.functions import UNIT
from opreg.formula.nodes import (
    CONDITIONS,
    FALSE,
    ROW_REDUCTIONS,
    TRUE,
    Node,
    const,
    node,
    rebuilt,
    rewrite,
    walk,
)
from opreg.formula.simplify import rounded
from opreg.numerics.truth import exact_value

_NOT_REAL = (
    "stored",
    "as_written",
    "ladder",
    "row_ladder",
    "table",
    "piece",
    "filled_piece",
    "exactly",
    "residue",
    *ROW_REDUCTIONS,
)


def folded(roots: Sequence[Node]) -> list[Node]:
    """Each expression of constants as the float64 nearest to it."""
    constant: set[Node] = set()
    done: dict[Node, Node] = {}

    def value(found: Node) -> Node:
        if found in constant and found.args:
            return (TRUE if exact_value(found) else FALSE) if found.op in CONDITIONS else const(exact_value(found))
        return done.get(found, found)

    for old in walk(roots, lambda found: found.op == "as_written"):
        if old.op in ("const", "truth") or (old.args and old.op not in _NOT_REAL and constant.issuperset(old.args)):
            constant.add(old)
        else:
            done[old] = node(old.op, *map(value, old.args), value=old.value)
    return rounded(list(map(value, roots)))


def with_unit_logarithms(roots: Sequence[Node]) -> list[Node]:
    bounds: dict[Node, Bounds] = {}

    def marked(found: Node) -> Node:
        bound = bounds_of(found, [bounds[arg] for arg in found.args])
        if found.op == "log1p" and bounds[found.args[0]].low >= 0 and bounds[found.args[0]].high <= 1:
            found = node("log1p", *found.args, value=UNIT)
        bounds[found] = bound
        return found

    return rewrite(roots, marked)


def contracted(roots: Sequence[Node], keep: Collection[Node] = ()) -> list[Node]:
    """A product that only feeds a sum is rounded together with it, except in `keep`."""
    uses = Counter([*roots, *(arg for found in walk(roots) for arg in found.args)])

    def fused(old: Node, new: Node) -> Node | None:
        products = [index for index, arg in enumerate(old.args) if arg.op == "mul" and uses[arg] == 1]
        if old.op not in ("add", "sub") or not products or old in keep:
            return None
        (a, b), other = new.args[products[0]].args, new.args[1 - products[0]]
        signed = (a, other) if old.op == "add" else (-a, other) if products[0] else (a, -other)
        return node("fma", signed[0], b, signed[1])

    return rounded(list(map(rebuilt(roots, fused).__getitem__, roots)))
