"""What several commands take: a net file, arrays to feed, shapes, arguments."""

from __future__ import annotations

import ast
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from opreg.base.files import read_bytes, reading
from opreg.errors import OpregError
from opreg.proto import read_net
from opreg.proto.caffe2_pb2 import NetDef
from opreg.proto.input_shapes import noted_inputs


def is_onnx(path: str) -> bool:
    return path.lower().endswith(".onnx")


def ending_in(*suffixes: str) -> Callable[[click.Context, click.Parameter, str | None], str | None]:
    """A callback that checks a file's name."""

    def check(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
        if path is not None and Path(path).suffix.lower() not in suffixes:
            raise click.BadParameter(f"the name must end in {', '.join(suffixes)}; found {path!r}")
        return path

    return check


def load_nets(
    path: str,
    init: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    feeds: Mapping[str, Any] | None = None,
) -> tuple[NetDef | None, NetDef]:
    """The net that makes the weights, if there is one, and the net itself.

    An ONNX model holds both, and is converted for the inputs that `shapes` and `feeds` describe.
    """
    if not is_onnx(path):
        return read_net(init) if init else None, read_net(path)
    if init:
        raise click.UsageError("an ONNX model holds its weights, so --init does not apply")
    from opreg.onnx.importer.definitions import file_definitions

    init_net, net = file_definitions(path, shapes or {}, feeds or {})
    return init_net if init_net.op else None, net


def declared_shapes(net: NetDef) -> dict[str, tuple[int, ...]]:
    """The inputs whose whole shape a net that came from ONNX states."""
    shapes = {name: shape for name, (_, shape) in noted_inputs(net).items() if None not in shape}
    return {name: tuple(size or 0 for size in shape) for name, shape in shapes.items()}


def _pairs(texts: Sequence[str], example: str, split: Any = str.partition) -> list[tuple[str, str]]:
    pairs = [split(text, "=")[::2] for text in texts]
    for text, (name, _) in zip(texts, pairs):
        if not name or "=" not in text:
            raise click.BadParameter(f"expected NAME=VALUE, as in {example}; found {text!r}")
    return pairs


_SHAPES_EXAMPLE = 'expected a JSON object of shapes, as in {"conv1_w": [64, 3, 7, 7]}'


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _load_shapes(path: str) -> dict[str, tuple[int, ...]]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in pairs:
            if found.setdefault(name, value) != value:
                raise OpregError(f"{path}: {name!r} has two shapes, {_shown(found[name])} and {_shown(value)}")
        return found

    try:
        loaded = json.loads(read_bytes(path), object_pairs_hook=without_repeats)
    except UnicodeDecodeError:
        raise OpregError(f"{path}: this is not UTF-8 text; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
        if before.endswith(",") and after.startswith(("]", "}")):  # Python blames the bracket, a line later.
            error = json.JSONDecodeError("JSON allows no comma after the last item", error.doc, len(before) - 1)
        found = error.doc[error.pos :].partition("\n")[0].strip()[:40]
        fault = f"{error.msg.removesuffix(' at')}, at {repr(found) if found else 'the end of the line'}"
        raise OpregError(f"{path}:{error.lineno}:{error.colno}: {fault}; {_SHAPES_EXAMPLE}") from None
    except (ValueError, RecursionError) as error:
        raise OpregError(f"{path}: {error}; {_SHAPES_EXAMPLE}") from None
    if not isinstance(loaded, dict):
        raise OpregError(f"{path}: {_SHAPES_EXAMPLE}; found {_shown(loaded)}")
    for name, shape in loaded.items():
        if not isinstance(shape, list) or not all(type(size) is int and size >= 0 for size in shape):
            fault = f"the shape of {name!r} is {_shown(shape)}, not a list of whole numbers from 0"
            raise OpregError(f"{path}: {fault}; {_SHAPES_EXAMPLE}")
    return {name: tuple(shape) for name, shape in loaded.items()}


def read_sizes(text: str, may_be_free: bool = False) -> tuple[Any, ...]:
    """`1,3,224,224`. A word stands for a free size."""
    sizes = [size.strip() for size in text.split(",")] if text else []
    if not all(size.isdecimal() or (may_be_free and size.isidentifier()) for size in sizes):
        raise click.BadParameter(f"expected whole numbers with commas between, found {text!r}", param_hint="--shape")
    return tuple(int(size) if size.isdecimal() else size for size in sizes)


def read_shapes(context: click.Context, option: click.Parameter, texts: Sequence[str], free: bool = False) -> Any:
    files = [text for text in texts if text.lower().endswith(".json")]
    shapes = {name: shape for path in files for name, shape in _load_shapes(path).items()}
    pairs = _pairs([text for text in texts if text not in files], "data=1,3,224,224", str.rpartition)
    return shapes | {name: read_sizes(value, free) for name, value in pairs}


def _load(path: str) -> Any:
    with reading(path) as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
        except OSError:
            raise
        except Exception:  # NumPy lets the errors of zipfile, zlib and tokenize through.
            raise OpregError(f"{path}: not a .npy or .npz file of plain arrays, or cut off") from None


def _read_feeds(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, Any]:
    feeds: dict[str, Any] = {}
    for text in texts:
        is_bare = text.lower().endswith(".npz") and ("=" not in text or os.path.isfile(text))
        name, path = ("", text) if is_bare else _pairs([text], "X=x.npy")[0]
        loaded = _load(path)
        if not name and isinstance(loaded, dict):
            feeds |= loaded
        elif isinstance(loaded, dict) and name not in loaded:
            raise OpregError(f"{path} has no array {name!r}; it has {', '.join(loaded) or 'none'}")
        else:
            feeds[name] = loaded[name] if isinstance(loaded, dict) else loaded
    return feeds


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.capitalize() if text in ("true", "false") else text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


def _read_arguments(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, Any]:
    return {name: _literal(value) for name, value in _pairs(texts, "alpha=0.2")}


def _read_sweeps(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, list[Any]]:
    sweeps = {}
    for name, text in _pairs(texts, "alpha=0.1,0.2"):
        items = [item.strip() for item in text.split(",")]
        if not all(items):
            raise click.BadParameter(f"expected values with commas between, as in {name}=0.5,1,2; found {text!r}")
        sweeps[name] = list(map(_literal, items))
    return sweeps


sweep_option = click.option(
    "--arg",
    "sweeps",
    multiple=True,
    metavar="NAME=VALUE,...",
    callback=_read_sweeps,
    help="An argument, or several values of it to compare. May be repeated.",
)
argument_option = click.option(
    "--arg", "args", multiple=True, metavar="NAME=VALUE", callback=_read_arguments, help="An argument. May be repeated."
)
init_option = click.option("--init", metavar="NET", help="A net to run first, which makes the weights.")
shape_option = click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="NAME=1,3,...",
    callback=read_shapes,
    help="An input's shape, or a FILE.json of names and shapes. May be repeated.",
)
feed_option = click.option(
    "--feed",
    "feeds",
    multiple=True,
    metavar="NAME=FILE.npy",
    callback=_read_feeds,
    help="An input. A bare FILE.npz feeds all its arrays. May be repeated.",
)
