"""Caffe2's `core`: operator definitions, nets, scopes and gradients."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum

from opreg.gradients.single import gradient_for_op
from opreg.nets.net import Net
from opreg.nets.references import BlobReference, CreateOperator, Name, ScopedBlobReference, blob_name
from opreg.nets.scopes import DeviceOption, DeviceScope, NameScope, ScopedName
from opreg.proto.caffe2_pb2 import OperatorDef, TensorProto
from opreg.registry import registry

__all__ = [
    "BlobReference",
    "CreateOperator",
    "DataType",
    "DeviceOption",
    "DeviceScope",
    "GlobalInit",
    "GradientRegistry",
    "IsOperator",
    "NameScope",
    "Net",
    "ScopedBlobReference",
    "ScopedName",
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


class GradientRegistry:
    @staticmethod
    def GetGradientForOp(
        op: OperatorDef, g_output: Sequence[Name | None]
    ) -> tuple[list[OperatorDef], list[str | None]]:
        """The gradient's definitions, and for each input the blob that they leave its gradient in, or None."""
        return gradient_for_op(op, [blob_name(name) if name else None for name in g_output])
