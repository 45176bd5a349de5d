"""Products of powers, with sums that are multiplied out only where their largest terms cancel.

Everything is a function of one variable t that grows without bound. Each atom knows how it behaves there, so a term's
size can be compared with another's. Every rewrite is an identity; only the choice among them depends on t being large.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from opreg.formula.nodes import Node

Powers = tuple[tuple[int, float], ...]  # atoms by number, in order, with their exponents
_NOISE = 1e-11  # A sum this much smaller than its terms is rounding error, and counts as zero.
_MAX_STEPS, _MAX_REFINEMENTS = 8_000, 8  # Published formulas and their slopes take up to 2,000 steps.


class TooHardError(ArithmeticError):
    """No form was found. The formula then stays as it is."""


class Term(NamedTuple):
    factor: float
    powers: Powers = ()

    def times(self, other: Term | float) -> Term:
        if not isinstance(other, Term):
            return Term(self.factor * other, self.powers) if self.factor * other else NOTHING
        if not self.powers or not other.powers:
            return Term(self.factor, self.powers or other.powers).times(other.factor)
        exponents = dict(self.powers)
        for atom, exponent in other.powers:
            total = exponents.get(atom, 0) + exponent
            exponents[atom] = total if abs(total) > 1e-14 * abs(exponent) else 0
        return Term(self.factor * other.factor, tuple(sorted(each for each in exponents.items() if each[1])))

    def over(self, other: Term) -> Term:
        return self.times(other.to(-1))

    def to(self, exponent: float) -> Term:
        if self.factor < 0 and exponent % 1:
            raise TooHardError
        return Term(self.factor**exponent, tuple((atom, own * exponent) for atom, own in self.powers if exponent))

    @property
    def unit(self) -> Term:
        return Term(1.0, self.powers)


NOTHING, UNITY = Term(0.0), Term(1.0)
Render = Callable[[Term], Node]


@dataclass
class Atom:
    """Something that is positive for large t. `kind` is constant, log, exp, sum or function.

    The logs are t, log(t), log(log(t)) and so on. An exp's exponent multiplies its `argument`.
    """

    kind: str
    leading: Term | None = None  # what it tends to, in constants, logs and unbounded exps; None for those themselves
    value: float = 1.0  # of a constant, at the sample arguments
    level: int = 0  # of a log
    argument: Term = UNITY
    step: float = math.inf  # of an exp: the least exponent that the formula gives it
    terms: tuple[Term, ...] = ()  # of a sum
    build: Callable[[Render], Node] | None = None  # of a constant or a function
    product: Callable[[], Term] | None = None  # the same, in factors that neither overflow nor vanish on the way
    refined: Callable[[float], list[Term]] | None = None  # a power of it, as its leading part and the exact rest
    is_wavy: bool = False  # It has no limit, and only stands in as a constant.
    is_positive: bool = True  # for all t


class Algebra:
    def __init__(self) -> None:
        self.atoms: list[Atom] = []
        self._numbers: dict[Hashable, int] = {}
        self._growths: dict[Powers, int] = {}
        self._sums: dict[tuple[Term, ...], Term] = {}
        self._steps = 0

    def atom(self, key: Hashable, make: Callable[[], Atom]) -> Term:
        if key not in self._numbers:
            made = make()
            self._numbers[key] = len(self.atoms)
            self.atoms.append(made)
        return Term(1.0, ((self._numbers[key], 1.0),))

    def log_atom(self, level: int) -> Term:
        return self.atom(("log", level), lambda: Atom("log", level=level))

    def is_constant(self, term: Term) -> bool:
        return all(self.atoms[atom].kind == "constant" and not self.atoms[atom].is_wavy for atom, _ in term.powers)

    def leading(self, term: Term) -> Term:
        parts = [(self.atoms[atom].leading or Term(1.0, ((atom, 1.0),))).to(power) for atom, power in term.powers]
        return reduce(Term.times, parts, Term(term.factor))

    def scale(self, term: Term) -> Term:
        """Its leading part, without the constants."""
        return Term(1.0, tuple(each for each in self.leading(term).powers if self.atoms[each[0]].kind != "constant"))

    def coefficient(self, term: Term) -> float:
        """The constants of its leading part, as a number."""
        leading = self.leading(term)
        return leading.factor * math.prod(self.atoms[atom].value ** power for atom, power in leading.powers)

    def growth(self, term: Term) -> int:
        """1 if it grows without bound, -1 if it vanishes, else 0."""
        if not term.factor:
            return -1
        powers = self.scale(term).powers
        if powers not in self._growths:
            logs = sorted((self.atoms[a].level, power) for a, power in powers if self.atoms[a].kind == "log")
            exponents = [self.atoms[a].argument.times(power) for a, power in powers if self.atoms[a].kind == "exp"]
            if exponents:
                total = self.add([*exponents, *(self.log_atom(level + 1).times(power) for level, power in logs)])
                size = total.factor if self.growth(total) > 0 else 0
            else:
                size = logs[0][1] if logs else 0
            self._growths[powers] = (size > 0) - (size < 0)
        return self._growths[powers]

    def dominant(self, terms: Sequence[Term]) -> list[Term]:
        top = [terms[0]]
        for term in terms[1:]:
            if (growth := self.growth(term.over(top[0]))) >= 0:
                top = [term] if growth else [*top, term]
        return top

    def _cancels(self, terms: Sequence[Term]) -> bool:
        sizes = list(map(self.coefficient, self.dominant(terms))) if len(terms) > 1 else [1.0]
        return abs(sum(sizes)) <= _NOISE * max(map(abs, sizes))

    def add(self, terms: Iterable[Term]) -> Term:
        key = tuple(self._merged(part for term in terms for part in self._opened(term)))
        if len(key) < 2:
            return key[0] if key else NOTHING
        if key not in self._sums:
            self._sums[key] = self._sum(list(key))
        return self._sums[key]

    def _opened(self, term: Term) -> Sequence[Term]:
        is_sum = len(term.powers) == 1 and term.powers[0][1] == 1 and self.atoms[term.powers[0][0]].kind == "sum"
        return [part.times(term.factor) for part in self.atoms[term.powers[0][0]].terms] if is_sum else [term]

    def _merged(self, terms: Iterable[Term]) -> list[Term]:
        alike: dict[Powers, list[float]] = {}
        for term in terms:
            alike.setdefault(term.powers, []).append(term.factor)
            self._steps += 1
        if self._steps > _MAX_STEPS:
            raise TooHardError
        totals = [(math.fsum(each), powers, max(map(abs, each))) for powers, each in sorted(alike.items())]
        return [Term(total, powers) for total, powers, largest in totals if abs(total) > _NOISE * largest]

    def _sum(self, terms: list[Term]) -> Term:
        if all(map(self.is_constant, terms)) and self._cancels(terms):
            return NOTHING
        outside = UNITY
        for attempt in range(_MAX_REFINEMENTS):
            if not self._cancels(terms):
                return outside.times(self._gathered(terms))
            common, terms = self._multiplied_out(self._refined(terms) if attempt else terms)
            outside = outside.times(common)
        raise TooHardError

    def flattened(self, term: Term) -> Term:
        """As one polynomial over powers of others, which takes a single division."""
        common, terms = self._multiplied_out([term, NOTHING])
        return common.times(self._sum(terms))

    def _multiplied_out(self, terms: list[Term]) -> tuple[Term, list[Term]]:
        """Over a common denominator, with no sum left inside. Gives the common factor, and the terms."""
        outside = UNITY
        while terms := self._merged(terms):
            lowest = self._lowest_powers(terms)
            common = Term(1.0, tuple(each for each in lowest if self.atoms[each[0]].kind == "sum"))
            if len(terms) == 1:  # There is nothing to cancel against, but its own sums may hold fractions.
                common = Term(1.0, tuple((atom, power) for atom, power in common.powers if power != 1))
            outside, terms = outside.times(common), [term.over(common) for term in terms]
            opened = [self._distributed(term) for term in terms]
            if all(len(parts) == 1 for parts in opened):
                break
            terms = [part for parts in opened for part in parts]
        return outside, terms

    def _distributed(self, term: Term) -> list[Term]:
        parts = [term]
        for atom, power in term.powers:
            for _ in range(int(power) if self.atoms[atom].kind == "sum" else 0):
                rest = [part.times(Term(1.0, ((atom, -1.0),))) for part in parts]
                parts = self._merged(part.times(inner) for part in rest for inner in self.atoms[atom].terms)
        return parts

    def _lowest_powers(self, terms: Sequence[Term]) -> list[tuple[int, float]]:
        tables = [dict(term.powers) for term in terms]
        atoms = sorted({atom for table in tables for atom in table})
        return [(atom, power) for atom in atoms if (power := min(table.get(atom, 0.0) for table in tables))]

    def _refined(self, terms: list[Term]) -> list[Term]:
        top = self.dominant(terms)
        found = [part for term in terms for part in (self.split(term) if term in top else [term])]
        if found == terms:
            raise TooHardError
        return found

    def split(self, term: Term) -> list[Term]:
        """With each function in it as its leading part and the rest."""
        parts = [term]
        for atom, power in term.powers:
            if refined := self.atoms[atom].refined:
                pieces = [piece.over(Term(1.0, ((atom, power),))) for piece in refined(power)]
                parts = [part.times(piece) for part in parts for piece in pieces]
        return parts

    def summands(self, term: Term) -> list[Term]:
        """With a lone sum among its factors multiplied out."""
        sums = [(atom, power) for atom, power in term.powers if self.atoms[atom].kind == "sum"]
        if [power for _, power in sums] != [1]:
            return [term]
        return [inner for part in self._distributed(term) for inner in self.summands(part)]

    def _gathered(self, terms: list[Term]) -> Term:
        """A sum whose largest terms do not cancel, with common factors outside and no exp that grows inside."""
        if len(terms) < 2:
            return terms[0] if terms else NOTHING
        top, tables = self.dominant(terms), [dict(term.powers) for term in terms]
        shared = {a: min((table.get(a, 0.0) for table in tables), key=abs) for a, _ in terms[0].powers}
        shared = {a: power for a, power in shared.items() if all(table.get(a, 0) * power > 0 for table in tables)}
        unbounded = [a for table in tables for a in table if self.atoms[a].kind == "exp" and not self.atoms[a].leading]
        shared |= {atom: dict(top[0].powers).get(atom, 0.0) for atom in unbounded}
        # A power of two rounds nothing, and makes multiples of one sum the same atom.
        size = min(abs(term.factor) for term in terms if abs(term.factor) > 1e-3 * abs(top[0].factor))
        size = math.ldexp(0.5, math.frexp(size)[1])
        outside = Term(
            math.copysign(size, sum(map(self.coefficient, top))), tuple(sorted(x for x in shared.items() if x[1]))
        )
        inner = tuple(sorted((term.over(outside) for term in terms), key=lambda term: term.powers))
        return outside.times(self.atom(inner, lambda: self._sum_atom(inner)))

    def _sum_atom(self, terms: tuple[Term, ...]) -> Atom:
        is_positive = all(term.factor > 0 and self.is_positive(term) for term in terms)
        if all(self.atoms[atom].kind == "constant" for term in terms for atom, _ in term.powers):
            is_wavy = not all(map(self.is_constant, terms))
            return Atom(
                "constant",
                value=sum(map(self.coefficient, terms)),
                terms=terms,
                is_wavy=is_wavy,
                is_positive=not is_wavy,
            )
        top = self.dominant(terms)
        scale = self.scale(top[0])
        leading = scale.times(self.add([self.leading(term).over(self.scale(term)) for term in top]))
        return Atom("sum", leading, terms=terms, is_positive=is_positive)

    def is_positive(self, term: Term) -> bool:
        """Whether its atoms are, for all t."""
        return all(self.atoms[atom].is_positive for atom, _ in term.powers)
