"""Gradient operators against finite differences. Each order is compared with differences of the one below it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opreg.checks.cases import (
    SEED,
    Arrays,
    Case,
    Failed,
    Skipped,
    differentiated,
    is_float,
    run,
    typical_cases,
    with_other_arguments,
)
from opreg.errors import GradientError, prefixed
from opreg.formula.derivative import derivative
from opreg.formula.nodes import ZERO, Node, rewrite, var, walk
from opreg.formula.shorthands import is_amax
from opreg.gradients.single import gradient_for_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import registry
from opreg.runtime.space import Workspace
from opreg.schema.arguments import holds, resolve_arguments
from opreg.schema.model import OpSchema, ports_for

ORDERS = 3
_POINTS = 400  # for a pointwise formula, whose elements can all be moved at once
_ELEMENTS = (12, 3, 2)  # of each input of any other operator, by order
_STEP = {"float64": 1e-5, "float32": 1e-2}
_TOLERANCE = {"float64": 1e-5, "float32": 2e-3}


@dataclass(frozen=True)
class _Function:
    """A net whose `results` depend smoothly on the fed blobs `variables`, except at kinks."""

    ops: list[OperatorDef]
    feeds: Arrays
    variables: list[str]
    results: list[str]


def check_gradients(schema: OpSchema) -> str:
    if not registry.entry(schema.name).has_gradient:
        raise Skipped("it has no gradient")
    dtype = next((name for name in _STEP if name in schema.dtypes), None)
    if dtype is None:
        raise Skipped("finite differences need float32 or float64")
    if schema.formula and _hides_slopes(schema.formula.values):
        raise Skipped("finite differences would see what stop_gradient hides")
    orders = meant_orders(schema)
    cases = [_with_needed_outputs(case) for case in typical_cases(schema, dtype, _POINTS)]
    reached = [_check_case(case, orders) for case in cases]
    for case in with_other_arguments(cases[-1] if not schema.is_pointwise else cases[0]):
        with suppress(GradientError):  # It may rightly refuse a gradient for arguments that we made up.
            reached.append(_check_case(case, orders if schema.is_pointwise else 1))
    if not max(reached):
        if chosen := chosen_gradients(schema, resolve_arguments(schema, cases[0].args)):
            raise Skipped(f"the gradient written for {', '.join(chosen)} is not meant to be the derivative")
        raise Skipped("it is not differentiable at any input that was tried")
    return f"orders 1 to {max(reached)}" if max(reached) > 1 else "order 1"


def _hides_slopes(roots: Iterable[Node]) -> bool:
    """`amax` is spelt with a stop_gradient, but has its true slope."""
    plain = rewrite(list(roots), lambda n: n.args[0].args[0] if is_amax(n) else None)
    return any(found.op == "stop_gradient" for found in walk(plain))


def meant_orders(schema: OpSchema) -> int:
    """A written gradient with stop_gradient in it is not meant to be differentiated as it stands."""
    return 1 if schema.formula and _hides_slopes(schema.formula.gradients.values()) else ORDERS


def chosen_gradients(schema: OpSchema, args: Mapping[str, Any]) -> list[str]:
    """The inputs whose written gradient cannot be a slip: it is 0, or a surrogate for the slope of a step function."""
    formula = schema.formula
    if formula is None or not holds(formula.requires, args):
        return []
    return [
        name
        for name, written in formula.gradients.items()
        if written is ZERO or all(derivative(value, var(name)) is ZERO for value in formula.values)
    ]


def _with_needed_outputs(case: Case) -> Case:
    """A gradient may read an optional output, such as a mask."""
    for count in range(case.output_count, len(case.schema.outputs) + 1):
        longer = replace(case, output_count=count)
        with suppress(GradientError):
            gradient_for_op(longer.definition(), [f"{name}_grad" for name in longer.outputs])
            return longer
    return case


def _forward(case: Case) -> _Function:
    args, found = resolve_arguments(case.schema, case.args), case.run()
    outputs = zip(case.outputs, ports_for(case.schema.outputs, case.output_count))
    ports = {name: port for name, port in case.ports.items() if port.name not in chosen_gradients(case.schema, args)}
    return _Function(
        [case.definition()],
        case.inputs,
        [name for name, port in ports.items() if is_float(case.inputs[name]) and holds(port.differentiable, args)],
        [
            name
            for name, port in outputs
            if name in found and is_float(found[name]) and holds(port.differentiable, args)
        ],
    )


def _check_case(case: Case, orders: int) -> int:
    """Gives the highest order that could be compared."""
    function, space, rng = _forward(case), Workspace(), np.random.default_rng(SEED)
    for order in range(1, orders + 1):
        if not function.results:
            return order - 1
        values = run(function.ops, function.feeds, function.results, space)
        seeds = {name: f"seed {order} of {name}" for name in function.results}
        weights = {seeds[name]: rng.uniform(0.5, 1.5, x.shape).astype(x.dtype) for name, x in values.items()}
        try:
            ops, every = differentiated(function.ops, seeds, function.feeds)
        except GradientError as error:
            if order > 1 and "has no gradient" in str(error):
                return order - 1
            raise prefixed(f"order {order}", error) from None
        grads = {name: every[name] for name in function.variables if name in every}
        above = _Function(ops, function.feeds | weights, [*function.variables, *weights], sorted({*grads.values()}))
        found, compared = run(above.ops, above.feeds, above.results, space), 0
        for name in function.variables:
            claimed = found[grads[name]] if name in grads else None
            differences = _Differences(function, name, values, list(weights.values()), space)
            compared += _compare(case, order, differences, claimed, rng)
        if not compared:
            return order - 1
        function = above
    return orders


@dataclass(frozen=True)
class _Differences:
    """Of the weighted sum of a function's results, by the elements of the variable `name`."""

    function: _Function
    name: str
    values: Arrays
    weights: list[Any]
    space: Workspace

    def at(self, chosen: int | slice) -> tuple[Any, Any, Any]:
        """The slope, how far off it may be, and whether the function is smooth there."""
        x = self.function.feeds[self.name]
        step = _STEP[x.dtype.name] * np.maximum(1, np.abs(x.ravel()[chosen]) / 4)
        left2, left, right, right2 = (self._change(chosen, count * step) for count in (-2, -1, 1, 2))
        central = (8 * (right - left) - (right2 - left2)) / (12 * step)
        one_sided = (4 * right - right2) / (2 * step), (left2 - 4 * left) / (2 * step)
        size = self._weighted(chosen, [np.abs(value) for value in self.values.values()])
        noise = 100 * np.finfo(x.dtype).eps * (1 + size) / step
        tolerance = _TOLERANCE[x.dtype.name] * np.abs(central) + noise
        # At a kink the one-sided slopes disagree with each other, and at a jump with the central one.
        return (
            central,
            tolerance,
            np.isfinite(tolerance) & np.all(np.abs(np.array(one_sided) - central) <= tolerance, 0),
        )

    def _change(self, chosen: int | slice, step: Any) -> Any:
        moved = self.function.feeds[self.name].copy()
        moved.reshape(-1)[chosen] += step
        found = run(self.function.ops, self.function.feeds | {self.name: moved}, self.function.results, self.space)
        return self._weighted(chosen, [found[name].astype(np.float64) - x for name, x in self.values.items()])

    def _weighted(self, chosen: int | slice, arrays: list[Any]) -> Any:
        terms = [(array * weight).ravel() for array, weight in zip(arrays, self.weights)]
        return sum(terms) if isinstance(chosen, slice) else sum(term.sum() for term in terms)


