"""Operators that count: along a range, across a matrix, up to the largest element, or by adding up."""

from __future__ import annotations

import math

from opreg.backends import indexing
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import Node, node, select
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.tensor import MAX_ELEMENTS, Tensor
from opreg.ops.builder import Builder
from opreg.ops.linear import with_arguments_of
from opreg.ops.tensors.shapes import around
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering
from opreg.schema.layouts import normalize_axis

_SHORTEST_COUNT = 64  # Shorter rows would get a kernel of their own.


def tabulated(b: Builder, count: int, *tables: tuple[str, Node]) -> list[Tensor]:
    """For each type and formula of `column`, a vector of `count` values, worked out in float64."""
    vectors = [b.new((max(count, _SHORTEST_COUNT),), dtype) for dtype, _ in tables]
    b.write(*((vector, value) for vector, (_, value) in zip(vectors, tables)), compute="float64")
    return [vector.narrow(0, 0, count) for vector in vectors]


def positions(b: Builder, count: int, trailing: int = 0) -> Tensor:
    """0 to `count` - 1 as int64, followed by `trailing` axes of size 1."""
    return tabulated(b, count, ("int64", node("column")))[0].reshape(count, *(1,) * trailing)


def progression(b: Builder, start: float, step: float, count: int, dtype: str) -> Tensor:
    value = b.scalar(start) + b.load(positions(b, count)) * b.scalar(step)
    return b.map(value, dtype, "float64" if dtype in dtypes.FLOATS else "int64")


@lowering("Range")
def range_(b: Builder, op: Signature, *bounds: Tensor) -> Tensor:
    if any(bound.size != 1 for bound in bounds):
        raise OpregError(f"each input must have one element, found shapes {[bound.shape for bound in bounds]}")
    numbers = [bound.value.item() for bound in bounds if bound.value is not None]
    start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    if not step or not all(map(math.isfinite, (start, stop, step))):
        raise OpregError(f"the bounds must be finite and the step not 0, found {start}, {stop} and {step}")
    count = (stop - start) / step if bounds[0].dtype in dtypes.FLOATS else -((start - stop) // step)
    if count > MAX_ELEMENTS:
        raise OpregError(f"the range from {start} to {stop} in steps of {step} is too long")
    return progression(b, start, step, math.ceil(max(count, 0)), bounds[0].dtype)


@lowering("Trilu")
def triangle(b: Builder, op: Signature, x: Tensor, k: Tensor | None = None) -> Tensor:
    if x.ndim < 2 or (k and k.size != 1):
        raise OpregError(f"X must have at least 2 axes and k one element, found shapes {x.shape} and {k and k.shape}")
    above = b.load(positions(b, x.shape[-1])) - b.load(positions(b, x.shape[-2], 1))
    diagonal = b.load(k.reshape()) if k else b.scalar(op.args["k"])
    kept = b.map(select(diagonal <= above if op.args["upper"] else above <= diagonal, 1, 0), "bool")
    return b.map(select(node("ne", b.load(kept), 0), b.load(x), 0), x.dtype)


@gradient_maker("Trilu")
def make_triangle_gradient(op: ForwardOp) -> list[OperatorDef]:
    inputs = [op.output_grad(0), *map(op.input, range(1, op.input_count))]
    return [with_arguments_of(op, make_op("Trilu", inputs, [op.input_grad(0)]))]


@lowering("CumSum")
def cumulative_sum(b: Builder, op: Signature, x: Tensor) -> Tensor:
    axis = normalize_axis(op.args["axis"], x.ndim)
    if not x.size:
        return x
    terms = b.converted(around(x, axis), "float64" if x.dtype in dtypes.FLOATS else "int64")
    sums, flags = b.new(terms.shape, terms.dtype), {name: op.args[name] for name in ("exclusive", "reverse")}
    b.call(indexing.on_device(indexing.running_sum, b.device, **flags), [terms], [sums])
    return b.converted(sums, x.dtype).reshape(*x.shape)


@gradient_maker("CumSum")
def make_cumulative_sum_gradient(op: ForwardOp) -> list[OperatorDef]:
    made = make_op("CumSum", [op.output_grad(0)], [op.input_grad(0)], reverse=not op.arg("reverse"))
    return [with_arguments_of(op, made)]


@lowering("ArgMax", "ArgMin")
def place_of_extreme(b: Builder, op: Signature, x: Tensor) -> Tensor:
    axis, is_last = normalize_axis(op.args["axis"], x.ndim), op.args["select_last_index"]
    size, data = x.shape[axis], around(x, axis)
    if not size:
        raise OpregError(f"axis {axis} of X {x.shape} is empty")
    value = b.load(data)
    best = b.reduce(value, [1], op.schema.name.removeprefix("Arg").lower())
    wins = node("eq", value, b.load(best)) | node("ne", value, value)
    place = select(wins, b.load(positions(b, size, 1)), b.scalar(0 if is_last else size))
    compute = "float64" if x.dtype in dtypes.FLOATS else "int64"
    places = b.filled(best.shape, "int64", place, reduce="max" if is_last else "min", compute=compute)
    return places.reshape(*x.shape[:axis], *[1] * op.args["keepdims"], *x.shape[axis + 1 :])
