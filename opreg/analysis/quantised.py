"""A function between two quantised types as a table, in which each entry is the truth, rounded once."""

from __future__ import annotations

import math
import sys
from numbers import Integral, Real
from typing import Any

import ml_dtypes
import numpy as np

from opreg.analysis.export import exported_name
from opreg.analysis.function import Function, X
from opreg.backends.foreign.c import c_table
from opreg.backends.foreign.naming import NAME, finished
from opreg.errors import OpregError
from opreg.formula.nodes import Node, substitute, var
from opreg.numerics.tables import sides_of
from opreg.numerics.truth import Truth

Quantisation = tuple[float, int]  # a scale and a zero point
SUFFIXES = {"int8": "i8", "uint8": "u8", "int16": "i16", "float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2"}
_DOUBTFUL = (
    2.0**-48
)  # The truth is within a float64's rounding, so no boundary further from it can be on its other side.
_STEPS, _SCALE, _OUTPUT_SCALE = var("the steps"), var("the input's scale"), var("the output's scale")


def table(f: Function, dtype: Any, input: Quantisation, output: Quantisation) -> np.ndarray[Any, Any]:
    kind = _type_of(dtype)
    (scale, zero), (output_scale, output_zero) = _checked(input, "input", kind), _checked(output, "output", kind)
    is_whole = kind.kind in "iu"
    codes = np.arange(np.iinfo(kind).min, np.iinfo(kind).max + 1) if is_whole else np.arange(256, dtype="u1").view(kind)
    with np.errstate(invalid="ignore"):
        numbers = codes.astype(float)
    root = substitute([f.definition], {X: _STEPS * _SCALE})[0] / _OUTPUT_SCALE
    scales = {_SCALE: scale, _OUTPUT_SCALE: output_scale}
    typed = [leaf for leaf, number in scales.items() if float(f"{number:.{sys.float_info.dig}g}") == number]
    points: list[dict[Node, float]] = [{**scales, _STEPS: x} for x in (numbers - zero).tolist()]
    truth = Truth([root], typed, is_slope=f.order > 0)
    values = np.array([truth.at(point)[0] if point[_STEPS] == point[_STEPS] else math.nan for point in points])
    if is_whole and np.isnan(values).any():
        code = codes[np.isnan(values)][0]
        raise OpregError(
            f"{f.label} has no value at the code {code}, which is {(code - zero) * scale:g}, and {kind} no NaN"
        )
    levels = numbers - output_zero if is_whole else np.unique(numbers[np.isfinite(numbers)])
    middles = levels[:-1] / 2 + levels[1:] / 2
    places = np.searchsorted(levels, values).clip(1, len(middles)) - 1  # of the boundary between the two neighbours
    sides = np.sign(values - middles[places])
    near = np.flatnonzero(abs(values - middles[places]) <= _DOUBTFUL * abs(middles[places]))
    sides[near] = sides_of(truth, [points[index] for index in near], middles[places[near]].tolist())
    is_odd = levels % 2 == 1 if is_whole else levels.astype(kind).view("u1") % 2 == 1
    nearest = levels[places + ((sides > 0) | (sides == 0) & is_odd[places])]
    if is_whole:
        return (nearest + output_zero).astype(kind)
    return np.where(np.isnan(values), math.nan, np.copysign(nearest, values)).astype(kind)


def table_source(
    f: Function, formula: str, name: str | None, dtype: Any, input: Quantisation, output: Quantisation
) -> str:
    """In C, with its loop."""
    entries = table(f, dtype, input, output)
    kind = entries.dtype
    meaning = "A code q stands for (q - zero point) * scale. " + "".join(
        f"The {side} has the scale {float(scale)!r} and the zero point {zero}. "
        for side, (scale, zero) in (("input", input), ("output", output))
    )
    remark = f"Generated. Each entry is the nearest {kind} to the true value, ties to even, and saturates."
    code = c_table(entries if kind.kind in "iu" else entries.view("u1"), SUFFIXES[kind.name])
    return finished(code, {NAME: exported_name(f.layer, name)}, [f"{NAME}(X) = {formula}", meaning, remark])


def _type_of(dtype: Any) -> np.dtype[Any]:
    name = dtype if isinstance(dtype, str) else getattr(dtype, "__name__", str(dtype).removeprefix("torch."))
    if name not in SUFFIXES:
        raise OpregError(f"a table's type must be one of {', '.join(SUFFIXES)}; found {dtype!r:.80}")
    return np.dtype(getattr(ml_dtypes, name, name))


def _checked(given: Any, side: str, kind: np.dtype[Any]) -> Quantisation:
    if not isinstance(given, tuple | list) or len(given) != 2 or not all(isinstance(x, Real) for x in given):
        raise OpregError(f"{side} must be two numbers, a scale and a zero point; found {given!r:.80}")
    scale, zero = given
    if not 0 < scale < math.inf:
        raise OpregError(f"the {side}'s scale must be positive and finite, found {scale}")
    if kind.kind not in "iu":
        if zero:
            raise OpregError(f"the {side}'s zero point must be 0 in {kind}, found {zero}")
    elif (
        not (isinstance(zero, Integral) or float(zero).is_integer())
        or not np.iinfo(kind).min <= zero <= np.iinfo(kind).max
    ):
        raise OpregError(f"the {side}'s zero point must be a whole number that {kind} holds, found {zero}")
    return float(scale), int(zero)
