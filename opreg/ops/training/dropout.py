"""Dropout and its gradient."""

from __future__ import annotations

from typing import Any

from opreg.base import dtypes
from opreg.errors import GradientError, OpregError
from opreg.formula.nodes import Node, node, select
from opreg.formula.random import KEY_LIMIT
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering


def _scaled_where(b: Builder, op: Signature, is_kept: Node, x: Tensor) -> Node:
    ratio = op.args["ratio"]
    return select(is_kept, b.load(x) * b.scalar(1 / (1 - ratio) if ratio < 1 else 0), 0)


def _draw_keys(generator: Any, keys: Any) -> None:
    keys[...] = generator.random(2) * KEY_LIMIT


@lowering("Dropout")
def dropout(b: Builder, op: Signature, x: Tensor) -> list[Tensor]:
    y, mask = b.new(x.shape, x.dtype), b.new(x.shape, "bool")
    if op.args["is_test"]:
        results = [(y, b.load(x)), (mask, b.scalar(1))]
    else:
        keys = b.random((2,), "int32", _draw_keys)
        drawn = node("random", *(b.load(keys.narrow(0, number, 1).reshape()) for number in range(2)))
        is_kept = drawn >= b.scalar(op.args["ratio"])
        results = [(y, _scaled_where(b, op, is_kept, x)), (mask, select(is_kept, 1, 0))]
    b.write(*results[: op.output_count], compute=dtypes.compute_type(x.dtype))
    return [y, mask]


@lowering("DropoutGrad")
def dropout_grad(b: Builder, op: Signature, dy: Tensor, mask: Tensor | None = None) -> Tensor:
    if op.args["is_test"]:
        return dy
    if mask is None or mask.shape != dy.shape:
        raise OpregError(f"without is_test it needs a mask of dY's shape, {dy.shape}, found {mask and mask.shape}")
    return b.map(_scaled_where(b, op, b.load(mask) > 0, dy), dy.dtype)


@gradient_maker("Dropout")
def make_dropout_gradient(op: ForwardOp) -> list[OperatorDef]:
    if not op.arg("is_test") and op.output_count < 2:
        raise GradientError("its gradient reads the mask; give Dropout a second output")
    mask = [] if op.arg("is_test") else [op.output("mask")]
    return [make_op("DropoutGrad", [op.output_grad("Y"), *mask], [op.input_grad("X")])]


@gradient_maker("DropoutGrad")
def make_dropout_grad_gradient(op: ForwardOp) -> list[OperatorDef]:
    mask = [] if op.arg("is_test") else [op.input("mask")]
    return [make_op("DropoutGrad", [op.output_grad("dX"), *mask], [op.input_grad("dY")], **op.signature.args)]
