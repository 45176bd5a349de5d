"""A formula with only the operations that a target has, in a shape that its compiler will leave alone."""

from __future__ import annotations

from collections.abc import Sequence

from opreg.backends.foreign.substitutes import spelling
from opreg.backends.foreign.targets import Target
from opreg.backends.widths import widened_steps
from opreg.formula.functions import spelt_out
from opreg.formula.nodes import ZERO, Node, const, node, rewrite, select, substitute
from opreg.formula.simplify import rounded
from opreg.numerics.ladder import operand
from opreg.numerics.precision import DOUBLE
from opreg.numerics.stand_in import gains_by_widening, stand_in

_QUOTIENTS, _POWERS = ("div", "sigmoid"), ("exp", "pow", "sqrt")
_SUMS, _PRODUCTS = ("add", "sub"), ("mul", "div")


def lower(roots: Sequence[Node], target: Target, compute: str) -> list[Node]:
    """Every operation in the result is a key of `target.names`, except perhaps `stored` and the row nodes.

    A ladder becomes its stand-in: in float64, as `widths.py` writes that, if the target has it and it gains by it.
    """

    def in_own_type(found: Node) -> Node | None:
        if found.op != "ladder" or ("widened" in target.names and gains_by_widening(found)):
            return None
        operands = {operand(index): x for index, x in enumerate(found.args[1:])}
        return substitute([stand_in(found, found.value.precision).whole], operands)[0]

    def in_float64(found: Node) -> Node | None:
        if found.op != "ladder":
            return None
        held = found.value.precision.rounded
        numbers = {operand(index): const(held(x.value)) for index, x in enumerate(found.args[1:]) if x.op == "const"}
        (steps,) = _spelt(substitute([stand_in(found, DOUBLE).whole], numbers), target, DOUBLE.name)
        return widened_steps(found, steps) if steps.op != "const" else steps

    roots = rewrite(roots, in_own_type)
    return rewrite(_spelt(roots, target, compute), in_float64)


def _spelt(roots: Sequence[Node], target: Target, compute: str) -> list[Node]:
    offered = target.names.keys() - (target.only_float32 if compute == "float64" else ())

    def spelt(current: Node) -> Node | None:
        if current.op == "stored" and current.value in (None, compute):
            return current.args[0]
        return None if current.op in offered else spelling(current, compute, "erfc" in offered)

    roots = rounded(spelt_out(roots))
    while (lowered := rewrite(roots, spelt)) != roots:
        roots = lowered
    return rewrite(roots, _guarded) if "opaque" in offered else roots


def _guarded(current: Node) -> Node | None:
    """XLA applies the algebra of the reals: (x + 1) - 1 becomes x, and 1 / x / x overflows as 1 / (x * x)."""
    if current.op == "add" and ZERO in current.args:  # This turns -0.0 into 0.0.
        (x,) = {*current.args} - {ZERO}
        return select(node("eq", x, 0), 0, x)
    args = [node("opaque", arg) if _would_merge(current, index) else arg for index, arg in enumerate(current.args)]
    return node(current.op, *args, value=current.value)


def _would_merge(current: Node, index: int) -> bool:
    op, inner, other = current.op, current.args[index], current.args[-1 - index]
    if op == "div" and inner.op in (_QUOTIENTS + _POWERS if index else _QUOTIENTS):
        return True
    if op in ("log", "pow"):
        return index == 0 and inner.op in _POWERS
    if op == "mul" and inner.op == other.op == "exp":
        return index == 0
    family = _SUMS if op in _SUMS else _PRODUCTS if op in _PRODUCTS else ()
    return _has_number(inner, family) and (_is_number(other) or (op in _PRODUCTS and _has_number(other, family)))


def _is_number(x: Node) -> bool:
    return x.op in ("const", "scalar")


def _has_number(x: Node, family: Sequence[str]) -> bool:
    return x.op in family and any(map(_is_number, x.args))
