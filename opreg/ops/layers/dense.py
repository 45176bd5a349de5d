"""Fully connected layers."""

from __future__ import annotations

from opreg.errors import OpregError
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder, check_output_shape
from opreg.ops.layers.products import prefers_blas
from opreg.ops.linear import gradients_by_ports
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering
from opreg.schema.layouts import as_matrix

gradients_by_ports("FC")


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
    product = b.matmul(rows, weights.T, by_weights=not prefers_blas(op))
    return b.map(b.load(product) + b.load(bias.reshape(bias.size)), x.dtype).reshape(*shape)


@lowering("FCGradient")
def fc_gradient(b: Builder, op: Signature, x: Tensor, w: Tensor, dy: Tensor) -> list[Tensor]:
    rows, weights, shape = _fc_matrices(op, x, w)
    check_output_shape("dY", dy, shape)
    dy = dy.reshape(rows.shape[0], shape[-1])
    # The sum goes first, so that it can fuse with the activation's gradient.
    db = b.reduce(b.load(dy), [0]).reshape(shape[-1])
    results = [b.converted(b.matmul(dy.T, rows), w.dtype).reshape(*w.shape), db]
    if op.output_count == 3:
        results.append(b.converted(b.matmul(dy, weights), x.dtype).reshape(*x.shape))
    return results


@gradient_maker("FCGradient")
def make_fc_gradient_gradient(op: ForwardOp) -> list[OperatorDef]:
    """Products alone, each only if a gradient reaches it: a penalty on dX costs two, not four."""
    axis, axis_w = op.arg("axis"), op.arg("axis_w")
    as_fc = {"axis_a": axis, "axis_b": axis_w, "trans_b": True}
    ops, terms = [], []
    if op.has_output_grad("dW"):
        ddw, like = op.output_grad("dW"), op.input_like("X")
        ops.append(make_op("MatMul", [op.input("dY"), ddw, like], [op.input_grad("X")], axis_a=-1, axis_b=axis_w))
        terms.append(make_op("MatMul", [op.input("X"), ddw, op.input_like("dY")], [], **as_fc))
    if op.output_count == 3 and op.has_output_grad("dX"):
        ddx, like = op.output_grad("dX"), op.input_like("W")
        inputs = [op.input("dY"), ddx, like]
        ops.append(make_op("MatMul", inputs, [op.input_grad("W")], axis_a=-1, axis_b=axis, trans_a=True))
        terms.append(make_op("MatMul", [ddx, op.input("W"), op.input_like("dY")], [], **as_fc))
    if op.has_output_grad("db"):
        ops.append(make_op("ZerosLike", [op.input_like("dY")], [op.temporary("zeros")]))
        terms.append(make_op("Add", [ops[-1].output[0], op.output_grad("db")], []))
    return ops + op.add_terms("dY", terms)
