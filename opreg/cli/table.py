"""Columns of plain text. Nothing wraps, so that each row is one line to `grep`."""

from __future__ import annotations

from collections.abc import Container, Sequence

import click

from opreg.schema.text import printable

_WIDEST_PADDED = 44  # A longer cell pushes its own row along, not the whole column.


def print_table(rows: Sequence[Sequence[str]], right: Container[int] = (), width: int | None = None) -> None:
    """The first row is the heading. `right` numbers the right-aligned columns. Rows are cut at `width`."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(len(cell) for cell in column if len(cell) <= _WIDEST_PADDED) for column in zip(*cells)]
    lines = []
    for row in cells:
        padded = [cell.rjust(widths[i]) if i in right else cell.ljust(widths[i]) for i, cell in enumerate(row)]
        line = "  ".join(padded).rstrip()
        lines.append(line if width is None or len(line) <= width else line[: width - 3] + "...")
    click.echo("\n".join([click.style(lines[0], bold=True), *lines[1:]]))
