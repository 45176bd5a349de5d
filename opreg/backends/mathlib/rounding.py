"""floor and sqrt, for targets whose own will not do. Each is exact, or rounds as the instruction nearly always does."""

from __future__ import annotations

import math

from opreg.backends.mathlib.primitives import Format, bits, fma, round_to_even
from opreg.formula.bounds import UNKNOWN
from opreg.formula.nodes import Node, node, select

_SHIFT = 0.045  # of an octave. It makes the first guess at 1 / sqrt(x) err by 3.5% at most.
_NEWTON_STEPS = {32: 2, 64: 3}  # Each squares the error, and so does the last step, to below 2**-10 of a rounding.


def floor(x: Node, form: Format) -> Node:
    nearest = round_to_even(x, UNKNOWN, form)
    return select(x < nearest, nearest - 1, nearest)


def sqrt(x: Node, form: Format) -> Node:
    """Within 0.501 ULP. It needs fma."""
    is_small, lift = x < 2.0 ** -(form.bias // 2), form.bias * 3 // 8  # The residue must not underflow.
    lifted = x * select(is_small, 4.0**lift, 1)
    guess = node("bit_sub", bits(int(1.5 * (form.bias - _SHIFT) * 2**form.fraction_bits)), node("shr", lifted, value=1))
    root, half_inverse = lifted * guess, 0.5 * guess
    for _ in range(_NEWTON_STEPS[form.width]):
        error = fma(-root, half_inverse, 0.5)
        root, half_inverse = fma(root, error, root), fma(half_inverse, error, half_inverse)
    root = fma(fma(-root, root, lifted), half_inverse, root) * select(is_small, 2.0**-lift, 1)
    return select((x > 0) & (x < math.inf), root, select(x < 0, math.nan, x))
