"""How schemas, nets and activations show in a notebook."""

from __future__ import annotations

import base64
from collections.abc import Sequence

from opreg.analysis import Activation
from opreg.analysis.idioms import lines_text, plain_lines
from opreg.catalogue.article import article
from opreg.catalogue.equations import typeset, with_phi
from opreg.catalogue.markup import asset, code, plain, section, table
from opreg.catalogue.mathematics import plotted, typical_plot, with_plot
from opreg.errors import OpregError
from opreg.netview.graph import is_gradient, net_graph, render
from opreg.proto.arguments import arguments_of
from opreg.proto.caffe2_pb2 import NetDef, OperatorDef
from opreg.schema.model import OpSchema
from opreg.schema.text import value_text

_MOST_DRAWN, _MOST_LISTED, _MOST_NAMES, _LONGEST_VALUE = 40, 300, 12, 40
_SECONDS_FOR_GRAPHVIZ = 5


def to_html(subject: OpSchema | NetDef | Activation) -> str:
    if isinstance(subject, Activation):
        formula = section("Formula", with_phi(typeset(lines_text(plain_lines(str(subject), ["f"], {})))))
        body = f'<article class="opreg">{with_plot(formula, plotted(subject))}</article>'
    else:
        body = article(subject, typical_plot(subject)) if isinstance(subject, OpSchema) else _net(subject)
    return f"<style>{asset('article.css')}</style>{body}"


def _net(net: NetDef) -> str:
    rows = [_row(index, op) for index, op in enumerate(net.op[:_MOST_LISTED])]
    rest = f"<p>and {len(net.op) - _MOST_LISTED:,} more</p>" if len(net.op) > _MOST_LISTED else ""
    title = f"<p><b>{plain(net.name)}</b>: {len(net.op):,} operator{'' if len(net.op) == 1 else 's'}</p>"
    listing = table(["#", "Operator", "Inputs", "Outputs", "Arguments"], rows)
    return f'<article class="opreg">{title}{_picture(net)}{listing}{rest}</article>'


def _picture(net: NetDef) -> str:
    """Empty without Graphviz, and for a net too large to take in."""
    if not 0 < len(net.op) <= _MOST_DRAWN:
        return ""
    try:
        graph = net_graph(net.op, net.name, "LR", with_blobs=False)
        data = base64.b64encode(render(graph, "svg", _SECONDS_FOR_GRAPHVIZ)).decode()
    except OpregError:
        return ""
    return f'<img alt="The net as a graph" src="data:image/svg+xml;base64,{data}">'


def _names(names: Sequence[str]) -> str:
    return " ".join(map(code, names[:_MOST_NAMES])) + (" ..." if len(names) > _MOST_NAMES else "")


def _row(index: int, op: OperatorDef) -> list[str]:
    try:
        args = ", ".join(f"{name}={_short(value)}" for name, value in arguments_of(op).items())
    except OpregError as error:
        args = str(error)
    kind = f'<span class="backward">{plain(op.type)}</span>' if is_gradient(op) else plain(op.type)
    return [str(index), kind, _names(op.input), _names(op.output), plain(args)]


def _short(value: object) -> str:
    """An argument may hold a layer's weights, or a whole net."""
    if hasattr(value, "SerializeToString"):
        return type(value).__name__
    text = value_text(value[:_LONGEST_VALUE] if hasattr(value, "__getitem__") else value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."
