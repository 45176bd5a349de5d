"""Small pieces of HTML. Arguments named `text` are escaped; those named `html` or `cells` are markup already."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files

from opreg.schema.text import printable


def asset(name: str) -> str:
    return (files("opreg.catalogue") / "assets" / name).read_text("utf-8")


def plain(text: str) -> str:
    return escape(printable(text))


def prose(text: str) -> str:
    """Backquotes mark code, as they do in schemas."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", plain(" ".join(text.split())))


def code(text: str) -> str:
    return f"<code>{plain(text)}</code>"


def paragraph(text: str) -> str:
    return f"<p>{prose(text)}</p>" if text.strip() else ""


def block(lines: Iterable[str]) -> str:
    html = "\n".join(map(plain, lines))
    return f"<pre>{html}</pre>" if html else ""


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Cells carry their heading, for narrow screens, which show no head."""
    marked = (
        "".join(f'<td data-label="{label}">{cell}</td>' for label, cell in zip(headings, cells)) for cells in rows
    )
    body = "".join(f"<tr>{cells}</tr>\n" for cells in marked)
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    return (
        f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>' if body else ""
    )


def facts(html: Mapping[str, str], kind: str = "") -> str:
    items = "".join(f"<div><dt>{plain(name)}</dt><dd>{fact}</dd></div>" for name, fact in html.items() if fact)
    return f'<dl class="{kind}">{items}</dl>' if items else ""


def fold(title: str, html: str, is_open: bool = False) -> str:
    return f"<details{' open' * is_open}><summary>{title}</summary>{html}</details>" if html else ""


def section(title: str, *html: str) -> str:
    return f"<section><h2>{title}</h2>\n{''.join(html)}</section>\n" if any(html) else ""
