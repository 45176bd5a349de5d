"""sin, cos and atan. The first two write |x| as n pi / 2 + r, and share all but the last choice."""

from __future__ import annotations

import math

from opreg.backends.mathlib.primitives import Format, bits, fma, polynomial
from opreg.formula.bounds import Bounds
from opreg.formula.nodes import Node, node, select


def sin(x: Node, known: Bounds, form: Format) -> Node:
    """Within 2.5 ULP."""
    fast = node("bit_xor", _shifted_sine(abs(x), 0, form), form.sign_of(x))
    return node("libm", abs(x) > _limit(form), fast, x, value="sin")


def cos(x: Node, known: Bounds, form: Format) -> Node:
    """Within 2.5 ULP."""
    return node("libm", abs(x) > _limit(form), _shifted_sine(abs(x), 1, form), x, value="cos")


def _limit(form: Format) -> float:
    """Beyond this the parts of pi / 2 are too few, and the C library takes over."""
    return 2.0 ** (form.width // 2) if form.has_fma else 1.5 * form.coefficients.short_quadrants


def _shifted_sine(size: Node, quadrants: int, form: Format) -> Node:
    """sin(size + quadrants pi / 2)."""
    table = form.coefficients
    tagged = fma(size, 2 / math.pi, form.rounder)
    n, r = tagged - form.rounder, size
    for part in table.half_pi if form.has_fma else table.short_half_pi:
        r = fma(n, -part, r)
    square = r * r
    sine = fma(r * square, polynomial(square, table.sin), r)
    cosine = polynomial(square, (1, -0.5, *table.cos))
    if quadrants:
        tagged = node("bit_add", tagged, bits(quadrants))
    odd = node("signbit", node("shl", tagged, value=form.width - 1))
    return node("bit_xor", select(odd, cosine, sine), form.sign_of(node("shl", tagged, value=form.width - 2)))


def atan(x: Node, known: Bounds, form: Format) -> Node:
    """Within 2.5 ULP. Beyond 1 it is pi / 2 + atan(-1 / x)."""
    is_far = abs(x) > 1
    r = select(is_far, -1 / abs(x), abs(x))
    near = fma(r * (r * r), polynomial(r * r, form.coefficients.atan), r)
    high, low = form.coefficients.half_pi[:2]
    return node("bit_or", select(is_far, (near + low) + high, near), form.sign_of(x))
