"""Save, Checkpoint and Load."""

from __future__ import annotations

import importlib
import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Container, Sequence
from typing import Any

from opreg.backends import CPU, backend_for, device_of
from opreg.base.files import atomic_write, refuse_lfs_pointer
from opreg.errors import OpregError, suggest
from opreg.formats.databases import named
from opreg.ops.host import model_blobs
from opreg.proto.strings import checked_name
from opreg.registry import Blobs, Direct, Signature, registry


def _path(op: Signature, name: str, blobs: Blobs) -> str:
    if not name or "\0" in name:
        raise OpregError(f"the argument 'db' must be a file's name, found {name!r}")
    return name if op.args["absolute_path"] or blobs.root_folder == "." else os.path.join(blobs.root_folder, name)


def _format(op: Signature, path: str) -> Any:
    by_suffix = "safetensors" if path.lower().endswith(".safetensors") else "minidb"
    return importlib.import_module(f"opreg.formats.{op.args['db_type'] or by_suffix}")


def _stripped(name: str, prefix: str) -> str:
    """As in Caffe2, whatever comes before the prefix goes with it."""
    return name.partition(prefix)[2] if prefix and prefix in name else name


def _on_host(blobs: Blobs, name: str) -> Any:
    value = blobs.read(name)
    return (
        value if isinstance(value, bytes) or device_of(value) == CPU else backend_for(device_of(value)).to_host(value)
    )


def _write(op: Signature, db: str, inputs: Sequence[str], blobs: Blobs) -> None:
    names = op.args["blob_name_overrides"] or [_stripped(name, op.args["strip_prefix"]) for name in inputs]
    if op.args["blob_name_overrides"] and (len(names) != len(inputs) or op.args["strip_prefix"]):
        raise OpregError(f"blob_name_overrides must have {len(inputs)} name(s), and cannot go with strip_prefix")
    sources: dict[str, str] = {}
    for name, source in zip(names, inputs):
        if sources.setdefault(checked_name(name), source) != source:
            raise OpregError(f"{sources[name]!r} and {source!r} would both be saved as {name!r}")
    path, values = _path(op, db, blobs), {name: _on_host(blobs, source) for name, source in sources.items()}
    chunk_size = op.schema.arguments["chunk_size"].default if op.args["chunk_size"] < 0 else op.args["chunk_size"]
    if op.args["db_type"] == "lmdb":
        with named("write", path):
            return _format(op, path).write(path, values, chunk_size or None)
    with atomic_write(path) as file:
        _format(op, path).write(file, values, chunk_size or None)


def save(op: Signature, inputs: Sequence[str], outputs: Sequence[str], blobs: Blobs) -> None:
    _write(op, op.args["db"], inputs, blobs)


def checkpoint(op: Signature, inputs: Sequence[str], outputs: Sequence[str], blobs: Blobs) -> None:
    counter = _on_host(blobs, inputs[0])
    if isinstance(counter, bytes) or counter.size != 1 or counter.dtype.kind not in "iu":
        raise OpregError(f"the first input, {inputs[0]!r}, must be an iteration counter: one integer")
    iteration = counter.item()
    if iteration % op.args["every"] == 0:
        _write(op, re.sub(r"%\d{0,2}d", lambda field: field[0] % iteration, op.args["db"]), inputs, blobs)


def _read(op: Signature, path: str, wanted: Callable[[str], bool]) -> tuple[dict[str, Any], list[str]]:
    with named("load", path):
        if op.args["db_type"] != "lmdb":
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                raise OpregError("it is not a regular file" + "; for an lmdb, give db_type" * os.path.isdir(path))
            if not status.st_size:
                raise OpregError("the file is empty")
            with open(path, "rb") as file:
                refuse_lfs_pointer(file.peek())
        return _format(op, path).read(path, wanted)


def _check_load_arguments(op: Signature, outputs: Sequence[str]) -> None:
    sources = op.args["source_blob_names"]
    if bool(op.args["db"]) == bool(op.args["dbs"]):
        raise OpregError("give the file's name as the argument 'db', or several as 'dbs', but not both")
    if not outputs and not op.args["load_all"]:
        raise OpregError("name the blobs to load as outputs, or pass load_all=1")
    if sources and (len(sources) != len(outputs) or op.args["load_all"] or op.args["strip_prefix"]):
        raise OpregError("source_blob_names must have a name for each output, and excludes load_all and strip_prefix")


def _under_models_names(
    values: dict[str, Any], stored: Container[str], outputs: Container[str], blobs: Blobs
) -> dict[str, Any]:
    """A blob that is named as an output is loaded, even if the stored one is another model's."""
    found = dict(values)
    for name, source in model_blobs.stored_names(stored, blobs).items():
        if source is not None and source in values:
            found[name] = values[source]
        elif name not in outputs:
            found.pop(name, None)
    return found


def load(op: Signature, inputs: Sequence[str], outputs: Sequence[str], blobs: Blobs) -> None:
    """Reads and checks all that is asked for before it changes a blob."""
    _check_load_arguments(op, outputs)
    sources = dict(zip(outputs, op.args["source_blob_names"] or outputs))
    asked = {*sources.values(), *model_blobs.possible_names(blobs)}
    paths = [_path(op, name, blobs) for name in op.args["dbs"] or [op.args["db"]]]

    def renamed(key: str) -> str:
        return op.args["add_prefix"] + _stripped(key, op.args["strip_prefix"])

    values: dict[str, Any] = {}
    present: Counter[str] = Counter()
    for path in paths:
        found, keys = _read(op, path, lambda key: op.args["load_all"] or renamed(key) in asked)
        values |= {renamed(key): found.pop(key) for key in list(found)}
        present.update(map(renamed, keys))
    where = ", ".join(paths)
    for name in values:
        if present[name] > 1 and (op.args["load_all"] or name in sources.values()):
            raise OpregError(f"cannot load {where}: {present[name]} stored blobs would be named {name!r}")
    if not op.args["source_blob_names"]:
        values = _under_models_names(values, present, sources, blobs)
    missing = [name for name in sources.values() if name not in values]
    if missing and not op.args["allow_incomplete"]:
        more = f", nor {len(missing) - 1} more of those asked for" if len(missing) > 1 else ""
        advice = suggest(missing[0], list(present)[:5000])
        raise OpregError(f"cannot load {where}: there is no blob {missing[0]!r} in it{more}.{advice}")
    if not op.args["load_all"]:
        values = {name: values[source] for name, source in sources.items() if source in values}
    for name in list(values):
        blobs.feed(name, values.pop(name), op.device)


registry.register_implementation("Save", Direct(save))
registry.register_implementation("Checkpoint", Direct(checkpoint))
registry.register_implementation("Load", Direct(load, writes_other_blobs=True))
