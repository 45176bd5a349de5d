"""What a formula's shape says of its values. Every rule survives rounding, so none does arithmetic on the ends.

Bounds may only remove work that would change no bit: fusing operators tightens them, and must not change a result.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import ROW_REDUCTIONS, Node


class Bounds(NamedTuple):
    """Where a value lies unless it is NaN."""

    low: float = -math.inf
    high: float = math.inf


UNKNOWN = Bounds()
_POSITIVE, _NEGATIVE = Bounds(low=0), Bounds(high=0)
EXACT_RANGES = tuple(name for name, each in FUNCTIONS.items() if each.keeps_range)


def bounds_of(current: Node, operands: Sequence[Bounds]) -> Bounds:
    match current.op, operands:
        case "const", _ if not math.isnan(current.value):
            return Bounds(current.value, current.value)
        case "neg", [a]:
            return Bounds(-a.high, -a.low)
        case "abs", [a]:
            return Bounds(0, max(-a.low, a.high))
        case "min", [a, b]:
            return Bounds(min(a.low, b.low), min(a.high, b.high))
        case "max", [a, b]:
            return Bounds(max(a.low, b.low), max(a.high, b.high))
        case "select" | "rarely", [_, a, b]:
            return Bounds(min(a.low, b.low), max(a.high, b.high))
        case "exp", [a]:
            return Bounds(0, 1) if a.high <= 0 else _POSITIVE
        case "mul", _ if current.args[0] is current.args[1]:
            return _POSITIVE
        case "mul", [a, b] if all(each.low >= 0 or each.high <= 0 for each in operands):
            return _POSITIVE if (a.low >= 0) == (b.low >= 0) else _NEGATIVE
        case "sub", _ if current.args[1].op == "row_max" and current.args[1].args[0] is current.args[0]:
            return _NEGATIVE
    return Bounds(*FUNCTIONS[current.op].range) if current.op in EXACT_RANGES else UNKNOWN


@lru_cache(maxsize=4096)
def is_positive(found: Node) -> bool:
    """Or 0, by its shape."""
    if found.op == "mul" and found.args[0] is found.args[1]:
        return True
    if found.op in (*ROW_REDUCTIONS, "select", "add", "mul", "div"):
        return all(map(is_positive, found.args[-2:]))
    return found.op in ("abs", "exp", "sqrt") or (found.op == "const" and found.value >= 0)
