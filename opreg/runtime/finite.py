"""Finding the operator that first gives a NaN or an infinity."""

from __future__ import annotations

import numpy as np

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.planner.operations import Operations
from opreg.runtime.arrays import to_host
from opreg.runtime.blobs import BlobStore
from opreg.runtime.runner import NetRunner


def run_checking_finite(ops: Operations, store: BlobStore) -> None:
    """Run the operators one by one, and raise at the first whose output is not finite."""
    with store.lock:
        NetRunner(ops, store, created=False)  # reports a missing input before anything runs
        for index, (_, inputs, outputs) in enumerate(ops):
            tainted = next((name for name in inputs if _fault(store, name)), None)
            NetRunner(ops.only(index), store, created=False).run()
            for name in outputs:
                if fault := _fault(store, name):
                    cause = f"its input {tainted!r} was not finite either" if tainted else "its inputs were finite"
                    raise OpregError(f"{ops.locate(index)}: its output {name!r} has {fault}; {cause}")


def _fault(store: BlobStore, name: str) -> str:
    blob = store.blobs.get(name)
    if blob is None or blob.spec is None or blob.spec.dtype not in dtypes.FLOATS:
        return ""
    values = to_host(blob.value)
    finite = np.isfinite(values)
    if finite.all():
        return ""
    first = tuple(int(index) for index in np.unravel_index(finite.argmin(), values.shape))
    nans = int(np.isnan(values).sum())
    return f"{nans} NaN and {values.size - int(finite.sum()) - nans} infinite of {values.size} values, first at {first}"
