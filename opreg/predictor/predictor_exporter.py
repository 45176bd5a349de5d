"""A trained net and its weights in one minidb file, in Caffe2's layout: a `MetaNetDef`, then the parameters."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from opreg import workspace
from opreg.errors import OpregError
from opreg.nets import scopes
from opreg.nets.net import Net, NetLike, definition_of
from opreg.nets.references import Name, Names, as_list, blob_name
from opreg.planner.operations import Operations
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import DeviceOption, NetDef
from opreg.proto.netfile import parse_net
from opreg.proto.strings import checked_name
from opreg.proto.versions import Versions
from opreg.registry.definitions import as_built_in, for_saving, of_built_ins
from opreg.runtime.current import current
from opreg.runtime.space import Workspace

__all__ = ["PredictorExportMeta", "prepare_prediction_net", "save_to_db"]

_META, _READER = "!!META_NET_DEF", "!!PREDICTOR_DBREADER"
_PARAMETERS, _INPUTS, _OUTPUTS = "PARAMETERS_BLOB_TYPE", "INPUTS_BLOB_TYPE", "OUTPUTS_BLOB_TYPE"
_GLOBAL_INIT, _PREDICT_INIT, _PREDICT = "GLOBAL_INIT_NET_TYPE", "PREDICT_INIT_NET_TYPE", "PREDICT_NET_TYPE"


@cache
def _meta_net_def() -> Any:
    """The two maps of Caffe2's MetaNetDef that matter here. On the wire, a name and a NetDef are both just bytes."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="metanet.proto")
    entry, meta = file.message_type.add(name="Entry"), file.message_type.add(name="MetaNetDef")
    entry.field.add(name="key", number=1, type=field.TYPE_STRING, label=field.LABEL_OPTIONAL)
    entry.field.add(name="value", number=2, type=field.TYPE_BYTES, label=field.LABEL_REPEATED)
    for number, name in enumerate(("blobs", "nets"), 1):
        meta.field.add(name=name, number=number, type=field.TYPE_MESSAGE, type_name="Entry", label=field.LABEL_REPEATED)
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())["MetaNetDef"]


class PredictorExportMeta:
    """What `save_to_db` stores. Inputs and outputs that `shapes` names start as zeros of that shape.

    As in Caffe2, `name` is added to the keys in the file.
    """

    def __init__(
        self,
        predict_net: NetLike,
        parameters: Names,
        inputs: Names,
        outputs: Names,
        shapes: Mapping[Name, Sequence[int]] | None = None,
        name: str = "",
    ) -> None:
        self.name = checked_name(name)
        self.predict_net = definition_of(predict_net)[0]
        self.parameters, self.inputs, self.outputs = (
            list(dict.fromkeys(checked_name(blob_name(name)) for name in as_list(names)))
            for names in (parameters, inputs, outputs)
        )
        self.shapes = {blob_name(name): list(shape) for name, shape in (shapes or {}).items()}
        versions = Versions((op.input, op.output) for op in self.predict_net.op)
        unsupplied = versions.external.keys() - {*self.parameters, *self.inputs}
        for problem, names in (
            ("are parameters and also inputs or outputs", {*self.inputs, *self.outputs} & {*self.parameters}),
            ("are read, but are neither parameters nor inputs", unsupplied),
            ("are outputs that it never writes", {*self.outputs} - versions.names),
        ):
            if names:
                raise OpregError(f"net {self.predict_net.name!r}: {sorted(names)[:8]} {problem}")


def save_to_db(
    db_type: str, db_destination: str | os.PathLike[str], predictor_export_meta: PredictorExportMeta
) -> None:
    """Writes the net, and its parameters' values in the current workspace."""
    meta, message = predictor_export_meta, _meta_net_def()()
    if db_type not in ("minidb", "lmdb"):
        raise OpregError(f"db_type must be 'minidb' or 'lmdb', found {db_type!r}")
    net = NetDef()
    net.CopyFrom(for_saving(meta.predict_net))
    net.external_input[:], net.external_output[:] = meta.inputs + meta.parameters, meta.outputs
    shapes = {name: [0] for name in meta.inputs} | meta.shapes
    fills = [make_op("ConstantFill", [], [name], shape=shape) for name, shape in shapes.items()]
    load = make_op("Load", [_READER], meta.parameters)
    suffix = f"_{meta.name}" if meta.name else ""
    for key, each in (
        (_PREDICT_INIT, of_built_ins(NetDef(name="predict-init", op=fills))),
        (_GLOBAL_INIT, of_built_ins(NetDef(name="global-init", op=[load], external_input=[_READER]))),
        (_PREDICT, net),
    ):
        message.nets.add(key=key + suffix, value=[each.SerializeToString()])
    for key, names in ((_PARAMETERS, meta.parameters), (_INPUTS, meta.inputs), (_OUTPUTS, meta.outputs)):
        message.blobs.add(key=key + suffix, value=[name.encode() for name in names])
    workspace.FeedBlob(_META, message.SerializeToString())
    try:
        save = make_op("Save", [_META, *meta.parameters], [], **_file_arguments(db_destination, db_type))
        workspace.RunOperatorOnce(as_built_in(save))
    finally:
        del current().blobs[_META]


def _file_arguments(path: str | os.PathLike[str], db_type: str) -> dict[str, Any]:
    return {"db": os.fspath(path), "db_type": db_type, "absolute_path": 1}


def _read_nets(path: str | os.PathLike[str], db_type: str) -> dict[str, NetDef]:
    space, where = Workspace(), os.fspath(path)
    space.run_once(as_built_in(make_op("Load", [], [_META], allow_incomplete=1, **_file_arguments(path, db_type))))
    try:
        entries = _meta_net_def().FromString(space.blobs[_META].value).nets
    except (DecodeError, TypeError, ValueError):
        entries = []
    nets = {entry.key: parse_net(b"".join(entry.value), where) for entry in entries}
    if _PREDICT not in nets and len(named := [key for key in nets if key.startswith(_PREDICT)]) == 1:
        nets = {key.removesuffix(named[0].removeprefix(_PREDICT)): net for key, net in nets.items()}
    if not {_GLOBAL_INIT, _PREDICT_INIT, _PREDICT} <= nets.keys():
        raise OpregError(f"{where} holds no net from save_to_db; read a plain checkpoint with the Load operator")
    return nets


def prepare_prediction_net(
    filename: str | os.PathLike[str], db_type: str, device_option: DeviceOption | None = None
) -> Net:
    """Loads the parameters into the current workspace, and creates the net there."""
    nets, device = _read_nets(filename, db_type), device_option or scopes.current.device
    for op in nets[_GLOBAL_INIT].op:
        if op.type == "Load" and op.input[:] == [_READER]:
            arguments = _file_arguments(filename, db_type)
            op.CopyFrom(as_built_in(make_op("Load", [], op.output or [_META], **arguments)))
    if device is not None:
        for op in (op for definition in nets.values() for op in definition.op):
            op.device_option.CopyFrom(device)
    predict = nets[_PREDICT]
    Operations.of(predict)  # A net that cannot run changes no blob.
    if predict.op and not device:
        option = predict.op[0].device_option if predict.op[0].HasField("device_option") else predict.device_option
        nets[_GLOBAL_INIT].device_option.CopyFrom(option)
    workspace.RunNetOnce(nets[_GLOBAL_INIT])
    workspace.RunNetOnce(nets[_PREDICT_INIT])
    net = Net(predict)
    workspace.CreateNet(net, overwrite=True)
    return net
