"""A formula of any inputs and learned parameters, pointwise or along rows: what is exported and audited."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from opreg.analysis.text import formula_text, plainer
from opreg.backends import device_of
from opreg.base import dtypes
from opreg.base.lru import cached_property
from opreg.errors import OpregError, prefixed
from opreg.formula.derivative import derivative, masked_product
from opreg.formula.nodes import ONE, ZERO, Node, const, rewrite, substitute, uses_rows, var, walk
from opreg.formula.shorthands import written
from opreg.ir.backend import Array
from opreg.runtime.arrays import as_dense
from opreg.runtime.eager import layouts_of
from opreg.runtime.routines import routine_for
from opreg.schema.arguments import numeric_leaves
from opreg.schema.forms import Form, Operand, first_gradient_form, forward_form
from opreg.schema.model import Arg, Formula, OpSchema, Port
from opreg.schema.written import first_derivatives

_OUTPUT = "f(X)"  # No input or argument can have this name.
SEED = var(f"d{_OUTPUT}")


@dataclass(frozen=True, eq=False, repr=False)
class Layer:
    """Call it on an array for each of `inputs`, which broadcast. `str` gives its formula."""

    label: str
    value: Node
    inputs: tuple[str, ...]  # the data, and then the learned parameters
    starts: Mapping[str, float]  # of those parameters
    args: Mapping[str, Any]
    defaults: Mapping[str, Any]  # of the arguments; the compiler builds those in
    gradients: Mapping[str, Node]  # of `SEED`, for the inputs whose gradient is not to be derived
    order: int = 0
    operator: str = ""
    dtypes: tuple[str, ...] = dtypes.FLOATS
    is_written: bool = False  # The value comes from a gradient that was written by hand, so it is no slope.

    def __call__(self, *inputs: Any) -> Array:
        """A learned parameter may be a number."""
        try:
            if len(inputs) != len(self.inputs):
                raise OpregError(f"expected {', '.join(self.inputs)}; found {len(inputs)} input(s)")
            x = as_dense(inputs[0])
            wide = dtypes.compute_type(dtypes.name_of(x.dtype))
            rest = [np.array(each, wide) if isinstance(each, int | float) else as_dense(each) for each in inputs[1:]]
            return self.run(self.form, [x, *rest])[0]
        except OpregError as error:
            raise prefixed(self.label, error) from None

    def run(self, form: Form, arrays: Sequence[Array]) -> list[Array]:
        """One of its forms."""
        return routine_for(form, self.args, layouts_of(arrays), device_of(arrays[0]))(arrays)

    def __str__(self) -> str:
        (plain,) = rewrite([self.definition], plainer)
        return written([plain]).replace("\n", "; ") if self.is_rows else formula_text(plain)

    def __repr__(self) -> str:
        data = [name for name in self.inputs if name not in self.starts]
        options = [f"inputs={data}"] * (data != ["X"]) + [f"learn={list(self.starts)}"] * bool(self.starts)
        return f"activation({', '.join([repr(str(self)), *options])})"

    @cached_property
    def is_rows(self) -> bool:
        return uses_rows(walk([self.value]))

    @cached_property
    def leaves(self) -> list[Node]:
        return list(map(var, self.inputs))

    @cached_property
    def known(self) -> dict[Node, Any]:
        return numeric_leaves(self.args)

    @cached_property
    def definition(self) -> Node:
        """With numbers for the arguments."""
        return substitute([self.value], {leaf: const(x) for leaf, x in self.known.items()})[0]

    @cached_property
    def form(self) -> Form:
        arguments = {name: Arg(name, "float", default) for name, default in self.defaults.items()}
        ports = tuple(Port(name, per_channel=name in self.starts) for name in self.inputs)
        shape = "last_axis" if self.is_rows else "broadcast" if len(ports) > len(self.starts) + 1 else "same"
        schema = OpSchema("(function)", "", ports, (Port(_OUTPUT),), arguments, shape=shape)
        form = forward_form(replace(schema, formula=Formula("", (self.value,))), len(ports))
        return replace(form, order=self.order, is_derived=self.order > 0 and not self.is_written)

    @cached_property
    def slopes(self) -> list[Node]:
        """Of a pointwise formula, by each input, as backpropagation takes them."""
        given = dict(zip(self.gradients, substitute(list(self.gradients.values()), {SEED: ONE})))
        if self.order:
            return [given.get(x.value) or derivative(self.value, x) for x in self.leaves]
        found = first_derivatives(self.form, self.args) | given
        return [found[name] for name in self.inputs]

    @cached_property
    def backward(self) -> Form:
        """Takes the inputs and the output's gradient, and gives the terms of each input's."""
        if self.is_rows:
            derived = first_gradient_form(self.form, self.args, ()).values
        else:
            derived = tuple(masked_product(SEED, slope) for slope in self.slopes)
        values = [self.gradients[name] if self.bends(name) else x for name, x in zip(self.inputs, derived)]
        form = self.derived(values, self.inputs, 1)
        return replace(form, inputs=(*form.inputs, Operand(SEED.value, _OUTPUT, True)))

    def bends(self, name: str) -> bool:
        """Whether an input's gradient is written as something else than a slope times the output's."""
        if name not in self.gradients:
            return False
        return self.is_rows or SEED in walk([derivative(self.gradients[name], SEED)])

    def partials(self, order: int) -> Form:
        """Of a pointwise formula: the value, the slopes, or the second derivatives by each pair of inputs."""
        if order < 2:
            return self.derived(self.slopes, self.inputs, 1) if order else self.form
        pairs = self.pairs
        values = [derivative(self.slopes[first], self.leaves[second]) for first, second in pairs]
        return self.derived(values, [self.inputs[second] for _, second in pairs], 2)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The inputs by which second derivatives differ. Written gradients need not be symmetric."""
        places = range(len(self.inputs))
        if self.gradients:
            return [(first, second) for first in places for second in places]
        return list(combinations_with_replacement(places, 2))

    def derived(self, values: Sequence[Node], by: Sequence[str], order: int) -> Form:
        outputs = tuple(Operand(f"d({name}){number}", name, True) for number, name in enumerate(by))
        is_derived = not self.is_written and all(each is ZERO for each in self.gradients.values())
        return replace(
            self.form, outputs=outputs, values=tuple(values), order=self.order + order, is_derived=is_derived
        )
