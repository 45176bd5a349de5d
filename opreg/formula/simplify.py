"""Rewrites that keep a formula's meaning, and the rule that NaN in gives NaN out."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

from opreg.formula.evaluate import Computed, evaluate
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import (
    COMPARISONS,
    CONDITIONS,
    EULER,
    FALSE,
    ONE,
    PI,
    ROW_REDUCTIONS,
    TRUE,
    Node,
    const,
    node,
    rebuilt,
    rewrite,
    select,
    split_rare,
    substitute,
    walk,
)

_MAX_MULTIPLIED_POWER = 8
_MAX_RATIONAL_POWER, _MAX_RATIONAL_BITS = 160, 4096  # Enough for any power of two that float32 holds.
_RATIONAL: dict[str, Callable[..., Any]] = {name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")}
_RATIONAL |= {"abs": abs, "min": min, "max": max, "floor": math.floor, "ceil": math.ceil, "round": round}


def simplify(roots: Sequence[Node]) -> list[Node]:
    """Drop what changes no value, and fold constants where that is exact. `x + 0` stays: it turns -0.0 into +0.0."""
    return rewrite(roots, simpler)


def simplified_at(root: Node, leaf: Node, point: Node) -> Node:
    return simplify(substitute([root], {leaf: point}))[0]


def weakened(test: Node, is_kept: Callable[[Node], object]) -> Node:
    """It holds wherever `test` does, and asks only those of its clauses that are kept."""

    def is_clause(found: Node) -> bool:
        return found.op not in ("and", "or")

    def rule(old: Node, new: Node) -> Node:
        return (old if is_kept(old) else TRUE) if is_clause(old) else simpler(new)

    return rebuilt([test], rule, is_clause)[test]


def simpler(current: Node) -> Node:
    """The same for one node, whose operands are simple already."""
    return (_folded(current) if _is_foldable(current) and _folds_exactly(current) else _simpler(current)) or current


def rounded(roots: Sequence[Node]) -> list[Node]:
    """As `simplify`, but all constants are folded, in float64. The result is for computing, and defines nothing."""
    return rewrite(roots, rounder)


def rounder(current: Node) -> Node:
    return (_folded(current) if _is_foldable(current) else _simpler(current)) or current


def _is_foldable(current: Node) -> bool:
    is_operation = current.args and current.op != "stored" and current.op not in ROW_REDUCTIONS
    return bool(is_operation) and all(arg.op in ("const", "truth") for arg in current.args)


def _folded(current: Node) -> Node:
    if (exact := rational(current)) is not None and exact and (decimal := _as_decimal(exact)):
        return decimal
    (value,) = evaluate([current], {})
    return (TRUE if value else FALSE) if current.op in CONDITIONS else const(value)


def _folds_exactly(current: Node) -> bool:
    numbers = [arg for arg in current.args if arg.op == "const"]
    if current.op in CONDITIONS or not all(math.isfinite(arg.value) for arg in numbers):
        return True
    if (exact := rational(current)) is not None:
        return not exact or _as_decimal(exact) is not None
    (value,) = evaluate([current], {})
    return current.op in FUNCTIONS and numbers[0].value in (0, 1) and float(value) in (0, 0.5, 1)


def _as_decimal(number: Fraction) -> Node | None:
    fits = abs(number) < sys.float_info.max and decimal_of(float(number)) == number
    return const(float(number)) if fits else None


@lru_cache(maxsize=1024)
def decimal_of(number: float) -> Fraction | None:
    """What a constant or an argument means, if that is rational."""
    is_rational = math.isfinite(number) and abs(number) not in (PI.value, EULER.value)
    return Fraction(repr(number)) if is_rational else None


def rational(root: Node, leaves: Mapping[Node, float] | None = None) -> Fraction | None:
    """The exact value of an expression of constants and of `leaves`, where fractions of modest size can tell it."""
    values: dict[Node, Fraction] = {}
    for found in walk([root]):
        number = found.value if found.op == "const" else (leaves or {}).get(found)
        args = [values[arg] for arg in found.args]
        value = _rational_step(found.op, args) if number is None else decimal_of(number + 0)
        if value is None or max(abs(value.numerator), value.denominator).bit_length() > _MAX_RATIONAL_BITS:
            return None
        values[found] = value
    return values[root]


def _rational_step(op: str, args: Sequence[Fraction]) -> Fraction | None:
    match op, args:
        case "div", [a, b] if b:
            return a / b
        case "pow", [a, b] if b.denominator == 1 and abs(b) <= _MAX_RATIONAL_POWER and (a or b >= 0):
            return a ** int(b)
        case "sqrt", [a] if a >= 0 and (root := Fraction(math.isqrt(a.numerator), math.isqrt(a.denominator))) ** 2 == a:
            return root
    return Fraction(_RATIONAL[op](*args)) if op in _RATIONAL else None


def _simpler(current: Node) -> Node | None:
    op, args = current.op, current.args
    if op in ("select", "rarely"):
        return args[1] if args[0] is TRUE or args[1] is args[2] else args[2] if args[0] is FALSE else None
    if op in ("and", "or"):
        neutral, decisive = (TRUE, FALSE) if op == "and" else (FALSE, TRUE)
        return decisive if decisive in args else args[1 - args.index(neutral)] if neutral in args else None
    if op in ("mul", "div") and args[1] is ONE:
        return args[0]
    if op == "mul" and args[0] is ONE:
        return args[1]
    if op == "mul" and args[0].op == "const" and args[1].op == "neg":
        return -args[0].value * args[1].args[0]
    if op == "abs" and args[0].op == "abs":
        return args[0]
    if op in ("neg", "abs") and args[0].op == "neg":
        return args[0].args[0] if op == "neg" else abs(args[0].args[0])
    if op == "pow" and args[1].op == "const":
        return _constant_power(args[0], float(args[1].value))
    return None


def _constant_power(base: Node, exponent: float) -> Node | None:
    if exponent == 0.5:
        return node("sqrt", base)
    if exponent == -1:
        return 1 / base
    if not exponent.is_integer() or not -2 <= exponent <= _MAX_MULTIPLIED_POWER:
        return None
    if exponent < 0:
        return 1 / base / base
    power = base if exponent else ONE
    for bit in bin(int(exponent))[3:]:
        power = power * power * base if bit == "1" else power * power
    return power


def propagate_nan(root: Node, source: Node) -> Node:
    """`root`, made NaN wherever `source` is. A formula that is so already is returned as it is."""
    is_nan = {source}
    verdict: dict[Node, bool] = {TRUE: True, FALSE: False}
    for current in walk([root]):
        op, args = current.op, current.args
        tainted = any(arg in is_nan for arg in args)
        if op in COMPARISONS and tainted:
            verdict[current] = op == "ne"
        elif op == "not" and args[0] in verdict:
            verdict[current] = not verdict[args[0]]
        elif op in ("and", "or"):
            known = [verdict.get(arg) for arg in args]
            if (op == "or") in known or None not in known:
                verdict[current] = any(known) if op == "or" else all(known)
        elif op in ("select", "rarely"):
            arms = args[1:] if args[0] not in verdict else [args[1] if verdict[args[0]] else args[2]]
            if is_nan.issuperset(arms):
                is_nan.add(current)
        elif tainted and isinstance(current.value, Computed):  # Its choices may lose a NaN.
            steps = current.value.usually(args)
            is_nan.update([current] * (steps is None or propagate_nan(steps, source) is steps))
        elif tainted and op not in CONDITIONS and op != "pow":
            is_nan.add(current)
    return root if root in is_nan else select(node("ne", source, source), source, root)


def usual_steps(roots: Sequence[Node]) -> list[Node]:
    """Without the careful paths, and with the steps inside a `Computed` node in its place."""
    plain = rewrite(split_rare(roots)[0], lambda x: x.value.usually(x.args) if isinstance(x.value, Computed) else None)
    return walk(plain)


def count_flops(roots: Sequence[Node]) -> int:
    """Arithmetic operations and function calls for one element; choices and conditions are free."""
    free = ("select", "stored", *CONDITIONS)
    return sum(1 for found in usual_steps(roots) if found.args and found.op not in free)
