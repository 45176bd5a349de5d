"""pow, as exp(y log|x|) with the exponent kept to twice the digits."""

from __future__ import annotations

import math

from opreg.backends.mathlib.exponential import exp_range, nearest_octave, scale_twice
from opreg.backends.mathlib.logarithm import precise_log
from opreg.backends.mathlib.primitives import Format, clamp, equal, exact_product, exact_sum, fma, polynomial
from opreg.formula.nodes import Node, node, select


def general_power(x: Node, y: Node, form: Format) -> Node:
    """Within 1 ULP. The special cases are those of C."""
    size = abs(x)
    at_zero, at_infinity = select(y < 0, math.inf, 0), select(y < 0, 0, math.inf)
    result = select(equal(size, 0), at_zero, select(equal(size, math.inf), at_infinity, _finite_power(size, y, form)))
    whole = _is_whole(abs(y), form)
    odd = whole & ~_is_whole(0.5 * abs(y), form)
    result = node("bit_or", result, form.sign_of(select(odd, x, 0)))
    undefined = ((x < 0) & (x > -math.inf) & ~whole) | node("ne", x, x) | node("ne", y, y)
    return select(equal(y, 0) | equal(x, 1), 1, select(undefined, math.nan, result))


def _is_whole(size: Node, form: Format) -> Node:
    """Without floor, which is a call on the oldest x86."""
    all_whole = 2.0**form.fraction_bits
    return (size >= all_whole) | equal((size + all_whole) - all_whole, size)


def _finite_power(x: Node, y: Node, form: Format) -> Node:
    # Past this the result is 0, 1 or infinite for every x.
    y = clamp(y, -(2.0 ** (form.width + 8)), 2.0 ** (form.width + 8))
    logarithm = precise_log(x, form)
    high, low = exact_product(y, logarithm.high, form)
    inside = clamp(high, *exp_range(form))
    low = select(equal(inside, high), fma(y, logarithm.low, low), 0)
    n, tagged = nearest_octave(inside, 2 * form.bias, form)
    ln2 = form.coefficients.ln2
    r = exact_sum(fma(n, -ln2[0], inside), fma(n, -ln2[1], low))
    # Only the last sum rounds by much, so a power that the type can hold comes out exactly.
    leading = exact_sum(1.0, r.high)
    rest = fma(r.high * r.high, polynomial(r.high, form.coefficients.exp), fma(r.low, leading.high, leading.low))
    return scale_twice(leading.high + rest, tagged, form)
