"""The one implementation of every operator that has a formula, and of its gradient operators."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from opreg.backends import CPU
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.functions import FUNCTIONS, spelt_out
from opreg.formula.nodes import (
    ONE,
    TRUE,
    Node,
    const,
    node,
    rewrite,
    select,
    split_rare,
    substitute,
    uses_rows,
    var,
    variables,
    walk,
)
from opreg.formula.shorthands import mean
from opreg.formula.simplify import propagate_nan, rounded
from opreg.formula.uniform import hoist_scalars, settle_conditions
from opreg.ir.tensor import Spec, Tensor
from opreg.numerics import Setting, checked_form
from opreg.numerics.exponentials import shifted
from opreg.numerics.per_row import with_reciprocals
from opreg.numerics.removable import singular_arguments
from opreg.ops.builder import Builder
from opreg.ops.formulas.in_parts import write_in_parts
from opreg.ops.formulas.integers import check_numbers, with_exact_arguments
from opreg.ops.formulas.rows import with_narrow_steps, write_by_rows
from opreg.registry import Signature
from opreg.schema.arguments import holds, numeric_leaves
from opreg.schema.builtin import builtin_schema
from opreg.schema.forms import COMPUTED, Form, forward_form
from opreg.schema.layouts import RULES, Layout, Shape

_MAX_FOLDED_INPUTS = 16
_LARGEST = {"float32": float(np.finfo(np.float32).max), "float64": float(np.finfo(np.float64).max), "int64": math.inf}


def lower_formula(b: Builder, op: Signature, *inputs: Tensor) -> list[Tensor]:
    form = op.form
    assert form is not None
    layout = formula_layout(form, op, inputs)
    dtype = form.data_type([x.dtype for x in inputs])
    if form.order == 0 and len(inputs) > _MAX_FOLDED_INPUTS and form.root.formula and form.root.formula.fold:
        outputs = _fold_in_parts(b, op, inputs, layout, dtype)
    else:
        outputs = _one_pass(b, op, form, inputs, layout, dtype)
    for output, given in op.inplace:
        if outputs[output].shape != inputs[given].shape:
            raise OpregError(
                f"in-place output {form.outputs[output].name} has shape {outputs[output].shape}, but the input "
                f"{form.inputs[given].name} that it overwrites has {inputs[given].shape}. Give it a name of its own"
            )
    return outputs


def formula_layout(form: Form, op: Signature, inputs: Sequence[Tensor | Spec]) -> Layout:
    first: dict[str, tuple[str, Shape]] = {}
    for operand, tensor in zip(form.inputs, inputs):
        first.setdefault(operand.role, (operand.name, tensor.shape))
    # A gradient operator that does not read a full-size input learns its shape from an output.
    stand_in = next((shape for role, (_, shape) in first.items() if role not in form.ports), ())
    given = [(port, first[role][1] if role in first else stand_in) for role, port in form.ports.items()]
    if form.root.formula and form.root.formula.fold:  # Messages must tell the repeated inputs apart.
        given = [(replace(port, name=role), shape) for role, (port, shape) in zip(form.ports, given)]
    layout = RULES[form.root.shape](given, op.args)
    shapes = {role: shape for role, (_, shape) in zip(form.ports, given)}
    for operand, tensor in zip(form.inputs, inputs):
        expected = shapes.get(operand.role, layout.output)
        is_lone_number = "count" in layout.constants and tensor.size == math.prod(expected) == 1
        if tensor.shape != expected and not is_lone_number:
            raise OpregError(
                f"input {operand.name} must have shape {expected} to match the others, found {tensor.shape}"
            )
    return layout


def _one_pass(
    b: Builder, op: Signature, form: Form, inputs: Sequence[Tensor], layout: Layout, dtype: str
) -> list[Tensor]:
    aligned = dict(zip(form.ports, layout.aligned_inputs))
    by_role = {operand.role: tensor for operand, tensor in reversed(list(zip(form.inputs, inputs)))}
    outputs = []
    for operand in form.outputs:
        like = by_role.get(operand.role)
        outputs.append(b.new(like.shape if like else layout.output, like.dtype if like else dtype))
    targets = [y.reshape(*aligned.get(each.role, layout.aligned_output)) for each, y in zip(form.outputs, outputs)]
    views = [x.reshape(*aligned.get(each.role, layout.aligned_output)) for each, x in zip(form.inputs, inputs)]
    write_formula(b, op, views, targets, layout.space, dtype, layout.constants)
    return outputs


def write_formula(
    b: Builder,
    op: Signature,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    space: Shape,
    dtype: str,
    constants: Mapping[str, float] = {},
) -> None:
    """The views have the rank of `space`. `dtype` is that of the data."""
    form, compute = op.form, dtypes.compute_type(dtype)
    assert form is not None
    if compute == "float32" and space and space[-1] > 2**24 and node("column") in walk(form.values):
        compute = "float64"  # float32 cannot count that far.
    is_mean = form.order == 0 and outputs[0].size != math.prod(space)
    has_rows = form.root.shape == "last_axis"
    summed = tuple(index for index, y in enumerate(outputs) if has_rows and y.shape[-1] != space[-1])
    values, divisor = _specialised(b, op, form, inputs, constants, dtype, is_mean, summed)
    if has_rows:
        write_by_rows(b, list(zip(outputs, values)), compute, space)
    else:
        write_in_parts(b, list(zip(outputs, values)), divisor, compute, space)


class Specialised(NamedTuple):
    values: list[Node]
    scalars: list[float]  # of their `scalar` leaves
    divisor: float  # of a sum
    assumptions: list[Node]  # Other arguments that meet these change only the scalars.


@lru_cache(maxsize=512)  # Each layer of a model, and each new sequence length, asks again.
def _for_any_shape(
    op: Signature,
    form: Form,
    constants: tuple[tuple[str, float], ...],
    dtype: str,
    is_mean: bool,
    contracts: bool,
    narrow: tuple[Node, ...] | None = None,
    summed: tuple[int, ...] = (),
) -> Specialised:
    """With `contracts`, for a target that has a cheap fma. If it has tables too, `narrow` lists its 16-bit leaves.

    The results at the positions `summed` will be added up along each row.
    """
    form.check_arguments(op.args)
    if summed:  # Their terms may cancel, so it is the total that must be right.
        means = {index: mean(form.values[index]) for index in summed if uses_rows(walk([form.values[index]]))}
        form = replace(form, values=tuple(means.get(*each) for each in enumerate(form.values)))
    given, divisor = {leaf: x for leaf, x in numeric_leaves(op.args).items() if leaf not in form.leaves}, 1.0
    values, assumptions, known = _floating(form, numeric_leaves(dict(constants)) | given, dtype, contracts, narrow)
    if form.slope:
        slopes = _floating(form.slope, known, dtype, contracts, narrow)[0]
        values += rounded(substitute(slopes, {form.slope.leaves[-1]: ONE}))
    if form.domain is not TRUE:
        values = settle_conditions([select(form.domain, value, math.nan) for value in values], known)[0]
    if is_mean and dtype in dtypes.FLOATS and values[0].op == "div" and values[0].args[1] is var("count"):
        values, divisor = [values[0].args[0]], dict(constants)["count"]
    values, scalars = hoist_scalars(values, known)
    if dtype not in dtypes.FLOATS:
        check_numbers(scalars, dtype)
    return Specialised(values, scalars, divisor, assumptions)


def with_numbers(op: Signature, dtype: str, contracts: bool = False) -> list[Node]:
    """The floating-point form of each result, for another library: its arguments are constants."""
    assert op.form is not None
    values, scalars, *_ = _for_any_shape(op, op.form, (), dtype, False, contracts)
    return substitute(values, {node("scalar", value=index): const(x) for index, x in enumerate(scalars)})


def forms_by_type(op: Signature, names: Sequence[str], types: Sequence[str], contracts: bool) -> dict[str, list[Node]]:
    """As `with_numbers`, with these names for the inputs. A narrow type has its own only if something rounds to it."""
    assert op.form is not None
    renamed = dict(zip(op.form.leaves, map(var, names)))
    rounds = any(found.op == "stored" for found in walk(op.form.values))
    return {
        dtype: substitute(with_numbers(op, dtype if rounds else dtypes.compute_type(dtype), contracts), renamed)
        for dtype in types
    }


def _floating(
    form: Form, known: Mapping[Node, float], dtype: str, contracts: bool, narrow: Sequence[Node] | None
) -> tuple[list[Node], list[Node], Mapping[Node, float]]:
    """The values, what they assume of the arguments, and the arguments that they read."""
    compute, formula = dtypes.compute_type(dtype), form.root.formula
    assert formula is not None
    leaves = {} if var("largest") in {*known, *form.leaves} else {var("largest"): const(_LARGEST[compute])}
    # A gradient that reads Y's sign bit requires `alpha >= 0`, and counts on such a zero being +0.0.
    leaves |= {leaf: leaf + 0 for leaf in walk([formula.requires.test]) if leaf in known}
    values = rewrite(form.values, lambda n: _as_stored(n, dtype) if n.op == "stored" else leaves.get(n))
    if compute == "int64":
        values, known = with_exact_arguments(values, known, dtype)
    if compute == "float32" and form.root.shape == "last_axis" and contracts:
        values = rewrite(values, with_narrow_steps)
    values, assumptions = _with_plain_powers(values, known), list[Node]()
    reads = [variables([value]) for value in settle_conditions(values, known)[0]] if form.nan_sources else []
    if compute != "int64" and not _follows_ieee(form):
        setting = replace(_setting(form, known, compute, contracts), has_host=narrow is not None)
        if narrow is not None and form.root.shape != "last_axis":  # Its kernels are float64, even without a reduction.
            beside, assumptions = _value_beside(form, known, dtype)
            tables = dict.fromkeys(narrow, dtype)
            setting = replace(setting, differentiated=formula.values, narrow=tables, has_pieces=True, beside=beside)
        values, premises = checked_form(values, setting)
        assumptions += premises
    elif form.root.shape == "rows":
        values = with_reciprocals(shifted(values), known)
    values, signs = settle_conditions(values, known, compute)
    values = spelt_out(values)
    for index, names in enumerate(reads if compute != "int64" else ()):
        sources = [x for x in form.nan_sources if x.value in names or (x in form.leaves and not form.order)]
        values[index] = propagate_nan(values[index], sources[0]) if sources else values[index]
    return values, assumptions + signs, known


def _value_beside(form: Form, known: Mapping[Node, float], dtype: str) -> tuple[list[Node], list[Node]]:
    """For the slope of a function of one input: the usual steps of its value, and what they assume."""
    if (
        form.order != 1
        or not form.is_derived
        or len(form.ports) > 1
        or not form.root.is_pointwise
        or dtype != "float32"
    ):
        return [], []
    values, assumptions, _ = _floating(forward_form(form.root, 1), known, dtype, True, ())
    return split_rare(values)[0], assumptions


def _follows_ieee(form: Form) -> bool:
    """Built-in arithmetic rounds and overflows as NumPy's does. Only its functions' derivatives have limits to take."""
    root = form.root
    is_function = root.max_input == 1 and root.is_pointwise
    is_arithmetic = root.family != "activation" and not (form.order and is_function)
    return root is builtin_schema(root.name) and (is_arithmetic or root.shape == "rows")


def _setting(form: Form, known: Mapping[Node, float], compute: str, contracts: bool) -> Setting:
    ports = [(var(each.name), form.ports.get(each.role)) for each in form.inputs if not each.is_gradient]
    learned = {leaf for leaf, port in ports if port and port.is_parameter}
    defaults = numeric_leaves({arg.name: arg.default for arg in form.root.args})
    full = [role for role, port in form.ports.items() if not port.is_parameter]
    roles = [each.role if each.role in form.ports or len(full) > 1 else full[0] for each in form.outputs]
    seeds = {var(each.name) for each in form.inputs if each.is_gradient}
    slopes_by = list(map(var, roles)) * form.is_derived
    return Setting(compute, known, defaults, learned, seeds, form.order, slopes_by, is_portable=not contracts)


def _specialised(
    b: Builder,
    op: Signature,
    form: Form,
    inputs: Sequence[Tensor],
    constants: Mapping[str, float],
    dtype: str,
    is_mean: bool = False,
    summed: tuple[int, ...] = (),
) -> tuple[list[Node], float]:
    """The form's values in terms of the builder's leaves, and a sum's divisor."""
    views = dict(zip(form.leaves, inputs))
    narrow = tuple(leaf for leaf, view in views.items() if view.dtype == dtype and dtype in dtypes.NARROW_FLOATS)
    found = _for_any_shape(
        op, form, tuple(constants.items()), dtype, is_mean, True, narrow if b.device == CPU else None, summed
    )
    values, scalars, divisor, assumptions = found
    if dtype not in dtypes.FLOATS:
        _check_integer_formula(b, values, views, dtype)
    elif not constants and all(value == value for value in scalars):
        b.assumptions = (*assumptions, *_schema_conditions(form, op))
    leaves = {node("scalar", value=index): _scalar(b, value) for index, value in enumerate(scalars)}
    used = set(walk(values))
    return substitute(values, leaves | {leaf: b.load(view) for leaf, view in views.items() if leaf in used}), divisor


