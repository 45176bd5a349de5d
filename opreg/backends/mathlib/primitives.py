"""What the expansions are written with: the layout of a float, bit operations, polynomials and exact arithmetic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opreg.backends.mathlib.coefficients import Coefficients
from opreg.formula.bounds import UNKNOWN, Bounds
from opreg.formula.nodes import Node, Term, const, node, select


class Format(NamedTuple):
    """The compute type on one target."""

    width: int
    fraction_bits: int
    coefficients: Coefficients
    has_fma: bool

    @property
    def bias(self) -> int:
        return 2 ** (self.width - self.fraction_bits - 2) - 1

    @property
    def rounder(self) -> float:
        """Adding this rounds a number to a whole one, which is then in the sum's lowest bits."""
        return 1.5 * 2.0**self.fraction_bits

    @property
    def tiny(self) -> float:
        """It vanishes beside 1, and yet its cube is a normal number."""
        return 2.0 ** -(self.width + 8)

    def rounded(self, value: float) -> float:
        return np.dtype(f"float{self.width}").type(value).item()

    def pattern(self, value: float) -> int:
        return np.array(value, f"float{self.width}").view(f"uint{self.width}").item()

    def sign_of(self, x: Node) -> Node:
        """The sign bit alone."""
        return bit_and(x, bits(1 << (self.width - 1)))

    def as_exponent(self, x: Node) -> Node:
        """The power of two whose biased exponent is in the lowest bits of `x`."""
        return node("shl", x, value=self.fraction_bits)


class Pair(NamedTuple):
    """A number with twice the digits: a sum that is not carried out."""

    high: Node
    low: Node


def fma(a: Term, b: Term, c: Term) -> Node:
    return node("fma", a, b, c)


def bits(pattern: int) -> Node:
    return node("bits", value=pattern)


def bit_and(a: Node, b: Node) -> Node:
    return node("bit_and", a, b)


def equal(a: Term, b: Term) -> Node:
    return node("eq", a, b)


def clamp(x: Node, low: float = -math.inf, high: float = math.inf, known: Bounds = UNKNOWN) -> Node:
    """One instruction for each side that `known` does not rule out. A NaN stays."""
    if known.low < low:
        x = select(x < low, low, x)
    return select(x > high, high, x) if known.high > high else x


def round_to_even(x: Node, known: Bounds, form: Format) -> Node:
    all_whole = 2.0**form.fraction_bits
    return node("bit_or", select(abs(x) < all_whole, (abs(x) + all_whole) - all_whole, abs(x)), form.sign_of(x))


def polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    total = const(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = fma(total, x, coefficient)
    return total


def halves(x: Node, form: Format) -> Pair:
    """The leading half of the digits, and the rest."""
    high = bit_and(x, bits(2**form.width - 2 ** (form.fraction_bits // 2 + 1)))
    return Pair(high, x - high)


def exact_sum(larger: Term, smaller: Node) -> Pair:
    """`larger` may also be 0."""
    high = larger + smaller
    return Pair(high, (larger - high) + smaller)


def exact_product(a: Node, b: Node, form: Format) -> Pair:
    high = a * b
    if form.has_fma:
        return Pair(high, fma(a, b, -high))
    x, y = halves(a, form), halves(b, form)
    return Pair(high, x.high * y.high - high + x.high * y.low + x.low * y.high + x.low * y.low)


def pair_product(a: Pair, b: Pair, form: Format) -> Pair:
    high, low = exact_product(a.high, b.high, form)
    return Pair(high, fma(a.high, b.low, fma(a.low, b.high, low)))
