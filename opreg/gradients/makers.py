"""The gradient of one operator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from opreg.errors import GradientError, NoGradientError
from opreg.formula.nodes import ZERO
from opreg.gradients.forward_op import BlobNamer, ForwardOp
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Entry, Signature, registry
from opreg.registry.definitions import as_built_in, holding, known_entry
from opreg.schema import forms
from opreg.schema.arguments import holds
from opreg.schema.written import exact_gradient_form


@dataclass
class Gradient:
    ops: list[OperatorDef]
    written: dict[int, str]  # input position: the blob that the operators write its gradient to
    passed_on: dict[int, str]  # input position: the output gradient that is its gradient too


def make_gradient(
    op: OperatorDef, signature: Signature, output_grads: Sequence[str | None], names: BlobNamer, exact: bool = False
) -> Gradient:
    if signature.schema.stops_gradient:
        return Gradient([], {}, {})
    entry = signature.entry
    assert entry is not None
    maker = entry.code.maker or (_from_formula if signature.form else None)
    if maker is None:
        raise NoGradientError(f"{op.type} has no gradient. Put a StopGradient after it, or register a gradient maker")
    forward = ForwardOp(op, signature, output_grads, names, exact)
    made = maker(forward)
    made = [made] if isinstance(made, OperatorDef) else made
    if not isinstance(made, list | tuple) or not all(isinstance(each, OperatorDef) for each in made):
        raise GradientError(f"the gradient maker of {op.type} must return a list of OperatorDefs, not {made!r:.80}")
    passed_on = {position: forward.output_grad(source) for position, source in forward.passed_on.items()}
    ops = [*map(as_built_in, forward.preliminary_ops), *made]
    for each in made:
        _fix_meaning(each, entry)
    for each in ops:
        _inherit(each, op)
    outputs = {name for each in ops for name in each.output}
    return Gradient(ops, {i: name for i, name in forward.input_grads.items() if name in outputs}, passed_on)


def _fix_meaning(made: OperatorDef, forward: Entry) -> None:
    if not forward.code.maker:
        holding(made, forward.declared.named(made.type))
    elif not forward.is_users:
        as_built_in(made)
    else:
        holding(made, registry.as_meant_by(forward, made.type) or known_entry(made))


def inherit_device(op: OperatorDef, forward: OperatorDef) -> None:
    if forward.HasField("device_option") and not op.HasField("device_option"):
        op.device_option.CopyFrom(forward.device_option)


def _inherit(op: OperatorDef, forward: OperatorDef) -> None:
    op.is_gradient_op = True
    inherit_device(op, forward)
    if forward.engine and not op.engine:
        op.engine = forward.engine
    if forward.arg and (known_entry(op) or registry.entry(op.type)).schema.gradient_of == forward.type:
        own = {argument.name for argument in op.arg}
        op.arg.extend([argument for argument in forward.arg if argument.name not in own])


@dataclass(frozen=True)
class _Recipe:
    reads: tuple[tuple[str, int], ...]  # a method of ForwardOp, and a position
    gives: tuple[int, ...]
    args: dict[str, object]
    why: str = ""
    suffix: str = forms.SUFFIX


def _from_formula(op: ForwardOp) -> list[OperatorDef]:
    absent = tuple([index for index in range(op.output_count) if not op.has_output_grad(index)])
    recipe = _recipe(op.signature, absent, op.exact)
    if not recipe.gives:
        return []
    inputs = [op.input(i, recipe.why) if how == "input" else getattr(op, how)(i) for how, i in recipe.reads]
    outputs = [op.input_grad(position) for position in recipe.gives]
    return [make_op(op.definition.type + recipe.suffix, inputs, outputs, **recipe.args)]


def _has_own_engine(forward: Signature) -> bool:
    """Whether the definition asks for an engine under which a user has implemented `<Op>Gradient`."""
    gradient = forward.entry and forward.entry.declared.named(forward.schema.name + forms.SUFFIX)
    return bool(gradient and any(engine in forward.engine.split(",") for _, engine in gradient.code.array_functions))


@lru_cache(maxsize=1024)
def _recipe(signature: Signature, absent: tuple[int, ...], exact: bool) -> _Recipe:
    form = signature.form
    assert form is not None and form.root.formula is not None
    order, count = form.order + 1, len(form.inputs)
    args: dict[str, object] = {forms.absent_outputs_arg(order): absent or None}
    why, suffix = "", forms.SUFFIX
    if order == 1:
        gradient = forms.first_gradient_form(form, signature.args, absent)
        if not holds(requires := form.root.formula.requires, signature.args):
            why = f" (its output is enough only if {requires.text})"
        if exact and not _has_own_engine(signature):
            precise = exact_gradient_form(
                form, signature.args, absent, bool(signature.entry and signature.entry.is_users)
            )
            if precise.values != gradient.values:
                gradient, suffix = precise, forms.EXACT + forms.SUFFIX
        positions = {role: position for position, role in enumerate(form.ports)}
        gives = tuple(positions[operand.role] for operand in gradient.outputs)
    else:
        # An input that the first gradient leaves out would get only a part of its gradient here.
        fixed = {role for role, port in form.ports.items() if not holds(port.differentiable, signature.args)}
        slopes = zip(form.inputs, forms.higher_gradient_form(form, absent).values)
        zero = tuple(i for i, (operand, value) in enumerate(slopes) if value is ZERO or operand.role in fixed)
        gives = tuple(forms.positions_without(count, zero))
        gradient = forms.higher_gradient_form(form, absent, zero)
        args[forms.absent_inputs_arg(order)] = zero or None
        if len(form.ports) != form.root.min_input:
            args[forms.FORWARD_INPUTS_ARG] = len(form.ports)
    sources = {operand.name: ("input", position) for position, operand in enumerate(form.inputs)}
    sources |= {operand.name: ("output", position) for position, operand in enumerate(form.outputs)}
    present = forms.positions_without(len(form.outputs), absent)
    reads = []
    for operand in gradient.inputs:
        if operand.name in sources:
            side, position = sources[operand.name]
            reads.append((side if operand.name in gradient.used else f"{side}_like", position))
        else:
            reads.append(("output_grad", next(i for i in present if form.outputs[i].role == operand.role)))
            present.remove(reads[-1][1])
    return _Recipe(tuple(reads), gives, args, why, suffix)
