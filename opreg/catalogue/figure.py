"""Functions and their derivatives, side by side, drawn by matplotlib."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opreg.analysis.function import Function
from opreg.catalogue.curves import Curve, Span, curves, value_span
from opreg.errors import import_extra

_COLOURS = ("#3459c7", "#e2680f", "#17996b", "#c73479", "#7a4fd1", "#0f9bb5", "#a8860b", "#475467")
_DASHES = ("-", "--", ":", "-.")
_LABEL_ENDS = 48  # Two of these fill a line of the legend.
_INK, _AXIS, _GRID = "#344054", "#98a2b3", "#eaecf0"


def draw_figure(functions: Sequence[Function], span: Span) -> Any:
    """A `matplotlib.figure.Figure`. It is made without pyplot, so it needs no display."""
    import_extra("matplotlib", "plot")
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    traced = [curves(function, span) for function in functions]
    labels = [_shortened(function.label) for function in functions]
    for axes, title, shown in zip(figure.subplots(1, 2), ("f(x)", "df/dx"), zip(*traced)):
        _frame(axes, title)
        for index, curve in enumerate(shown):
            _draw(axes, curve, labels[index], index)
        axes.set(xlim=span, ylim=value_span(shown))
    handles = [line for line in figure.axes[0].lines if not line.get_label().startswith("_")]
    columns = min(4, 115 // (8 + max(map(len, labels))))
    legend = figure.legend(handles=handles, loc="outside lower center", ncols=columns, frameon=False, labelcolor=_INK)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _shortened(label: str) -> str:
    """In the middle, since the arguments' values come last."""
    return label if len(label) <= 2 * _LABEL_ENDS else f"{label[:_LABEL_ENDS]} ... {label[-_LABEL_ENDS:]}"


def _frame(axes: Any, title: str) -> None:
    axes.set_title(title, loc="left", color=_INK, fontweight="bold")
    axes.grid(color=_GRID)
    axes.set_axisbelow(True)
    axes.axhline(0, color=_AXIS, linewidth=0.8, zorder=1)
    axes.axvline(0, color=_AXIS, linewidth=0.8, zorder=1)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelcolor=_INK, labelsize=9)


def _draw(axes: Any, curve: Curve, label: str, index: int) -> None:
    turn, place = divmod(index, len(_COLOURS))
    colour = _COLOURS[place]
    axes.plot(curve.x, curve.y, color=colour, linestyle=_DASHES[turn % len(_DASHES)], linewidth=2, label=label)
    for x, y, is_closed in curve.dots():
        axes.plot(x, y, "o", color=colour, markerfacecolor=colour if is_closed else "white", markersize=5.5, zorder=3)
