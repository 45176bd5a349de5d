"""A derivative with its terms collected by SymPy, for people to read. Kernels never see the result."""

from __future__ import annotations

import math
from contextlib import suppress
from itertools import groupby, product

import sympy
from sympy import Add, Expr, Mul, oo

from opreg.analysis.symbolic import call, to_node, to_sympy, written
from opreg.analysis.text import plainer
from opreg.formula.nodes import ZERO, Node, const, node, rewrite, select, walk

_MOST_SYMBOLS, _MOST_LEVELS = 800, 40  # SymPy may take a few seconds for so much.
_MOST_TERMS, _MOST_KINKS = 32, 24
_MOST_SUBJECTS = 2  # Each multiplies the work by its number of cases.
_INNER_CHOICE = 8  # A choice inside arithmetic or a condition is as hard to read as this many symbols.
_KINKS = ("lt", "le", "eq", "ne", "min", "max", "abs", "sign")

Place = tuple[Expr, bool]  # a bound, and whether just above it and not on it


def collected(root: Node) -> Node:
    """Split into cases if that is easier to read. One that is too large stays as it is."""
    (root,) = rewrite([root], plainer)
    symbols, levels = written(root)
    if symbols <= _MOST_SYMBOLS and levels <= _MOST_LEVELS:
        with suppress(ArithmeticError):
            return min([*_in_cases(root), _shortened(rewrite([root], _with_sign)[0])], key=_difficulty)
    return root


def _difficulty(root: Node) -> int:
    inside = [arg for each in walk([root]) for arg in (each.args[:1] if each.op == "select" else each.args)]
    return written(root)[0] + _INNER_CHOICE * sum(each.op in ("select", "min", "max") for each in inside)


def _with_sign(found: Node) -> Node | None:
    """The slope of abs(x) comes as a choice among y, -y and 0."""
    if found.op == "select" and found.args[0].op == "lt" and found.args[0].args[0] is ZERO:
        x, y, rest = found.args[0].args[1], *found.args[1:]
        if rest.op == "select" and rest.args[::2] == (x < 0, ZERO) and _shortened(y + rest.args[1]) is ZERO:
            return node("sign", x) * y
    return None


def _shortened(root: Node) -> Node:
    expression = sympy.bottom_up(to_sympy(root), lambda part: _shortest(part) if part.is_Add or part.is_Mul else part)
    return rewrite([to_node(expression)], plainer)[0]


def _shortest(part: Expr) -> Expr:
    """As it is, multiplied out, or over a common denominator with common factors in front."""
    for x in (each.args[0] for each in Mul.make_args(part) if each.func.__name__ == "sign"):
        part = part.subs(x * call("sign", x), call("abs", x))
    opened = _opened(part)
    joined = Mul(*map(_opened, Mul.make_args(sympy.gcd_terms(opened, clear=False))))
    return min(part, opened, joined, key=lambda each: len(repr(to_node(each))))


def _opened(total: Expr) -> Expr:
    products = [[Add.make_args(factor) for factor in Mul.make_args(term)] for term in Add.make_args(total)]
    if sum(math.prod(map(len, sums)) for sums in products) > _MOST_TERMS:
        return total
    return Add(*(Mul(*factors) for sums in products for factors in product(*sums)))


def _line(gap: Expr) -> tuple[Expr, Expr, Expr]:
    """A slope, a subject and a bound, such that `gap` has the sign of `slope * (subject - bound)`."""
    offset, rest = gap.as_coeff_Add(rational=False)
    slope, subject = sympy.factor_terms(rest).as_coeff_Mul()
    if (subject.func.__name__, offset) in (("exp", -slope), ("expm1", 0), ("tanh", 0)):
        return _line(slope * subject.args[0])
    return slope, subject, -offset / slope if slope else sympy.nan


def _stretch(root: Node, place: Place, subjects: list[Expr]) -> tuple[Node, Place | None]:
    """What holds from `place` on, and where that may end. The first subject that is met is added to `subjects`."""
    ends: list[Place] = []

    def decided(found: Node) -> Node | None:
        if found.op not in _KINKS:
            return plainer(found)
        a, b = (*found.args, ZERO)[:2]
        slope, subject, bound = _line(to_sympy(a - b))
        if not subjects and subject.free_symbols and subject.is_polynomial():  # It is never NaN.
            subjects.append(subject)
        if subject not in subjects or not slope.is_Rational:
            return plainer(found)
        ends.extend([(bound, False), (bound, True)])
        sign = const(int(sympy.sign(slope)) * (0 if place == (bound, False) else -1 if place[0] < bound else 1))
        if found.op in ("min", "max"):  # At a tie, the number.
            return b if (b.op == "const" if sign is ZERO else (sign.value > 0) == (found.op == "min")) else a
        return {"abs": sign * a, "sign": sign}.get(found.op) or plainer(node(found.op, sign, 0))

    return rewrite([root], decided)[0], min((end for end in ends if place < end < (oo, True)), default=None)


def _by_another_subject(value: Node, depth: int) -> Node:
    """One case's value. At a tie it may still depend on the sign of an argument."""
    has_choice = depth < _MOST_SUBJECTS and any(each.op == "select" for each in walk([value]))
    return min([_shortened(value), *(_in_cases(value, depth + 1) if has_choice else ())], key=_difficulty)


def _in_cases(root: Node, depth: int = 1) -> list[Node]:
    """A chain of cases with rising bounds on one subject, if it has such."""
    stretches: list[tuple[Node, Place | None]] = [(root, (-oo, False))]
    subjects: list[Expr] = []
    while (place := stretches[-1][1]) and len(stretches) < _MOST_KINKS:
        stretches.append(_stretch(root, place, subjects))
    if place or not subjects:
        return []
    runs = groupby(stretches[1:], lambda stretch: _by_another_subject(stretch[0], depth))
    *cases, (chain, _) = [(value, list(run)[-1][1]) for value, run in runs]
    for value, (bound, is_closed) in reversed(cases):
        chain = select(node("le" if is_closed else "lt", to_node(subjects[0]), to_node(bound)), value, chain)
    return [chain]
