"""exp and its relatives. Each writes its argument as n ln(2) + r, with n whole and |r| <= ln(2) / 2."""

from __future__ import annotations

import math

from opreg.backends.mathlib.primitives import Format, bits, clamp, fma, polynomial
from opreg.formula.bounds import Bounds
from opreg.formula.nodes import Node, node, select

_LN2 = math.log(2)
_HEADROOM = 8  # octaves, so that a numerator stays normal down to the lower end of `exp_range`


def exp_range(form: Format) -> Bounds:
    """exp overflows at the upper end. At the lower it is so far below all subnormals that no processor stalls."""
    return Bounds(-(form.bias + form.width + 2) * _LN2, (form.bias + 2) * _LN2)


def nearest_octave(x: Node, offset: int, form: Format, factor: float = 1.0) -> tuple[Node, Node]:
    """n for the argument `factor * x`, and a number whose lowest bits hold n + offset."""
    tagged = fma(x, factor / _LN2, form.rounder + offset)
    return tagged - (form.rounder + offset), tagged


def remainder(x: Node, n: Node, form: Format) -> Node:
    high, low = form.coefficients.ln2
    return fma(n, -low, fma(n, -high, x))


def scale_twice(value: Node, tagged: Node, form: Format) -> Node:
    """value * 2^n, where `tagged` holds n + 2 bias. Only the second factor can round, overflow or underflow."""
    half = node("shr", tagged, value=1)
    return value * form.as_exponent(half) * form.as_exponent(node("bit_sub", tagged, half))


def exp(x: Node, known: Bounds, form: Format) -> Node:
    """Within 1.5 ULP."""
    series = (1.0, 1.0, *form.coefficients.exp)
    if known.high > (form.bias - form.width) * _LN2:
        x = clamp(x, *exp_range(form), known)
        n, tagged = nearest_octave(x, 2 * form.bias, form)
        return scale_twice(polynomial(remainder(x, n, form), series), tagged, form)
    # With room above, one factor reaches the subnormals: it is 2^width too large, and the series as much too small.
    x = clamp(x, -(form.bias + form.width) * _LN2, known=known)  # There the factor is 0.
    n, tagged = nearest_octave(x, form.bias + form.width, form)
    lowered = [math.ldexp(term, -form.width) for term in series]
    return polynomial(remainder(x, n, form), lowered) * form.as_exponent(tagged)


def _small_expm1(r: Node, form: Format) -> Node:
    return fma(r * r, polynomial(r, form.coefficients.exp), r)


def _saturation(form: Format) -> float:
    """Beyond this, exp(-x) vanishes beside 1."""
    return (form.fraction_bits + 4) * _LN2


def moderate_expm1(x: Node, form: Format) -> Node:
    """expm1 where 2^n is a normal number. A zero loses its sign."""
    n, tagged = nearest_octave(x, form.bias, form)
    scale = form.as_exponent(tagged)
    return fma(scale, _small_expm1(remainder(x, n, form), form), scale - 1)


def expm1(x: Node, known: Bounds, form: Format) -> Node:
    """Within 2.5 ULP."""
    inside = clamp(x, -_saturation(form), (form.bias + 1.25) * _LN2, known)
    if known.high < (form.bias - 1) * _LN2:
        return node("bit_or", moderate_expm1(inside, form), form.sign_of(x))
    # 2^n may overflow where the result does not, so half the result comes first. That would round a subnormal.
    n, tagged = nearest_octave(inside, form.bias - 1, form)
    scale = form.as_exponent(tagged)
    half = fma(scale, _small_expm1(remainder(inside, n, form), form), scale - 0.5)
    return select(abs(x) < 2.0 ** (2 - form.bias), x, half + half)


def _tanh_parts(x: Node, form: Format, with_slope: bool) -> tuple[Node, Node, Node]:
    """By the addition rule, from tanh(n ln(2) / 2) = (2^n - 1) / (2^n + 1) and a short series.

    Gives the numerator and the denominator of tanh |x|, and the difference of their squares.
    """
    last = form.bias + form.fraction_bits + 4  # From this n on, the slope rounds to 0.
    size = clamp(abs(x), high=(last * _LN2 if with_slope else _saturation(form)) / 2)
    n, tagged = nearest_octave(size, form.bias, form, factor=2)
    # The error of a rounded ln(2) grows with n, but the slope of tanh falls faster.
    h = fma(n, -_LN2 / 2, size) if form.has_fma else remainder(size, 0.5 * n, form)
    # Once tanh is 1, 2^n need grow no further: the rest of n lowers the slope instead.
    capped = clamp(tagged, high=form.rounder + form.bias + form.width) if with_slope else tagged
    square, scale = h * h, form.as_exponent(capped)
    small = fma(h * square, polynomial(square, form.coefficients.tanh), h)
    below, above = scale - 1, scale + 1
    # `lowered` is 2^lift too small, so that it is exactly 0 at the last n: a division that underflows is slow.
    lift = form.bias + 2 * form.width - last
    lowered = node("bit_add", scale, form.as_exponent(node("bit_sub", capped, node("bit_add", tagged, bits(lift)))))
    difference = fma(small * -(2.0 ** (lift + 2)), small, 2.0 ** (lift + 2)) * lowered
    return fma(above, small, below), fma(below, small, above), difference


def tanh(x: Node, known: Bounds, form: Format, with_slope: bool = False) -> Node:
    """Within 3 ULP. `with_slope` changes no bit, but shares the work with sech2."""
    numerator, denominator, _ = _tanh_parts(x, form, with_slope)
    return node("bit_or", numerator / denominator, form.sign_of(x))


def sech2(x: Node, known: Bounds, form: Format) -> Node:
    """tanh's slope. It errs by less than rounding x would."""
    _, denominator, difference = _tanh_parts(x, form, True)
    return difference / (denominator * denominator)


def sigmoid(x: Node, known: Bounds, form: Format) -> Node:
    """Within 3 ULP. sigmoid(x) and sigmoid(-x) share all but the numerator and the division."""
    negated = x.op == "neg"
    if negated:
        x = x.args[0]
    x = clamp(x, exp_range(form).low, -exp_range(form).low)
    n, tagged = nearest_octave(x, 0, form)
    if form.has_fma and form.width == 32:
        # Here the first step is close enough for the square, which then need not wait for the second.
        rough = fma(n, -form.rounded(_LN2), x)
        r = fma(n, form.rounded(_LN2) - _LN2, rough)
    else:
        rough = r = remainder(x, n, form)
    # exp(x) = above / below, which leaves one division for all. Both are raised so that neither is subnormal.
    odd, even = (
        polynomial(rough * rough, [math.ldexp(term, form.width + _HEADROOM) for term in series])
        for series in (form.coefficients.sigmoid_odd, form.coefficients.sigmoid_even)
    )
    # Once `below` is lost in the sum, `above` need grow no further: the rest of n lowers the numerator instead.
    capped = clamp(tagged, high=form.rounder + form.width)
    # Adding to the exponent spoils a NaN, but `below` still carries it into the divisor.
    above, below = node("bit_add", fma(r, odd, even), form.as_exponent(capped)), fma(-r, odd, even)
    lowered = node("bit_add", below, form.as_exponent(node("bit_sub", capped, tagged)))
    return (lowered if negated else above) / (above + below)
