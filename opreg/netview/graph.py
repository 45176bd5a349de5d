"""A net as a pydot graph."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import pydot

from opreg.errors import OpregError
from opreg.netview.groups import fused_groups, likely_groups
from opreg.netview.shapes import NetShapes, shape_text
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.proto.versions import Version, Versions
from opreg.registry.definitions import known_entry
from opreg.schema.text import printable

DIRECTIONS = ("LR", "TB", "RL", "BT")
_LONGEST_LINE = 60
_FONT = '"Helvetica,Arial,sans-serif"'

# Each kind's outline and fill.
_FORWARD, _GRADIENT, _GROUP = ("#3459c7", "#e4ebfc"), ("#c2560c", "#fdebdc"), ("#17835a", "#f0faf5")
_MUTED = "#667085"


def _quoted(*lines: str) -> str:
    """A DOT string in which nothing has a meaning: Graphviz acts on backslashes and on entities."""
    cut = [printable(line) for line in lines if line]
    cut = [line if len(line) <= _LONGEST_LINE else f"{line[:20]}...{line[23 - _LONGEST_LINE :]}" for line in cut]
    return '"' + "\\n".join(line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in cut) + '"'


def _identifier(text: str) -> str:
    return re.sub(r"[^\w/.]", "_", printable(text))[:40]


def is_gradient(op: OperatorDef) -> bool:
    return op.is_gradient_op or bool((entry := known_entry(op)) and entry.schema.gradient_of)


def _blobs(versions: Versions, shapes: NetShapes | None) -> dict[Version, tuple[str, list[int]]]:
    """Each version of a blob, in the order in which they appear, with its shape and its readers."""
    blobs: dict[Version, tuple[str, list[int]]] = {}
    for index, (reads, writes) in enumerate(zip(versions.reads, versions.writes)):
        specs = [*shapes.inferred[index].inputs, *shapes.inferred[index].outputs] if shapes else []
        for version, spec in zip_longest(reads + writes, specs):
            blobs.setdefault(version, (shape_text(spec) if spec else "", []))
        for version in set(reads):
            blobs[version][1].append(index)
    return blobs


def _dependencies(versions: Versions, direct_only: bool) -> list[tuple[int, int]]:
    """Pairs of a writer and a reader. `direct_only` leaves out those that a longer path implies."""
    pairs, ancestors = [], [0] * len(versions.reads)  # as bit sets
    for reader, reads in enumerate(versions.reads):
        for writer in sorted({each for each in map(versions.writer, reads) if each is not None}, reverse=True):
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
    graph, versions = _empty_graph(name, direction), Versions((op.input, op.output) for op in ops)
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
        for writer, reader in _dependencies(versions, direct_only):
            connect(names[writer], names[reader], reader)
        return graph
    for number, (version, (shape, readers)) in enumerate(_blobs(versions, shapes).items()):
        source = versions.writer(version)
        home, key = homes.get(source, graph), f"blob{number}"
        is_inside = any(homes.get(reader) is home for reader in readers)
        looks = {"penwidth": 0, "fontsize": 10, "fontcolor": '"#344054"', "margin": '"0.04,0.03"'}
        (home if is_inside else graph).add_node(pydot.Node(key, label=_quoted(version[0], shape), **looks))
        if source is not None:
            connect(names[source], key, source)
        for reader in readers:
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
