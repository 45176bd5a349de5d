"""A definition's Taylor series at a point, in mpmath. It shares no rule with the compiler that it is to judge."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from random import Random
from typing import Any

import mpmath

from opreg.formula.nodes import Node, node, rewrite, walk

DEGREE = 4
MAX_VARIABLES = 20

# A series maps monomials to coefficients. A monomial has an octal digit for the power of each variable, and above
# those its degree, so that multiplying monomials is adding them.
Series = dict[int, Any]
_DEGREE_ONE = 8**MAX_VARIABLES
_TOO_HIGH = (DEGREE + 1) * _DEGREE_ONE
_LARGEST_EXPONENT_BITS = 8192  # Beyond e ** (2 ** 8192), all that matters is that it is huge.

_IN_OTHER_TERMS: dict[str, Callable[..., Node]] = {
    "sub": lambda a, b: a + -b,
    "fma": lambda a, b, c: a * b + c,
    "sqrt": lambda x: x**0.5,
    "hypot": lambda a, b: (a * a + b * b) ** 0.5,
    "sigmoid": lambda x: 1 / (1 + node("exp", -x)),
    "softplus": lambda x: node("log1p", node("exp", x)),
    "tanh": lambda x: node("expm1", 2 * x) / (node("expm1", 2 * x) + 2),
    "sech2": lambda x: 4 / (node("exp", x) + node("exp", -x)) ** 2,
    "sinh": lambda x: (node("expm1", x) + -node("expm1", -x)) / 2,
    "cosh": lambda x: (node("exp", x) + node("exp", -x)) / 2,
    "tan": lambda x: node("sin", x) / node("cos", x),
    "log2": lambda x: node("log", x) / node("log", 2),
    "ndtr": lambda x: node("erfc", -x / node("pow", 2, 0.5)) / 2,
    "ceil": lambda x: -node("floor", -x),
    "signbit": lambda x: x < 0,
    **dict.fromkeys(("stored", "as_written", "stop_gradient"), lambda x: x),
}
_COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "eq", "ne")}


def monomial(variables: Iterable[int]) -> int:
    return sum(_DEGREE_ONE + 8**index for index in variables)


def partial_derivative(series: Series, variables: Sequence[int]) -> Any:
    repeats = math.prod(math.factorial(variables.count(index)) for index in set(variables))
    return series.get(monomial(variables), 0) * repeats


class Expansion:
    """Series of `roots`. Where a root has no real value, or none that can be told, its series is None."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self.mp = mpmath.MPContext()  # The precision of mpmath's own context belongs to the user.
        self._roots = rewrite(roots, lambda n: _IN_OTHER_TERMS[n.op](*n.args) if n.op in _IN_OTHER_TERMS else None)
        self.nodes = walk(self._roots)
        self.branches: list[Any] = []  # those taken at the latest point
        self.is_tied = False  # whether that point lay on the border between two

    def at(self, point: Mapping[Node, Any], noise: Random | None = None) -> list[Series | None]:
        """`noise` disturbs the last bits of each step, which shows whether the precision was enough."""
        self.branches, self.is_tied = [], False
        mp = self.mp
        found: dict[Node, Any] = {leaf: {0: x, monomial([i]): mp.one} for i, (leaf, x) in enumerate(point.items())}
        for current in self.nodes:
            if current in found:
                continue
            try:
                result = self._apply(current, [found[arg] for arg in current.args])
            except ArithmeticError:
                result = None
            if type(result) is dict and result[0] != result[0]:
                result = None
            elif noise and type(result) is dict and len(result) > 1:
                result = {key: c + mp.ldexp(c * noise.uniform(-1, 1), 8 - mp.prec) for key, c in result.items()}
            found[current] = result
        return [found[root] for root in self._roots]

    def _apply(self, current: Node, args: list[Any]) -> Any:
        op, mp = current.op, self.mp
        if op == "const":
            named = {math.pi: mp.pi, math.e: mp.e}.get(abs(current.value))
            return {0: mp.mpf(current.value) if named is None else mp.sign(current.value) * named}
        if op == "truth":
            return current.value
        if op == "select":
            return None if args[0] is None else args[1] if args[0] else args[2]
        if op in ("and", "or") and (op == "or") in args:
            return op == "or"
        if None in args:
            return None
        match op:
            case "and" | "or":
                return args[0]
            case "not":
                return not args[0]
            case "lt" | "le" | "eq" | "ne":
                return self._compare(op, *args)
            case "min" | "max":
                return args[self._compare("lt", *args) == (op == "max")]
            case "abs":
                return _negated(args[0]) if self._compare("lt", args[0], {0: mp.zero}) else args[0]
            case "floor" | "round":
                return self._whole(op, args[0])
            case "neg":
                return _negated(args[0])
            case "add":
                return _sum(*args)
            case "mul":
                return _product(*args)
            case "div":
                return _product(args[0], self._power(args[1], {0: -mp.one})) | {0: args[0][0] / args[1][0]}
            case "pow":
                return self._power(*args)
        return _composed(self._derivatives(op, args[0][0]), args[0])

    def _compare(self, op: str, a: Series, b: Series) -> bool:
        self.is_tied |= a[0] == b[0] and len(a) + len(b) > 2
        self.branches.append(_COMPARISONS[op](a[0], b[0]))
        return self.branches[-1]

    def _whole(self, op: str, a: Series) -> Series:
        mp = self.mp
        if mp.mag(a[0]) > mp.prec:
            return {0: a[0]}
        self.is_tied |= len(a) > 1 and mp.isint(a[0] if op == "floor" else a[0] + 0.5)
        self.branches.append(mp.floor(a[0]) if op == "floor" else mp.nint(a[0]))
        return {0: self.branches[-1]}

    def _power(self, base: Series, exponent: Series) -> Series:
        mp, x, p = self.mp, base[0], exponent[0]
        if x < 0 and not mp.isint(p):
            raise ArithmeticError
        if len(base) == 1 and (len(exponent) == 1 or not x):
            return {0: x**p}
        if len(exponent) > 1 or mp.mag(p) > 64:
            scaled = _product(exponent, _composed(self._derivatives("log", x), base))
            return _composed(self._derivatives("exp", scaled[0]), scaled)
        if not x:
            if p < 0 or not mp.isint(p):
                raise ArithmeticError
            return _composed([mp.mpf(math.factorial(k) if p == k else 0) for k in range(DEGREE + 1)], base)
        derivatives = [x**p]
        for k in range(DEGREE):
            derivatives.append(derivatives[-1] * (p - k) / x)
        return _composed(derivatives, base)

    def _exp(self, x: Any) -> Any:
        """mpmath's own is slow for large whole numbers, which all large floats are."""
        mp = self.mp
        if mp.mag(x) > _LARGEST_EXPONENT_BITS:
            return mp.ldexp(1, 2**_LARGEST_EXPONENT_BITS) if x > 0 else mp.zero
        with mp.extraprec(max(mp.mag(x), 0)):
            twos = int(x / mp.ln2)
            rest = x - twos * mp.ln2
        return mp.ldexp(mp.exp(rest), twos)

    def _derivatives(self, op: str, x: Any) -> list[Any]:
        """A function's value and its first four derivatives."""
        mp = self.mp
        match op:
            case "exp" | "expm1":
                y = self._exp(x)
                return [y if op == "exp" else mp.expm1(x) if mp.mag(x) < -32 else y - 1, y, y, y, y]
            case "log" | "log1p":
                r = 1 / (x if op == "log" else 1 + x)
                if r < 0:
                    raise ArithmeticError
                return [getattr(mp, op)(x), r, -r * r, 2 * r**3, -6 * r**4]
            case "sin" | "cos":
                if mp.mag(x) > mp.prec // 2:
                    raise ArithmeticError
                c, s = mp.cos_sin(x)
                return [s, c, -s, -c, s, c][op == "cos" :][: DEGREE + 1]
            case "atan":
                w = 1 / (1 + x * x)
                return [mp.atan(x), w, -2 * x * w * w, (6 * x * x - 2) * w**3, 24 * x * (1 - x * x) * w**4]
            case "asinh":
                w = 1 / mp.sqrt(1 + x * x)
                return [mp.asinh(x), w, -x * w**3, (2 * x * x - 1) * w**5, (9 - 6 * x * x) * x * w**7]
        bell = self._exp(-x * x) * (2 if op == "erf" else -2) / mp.sqrt(mp.pi)
        if mp.mag(x) > 64:  # mpmath would make an integer of x.
            tail = abs(bell / (2 * x))
            y = mp.sign(x) * (1 - tail) if op == "erf" else tail if x > 0 else 2 - tail
        else:
            y = {"erf": mp.erf, "erfc": mp.erfc}[op](x)
        return [y, bell, -2 * x * bell, (4 * x * x - 2) * bell, (12 - 8 * x * x) * x * bell]


def _negated(a: Series) -> Series:
    return {key: -c for key, c in a.items()}


def _sum(a: Series, b: Series) -> Series:
    return a | {key: a[key] + c if key in a else c for key, c in b.items()}


def _product(a: Series, b: Series) -> Series:
    result: Series = {}
    for i, x in a.items():
        for j, y in b.items():
            if (key := i + j) < _TOO_HIGH:
                result[key] = result[key] + x * y if key in result else x * y
    return result


def _composed(derivatives: Sequence[Any], inner: Series) -> Series:
    """f(inner), given f's derivatives at the inner value."""
    step = power = {key: c for key, c in inner.items() if key}
    result = {0: derivatives[0]}
    for k, derivative in enumerate(derivatives[1:] if step else (), 1):
        result = _sum(result, _product({0: derivative / math.factorial(k)}, power))
        power = _product(power, step)
    return result
