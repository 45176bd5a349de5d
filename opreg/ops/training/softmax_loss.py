"""Softmax and cross-entropy in one operator."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import ONE, Node, node, select
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder
from opreg.ops.training.losses import is_label
from opreg.registry import Signature, lowering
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


def _shifted(score: Node) -> tuple[Node, Node]:
    """The scores less their row's largest, and the sum of the exponentials of those."""
    shifted = select(node("eq", score, math.inf), 0, score - node("row_max", score))
    return shifted, node("row_sum", node("exp", shifted))


def _masked_sum(factor: Node, value: Node) -> Node:
    """A class that is masked by a score of -inf must not give 0 * inf."""
    return node("row_sum", select(node("eq", factor, 0), 0, factor * value))


def _entropy(op: Signature, shifted: Node, total: Node, target: Node) -> Node:
    """Of each row. It is linear in soft labels, which add up to 1 only roughly."""
    whole = node("log", total) * node("row_sum", target) if op.args["label_prob"] else node("log", total)
    return whole - _masked_sum(target, shifted)


@lowering("SoftmaxWithLoss")
def softmax_with_loss(
    b: Builder, op: Signature, x: Tensor, label: Tensor, weight: Tensor | None = None
) -> list[Tensor]:
    rows, target = _rows(op, x), _targets(b, op, x, label)
    if op.args["label_prob"]:
        b.check(_check_distributions, label.reshape(*rows.shape))
    compute, (shifted, total) = dtypes.compute_type(x.dtype), _shifted(b.load(rows))
    p, losses = b.new(rows.shape, x.dtype), b.new((rows.shape[0], 1), compute)
    b.write((p, node("exp", shifted) * (1 / total)), (losses, _entropy(op, shifted, total, target)), compute=compute)
    share = _shares(b, op, rows, weight)
    loss = b.reduce(select(node("eq", share, 0), 0, b.load(losses) * share), [0], dtype=x.dtype)
    return [p.reshape(*x.shape), loss.reshape()]


def _seed(b: Builder, dloss: Tensor) -> Node:
    if dloss.size != 1:
        raise OpregError(f"dloss must have one element, found shape {dloss.shape}")
    return b.load(dloss.reshape())


def _errors(b: Builder, op: Signature, x: Tensor, label: Tensor, p: Tensor) -> Node:
    if (p.shape, p.dtype) != (x.shape, x.dtype):
        raise OpregError(f"P must have X's type and shape, {x.dtype}{x.shape}, found {p.dtype}{p.shape}")
    return b.load(_rows(op, p)) - _targets(b, op, x, label)


@lowering("SoftmaxWithLossGradient")
def softmax_with_loss_gradient(b: Builder, op: Signature, x: Tensor, label: Tensor, *rest: Tensor) -> Tensor:
    rows, weight, (p, dloss) = _rows(op, x), rest[0] if len(rest) == 3 else None, rest[-2:]
    value = _errors(b, op, x, label, p) * (_shares(b, op, rows, weight) * _seed(b, dloss))
    return b.map(value, x.dtype, dtypes.compute_type(x.dtype)).reshape(*x.shape)


@lowering("SoftmaxWithLossLabelGradient")
def label_gradient(
    b: Builder, op: Signature, x: Tensor, label: Tensor, dloss: Tensor, weight: Tensor | None = None
) -> Tensor:
    rows, target, compute = _rows(op, x), _targets(b, op, x, label), dtypes.compute_type(x.dtype)
    (shifted, total), factor = _shifted(b.load(rows)), _shares(b, op, rows, weight) * _seed(b, dloss)
    is_masked = node("eq", factor, 0) | (node("eq", target, 0) & node("eq", shifted, -math.inf))
    slope = select(is_masked, 0, (node("log", total) - shifted) * factor)
    return b.map(slope, label.dtype, compute).reshape(*label.shape)


@lowering("SoftmaxWithLossWeightGradient")
def weight_gradient(
    b: Builder, op: Signature, x: Tensor, label: Tensor, dloss: Tensor, weight: Tensor, p: Tensor | None = None
) -> Tensor:
    rows, compute = _rows(op, x), dtypes.compute_type(x.dtype)
    terms, share = b.new((rows.shape[0], 1), compute), _shares(b, op, rows, weight)
    if p is None:
        b.write((terms, _entropy(op, *_shifted(b.load(rows)), _targets(b, op, x, label))), compute=compute)
    else:
        b.write((terms, _masked_sum(_errors(b, op, x, label, p), b.load(rows))), compute=compute)
    term, each = b.load(terms), b.load(weight.reshape(weight.size, 1))
    if op.args["average_by_batch_size"]:
        slope = term * _shares(b, op, rows, None)
    else:
        mean = b.load(b.reduce(select(node("eq", share, 0), 0, term * share), [0], dtype=compute))
        total = b.load(b.reduce(each, [0], dtype=compute))
        slope = select(node("eq", total, 0), 0, (term * b.scalar(op.args["scale"]) - mean) / total)
    is_masked = node("eq", each, 0) & ~(abs(term) < math.inf)
    return b.map(select(is_masked, 0, slope * _seed(b, dloss)), weight.dtype, compute).reshape(*weight.shape)
