"""The catalogue as a static site: an index with search, and a page for each operator. It fetches nothing."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from opreg.base.files import atomic_write, read_bytes
from opreg.catalogue import svg_plot
from opreg.catalogue.article import article
from opreg.catalogue.catalogue import by_family, family_title, searched_text
from opreg.catalogue.markup import asset, plain, prose
from opreg.catalogue.mathematics import Plotted, typical_plot
from opreg.errors import OpregError
from opreg.registry import registry
from opreg.schema.model import OpSchema
from opreg.schema.text import first_sentence

_MARK = '<meta name="generator" content="opreg">'
_ASSETS = ("article.css", "site.css", "search.js")

Families = Mapping[str, Sequence[OpSchema]]


def write_site(folder: Path, version: str) -> int:
    """Gives the number of operators. Files of other names in `folder` are left alone."""
    index = folder / "index.html"
    if index.is_file() and _MARK.encode() not in read_bytes(index):
        raise OpregError(f"{index} was not written by opreg; move it, or choose another folder")
    for each in (folder / "operators", folder / "opreg-assets"):
        try:
            each.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OpregError(f"cannot make the folder {each}: {error.strerror}") from None
    schemas = registry.schemas()
    for name, content in _files(schemas, version).items():
        with atomic_write(folder / name, durable=False) as file:
            file.write(content.encode())
    return len(schemas)


def _files(schemas: Sequence[OpSchema], version: str) -> dict[str, str]:
    families = by_family(schemas)
    drawings = {schema.name: typical_plot(schema) for schema in schemas}
    files = {f"opreg-assets/{name}": asset(name) for name in _ASSETS}
    aliases = {schema.name: {} if schema.gradient_of else dict(schema.aliases) for schema in schemas}
    files["opreg-assets/operators.js"] = f"const operators = {json.dumps(aliases, indent=0)};\n"
    for schema in schemas:
        columns = f"<main>{article(schema, drawings[schema.name])}</main>{_navigation(families, schema)}"
        body = f'<div class="columns">{columns}</div>'
        files[f"operators/{schema.name}.html"] = _page(schema.name, body, "../", version)
    files["index.html"] = _page("Operators", _index(families, drawings), "", version)
    return files


def _page(title: str, body: str, root: str, version: str) -> str:
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
{_MARK}
<title>{plain(title)} &middot; opreg</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="{root}opreg-assets/article.css">
<link rel="stylesheet" href="{root}opreg-assets/site.css">
<script defer src="{root}opreg-assets/operators.js"></script>
<script defer src="{root}opreg-assets/search.js"></script>
</head>
<body>
<header><a class="brand" href="{root}index.html">opreg <small>{version}</small></a>
<form action="{root}index.html" role="search">
<input id="search" name="q" type="search" placeholder="Search operators" aria-label="Search operators"
 autocomplete="off" spellcheck="false"></form></header>
{body}
</body>
</html>
"""


def _navigation(families: Families, current: OpSchema) -> str:
    """The page's own family is spelt out; the others lead to the index."""
    parts = []
    for family, members in families.items():
        parts.append(f'<a class="family" href="../index.html#{family}">{family_title(family)}</a>')
        for schema in members if family == current.family else ():
            if schema.gradient_of and schema is not current:
                continue
            mark = ' aria-current="page"' if schema is current else ""
            parts.append(f'<a href="{schema.name}.html"{mark}>{plain(schema.name)}</a>')
    return '<nav aria-label="Operators">' + "\n".join(parts) + "</nav>"


def _card(schema: OpSchema, drawing: Plotted | str) -> str:
    picture = svg_plot.thumbnail(drawing.curves, drawing.span) if isinstance(drawing, Plotted) else ""
    badge = ' <span class="badge">yours</span>' if registry.is_users(schema.name) else ""
    summary = "" if schema.gradient_of else f"<p>{prose(first_sentence(schema))}</p>"
    return (
        f'<a class="card" href="operators/{schema.name}.html" data-name="{plain(schema.name)}" '
        f'data-text="{plain(searched_text(schema))}">{picture}<h3>{plain(schema.name)}{badge}</h3>{summary}</a>\n'
    )


def _index(families: Families, drawings: Mapping[str, Plotted | str]) -> str:
    sections = []
    for family, members in families.items():
        # Cards of one height go together: those with a plot, those without, and the gradient operators.
        kinds = {"plotted": "", "plain": "", "gradients": ""}
        for schema in members:
            drawing = drawings[schema.name]
            kind = "gradients" if schema.gradient_of else "plotted" if isinstance(drawing, Plotted) else "plain"
            kinds[kind] += _card(schema, drawing)
        grids = "".join(f'<div class="cards {kind}">\n{cards}</div>' for kind, cards in kinds.items() if cards)
        sections.append(f'<section id="{family}"><h2>{family_title(family)}</h2>{grids}</section>\n')
    shortcuts = "".join(f'<a href="#{family}">{family_title(family)}</a>' for family in families)
    return (
        f'<main class="opreg index"><h1>Operators</h1><p id="count" role="status">{len(drawings)} operators</p>'
        '<div id="advice"></div><section id="best" hidden><h2>Exact matches</h2><div class="cards"></div></section>'
        f'<div class="shortcuts">{shortcuts}</div>\n{"".join(sections)}</main>'
    )
