"""Terms back to nodes: plainly, which is quick, or scaled, so that nothing overflows unless the result does."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import reduce

from opreg.formula.nodes import ONE, Node, const, node, select
from opreg.numerics.search.algebra import UNITY, Algebra, Term

_MAX_MULTIPLIED = 16


def _raised(base: Node, exponent: float) -> list[Node]:
    """Factors whose product is a positive power."""
    whole, fraction = divmod(exponent, 1)
    if whole > _MAX_MULTIPLIED or fraction not in (0, 0.5):
        return [base**exponent]
    return [base] * int(whole) + ([node("sqrt", base)] if fraction else [])


def _product(factors: Sequence[Node]) -> Node:
    return reduce(Node.__mul__, factors) if factors else ONE


class Plain:
    def __init__(self, algebra: Algebra, t: Node) -> None:
        self.algebra, self.t = algebra, t
        self._done: dict[Term, Node] = {}

    def __call__(self, term: Term) -> Node:
        if term not in self._done:
            self._done[term] = self._term(term)
        return self._done[term]

    def _base(self, number: int) -> Node:
        atom = self.algebra.atoms[number]
        if atom.kind == "log":
            return reduce(lambda inner, _: node("log", inner), range(atom.level), self.t)
        return atom.build(self) if atom.build else self._sum(atom.terms)

    def _split(self, term: Term) -> tuple[list[tuple[int, float]], list[tuple[int, float]]]:
        """The exps, and the other atoms with the constants first, so that those are multiplied outside the kernel."""
        atoms = self.algebra.atoms
        others = sorted(
            (each for each in term.powers if atoms[each[0]].kind != "exp"),
            key=lambda each: atoms[each[0]].kind != "constant",
        )
        return [each for each in term.powers if atoms[each[0]].kind == "exp"], others

    def _exponent(self, exps: Sequence[tuple[int, float]]) -> Term:
        return self.algebra.add([self.algebra.atoms[atom].argument.times(power) for atom, power in exps])

    def _term(self, term: Term) -> Node:
        exps, others = self._split(term)
        if (
            outer := next((each for each in others if self.algebra.atoms[each[0]].kind == "log" and each[1] > 0), None)
        ) and any(power < 0 for _, power in others):
            # The variable multiplies last, so that a quotient that is bounded stays so.
            return self(Term(1.0, (outer,))) * self(term.over(Term(1.0, (outer,))))
        factors = [(self._base(atom), power) for atom, power in others]
        if len(exps) == 1 and (count := exps[0][1] / self.algebra.atoms[exps[0][0]].step) == round(count):
            # Powers of one decaying exp share a single call.
            factors.append((node("exp", self(self._exponent(exps).times(-1 / count))), -count))
        elif exps:
            factors.append((node("exp", self(self._exponent(exps))), 1))
        above, below = (
            [x for base, power in factors if power * side > 0 for x in _raised(base, power * side)] for side in (1, -1)
        )
        numerator = _product(above if term.factor == 1 else [const(term.factor), *above])
        return numerator / _product(below) if below else numerator

    def _sum(self, terms: Sequence[Term]) -> Node:
        """By Horner's rule, on whichever atom most terms share."""
        atoms = self.algebra.atoms
        counts = Counter((a, power > 0) for term in terms for a, power in term.powers if atoms[a].kind != "constant")
        (atom, is_above), count = counts.most_common(1)[0] if counts else ((0, True), 0)
        if count < 2:
            return reduce(Node.__add__, map(self, terms))
        inside = [term for term in terms if dict(term.powers).get(atom, 0) * (1 if is_above else -1) > 0]
        common = Term(1.0, ((atom, min((dict(term.powers)[atom] for term in inside), key=abs)),))
        inner, factor = self._sum([term.over(common) for term in inside]), self(common)
        joined = inner / factor.args[1] if factor.op == "div" and factor.args[0] is ONE else inner * factor
        return joined + self._sum(rest) if (rest := [term for term in terms if term not in inside]) else joined


class Scaled(Plain):
    """Each sum is divided by its largest term, so that all growth is in one product of logs and a single exp."""

    def __init__(self, algebra: Algebra, t: Node, largest: float, whole: Term) -> None:
        super().__init__(algebra, t)
        self.largest = largest
        self._has_limit = algebra.growth(whole) < 0 or not any(
            algebra.atoms[a].is_wavy for a, _ in algebra.leading(whole).powers
        )

    def _sum(self, terms: Sequence[Term]) -> Node:
        return reduce(Node.__add__, map(self, terms))

    def _term(self, term: Term) -> Node:
        algebra, atoms = self.algebra, self.algebra.atoms
        while found := next(((atom, power) for atom, power in term.powers if atoms[atom].product), None):
            term = term.over(Term(1.0, (found,))).times(atoms[found[0]].product().to(found[1]))  # type: ignore[misc]
        bounded, scale = [], UNITY
        for atom, power in sorted(term.powers, key=lambda each: atoms[each[0]].kind != "constant"):
            alone = Term(1.0, ((atom, 1.0),))
            if atoms[atom].kind in ("log", "exp"):
                scale = scale.times(alone.to(power))
                continue
            own = algebra.scale(alone)
            scale = scale.times(own.to(power))
            base = (
                self._sum([x.over(own) for x in atoms[atom].terms]) if atoms[atom].kind == "sum" else self._base(atom)
            )
            if atoms[atom].is_wavy and atoms[atom].build:
                # Any value will do for the sine of an operand that overflows, or where something outweighs it.
                is_lost = node("ne", base, base)
                base = select(is_lost if self._has_limit else is_lost & (self.t < math.inf), 1, base)
            bounded += [(factor, power) for factor in _raised(base, abs(power))]
        return self._grown(_scaled_by(const(term.factor), bounded), scale)

    def _grown(self, size: Node, scale: Term) -> Node:
        """At an infinity the strongest factor decides, so the others stop at the largest number."""
        exps, logs = self._split(scale)
        logs.sort(key=lambda each: self.algebra.atoms[each[0]].level)
        exponent, factors = self._exponent(exps), []
        is_led_by_exp = self.algebra.growth(exponent) > 0
        for position, (atom, power) in enumerate(logs):
            base = self._base(atom)
            base = node("min", base, self.largest) if position or is_led_by_exp else base
            factors += [(factor, power) for factor in _raised(base, abs(power))]
        if not exps:
            return _scaled_by(size, factors)
        if not is_led_by_exp or exponent.factor < 0:
            return _scaled_by(size * node("exp", self(exponent)), factors)
        half = node("exp", self(exponent.times(0.5)))
        return _scaled_by(size * half, factors) * half


def _scaled_by(start: Node, factors: Sequence[tuple[Node, float]]) -> Node:
    return reduce(lambda total, each: total * each[0] if each[1] > 0 else total / each[0], factors, start)
