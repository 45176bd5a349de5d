"""Formulas along rows."""

from __future__ import annotations

from collections.abc import Sequence

from opreg.formula.nodes import ROW_REDUCTIONS, Node, walk
from opreg.numerics.finish import folded


def uses_rows(values: Sequence[Node]) -> bool:
    return any(found.op in ROW_REDUCTIONS or found.op == "column" for found in walk(values))


def row_forms(values: Sequence[Node]) -> list[Node]:
    return folded(values)
