"""One form for many values of the arguments: it is chosen at a sample of them, and holds for their like."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import product

import numpy as np

from opreg.formula.derivative import derivative
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import FALSE, FUNCTIONS, TRUE, ZERO, Node, node, select, substitute, walk
from opreg.formula.simplify import simplify
from opreg.numerics.polish import polished
from opreg.numerics.regimes import Chooser, Regimes, on_side
from opreg.numerics.series import limit_at_zero

_MAX_SIGNED = 2  # Each learned argument whose sign matters doubles the work.
_PROBES = np.array([-1.3, -0.4, 0.6, 1.7])
_NEGLIGIBLE = 1e-12
_CALLS = (*FUNCTIONS, "pow", "hypot")


def _generic(position: int) -> float:
    """Between 1 and 2, and related to no other."""
    return 1.1 + 0.8 * ((0.37 + position * math.sqrt(0.382)) % 1)


def sorted_argument(leaf: Node, value: float, known: Collection[float]) -> tuple[float | None, Node]:
    """The power of two that stands for a value, or None if it is to be compiled in; and which values fare the same.

    `known` values, such as the default, and small halves are compiled in, since terms often cancel at just those.
    """
    special = [each / 2 for each in range(-8, 9)] + list(known)
    if not value:
        return None, node("eq", leaf, 0) & (1 / leaf * math.copysign(1, value) > 0)
    if value in special or not 1e-300 < abs(value) < 1e300:
        return None, node("eq", leaf, value)
    octave = math.copysign(math.ldexp(0.5, math.frexp(value)[1]), value)
    size = leaf if value > 0 else -leaf
    others = [node("ne", leaf, each) for each in special if 1 <= each / octave < 2]
    return octave, reduce(Node.__and__, others, (abs(octave) <= size) & (size < 2 * abs(octave)))


def with_zeros(root: Node, x: Node, zeros: Mapping[Node, Node]) -> Node:
    """With these leaves at 0, as a limit where that gives 0 / 0."""
    for leaf, zero in zeros.items():
        (plain,) = simplify(substitute([root], {leaf: zero}))
        others = [found for found in walk([root]) if found.op == "var" and found is not leaf]
        sample = {found: _generic(position) for position, found in enumerate(others)}
        if np.isnan(evaluate([plain], sample | {x: _PROBES})[0]).any():
            with suppress(ArithmeticError, RecursionError):
                below, above = (limit_at_zero(on_side(root, x, side), leaf, sample) for side in (-1, 1))
                (plain,) = simplify([select(x < 0, below, above)])
        root = plain
    return root


def _reach(root: Node, x: Node, sample: Mapping[Node, float]) -> Node:
    """|x|, scaled by as much as the arguments stretch it inside a function, beside the sample's."""
    slopes = simplify([derivative(found.args[0], x) for found in walk([root]) if found.op in FUNCTIONS])
    linear = [slope for slope in dict.fromkeys(slopes) if slope is not ZERO and x not in walk([slope])]
    values = [abs(float(value)) for value in evaluate(linear, sample)]
    stretches = [abs(slope) * (1 / value) for slope, value in zip(linear, values) if 0 < value < math.inf]
    stretches = list(dict.fromkeys(simplify(stretches)))
    if all(each.op == "const" for each in stretches):
        return abs(x)
    return abs(x) * reduce(lambda a, b: node("max", a, b), stretches)


def has_one_stretch(root: Node, x: Node, arguments: Collection[Node], calls: Collection[str] = _CALLS) -> bool:
    """Whether arguments enter these functions only through one multiple of x, so that a sample stands for all."""
    operands = [arg for found in walk([root]) if found.op in calls for arg in found.args]
    inside = set(arguments).intersection(walk(operands))
    if not inside or len(inside) > _MAX_SIGNED:
        return not inside
    leaves = [leaf for leaf in walk(operands) if leaf.op == "var"]
    sample = {leaf: _generic(position) / 2 for position, leaf in enumerate(leaves)}
    usual = evaluate(operands, sample)
    # Doubling any one of them can be undone by doubling or halving x.
    return x in sample and all(
        any(
            np.allclose(usual, evaluate(operands, sample | {leaf: 2 * sample[leaf], x: sample[x] * scale}), 1e-9, 0)
            for scale in (0.5, 2)
        )
        for leaf in inside
    )


@lru_cache(maxsize=1024)
def regimes_for(
    root: Node, x: Node, octaves: tuple[tuple[Node, float], ...], compute: str, order: int, is_slope: bool
) -> Regimes:
    """`octaves` holds the arguments that are known roughly. Any other leaf is learned, and may come to be anything."""
    leaves = [found for found in walk([root]) if found.op == "var" and found is not x]
    sample = {leaf: dict(octaves).get(leaf, 1.0) * _generic(position) for position, leaf in enumerate(leaves)}

    def chosen(values: Mapping[Node, float]) -> Regimes:
        return Chooser(root, x, values, compute, order, _reach(root, x, values)).regimes(is_slope)

    learned = [leaf for leaf in leaves if leaf not in dict(octaves)]
    quick, doubt, careful = chosen(sample)
    inside = set(walk(found for each in walk([root]) if each.op in _CALLS for found in each.args))
    signed = [leaf for leaf in learned if leaf in inside][:_MAX_SIGNED]
    cases = []
    for signs in list(product((1, -1), repeat=len(signed)))[1:]:
        applies = reduce(Node.__and__, [leaf < 0 if sign < 0 else ~(leaf < 0) for leaf, sign in zip(signed, signs)])
        cases.append((applies, chosen(sample | {leaf: sign * sample[leaf] for leaf, sign in zip(signed, signs)})))
    for leaf in signed:  # At 0 a divisor may have a limit, and a factor of an infinity is the stronger.
        vanished = regimes_for(with_zeros(root, x, {leaf: ZERO}), x, octaves, compute, order, is_slope)
        divides = np.isnan(evaluate([root], sample | {leaf: 0.0, x: _PROBES})[0]).any()
        if divides:
            cases.append((abs(leaf) < _NEGLIGIBLE, vanished))
        elif doubt is not FALSE:
            careful = select(node("eq", leaf, 0), vanished.careful, careful)
    for applies, other in cases:
        careful = select(applies, other.careful, careful)
        if other[:2] != (quick, doubt):
            doubt |= applies & (other.doubt if other.quick is quick else TRUE)
    if not has_one_stretch(root, x, learned):  # The sample says too little, so its forms only stand in for a NaN.
        quick = polished(root)
        doubt = node("ne", quick, quick)
    return Regimes(*simplify([quick, doubt, careful]))
