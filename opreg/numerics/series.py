"""A formula's power series at 0, in which terms that cancel have cancelled exactly."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from opreg.formula.nodes import ZERO, Node
from opreg.numerics.algebra import NOTHING, UNITY, Term, TooHardError
from opreg.numerics.elementary import horner
from opreg.numerics.expansion import Expansion
from opreg.numerics.rendering import Plain

_MAX_SYMBOLIC_TERMS = 8


class Series(NamedTuple):
    """x**low times a series whose first coefficient is not zero. What follows the last one is unknown."""

    low: int
    terms: list[Term]

    def at(self, power: int) -> Term:
        return self.terms[power - self.low] if power >= self.low else NOTHING


def _trimmed(low: int, terms: list[Term]) -> Series:
    first = next((index for index, term in enumerate(terms) if term.factor), len(terms))
    return Series(low + first, terms[first:])


class AtZero(Expansion[Series]):
    """Conditions are decided as on this `side` of 0."""

    def __init__(self, x: Node, sample: Mapping[Node, float], side: int, length: int) -> None:
        super().__init__(x, sample)
        self._side, self._length = side, length

    def variable(self) -> Series:
        return self.lifted(UNITY)._replace(low=1)

    def lifted(self, constant: Term) -> Series:
        return Series(0, [constant, *[NOTHING] * self._length]) if constant.factor else Series(4 * self._length, [])

    def sign(self, a: Series) -> tuple[float, bool]:
        return a.terms[0].factor * self._side**a.low if a.terms else 0, False

    def _total(self, terms: Sequence[Term]) -> Term:
        if any(term.powers for term in terms):
            return self.algebra.add(terms)
        total = math.fsum(factors := [term.factor for term in terms])
        return Term(total) if abs(total) > 1e-12 * max(map(abs, factors), default=0) else NOTHING

    def _dot(self, a: Sequence[Term], b: Sequence[Term], n: int) -> Term:
        """The sum of a[k] b[n - k], as far as both go."""
        pairs = zip(a[max(n + 1 - len(b), 0) : n + 1], b[n::-1])
        return self._total([p.times(q) for p, q in pairs if p.factor and q.factor])

    def add(self, a: Series, b: Series) -> Series:
        low, end = min(a.low, b.low), min(a.low + len(a.terms), b.low + len(b.terms))
        return _trimmed(low, [self._total([a.at(power), b.at(power)]) for power in range(low, end)])

    def multiply(self, a: Series, b: Series) -> Series:
        return Series(a.low + b.low, [self._dot(a.terms, b.terms, n) for n in range(min(len(a.terms), len(b.terms)))])

    def power(self, a: Series, exponent: float) -> Series:
        if not a.terms or (a.low * exponent) % 1:
            raise TooHardError
        # On the negative side an odd power of x takes its sign out of a root.
        flip = self._side if exponent % 1 else 1
        result = [a.terms[0].times(flip**a.low).to(exponent).times(flip ** round(a.low * exponent))]
        for n in range(1, len(a.terms)):
            weighted = [term.times((exponent * k - (n - k)) / n) for k, term in enumerate(a.terms[: n + 1])]
            result.append(self._dot(weighted, result, n).over(a.terms[0]))
        return Series(round(a.low * exponent), result)

    def function(self, op: str, a: Series) -> Series:
        if a.low < 0 or (op == "log" and a.low):
            raise TooHardError
        u = [a.at(power) for power in range(min(a.low + len(a.terms), self._length + 1))]
        scaled = [term.times(k) for k, term in enumerate(u)]  # x times the derivative
        result = [self.of_constant(op, u[0])]
        if op in ("exp", "sin", "cos"):  # Each is its own slope, or its partner's.
            slope = (
                result
                if op == "exp"
                else [self.of_constant("cos" if op == "sin" else "sin", u[0]).times(1 if op == "sin" else -1)]
            )
            for n in range(1, len(u)):
                following = self._dot(scaled, slope[:n], n).times(1 / n)
                slope += [] if op == "exp" else [self._dot(scaled, result[:n], n).times(-1 / n)]
                result.append(following)
            return _trimmed(0, result)
        if op == "erfc":
            bell = self.function("exp", self.multiply(self.multiply(a, a), self.lifted(Term(-1.0))))
            slope = [term.times(-2 / math.sqrt(math.pi)) for term in bell.terms]
        else:
            slope = self.power(a if op == "log" else self.add(self.lifted(UNITY), self.multiply(a, a)), -1).terms
        return _trimmed(
            0, result + [self._dot(scaled, slope[:n], n).times(1 / n) for n in range(1, min(len(u), len(slope) + 1))]
        )


def limit_at_zero(root: Node, x: Node, sample: Mapping[Node, float]) -> Node:
    """From above, in terms of the other leaves."""
    expansion = AtZero(x, sample, 1, 8)
    series = expansion.expand(root)
    if series.low < 0 or expansion.premises or not (series.terms or series.low):
        raise TooHardError
    return Plain(expansion.algebra, ZERO)(series.at(0))


class Approximant(NamedTuple):
    value: Node
    premises: list[Node]
    knows_its_reach: bool  # A premise says how far it holds, since arguments decide that.


def approximants(
    root: Node, x: Node, sample: Mapping[Node, float], side: int, precision: float
) -> Iterator[Approximant]:
    """Polynomials and ratios of them, the cheapest first."""
    length = 16 if sample else 36 if precision < 1e-10 else 24
    expansion = AtZero(x, sample, side, length)
    low, terms = expansion.expand(root)
    step = 1 if any(term.factor for term in terms[1::2]) else 2
    front, s, terms = x ** float(low), x ** float(step), terms[::step]
    if not terms:
        yield Approximant(ZERO, expansion.premises, False)
        return
    render = Plain(expansion.algebra, ZERO)
    if any(term.powers != terms[0].powers for term in terms if term.factor):
        coefficients = [render(term) for term in terms[:_MAX_SYMBOLIC_TERMS]]
        sizes = [abs(each * s ** float(power)) for power, each in enumerate(coefficients)]
        converges = sizes[-1] + sizes[-2] <= 4 * precision * (sizes[0] + sizes[1])
        yield Approximant(horner(s, coefficients) * front, [*expansion.premises, converges], True)
        return
    numbers, common = np.array([term.factor for term in terms]), render(terms[0].unit)
    for count in range(1, len(numbers) + 1):
        yield Approximant(horner(s, numbers[:count].tolist()) * front * common, expansion.premises, False)
        if count > 4 and (ratio := _pade(numbers[:count], s)):
            yield Approximant(ratio * front * common, expansion.premises, False)


def _pade(numbers: np.ndarray, s: Node) -> Node | None:
    """The ratio of polynomials that has this series."""
    below = len(numbers) // 2
    above = len(numbers) - below
    rows = [[numbers[n - k] if n >= k else 0 for k in range(1, below + 1)] for n in range(above, len(numbers))]
    try:
        denominator = np.r_[1, np.linalg.solve(rows, -numbers[above:])]
    except np.linalg.LinAlgError:
        return None
    return horner(s, np.convolve(numbers, denominator)[:above].tolist()) / horner(s, denominator.tolist())
