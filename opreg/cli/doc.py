"""`opreg doc`."""

from __future__ import annotations

import json

import click

from opreg.catalogue.catalogue import full_entry
from opreg.helptext.names import exact_schema, operators_called, remarks
from opreg.helptext.text import help_text
from opreg.registry import registry
from opreg.schema.text import printable


@click.command("doc")
@click.argument("operator")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object.")
def command(operator: str, as_json: bool) -> None:
    """Show an operator's formula, arguments, gradient and example. Other frameworks' names work too.

    \b
    Example:
      opreg doc LeakyRelu
      opreg doc nn.Conv2d --json
    """
    if not (schema := registry.find(operator)):
        called = operators_called(operator)
        schema = called[0].schema if called else exact_schema(operator)
        for remark in remarks(called):
            click.echo(printable(remark), err=True)
    click.echo(json.dumps(full_entry(schema), indent=2) if as_json else help_text(registry.entry(schema.name)))
