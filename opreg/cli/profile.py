from __future__ import annotations

from typing import Any

import click
import numpy as np

import opreg
from opreg.cli.options import declared_shapes, feed_option, init_option, load_nets, shape_option
from opreg.cli.prepare import device_option, prepare
from opreg.errors import OpregError
from opreg.planner.inference import Inference
from opreg.planner.operations import Operations
from opreg.planner.tracing import input_ports
from opreg.proto.caffe2_pb2 import NetDef
from opreg.proto.versions import final_outputs
from opreg.runtime.profiling import profile_net


@click.command("profile")
@click.argument("path", metavar="NET")
@init_option
@feed_option
@shape_option
@click.option("--keep", multiple=True, metavar="BLOB", help="Store only this and the net's outputs. May be repeated.")
@click.option("--runs", default=20, show_default=True, type=click.IntRange(1), help="How many runs to time.")
@click.option("--threads", type=click.IntRange(1), help="How many threads to use.")
@device_option
def command(
    path: str,
    init: str | None,
    feeds: dict[str, Any],
    shapes: dict[str, tuple[int, ...]],
    keep: tuple[str, ...],
    runs: int,
    threads: int | None,
    device: str | None,
) -> None:
    """Show a net's steps, what was fused, each step's time, GB/s and GFLOP/s, and the totals by operator type.

    An input given by --shape is filled with random numbers, or with zeros if it holds labels.

    \b
    Example:
      opreg profile predict_net.pb --init init_net.pb --shape data=1,3,224,224
    """
    if threads:
        opreg.set_num_threads(threads)
    init_net, net = load_nets(path, init, shapes, feeds)
    shapes = declared_shapes(net) | shapes
    space = prepare(init_net, net, _stand_ins(net, shapes) | feeds, device)
    runner = space.create_net(net, keep=[*keep, *final_outputs(net)] if keep else None)
    runner.compile_budget = float("inf")  # Show the steps that a net settles on, however long they take to compile.
    click.echo(profile_net(runner, 2, runs, by_step=True))


def _stand_ins(net: NetDef, shapes: dict[str, tuple[int, ...]]) -> dict[str, Any]:
    allowed: dict[str, tuple[str, ...]] = {}
    for signature, inputs, _ in reversed(Operations.of(net, on_cpu=True)):
        allowed |= {name: port.dtypes or signature.schema.dtypes for name, port in zip(inputs, input_ports(signature))}
    specs = {name: Inference(shapes).given(name, allowed.get(name, ["float32"])) for name in shapes}
    rng = np.random.default_rng(0)
    try:
        return {name: np.asarray(rng.random(spec.shape, np.float32), spec.dtype) for name, spec in specs.items()}
    except MemoryError as error:
        raise OpregError(f"not enough memory for the inputs of --shape: {error}") from None
