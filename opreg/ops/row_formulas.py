"""Formulas that reduce along rows and also sum over them, as the gradient of a learned scale does."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opreg.formula.nodes import ONE, ROW_REDUCTIONS, Node, node, substitute, walk
from opreg.ir.kernel import Shape
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder


def write_by_rows(b: Builder, results: Sequence[tuple[Tensor, Node]], compute: str, space: Shape) -> None:
    """A row kernel cannot sum across rows. So it stores what the sums need of each row, and a second kernel sums."""
    values = substitute([value for _, value in results], {node("row_sum", ONE): b.scalar(space[-1])})
    pairs = [(target, value) for (target, _), value in zip(results, values)]
    whole = [pair for pair in pairs if pair[0].size == math.prod(space)]
    sums = [pair for pair in pairs if pair[0].size != math.prod(space)]
    outermost = walk([value for _, value in sums], lambda found: found.op in ROW_REDUCTIONS)
    kept = {found: b.new((*space[:-1], 1), compute) for found in outermost if found.op in ROW_REDUCTIONS}
    if whole or kept:
        b.write(*whole, *zip(kept.values(), kept), compute=compute, space=space)
    if sums:
        done = {found: b.load(tensor) for found, tensor in kept.items()}
        for found in outermost:
            if found not in kept:
                done[found] = node(found.op, *(done[arg] for arg in found.args), value=found.value)
        b.write(*((target, done[value]) for target, value in sums), reduce="sum", compute=compute, space=space)
