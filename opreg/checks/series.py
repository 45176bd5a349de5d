"""A definition's Taylor series in several variables. Arb expands each function, so no rule of slopes is involved."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from flint import arb, arb_series

from opreg.formula.functions import elementary, is_stepped
from opreg.formula.nodes import CONDITIONS, Node, is_rounding, node, walk
from opreg.formula.simplify import simplify
from opreg.numerics.balls import Balls, decimal, working_with

# A series maps monomials to balls. A monomial has an octal digit for the power of each variable, and above those its
# degree, so that multiplying monomials is adding them.
Series = dict[int, Any]
_DEGREE_ONE = 8**64  # An entry has at most 24 inputs, and stop_gradient adds a copy of each.


def partial_derivative(series: Series, variables: Sequence[int]) -> Any:
    repeats = math.prod(math.factorial(variables.count(index)) for index in set(variables))
    return series.get(_monomial(variables), arb(0)) * repeats


def _monomial(variables: Iterable[int]) -> int:
    return sum(_DEGREE_ONE + 8**index for index in variables)


class Expanded(NamedTuple):
    """A root's series is None, or not finite, where it has none or the digits do not tell."""

    roots: list[Series | None]
    branches: list[Any]  # those that were taken
    is_tied: bool  # whether the point lies on the border between two


class Expansion:
    def __init__(self, roots: Sequence[Node], degree: int) -> None:
        def own(found: Node) -> Node | None:
            return (
                found.args[0] if is_rounding(found) else node("lt", *found.args, 0) if found.op == "signbit" else None
            )

        self._roots, self._degree = elementary(simplify(roots), own), degree
        self.nodes = walk(self._roots)

    def at(self, point: Mapping[Node, Any], bits: int, is_last: bool) -> Expanded:
        """With `is_last`, what so many bits cannot tell from a tie is one."""
        found: dict[Node, Any] = {leaf: {0: x, _monomial([i]): arb(1)} for i, (leaf, x) in enumerate(point.items())}
        balls, branches, is_tied = Balls(is_last, is_limit=False), [], False
        with working_with(bits, self._degree + 1):
            for current in (each for each in self.nodes if each not in point):
                op, args = current.op, [found[arg] for arg in current.args]
                if op in ("const", "truth"):
                    found[current] = current.value if op == "truth" else {0: arb(decimal(current.value))}
                elif op in ("and", "or", "not"):
                    found[current] = balls.rule(op)(*args)
                elif op == "select":
                    found[current] = None if args[0] is None else args[1 if args[0] else 2]
                elif None in args or any(arg[0].is_nan() for arg in args):
                    found[current] = None
                elif op in CONDITIONS or is_stepped(current):
                    branches.append(taken := balls.rule(op)(*(arg[0] for arg in args)))
                    found[current] = taken if op in CONDITIONS or taken is None else {0: arb(taken)}
                    is_tied |= _is_on_border(op, args, is_last)
                else:
                    found[current] = self._smooth(op, *args)
        return Expanded([found[root] for root in self._roots], branches, is_tied)

    def _smooth(self, op: str, *args: Series) -> Series:
        a, b = args[0], args[-1]
        match op:
            case "neg":
                return {key: -c for key, c in a.items()}
            case "add" | "sub":
                return _sum(a, b if op == "add" else self._smooth("neg", b))
            case "mul":
                return self._product(a, b)
            case "div":
                return self._product(a, self._smooth("pow", b, {0: arb(-1)})) | {0: a[0] / b[0]}
            case "pow" if len(b) == 1 and b[0].is_integer():
                whole, powers = int(b[0].unique_fmpz()), range(self._degree + 1)
                counts = [math.prod(range(whole, whole - k, -1)) // math.factorial(k) for k in powers]
                return self._composed([n * a[0] ** (whole - k) for k, n in enumerate(counts) if n], a)
            case "pow":
                return self._smooth("exp", self._product(b, self._smooth("log", a)))
        return self._composed(getattr(arb_series([a[0], 1]), op)().coeffs(), a)

    def _product(self, a: Series, b: Series) -> Series:
        result: Series = {}
        too_high = (self._degree + 1) * _DEGREE_ONE
        for i, x in a.items():
            for j, y in b.items():
                if (key := i + j) < too_high:
                    result[key] = result[key] + x * y if key in result else x * y
        return result

    def _composed(self, outer: Sequence[Any], inner: Series) -> Series:
        """f(inner), given the coefficients of f about the inner value."""
        step = power = {key: c for key, c in inner.items() if key}
        result = {0: outer[0]}
        for coefficient in outer[1:]:
            result = _sum(result, {key: coefficient * c for key, c in power.items()})
            power = self._product(power, step)
        return result


def _is_on_border(op: str, args: Sequence[Series], is_last: bool) -> bool:
    if all(len(arg) == 1 for arg in args) or not (is_last or all(arg[0].is_exact() for arg in args)):
        return False
    if op in CONDITIONS:
        return bool(args[0][0].overlaps(args[1][0]))
    return bool((args[0][0] + (0.5 if op == "round" else 0)).contains_integer())


def _sum(a: Series, b: Series) -> Series:
    return a | {key: a[key] + c if key in a else c for key, c in b.items()}
