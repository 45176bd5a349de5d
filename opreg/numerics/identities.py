"""A definition with well-conditioned functions for their spellings. The search proposes, and a proof accepts."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product

import numpy as np

from opreg.formula.nodes import CONDITIONS, ROW_REDUCTIONS, TRUE, Node, dependents, node, rebuilt, replaced, walk
from opreg.formula.simplify import simpler
from opreg.numerics import search
from opreg.numerics.judge import typical
from opreg.numerics.proof import are_equal, has_same_domain
from opreg.numerics.sides import SIDES, on_side

_MAX_NODES = 200  # of what a proof sees
_MAX_FOLLOWED = 4  # inputs, each to both ends of the line


def is_identity(a: Node, b: Node) -> bool:
    """First with the parts that they have in common as unknowns, which is the quicker proof."""
    leaves = [found for found in walk([a]) if found.op in ("var", "column", *ROW_REDUCTIONS)]
    common = {found for found in dependents([a], leaves).intersection(walk([a])) if found.op not in CONDITIONS}
    parts = [found for found in walk([b], common.__contains__) if found in common and found.args]
    unknowns = {part: node("var", value=("part", number)) for number, part in enumerate(parts)}
    pairs = dict.fromkeys([tuple(replaced([a, b], unknowns)), (a, b)])
    return any(len(walk([x, y])) <= _MAX_NODES and are_equal(x, y) and has_same_domain(x, y) for x, y in pairs)


@lru_cache(maxsize=8192)
def _respelt(found: Node) -> Node:
    return next((other for other in search.spellings(found) if is_identity(found, other)), found)


def respelt(roots: Sequence[Node], inputs: Collection[Node]) -> list[Node]:
    """What is inside `as_written`, or free of `inputs`, stays."""
    varying = dependents(roots, [*inputs, *(found for found in walk(roots) if found.op == "as_written")])

    def rule(old: Node, new: Node) -> Node:
        is_open = old in varying and old.op not in CONDITIONS
        return old if old.op == "as_written" else _respelt(simpler(new)) if is_open else simpler(new)

    return list(map(rebuilt(roots, rule, lambda found: found.op == "as_written").__getitem__, roots))


def rearranged(root: Node, inputs: Sequence[Node], arguments: Mapping[Node, float]) -> Iterator[tuple[Node, Node]]:
    """Equal expressions in which large terms have cancelled already, each with where it is proved."""
    sample = {**typical(dict.fromkeys(inputs, (0.25, 1))), **arguments}
    for x, side in product(inputs[:_MAX_FOLLOWED], SIDES):
        with np.errstate(all="ignore"):
            form = search.tail_spelling(root, x, {leaf: each for leaf, each in sample.items() if leaf is not x}, side)
        if form and are_equal(form, root) and has_same_domain(form, root):
            yield form, TRUE
        elif form and holds_on_side(form, root, x, side):
            yield form, x > 0 if side > 0 else x < 0


def holds_on_side(form: Node, root: Node, x: Node, side: int, signs: Mapping[Node, int] | None = None) -> bool:
    form, root, signs = on_side(form, x, side), on_side(root, x, side), {x: side, **(signs or {})}
    return form is root or (are_equal(form, root, signs) and has_same_domain(form, root, signs))


def passed_through(found: Node) -> Node:
    """Once derivatives are taken, a + stop_gradient(b - a) is b, even where a is infinite."""
    match found.op, found.args:
        case "stop_gradient", [x]:
            return x
        case ("add", [a, b]) if b.op == "sub" and b.args[1] is a:
            return b.args[0]
        case "add", [b, a] if b.op == "sub" and b.args[1] is a:
            return b.args[0]
        case "sub", [a, b] if b.op == "sub" and b.args[0] is a:
            return b.args[1]
        case "add", [a, b] if b.op == "sub" and b.args[0] is b.args[1]:
            return a
    return found
