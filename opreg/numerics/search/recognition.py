"""One well-conditioned function for all its spellings. They are told by their values, so they need no list."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial, reduce

import numpy as np

from opreg.formula.evaluate import apply, evaluate
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import EULER, ONE, Node, const, node, select, variables, walk
from opreg.formula.simplify import simplify
from opreg.numerics.search.constants import is_long_decimal, snapped
from opreg.numerics.truth import exact_value

_KNOWN: list[Callable[[Node], Node]] = [
    *(lambda u, op=op: node(op, u) for op in ("sigmoid", "tanh", "softplus", "expm1", "log1p", "ndtr", "erf")),
    *(lambda u, op=op: node(op, u) for op in ("sinh", "cosh", "sech2", "asinh")),
    lambda u: node("sin", u) ** 2,
]
_SMOOTH = frozenset({"add", "sub", "mul", "div", "neg", "pow", *FUNCTIONS} - {"floor", "ceil", "round"})
_STRETCHES = {x: const(x) for x in (1, -1, 2, -2, 0.5, -0.5)}
_STRETCHES |= {math.sqrt(2): node("sqrt", 2), -math.sqrt(2): -node("sqrt", 2)}
_POINTS = np.array([-0.43, -0.11, 0.07, 0.31, 0.47, 1.9, -2.3])
_MAX_NODES = 72
_PRODUCTS, _MAX_FACTORED = ("neg", "mul", "div"), 12  # nodes; each squaring doubles the list of factors
_PROBE = node("var", value="a probe")

Product = tuple[float, tuple[tuple[Node, int], ...]]


@lru_cache(maxsize=4096)
def _is_constant(root: Node) -> bool:
    return all(
        found.op == "const" or found.op in _SMOOTH for found in walk([root], lambda found: found.op not in _SMOOTH)
    )


def _factored(root: Node) -> Product:
    """A number, and the other factors with exponents of 1 or -1."""
    if _is_constant(root):
        return exact_value(root), ()
    if root.op not in _PRODUCTS or len(walk([root], lambda x: x.op not in _PRODUCTS)) > _MAX_FACTORED:
        return 1.0, ((root, 1),)
    (a, left), (b, right) = _factored(root.args[0]), (-1.0, ()) if root.op == "neg" else _factored(root.args[1])
    if root.op != "div" or not b:
        return (a * b, left + right) if root.op != "div" else (1.0, ((root, 1),))
    return a / b, left + tuple((factor, -power) for factor, power in right)


def _key(factors: Sequence[tuple[Node, int]]) -> frozenset[tuple[Node, int, int]]:
    return frozenset((*each, factors.count(each)) for each in factors)


def _multiplied(number: float, factors: Sequence[tuple[Node, int]], like: Node) -> Node:
    number = short if math.isclose(number, short := float(f"{number:.8g}"), rel_tol=1e-13) else number
    total = reduce(lambda total, each: total * each[0] if each[1] > 0 else total / each[0], factors, ONE)
    return simplify([-total if number == -1 else snapped([const(number)], like)[0] * total])[0]


@lru_cache(maxsize=256)
def _table(stretch: float) -> np.ndarray:
    return np.array([evaluate([known(_PROBE)], {_PROBE: stretch * _POINTS})[0] for known in _KNOWN])


def _values(root: Node, core: frozenset[tuple[Node, int, int]], size: float) -> np.ndarray | None:
    """Where `size` times the core runs through the points; None if it depends on anything else."""
    values: dict[Node, np.ndarray] = {}

    def is_core(found: Node) -> bool:
        number, factors = _factored(found)
        if _key(factors) == core:
            values[found] = _POINTS * (number / size)
        return found in values or found.op not in _SMOOTH

    for found in walk([root], is_core):
        if found not in values:
            if found.op not in _SMOOTH and found.op != "const":
                return None
            args = [values[arg] for arg in found.args]
            values[found] = apply(found.op, args) if args else np.full_like(_POINTS, found.value)
    return values[root]


def _recognised(root: Node, keeps_operand: bool = False) -> Node | None:
    """With `keeps_operand` its factor is not guessed: code has 1.4142135623730951 where a paper has sqrt(2)."""
    inside = walk([root], lambda found: found.op not in _SMOOTH)
    operands = [found.args[0] for found in inside if found.op in FUNCTIONS and found is not root]
    if root.op == "log" and root.args[0].op in ("add", "sub"):
        operands += root.args[0].args
    if not operands or len(inside) > _MAX_NODES:
        return None
    operands = [*reversed(operands), *(found for found in inside if found.op == "var" and not keeps_operand)]
    # The innermost operand first, which takes in the most.
    cores = {_key(parts[1]): (*parts, x) for x in operands if all(parts := _factored(x))}
    for core, (number, factors, operand) in sorted(cores.items(), key=lambda each: len(walk(x for x, _ in each[1][1]))):
        values = _values(root, core, number)
        if values is None or not np.isfinite(values[:5]).all():
            continue
        for stretch in _STRETCHES:
            ratios = values / _table(stretch)
            agree = (abs(ratios - ratios[:, :1]) <= 2e-13 * abs(ratios[:, :1])) | (
                np.isnan(values) & np.isnan(_table(stretch))
            )
            for index in np.flatnonzero(agree.all(1) & (ratios[:, 0] != 0)):
                inner = simplify([_STRETCHES[stretch] * operand])[0] if keeps_operand else None
                known = _KNOWN[index](inner or _multiplied(stretch * number, factors, root))
                return _multiplied(float(ratios[index, 0]), [(known, 1)], root)
    return None


def _square_root(square: Node) -> Node | None:
    return square.args[0] if square.op == "mul" and square.args[0] is square.args[1] else None


def _of_two(found: Node) -> Node | None:
    """The functions of two variables."""
    total = found.args[-1]
    if total.op != "add" or variables(total.args[:1]) == variables(total.args[1:]):
        return None
    if found.op == "sqrt" and (a := _square_root(total.args[0])) and (b := _square_root(total.args[1])):
        return node("hypot", a, b)
    if any(arg.op != "exp" for arg in total.args):
        return None
    a, b = (arg.args[0] for arg in total.args)
    if found.op == "log":
        return select(a < b, b + node("softplus", a - b), a + node("softplus", b - a))
    if found.op == "div" and found.args[0] in total.args:
        return node("sigmoid", a - b if found.args[0] is total.args[0] else b - a)
    return None


def _sum_of_logarithms(found: Node) -> Node | None:
    """Of a product, each of whose factors has a known one."""
    number, factors = _factored(found.args[0])
    terms = [_recognised(node("log", factor if power > 0 else 1 / factor)) for factor, power in factors]
    return reduce(Node.__add__, filter(None, terms)) if number == 1 and len(terms) > 1 and all(terms) else None


def spellings(found: Node) -> Iterator[Node]:
    """What may well be the same as this."""
    if found.op == "pow" and found.args[0] is EULER:
        yield node("exp", found.args[1])
    if found.op == "sub" and found.args[0].op == "pow" and found.args[1] is ONE:
        base, exponent = found.args[0].args
        if base.op == "add" and ONE in base.args:
            yield node("expm1", exponent * node("log1p", base.args[base.args[0] is ONE]))
    if found.op not in ("add", "sub", "div", "log", "log1p", "sqrt"):
        return
    for keeps_operand in (False, True):
        if keeps_operand and not any(map(is_long_decimal, walk([found]))):
            return
        better, inverse, recognised = None, None, partial(_recognised, keeps_operand=keeps_operand)
        with np.errstate(all="ignore"), suppress(ArithmeticError):
            better = _of_two(found) or (recognised(found) if found.op != "sqrt" else None)
            better = better or (_sum_of_logarithms(found) if found.op == "log" else None)
            inverse = recognised(1 / found.args[1]) if found.op == "div" and not better else None
        yield from filter(None, [better, inverse and simplify([found.args[0] * inverse])[0]])
