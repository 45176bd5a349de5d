"""Collecting a derivative's terms and cancelling its factors, for people to read. Kernels never see the result."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import reduce

from opreg.formula.nodes import CONDITIONS, ONE, ZERO, Node, const, node, var, walk

PI = var("pi")

Powers = frozenset[tuple[Node, Fraction]]  # a product
Terms = dict[Powers, Fraction]  # a sum of products, with their coefficients

_UNIT: Powers = frozenset()
_MOST_TERMS, _HIGHEST_POWER, _MOST_STEPS = 64, 16, 4000
_HALF = Fraction(1, 2)


class TooLaborious(Exception):
    pass


def size(root: Node) -> int:
    """About the number of symbols, written out in full."""
    sizes: dict[Node, int] = {}
    for found in walk([root]):
        sizes[found] = 1 + sum(sizes[arg] for arg in found.args)
    return sizes[root]


class Collector:
    """It gives up once it has multiplied and written a fixed number of terms."""

    def __init__(self) -> None:
        self._sums: dict[Node, Terms] = {}  # those that are factors
        self._steps = 0
        self._exponents: dict[Node, Terms] = {}
        self._ranks: dict[Node, int] = {}  # Factors keep the order in which they were met.

    def collected(self, root: Node) -> Node:
        terms: dict[Node, Terms] = {}
        done: dict[Node, Node] = {}
        for found in walk([root]):
            if found.op in CONDITIONS:
                done[found] = node(found.op, *(done[arg] for arg in found.args), value=found.value)
                continue
            args = [terms.get(arg, {}) for arg in found.args]
            result = self._arithmetic(found, args)
            if result is None:
                result = self._factor(node(found.op, *(done[arg] for arg in found.args), value=found.value))
            terms[found], done[found] = result, self._written(result)
        return done[root]

    def _arithmetic(self, found: Node, args: Sequence[Terms]) -> Terms | None:
        match found.op:
            case "const" if math.isfinite(found.value):
                return _number(found.value)
            case "neg":
                return _scaled(args[0], -1)
            case "add" | "sub":
                return self._shortest(_added(args[0], _scaled(args[1], 1 if found.op == "add" else -1)))
            case "mul":
                return self._product(*args)
            case "div" if args[1]:
                return self._product(args[0], self._power(args[1], Fraction(-1)))
            case "sqrt":
                return self._power(args[0], _HALF)
            case "pow" if args[0] and args[1].keys() == {_UNIT} and abs(args[1][_UNIT]) <= _HIGHEST_POWER:
                return self._power(args[0], args[1][_UNIT])
            case "hypot":
                return self._power(_added(*(self._product(arg, arg) for arg in args)), _HALF)
            case "exp":
                self._exponents[node("exp", self._written(args[0]))] = args[0]
            case "sech2":
                return self._factor(node("cosh", self._written(args[0])), Fraction(-2))
        return None

    def _count(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise TooLaborious

    def _factor(self, base: Node, exponent: Fraction = Fraction(1)) -> Terms:
        self._ranks.setdefault(base, len(self._ranks))
        return _term([(base, exponent)], Fraction(1))

    def _as_product(self, a: Terms) -> Terms:
        if len(a) < 2:
            return a
        sign = -1 if all(c < 0 for c in a.values()) else 1
        total = self._written(a := _scaled(a, sign))
        self._sums[total] = a
        return _scaled(self._factor(total), sign)

    def _product(self, a: Terms, b: Terms) -> Terms:
        result = _multiplied(self._as_product(a), self._as_product(b))
        is_multiple = any(len(powers) == 1 and base in self._sums for powers in result for base, _ in powers)
        return self._shorter(result, self._opened(result)) if is_multiple else result

    def _shorter(self, *choices: Terms) -> Terms:
        return min(reversed(choices), key=lambda terms: size(self._written(terms)))

    def _power(self, a: Terms, exponent: Fraction) -> Terms:
        if not a:
            return a
        ((powers, c),) = self._as_product(a).items()
        if exponent.denominator == 1:
            return _term([(base, own * exponent) for base, own in powers], c**exponent.numerator)
        if c > 0 and abs(exponent) == _HALF and all(base is PI for base, _ in powers) and _is_simple(c):
            return _multiplied(_root(c if exponent > 0 else 1 / c), _term([(b, e * exponent) for b, e in powers]))
        if len(a) > 1:
            self._sums[self._written(a)] = a
        return self._factor(self._written(a), exponent)

    def _opened(self, a: Terms) -> Terms:
        """With the sums among its factors multiplied out, as long as that stays small."""
        result: Terms = {}
        for powers, c in a.items():
            sums = [(b, e) for b, e in self._ordered(powers) if b in self._sums and e.denominator == 1 and e > 0]
            if math.prod(len(self._sums[base]) ** int(e) for base, e in sums) > _MOST_TERMS:
                return a
            factors = [self._opened(self._sums[base]) for base, e in sums for _ in range(int(e))]
            self._count(math.prod(map(len, factors)))
            result = _added(result, reduce(_multiplied, factors, {powers.difference(sums): c}))
        return result if len(result) <= _MOST_TERMS else a

    def _shortest(self, a: Terms) -> Terms:
        """A sum as it is, multiplied out, or over a common denominator with common factors in front."""
        choices = [a] if (opened := self._opened(a)) == a else [a, opened]
        for terms in filter(lambda terms: len(terms) > 1, choices[:]):
            bases = {base for powers in terms for base, _ in powers}
            common = [(base, min(dict(powers).get(base, Fraction()) for powers in terms)) for base in bases]
            rest = self._opened(_multiplied(terms, _term([(base, -e) for base, e in common])))
            choices.append(self._product(_term(common), rest))
        return self._shorter(*reversed(choices))

    def _ordered(self, powers: Powers) -> list[tuple[Node, Fraction]]:
        """Numbers, arguments, the variable, sums, and then functions."""

        def place(base: Node) -> tuple[int, float]:
            if not base.args:
                return (
                    (0, base.value)
                    if base.op == "const"
                    else (1 if base.value[0].islower() else 2, self._ranks.get(base, -1))
                )
            return 3 if base in self._sums else 4, self._ranks.get(base, 0)

        return sorted(powers, key=lambda power: place(power[0]))

    def _written(self, a: Terms) -> Node:
        self._count(len(a))
        terms = list(a.items())
        if terms and terms[0][1] < 0:  # 1 - x reads better than -x + 1.
            terms.sort(key=lambda term: term[1] < 0)
        elif len(terms) > 2 and all(not base.args for powers in a for base, _ in powers):
            terms.sort(key=lambda term: sum(exponent for _, exponent in term[0]))
        total = ZERO
        for index, (powers, c) in enumerate(terms):
            term = self._written_product(powers, abs(c) if index else c)
            total = term if not index else total + term if c > 0 else total - term
        return total

    def _written_product(self, powers: Powers, c: Fraction) -> Node:
        growths = [(base, e) for base, e in self._ordered(powers) if base in self._exponents]
        if len(growths) > 1 or any(abs(e) != 1 for _, e in growths):
            total = reduce(_added, (_scaled(self._exponents[base], e) for base, e in growths))
            joined = self._factor(node("exp", self._written(total))) if total else _term([])
            (powers,) = _multiplied({powers.difference(growths): c}, joined)
        is_decimal = 10**8 % c.denominator == 0 or not _is_simple(c)
        number, divisor = (float(c), 1) if is_decimal else (c.numerator, c.denominator)
        roots = [
            (base, e) for base, e in self._ordered(powers) if abs(e) == _HALF and (base is PI or base.op == "const")
        ]
        sides: list[list[Node]] = [[const(abs(number))], [const(divisor)]]
        over, under = (reduce(Node.__mul__, [b for b, e in roots if sign * e > 0] or [ONE]) for sign in (1, -1))
        if roots:
            sides[over is ONE].append(node("sqrt", under if over is ONE else over if under is ONE else over / under))
        for side, sign in zip(sides, (1, -1)):
            side += [_raised(b, sign * e) for b, e in self._ordered(powers.difference(roots)) if sign * e > 0]
            side[:] = [factor for factor in side if factor is not ONE] or [ONE]
        if number < 0:
            first = sides[0][0]
            sides[0][0] = const(-first.value) if first.op == "const" else -first
        above, below = (reduce(Node.__mul__, side) for side in sides)
        return above if below is ONE else above / below


def _raised(base: Node, exponent: Fraction) -> Node:
    if exponent in (1, _HALF):
        return base if exponent == 1 else node("sqrt", base)
    return base ** (
        float(exponent) if 1000 % exponent.denominator == 0 else const(exponent.numerator) / exponent.denominator
    )


def _is_simple(c: Fraction) -> bool:
    return abs(c.numerator) < 10_000 and c.denominator < 1000


def _simple(x: float) -> Fraction | None:
    near = Fraction(x).limit_denominator(999)
    return near if _is_simple(near) and abs(near - x) <= 4 * math.ulp(x) and near else None


def _number(x: float) -> Terms:
    if abs(x) == math.pi:
        return _term([(PI, Fraction(1))], Fraction(1 if x > 0 else -1))
    return {_UNIT: _simple(x) or Fraction(repr(x))} if x else {}


def _root(square: Fraction) -> Terms:
    result = _term([])
    for whole, sign in ((square.numerator, 1), (square.denominator, -1)):
        outside = max(k for k in range(1, math.isqrt(whole) + 1) if whole % (k * k) == 0)
        inside = [(const(whole // outside**2), sign * _HALF)] if whole > outside**2 else []
        result = _multiplied(result, _term(inside, Fraction(outside) ** sign))
    return result


def _term(factors: Iterable[tuple[Node, Fraction]], c: Fraction = Fraction(1)) -> Terms:
    powers: dict[Node, Fraction] = {}
    for base, exponent in factors:
        powers[base] = powers.get(base, Fraction()) + exponent
    for base, exponent in list(powers.items()):
        if base.op == "const" and 0 < abs(base.value) < math.inf:
            c, powers[base] = c * Fraction(base.value) ** int(exponent), exponent - int(exponent)
        elif base.op == "sign" and exponent == 1 and powers.get(base.args[0], 0) == 1:
            powers[base] = powers[base.args[0]] = Fraction()
            return _term([*powers.items(), (abs(base.args[0]), Fraction(1))], c)
    return {frozenset((base, exponent) for base, exponent in powers.items() if exponent): c}


def _scaled(a: Terms, factor: int | Fraction) -> Terms:
    return {powers: c * factor for powers, c in a.items()}


def _added(a: Terms, b: Terms) -> Terms:
    total = a | {powers: a.get(powers, 0) + c for powers, c in b.items()}
    return {powers: c for powers, c in total.items() if c}


def _multiplied(a: Terms, b: Terms) -> Terms:
    return reduce(_added, (_term([*p, *q], c * d) for p, c in a.items() for q, d in b.items()), {})
