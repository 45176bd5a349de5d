"""Checking a definition against its schema: everything that can be known without the blobs."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from opreg.backends import CPU
from opreg.base.lru import LruCache
from opreg.errors import OpregError
from opreg.proto.arguments import arguments_of
from opreg.proto.caffe2_pb2 import PROTO_CPU, PROTO_CUDA, DeviceOption, OperatorDef
from opreg.proto.strings import damaged_field
from opreg.registry import Entry, Signature, registry
from opreg.registry.definitions import entry_of
from opreg.schema.arguments import holds, resolve_arguments, unknown_arguments
from opreg.schema.forms import Form, inplace_pairs, resolve_form
from opreg.schema.model import OpSchema, count_allowed, describe_count, ports_for

_MAX_CACHED_BYTES = 4096
_signatures: LruCache[Signature] = LruCache(2048)


def device_number(option: DeviceOption) -> int:
    if option.device_type == PROTO_CPU:
        return CPU
    if option.device_type != PROTO_CUDA or option.device_id < 0:
        raise OpregError(
            f"device type {option.device_type} with id {option.device_id} is not supported; use CPU (0) or CUDA (1)"
        )
    return option.device_id


def describe_op(op_type: str, inputs: Sequence[str], outputs: Sequence[str]) -> str:
    def listed(names: Sequence[str]) -> str:
        return ", ".join(names[:6]) + (", ..." if len(names) > 6 else "")

    return f"{op_type}: {listed(inputs)} -> {listed(outputs)}".replace(":  ->", ": ->").rstrip()


def signature_of(op: OperatorDef, inputs: Sequence[str], outputs: Sequence[str], device: int = CPU) -> Signature:
    """`inputs` and `outputs` are the definition's own, which the caller has at hand as plain lists."""
    if len(outputs) > 1 and len(set(outputs)) < len(outputs):
        twice = next(name for name in outputs if outputs.count(name) > 1)
        raise OpregError(f"the blob {twice!r} is given for two outputs")
    read = set(inputs) if len(outputs) > 1 else inputs
    inplace = tuple([(o, i) for o, out in enumerate(outputs) if out in read for i, x in enumerate(inputs) if x == out])
    args = tuple([argument.SerializeToString() for argument in op.arg])
    if engine := op.engine:
        registry.load_engines()
    if not isinstance(op.type, str):
        raise OpregError("type is not UTF-8 text")
    entry = entry_of(op) or registry.entry(op.type)
    key = (entry, args, len(inputs), len(outputs), device, engine, inplace)
    found = _signatures.get(key)
    if found is None:
        if field := damaged_field(op):
            raise OpregError(f"{field} is not UTF-8 text")
        given = _without_unknown(op, entry.schema) if registry.follows_caffe2 else arguments_of(op)
        found = make_signature(entry, given, len(inputs), len(outputs), device, engine, inplace)
        if sum(map(len, args)) <= _MAX_CACHED_BYTES:
            _signatures.put(key, found)
    return found


def _without_unknown(op: OperatorDef, schema: OpSchema) -> dict[str, Any]:
    given = arguments_of(op)
    for name, problem in unknown_arguments(schema, given).items():
        warnings.warn(f"{op.type}: ignoring the {problem}", stacklevel=2)
        del given[name]
    return given


def make_signature(
    operator: Entry | str,
    given: Mapping[str, Any],
    input_count: int,
    output_count: int | None,
    device: int = CPU,
    engine: str = "",
    inplace: tuple[tuple[int, int], ...] = (),
) -> Signature:
    """With no `output_count`, the fewest that the operator can have. A name means the built-in one."""
    entry = registry.own(operator) if isinstance(operator, str) else operator
    schema = entry.schema
    args = resolve_arguments(schema, given)
    root, order = entry.root if entry.has_formula else None, entry.order
    form = resolve_form(root, order, args, input_count) if root and order else None
    if output_count is None:
        output_count = len(form.outputs) if form else schema.min_output
    if form:
        _check_gradient_counts(form, args, input_count, output_count)
        names = [[operand.name for operand in operands] for operands in (form.inputs, form.outputs)]
    else:
        sides = ("inputs", schema.inputs, input_count), ("outputs", schema.outputs, output_count)
        for side, ports, count in sides:
            if not count_allowed(ports, count):
                raise OpregError(f"the number of {side} must be {describe_count(ports)}, found {count}")
        names = [[port.name for port in ports_for(ports, count)] for _, ports, count in sides]
    if inplace:
        _check_inplace(schema, inplace_pairs(form) if form else schema.inplace, inplace, *names)
    if root and not form:
        form = resolve_form(root, 0, args, input_count)
    return Signature(schema, args, input_count, output_count, device, engine, inplace, form, entry=entry)


def form_signature(form: Form, args: Mapping[str, Any], device: int = CPU) -> Signature:
    """Of a form that stands in no registry. `args` are all of them, and are checked already."""
    return Signature(form.root, args, len(form.inputs), len(form.outputs), device, form=form)


def _check_gradient_counts(form: Form, args: Mapping[str, Any], input_count: int, output_count: int) -> None:
    assert form.root.formula is not None
    requires = form.root.formula.requires
    for side, operands, count in (("inputs", form.inputs, input_count), ("outputs", form.outputs, output_count)):
        if count != len(operands):
            names = ", ".join(operand.name for operand in operands)
            why = "" if holds(requires, args) else f"; the output alone tells the gradient only if {requires.text}"
            raise OpregError(f"the number of {side} must be {len(operands)} ({names}), found {count}{why}")


def _check_inplace(
    schema: OpSchema,
    allowed: frozenset[tuple[str, str]],
    inplace: tuple[tuple[int, int], ...],
    inputs: Sequence[str],
    outputs: Sequence[str],
) -> None:
    for position in {output for output, _ in inplace}:
        # A blob that is given for several inputs may be overwritten if one of them allows it.
        shared = [inputs[index] for output, index in inplace if output == position]
        if not any((outputs[position], name) in allowed for name in shared):
            pairs = ", ".join(f"{output} over {name}" for output, name in sorted(allowed))
            rule = f"it may only write {pairs}" if pairs else f"{schema.name} never runs in place"
            raise OpregError(
                f"output {outputs[position]} cannot be written in-place over input {shared[0]}: {rule}. "
                "Give the output a name of its own"
            )
