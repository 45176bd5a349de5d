"""`opreg docs`."""

from __future__ import annotations

from pathlib import Path

import click

import opreg
from opreg.catalogue.site import write_site


@click.command("docs")
@click.option("-o", "--out", required=True, metavar="FOLDER", help="Where to write the site.")
def command(out: str) -> None:
    """Write the operator catalogue as a static site that works offline.

    \b
    Example:
      opreg docs -o site/
      opreg docs --schemas my_ops.yaml -o site/
    """
    count = write_site(Path(out), opreg.__version__)
    click.echo(f"wrote {count} operators; open {Path(out) / 'index.html'}")
