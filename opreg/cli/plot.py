"""`opreg plot`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from opreg.base.files import atomic_write
from opreg.catalogue.curves import Span, fitting_span
from opreg.catalogue.figure import draw_figure
from opreg.cli.functions import candidates
from opreg.cli.options import ending_in, sweep_option

_check_suffix = ending_in(".png", ".svg", ".pdf")
_FARTHEST, _NARROWEST = 1e30, 1e-6


def _read_span(context: click.Context, option: click.Parameter, text: str | None) -> Span | None:
    if text is None:
        return None
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise click.BadParameter(f"expected two numbers, as in -6,6; found {text!r}") from None
    if not -_FARTHEST <= low < high <= _FARTHEST or high - low < _NARROWEST * max(abs(low), abs(high), 1e-24):
        raise click.BadParameter(f"LOW must be clearly below HIGH, and both within {_FARTHEST:g} of 0; found {text!r}")
    return low, high


@click.command("plot")
@click.argument("operators", nargs=-1, required=True)
@click.option("-o", "--out", required=True, metavar="FILE", callback=_check_suffix, help="A .png, .svg or .pdf file.")
@click.option(
    "--range",
    "span",
    metavar="LOW,HIGH",
    callback=_read_span,
    help="The x axis. By default it fits the kinks and bends.",
)
@click.option("--dpi", type=click.IntRange(30, 600), default=150, show_default=True, help="The resolution of a PNG.")
@sweep_option
def command(operators: tuple[str, ...], out: str, span: Span | None, dpi: int, sweeps: dict[str, list[Any]]) -> None:
    """Draw operators or formulas of X, and their derivatives. At a jump, a closed dot marks the value taken.

    \b
    Example:
      opreg plot Gelu "X * tanh(exp(X))" "LeakyRelu(alpha=0.2)" -o out.png
      opreg plot "X + sin(a * X)**2 / a" --arg a=0.5,1,2 -o snakes.png
    """
    functions = [each.function for each in candidates(operators, sweeps)]
    figure = draw_figure(functions, span or fitting_span(functions))
    with atomic_write(out) as file:
        figure.savefig(file, format=Path(out).suffix.lower()[1:], dpi=dpi)
    click.echo(f"wrote {out}")
