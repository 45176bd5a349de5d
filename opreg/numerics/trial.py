"""How far off a form would be, at sizes from zero to infinity. Rounding is simulated, so no more digits are needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from opreg.formula.evaluate import apply
from opreg.formula.nodes import CONDITIONS, FUNCTIONS, Node, walk

Array = np.ndarray[Any, Any]
# Each value has these rows: as it is, at a slightly larger x, and several with every operation a little off.
_NOISY_ROWS, _SHIFT, _ROUNDING = 12, 1e-6, 2.0**-24
_UNROUNDED = ("neg", "abs", "min", "max", "select", "rarely", "floor", "round", "stored", *CONDITIONS)


@cache
def _sizes(compute: str) -> Array:
    info = np.finfo(compute)
    stride, edge = info.maxexp // 16, np.log(float(info.max))
    middle = np.r_[np.arange(-12, -4), np.arange(-4, 7.1, 0.25), np.arange(7.5, 12, 0.5)] + 0.03
    exponents = np.r_[np.arange(-16, info.minexp, -stride), middle, np.arange(12, info.maxexp, stride)]
    return np.sort(np.r_[2.0**exponents * 1.01, edge + 0.3, float(info.max) * 0.99, np.inf])


@cache
def _noise() -> Array:
    noise = np.random.default_rng(0).standard_normal((256, 2 + _NOISY_ROWS, 1))
    noise[:, :2] = 0
    return noise / np.sqrt((noise[:, 2:] ** 2).mean(1, keepdims=True)) * _ROUNDING


class Trial:
    def __init__(self, x: Node, sample: Mapping[Node, float], compute: str) -> None:
        sizes, self._info = _sizes(compute), np.finfo(compute)
        self.points = np.r_[-sizes, sizes]
        self.sizes = abs(self.points)
        rows = np.tile(self.points, (2 + _NOISY_ROWS, 1))
        rows[1] *= 1 + _SHIFT
        self._values: dict[Node, Any] = {x: rows, **{leaf: np.float64(value) for leaf, value in sample.items()}}
        self._overflows: dict[Node, Any] = dict.fromkeys(self._values, False)
        self.truth = self._unit = np.zeros_like(self.points)
        self._undefined = np.zeros_like(self.points, bool)

    def rows(self, root: Node) -> Array:
        for found in walk([root], self._values.__contains__):
            if found not in self._values:
                self._compute(found)
        return np.broadcast_to(self._values[root], (2 + _NOISY_ROWS, len(self.points)))

    def _compute(self, found: Node) -> None:
        args, marks = [self._values[arg] for arg in found.args], [self._overflows[arg] for arg in found.args]
        value = args[0] if found.op == "stored" else apply(found.op, args) if args else np.asarray(found.value)
        is_marked = (
            False
            if found.op in CONDITIONS
            else any(map(np.any, marks)) and np.logical_or.reduce(np.broadcast_arrays(*marks))
        )
        if found.op in ("select", "rarely"):
            is_marked = np.where(args[0][0] if np.ndim(args[0]) else args[0], marks[1], marks[2])
        elif found.op not in _UNROUNDED and np.ndim(value):
            is_scaling = found.op == "mul" and any(
                x.op == "const" and abs(np.frexp(x.value)[0]) == 0.5 for x in found.args
            )
            roughness = 0 if is_scaling else 0.9 if found.op in FUNCTIONS and found.op != "sqrt" else 0.45
            value = value * (1 + roughness * _noise()[len(self._values) % 256])
            size = abs(value[2:])
            np.copyto(
                value[2:], value[2:].astype(self._info.dtype), where=(size < self._info.tiny) | (size > self._info.max)
            )
            vanishes = found.op in ("exp", "mul", "div") and (value[0] == 0) & (size[0] == 0) & (
                np.broadcast_to(args[0], value.shape)[0] != 0
            )
            is_marked = is_marked | ~np.isfinite(value[0]) | vanishes
        self._values[found], self._overflows[found] = value, is_marked

    def _distance(self, root: Node, truth: Array) -> Array:
        noisy, rounded = self.rows(root)[2:], truth.astype(self._info.dtype)
        gaps = np.where((noisy == rounded) & np.isinf(rounded), 0, abs(noisy - truth))
        largest = gaps.max(0)
        return np.nan_to_num(largest * np.sqrt(((gaps / (largest + 5e-324)) ** 2).mean(0)), nan=np.inf, posinf=np.inf)

    def _doubt(self, root: Node, is_scaled: bool) -> Array:
        own = self.rows(root)[0]
        spread = np.minimum(self._distance(root, own), 1e307)
        is_suspect = False if is_scaled else self._overflows[root]
        return np.where(np.isnan(own), np.inf, np.where(is_suspect, np.maximum(spread, 1e306), spread))

    def agrees(self, root: Node, written: Node, low: float, high: float) -> bool:
        """Whether a derived form has the written one's values between these sizes, wherever both can be trusted."""
        a, b = self.rows(root)[0], self.rows(written)[0]
        slack = self._doubt(root, True) + self._doubt(written, False) + 1e-6 * abs(b) + 1e-30
        return not ((self.sizes > low) & (self.sizes < high) & (abs(a - b) > slack)).any()

    def _outside_domain(self, root: Node) -> Array:
        """Where the logarithm or root of a negative number makes the value NaN. Another form must not hide that."""
        partial = [found for found in walk([root]) if found.op in ("log", "log1p", "sqrt", "pow")]
        causes = [np.isnan(self.rows(found)[0]) & (self.rows(found.args[0])[0] < -1e-6) for found in partial]
        return np.isnan(self.rows(root)[0]) & np.any(causes, 0)

    def settle_truth(self, plain: Sequence[Node], scaled: Sequence[Node]) -> None:
        """At each point, the value of the form that rounding disturbs least. The first plain one is as written."""
        forms = [*scaled, *plain]
        best = np.argmin([self._doubt(form, index < len(scaled)) for index, form in enumerate(forms)], 0)
        values = np.array([self.rows(form)[:2] for form in forms])
        self.truth, shifted = values[best, :, np.arange(len(best))].T
        self._undefined = self._outside_domain(plain[0])
        self.truth[self._undefined] = np.nan
        sensitivity = np.nan_to_num(abs(shifted - self.truth) / _SHIFT, posinf=0)
        self._unit = _ROUNDING * (np.nan_to_num(abs(self.truth)) + sensitivity / 4) + 16 * float(self._info.tiny)

    def errors(self, root: Node) -> Array:
        """In units of a rounding, which allow for some of what rounding x would do."""
        invented = 1e30 * (self._undefined & ~np.isnan(self.rows(root)[0]))
        return np.where(np.isnan(self.truth), invented, np.minimum(self._distance(root, self.truth) / self._unit, 1e30))

    def truncates_well(self, approximant: Node, exact: Node, where: Array) -> bool:
        """Whether leaving out terms costs less than a rounding, as far as `exact` in float64 can tell."""
        slack = abs(self.truth) * float(self._info.eps) / 4 + self._distance(exact, self.truth) * 2.0**-27
        return bool((abs(self.rows(approximant)[0] - self.truth) <= slack)[where].all())
