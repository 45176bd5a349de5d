"""Exact limits in one leaf, as expressions of the others. They spare a kernel 0 / 0, and give a patch its slope."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, reduce
from itertools import product
from typing import NamedTuple

from opreg.formula.derivative import derivative
from opreg.formula.functions import FUNCTIONS, is_stepped
from opreg.formula.nodes import (
    CONDITIONS,
    ONE,
    ROW_REDUCTIONS,
    ZERO,
    Node,
    const,
    dependents,
    is_nan_test,
    node,
    replaced,
    select,
    substitute,
    variables,
    walk,
)
from opreg.formula.simplify import simpler, simplified_at, simplify
from opreg.formula.ties import held_in_turn
from opreg.numerics.proof import are_equal, is_zero
from opreg.numerics.truth import exact_value

_LENGTHS = (2, 4, 7)  # of the series; a second derivative of a quotient of squares needs the last
MAX_NODES, _MAX_STEPS = 400, 4000  # Beyond these the ladder finds the limit, point by point.
TINY_STEP = const(1e-200) * const(1e-200)  # even beside the least float64
_OPERAND = node("operand")
_FACTORS = ("mul", "div", "neg", "abs", "sqrt")


class _NoLimitError(Exception):
    pass


class _TooShortError(Exception):
    pass


class _Series(NamedTuple):
    """h**low times a power series in h. What follows the last term is unknown."""

    low: int
    terms: list[Node]

    @property
    def end(self) -> int:
        return self.low + len(self.terms)

    def at(self, power: int) -> Node:
        if power >= self.end:
            raise _TooShortError
        return self.terms[power - self.low] if power >= self.low else ZERO


def _plus(a: Node, b: Node) -> Node:
    return b if a is ZERO else a if b is ZERO else simpler(a + b)


def _times(a: Node, b: Node) -> Node:
    return ZERO if ZERO in (a, b) else simpler(a * b)


def _minus(a: Node) -> Node:
    return a if a is ZERO else simpler(-a)


_Join = Callable[[Node, Node], Node]


class _Expansion:
    """The leaf is `point + side * h`, for a small positive h."""

    def __init__(self, leaf: Node, point: Node, side: int, length: int) -> None:
        self._leaf, self._point, self._side, self._length, self._steps = leaf, point, side, length, 0
        self.nonzero: list[Node] = []  # what it has taken not to be 0

        self._logarithms: set[Node] = set()  # Each stands for one that grows, but more slowly than any power of h.
        self._series, self._verdicts = dict[Node, _Series](), dict[Node, Node]()

    def limit(self, root: Node) -> Node:
        series = self._trimmed(self._visit(root), 0)
        if series.low < 0 and series.terms:
            raise _NoLimitError
        return self._steady(_Series(0, [series.at(0)])).terms[0]

    def _steady(self, a: _Series) -> _Series:
        if self._logarithms and not self._logarithms.isdisjoint(walk(a.terms)):
            raise _NoLimitError
        return a

    def verdict(self, test: Node) -> Node:
        if test not in self._verdicts and self._leaf in walk([test]):
            is_logic = test.op in ("and", "or", "not")
            self._verdicts[test] = (
                simpler(node(test.op, *map(self.verdict, test.args))) if is_logic else self._test(test)
            )
        return self._verdicts.get(test, test)

    def _visit(self, root: Node) -> _Series:
        if root not in self._series:
            self._series[root] = self._rule(root) if self._leaf in walk([root]) else self._constant(root)
        return self._series[root]

    def _constant(self, value: Node) -> _Series:
        return _Series(0, [value, *[ZERO] * (self._length - 1)])

    def _trimmed(self, a: _Series, stop: float = math.inf) -> _Series:
        """Without the leading terms that are 0, up to the power `stop`."""
        while a.terms and a.low < stop and is_zero(a.terms[0]):
            a = _Series(a.low + 1, a.terms[1:])
        return a

    def _test(self, condition: Node) -> Node:
        def visit(found: Node) -> _Series:
            return self._steady(self._visit(found))

        if is_nan_test(condition):
            return simpler(node(condition.op, *[visit(condition.args[0]).at(0)] * 2))
        gap = self._trimmed(visit(condition.args[0] if condition.op == "signbit" else Node.__sub__(*condition.args)))
        self.nonzero.append(gap.at(gap.low))
        return simpler(node("lt" if condition.op == "signbit" else condition.op, gap.at(gap.low), ZERO))

    def _rule(self, found: Node) -> _Series:
        op, args, visit = found.op, found.args, self._visit
        if found is self._leaf:
            return _Series(0, [self._point, const(self._side), *[ZERO] * (self._length - 2)])
        if op == "select":
            condition = self.verdict(args[0])
            if condition.op == "truth":
                return visit(args[1 if condition.value else 2])
            return self._termwise(lambda a, b: simpler(select(condition, a, b)), visit(args[1]), visit(args[2]))
        if op == "pow" and self._leaf not in walk([args[0]]):  # The power at the point keeps the base's sign.
            (start,) = simplify([self._steady(visit(args[1])).at(0)])
            (there,) = simplify([args[0] ** start])
            return visit(there * node("exp", (args[1] - start) * node("log", args[0])))
        if op in _RESPELT and not (op == "pow" and self._leaf not in walk([args[1]])):
            return visit(_RESPELT[op](*args))
        a, *others = map(visit, args)
        if op == "neg":
            return _Series(a.low, list(map(_minus, a.terms)))
        if op in ("add", "mul", "div"):
            return {"add": self._add, "mul": self._multiply, "div": self._divide}[op](a, others[0])
        if op == "log" and (lead := self._trimmed(self._steady(a))).terms and lead.low:
            self._logarithms.add(stand_in := node("var", value=("logarithm", len(self._logarithms))))
            return self._constant(stand_in)
        if op == "pow" or (op in FUNCTIONS and FUNCTIONS[op].shape != "steps"):
            return self._function(node(op, _OPERAND, *args[1:]), a)
        raise _NoLimitError

    def _termwise(self, join: _Join, a: _Series, b: _Series) -> _Series:
        low = min(a.low, b.low)
        return _Series(low, [join(a.at(power), b.at(power)) for power in range(low, max(min(a.end, b.end), low))])

    def _add(self, a: _Series, b: _Series) -> _Series:
        return self._termwise(_plus, a, b)

    def _dot(self, a: Sequence[Node], b: Sequence[Node]) -> Node:
        self._steps += len(a)
        if self._steps > _MAX_STEPS:
            raise _NoLimitError
        return reduce(_plus, map(_times, a, reversed(b)), ZERO)

    def _multiply(self, a: _Series, b: _Series) -> _Series:
        a, b = _without_plain_zeros(a), _without_plain_zeros(b)
        count = min(len(a.terms), len(b.terms))
        return _Series(a.low + b.low, [self._dot(a.terms[: n + 1], b.terms[: n + 1]) for n in range(count)])

    def _divide(self, a: _Series, b: _Series) -> _Series:
        a, b, quotient = _without_plain_zeros(a), self._trimmed(self._steady(b)), list[Node]()
        self.nonzero.append(divisor := b.at(b.low))
        for n in range(min(len(a.terms), len(b.terms))):
            rest = _plus(a.terms[n], _minus(self._dot(b.terms[1 : n + 1], quotient)))
            quotient.append(rest if rest is ZERO else simpler(rest / divisor))
        return _Series(a.low - b.low, quotient)

    def _function(self, call: Node, a: _Series) -> _Series:
        a = self._trimmed(self._steady(a), 1)
        if a.low < 0 and a.terms:
            raise _NoLimitError
        centre, rest = a.at(0), _Series(1, [a.at(power) for power in range(1, min(a.end, self._length + 1))])
        total, power = _Series(0, [ZERO] * rest.end), self._constant(ONE)
        for n in range(rest.end):
            is_undone = call.op == "exp" and centre.op == "log"
            factor = centre.args[0] if is_undone else simplified_at(call, _OPERAND, centre)
            if _is_singular(factor):
                raise _NoLimitError
            self.nonzero += [found.args[1] for found in walk([factor]) if found.op == "div"]
            scale = _times(factor, simpler(ONE / math.factorial(n)))
            total = self._add(total, _Series(power.low, [_times(scale, term) for term in power.terms]))
            call, power = derivative(call, _OPERAND), self._multiply(power, rest)
        return total


def _is_singular(coefficient: Node) -> bool:
    """As a root's slope is at 0. It has no series there, though only zeros may multiply this coefficient."""
    nodes = walk([coefficient])
    if all(found.op != "var" for found in nodes):
        return not math.isfinite(exact_value(coefficient))
    return any(found.op == "div" and is_zero(found.args[1]) for found in nodes)


