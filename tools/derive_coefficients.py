"""Derive the constants of opreg's math functions, and write opreg/backends/mathlib/coefficients.py.

Run it with no arguments. It prints each approximation's worst relative error, before rounding, in units of 2**-digits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from mpmath import MPContext

OUTPUT = Path(__file__).resolve().parents[1] / "opreg/backends/mathlib/coefficients.py"
GRID_POINTS = 240
MAX_EXCHANGES = 40

mp = MPContext()
mp.dps = 60
Real = Any
Function = Callable[[Real], Real]


class Plan(NamedTuple):
    """A type's digits, how many coefficients each approximation gets, and the ranges that the expansions clamp to."""

    digits: int
    exp: int
    tanh: int
    sigmoid: int
    log: int
    precise_log: int
    unit_log: int
    atan: int
    sin: int
    cos: int
    erf: int
    ndtr: int
    erf_limit: float
    ndtr_limit: float
    exponent_bits: int
    quadrant_bits: int


PLANS = {
    "float32": Plan(
        24, exp=5, tanh=2, sigmoid=2, log=3, precise_log=3, unit_log=4, atan=8, sin=3, cos=3, erf=9, ndtr=5,
        erf_limit=4.0, ndtr_limit=14.5, exponent_bits=8, quadrant_bits=12,
    ),
    "float64": Plan(
        53, exp=10, tanh=6, sigmoid=3, log=7, precise_log=7, unit_log=10, atan=19, sin=6, cos=6, erf=23, ndtr=10,
        erf_limit=6.0, ndtr_limit=38.75, exponent_bits=11, quadrant_bits=24,
    ),
}  # fmt: skip


class Fit(NamedTuple):
    """Coefficients from the constant term up."""

    numerator: list[Real]
    denominator: list[Real]
    error: Real


def chebyshev_grid(low: Real, high: Real) -> list[Real]:
    return [
        low + (high - low) * mp.sinpi((index + 0.5) / (2 * mp.mpf(GRID_POINTS))) ** 2 for index in range(GRID_POINTS)
    ]


def horner(coefficients: Sequence[Real], x: Real) -> Real:
    return mp.polyval(coefficients[::-1], x)


