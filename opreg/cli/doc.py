"""`opreg doc`."""

from __future__ import annotations

import json

import click

from opreg.catalogue.catalogue import full_entry
from opreg.inspection.help import help_text
from opreg.registry import registry


@click.command("doc")
@click.argument("operator")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object.")
def command(operator: str, as_json: bool) -> None:
    """Show an operator's formula, arguments, gradient and example.

    \b
    Example:
      opreg doc LeakyRelu
      opreg doc Conv --json
    """
    schema = registry.schema(operator)
    click.echo(json.dumps(full_entry(schema), indent=2) if as_json else help_text(schema))
