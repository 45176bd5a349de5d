"""What each of ATen's operations means. A kink is a choice whose branch at the tie has PyTorch's slope."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from opreg.formula.functions import FUNCTIONS, exp, expm1, log, sigmoid, sqrt
from opreg.formula.nodes import ONE, PI, ZERO, Node, const, node, select
from opreg.formula.shorthands import ALONG_LAST_AXIS, SPELLINGS, as_condition

mean, total, amax = (ALONG_LAST_AXIS[name][1] for name in ("mean", "sum", "amax"))
_HALF, _LEAK, _LINEAR_FROM = const(0.5), const(0.01), const(20)  # ATen's defaults


class UnknownError(Exception):
    """The operation has no meaning as a formula, with these arguments."""


class Context(Protocol):
    """Of one use of an operation."""

    def bound(self, number: Node) -> Node:
        """As the first operand's type holds it, if it is a plain number."""

    def along_last_axis(self, dim: Any, keepdim: bool = True) -> None: ...

    def count(self) -> Node: ...


def _times(factor: Node, x: Node) -> Node:
    return x if factor is ONE else factor * x


def _over(x: Node, divisor: Node) -> Node:
    return x if divisor is ONE else x / divisor


def _divide(a: Node, b: Node, rounding_mode: str | None = None) -> Node:
    if rounding_mode:
        raise UnknownError
    return a / b


def _gelu(x: Node, approximate: str = "none") -> Node:
    if approximate == "none":
        return x * node("ndtr", x)
    return 0.5 * x * (1 + node("tanh", sqrt(2 / PI) * (x + 0.044715 * x**3)))


def _softplus(x: Node, beta: Node = ONE, threshold: Node = _LINEAR_FROM) -> Node:
    return select(_times(beta, x) > threshold, x, _over(node("softplus", _times(beta, x)), beta))


def _elu(x: Node, alpha: Node = ONE, scale: Node = ONE, input_scale: Node = ONE) -> Node:
    return _times(scale, select(x > 0, x, _times(alpha, expm1(_times(input_scale, x)))))


def _shared_at_a_tie(a_wins: Node, b_wins: Node, a: Node, b: Node) -> Node:
    return select(a_wins, a, select(b_wins, b, (a + b) / 2))


def _clamp(c: Context, x: Node, min: Node | None = None, max: Node | None = None) -> Node:
    raised = x if min is None else select(x < c.bound(min), min, x)
    is_ordered = min is None or (max is not None and min.op == max.op == "const" and min.value < max.value)
    return raised if max is None else select((x if is_ordered else raised) > c.bound(max), max, raised)


