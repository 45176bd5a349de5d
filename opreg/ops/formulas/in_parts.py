"""Formulas with hundreds of operands, as several kernels: compiling one takes time by the square of its size."""

from __future__ import annotations

from collections.abc import Sequence

from opreg.formula.nodes import CONDITIONS, Node, node, select, uses_rows, walk
from opreg.ir.kernel import Shape
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder
from opreg.schema.sections import MAX_PORTS

_MAX_RESULTS, _NODES_PER_PART = MAX_PORTS, 64  # So a ufunc, which has one kernel, has room for any forward form.


def write_in_parts(
    b: Builder, results: Sequence[tuple[Tensor, Node]], divisor: float, compute: str, space: Shape
) -> None:
    """As `b.write` with sums. What passes between kernels keeps the compute type, so it is not rounded."""
    nodes = walk([value for _, value in results]) if len(results) > _MAX_RESULTS else []
    if not nodes or uses_rows(nodes):
        b.write(*results, reduce="sum", divisor=divisor, compute=compute, space=space)
        return
    parts = _parts(results)
    part_of = {found: number for number, (inner, _) in enumerate(parts) for found in inner}
    passed_on = {
        used
        for number, (inner, finished) in enumerate(parts)
        for used in (*(arg for found in inner for arg in found.args), *(value for _, value in finished))
        if part_of.get(used, number) != number
    }
    meanings: dict[Node, Node] = {}
    for inner, finished in parts:
        for found in inner:
            meanings[found] = node(found.op, *(meanings.get(arg, arg) for arg in found.args), value=found.value)
        writes = [(target, meanings.get(value, value)) for target, value in finished]
        for found in filter(passed_on.__contains__, inner):
            kept, value, is_condition = b.new(space, compute), meanings[found], found.op in CONDITIONS
            writes.append((kept, select(value, 1, 0) if is_condition else value))
            meanings[found] = node("ne", b.load(kept), 0) if is_condition else b.load(kept)
        b.write(*writes, reduce="sum", divisor=divisor, compute=compute, space=space)


def _parts(results: Sequence[tuple[Tensor, Node]]) -> list[tuple[list[Node], list[tuple[Tensor, Node]]]]:
    """For each kernel, the operations that it does and the results that it finishes."""
    parts: list[tuple[list[Node], list[tuple[Tensor, Node]]]] = [([], [])]
    seen: set[Node] = set()
    for target, value in results:
        for found in walk([value], seen.__contains__):
            if found.args and found not in seen:
                if len(parts[-1][0]) >= _NODES_PER_PART:
                    parts.append(([], []))
                seen.add(found)
                parts[-1][0].append(found)
        parts[-1][1].append((target, value))
        if len(parts[-1][1]) >= _MAX_RESULTS:
            parts.append(([], []))
    return [part for part in parts if any(part)]
