"""Activations that combine slices of one axis: Glu, CRelu and Maxout."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from opreg.errors import OpregError
from opreg.formula.nodes import Node, Term, node, select
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder
from opreg.ops.formulas.lowering import write_formula
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering
from opreg.registry.signatures import form_signature
from opreg.schema.forms import SUFFIX, Operand
from opreg.schema.layouts import Shape
from opreg.schema.sliced import Slicing, slicing
from opreg.schema.wanted import gradient_form, transposed

# Up to here each member of a pool is an operand of its own, since rows so short would leave vectors half empty.
_MAX_UNROLLED_POOL = 16


def _slicing(op: Signature, x: Tensor) -> Slicing:
    return slicing(op.schema.name.partition(SUFFIX)[0], op.args, x.shape)


def _expect_shape(name: str, tensor: Tensor, shape: Shape) -> None:
    if tensor.shape != shape:
        raise OpregError(f"input {name} must have shape {shape} to match X, found {tensor.shape}")


def _unless_nan(source: Node, value: Term) -> Node:
    return select(node("ne", source, source), source, value)


def _parts(tensor: Tensor, axis: int, operands: Sequence[Operand]) -> dict[str, Tensor]:
    size = tensor.shape[axis] // len(operands)
    return {each.role: tensor.narrow(axis, number * size, size) for number, each in enumerate(operands)}


@lowering("Glu", "CRelu", "GluGradient", "CReluGradient", "CReluGradientGradient")
def by_parts(b: Builder, op: Signature, x: Tensor, seed: Tensor | None = None) -> Tensor:
    """The second gradient is the first one's by its seed."""
    cut, order = _slicing(op, x), op.schema.name.count(SUFFIX)
    assert cut.form is not None
    form, sides = cut.form, [(x.shape, cut.form.inputs), (cut.result(x.shape), cut.form.outputs)]
    if order:
        form = gradient_form(form, {}, False, tuple(range(len(form.inputs))))[0]
    if order == 2:
        form = transposed(form, tuple(index for index, each in enumerate(form.inputs) if each.is_gradient))
    (seed_shape, seeded), (shape, written) = sides[order % 2], sides[1 - order % 2]
    if seed:
        _expect_shape("ddX" if order == 2 else "dY", seed, seed_shape)
    values, seeds = _parts(x, cut.axis, cut.form.inputs), _parts(seed or x, cut.axis, seeded)
    inputs = [(seeds if each.is_gradient else values)[each.role] for each in form.inputs]
    outputs = _parts(result := b.new(shape, x.dtype), cut.axis, written)
    targets = [outputs[each.role] for each in form.outputs]
    write_formula(b, form_signature(form, {}, op.device), inputs, targets, inputs[0].shape, x.dtype)
    return result


@gradient_maker("GluGradient")
def make_glu_second_gradient(op: ForwardOp) -> list[OperatorDef]:
    """Spelt out in operators that have gradients of their own, which gives all later orders."""
    ops, axis, dy = [], op.arg("dim"), op.input("dY")

    def emit(op_type: str, *inputs: str, output: str = "", **args: float) -> str:
        ops.append(make_op(op_type, list(inputs), [output or op.temporary(op_type.lower())], **args))
        return ops[-1].output[0]

    def halves(blob: str) -> list[str]:
        ops.append(make_op("Split", [blob], [op.temporary("value"), op.temporary("gate")], axis=axis))
        return list(ops[-1].output)

    (value, gate), (dd_value, dd_gate) = halves(op.input("X")), halves(op.output_grad("dX"))
    opened, closed = emit("Sigmoid", gate), emit("Sigmoid", emit("Negative", gate))
    slope, moved = emit("Mul", opened, closed), emit("Mul", dd_gate, value)
    emit("Add", emit("Mul", dd_value, opened), emit("Mul", moved, slope), output=op.input_grad("dY"))
    # The sigmoid's second derivative is slope * (closed - opened), and that difference would cancel.
    tilt = emit("Tanh", emit("Scale", gate, scale=-0.5))
    bent, weight = emit("Add", dd_value, emit("Mul", moved, tilt)), emit("Mul", dy, slope)
    parts = [emit("Mul", weight, dd_gate), emit("Mul", weight, bent)]
    return [*ops, make_op("Concat", parts, [op.input_grad("X"), op.temporary("sizes")], axis=axis)]


