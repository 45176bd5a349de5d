"""The signature and formulas of a formula operator, and of its gradient operators of any order.

Saved nets freeze these conventions; docs/gradients.md states them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from opreg.base.lru import cached_property
from opreg.errors import GradientError, OpregError
from opreg.formula.derivative import derivative, pull_back, pull_back_steps
from opreg.formula.evaluate import evaluate
from opreg.formula.functions import FUNCTIONS
from opreg.formula.meetings import settle_meetings
from opreg.formula.nodes import CONDITIONS, TRUE, ZERO, Node, node, select, substitute, uses_rows, var, variables, walk
from opreg.formula.ties import settle_ties
from opreg.numerics import may_be_limits, respelt, with_common_slopes, with_slopes_of_limits
from opreg.numerics.exponentials import with_plain_logarithms
from opreg.schema.arguments import holds
from opreg.schema.layouts import SHAPE_PRESERVING
from opreg.schema.model import Arg, OpSchema, Port, count_allowed, ports_for

SUFFIX = "Gradient"
EXACT = "Exact"  # before the suffixes. Caffe2 refuses such a name, and would ignore an argument.
COMPUTED = "computed"  # in place of a type, for `stored`: that in which the kernel computes
MAX_ORDER = 16
MAX_NODES = 50_000
MAX_STEPS = 5_000_000
# With no gradient left out, each order doubles the operands. Past this many, nobody wants them listed.
_MAX_LISTED_OPERANDS = 64


class Operand(NamedTuple):
    """`role` names the forward input or output whose shape and type it has."""

    name: str
    role: str
    is_gradient: bool = False


@dataclass(frozen=True, eq=False)
class Form:
    root: OpSchema
    ports: Mapping[str, Port]  # of the forward operator's inputs, by role
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    values: tuple[Node, ...]
    order: int = 0
    is_derived: bool = False  # It is a gradient that owes nothing to one written by hand.
    slope: Form | None = None  # a gradient, whose value for a seed of 1 is the last output
    domain: Node = TRUE  # Outside it every result is NaN.

    @cached_property
    def leaves(self) -> list[Node]:
        return [var(operand.name) for operand in self.inputs]

    def check_arguments(self, args: Mapping[str, Any]) -> None:
        for name in (name for name, value in args.items() if value is None and name in self.used):
            raise OpregError(f"the argument {name!r} is required, unless an input stands in for it")

    def data_type(self, types: Sequence[str]) -> str:
        """Of those of its inputs, which those of its outputs may follow."""
        ports = [self.ports.get(operand.role, Port("")) for operand in (*self.inputs, *self.outputs)]
        return min(zip(ports, types), key=lambda pair: (pair[0].dtypes is not None, pair[0].is_parameter))[1]

    @cached_property
    def used(self) -> set[str]:
        """Names whose values matter. The other inputs are read for their shape alone."""
        return variables(self.values)

    @cached_property
    def nan_sources(self) -> list[Node]:
        """Where an activation has one full-size input, a NaN there or in the output makes every result NaN."""
        full = [role for role, port in self.ports.items() if not port.is_parameter]
        if self.root.family != "activation" or self.root.shape != "same" or len(full) != 1:
            return []
        return [var(name) for name in (*full, *(port.name for port in self.root.outputs))]


def absent_outputs_arg(order: int) -> str:
    """Lists the outputs of the operator one order below whose gradients are not among the inputs."""
    return f"no_output_grads_{order}"


def absent_inputs_arg(order: int) -> str:
    """Lists the inputs of the operator one order below whose gradients are not among the outputs."""
    return f"no_input_grads_{order}"


FORWARD_INPUTS_ARG = "forward_inputs"
EXACT_ARG = "exact_gradient"


@lru_cache(maxsize=512)
def forward_form(schema: OpSchema, count: int) -> Form:
    assert schema.formula is not None
    ports = ports_for(schema.inputs, count)
    outputs = tuple(Operand(port.name, port.name) for port in schema.outputs)
    if not schema.formula.fold:
        values = substitute(schema.formula.values, stand_ins(schema, count))
        roles = {port.name: port for port in ports}
    else:
        roles = {f"{port.name}{index // len(schema.inputs)}": port for index, port in enumerate(ports)}
        fold = schema.formula.fold
        values = [reduce(lambda total, term: node(fold, total, term), terms) for terms in _folded_terms(schema, count)]
    return Form(schema, roles, tuple(Operand(role, role) for role in roles), outputs, tuple(values))


def _folded_terms(schema: OpSchema, count: int) -> list[tuple[Node, ...]]:
    """For each output, its formula on each group of inputs."""
    assert schema.formula is not None
    groups = [
        substitute(schema.formula.values, {var(port.name): var(f"{port.name}{group}") for port in schema.inputs})
        for group in range(count // len(schema.inputs))
    ]
    return list(zip(*groups))


def _split_fold(form: Form, present: Sequence[int], grads: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """A fold as terms that add up to it, each with its output's gradient. In max and min the first winner counts."""
    assert form.root.formula is not None
    columns, parts, part_grads = _folded_terms(form.root, len(form.inputs)), [], []
    for index, grad in zip(present, grads):
        is_open, fold = TRUE, form.root.formula.fold
        held = [node("stored", term, value=COMPUTED) if term.args else term for term in columns[index]]
        best = reduce(partial(node, fold), held)
        for term, own in zip(columns[index], held):
            part_grads.append(grad)
            if fold == "add":
                parts.append(term)
                continue
            wins = node("eq", own, best) | node("ne", own, own)
            parts.append(select(is_open & wins, term, 0))
            is_open &= ~wins
    return parts, part_grads


