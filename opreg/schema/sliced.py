"""Glu, CRelu and Maxout, which combine slices of one axis. Kernels and every export take them from here."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from opreg.errors import OpregError
from opreg.schema.carried import read_entry
from opreg.schema.forms import Form, forward_form
from opreg.schema.layouts import Args, Shape, channel_axis, normalize_axis

SLICED = ("Glu", "CRelu", "Maxout")
# The inputs are equal parts of X, and the outputs are joined to give Y.
_FORMULAS = {
    "Glu": (("value", "gate"), ("Y",), "value * sigmoid(gate)"),
    "CRelu": (("X",), ("above", "below"), "above = max(X, 0); below = max(-X, 0)"),
}


class Slicing(NamedTuple):
    """Along `axis`, a formula of parts; or with none, the first of the largest in each `pool` of neighbours."""

    axis: int
    form: Form | None
    pool: int = 1

    def pooled(self, shape: Shape) -> Shape:
        """With a further axis, after `axis`, that runs through a pool."""
        return (*shape[: self.axis], shape[self.axis] // self.pool, self.pool, *shape[self.axis + 1 :])

    def result(self, shape: Shape) -> Shape:
        parts, results = (len(self.form.inputs), len(self.form.outputs)) if self.form else (self.pool, 1)
        return (*shape[: self.axis], shape[self.axis] // parts * results, *shape[self.axis + 1 :])


def slicing(op_type: str, args: Args, shape: Shape) -> Slicing:
    if op_type == "Glu":
        if shape[axis := normalize_axis(args["dim"], len(shape), "dim")] % 2:
            raise OpregError(f"X must have an even size along dim {args['dim']}, found shape {shape}")
        return Slicing(axis, _form(op_type))
    axis, pool = channel_axis(args["axis"], len(shape)), args.get("pool_size", 1)
    if shape[axis] % pool:
        raise OpregError(f"the size of X along axis {axis} must be a multiple of pool_size {pool}, found {shape}")
    return Slicing(axis, _form(op_type) if op_type in _FORMULAS else None, pool)


@cache
def _form(op_type: str) -> Form:
    inputs, outputs, formula = _FORMULAS[op_type]
    ports = {"inputs": dict.fromkeys(inputs, "A part."), "outputs": dict.fromkeys(outputs, "A part.")}
    return forward_form(read_entry(op_type, {"doc": "", "formula": formula, **ports}), len(inputs))
