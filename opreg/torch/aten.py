"""A checked form as PyTorch's own operations, for any device, and for Inductor and the exporters to see."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any

import torch

from opreg.backends.foreign import ONNX, SOURCES, Dialect, python_function
from opreg.base import dtypes
from opreg.formula.nodes import ONE, ROW_REDUCTIONS, ZERO, Node, node, replaced, select, substitute, var, walk
from opreg.ops.formulas.lowering import with_numbers
from opreg.registry import Signature
from opreg.runtime.strided import common_type
from opreg.schema.layouts import normalize_axis
from opreg.torch.kernels import dtype_name

_ONES = var("1")  # of the shape of all inputs broadcast
_TORCH = SOURCES["torch"]
_WITHOUT_FLOAT64 = replace(_TORCH, names={op: text for op, text in _TORCH.names.items() if op != "widened"})
_FOR_ONNX = replace(
    _TORCH,
    names={op: _TORCH.names[op] for op in (*ONNX.names, *ROW_REDUCTIONS, "column", "stored")}
    # The newer exporter rounds a plain number to float32. It drops a scalar term of 1e-9, and a factor of 1.000001.
    | {"fine_number": "{like}.new_tensor({0}, dtype=torch.{kind}).view([1] * {like}.dim())"}
    | {"full": "(torch.ones_like({1}) * {0})"},
    only_float32=ONNX.only_float32,
)
HAS_TRITON = find_spec("triton") is not None
HAS_CUPY = torch.version.cuda is not None and find_spec("cupy") is not None  # ROCm's GPUs go by CUDA's name.


def has_kernels(x: torch.Tensor) -> bool:
    """For formulas."""
    return x.is_cpu or x.is_meta or (x.is_cuda and HAS_TRITON)


@cache
def has_float64(device: torch.device) -> bool:
    return torch.xpu.get_device_properties(device).has_fp64 if device.type == "xpu" else device.type != "mps"


@lru_cache(maxsize=512)
def _function(op: Signature, dtype: str, dialect: Dialect) -> Callable[..., list[Any]]:
    assert op.form is not None
    compute = dtypes.compute_type(dtype)
    values = substitute(with_numbers(op, dtype), {node("row_sum", ONE): node("row_sum", _ONES)})
    values = values if op.form.root.is_pointwise else _with_ties_from_below(values)
    return python_function(values, dialect, compute, [_ONES, *op.form.leaves])


def _with_ties_from_below(roots: Sequence[Node]) -> list[Node]:
    """Autograd differentiates a saved row's steps. Its own slopes of `clamp` and `abs` would give softplus 1 at 0."""
    steps, nodes = dict[Node, Node](), walk(roots)
    for top in (found for found in nodes if found.op == "max" and found.args[1] is ZERO):
        operand = top.args[0]
        x = operand.args[0] if operand.op == "neg" else operand
        decays = [each for each in (node("exp", -abs(x)), node("exp", -abs(operand))) if each in nodes]
        steps[top] = select(operand < 0 if decays and x is not operand else operand <= 0, 0, operand)
        steps |= dict.fromkeys(decays, node("exp", select(x <= 0, x, -x)))
    return list(roots) if not steps else _with_ties_from_below(replaced(roots, steps))


def in_aten(op: Signature, inputs: Sequence[torch.Tensor], for_onnx: bool = False) -> list[torch.Tensor]:
    """Autograd knows nothing of the true gradient. `for_onnx` keeps to what the exporters turn into one operator."""
    form, x = op.form, inputs[0]
    assert form is not None
    if for_onnx and not all(each.dim() for each in inputs):  # The older exporter computes on scalars in float32.
        results = in_aten(op, [each if each.dim() else each[None] for each in inputs], for_onnx)
        return results if any(each.dim() for each in inputs) else [y[0] for y in results]
    if form.root.shape != "rows":
        return _broadcast(op, inputs, for_onnx)
    axis = normalize_axis(op.args["axis"], x.dim()) if x.dim() > 1 else 0
    return [y.reshape(x.shape) for y in _broadcast(op, [each.flatten(axis) for each in inputs], for_onnx)]


def _broadcast(op: Signature, inputs: Sequence[torch.Tensor], for_onnx: bool) -> list[torch.Tensor]:
    form = op.form
    assert form is not None
    dtype = common_type(op, list(map(dtype_name, inputs)))
    dialect = _FOR_ONNX if for_onnx else _TORCH if has_float64(inputs[0].device) else _WITHOUT_FLOAT64
    function = _function(op, dtype, dialect)
    wide = [x.to(getattr(torch, dtypes.compute_type(dtype))) for x in inputs]
    is_lone = len(inputs) == 1 or (form.root.shape == "same" and not form.order)
    ones = torch.ones_like(wide[0] if is_lone else torch.broadcast_tensors(*wide)[0])
    likes = {operand.role: x for operand, x in zip(form.inputs, inputs)}
    results = []
    for operand, y in zip(form.outputs, function(ones, *wide)):
        like = likes.get(operand.role)
        # A result is a tensor of its own, of the full size.
        y = y * ones if y.dim() < ones.dim() or len(inputs) > 1 or not form.root.is_pointwise or y is wide[0] else y
        results.append(y.to(getattr(torch, dtype)) if like is None else y.sum_to_size(like.shape).to(like.dtype))
    return results
