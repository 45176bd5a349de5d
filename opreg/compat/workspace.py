"""`caffe2.python.workspace`: opreg's own, and second spellings that only Caffe2's scripts need."""

from __future__ import annotations

from typing import Any

from opreg import workspace
from opreg.proto.caffe2_pb2 import PROTO_CUDA

__all__ = [*workspace.__all__, "GpuDeviceType", "NumGpuDevices", "StringifyProto"]

GpuDeviceType = PROTO_CUDA
NumGpuDevices = workspace.NumCudaDevices


def StringifyProto(obj: Any) -> bytes:
    return obj if isinstance(obj, bytes) else (obj.Proto() if hasattr(obj, "Proto") else obj).SerializeToString()


def __getattr__(name: str) -> Any:
    return getattr(workspace, name)
