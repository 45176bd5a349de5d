"""A call in those of PyTorch's own operators that its ONNX exporters turn, one for one, into standard ones."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from opreg.backends.foreign import ONNX, SOURCES, lower, python_function
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import ONE, node, substitute, var
from opreg.ops.formulas.lowering import with_numbers
from opreg.registry import Signature
from opreg.registry.signatures import form_signature
from opreg.runtime.strided import common_type
from opreg.schema.layouts import normalize_axis
from opreg.schema.sliced import SLICED, slicing
from opreg.torch.calls import Call
from opreg.torch.kernels import dtype_name

_ONES = var("1")  # of the shape of all inputs broadcast


def in_torch_operators(call: Call, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    op, x = call.signature, inputs[0]
    if call.op_type in SLICED and not call.entry.is_users:
        return [_by_slices(x, op)]
    if call.broadcasts and x.is_floating_point():
        return _formula(op, inputs)
    if op.form and op.form.root.shape == "rows":
        axis = normalize_axis(op.args["axis"], x.dim()) if x.dim() > 1 else 0
        return [y.reshape(x.shape) for y in _formula(op, [each.flatten(axis) for each in inputs])]
    raise OpregError(
        f"{call.op_type} cannot go through torch.onnx.export, which takes activations, and formulas that are pointwise "
        "or along the last axis, on floating-point data. Use PyTorch's own operator"
    )


def _formula(op: Signature, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    form = op.form
    assert form is not None
    dtype = common_type(op, list(map(dtype_name, inputs)))
    compute = dtypes.compute_type(dtype)
    values = substitute(with_numbers(op, dtype), {node("row_sum", ONE): node("row_sum", _ONES)})
    wide = [x.to(getattr(torch, compute)) for x in inputs]
    function = python_function(lower(values, ONNX, compute), SOURCES["torch"], compute, [_ONES, *form.leaves])
    whole = wide[0] if form.root.shape == "same" and not form.order else sum(wide[1:], wide[0])
    likes = {operand.role: x for operand, x in zip(form.inputs, inputs)}
    results = []
    for operand, y in zip(form.outputs, function(torch.ones_like(whole), *wide)):
        like = likes.get(operand.role)
        y = y.expand_as(whole) if len(inputs) > 1 or not form.root.is_pointwise else y
        results.append(y.to(getattr(torch, dtype)) if like is None else y.sum_to_size(like.shape).to(like.dtype))
    return results


def _by_slices(x: torch.Tensor, op: Signature) -> torch.Tensor:
    cut = slicing(op.schema.name, op.args, tuple(x.shape))
    if cut.form is None:
        return x.reshape(cut.pooled(x.shape)).amax(cut.axis + 1)
    return torch.cat(_formula(form_signature(cut.form, {}), x.chunk(len(cut.form.inputs), cut.axis)), cut.axis)
