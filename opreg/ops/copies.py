"""Operators that pass data on: sums of gradients, and copies within and between devices."""

from __future__ import annotations

from opreg.backends import CPU
from opreg.errors import OpregError
from opreg.forward_op import ForwardOp
from opreg.program.builder import Builder
from opreg.program.tensor import Tensor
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
