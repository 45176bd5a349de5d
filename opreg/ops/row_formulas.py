"""Formulas with `mean`, `sum` or `amax`, and their gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opreg.formula.nodes import CONDITIONS, ONE, ROW_REDUCTIONS, Node, node, substitute, walk
from opreg.ir.kernel import Shape
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder


def write_by_rows(b: Builder, results: Sequence[tuple[Tensor, Node]], compute: str, space: Shape) -> None:
    """A row kernel cannot sum across rows. So it stores what the sums need of each row, and a second kernel sums.

    Floats are computed in float64, where a square of float32 cannot overflow and `X - mean(X)` keeps its digits.
    """
    values = substitute([value for _, value in results], {node("row_sum", ONE): b.scalar(space[-1])})
    if compute == "float32":
        compute, values = "float64", _with_reciprocals(b, values)
    pairs = [(target, value) for (target, _), value in zip(results, values)]
    whole = [pair for pair in pairs if pair[0].size == math.prod(space)]
    sums = [pair for pair in pairs if pair[0].size != math.prod(space)]
    per_row = _per_row(b, values)
    outermost = walk([value for _, value in sums], per_row.__contains__)
    kept = {found: b.new((*space[:-1], 1), compute) for found in outermost if found in per_row}
    if whole or kept:
        b.write(*whole, *zip(kept.values(), kept), compute=compute, space=space)
    if sums:
        done = {found: b.load(tensor) for found, tensor in kept.items()}
        for found in outermost:
            if found not in kept:
                done[found] = node(found.op, *(done[arg] for arg in found.args), value=found.value)
        b.write(*((target, done[value]) for target, value in sums), reduce="sum", compute=compute, space=space)


def _per_row(b: Builder, values: Sequence[Node]) -> set[Node]:
    """The numbers that come from a row's reductions, and are the same all along it."""
    varying, reduced = set[Node](), set[Node]()
    for found in walk(values):
        if found.op in ROW_REDUCTIONS:
            reduced.add(found)
        elif not varying.isdisjoint(found.args) or (not found.args and b._loads([found])):
            varying.add(found)
        elif not reduced.isdisjoint(found.args):
            reduced.add(found)
    return {found for found in reduced if found.op not in CONDITIONS}


def _with_reciprocals(b: Builder, values: Sequence[Node]) -> list[Node]:
    """One division for each row. Its extra rounding is far below the result's last place."""
    per_row, done = _per_row(b, values), dict[Node, Node]()
    for old in walk(values):
        args = [done[arg] for arg in old.args]
        is_shared = old.op == "div" and old not in per_row and old.args[1] in per_row
        done[old] = args[0] * (1 / args[1]) if is_shared else node(old.op, *args, value=old.value)
    return [done[value] for value in values]
