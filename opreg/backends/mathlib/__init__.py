"""Math functions built from primitives, shared by the CPU and CUDA back ends.

After `expand`, a formula holds only leaves, row nodes, `stored`, conditions, and these:

    add sub mul div neg abs sqrt floor select rarely
    fma                      fused where the target can, else a product and a sum
    bits                     a leaf: the number whose bit pattern is `value`
    bit_and bit_or bit_xor bit_add bit_sub
                             on the operands' bit patterns, as wrapping integers of the compute type's width
    shl shr sar              shift the bit pattern by `value`
    libm(needed, fast, *x)   the C function `value` of x where `needed`, else `fast`; for rare, finite inputs

A back end must round each primitive by itself: contracting or reordering them breaks the exact sums and products.
Each function states its error in units of the last place (ULP), as measured in both types, with and without fma.
"""

from __future__ import annotations

from collections.abc import Sequence

from opreg.backends.mathlib import coefficients
from opreg.backends.mathlib.exponential import exp, expm1, sech2, sigmoid, tanh
from opreg.backends.mathlib.gaussian import erf, ndtr
from opreg.backends.mathlib.logarithm import log, log1p, unit_log1p
from opreg.backends.mathlib.power import general_power
from opreg.backends.mathlib.primitives import Format, round_to_even
from opreg.backends.mathlib.tiny import around_tiny_operands
from opreg.backends.mathlib.trigonometric import atan, cos, sin
from opreg.formula.bounds import Bounds, bounds_of
from opreg.formula.functions import UNIT, spelt_out
from opreg.formula.nodes import Node, node, rebuilt, select, walk
from opreg.formula.simplify import rounded

__all__ = ["expand", "format_of"]

_FUNCTIONS = {each.__name__: each for each in (exp, expm1, log, log1p, tanh, sech2, sigmoid, erf, ndtr, sin, cos, atan)}
_FUNCTIONS["round"] = round_to_even
_LAYOUTS = {"float32": (32, 23, coefficients.FLOAT32), "float64": (64, 52, coefficients.FLOAT64)}


def format_of(compute: str, has_fma: bool) -> Format:
    return Format(*_LAYOUTS[compute], has_fma)


def expand(
    roots: Sequence[Node], compute: str, has_fma: bool, branches: bool = False, stalls: bool = False
) -> list[Node]:
    """Replace min, max, pow and the transcendental functions by primitives; and without `branches`, `rarely` too.

    With `stalls`, a few more steps keep subnormal numbers out of products. They change no bit.
    """
    bounds: dict[Node, Bounds] = {}

    def rule(current: Node, with_slope: bool) -> Node:
        op, args, result = current.op, current.args, current
        if op in ("min", "max"):
            result = _extreme(current, compute)
        elif op == "rarely" and not branches:
            result = select(*args)
        elif op == "pow":
            result = general_power(args[0], args[1], format_of(compute, has_fma))
        elif op == "log1p" and current.value == UNIT:
            result = unit_log1p(args[0], format_of(compute, has_fma), stalls)
        elif op == "tanh":
            result = tanh(args[0], bounds[args[0]], format_of(compute, has_fma), with_slope)
        elif op in _FUNCTIONS:
            result = _FUNCTIONS[op](args[0], bounds[args[0]], format_of(compute, has_fma))
        bounds[result] = bounds_of(current, [bounds[arg] for arg in args])
        return result

    roots = rounded(spelt_out(roots))
    roots = around_tiny_operands(roots, format_of(compute, has_fma)) if stalls else roots
    sloped = {found.args[0] for found in walk(roots) if found.op == "sech2"}
    return list(map(rebuilt(roots, lambda old, new: rule(new, sloped.issuperset(old.args))).__getitem__, roots))


def _extreme(current: Node, compute: str) -> Node:
    a, b = current.args
    if a.op in ("const", "scalar"):
        a, b = b, a
    b_wins = b < a if current.op == "min" else b > a
    # Arguments are never NaN, and a comparison with a NaN `a` is false, so one instruction is enough for them.
    if compute != "int64" and b.op not in ("const", "scalar"):
        b_wins = b_wins | node("ne", b, b)
    return select(b_wins, b, a)
