"""Logarithms. Each writes its argument as 2^k (1 + f); then log(1 + f) = 2 atanh(s), with s = f / (2 + f)."""

from __future__ import annotations

import math

from opreg.backends.mathlib.primitives import (
    Format,
    Pair,
    bit_and,
    bits,
    clamp,
    equal,
    exact_product,
    exact_sum,
    fma,
    pair_product,
    polynomial,
)
from opreg.formula.bounds import Bounds
from opreg.formula.nodes import Node, Term, const, node, select

# 1 + f starts here. From this start log1p's f is exact.
_LOWEST = 0.75


def _octave(x: Node, lowest: float, form: Format, lift: Term = 0.0) -> tuple[Node, Node]:
    """k - lift and 2^k, such that x / 2^k lies in [lowest, 2 lowest). x is positive and normal."""
    carried = node("bit_add", x, bits(form.pattern(1) - form.pattern(lowest)))
    tagged = node("bit_or", node("shr", carried, value=form.fraction_bits), const(form.rounder))
    return tagged - (form.rounder + form.bias + lift), bit_and(carried, bits(form.pattern(math.inf)))


def _divided(x: Node, power: Node) -> Node:
    """x over a power of two, by its exponent alone; so the power may be the one that looks like infinity."""
    return node("bit_add", x, node("bit_sub", const(1), power))


def _reduce(x: Node, lowest: float, form: Format) -> tuple[Node, Node]:
    """k and f of a positive, finite x."""
    subnormal = x < 2.0 ** (1 - form.bias)
    x = x * select(subnormal, 2.0**form.width, 1)
    k, power = _octave(x, lowest, form, select(subnormal, form.width, 0))
    return k, _divided(x, power) - 1


def _combine(k: Node, f: Node, form: Format) -> Node:
    high, low = form.coefficients.ln2
    s = f / (2 + f)
    square = s * s
    # 2 s = f - s f, so the rounding of s touches only the smaller term.
    rest = fma(square, polynomial(square, form.coefficients.log), -f)
    return fma(k, high, f + fma(s, rest, k * low))


def _with_edges(x: Node, pole: float, result: Node) -> Node:
    edge = select(x < pole, math.nan, select(equal(x, pole), -math.inf, x))
    return select((x > pole) & (x < math.inf), result, edge)


def log(x: Node, known: Bounds, form: Format) -> Node:
    """Within 1.5 ULP."""
    return _with_edges(x, 0, _combine(*_reduce(x, _LOWEST, form), form))


def log1p(x: Node, known: Bounds, form: Format) -> Node:
    """Within 1.5 ULP."""
    k, power = _octave(1 + x, _LOWEST, form)
    if known.low >= -0.5 and known.high <= 2.0**form.fraction_bits:
        inverse = _divided(const(1), power)
        result = _combine(k, fma(x, inverse, inverse - 1), form)
    else:
        # 2^-k itself may be subnormal.
        f = _divided(x, power) + fma(_divided(const(4), power), 0.25, -1)
        result = _with_edges(x, -1, _combine(k, f, form))
    return node("bit_or", result, form.sign_of(x))


def unit_log1p(x: Node, form: Format, stalls: bool = False) -> Node:
    """For x from 0 to 1. There s is at most 1 / 3, so no octave need be split off."""
    s = x / (2 + x)
    held = clamp(s, low=form.tiny) if stalls else s
    return fma(s, fma(held * held, polynomial(held * held, form.coefficients.unit_log), -x), x)


def precise_log(x: Node, form: Format) -> Pair:
    """The logarithm of a positive, finite x, with the spare digits that pow needs."""
    table = form.coefficients
    k, f = _reduce(x, math.sqrt(0.5), form)
    divisor = exact_sum(2.0, f)
    inverse = 1 / divisor.high
    quotient = f * inverse
    back = exact_product(quotient, divisor.high, form)
    s = Pair(quotient, fma(-quotient, divisor.low, (f - back.high) - back.low) * inverse)
    square = pair_product(s, s, form)
    factor = exact_sum(table.two_thirds[0], square.high * polynomial(square.high, table.precise_log))
    factor = Pair(factor.high, factor.low + fma(square.low, table.precise_log[0], table.two_thirds[1]))
    rest = pair_product(pair_product(square, s, form), factor, form)
    leading = exact_sum(k * table.ln2[0], s.high + s.high)
    total = exact_sum(leading.high, rest.high)
    return exact_sum(total.high, fma(k, table.ln2[1], fma(s.low, 2, rest.low) + (leading.low + total.low)))
