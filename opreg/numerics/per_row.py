"""What is worked out once for a row."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import CONDITIONS, ROW_REDUCTIONS, Node, rebuilt, walk


def per_row(roots: Sequence[Node], is_tensor: Callable[[Node], bool], totals: Collection[Node] = ()) -> set[Node]:
    """The numbers that come from a row's reductions, and are the same all along it. `totals` stand for reductions."""
    varying, reduced = set[Node](), set[Node]()
    for found in walk(roots):
        if found.op in ROW_REDUCTIONS or found in totals:
            reduced.add(found)
        elif not varying.isdisjoint(found.args) or (not found.args and (found.op == "column" or is_tensor(found))):
            varying.add(found)
        elif not reduced.isdisjoint(found.args):
            reduced.add(found)
    return {found for found in reduced if found.op not in CONDITIONS}


def with_reciprocals(
    roots: Sequence[Node], arguments: Collection[Node], totals: Collection[Node] = (), spares_tested: bool = False
) -> list[Node]:
    """One division for each row. A function or a test may tell 1 from the number below it, so those can be spared."""
    shared = per_row(roots, lambda leaf: leaf.op == "var" and leaf not in arguments, totals)
    tested = set(walk(x for x in walk(roots) if x.op in (*FUNCTIONS, *CONDITIONS, "pow"))) if spares_tested else ()

    def rule(old: Node, new: Node) -> Node | None:
        is_shared = old.op == "div" and old not in shared and old.args[1] in shared
        return new.args[0] * (1 / new.args[1]) if is_shared and old not in tested else None

    return list(map(rebuilt(roots, rule).__getitem__, roots))
