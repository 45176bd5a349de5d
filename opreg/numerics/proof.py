"""Proves that two expressions are equal over the reals, wherever both are defined.

Both become ratios of polynomials, with exact coefficients, in atoms such as x, exp(x) and sqrt(x**2 + 1). If those
ratios are the same, so are the expressions. A proof may be missed; none rests on a sample.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import starmap
from typing import Any, NamedTuple

from flint import fmpq, fmpq_mpoly_ctx, fmpz

from opreg.formula.functions import elementary
from opreg.formula.nodes import EULER, ZERO, Node, walk
from opreg.formula.simplify import decimal_of

# Beyond these a proof is given up, so that none takes more than some tenths of a second.
_MAX_ATOMS, _MAX_TERMS, _MAX_DEGREE, _MAX_CASES, _MAX_RESTARTS = 28, 1500, 64, 48, 12
_MAX_COEFFICIENT_BITS = 8192
_MAX_RELATED = 6  # exp(a * x) and exp(b * x) are powers of one atom only while a / b is so simple a fraction.
_MAX_FACTORED_BITS = 64  # A larger number takes too long to split into primes.
_RING = fmpq_mpoly_ctx.get(("v", _MAX_ATOMS))
_ONE = _RING.constant(1)
Polynomial = Any


class _NoProofError(Exception):
    pass


class _FinerError(Exception):
    """An exp or a sine needs a smaller step than its atom has."""


class _UndecidedError(Exception):
    """The sign of a polynomial matters, so each is a case of its own."""


class Ratio(NamedTuple):
    above: Polynomial
    below: Polynomial


def are_equal(a: Node, b: Node, signs: Mapping[Node, int] | None = None, at_ties: bool = True) -> bool:
    """`signs` tells leaves that are known to be positive or negative."""
    return a is b or _are_equal(a, b, tuple((signs or {}).items()), at_ties)


def is_zero(root: Node, signs: Mapping[Node, int] | None = None) -> bool:
    return are_equal(root, ZERO, signs)


def has_same_domain(a: Node, b: Node, signs: Mapping[Node, int] | None = None) -> bool:
    """Whether both take roots and logarithms of the same things, in the same branches, if those may be negative."""
    algebra = _Algebra(dict(signs or {}), {}, {}, {})
    try:
        return algebra.risks(a) == algebra.risks(b)
    except (_NoProofError, RecursionError):
        return False


@lru_cache(maxsize=4096)
def _are_equal(a: Node, b: Node, signs: tuple[tuple[Node, int], ...], at_ties: bool) -> bool:
    # Without a choice both are continuous, so what holds on either side of a tie holds at it.
    sides = (-1, 0, 1) if at_ties and any(found.op in ("select", "rarely") for found in walk([a, b])) else (-1, 1)
    a, b = elementary([a, b])
    steps: dict[Hashable, list[Fraction]] = {}
    names: dict[Hashable, int] = {}
    cases, budget = [dict[int, int]()], _MAX_CASES + _MAX_RESTARTS
    while cases:
        if (budget := budget - 1) < 0:
            return False
        algebra = _Algebra(dict(signs), cases[-1], steps, names)
        try:
            if not algebra.add(algebra.value(a), algebra.negated(algebra.value(b))).above.is_zero():
                return False
            cases.pop()
        except _FinerError:
            continue
        except _UndecidedError as error:
            case = cases.pop()
            cases += [case | {error.args[0]: side} for side in sides]
        except (_NoProofError, RecursionError):
            return False
    return True


class _Algebra:
    """`case` has the signs that are assumed. `steps` has, for each argument, the multiples whose exp is an atom."""

    def __init__(
        self,
        signs: Mapping[Node, int],
        case: Mapping[int, int],
        steps: dict[Hashable, list[Fraction]],
        names: dict[Hashable, int],
    ) -> None:
        self._signs, self._case, self._steps, self._names = signs, case, steps, names
        self._atoms: dict[Hashable, int] = {}
        self._positive: set[int] = set()
        self._roots_of_zero: set[int] = set()  # positive atoms that may yet be 0
        self._logs: dict[int, Ratio] = {}  # of an atom
        self._exps: dict[int, Polynomial] = {}  # of an atom that is the logarithm of this polynomial's size
        self._squares: dict[int, Polynomial] = {}
        self._values: dict[Node, Ratio] = {}
        self._may_split = True

    def _atom(self, key: Hashable, is_positive: bool = False) -> tuple[int, Ratio]:
        number = self._atoms.setdefault(key, len(self._atoms))
        if number >= _MAX_ATOMS:
            raise _NoProofError
        self._positive.update([number] * is_positive)
        return number, Ratio(_RING.gen(number), _ONE)

    def _name(self, *polynomials: Polynomial) -> int:
        """The same whatever numbers the atoms have, so that it holds from one case to the next."""
        keys = list(self._atoms)

        def term(powers: Sequence[int], factor: Any) -> Hashable:
            return frozenset((key, int(power)) for key, power in zip(keys, powers) if power), str(factor)

        spelt = tuple(frozenset(starmap(term, each.terms())) for each in polynomials)
        return self._names.setdefault(spelt, len(self._names))

    def _reduced(self, polynomial: Polynomial) -> Polynomial:
        for number in sorted(self._squares, reverse=True):
            while polynomial.degrees()[number] >= 2:
                square = _RING.gen(number) ** 2
                quotient, rest = divmod(polynomial, square)
                polynomial = rest + quotient * self._squares[number]
        if len(polynomial) > _MAX_TERMS or polynomial.total_degree() > _MAX_DEGREE:
            raise _NoProofError
        if any(each.height_bits() > _MAX_COEFFICIENT_BITS for each in polynomial.coeffs()):
            raise _NoProofError
        return polynomial

    def ratio(self, above: Polynomial, below: Polynomial) -> Ratio:
        above, below = self._reduced(above), self._reduced(below)
        if below.is_zero():
            raise _NoProofError
        common = above.gcd(below)
        above, below = above / common, below / common
        return Ratio(above / below.leading_coefficient(), below / below.leading_coefficient())

    def number(self, value: Fraction | int) -> Ratio:
        return Ratio(_RING.constant(fmpq(value.numerator, value.denominator)), _ONE)

    def negated(self, a: Ratio) -> Ratio:
        return Ratio(-a.above, a.below)

    def add(self, a: Ratio, b: Ratio) -> Ratio:
        return self.ratio(a.above * b.below + b.above * a.below, a.below * b.below)

    def multiply(self, a: Ratio, b: Ratio) -> Ratio:
        return self.ratio(a.above * b.above, a.below * b.below)

    def raised(self, a: Ratio, exponent: int) -> Ratio:
        if abs(exponent) > _MAX_DEGREE:
            raise _NoProofError
        result, base = self.number(1), a if exponent > 0 else self.ratio(a.below, a.above) if exponent else a
        for _ in range(abs(exponent)):
            result = self.multiply(result, base)
        return result

    def _evident_sign(self, polynomial: Polynomial) -> int | None:
        sides = set()
        for powers, factor in polynomial.terms():
            if any(power % 2 and number not in self._positive for number, power in enumerate(powers)):
                return None
            sides.add(1 if factor > 0 else -1)
        return 0 if not sides else sides.pop() if len(sides) == 1 else None

    def sign(self, polynomial: Polynomial) -> int:
        """Where the polynomial is 0, either sign may come out."""
        if (evident := self._evident_sign(polynomial)) is not None:
            return evident
        content, factors = polynomial.factor()
        result = 1 if content > 0 else -1
        for factor in (factor for factor, power in factors if power % 2):
            result *= self._evident_sign(factor) or self._assumed(factor) or 1
        return result

    def _holds(self, condition: Node) -> bool:
        op, args = condition.op, condition.args
        if op in ("and", "or", "not"):
            return not self._holds(args[0]) if op == "not" else (all if op == "and" else any)(map(self._holds, args))
        if op == "truth":
            return condition.value
        gap = self.value(args[0] if op == "signbit" else args[0] - args[1])
        side = 0 if self._vanishes(gap.above) else self.sign(gap.above) * self.sign(gap.below)
        if op == "signbit" and not side:
            raise _NoProofError
        return {"eq": not side, "ne": bool(side), "le": side <= 0}.get(op, side < 0)

    def _is_never_zero(self, polynomial: Polynomial) -> bool:
        certain = self._positive - self._roots_of_zero
        terms = ({number for number, power in enumerate(powers) if power} for powers in polynomial.monoms())
        return bool(self._evident_sign(polynomial)) and any(map(certain.issuperset, terms))

    def _vanishes(self, polynomial: Polynomial) -> bool:
        factors = [] if self._is_never_zero(polynomial) else [factor for factor, _ in polynomial.factor()[1]]
        return polynomial.is_zero() or any(
            not self._is_never_zero(each) and not self._assumed(each) for each in factors
        )

    def _assumed(self, factor: Polynomial) -> int:
        if (name := self._name(factor)) not in self._case:
            raise _UndecidedError(name) if self._may_split else _NoProofError
        return self._case[name]

    def value(self, found: Node) -> Ratio:
        if found not in self._values:
            self._values[found] = self._new_value(found)
        return self._values[found]

    def _new_value(self, found: Node) -> Ratio:
        op = found.op
        if op == "const":
            return self._constant(found.value)
        if op == "select":
            return self.value(found.args[1 if self._holds(found.args[0]) else 2])
        if op == "pow" and found.args[1].op != "const" and found.args[0] in _never_negative(found.args[0]):
            return self.exp(self.multiply(self.value(found.args[1]), self.log(self.value(found.args[0]))))
        if op not in _RULES:
            atom = self._atom(found, found in self._signs)[1]
            return self.negated(atom) if self._signs.get(found, 1) < 0 else atom
        return _RULES[op](self, *map(self.value, found.args))

    def _constant(self, number: float) -> Ratio:
        if (exact := decimal_of(number)) is not None:
            return self.number(exact)
        if not math.isfinite(number):
            raise _NoProofError
        size = self.exp(self.number(1)) if abs(number) == EULER.value else self._atom("pi", True)[1]
        return size if number > 0 else self.negated(size)

    def _multiples(self, kind: str, a: Ratio) -> list[tuple[Ratio, int]]:
        """`a` as a sum of whole multiples of steps, which are the same for every function of this kind."""
        parts = []
        for powers, coefficient in a.above.terms():
            unit, factor = self.ratio(_RING.term(1, powers), a.below), Fraction(int(coefficient.p), int(coefficient.q))
            steps = self._steps.setdefault((kind, self._name(*unit)), [])
            related = [step for step in steps if max(map(abs, (factor / step).as_integer_ratio())) <= _MAX_RELATED]
            step = next((step for step in related if (factor / step).denominator == 1), None)
            if step is None and related:
                steps[steps.index(related[0])] /= (factor / related[0]).denominator
                raise _FinerError
            if step is None:
                steps.append(step := abs(factor))
            parts.append((self.multiply(unit, self.number(step)), int(factor / step)))
        return parts

    def exp(self, a: Ratio) -> Ratio:
        result = self.number(1)
        for number, polynomial in self._exps.items():  # exp(k * log(p)) is p**k.
            times = a.above.derivative(number)
            if a.below.is_one() and times.is_constant() and not times.is_zero() and (k := times.coeffs()[0]).q == 1:
                size = Ratio(polynomial * self.sign(polynomial), _ONE)
                result = self.multiply(result, self.raised(size, int(k.p)))
                a = Ratio(a.above - times * _RING.gen(number), _ONE)
        for step, times in self._multiples("exp", a):
            number, atom = self._atom(("exp", self._name(*step)), True)
            self._logs[number] = step
            result = self.multiply(result, self.raised(atom, times))
        return result

    def _factors(self, a: Ratio) -> list[tuple[Polynomial, int]]:
        """Of its size. Numbers are split into primes."""
        found = []
        for polynomial, side in ((a.above, 1), (a.below, -1)):
            content, factors = polynomial.factor()
            for whole, way in ((abs(content.p), side), (content.q, -side)):
                primes = fmpz(whole).factor() if whole.bit_length() <= _MAX_FACTORED_BITS else [(whole, 1)]
                found += [(_RING.constant(prime), way * power) for prime, power in primes]
            found += [(factor, side * power) for factor, power in factors]
        return found

    def log(self, a: Ratio) -> Ratio:
        """Of its size, which is the same where the logarithm is defined."""
        if a.above.is_zero():
            raise _NoProofError
        result = self.number(0)
        for factor, power in self._factors(a):
            lone = next((number for number in self._logs if factor == _RING.gen(number)), None)
            if lone is None:
                number, logarithm = self._atom(("log", self._name(factor)), factor.is_constant())
                self._exps[number] = factor
            else:
                logarithm = self._logs[lone]
            result = self.add(result, self.multiply(logarithm, self.number(power)))
        return result

    def sqrt(self, a: Ratio) -> Ratio:
        if a.above.is_zero():
            return a
        result, rest = self.number(1), _RING.constant(1 if a.above.leading_coefficient() > 0 else -1)
        for factor, power in self._factors(a):
            side = self._evident_sign(factor)
            whole, is_odd = divmod(power, 2)
            size = factor * self.sign(factor) if whole % 2 else factor
            result = self.multiply(result, self.raised(Ratio(size, _ONE), whole))
            if is_odd and side:
                result, rest = self.multiply(result, self._root(factor * side)), rest * side
            elif is_odd:
                rest *= factor
        return result if rest.is_one() else self.multiply(result, self._root(rest))

    def _root(self, polynomial: Polynomial) -> Ratio:
        number, atom = self._atom(("sqrt", self._name(polynomial)), True)
        self._squares[number] = polynomial
        self._roots_of_zero.update([number] * (not self._is_never_zero(polynomial)))
        return atom

    def pow(self, a: Ratio, b: Ratio) -> Ratio:
        if b.above.is_zero():
            return self.number(1)
        if b.above.is_constant() and b.below.is_one() and (exponent := b.above.coeffs()[0]).q <= 2:
            return self.raised(a if exponent.q == 1 else self.sqrt(a), int(exponent.p))
        if self._evident_sign(a.above * a.below) == 1:
            return self.exp(self.multiply(b, self.log(a)))
        return self._atom(("pow", self._name(*a, *b)))[1]

    def turned(self, a: Ratio) -> tuple[Ratio, Ratio]:
        """The cosine and the sine."""
        cosine, sine = self.number(1), self.number(0)
        for step, times in self._multiples("sin", a):
            s = self._atom(("sin", self._name(*step)))[1]
            number, c = self._atom(("cos", self._name(*step)))
            self._squares[number] = 1 - s.above**2
            for _ in range(abs(times)):
                signed = s if times > 0 else self.negated(s)
                cosine, sine = (
                    self.add(self.multiply(cosine, c), self.negated(self.multiply(sine, signed))),
                    self.add(self.multiply(sine, c), self.multiply(cosine, signed)),
                )
        return cosine, sine

    def odd(self, name: str, a: Ratio) -> Ratio:
        if a.above.is_zero():
            return a
        if a.above.leading_coefficient() < 0:
            return self.negated(self.odd(name, self.negated(a)))
        return self._atom((name, self._name(*a)))[1]

    def atan(self, a: Ratio) -> Ratio:
        """Those of a number and of its reciprocal add up to a right angle."""
        if a.above.is_zero() or a.above.total_degree() >= a.below.total_degree():
            return self.odd("atan", a)
        turn = self.number(Fraction(self.sign(a.above) * self.sign(a.below), 2))
        return self.add(self.multiply(turn, self._constant(math.pi)), self.negated(self.atan(self.raised(a, -1))))

    def risks(self, root: Node) -> frozenset[Hashable]:
        """The operands that might lie outside a domain, each with the choices under which it does harm."""
        (root,) = elementary([root])
        self._may_split, found, never_negative = False, dict[Node, frozenset[Hashable]](), _never_negative(root)
        for each in walk([root]):
            parts = [found[arg] for arg in each.args]
            found[each] = frozenset[Hashable]().union(*parts)
            if each.op == "select":
                always = parts[1] & parts[2]
                found[each] = always | {
                    (each.args[0], n, part - always) for n, part in enumerate(parts) if part - always
                }
            is_whole = each.op == "pow" and each.args[1].op == "const" and each.args[1].value % 1 == 0
            if each.op in ("log", "pow") and not is_whole and each.args[0] not in never_negative:
                found[each] |= self._risk(each.args[0])
        return found[root]

    def _risk(self, operand: Node) -> set[Hashable]:
        """A sum of squares, say, is none."""
        for _ in range(_MAX_RESTARTS):
            try:
                ratio = self.value(operand)
                return set() if self._evident_sign(ratio.above * ratio.below) == 1 else {self._name(*ratio)}
            except _FinerError:
                self._values.clear()
            except _NoProofError:
                break
        return {operand}


def _never_negative(root: Node) -> set[Node]:
    known: set[Node] = set()
    for found in walk([root]):
        known.update([found] * _is_never_negative(found, known))
    return known


def _is_never_negative(found: Node, known: set[Node]) -> bool:
    """By its shape alone, which also tells it of a choice, such as an absolute value. `known` tells of its operands."""
    op, args = found.op, found.args
    if op == "select":
        is_size = args[0].op == "lt" and args[0].args == (args[2], ZERO) and args[1] is -args[2]
        return is_size or known.issuperset(args[1:])
    if op in ("add", "mul", "div"):
        is_asinh = op == "add" and args[1] is (args[0] * args[0] + 1) ** 0.5
        return is_asinh or (op == "mul" and args[0] is args[1]) or known.issuperset(args)
    return op in ("exp", "erfc") or (op == "const" and found.value >= 0) or (op == "pow" and args[0] in known)


_RULES: dict[str, Callable[..., Ratio]] = {
    "add": _Algebra.add,
    "sub": lambda self, a, b: self.add(a, self.negated(b)),
    "neg": _Algebra.negated,
    "mul": _Algebra.multiply,
    "div": lambda self, a, b: self.ratio(a.above * b.below, a.below * b.above),
    "pow": _Algebra.pow,
    "exp": _Algebra.exp,
    "log": _Algebra.log,
    "sin": lambda self, a: self.turned(a)[1],
    "cos": lambda self, a: self.turned(a)[0],
    "atan": _Algebra.atan,
    "erfc": lambda self, a: self.add(self.number(1), self.negated(self.odd("erf", a))),
}
