"""What each activation means, written from its textbook definition and without the product.

A definition takes `m`, which is EXACT for one mpmath number or WIDE for a float64 array.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from types import SimpleNamespace

import mpmath as mp
import numpy as np
from scipy.special import expit, ndtr, softmax

EXACT = SimpleNamespace(
    where=lambda condition, a, b: a if condition else b,
    clip=lambda x, low, high: min(max(x, low), high),
    number=mp.mpf,
    sqrt=mp.sqrt,
    pi=mp.pi,
    tanh=lambda x: mp.tanh(x) if abs(x) < 1e6 else mp.sign(x),
    expm1=lambda x: _exp(x) - 1,
    sigmoid=lambda x: 1 / (1 + _exp(-x)),
    softplus=lambda x: mp.log1p(_exp(x)) if x < 1e6 else x,
    ndtr=lambda x: mp.ncdf(x) if abs(x) < 50 else mp.mpf(x > 0),
    tanhshrink=lambda x: x - EXACT.tanh(x),
    squareplus=lambda x, b: (x + mp.sqrt(x * x + b)) / 2,
)
WIDE = SimpleNamespace(
    where=np.where,
    clip=np.clip,
    number=float,
    sqrt=np.sqrt,
    pi=np.pi,
    tanh=np.tanh,
    expm1=np.expm1,
    sigmoid=expit,
    softplus=lambda x: np.logaddexp(0, x),
    ndtr=ndtr,
    tanhshrink=lambda x: np.where(
        abs(x) < 0.01, x * x * x * (1 / 3 - x**2 * (2 / 15 - x**2 * 17 / 315)), x - np.tanh(x)
    ),
    squareplus=lambda x, b: np.where(x < 0, b / 2 / (np.sqrt(x * x + b) - x), (x + np.sqrt(x * x + b)) / 2),
)


def _exp(x):
    """mpmath is slow at huge arguments, and no float can tell these from the truth."""
    return mp.exp(EXACT.clip(x, -1e6, 1e6))


def _elu(m, x, alpha=1):
    return m.where(x > 0, x, alpha * m.expm1(x))


def _selu(m, x, alpha="1.6732632423543772848170429916717", scale="1.0507009873554804934193349852946"):
    return m.number(scale) * _elu(m, x, m.number(alpha))


def _gelu(m, x, fast_gelu=False):
    return x * (m.sigmoid(m.sqrt(8 / m.pi) * (x + m.number("0.044715") * x * x * x)) if fast_gelu else m.ndtr(x))


def _swish(m, x, alpha=1):
    return x * m.sigmoid(alpha * x)


def _shrink(m, x, lambd=0.5, bias=0):
    return m.where(x < -lambd, x + bias, m.where(x > lambd, x - bias, 0))


@dataclass(frozen=True, eq=False)
class Case:
    op: str
    function: Callable
    args: dict = field(default_factory=dict)
    kinks: dict = field(default_factory=dict)  # place: the slope promised there
    second_input: float | None = None
    ulps: float = 4  # in float32
    relative: float = 1e-13  # in float64
    term: float = 0  # a sum with a constant this large may err by 1 ULP of its larger term instead
    variant: bool = False

    @property
    def id(self):
        return "-".join([self.op, *(f"{name}={value}" for name, value in self.args.items())])

    def wide(self, x):
        with np.errstate(all="ignore"):
            return np.asarray(self.function(WIDE, np.asarray(x, np.float64), **self.args), np.float64)

    def exact(self, x, order=0):
        """The value or a derivative at each element, rounded to float64. An infinity stands for the limit."""
        return np.array([_derivatives(self, float(each), order > 0)[order] for each in x])


@cache
def _derivatives(case, x, with_slopes):
    x = mp.mpf(x) if np.isfinite(x) else mp.mpf("1e400") * np.sign(x)
    # Enough digits for what cancels in the definitions, and in third differences with a step of 1e-25.
    with mp.workdps(40 + 100 * with_slopes + 3 * int(abs(mp.log10(abs(x) or 1)))):
        if not with_slopes:
            return [float(case.function(EXACT, x, **case.args))]
        h = mp.mpf("1e-25")
        a, b, c, d, e = (case.function(EXACT, x + step * h, **case.args) for step in range(-2, 3))
        slopes = (d - b) / (2 * h), (d - 2 * c + b) / h**2, (e - 2 * d + 2 * b - a) / (2 * h**3)
        return [float(each) for each in (c, *slopes)]


def _cases(op, function, *variants, **facts):
    """The operator at its defaults, then with each (arguments, facts that differ)."""
    others = [Case(op, function, args, variant=True, **facts | own) for args, own in variants]
    return [Case(op, function, **facts), *others]


_GELU = {"ulps": 16, "relative": 1e-12}
_FAST = ({"fast_gelu": True}, {"ulps": 512})
_AT_THRESHOLDS = {-0.5: 0, 0.5: 0}
_SWISHES = [({"alpha": alpha}, {}) for alpha in (2.0, 0.0, -0.5)]

CASES = [
    *_cases("Relu", lambda m, x: m.where(x > 0, x, 0), kinks={0: 0}),
    *_cases(
        "LeakyRelu",
        lambda m, x, alpha=0.01: m.where(x < 0, alpha * x, x),
        *[({"alpha": alpha}, {}) for alpha in (0.0, -0.5, 3.0)],
        kinks={0: 1},
    ),
    *_cases("PRelu", lambda m, x: m.where(x < 0, -1.5 * x, x), second_input=-1.5, kinks={0: 1}),
    *_cases(
        "HardSigmoid",
        lambda m, x, alpha="0.2", beta=0.5: m.clip(m.number(alpha) * x + beta, 0, 1),
        ({"alpha": -0.25, "beta": 0.75}, {"kinks": {-1: 0, 3: 0}, "term": 0.75}),
        ({"alpha": 0.0}, {"kinks": {}}),
        kinks={-2.5: 0, 2.5: 0},
        term=0.5,
    ),
    *_cases("ClippedRelu", lambda m, x: m.clip(x, 0, 20), kinks={0: 0, 20: 0}),
    *_cases("ReluN", lambda m, x, n=6: m.clip(x, 0, n), ({"n": 1.5}, {"kinks": {0: 0, 1.5: 0}}), kinks={0: 0, 6: 0}),
    *_cases("Relu6", lambda m, x: m.clip(x, 0, 6), kinks={0: 0, 6: 0}),
    # Its default bounds depend on the type; test_rectifiers.py has them.
    Case("Clip", lambda m, x, min, max: m.clip(x, min, max), {"min": -1.0, "max": 2.0}, kinks={-1: 0, 2: 0}),
    *_cases(
        "ThresholdedRelu",
        lambda m, x, alpha=1: m.where(x > alpha, x, 0),
        ({"alpha": 0.0}, {"kinks": {0: 0}}),
        ({"alpha": -1.0}, {"kinks": {-1: 0}}),
        kinks={1: 0},
    ),
    *_cases("HardSwish", lambda m, x: x * m.clip(x + 3, 0, 6) / 6, kinks={-3: 0, 3: 1}),
    *_cases("Elu", _elu, *[({"alpha": alpha}, {}) for alpha in (0.3, 0.0, -0.75)], kinks={0: 1}),
    *_cases(
        "Selu",
        _selu,
        ({"alpha": -2.0, "scale": 1.5}, {"kinks": {0: -3}}),
        ({"alpha": 2.0, "scale": 0.25}, {"kinks": {0: 0.5}}),
        ({"alpha": 0.0}, {"kinks": {0: 0}}),
        kinks={0: 1.7580993408473766},
    ),
    *_cases("Celu", lambda m, x, alpha=1: alpha * _elu(m, x / alpha), ({"alpha": 0.3}, {}), kinks={0: 1}),
    *_cases("Sigmoid", lambda m, x: m.sigmoid(x)),
    *_cases("Tanh", lambda m, x: m.tanh(x)),
    *_cases("Softplus", lambda m, x: m.softplus(x)),
    *_cases("LogSigmoid", lambda m, x: -m.softplus(-x)),
    *_cases("Softsign", lambda m, x: x / (1 + abs(x)), kinks={0: 1}),
    *_cases("Squareplus", lambda m, x, b=4: m.squareplus(x, b), ({"b": 0.5}, {}), ({"b": 0.0}, {"kinks": {0: 0}})),
    *_cases("Swish", _swish, *_SWISHES),
    *_cases("Mish", lambda m, x: x * m.tanh(m.softplus(x)), ulps=6),
    *_cases("Gelu", _gelu, _FAST, **_GELU),
    *_cases("SwiGlu", lambda m, x, **args: -0.5 * _swish(m, x, **args), *_SWISHES, second_input=-0.5),
    *_cases("GeGlu", lambda m, x, **args: -0.5 * _gelu(m, x, **args), _FAST, second_input=-0.5, **_GELU),
    *_cases("Shrink", _shrink, ({"lambd": 0.5, "bias": -1.25}, {}), kinks=_AT_THRESHOLDS),
    *_cases(
        "Softshrink",
        lambda m, x, lambd=0.5: _shrink(m, x, lambd, lambd),
        ({"lambd": 0.0}, {"kinks": {0: 0}}),
        kinks=_AT_THRESHOLDS,
    ),
    *_cases("Hardshrink", _shrink, kinks=_AT_THRESHOLDS),
    *_cases("Tanhshrink", lambda m, x: m.tanhshrink(x)),
]
# Default arguments, and the approximate Gelus: those for which docs/numerics.md states bounds.
BOUNDED = [case for case in CASES if not case.variant or "fast_gelu" in case.args]


def _log_softmax(x):
    d = x - x.max(1, keepdims=True)
    return d - np.log1p(np.exp(np.sort(d, axis=1)[:, :-1]).sum(1, keepdims=True))


# Of a float64 matrix.
ROWS = {"Softmax": lambda x: softmax(x, axis=1), "LogSoftmax": _log_softmax}
