from __future__ import annotations

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np

from opreg.base.files import atomic_write
from opreg.cli.options import feed_option, init_option, load_nets
from opreg.cli.prepare import blob_names, device_option, prepare
from opreg.errors import OpregError, suggest
from opreg.planner.operations import Operations
from opreg.proto.caffe2_pb2 import NetDef
from opreg.proto.versions import final_outputs
from opreg.runtime.finite import run_checking_finite


@click.command("run")
@click.argument("path", metavar="NET")
@init_option
@feed_option
@click.option("--fetch", multiple=True, metavar="BLOB", help="A result; by default the net's outputs. May be repeated.")
@click.option("--out", metavar="FILE", help="Save the results as .npz, or one as .npy, instead of printing them.")
@click.option("--check-finite", is_flag=True, help="Stop at the first operator that gives a NaN or an infinity.")
@device_option
def command(
    path: str,
    init: str | None,
    feeds: dict[str, Any],
    fetch: tuple[str, ...],
    out: str | None,
    check_finite: bool,
    device: str | None,
) -> None:
    """Run a net from a .pb, .pbtxt or .onnx file.

    \b
    Example:
      opreg run net.pbtxt --feed X=x.npy --fetch Y --out y.npz
    """
    if out and Path(out).suffix.lower() not in (".npz", ".npy", ""):  # A pipe or a device has no suffix.
        raise click.BadParameter(f"the name must end in .npz or .npy; found {out!r}", param_hint="--out")
    init_net, net = load_nets(path, init, feeds=feeds)
    space = prepare(init_net, net, feeds, device)
    wanted, known = list(dict.fromkeys(fetch or _results(net))), blob_names(net) | set(space.names())
    for name in wanted:
        if name not in known and not any(op.type == "Load" for op in net.op):
            raise OpregError(f"net {net.name!r} has no blob {name!r} to fetch.{suggest(name, known)}")
    if out and out.lower().endswith(".npy") and len(wanted) != 1:
        raise click.UsageError(f"a .npy file holds one array, but there are {len(wanted)} results; use .npz")
    if check_finite:
        run_checking_finite(Operations.of(net), space)
    else:
        space.run_once(net)
    results = {name: _plain(space.fetch(name)) for name in wanted}
    if out:
        _save(out, results)
    for name, array in results.items():
        values = "" if out else "\n" + np.array2string(array, threshold=200)
        click.echo(f"{name}: {array.dtype} {array.shape}{values}")


def _results(net: NetDef) -> list[str]:
    """As a Predictor's, and whatever else the last operator writes."""
    return final_outputs(net) + ([] if net.external_output else net.op[-1].output[:])


def _plain(value: Any) -> np.ndarray[Any, Any]:
    """NumPy's files hold neither bfloat16, which widens exactly, nor objects without pickling them."""
    array = np.asarray(value)
    return array.astype("f" if array.dtype.name == "bfloat16" else "S" if array.dtype == object else array.dtype)


def _save(path: str, results: Mapping[str, np.ndarray[Any, Any]]) -> None:
    with atomic_write(path) as file:
        if path.lower().endswith(".npy"):
            np.save(file, next(iter(results.values())))
            return
        # np.savez takes names as keywords, so it cannot save a blob called "file".
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in results.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
