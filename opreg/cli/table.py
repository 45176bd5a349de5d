"""Tables, by rich. Nothing wraps, so that each row is one line to `grep`."""

from __future__ import annotations

import sys
from collections.abc import Container, Sequence

import click
from rich.console import Console
from rich.table import Column, Table

from opreg.schema.text import printable


def print_table(rows: Sequence[Sequence[str]], right: Container[int] = (), width: int | None = None) -> None:
    """The first row is the heading. `right` numbers the right-aligned columns. Rows are cut at `width`."""
    columns = [Column(justify="right" if i in right else "left", no_wrap=True) for i in range(len(rows[0]))]
    table = Table(*columns, box=None, pad_edge=False, show_header=False)
    table.add_row(*("\n".join(map(printable, cells)) for cells in zip(*rows)))  # One tall row is laid out faster.
    console = Console(width=sys.maxsize, markup=False, emoji=False)
    lines = ["".join(part.text for part in line).rstrip() for line in console.render_lines(table, pad=False)]
    lines = [line if width is None or len(line) <= width else line[: width - 3] + "..." for line in lines]
    click.echo("\n".join([click.style(lines[0], bold=True), *lines[1:]]))
