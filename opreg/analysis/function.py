"""A function of one variable, as definition nodes, that runs on compiled kernels and stands in no registry."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np

from opreg.backends import device_of
from opreg.base import dtypes
from opreg.base.lru import cached_property
from opreg.errors import GradientError, OpregError, prefixed
from opreg.formula.derivative import derivative
from opreg.formula.nodes import Node, const, rewrite, substitute, var, walk
from opreg.ir.backend import Array
from opreg.numerics.truth import exact_value
from opreg.ops.formulas.lowering import with_numbers
from opreg.registry.signatures import form_signature
from opreg.runtime.arrays import as_dense
from opreg.runtime.eager import layouts_of
from opreg.runtime.routines import Routine, routine_for
from opreg.schema.arguments import numeric_leaves
from opreg.schema.forms import MAX_NODES, MAX_ORDER, Form, forward_form
from opreg.schema.model import Arg, Formula, OpSchema, Port
from opreg.schema.written import first_derivatives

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

    def __call__(self, x: Any) -> Array:
        """On a NumPy or CuPy array or any DLPack tensor, in its own float type."""
        try:
            return self.routine(x := as_dense(x))([x])[0]
        except OpregError as error:
            raise prefixed(self.label, error) from None

    def routine(self, x: Array) -> Routine:
        return routine_for(self._form, self.args, layouts_of([x]), device_of(x))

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
        slope = self.slope or (
            derivative(self.value, X) if self.order else first_derivatives(self._form, self.args)["X"]
        )
        base = self.label if self.order or self.operator else f"({self.label})"
        return replace(self, label=base + "'", value=slope, slope=None, order=self.order + 1)

    @cached_property
    def plain(self) -> Self:
        """The same values, with the derivatives of calculus: no surrogate, and nothing hidden by stop_gradient."""
        (value,) = rewrite([self.value], lambda found: found.args[0] if found.op == "stop_gradient" else None)
        return self if value is self.value and not self.slope else replace(self, value=value, slope=None)

    @cached_property
    def definition(self) -> Node:
        """With numbers for the arguments."""
        return substitute([self.value], {leaf: const(x) for leaf, x in numeric_leaves(self.args).items()})[0]

    def exactly(self, x: float) -> float:
        """At the decimal that `x` prints as. A kink at 0.3 lies between two floats, where no kernel can look."""
        return exact_value(self.definition, {X: x})

    def checked_form(self, dtype: str) -> Node:
        return with_numbers(form_signature(self._form, self.args), dtype)[0]

    @cached_property
    def _form(self) -> Form:
        # No operator, input or argument can have these names.
        arguments = {name: Arg(name, "float", default) for name, default in self.defaults.items()}
        schema = OpSchema("(function)", "", (Port("X"),), (Port("f(X)"),), arguments, shape="same")
        form = forward_form(replace(schema, formula=Formula("", (self.value,))), 1)
        return replace(form, order=self.order, is_derived=self.order > 0)
