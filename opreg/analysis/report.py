"""All that can be said of a function in figures: its mathematics, its errors and its speed."""

from __future__ import annotations

import timeit
from collections.abc import Mapping
from typing import Any

import numpy as np

from opreg.analysis.figures import figures
from opreg.analysis.function import Function, X
from opreg.base import dtypes
from opreg.checks.sweep import Subject, sweep
from opreg.checks.truth import quantities
from opreg.formula.derivative import derivative
from opreg.formula.nodes import ZERO

_TIMED_ELEMENTS = 1 << 14  # They fit the cache, and run on one thread.
_MOST_KINKS_SHOWN = 6

_LABELS = {
    "gain": "gain",
    "mean": "mean",
    "minimum": "minimum",
    "maximum": "maximum",
    "lipschitz": "Lipschitz constant",
}


def report(f: Function) -> dict[str, Any]:
    is_surrogate = f.slope is not None and ZERO in (f.slope, derivative(f.value, X))
    wanted = quantities(1, [] if is_surrogate else [0])
    subject = Subject(
        [f.definition], [X], ["f"], wanted, dtypes.FLOATS, lambda x: {k: f.derivative(len(k.by))(x[0]) for k in wanted}
    )
    results = sweep(subject, f.dtypes)
    errors = {dtype: max((each.units for each in results if each.dtype == dtype), default=None) for dtype in f.dtypes}
    misses = [str(each) for each in results if not each.holds]
    return figures(f) | {"errors": errors, "misses": misses, "nanoseconds": _nanoseconds(f)}


def _nanoseconds(f: Function) -> float:
    x = np.random.default_rng(0).normal(size=_TIMED_ELEMENTS).astype(dtypes.numpy_dtype(dtypes.likely(f.dtypes)))
    return min(timeit.repeat(f.bound(x), number=10, repeat=10)) / 10 / x.size * 1e9


def report_rows(found: Mapping[str, Any]) -> dict[str, str]:
    """For people. `found` is a report, or its mathematical figures alone."""
    rows = {label: _number(found[key]) for key, label in _LABELS.items()}
    rows["monotonic"] = {True: "yes", False: "no", None: "not found"}[found["monotonic"]]
    kinks = found["kinks"]
    rest = f", and {len(kinks) - _MOST_KINKS_SHOWN} more" if len(kinks or ()) > _MOST_KINKS_SHOWN else ""
    rows["kinks"] = (
        "too many to find" if kinks is None else ", ".join(map(_number, kinks[:_MOST_KINKS_SHOWN])) + rest or "none"
    )
    rows |= {f"limit at {side}": _number(limit) for side, limit in zip(("-inf", "inf"), found["limits"])}
    rows |= {f"error in {dtype}": _number(units, 2) for dtype, units in found.get("errors", {}).items()}
    return rows | ({"ns for an element": _number(found["nanoseconds"], 2)} if "nanoseconds" in found else {})


def _number(value: float | None, digits: int = 5) -> str:
    return "not found" if value is None else f"{float(f'{value:.{digits}g}'):g}"
