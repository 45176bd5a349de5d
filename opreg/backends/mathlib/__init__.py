"""Math functions built from primitives, shared by the CPU and CUDA back ends.

After `expand`, a formula holds only leaves, row nodes, `stored`, conditions, and these:

    add sub mul div neg abs sqrt floor select rarely
    fma                      fused where the target can, else a product and a sum
    bits                     a leaf: the number whose bit pattern is `value`
    bit_and bit_or bit_xor bit_add bit_sub
                             on the operands' bit patterns, as wrapping integers of the compute type's width
    shl shr sar              shift the bit pattern by `value`
    libm(needed, fast, *x)   the C function `value` of x where `needed`, else `fast`; for rare, finite inputs
    call(*x)                 only where asked for: `value` is a name, and these primitives of the `OPERANDS`

A back end must round each primitive by itself: contracting or reordering them breaks the exact sums and products.
Each function states its error in units of the last place (ULP), as measured in both types, with and without fma.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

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
from opreg.formula.nodes import Node, node, rebuilt, select, substitute, var, walk
from opreg.formula.simplify import rounded

__all__ = ["OPERANDS", "expand", "format_of"]

OPERANDS = var("x"), var("y")

_FUNCTIONS = {each.__name__: each for each in (exp, expm1, log, log1p, tanh, sech2, sigmoid, erf, ndtr, sin, cos, atan)}
_FUNCTIONS["round"] = round_to_even
_LAYOUTS = {"float32": (32, 23, coefficients.FLOAT32), "float64": (64, 52, coefficients.FLOAT64)}


def format_of(compute: str, has_fma: bool) -> Format:
    return Format(*_LAYOUTS[compute], has_fma)


def expand(
    roots: Sequence[Node],
    compute: str,
    has_fma: bool,
    branches: bool = False,
    stalls: bool = False,
    calls: bool = False,
) -> list[Node]:
    """Replace min, max, pow and the transcendental functions by primitives; and without `branches`, `rarely` too.

    With `stalls`, a few more steps keep subnormal numbers out of products. They change no bit.
    With `calls`, for source that people read, each function's steps stand apart from the formula's.
    """
    bounds: dict[Node, Bounds] = {}

    def rule(current: Node, with_slope: bool) -> Node:
        op, args, result = current.op, current.args, current
        if op in ("min", "max"):
            result = _extreme(current, compute)
        elif op == "rarely" and not branches:
            result = select(*args)
        elif op == "pow" or op in _FUNCTIONS:
            steps = steps_of(current, with_slope)
            result = _called(op, steps, args) if calls else steps(*args)
        bounds[result] = bounds_of(current, [bounds[arg] for arg in args])
        return result

    def steps_of(current: Node, with_slope: bool) -> Callable[..., Node]:
        form = format_of(compute, has_fma)
        if current.op == "pow":
            return partial(general_power, form=form)
        if current.op == "log1p" and current.value == UNIT:
            return partial(unit_log1p, form=form, stalls=stalls)
        steps = partial(_FUNCTIONS[current.op], known=bounds[current.args[0]], form=form)
        return partial(steps, with_slope=with_slope) if current.op == "tanh" else steps

    roots = rounded(spelt_out(roots))
    roots = around_tiny_operands(roots, format_of(compute, has_fma)) if stalls else roots
    sloped = {found.args[0] for found in walk(roots) if found.op == "sech2"}
    return list(map(rebuilt(roots, lambda old, new: rule(new, sloped.issuperset(old.args))).__getitem__, roots))


def _called(name: str, steps: Callable[..., Node], args: Sequence[Node]) -> Node:
    if name in ("sigmoid", "ndtr") and args[0].op == "neg":  # Inlined, it shares its work with that of the operand.
        return node("call", *args[0].args, value=(f"{name}_of_minus", steps(-OPERANDS[0])))
    body = steps(*OPERANDS[: len(args)])
    if body.op != "libm":
        return node("call", *args, value=(name, body))
    (needed,) = substitute(body.args[:1], dict(zip(OPERANDS, args)))
    return node("libm", needed, node("call", *args, value=(name, body.args[1])), *args, value=body.value)


def _extreme(current: Node, compute: str) -> Node:
    a, b = current.args
    if a.op in ("const", "scalar"):
        a, b = b, a
    b_wins = b < a if current.op == "min" else b > a
    # Arguments are never NaN, and a comparison with a NaN `a` is false, so one instruction is enough for them.
    if compute != "int64" and b.op not in ("const", "scalar"):
        b_wins = b_wins | node("ne", b, b)
    return select(b_wins, b, a)
