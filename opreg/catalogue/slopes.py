"""What an operator's backward pass gives, as formulas that are short enough to read, and right at the ties too."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from opreg.analysis.collecting import collected
from opreg.analysis.symbolic import written
from opreg.analysis.text import formula_lines, plainer
from opreg.formula.derivative import derivative
from opreg.formula.nodes import (
    CONDITIONS,
    FALSE,
    ONE,
    ROW_REDUCTIONS,
    TRUE,
    ZERO,
    Node,
    const,
    node,
    replaced,
    rewrite,
    select,
    substitute,
    var,
    variables,
    walk,
)
from opreg.formula.shorthands import reduction_of
from opreg.formula.simplify import simpler, simplify
from opreg.numerics.common_slopes import common_slope
from opreg.registry import registry
from opreg.schema.arguments import numeric_leaves
from opreg.schema.forms import Form, first_gradient_form, forward_form
from opreg.schema.model import OpSchema

_MOST_NODES = 300  # about a screen of equations
_MOST_ROW_SYMBOLS = 2000  # the same for a gradient along a row, counted with its shared parts written out
_TIES_SHARE, _ALWAYS_READABLE = 3, 24  # What settles the ties may take this many times the slope's symbols, or so many.


@dataclass
class Slopes:
    """By labels, such as dY/dX. Along a row they are the gradients, such as dX, in terms of dY."""

    exact: dict[str, Node] = field(default_factory=dict)
    at_arguments: dict[str, Node] = field(default_factory=dict)  # with numbers, since the ties would bury them
    off_ties: dict[str, Node] = field(default_factory=dict)  # the same for any arguments, but not at the ties
    too_long: list[str] = field(default_factory=list)


def is_along_rows(schema: OpSchema) -> bool:
    return schema.shape in ("rows", "last_axis")


def slopes_of(schema: OpSchema, args: Mapping[str, Any], decided: Collection[str], length: str) -> Slopes:
    """`decided` names the flags to take from `args`. `length` names the length of a row or a reduction.

    The slopes of a fold or a reduction are those of one term.
    """
    assert schema.formula is not None
    inputs = tuple(replace(port, variadic=False) for port in schema.inputs)
    form = forward_form(replace(schema, inputs=inputs, formula=replace(schema.formula, fold="")), len(inputs))
    numbers = {leaf: const(value) for leaf, value in numeric_leaves(args).items()}
    flags = {leaf: value for leaf, value in numbers.items() if leaf.value in decided}
    flags |= {var("count"): var(length)} if schema.shape.startswith("reduce") else {}
    found = Slopes()
    if is_along_rows(schema):
        gradient = first_gradient_form(form, args, ())
        for operand, value in zip(gradient.outputs, substitute(gradient.values, flags)):
            if _symbols(value) > _MOST_ROW_SYMBOLS:
                found.too_long.append(operand.name)
            else:
                found.exact[operand.name] = _along_rows(value, length)
    else:
        for label, by, plain, derived, stated in _partial_derivatives(form, args, flags):
            if stated and registry.is_users(schema.name):  # It may differ on purpose, if only at one point.
                derived = select(substitute([schema.formula.requires.test], flags)[0], stated, derived)
                found.exact[label] = _tidied(derived)
            elif exact := _readable(derived, plain, by) or (stated and collected(stated)):
                found.exact[label] = exact
            else:
                found.off_ties[label] = collected(plain)
                derived, plain = substitute([derived, plain], numbers)
                if numbered := _readable(derived, plain, by):
                    found.at_arguments[label] = numbered
    for group in (found.exact, found.at_arguments, found.off_ties):
        if schema.formula.fold in ("max", "min"):
            wins = node("eq", substitute(form.values, flags)[0], var(form.outputs[0].name))
            group.update({label: select(wins, slope, 0) for label, slope in group.items()})
        for label in [label for label, slope in group.items() if len(walk([slope])) > _MOST_NODES]:
            del group[label]
            found.too_long += [label] if label not in found.too_long else []
    return found


def _partial_derivatives(
    form: Form, args: Mapping[str, Any], flags: Mapping[Node, Node]
) -> Iterator[tuple[str, Node, Node, Node, Node | None]]:
    """Each with its label and its input: by the plain rules, as it is derived, and as its schema states it."""
    formula = form.root.formula
    assert formula is not None
    bare = replace(form, root=replace(form.root, formula=replace(formula, gradients={})))
    for index, (output, value) in enumerate(zip(form.outputs, form.values)):
        others = tuple(each for each in range(len(form.outputs)) if each != index)
        leaves = {var(f"d{each.name}"): ONE if each is output else ZERO for each in form.outputs} | dict(flags)
        gradient = first_gradient_form(bare, args, others)
        for operand, slope in zip(gradient.outputs, gradient.values):
            by, stated = var(operand.role), formula.gradients.get(operand.role)
            plain, derived = rewrite(substitute([derivative(value, by), slope], leaves), plainer)
            yield f"d{output.name}/d{operand.role}", by, plain, derived, stated and substitute([stated], leaves)[0]


def _tidied(slope: Node) -> Node:
    """Collected, for inputs and arguments that are real numbers."""

    def decided(found: Node) -> Node | None:
        match found.op, found.args:
            case "ne", [a, b] if a is b and a.op == "var":
                return FALSE
            case "stop_gradient", [a]:
                return a
            case "lt", [a, b] if (a.args[0] if a.op == "abs" else a).op == "var" and b is const(math.inf):
                return TRUE
            case "le", [a, b] if a.op == "var" and b is const(-math.inf):
                return FALSE
        return plainer(found)

    return rewrite([collected(*rewrite([slope], decided))], decided)[0]


def _readable(derived: Node, plain: Node, by: Node) -> Node | None:
    if len(walk([plain])) > _MOST_NODES:
        return plain  # It will be left out.
    if not any(each.op in CONDITIONS for each in walk([plain, derived])):
        return min(collected(plain), collected(derived), key=_symbols)
    usual, doubt, _ = common_slope(simplify([derived])[0], by)
    if doubt is not FALSE:
        return None
    exact = _tidied(usual)
    return exact if _symbols(exact) <= max(_TIES_SHARE * _symbols(collected(plain)), _ALWAYS_READABLE) else None


def _symbols(slope: Node) -> int:
    return written(slope)[0]


def _along_rows(gradient: Node, length: str) -> Node:
    """Each reduction is collected apart: a case for one element says nothing of the others."""
    reductions: dict[Node, Node] = {}

    def is_reduction(found: Node) -> bool:
        return found.op in ROW_REDUCTIONS or reduction_of(found) is not None

    leaves: dict[Node, Node] = {}
    for found in filter(is_reduction, walk([gradient])):
        name, operand = reduction_of(found) or ("amax", found.args[0])
        inside = _tidied(replaced([operand], leaves)[0])
        if inside.op == "const":
            leaves[found] = simpler(inside * var(length)) if name == "sum" and inside is not ZERO else inside
        else:
            leaves[found] = var(f"reduction {len(leaves)}")
            reductions[leaves[found]] = node(name, *substitute([inside], reductions))
    return substitute([_tidied(replaced([gradient], leaves)[0])], reductions)[0]


def slopes_text(slopes: Mapping[str, Node], taken: Collection[str]) -> tuple[str, dict[str, str]]:
    """As lines of the formula language, and the label of each line that gives a slope. No new name is in `taken`."""
    own = variables(slopes.values())
    hidden = substitute(list(slopes.values()), {var(name): var(f"_{name}") for name in own})  # An input may be t1.
    lines, results = formula_lines(hidden)
    spare = (name for number in count(1) if (name := f"t{number}") not in taken and name not in own)
    names = [next(spare) for _ in (*lines, *results)]
    lines += [f"t{number} = {result}" for number, result in enumerate(results, len(lines) + 1)]
    text = re.sub(r"\bt(\d+)\b", lambda found: names[int(found[1]) - 1], "\n".join(lines))
    return re.sub(r"\b_", "", text), dict(zip(names[-len(slopes) :], slopes))