def _schema_conditions(form: Form, op: Signature) -> list[Node]:
    """What the signature took from the arguments: their checks, and which gradient applies."""
    assert form.root.formula is not None
    conditions = [arg.check for arg in op.schema.args]
    conditions += (
        [form.root.formula.requires, *(port.differentiable for port in form.root.inputs)] if form.order else []
    )
    return [each.test if holds(each, op.args) else ~each.test for each in conditions if each]


def _with_plain_powers(values: Sequence[Node], known: Mapping[Node, float]) -> list[Node]:
    """Common exponents that arguments give become products and roots, unless they must move for a limit."""
    has_powers = any(found.op == "pow" and found.args[1].op != "const" for found in walk(values))
    fixed = set(known).difference(*(singular_arguments(value, known) for value in values if has_powers))

    def plain(power: Node) -> Node | None:
        if (
            power.op != "pow"
            or power.args[1].op == "const"
            or not all(var(x) in fixed for x in variables(power.args[1:]))
        ):
            return None
        base, exponent = power.args
        return reduce(lambda rest, n: select(node("eq", exponent, n), base**n, rest), (-1, 0, 0.5, 1, 2, 3), power)

    return rewrite(values, plain)


def _as_stored(stored: Node, dtype: str) -> Node:
    value, dtype = stored.args[0], dtypes.compute_type(dtype) if stored.value == COMPUTED else dtype
    # An argument reaches 16-bit data by way of float32, and rounding twice can differ from rounding once.
    is_narrow = dtypes.compute_type(dtype) == "float32" != dtype
    return node("stored", node("stored", value, value="float32") if is_narrow else value, value=dtype)


