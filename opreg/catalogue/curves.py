"""A function and its derivative as curves, from their kernels. A jump or a pole breaks a curve in two."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opreg.analysis.function import Function
from opreg.analysis.scanning import Array, Jump, Kernel, jumps, peak

Span = tuple[float, float]

_SAMPLES, _REFINEMENTS, _MOST_SAMPLES = 481, 10, 4000
_USUAL_REACH, _FARTHEST_KINK = 4.0, 32.0
_MOST_MARKED = 12
_MARGIN = 1.3  # A kink lies this much inside the edge.

# A third of the points lie beyond the farthest bend, so a curve that turns for ever, like a sine, is seen to.
_FARTHEST_BEND = 2000.0
_SIZES = np.concatenate([np.arange(0, 64, 1 / 32), np.geomspace(64, 10 * _FARTHEST_BEND, 6000)])
_SEARCHED = np.unique([-_SIZES, _SIZES])
_ENOUGH_SHOWN, _SETTLED = 0.8, 0.999  # shares of all the turning
_FAR_OFF = 8  # A bump this many reaches from zero would be a mere spike in a plot that showed both.


@dataclass(frozen=True)
class Curve:
    """`y` is NaN where the curve breaks. `extent` holds all its values, less the spikes at poles."""

    x: Array
    y: Array
    jumps: list[Jump]
    extent: Span

    def dots(self) -> list[tuple[float, float, bool]]:
        """An open dot at each limit that is not reached, and a closed one at the value."""
        dots = []
        for jump in self.jumps if len(self.jumps) <= _MOST_MARKED else ():
            near = 1e-4 * max(abs(jump.left - jump.right), abs(jump.left - jump.value))
            limits = dict.fromkeys(y for y in (jump.left, jump.right) if not abs(y - jump.value) <= near)
            dots += [*((jump.x, y, False) for y in limits), (jump.x, jump.value, True)]
        return [dot for dot in dots if math.isfinite(dot[1])]


def curves(f: Function, span: Span) -> list[Curve]:
    with np.errstate(all="ignore"):
        return [_trace(kernel, f.derivative(order), span) for order, kernel in enumerate(_kernels(f))]


def _kernels(f: Function) -> list[Kernel]:
    """The derivative is drawn only where the function is defined."""
    return [f, lambda x: np.where(np.isnan(f(x)), np.nan, f.derivative()(x))]


def _trace(kernel: Kernel, f: Function, span: Span) -> Curve:
    x = np.linspace(*span, _SAMPLES)
    y, breaks = kernel(x), [jump for jump in jumps(kernel, x) if span[0] < jump.x < span[1]]
    breaks = [jump if math.isnan(jump.value) else jump._replace(value=f.exactly(jump.x)) for jump in breaks]
    (low_x, depth), (high_x, height) = peak(lambda at: -kernel(at), x), peak(kernel, x)
    extent = _extent(y, -depth, height)
    x = np.union1d(x, [each for each in (low_x, high_x) if not math.isnan(each)])
    for _ in range(_REFINEMENTS):  # A narrow peak needs more samples.
        is_steep = abs(np.diff(kernel(x).clip(*extent))) > (extent[1] - extent[0]) / 40
        x = np.union1d(x, (x[:-1] + np.diff(x) / 2)[is_steep][: max(_MOST_SAMPLES - x.size, 0)])
    y, gap = kernel(x), (span[1] - span[0]) * 1e-9
    for jump in breaks:
        before, after = x < jump.x - gap, x > jump.x + gap
        y = np.concatenate([y[before], [jump.left, np.nan, jump.right], y[after]])
        x = np.concatenate([x[before], [jump.x] * 3, x[after]])
    return Curve(x, np.where(np.isfinite(y), y, np.nan), breaks, extent)


def _extent(y: Array, lowest: float, highest: float) -> Span:
    """Where the lowest or the highest value is not finite, most of the samples decide."""
    finite = y[np.isfinite(y)].clip(-1e300, 1e300)
    low, high = np.percentile(finite, [8, 92]) if finite.size else (0, 0)
    reach = max(high, 0) - min(low, 0)
    return (
        float(lowest if abs(lowest) < 1e300 else low - reach),
        float(highest if abs(highest) < 1e300 else high + reach),
    )


def fitting_span(functions: Sequence[Function]) -> Span:
    """Wide enough to show where each function bends, and its kinks if it has a few."""
    with np.errstate(all="ignore"):
        lows, highs = zip(*map(_own_span, functions))
    return math.floor(min(lows)), math.ceil(max(highs))


def _own_span(f: Function) -> Span:
    """Around zero, unless all that happens is far from there."""
    grid = np.linspace(-_FARTHEST_KINK, _FARTHEST_KINK, _SAMPLES)
    places = [jump.x for kernel in _kernels(f) for jump in jumps(kernel, grid)]
    shown = [-_USUAL_REACH, _USUAL_REACH, *(_MARGIN * x for x in places if len(places) <= _MOST_MARKED)]
    if bends := _bending_span(f, min(shown), max(shown)):
        middle, reach = sum(bends) / 2, max(bends[1] - bends[0], _USUAL_REACH)
        shown = [middle - reach, middle + reach, *(shown if abs(middle) < _FAR_OFF * reach else ())]
    return min(shown), max(shown)


def _bending_span(f: Function, low: float, high: float) -> Span | None:
    """Where the curve does nine tenths of its turning, if it stops turning, and the usual span shows too little."""
    turns = np.nan_to_num(abs(np.diff(np.arctan(_kernels(f.plain)[1](_SEARCHED)))))
    if not turns.any():
        return None
    x, done = _SEARCHED[1:], np.cumsum(turns) / turns.sum()

    def share(start: float, end: float) -> float:
        return float(np.interp(end, x, done) - np.interp(start, x, done))

    if share(low, high) > _ENOUGH_SHOWN or share(-_FARTHEST_BEND, _FARTHEST_BEND) < _SETTLED:
        return None
    first, last = x[np.searchsorted(done, [0.05, 0.95])]
    return float(first), float(last)


def value_span(shown: Sequence[Curve]) -> Span:
    """What an axis should show of these curves: their extents, and zero."""
    low, high = min([0, *(each.extent[0] for each in shown)]), max([0, *(each.extent[1] for each in shown)])
    margin = 0.08 * (high - low) if high - low > 1e-300 else 1
    return low - margin, high + margin
