"""The functions of one number that the language has. Each is one record, from which all else about it follows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from opreg.formula.nodes import ONE, PI, ZERO, Node, node, rarely, rewrite, select

UNIT = "unit"  # As the value of a log1p, it promises an operand from 0 to 1, for which there is a quicker way.
_HALVED = 80  # Beyond this, exp(x) could overflow where exp(x) / 2 does not.
_SQUARE_FITS = 1e17  # Beyond this, 1 vanishes beside x**2, which float32 may not hold.
_SPARE = 2.0**-50  # Covers the rounding of a float64 that is subtracted from 1.
_EVERYWHERE, _FROM_ZERO, _WITHIN_ONE = (-math.inf, math.inf), (0.0, math.inf), (-1.0, 1.0)

exp, expm1, log, log1p, sqrt, atan, sigmoid = (
    partial(node, name) for name in ("exp", "expm1", "log", "log1p", "sqrt", "atan", "sigmoid")
)


@dataclass(frozen=True)
class Function:
    """Rules take the operand x, and some also the result y. Constants in `slope`, `divisor` and `meaning` are exact."""

    numpy: Callable[[Any], Any]  # in float64
    slope: Callable[[Node, Node], Node] | None = None
    divisor: Callable[[Node, Node], Node] | None = None  # the slope's reciprocal: dividing saves a rounding
    meaning: Callable[[Node], Node] | None = None  # by others, down to exp, log, pow, erfc, sin, cos, atan and floor
    made_of: Callable[[Node], Node] | None = None  # how kernels compute it, if the math library lacks it
    ball: Callable[[Any], Any] | str = ""  # in Arb; by default its method of the same name
    tail: Callable[[Any], Any] | None = None  # in Arb, of the operand's size: how far it is from the end that it nears
    shape: str = "rises"  # or "falls"; "peak" or "valley" for an even function; "waves"; "steps"
    domain: tuple[float, float] = _EVERYWHERE
    range: tuple[float, float] = _EVERYWHERE
    keeps_range: bool = False  # The math library never rounds it past the ends of its range.
    error: float = 0.0  # the largest relative one in kernels, in roundings; tests/backends holds them to it
    drift: float = 0.0  # a further error, as of this many roundings of the operand
    condition: float = math.inf  # the largest of |x f'(x) / f(x)|
    condition_above_zero: float = math.inf
    steepness: Callable[[Node, Node], Node] | None = None  # a bound on the slope's size that costs less than it
    cost: int = 1  # in instructions on a vector
    family: str = ""  # Those of one family share most of their work on one operand.
    aliases: tuple[str, ...] = ()
    printed: str = ""  # in mathematics, if not by its name

    @property
    def decays(self) -> bool:
        """Whether it nears 0 in a tail, and is never 0."""
        return self.range[0] == 0 and self.domain[0] < 0

    def slope_at(self, x: Node, y: Node) -> Node:
        return self.slope(x, y) if self.slope else 1 / self.divisor(x, y) if self.divisor else ZERO


def _numpy_sigmoid(x: Any) -> Any:
    decay = np.exp(-np.abs(x))
    return np.where(x < 0, decay, 1.0) / (1 + decay)


def _numpy_sech2(x: Any) -> Any:
    decay = np.exp(-np.abs(x))
    return (2 * decay / (1 + decay * decay)) ** 2


_numpy_erf, _numpy_erfc = (np.vectorize(each, otypes=[np.float64]) for each in (math.erf, math.erfc))


def _ball_nearly_x(name: str, x: Any) -> Any:
    """These are within x**2 of x. Arb's own keep only a few digits of a number as small as exp(-1e19)."""
    found = getattr(x, name)()
    return min(found, x + x * x * type(x)(0, 1), key=type(x).rad) if abs(x) < 1 else found


ball_expm1, _ball_tanh, _ball_sinh = (partial(_ball_nearly_x, name) for name in ("expm1", "tanh", "sinh"))


def _ball_sigmoid(x: Any) -> Any:
    return (decay := x.exp()) / (1 + decay) if x.mid() < 0 else 1 / (1 + (-x).exp())


def _ball_softplus(x: Any) -> Any:
    return x.exp().log1p() if x.mid() < 0 else x + (-x).exp().log1p()


def _ball_sech2(x: Any) -> Any:
    decay = (2 * x if x.mid() < 0 else -2 * x).exp()
    return 4 * decay / ((1 + decay) * (1 + decay))


