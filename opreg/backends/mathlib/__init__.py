"""Math functions built from primitives, shared by the CPU and CUDA back ends.

After `expand`, a formula holds only leaves, row nodes, `stored`, conditions, and these:

    add sub mul div neg abs sqrt floor select
    fma                      fused where the target can, else a product and a sum
    bits                     a leaf: the number whose bit pattern is `value`
    bit_and bit_or bit_xor bit_add bit_sub
                             on the operands' bit patterns, as wrapping integers of the compute type's width
    shl shr sar              shift the bit pattern by `value`
    libm(needed, fast, *x)   the C function `value` of x where `needed`, else `fast`; for rare inputs only
"""

from __future__ import annotations

from collections.abc import Sequence

from opreg.formula.nodes import TRUE, ZERO, Node, node, rewrite, select
from opreg.formula.simplify import simplify


def expand(roots: Sequence[Node], compute: str, has_fma: bool) -> list[Node]:
    """Replace min, max, pow and the transcendental functions by primitives."""

    def rule(current: Node) -> Node | None:
        if current.op in ("min", "max"):
            return _extreme(current, compute)
        x = current.args[0] if current.args else ZERO
        if current.op in ("exp", "log", "sin", "cos", "tanh", "erf", "expm1", "log1p", "pow"):
            return node("libm", TRUE, ZERO, *current.args, value=current.op)
        if current.op == "sigmoid":
            decay = node("libm", TRUE, ZERO, -abs(x), value="exp")
            return select(x < 0, decay, 1) / (1 + decay)
        if current.op == "ndtr":
            return 0.5 * node("libm", TRUE, ZERO, x * -(0.5**0.5), value="erfc")
        return None

    return rewrite(simplify(roots), rule)


def _extreme(current: Node, compute: str) -> Node:
    a, b = current.args
    if a.op in ("const", "scalar"):
        a, b = b, a
    b_wins = b < a if current.op == "min" else b > a
    # Arguments are never NaN, and a comparison with a NaN `a` is false, so one instruction is enough for them.
    if compute != "int64" and b.op not in ("const", "scalar"):
        b_wins = b_wins | node("ne", b, b)
    return select(b_wins, b, a)
