"""The steps of `numerics/widening.py`, in float64 primitives.

A ball is (high + low, give or take radius) * 2**exponent. The larger of |high| and the radius lies from 1 to 2, except
in Horner's rule, where the exponent is 0. A step that is exact adds no radius, so that ties can be told.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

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
)
from opreg.formula.nodes import ZERO, Node, const, node, select
from opreg.numerics.widening import INFINITE, NOTHING, SERIES_ERROR, SERIES_SLOPE

_ROUNDING = 2.0**-101  # of a product or a quotient of pairs
_LOW_ROUNDING = 2.0**-51  # of the few steps that give its low part, relative to their terms
_OUTWARDS = 1 + 2.0**-40  # covers the roundings of a radius itself
_APART = 300.0  # A term so many octaves below the other only adds to the radius.
_WHOLE = 32.0  # octaves within which a nearest whole number is taken
_MAX_EXPONENT = 2.0**51  # The sum of two such is still exact.
_NAN = const(math.nan)


class Ball(NamedTuple):
    high: Node
    low: Node
    exponent: Node
    radius: Node


def _power_of_two(n: Node, form: Format) -> Node:
    return form.as_exponent(n + (form.rounder + form.bias))


def _normal(pair: Pair, exponent: Node, radius: Node, form: Format) -> Ball:
    size = select(abs(pair.high) < radius, radius, abs(pair.high))
    biased = node("bit_or", node("shr", size, value=form.fraction_bits), const(2.0**52)) - 2.0**52
    scale = _power_of_two(form.bias - biased, form)
    is_zero, exponent = equal(size, 0), exponent + (biased - form.bias)
    radius = select(is_zero | (abs(exponent) < _MAX_EXPONENT), fma(size, 0, radius * scale), _NAN)
    return Ball(pair.high * scale, pair.low * scale, select(is_zero, NOTHING, exponent), radius)


def _any_sum(a: Node, b: Node) -> Pair:
    high = a + b
    part = high - a
    return Pair(high, (a - (high - part)) + (b - part))


def _shifted(a: Ball, exponent: Node, form: Format) -> Ball:
    """To a higher exponent."""
    gap = a.exponent - exponent
    scale, is_lost = _power_of_two(clamp(gap, -_APART), form), (gap < -_APART) & (a.exponent > NOTHING)
    return Ball(a.high * scale, a.low * scale, exponent, fma(a.radius, scale, select(is_lost, 2.0 ** (2 - _APART), 0)))


def _aligned(a: Ball, b: Ball, form: Format) -> tuple[Ball, Ball]:
    exponent = select(a.exponent < b.exponent, b.exponent, a.exponent)
    return _shifted(a, exponent, form), _shifted(b, exponent, form)


def _add(form: Format, a: Ball, b: Ball) -> Ball:
    a, b = _aligned(a, b, form)
    (high, carry), lows = _any_sum(a.high, b.high), _any_sum(a.low, b.low)
    low, lost = _any_sum(carry, lows.high)
    radius = (a.radius + b.radius + (abs(lost) + abs(lows.low))) * _OUTWARDS
    return _normal(_any_sum(high, low), a.exponent, radius, form)


def _are_short(*balls: Ball) -> Node:
    return equal(sum((abs(each.low) for each in balls[1:]), abs(balls[0].low)), 0)


def _multiply(form: Format, a: Ball, b: Ball) -> Ball:
    """With fma only low parts are rounded, so a number such as 1 - 1e-60 keeps the digits of its small term."""
    high, low = pair_product(Pair(*a[:2]), Pair(*b[:2]), form)
    if form.has_fma:
        lows = fma(abs(a.low), abs(b.high), fma(abs(a.high), abs(b.low), abs(low)))
        rounding = select(_are_short(a, b), 0, lows * _LOW_ROUNDING)
    else:
        rounding = select(_are_short(a, b) & equal(low, 0), 0, abs(high) * _ROUNDING)
    moved = fma(a.radius, abs(b.high) + b.radius, b.radius * abs(a.high))
    return _normal(exact_sum(high, low), a.exponent + b.exponent, fma(moved, _OUTWARDS, rounding), form)


def _divide(form: Format, a: Ball, b: Ball) -> Ball:
    first = a.high / b.high
    back = exact_product(first, b.high, form)
    left = ((a.high - back.high) - back.low) + a.low
    rest = fma(-first, b.low, left)
    rounding = (abs(left) + abs(rest)) * _LOW_ROUNDING if form.has_fma else abs(first) * _ROUNDING
    moved = fma(abs(first), b.radius, a.radius) / (abs(b.high) - b.radius)
    radius = select(abs(b.high) > 2 * b.radius, fma(moved, _OUTWARDS, rounding), _NAN)
    return _normal(exact_sum(first, rest / b.high), a.exponent - b.exponent, radius, form)


def _root(form: Format, a: Ball) -> Ball:
    half = node("floor", a.exponent * 0.5)
    scale = select(equal(half * 2, a.exponent), 1, 2)
    first = node("sqrt", a.high * scale)
    back = exact_product(first, first, form)
    rest = fma(a.low, scale, (a.high * scale - back.high) - back.low)
    rounding = fma(abs(a.low), scale, abs(rest)) * _LOW_ROUNDING if form.has_fma else first * _ROUNDING
    radius = a.radius * scale / first + rounding
    made = _normal(exact_sum(first, rest / (2 * first)), half, select(a.high > 2 * a.radius, radius, _NAN), form)
    return _chosen(_is_zero(a), a, made)


def _is_zero(a: Ball) -> Node:
    return equal(abs(a.high) + a.radius, 0)


def _chosen(condition: Node, a: Ball, b: Ball) -> Ball:
    return Ball(*(select(condition, *parts) for parts in zip(a, b)))


def _choose(form: Format, gap: Ball, below: Ball, tie: Ball, above: Ball, unsure: Ball) -> Ball:
    margin = gap.radius * _OUTWARDS
    made = _chosen(gap.high < -margin, below, _chosen(gap.high > margin, above, _chosen(_is_zero(gap), tie, unsure)))
    return made._replace(radius=select(made.radius < math.inf, made.radius, _NAN))


def _blurred(form: Format, a: Ball, b: Ball) -> Ball:
    a, b = _aligned(a, b, form)
    return _normal(Pair(*a[:2]), a.exponent, (a.radius + b.radius + abs(b.high)) * _OUTWARDS, form)


def _plain(a: Ball, form: Format) -> Ball:
    """With an exponent of 0, if it is of modest size."""
    scale = _power_of_two(clamp(a.exponent, -_APART, _APART), form)
    lost = select((a.exponent < -_APART) & (a.exponent > NOTHING), 2.0 ** (2 - _APART), 0)
    return Ball(a.high * scale, a.low * scale, ZERO, fma(a.radius, scale, lost))


def _whole(n: Node, radius: Node, form: Format) -> Ball:
    return _normal(Pair(n, ZERO), ZERO, radius, form)


def _nearest(form: Format, a: Ball) -> Ball:
    return _whole((_plain(a, form).high + form.rounder) - form.rounder, select(a.exponent < _WHOLE, 0, _NAN), form)


def _within(form: Format, a: Ball) -> Ball:
    t = _plain(a, form)
    return t._replace(radius=select(abs(t.high) + t.radius <= 1 + 2.0**-50, t.radius, _NAN))


def _term(form: Format, total: Ball, t: Ball, coefficient: Ball) -> Ball:
    product = pair_product(Pair(*total[:2]), Pair(*t[:2]), form)
    high, carry = _any_sum(product.high, coefficient.high)
    return Ball(*exact_sum(high, carry + (product.low + coefficient.low)), ZERO, ZERO)


def _given(form: Format, a: Ball) -> Ball:
    """Its high and low parts are the operands. A subnormal one is raised first."""
    is_small = abs(a.high) < 2.0**-_APART
    scale, is_large = select(is_small, 2.0**_APART, 2.0**-_APART), abs(a.high) > 2.0**_APART
    scale, exponent = select(is_small | is_large, scale, 1), select(is_small, -_APART, select(is_large, _APART, 0))
    radius = select(equal(a.low, 0), 0, fma(abs(a.high) * scale, _ROUNDING, 2.0**-1073 * scale))
    made = _normal(Pair(a.high * scale, a.low * scale), exponent, radius, form)
    one = node("bit_or", bit_and(a.high, bits(1 << 63)), const(1))
    return _chosen(equal(abs(a.high), math.inf), Ball(one, ZERO, const(INFINITE), ZERO), made)


def _result(form: Format, a: Ball, limits: Ball) -> Ball:
    """`limits` has the relative error allowed, and the exponent of a negligible one. The radius tells if they hold."""
    exponent = clamp(a.exponent, -2.0 * form.bias, 2.0 * form.bias)
    half = node("floor", exponent * 0.5)
    value = a.high * _power_of_two(half, form) * _power_of_two(exponent - half, form)
    negligible = _power_of_two(clamp(limits.low - a.exponent, -2 * _APART, _APART), form)
    is_sure = a.radius <= fma(abs(a.high), limits.high, negligible)
    return Ball(value, ZERO, ZERO, select(is_sure, 0, _NAN))


# Each takes the format, its operands and, if it has a value, that as a last ball.
STEPS: dict[str, Callable[..., Ball]] = {
    "ball": lambda form, value: value._replace(radius=select(value.radius < math.inf, value.radius, _NAN)),
    "given": _given,
    "add": _add,
    "neg": lambda form, a: a._replace(high=-a.high, low=-a.low),
    "mul": _multiply,
    "div": _divide,
    "sqrt": _root,
    "choose": _choose,
    "middle": lambda form, a: a._replace(radius=a.radius * 0),
    "blurred": _blurred,
    "nearest": _nearest,
    "exponent": lambda form, a: _whole(a.exponent, select(a.exponent > NOTHING, 0, _NAN), form),
    "scaled": lambda form, a, n: a._replace(exponent=a.exponent + _plain(n, form).high, radius=a.radius + n.radius),
    "within": _within,
    "term": _term,
    "summed": lambda form, total, t: _normal(Pair(*total[:2]), ZERO, fma(t.radius, SERIES_SLOPE, SERIES_ERROR), form),
    "result": _result,
}
