"""Gradients of any order for operators that are linear in their first input, X."""

from __future__ import annotations

from opreg.gradients.forward_op import ForwardOp
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import gradient_maker, registry


def with_arguments_of(op: ForwardOp, made: OperatorDef) -> OperatorDef:
    """Arguments that `made` has already stay as they are."""
    own = {argument.name for argument in made.arg}
    made.arg.extend(argument for argument in op.definition.arg if argument.name not in own)
    return made


def linear_gradients(*operators: str) -> None:
    """`<Op>Gradient` is the transpose. It takes Op's inputs, X for its shape if at all, and dY among them."""
    gradient_maker(*operators)(_make_transpose)
    gradient_maker(*(f"{name}Gradient" for name in operators))(_make_forward)


def _make_transpose(op: ForwardOp) -> list[OperatorDef]:
    schema = registry.own(f"{op.definition.type}Gradient").schema
    ports = [port.name for port in schema.inputs]
    inputs = [*([op.input_like(0)] if "X" in ports else []), *map(op.input, range(1, op.input_count))]
    inputs.insert(ports.index("dY"), op.output_grad(0))
    return [make_op(schema.name, inputs, [op.input_grad(0)])]


def _make_forward(op: ForwardOp) -> list[OperatorDef]:
    schema, positions = op.signature.schema, list(range(op.input_count))
    ports = [port.name for port in schema.inputs]
    seed = positions.pop(ports.index("dY"))
    inputs = [op.output_grad(0), *map(op.input, positions["X" in ports :])]
    return [with_arguments_of(op, make_op(schema.gradient_of, inputs, [op.input_grad(seed)]))]