def _reduction(reduce: Callable[[Node], Node]) -> Callable[..., Node]:
    def rule(c: Context, x: Node, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Node:
        c.along_last_axis(dim, keepdim)
        return reduce(x)

    return rule


def _variance(c: Context, x: Node, dim: Any = None, correction: Node | None = None, keepdim: bool = False) -> Node:
    c.along_last_axis(dim, keepdim)
    squares = (x - mean(x)) ** 2
    return mean(squares) if correction is ZERO else total(squares) / (c.count() - (correction or ONE))


def _norm(c: Context, x: Node, ord: Node = const(2), dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Node:  # noqa: B008
    c.along_last_axis(dim, keepdim)
    if ord not in (ONE, const(2)):
        raise UnknownError
    return total(abs(x)) if ord is ONE else sqrt(total(x**2))


def _softmax(c: Context, x: Node, dim: int, half_to_float: bool) -> Node:
    c.along_last_axis(dim)
    return exp(x) / total(exp(x))


def _log_softmax(c: Context, x: Node, dim: int, half_to_float: bool) -> Node:
    c.along_last_axis(dim)
    return x - log(total(exp(x)))


def _layer_norm(c: Context, x: Node, shape: Any, weight: Node | None, bias: Node | None, eps: Node) -> Node:
    c.along_last_axis(list(range(-len(shape), 0)))
    y = _times(weight or ONE, (x - mean(x)) / sqrt(mean((x - mean(x)) ** 2) + eps))
    return y + bias if bias else y


def _rms_norm(c: Context, x: Node, shape: Any, weight: Node | None, eps: Node) -> Node:
    c.along_last_axis(list(range(-len(shape), 0)))
    return _times(weight or ONE, x / sqrt(mean(x**2) + eps))


def _filled(value: Node) -> Callable[..., Node]:
    return lambda *like, **options: value


def _logical(op: str) -> Callable[..., Node]:
    return lambda *operands: node(op, *map(as_condition, operands))


AFTER_A_REDUCTION = ("unsqueeze", "expand")  # Anywhere else they are views, which only line tensors up.
CONSTANTS: dict[str, Callable[..., Node]] = {
    **dict.fromkeys(("zeros", "zeros_like", "new_zeros"), _filled(ZERO)),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), _filled(ONE)),
    **dict.fromkeys(("full", "full_like", "new_full", "scalar_tensor"), lambda *given, **options: given[-1]),
    **dict.fromkeys(("lift_fresh", "lift_fresh_copy"), lambda value: value),
}
PLAIN: dict[str, Callable[..., Node]] = {
    **CONSTANTS,
    **{name: partial(node, name) for name in (*FUNCTIONS, "abs", "neg", "hypot", "signbit")},
    **{name: SPELLINGS[name][1] for name in ("pow", "rsqrt", "sign", "atanh")},
    **{f"{kind}_{op}": _logical(op) for kind in ("logical", "bitwise") for op in ("and", "or", "not")},
    **dict.fromkeys(("alias", "clone", "_to_copy", "unsqueeze", "expand"), lambda x, *axis, **options: x),
    "add": lambda a, b, alpha=ONE: a + _times(alpha, b),
    "sub": lambda a, b, alpha=ONE: a - _times(alpha, b),
    "rsub": lambda a, b, alpha=ONE: b - _times(alpha, a),
    "mul": Node.__mul__,
    "div": _divide,
    "addcmul": lambda x, a, b, value=ONE: x + _times(value, a * b),
    "addcdiv": lambda x, a, b, value=ONE: x + _times(value, a / b),
    "lerp": lambda a, b, weight: a + weight * (b - a),
    "reciprocal": lambda x: 1 / x,
    "sgn": SPELLINGS["sign"][1],
    "exp2": lambda x: const(2) ** x,
    "log10": lambda x: log(x) / log(10),
    "logaddexp": lambda a, b: log(exp(a) + exp(b)),
    "sinc": lambda x: node("sin", PI * x) / (PI * x),
    "logit": lambda x: log(x / (1 - x)),
    "trunc": lambda x: select(x < 0, node("ceil", x), node("floor", x)),
    "remainder": lambda a, b: a - b * node("floor", a / b),
    "isnan": lambda x: node("ne", x, x),
    "detach": partial(node, "stop_gradient"),
    "where": lambda test, a, b: select(as_condition(test), a, b),
    "masked_fill": lambda x, test, value: select(as_condition(test), value, x),
    "maximum": lambda a, b: _shared_at_a_tie(a > b, a < b, a, b),
    "minimum": lambda a, b: _shared_at_a_tie(a < b, a > b, a, b),
    "relu": lambda x: select(x <= 0, 0, x),
    "leaky_relu": lambda x, negative_slope=_LEAK: select(x > 0, x, negative_slope * x),
    "_prelu_kernel": lambda x, weight: select(x > 0, x, weight * x),
    "elu": _elu,
    "celu": lambda x, alpha=ONE: select(x > 0, x, _times(alpha, expm1(_over(x, alpha)))),
    "gelu": _gelu,
    "silu": lambda x: x * sigmoid(x),
    "mish": lambda x: x * node("tanh", node("softplus", x)),
    "softplus": _softplus,
    "log_sigmoid_forward": lambda x: -node("softplus", -x),
    "hardsigmoid": lambda x: select(x <= -3, 0, select(x >= 3, 1, x / 6 + 0.5)),
    "hardswish": lambda x: select(x <= -3, 0, select(x >= 3, x, x * (x + 3) / 6)),
}
ALONG_ROWS: dict[str, Callable[..., Node]] = {
    "mean": _reduction(mean),
    "sum": _reduction(total),
    "amax": _reduction(amax),
    "amin": _reduction(lambda x: -amax(-x)),
    "logsumexp": _reduction(lambda x: log(total(exp(x)))),
    "var": _variance,
    "std": lambda *given, **options: sqrt(_variance(*given, **options)),
    "linalg_vector_norm": _norm,
    "_softmax": _softmax,
    "_log_softmax": _log_softmax,
    "native_layer_norm": _layer_norm,
    "_fused_rms_norm": _rms_norm,
}
WITH_CONTEXT: dict[str, Callable[..., Node]] = {
    **ALONG_ROWS,
    **{op: lambda c, a, b, op=op: node(op, a, c.bound(b)) for op in ("lt", "le", "eq", "ne")},
    "gt": lambda c, a, b: a > c.bound(b),
    "ge": lambda c, a, b: a >= c.bound(b),
    **dict.fromkeys(("clamp", "clamp_min"), _clamp),
    "clamp_max": lambda c, x, max: _clamp(c, x, None, max),
    "threshold": lambda c, x, threshold, value: select(x <= c.bound(threshold), value, x),
    "hardtanh": lambda c, x, low=const(-1), high=ONE: select(  # noqa: B008
        x <= c.bound(low), low, select(x >= c.bound(high), high, x)
    ),
    "hardshrink": lambda c, x, lambd=_HALF: select(abs(x) <= c.bound(lambd), 0, x),
    "softshrink": lambda c, x, lambd=_HALF: select(abs(x) <= c.bound(lambd), 0, select(x > 0, x - lambd, x + lambd)),
}
