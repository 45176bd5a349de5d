"""The audit of someone else's kernel: `opreg.check`'s kind of verdict, on an implementation of a pointwise formula."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Real
from textwrap import shorten
from typing import Any

import numpy as np

from opreg.analysis.audit.faults import suggestion
from opreg.analysis.audit.judging import Judge, Judgement, Tolerance
from opreg.analysis.audit.kernels import Kernel
from opreg.analysis.audit.points import Points, settings
from opreg.analysis.layer import Layer
from opreg.base import dtypes
from opreg.checks import Verdict, finding
from opreg.checks.cases import SEED, Failed, Inexact, Skipped
from opreg.checks.sweep import SLIGHT, Array, precision_of
from opreg.errors import OpregError

# Below, at and past the usual widths of vectors and blocks
_SIZES = (0, 1, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 65, 127, 129, 257, 1025, 4099)
_SUMMED = (1, 5, 33, 1025)
_WHOLE_VECTORS = 4096  # Other runs are padded to a multiple of this, so that a faulty tail shows only among the sizes.
_SEED_OCTAVES = 4  # either side of 1. Times a number within the square root of float16's range, a seed stays normal.
_LONGEST_LABEL = 60
_ROOM = 4  # times a kernel's usual error, by which its tail may differ from its body


def audit_kernel(
    f: Layer, function: Callable[..., Any], dtype: Any, framework: str, tolerance: Any, device: str | None
) -> Verdict:
    if f.is_rows:
        raise OpregError(f"{f.label} reduces along an axis, and only a pointwise formula can be audited")
    name = dtype if isinstance(dtype, str) else getattr(dtype, "__name__", str(dtype).removeprefix("torch."))
    if name not in f.dtypes:
        raise OpregError(f"the dtype must be one of {', '.join(f.dtypes)}; found {dtype!r:.80}")
    kernel = Kernel(function, len(f.inputs) - len(f.starts), name, framework, device)
    audit = _Audit(f, kernel, name, _read_tolerance(tolerance))
    label = shorten(f.label, _LONGEST_LABEL, placeholder=" ...")
    title = f"{getattr(function, '__name__', type(function).__name__)} as {label} in {name}"
    if (first := finding("call", audit.call)).status != "passed":
        return Verdict(title, (first,))
    checks: dict[str, Callable[[], str]] = {
        "values": partial(audit.accuracy, Points.whole_range, [0]),
        "slopes": partial(audit.accuracy, Points.whole_range, [1]),
        "kinks": partial(audit.accuracy, Points.kinks, [0, 1]),
        "limits": partial(audit.accuracy, Points.limits, [0, 1]),
        "NaN": audit.nans,
        "sizes": audit.sizes,
    }
    checks |= {"parameters": audit.parameters} if f.starts else {}
    findings = {name: finding(name, examine) for name, examine in checks.items()}
    if kernel.has_gradients and findings["slopes"].status == "skipped":  # Training would go wrong in silence.
        findings["slopes"] = findings["slopes"]._replace(status="warned")
    return Verdict(title, tuple(findings.values()), shows_warnings=True)


def _read_tolerance(given: Any) -> Tolerance:
    pair = (0, 0) if given is None else given if isinstance(given, tuple | list) else (given, given)
    if len(pair) != 2 or not all(isinstance(x, Real) and 0 <= float(x) < math.inf for x in pair):
        raise OpregError(
            f"the tolerance must be a number from 0, or a relative and an absolute one; found {given!r:.80}"
        )
    return Tolerance(*map(float, pair))


class _Audit:
    def __init__(self, f: Layer, kernel: Kernel, dtype: str, tolerance: Tolerance) -> None:
        self.f, self.kernel, self.dtype, self.tolerance = f, kernel, dtype, tolerance
        self.data = len(f.inputs) - len(f.starts)
        self.value = Judge(f, None, dtype, tolerance)
        self.slopes = [Judge(f, by, dtype, tolerance) for by in range(len(f.inputs))]

    def _points(self) -> list[Points]:
        return [Points(self.f, self.dtype, setting) for setting in settings(self.f)]

    def _seed(self, points: Array, size: int) -> Array:
        """The output's gradient, of any sign and size. That is 1 where a product might leave the type's range."""
        draws, precision = np.random.default_rng(SEED), precision_of(self.dtype)
        sizes = abs(np.concatenate([points, [judge.expected(points) for judge in self.slopes]]))
        bound = math.sqrt(precision.largest)
        has_room = ((sizes == 0) | ((sizes > 1 / bound) & (sizes < bound))).all(axis=0)
        octaves = draws.uniform(-_SEED_OCTAVES, _SEED_OCTAVES, size) * np.resize(has_room, size)
        return (draws.choice([-1, 1], size) * 2**octaves).astype(dtypes.numpy_dtype(self.dtype)).astype(np.float64)

    def _run(self, order: int, points: Array, size: int | None = None) -> list[Array]:
        """The value, or the slope by each of the data."""
        if order and any(map(self.f.bends, self.f.inputs)):
            raise Skipped("the written gradient is no slope times the output's")
        count = points.shape[1] if size is None else size
        size = -(-count // _WHOLE_VECTORS) * _WHOLE_VECTORS if size is None else size
        columns = [*(np.resize(row, size) for row in points[: self.data]), *points[self.data :, 0]]
        seed = self._seed(points, size) if order and self.kernel.has_gradients else np.ones(size)
        results = self.kernel.results(order, columns, seed)[: self.data]
        return [(each / seed)[:count] for each in results]

    def _judges(self, orders: Sequence[int], points: Array) -> Iterator[tuple[int, list[Judge], list[Array]]]:
        for order in orders:
            try:
                yield order, self.slopes[: self.data] if order else [self.value], self._run(order, points)
            except Skipped:
                if orders[0]:
                    raise

    def call(self) -> str:
        self._run(0, self._points()[0].ordinary(1))
        return ""

    def accuracy(self, choose: Callable[[Points], Array], orders: Sequence[int]) -> str:
        reports: dict[str, tuple[float, str]] = {}
        count, worst, unsettled = 0, 0.0, 0
        for points in (each for each in map(choose, self._points()) if each.size):
            count += points.shape[1]
            for _, judges, results in self._judges(orders, points):
                for judge, found in zip(judges, results):
                    judged = judge.judged(points, found, expected := judge.expected(points))
                    worst, unsettled = max(worst, judged.units), unsettled + judged.unsettled
                    if (excess := judged.units / judge.allowed) > reports.get(judge.label, (1,))[0]:
                        reports[judge.label] = excess, self._report(judge, points, found, expected, judged)
        if reports:
            has_spare_bits = dtypes.compute_type(self.dtype) == self.dtype and not any(self.tolerance)
            is_slight = has_spare_bits and max(reports.values())[0] <= SLIGHT
            raise (Inexact if is_slight else Failed)("\n".join(text for _, text in reports.values()))
        if unsettled:
            raise Inexact(f"{unsettled:,} results stray from opreg's float64 kernel, too many to settle each exactly")
        if not count:
            raise Skipped("the formula has none")
        return f"{count:,} inputs, within {'the tolerance and ' * any(self.tolerance)}{worst:.1f} units"

    def _where(self, point: Array) -> str:
        return ", ".join(f"{name}={x:.9g}" for name, x in zip(self.f.inputs, point))

    def _report(self, judge: Judge, points: Array, found: Array, expected: Array, judged: Judgement) -> str:
        digits, misses = 17 if self.dtype == "float64" else 9, judged.misses
        size = f" ({judged.units:.3g} units, of {judge.allowed:g} allowed)" * math.isfinite(judged.units)
        where = self._where(points[:, judged.worst])
        got, truth = f"{found[judged.worst]:.{digits}g}", f"{judged.truth:.{digits}g}"
        lines = [f"{judge.label} is {got} at {where}, and should be {truth}{size}"]
        if np.isfinite(points).all() and misses.sum() > 1:
            spans = [f"{name} {_spans(row[misses])}" for name, row in zip(self.f.inputs[: self.data], points)]
            lines.append(f"It misses {misses.sum():,} of {misses.size:,} inputs, with {'; '.join(spans)}.")
        return "\n".join([*lines, suggestion(judge, points, found, expected, misses)])

    def nans(self) -> str:
        points = self._points()[0].nans()
        (found,), is_due = self._run(0, points), np.isnan(self.value.expected(points))
        for index in np.flatnonzero(is_due & ~np.isnan(found)):
            cause = "This suggests a comparison, a minimum or a maximum that drops a NaN."
            raise Failed(f"f is {found[index]:g} at {self._where(points[:, index])}, and should be nan\n{cause}")
        if not is_due.any():
            raise Skipped("the formula's comparisons decide what NaN gives")
        return ""

    def sizes(self) -> str:
        """Each short run is held against the same inputs in a long one. No two start alike, as stale memory would."""
        points = self._points()[0].ordinary(2 * _WHOLE_VECTORS)
        for order, judges, in_bulk in self._judges([0, 1], points):
            rooms, wrong = [self._room(judge, points, y) for judge, y in zip(judges, in_bulk)], []
            for size in _SIZES:
                part = slice(size % _WHOLE_VECTORS, size % _WHOLE_VECTORS + size)
                try:
                    results = self._run(order, points[:, part.start :], size)
                except Exception as error:
                    raise Failed(f"with {size} elements: {type(error).__name__}: {error}") from None
                for judge, y, long, room in zip(judges, results, in_bulk, rooms):
                    if (places := np.flatnonzero(~(abs(y - long[part]) <= room[part]) & np.isfinite(long[part]))).size:
                        first = part.start + places[0]
                        at = f"{judge.label}[{places[0]}] is {y[places[0]]:.9g} at {self._where(points[:, first])}"
                        wrong.append((size, places, f"{at}, but {long[first]:.9g} in a long array"))
            if wrong:
                raise Failed(_about_sizes(wrong))
        return f"{len(_SIZES)} from {_SIZES[0]} to {_SIZES[-1]:,}"

    def _room(self, judge: Judge, points: Array, found: Array) -> Array:
        expected = judge.expected(points)
        usual = np.nanmax(np.where(np.isfinite(found), abs(found - expected) / (1 + abs(expected)), 0), initial=0)
        own = 2 * (judge.allowed * judge.unit(points, expected) + self.tolerance.at(expected))
        return np.nan_to_num(own + _ROOM * usual * (1 + abs(expected)), nan=math.inf)

    def parameters(self) -> str:
        """Each gradient is a sum, which may err by what its terms may."""
        if any(map(self.f.bends, self.f.inputs)):
            raise Skipped("the written gradient is no slope times the output's")
        for points in (each.ordinary(size) for each in self._points() for size in _SUMMED):
            seed = abs(self._seed(points, points.shape[1]))
            sums = self.kernel.results(1, [*points[: self.data], *points[self.data :, 0]], seed)
            for judge, found in zip(self.slopes[self.data :], sums[self.data :]):
                terms = judge.expected(points)
                room = seed @ (judge.allowed * judge.unit(points, terms) + self.tolerance.at(terms))
                if np.isfinite(terms).all() and not abs(found - seed @ terms) <= room:
                    setting = ", ".join(f"{name}={x:.9g}" for name, x in zip(self.f.starts, points[self.data :, 0]))
                    where = f"over {seed.size} element(s) with {setting}"
                    raise Failed(f"{judge.label} sums to {found:.9g} {where}, and should to {seed @ terms:.9g}")
        return f"the gradients of {', '.join(self.f.starts)}"


def _spans(values: Array) -> str:
    sides = [side for side in (values[values < 0], values[values == 0], values[values > 0]) if side.size]
    ends = [(f"{side.min() + 0:.3g}", f"{side.max() + 0:.3g}") for side in sides]
    return " and ".join(f"at {low}" if low == high else f"from {low} to {high}" for low, high in ends)


def _about_sizes(wrong: Sequence[tuple[int, Array, str]]) -> str:
    sizes = list(dict.fromkeys(size for size, _, _ in wrong))
    widths = (2**power for power in range(1, 13))
    fitting = [n for n in widths if all(places[0] >= size - size % n for size, places, _ in wrong)]
    cause = f"a wrong tail after a loop over vectors of {fitting[0]}" if fitting else "that elements affect each other"
    return f"with {sizes[0]} element(s), {wrong[0][2]}\nThe sizes {str(sizes)[1:-1]} are wrong.\nThis suggests {cause}."