def _ball_erfc(x: Any) -> Any:
    """In the tail, Arb's own bound for the effect of a radius is many powers of ten too wide."""
    return x.lower().erfc().union(x.upper().erfc()) if x > 1 else x.erfc()


def _ball_ndtr(x: Any) -> Any:
    return _ball_erfc(-x / type(x)(2).sqrt()) / 2


def _ball_round(x: Any) -> Any:
    above = (x + 0.5).floor()
    return 2 * (above / 2).floor() if (x + 0.5 - above).is_zero() else above


def _with_sign(x: Node, size: Node) -> Node:
    return select(node("signbit", x), -size, size)


def _sinh(x: Node) -> Node:
    is_far = abs(x) > _HALVED
    grown = expm1(select(is_far, 0.5 * abs(x), abs(x)))
    return _with_sign(x, select(is_far, 0.5 * grown * grown, 0.5 * (grown + grown / (grown + 1))))


def _cosh(x: Node) -> Node:
    is_far = abs(x) > _HALVED
    grown = exp(select(is_far, 0.5 * abs(x), abs(x)))
    return select(is_far, 0.5 * grown * grown, 0.5 * grown + 0.5 / grown)


def _asinh(x: Node) -> Node:
    is_far, square = abs(x) > _SQUARE_FITS, x * x
    size = log1p(abs(x) + select(is_far, 0, square / (1 + sqrt(1 + square))))
    return _with_sign(x, size + select(is_far, math.log(2), 0))


def _acosh(x: Node) -> Node:
    is_far = x > _SQUARE_FITS
    size = log1p((x - 1) + select(is_far, 0, sqrt((x - 1) * (x + 1)))) + select(is_far, math.log(2), 0)
    return select(x < 1, math.nan, size)


def _cbrt(x: Node) -> Node:
    rough = abs(x) ** (1 / 3)  # One step of Newton's mends what the rounding of 1 / 3 costs.
    is_edge = node("eq", x, 0) | node("eq", abs(x), math.inf)
    return select(is_edge, x, _with_sign(x, rough + (abs(x) / (rough * rough) - rough) / 3))


def _log2(x: Node) -> Node:
    """Exact at the powers of two, for those who round it."""
    near = log(x) * (1 / math.log(2))
    whole = node("round", near)
    return rarely(abs(near - whole) < 1e-4, select(node("eq", node("pow", 2, whole), x), whole, near), near)


def _cosine_of_sine(x: Node) -> Node:
    return sqrt((1 - x) * (1 + x))


def _bell(x: Node, spread: float) -> Node:
    return exp(-spread * (x * x))


