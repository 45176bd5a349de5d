"""A form's last touches, each worth an instruction or two; and what it then costs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from opreg.formula.bounds import Bounds, bounds_of
from opreg.formula.functions import UNIT, spelt_out
from opreg.formula.nodes import Node, const, node, rewrite, split_rare, walk
from opreg.formula.simplify import rounded

# In instructions on a vector. The second of a pair on one operand shares most of its work with the first.
_COSTS = {"exp": 12, "expm1": 15, "log": 20, "log1p": 18, "tanh": 18, "sech2": 22, "sigmoid": 19, "erf": 28, "ndtr": 30}
_COSTS |= {"sin": 20, "cos": 20, "atan": 20, "pow": 90, "div": 4, "sqrt": 5}
_FAMILIES = {"sech2": "tanh", "cos": "sin"}
_SHARED_COST = 5


def cost(root: Node) -> float:
    total, families = 0, set()
    for found in walk(split_rare(contracted([root]))[0]):
        if found.args:
            operand = found.args[0].args[0] if found.args[0].op == "neg" else found.args[0]
            family = _FAMILIES.get(found.op, found.op), operand
            total += _SHARED_COST if family in families else _COSTS.get(found.op, 1)
            families.update([family] if family[0] in ("tanh", "sigmoid", "sin") else [])
    return total


def _with_factor(found: Node) -> tuple[float, Node]:
    if found.op == "neg":
        return -1.0, found.args[0]
    if found.op == "mul" and found.args[0].op == "const":
        return found.args[0].value, found.args[1]
    return 1.0, found


def _scaled(factor: float, rest: Node) -> Node:
    factor = round(factor) if abs(factor - round(factor)) < 4e-16 * abs(factor) else factor  # sqrt(2) / sqrt(2)
    return rest if factor == 1 else -rest if factor == -1 else factor * rest


def _gathered(found: Node) -> Node | None:
    """Constant factors meet in front."""
    if found.op == "div" and found.args[1].op == "const" and 1e-20 < abs(found.args[1].value) < 1e20:
        found = found.args[0] * const(1 / found.args[1].value)
    if found.op == "neg" and (inner := _with_factor(found.args[0]))[0] != 1:
        return _scaled(-inner[0], inner[1])
    if found.op != "mul":
        return found
    a, b = sorted(found.args, key=lambda arg: arg.op != "const")
    (first, left), (second, right) = _with_factor(a), _with_factor(b)
    if not 1e-20 < abs((a.value if a.op == "const" else first) * second) < 1e20:
        return a * b
    if a.op == "const":
        return _scaled(a.value * second, right)
    return _scaled(first * second, left * right) if first != 1 and second != 1 and first * second in (1, -1) else found


def polished(root: Node) -> Node:
    bounds: dict[Node, Bounds] = {}

    def finish(found: Node) -> Node:
        found = _gathered(found) or found
        for each in walk([found], bounds.__contains__):
            if each not in bounds:
                bounds[each] = bounds_of(each, [bounds[arg] for arg in each.args])
        if found.op == "log1p" and bounds[found.args[0]].low >= 0 and bounds[found.args[0]].high <= 1:
            return node("log1p", *found.args, value=UNIT)
        return found

    return rewrite(rounded(spelt_out(rounded([root]))), finish)[0]


def contracted(roots: Sequence[Node], keep: frozenset[Node] = frozenset()) -> list[Node]:
    """A product that only feeds a sum is rounded together with it, except in `keep`."""
    uses = Counter([*roots, *(arg for found in walk(roots) for arg in found.args)])
    done: dict[Node, Node] = {}
    for old in walk(roots):
        done[old] = node(old.op, *(done[arg] for arg in old.args), value=old.value)
        products = [arg for arg in old.args if arg.op == "mul" and uses[arg] == 1]
        if old.op in ("add", "sub") and products and old not in keep:
            (a, b), is_first = (done[arg] for arg in products[0].args), products[0] is old.args[0]
            other = done[old.args[1 if is_first else 0]]
            signed = (a, other) if old.op == "add" else (a, -other) if is_first else (-a, other)
            done[old] = node("fma", signed[0], b, signed[1])
    return rounded([done[root] for root in roots])
