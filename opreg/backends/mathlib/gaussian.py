"""erf and the normal distribution function."""

from __future__ import annotations

import math

from opreg.backends.mathlib.exponential import moderate_expm1, nearest_octave
from opreg.backends.mathlib.primitives import Format, clamp, fma, halves, polynomial
from opreg.formula.bounds import Bounds
from opreg.formula.nodes import Node, node, select


def erf(x: Node, known: Bounds, form: Format) -> Node:
    """Within 3 ULP. As 1 - exp(log(erfc)), one polynomial serves both near 0 and near 1."""
    a = clamp(abs(x), high=form.coefficients.erf_limit)
    log_erfc = fma(a, polynomial(a, [-term for term in form.coefficients.erf]), -a)
    return node("bit_or", abs(moderate_expm1(log_erfc, form)), form.sign_of(x))


def ndtr(x: Node, known: Bounds, form: Format) -> Node:
    """Within 10 ULP. The bound holds all the way down the negative tail."""
    table = form.coefficients
    negated = x.op == "neg"
    if negated:
        x = x.args[0]
    a = clamp(abs(x), high=math.sqrt(2 * math.log(2) * (form.bias + form.width)))  # There the scale is 0.
    n, tagged = nearest_octave(a * a, form.bias + form.width, form, factor=-0.5)
    # -a^2 / 2 = n ln(2) - r / 2. The square is not rounded until n's share is gone: exp would magnify its error.
    whole = n * (2 * table.ln2[0])
    if form.has_fma:
        r = fma(a, a, whole)
    else:
        high, low = halves(a, form)
        r = (high * high + whole) + low * (a + high)
    r = fma(n, 2 * table.ln2[1], r)
    series = [math.ldexp(term * (-0.5) ** power, -form.width) for power, term in enumerate((1, 1, *table.exp))]
    ratio = polynomial(a, table.ndtr_numerator) / polynomial(a, table.ndtr_denominator)
    tail = polynomial(r, series) * ratio * form.as_exponent(tagged)
    below, above = (1 - tail, tail) if negated else (tail, 1 - tail)
    return select(node("signbit", x), below, above)
