"""A pointwise computation against its definition, over the whole range of each float type."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from opreg.base import dtypes
from opreg.checks.cases import SEED
from opreg.checks.truth import Expected, Oracle, Point, Quantity
from opreg.formula.nodes import Node
from opreg.numerics.ladder import exact_evaluations
from opreg.numerics.precision import DOUBLE, allowed_units

# An error of up to so many times the allowance costs three more bits. One beyond that is gross, and so is any in a
# type of 16 bits, which has none to spare.
SLIGHT = 8

Array = np.ndarray[Any, Any]
Results = Mapping[Quantity, Array]

_POINTS, _FEWEST_POINTS = 280, 120  # for the oracle, in float32
_PLAIN_COST = 10_000  # A costlier definition gets fewer of them.
_FEWEST_ABOUT_A_START = 12  # values of the data, for one setting of the arguments
_DENSE_OCTAVES, _THINNING = 24, 32  # Further from 1, kernels may leave each point to Arb, so one in 32 is screened.
_NEARLY_EXACT = 2  # roundings
_PILOT_STEP, _MOST_EXACT_POINTS = 127, 2000  # A pilot run tells how many would need Arb, and they are thinned to this.
_SCREENED, _BINS, _SUSPECTS = 1 << 16, 64, 4


@dataclass(frozen=True)
class Subject:
    """`compute` takes a vector for each input, all of one type, and gives every one of `quantities`.

    `starts` has the initial values of the inputs that act as arguments. `admits` marks the points that may be tried.
    """

    values: Sequence[Node]
    inputs: Sequence[Node]
    outputs: Sequence[str]
    quantities: Sequence[Quantity]
    dtypes: Sequence[str]
    compute: Callable[[Sequence[Array]], Results]
    is_vectorised: bool = True
    starts: Mapping[Node, float] = field(default_factory=dict)
    admits: Callable[[Array], Array] = lambda points: np.full(points.shape[1], True)


class Accuracy(NamedTuple):
    """The largest error of one order in one type. `misses` are all the points that were tried and are off."""

    dtype: str
    order: int
    units: float
    quantity: str
    at: dict[str, float]
    found: float
    expected: float
    misses: list[Point]

    @property
    def holds(self) -> bool:
        return self.units <= allowed_units(self.order)

    @property
    def is_gross(self) -> bool:
        has_spare_bits = dtypes.compute_type(self.dtype) == self.dtype
        return self.units > allowed_units(self.order) * (SLIGHT if has_spare_bits else 1)

    def __str__(self) -> str:
        where = ", ".join(f"{name}={x:.9g}" for name, x in self.at.items())
        digits = 17 if self.dtype == "float64" else 9
        values = f"{self.quantity} is {self.found:.{digits}g} at {where}, and should be {self.expected:.{digits}g}"
        size = [f"{self.units:.3g} units, of {allowed_units(self.order):g} allowed"] * math.isfinite(self.units)
        kind = [] if self.holds else ["a gross error" if self.is_gross else "a slight error"]
        return f"{self.dtype}: {values} ({': '.join(kind + size)}){self._extent()}"

    def _extent(self) -> str:
        sides = [[x for x, *_ in self.misses if 0 < sign * x < math.inf] for sign in (-1, 1)]
        spans = [f"from {min(side):.3g} to {max(side):.3g}" for side in sides if len(side) > 1]
        return f"; it misses {' and '.join(spans)}" if spans and len(self.at) == 1 else ""


class _Precision(NamedTuple):
    rounding: float
    negligible: float
    largest: float


def precision_of(dtype: str) -> _Precision:
    own, compute = ml_dtypes.finfo(dtypes.numpy_dtype(dtype)), np.finfo(dtypes.compute_type(dtype))
    # Next to the subnormal numbers, an intermediate loses digits whatever the formula.
    return _Precision(float(own.eps) / 2, max(float(own.smallest_subnormal), 84 * float(compute.tiny)), float(own.max))


def sweep(subject: Subject, types: Sequence[str] = dtypes.FLOATS) -> list[Accuracy]:
    """For each of these types that the subject has, and each order."""
    oracle = Oracle(subject.values, subject.inputs, subject.quantities)
    count = max(min(_POINTS, _POINTS * _PLAIN_COST // oracle.cost), _FEWEST_POINTS)
    found: list[Accuracy] = []
    with np.errstate(all="ignore"):
        for dtype in (each for each in types if each in subject.dtypes):
            points = _fixed_points(len(subject.inputs), dtype, count)
            if subject.starts:
                points = np.concatenate([points, _about_the_start(subject, dtype, count)], axis=1)
            points = points[:, _admitted(subject, points.astype(np.float64))]
            if dtype != "float64" and "float64" in subject.dtypes and subject.is_vectorised and not subject.starts:
                points = np.concatenate([points, _suspects(subject, dtype)], axis=1)
            found += _judge(subject, oracle, points, dtype)
    return found


def _admitted(subject: Subject, points: Array) -> Array:
    """An infinite argument is no setting of a formula, but the end of a training that diverged."""
    are_finite = np.isfinite(points[[leaf in subject.starts for leaf in subject.inputs]]).all(axis=0)
    return are_finite & subject.admits(points)


def spread(rng: np.random.Generator, dtype: str, count: int) -> Array:
    """From the whole range, and more densely from where activations bend, saturate and overflow."""
    info, reach = ml_dtypes.finfo(dtypes.numpy_dtype(dtype)), 800 if dtype == "float64" else 128
    whole = rng.uniform(math.log2(info.smallest_subnormal), math.log2(info.max), count)
    kinds = [2**whole, 2 ** rng.uniform(-16, 16, count), *(rng.uniform(0, top, count) for top in (2, 6, 25, reach))]
    return np.choose(np.arange(count) % len(kinds), kinds) * np.where(np.arange(count) // len(kinds) % 2, -1, 1)


def _in_turn(rng: np.random.Generator, swept: Array, inputs: int, dtype: str) -> Array:
    """A row for each input. They take turns at the swept values, and have ordinary ones meanwhile."""
    points = 2 ** rng.uniform(-3, 2, (inputs, swept.size)) * rng.choice([-1, 1], (inputs, swept.size))
    points[np.arange(swept.size) // 2 % inputs, np.arange(swept.size)] = swept
    return points.astype(dtypes.numpy_dtype(dtype))


def _fixed_points(inputs: int, dtype: str, count: int) -> Array:
    rng, precision = np.random.default_rng(SEED), precision_of(dtype)
    sizes = np.repeat([0, 0, 1, math.inf, precision.largest, precision.largest / 3, precision.negligible], inputs)
    special = _in_turn(rng, np.ravel([sizes, -sizes], "F"), inputs, dtype)
    share = {"float32": 1, "float64": 3}.get(dtype, 8)
    parts = [special, _in_turn(rng, rng.permutation(spread(rng, dtype, count // share)), inputs, dtype)]
    if dtype == "float64":  # Their true values are known already.
        parts.append(_fixed_points(inputs, "float32", count).astype(dtype))
    return np.concatenate(parts, axis=1)


def _about_the_start(subject: Subject, dtype: str, count: int) -> Array:
    """Where training begins; with each argument negated, and 0; and with all of them negated, 0, and mixed."""
    rng = np.random.default_rng(SEED)
    places, start = [subject.inputs.index(leaf) for leaf in subject.starts], np.array([*subject.starts.values()])
    alone = np.eye(len(places))
    factors = np.unique([*(1 - 2 * alone), *(1 - alone), *np.outer([1, -1, 0], np.ones(len(places)))], axis=0)
    size = max(count // len(factors), _FEWEST_ABOUT_A_START)
    factors = np.concatenate([np.repeat(factors, size, axis=0), rng.integers(-1, 2, (size, len(places)))])
    points = rng.normal(0, 2, (len(subject.inputs), len(factors))) * (np.arange(len(factors)) % size > 0)
    points[places] = (factors * start).T
    return (points + 0.0).astype("float32").astype(dtypes.numpy_dtype(dtype))  # The types share their true values.


def _suspects(subject: Subject, dtype: str) -> Array:
    """Where, of far more points than the oracle has time for, the results stray most from those in float64."""
    rng, precision, kind = np.random.default_rng(SEED), precision_of(dtype), dtypes.numpy_dtype(dtype)
    swept = np.arange(1 << 16, dtype=np.uint16).view(kind) if kind.itemsize == 2 else spread(rng, dtype, _SCREENED)
    swept = swept.astype(np.float64)
    is_kept = (abs(np.frexp(swept)[1]) <= _DENSE_OCTAVES) | (rng.integers(_THINNING, size=swept.size) == 0)
    points = _in_turn(rng, np.sort(swept[is_kept & np.isfinite(swept)]), len(subject.inputs), dtype)
    before = exact_evaluations()
    subject.compute(list(points[:, ::_PILOT_STEP].astype(np.float64)))
    points = points[:, :: 1 + (exact_evaluations() - before) * _PILOT_STEP // _MOST_EXACT_POINTS]
    wide = points.astype(np.float64)
    found, expected = subject.compute(list(points)), subject.compute(list(wide))

    def errors(key: Quantity, scale: Array) -> Array:
        got, want = found[key].astype(np.float64), expected[key]
        error = abs(got - want) / np.fmax(scale * precision.rounding, precision.negligible)
        is_moot = np.isnan(want) | (got == want.astype(kind).astype(np.float64)) & np.isinf(got)
        return np.where(is_moot, 0, np.where(np.isnan(error), np.inf, error))

    # The conditioning takes three more runs for each input, and matters only where the result is not nearly exact.
    scales = {key: abs(values) for key, values in expected.items()}
    doubtful = np.any([errors(key, scale) > _NEARLY_EXACT for key, scale in scales.items()], axis=0)
    near = wide[:, doubtful]
    for index, x in enumerate(near if near.size else ()):
        ahead, above, below = (
            subject.compute([*near[:index], x + step, *near[index + 1 :]])
            for step in (x * 2**-30, np.minimum(abs(x), 1) * 2**-12, -np.minimum(abs(x), 1) * 2**-12)
        )
        for key, y in ((key, values[doubtful]) for key, values in expected.items()):
            scales[key][doubtful] += abs(ahead[key] - y) * 2**30 + abs(above[key] - 2 * y + below[key]) * 2**24
    chosen = set[int]()
    for order in {len(key.by) for key in scales}:
        worst = np.max([errors(key, scale) for key, scale in scales.items() if len(key.by) == order], axis=0)
        best = [part[worst[part].argmax()] for part in np.array_split(np.arange(worst.size), min(_BINS, worst.size))]
        chosen.update(sorted(best, key=lambda index: -worst[index])[: _SUSPECTS if kind.itemsize > 2 else 2])
    return points[:, sorted(chosen)]


def units_off(found: float, truth: Expected, precision: _Precision) -> float:
    if math.isnan(found):
        return math.inf
    if max(abs(found), abs(truth.value)) > precision.largest:
        edge = precision.largest * (1 - max(4 * precision.rounding, 2**-15))
        is_right = min(abs(found), abs(truth.value)) > edge and (found > 0) == (truth.value > 0)
        return 0.0 if is_right else math.inf
    unit = max(truth.unit * (precision.rounding / DOUBLE.rounding), precision.negligible)
    return 2 * abs(found / 2 - truth.value / 2 - truth.remainder / 2) / unit


def _judge(subject: Subject, oracle: Oracle, array: Array, dtype: str) -> Iterator[Accuracy]:
    precision, names = precision_of(dtype), [leaf.value for leaf in subject.inputs]
    results = {key: y.astype(np.float64).tolist() for key, y in subject.compute(list(array)).items()}
    points = list(map(tuple, array.astype(np.float64).T.tolist()))
    for order in sorted({len(key.by) for key in results}):
        rows = []
        for key in (key for key in results if len(key.by) == order):
            for point, found in zip(points, results[key]):
                if (truth := oracle.at(point).get(key)) is None:
                    continue
                if (units := units_off(found, truth, precision)) > allowed_units(order):
                    rivals = [each[key] for each in oracle.across_jumps(point, precision.rounding) if key in each]
                    units = min(units_off(found, each, precision) for each in (truth, *rivals))
                rows.append((units, -remoteness(point), point, key, found, truth.value + 0.0))
        if rows:
            units, _, point, key, found, expected = max(rows, key=lambda row: row[:2])
            misses = sorted({row[2] for row in rows if row[0] > allowed_units(order)})
            label = _label(subject.outputs[key.output], [names[index] for index in key.by])
            yield Accuracy(dtype, order, units, label, dict(zip(names, point)), found, expected, misses)


def remoteness(point: Point) -> float:
    """Of equal errors, that at the most ordinary inputs is the one to show."""
    return max(abs(math.log(abs(x))) if x else 0 for x in point)


def _label(output: str, by: Sequence[str]) -> str:
    if len(by) < 2:
        return f"d{output}/d{by[0]}" if by else output
    return f"d2{output}/d{by[0]}2" if by[0] == by[1] else f"d2{output}/d{by[0]}d{by[1]}"
