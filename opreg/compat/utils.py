"""`caffe2.python.utils`: arrays and Python values as messages, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg.errors import OpregError
from opreg.formats import blob_proto
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import Argument, BlobProto, OperatorDef, TensorProto
from opreg.runtime.blobs import BlobStore

__all__ = [
    "NCHW2NHWC",
    "NHWC2NCHW",
    "Caffe2TensorToNumpyArray",
    "GetArgumentByName",
    "MakeArgument",
    "NumpyArrayToCaffe2Tensor",
]


def MakeArgument(key: str, value: Any) -> Argument:
    if value is None:
        raise OpregError(f"the argument {key!r} needs a value, found None")
    return make_op("MakeArgument", [], [], **{key: value}).arg[0]


def GetArgumentByName(definition: OperatorDef, arg_name: str) -> Argument | None:
    return next((argument for argument in definition.arg if argument.name == arg_name), None)


def NumpyArrayToCaffe2Tensor(arr: Any, name: str | None = None) -> TensorProto:
    store, name = BlobStore(), name or ""
    store.feed(name, arr)  # Checks and converts the array as feeding does.
    tensor = BlobProto.FromString(next(blob_proto.encode(name, store.read(name)))).tensor
    tensor.ClearField("segment")
    tensor.ClearField("device_detail")
    if not name:
        tensor.ClearField("name")
    return tensor


def Caffe2TensorToNumpyArray(tensor: TensorProto) -> Any:
    return blob_proto.array_of(tensor).copy()


def NCHW2NHWC(tensor: Any) -> Any:
    return np.moveaxis(tensor, 1, -1)


def NHWC2NCHW(tensor: Any) -> Any:
    return np.moveaxis(tensor, -1, 1)
