"""Losses and metrics that take labels."""

from __future__ import annotations

from opreg.errors import OpregError
from opreg.formula.nodes import Node, node, select
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder, check_output_shape
from opreg.ops.linear import gradients_by_ports, linear_gradients
from opreg.ops.tensors.indexes import check_indexes
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering
from opreg.schema.layouts import as_matrix

# Caffe2's floor under a probability, which keeps the loss finite.
SMALLEST_PROBABILITY = 1e-20
MAX_CLASSES = 2**24  # Labels are compared as float32.

linear_gradients("PickLabel")
gradients_by_ports("LabelCrossEntropy")


def is_label(b: Builder, label: Tensor, rows: int, classes: int) -> Node:
    """True in each row's labelled column. Labels are checked on every run."""
    if label.shape not in ((rows,), (rows, 1)) and not (rows == 1 and label.shape == ()):
        raise OpregError(f"the labels must have shape ({rows},) or ({rows}, 1), found {label.shape}")
    if classes > MAX_CLASSES:
        raise OpregError(f"there are {classes:,} classes; the limit is {MAX_CLASSES:,}")
    message = f"label {{index}}{{where}} is out of range for {classes} classes"
    check_indexes(b, label.reshape(rows), 0, classes, message)
    return node("eq", node("column"), b.load(label.reshape(rows, 1)))


def _rows(x: Tensor) -> Tensor:
    if not x.ndim:
        raise OpregError("X must have a row for each label, found a scalar")
    return x.reshape(1, x.size) if x.ndim == 1 else x.reshape(*as_matrix(x.shape, 1))


@lowering("PickLabel")
def pick_label(b: Builder, op: Signature, x: Tensor, label: Tensor) -> Tensor:
    rows = _rows(x)
    picked = node("row_sum", select(is_label(b, label, *rows.shape), b.load(rows), 0))
    return b.filled((rows.shape[0], 1), x.dtype, picked).reshape(rows.shape[0])


@lowering("LabelCrossEntropy")
def label_cross_entropy(b: Builder, op: Signature, x: Tensor, label: Tensor) -> Tensor:
    return b.map(-node("log", node("max", b.load(pick_label(b, op, x, label)), SMALLEST_PROBABILITY)))


@lowering("LabelCrossEntropyGradient", "PickLabelGradient")
def gradient_at_labels(b: Builder, op: Signature, x: Tensor, label: Tensor, dy: Tensor) -> Tensor:
    rows = _rows(x)
    check_output_shape("dY", dy, rows.shape[:1])
    slope = b.load(dy.reshape(dy.size, 1))
    if op.schema.gradient_of == "LabelCrossEntropy":
        slope = -slope / node("max", b.load(rows), SMALLEST_PROBABILITY)
    return b.filled(rows.shape, x.dtype, select(is_label(b, label, *rows.shape), slope, 0)).reshape(*x.shape)


@gradient_maker("LabelCrossEntropyGradient")
def make_label_cross_entropy_gradient_gradient(op: ForwardOp) -> list[OperatorDef]:
    """At a label dX is -dY / X, so dY's gradient is -ddX / X, and X's is that times -dY / X."""
    x, label, by_dy = op.input("X"), op.input("label"), op.input_grad("dY")
    picked, spread, product = op.temporary("picked"), op.temporary("spread"), op.temporary("product")
    return [
        make_op("PickLabel", [op.output_grad("dX"), label], [picked]),
        make_op("LabelCrossEntropyGradient", [x, label, picked], [spread]),
        make_op("PickLabel", [spread, label], [by_dy]),
        make_op("Mul", [by_dy, op.input("dY")], [product]),
        make_op("LabelCrossEntropyGradient", [x, label, product], [op.input_grad("X")]),
    ]


@gradient_maker("SigmoidCrossEntropyWithLogits")
def make_sigmoid_cross_entropy_gradient(op: ForwardOp) -> list[OperatorDef]:
    """Caffe2's gradient operator has one output, so it refuses one that has the targets' gradient too."""
    wanted = ["X", "T"] if op.exact or op.arg("grad_on_targets") else ["X"]
    inputs, outputs = [op.output_grad("Y"), op.input("X"), op.input("T")], map(op.input_grad, wanted)
    return [make_op(f"{op.definition.type}Gradient", inputs, outputs, grad_on_targets=op.exact or None)]


@lowering("Accuracy")
def accuracy(b: Builder, op: Signature, x: Tensor, label: Tensor) -> Tensor:
    rows = _rows(x)
    count = rows.shape[0]
    score, here = b.load(rows), is_label(b, label, *rows.shape)
    own = node("row_sum", select(here, score, 0))
    ahead = select(
        node("column") < b.load(label.reshape(count, 1)), select(score < own, 0, 1), select(score <= own, 0, 1)
    )
    is_hit = (node("row_sum", ahead) < b.scalar(op.args["top_k"])) & node("eq", own, own)
    hits = b.filled((count, 1), "float32", select(is_hit, 1, 0)).reshape(count)
    return b.reduce(b.load(hits), [0], divisor=max(count, 1)).reshape()
