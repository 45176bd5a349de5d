"""Gradient functions in Caffe2's form: `function(op, g_output) -> (ops, g_input)`, which name their own blobs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from opreg.errors import GradientError
from opreg.gradients.forward_op import BlobNamer, ForwardOp
from opreg.gradients.makers import Gradient, inherit_device, make_gradient
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import registry
from opreg.registry.definitions import as_built_in, entry_of
from opreg.registry.signatures import signature_of


def gradient_of(op: OperatorDef, output_grads: Sequence[str | None], names: BlobNamer, exact: bool = False) -> Gradient:
    """As `make_gradient`, also for an operator that has such a function and no schema."""
    if function := function_without_schema(op):
        return _called(function, op, output_grads, names.input_grad)
    return make_gradient(op, signature_of(op, op.input[:], op.output[:]), output_grads, names, exact)


def function_without_schema(op: OperatorDef) -> Callable[..., Any] | None:
    return None if entry_of(op) else registry.code(op.type).gradient_function


def as_maker(function: Callable[..., Any]) -> Callable[[ForwardOp], list[OperatorDef]]:
    def make(op: ForwardOp) -> list[OperatorDef]:
        grads = [op.output_grad(index) if op.has_output_grad(index) else None for index in range(op.output_count)]
        gradient = _called(function, op.definition, grads, op.input_grad)
        for position, name in gradient.passed_on.items():
            op.pass_gradient(position, grads.index(name))
        return gradient.ops

    return make


def _returned(
    function: Callable[..., Any], op: OperatorDef, output_grads: Sequence[str | None]
) -> tuple[list[OperatorDef], list[str | None]]:
    match returned := function(op, list(output_grads)):
        case [None | OperatorDef() | [*_] as made, [*grads]] if len(grads) == len(op.input):
            ops = [made] if isinstance(made, OperatorDef) else list(made or ())
            if any(isinstance(grad, tuple | list) for grad in grads):
                raise GradientError("sparse gradients are not supported")
            if all(isinstance(each, OperatorDef) for each in ops):
                copies = [OperatorDef.FromString(each.SerializeToString()) for each in ops]
                return copies, [grad.decode() if isinstance(grad, bytes) else grad and str(grad) for grad in grads]
    raise GradientError(
        f"the gradient function of {op.type} must return its operators, and a blob or None for each of the "
        f"{len(op.input)} input(s); found {returned!r:.80}"
    )


def _called(
    function: Callable[..., Any], op: OperatorDef, output_grads: Sequence[str | None], name_for: Callable[[int], str]
) -> Gradient:
    """Inputs' gradients take the names that the backward pass gives them, which differ where a blob is read twice."""
    ops, grads = _returned(function, op, output_grads)
    gradient, renamed = Gradient(ops, {}, {}), dict[tuple[int, int, str], str]()
    writes = [(index, slot, name) for index, each in enumerate(ops) for slot, name in enumerate(each.output)]
    copies = []
    for name in dict.fromkeys(filter(None, grads)):
        positions = [position for position, grad in enumerate(grads) if grad == name]
        last = [write for write in writes if write[2] == name][-len(positions) :]
        if not last and name in output_grads:
            gradient.passed_on |= dict.fromkeys(positions, name)
            continue
        gradient.written |= {position: name_for(position) for position in positions}
        renamed |= {write: gradient.written[position] for write, position in zip(last, positions)}
        copies += [as_built_in(make_op("Copy", [name], [gradient.written[i]])) for i in positions[len(last) :]]
    ops += copies
    current: dict[str, str] = {}
    for index, each in enumerate(ops):
        each.input[:] = [current.get(name, name) for name in each.input]
        for slot, name in enumerate(each.output[:]):
            # An operator that adds to a gradient in place must stay in place, so earlier writes take its name too.
            later = (new for write, new in renamed.items() if write[2] == name and write[:2] >= (index, slot))
            each.output[slot] = current[name] = next(later, name)
        inherit_device(each, op)
    return gradient
