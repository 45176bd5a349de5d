"""A function and its derivative as inline SVG. The page's style sheet colours it, so it follows a dark theme."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import numpy as np

from opreg.analysis.scanning import Array
from opreg.catalogue.curves import Curve, Span, value_span

_KINDS = ("function", "derivative")
_DIGIT_WIDTH = 9  # in pixels, with room for wide fonts
_TOLERANCE = 0.15  # How far, in pixels, a line may stray from the samples that it skips.


@dataclass(frozen=True)
class _Axes:
    width: int
    height: int
    xs: Span
    ys: Span

    def x(self, value: Array | float) -> Array:
        return (np.asarray(value) - self.xs[0]) / (self.xs[1] - self.xs[0]) * self.width

    def y(self, value: Array | float) -> Array:
        reach = self.ys[1] - self.ys[0]
        return (self.ys[1] - np.clip(value, self.ys[0] - reach, self.ys[1] + reach)) / reach * self.height


def _ticks(span: Span, most: int) -> list[float]:
    rough = (span[1] - span[0]) / most
    step = next(each for m in (1, 2, 5, 10) if (each := m * 10.0 ** math.floor(math.log10(rough))) >= rough)
    return [index * step for index in range(math.ceil(span[0] / step), math.floor(span[1] / step) + 1)]


def _thinned(x: Array, y: Array) -> list[int]:
    """The samples that the line needs, by Ramer, Douglas and Peucker's method."""
    kept, pending = {0, len(x) - 1}, [(0, len(x) - 1)]
    while pending:
        first, last = pending.pop()
        dx, dy = x[last] - x[first], y[last] - y[first]
        distance = abs(dx * (y[first:last] - y[first]) - dy * (x[first:last] - x[first]))
        if distance.size and distance.max() > _TOLERANCE * math.hypot(dx, dy):
            middle = first + int(distance.argmax())
            kept.add(middle)
            pending += [(first, middle), (middle, last)]
    return sorted(kept)


def _line(axes: _Axes, curve: Curve, kind: str) -> str:
    x, y, moves = axes.x(curve.x), axes.y(curve.y), []
    for run in np.ma.clump_unmasked(np.ma.masked_invalid(y)):
        moves.append("M" + " ".join(f"{x[run][i]:.1f},{y[run][i]:.1f}" for i in _thinned(x[run], y[run])))
    return f'<g class="{kind}"><path d="{"".join(moves)}"/></g>'


def _dots(axes: _Axes, curve: Curve, kind: str) -> str:
    dots = [
        f'<circle class="{"closed" if is_closed else "open"}" cx="{axes.x(at):.1f}" cy="{axes.y(value):.1f}" r="3.5"/>'
        for at, value, is_closed in curve.dots()
    ]
    return f'<g class="{kind}">{"".join(dots)}</g>'


def _rules(axes: _Axes, kind: str, xs: Sequence[float], ys: Sequence[float]) -> str:
    moves = [f"M{axes.x(x):.1f},0v{axes.height}" for x in xs] + [f"M0,{axes.y(y):.1f}h{axes.width}" for y in ys]
    return f'<path class="{kind}" d="{"".join(moves)}"/>'


def _body(axes: _Axes, curves: Sequence[Curve], with_dots: bool) -> str:
    pairs = list(zip(curves, _KINDS))[::-1]
    drawn = [_line(axes, *pair) for pair in pairs] + [_dots(axes, *pair) for pair in pairs if with_dots]
    return _rules(axes, "axis", [0], [0]) + "".join(drawn)


def _tick_text(value: float) -> str:
    return f"{value:g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-").replace("-", "\N{MINUS SIGN}")


def thumbnail(curves: Sequence[Curve], span: Span) -> str:
    axes = _Axes(200, 84, span, value_span(curves))
    return f'<svg class="plot" viewBox="0 0 200 84" aria-hidden="true">{_body(axes, curves, False)}</svg>'


def plot(curves: Sequence[Curve], span: Span, label: str) -> str:
    axes = _Axes(400, 250, span, value_span(curves))
    xs, ys = _ticks(axes.xs, 8), _ticks(axes.ys, 7)
    labels = [f'<text x="{axes.x(x):.1f}" y="268" text-anchor="middle">{_tick_text(x)}</text>' for x in xs]
    labels += [f'<text x="-8" y="{axes.y(y) + 4:.1f}" text-anchor="end">{_tick_text(y)}</text>' for y in ys]
    left = 12 + _DIGIT_WIDTH * max(len(_tick_text(y)) for y in ys)
    return (
        f'<svg class="plot" viewBox="-{left} -8 {left + 414} 282" role="img" aria-label="A plot of {escape(label)}">'
        f'<svg width="400" height="250">{_rules(axes, "grid", xs, ys)}{_body(axes, curves, True)}</svg>'
        f"{''.join(labels)}</svg>"
    )
