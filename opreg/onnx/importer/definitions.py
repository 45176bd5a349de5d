"""A model as the pair of definitions that `workspace.Predictor` takes."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from opreg.errors import OpregError
from opreg.nets.constants import fill_for
from opreg.onnx.files import Model, as_model
from opreg.onnx.importer.graph import Converted, NeedsInputs, Source
from opreg.onnx.tensors import Array
from opreg.proto.caffe2_pb2 import NetDef, OperatorDef
from opreg.registry.definitions import of_built_ins


def from_onnx(
    model: Model | bytes | str | os.PathLike[str], shapes: Mapping[str, Sequence[int]] | None = None
) -> tuple[NetDef, NetDef]:
    """The init net, which makes the weights, and the net, of a model, its bytes or its file.

    `shapes` replaces the shapes that the model declares for its inputs. The nets are for those shapes alone.
    """
    return _definitions(Source(as_model(model)).convert(shapes or {}))


def file_definitions(
    path: str, shapes: Mapping[str, Sequence[int]], feeds: Mapping[str, Array]
) -> tuple[NetDef, NetDef]:
    """For the commands, whose shapes and arrays may be those of any blob."""
    source = Source(as_model(path))
    given = {**shapes, **{name: array.shape for name, array in feeds.items()}}
    for name in feeds.keys() & source.inputs.keys():
        if feeds[name].dtype.name != source.inputs[name].dtype:
            raise OpregError(f"the input {name!r} must be {source.inputs[name].dtype}, found {feeds[name].dtype}")
    shapes = {name: shape for name, shape in given.items() if name in source.inputs or name not in source.read}
    try:
        return _definitions(source.convert(shapes))
    except NeedsInputs as needed:
        return _definitions(source.convert(shapes, {name: feeds[name] for name in needed.names if name in feeds}))


def outline(path: str) -> NetDef:
    """The model's own nodes and their names. It can be drawn where the model cannot be converted, but not run."""
    graph = Source(as_model(path)).graph
    ops = [
        OperatorDef(type=node.op_type, input=filter(None, node.input), output=filter(None, node.output))
        for node in graph.node
    ]
    return NetDef(name=graph.name or "onnx", op=ops)


def _definitions(converted: Converted) -> tuple[NetDef, NetDef]:
    weights, init, net = converted
    init_net = NetDef(name=f"{net.name}_init")
    for name, array in weights.items():
        init_net.op.append(fill_for(name, array))
    init_net.op.extend(init)
    return of_built_ins(init_net), net
