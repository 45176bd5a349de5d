"""Products of matrices, and of stacks of them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from opreg.errors import OpregError
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.kernel import Shape
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering
from opreg.schema.layouts import as_matrix

BLAS = "BLAS"  # the engine


def prefers_blas(op: Signature) -> bool:
    """For its large products."""
    return BLAS in op.engine.split(",")


class _Product(NamedTuple):
    """`left @ right`, where each is a dense stack of matrices or, if it is `flipped`, the transpose of one."""

    left: Tensor
    right: Tensor
    flipped: tuple[bool, bool]
    batch: Shape
    shape: Shape  # of the output

    @property
    def stacked_shape(self) -> Shape:
        return (*self.batch, self.left.shape[-2], self.right.shape[-1])


def _product(op: Signature, first: Tensor, second: Tensor) -> _Product:
    is_batched = "broadcast" in op.args
    product = _of_stacks(op, first, second) if is_batched else _of_matrices(op, first, second)
    if product.left.shape[-1] != product.right.shape[-2]:
        raise OpregError(
            f"with these arguments A {first.shape} has {product.left.shape[-1]} columns, "
            f"but B {second.shape} has {product.right.shape[-2]} rows"
        )
    return product


def _of_matrices(op: Signature, first: Tensor, second: Tensor) -> _Product:
    flipped = op.args["trans_a"], op.args["trans_b"]
    left = first.reshape(*as_matrix(first.shape, op.args["axis_a"], "axis_a"))
    right = second.reshape(*as_matrix(second.shape, op.args["axis_b"], "axis_b"))
    left, right = left.T if flipped[0] else left, right.T if flipped[1] else right
    return _Product(left, right, flipped, (), (left.shape[0], right.shape[1]))


def _of_stacks(op: Signature, first: Tensor, second: Tensor) -> _Product:
    shapes, fewest = f"A {first.shape} and B {second.shape}", min(first.ndim, second.ndim)
    if not op.args["broadcast"] and (fewest < 2 or first.shape[:-2] != second.shape[:-2]):
        raise OpregError(f"{shapes} must be stacks of matrices with the same leading axes, unless broadcast=1")
    if not fewest:
        raise OpregError(f"{shapes} must each have at least one axis")
    try:
        batch = np.broadcast_shapes(first.shape[:-2], second.shape[:-2])
    except ValueError:
        raise OpregError(f"the leading axes of {shapes} do not broadcast") from None
    flipped = op.args["trans_a"] and first.ndim > 1, op.args["trans_b"] and second.ndim > 1
    left = first.reshape(1, first.size) if first.ndim == 1 else first.T if flipped[0] else first
    right = second.reshape(second.size, 1) if second.ndim == 1 else second.T if flipped[1] else second
    rows, columns = left.shape[-2:-1] if first.ndim > 1 else (), right.shape[-1:] if second.ndim > 1 else ()
    shape = (*batch, *rows, *columns) or (1,)  # Caffe2 gives the product of two vectors one axis.
    if math.prod(right.shape[:-2]) == 1 and not flipped[0]:  # One tall product is quicker than many small ones.
        return _Product(left.reshape(*as_matrix(left.shape, -1)), right.reshape(*right.shape[-2:]), flipped, (), shape)
    return _Product(left, right, flipped, batch, shape)


@lowering("MatMul", "BatchMatMul")
def multiply(b: Builder, op: Signature, first: Tensor, second: Tensor, like: Tensor | None = None) -> Tensor:
    product = _product(op, first, second)
    if like is not None and like.size != math.prod(product.shape):
        raise OpregError(f"Like {like.shape} must have as many elements as the product, {product.shape}")
    shape = product.shape if like is None else like.shape
    result = b.matmul(product.left, product.right, by_weights=not prefers_blas(op))
    return b.converted(result, first.dtype).reshape(*shape)


@lowering("MatMulGradient", "BatchMatMulGradient")
def multiply_gradient(b: Builder, op: Signature, first: Tensor, second: Tensor, dy: Tensor) -> list[Tensor]:
    product, factors = _product(op, first, second), op.args["factors"]
    if op.output_count != len(factors):
        raise OpregError(
            f"with factors={factors} the number of outputs must be {len(factors)}, found {op.output_count}"
        )
    if dy.shape != product.shape and not (op.args.get("reshaped") and dy.size == math.prod(product.shape)):
        raise OpregError(f"dY must have the output's shape, {product.shape}, found {dy.shape}")
    dy = dy.reshape(*product.stacked_shape)
    recipes = {
        "A": (first, product.left, product.flipped[0], dy, product.right.T),
        "B": (second, product.right, product.flipped[1], product.left.T, dy),
    }
    results = []
    for given, stack, is_flipped, left, right in map(recipes.__getitem__, factors):
        full = b.matmul(right.T, left.T) if is_flipped else b.matmul(left, right)
        own = (1,) * (full.ndim - stack.ndim) + stack.shape
        shared = [axis for axis in range(full.ndim - 2) if own[axis] != full.shape[axis]]
        total = b.reduce(b.load(full), shared, dtype=given.dtype) if shared else b.converted(full, given.dtype)
        results.append(total.reshape(*given.shape))
    return results


@gradient_maker("MatMul", "BatchMatMul")
def make_product_gradient(op: ForwardOp) -> list[OperatorDef]:
    inputs, outputs = [op.input("A"), op.input("B"), op.output_grad("Y")], [op.input_grad("A"), op.input_grad("B")]
    return [make_op(f"{op.definition.type}Gradient", inputs, outputs, reshaped=op.input_count == 3 or None)]


@gradient_maker("MatMulGradient", "BatchMatMulGradient")
def make_product_gradient_gradient(op: ForwardOp) -> list[OperatorDef]:
    """sum(dY * (A @ B)) is linear in each of the three, so a factor's gradient's gradient takes that factor's place."""
    forward = op.signature.schema.gradient_of
    args = {name: value for name, value in op.signature.args.items() if name != "factors"}
    is_reshaped = args.pop("reshaped", False)
    ops, terms = [], []
    for position, factor in zip(range(op.output_count), op.arg("factors")):
        if op.has_output_grad(position):
            other, seed = "B" if factor == "A" else "A", op.output_grad(position)
            pair = [seed, op.input("B")] if factor == "A" else [op.input("A"), seed]
            terms.append(make_op(forward, [*pair, op.input_like("dY")] if is_reshaped else pair, [], **args))
            inputs, outputs = [*pair, op.input("dY")], [op.input_grad(other)]
            ops.append(
                make_op(op.definition.type, inputs, outputs, factors=other, reshaped=is_reshaped or None, **args)
            )
    return ops + op.add_terms("dY", terms)
