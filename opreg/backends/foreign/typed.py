"""A checked form as typed steps over our own math library, for the targets that are compiled: C and Triton.

The value of each node is a `Typed`. Beside the math library's primitives there are:

    number                   a leaf, whose detail is its bit pattern
    cast                     to another float type
    as_bits, as_float        the same bits as an unsigned integer, and back. The bit operations are on such integers.
    library                  the C function that the detail names
    turn                     a float64 angle less its whole turns, which Triton has in place of `library`
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from opreg.backends import mathlib
from opreg.backends.mathlib import rounding
from opreg.backends.widths import with_infinite_limits, with_stand_ins
from opreg.formula.nodes import (
    ATOM,
    COMPARISONS,
    CONDITIONS,
    ONE,
    ROW_REDUCTIONS,
    Node,
    Text,
    node,
    printed,
    rarely,
    rebuilt,
    replaced,
    rewrite,
    split_rare,
    substitute,
    uses_rows,
    var,
    walk,
)

SUFFIXES = {"float32": "f32", "float64": "f64", "float16": "f16", "bfloat16": "bf16"}
COUNT, COLUMN = var("length"), var("place")
_BITS = {"float32": "uint32", "float64": "uint64"}
_ON_BITS = ("bit_and", "bit_or", "bit_xor", "bit_add", "bit_sub", "shl", "shr")
_LONGEST_EXPRESSION = 92  # With its indent and its declaration, a line then fits 120 columns.

Spell = Callable[[Node, Sequence[Text]], Text]


class Typed(NamedTuple):
    kind: str
    detail: Any = None


class Routine(NamedTuple):
    """A function of the math library."""

    name: str
    body: Node


class Scalar(NamedTuple):
    """A function of single numbers. `usual` has no branch, and equals `careful` unless `doubt` holds."""

    inputs: Sequence[str]
    kind: str
    usual: list[Node]
    doubt: Node | None
    careful: list[Node]


class Stage(NamedTuple):
    """One pass over a row. The results of all but the last are reduced, each to a variable that later ones read."""

    scalar: Scalar
    totals: Sequence[tuple[str, str]]  # the name, and "sum", "max" or "min"


def stages_of(roots: Sequence[Node], inputs: Sequence[str], compute: str, is_c: bool) -> list[Stage]:
    """The roots' leaves are the variables `inputs`. Rows are computed in float64, as our own kernels do."""
    if not uses_rows(walk(roots)):
        return [Stage(_scalar(roots, inputs, compute, is_c), ())]
    roots = replaced(roots, {node("row_sum", ONE): COUNT, node("column"): COLUMN})
    known, stages = [*inputs, COUNT.value, COLUMN.value], []

    def stage(values: Sequence[Node], totals: Sequence[tuple[str, str]]) -> Stage:
        read = set(walk(values))
        return Stage(_scalar(values, [name for name in known if var(name) in read], "float64", is_c), totals)

    while ready := [x for x in walk(roots) if x.op in ROW_REDUCTIONS and not uses_rows(walk(x.args))]:
        first = len(known) - len(inputs) - 1
        totals = [(f"total{first + number}", x.op.removeprefix("row_")) for number, x in enumerate(ready)]
        stages.append(stage([x.args[0] for x in ready], totals))
        known += [name for name, _ in totals]
        roots = replaced(roots, {x: var(name) for x, (name, _) in zip(ready, totals)})
    return [*stages, stage(roots, ())]


def _scalar(roots: Sequence[Node], inputs: Sequence[str], compute: str, is_c: bool) -> Scalar:
    steps = mathlib.expand(roots, compute, True, branches=True, calls=True)
    steps = with_stand_ins(with_infinite_limits(steps), True, calls=True)
    steps = rewrite(steps, lambda found: _far_wave(found, is_c) if found.op == "libm" else None)
    usual, doubts = split_rare(steps)
    doubt = _typed([reduce(Node.__or__, doubts)], compute, is_c)[0] if doubts else None
    return Scalar(inputs, compute, _typed(usual, compute, is_c), doubt, _typed(steps, compute, is_c))


def _far_wave(found: Node, is_c: bool) -> Node:
    needed, near, x = found.args
    if is_c:
        return rarely(needed, node("library", x, value=found.value), near)
    (wave,) = mathlib.expand([node(found.value, mathlib.OPERANDS[0])], "float64", True, calls=True)
    (far,) = substitute([wave.args[1]], {mathlib.OPERANDS[0]: node("turn", node("widened", x))})
    return rarely(needed, node("like", far, x), near)


def kind_of(found: Node) -> str:
    return found.value.kind


def number_of(found: Node) -> Any:
    """As a NumPy scalar of its type."""
    return np.array(found.value.detail, _BITS.get(kind_of(found), kind_of(found))).view(kind_of(found))[()]


def _number(value: float, kind: str) -> Node:
    with np.errstate(over="ignore"):
        return node("number", value=Typed(kind, np.array(value, kind).view(_BITS[kind]).item()))


def _cast(x: Node, kind: str) -> Node:
    if x.op == "number" and {kind, kind_of(x)} == _BITS.keys():
        return _number(number_of(x), kind)
    return x if kind_of(x) == kind else node("cast", x, value=Typed(kind))


def as_bits(x: Node) -> Node:
    if x.op == "number":
        return node("number", value=Typed(_BITS[kind_of(x)], x.value.detail))
    return x.args[0] if x.op == "as_float" else node("as_bits", x, value=Typed(_BITS[kind_of(x)]))