def _scalar(b: Builder, value: float) -> Node:
    # Kernels may assume that a scalar is not NaN, which arguments such as log(-1) can make it.
    return b.scalar(value) if value == value else b.scalar(math.inf) * const(0)


def _check_integer_formula(b: Builder, values: Sequence[Node], views: dict[Node, Tensor], dtype: str) -> None:
    for found in walk(values):
        fractional = found.op == "const" and not found.value.is_integer()
        if fractional or found.op in (*FUNCTIONS, "pow", "fma") or (found.op == "div" and found.args[1] not in views):
            raise OpregError(f"this formula needs floating-point data, found {dtype}")
        if found.op == "div":
            b.check(_refuse_zero, views[found.args[1]])


def _refuse_zero(divisor: np.ndarray[Any, Any]) -> None:
    if not divisor.all():
        raise OpregError("integer division by zero")


def _fold_in_parts(b: Builder, op: Signature, inputs: Sequence[Tensor], layout: Layout, dtype: str) -> list[Tensor]:
    """Hundreds of operands would make one huge kernel. Running totals keep the compute type, so they round once."""
    assert op.form is not None and op.form.root.formula is not None
    root, fold, compute = op.form.root, op.form.root.formula.fold, dtypes.compute_type(dtype)
    step = max(_MAX_FOLDED_INPUTS // len(root.inputs), 1) * len(root.inputs)
    totals: list[Tensor] = []
    for start in range(0, len(inputs), step):
        part = inputs[start : start + step]
        form = forward_form(root, len(part))
        shapes = layout.aligned_inputs[start : start + step]
        views = [x.reshape(*shape) for x, shape in zip(part, shapes)]
        values, _ = _specialised(b, op, form, views, layout.constants, dtype)
        if totals:
            values = [node(fold, b.load(total), value) for total, value in zip(totals, values)]
        totals = [b.new(layout.output, dtype if start + step >= len(inputs) else compute) for _ in values]
        b.write(*zip(totals, values), compute=compute)
    return totals