def _pools(op: Signature, tensor: Tensor) -> Tensor:
    """A view of the pooled shape, and one more axis that runs through a pool."""
    cut, strides = _slicing(op, tensor), list(tensor.strides)
    strides[cut.axis] *= cut.pool
    return tensor.strided((*cut.result(tensor.shape), cut.pool), (*strides, tensor.strides[cut.axis]))


def _members(op: Signature, tensor: Tensor) -> list[Tensor]:
    """The operands of a pool: a view for each member, or for large pools one view whose rows they are."""
    pools, size = _pools(op, tensor), op.args["pool_size"]
    return [pools] if size > _MAX_UNROLLED_POOL else [pools.narrow(pools.ndim - 1, i, 1) for i in range(size)]


def _largest(op: Signature, members: list[Node]) -> Node:
    if op.args["pool_size"] > _MAX_UNROLLED_POOL:
        return node("row_max", members[0])
    return reduce(lambda top, member: node("max", top, member), members)


def _winners(op: Signature, members: list[Node]) -> list[Node]:
    """For each operand, whether it is the first of its pool's largest."""
    ties = [node("eq", member, _largest(op, members)) for member in members]
    if op.args["pool_size"] > _MAX_UNROLLED_POOL:
        return [node("eq", node("column"), node("row_min", select(ties[0], node("column"), float("inf"))))]
    return [tie & ~reduce(Node.__or__, ties[:index]) if index else tie for index, tie in enumerate(ties)]


def _counting_type(op: Signature) -> str:
    return "float64" if op.args["pool_size"] > 2**24 else ""  # float32 cannot count that far.


@lowering("Maxout")
def maxout(b: Builder, op: Signature, x: Tensor) -> Tensor:
    y = b.new(_slicing(op, x).result(x.shape), x.dtype)
    b.write((y.reshape(*y.shape, 1), _largest(op, [b.load(member) for member in _members(op, x)])))
    return y


@lowering("MaxoutGradient")
def maxout_gradient(b: Builder, op: Signature, x: Tensor, dy: Tensor) -> Tensor:
    _expect_shape("dY", dy, _slicing(op, x).result(x.shape))
    members = [b.load(member) for member in _members(op, x)]
    seed, dx = b.load(dy.reshape(*dy.shape, 1)), b.new(x.shape, x.dtype)
    shares = [_unless_nan(_largest(op, members), select(wins, seed, 0)) for wins in _winners(op, members)]
    b.write(*zip(_members(op, dx), shares), compute=_counting_type(op))
    return dx


@lowering("MaxoutGradientGradient")
def maxout_second_gradient(b: Builder, op: Signature, x: Tensor, ddx: Tensor) -> Tensor:
    _expect_shape("ddX", ddx, x.shape)
    members, ddy = [b.load(member) for member in _members(op, x)], b.new(_slicing(op, x).result(x.shape), x.dtype)
    shares = [select(wins, b.load(seed), 0) for wins, seed in zip(_winners(op, members), _members(op, ddx))]
    picked = node("row_sum", shares[0]) if op.args["pool_size"] > _MAX_UNROLLED_POOL else reduce(Node.__add__, shares)
    b.write((ddy.reshape(*ddy.shape, 1), _unless_nan(_largest(op, members), picked)), compute=_counting_type(op))
    return ddy


@gradient_maker("Glu", "CRelu", "Maxout")
def make_gradient(op: ForwardOp) -> list[OperatorDef]:
    return [make_op(f"{op.definition.type}Gradient", [op.input("X"), op.output_grad("Y")], [op.input_grad("X")])]


# The two gradient operators of CRelu, and those of Maxout, are linear and each other's transposes.
@gradient_maker("CReluGradient", "MaxoutGradient")
def make_second_gradient(op: ForwardOp) -> list[OperatorDef]:
    return [make_op(f"{op.definition.type}Gradient", [op.input("X"), op.output_grad("dX")], [op.input_grad("dY")])]


@gradient_maker("CReluGradientGradient", "MaxoutGradientGradient")
def make_third_gradient(op: ForwardOp) -> list[OperatorDef]:
    other, inputs = op.definition.type.removesuffix("Gradient"), [op.input("X"), op.output_grad("ddY")]
    args = {name: op.arg(name) for name in op.signature.schema.arguments}
    return [make_op(other, inputs, [op.input_grad("ddX")], **args)]
