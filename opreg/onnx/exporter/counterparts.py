"""Operators that are one ONNX node, as their schema's `onnx` key says."""

from __future__ import annotations

from typing import Any

from onnx import AttributeProto, TensorProto

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.onnx.counterparts import Counterpart, counterpart_of, schema_in
from opreg.onnx.exporter.writer import Op, Value, Writer
from opreg.onnx.tensors import ELEMENT_TYPE


def onnx_schema_for(g: Writer, op: Op, op_type: str) -> Any:
    """`None` if the operator set lacks it, or a formula is better: few runtimes have activations in float64."""
    if (schema := schema_in(op_type, g.opset)) is None:
        return None
    x = op.inputs[0]
    return schema if op.signature.form is None or (x.dtype in ("float32", "float16") and _takes(schema, 0, x)) else None


def _takes(schema: Any, position: int, x: Value) -> bool:
    return f"tensor({TensorProto.DataType.Name(ELEMENT_TYPE[x.dtype]).lower()})" in schema.inputs[position].types


def export_counterpart(g: Writer, op: Op, *inputs: Value) -> list[str] | None:
    """`None` leaves the operator to its formula. So does a key that names a mere relative, with other operands."""
    found = counterpart_of(op.signature.entry)
    if found and found.domain and op.signature.form is None:
        g.domains.add(found.domain)
        attributes = {name: op.signature.args.get(str(source), source) for name, source in found.sources(None).items()}
        return g.add_many(found.op_type, len(op.outputs), *inputs, domain=found.domain, **attributes)
    schema = onnx_schema_for(g, op, found.op_type) if found and inputs and not found.domain else None
    if found and schema and _is_the_same(op, found, schema):
        attributes = {}
        for name, source in found.sources(schema).items():
            value = op[source] if isinstance(source, str) else source
            attributes[name] = float(value) if schema.attributes[name].type == AttributeProto.FLOAT else value
        operands = [
            x if x.dtype not in dtypes.INTEGERS or _takes(schema, position, x) else g.cast(x, "int64")
            for position, x in enumerate(inputs)
        ]
        return g.add_many(found.op_type, len(op.outputs), *operands, **attributes)
    if op.signature.form is None:
        raise OpregError(f"with these inputs and arguments it has no counterpart in operator set {g.opset}")
    return None


def _is_the_same(op: Op, found: Counterpart, schema: Any) -> bool:
    sources = found.sources(schema)
    unpaired = [arg for arg in found.schema.args if arg.name not in sources.values()]
    # Only a built-in operator's defaults are known to be what ONNX does.
    are_idle = not op.is_users and all(op[arg.name] == arg.default for arg in unpaired)
    takes_inputs = schema.min_input == len(op.inputs) == schema.max_input and len(op.outputs) <= schema.max_output
    return takes_inputs and sources.keys() == schema.attributes.keys() and (are_idle or not unpaired)
