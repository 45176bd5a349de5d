"""Bounds how far an approximation is from a definition near 0, by Taylor's series with an enclosed remainder."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_series

from opreg.formula.functions import elementary
from opreg.formula.nodes import ONE, Node, node
from opreg.formula.simplify import simpler
from opreg.numerics.balls import decimal, sign, working_with
from opreg.numerics.precision import Precision

# A coefficient at 0 counts as 0 if its ball holds 0 and lies within 2**-_ZERO_BITS: no float can tell it from that.
_BITS_AT_ZERO, _ZERO_BITS, _BITS = 1280, 1150, 192
_TERMS = {"float32": 14, "float64": 24}
FIT_ROUNDINGS = {"float32": 0.8, "float64": 1.5}  # allowed between a fit and its definition, with float64 coefficients
_SPARE_TERMS = 6  # At 0, each division by a power of x uses up as many.
_MAX_BOXES = 60  # on each side
_FIRST_SHARE, _GROWTH = 0.25, 1.4  # of the stretch, for the first box; and of each box after one that holds


class _NotSmoothError(ArithmeticError):
    pass


class _Jets(NamedTuple):
    """The series about one point of a box, and one whose coefficients enclose those about all its points."""

    point: Any
    box: Any


def _coefficients(series: Any) -> list[Any]:
    return [*series.coeffs(), *[arb(0)] * series.prec][: series.prec]


def _is_zero(number: Any) -> bool:
    return bool(number.contains(0) and abs(number) < arb(2) ** -_ZERO_BITS)


def _vanishing(series: Any) -> int:
    """How many of the first coefficients are 0."""
    return next((power for power, each in enumerate(_coefficients(series)) if not _is_zero(each)), series.prec)


def _shifted(jets: _Jets, count: int) -> _Jets:
    """Over x**count. If f(0) is 0, each coefficient of f(x) / x is a mean of the next one of f, within the box."""
    if _vanishing(jets.point) < count or count >= jets.point.prec:
        raise _NotSmoothError
    return _Jets(*(arb_series(_coefficients(each)[count:], prec=each.prec - count) for each in jets))


@lru_cache(maxsize=1024)
def _as_quotient(found: Node) -> tuple[Node, Node]:
    if found.op not in ("add", "sub", "mul", "div", "neg"):
        return found, ONE
    (a, b), (c, d) = _as_quotient(found.args[0]), _as_quotient(found.args[-1])
    if found.op == "neg":
        return -a, b
    if found.op in ("mul", "div"):
        return (a * c, simpler(b * d)) if found.op == "mul" else (simpler(a * d), simpler(b * c))
    return (node(found.op, a, c), b) if b is d else (node(found.op, a * d, c * b), simpler(b * d))


class _Expansion:
    """With a `side`, the box reaches from the point 0 to that side."""

    def __init__(self, x: Node, point: Any, box: Any, side: int) -> None:
        self._side, self._offset = side, box - point
        self._found = {x: _Jets(arb_series([point, 1]), arb_series([box, 1]))}

    def __getitem__(self, found: Node) -> _Jets:
        if found not in self._found:
            try:
                self._found[found] = self._step(found)
            except _NotSmoothError:  # The poles of two terms may cancel.
                if found.op not in ("add", "sub", "mul") or (quotient := _as_quotient(found))[1] is ONE:
                    raise
                self._found[found] = self._divide(*map(self.__getitem__, quotient))
        return self._found[found]

    def _step(self, found: Node) -> _Jets:
        op, args = found.op, found.args
        if op == "const":
            return _Jets(*[arb_series([decimal(found.value)])] * 2)
        if op == "select":
            return self[args[1 if self._holds(args[0]) else 2]]
        if op == "either":
            return self[args[1 if _coefficients(self[args[0]].box)[0].mid() < 0 else 2]]
        if op == "pow" and args[1].op == "const" and args[1].value % 1 == 0:
            power = _Jets(*(each ** abs(int(args[1].value)) for each in self[args[0]]))
            return power if args[1].value > 0 else self._divide(_Jets(*[arb_series([1])] * 2), power)
        if op == "div":
            return self._divide(self[args[0]], self[args[1]])
        if op not in _RULES:
            raise _NotSmoothError
        if op in ("log", "pow") and not _coefficients(self[args[0]].box)[0] > 0:  # A factor 0 would hide the NaN.
            raise _NotSmoothError
        return _Jets(*(_RULES[op](*each) for each in zip(*map(self.__getitem__, args))))

    def _divide(self, a: _Jets, b: _Jets) -> _Jets:
        count = _vanishing(b.point) if self._side else 0
        a, b = (_shifted(each, count) if count else each for each in (a, b))
        return _Jets(a.point / b.point, a.box / b.box)

    def _holds(self, condition: Node) -> bool:
        op, args = condition.op, condition.args
        if op == "truth":
            return condition.value
        if op in ("and", "or", "not"):
            return not self._holds(args[0]) if op == "not" else (all if op == "and" else any)(map(self._holds, args))
        gap = self[args[0] if op == "signbit" else args[0] - args[1]]
        count = _vanishing(gap.point) if self._side else 0
        at_point, over_box = map(_coefficients, _shifted(gap, count))
        side = sign(over_box[0]) or (over_box[1:] and sign(at_point[0] + over_box[1] * self._offset))
        if not side:
            raise _NotSmoothError
        return op == "ne" or (op != "eq" and side * (self._side**count if count else 1) < 0)


_RULES: dict[str, Callable[..., Any]] = {
    name: getattr(arb_series, name) for name in ["exp", "log", "erfc", "sin", "cos", "atan"]
}
_RULES |= {name: getattr(arb_series, f"__{name}__") for name in ("add", "sub", "mul", "neg")}
_RULES["pow"] = lambda a, b: (b * a.log()).exp()
_FAILURES = (ArithmeticError, ValueError, TypeError, RecursionError)


def series_at_zero(root: Node, x: Node, side: int, count: int) -> list[float] | None:
    """Up to `count` coefficients, from the constant term on."""
    with working_with(_BITS_AT_ZERO, count):
        try:
            found = _coefficients(_Expansion(x, arb(0), arb(0), side)[elementary([root])[0]].point)
        except _FAILURES:
            return None
        return [0.0 if _is_zero(x) else float(x) for x in found] if all(x.is_finite() for x in found) else None


def _without_growth(found: Node) -> Node | None:
    """Balls overrate a quotient of large exponentials. `either` has a meaning for each sign, and both always hold."""
    if found.op not in ("sigmoid", "softplus", "tanh", "sech2"):
        return None
    (x,) = found.args
    decays = [node("exp", each * (2 if found.op in ("tanh", "sech2") else 1)) for each in (x, -x)]
    below, above = {
        "sigmoid": lambda a, b: (a / (1 + a), 1 / (1 + b)),
        "softplus": lambda a, b: (node("log", 1 + a), x + node("log", 1 + b)),
        "tanh": lambda a, b: (2 * a / (1 + a) - 1, 1 - 2 * b / (1 + b)),
        "sech2": lambda a, b: (4 * a / (1 + a) ** 2, 4 * b / (1 + b) ** 2),
    }[found.op](*decays)
    return node("either", x, below, above)


_in_elementary_steps = lru_cache(maxsize=64)(lambda root: elementary([root], _without_growth)[0])


class Model(NamedTuple):
    """A function at `point + reach * v` is this polynomial of v, give or take `remainder` times v to the next power."""

    point: float
    reach: float
    coefficients: Any
    remainder: float


def model_of(root: Node, x: Node, start: float, end: float, terms: int) -> Model | None:
    """`start` is nearer to 0. If it is 0, the model has the limit there."""
    point = (start + end) / 2 if start else 0.0
    with working_with(_BITS if start else _BITS_AT_ZERO, terms if start else terms + _SPARE_TERMS):
        box, side = arb(start).union(arb(end)), 0 if start else 1 if end > 0 else -1
        try:
            at_point, over_box = map(_coefficients, _Expansion(x, arb(point), box, side)[_in_elementary_steps(root)])
        except _FAILURES:
            return None
        if (count := min(len(at_point), len(over_box)) - 1) < 1:
            return None
        reach = arb(end) - arb(point)
        known = [each * reach**power for power, each in enumerate(at_point[:count])]
        remainder = abs(over_box[count] * reach**count) + sum(each.rad() for each in known)
        found = Model(point, float(reach), np.array(list(map(float, known))), float(remainder.upper()))
    return found if np.isfinite([*found.coefficients, found.remainder]).all() else None


def is_close(
    form: Node, definition: Node, x: Node, end: float, precision: Precision, roundings: float, of: Node | None = None
) -> bool:
    """Whether they differ by at most so many roundings, of `form` by default, everywhere between 0 and `end`."""
    gap = (definition - form) / (of or form)
    start, width = 0.0, end * _FIRST_SHARE
    for _ in range(_MAX_BOXES):
        stop = min(start + width, end, key=abs)
        model = model_of(gap, x, start, stop, _TERMS[precision.name])
        if model and abs(model.coefficients).sum() + model.remainder <= roundings * precision.rounding:
            if stop == end:
                return True
            start, width = stop, width * _GROWTH
        else:
            width /= 2
    return False
