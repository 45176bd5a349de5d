"""Caffe2's protobuf messages, and reading and writing nets."""

from opreg.proto import caffe2_pb2
from opreg.proto.netfile import read_net, write_net

# Caffe2 adds these short names to its generated module, and scripts rely on them.
vars(caffe2_pb2).update(
    {name.removeprefix("PROTO_"): number for name, number in caffe2_pb2.DeviceTypeProto.items()},
)

__all__ = ["caffe2_pb2", "read_net", "write_net"]
