from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import click

from opreg.cli.options import ending_in, feed_option, init_option, is_onnx, load_nets, read_shapes
from opreg.errors import OpregError
from opreg.proto import write_net

_check_suffix = ending_in(".onnx", ".pb", ".pbtxt", ".prototxt")


@click.command("convert")
@click.argument("source")
@click.argument("target", callback=_check_suffix)
@init_option
@click.option(
    "--init-out",
    metavar="NET",
    callback=_check_suffix,
    help="Where the net that makes the weights goes; by default beside TARGET, with _init in its name.",
)
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="NAME=N,3,...",
    callback=partial(read_shapes, free=True),
    help="An input's shape. When writing ONNX, a word leaves a size free.",
)
@feed_option
@click.option("--fetch", multiple=True, metavar="BLOB", help="An output of the ONNX model; by default the net's.")
@click.option("--opset", type=int, help="The ONNX operator set to write.  [default: 20]")
def command(
    source: str,
    target: str,
    init: str | None,
    init_out: str | None,
    shapes: dict[str, Any],
    feeds: dict[str, Any],
    fetch: tuple[str, ...],
    opset: int | None,
) -> None:
    """Convert a net between .onnx, .pb and .pbtxt.

    Writing ONNX takes each input's shape from --shape, or its shape and type from a sample given with --feed.

    \b
    Example:
      opreg convert model.onnx net.pb
      opreg convert net.pb model.onnx --init net_init.pb --shape data=N,3,224,224
    """
    fixed = {name: shape for name, shape in shapes.items() if all(isinstance(size, int) for size in shape)}
    if is_onnx(target):
        if init_out:
            raise click.UsageError("an ONNX model holds its weights, so --init-out does not apply")
        from opreg.onnx import to_onnx

        init_net, net = load_nets(source, init, fixed, feeds)
        chosen: dict[str, Any] = {} if opset is None else {"opset": opset}
        to_onnx(net, init_net, inputs=shapes | feeds, outputs=fetch, path=target, **chosen)
        click.echo(f"wrote {target}")
        return
    if fetch or opset is not None or fixed != shapes or ((shapes or feeds) and not is_onnx(source)):
        raise click.UsageError(
            "--fetch, --opset and free sizes apply to writing ONNX; --shape and --feed also to reading it"
        )
    init_net, net = load_nets(source, init, fixed, feeds)
    files = {target: net}
    if init_net is not None:
        path = Path(init_out or Path(target).with_stem(f"{Path(target).stem}_init"))
        if is_onnx(str(path)) or path.resolve() in (Path(target).resolve(), Path(source).resolve()):
            raise OpregError(f"the weights need a .pb or .pbtxt file of their own, not {path}")
        files = {str(path): init_net, **files}
    for name, definition in files.items():
        write_net(definition, name)
        click.echo(f"wrote {name}")
