"""A call in those of PyTorch's own operators that its ONNX exporters turn, one for one, into standard ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from opreg.backends.foreign import ONNX, SOURCES, lower, python_function
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import ONE, node, substitute, var
from opreg.ops.formulas import with_numbers
from opreg.registry import registry
from opreg.runtime.strided import common_type
from opreg.schema.layouts import channel_axis, normalize_axis
from opreg.torch.calls import Call, make_call
from opreg.torch.kernels import dtype_name

_ONES = var("1")  # of the shape of all inputs broadcast


def in_torch_operators(call: Call, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    op, x = call.signature, inputs[0]
    if call.op_type in _WITHOUT_A_FORMULA and not call.entry.is_users:
        return [_WITHOUT_A_FORMULA[call.op_type](x, **op.args)]
    if call.broadcasts and x.is_floating_point():
        return _formula(call, inputs)
    if op.form and op.form.root.shape == "rows":
        axis = normalize_axis(op.args["axis"], x.dim()) if x.dim() > 1 else 0
        return [y.reshape(x.shape) for y in _formula(call, [each.flatten(axis) for each in inputs])]
    raise OpregError(
        f"{call.op_type} cannot go through torch.onnx.export, which takes activations, and formulas that are pointwise "
        "or along the last axis, on floating-point data. Use PyTorch's own operator"
    )


def _formula(call: Call, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    op, form = call.signature, call.signature.form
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


def _glu(x: torch.Tensor, dim: int) -> torch.Tensor:
    values, gates = x.chunk(2, dim)
    return values * _formula(make_call(registry.own("Sigmoid"), {}, 1), [gates])[0]


def _maxout(x: torch.Tensor, pool_size: int, axis: int) -> torch.Tensor:
    axis = channel_axis(axis, x.dim())
    return x.reshape(*x.shape[:axis], x.shape[axis] // pool_size, pool_size, *x.shape[axis + 1 :]).amax(axis + 1)


_WITHOUT_A_FORMULA: dict[str, Callable[..., Any]] = {
    "Glu": _glu,
    "CRelu": lambda x, axis: torch.cat([x, -x], channel_axis(axis, x.dim())).relu(),
    "Maxout": _maxout,
}
