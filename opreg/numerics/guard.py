"""A running bound on the error of a definition that is computed step by step in float64. It vouches for each lane."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

from opreg.formula.functions import FUNCTIONS, HYPOT_ERROR, POWER_ERROR
from opreg.formula.nodes import CONDITIONS, FALSE, ONE, ROW_REDUCTIONS, TRUE, ZERO, Node, const, node, select, walk
from opreg.formula.simplify import rational, rounder
from opreg.numerics.precision import DOUBLE
from opreg.numerics.settling import racing_leaves
from opreg.numerics.truth import exact_value

# Absolute errors are held this many times too large, so that those of underflows are no subnormals, which are slow.
SCALE = 2.0**253
ROUNDING, UNDERFLOW = DOUBLE.rounding * SCALE, DOUBLE.underflow * SCALE
_LINEAR = 2.0**-12 * SCALE  # An operand that is off by a larger part of its scale is beyond what a slope tells.
_SLACK = 1.01  # for the second order, and for the roundings of the bound itself
_FLAT_BEYOND = 800.0  # exp of less than minus this is 0.
_LOWEST, _HIGHEST = -1000.0, 1000.0  # Between these powers of two nothing underflows or overflows.
_NEAREST_TO_ROOT = -110  # In powers of two, no float64 brings a logarithm or a cosine nearer to 0, short of 0 itself.
_DIGITS = 53  # By so many powers of two a sum may cancel, short of 0.
_KEEPING_INFINITIES = ("add", "sub", "neg", "abs", "mul", "div", "select")
_INFINITE = const(math.inf)


class Bounded(NamedTuple):
    """`value` is off by at most `roundings` of itself, plus `absolute` / SCALE. NaN is no bound."""

    value: Node
    roundings: float = 0.0
    absolute: Node = ZERO
    is_undefined: Node = FALSE  # It is NaN, and so is the truth: an input is, or an operand lies outside a domain.
    octaves: tuple[float, float] = (-math.inf, math.inf)  # between which its size lies, unless that is 0
    is_positive: bool = False  # or 0

    @property
    def size(self) -> Node:
        return self.value if self.is_positive else rounder(abs(self.value))

    @property
    def error(self) -> Node:
        return _fma(const(self.roundings * ROUNDING), self.size, self.absolute)

    @property
    def is_in_range(self) -> bool:
        return self.octaves[1] < _HIGHEST or not self.value.args

    @property
    def is_exact(self) -> bool:
        return not self.roundings and self.absolute is ZERO


class Test(NamedTuple):
    value: Node
    is_sure: Node


def _plus(*terms: Node) -> Node:
    return reduce(lambda a, b: rounder(a + b), [term for term in terms if term is not ZERO] or [ZERO])


def _fma(a: Node, b: Node, c: Node = ZERO) -> Node:
    return c if ZERO in (a, b) else rounder(a * b if c is ZERO else node("fma", a, b, c))


def _either(*conditions: Node) -> Node:
    """Each alternative once."""
    parts = [found for found in walk(conditions, lambda found: found.op != "or") if found.op != "or"]
    return reduce(lambda a, b: rounder(a | b), parts, FALSE)


def _if_valid(condition: Node, absolute: Node) -> Node:
    return rounder(select(condition, absolute, _INFINITE))


class Guard:
    """`leaves` has the octaves of each. An argument means a decimal, so it is not exact.

    With digits to spare, a quotient is a product with a reciprocal, which all of a gradient's quotients then share.
    """

    def __init__(
        self, leaves: Mapping[Node, tuple[float, float]], arguments: Collection[Node], has_digits_to_spare: bool = False
    ) -> None:
        self._has_digits_to_spare = has_digits_to_spare
        self._found: dict[Node, Bounded] = {
            leaf: Bounded(leaf, 1, octaves=octaves)
            if leaf in arguments
            else Bounded(leaf, is_undefined=node("ne", leaf, leaf), octaves=octaves)
            for leaf, octaves in leaves.items()
        }
        self._tests: dict[Node, Test] = {}
        self._constant: set[Node] = set()

    def assume(self, found: Node, known: Bounded) -> None:
        self._found[found] = known

    def assume_test(self, condition: Node, known: Test) -> None:
        self._tests[condition] = known

    def __getitem__(self, root: Node) -> Bounded:
        for found in walk([root], lambda found: found in self._found or found in self._tests):
            is_derived = found.args and found.op not in ROW_REDUCTIONS and self._constant.issuperset(found.args)
            if is_derived or found.op in ("const", "truth"):
                self._constant.add(found)
            elif found.op in CONDITIONS:
                self._tests[found] = self._tests.get(found) or self._new_test(found)
            elif found not in self._found:
                self._found[found] = self._step(found)
        return self._number(root)

    def _number(self, found: Node) -> Bounded:
        if found not in self._found:
            value, exact = exact_value(found), rational(found)
            is_exact = not math.isfinite(value) or Fraction(value) == exact
            is_lost = abs(value) < 2.0**_LOWEST and not is_exact
            octave = math.log2(abs(value)) if 0 < abs(value) < math.inf else math.inf if value else 0
            has_overflowed = math.isinf(value) and bool(found.args)
            absolute = _INFINITE if has_overflowed else const(UNDERFLOW) if is_lost else ZERO
            undefined = TRUE if value != value else FALSE
            self._found[found] = Bounded(
                const(value), float(not is_exact), absolute, undefined, (octave, octave), value >= 0
            )
        return self._found[found]

    def test(self, found: Node) -> Test:
        return Test(TRUE if exact_value(found) else FALSE, TRUE) if found in self._constant else self._tests[found]

    def _new_test(self, found: Node) -> Test:
        op = found.op
        if op in ("and", "or", "not"):
            parts = list(map(self.test, found.args))
            is_sure = reduce(lambda a, b: rounder(a & b), [part.is_sure for part in parts])
            deciding = [part.is_sure & (part.value if op == "or" else ~part.value) for part in parts if op != "not"]
            return Test(
                node(op, *(part.value for part in parts)), TRUE if is_sure is TRUE else _either(is_sure, *deciding)
            )
        a, b = map(self._number, (*found.args, ZERO)[:2])
        value = node(op, a.value) if op == "signbit" else node(op, a.value, b.value)
        if a.is_exact and b.is_exact:
            return Test(value, node("ne", a.value, b.value) | (a.size < math.inf) if racing_leaves(found) else TRUE)
        if a is b:  # It asks for NaN.
            is_clear = _either(a.size + a.absolute < math.inf, is_given_infinity(a))
        elif ZERO in (a.value, b.value) and a.absolute is b.absolute is ZERO:  # A relative error keeps the sign.
            is_clear = rounder(node("eq", a.value, a.value)) & rounder(node("eq", b.value, b.value))
        else:
            error = _plus(a.error, b.error, _unless_finite(a), _unless_finite(b))
            is_clear = (abs(a.value - b.value) * SCALE > _SLACK * error) | node("eq", error, 0)
            is_clear |= is_given_infinity(a) if b.value.op == "const" and math.isinf(b.value.value) else FALSE
        return Test(value, _either(rounder(is_clear), a.is_undefined, b.is_undefined))

    def _step(self, found: Node) -> Bounded:
        op = found.op
        if op in ("select", "rarely"):
            return _chosen(self.test(found.args[0]), *map(self._number, found.args[1:]))
        args = list(map(self._number, found.args))
        if op == "fma":
            made = _add(_multiply(*args[:2]), args[2])
        elif op == "div" and self._has_digits_to_spare and max(map(abs, args[1].octaves)) < _HIGHEST:
            made = _multiply(args[0], _divide(self._number(ONE), args[1]))
        else:
            made = _function(op, args[0]) if op in FUNCTIONS else _RULES[op](*args)
        if made.octaves[1] >= _HIGHEST:  # No later step brings an overflow back.
            made = made._replace(octaves=(made.octaves[0], math.inf))
        inherited = _either(*(arg.is_undefined for arg in args))
        if op in ("pow", "hypot"):  # C has numbers for NaN**0, 1**NaN and hypot(inf, NaN).
            made = made._replace(value=rounder(select(inherited, math.nan, made.value)))
        return made._replace(is_undefined=_either(made.is_undefined, inherited))


def _unless_finite(a: Bounded) -> Node:
    """0, or NaN where a step has overflowed. It goes where an infinity could vanish without a trace."""
    return ZERO if a.is_in_range else a.value * 0


def _is_no_overflow(a: Bounded) -> Node:
    """Whether it is finite, or infinite because an input, its logarithm or a constant is, as in a mask."""
    if a.octaves[1] < _HIGHEST:
        return TRUE
    is_given: dict[Node, Node] = {}
    for found in walk([a.value], lambda found: found.op not in _KEEPING_INFINITIES):
        if found.op == "log" and not found.args[0].args:
            is_given[found] = rounder(node("eq", found.args[0], 0))
        elif found.op not in _KEEPING_INFINITIES:
            is_given[found] = FALSE if found.args else rounder(node("eq", rounder(abs(found)), math.inf))
        elif found.op == "select":
            test, first, second = found.args
            is_given[found] = _either(rounder(test & is_given[first]), rounder(~test & is_given[second]))
        else:
            is_given[found] = _either(*(is_given[arg] for arg in found.args[: 1 if found.op == "div" else 2]))
    return _either(a.size < math.inf, is_given[a.value])


def is_given_infinity(a: Bounded) -> Node:
    return rounder(node("eq", a.size, math.inf) & _is_no_overflow(a))


def _rounded(value: Node, roundings: float, absolute: Node, octaves: tuple[float, float], is_positive: bool) -> Bounded:
    absolute = absolute if octaves[0] > _LOWEST else _plus(absolute, const(UNDERFLOW))
    return Bounded(value, roundings, absolute, FALSE, octaves, is_positive)


def without_underflow(absolute: Node) -> Node:
    """Of a step that `_rounded` has made."""
    own = const(UNDERFLOW)
    return (
        ZERO if absolute is own else absolute.args[0] if absolute.op == "add" and absolute.args[1] is own else absolute
    )


def _chosen(test: Test, a: Bounded, b: Bounded) -> Bounded:
    absolute = rounder(select(test.value, a.absolute, b.absolute))
    either = _fma(const(SCALE), abs(a.value - b.value), _plus(a.error, b.error))
    return Bounded(
        rounder(select(test.value, a.value, b.value)),
        max(a.roundings, b.roundings),
        rounder(select(test.is_sure, absolute, either)),
        rounder(test.is_sure & _either(rounder(test.value & a.is_undefined), rounder(~test.value & b.is_undefined))),
        (min(a.octaves[0], b.octaves[0]), max(a.octaves[1], b.octaves[1])),
        a.is_positive and b.is_positive,
    )


def _negated(a: Bounded) -> Bounded:
    return a._replace(value=rounder(-a.value), is_positive=False)


def _add(a: Bounded, b: Bounded, op: str = "add") -> Bounded:
    value, are_positive = node(op, a.value, b.value), op == "add" and a.is_positive and b.is_positive
    low = min(a.octaves[0], b.octaves[0]) - _DIGITS * (not are_positive)
    octaves = low, max(a.octaves[1], b.octaves[1]) + 1
    if are_positive:
        return Bounded(value, max(a.roundings, b.roundings) + 1, _plus(a.absolute, b.absolute), FALSE, octaves, True)
    return Bounded(value, 1, _fma(const(a.roundings * ROUNDING), a.size, _plus(a.absolute, b.error)), FALSE, octaves)


def _multiply(a: Bounded, b: Bounded) -> Bounded:
    is_scaling = any(x.value.op == "const" and x.is_exact and abs(math.frexp(x.value.value)[0]) == 0.5 for x in (a, b))
    absolute = _fma(a.absolute, _fma(b.absolute, const(1 / SCALE), b.size), _fma(b.absolute, a.size))
    octaves = a.octaves[0] + b.octaves[0], a.octaves[1] + b.octaves[1]
    is_positive = a.value is b.value or (a.is_positive and b.is_positive)
    return _rounded(a.value * b.value, a.roundings + b.roundings + (not is_scaling), absolute, octaves, is_positive)


def _divide(a: Bounded, b: Bounded) -> Bounded:
    value, octaves = a.value / b.value, (a.octaves[0] - b.octaves[1], a.octaves[1] - b.octaves[0])
    absolute = _fma(b.absolute, abs(value), a.absolute)
    if absolute is not ZERO:
        absolute = absolute * abs(value) if a.value is ONE else absolute / b.size
    absolute = absolute if b.absolute is ZERO else _if_valid(b.absolute <= _LINEAR * b.size, absolute)
    # A division by 0 gives an infinity, too.
    octaves = octaves if b.value.op == "const" else (octaves[0], math.inf)
    is_positive = a.is_positive and b.is_positive
    return _rounded(value, a.roundings + b.roundings + 1, _plus(absolute, _unless_finite(b)), octaves, is_positive)


def _extreme(op: str, a: Bounded, b: Bounded) -> Bounded:
    """It is off by no more than an operand that may be the winner."""
    value, roundings = node(op, a.value, b.value), max(a.roundings, b.roundings)
    absolute = _plus(a.absolute, b.absolute, _unless_finite(a), _unless_finite(b))
    if absolute is not ZERO:
        error = _plus(a.error, b.error, _unless_finite(a), _unless_finite(b))
        is_clear = abs(a.value - b.value) * SCALE > _SLACK * error
        absolute = select(is_clear, rounder(select(node("eq", value, a.value), a.absolute, b.absolute)), absolute)
    is_positive = (any if op == "max" else all)((a.is_positive, b.is_positive))
    octaves = min(a.octaves[0], b.octaves[0]), max(a.octaves[1], b.octaves[1])
    return Bounded(value, roundings, absolute, FALSE, octaves, is_positive)


def _hypot(a: Bounded, b: Bounded) -> Bounded:
    octaves = min(a.octaves[0], b.octaves[0]), max(a.octaves[1], b.octaves[1]) + 1
    roundings = max(a.roundings, b.roundings) + HYPOT_ERROR
    return _rounded(node("hypot", a.value, b.value), roundings, _plus(a.absolute, b.absolute), octaves, True)


def _power(a: Bounded, b: Bounded) -> Bounded:
    value = a.value**b.value
    spread = ZERO if a.absolute is ZERO else select(node("eq", a.absolute, 0), 0, a.absolute / a.size)
    relative = _fma(b.size, ZERO if a.is_exact else _plus(spread, const(a.roundings * ROUNDING)))
    relative = _fma(b.error, abs(node("log", node("max", a.size, DOUBLE.underflow))), relative)
    absolute = _plus(_fma(relative, abs(value)), _unless_finite(a), _unless_finite(b))
    is_near_whole = abs(b.value - node("round", b.value)) * SCALE <= b.error
    is_negative = a.value * SCALE < -a.error
    if not a.is_exact:
        absolute = _if_valid((a.absolute <= _LINEAR * a.size) & (relative <= _LINEAR), absolute)
    if not b.is_exact:
        jumps = (is_negative & is_near_whole) | (node("eq", a.value, 0) & (b.absolute > _LINEAR * b.size))
        absolute = _if_valid((relative <= _LINEAR) & ~jumps, absolute)
    made = _rounded(value, POWER_ERROR, absolute, (-math.inf, math.inf), a.is_positive)
    return made._replace(is_undefined=FALSE if a.is_positive else is_negative & ~is_near_whole & (a.size < math.inf))


def _function(op: str, a: Bounded) -> Bounded:
    record, value = FUNCTIONS[op], node(op, a.value)
    if record.shape == "steps":
        reach = _SLACK / SCALE * _plus(a.error, a.size * (2 * ROUNDING))
        absolute = ZERO if a.is_exact else SCALE * (node(op, a.value + reach) - node(op, a.value - reach))
        return Bounded(value, 0, absolute, FALSE, (0, max(a.octaves[1], 0) + 1), a.is_positive)
    low, high = record.domain
    is_positive = record.range[0] >= 0 or (a.is_positive and record.shape == "rises" and low < 0 <= record.numpy(0.0))
    a = a._replace(roundings=a.roundings + record.drift)
    is_tame = record.condition < math.inf
    roundings, moved = (
        (record.error + a.roundings * record.condition, a.absolute) if is_tame else (record.error, a.error)
    )
    decays = record.decays
    is_flat = (abs(a.value) > _FLAT_BEYOND) & node("eq", value, 0) & _is_no_overflow(a) if decays else FALSE
    absolute = ZERO
    if moved is not ZERO:
        steepness = record.steepness(a.value, value) if record.steepness else abs(record.slope_at(a.value, value))
        absolute = _if_valid(moved <= _LINEAR * _scale(op, a, value), moved * steepness)
        absolute = select(node("eq", moved, 0), 0, absolute) if low > -math.inf or op == "cbrt" else absolute
        # An operand of minus infinity, as a mask gives, is far enough whatever its error.
        absolute = rounder(select(rounder(is_flat & (moved <= _LINEAR * a.size)), 0, absolute))
    absolute = _plus(absolute, ZERO if decays else _unless_finite(a))
    top = math.log2(max(map(abs, record.range))) if not is_tame else max(a.octaves[1], 0)
    keeps_off_zero = op in ("log", "log2", "cosh", "cos")
    bottom = min(a.octaves[0], 0) - 1 if is_tame else _NEAREST_TO_ROOT if keeps_off_zero else -math.inf
    made = _rounded(value, roundings, absolute, (bottom, top), is_positive)
    margin = a.error * (_SLACK / SCALE)
    outside = [a.value + margin < low] * (low > -math.inf and not (a.is_positive and low <= 0))
    return made._replace(is_undefined=_either(*outside, *[a.value - margin > high] * (high < math.inf)))


def _scale(op: str, a: Bounded, value: Node) -> Node:
    """How far the operand may move before the slope is another."""
    edges = [abs(a.value - edge) if edge else a.size for edge in FUNCTIONS[op].domain if math.isfinite(edge)]
    if op in ("cbrt", "tan"):
        return a.size if op == "cbrt" else 1 / (1 + abs(value))
    return reduce(lambda x, y: node("min", x, y), edges) if edges else node("max", a.size, 1)


_RULES: dict[str, Callable[..., Bounded]] = {
    "add": _add,
    "sub": lambda a, b: _add(a, b, "sub"),
    "neg": _negated,
    "mul": _multiply,
    "div": _divide,
    "abs": lambda a: a._replace(value=a.size, is_positive=True),
    "min": lambda a, b: _extreme("min", a, b),
    "max": lambda a, b: _extreme("max", a, b),
    "hypot": _hypot,
    "pow": _power,
    "stop_gradient": lambda a: a,
}
