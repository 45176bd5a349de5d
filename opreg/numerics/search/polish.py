"""A form's last touches, each worth an instruction or two; and what it then costs."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opreg.formula.functions import FUNCTIONS, spelt_out
from opreg.formula.nodes import ONE, Node, const, dependents, node, rewrite, split_rare, walk
from opreg.formula.simplify import simpler, simplify
from opreg.numerics.finish import contracted, folded, with_unit_logarithms
from opreg.numerics.truth import exact_value

_COSTS = {name: each.cost for name, each in FUNCTIONS.items()} | {"pow": 90, "div": 4, "hypot": 12}
_SHARED_COST = 5  # of the second function of a family
_WIDE_COST, LANES = 14, 8  # Usual inputs give up so many instructions, to spare wide ones a few hundred.


def cost(root: Node, beside: Sequence[Node] = ()) -> float:
    """In instructions on a vector. It leaves out the steps that it shares with the forms `beside` it."""
    if not beside:
        return _total(contracted(folded([root])))
    steps = split_rare(contracted(spelt_out(with_unit_logarithms(folded([root])))))[0]
    return _total([*beside, *steps]) - _total(beside)


def wide_penalty(share: float) -> float:
    """For a form that fails on this share of wide inputs. One lane holds up its whole vector."""
    return _WIDE_COST * (1 - (1 - share) ** LANES)


def _total(roots: Sequence[Node]) -> float:
    total, families = 0, set()
    for found in walk(roots):
        if found.args:
            operand = found.args[0].args[0] if found.args[0].op == "neg" else found.args[0]
            family = FUNCTIONS[found.op].family if found.op in FUNCTIONS else ""
            total += _SHARED_COST if (family, operand) in families else _COSTS.get(found.op, 1)
            families.update([(family, operand)] if family else [])
    return total


def _scaled(factor: Node, rest: Node) -> Node:
    is_constant = not any(found.op == "var" for found in walk([factor]))
    if is_constant and math.isclose(abs(value := exact_value(factor)), 1, rel_tol=1e-15):
        return rest if value > 0 else simpler(-rest)
    return factor * rest


def polished(root: Node, x: Node) -> Node:
    """Factors that do not depend on x meet in front, where they are multiplied out before the kernel runs."""
    (root,) = simplify([root])
    moving, done = dependents([root], [x]), dict[Node, Node]()

    def split(found: Node) -> tuple[Node, Node]:
        if found.op == "neg":
            factor, rest = split(found.args[0])
            return simpler(-factor), rest
        return (found.args[0], found.args[1]) if found.op == "mul" and found.args[0] not in moving else (ONE, found)

    def gathered(op: str, a: Node, b: Node) -> Node:
        if op == "div" and b not in moving:
            op, b = "mul", simpler(1 / b)
        if op != "mul":
            return node(op, a, b)
        a, b = (b, a) if b not in moving else (a, b)
        (first, left), (second, right) = split(a), split(b)
        if a not in moving:
            return _scaled(simpler(a * second), right)
        return a * b if ONE in (first, second) or a is b else _scaled(simpler(first * second), left * right)

    for old in walk([root]):
        args = [done[arg] for arg in old.args]
        is_product = old in moving and old.op in ("mul", "div")
        done[old] = gathered(old.op, *args) if is_product else node(old.op, *args, value=old.value)
        moving.update(dependents([done[old]], [x]) if is_product else [done[old]] * (old in moving))
    return _with_fewer_negations(done[root])


def _with_fewer_negations(root: Node) -> Node:
    """Signs move outwards until two meet, or a sum or a number takes one in."""

    def moved(found: Node) -> Node | None:
        op, signs = found.op, [arg.op == "neg" for arg in found.args]
        sizes = [arg.args[0] if is_negated else arg for arg, is_negated in zip(found.args, signs)]
        if op == "neg":
            return _negated(found.args[0])
        if op in ("mul", "div") and any(signs):
            return node(op, *sizes) if all(signs) else _negated(node(op, *sizes))
        if op in ("add", "sub") and any(signs):
            (a, b), is_taken = sizes, signs[1] != (op == "sub")
            return (-(a + b) if is_taken else b - a) if signs[0] else a - b if is_taken else a + b
        return None

    return rewrite([root], moved)[0]


def _negated(found: Node) -> Node:
    if found.op == "mul" and found.args[0].op == "const":
        return const(-found.args[0].value) * found.args[1]
    return simpler(-found)