def _pulled_back(
    results: Sequence[Node], grads: Sequence[Node], inputs: Sequence[Node], typed: Sequence[Node] = ()
) -> list[Node]:
    """`typed` are the results before their ties were settled.

    A row's slopes are mended before sums mix them. Others are when their kernel is made.
    """
    has_rows, values = uses_rows(walk(results)), dict(zip(results, typed)) if may_be_limits(typed) else {}

    def slope(result: Node, by: Node) -> Node:
        plain = derivative(result, by)
        if has_rows:
            return with_common_slopes(plain, by)
        return with_slopes_of_limits(plain, values[result], by) if values else plain

    return pull_back(with_plain_logarithms(results) if has_rows else results, grads, inputs, slope)


def stand_ins(schema: OpSchema, count: int) -> dict[Node, Node]:
    """For the optional inputs that are left out."""
    return {var(port.name): port.default for port in schema.inputs[count:] if port.default is not None}


def first_gradient_form(form: Form, args: Mapping[str, Any], absent_outputs: tuple[int, ...]) -> Form:
    formula = form.root.formula
    assert formula is not None
    # Gradients come port by port, as Caffe2's WeightedSumGradient has them.
    ports = [port for port in form.root.inputs if holds(port.differentiable, args)]
    wanted = tuple(role for port in ports for role, other in form.ports.items() if other is port)
    is_exact = bool(args.get(EXACT_ARG))
    by_hand = holds(formula.requires, args) and not (is_exact and _loses_digits(form))
    return _first_gradient(form, wanted, by_hand, absent_outputs, is_exact)


@lru_cache(maxsize=512)
def _loses_digits(form: Form) -> bool:
    """Whether the written gradient is the formula's own, but takes sums or functions of a rounded output."""
    formula, outputs = form.root.formula, {output.name for output in form.outputs}
    assert formula is not None
    numbers = walk(formula.gradients.values(), lambda found: found.op in CONDITIONS)
    risky = [found for found in numbers if found.op in ("add", "sub", "fma", *FUNCTIONS)]
    if not form.root.is_pointwise or outputs.isdisjoint(variables(risky)):
        return False
    # A gradient that differs on purpose, such as a surrogate for a step, stays.
    written, derived = (_first_gradient(form, tuple(formula.gradients), hand, ()).values for hand in (True, False))
    written = tuple(substitute(written, {var(each.name): value for each, value in zip(form.outputs, form.values)}))
    draws = np.random.default_rng(0)
    leaves: dict[Node, Any] = {var(name): draws.normal(0, 2, 64) for name in sorted(variables([*written, *derived]))}
    leaves |= {var(name): np.abs(leaves[var(name)]) + 0.5 for name in form.root.arguments if var(name) in leaves}
    leaves |= {var(arg.name): arg.default for arg in form.root.args if arg.type != "float" and var(arg.name) in leaves}
    return all(map(partial(np.allclose, equal_nan=True), evaluate(written, leaves), evaluate(derived, leaves)))


