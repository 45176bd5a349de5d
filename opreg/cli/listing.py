"""`opreg list`."""

from __future__ import annotations

import json
import shutil
import sys

import click

from opreg.catalogue.catalogue import brief_entry, gradient_support, select
from opreg.cli.table import print_table
from opreg.errors import OpregError
from opreg.helptext.names import near_names, operators_called, remarks
from opreg.registry import registry
from opreg.schema.loader import FAMILIES
from opreg.schema.text import dtypes_text, first_sentence, printable

_NARROWEST = 100  # Only the summary may be cut.


@click.command("list")
@click.argument("words", nargs=-1)
@click.option(
    "--family",
    "families",
    multiple=True,
    type=click.Choice(FAMILIES, case_sensitive=False),
    help="Only this family. May be repeated.",
)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def command(words: tuple[str, ...], families: tuple[str, ...], as_json: bool) -> None:
    """List the operators, or those that mention all the WORDS.

    \b
    Example:
      opreg list --family activation
      opreg list relu --json
    """
    schemas = select(words, families)
    if as_json:
        click.echo(json.dumps([brief_entry(schema) for schema in schemas], indent=2))
        return
    if not schemas:
        text, among = " ".join(words), f" of the family {' or '.join(families)}" if families else ""
        raise OpregError(f"no operator{among} mentions {text!r}.{near_names(text)}")
    rows = [("Operator", "Family", "Devices", "Types", "In place", "Gradient", "Summary")]
    for schema in schemas:
        devices, inplace = ", ".join(registry.entry(schema.name).devices) or "none", "yes" if schema.inplace else "no"
        facts = devices, dtypes_text(schema.dtypes), inplace, gradient_support(schema)
        rows.append((schema.name, schema.family, *facts, first_sentence(schema)))
    print_table(rows, width=max(shutil.get_terminal_size().columns, _NARROWEST) if sys.stdout.isatty() else None)
    for remark in remarks([each for each in operators_called(" ".join(words)) if each.schema in schemas]):
        click.echo(printable(remark), err=True)
