"""A net's shapes, parameters and costs, from the shapes of its inputs and the net that makes its weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from opreg.errors import OpregError, suggest
from opreg.ir.tensor import Spec
from opreg.planner.inference import Inference, Inferred
from opreg.planner.operations import Operation, Operations
from opreg.proto.caffe2_pb2 import NetDef
from opreg.proto.versions import Versions
from opreg.runtime.arrays import as_array, spec_of

_MOST_NAMED = 3


class MissingShapesError(OpregError):
    """The net reads blobs of which nothing was said."""


class NetShapes(NamedTuple):
    ops: Operations
    inferred: list[Inferred]
    parameters: list[int]  # for each operator, the elements of the weights that it is the first to read
    values: Mapping[str, Any]  # for each blob whose values are known beforehand, a function that gives them


def infer_net(
    net: NetDef, init: NetDef | None, shapes: Mapping[str, Sequence[int]], arrays: Mapping[str, Any]
) -> NetShapes:
    """`shapes` and `arrays` take precedence over what `init` makes, which often includes a dummy input."""
    ops = Operations.of(net, on_cpu=True)
    given, mentioned = {*shapes, *arrays}, {*net.external_input}
    mentioned.update(name for op in ops for name in (*op.inputs, *op.outputs))
    readers = Versions(op[1:] for op in ops).external
    inputs = {name: (index, ops[index].inputs.index(name)) for name, index in readers.items()}
    for name in sorted(given - mentioned):
        hint = f" Its first input is {next(iter(inputs))!r}." if inputs else ""
        raise OpregError(f"net {net.name!r} has no blob {name!r}.{suggest(name, mentioned) or hint}")
    before = Inference({})
    if init is not None:
        list(before.follow(Operations.of(init, on_cpu=True)))
    specs = {name: spec for name, spec in before.specs.items() if name not in given}
    made, values = set(specs), {name: value for name, value in before.values.items() if name in specs}
    for name, array in arrays.items():
        specs[name], values[name] = spec_of(as_array(array)), partial(as_array, array)
    if missing := [name for name in inputs if name not in specs and name not in shapes]:
        more = f" and {len(missing) - _MOST_NAMED} more" if len(missing) > _MOST_NAMED else ""
        advice = "Give --shape NAME=1,3,... for each"
        if any(inputs[name][1] and ops[inputs[name][0]].signature.schema.family == "layer" for name in missing):
            advice = (
                "A net does not hold its weights' shapes: give --init INIT_NET, --feed WEIGHTS.npz or "
                "--shape SHAPES.json, and --shape NAME=1,3,... for an input"
            )
        raise MissingShapesError(
            f"net {net.name!r} needs the shape of {', '.join(map(repr, missing[:_MOST_NAMED]))}{more}. {advice}"
        )
    inference = Inference(shapes)
    inference.specs.update(specs)
    inference.values.update(values)
    inferred = list(inference.follow(ops))
    parameters = [0] * len(ops)
    backward = next((index for index, op in enumerate(net.op) if op.is_gradient_op), len(ops))
    for name, (index, position) in inputs.items():
        spec, first = inferred[index].inputs[position], inferred[index].inputs[0]
        if spec and first and index < backward and _is_parameter(ops[index], position, spec, first, name in made):
            parameters[index] += spec.size
    return NetShapes(ops, inferred, parameters, values | inference.values)


def _is_parameter(reader: Operation, position: int, spec: Spec, first: Spec, is_from_init: bool) -> bool:
    """A net does not say which inputs are weights, so this goes by their source and their use."""
    schema = reader.signature.schema
    if "float" not in spec.dtype or position == 0 or schema.family in ("optimizer", "fill", "loss"):
        return False
    return is_from_init or schema.family == "layer" or spec.size < first.size


def shape_text(spec: Spec | None) -> str:
    """The type is named unless it is float32."""
    if spec is None:
        return "?"
    return ("x".join(map(str, spec.shape)) or "scalar") + ("" if spec.dtype == "float32" else f" {spec.dtype}")