def _compare(case: Case, order: int, differences: _Differences, claimed: Any, rng: np.random.Generator) -> int:
    """Gives the number of elements that were compared."""
    name, compared = differences.name, 0
    x = differences.function.feeds[name]
    if claimed is not None and (claimed.shape, claimed.dtype) != (x.shape, x.dtype):
        raise Failed(f"order {order}: the gradient of {name} is {claimed.dtype}{list(claimed.shape)} ({case})")
    arrays = [*differences.function.feeds.values(), *differences.weights]
    all_at_once = case.schema.is_pointwise and all(array.size == x.size for array in arrays)
    choices: list[Any] = [slice(None)] if all_at_once else rng.permutation(x.size)[: _ELEMENTS[order - 1]].tolist()
    for chosen in choices:
        slope, tolerance, is_smooth = map(np.atleast_1d, differences.at(chosen))
        given = np.atleast_1d((np.zeros_like(x) if claimed is None else claimed).ravel()[chosen])
        compared += int(is_smooth.sum())
        for index in np.flatnonzero(is_smooth & ~(np.abs(given - slope) <= 10 * tolerance))[:1]:
            place = index if all_at_once else chosen
            shown = case.inputs if all_at_once else {name: x}
            where = ", ".join(f"{key}={array.flat[place]:.6g}" for key, array in shown.items())
            verdict = "missing" if claimed is None else f"{given[index]:.6g}"
            raise Failed(
                f"order {order}: the gradient of {name} is {verdict} where {where}, "
                f"but finite differences give {slope[index]:.6g} ({case})"
            )
    return compared
