"""Operators without opreg's kernels: under `engine="aten"`, and in `torch.onnx.export`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import torch

from opreg.errors import OpregError
from opreg.registry import Entry
from opreg.schema.forms import Form
from opreg.schema.layouts import normalize_axis
from opreg.schema.sliced import SLICED, slicing
from opreg.torch.aten import in_aten
from opreg.torch.calls import Call, FormulaCall, Tensors

_NORMS = {"LayerNorm": "epsilon", "RMSNorm": "eps"}
_LEAST_EXPORTED_SCALAR = 2e-8  # The newer exporter drops a scalar term of up to 1e-8, but keeps a vector.


def in_torch_operators(call: Call, inputs: Tensors, run: Callable[[Call, Tensors], Tensors] | None = None) -> Tensors:
    """`run` adds autograd to a formula's call. Without it, the operations are for ONNX's exporters."""

    def formula(call: Call, inputs: Tensors) -> Tensors:
        return run(call.on("aten"), inputs) if run else in_aten(call.signature, inputs, for_onnx=True)

    op, x, is_built_in = call.signature, inputs[0], not call.entry.is_users
    if is_built_in and call.op_type in SLICED:
        cut = slicing(call.op_type, op.args, tuple(x.shape))
        if cut.form is None:
            pools = x.reshape(cut.pooled(x.shape))
            return [pools.max(cut.axis + 1).values if run else pools.amax(cut.axis + 1)]
        return [torch.cat(list(formula(_call_of(cut.form), x.chunk(len(cut.form.inputs), cut.axis))), cut.axis)]
    if is_norm(call):
        return [_normalised(call, *inputs)]
    is_formula = isinstance(call, FormulaCall) or (not run and (call.broadcasts or op.schema.shape == "rows"))
    if is_formula and op.form and x.is_floating_point():
        return formula(call, inputs)
    way = (
        "run in PyTorch's own operations or in Triton, as an `engine` or a device without opreg's kernels needs"
        if run
        else "go through torch.onnx.export"
    )
    raise OpregError(
        f"{call.op_type} cannot {way}. That takes activations, norms, and formulas that are pointwise "
        "or along the last axis, on floating-point data. Use PyTorch's own operator"
    )


def is_norm(call: Call) -> bool:
    """One that PyTorch has too."""
    return call.op_type in _NORMS and not call.entry.is_users and call.signature.output_count == 1


@cache
def _call_of(form: Form) -> Call:
    return FormulaCall(Entry(form.root, {}), {}, len(form.inputs), ())


def _normalised(call: Call, x: torch.Tensor, *factors: torch.Tensor) -> torch.Tensor:
    args, wide = call.signature.args, torch.promote_types(x.dtype, torch.float32)
    shape = x.shape[normalize_axis(args["axis"], x.dim()) :]
    y, eps = x.to(wide), args[_NORMS[call.op_type]]
    axes, is_for_onnx = list(range(-len(shape), 0)), torch.onnx.is_in_onnx_export()
    # The older exporter lacks `rms_norm`.
    if call.op_type == "RMSNorm" and is_for_onnx and (torch.jit.is_tracing() or eps < _LEAST_EXPORTED_SCALAR):
        y = y / ((y * y).mean(axes, keepdim=True) + y.new_tensor([eps])).sqrt()
    elif call.op_type == "RMSNorm":
        y = torch.nn.functional.rms_norm(y, shape, eps=eps)
    elif is_for_onnx:
        y = torch.nn.functional.layer_norm(y, list(map(int, shape)), eps=eps)  # A trace makes tensors of sizes.
    else:  # PyTorch's `layer_norm` has wrong third derivatives, and wrong second ones over forward mode.
        y = y - y.mean(axes, keepdim=True)  # The second time takes off the first mean's rounding error.
        y = torch.nn.functional.rms_norm(y - y.mean(axes, keepdim=True), shape, eps=eps)
    for combine, factor in zip((torch.mul, torch.add), factors):
        y = combine(y, factor.reshape(shape).to(wide))
    return y.to(x.dtype)
