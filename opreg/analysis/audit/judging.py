"""Results against the definition. Our float64 kernels screen all of them, and Arb decides on those that stand out."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from opreg.analysis.layer import Layer
from opreg.base import dtypes
from opreg.base.lru import cached_property
from opreg.checks.sweep import Array, precision_of, remoteness, units_off
from opreg.checks.truth import JUMP_ROUNDINGS, Expected, Oracle, Point, Quantity
from opreg.formula.nodes import const, substitute
from opreg.numerics.precision import DOUBLE, allowed_units

_NUDGE, _BEND = 2.0**-30, 2.0**-12  # the steps for a first and a second difference
_NEARLY_EXACT = 2  # roundings
_CONFIRMED, _MOST_EXAMINED = 6, 3000  # Arb takes up to some milliseconds for each.
# A good 16-bit kernel has exact inputs, computes in float32 and rounds once. It gets so many times fewer units: for a
# value two roundings of the result, which are 1 to 2 ULP. All that float32 is allowed comes on top.
_STRICTER = 4


class Tolerance(NamedTuple):
    relative: float = 0.0
    absolute: float = 0.0

    def at(self, truth: Array) -> Array:
        return self.absolute + self.relative * np.nan_to_num(abs(truth), posinf=0)


class Judgement(NamedTuple):
    """The error in `units` is the largest, beyond the tolerance. `unsettled` points were too many for Arb."""

    units: float
    worst: int
    truth: float
    misses: Array  # a flag for each point
    unsettled: int


class Judge:
    """Of the value, if `by` is None, or of the slope by the input at that position."""

    def __init__(self, f: Layer, by: int | None, dtype: str, tolerance: Tolerance) -> None:
        self.f, self.by, self.dtype, self.tolerance = f, by, dtype, tolerance
        self.precision, self._computed = precision_of(dtype), precision_of(dtypes.compute_type(dtype))
        self._is_narrow = dtype in dtypes.NARROW_FLOATS
        self.allowed = allowed_units(f.order + (by is not None)) / (_STRICTER if self._is_narrow else 1)
        # The roundings that a threshold may move by: a few where it is computed, and one to a 16-bit type.
        self._drift = self._computed.rounding + self._is_narrow * self.precision.rounding / JUMP_ROUNDINGS
        self.label = "f" if by is None else f"df/d{f.inputs[by]}"
        self._form = f.form if by is None else f.derived([f.slopes[by]], [f.inputs[by]], 1)

    def expected(self, points: Array) -> Array:
        return self.f.run(self._form, [np.ascontiguousarray(row) for row in points])[0]

    def unit(self, points: Array, expected: Array) -> Array:
        """As the oracle has it, by differences."""
        scale = abs(expected)
        for index, x in enumerate(points):
            steps = -x * _NUDGE, np.minimum(abs(x), 1) * _BEND, -np.minimum(abs(x), 1) * _BEND
            moved = (np.concatenate([points[:index], [x + step], points[index + 1 :]]) for step in steps)
            ahead, above, below = (self.expected(each) - expected for each in moved)
            # A jump between two of these would excuse any error. One that bends leaves both sides with a change.
            bend = np.where((above == 0) | (below == 0), 0, abs(above + below)) / _BEND**2
            change = abs(ahead) / _NUDGE + bend
            is_smooth = np.fmax(abs(ahead), abs(above + below)) <= _BEND * (1 + abs(expected)) * np.fmax(abs(x), 1)
            scale = scale + np.where(np.isfinite(change) & is_smooth, change, 0)
        return self._unit_of(expected, scale)

    def _unit_of(self, truth: Array, scale: Array) -> Array:
        """`scale` times a rounding is what rounding the inputs and the result would cost."""
        unit = np.fmax(scale * self._computed.rounding, self._computed.negligible)
        if not self._is_narrow:
            return unit
        return np.fmax(abs(truth) * self.precision.rounding, self.precision.negligible) + _STRICTER * unit

    def screened(self, points: Array, found: Array, expected: Array) -> Array:
        """In units."""
        error = np.maximum(abs(found - expected) - self.tolerance.at(expected), 0)
        is_moot = np.isnan(expected) | (
            found == expected.astype(dtypes.numpy_dtype(self.dtype)).astype(float)
        ) & np.isinf(found)
        error = np.where(is_moot, 0, np.where(np.isnan(error), math.inf, error))
        size = np.nan_to_num(abs(expected))
        units = error / self._unit_of(size, size)
        if (doubtful := (units > _NEARLY_EXACT) & np.isfinite(error)).any():
            units[doubtful] = error[doubtful] / self.unit(points[:, doubtful], expected[doubtful])
        return units

    def judged(self, points: Array, found: Array, expected: Array) -> Judgement:
        units = self.screened(points, found, expected)
        # Of equal errors, that at the most ordinary inputs is the one to show.
        remote = abs(np.log(np.where(points == 0, 1, abs(points)))).max(axis=0)
        examined: list[tuple[float, float, int, float]] = []
        confirmed, misses, ranked = 0, units > self.allowed, np.lexsort((remote, -units))[:_MOST_EXAMINED].tolist()
        for index in ranked:
            point = tuple(points[:, index].tolist())
            exact, truth = self._exactly(point, float(found[index]), float(expected[index]))
            examined.append((exact, -remoteness(point), index, truth))
            confirmed += exact > self.allowed or not misses[index]
            misses[index] = exact > self.allowed
            if confirmed == _CONFIRMED:
                break
        worst, _, index, truth = max(examined)
        return Judgement(worst, index, truth + 0.0, misses, int(misses.sum()) if worst <= self.allowed else 0)

    @cached_property
    def _oracle(self) -> tuple[Oracle, Quantity]:
        f, by = self.f, self.by
        if by is not None and f.inputs[by] in f.gradients:  # A surrogate is a function of its own.
            (slope,) = substitute([f.slopes[by]], {leaf: const(x) for leaf, x in f.known.items()})
            return Oracle([slope], f.leaves, [Quantity(0)]), Quantity(0)
        key = Quantity(0, () if by is None else (by,))
        return Oracle([f.definition], f.leaves, list(dict.fromkeys([Quantity(0), key]))), key

    def _exactly(self, point: Point, found: float, expected: float) -> tuple[float, float]:
        """The error in units, and the truth."""
        oracle, key = self._oracle
        if found == expected and not all(map(math.isfinite, point)):  # An infinite bound, as Clip's, is a tie there.
            return 0.0, expected
        if (truth := oracle.at(point).get(key)) is None:
            is_kink = self.by is not None and all(map(math.isfinite, point)) and math.isfinite(expected)
            return self._at_a_kink(point, found, expected) if is_kink else 0.0, expected
        units = self._units(found, truth)
        if units > self.allowed:
            # XLA, and many a GPU kernel, takes a subnormal input for 0.
            tiny = float(np.finfo(dtypes.compute_type(self.dtype)).tiny)
            if (flushed := tuple(0.0 if abs(x) < tiny else x for x in point)) != point:
                units = min(units, self._flushed(flushed, found))
            rivals = [each[key] for each in oracle.across_jumps(point, self._drift, self._is_open) if key in each]
            units = min([units, *(self._units(found, each) for each in rivals)])
            if self.by is not None and rivals[1:]:  # With its constant rounded, the kink may be right here.
                units = min(units, self._at_a_kink(point, found, expected))
        return units, truth.value

    def _is_open(self, point: Point, moved: Point) -> bool:
        """Where the type holds a jump's very place, each input has one right value. A slope may be either side's."""
        oracle, kind = self._oracle[0], dtypes.numpy_dtype(self.dtype)
        if self.by is not None or oracle.is_exact_tie(moved):  # That tie may be another input's.
            return True
        way = np.linspace(point, moved, 2 * JUMP_ROUNDINGS + 1).astype(kind).astype(np.float64)
        return not any(oracle.is_exact_tie(tuple(each)) for each in np.unique(way, axis=0).tolist())

    def _flushed(self, point: Point, found: float) -> float:
        expected = float(self.expected(np.array(point)[:, None])[0])
        return self._exactly(point, found, expected)[0] if math.isfinite(expected) else math.inf

    def _units(self, found: float, truth: Expected) -> float:
        if math.isfinite(found) and math.isfinite(truth.value):
            spare = float(self.tolerance.at(np.array(truth.value)))
            found = max(found - spare, min(found + spare, truth.value))
        if self._is_narrow and math.isfinite(truth.value):
            unit = self._unit_of(np.array(truth.value), np.array(truth.unit / DOUBLE.rounding))
            truth = truth._replace(unit=float(unit) * DOUBLE.rounding / self.precision.rounding)
        return units_off(found, truth, self.precision)

    def _at_a_kink(self, point: Point, found: float, expected: float) -> float:
        """Any slope from one side's to the other's will do."""
        centre = np.array(point)[:, None]
        steps = np.diag(np.where(centre, abs(centre), 1)[:, 0]) * JUMP_ROUNDINGS * self._drift
        sides = np.r_[expected, self.expected(np.concatenate([centre - steps, centre + steps], axis=1))]
        sides = sides[~np.isnan(sides)]
        nearest = float(np.clip(found, sides.min(), sides.max())) if found == found else expected
        return self._units(found, Expected(nearest, float(abs(sides).max()) * precision_of("float64").rounding))
