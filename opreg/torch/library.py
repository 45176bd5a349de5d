"""How PyTorch calls, traces and transforms every operator. Graphs hold `opreg::run`, or `opreg::triton`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch.pyfunctorch import FunctionalizeInterpreter, retrieve_current_functorch_interpreter
from torch._library.autograd import make_autograd_impl
from torch._subclasses.functional_tensor import FunctorchFunctionalizeAPI
from torch.autograd import forward_ad

from opreg.torch.aten import HAS_CUPY, HAS_TRITON
from opreg.torch.calls import GPU_ENGINE, Call, FormulaCall, decode
from opreg.torch.carrying import with_derivatives
from opreg.torch.composing import in_torch_operators, is_norm
from opreg.torch.derivatives import push_forward, saving
from opreg.torch.in_triton import is_interpreted
from opreg.torch.shapes import empty_results

_PLAIN = (torch.Tensor, torch.nn.Parameter)
# PyTorch has no public way to ask these, and probing with a tensor would cost more than a small kernel.
is_transformed = torch._C._are_functorch_transforms_active
_dispatch_modes = torch._C._len_torch_dispatch_stack
_has_function_mode = torch._C._is_torch_function_mode_enabled
_is_jit_traced = torch._C._is_tracing
_AUTOGRAD_KEYS = ("AutogradCPU", "AutogradCUDA", "AutogradXPU", "AutogradMeta")  # of the devices that can run a kernel
_library = torch.library.Library("opreg", "FRAGMENT")


def run(call: Call, inputs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    if is_transformed() and isinstance(level := retrieve_current_functorch_interpreter(), FunctionalizeInterpreter):
        api = FunctorchFunctionalizeAPI(level)  # An autograd.Function has no rule for it, and a call writes to nothing.
        plain = api.unwrap_tensors(tuple(inputs))
        with api.redispatch_to_next():
            return api.wrap_tensors(tuple(run(call, plain)))
    if forward_ad._current_level >= 0 and is_norm(call):
        # Its gradient operators stop at the second order, and a Hessian in forward mode takes three.
        (like,) = empty_results(call, inputs)  # It refuses what a run would.
        return [y.to(like.dtype) for y in in_torch_operators(call, [x.double() for x in inputs])]
    if is_transformed() or forward_ad._current_level >= 0:
        return _Transformable.apply(call, *inputs)
    return _run_untransformed(call, inputs)


def _run_untransformed(call: Call, inputs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    is_recorded = False
    for x in inputs:
        if (type(x) not in _PLAIN or x.is_meta) and call.engine != "aten":
            return _run_observed(call, inputs)
        is_recorded = is_recorded or x.requires_grad
    if (_dispatch_modes() or _has_function_mode() or _is_jit_traced()) and call.engine != "aten":
        return _run_observed(call, inputs)
    if is_recorded and torch.is_grad_enabled():
        return _record(call, *inputs)
    return call.compute(inputs)


def run_text(text: str, inputs: Sequence[torch.Tensor], engine: str | None = None) -> Sequence[torch.Tensor]:
    """This much is what `torch.compile` follows. Under a transform the graph breaks."""
    if engine or not (inputs[0].is_cpu or inputs[0].is_meta):
        engine = _engine_for(text, engine, inputs[0].is_cuda)
    if engine == "aten":
        return _run_in_aten(text, *inputs)
    is_in_graph = torch.compiler.is_dynamo_compiling() and not is_transformed()
    if is_in_graph and all(forward_ad.unpack_dual(x).tangent is None for x in inputs):
        return (_triton_op if engine else _custom_op)(text, list(inputs))
    return _run_outside_graph(text, inputs, engine)


@torch.compiler.assume_constant_result
def _engine_for(text: str, asked: str | None, is_cuda: bool) -> str | None:
    """Triton takes formulas. On a GPU the other operators go to CuPy, if that is installed."""
    if isinstance(decode(text), FormulaCall):
        return asked or (GPU_ENGINE if is_cuda else "aten")
    return None if is_cuda and HAS_CUPY and asked != "aten" else "aten"


@torch.compiler.allow_in_graph  # So the graph gets its operations, and those of its gradient.
def _run_in_aten(text: str, *inputs: torch.Tensor) -> Sequence[torch.Tensor]:
    return _composed(text, inputs)


@torch.compiler.disable
def _composed(text: str, inputs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    is_saved = torch.compiler.is_exporting() or _is_jit_traced()
    way = None if torch.onnx.is_in_onnx_export() else with_derivatives if is_saved else run
    return tuple(in_torch_operators(decode(text), inputs, way))


@torch.compiler.disable  # Where it gives up on a caller, it would otherwise try to compile opreg's own compiler.
def _run_outside_graph(text: str, inputs: Sequence[torch.Tensor], engine: str | None) -> Sequence[torch.Tensor]:
    return run(decode(text).on(engine), inputs)


def _run_observed(call: Call, inputs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    if torch.onnx.is_in_onnx_export():
        return in_torch_operators(call, inputs)
    return (_triton_op if call.engine else _custom_op)(call.text, list(inputs))


class _Recorded(torch.autograd.Function):
    """The quickest form: a separate `setup_context` would double the cost of a call."""

    @staticmethod
    def forward(ctx: Any, call: Call, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs = call.compute(inputs)
        saving(call, ctx.needs_input_grad[1:]).save(ctx, inputs, outputs)
        return tuple(outputs)

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, *grads: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        return None, *ctx.saving.input_grads(ctx, grads, run)


_record = super(torch.autograd.Function, _Recorded).apply  # without the wrapper that looks for transforms


def _run_transformable(call: Call, inputs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    """Tensors saved under a transform that has ended are still wrapped, and only `apply` unwraps them."""
    return _Transformable.apply(call, *inputs)


def _unpacked(x: torch.Tensor) -> Any:
    """A compiled graph enters forward mode's only level without telling `forward_ad`."""
    return torch._unpack_dual(x, 0)


