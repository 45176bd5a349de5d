"""`opreg analyse`."""

from __future__ import annotations

import json
from typing import Any

import click

from opreg.analysis.report import report_rows
from opreg.catalogue.catalogue import json_safe
from opreg.cli.functions import activations
from opreg.cli.options import argument_option
from opreg.cli.table import print_table
from opreg.schema.text import printable

_LONGEST_HEADING = 28


@click.command("analyse")
@click.argument("operators", nargs=-1, required=True, metavar="F...")
@argument_option
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object, or for several functions a list.")
def command(operators: tuple[str, ...], args: dict[str, Any], as_json: bool) -> None:
    """Measure operators or formulas of X: gain, extremes, Lipschitz constant, kinks, limits, errors and speed.

    \b
    Example:
      opreg analyse Relu Gelu "X * tanh(exp(X))"
      opreg analyse "X + sin(a * X)**2 / a" --arg a=0.5 --json
    """
    functions = activations(operators, args)
    reports = [{"name": f.label, **f.report()} for f in functions]
    if as_json:
        click.echo(json.dumps(json_safe(reports if len(reports) > 1 else reports[0]), indent=2))
        return
    names = [f.label if len(f.label) <= _LONGEST_HEADING else f"f{index}" for index, f in enumerate(functions, 1)]
    for name, f in zip(names, functions):
        click.echo(printable(f"{name}: {f}") if f.operator or name != f.label else printable(name))
        click.echo(f"  derivative: {f.derivative()}")
    columns = list(map(report_rows, reports))
    click.echo()
    print_table([["", *names], *([label, *(column[label] for column in columns)] for label in columns[0])])
    for name, report in zip(names, reports):
        for miss in report["misses"]:
            click.echo(printable(f"{name} is off in {miss}"))
