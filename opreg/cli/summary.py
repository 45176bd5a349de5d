"""`opreg summary`."""

from __future__ import annotations

import json
from typing import Any

import click

from opreg.cli.options import declared_shapes, feed_option, init_option, load_nets, shape_option
from opreg.cli.table import print_table
from opreg.netview.shapes import NetShapes, infer_net, shape_text

_COUNTS = ("parameters", "flops", "bytes_read", "bytes_written")


def _entries(net: NetShapes) -> list[dict[str, Any]]:
    return [
        {
            "index": index,
            "type": op.signature.schema.name,
            "inputs": op.inputs,
            "outputs": [
                {"name": name, "shape": spec and spec.shape, "dtype": spec and spec.dtype}
                for name, spec in zip(op.outputs, inferred.outputs)
            ],
            "parameters": parameters,
            **inferred.cost._asdict(),
        }
        for index, (op, inferred, parameters) in enumerate(zip(net.ops, net.inferred, net.parameters))
    ]


@click.command("summary")
@click.argument("net")
@init_option
@shape_option
@feed_option
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object.")
def command(
    net: str, init: str | None, shapes: dict[str, tuple[int, ...]], feeds: dict[str, Any], as_json: bool
) -> None:
    """Show each operator's shape, parameters, flops and bytes, without running anything.

    The weights' shapes come from --init, --feed or --shape. Bytes are counted before fusion.

    \b
    Example:
      opreg summary predict_net.pb --init init_net.pb --shape data=1,3,224,224
      opreg summary predict_net.pbtxt --shape weight_shapes.json --shape data=1,3,224,224
    """
    init_net, definition = load_nets(net, init, shapes, feeds)
    shapes = declared_shapes(definition) | shapes
    found = infer_net(definition, init_net, shapes, feeds)
    entries = _entries(found)
    total = {key: sum(entry[key] for entry in entries) for key in _COUNTS}
    if as_json:
        click.echo(json.dumps({"name": definition.name, "operators": entries, "total": total}, indent=2))
        return
    rows = [["#", "Operator", "Output", "Shape", *(key.replace("_", " ").capitalize() for key in _COUNTS)]]
    for entry, op, inferred in zip(entries, found.ops, found.inferred):
        outputs = [[name, shape_text(spec)] for name, spec in zip(op.outputs, inferred.outputs)] or [["", ""]]
        rows.append([str(entry["index"]), entry["type"], *outputs[0], *(f"{entry[key]:,}" for key in _COUNTS)])
        rows += [["", "", *output, *[""] * len(_COUNTS)] for output in outputs[1:]]
    rows.append(["", "Total", "", "", *(f"{total[key]:,}" for key in _COUNTS)])
    print_table(rows, right=(0, *range(4, 4 + len(_COUNTS))))
