"""Formulas with `mean`, `sum` or `amax`, and their gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opreg.formula.nodes import CONDITIONS, ONE, Node, node, replaced, rewrite, substitute, walk
from opreg.ir.kernel import Shape
from opreg.ir.tensor import Tensor
from opreg.numerics.per_row import per_row
from opreg.ops.builder import Builder


def write_by_rows(b: Builder, results: Sequence[tuple[Tensor, Node]], compute: str, space: Shape) -> None:
    """A row kernel cannot sum across rows. So it stores what the sums need of each row, and a second kernel sums.

    Floats are computed in float64, where a square of float32 cannot overflow and `X - mean(X)` keeps its digits.
    """
    values = substitute([value for _, value in results], {node("row_sum", ONE): b.scalar(space[-1])})
    compute = "float64" if compute == "float32" else compute
    pairs = [(target, value) for (target, _), value in zip(results, values)]
    whole = [pair for pair in pairs if pair[0].size == math.prod(space)]
    sums = [(target, _summand(value)) for target, value in pairs if target.size != math.prod(space)]
    shared = per_row(values, lambda leaf: bool(b._loads([leaf])))
    kept = {
        found: b.new((*space[:-1], 1) if found.op != "row_ladder" else space, compute)
        for found in walk([value for _, value in sums], lambda found: found in shared or found.op == "row_ladder")
        if found in shared or found.op == "row_ladder"
    }
    if whole or kept:
        b.write(*whole, *zip(kept.values(), kept), compute=compute, space=space)
    if sums:
        terms = replaced([value for _, value in sums], {found: b.load(tensor) for found, tensor in kept.items()})
        b.write(*((target, term) for (target, _), term in zip(sums, terms)), reduce="sum", compute=compute, space=space)


def with_narrow_steps(found: Node) -> Node | None:
    """What is `as_written` on narrower data rounds to float32, though its kernel computes in float64."""

    def stored(step: Node) -> Node | None:
        return None if step.op in (*CONDITIONS, "truth", "as_written") else node("stored", step, value="float32")

    return node("as_written", *rewrite(found.args, stored)) if found.op == "as_written" else None


def _summand(value: Node) -> Node:
    """Where a row's reductions may be wrong, they will not do, and the terms are stored whole."""
    return value.args[1] if value.op == "row_ladder" and not value.value.is_wrong_in_doubt else value