def _unfusable(x: Node) -> Node:
    """A compiler may fuse a product with a sum, which breaks exact steps. It cannot if the product is an fma."""
    if x.op == "neg":
        return node("neg", _unfusable(x.args[0]), value=x.value)
    return node("fma", *x.args, _number(0, kind_of(x)), value=x.value) if x.op == "mul" else x


def _typed(roots: Sequence[Node], compute: str, is_c: bool = False) -> list[Node]:
    def rule(old: Node, new: Node) -> Node:
        op, args = old.op, new.args
        kind = kind_of(args[-1]) if args else compute
        if op in ("const", "bits", "wide"):
            kind = "float64" if op == "wide" else compute
            pattern = None if op == "const" else old.value % 2 ** (8 * np.dtype(kind).itemsize)
            return _number(old.value, kind) if pattern is None else node("number", value=Typed(kind, pattern))
        if op in ("widened", "narrowed", "like"):
            return _cast(args[0], {"widened": "float64", "narrowed": compute, "like": kind}[op])
        if op == "stored":
            return _cast(_cast(args[0], old.value or kind), kind)
        if op in _ON_BITS:
            result = node(op, *map(as_bits, args), value=Typed(_BITS[kind], old.value))
            return node("as_float", result, value=Typed(kind))
        # Triton's interpreter cannot join a test of constants to a block of tests.
        if op in COMPARISONS and all(x.op == "number" for x in args):
            return node("truth", value=Typed("bool", bool(getattr(operator, op)(*map(number_of, args)))))
        if op == "signbit":
            sign = as_bits(_number(-0.0, kind))
            return node("le", sign, as_bits(args[0]), value=Typed("bool"))
        # C's are not vectorised, since they set errno or a flag. Triton's floor takes a subnormal number for 0.
        if op == "floor" or (op == "sqrt" and is_c):
            body = getattr(rounding, op)(mathlib.OPERANDS[0], mathlib.format_of(kind, True))
            return node("call", *args, value=Typed(kind, Routine(op, *_typed([body], kind))))
        if op == "call":
            return node(op, *args, value=Typed(kind, Routine(old.value[0], *_typed(old.value[1:], kind))))
        args = tuple(map(_unfusable, args)) if op in ("add", "sub") else args
        return node(
            "select" if op == "rarely" else op, *args, value=Typed("bool" if op in CONDITIONS else kind, old.value)
        )

    return list(map(rebuilt(roots, rule).__getitem__, roots))


def variables_read(roots: Sequence[Node]) -> set[str]:
    return {found.value.detail for found in walk(roots) if found.op == "var"}


class Library:
    """The math functions that a file calls. One that is specialised in several ways gets numbers."""

    def __init__(self) -> None:
        self._names: dict[Routine, str] = {}

    def name_of(self, routine: Routine) -> str:
        if routine not in self._names:
            kind = kind_of(routine.body)
            twins = sum(each.name == routine.name and kind_of(each.body) == kind for each in self._names)
            self._names[routine] = f"{routine.name}{f'_{twins + 1}' if twins else ''}_{SUFFIXES[kind]}"
        return self._names[routine]

    def functions(self) -> Iterator[tuple[str, list[str], Node]]:
        """The name, the operands and the body of each."""
        for routine, name in self._names.items():
            yield name, [x.value for x in mathlib.OPERANDS[: 1 + (routine.name == "pow")]], routine.body


def statements(roots: Sequence[Node], spell: Spell) -> tuple[list[tuple[str, str]], list[str]]:
    """Each assignment with its type, and the text of each root."""
    kinds: dict[str, str] = {}

    def noting(found: Node, operands: Sequence[Text]) -> Text:
        text = (found.value.detail, ATOM) if found.op == "var" else spell(found, operands)
        kinds[text[0]] = kind_of(found)
        return text

    lines, results = printed(roots, noting, 0, _LONGEST_EXPRESSION)
    return [(kinds[line.partition(" = ")[2]], line) for line in lines], results


# How tightly an operator binds in both languages, and the least that each operand must do without brackets.
RANKS: Mapping[str, tuple[int, tuple[int, ...]]] = {
    **dict.fromkeys(COMPARISONS, (1, (3, 3))),
    **dict.fromkeys(("and", "or", "bit_and", "bit_or", "bit_xor", "shl", "shr"), (1, (6, 6))),
    **dict.fromkeys(("add", "sub", "bit_add", "bit_sub"), (3, (3, 4))),
    **{"mul": (4, (4, 5)), "div": (4, (4, 5)), "neg": (5, (6,)), "not": (5, (6,))},
}
INFIX = {
    **{"add": "{0} + {1}", "sub": "{0} - {1}", "mul": "{0} * {1}", "div": "{0} / {1}", "neg": "-{0}"},
    **{"lt": "{0} < {1}", "le": "{0} <= {1}", "eq": "{0} == {1}", "ne": "{0} != {1}"},
    **{"and": "{0} & {1}", "or": "{0} | {1}", "shl": "{0} << {detail}", "shr": "{0} >> {detail}"},
    **{"bit_and": "{0} & {1}", "bit_or": "{0} | {1}", "bit_xor": "{0} ^ {1}"},
    **{"bit_add": "{0} + {1}", "bit_sub": "{0} - {1}"},
}
