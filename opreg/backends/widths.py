"""Ladders in a kernel. Their float64 steps stand among the kernel's own, in as many lanes.

    widened(x), narrowed(x)   to float64 and back
    unrounded(scalar)         as the launch gives it
    wide                      a leaf: the float64 whose bit pattern is `value`

Any other primitive has the type of its operands.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence

from opreg.backends import mathlib
from opreg.formula.nodes import CONDITIONS, FALSE, TRUE, Node, node, rarely, rewrite, substitute, walk
from opreg.numerics.ladder import Ladder, operand


def _wide_leaf(found: Node) -> Node | None:
    if found.op == "const":
        return node("wide", value=struct.unpack("<Q", struct.pack("<d", found.value))[0])
    return node("wide", value=found.value % 2**64) if found.op == "bits" else None


def in_float64(roots: Sequence[Node], has_fma: bool) -> list[Node]:
    """As primitives."""
    return rewrite(mathlib.expand(roots, "float64", has_fma), _wide_leaf)


def wide_numbers(roots: Sequence[Node]) -> set[Node]:
    """The steps that give a float64, whatever the kernel's own type."""
    wide: set[Node] = set()
    for found in walk(roots):
        inherits = found.op != "narrowed" and found.op not in CONDITIONS and not wide.isdisjoint(found.args)
        if inherits or found.op in ("wide", "widened", "unrounded"):
            wide.add(found)
    return wide


def without_row_ladders(roots: Sequence[Node]) -> list[Node]:
    """Without a host, a row in doubt keeps the value that it has."""
    return rewrite(roots, lambda found: found.args[1] if found.op == "row_ladder" else None)


def _operands(found: Node) -> list[Node]:
    tensors, arguments = found.args[1 : 1 + found.value.tensors], found.args[1 + found.value.tensors :]
    return [*(node("widened", x) for x in tensors), *(_wide_leaf(x) or node("unrounded", x) for x in arguments)]


def with_first_rungs(roots: Sequence[Node], has_fma: bool, has_host: bool) -> list[Node]:
    """Of primitives. A ladder that is always needed gets its first rung in line. Without a host that is all there is."""

    def rule(found: Node) -> Node | None:
        if found.op != "ladder":
            return None
        ladder: Ladder = found.value
        needed, operands = found.args[0], _operands(found)
        rung = (ladder.guarded if needed is TRUE else None) if has_host else (ladder.hostless, TRUE)
        if rung is None:
            return node("ladder", needed, *operands, value=ladder)
        value, is_sure = substitute(in_float64(rung, has_fma), {operand(n): x for n, x in enumerate(operands)})
        doubt, value = FALSE if is_sure is TRUE else ~is_sure, node("narrowed", value)
        return value if doubt is FALSE else rarely(doubt, node("ladder", doubt, *operands, value=ladder), value)

    return rewrite(roots, rule)
