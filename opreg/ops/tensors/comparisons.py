"""Comparisons, logic and choices."""

from __future__ import annotations

from collections.abc import Callable

from opreg.formula.nodes import Node, node, select
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering
from opreg.schema.layouts import RULES

_TESTS: dict[str, Callable[..., Node]] = {
    "LT": lambda a, b: a < b,
    "LE": lambda a, b: a <= b,
    "GT": lambda a, b: a > b,
    "GE": lambda a, b: a >= b,
    "EQ": lambda a, b: node("eq", a, b),
    "NE": lambda a, b: node("ne", a, b),
    "And": lambda a, b: node("ne", a, 0) & node("ne", b, 0),
    "Or": lambda a, b: node("ne", a, 0) | node("ne", b, 0),
    "Not": lambda x: node("eq", x, 0),
}


@lowering(*_TESTS)
def compare(b: Builder, op: Signature, *inputs: Tensor) -> Tensor:
    layout = RULES["broadcast"]([(port, x.shape) for port, x in zip(op.schema.inputs, inputs)], op.args)
    operands = [b.load(x.reshape(*shape)) for x, shape in zip(inputs, layout.aligned_inputs)]
    return b.map(select(_TESTS[op.schema.name](*operands), 1, 0), "bool")


@lowering("Where")
def where(b: Builder, op: Signature, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return b.map(select(node("ne", b.load(condition), 0), b.load(x), b.load(y)), x.dtype)


@gradient_maker("Where")
def make_where_gradient(op: ForwardOp) -> list[OperatorDef]:
    seed, zeros, shape = op.output_grad("Z"), op.temporary("zeros"), op.temporary("shape")
    made = [make_op("ZerosLike", [seed], [zeros]), make_op("Shape", [seed], [shape])]
    for name, choices in ("X", [seed, zeros]), ("Y", [zeros, seed]):
        share = op.temporary("share")
        made.append(make_op("Where", [op.input("C"), *choices], [share]))
        made.append(make_op("ExpandGradient", [share, op.input_like(name), shape], [op.input_grad(name)]))
    return made
