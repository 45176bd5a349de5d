"""`opreg draw`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from opreg.base.files import atomic_write
from opreg.cli.options import declared_shapes, ending_in, feed_option, init_option, is_onnx, load_nets, shape_option
from opreg.errors import OpregError
from opreg.netview.graph import DIRECTIONS, net_graph, render
from opreg.netview.shapes import MissingShapesError, infer_net

_check_suffix = ending_in(".svg", ".png", ".pdf", ".dot", ".gv")
_SECONDS_FOR_GRAPHVIZ = 120


@click.command("draw")
@click.argument("net")
@click.option(
    "-o",
    "--out",
    metavar="FILE",
    callback=_check_suffix,
    help="A .svg, .png, .pdf or .dot file. By default, DOT is printed.",
)
@init_option
@shape_option
@feed_option
@click.option("--minimal", is_flag=True, help="Draw operators alone, without their blobs.")
@click.option("--rankdir", type=click.Choice(DIRECTIONS), default="TB", show_default=True, help="The direction.")
def command(
    net: str,
    out: str | None,
    init: str | None,
    shapes: dict[str, tuple[int, ...]],
    feeds: dict[str, Any],
    minimal: bool,
    rankdir: str,
) -> None:
    """Draw a net, with gradient operators in orange and fused groups in green boxes.

    Given the shapes of its inputs, it shows every blob's shape and the planner's own groups. Without them, dashed
    boxes show the pointwise operators that can fuse. All formats but .dot need Graphviz.

    \b
    Example:
      opreg draw net.pbtxt -o net.svg
      opreg draw predict_net.pb --init init_net.pb --shape data=1,3,224,224 --minimal -o net.dot
    """
    suffix = ".dot" if out is None else Path(out).suffix.lower()
    try:
        init_net, definition = load_nets(net, init, shapes, feeds)
    except OpregError as error:
        if not is_onnx(net) or shapes or feeds:
            raise
        from opreg.onnx.importer.definitions import outline

        init_net, definition = None, outline(net)
        click.echo(f"Drawing the model's own nodes, without shapes: {error}", err=True)
    shapes = declared_shapes(definition) | shapes
    try:
        inferred = infer_net(definition, init_net, shapes, feeds) if init_net or shapes or feeds else None
    except MissingShapesError as error:
        click.echo(f"Drawing without shapes: {error}", err=True)
        inferred = None
    graph = net_graph(definition.op, definition.name, rankdir, inferred, with_blobs=not minimal)
    is_text = suffix in (".dot", ".gv")
    data = graph.to_string().encode() if is_text else render(graph, suffix[1:], _SECONDS_FOR_GRAPHVIZ)
    if out is None:
        click.echo(data, nl=False)
        return
    with atomic_write(out) as file:
        file.write(data)
    click.echo(f"wrote {out}")
