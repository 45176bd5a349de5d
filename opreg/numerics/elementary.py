"""Every function in terms of a few, so that series and tails need rules for those alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from opreg.formula.nodes import Node, const, node, rewrite, select


def _exp(x: Node) -> Node:
    return node("exp", x)


# What remains is exp, log, pow, erfc, sin, cos and atan.
_DEFINITIONS: dict[str, Callable[..., Node]] = {
    "expm1": lambda x: _exp(x) - 1,
    "log1p": lambda x: node("log", 1 + x),
    "log2": lambda x: node("log", x) / math.log(2),
    "sigmoid": lambda x: 1 / (1 + _exp(-x)),
    "softplus": lambda x: node("log", 1 + _exp(x)),
    "tanh": lambda x: (_exp(2 * x) - 1) / (_exp(2 * x) + 1),
    "sech2": lambda x: 4 * _exp(2 * x) / (_exp(2 * x) + 1) ** 2,
    "sinh": lambda x: (_exp(x) - _exp(-x)) / 2,
    "cosh": lambda x: (_exp(x) + _exp(-x)) / 2,
    "asinh": lambda x: node("log", x + (x * x + 1) ** 0.5),
    "tan": lambda x: node("sin", x) / node("cos", x),
    "erf": lambda x: 1 - node("erfc", x),
    "ndtr": lambda x: node("erfc", x * (-1 / math.sqrt(2))) / 2,
    "sqrt": lambda x: x**0.5,
    "hypot": lambda a, b: (a * a + b * b) ** 0.5,
    "fma": lambda a, b, c: a * b + c,
    "abs": lambda x: select(x < 0, -x, x),
    "max": lambda a, b: select(a < b, b, a),
    "min": lambda a, b: select(b < a, b, a),
    "rarely": select,
    "stop_gradient": lambda x: x,
}


def elementary(root: Node) -> Node:
    return rewrite([root], lambda found: _DEFINITIONS[found.op](*found.args) if found.op in _DEFINITIONS else None)[0]


def horner(x: Node, coefficients: Sequence[Node | float]) -> Node:
    """From the constant term up."""
    total = coefficients[-1] if isinstance(coefficients[-1], Node) else const(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient if coefficient != 0 else total * x
    return total
