"""A trained net as the pair of definitions that `workspace.Predictor` takes."""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg.errors import OpregError
from opreg.formats.blob_proto import MAX_MESSAGE_BYTES
from opreg.nets.constants import fill_for
from opreg.nets.net import NetLike, definition_of
from opreg.nets.references import Names, as_list, blob_name
from opreg.nets.serving import is_exported_input
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import NetDef, OperatorDef
from opreg.proto.versions import Versions, final_outputs
from opreg.registry.definitions import as_built_in, built_ins, for_saving, of_built_ins

__all__ = ["Export"]

_ADVICE = "predictor_exporter.save_to_db can store it"


def Export(workspace: Any, net: NetLike, params: Names) -> tuple[NetDef, NetDef]:
    """An init net that holds the values of `params`, and a copy of `net` whose inputs are listed first.

    `workspace` is the module. The outputs are those that the net declares, or else the results that nothing reads.
    """
    predict_net = NetDef()
    predict_net.CopyFrom(for_saving(definition_of(net)[0]))
    versions = Versions((op.input, op.output) for op in predict_net.op)
    weights = dict.fromkeys(blob_name(name) for name in as_list(params))
    declared = dict.fromkeys([*predict_net.external_input, *versions.external])
    inputs = [name for name in declared if name in versions.external and name not in weights]
    predict_net.external_input[:] = dict.fromkeys([*inputs, *declared])
    predict_net.external_output[:] = final_outputs(predict_net)
    init_net, size = NetDef(), 0
    if predict_net.HasField("device_option"):
        init_net.device_option.CopyFrom(predict_net.device_option)
    for name in weights:
        init_net.op.append(_weight_fill(name, workspace.FetchBlob(name)))
        if name in versions.external and (reader := predict_net.op[versions.external[name]]).HasField("device_option"):
            init_net.op[-1].device_option.CopyFrom(reader.device_option)
        if (size := size + init_net.op[-1].ByteSize()) > MAX_MESSAGE_BYTES:
            raise OpregError(f"the weights need more than the 2 GB that a NetDef holds; {_ADVICE}")
    init_net.op.extend(fill_for(name, np.zeros((1, 1), np.float32)) for name in inputs)  # Caffe2 needs them to exist.
    for op in init_net.op:
        as_built_in(op)
    # A net of Caffe2's is exported as Caffe2 would.
    return of_built_ins(init_net) if built_ins(predict_net) else init_net, predict_net


def _weight_fill(name: str, value: Any) -> OperatorDef:
    if isinstance(value, np.ndarray) and is_exported_input(value):  # Predictor must not take it for an input.
        return make_op("ConstantFill", [], [name], shape=value.shape)
    return fill_for(name, value)
