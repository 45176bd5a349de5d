"""Getting a net from a file ready to run, for the commands that run one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import click

from opreg import core
from opreg.errors import OpregError, suggest
from opreg.proto.caffe2_pb2 import PROTO_CUDA, NetDef
from opreg.registry.signatures import device_number
from opreg.runtime.space import Workspace

device_option = click.option(
    "--device", type=click.Choice(["cpu", "cuda"]), help="Where to run operators that name no device themselves."
)


def prepare(init_net: NetDef | None, net: NetDef, feeds: Mapping[str, Any], device: str | None) -> Workspace:
    """A workspace with the weights and the fed arrays in it. The nets are moved to `device`."""
    space = Workspace()
    names = blob_names(net)
    for name in feeds:
        if name not in names:
            raise OpregError(f"net {net.name!r} has no blob {name!r} to feed.{suggest(name, names)}")
    for each in filter(None, (init_net, net)) if device else ():
        each.device_option.MergeFrom(core.DeviceOption(PROTO_CUDA if device == "cuda" else 0))
    if init_net is not None:
        space.run_once(init_net)
    for name, array in feeds.items():
        space.feed(name, array, device_number(net.device_option))
    return space


def blob_names(net: NetDef) -> set[str]:
    return {*net.external_input, *(name for op in net.op for name in (*op.input, *op.output))}
