"""Caffe2's `net_drawer`: a net as a `pydot.Dot`. Gradient operators are orange, and fusable groups are boxed.

`graph.to_string()` gives DOT text. `graph.create_png()` and its kin need Graphviz.
"""

from __future__ import annotations

from collections.abc import Iterable

import pydot

from opreg.errors import OpregError
from opreg.nets.net import NetLike, definition_of
from opreg.netview.graph import net_graph
from opreg.proto.caffe2_pb2 import OperatorDef

__all__ = ["GetPydotGraph", "GetPydotGraphMinimal"]


def _operators(source: NetLike | Iterable[OperatorDef], name: str | None) -> tuple[list[OperatorDef], str]:
    if isinstance(source, NetLike):
        net = definition_of(source)[0]
        return list(net.op), name or net.name
    ops = list(source) if isinstance(source, Iterable) else [source]
    for op in ops:
        if not isinstance(op, OperatorDef):
            found = type(source if isinstance(source, str) else op).__name__
            raise OpregError(f"expected a Net, a NetDef or a list of OperatorDefs to draw, found {found}")
    return ops, name or "net"


def GetPydotGraph(
    operators_or_net: NetLike | Iterable[OperatorDef], name: str | None = None, rankdir: str = "LR"
) -> pydot.Dot:
    """Operators and blobs. A blob that is written again gets a node for each version."""
    return net_graph(*_operators(operators_or_net, name), rankdir)


def GetPydotGraphMinimal(
    operators_or_net: NetLike | Iterable[OperatorDef],
    name: str | None = None,
    rankdir: str = "LR",
    minimal_dependency: bool = False,
) -> pydot.Dot:
    """Operators alone. `minimal_dependency` leaves out each edge that a longer path implies."""
    return net_graph(*_operators(operators_or_net, name), rankdir, with_blobs=False, direct_only=minimal_dependency)
