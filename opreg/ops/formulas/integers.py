"""Formulas on integer data. They compute in int64, with exact arguments, and a result that does not fit wraps."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import CONDITIONS, FALSE, ROW_REDUCTIONS, TRUE, Node, const, node, var, walk

_EXACT: dict[str, Callable[..., Any]] = {
    name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "lt", "le", "eq", "ne")
} | {"min": min, "max": max, "select": lambda condition, a, b: a if condition else b}
_LARGEST_SMALL = 2**53  # Beyond it, float64 has gaps.
_ORDERING = ("min", "max", "lt", "le", "eq", "ne")


def with_exact_arguments(
    values: Sequence[Node], known: Mapping[Node, float], dtype: str
) -> tuple[list[Node], dict[Node, float]]:
    """Works out what follows from arguments and constants alone. Gives the values, and the numbers that they name."""
    numbers: dict[Node, Any] = {}
    for current in walk(values):
        if current in known or current.op in ("const", "truth"):
            numbers[current] = _whole(known.get(current, current.value))
        elif current.args and current.op not in ROW_REDUCTIONS and all(arg in numbers for arg in current.args):
            numbers[current] = _whole(_apply(current, [numbers[arg] for arg in current.args], dtype))
    named: dict[Node, float] = {}

    def leaf(source: Node, limits: str | None) -> Node:
        number = numbers[source]
        if source.op in CONDITIONS:
            return TRUE if number else FALSE
        number = _held(number, limits) if limits else number
        if source.op == "const" and abs(number) < _LARGEST_SMALL:
            return const(number)
        name = var(f"number {len(named)}")
        named[name] = number
        return name

    bounds = _bounds_on_results(values, numbers)
    done: dict[Node, Node] = {}
    for old in walk(values, numbers.__contains__):
        if old not in numbers:
            limits = dtype if old in bounds else "int64" if old.op in _ORDERING else None
            args = [leaf(arg, limits) if arg in numbers else done[arg] for arg in old.args]
            done[old] = node(old.op, *args, value=old.value)
    return [leaf(value, None) if value in numbers else done[value] for value in values], named


def _whole(number: Any) -> Any:
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _held(number: float, dtype: str) -> float:
    low, high = dtypes.integer_range(dtype)
    return min(max(number, low), high)


def _apply(current: Node, args: list[Any], dtype: str) -> Any:
    if current.op == "stored":
        return _held(args[0], dtype)
    if current.op in _EXACT and all(not isinstance(arg, int) or abs(arg) < 2**500 for arg in args):
        return _EXACT[current.op](*args)
    if all(isinstance(arg, int) for arg in args):
        if current.op == "pow" and 0 <= args[1] * args[0].bit_length() < 1000:
            return args[0] ** args[1] if args[1] >= 0 else math.inf
        if current.op == "div" and args[1] and not args[0] % args[1]:
            return args[0] // args[1]
    rounded = [node("truth", value=arg) if isinstance(arg, bool) else const(arg) for arg in args]
    return evaluate([node(current.op, *rounded)], {})[0].item()


def _bounds_on_results(values: Sequence[Node], numbers: Mapping[Node, Any]) -> set[Node]:
    """The min and max of results that only hold inputs between bounds. A bound beyond the type means its limit."""
    below = [walk([value], numbers.__contains__) for value in values]
    chains = [each for each in below if all(n in numbers or n.op in ("min", "max", "var") for n in each)]
    return {found for chain in chains for found in chain}.difference(*(each for each in below if each not in chains))


def check_numbers(numbers: Sequence[float], dtype: str) -> None:
    for number in numbers:
        if not isinstance(number, int) and not number.is_integer():
            raise OpregError(f"on {dtype} data the arguments must be whole numbers, found {number}")
        if number != _held(number, "int64"):
            raise OpregError(f"on {dtype} data the arguments must fit int64, found {number}")
