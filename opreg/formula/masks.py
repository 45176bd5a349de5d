"""A mask is a factor that a choice makes 0. It switches its term off, even at a pole, as in (X > 0) * log(X)."""

from __future__ import annotations

from functools import reduce

from opreg.formula.derivative import flat_where, is_stairs
from opreg.formula.functions import edges_of
from opreg.formula.nodes import FALSE, ZERO, Node, dependents, node, rebuilt, rewrite, select, walk
from opreg.formula.simplify import simplified_at


def _factors(found: Node) -> tuple[Node, ...]:
    """The operands that make it 0."""
    return found.args if found.op in ("mul", "neg", "stop_gradient") else found.args[:1] if found.op == "div" else ()


def without_masked_terms(root: Node, leaf: Node, point: Node) -> Node:
    """With 0 for each term that is switched off where the leaf is at that point."""

    def is_off(found: Node) -> bool:
        return is_stairs(found) and simplified_at(found, leaf, point) is ZERO

    return rewrite([root], lambda found: ZERO if ZERO in _factors(found) or is_off(found) else None)[0]


def with_masked_poles(root: Node) -> Node:
    """Steps that give 0 for a mask's 0 times an infinity. Outside a domain the NaN stays."""
    after_poles, is_masked = dependents([root], filter(edges_of, walk([root]))), dict[Node, Node]()

    def rule(old: Node, new: Node) -> Node | None:
        if masks := [is_masked[x] for x in _factors(old) if x in is_masked]:
            is_masked[old] = reduce(Node.__or__, masks)
        elif old.args and is_stairs(old):
            is_masked[old] = node("eq", new, 0)
        elif old.op == "select" and (is_flat := flat_where(new)) is not FALSE:
            is_masked[old] = is_flat
        if not masks or old not in after_poles or len(old.args) == 1:
            return None
        are_numbers = reduce(Node.__and__, [node("eq", x, x) for x in new.args])
        return select(is_masked[old] & are_numbers & node("ne", new, new), 0, new)

    return rebuilt([root], rule)[root]
