"""`opreg analyse`."""

from __future__ import annotations

import json
from typing import Any

import click

from opreg.analysis.report import report_rows
from opreg.catalogue.catalogue import json_safe
from opreg.cli.functions import candidates, headings
from opreg.cli.options import sweep_option
from opreg.cli.table import print_table
from opreg.schema.text import printable


@click.command("analyse")
@click.argument("operators", nargs=-1, required=True, metavar="F...")
@sweep_option
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object, or for several functions a list.")
def command(operators: tuple[str, ...], sweeps: dict[str, list[Any]], as_json: bool) -> None:
    """Measure operators or formulas of X: gain, extremes, Lipschitz constant, kinks, limits, errors and speed.

    \b
    Example:
      opreg analyse Relu Gelu "X * tanh(exp(X))"
      opreg analyse "X + sin(a * X)**2 / a" --arg a=0.5,1,2 --json
    """
    compared = candidates(operators, sweeps)
    functions, names = [each.function for each in compared], headings(compared)
    reports = [{"name": each.function.label, "args": each.args, **each.function.report()} for each in compared]
    if as_json:
        click.echo(json.dumps(json_safe(reports if len(reports) > 1 else reports[0]), indent=2))
        return
    for name, f in zip(names, functions):
        click.echo(printable(f"{name}: {f}") if f.operator or name != f.label else printable(name))
        click.echo(f"  derivative: {f.derivative()}")
    columns = list(map(report_rows, reports))
    click.echo()
    print_table([["", *names], *([label, *(column[label] for column in columns)] for label in columns[0])])
    for name, report in zip(names, reports):
        for miss in report["misses"]:
            click.echo(printable(f"{name} is off in {miss}"))
