"""Operators that show a tensor while a net runs."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.registry import Blobs, Direct, Signature, registry

_DEFAULT_LIMIT = 1000
_runs: WeakKeyDictionary[Blobs, Counter[tuple[str, int, bool]]] = WeakKeyDictionary()


def _append(blobs: Blobs, file: str, line: str) -> None:
    """A scoped name makes a folder, but no name leads out of the root folder."""
    if Path(file).anchor or ".." in Path(file).parts:
        raise OpregError(f"the file {file!r} would lie outside the workspace's root folder; rename the blob")
    path = Path(blobs.root_folder, file)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8", errors="backslashreplace") as log:
            log.write(line + "\n")
    except (OSError, ValueError) as error:
        raise OpregError(f"cannot write {str(path)!r}: {error}") from None


def _print(op: Signature, inputs: Sequence[str], outputs: Sequence[str], blobs: Blobs) -> None:
    (name,), runs = inputs, _runs.setdefault(blobs, Counter())
    key = name, op.args["every_n"], op.args["to_file"]
    runs[key] += 1
    if (runs[key] - 1) % op.args["every_n"]:
        return
    value = blobs.fetch(name)
    array = np.array(value, object) if isinstance(value, bytes) else value
    shown = ",".join(map(str, array.flat[: op.args["limit"] or _DEFAULT_LIMIT]))
    kind = "string" if array.dtype == object else array.dtype.name
    line = f"Tensor {name} of type {kind}. Dims: ({''.join(f'{size},' for size in array.shape)}): {shown}"
    if op.args["to_file"]:
        _append(blobs, f"{name}.log", line)
    else:
        print(line, file=sys.stderr)


def _summarize(op: Signature, inputs: Sequence[str], outputs: Sequence[str], blobs: Blobs) -> None:
    (name,) = inputs
    value = blobs.fetch(name)
    if isinstance(value, bytes) or value.dtype.name not in dtypes.FLOATS or not value.size:
        found = "text" if isinstance(value, bytes) else f"{value.dtype.name}{value.shape}"
        raise OpregError(f"input X ({name!r}) must hold at least one floating-point number, found {found}")
    wide = value.astype(np.float64, copy=False)
    with np.errstate(all="ignore"):
        statistics = [wide.min(), wide.max(), wide.mean(), wide.std(ddof=min(wide.size - 1, 1))]
        summary = np.array(statistics, dtypes.compute_type(value.dtype.name))
    if op.args["to_file"]:
        _append(blobs, f"{name}.summary", " ".join(map(str, summary)))
    for output in outputs:
        blobs.feed(output, summary, op.device)


registry.register_implementation("Print", Direct(_print))
registry.register_implementation("Summarize", Direct(_summarize))
