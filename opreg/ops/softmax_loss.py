"""Softmax and cross-entropy in one operator."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import ONE, Node, node, select
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder
from opreg.ops.losses import is_label
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering
from opreg.schema.layouts import RULES, normalize_axis


def _rows(op: Signature, x: Tensor) -> Tensor:
    if not x.ndim:
        raise OpregError("X must have a row of scores for each label, found a scalar")
    return x.reshape(*RULES["rows"]([(op.schema.inputs[0], x.shape)], op.args).space)


def _targets(b: Builder, op: Signature, x: Tensor, label: Tensor) -> Node:
    """The probability that each element should have."""
    count, classes = _rows(op, x).shape
    if (label.dtype in dtypes.FLOATS) != op.args["label_prob"]:
        expected = "floating-point with label_prob" if op.args["label_prob"] else "int32 or int64 without label_prob"
        raise OpregError(f"input label must be {expected}, found {label.dtype}")
    if op.args["label_prob"]:
        if label.shape not in (x.shape, (count, classes)):
            raise OpregError(f"with label_prob the labels must have X's shape, {x.shape}, found {label.shape}")
        return b.load(label.reshape(count, classes))
    leading = x.shape[: normalize_axis(op.args["axis"], x.ndim, may_equal_rank=True)]
    if label.size == count and label.shape in (leading, (*leading, 1)):
        label = label.reshape(count)
    return select(is_label(b, label, count, classes), 1, 0)


def _check_distributions(labels: Any) -> None:
    tolerance = 1e-4 if labels.itemsize > 2 else 1e-2
    labels = labels if labels.itemsize > 2 else labels.astype(np.float32)
    is_sound = (abs(labels.sum(axis=1, dtype=np.float64) - 1) <= tolerance) & (labels.min(axis=1, initial=0) >= 0)
    if not is_sound.all():
        row = is_sound.argmin()
        raise OpregError(
            f"with label_prob each row of labels must add up to 1, with none negative; row {row} adds up to "
            f"{labels[row].sum():.6g} and its least is {labels[row].min(initial=np.inf):.6g}"
        )


def _shares(b: Builder, op: Signature, rows: Tensor, weight: Tensor | None) -> Node:
    """The factor of each row's cross-entropy in the loss."""
    count = rows.shape[0]
    if weight is not None and weight.size != count:
        raise OpregError(f"weight must have one element for each of the {count} rows, found shape {weight.shape}")
    each = ONE if weight is None else b.load(weight.reshape(count, 1))
    if weight is None or op.args["average_by_batch_size"]:
        factor = b.scalar(op.args["scale"] / max(count, 1))
        return factor if weight is None else each * factor
    total = b.load(b.reduce(each, [0], dtype=dtypes.compute_type(rows.dtype)))
    return each * b.load(b.map(select(node("eq", total, 0), 0, b.scalar(op.args["scale"]) / total)))


@lowering("SoftmaxWithLoss")
def softmax_with_loss(
    b: Builder, op: Signature, x: Tensor, label: Tensor, weight: Tensor | None = None
) -> list[Tensor]:
    rows, target = _rows(op, x), _targets(b, op, x, label)
    if op.args["label_prob"]:
        b.check(_check_distributions, label.reshape(*rows.shape))
    score, compute = b.load(rows), dtypes.compute_type(x.dtype)
    shifted = select(node("eq", score, math.inf), 0, score - node("row_max", score))
    power = node("exp", shifted)
    total = node("row_sum", power)
    # A class that is masked by a score of -inf must not give 0 * inf.
    picked = node("row_sum", select(target > 0, target * shifted, 0))
    p, losses = b.new(rows.shape, x.dtype), b.new((rows.shape[0], 1), compute)
    b.write((p, power * (1 / total)), (losses, node("log", total) - picked), compute=compute)
    share = _shares(b, op, rows, weight)
    loss = b.reduce(select(node("eq", share, 0), 0, b.load(losses) * share), [0], dtype=x.dtype)
    return [p.reshape(*x.shape), loss.reshape()]


@lowering("SoftmaxWithLossGradient")
def softmax_with_loss_gradient(b: Builder, op: Signature, x: Tensor, label: Tensor, *rest: Tensor) -> Tensor:
    rows, weight, (p, dloss) = _rows(op, x), rest[0] if len(rest) == 3 else None, rest[-2:]
    if (p.shape, p.dtype) != (x.shape, x.dtype):
        raise OpregError(f"P must have X's type and shape, {x.dtype}{x.shape}, found {p.dtype}{p.shape}")
    if dloss.size != 1:
        raise OpregError(f"dloss must have one element, found shape {dloss.shape}")
    error = b.load(p.reshape(*rows.shape)) - _targets(b, op, x, label)
    value = error * (_shares(b, op, rows, weight) * b.load(dloss.reshape()))
    return b.map(value, x.dtype, dtypes.compute_type(x.dtype)).reshape(*x.shape)


@gradient_maker("SoftmaxWithLoss")
def make_softmax_with_loss_gradient(op: ForwardOp) -> list[OperatorDef]:
    terms = []
    if op.has_output_grad("loss"):
        given = [op.input(position) for position in range(1, op.input_count)]
        inputs = [op.input_like("X"), *given, op.output("P"), op.output_grad("loss")]
        terms.append(make_op("SoftmaxWithLossGradient", inputs, []))
    if op.has_output_grad("P"):
        terms.append(make_op("SoftmaxGradient", [op.output("P"), op.output_grad("P")], [], axis=op.arg("axis")))
    return op.add_terms("X", terms)


@gradient_maker("SoftmaxWithLossGradient")
def make_softmax_with_loss_gradient_gradient(op: ForwardOp) -> list[OperatorDef]:
    """dX is (P - targets) * shares * dloss, so the operator itself gives its slopes by P and by dloss."""
    p, dloss, ddx, args = op.input_count - 2, op.input_count - 1, op.output_grad("dX"), op.signature.args
    label, *weight = (op.input(position) for position in range(1, p))
    zeros, one, slopes, products, total = map(op.temporary, ("zeros", "one", "slopes", "products", "total"))
    without_targets = [ddx, zeros, *weight, ddx, op.input(dloss)]
    return [
        make_op("ZerosLike", [ddx], [zeros]),
        make_op("SoftmaxWithLossGradient", without_targets, [op.input_grad(p)], **{**args, "label_prob": True}),
        make_op("ConstantFill", [op.input_like(dloss)], [one], value=1.0),
        make_op("SoftmaxWithLossGradient", [ddx, label, *weight, op.input(p), one], [slopes], **args),
        make_op("Mul", [ddx, slopes], [products]),
        make_op("SumElements", [products], [total]),
        make_op("ResizeLike", [total, op.input_like(dloss)], [op.input_grad(dloss)]),
    ]
