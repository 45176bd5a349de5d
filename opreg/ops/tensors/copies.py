"""Operators that pass data on: sums of gradients, and copies to other types and devices."""

from __future__ import annotations

from opreg.backends import CPU
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder, check_output_shape
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import INFERENCE, Signature, gradient_maker, lowering


@gradient_maker("Sum")
def sum_gradient(op: ForwardOp) -> list[OperatorDef]:
    for position in range(op.input_count):
        op.pass_gradient(position)
    return []


@lowering("CopyCPUToGPU")
def copy_to_gpu(b: Builder, op: Signature, x: Tensor) -> Tensor:
    if b.device == CPU and op.engine != INFERENCE:
        raise OpregError("it needs a CUDA device_option, which says where to copy to")
    return b.moved(x, b.device)


@lowering("CopyGPUToCPU")
def copy_to_cpu(b: Builder, op: Signature, x: Tensor) -> Tensor:
    return b.moved(x, CPU)


@lowering("CopyOnDeviceLike")
def copy_like(b: Builder, op: Signature, x: Tensor, like: Tensor) -> Tensor:
    return b.moved(x, like.device)


@gradient_maker("CopyCPUToGPU", "CopyGPUToCPU", "CopyOnDeviceLike")
def copy_gradient(op: ForwardOp) -> list[OperatorDef]:
    return [make_op("CopyOnDeviceLike", [op.output_grad(0), op.input_like(0)], [op.input_grad(0)])]


@lowering("ZerosLike")
def zeros_like(b: Builder, op: Signature, like: Tensor) -> Tensor:
    return b.filled(like.shape, like.dtype, 0)


@lowering("Cast")
def cast(b: Builder, op: Signature, x: Tensor) -> Tensor:
    dtype = dtypes.from_data_type(op.args["to"])
    # The wider of the two compute types lets a cast fuse with the arithmetic after it, where that loses nothing.
    is_exact = dtype in dtypes.FLOATS and dtypes.ITEMSIZE[x.dtype] <= (4 if dtype == "float64" else 2)
    return b.map(b.load(x), dtype) if is_exact else b.copy(x, dtype)


@lowering("CastGradient")
def cast_gradient(b: Builder, op: Signature, x: Tensor, dy: Tensor) -> Tensor:
    check_output_shape("dY", dy, x.shape)
    return b.filled(x.shape, x.dtype, b.load(dy) if x.dtype in dtypes.FLOATS and dy.dtype in dtypes.FLOATS else 0)


@gradient_maker("Cast")
def make_cast_gradient(op: ForwardOp) -> list[OperatorDef]:
    if dtypes.from_data_type(op.arg("to")) not in dtypes.FLOATS:
        return []
    return [make_op("CastGradient", [op.input_like("X"), op.output_grad("Y")], [op.input_grad("X")])]


@gradient_maker("CastGradient")
def make_cast_gradient_gradient(op: ForwardOp) -> list[OperatorDef]:
    return [make_op("CastGradient", [op.input_like("dY"), op.output_grad("dX")], [op.input_grad("dY")])]