class _Transformable(torch.autograd.Function):
    """For `torch.func` and forward mode."""

    @staticmethod
    def forward(*given: Any) -> tuple[torch.Tensor, ...]:
        call, *inputs = given
        return tuple(_run_untransformed(call, inputs))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
        call, *tensors = inputs
        saving(call, ctx.needs_input_grad[1:]).save(ctx, tensors, output)
        ctx.set_materialize_grads(len(output) > 1 and call.signature.form is None)  # also for tangents
        ctx.save_for_forward(*tensors, *output)

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, *grads: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        return None, *ctx.saving.input_grads(ctx, grads, _run_transformable)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> tuple[torch.Tensor | None, ...]:
        count = len(tangents) - 1
        # PyTorch turns forward mode off here, which would make an outer `jvp` see zeros.
        with forward_ad._set_fwd_grad_enabled(True):
            primals = [_unpacked(x).primal for x in ctx.saved_tensors]
            return tuple(push_forward(ctx.saving.call, primals[:count], primals[count:], tangents[1:], run))

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], call: Call, *inputs: torch.Tensor) -> tuple[Any, Any]:
        results = tuple(_run_batched(call, inputs, in_dims[1:], info.batch_size))
        return results, (0,) * len(results)


def _run_batched(call: Call, inputs: Sequence[Any], axes: Sequence[int | None], size: int) -> list[torch.Tensor]:
    """An input that all samples share is repeated, so that each sample has a gradient of its own."""
    batches = [x.expand(size, *x.shape) if axis is None else x.movedim(axis, 0) for x, axis in zip(inputs, axes)]
    form = call.signature.form
    if form is None or not call.broadcasts:
        return list(map(torch.stack, zip(*(run(call, items) for items in zip(*batches)))))
    shapes = {operand.role: x.shape for operand, x in zip(form.inputs, batches)}
    rank = max(x.dim() for x in batches)
    padded = max(rank, 2)  # The samples must not become a last axis.
    results = run(call, [x[(slice(None), *[None] * (padded - x.dim()))] for x in batches])
    return [y.reshape(shapes.get(operand.role, y.shape[:rank])) for operand, y in zip(form.outputs, results)]


def _registered(name: str, engine: str | None, tags: tuple[Any, ...]) -> Any:
    def save(ctx: Any, inputs: tuple[str, list[torch.Tensor]], output: list[torch.Tensor]) -> None:
        text, tensors = inputs
        saving(decode(text).on(engine), tuple(x.requires_grad for x in tensors)).save(ctx, tensors, output)

    def compute(text: str, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        return _saved_call(text, engine, inputs).compute(inputs)

    schema = "(str call, Tensor[] inputs) -> Tensor[]"
    op = torch.library.custom_op(name, compute, mutates_args=(), schema=schema, tags=tags)
    op.register_fake(lambda call, inputs: empty_results(decode(call), inputs))
    op.register_autograd(lambda ctx, grads: (None, ctx.saving.input_grads(ctx, grads, run)), setup_context=save)
    _add_transforms(op, name, engine)
    return op


def _add_transforms(op: Any, name: str, engine: str | None) -> None:
    """For a saved graph, which calls the operator itself. `register_autograd` alone would drop a tangent silently."""

    def transformed(text: str, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        return list(run(_saved_call(text, engine, inputs), inputs))

    def differentiated(keys: Any, text: str, inputs: list[torch.Tensor]) -> Any:
        if any(_unpacked(x).tangent is not None for x in inputs):
            return list(_run_transformable(_saved_call(text, engine, inputs), inputs))
        return in_reverse(keys, text, inputs)

    in_reverse = make_autograd_impl(op._opoverload, op)  # `get_kernel` would take the call through C++ once more.
    # This key comes before any of `torch.func`'s levels is entered, where an autograd.Function may still be applied.
    _library.impl(name, transformed, "FuncTorchDynamicLayerFrontMode")
    for key in _AUTOGRAD_KEYS:
        _library.impl(name, differentiated, key, with_keyset=True)


def _saved_call(text: str, engine: str | None, inputs: Sequence[torch.Tensor]) -> Call:
    """A graph that was traced on a GPU may be run where there is no Triton, or on the CPU."""
    has_engine = engine and HAS_TRITON and (not inputs[0].is_cpu or is_interpreted())
    return decode(text).on(engine if has_engine else None)


# Some operators check indexes on the host, or upload tables. A Triton kernel does neither, so a CUDA graph can hold it.
_custom_op = _registered("opreg::run", None, (torch.Tag.cudagraph_unsafe,))
_triton_op = _registered("opreg::triton", "triton", ())