def _without_plain_zeros(a: _Series) -> _Series:
    count = next((index for index, term in enumerate(a.terms) if term is not ZERO), len(a.terms))
    return _Series(a.low + count, a.terms[count:])


_RESPELT: dict[str, Callable[..., Node]] = {
    "sub": lambda a, b: a + -b,
    "fma": lambda a, b, c: a * b + c,
    "abs": lambda a: select(a < 0, -a, a),
    "max": lambda a, b: select(a < b, b, a),
    "min": lambda a, b: select(b < a, b, a),
    "hypot": lambda a, b: node("sqrt", a * a + b * b),
    "pow": lambda a, b: node("exp", b * node("log", a)),
    "stop_gradient": lambda a: a,
}


class Limit(NamedTuple):
    value: Node
    nonzero: tuple[Node, ...]  # Where one of these is 0, it is only the limit of such limits.


@lru_cache(maxsize=1024)
def limit(root: Node, leaf: Node, point: Node = ZERO) -> Limit | None:
    """None unless it is found, finite, and the same from both sides."""
    nodes = walk([root])
    if len(nodes) > MAX_NODES or any(found.op in ROW_REDUCTIONS for found in nodes):
        return None
    for length in _LENGTHS:
        sides = [_Expansion(leaf, point, side, length) for side in (-1, 1)]
        try:
            below, above = (side.limit(root) for side in sides)
        except _TooShortError:
            continue
        except (_NoLimitError, RecursionError):
            return None
        nonzero = tuple(dict.fromkeys(each for side in sides for each in side.nonzero if variables([each])))
        return Limit(above, nonzero) if _agree(below, above) else None
    return None


