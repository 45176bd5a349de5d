"""A kernel's values as primitives, with the GPU's approximate instructions where a value will be rounded to 16 bits.

Each shortcut errs by less than 2^-17 of its result, where a float16's last place is at least 2^-11. What a value
becomes depends only on its own operator's part of the formula, so fusing changes no bit.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container
from dataclasses import replace
from functools import lru_cache

from opreg.backends import mathlib
from opreg.backends.mathlib.coefficients import FLOAT32
from opreg.backends.mathlib.primitives import clamp, fma, polynomial
from opreg.backends.widths import with_stand_ins
from opreg.formula.functions import spelt_out
from opreg.formula.nodes import CONDITIONS, Node, node, rebuilt, rewrite, select, walk
from opreg.formula.simplify import rounded
from opreg.ir.kernel import Kernel

_NARROW = ("float16", "bfloat16")
_LEAVES = ("load", "scalar", "const", "stored")
_CORRECTLY_ROUNDED, _MAGNIFIERS = ("div", "sqrt"), ("floor", "round", "sin", "cos")
_LN2 = math.log(2)


@lru_cache(maxsize=512)
def in_primitives(kernel: Kernel) -> Kernel:
    values = rounded(spelt_out([write.value for write in kernel.writes]))
    is_narrow = [write.dtype in _NARROW for write in kernel.writes]
    # A row's results share their sums, and are never fused.
    if kernel.compute == "float32" and (all(is_narrow) or not kernel.by_rows):
        values = [_rough(x) if narrow else x for x, narrow in zip(rewrite(values, _roughly_stored), is_narrow)]
    values = mathlib.expand(values, kernel.compute, True, branches=not kernel.by_rows)
    values = with_stand_ins(values, branches=not kernel.by_rows)
    return replace(kernel, writes=tuple(write._replace(value=value) for write, value in zip(kernel.writes, values)))


def _roughly_stored(found: Node) -> Node | None:
    rounds = found.op == "stored" and found.value in _NARROW
    return node("stored", _rough(found.args[0]), value=found.value) if rounds else None


def _keeps_its_operands(current: Node) -> bool:
    return current.op in ("stored", "ladder")


def _rough(root: Node) -> Node:
    """With shortcuts, down to the results of earlier operators and of ladders.

    A quotient or a root stays correctly rounded if it is all that an operator does, or if a condition depends on it.
    Nothing is rough on its way to a function that would magnify the error without bound.
    """
    if root.op in _CORRECTLY_ROUNDED and all(arg.op in _LEAVES for arg in root.args):
        return root
    nodes = walk([root], _keeps_its_operands)

    def feeding(ops: Container[str]) -> list[Node]:
        return walk([found for found in nodes if found.op in ops], _keeps_its_operands)

    exact = {*feeding(_MAGNIFIERS), *(found for found in feeding(CONDITIONS) if found.op in _CORRECTLY_ROUNDED)}

    def quick(old: Node, new: Node) -> Node | None:
        return _SHORTCUTS[old.op](*new.args) if old.op in _SHORTCUTS and old not in exact else None

    return rebuilt([root], quick, _keeps_its_operands)[root]


def _exp(x: Node, factor: float = 1.0) -> Node:
    return node("quick_exp2", x * (factor / _LN2))


def _reciprocal(x: Node) -> Node:
    """It takes and gives no subnormals."""
    return node("quick_reciprocal", x)


def _sigmoid(x: Node) -> Node:
    """sigmoid(x) and sigmoid(-x) share all but the last choice."""
    decay = _exp(abs(x.args[0] if x.op == "neg" else x), -1)
    larger = _reciprocal(1 + decay)
    return select(x < 0, decay * larger, larger)


def _tanh(x: Node) -> Node:
    large = fma(-2, _reciprocal(1 + node("quick_flushed_exp2", x * (2 / _LN2))), 1)
    return select(abs(x) < 0.25, x * polynomial(x * x, (1, -1 / 3, 2 / 15, -17 / 315)), large)


def _sech2(x: Node) -> Node:
    decay = _exp(abs(x), -2)
    inverse = _reciprocal(1 + decay)
    return (4 * decay) * (inverse * inverse)


def _logarithm(x: Node, less_one: Node) -> Node:
    """The instruction's error is absolute, so near 1 a series takes over."""
    series = less_one * polynomial(less_one, [(-1) ** power / (power + 1) for power in range(7)])
    return select(abs(less_one) < 0.125, series, node("quick_log2", x) * _LN2)


def _ndtr(x: Node) -> Node:
    a = clamp(abs(x.args[0] if x.op == "neg" else x), high=FLOAT32.ndtr_limit)
    ratio = polynomial(a, FLOAT32.ndtr_numerator) * _reciprocal(polynomial(a, FLOAT32.ndtr_denominator))
    decay = _exp(a * a, -0.5)
    return select(x < 0, decay * ratio, fma(-decay, ratio, 1))


_SHORTCUTS: dict[str, Callable[..., Node]] = {
    "div": lambda a, b: node("quick_divide", a, b),
    "sqrt": lambda x: node("quick_sqrt", x),
    "exp": _exp,
    "sigmoid": _sigmoid,
    "tanh": _tanh,
    "sech2": _sech2,
    "log": lambda x: _logarithm(x, x - 1),
    "log1p": lambda x: _logarithm(1 + x, x),
    "ndtr": _ndtr,
}
