"""How PyTorch calls, traces and differentiates every operator: one custom operator, `opreg::run`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from opreg.base import dtypes
from opreg.errors import GradientError, OpregError, prefixed
from opreg.registry import registry
from opreg.runtime.eager import run_operator
from opreg.torch.calls import backward_of, decode, differentiable_outputs, is_elementwise
from opreg.torch.shapes import dtype_name, output_specs

_PLAIN = (torch.Tensor, torch.nn.Parameter)


def _as_array(tensor: torch.Tensor) -> Any:
    """Shares the memory of a contiguous tensor."""
    name, dense = dtype_name(tensor), tensor.detach().resolve_neg().contiguous()
    if name == "bfloat16":  # Neither NumPy nor CuPy takes it through DLPack, so it travels as its bits.
        return _as_array(dense.view(torch.int16)).view(dtypes.numpy_dtype(name))
    if dense.is_cpu:
        return dense.numpy()
    from opreg.backends.cuda import from_foreign

    return from_foreign(dense)


def _as_tensor(array: Any) -> torch.Tensor:
    if dtypes.name_of(array.dtype) == "bfloat16":
        return _as_tensor(array.view(np.int16)).view(torch.bfloat16)
    if not array.size:  # NumPy gives an empty array strides of 0.
        device = "cpu" if isinstance(array, np.ndarray) else f"cuda:{array.device.id}"
        return torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), device=device)
    return torch.from_numpy(array) if isinstance(array, np.ndarray) else torch.from_dlpack(array)


def _compute(call: str, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    op_type, args, _, output_count = decode(call)
    for tensor in inputs:
        if not (tensor.is_cpu or tensor.is_cuda) or tensor.layout != torch.strided:
            raise OpregError(f"{op_type}: expected dense CPU or CUDA tensors, found {tensor.layout} on {tensor.device}")
    return [_as_tensor(array) for array in run_operator(op_type, list(map(_as_array, inputs)), args, output_count)]


def _describe(call: str, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    try:
        specs = output_specs(decode(call).signature(), inputs)
    except OpregError as error:
        raise prefixed(decode(call).op_type, error) from None
    return [inputs[0].new_empty(shape, dtype=getattr(torch, dtype)) for shape, dtype in specs]


def _save(ctx: Any, call: str, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]) -> None:
    """Keeps only the tensors that the gradient reads."""
    ctx.call = call
    ctx.flows = tuple([flows and y.is_floating_point() for flows, y in zip(differentiable_outputs(call), outputs)])
    ctx.mark_non_differentiable(*[y for y, flows in zip(outputs, ctx.flows) if not flows])
    # A formula's gradient can leave out an unused output. Zeros in its place would give NaN from 0 * inf.
    ctx.set_materialize_grads(len(outputs) > 1 and registry.formula_root(decode(call).op_type)[0] is None)
    try:
        read = backward_of(call, ctx.flows).reads if any(ctx.flows) else frozenset()
    except GradientError:  # An error only if a gradient is asked for.
        read = frozenset()
    blobs = {f"x{i}": x for i, x in enumerate(inputs)} | {f"y{i}": y for i, y in enumerate(outputs)}
    ctx.names = [name for name in blobs if name in read]
    ctx.save_for_backward(*[blobs[name] for name in ctx.names])


def _input_grads(ctx: Any, grads: Sequence[torch.Tensor | None]) -> list[torch.Tensor | None]:
    has_gradient = tuple([flows and grad is not None for flows, grad in zip(ctx.flows, grads)])
    if not any(has_gradient):
        return [None] * decode(ctx.call).input_count
    backward = backward_of(ctx.call, has_gradient)
    blobs = dict(zip(ctx.names, ctx.saved_tensors)) | {f"dy{i}": grad for i, grad in enumerate(grads)}
    for step in backward.steps:  # Each is differentiable in turn, which gives every higher order.
        blobs.update(zip(step.outputs, run(step.call, [blobs[name] for name in step.inputs])))
    return [blobs[name] if name else None for name in backward.results]


_custom_op = torch.library.custom_op(
    "opreg::run", _compute, mutates_args=(), schema="(str call, Tensor[] inputs) -> Tensor[]"
)
_custom_op.register_fake(_describe)
_custom_op.register_autograd(
    lambda ctx, grads: (None, _input_grads(ctx, grads)),
    setup_context=lambda ctx, inputs, output: _save(ctx, inputs[0], inputs[1], output),
)


class _Eager(torch.autograd.Function):
    """The same without the dispatcher: quicker on small tensors, and `torch.func` can transform it."""

    @staticmethod
    def forward(*given: Any) -> tuple[torch.Tensor, ...]:
        return tuple(_compute(given[0], given[1:]))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
        _save(ctx, inputs[0], inputs[1:], output)

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        return None, *_input_grads(ctx, grads)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], call: str, *inputs: torch.Tensor) -> tuple[Any, Any]:
        size = info.batch_size
        batches = [
            x.expand(size, *x.shape) if dim is None else x.movedim(dim, 0) for x, dim in zip(inputs, in_dims[1:])
        ]
        if is_elementwise(decode(call).op_type):
            results = tuple(run(call, batches))
        else:
            results = tuple(map(torch.stack, zip(*(run(call, items) for items in zip(*batches)))))
        return results, (0,) * len(results)


def run(call: str, inputs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    """Whatever traces a program sees the custom operator."""
    if any(forward_ad.unpack_dual(x).tangent is not None for x in inputs):
        raise OpregError(f"{decode(call).op_type}: forward-mode differentiation is not supported; use reverse mode")
    if _is_traced() or any(type(x) not in _PLAIN or x.is_meta for x in inputs):
        return _custom_op(call, list(inputs))
    probes = [x.detach() for x in inputs]  # What an operation gives tells which modes and transforms are active.
    if any(type(x) is not torch.Tensor for x in probes):
        return _custom_op(call, list(inputs))
    is_recorded = torch.is_grad_enabled() and any(x.requires_grad for x in inputs)
    if is_recorded or not all(map(_has_memory, probes)):
        return _Eager.apply(call, *inputs)
    return _compute(call, inputs)


def _is_traced() -> bool:
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return True
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")  # It is slow to import, and `make_fx` has done so.
    return proxies is not None and proxies.get_proxy_mode() is not None


def _has_memory(tensor: torch.Tensor) -> bool:
    """The wrappers of `torch.func`'s transforms have none of their own."""
    try:
        return bool(tensor.data_ptr())
    except RuntimeError:
        return False
