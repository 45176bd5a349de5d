"""All that can be said of a function in figures: its mathematics, its errors and its speed."""

from __future__ import annotations

import timeit
from collections.abc import Mapping, Sequence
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
    rows["kinks and poles"] = _kinks_text(found["kinks"], found["kinds_of_kinks"])
    rows |= {f"limit at {side}": _number(limit) for side, limit in zip(("-inf", "inf"), found["limits"])}
    rows |= {f"error in {dtype}": _number(units, 2) for dtype, units in found.get("errors", {}).items()}
    return rows | ({"ns for an element": _number(found["nanoseconds"], 2)} if "nanoseconds" in found else {})


def _kinks_text(places: Sequence[float] | None, kinds: Sequence[str]) -> str:
    """As in "A jump at 0; kinks at -3 and 3"."""
    if not places:
        return "too many to find" if places is None else "none"
    phrases = []
    for kind in dict.fromkeys(kinds):
        own = [_number(x) for x, each in zip(places, kinds) if each == kind]
        rest = [f"{len(own) - _MOST_KINKS_SHOWN} more"] if len(own) > _MOST_KINKS_SHOWN else []
        *first, last = own[:_MOST_KINKS_SHOWN] + rest
        noun, space, of_what = kind.partition(" ")
        phrases.append(f"{noun}s{space}{of_what} at {', '.join(first)} and {last}" if first else f"a {kind} at {last}")
    return "; ".join(phrases).capitalize()


def _number(value: float | None, digits: int = 5) -> str:
    return "not found" if value is None else f"{float(f'{value:.{digits}g}'):g}"
