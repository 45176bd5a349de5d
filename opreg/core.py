"""Caffe2's `core`: operator definitions, nets, scopes and gradients."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum
from functools import partial
from typing import Any

from opreg.errors import GradientError
from opreg.gradients.backward import backward_pass
from opreg.gradients.single import gradient_for_op
from opreg.nets.native import C
from opreg.nets.net import Net, seeds_of
from opreg.nets.plans import ExecutionStep, Plan, execution_step
from opreg.nets.references import BlobReference, CreateOperator, Name, Names, ScopedBlobReference, blob_name
from opreg.nets.scopes import DeviceOption, DeviceScope, NameScope, ScopedName
from opreg.ops.host.python import token_for
from opreg.planner.operations import locate_in
from opreg.proto.arguments import operator_of
from opreg.proto.caffe2_pb2 import OperatorDef, TensorProto
from opreg.registry import Decorated, registry

__all__ = [
    "BlobReference",
    "C",
    "CreateOperator",
    "CreatePythonOperator",
    "DataType",
    "DeviceOption",
    "DeviceScope",
    "ExecutionStep",
    "GlobalInit",
    "GradientRegistry",
    "IsOperator",
    "NameScope",
    "Net",
    "Plan",
    "ScopedBlobReference",
    "ScopedName",
    "execution_step",
]


class DataType(IntEnum):
    UNDEFINED = TensorProto.UNDEFINED
    FLOAT = TensorProto.FLOAT
    INT32 = TensorProto.INT32
    BYTE = TensorProto.BYTE
    STRING = TensorProto.STRING
    BOOL = TensorProto.BOOL
    UINT8 = TensorProto.UINT8
    INT8 = TensorProto.INT8
    UINT16 = TensorProto.UINT16
    INT16 = TensorProto.INT16
    INT64 = TensorProto.INT64
    FLOAT16 = TensorProto.FLOAT16
    DOUBLE = TensorProto.DOUBLE
    BFLOAT16 = TensorProto.BFLOAT16


def IsOperator(op_type: str) -> bool:
    return registry.find(op_type) is not None


def GlobalInit(args: Sequence[str] = ()) -> bool:
    """Accepted for Caffe2's scripts. opreg needs no initialisation, and has none of Caffe2's flags."""
    return True


def CreatePythonOperator(
    f: Callable[..., object],
    inputs: Names,
    outputs: Names,
    grad_f: Callable[..., object] | None = None,
    pass_workspace: bool = False,
    **kwargs: Any,
) -> OperatorDef:
    """The definition that `net.Python(f, grad_f, pass_workspace)(inputs, outputs)` adds."""
    return CreateOperator("Python", inputs, outputs, token=token_for(f, grad_f, pass_workspace), **kwargs)


class GradientRegistry:
    @staticmethod
    def RegisterGradient(op_type: str) -> Callable[[Decorated], Decorated]:
        """Decorates `function(op, g_output)`, which returns definitions, and each input's gradient blob or None."""
        from opreg.custom.decorators import gradient_function

        return gradient_function(op_type)

    @staticmethod
    def GetBackwardPass(
        operators: Iterable[OperatorDef], ys: Names | Mapping[Name, Name | None]
    ) -> tuple[list[OperatorDef], dict[BlobReference, BlobReference]]:
        """What `AddGradientOperators(ys, exact=False)` would append to a net of these operators, and return."""
        ops = list(map(operator_of, operators))
        place = partial(locate_in, "operators", ops, {})
        backward = backward_pass(ops, seeds_of(ys), (), place)
        for index, (copy, *_) in backward.copies.items():
            raise GradientError(
                f"{place(index)}: it overwrites {copy.input[0]!r}, which a gradient needs. Give it an output name of "
                "its own, or use net.AddGradientOperators, which can insert a Copy before it"
            )
        return backward.ops, {BlobReference(blob): BlobReference(grad) for blob, grad in backward.grads.items()}

    @staticmethod
    def GetGradientForOp(
        op: OperatorDef, g_output: Sequence[Name | None]
    ) -> tuple[list[OperatorDef], list[str | None]]:
        """The gradient's definitions, and for each input the blob that they leave its gradient in, or None."""
        return gradient_for_op(operator_of(op), [blob_name(name) if name else None for name in g_output])