# fmt: off
FUNCTIONS: dict[str, Function] = {
    "exp": Function(np.exp, lambda x, y: y, range=_FROM_ZERO, error=1.8, cost=12),
    "expm1": Function(
        np.expm1, lambda x, y: exp(x), meaning=lambda x: exp(x) - 1, range=(-1, math.inf), error=2.7,
        steepness=lambda x, y: y + (1 + _SPARE), ball=ball_expm1, tail=lambda size: (-size).exp(), cost=18,
    ),
    "log": Function(
        np.log, divisor=lambda x, y: x, domain=_FROM_ZERO, error=1.8, cost=20, aliases=("ln",), printed="ln"
    ),
    "log1p": Function(
        np.log1p, divisor=lambda x, y: 1 + x, meaning=lambda x: log(1 + x), domain=(-1, math.inf), error=1.9, cost=18,
        condition_above_zero=1,
    ),
    "log2": Function(
        np.log2, divisor=lambda x, y: log(2) * x, meaning=lambda x: log(x) / log(2), made_of=_log2,
        ball=lambda x: x.log_base(2), domain=_FROM_ZERO, error=2.8, cost=24,
    ),
    "sqrt": Function(
        np.sqrt, divisor=lambda x, y: 2 * y, meaning=lambda x: x**0.5, domain=_FROM_ZERO, range=_FROM_ZERO, error=1,
        condition=0.5, cost=5, keeps_range=True,
    ),
    "cbrt": Function(
        np.cbrt, divisor=lambda x, y: 3 * (y * y), made_of=_cbrt, ball=lambda x: x.sgn() * abs(x).root(3), error=4,
        meaning=lambda x: select(x < 0, -((-x) ** (ONE / 3)), x ** (ONE / 3)), condition=1 / 3, cost=100,
    ),
    "tanh": Function(
        np.tanh, lambda x, y: node("sech2", x), meaning=lambda x: expm1(2 * x) / (exp(2 * x) + 1), range=_WITHIN_ONE,
        error=3.6, condition=1, steepness=lambda x, y: (1 + _SPARE) - y * y, cost=18, family="tanh", keeps_range=True,
        ball=_ball_tanh, tail=lambda size: 2 * _ball_sigmoid(-2 * size),
    ),
    "sech2": Function(
        _numpy_sech2, lambda x, y: -2 * node("tanh", x) * y, meaning=lambda x: 4 * exp(2 * x) / (exp(2 * x) + 1) ** 2,
        ball=_ball_sech2, shape="peak", range=(0, 1), error=4.2, drift=0.5, steepness=lambda x, y: 2 * y, cost=22,
        family="tanh",
    ),
    "sigmoid": Function(
        _numpy_sigmoid, lambda x, y: y * sigmoid(x.args[0] if x.op == "neg" else -x), ball=_ball_sigmoid,
        meaning=lambda x: 1 / (1 + exp(-x)), range=(0, 1), error=3.5, steepness=lambda x, y: y * ((1 + _SPARE) - y),
        cost=19, family="sigmoid", keeps_range=True, tail=lambda size: _ball_sigmoid(-size),
    ),
    "softplus": Function(
        partial(np.logaddexp, 0), lambda x, y: sigmoid(x), meaning=lambda x: log1p(exp(x)), ball=_ball_softplus,
        made_of=lambda x: node("max", x, 0) + log1p(exp(-abs(x)), value=UNIT), range=_FROM_ZERO, error=3,
        condition_above_zero=1, steepness=lambda x, y: node("min", y, 1), cost=27,
    ),
    "erf": Function(
        _numpy_erf, lambda x, y: 2 / sqrt(PI) * _bell(x, 1), meaning=lambda x: 1 - node("erfc", x), range=_WITHIN_ONE,
        error=3.1, condition=1, cost=28, tail=_ball_erfc,
    ),
    "erfc": Function(
        _numpy_erfc, lambda x, y: -2 / sqrt(PI) * _bell(x, 1), made_of=lambda x: 2 * node("ndtr", -math.sqrt(2) * x),
        ball=_ball_erfc, shape="falls", range=(0, 2), error=4.5, drift=1.7, cost=32, tail=_ball_erfc,
    ),
    "ndtr": Function(
        lambda x: _numpy_erfc(-x * math.sqrt(0.5)) / 2, lambda x, y: 1 / sqrt(2 * PI) * _bell(x, 0.5),
        meaning=lambda x: node("erfc", -x / sqrt(2)) / 2, ball=_ball_ndtr, tail=lambda size: _ball_ndtr(-size),
        range=(0, 1), error=4.2, drift=2, cost=30, keeps_range=True,
    ),
    "sin": Function(
        np.sin, lambda x, y: node("cos", x), shape="waves", range=_WITHIN_ONE, error=3, steepness=lambda x, y: ONE,
        cost=20, family="sin",
    ),
    "cos": Function(
        np.cos, lambda x, y: -node("sin", x), shape="waves", range=_WITHIN_ONE, error=3, steepness=lambda x, y: ONE,
        cost=20, family="sin",
    ),
    "tan": Function(
        np.tan, lambda x, y: 1 + y * y, meaning=lambda x: node("sin", x) / node("cos", x), shape="waves", error=5,
        made_of=lambda x: node("sin", x) / node("cos", x), cost=29,
    ),
    "asin": Function(
        np.arcsin, divisor=lambda x, y: _cosine_of_sine(x), meaning=lambda x: 2 * atan(x / (1 + _cosine_of_sine(x))),
        made_of=lambda x: atan(x / _cosine_of_sine(x)), domain=_WITHIN_ONE, range=(-1.6, 1.6), error=3.8, cost=32,
        aliases=("arcsin",), printed="arcsin",
    ),
    "acos": Function(
        np.arccos, divisor=lambda x, y: -_cosine_of_sine(x), meaning=lambda x: 2 * atan(sqrt((1 - x) / (1 + x))),
        made_of=lambda x: 2 * atan(sqrt((1 - x) / (1 + x))), shape="falls", domain=_WITHIN_ONE, range=(0, 3.2),
        error=3.3, cost=32, aliases=("arccos",), printed="arccos",
    ),
    "atan": Function(
        np.arctan, divisor=lambda x, y: 1 + x * x, range=(-1.6, 1.6), error=2.5, condition=1, cost=20,
        aliases=("arctan",), printed="arctan",
    ),
    "sinh": Function(
        np.sinh, lambda x, y: node("cosh", x), meaning=lambda x: (expm1(x) - expm1(-x)) / 2, made_of=_sinh, error=3.7,
        ball=_ball_sinh, steepness=lambda x, y: abs(y) + 1, cost=28,
    ),
    "cosh": Function(
        np.cosh, lambda x, y: node("sinh", x), meaning=lambda x: (exp(x) + exp(-x)) / 2, made_of=_cosh, shape="valley",
        range=(1, math.inf), error=3.7, steepness=lambda x, y: y, cost=24,
    ),
    "asinh": Function(
        np.arcsinh, divisor=lambda x, y: node("hypot", x, 1), meaning=lambda x: log(x + sqrt(x * x + 1)),
        made_of=_asinh, error=2.8, condition=1, cost=36, aliases=("arcsinh",), printed="arsinh",
    ),
    "acosh": Function(
        np.arccosh, divisor=lambda x, y: sqrt(x - 1) * sqrt(x + 1), made_of=_acosh, domain=(1, math.inf), error=3,
        meaning=lambda x: log(x + sqrt(x - 1) * sqrt(x + 1)), range=_FROM_ZERO, cost=32, aliases=("arccosh",),
        printed="arcosh",
    ),
    "floor": Function(np.floor, shape="steps"),
    "ceil": Function(
        np.ceil, meaning=lambda x: -node("floor", -x), made_of=lambda x: -node("floor", -x), shape="steps"
    ),
    "round": Function(np.rint, ball=_ball_round, shape="steps"),
}
# fmt: on


