"""A definition as steps on balls whose middle is a pair of float64, with an exponent apart that never overflows.

The steps are add, neg, mul, div and sqrt, and these. `backends/mathlib/balls.py` computes them, each with its error.

    ball                     a leaf whose value is (high, low, exponent, radius); a radius of NaN says nothing
    given(high, low)         operands; an infinity becomes a number of the exponent INFINITE
    choose(gap, below, tie, above, unsure)
    middle(x)                without its radius, for a choice between two ways that both hold
    blurred(x, y)            x, give or take y
    nearest(x), exponent(x)  whole numbers; and scaled(x, n), which is x * 2**n
    within(t), term(total, t), summed(total, t)
                             Horner's rule, for t from -1 to 1; a term's value is its coefficient
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial, reduce
from typing import Any, NamedTuple

from flint import arb

from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import CONDITIONS, ONE, PI, ZERO, Node, const, node, rewrite, walk
from opreg.numerics.balls import decimal, working_with
from opreg.numerics.fitting import chebyshev_points, interpolated

INFINITE = 2.0**40  # Only functions that are rational or decay are followed there, and they have reached their limit.
FINITE = 2.0**34  # No exponent of a finite number's steps comes near this.
NOTHING = -(2.0**60)  # the exponent of 0
SERIES_ERROR, SERIES_SLOPE = 2.0**-90, 2.0  # of each series, by t; tests/numerics holds them to these
_FAR = 2.0**30  # exp of less than minus this is only known to be tiny.
_BITS, _PAIR_ROUNDING = 320, 2.0**-104  # in which constants are worked out; and what a pair loses of one
_OTHER_RATES = 0.125  # A result that no such change of an infinite input moves is its limit.
_MAX_DIVISORS = 3  # A longer product is not exact either.
_TURN, _ERFC_SHIFT = 0.25, 4.0  # where a function changes from its series to another way; the middle of erfc's series


def _ball(high: float, low: float = 0.0, exponent: float = 0.0, radius: float = 0.0) -> Node:
    return node("ball", value=(high, low, exponent, radius))


def _pair(number: Any) -> tuple[float, float]:
    return float(number), float(number - float(number))


def _number(value: Callable[[], Any]) -> Node:
    with working_with(_BITS):
        number = value()
        if type(number) is float:
            return _ball(math.copysign(1, number), 0, INFINITE) if math.isinf(number) else _UNSURE
        if number.is_zero():
            return _ball(0, 0, NOTHING)
        exponent = math.frexp(float(number))[1] - 1
        high, low = _pair(number := number * arb(2) ** -exponent)
        return _ball(high, low, exponent, 0.0 if (number - high - low).is_zero() else _PAIR_ROUNDING)


_UNSURE = _ball(1, 0, 0, math.inf)


class Series(NamedTuple):
    """A function near 1 in size, from `low` to `high`."""

    function: Callable[[Any], Any]
    low: float
    high: float
    terms: int

    def of(self, x: Node) -> Node:
        middle, scale = (self.high + self.low) / 2, 2 / (self.high - self.low)
        t = node("within", (x - _number(partial(arb, middle))) * _number(partial(arb, scale)))
        first, *others = reversed(coefficients(self))
        total = _ball(*first)
        for each in others:
            total = node("term", total, t, value=each)
        return node("summed", total, t)


@cache
def coefficients(series: Series) -> list[tuple[float, float]]:
    with working_with(_BITS):
        points = chebyshev_points(series.terms)
        values = [series.function((t * (series.high - series.low) + (series.high + series.low)) / 2) for t in points]
        return list(map(_pair, interpolated(points, values)[0]))


def _of_square(function: Callable[[Any], Any], imaginary: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """f(x) / x by x**2, which a ball may take a little below 0."""
    return lambda square: (function if square > 0 else imaginary)(abs(square).sqrt()) / abs(square).sqrt()


def _scaled_erfc(t: Any) -> Any:
    x = _ERFC_SHIFT * (1 + t) / (1 - t)
    return (1 + 2 * x) * (x * x).exp() * x.erfc()


# The widths are powers of two, so that t is exact.
SERIES = {
    "expm1": Series(lambda x: x.expm1() / x, -0.5, 0.5, 20),
    "atanh": Series(_of_square(arb.atanh, arb.atan), -(2.0**-10), 2.0**-5 - 2.0**-10, 14),
    "sin": Series(_of_square(arb.sin, arb.sinh), -0.25, 0.75, 11),
    "cos": Series(lambda square: square.sqrt().cos() if square > 0 else (-square).sqrt().cosh(), -0.25, 0.75, 12),
    "atan": Series(_of_square(arb.atan, arb.atanh), -(2.0**-10), 0.25 - 2.0**-10, 23),
    "erf": Series(_of_square(arb.erf, arb.erfi), -(2.0**-10), 0.125 - 2.0**-10, 12),
    "erfc": Series(_scaled_erfc, -1.0, 1.0, 46),
}


def _choose(gap: Node, below: Node, tie: Node, above: Node, unsure: Node = _UNSURE) -> Node:
    return node("choose", gap, below, tie, above, unsure)


def _either(gap: Node, below: Node, above: Node) -> Node:
    """Where both hold near the tie."""
    return _choose(node("middle", gap), below, above, above)


def _size(x: Node) -> Node:
    """For a function that goes on smoothly where the ball reaches below 0."""
    return _either(x, -x, x)


def _ln2() -> Node:
    return _number(arb.const_log2)


def _exp_parts(x: Node) -> tuple[Node, Node, Node]:
    n = node("nearest", x * (1 / math.log(2)))
    rest = x - n * _ln2()
    small = rest * SERIES["expm1"].of(rest)
    tiny = _either(node("exponent", x) - FINITE, _ball(0, 0, -_FAR, 1), _ball(0, 0, -32 * INFINITE, 1))
    whole = node("scaled", small + 1, n)
    return _choose(x + _FAR, tiny, whole, whole, whole), n, small


def _exp(x: Node) -> Node:
    return _exp_parts(x)[0]


def _expm1(x: Node) -> Node:
    whole, n, small = _exp_parts(x)
    return _choose(n, whole - 1, small, whole - 1, whole - 1)


def _logarithm(x: Node, less_one: Node) -> Node:
    n = node("exponent", x * math.sqrt(2))
    near = node("scaled", x, -n)
    s = _choose(n, near - 1, less_one, near - 1) / (near + 1)
    return _either(_size(n) - FINITE, n * _ln2() + 2 * s * SERIES["atanh"].of(s * s), _UNSURE)


def _turned(x: Node, quarters: int) -> Node:
    """The sine of x, plus so many quarter turns."""
    n = node("nearest", x * (2 / math.pi))
    rest, quarter = x - n * (PI / 2), (n + quarters) - 4 * node("nearest", (n + quarters) * 0.25)
    sine, cosine = rest * SERIES["sin"].of(rest * rest), SERIES["cos"].of(rest * rest)
    return _choose(_size(quarter) - 1, sine, quarter * cosine, -sine)


def _atan(x: Node) -> Node:
    size = _size(x)
    is_far, is_near = size - 2.4, size - 0.42  # about tan(3 pi / 8) and tan(pi / 8)
    t = _either(is_near, size, _either(is_far, (size - 1) / (size + 1), -1 / size))
    angle = _either(is_near, ZERO, _either(is_far, PI / 4, PI / 2)) + t * SERIES["atan"].of(t * t)
    return _either(x, -angle, angle)


def _erfc(x: Node) -> Node:
    size = _size(x)
    tail = _exp(-(x * x)) * SERIES["erfc"].of((size - _ERFC_SHIFT) / (size + _ERFC_SHIFT)) / (1 + 2 * size)
    return _either(x, 2 - tail, tail)


def _sigmoid(x: Node) -> Node:
    decay = _exp(-_size(x))
    return _either(x, decay, ONE) / (1 + decay)


def _tanh(x: Node) -> Node:
    less_one = _expm1(-2 * _size(x))
    return _either(x, less_one, -less_one) / (less_one + 2)


def _power(a: Node, b: Node) -> Node:
    size = _exp(b * _logarithm(_size(a), _size(a) - 1))
    parity = _size(b - 2 * node("nearest", b * 0.5))
    signed = _choose(parity, _UNSURE, size, _choose(parity - 1, _UNSURE, -size, _UNSURE))
    return _choose(a, signed, _choose(b, _UNSURE, ONE, ZERO), size)


def _select(condition: Node, a: Node, b: Node) -> Node:
    return _choose(condition, b, b, a, node("blurred", a, a - b))


def _floor(x: Node) -> Node:
    n = node("nearest", x)
    return _choose(x - n, n - 1, n, n)


def _comparison(*verdicts: Node) -> Callable[[Node, Node], Node]:
    """A ball equals itself if it says anything at all, though its difference from itself has a radius."""
    return lambda a, b: _choose(_size(a) + 1, _UNSURE, _UNSURE, verdicts[1]) if a is b else _choose(a - b, *verdicts)


# A condition is 1 or 0. What is missing here goes by its meaning.
_RULES: dict[str, Callable[..., Node]] = {
    "exp": _exp,
    "expm1": _expm1,
    "log": lambda x: _logarithm(x, x - 1),
    "log1p": lambda x: _logarithm(1 + x, x),
    "sin": lambda x: _turned(x, 0),
    "cos": lambda x: _turned(x, 1),
    "atan": _atan,
    "erfc": _erfc,
    "erf": lambda x: _either(_size(x) - _TURN, x * SERIES["erf"].of(x * x), 1 - _erfc(x)),
    "sigmoid": _sigmoid,
    "softplus": lambda x: _either(x, ZERO, x) + _RULES["log1p"](_exp(-_size(x))),
    "tanh": _tanh,
    "sech2": lambda x: 4 * _sigmoid(2 * x) * _sigmoid(-(2 * x)),
    "asinh": lambda x: _either(x, -ONE, ONE) * _RULES["log1p"](_size(x) + x * x / (1 + node("sqrt", 1 + x * x))),
    "pow": _power,
    "floor": _floor,
    "round": lambda x: _choose(_size(x - node("nearest", x)) - 0.5, node("nearest", x), _UNSURE, _UNSURE),
    "abs": lambda x: _choose(x, -x, x, x, node("blurred", ZERO, x)),
    "max": lambda a, b: _choose(a - b, b, a, a, node("blurred", a, a - b)),
    "min": lambda a, b: _choose(a - b, a, a, b, node("blurred", a, a - b)),
    "hypot": lambda a, b: node("sqrt", a * a + b * b),
    "fma": lambda a, b, c: a * b + c,
    "select": _select,
    "lt": _comparison(ONE, ZERO, ZERO),
    "le": _comparison(ONE, ONE, ZERO),
    "eq": _comparison(ZERO, ONE, ZERO),
    "ne": _comparison(ONE, ZERO, ONE),
    "signbit": lambda x: _choose(x, ONE, _UNSURE, ZERO),
    "not": lambda a: 1 - a,
    "and": lambda a, b: _choose(a, ZERO, ZERO, b, _choose(b, ZERO, ZERO, _UNSURE)),
    "or": lambda a, b: _choose(a, b, b, ONE, _choose(b, _UNSURE, _UNSURE, ONE)),
}
_STEPS = ("add", "sub", "neg", "mul", "div", "sqrt")


def _with_plain_infinities(x: Node) -> Node:
    """A multiple of an infinite input equals the constant `inf`."""
    return _choose(_size(x) - _ball(1, 0, FINITE), x, _UNSURE, _either(x, const(-math.inf), const(math.inf)))


def _lowered(roots: Sequence[Node], done: dict[Node, Node]) -> list[Node]:
    for old in walk(roots, done.__contains__):
        if old in done:
            continue
        args = [done[arg] for arg in old.args]
        if old.op in CONDITIONS and any(x.op == "const" and math.isinf(x.value) for x in old.args):
            args = [x if x.op == "const" else _with_plain_infinities(x) for x in args]
        if old.op in _RULES:
            done[old] = _RULES[old.op](*args)
        elif old.op in _STEPS or old.op == "const":
            done[old] = node(old.op, *args, value=old.value)
        elif old.op == "truth":
            done[old] = const(old.value)
        else:
            meaning = FUNCTIONS[old.op].meaning
            assert meaning is not None
            (done[old],) = _lowered([meaning(*old.args)], done)
    return [done[root] for root in roots]


def _dividing_last(roots: Sequence[Node]) -> list[Node]:
    """Sums and products are often exact, and quotients seldom. So terms cancel before an operand divides them."""
    above: dict[Node, Node] = {}
    below: dict[Node, Counter[Node]] = {}

    def times(term: Node, factors: Counter[Node]) -> Node:
        return reduce(Node.__mul__, factors.elements(), term)

    def whole(found: Node) -> Node:
        return reduce(Node.__truediv__, below[found].elements(), above[found])

    for found in walk(roots):
        op, args, divisors = found.op, found.args, Counter[Node]()
        if op == "div" and args[1].op == "var":
            top, divisors = above[args[0]], below[args[0]] + Counter(args[1:])
        elif op in ("neg", "mul"):
            top, divisors = node(op, *map(above.__getitem__, args)), sum(map(below.__getitem__, args), divisors)
        elif op in ("add", "sub"):
            divisors = below[args[0]] | below[args[1]]
            top = node(op, *(times(above[arg], divisors - below[arg]) for arg in args))
        else:
            top = node(op, *map(whole, args), value=found.value)
        above[found], below[found] = top, divisors
        if divisors.total() > _MAX_DIVISORS:
            above[found], below[found] = whole(found), Counter()
    return list(map(whole, roots))


def _with_one_infinity(root: Node, given: Sequence[Node]) -> Node:
    """Two infinite operands would be taken for the same number, though each may grow at its own rate."""
    if len(given) < 2:
        return root
    count = reduce(Node.__add__, [_either(_size(x) - _ball(1, 0, FINITE), ZERO, ONE) for x in given])
    return _choose(count - 1, root, root, _UNSURE)


def in_balls(roots: Sequence[Node], leaves: Collection[Node], arguments: Collection[Node]) -> list[Node]:
    """Of a ladder's operands. `given` has their positions as its value."""
    done = {
        leaf: node("given", value=(leaf.value[1], leaf.value[1] + 1 if leaf in arguments else None)) for leaf in leaves
    }
    given = list(done.values())
    return rewrite([_with_one_infinity(root, given) for root in _lowered(_dividing_last(roots), done)], _as_step)


def of_balls(root: Node, leaves: Sequence[Node]) -> Node:
    """Its leaves are balls already, and stay."""
    return rewrite(_lowered(_dividing_last([root]), {leaf: leaf for leaf in leaves}), _as_step)[0]


def with_any_rate(given: Node) -> Node:
    """Each infinity in a row may grow at its own."""
    is_infinite = _size(given) - _ball(1, 0, FINITE)
    return rewrite([_either(is_infinite, given, node("blurred", given, given * _OTHER_RATES))], _as_step)[0]


def error_of(ball: Node) -> Node:
    """0, give or take its radius."""
    return ball + -node("middle", ball)


def larger_middle(a: Node, b: Node) -> Node:
    return _either(a + -b, b, a)


def error_unless_below(ball: Node, top: Node) -> Node:
    return _choose(ball + -top, _ball(0, 0, NOTHING), *[error_of(ball)] * 3)


def _as_step(found: Node) -> Node | None:
    if found.op == "const":
        return _number(partial(decimal, found.value))
    return found.args[0] + -found.args[1] if found.op == "sub" else None
