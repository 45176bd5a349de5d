"""The gradient of an operator that stands alone, under Caffe2's plain names."""

from __future__ import annotations

from collections.abc import Sequence

from opreg.errors import GradientError, OpregError, prefixed
from opreg.gradients.given import function_without_schema, gradient_of
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry.definitions import entry_of
from opreg.registry.signatures import describe_op, signature_of


class _PlainNames:
    def __init__(self, op: OperatorDef, keeps_shapes: bool) -> None:
        self._op, self._keeps_shapes, self._temporaries = op, keeps_shapes, 0

    def forward_value(self, position: int, is_output: bool, shape_only: bool, why: str) -> str:
        name = (self._op.output if is_output else self._op.input)[position]
        if not is_output and name in self._op.output and not (shape_only and self._keeps_shapes):
            raise GradientError(
                f"its gradient reads the input {name!r}{why}, which it overwrites. Give the output a name of its own"
            )
        return name

    def input_grad(self, position: int) -> str:
        name = self._op.input[position]
        repeats = self._op.input[:position].count(name)
        return f"_{name}_grad_autosplit_{repeats - 1}" if repeats else f"{name}_grad"

    def temporary(self, hint: str) -> str:
        self._temporaries += 1
        return f"_{self._op.output[0]}_grad_{hint}_{self._temporaries}"


def gradient_for_op(
    op: OperatorDef, output_grads: Sequence[str | None], exact: bool = False
) -> tuple[list[OperatorDef], list[str | None]]:
    try:
        if not function_without_schema(op):
            signature_of(op, list(op.input), list(op.output))
        if len(output_grads) != len(op.output):
            raise GradientError(f"expected a gradient or None for each of its outputs, found {len(output_grads)}")
        if not any(output_grads):
            return [], [None] * len(op.input)
        entry = entry_of(op)
        gradient = gradient_of(op, output_grads, _PlainNames(op, bool(entry and entry.has_formula)), exact)
    except OpregError as error:
        raise prefixed(f"operator ({describe_op(op.type, op.input, op.output)})", error) from None
    return gradient.ops, [(gradient.written | gradient.passed_on).get(index) for index in range(len(op.input))]