def _hypot(a: Node, b: Node) -> Node:
    squares, larger = a * a + b * b, node("max", abs(a), abs(b))
    ratio = node("min", abs(a), abs(b)) / larger
    scaled = select(node("eq", larger, 0) | node("eq", larger, math.inf), larger, larger * sqrt(1 + ratio * ratio))
    return rarely((squares < 1e-30) | (squares > 1e38), scaled, sqrt(squares))


def _unmarked(x: Node) -> Node:
    return x


HYPOT_ERROR, POWER_ERROR = 3.0, 2.0
_MADE_OF: dict[str, Callable[..., Node]] = {name: each.made_of for name, each in FUNCTIONS.items() if each.made_of}
_MADE_OF |= {"hypot": _hypot, "stop_gradient": _unmarked, "as_written": _unmarked}
_MEANINGS: dict[str, Callable[..., Node]] = {name: each.meaning for name, each in FUNCTIONS.items() if each.meaning}
_MEANINGS |= {
    "hypot": lambda a, b: sqrt(a * a + b * b),
    "fma": lambda a, b, c: a * b + c,
    "abs": lambda x: select(x < 0, -x, x),
    "max": lambda a, b: select(a < b, b, a),
    "min": lambda a, b: select(b < a, b, a),
    "rarely": select,
    "stop_gradient": _unmarked,
}


def spelt_out(roots: Sequence[Node]) -> list[Node]:
    """With only the functions that back ends know."""
    return rewrite(roots, lambda found: _MADE_OF[found.op](*found.args) if found.op in _MADE_OF else None)


def elementary(roots: Sequence[Node], own: Callable[[Node], Node | None] = lambda found: None) -> list[Node]:
    """With each function by its meaning, so that a user of this needs rules for few. `own` may give another."""

    def meant(found: Node) -> Node | None:
        if (given := own(found)) or found.op not in _MEANINGS:
            return given
        probes = [node("operand", value=index) for index in range(len(found.args))]
        (meaning,) = rewrite([_MEANINGS[found.op](*probes)], meant)
        return rewrite([meaning], dict(zip(probes, found.args)).get)[0]

    return rewrite(roots, meant)


def is_stepped(found: Node) -> bool:
    return found.op in FUNCTIONS and FUNCTIONS[found.op].shape == "steps"


def edges_of(found: Node) -> list[tuple[Node, float]]:
    """Each operand with a value at which the step has a pole, or its domain ends."""
    if found.op == "pow":
        is_whole = found.args[1].op == "const" and found.args[1].value >= 0 and found.args[1].value % 1 == 0
        return [] if is_whole else [(found.args[0], 0)]
    if found.op in ("div", "cbrt"):
        return [(found.args[-1], 0)]
    domain = FUNCTIONS[found.op].domain if found.op in FUNCTIONS else ()
    return [(found.args[0], edge) for edge in domain if math.isfinite(edge)]
