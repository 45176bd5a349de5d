"""Gathering and scattering by indices that are known only at run time."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from opreg.backends import indexing
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import Node, node, select
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.kernel import Shape, dense_strides
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder, check_output_shape
from opreg.ops.linear import linear_gradients
from opreg.ops.tensors.indexes import check_indexes
from opreg.ops.tensors.ranges import positions
from opreg.ops.tensors.shapes import around
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering
from opreg.schema.layouts import as_matrix, normalize_axis


def take(b: Builder, x: Tensor, axis: int, indices: Tensor) -> Tensor:
    """X, which is dense, with the axes of `indices` in the place of `axis`. The caller has checked the indices."""
    data = around(x, axis)
    out = b.new((data.shape[0], indices.size, data.shape[2]), x.dtype)
    if out.size and x.size:
        b.call(indexing.on_device(indexing.take, b.device), [data, indices.reshape(indices.size)], [out])
    else:
        b.write((out, 0))
    return out.reshape(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])


def add_at(b: Builder, dy: Tensor, shape: Shape, axis: int, indices: Tensor, replaces: bool = False) -> Tensor:
    """The transpose of `take` from a tensor of `shape`, not yet rounded. With `replaces`, only last terms count."""
    total = around(b.new(shape, dtypes.compute_type(dy.dtype)), axis)
    terms = b.converted(dy, total.dtype).reshape(total.shape[0], indices.size, total.shape[2])
    if total.size and terms.size:
        function = indexing.put if replaces else indexing.add_at
        b.call(indexing.on_device(function, b.device), [terms, indices.reshape(indices.size)], [total])
    else:
        b.write((total, 0))
    return total.reshape(*shape)


class _Picks(NamedTuple):
    """Any gather is `take` along one axis of X in another shape."""

    shape: Shape
    axis: int
    indices: Tensor

    @property
    def output(self) -> Shape:
        return (*self.shape[: self.axis], *self.indices.shape, *self.shape[self.axis + 1 :])


def _check(b: Builder, op: Signature, indices: Tensor, size: int) -> None:
    low = -size if op.args.get("wrap_indices", True) else 0
    check_indexes(b, indices, low, size, f"index {{index}}{{where}} is out of range for an axis of size {size}")


def _in_rows(b: Builder, op: Signature, x: Tensor, given: list[Tensor | None], shape: Shape) -> _Picks:
    """One index into X's first axes together. Where an axis is given no indices, it follows that axis of `shape`."""
    row: Node | float = 0
    for axis, (indices, stride) in enumerate(zip(given, dense_strides(x.shape[: len(given)]))):
        if indices is None:
            place = b.load(positions(b, shape[axis], len(shape) - axis - 1))
        else:
            _check(b, op, indices, x.shape[axis])
            place = b.load(indices)
            place = select(place < 0, place + b.scalar(x.shape[axis]), place)
        row = row + place * b.scalar(stride)
    return _Picks((as_matrix(x.shape, len(given))[0], *x.shape[len(given) :]), 0, b.filled(shape, "int64", row))


def _along_an_axis(b: Builder, op: Signature, x: Tensor, indices: Tensor) -> _Picks:
    axis = normalize_axis(op.args["axis"], x.ndim)
    if not op.args["match_outer"]:
        _check(b, op, indices, x.shape[axis])
        return _Picks(x.shape, axis, indices)
    if indices.shape[:axis] != x.shape[:axis]:
        raise OpregError(f"with match_outer, indices {indices.shape} and X {x.shape} must share {axis} leading axes")
    return _in_rows(b, op, x, [*[None] * axis, indices], indices.shape)


def _elements(b: Builder, op: Signature, x: Tensor, indices: Tensor) -> _Picks:
    axis = normalize_axis(op.args["axis"], x.ndim)
    if indices.ndim != x.ndim or any(i != axis and indices.shape[i] > size for i, size in enumerate(x.shape)):
        raise OpregError(f"indices {indices.shape} must have the rank of X {x.shape}, and fit it off axis {axis}")
    return _in_rows(b, op, x, [indices if i == axis else None for i in range(x.ndim)], indices.shape)


def _by_tuples(b: Builder, op: Signature, x: Tensor, indices: Tensor) -> _Picks:
    shared = op.args.get("batch_dims", 0)
    if shared >= indices.ndim or not 1 <= indices.shape[-1] <= x.ndim - shared:
        raise OpregError(
            f"with batch_dims={shared}, the last axis of indices {indices.shape} must name some axes of X {x.shape}"
        )
    if indices.shape[:shared] != x.shape[:shared]:
        raise OpregError(f"indices {indices.shape} and X {x.shape} must share {shared} leading axes")
    *shape, depth = indices.shape
    parts = [b.copy(indices.narrow(len(shape), each, 1)).reshape(*shape) for each in range(depth)]
    return _in_rows(b, op, x, [*[None] * shared, *parts], tuple(shape))


_PICKERS: dict[str, Callable[..., _Picks]] = {
    "Gather": _along_an_axis,
    "GatherElements": _elements,
    "GatherND": _by_tuples,
}
linear_gradients(*_PICKERS)


@lowering(*_PICKERS)
def gather(b: Builder, op: Signature, x: Tensor, indices: Tensor) -> Tensor:
    picks = _PICKERS[op.schema.name](b, op, x, indices)
    return take(b, x.reshape(*picks.shape), picks.axis, picks.indices)


@lowering(*(f"{name}Gradient" for name in _PICKERS))
def gather_gradient(b: Builder, op: Signature, x: Tensor, indices: Tensor, dy: Tensor) -> Tensor:
    picks = _PICKERS[op.schema.gradient_of](b, op, x, indices)
    check_output_shape("dY", dy, picks.output)
    return b.converted(add_at(b, dy, *picks), x.dtype).reshape(*x.shape)


@lowering("ScatterND", "ScatterElements")
def scatter(b: Builder, op: Signature, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    picks = _PICKERS[op.schema.name.replace("Scatter", "Gather")](b, op, x, indices)
    replaces = op.args["reduction"] == "none"
    if updates.shape != picks.output:
        raise OpregError(f"updates must have the shape that the indices pick, {picks.output}, found {updates.shape}")
    old, new = b.load(x.reshape(*picks.shape)), b.load(add_at(b, updates, *picks, replaces))
    if not replaces:
        return b.map(old + new, x.dtype).reshape(*x.shape)
    ones = b.filled(picks.indices.shape, dtypes.compute_type(x.dtype), 1)
    is_named = add_at(b, ones, (picks.shape[0], *[1] * (len(picks.shape) - 1)), 0, picks.indices, replaces)
    return b.map(select(node("ne", b.load(is_named), 0), new, old), x.dtype).reshape(*x.shape)


@gradient_maker("ScatterND", "ScatterElements")
def make_scatter_gradient(op: ForwardOp) -> list[OperatorDef]:
    dy, indices, zeros = op.output_grad("Y"), op.input("indices"), op.temporary("zeros")
    name, axis = op.definition.type, op.signature.args.get("axis")
    made = [make_op(name.replace("Scatter", "Gather"), [dy, indices], [op.input_grad("updates")], axis=axis)]
    if op.arg("reduction") == "add":
        op.pass_gradient("X")
        return made
    made.append(make_op("ZerosLike", [op.input_like("updates")], [zeros]))
    return [*made, make_op(name, [dy, indices, zeros], [op.input_grad("X")], axis=axis)]
