"""Operators that ONNX defines in terms of others, such as Attention and GroupNormalization."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import onnx
from onnx import helper

from opreg.errors import OpregError
from opreg.onnx.importer.nets import Value
from opreg.onnx.tensors import ELEMENT_TYPE


def has_body(schema: Any) -> bool:
    return bool(schema and (schema.has_function or schema.has_context_dependent_function))


def body_of(
    proto: Any, schema: Any, inputs: Sequence[Value | None], fresh_name: Callable[[str], str]
) -> tuple[list[Any], int]:
    """The nodes that stand for this one, and their operator set."""
    if schema.has_function:
        data = schema.get_function_with_opset_version(min(schema.function_opset_versions))
    else:
        types = [
            helper.make_tensor_type_proto(ELEMENT_TYPE[x.dtype], x.shape) if x else onnx.TypeProto() for x in inputs
        ]
        data = schema.get_context_dependent_function_with_opset_version(
            min(schema.context_dependent_function_opset_versions),
            proto.SerializeToString(),
            [each.SerializeToString() for each in types],
        )
    function = onnx.FunctionProto.FromString(data)
    if not function.node:
        raise OpregError("ONNX's definition does not cover these inputs and attributes")
    names = dict.fromkeys(["", *function.input], "") | dict(zip(function.input, proto.input))
    names |= {inner: outer for inner, outer in zip(function.output, proto.output) if outer}
    attributes = {name: each.default_value for name, each in schema.attributes.items()}
    attributes |= {each.name: each for each in proto.attribute}
    for node in function.node:
        names |= {name: fresh_name(name) for name in node.output if name not in names}
        node.input[:], node.output[:] = [names[name] for name in node.input], [names[name] for name in node.output]
        for attribute in [each for each in node.attribute if each.ref_attr_name]:
            name = attribute.name
            attribute.CopyFrom(attributes[attribute.ref_attr_name])
            attribute.name = name
            if not attribute.type:
                node.attribute.remove(attribute)
    return list(function.node), next(each.version for each in function.opset_import if not each.domain)
