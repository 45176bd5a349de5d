"""Numbers that follow from the arguments alone, worked out exactly on the host before a kernel runs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from opreg.formula.evaluate import Computed
from opreg.formula.nodes import Node, const, node, var, walk
from opreg.formula.simplify import rational
from opreg.numerics.balls import decimal, working_with
from opreg.numerics.precision import Precision
from opreg.numerics.truth import Truth, exact_value

_NEAREST = var("the nearest number")
_RESIDUE_BITS = 128
_TYPED_DIGITS = 3  # People seldom type more, and a sweep's values seldom have so few.


@dataclass(frozen=True)
class _Exactly(Computed):
    """The nearest float64 or, with a `way`, the next number of `precision` that lies that way, or on it."""

    root: Node
    leaves: tuple[Node, ...]
    precision: Precision | None = None
    way: int = 0

    def evaluate(self, operands: Sequence[Any], shape: tuple[int, ...]) -> Any:
        arguments = dict(zip(self.leaves, map(float, operands)))
        exact = rational(self.root, arguments)
        value = float(exact) if exact is not None and abs(exact) < 1e308 else exact_value(self.root, arguments)
        if self.precision is None:
            return value
        nearest = self.precision.rounded(value)
        if exact is not None and math.isfinite(nearest):
            falls_short = (exact - Fraction(nearest)) * self.way > 0
        else:
            test = self.root > _NEAREST if self.way > 0 else self.root < _NEAREST
            falls_short = bool(Truth([test], arguments).at(arguments | {_NEAREST: nearest})[0])
        number = np.dtype(self.precision.name).type
        with np.errstate(over="ignore"):  # The next number may be an infinity.
            return float(np.nextafter(number(nearest), number(self.way * math.inf))) if falls_short else nearest


def exactly(root: Node, precision: Precision | None = None, way: int = 0) -> Node:
    """Of an expression of constants and arguments. A condition gives 1 or 0."""
    leaves = tuple(found for found in walk([root]) if found.op == "var")
    rule = _Exactly(root, leaves, precision, way)
    return node("exactly", *leaves, value=rule) if leaves else const(rule.evaluate((), ()))


class _Shortened(Computed):
    def evaluate(self, operands: Sequence[Any], shape: tuple[int, ...]) -> Any:
        return float(f"{float(operands[0]):.{_TYPED_DIGITS}g}")


_SHORTENED = _Shortened()


def is_short_decimal(argument: Node) -> Node:
    return node("eq", node("shortened", argument, value=_SHORTENED), argument)


class _Residue(Computed):
    def evaluate(self, operands: Sequence[Any], shape: tuple[int, ...]) -> Any:
        with working_with(_RESIDUE_BITS):
            return float(decimal(number) - number) if math.isfinite(number := float(operands[0])) else 0.0


_RESIDUE = _Residue()


def residue(argument: Node) -> Node:
    """What float64 loses of the decimal that an argument means."""
    return node("residue", argument, value=_RESIDUE)
