"""Gradient makers that follow from the schemas; to any order, for operators that are linear in their first input."""

from __future__ import annotations

from collections.abc import Container
from functools import partial

from opreg.gradients.forward_op import ForwardOp
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import gradient_maker, registry


def with_arguments_of(op: ForwardOp, made: OperatorDef) -> OperatorDef:
    """Arguments that `made` has already stay as they are."""
    own = {argument.name for argument in made.arg}
    made.arg.extend(argument for argument in op.definition.arg if argument.name not in own)
    return made


def gradients_by_ports(*operators: str, shape_only: Container[str] = ()) -> None:
    """The gradient is `<Op>Gradient` alone, whose ports have the names of Op's, or those with a "d" before them."""
    for name in operators:
        gradient_maker(name)(partial(_make_by_ports, f"{name}Gradient", shape_only))


def linear_gradients(*operators: str) -> None:
    """`<Op>Gradient` is the transpose. It takes dY and Op's other inputs, and X and Y for their shapes if at all."""
    gradients_by_ports(*operators, shape_only=("X", "Y"))
    gradient_maker(*(f"{name}Gradient" for name in operators))(_make_forward)


def _make_by_ports(name: str, shape_only: Container[str], op: ForwardOp) -> list[OperatorDef]:
    forward, gradient = op.signature.schema, registry.own(name).schema
    inputs, outputs = ([port.name for port in ports] for ports in (forward.inputs, forward.outputs))

    def blob(port: str) -> str:
        if port in inputs:
            return op.input_like(port) if port in shape_only else op.input(port)
        if port in outputs:
            return op.output_like(port) if port in shape_only else op.output(port)
        return op.output_grad(port[1:])

    reads = [blob(port.name) for port in gradient.inputs if port.name not in inputs[op.input_count :]]
    return [make_op(name, reads, [op.input_grad(port.name[1:]) for port in gradient.outputs])]


def _make_forward(op: ForwardOp) -> list[OperatorDef]:
    schema = op.signature.schema
    others = [op.input(port.name) for port in schema.inputs[: op.input_count] if port.name not in ("X", "Y", "dY")]
    return [with_arguments_of(op, make_op(schema.gradient_of, [op.output_grad(0), *others], [op.input_grad("dY")]))]
