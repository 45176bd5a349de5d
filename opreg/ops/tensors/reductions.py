"""The reductions that no formula gives: extremes, lengths of vectors, and those of leading or trailing axes."""

from __future__ import annotations

import math
from typing import NamedTuple

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import Node, node, select
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.kernel import Shape
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder, check_output_shape
from opreg.ops.linear import gradients_by_ports, linear_gradients, with_arguments_of
from opreg.ops.tensors.indexes import check_indexes
from opreg.ops.tensors.ranges import positions
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering
from opreg.schema.layouts import RULES, as_matrix

_LINEAR = ("ReduceFrontSum", "ReduceFrontMean", "ReduceBackSum", "ReduceBackMean")
_EXTREMES = ("ReduceMax", "ReduceMin", "ReduceFrontMax", "ReduceBackMax")

linear_gradients(*_LINEAR)
gradients_by_ports(*_EXTREMES, "ReduceL2")


class _Reduction(NamedTuple):
    data: Tensor
    aligned: Shape  # of the output, beside `data`
    output: Shape
    counts: Tensor | None = None  # of the elements that take part, if not all do
    inside: Tensor | None = None

    def masked(self, b: Builder, value: Node, otherwise: float) -> Node:
        return select(node("ne", b.load(self.inside), 0), value, b.scalar(otherwise)) if self.inside else value

    def divisor(self, b: Builder) -> Node:
        """Of a mean. The mean of nothing is 0."""
        whole = max(self.data.size // max(math.prod(self.aligned), 1), 1)
        return node("max", b.load(self.counts), 1) if self.counts else b.scalar(whole)

    def like_output(self, b: Builder, name: str, given: Tensor) -> Node:
        check_output_shape(name, given, self.output)
        return b.load(given.reshape(*self.aligned))


def _reduction(b: Builder, op: Signature, x: Tensor, lengths: Tensor | None = None) -> _Reduction:
    if "axes" in op.args:
        layout = RULES["reduce_axes"]([(op.schema.inputs[0], x.shape)], op.args)
        return _Reduction(x, layout.aligned_output, layout.output)
    count, is_front = op.args["num_reduce_dim"], "Front" in op.schema.name
    if count > x.ndim:
        raise OpregError(f"num_reduce_dim is {count}, but X {x.shape} has {x.ndim} axes")
    split = count if is_front else x.ndim - count
    rows, columns = as_matrix(x.shape, split)
    size, aligned, output = (rows, (1, columns), x.shape[split:]) if is_front else (columns, (rows, 1), x.shape[:split])
    if lengths is None:
        return _Reduction(x.reshape(rows, columns), aligned, output)
    if lengths.size != math.prod(output):
        raise OpregError(f"lengths must have one element for each of the output {output}, found shape {lengths.shape}")
    check_indexes(b, lengths, 0, size + 1, f"length {{index}}{{where}} is not between 0 and {size}")
    counts = lengths.reshape(*aligned)
    inside = b.map(select(b.load(positions(b, size, is_front)) < b.load(counts), 1, 0), "bool")
    return _Reduction(x.reshape(rows, columns), aligned, output, counts, inside)


@lowering(*_LINEAR)
def total(b: Builder, op: Signature, x: Tensor, lengths: Tensor | None = None) -> Tensor:
    along = _reduction(b, op, x, lengths)
    sums = b.filled(along.aligned, dtypes.compute_type(x.dtype), along.masked(b, b.load(along.data), 0), reduce="sum")
    value = b.load(sums) / along.divisor(b) if op.schema.name.endswith("Mean") else b.load(sums)
    return b.map(value, x.dtype).reshape(*along.output)


@lowering(*(f"{name}Gradient" for name in _LINEAR))
def total_gradient(b: Builder, op: Signature, dy: Tensor, x: Tensor, lengths: Tensor | None = None) -> Tensor:
    along = _reduction(b, op, x, lengths)
    share, dx = along.like_output(b, "dY", dy), b.new(along.data.shape, dy.dtype)
    b.write((dx, along.masked(b, share / along.divisor(b) if op.schema.gradient_of.endswith("Mean") else share, 0)))
    return dx.reshape(*x.shape)


@lowering(*_EXTREMES)
def extreme(b: Builder, op: Signature, x: Tensor, lengths: Tensor | None = None) -> Tensor:
    along, kind = _reduction(b, op, x, lengths), op.schema.name[-3:].lower()
    low, high = (-math.inf, math.inf) if x.dtype in dtypes.FLOATS else dtypes.integer_range(x.dtype)
    result, neutral = b.new(along.aligned, x.dtype), low if kind == "max" else high
    b.write((result, along.masked(b, b.load(along.data), neutral) if x.size else b.scalar(neutral)), reduce=kind)
    return result.reshape(*along.output)


@lowering(*(f"{name}Gradient" for name in _EXTREMES))
def extreme_gradient(
    b: Builder, op: Signature, dy: Tensor, x: Tensor, y: Tensor, lengths: Tensor | None = None
) -> Tensor:
    along = _reduction(b, op, x, lengths)
    value = b.load(along.data)
    wins = node("eq", value, along.like_output(b, "Y", y)) | node("ne", value, value)
    return b.map(along.masked(b, select(wins, along.like_output(b, "dY", dy), 0), 0), x.dtype).reshape(*x.shape)


@lowering("ReduceL2")
def length(b: Builder, op: Signature, x: Tensor) -> Tensor:
    along = _reduction(b, op, x)
    squares = b.filled(along.aligned, "float64", b.load(x) * b.load(x), reduce="sum")  # No narrower square overflows.
    return b.map(node("sqrt", b.load(squares)), x.dtype).reshape(*along.output)


@lowering("ReduceL2Gradient")
def length_gradient(b: Builder, op: Signature, dy: Tensor, x: Tensor, y: Tensor) -> Tensor:
    along = _reduction(b, op, x)
    norm = along.like_output(b, "Y", y)
    return b.map(select(node("eq", norm, 0), 0, b.load(x) / norm * along.like_output(b, "dY", dy)), x.dtype)


@gradient_maker(*(f"{name}Gradient" for name in (*_EXTREMES, "ReduceL2")))
def make_gradient_from_output_gradient(op: ForwardOp) -> list[OperatorDef]:
    """dX is dY times slopes, which are dX for a dY of ones. Only ReduceL2's, X / Y, have slopes of their own."""
    name, seed = op.definition.type, op.output_grad("dX")
    ones, slopes, terms = map(op.temporary, ("ones", "slopes", "terms"))
    adder = "ReduceSum" if "axes" in op.signature.args else op.signature.schema.gradient_of.replace("Max", "Sum")
    made = [
        make_op("ConstantFill", [op.input_like("dY")], [ones], value=1.0),
        with_arguments_of(op, make_op(name, [ones, *map(op.input, range(1, op.input_count))], [slopes])),
        make_op("Mul", [slopes, seed], [terms]),
        with_arguments_of(op, make_op(adder, [terms], [op.input_grad("dY")])),
    ]
    if name == "ReduceL2Gradient":
        dy, y, negated, scaled = op.input("dY"), op.input("Y"), op.temporary("negated"), op.temporary("scaled")
        made += [
            with_arguments_of(op, make_op(name, [dy, seed, y], [op.input_grad("X")])),
            make_op("Negative", [op.input_grad("dY")], [negated]),
            make_op("Mul", [negated, dy], [scaled]),
            make_op("Div", [scaled, y], [op.input_grad("Y")]),
        ]
    return made
