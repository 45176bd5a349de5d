"""The mathematical figures of a function. Kernels search for them, and Arb confirms what they find."""

from __future__ import annotations

import math
from itertools import islice
from typing import Any

import numpy as np

from opreg.analysis.function import Function, X
from opreg.analysis.scanning import POLE_GROWTH, Array, Jump, edges, jumps, normal_mean, peak, spikes
from opreg.base.lru import cached_property
from opreg.checks.truth import Expected, Oracle, Quantity, quantities
from opreg.numerics.precision import DOUBLE

MOST_KINKS = 64
_MOST_CONFIRMED = 256
_NOISE_UNITS = 32  # A slope that only touches 0 may seem to cross it by this much.

_SIZES = np.concatenate([np.arange(0, 8, 1 / 256), np.arange(8, 64, 1 / 32), np.geomspace(1e-30, 1e9, 1561)])
_NEAR = np.unique([-_SIZES, _SIZES]) + 0.0  # Kinks and peaks are looked for here.
_WHOLE = np.concatenate([-np.geomspace(1e300, 1e10, 291), _NEAR, np.geomspace(1e10, 1e300, 291)])


def figures(f: Function) -> dict[str, Any]:
    """A figure that is unbounded is an infinity. One that does not exist, or cannot be found, is None."""
    survey = _Survey(f.plain)
    with np.errstate(all="ignore"):
        square, lowest, kinds = normal_mean(f, 2), survey.supremum(0, -1), survey.kinks()
        return {
            "gain": None if square is None else 1 / math.sqrt(square) if square else math.inf,
            "mean": normal_mean(f),
            "minimum": None if lowest is None else 0.0 - lowest,
            "maximum": survey.supremum(0, 1),
            "lipschitz": survey.lipschitz(),
            "monotonic": survey.is_monotonic(),
            "kinks": None if kinds is None else list(kinds),
            "kinds_of_kinks": None if kinds is None else list(kinds.values()),
            "limits": [survey.limit(0, side) for side in (-1, 1)],
        }


def _distances(x: float) -> tuple[float, float]:
    """Right beside a place that a search has found, and a thousand times as far."""
    step = 64 * math.ulp(x) if x else 1e-60
    return step, 1000 * step


