"""Rewrites that keep a formula's meaning, and the rule that NaN in gives NaN out."""

from __future__ import annotations

from collections.abc import Sequence

from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import (
    CONDITIONS,
    FALSE,
    ONE,
    ROW_REDUCTIONS,
    TRUE,
    Node,
    const,
    node,
    rewrite,
    select,
    split_rare,
    walk,
)

_MAX_MULTIPLIED_POWER = 8


def simplify(roots: Sequence[Node]) -> list[Node]:
    """Fold constants and drop what changes no bit. `x + 0` stays: it turns -0.0 into +0.0."""
    return rewrite(roots, simpler)


def simpler(current: Node) -> Node:
    """The same for one node, whose operands are simple already."""
    return _simpler(current) or current


def _simpler(current: Node) -> Node | None:
    op, args = current.op, current.args
    if args and op != "stored" and op not in ROW_REDUCTIONS and all(arg.op in ("const", "truth") for arg in args):
        (value,) = evaluate([current], {})
        return (TRUE if value else FALSE) if op in CONDITIONS else const(value)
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
        if op in ("lt", "le", "eq", "ne") and tainted:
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
        elif tainted and op not in CONDITIONS and op != "pow":
            is_nan.add(current)
    return root if root in is_nan else select(node("ne", source, source), source, root)


def count_flops(roots: Sequence[Node]) -> int:
    """Arithmetic operations and function calls for one element; choices and conditions are free."""
    free = ("select", "stored", *CONDITIONS)
    return sum(1 for found in walk(split_rare(roots)[0]) if found.args and found.op not in free)
