"""The gradients of SoftmaxWithLoss, to any order. Caffe2's give none to labels and weights; exact ones do.

The loss is linear in the labels, in each row's share and in dloss. So the gradient of a gradient by one of those is
made of the same few operators, with the seed in that input's place.
"""

from __future__ import annotations

import math
from typing import Any

from opreg.gradients.forward_op import ForwardOp
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import gradient_maker

_BY_SCORES = "SoftmaxWithLossGradient"
_BY_LABELS = "SoftmaxWithLossLabelGradient"
_BY_WEIGHTS = "SoftmaxWithLossWeightGradient"


class _Made:
    """The operators of one gradient. A result goes `into` that blob, or else into a temporary."""

    def __init__(self, op: ForwardOp) -> None:
        self.op, self.ops, self.args = op, list[OperatorDef](), dict(op.signature.args)

    def add(self, op_type: str, *inputs: str, into: str = "", **args: Any) -> str:
        self.ops.append(make_op(op_type, inputs, [into or self.op.temporary(op_type.lower())], **args))
        return self.ops[-1].output[0]

    def own(self, op_type: str, *inputs: str, into: str = "", **changed: Any) -> str:
        """One that takes the arguments of the loss."""
        return self.add(op_type, *inputs, into=into, **self.args | changed)

    def as_gradient_of(self, position: int, value: str) -> None:
        like = self.op.input_like(position)
        self.add("CastGradient", like, self.add("ResizeLike", value, like), into=self.op.input_grad(position))

    def by_dloss(self, inputs: list[str], position: int) -> None:
        """The operator itself gives its slopes by dloss, if that is 1."""
        one = self.add("ConstantFill", inputs[position], value=1.0)
        slopes = self.own(self.op.definition.type, *inputs[:position], one, *inputs[position + 1 :])
        self.as_gradient_of(position, self.add("SumElements", self.add("Mul", self.op.output_grad(0), slopes)))

    def by_scores(self, x: str, label: str, weight: list[str], dloss: str) -> None:
        """X's gradient of the loss, for labels that need not add up to 1."""
        axis = self.args["axis"]
        logarithms = self.add("LogSoftmax", x, axis=axis)
        by_logarithms = self.own(_BY_SCORES, x, label, *weight, self.add("ZerosLike", x), dloss)
        self.add("LogSoftmaxGradient", logarithms, by_logarithms, into=self.op.input_grad("X"), axis=axis)

    def by_errors(self, factors: str, weight: list[str], dloss: str, p_position: int) -> None:
        """P's and the labels' gradients of sum(factors * (P - labels) * shares * dloss)."""
        inputs = [factors, self.add("ZerosLike", factors), *weight, factors, dloss]
        by_p = self.own(_BY_SCORES, *inputs, into=self.op.input_grad(p_position), label_prob=True)
        if self.op.exact and self.args["label_prob"]:
            self.as_gradient_of(1, self.add("Negative", by_p))


@gradient_maker("SoftmaxWithLoss")
def make_loss_gradient(op: ForwardOp) -> list[OperatorDef]:
    terms, others = [], []
    if op.has_output_grad("loss"):
        label, *weight = (op.input(position) for position in range(1, op.input_count))
        dloss = op.output_grad("loss")
        terms.append(make_op(_BY_SCORES, [op.input_like("X"), label, *weight, op.output("P"), dloss], []))
        for name, op_type, is_float in ("label", _BY_LABELS, op.arg("label_prob")), ("weight", _BY_WEIGHTS, weight):
            if op.exact and is_float:
                scores = op.input("X", ", for an exact gradient")
                others.append(make_op(op_type, [scores, label, dloss, *weight], [op.input_grad(name)]))
    if op.has_output_grad("P"):
        terms.append(make_op("SoftmaxGradient", [op.output("P"), op.output_grad("P")], [], axis=op.arg("axis")))
    return [*op.add_terms("X", terms), *others]


@gradient_maker(_BY_SCORES)
def make_score_gradient_gradient(op: ForwardOp) -> list[OperatorDef]:
    """dX is (P - labels) * shares * dloss."""
    made, ddx = _Made(op), op.output_grad("dX")
    label, *weight, p, dloss = (op.input(position) for position in range(1, op.input_count))
    made.by_errors(ddx, weight, dloss, op.input_count - 2)
    made.by_dloss([ddx, label, *weight, p, dloss], op.input_count - 1)
    if op.exact and weight:
        made.own(_BY_WEIGHTS, ddx, label, dloss, *weight, p, into=op.input_grad(2))
    return made.ops


@gradient_maker(_BY_LABELS)
def make_label_gradient_gradient(op: ForwardOp) -> list[OperatorDef]:
    made, seed = _Made(op), op.output_grad("dlabel")
    x, _, dloss, *weight = inputs = list(map(op.input, range(op.input_count)))
    made.by_scores(x, seed, weight, dloss)
    made.by_dloss(inputs, 2)
    if weight:
        made.own(_BY_WEIGHTS, x, seed, dloss, *weight, into=op.input_grad("weight"))
    return made.ops


@gradient_maker(_BY_WEIGHTS)
def make_weight_gradient_gradient(op: ForwardOp) -> list[OperatorDef]:
    made, seed = _Made(op), op.output_grad("dweight")
    x, label, dloss, weight, *p = inputs = list(map(op.input, range(op.input_count)))
    made.by_dloss(inputs, 2)
    if not op.arg("average_by_batch_size"):
        seed = _through_the_mean(made, weight, seed)
        made.args["average_by_batch_size"] = True
    if p:
        made.own(_BY_SCORES, x, label, seed, *p, dloss, into=op.input_grad("X"))
        made.by_errors(x, [seed], dloss, 4)
    else:
        made.by_scores(x, label, [seed], dloss)
        if op.arg("label_prob"):
            made.own(_BY_LABELS, x, label, dloss, seed, into=op.input_grad("label"))
    return made.ops


def _through_the_mean(made: _Made, weight: str, seed: str) -> str:
    """A weighted mean is a plain one with the weights over their own mean. Gives the slope of those along `seed`.

    It also writes the gradient of the weights. Where they add up to 0 all is 0, so the divisor is infinite there.
    """
    add, dweight = made.add, made.op.output("dweight")
    mean, seed_mean = add("AveragedLoss", weight), add("AveragedLoss", seed)
    mean = add("Where", add("EQ", mean, add("ZerosLike", mean)), add("ConstantFill", mean, value=math.inf), mean)
    total = add("Add", add("Mul", dweight, seed_mean), add("AveragedLoss", add("Mul", dweight, seed)))
    add("Div", add("Negative", total), mean, into=made.op.input_grad("weight"))
    return add("Div", add("Sub", seed, add("Mul", weight, add("Div", seed_mean, mean))), mean)
