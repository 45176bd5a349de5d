"""Definition nodes as the text that a person would write. It is valid in the formula language."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import FALSE, ONE, PI, ZERO, Node, const, node, printed, rewrite, var, walk
from opreg.formula.shorthands import SPELLINGS
from opreg.numerics.truth import exact_value

_DEEPEST_LINE = 100  # Deeper parts get lines of their own, since the parser limits a line's depth.
_EXACT_IN_EVERY_TYPE = {const(sixteenths / 16) for sixteenths in range(-256, 257)}


def formula_text(root: Node) -> str:
    lines, results = formula_lines([root])
    return "; ".join([*lines, *results])


def formula_lines(roots: Sequence[Node]) -> tuple[list[str], list[str]]:
    """The lines that name their shared parts, t1 and so on, and the text of each."""
    roots = rewrite(roots, _as_people_write)
    depths: dict[Node, int] = {}
    for found in walk(roots):
        depths[found] = (1 + max(map(depths.__getitem__, found.args), default=0)) % _DEEPEST_LINE
    lines, results = printed([*roots, *(found for found, depth in depths.items() if not depth)])
    return lines, results[: len(roots)]


def plainer(found: Node) -> Node | None:
    """Drops what an argument's value has made idle."""
    match found.op, found.args:
        case "lt" | "le" | "eq" | "ne" | "not", _ if all(n.op not in ("var", "sign", "stored") for n in walk([found])):
            holds = exact_value(node("select", found, 1, 0))  # It is NaN if a side is no real number.
            return node("truth", value=bool(evaluate([found], {})[0] if math.isnan(holds) else holds))
        case "stored", [x] if x.op == "var" or x in _EXACT_IN_EVERY_TYPE:
            return x
        case "fma", [a, b, c]:
            return a * b + c
        case "select", [condition, a, b] if condition.op == "truth" or a is b:
            return b if condition is FALSE else a
        case "select", [condition, *_] if condition.op == "lt" and found is SPELLINGS["sign"][1](condition.args[1]):
            return node("sign", condition.args[1])
        case "and" | "or", [a, b] if "truth" in (a.op, b.op):
            known, other = (a, b) if a.op == "truth" else (b, a)
            return other if known.value == (found.op == "and") else known
        case "add" | "sub", [a, b] if b.op == "const" and b.value <= 0:
            return node("sub" if found.op == "add" else "add", a, -b.value) if b.value else a
        case "mul" | "div" | "pow", [a, b] if b is ONE:
            return a
        case "mul", [a, b] if a is ONE:
            return b
        case "eq", [a, b] if a.op == "hypot" and b is ZERO and any(x.op == "const" and x.value for x in a.args):
            return FALSE
        case "neg", [x] if x.op == "const":
            return const(0 - x.value)
    return None


def _as_people_write(found: Node) -> Node | None:
    """Nodes know only `3.14...` and `0 < X`."""
    if found.op == "const" and abs(found.value) == PI.value:
        return var("pi") if found is PI else -var("pi")
    if found.op in ("lt", "le") and [arg.op for arg in found.args] == ["const", "var"]:
        return var(f"{found.args[1]} {'>' if found.op == 'lt' else '>='} {found.args[0]}")
    return None
