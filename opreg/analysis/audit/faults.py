"""What kind of fault a kernel's errors suggest. Each likely slip is made in the definition, to see whether it fits."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from opreg.analysis.audit.judging import Judge
from opreg.analysis.layer import Layer
from opreg.analysis.text import formula_text, plainer
from opreg.checks.sweep import Array
from opreg.formula.derivative import derivative
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import ONE, Node, const, node, replaced, rewrite, substitute, var, variables, walk

_CUBIC, _STEEPNESS = 0.044715, 1.702  # of Gelu's two usual approximations
_MODERATE = 1e4  # Further out, the steps that try a slip may overflow themselves.
_SAMPLED, _MAX_SLIPS = 4096, 64
_FEWEST = 256  # At fewer points, as about a kink, too many slips would fit.
_EXPLAINED = 0.1  # A slip fits if it leaves less than this part of the error.
_CLOSE = 0.05  # An error below this, beside 1 or the value, is that of an approximation.
_LONGEST_PART = 60


def _shown(part: Node) -> str:
    text = formula_text(part)
    return text if len(text) <= _LONGEST_PART else f"{text[:_LONGEST_PART]}..."


def _slips(f: Layer) -> Iterator[tuple[str, Node]]:
    (root,) = rewrite([f.definition], plainer)
    for part in walk([root]):
        for words, instead in _slips_in(part):
            yield words, replaced([root], {part: instead})[0]
    for a, b in combinations(f.leaves, 2):
        yield f"that {a} and {b} are swapped", substitute([root], {a: b, b: a})[0]
    for name, default in f.defaults.items():
        if isinstance(default, int | float) and default != f.args[name]:
            numbers = {leaf: const(x) for leaf, x in (f.known | {var(name): default}).items()}
            yield f"that {name} is ignored, and left at {default}", substitute([f.value], numbers)[0]


def _slips_in(part: Node) -> Iterator[tuple[str, Node]]:
    if part.op in ("min", "max"):
        inner = next(arg for arg in part.args if variables([arg])) if variables([part]) else part
        yield f"a dropped clamp: {_shown(part)}", inner
        if inner is not part and inner.op in ("min", "max"):
            yield f"a dropped clamp: {_shown(part)}", next(arg for arg in inner.args if variables([arg]))
    if part.op == "select" and variables(part.args[:1]):
        kind = "clamp" if {*part.args[1:]} == {*part.args[0].args} else "branch"
        yield from ((f"a dropped {kind}: {_shown(part)}", arm) for arm in part.args[1:])
    if part.op == "erf":
        x = part.args[0] * math.sqrt(2)
        yield "the tanh form in place of erf", node("tanh", math.sqrt(2 / math.pi) * (x + _CUBIC * x * x * x))
        yield "the sigmoid form in place of erf", 2 * node("sigmoid", _STEEPNESS * x) - ONE
    if part.op == "tanh" and const(_CUBIC) in walk([part]) and len(names := variables([part])) == 1:
        yield "erf in place of the tanh form", node("erf", var(*names) / math.sqrt(2))


def _fitting_slip(judge: Judge, points: Array, found: Array, expected: Array) -> str | None:
    places = np.flatnonzero((abs(points) < _MODERATE).all(axis=0) & np.isfinite(found) & np.isfinite(expected))
    if places.size < _FEWEST:
        return None
    places = places[:: 1 + places.size // _SAMPLED]
    leaves, found = dict(zip(judge.f.leaves, points[:, places])), found[places]

    def excess(guess: Array) -> float:
        beyond = abs(found - guess) - judge.allowed * judge.precision.rounding * abs(guess)
        return float(np.nan_to_num(beyond / np.fmax(abs(guess), 1), nan=math.inf).max(initial=0))

    fits: dict[str | None, float] = {None: _EXPLAINED * excess(expected[places])}
    for _, (words, slip) in zip(range(_MAX_SLIPS), _slips(judge.f)):
        root = slip if judge.by is None else derivative(slip, judge.f.leaves[judge.by])
        fits[words] = min(excess(evaluate([root], leaves)[0]), fits.get(words, math.inf))
    return min(fits, key=fits.__getitem__)


def suggestion(judge: Judge, points: Array, found: Array, expected: Array, misses: Array) -> str:
    """A sentence or two."""
    got, wanted, inputs = found[misses], expected[misses], points[:, misses]
    if not np.isfinite(inputs).all():
        return "This suggests that an infinite input meets a zero or another infinity."
    is_lost = ~np.isfinite(got)
    errors = (abs(got - wanted) / (1 + abs(wanted)))[~is_lost & np.isfinite(wanted)]
    causes, largest = [], errors.max(initial=0)
    if is_lost.any() and judge.by is not None and np.isnan(got).any():
        causes.append("a NaN slope from 0 * inf or 0 / 0, as autograd gives in a branch that is not taken")
    elif is_lost.any():
        causes.append("a step that overflows, or is 0 / 0")
    if errors.size and (slip := _fitting_slip(judge, points, found, expected)):
        causes.append(slip)
    elif errors.size and largest <= 2 * judge.allowed * judge.precision.rounding:
        causes.append("cancellation or underflow, since the error is small beside 1")
    elif errors.size:
        causes.append("an approximation" if largest < _CLOSE else "another function, or a step that fails there")
    words = f"This suggests {'; and '.join(causes or ['a step that saturates'])}."
    if 0 < largest < _CLOSE and errors.size == got.size:
        step = 10.0 ** math.floor(math.log10(largest))
        words += f" A tolerance of {math.ceil(largest / step) * step:.0e} would cover these."
    return words
