"""A checked form as a generated Triton kernel, for GPU tensors, and for the CPU's under Triton's interpreter."""

from __future__ import annotations

import hashlib
import linecache
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch

from opreg.backends.foreign.naming import Computation, finished
from opreg.backends.foreign.triton import triton_kernel
from opreg.base import dtypes
from opreg.errors import OpregError, import_extra, prefixed
from opreg.ops.formulas.lowering import forms_by_type
from opreg.registry import Signature
from opreg.runtime.arrays import materialised
from opreg.runtime.strided import Strided, common_type, result_layouts
from opreg.schema.layouts import normalize_axis
from opreg.torch.kernels import device_of, dtype_name


def is_interpreted() -> bool:
    return import_extra("triton", "triton").knobs.runtime.interpret


@lru_cache(maxsize=512)
def kernel_source(op: Signature, dtype: str) -> str:
    form = op.form
    assert form is not None
    inputs, outputs = [f"x{n}" for n in range(len(form.inputs))], [f"y{n}" for n in range(len(form.outputs))]
    computation = Computation(inputs, outputs, forms_by_type(op, inputs, [dtype], True))
    return finished(triton_kernel(computation, not form.root.is_pointwise), {}, ["Generated."])


@lru_cache(maxsize=512)
def loaded(source: str) -> dict[str, Any]:
    """Triton reads a function's text, which `linecache` can hold in place of a file."""
    name = f"opreg_triton_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    linecache.cache[f"<{name}>"] = len(source), None, source.splitlines(keepends=True), f"<{name}>"
    exec(compile(source, f"<{name}>", "exec"), scope := {"__name__": name})
    return scope


def in_triton(op: Signature, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """The results are laid out as those of the CPU's kernels."""
    assert op.form is not None
    try:
        return _computed(op, [materialised(x.detach()) for x in inputs])
    except OpregError as error:
        raise prefixed(op.form.root.name, error) from None


def _computed(op: Signature, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    form, device, x = op.form, device_of(inputs), inputs[0]
    assert form is not None
    if not is_interpreted() and device.type == "cpu":
        raise OpregError(
            "Triton takes CPU tensors only in its interpreter; set TRITON_INTERPRET=1 before it is imported"
        )
    dtype, layouts = _results(op, tuple(Strided(tuple(x.shape), x.stride(), dtype_name(x)) for x in inputs))
    results = [torch.empty_strided(*y[:2], dtype=getattr(torch, y.dtype), device=device) for y in layouts]
    outputs = results
    if form.root.shape == "rows":
        axis = normalize_axis(op.args["axis"], x.dim()) if x.dim() > 1 else 0
        inputs, outputs = ([each.flatten(axis) for each in side] for side in (inputs, results))
    module = loaded(kernel_source(op, dtype))
    module["_launch"](module["_only_kernel"], inputs, outputs, getattr(torch, dtype), not form.root.is_pointwise)
    return results


@lru_cache(maxsize=1024)
def _results(op: Signature, inputs: tuple[Strided, ...]) -> tuple[str, list[Strided]]:
    assert op.form is not None
    if len(inputs) != len(op.form.inputs):
        raise OpregError(f"the number of inputs must be {len(op.form.inputs)}, found {len(inputs)}")
    if (dtype := common_type(op, [x.dtype for x in inputs])) not in dtypes.FLOATS:
        raise OpregError(f"Triton's kernels take floating-point data, found {dtype}. Use PyTorch's own operator")
    return dtype, result_layouts(op, inputs)
