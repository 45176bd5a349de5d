"""Operators that ONNX defines in terms of others, such as Attention and RotaryEmbedding."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.onnx.importer.nets import Value
from opreg.onnx.tensors import ELEMENT_TYPE, Declared, as_decimal, to_array, to_tensor


def has_body(schema: Any) -> bool:
    return bool(schema and (schema.has_function or schema.has_context_dependent_function))


def body_of(
    proto: Any,
    schema: Any,
    inputs: Sequence[Value | None],
    types: Mapping[str, Declared],
    fresh_name: Callable[[str], str],
) -> tuple[list[Any], int]:
    """The nodes that stand for this one, and their operator set. `types` are those of its outputs.

    ONNX writes its definitions for real numbers. So all steps are taken in one type, float32 or float64, and each
    result is rounded once.
    """
    working = "float64" if any(x and x.dtype == "float64" for x in inputs) else "float32"
    inner, operands = copy.deepcopy(proto), list(inputs)
    before, after = [], []
    for index, (name, x) in enumerate(zip(proto.input, inputs)):
        if x and _is_narrower(x.dtype, working):
            inner.input[index], operands[index] = fresh_name("wide"), replace(x, dtype=working)
            before.append(helper.make_node("Cast", [name], [inner.input[index]], to=ELEMENT_TYPE[working]))
    for index, name in enumerate(proto.output):
        if name in types and _is_narrower(types[name].dtype, working):
            inner.output[index] = fresh_name("wide")
            after.append(helper.make_node("Cast", [inner.output[index]], [name], to=ELEMENT_TYPE[types[name].dtype]))
    body, opset = _definition(inner, schema, operands, fresh_name)
    for node in body if working == "float64" else ():
        _replace_float32(node)
    return [*before, *body, *after], opset


def _is_narrower(dtype: str, working: str) -> bool:
    return dtype in dtypes.FLOATS and dtype != working


def _replace_float32(node: Any) -> None:
    """Definitions work out factors, and some whole steps, in float32 whatever the data is."""
    if node.op_type == "ConstantOfShape" and not node.attribute:
        node.attribute.append(helper.make_attribute("value", to_tensor(np.zeros(1, np.float32))))
    for attribute in node.attribute:
        if (node.op_type, attribute.name, attribute.i) == ("Cast", "to", ELEMENT_TYPE["float32"]):
            attribute.i = ELEMENT_TYPE["float64"]
        elif attribute.name in ("value_float", "value_floats") or attribute.t.data_type == ELEMENT_TYPE["float32"]:
            numbers = to_array(attribute.t) if attribute.HasField("t") else helper.get_attribute_value(attribute)
            wide = np.vectorize(as_decimal, [np.float64])(numbers)
            attribute.CopyFrom(helper.make_attribute("value", to_tensor(wide)))


def _definition(
    proto: Any, schema: Any, inputs: Sequence[Value | None], fresh_name: Callable[[str], str]
) -> tuple[list[Any], int]:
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