def remez(target: Function, weight: Function, grid: Sequence[Real], terms: int, denominator_terms: int = 1) -> Fit:
    """The polynomial or ratio whose greatest weighted error on the grid is least, by Remez's exchange."""
    values, weights = [target(x) for x in grid], [weight(x) for x in grid]
    size = terms + denominator_terms
    reference = [(4 * index + 1) * len(grid) // (4 * size) for index in range(size)]
    denominator = [mp.one]
    for _ in range(MAX_EXCHANGES):
        # The levelled error multiplies the denominator; using the last one keeps the system linear.
        rows = [
            [grid[at] ** power for power in range(terms)]
            + [-values[at] * grid[at] ** power for power in range(1, denominator_terms)]
            + [(-1) ** index * horner(denominator, grid[at]) / weights[at]]
            for index, at in enumerate(reference)
        ]
        *solution, level = mp.lu_solve(rows, [values[at] for at in reference])
        numerator, denominator = solution[:terms], [mp.one, *solution[terms:]]
        errors = [(horner(numerator, x) / horner(denominator, x) - y) * w for x, y, w in zip(grid, values, weights)]
        worst = max(map(abs, errors))
        if abs(worst / abs(level) - 1) < 0.01:
            return Fit(numerator, denominator, worst)
        reference = alternating_peaks(errors, size)
    raise ArithmeticError("the exchange did not converge")


def alternating_peaks(errors: Sequence[Real], count: int) -> list[int]:
    runs = groupby(range(len(errors)), lambda at: errors[at] > 0)
    peaks = [max(run, key=lambda at: abs(errors[at])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def rounded(value: Real, digits: int) -> float:
    with mp.workprec(digits):
        return float(+value)


def split(value: Real, digits: Sequence[int]) -> list[float]:
    """Parts with these many digits, whose sum is close to `value`."""
    parts = []
    for count in digits:
        parts.append(rounded(value, count))
        value -= parts[-1]
    return parts


def approximations(plan: Plan) -> dict[str, Fit]:
    """Each weight turns an error of the fitted part into the relative error of the whole function."""

    def tanh_ratio(z: Real) -> Real:
        return mp.tanh(mp.sqrt(z)) / mp.sqrt(z)

    def log_rest(z: Real) -> Real:
        return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z

    def ndtr_ratio(a: Real) -> Real:
        return mp.ncdf(-a) * mp.exp(a * a / 2)

    # The ranges are a little wide, because the multiple that is taken off is chosen in working precision.
    octave = chebyshev_grid(-mp.ln2 * 0.5002, mp.ln2 * 0.5002)
    half_octave = chebyshev_grid(0, (mp.ln2 * 0.2501) ** 2)
    quadrant = chebyshev_grid(0, (mp.pi * 0.2505) ** 2)
    # The ratio changes fastest near 0, so the points are even in a / (a + 4).
    tail = [4 * t / (1 - t) for t in chebyshev_grid(0, mp.mpf(plan.ndtr_limit) / (plan.ndtr_limit + 4))]
    # Where erf is nearly 1 any value would do; the floor keeps the polynomial close enough for that to hold.
    erf_floor = mp.ldexp(1, 6 - plan.digits)
    return {
        "exp": remez(lambda r: (mp.expm1(r) - r) / r**2, lambda r: abs(r**2 / mp.expm1(r)), octave, plan.exp),
        "tanh": remez(lambda z: (tanh_ratio(z) - 1) / z, lambda z: z, half_octave, plan.tanh),
        "unit_log": remez(log_rest, lambda z: z / 2, chebyshev_grid(0, mp.one / 9), plan.unit_log),
        "atan": remez(lambda z: (mp.atan(z**0.5) / z**0.5 - 1) / z, lambda z: z, chebyshev_grid(0, 1), plan.atan),
        "sigmoid": remez(
            lambda z: tanh_ratio(z / 4) / 2,
            lambda z: 2 * mp.sqrt(z),
            [4 * z for z in half_octave],
            plan.sigmoid,
            plan.sigmoid,
        ),
        "log": remez(log_rest, lambda z: z / 2, chebyshev_grid(0, mp.mpf(1) / 25), plan.log),
        "precise_log": remez(
            lambda z: (log_rest(z) - mp.mpf(2) / 3) / z,
            lambda z: z**2 / 2,
            chebyshev_grid(0, (3 - mp.sqrt(8)) ** 2),
            plan.precise_log,
        ),
        "sin": remez(lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z, lambda z: z / mp.sinc(mp.sqrt(z)), quadrant, plan.sin),
        "cos": remez(
            lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2, lambda z: z**2 / mp.cos(mp.sqrt(z)), quadrant, plan.cos
        ),
        "erf": remez(
            lambda a: -mp.log(mp.erfc(a)) / a - 1,
            lambda a: a * (mp.erfc(a) + erf_floor) / mp.erf(a),
            chebyshev_grid(0, mp.mpf(plan.erf_limit)),
            plan.erf,
        ),
        "ndtr": remez(lambda a: (1 / ndtr_ratio(a) - 2) / a, lambda a: a * ndtr_ratio(a), tail, plan.ndtr, plan.ndtr),
    }


def constants(plan: Plan, fits: dict[str, Fit]) -> dict[str, object]:
    digits = plan.digits
    series = {name: fit.numerator for name, fit in fits.items() if len(fit.denominator) == 1}
    # This factor keeps Q + r P and Q - r P just below 2, where rounding costs least.
    series["sigmoid_odd"], series["sigmoid_even"] = ([term * 1.625 for term in part] for part in fits["sigmoid"][:2])
    # 1 / (2 + a * P / Q) as a single ratio, which is exactly a half at 0.
    p, q, _ = fits["ndtr"]
    series["ndtr_numerator"] = [term / 2 for term in q]
    series["ndtr_denominator"] = [a + b / 2 for a, b in zip([*q, 0], [0, *p])]
    return {name: [rounded(term, digits) for term in terms] for name, terms in series.items()} | {
        "ln2": split(mp.ln2, [digits - plan.exponent_bits, digits]),
        "two_thirds": split(mp.mpf(2) / 3, [digits, digits]),
        "half_pi": split(mp.pi / 2, [digits] * 3),
        "short_half_pi": split(mp.pi / 2, [digits - plan.quadrant_bits] * 3 + [digits]),
        "short_quadrants": 2.0**plan.quadrant_bits,
        "erf_limit": plan.erf_limit,
        "ndtr_limit": plan.ndtr_limit,
    }


HEADER = '''"""Written by tools/derive_coefficients.py; change that script, not this file."""

from typing import NamedTuple


class Coefficients(NamedTuple):
    """Polynomials P and Q run from the constant term up."""

    exp: tuple[float, ...]  # expm1(r) = r + r^2 P(r) for |r| <= ln(2) / 2
    tanh: tuple[float, ...]  # tanh(h) = h + h^3 P(h^2) for |h| <= ln(2) / 4
    log: tuple[float, ...]  # 2 atanh(s) = 2 s + s^3 P(s^2) for |s| <= 1 / 5
    precise_log: tuple[float, ...]  # 2 atanh(s) = 2 s + s^3 (2 / 3 + s^2 P(s^2)) for |s| <= 3 - sqrt(8)
    sin: tuple[float, ...]  # sin(r) = r + r^3 P(r^2) for |r| <= pi / 4
    cos: tuple[float, ...]  # cos(r) = 1 - r^2 / 2 + r^4 P(r^2) for |r| <= pi / 4
    erf: tuple[float, ...]  # erfc(a) = exp(-a - a P(a)) for 0 <= a <= erf_limit
    unit_log: tuple[float, ...]  # as log, for 0 <= s <= 1 / 3
    atan: tuple[float, ...]  # atan(r) = r + r^3 P(r^2) for |r| <= 1
    sigmoid_odd: tuple[float, ...]  # exp(r) = (Q(r^2) + r P(r^2)) / (Q(r^2) - r P(r^2)) for |r| <= ln(2) / 2
    sigmoid_even: tuple[float, ...]
    ndtr_numerator: tuple[float, ...]  # ndtr(-a) = exp(-a^2 / 2) P(a) / Q(a) for 0 <= a <= ndtr_limit
    ndtr_denominator: tuple[float, ...]
    ln2: tuple[float, ...]  # parts; the first times any exponent is exact
    two_thirds: tuple[float, ...]  # parts
    half_pi: tuple[float, ...]  # parts
    short_half_pi: tuple[float, ...]  # parts; all but the last are exact times a whole number up to short_quadrants
    short_quadrants: float
    erf_limit: float  # from here on erf rounds to 1
    ndtr_limit: float  # from here on the tail rounds to 0
'''


def source(fits: dict[str, dict[str, Fit]]) -> str:
    lines = [HEADER]
    for dtype, plan in PLANS.items():
        lines += ["", f"{dtype.upper()} = Coefficients("]
        for name, value in constants(plan, fits[dtype]).items():
            if isinstance(value, list):
                lines += [f"    {name}=(", *(f"        {term!r}," for term in value), "    ),"]
            else:
                lines.append(f"    {name}={value!r},")
        lines.append(")")
    return "\n".join(lines).replace("e+", "e") + "\n"


def derive() -> dict[str, dict[str, Fit]]:
    return {dtype: approximations(plan) for dtype, plan in PLANS.items()}


def main() -> None:
    fits = derive()
    for dtype, plan in PLANS.items():
        for name, fit in fits[dtype].items():
            print(f"{dtype} {name}: {float(mp.ldexp(fit.error, plan.digits)):.3g}")
    OUTPUT.write_text(source(fits), encoding="utf-8")


if __name__ == "__main__":
    main()
