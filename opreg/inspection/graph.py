"""A net as a pydot graph."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pydot

from opreg.errors import OpregError
from opreg.inspection.groups import fused_groups, likely_groups
from opreg.inspection.shapes import NetShapes, shape_text
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry.definitions import known_entry
from opreg.schema.text import printable

DIRECTIONS = ("LR", "TB", "RL", "BT")
_LONGEST_LINE = 60
_FONT = '"Helvetica,Arial,sans-serif"'

# Each kind's outline and fill.
_FORWARD, _GRADIENT, _GROUP = ("#3459c7", "#e4ebfc"), ("#c2560c", "#fdebdc"), ("#17835a", "#f0faf5")
_MUTED = "#667085"


@dataclass
class _Blob:
    """One version of a blob. Inputs of the net have no writer."""

    name: str
    shape: str
    writer: int | None
    readers: list[int] = field(default_factory=list)


def _quoted(*lines: str) -> str:
    """A DOT string in which nothing has a meaning: Graphviz acts on backslashes and on entities."""
    cut = [printable(line) for line in lines if line]
    cut = [line if len(line) <= _LONGEST_LINE else f"{line[:20]}...{line[23 - _LONGEST_LINE :]}" for line in cut]
    return '"' + "\\n".join(line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in cut) + '"'


def _identifier(text: str) -> str:
    return re.sub(r"[^\w/.]", "_", printable(text))[:40]


def is_gradient(op: OperatorDef) -> bool:
    return op.is_gradient_op or bool((entry := known_entry(op)) and entry.schema.gradient_of)


def _versions(ops: Sequence[OperatorDef], shapes: NetShapes | None) -> list[_Blob]:
    blobs: list[_Blob] = []
    current: dict[str, _Blob] = {}

    def add(name: str, spec: Any, writer: int | None) -> None:
        current[name] = _Blob(name, shape_text(spec) if spec else "", writer)
        blobs.append(current[name])

    for index, op in enumerate(ops):
        for position, name in enumerate(op.input):
            if name not in current:
                add(name, shapes and shapes.inferred[index].inputs[position], None)
            if index not in current[name].readers[-1:]:
                current[name].readers.append(index)
        for position, name in enumerate(op.output):
            add(name, shapes and shapes.inferred[index].outputs[position], index)
    return blobs


def _dependencies(blobs: Sequence[_Blob], count: int, direct_only: bool) -> list[tuple[int, int]]:
    """Pairs of a writer and a reader. `direct_only` leaves out those that a longer path implies."""
    parents: list[set[int]] = [set() for _ in range(count)]
    for blob in blobs:
        for reader in blob.readers:
            parents[reader].update(() if blob.writer is None else [blob.writer])
    pairs, ancestors = [], [0] * count  # as bit sets
    for reader in range(count):
        for writer in sorted(parents[reader], reverse=True):
            if not ancestors[reader] >> writer & 1:
                pairs.append((writer, reader))
            if direct_only:
                ancestors[reader] |= ancestors[writer] | 1 << writer
    return pairs


def _colours(kind: tuple[str, str]) -> dict[str, Any]:
    return {"color": f'"{kind[0]}"', "fillcolor": f'"{kind[1]}"'}


def _empty_graph(name: str, direction: str) -> pydot.Dot:
    if direction not in DIRECTIONS:
        raise OpregError(f"rankdir must be one of {', '.join(DIRECTIONS)}, found {direction!r}")
    layout: dict[str, Any] = {"rankdir": direction, "ranksep": 0.25, "nodesep": 0.2, "pad": 0.15, "fontname": _FONT}
    layout["newrank"] = "true"  # The older ranking treats a cluster as one node, and then draws edges backwards.
    graph = pydot.Dot(f'"{_identifier(name) or "net"}"', **layout)
    graph.set_node_defaults(shape="box", fontname=_FONT, fontsize=11, width=0, height=0, margin='"0.13,0.07"')
    graph.set_edge_defaults(color=f'"{_MUTED}"', arrowsize=0.6)
    return graph


def net_graph(
    ops: Sequence[OperatorDef],
    name: str,
    direction: str,
    shapes: NetShapes | None = None,
    *,
    with_blobs: bool = True,
    direct_only: bool = False,
) -> pydot.Dot:
    """Without `shapes`, groups are dashed and say "fusable", since only shapes settle what is fused."""
    graph, blobs = _empty_graph(name, direction), _versions(ops, shapes)
    homes: dict[int | None, pydot.Graph] = {}
    for number, group in enumerate(fused_groups(shapes) if shapes else likely_groups(ops)):
        label, style = ("fused", '"rounded,filled"') if shapes else ("fusable", '"rounded,filled,dashed"')
        looks = {"fontsize": 10, "fontcolor": f'"{_GROUP[0]}"', "labeljust": "l", **_colours(_GROUP)}
        cluster = pydot.Subgraph(f"cluster_fused_{number}", label=label, style=style, **looks)
        graph.add_subgraph(cluster)
        homes |= dict.fromkeys(group, cluster)

    names = [f'"{_identifier(op.type)} (op#{index})"' for index, op in enumerate(ops)]
    backward = [is_gradient(op) for op in ops]
    for index, op in enumerate(ops):
        title = f"{op.name}/{op.type}" if op.name else op.type
        shown = shapes and not with_blobs and shapes.inferred[index].outputs
        label = _quoted(f"{title} (op#{index})", shape_text(shown[0]) if shown else "")
        looks = _colours(_GRADIENT if backward[index] else _FORWARD)
        node = pydot.Node(names[index], label=label, style='"rounded,filled"', **looks)
        node.set("class", "gradient" if backward[index] else "forward")
        homes.get(index, graph).add_node(node)

    def connect(source: str, target: str, index: int) -> None:
        looks: dict[str, Any] = {"color": f'"{_GRADIENT[0]}"'} if backward[index] else {}
        graph.add_edge(pydot.Edge(source, target, **looks))

    if not with_blobs:
        for writer, reader in _dependencies(blobs, len(ops), direct_only):
            connect(names[writer], names[reader], reader)
        return graph
    for number, blob in enumerate(blobs):
        home, key = homes.get(blob.writer, graph), f"blob{number}"
        is_inside = any(homes.get(reader) is home for reader in blob.readers)
        looks = {"penwidth": 0, "fontsize": 10, "fontcolor": '"#344054"', "margin": '"0.04,0.03"'}
        (home if is_inside else graph).add_node(pydot.Node(key, label=_quoted(blob.name, blob.shape), **looks))
        if blob.writer is not None:
            connect(names[blob.writer], key, blob.writer)
        for reader in blob.readers:
            connect(key, names[reader], reader)
    return graph


def render(graph: pydot.Dot, file_format: str, seconds: float) -> bytes:
    """Through Graphviz. pydot's own `create` has no time limit, and a large net can keep `dot` busy for hours."""
    program = shutil.which("dot")
    if program is None:
        raise OpregError(
            f"writing {file_format.upper()} needs Graphviz's program `dot`, which is not on PATH. Install it "
            "(apt install graphviz, brew install graphviz), or write a .dot file, which needs no program"
        )
    try:
        text = graph.to_string().encode()
        done = subprocess.run([program, f"-T{file_format}"], input=text, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise OpregError(f"Graphviz did not finish in {seconds:g} s; draw with --minimal, or write .dot") from None
    except OSError as error:
        raise OpregError(f"cannot run {program}: {error.strerror}") from None
    if done.returncode:
        raise OpregError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()[:300]}")
    return done.stdout
