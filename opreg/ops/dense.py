"""Fully connected layers and matrix products."""

from __future__ import annotations

from opreg.errors import OpregError
from opreg.forward_op import ForwardOp
from opreg.program.builder import Builder
from opreg.program.tensor import Tensor
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering
from opreg.schema.layouts import as_matrix


def _fc_matrices(op: Signature, x: Tensor, w: Tensor) -> tuple[Tensor, Tensor, tuple[int, ...]]:
    """X and W as matrices, and the output's shape."""
    rows, weights = x.reshape(*as_matrix(x.shape, op.args["axis"])), w.reshape(*as_matrix(w.shape, op.args["axis_w"]))
    if rows.shape[1] != weights.shape[1]:
        raise OpregError(
            f"X {x.shape} has {rows.shape[1]} features from axis {op.args['axis']} on, "
            f"but W {w.shape} takes {weights.shape[1]}"
        )
    return rows, weights, (*x.shape[: op.args["axis"]], weights.shape[0])


@lowering("FC")
def fc(b: Builder, op: Signature, x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    rows, weights, shape = _fc_matrices(op, x, w)
    if bias.size != shape[-1]:
        raise OpregError(f"b must have one element for each of W's {shape[-1]} rows, found shape {bias.shape}")
    return b.map(b.load(b.matmul(rows, weights.T)) + b.load(bias.reshape(bias.size)), x.dtype).reshape(*shape)


@lowering("FCGradient")
def fc_gradient(b: Builder, op: Signature, x: Tensor, w: Tensor, dy: Tensor) -> list[Tensor]:
    rows, weights, shape = _fc_matrices(op, x, w)
    if dy.shape != shape:
        raise OpregError(f"dY must have the output's shape, {shape}, found {dy.shape}")
    dy = dy.reshape(rows.shape[0], shape[-1])
    # The sum goes first, so that it can fuse with the activation's gradient.
    db = b.reduce(b.load(dy), [0]).reshape(shape[-1])
    results = [b.converted(b.matmul(dy.T, rows), w.dtype).reshape(*w.shape), db]
    if op.output_count == 3:
        results.append(b.converted(b.matmul(dy, weights), x.dtype).reshape(*x.shape))
    return results


@gradient_maker("FC")
def make_fc_gradient(op: ForwardOp) -> list[OperatorDef]:
    inputs = [op.input("X"), op.input("W"), op.output_grad("Y")]
    return [make_op("FCGradient", inputs, [op.input_grad("W"), op.input_grad("b"), op.input_grad("X")])]
