"""A function of one variable, as definition nodes, that runs on compiled kernels and stands in no registry."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np

from opreg.analysis.layer import SEED, Layer
from opreg.backends import device_of
from opreg.base import dtypes
from opreg.base.lru import cached_property
from opreg.errors import GradientError, OpregError, prefixed
from opreg.formula.derivative import masked_product
from opreg.formula.nodes import Node, rewrite, var, walk
from opreg.ir.backend import Array
from opreg.numerics.truth import exact_value
from opreg.runtime.arrays import as_dense
from opreg.runtime.eager import layouts_of
from opreg.runtime.routines import Routine, routine_for
from opreg.schema.forms import MAX_NODES, MAX_ORDER

X = var("X")


@dataclass(frozen=True, eq=False, repr=False)
class Function:
    """`value` depends on X and on `args`. `slope` is its derivative, if that is not to be derived."""

    label: str
    value: Node
    args: Mapping[str, Any]
    defaults: Mapping[str, Any]  # of the arguments; the compiler builds those in
    slope: Node | None = None
    order: int = 0
    operator: str = ""
    dtypes: tuple[str, ...] = dtypes.FLOATS
    gradient: Node | None = None  # as it was written, if that is no slope times the output's
    is_written: bool = False  # as a `Layer`'s

    def __call__(self, x: Any) -> Array:
        """On a NumPy or CuPy array or any DLPack tensor, in its own float type."""
        try:
            return self.routine(x := as_dense(x))([x])[0]
        except OpregError as error:
            raise prefixed(self.label, error) from None

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of what it is called on."""
        return self.layer.inputs

    def routine(self, x: Array) -> Routine:
        return routine_for(self.layer.form, self.args, layouts_of([x]), device_of(x))

    def bound(self, x: Array) -> Callable[[], object]:
        """A call that computes the function of a dense NumPy array, into the same array each time."""
        return partial(self.routine(x).run, [x, np.empty_like(x)])

    def derivative(self, n: int = 1) -> Self:
        """The derivative of order `n`, as backpropagation takes it."""
        if not isinstance(n, Integral) or not 0 <= n <= MAX_ORDER - self.order:
            raise GradientError(f"the order must be a whole number from 0 to {MAX_ORDER - self.order}, found {n!r}")
        return self._next.derivative(n - 1) if n else self

    @cached_property
    def _next(self) -> Self:
        if len(walk([self.value])) > MAX_NODES:
            raise GradientError(f"{self.label} is too large to differentiate; the limit is {MAX_NODES:,} terms")
        slope = self.slope or self.layer.slopes[0]
        base = self.label if self.order or self.operator else f"({self.label})"
        underived = replace(self, slope=None, gradient=None, is_written=self.is_written or self.slope is not None)
        return replace(underived, label=base + "'", value=slope, order=self.order + 1)

    @cached_property
    def plain(self) -> Self:
        """The same values, with the derivatives of calculus: no surrogate, and nothing hidden by stop_gradient."""
        (value,) = rewrite([self.value], lambda found: found.args[0] if found.op == "stop_gradient" else None)
        return self if value is self.value and not self.slope else replace(self, value=value, slope=None, gradient=None)

    @cached_property
    def definition(self) -> Node:
        """With numbers for the arguments."""
        return self.layer.definition

    def exactly(self, x: float) -> float:
        """At the decimal that `x` prints as. A kink at 0.3 lies between two floats, where no kernel can look."""
        return exact_value(self.definition, {X: x})

    @cached_property
    def layer(self) -> Layer:
        gradient = self.gradient or (self.slope and masked_product(SEED, self.slope))
        facts = self.args, self.defaults, {"X": gradient} if gradient else {}, self.order, self.operator, self.dtypes
        return Layer(self.label, self.value, ("X",), {}, *facts, self.is_written)
