"""Losses and metrics that take labels."""

from __future__ import annotations

from typing import Any

from opreg.errors import OpregError
from opreg.formula.nodes import Node, node, select
from opreg.forward_op import ForwardOp
from opreg.program.builder import Builder
from opreg.program.tensor import Tensor
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering
from opreg.schema.layouts import as_matrix

# Caffe2's floor under a probability, which keeps the loss finite.
SMALLEST_PROBABILITY = 1e-20
MAX_CLASSES = 2**24  # Labels are compared as float32.


def is_label(b: Builder, label: Tensor, rows: int, classes: int) -> Node:
    """True in each row's labelled column. Labels are checked on every run."""
    if label.shape not in ((rows,), (rows, 1)) and not (rows == 1 and label.shape == ()):
        raise OpregError(f"the labels must have shape ({rows},) or ({rows}, 1), found {label.shape}")
    if classes > MAX_CLASSES:
        raise OpregError(f"there are {classes:,} classes; the limit is {MAX_CLASSES:,}")
    unsigned = f"u{label.dtype}"

    def check(labels: Any) -> None:
        # As unsigned numbers the negative ones are huge, so one search finds both faults.
        wrapped = labels.view(unsigned)
        if rows and wrapped.item(row := wrapped.argmax()) >= classes:
            raise OpregError(f"label {labels.item(row)} in row {row} is out of range for {classes} classes")

    b.check(check, label)
    return node("eq", node("column"), b.load(label.reshape(rows, 1)))


def _probabilities(x: Tensor) -> Tensor:
    if not x.ndim:
        raise OpregError("X must have a row of probabilities for each label, found a scalar")
    return x.reshape(1, x.size) if x.ndim == 1 else x.reshape(*as_matrix(x.shape, 1))


@lowering("LabelCrossEntropy")
def label_cross_entropy(b: Builder, op: Signature, x: Tensor, label: Tensor) -> Tensor:
    rows = _probabilities(x)
    picked = b.new((rows.shape[0], 1), x.dtype)
    b.write((picked, node("row_sum", select(is_label(b, label, *rows.shape), b.load(rows), 0))))
    return b.map(-node("log", node("max", b.load(picked), SMALLEST_PROBABILITY))).reshape(rows.shape[0])


@lowering("LabelCrossEntropyGradient")
def label_cross_entropy_gradient(b: Builder, op: Signature, x: Tensor, label: Tensor, dy: Tensor) -> Tensor:
    rows = _probabilities(x)
    if dy.shape != rows.shape[:1]:
        raise OpregError(f"dY must have the output's shape, {rows.shape[:1]}, found {dy.shape}")
    slope = -b.load(dy.reshape(dy.size, 1)) / node("max", b.load(rows), SMALLEST_PROBABILITY)
    return b.map(select(is_label(b, label, *rows.shape), slope, 0), x.dtype).reshape(*x.shape)


@gradient_maker("LabelCrossEntropy")
def make_label_cross_entropy_gradient(op: ForwardOp) -> list[OperatorDef]:
    inputs = [op.input("X"), op.input("label"), op.output_grad("Y")]
    return [make_op("LabelCrossEntropyGradient", inputs, [op.input_grad("X")])]
