"""A formula towards one end of the line, with each function split into what it tends to and an exact, small rest."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import cache, partial

from opreg.formula.nodes import Node, node, select
from opreg.numerics.fitting import horner
from opreg.numerics.search.algebra import NOTHING, UNITY, Atom, Powers, Render, Term, TooHardError
from opreg.numerics.search.expansion import Expansion
from opreg.numerics.search.rendering import Plain, Scaled

_ROOT_PI = math.sqrt(math.pi)
_SMALL = 0.3  # Below this, the rest of a function comes from its series.
_LARGEST_SPLIT_OFF = 30  # exp of a larger constant would leave the range of float32 by itself.

# A function that vanishes at 0: how to compute it, and its Taylor coefficients. The last two are cos - 1 and pow - 1.
Small = tuple[Callable[[Node], Node], Callable[[int], float]]
_SMALL_FUNCTIONS: dict[str, Small] = {
    "expm1": (partial(node, "expm1"), lambda n: 1 / math.factorial(n)),
    "log1p": (partial(node, "log1p"), lambda n: -((-1) ** n) / n),
    "atan": (partial(node, "atan"), lambda n: n % 2 * (-1) ** (n // 2) / n),
    "erf": (partial(node, "erf"), lambda n: n % 2 * 2 * (-1) ** (n // 2) / (_ROOT_PI * n * math.factorial(n // 2))),
    "sin": (partial(node, "sin"), lambda n: n % 2 * (-1) ** (n // 2) / math.factorial(n)),
    "cos": (lambda x: -2 * node("sin", x / 2) ** 2, lambda n: (1 - n % 2) * (-1) ** (n // 2) / math.factorial(n)),
}


@cache
def _small_function(name: str | float) -> Small:
    if isinstance(name, str):
        return _SMALL_FUNCTIONS[name]
    return (
        lambda x: node("expm1", name * node("log1p", x)),
        lambda n: math.prod((name - k) / (k + 1) for k in range(n)),
    )


class Tail(Expansion[Term]):
    """x is `side * t`."""

    def __init__(
        self, x: Node, sample: Mapping[Node, float], side: int, is_double: bool, names_constants: bool
    ) -> None:
        super().__init__(x, sample, names_constants)
        self._side, self._is_double = side, is_double
        self._log_of: dict[Powers, Term] = {}  # What an atom is the logarithm of, for exp to undo.
        self.t = x if side > 0 else -x

    def variable(self) -> Term:
        return self.algebra.log_atom(0).times(self._side)

    def lifted(self, constant: Term) -> Term:
        return constant

    def add(self, a: Term, b: Term) -> Term:
        return self.algebra.add([a, b])

    def multiply(self, a: Term, b: Term) -> Term:
        return a.times(b)

    def sign(self, a: Term) -> tuple[float, bool]:
        return a.factor, self.algebra.is_positive(a)

    def power(self, a: Term, exponent: float) -> Term:
        if exponent % 1:
            self._assume_positive(a)
            for number, _ in a.powers:
                if (atom := self.algebra.atoms[number]).kind == "sum":
                    atom.refined = partial(self._refined_root, Term(1.0, ((number, 1.0),)))
        return a.to(exponent)

    def _assume_positive(self, a: Term) -> None:
        """A root or a logarithm is taken factor by factor, which fails where two of them are negative."""
        doubtful = [each for each in a.powers if not self.algebra.atoms[each[0]].is_positive]
        if [power for _, power in doubtful] != [1]:
            self.premises += [Plain(self.algebra, self.t)(Term(1.0, ((atom, 1.0),))) > 0 for atom, _ in doubtful]

    def _refined_root(self, total: Term, power: float) -> list[Term]:
        whole, fraction = divmod(power, 1)
        if not fraction:
            return [total.to(power)]
        leading = self.algebra.leading(total)
        excess, front = self.add(total, leading.times(-1)), leading.to(fraction)
        rest = front.times(self._rest(fraction, excess.over(leading)))
        if (
            fraction == 0.5 and rest.factor
        ):  # Its conjugate gives this form, which is quicker and holds for small t too.
            quotient = excess.over(self.add(total.to(0.5), front)).times(math.copysign(1, rest.factor))
            rest = self._standing_for(("root", total), rest, lambda render: render(quotient))
        return [part.times(total.to(whole)) for part in (front, rest)]

    def _standing_for(self, key: Hashable, product: Term, build: Callable[[Render], Node]) -> Term:
        """An atom that is `product` without its sign, and that `build` computes more directly."""
        size = product.times(sign := math.copysign(1, product.factor))

        def make() -> Atom:
            refined = lambda power: self._powered(self.algebra.split(size), power, found)  # noqa: E731
            leading, is_positive = self.algebra.leading(size), self.algebra.is_positive(size)
            return Atom(
                "function", leading, build=build, product=lambda: size, refined=refined, is_positive=is_positive
            )

        found = self.algebra.atom(key, make)
        return found.times(sign)

    def _powered(self, parts: list[Term], power: float, whole: Term) -> list[Term]:
        """`whole` to this power, with one factor of it replaced by `parts`."""
        if power >= 1:
            return [part.times(whole.to(power - 1)) for part in parts]
        return [self.algebra.add(parts).to(power)] if power == round(power) else [whole.to(power)]

    def _rest(self, name: str | float, small: Term, first: int = 1) -> Term:
        """A function of a small argument, less the terms of its series before `first`."""
        if not small.factor:
            return NOTHING
        direct, coefficient = _small_function(name)
        first = next(n for n in range(first, first + 3) if coefficient(n))
        head = [coefficient(n) if n else 0.0 for n in range(first)]

        def ratio(render: Render) -> Node:
            x = render(small)
            count = (32 if self._is_double else 15) if any(head) else 2
            series = horner(x, [coefficient(first + n) / coefficient(first) for n in range(count)])
            rest = direct(x) - horner(x, head) if any(head) else direct(x)
            return select(abs(x) < (_SMALL if any(head) else 1e-9), series, rest / (coefficient(first) * x**first))

        front = small.to(first).times(coefficient(first))

        def make() -> Atom:
            def refined(power: float) -> list[Term]:
                return self._powered([UNITY, self._rest(name, small, first + 1).over(front)], power, bounded)

            return Atom("function", UNITY, build=ratio, refined=refined, is_positive=name not in ("sin", "cos"))

        bounded = self.algebra.atom((name, small, first), make)
        product = front.times(bounded)
        if any(head):
            return product
        sign = math.copysign(1, product.factor)
        found = self._standing_for((name, small), product, lambda render: sign * direct(render(small)))
        if name == "log1p":
            self._log_of[found.powers] = self.add(UNITY, small).to(sign)
        return found

    def function(self, op: str, a: Term) -> Term:
        if self.algebra.is_constant(a):
            return self.of_constant(op, a)
        growth, size, sign = self.algebra.growth(a), a.times(math.copysign(1, a.factor)), math.copysign(1, a.factor)
        if op in ("exp", "log"):
            return self._exp(a) if op == "exp" else self._log(a)
        if growth < 0:
            rest = self._rest("erf", a).times(-1) if op == "erfc" else self._rest(op, a)
            return self.add(UNITY, rest) if op in ("erfc", "cos") else rest
        if growth == 0 or op in ("sin", "cos"):
            return self._bounded(op, a)
        if op == "atan":
            self._assume_positive(size.to(2))
            return self.add(Term(math.pi / 2), self._rest(op, size.to(-1)).times(-1)).times(sign)
        return self._small_erfc(size) if sign > 0 else self.add(Term(2.0), self._small_erfc(size).times(-1))

    def _bounded(self, op: str, a: Term) -> Term:
        limit = self.algebra.leading(a)
        if not self.algebra.is_constant(limit):
            # Any value will do that makes no sum vanish by chance.
            value = 0.5 + 0.4 * math.sin(len(self.algebra.atoms))
            wave = Atom(
                "constant", value=value, build=lambda render: node(op, render(a)), is_wavy=True, is_positive=False
            )
            return self.algebra.atom((op, a), lambda: wave)
        leading = self.of_constant(op, limit)
        if abs(self.algebra.coefficient(leading)) < 1e-9:
            raise TooHardError
        sign = math.copysign(1, leading.factor)
        atom = Atom("function", leading.times(sign), build=lambda render: sign * node(op, render(a)))
        atom.is_positive = op == "erfc"
        return self.algebra.atom((op, a), lambda: atom).times(sign)

    def _small_erfc(self, large: Term) -> Term:
        reach = 25.0 if self._is_double else 8.0

        def ratio(render: Render) -> Node:
            v = render(large)
            series = horner(0.5 / (v * v), [math.prod(range(-1, -2 * n, -2)) for n in range(9)])
            return select(v > reach, series, node("erfc", v) * node("exp", v * v) * v * _ROOT_PI)

        is_positive = self.algebra.is_positive(large)
        bounded = self.algebra.atom(
            ("erfcx", large), lambda: Atom("function", UNITY, build=ratio, is_positive=is_positive)
        )
        product = self._exp(large.to(2).times(-1)).over(large).times(bounded).times(1 / _ROOT_PI)
        return self._standing_for(
            ("erfc", large), product, lambda render: 2 * node("ndtr", render(large.times(-math.sqrt(2))))
        )

    def _log(self, a: Term) -> Term:
        if a.factor <= 0:
            raise TooHardError
        algebra, leading = self.algebra, self.algebra.leading(a)
        scale = algebra.scale(a)
        constant = leading.over(scale)
        if not algebra.is_constant(constant):
            return self.add(self._log(scale) if scale.powers else NOTHING, self._bounded("log", a.over(scale)))
        parts = [self.of_constant("log", constant), self._rest("log1p", self.add(a.over(leading), Term(-1.0)))]
        for number, power in scale.powers:
            atom = algebra.atoms[number]
            parts.append((atom.argument if atom.kind == "exp" else algebra.log_atom(atom.level + 1)).times(power))
        return algebra.add(parts)

    def _exp(self, a: Term) -> Term:
        algebra, result = self.algebra, UNITY
        parts = algebra.summands(a)
        if any(algebra.is_constant(part) and abs(algebra.coefficient(part)) > _LARGEST_SPLIT_OFF for part in parts):
            parts = [a]
        for part in parts:
            lone = algebra.atoms[part.powers[0][0]] if len(part.powers) == 1 and part.powers[0][1] == 1 else None
            if algebra.is_constant(part):
                factor = self.of_constant("exp", part)
            elif lone and lone.kind == "log" and lone.level:
                factor = algebra.log_atom(lone.level - 1).to(part.factor)
            elif part.powers in self._log_of:
                factor = self.power(self._log_of[part.powers], part.factor)
            else:
                factor = algebra.atom(("exp", part.powers), partial(self._exp_atom, part)).to(part.factor)
                atom = algebra.atoms[factor.powers[0][0]]
                atom.step = min(atom.step, abs(part.factor))
            result = result.times(factor)
        return result

    def _exp_atom(self, part: Term) -> Atom:
        argument, growth = part.unit, self.algebra.growth(part)
        if growth > 0:
            return Atom("exp", argument=argument)
        limit = self.algebra.leading(argument) if growth == 0 else NOTHING
        if not self.algebra.is_constant(limit):
            return Atom("exp", self._bounded("exp", argument), argument=argument)
        leading = self.of_constant("exp", limit)

        def refined(power: float) -> list[Term]:
            rest = self._rest("expm1", self.add(argument, limit.times(-1)).times(power))
            return [leading.to(power), leading.to(power).times(rest)]

        return Atom("exp", leading, argument=argument, refined=refined)


def tail_forms(
    root: Node, x: Node, sample: Mapping[Node, float], side: int, largest: float, names_constants: bool = False
) -> tuple[list[Node], Node, list[Node]]:
    """Quick forms, one that holds as far as the infinity, and the conditions under which they all hold."""
    tail = Tail(x, sample, side, largest > 1e39, names_constants)
    term = tail.expand(root)
    scaled = Scaled(tail.algebra, tail.t, largest, term)(term)
    plain = Plain(tail.algebra, tail.t)
    quick = [plain(term)]
    with suppress(ArithmeticError):
        quick.append(plain(tail.algebra.flattened(term)))
    return quick, scaled, tail.premises