def _agree(a: Node, b: Node) -> bool:
    if a.op == b.op == "select" and a.args[0] is b.args[0] and all(map(_agree, a.args[1:], b.args[1:])):
        return True
    return are_equal(a, b, at_ties=False)


def _branches_at(root: Node, leaf: Node, point: Node, held: Collection[Node]) -> Node:
    tests = list(held)
    return simplify(replaced([root], dict(zip(tests, substitute(tests, {leaf: point})))))[0]


def _meets_a_pole(root: Node, leaf: Node, point: Node, kinds: Collection[str] = ("div", "log")) -> bool:
    moving = dependents([root], [leaf])
    operands = [found.args[-1] for found in walk([root]) if found.op in kinds and found.args[-1] in moving]
    factors = [found for found in walk(operands, lambda found: found.op not in ("mul", "div")) if found in moving]
    return len(moving) <= MAX_NODES and any(map(is_zero, simplify(substitute(factors, {leaf: point}))))


def removed(root: Node, leaf: Node, point: Node, is_own_slope: bool = False) -> Node | None:
    """Its limit, if the branches that are taken at the point divide by 0 or take its logarithm.

    Conditions are as at the point, unless they make a sign, or leave no limit so. In a slope by the leaf, kinks move.
    Along a stretch where the series does not hold, it stays as it is.
    """
    if not _meets_a_pole(root, leaf, point):
        return None
    tests = [found for found in walk([root]) if found.op in CONDITIONS]
    if not _meets_a_pole(branch := _branches_at(root, leaf, point, tests), leaf, point):
        return None
    # A test that is 0 / 0 itself, as relu(sin(W) / W) has one, is decided by its own limit.
    first, second, last = held_in_turn(root, [test for test in tests if not _meets_a_pole(test, leaf, point)])
    divides = _meets_a_pole(branch, leaf, point, ["div"])  # log(0) is a value, and a branch may be there to give it.
    turns = [last if is_own_slope else first, second, last] if divides else [second]
    tries = [*(_branches_at(root, leaf, point, held) for held in turns), branch]
    if not (found := next(filter(None, (limit(each, leaf, point) for each in dict.fromkeys(tries))), None)):
        return None
    failures = [node("eq", x, 0) for x in found.nonzero if _may_be_flat(x)]
    return select(reduce(Node.__or__, failures), root, found.value) if failures else found.value


def _may_be_flat(premise: Node) -> bool:
    """Whether it may be 0 along a stretch, where no limit of limits will do."""
    parts = [x for x in walk([premise], lambda x: x.op not in _FACTORS) if x.op not in _FACTORS]
    vanishing = [x for x in parts if x.op not in FUNCTIONS or not FUNCTIONS[x.op].decays]
    return any(x.op in ("select", "max", "min", "abs") or is_stepped(x) for x in walk(vanishing))


def with_limits(root: Node, leaves: Collection[Node], by: Node | None = None) -> Node:
    """Where one of these being 0 or 1, as a hard label is, gives 0 / 0 or 0 * log(0)."""
    result = root
    for point, leaf in product((ONE, ZERO), leaves):
        if found := removed(root, leaf, point, leaf is by):
            dropped = [x for x in walk([root]) if x in leaves and x is not leaf and x not in walk([found])]
            is_limit = reduce(Node.__and__, (node("eq", x, x) for x in dropped), node("eq", leaf, point))  # NaN stays.
            result = select(is_limit, found, result)
    return result
