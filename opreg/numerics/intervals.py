"""Over many boxes of inputs at once: where a form's steps lie, and how far rounding can take them from the truth."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from fractions import Fraction
from functools import cache, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from opreg.formula.bounds import EXACT_RANGES
from opreg.formula.functions import FUNCTIONS, HYPOT_ERROR, POWER_ERROR
from opreg.formula.nodes import CONDITIONS, Node, node, walk
from opreg.formula.simplify import rational
from opreg.numerics.precision import DOUBLE, Precision
from opreg.numerics.truth import exact_value

Array = Any
_OPERAND, _RESULT = node("operand"), node("result")
_LEAST = 2.0**-1074
_NARROW = 1.1  # Where a value varies by less than this factor, a relative bound loses nothing to an absolute one.
_DECAY = math.log(4)  # Each function that tends to 0 at an infinity is below 4 exp(-|x|) on that side.
_SMALL = 0.25  # Within this of 0, a function that passes through it with a finite slope at most doubles its operand.
_END_ERROR = 8 * DOUBLE.rounding  # of an end that NumPy has computed, relative


class Span(NamedTuple):
    """Both the true value and the computed one lie from `low` to `high`. An infinite end stands for an overflow.

    They differ by at most `relative` times the true one, plus `absolute`. Where `undefined`, both are NaN.
    Otherwise an end that is NaN says that nothing is known, not even that the computed value is a number.
    """

    low: Array
    high: Array
    relative: Array = 0.0
    absolute: Array = 0.0
    undefined: Array = False
    log_size: Array = None  # a bound that goes on below the smallest float64

    @property
    def size(self) -> Array:
        return np.maximum(-self.low, self.high)

    @property
    def least(self) -> Array:
        return np.maximum(np.maximum(self.low, -self.high), 0)

    @property
    def error(self) -> Array:
        return _product(self.relative, self.size) + self.absolute


class Verdict(NamedTuple):
    """Which ways a condition may come out, and where the computed one may differ from the true one."""

    can_hold: Array
    can_fail: Array
    is_unsure: Array


def _product(a: Array, b: Array) -> Array:
    """No error times anything is none."""
    return 0.0 if type(a) is float and not a else np.where((a == 0) | (b == 0), 0.0, a * b)


class Spans:
    """`boxes` has the ends for each leaf. Parts that read only `arguments` are computed in float64, then rounded.

    Without a `precision` only true values are followed. The ends are rounded to nearest, which the bounds outweigh.
    """

    def __init__(
        self, boxes: Mapping[Node, tuple[Array, Array]], precision: Precision | None, arguments: Collection[Node] = ()
    ) -> None:
        self._precision, self._leaves = precision, boxes.keys() - arguments
        self._found: dict[Node, Any] = {leaf: Span(*ends) for leaf, ends in boxes.items()}
        self._varying, self._constant = set(self._leaves), set[Node]()
        for leaf in arguments if precision else ():  # It means a decimal, which float64 has rounded.
            self._found[leaf] = self._rounded(self._found[leaf], 1, DOUBLE)

    def __getitem__(self, root: Node) -> Span:
        with np.errstate(all="ignore"):
            for found in walk([root], self._found.__contains__):
                if found not in self._found and found not in self._constant:
                    if self._constant.issuperset(found.args):
                        self._constant.add(found)
                        continue
                    self._varying.update([found] * (not self._varying.isdisjoint(found.args)))
                    self._found[found] = self._step(found)
            return self._operand(root, self._precision)

    def varies(self, found: Node) -> bool:
        """Of a step whose span has been asked for."""
        return found in self._varying

    def verdict(self, condition: Node) -> Verdict:
        """Of a condition in such a step."""
        return self._operand(condition, self._precision)

    def _operand(self, found: Node, precision: Precision | None) -> Any:
        if found in self._constant:
            return _constant(found, precision)
        is_narrowed = precision not in (None, DOUBLE) and found not in self._varying and found.op not in CONDITIONS
        return self._rounded(self._found[found], 1, precision) if is_narrowed else self._found[found]

    def _step(self, found: Node) -> Span | Verdict:
        op, precision = found.op, self._precision if found in self._varying else self._precision and DOUBLE
        args = [self._operand(arg, precision) for arg in found.args]
        if op in CONDITIONS:
            return self._verdict(found, args)
        if op in ("select", "rarely"):
            return _chosen(*args)
        if op in ("neg", "stop_gradient"):
            return _negated(args[0]) if op == "neg" else args[0]
        if op == "fma":
            return self._finished("add", [self._finished("mul", args[:2], precision), args[2]], precision)
        if op == "sub":
            return self._finished("add", [args[0], _negated(args[1])], precision)
        is_scaling = _is_scaling(found)
        return self._finished("square" if op == "mul" and len({*found.args}) == 1 else op, args, precision, is_scaling)

    def _finished(self, op: str, args: list[Span], precision: Precision | None, is_scaling: bool = False) -> Span:
        if op in FUNCTIONS:
            span, roundings = _function(op, args[0], precision), FUNCTIONS[op].error
        elif op in _RULES:
            span, roundings = _RULES[op][0](*args), _RULES[op][1]
        else:
            span, roundings = Span(-math.inf, math.inf, 0.0, math.inf), 0
        if precision is None:  # A sum that cancels would bring the roundings of its terms' ends to the front.
            blur = _END_ERROR * np.minimum(args[0].size, args[1].size) if op == "add" else 0.0
            return Span(span.low - blur, span.high + blur)
        span = _unknown_where(span, _may_give_nan(op, *args))
        # No error exceeds the span. Where an operand may have overflowed, nothing else is known.
        width, has_overflowed = span.high - span.low, reduce(np.logical_or, [arg.size == math.inf for arg in args])
        by_width = has_overflowed | (width != width) | ~np.less_equal(span.absolute, width) | ~np.less(span.relative, 1)
        if np.any(by_width):
            relative, absolute = np.where(by_width, 0.0, span.relative), np.where(by_width, width, span.absolute)
            span = span._replace(relative=relative, absolute=absolute)
        if roundings:
            span = self._rounded(span, roundings * (not is_scaling), precision, may_underflow=op != "add")
        if op in EXACT_RANGES:
            span = span._replace(**{end: np.clip(getattr(span, end), *FUNCTIONS[op].range) for end in ("low", "high")})
        inherited = [arg.undefined for arg in args]
        if op in ("pow", "hypot"):  # C has numbers for NaN**0, 1**NaN and hypot(inf, NaN).
            inherited = [args[0].undefined & (args[1].least > 0) & (args[1].size < math.inf)]
        return span._replace(undefined=reduce(np.logical_or, inherited, span.undefined))

    def _rounded(self, span: Span, roundings: float, precision: Precision | None, may_underflow: bool = True) -> Span:
        assert precision is not None
        fits = (roundings <= 1) & (span.size <= precision.largest)  # Rounding to nearest takes nothing past a float.
        span = _widened(span, roundings * precision.rounding)
        low, high = (np.where(fits, np.clip(end, -precision.largest, precision.largest), end) for end in span[:2])
        absolute = span.absolute
        if may_underflow and np.any(is_tiny := span.least < precision.underflow / precision.rounding):
            # Rounding to the nearest subnormal at most doubles a number, and may take it to 0.
            step = np.where(is_tiny, precision.underflow, 0.0)
            low = np.where(low >= 0, np.maximum(low - step, 0), low - np.minimum(step, -low))
            high = np.where(high <= 0, np.minimum(high + step, 0), high + np.minimum(step, high))
            absolute = absolute + step
        low = np.where(low < -precision.largest, -math.inf, np.minimum(low, precision.largest))
        high = np.where(high > precision.largest, math.inf, np.maximum(high, -precision.largest))
        return span._replace(low=low, high=high, absolute=absolute)

    def _verdict(self, found: Node, args: list[Any]) -> Verdict:
        op = found.op
        if op == "not":
            return Verdict(args[0].can_fail, args[0].can_hold, args[0].is_unsure)
        if op in ("and", "or"):
            a, b = args if op == "and" else (Verdict(x.can_fail, x.can_hold, x.is_unsure) for x in args)
            both, either = a.can_hold & b.can_hold, a.can_fail | b.can_fail
            return Verdict(*((both, either) if op == "and" else (either, both)), both & (a.is_unsure | b.is_unsure))
        a, b = (args[0], Span(0.0, 0.0)) if op == "signbit" else args
        below, above, tie = ~(a.low >= b.high), ~(a.high <= b.low), ~((a.low > b.high) | (a.high < b.low))
        can_hold, can_fail = {
            "lt": (below, above | tie),
            "signbit": (below | tie, above | tie),
            "le": (below | tie, above),
            "eq": (tie, below | above),
            "ne": (below | above, tie),
        }[op]
        undefined = np.logical_or(a.undefined, b.undefined)
        is_exact = all(arg not in self._varying or is_given(arg, self._leaves) for arg in found.args)
        return Verdict(can_hold | undefined, can_fail | undefined, undefined | (tie & (not is_exact)))


def _may_give_nan(op: str, a: Span, b: Span | None = None) -> Array:
    """Where an overflow meets its opposite or a zero, which the ends alone do not show."""
    if b is not None and op == "add":
        return ((a.high == math.inf) & (b.low == -math.inf)) | ((a.low == -math.inf) & (b.high == math.inf))
    if b is not None and op == "mul":
        return ((a.size == math.inf) & (b.least == 0)) | ((b.size == math.inf) & (a.least == 0))
    return op in FUNCTIONS and FUNCTIONS[op].shape == "waves" and ~np.less(a.size, math.inf)


def _unknown_where(span: Span, is_unknown: Array) -> Span:
    if not np.any(is_unknown):
        return span
    return span._replace(low=np.where(is_unknown, math.nan, span.low), high=np.where(is_unknown, math.nan, span.high))


def _is_scaling(found: Node) -> bool:
    return found.op == "mul" and any(arg.op == "const" and abs(math.frexp(arg.value)[0]) == 0.5 for arg in found.args)


def roundings_of(found: Node) -> float | None:
    """That this step adds; None unless it is continuous."""
    if found.op in FUNCTIONS:
        return None if FUNCTIONS[found.op].shape == "steps" else FUNCTIONS[found.op].error
    if found.op == "neg" or _is_scaling(found):
        return 0
    return _RULES.get("add" if found.op == "sub" else found.op, (None, None))[1]


def is_given(found: Node, leaves: Collection[Node]) -> bool:
    """Whether it is an input, but for its sign. Comparisons of those with numbers are made exact."""
    return found in leaves or (found.op in ("abs", "neg") and is_given(found.args[0], leaves))


@lru_cache(maxsize=4096)
def _constant(found: Node, precision: Precision | None) -> Span | Verdict:
    value = exact_value(found)
    if found.op in CONDITIONS:
        return Verdict(np.bool_(value), np.bool_(not value), np.False_)
    if math.isinf(value) and found.args:  # It may only have overflowed.
        low, high = np.sort([math.copysign(DOUBLE.largest, value), value])
        return Span(low, high, 0.0, math.inf)
    if precision is None or not math.isfinite(value):
        return Span(np.float64(value), np.float64(value), undefined=value != value)
    held, exact = precision.rounded(value), rational(found)
    error = math.inf if math.isinf(held) else abs(Fraction(held) - (Fraction(value) if exact is None else exact))
    error += abs(value) * DOUBLE.rounding * (exact is None)
    low, high = np.float64(min(value, held)), np.float64(max(value, held))
    if exact != Fraction(value):
        low, high = np.nextafter(low, -math.inf), np.nextafter(high, math.inf)
    if abs(value) < precision.underflow / precision.rounding and exact != 0:
        return Span(low, high, precision.rounding, precision.underflow)
    return Span(low, high, float(error / abs(value)) if value else 0.0)


def _negated(a: Span) -> Span:
    return a._replace(low=-a.high, high=-a.low)


def _widened(a: Span, error: float) -> Span:
    """A float64 cannot move by less than two roundings."""
    step = error and max(error, 2 * DOUBLE.rounding)
    low, high = a.low * (1 - np.copysign(step, a.low)), a.high * (1 + np.copysign(step, a.high))
    return a._replace(low=low, high=high, relative=a.relative + error)


def _log_size(a: Span) -> Array:
    return np.log(a.size) if a.log_size is None else np.fmin(a.log_size, np.log(a.size))


def _chosen(condition: Verdict, a: Span, b: Span) -> Span:
    if not np.any(condition.can_fail) or not np.any(condition.can_hold):
        return b if np.any(condition.can_fail) else a

    def joined(join: Callable[[Array, Array], Array], first: Array, second: Array) -> Array:
        return np.where(condition.can_hold, np.where(condition.can_fail, join(first, second), first), second)

    low, high = joined(np.minimum, a.low, b.low), joined(np.maximum, a.high, b.high)
    absolute = np.where(condition.is_unsure, high - low, joined(np.maximum, a.absolute, b.absolute))
    is_mixed = condition.can_hold & condition.can_fail & (a.undefined != b.undefined)
    return Span(
        np.where(is_mixed, math.nan, low),
        np.where(is_mixed, math.nan, high),
        joined(np.maximum, a.relative, b.relative),
        np.where(is_mixed, math.nan, absolute),
        joined(np.logical_and, a.undefined, b.undefined),
        None if a.log_size is b.log_size is None else joined(np.maximum, _log_size(a), _log_size(b)),
    )


def _with_error(span: Span, relative: Array, absolute: Array, enough: Array) -> Span:
    """Either bounds a further error. The relative one is taken if it is below `enough`, or loses nothing."""
    is_relative = (relative <= enough) | ((span.size <= _NARROW * span.least) & (relative < math.inf))
    return span._replace(
        relative=span.relative + np.where(is_relative, relative, 0.0),
        absolute=span.absolute + np.where(is_relative, 0.0, absolute),
    )


def _add(a: Span, b: Span) -> Span:
    log_size = None if a.log_size is b.log_size is None else np.maximum(_log_size(a), _log_size(b)) + math.log(2)
    span = Span(a.low + b.low, a.high + b.high, 0.0, a.absolute + b.absolute, log_size=log_size)
    if type(a.relative) is type(b.relative) is float and not a.relative + b.relative:
        return span
    least, both, larger = span.least, a.relative + b.relative, np.maximum(a.relative, b.relative)
    absolute = _product(a.relative, a.size) + _product(b.relative, b.size)
    # One term is at most the sum plus the other term.
    relative = np.fmin(a.relative + both * (b.size / least), b.relative + both * (a.size / least))
    are_alike = ((a.low >= 0) & (b.low >= 0)) | ((a.high <= 0) & (b.high <= 0))
    relative = np.fmin(np.fmin(relative, absolute / least), np.where(are_alike, larger, math.inf))
    return _with_error(span, relative, absolute, _NARROW * larger)


def _corners(join: Callable[[Array, Array], Array], a: Span, b: Span) -> tuple[Array, Array]:
    corners = [join(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return reduce(np.minimum, corners), reduce(np.maximum, corners)


def _held_by(span: Span, log_size: Array, is_zero: Array) -> Span:
    """A product that float64 rounds to 0 is not 0, but its logarithm may show that it stays negligible."""
    low, high = span.low, span.high
    if np.any(is_lost := (span.size < _LEAST / DOUBLE.rounding) & ~is_zero):
        low, high = (
            np.where(is_lost, low - _LEAST * np.signbit(low), low),
            np.where(is_lost, high + _LEAST * ~np.signbit(high), high),
        )
    if log_size is not None:
        bound = np.exp(log_size) + _LEAST
        low, high = np.clip(low, -bound, bound), np.clip(high, -bound, bound)
    return span._replace(low=low, high=high, log_size=log_size)


def _multiply(a: Span, b: Span, is_square: bool = False) -> Span:
    ends = (a.least**2, a.size**2) if is_square else _corners(np.multiply, a, b)
    absolute = _product(a.absolute, b.size) + _product(b.absolute, a.size)
    log_size = None if a.log_size is b.log_size is None else _log_size(a) + _log_size(b) + math.log(2)
    span = Span(*ends, a.relative + b.relative + a.relative * b.relative, absolute * (1 + a.relative + b.relative))
    return _held_by(span, log_size, (a.size == 0) | (b.size == 0))


def _divide(a: Span, b: Span) -> Span:
    least = np.where(b.least > 0, b.least, math.nan)
    low, high = (end + 0 * least for end in _corners(np.divide, a, b))
    absolute = (a.absolute + _product(b.absolute, np.maximum(-low, high))) / least
    log_size = None if a.log_size is None else _log_size(a) - np.log(least) + math.log(2)
    relative = (a.relative + b.relative) / np.maximum(1 - b.relative, 0)
    return _held_by(Span(low, high, relative, absolute), log_size, a.size == 0)


def _absolute(a: Span) -> Span:
    return a._replace(low=a.least, high=a.size)


def _larger(a: Span, b: Span) -> Span:
    can_hold, can_fail = ~(a.high < b.low), ~(b.high < a.low)
    span = _chosen(Verdict(can_hold, can_fail, np.False_), a, b)
    return span._replace(low=np.maximum(a.low, b.low), high=np.maximum(a.high, b.high), undefined=False)


def _hypot(a: Span, b: Span) -> Span:
    ends = np.hypot(a.least, b.least), np.hypot(a.size, b.size)
    return Span(*ends, np.maximum(a.relative, b.relative), a.absolute + b.absolute)


def _power(a: Span, b: Span) -> Span:
    is_whole = (b.low == b.high) & (b.low % 1 == 0) & (b.error == 0)
    base = _absolute(a)
    low, high = _corners(np.power, base, b)
    is_flipped = (a.high < 0) & is_whole & (b.low % 2 == 1)
    is_known = np.where((a.low > 0) | ((a.high < 0) & is_whole), 1.0, math.nan)
    logarithm = np.maximum(abs(np.log(base.low)), abs(np.log(base.high)))
    relative = np.expm1(b.size * -np.log1p(-a.relative - a.absolute / base.low) + _product(b.error, logarithm))
    undefined = (a.high < 0) & (a.low > -math.inf) & (np.floor(b.high) < b.low)
    span = Span(
        np.where(is_flipped, -high, low) * is_known, np.where(is_flipped, -low, high) * is_known, relative * is_known
    )
    return _held_by(span._replace(undefined=undefined), None, np.False_)


def _wave(a: Span, function: Callable[[Array], Array], crest: float) -> tuple[Array, Array]:
    ends, margin = (function(a.low), function(a.high)), _END_ERROR * (a.size + 1)

    def passes(at: float) -> Array:
        return ~(np.floor((a.low - at - margin) / math.tau) == np.floor((a.high - at + margin) / math.tau))

    is_point = a.low == a.high
    low = np.where(passes(crest + math.pi) & ~is_point, -1.0, np.minimum(*ends))
    return low, np.where(passes(crest) & ~is_point, 1.0, np.maximum(*ends))


def _ends(op: str, a: Span) -> tuple[Array, Array]:
    record = FUNCTIONS[op]
    if record.shape == "waves":
        sine, cosine = _wave(a, np.sin, math.pi / 2), _wave(a, np.cos, 0)
        return sine if op == "sin" else cosine if op == "cos" else _divide(Span(*sine), Span(*cosine))[:2]
    a = _widened(a, record.drift * DOUBLE.rounding) if record.drift else a  # NumPy's drifts too.
    first, second = (a.least, a.size) if record.shape in ("peak", "valley") else (a.low, a.high)
    ends = record.numpy(first), record.numpy(second)
    low, high = ends[::-1] if record.shape in ("falls", "peak") else ends
    return (low, high) if record.shape == "steps" else _widened(Span(low, high), _END_ERROR)[:2]


@cache
def _slope(op: str) -> Node:
    return FUNCTIONS[op].slope_at(_OPERAND, _RESULT)


@cache
def _is_linear_at_zero(op: str) -> bool:
    return bool(FUNCTIONS[op].numpy(0.0) == 0 and abs(FUNCTIONS[op].numpy(_LEAST)) <= 2 * _LEAST)


def _function(op: str, a: Span, precision: Precision | None) -> Span:
    record = FUNCTIONS[op]
    if precision and record.drift:
        a = _widened(a, record.drift * precision.rounding)
    span = Span(*_ends(op, a), undefined=(a.high < record.domain[0]) | (a.low > record.domain[1]))
    if precision is None:
        return span
    if record.shape == "steps":
        return span._replace(absolute=np.where(a.error == 0, 0.0, span.high - span.low))
    if record.range[0] == 0 and record.domain[0] < 0:
        log_size = np.where(span.size < _LEAST / DOUBLE.rounding, _DECAY - a.least, math.inf)
        span = _held_by(span, log_size if precision.name == DOUBLE.name else None, np.False_)
    if np.any(a.error != 0):
        steepest = Spans({_OPERAND: a[:2], _RESULT: span[:2]}, None)[_slope(op)].size
        absolute = _product(steepest, _product(a.relative, a.size))
        condition = np.where(a.low >= 0, min(record.condition, record.condition_above_zero), record.condition)
        relative = np.fmin(_product(a.relative, condition), absolute / span.least)
        span = _with_error(
            span._replace(absolute=_product(a.absolute, steepest)), relative, absolute, _NARROW * a.relative
        )
    if a.log_size is not None and _is_linear_at_zero(op):
        span = span._replace(log_size=np.where(a.size < _SMALL, _log_size(a) + math.log(2), math.inf))
    return span


# With the roundings that each adds.
_RULES: dict[str, tuple[Callable[..., Span], float]] = {
    "add": (_add, 1),
    "mul": (_multiply, 1),
    "square": (lambda a, b: _multiply(a, b, True), 1),
    "div": (_divide, 1),
    "abs": (_absolute, 0),
    "max": (_larger, 0),
    "min": (lambda a, b: _negated(_larger(_negated(a), _negated(b))), 0),
    "hypot": (_hypot, HYPOT_ERROR),
    "pow": (_power, POWER_ERROR),
}