@lru_cache(maxsize=512)
def _first_gradient(
    form: Form, wanted: tuple[str, ...], by_hand: bool, absent_outputs: tuple[int, ...], is_exact: bool = False
) -> Form:
    schema, formula = form.root, form.root.formula
    assert formula is not None
    seeds = [Operand(f"d{output.name}", output.role, True) for output in form.outputs]
    present = [index for index in range(len(seeds)) if index not in absent_outputs]
    results, grads = [form.values[index] for index in present], [var(seeds[index].name) for index in present]
    varying = list(map(var, wanted))
    if formula.fold in ("add", "max", "min"):
        results, grads = _split_fold(form, present, grads)
    groups = {tuple(results): varying}
    if formula.fold not in ("max", "min") and not (by_hand and formula.gradients.keys() >= set(wanted)):
        results = respelt(results, varying)
        groups = settle_meetings(results, varying)
    pulled: dict[Node, Node] = {}
    for own, leaves_by in groups.items():
        pulled |= zip(leaves_by, _pulled_back(settle_ties(own, varying), grads, leaves_by, results))
    values = [pulled[leaf] for leaf in varying]
    if by_hand:
        leaves = stand_ins(schema, len(form.inputs)) | {var(seeds[index].name): ZERO for index in absent_outputs}
        for index, role in enumerate(wanted):
            if role in formula.gradients:
                (values[index],) = substitute([formula.gradients[role]], leaves)
    needed = variables(values) | {seeds[index].name for index in present}
    needed |= {role for role, port in form.ports.items() if schema.shape not in SHAPE_PRESERVING or port.is_parameter}
    if len(form.inputs) > schema.min_input:  # so that the count of inputs tells which optional ones were given
        needed |= set(list(form.ports)[schema.min_input :])
    available = {operand.name: operand for operand in (*form.inputs, *form.outputs, *(seeds[i] for i in present))}
    listed = [name for name in formula.reads if name in needed or not is_exact]
    if formula.fold:  # The variadic inputs come last, in their own order.
        listed = [name for name in listed if name in available] + list(form.ports)
    names = dict.fromkeys([name for name in listed if name in available] + [n for n in available if n in needed])
    is_derived = not (by_hand and formula.gradients)
    outputs = tuple(Operand(f"d{role}", role, True) for role in wanted)
    return Form(schema, form.ports, tuple(available[name] for name in names), outputs, tuple(values), 1, is_derived)


@lru_cache(maxsize=512)
def higher_gradient_form(form: Form, absent_outputs: tuple[int, ...], absent_inputs: tuple[int, ...] = ()) -> Form:
    order = form.order + 1
    present = positions_without(len(form.outputs), absent_outputs)
    wanted = [form.inputs[index] for index in positions_without(len(form.inputs), absent_inputs)]
    results, varying = [form.values[index] for index in present], [var(operand.name) for operand in wanted]
    if (
        order > MAX_ORDER
        or len(walk(form.values)) > MAX_NODES
        or pull_back_steps(results, varying, MAX_STEPS) > MAX_STEPS
    ):
        raise GradientError(
            f"the derivative of order {order} of {form.root.name} is too large; the limits are order {MAX_ORDER}, "
            f"{MAX_NODES:,} terms and {MAX_STEPS:,} steps of differentiation"
        )
    is_fold = form.root.formula and form.root.formula.fold
    if form.is_derived and len(form.ports) > 1 and not is_fold and not uses_rows(walk(results)):
        # A tie in one input decides mixed derivatives too.
        results = [with_common_slopes(form.values[index], var(form.outputs[index].role)) for index in present]
    above = _next_signature(form, present, wanted)
    seeds = [var(seed.name) for seed in above.inputs[len(form.inputs) :]]
    return replace(above, values=tuple(_pulled_back(results, seeds, varying)))