class _Survey:
    def __init__(self, f: Function) -> None:
        self._kernels = f, f.derivative()
        self._oracle = Oracle([f.definition], [X], quantities(1, [0])[:2])

    def _truth(self, order: int, x: float) -> Expected | None:
        return self._oracle.at((float(x),)).get(Quantity(0, (0,) * order))

    def _is_confirmed(self, order: int, x: float) -> bool:
        found, truth = float(self._kernels[order](np.array(x))), self._truth(order, x)
        if truth is None or found == truth.value:
            return True
        return abs(found - truth.value) <= 1e-9 * max(truth.unit / DOUBLE.rounding, 1)

    def limit(self, order: int, side: int) -> float | None:
        truth = self._truth(order, side * math.inf)
        return truth.value + 0.0 if truth else None

    def supremum(self, order: int, sign: int) -> float | None:
        """Of the function or its slope, times `sign`, wherever it is defined."""
        limits = [sign * limit for side in (-1, 1) if (limit := self.limit(order, side)) is not None]
        if math.inf in limits:
            return math.inf
        x, height = peak(lambda at: sign * self._kernels[order](at), _NEAR)
        if math.isnan(height) or not self._is_confirmed(order, x):
            return None
        height = max([height, *limits, sign * self._kernels[order].exactly(x)])  # A NaN at the end is passed over.
        far = sign * self._kernels[order](_WHOLE)
        truth = self._truth(order, _WHOLE[np.nanargmax(far)])
        if truth and sign * truth.value > height + 1e-9 * max(abs(height), 1):  # It goes on rising, far out.
            return math.inf if sign * truth.value > 1e100 and len(limits) < 2 else None
        return height + 0.0

    @cached_property
    def _jumps(self) -> list[tuple[list[Jump], bool]]:
        """Of the function and of its slope, and whether those are all."""
        results = []
        for order, kernel in enumerate(self._kernels):
            found = sorted(jumps(kernel, _NEAR), key=lambda jump: abs(jump.x))
            confirmed = (jump for jump in found[:_MOST_CONFIRMED] if self._is_real(order, jump.x))
            real = list(islice(confirmed, MOST_KINKS + 1))
            results.append((real, len(found) <= _MOST_CONFIRMED and len(real) <= MOST_KINKS))
        return results

    def _is_real(self, order: int, x: float) -> bool:
        """Whether it has a pole, or changes about as much right beside `x` as within a thousand times that distance."""
        near, wide = (
            [truth.value for side in (-1, 0, 1) if (truth := self._truth(order, x + side * reach))]
            for reach in _distances(x)
        )
        if len(near) < 2 or len(wide) < 2:
            return False
        return max(near) - min(near) > (max(wide) - min(wide)) / 4 or self._has_pole(order, x)

    def _has_pole(self, order: int, x: float) -> bool:
        """Whether it keeps growing towards `x`, from either side."""
        for side in (-1, 1):
            near, wide = (self._truth(order, x + side * reach) for reach in _distances(x))
            if near and wide and (math.isinf(near.value) or abs(near.value) > POLE_GROWTH * abs(wide.value) > 0):
                return True
        return False

    def kinks(self) -> dict[float, str] | None:
        """In rising order, each with the worst thing that happens there."""
        if not all(is_all for _, is_all in self._jumps):
            return None
        ends, kinds = edges(self._kernels[0], _NEAR), dict[float, str]()
        for order, (pole, step) in enumerate([("pole", "jump"), ("pole of the slope", "kink")]):
            places = [jump.x for jump in self._jumps[order][0]]
            others = [*ends, *spikes(self._kernels[order], _NEAR)]
            for x in (*places, *sorted(others, key=abs)[:_MOST_CONFIRMED]):
                if not any(abs(x - known) <= _distances(x)[1] for known in kinds):
                    kinds |= {x: pole} if self._has_pole(order, x) else {x: step} if x in places else {}
                if len(kinds) > MOST_KINKS:
                    return None
        return dict(sorted(kinds.items()))

    def lipschitz(self) -> float | None:
        steps, is_all = self._jumps[0]
        slopes = [math.inf] if steps else [self.supremum(1, sign) for sign in (-1, 1)]
        if math.inf in slopes:
            return math.inf
        return max(filter(None, slopes), default=0.0) if is_all and None not in slopes else None

    def is_monotonic(self) -> bool | None:
        y = self._kernels[0](_WHOLE)
        x, y = _WHOLE[np.isfinite(y)], y[np.isfinite(y)]
        return not (self._moves(1, x, y) and self._moves(-1, x, y)) if x.size > 1 else None

    def _moves(self, sign: int, x: Array, y: Array) -> bool:
        """Whether it rises anywhere or, for a `sign` of -1, falls."""
        change = sign * np.diff(y)
        relative = change / np.maximum(abs(y[1:]), abs(y[:-1])).clip(1e-290)
        for i in (i for i in (*np.argsort(-change)[:4], *np.argsort(-relative)[:4]) if relative[i] > 1e-12):
            before, after = self._truth(0, x[i]), self._truth(0, x[i + 1])
            if before and after and sign * (after.value - before.value) > 0:
                return True
        if any(sign * (jump.right - jump.left) > 1e-9 * abs(jump.left) for jump in self._jumps[0][0]):
            return True
        place, height = peak(lambda at: sign * self._kernels[1](at) + 0 * self._kernels[0](at), _NEAR)
        truth = self._truth(1, place) if height > 0 else None
        return bool(truth and sign * truth.value > _NOISE_UNITS * truth.unit)