def _next_signature(form: Form, present: Sequence[int], wanted: Sequence[Operand]) -> Form:
    """The form of the next order, as yet without its values."""
    order = form.order + 1
    # No name that a schema can declare holds a quote, so these collide with none.
    seeds = [Operand(f"{form.outputs[i].name}'{order}", form.outputs[i].role, True) for i in present]
    outputs = tuple(Operand(f"d({operand.name}){order}", operand.role, True) for operand in wanted)
    return Form(form.root, form.ports, (*form.inputs, *seeds), outputs, (), order, form.is_derived)


def positions_without(count: int, absent: Sequence[int]) -> list[int]:
    return sorted(set(range(count)).difference(absent))


def resolve_form(root: OpSchema, order: int, args: Mapping[str, Any], input_count: int) -> Form:
    """The form of `root` with `order` times "Gradient" after its name. Its input count may still be wrong."""
    if order == 0:
        return forward_form(root, input_count)
    counts = [args[FORWARD_INPUTS_ARG]] if args[FORWARD_INPUTS_ARG] else range(min(root.max_input, input_count), 0, -1)
    allowed = [count for count in counts if count_allowed(root.inputs, count) and count <= input_count]
    if order > 1 and not args[FORWARD_INPUTS_ARG]:
        allowed = []
    for count in allowed or [root.min_input]:
        form = forward_form(root, count)
        form = first_gradient_form(form, args, _marks(args, absent_outputs_arg(1), form.outputs))
        if len(form.inputs) <= input_count:
            break
    for level in range(2, order + 1):
        if len(form.inputs) > max(input_count, _MAX_LISTED_OPERANDS):
            raise OpregError(f"the number of inputs must be more than {len(form.inputs)}, found {input_count}")
        absent = (
            _marks(args, absent_outputs_arg(level), form.outputs),
            _marks(args, absent_inputs_arg(level), form.inputs),
        )
        form = higher_gradient_form(form, *absent)
    return form


def _marks(args: Mapping[str, Any], name: str, operands: Sequence[Operand]) -> tuple[int, ...]:
    marks = tuple(sorted(set(args[name])))
    if len(marks) >= len(operands) or any(not 0 <= index < len(operands) for index in marks):
        raise OpregError(f"argument {name!r} must list some, not all, of 0 to {len(operands) - 1}; found {list(marks)}")
    return marks


@lru_cache(maxsize=512)
def gradient_schema(root: OpSchema, order: int, is_exact: bool = False) -> OpSchema:
    """The schema of a generated gradient operator. Its ports are those at default arguments; the form decides."""
    marks = [absent_outputs_arg(level) for level in range(1, order + 1)]
    marks += [absent_inputs_arg(level) for level in range(2, order + 1)]
    arguments = dict(root.arguments)
    arguments |= {name: Arg(name, "ints", (), "Positions of gradients that are left out.") for name in marks}
    arguments[FORWARD_INPUTS_ARG] = Arg(
        FORWARD_INPUTS_ARG, "int", 0, f"How many inputs {root.name} had, if that varies."
    )
    arguments[EXACT_ARG] = Arg(EXACT_ARG, "bool", is_exact, "Whether it reads the input where the output loses digits.")
    defaults = {name: arg.default for name, arg in arguments.items()}
    form = resolve_form(root, 1, defaults | {FORWARD_INPUTS_ARG: root.min_input}, root.min_input)
    while form.order < order and len(form.inputs) <= _MAX_LISTED_OPERANDS:
        form = _next_signature(form, range(len(form.outputs)), form.inputs)
    inputs, outputs = (tuple(Port(operand.name) for operand in side) for side in (form.inputs, form.outputs))
    is_listed = form.order == order
    name = root.name + EXACT * is_exact + SUFFIX * order
    below = name.removesuffix(SUFFIX) if order > 1 else root.name
    return replace(
        root,
        name=name,
        doc=f"The gradient of {below}.",
        inputs=inputs if is_listed else (Port("inputs", variadic=True),),
        outputs=outputs if is_listed else (Port("gradients", variadic=True),),
        arguments=arguments,
        inplace=inplace_pairs(form) if is_listed else frozenset(),
        formula=None,
        flops=None,
        onnx="",
        example=None,
        gradient_of=below,
    )


def inplace_pairs(form: Form) -> frozenset[tuple[str, str]]:
    """A gradient operator may write over the gradients that it is given."""
    return frozenset((out.name, given.name) for out in form.outputs for given in form.inputs if given.is_gradient)
