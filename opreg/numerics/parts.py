"""Cutting a formula into functions of one variable, each of which gets its own form."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import zip_longest

import numpy as np

from opreg.formula.functions import spelt_out
from opreg.formula.derivative import masked_product
from opreg.formula.evaluate import evaluate
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import CONDITIONS, FALSE, ONE, ROW_REDUCTIONS, ZERO, Node, const, node, rarely, replaced, rewrite, select, substitute, var, walk
from opreg.formula.simplify import simplify
from opreg.numerics.arguments import has_one_stretch, regimes_for, sorted_argument, with_zeros
from opreg.numerics.polish import contracted
from opreg.numerics.spelling import passed_through, respelt

_MAX_NODES = 1500  # A larger part, such as a derivative of high order, stays as it is.
_OPAQUE = ("as_written", "stored", "column", *ROW_REDUCTIONS)
_NEAR_ZERO = np.array([0, 0.01])
_X, _SHIFTED = var("the variable"), var("the shifted variable")


@dataclass(frozen=True)
class Setting:
    """What is known of a formula's leaves. Those that are named nowhere here are full-size tensors."""

    compute: str = "float32"
    arguments: Mapping[Node, float] = field(default_factory=dict)
    defaults: Mapping[Node, float] = field(default_factory=dict)
    learned: Collection[Node] = ()  # tensors that act as arguments
    order: int = 0
    slopes_by: Sequence[Node | None] = ()  # for each value that is a formula's own derivative, by which input
    contracts: bool = False  # The target has a cheap fma.


def float_form(values: Sequence[Node], setting: Setting) -> tuple[list[Node], list[Node]]:
    """The forms, which still name the arguments, and conditions under which other arguments may use them too."""
    if {"stop_gradient", "as_written"}.intersection(found.op for found in walk(values)) == {"stop_gradient"}:
        values = rewrite(values, passed_through)
    tensors = [found for found in walk(values) if found.op == "var" and found not in setting.arguments]
    cutter = _Cutter(
        replace(setting, learned={*setting.learned, *_stretching(values, {*tensors} - {*setting.learned})})
    )
    with np.errstate(all="ignore"):
        forms = [cutter.whole(*each) for each in zip_longest(respelt(values, tensors), setting.slopes_by)]
    kept = frozenset(spelt_out(walk(found for found in walk(forms) if found.op == "as_written")))
    forms = spelt_out(forms)
    return contracted(forms, kept | cutter.linear) if setting.contracts else forms, list(
        dict.fromkeys(cutter.assumptions)
    )


def _stretching(values: Sequence[Node], tensors: set[Node]) -> list[Node]:
    """A tensor that stretches a function of another, as A does in f(A * X) / A, acts as a learned argument."""
    nodes = walk(values) if len(tensors) > 1 else []
    calls = [read for found in nodes if found.op in FUNCTIONS and len(read := tensors.intersection(walk([found]))) > 1]
    divisors = [found.args[1] for found in nodes if found.op == "div" and found.args[1] in tensors]
    return [divisor for divisor in divisors if any(divisor in read for read in calls)][:1]


class _Cutter:
    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.assumptions: list[Node] = []
        self.linear: set[Node] = set()
        self._sources: dict[Node, tuple[Node, ...]] = {}  # the full-size tensors, or opaque parts, that a node reads
        self._forms: dict[Node, Node] = {}
        self._by: Node | None = None

    def whole(self, root: Node, by: Node | None) -> Node:
        if by is not self._by:
            self._by, self._forms = by, {}
        return self.form(root)

    def sources(self, root: Node) -> tuple[Node, ...]:
        for found in walk([root], self._sources.__contains__):
            if found not in self._sources:
                read = tuple(dict.fromkeys(source for arg in found.args for source in self._sources[arg]))
                is_tensor = (
                    found.op == "var" and found not in self.setting.arguments and found not in self.setting.learned
                )
                is_opaque = found.op in _OPAQUE and (read or found.op != "stored")
                self._sources[found] = (found,) if is_tensor or is_opaque else read
        return self._sources[root]

    def form(self, root: Node) -> Node:
        parts: dict[Node, tuple[Node, tuple[Node, ...]]] = {}

        def is_part(found: Node) -> bool:
            if found in self._forms or found.op == "as_written" or not self.sources(found):
                self._forms.setdefault(found, found)
                return True
            if found.args and found.op not in CONDITIONS and found.op not in _OPAQUE and (cut := self._cut(found)):
                parts[found] = cut
            return found in parts

        for found in walk([root], is_part):
            if found in parts:
                self._forms[found] = self._part(found, *parts[found])
            elif found not in self._forms:
                self._forms[found] = node(found.op, *(self._forms[arg] for arg in found.args), value=found.value)
        return self._forms[root]

    def _cut(self, root: Node) -> tuple[Node, tuple[Node, ...]] | None:
        """A variable and some factors, if the root is those factors times a function of that variable."""
        sources = self.sources(root)
        if len(sources) == 1:
            return sources[0], ()
        if len(sources) > 8 or len(inside := walk([root], lambda found: found in sources)) > _MAX_NODES:
            return None
        # A variable may be made of several tensors, as A - B is.
        joints = [found for found in inside[:-1] if len(self.sources(found)) > 1 and found.op not in CONDITIONS]
        for variable in (*sources, *joints[:4]):
            factors = self._factors(root, variable)
            if factors is not None and set(factors).isdisjoint(self.sources(variable)):
                return variable, factors
        return None

    def _factors(self, root: Node, variable: Node) -> tuple[Node, ...] | None:
        """The tensors other than `variable` of which the root is a multiple; None unless they are nothing but that."""
        sources, found = self.sources(root), dict[Node, tuple[Node, ...]]()
        for each in walk([root], lambda each: each is variable or each in sources):
            if each is variable or each in sources:
                found[each] = () if each is variable else (each,)
                continue
            own = [found[arg] for arg in each.args]
            terms = [found[arg] for arg in each.args[each.op == "select" :] if arg is not ZERO]
            is_sum = each.op in ("add", "sub", "neg") or (each.op == "select" and not own[0])
            if each.op == "mul" or (each.op == "div" and not own[1]):
                found[each] = tuple(sorted(own[0] + own[1], key=sources.index))
            elif is_sum and len(set(terms)) == 1:
                found[each] = terms[0]
            elif any(own):
                return None
            else:
                found[each] = ()
        return found[root]

    def _part(self, root: Node, variable: Node, factors: tuple[Node, ...]) -> Node:
        (function,) = simplify(replaced([root], {variable: _X} | dict.fromkeys(factors, ONE)))
        inner = {leaf: self._inner(leaf) for leaf in (variable, *factors)}
        nodes = walk([function])
        is_kinked = variable is self._by and any(found.op in CONDITIONS and _X in found.args for found in nodes)
        if len(nodes) > _MAX_NODES or (_is_linear(function) and not is_kinked):
            (form,) = replaced([self._with_strong_zeros(root, variable)], inner)
            self.linear.update(walk([form], set(inner.values()).__contains__))
            return form
        function, shifted = _centred(function)
        inner[variable] = substitute([shifted], {_X: inner[variable]})[0]
        quick, doubt, careful = self._regimes(function, variable is self._by)
        if _X not in walk([quick, careful]):  # A constant still gives NaN for NaN.
            quick = careful = select(node("ne", _X, _X), _X, quick)
        quick, doubt, careful = substitute([quick, doubt, careful], {_X: inner[variable]})
        if careful.op == "select" and careful.args[0] is doubt:
            careful = careful.args[1]
        factor = reduce(Node.__mul__, [inner[each] for each in factors]) if factors else ONE
        if factors and _has_flat_part(quick):
            quick, careful = masked_product(factor, quick), masked_product(factor, careful)
            return quick if doubt is FALSE else rarely(doubt, careful, quick)
        return masked_product(factor, quick if doubt is FALSE else rarely(doubt, careful, quick))

    def _inner(self, leaf: Node) -> Node:
        if leaf.op == "as_written" or not leaf.args:
            return leaf
        return node(leaf.op, *map(self.form, leaf.args), value=leaf.value) if leaf.op in _OPAQUE else self.form(leaf)

    def _regimes(self, function: Node, is_slope: bool) -> tuple[Node, Node, Node]:
        setting, octaves, compiled = self.setting, {}, {}
        # A shift moves the places where forms change, so no other value can stand for it.
        is_shifted = not has_one_stretch(function, _X, setting.arguments, {*FUNCTIONS} - {"sqrt"})
        for leaf in walk([function]):
            if leaf in setting.arguments:
                value = setting.arguments[leaf]
                octave, assumption = sorted_argument(
                    leaf, value, [value if is_shifted else setting.defaults.get(leaf, 1)]
                )
                self.assumptions.append(assumption)
                if octave is None:
                    compiled[leaf] = const(value)
                else:
                    octaves[leaf] = octave
        zeros = {leaf: value for leaf, value in compiled.items() if not value.value}
        (function,) = substitute([function], {leaf: value for leaf, value in compiled.items() if value.value})
        (function,) = respelt([with_zeros(function, _X, zeros)], [_X]) if compiled else [function]
        return regimes_for(function, _X, tuple(octaves.items()), setting.compute, setting.order, is_slope)

    def _with_strong_zeros(self, root: Node, variable: Node) -> Node:
        """An argument of 0 times an infinite input is 0. The zero keeps its sign, which a gradient may read."""
        largest = float(np.finfo(self.setting.compute).max)

        def strong(found: Node) -> Node | None:
            if found.op != "mul" or (sizes := [len(self.sources(arg)) > 0 for arg in found.args]).count(True) != 1:
                return None
            weight, tensor = found.args[::-1] if sizes[0] else found.args
            leaves = [each for each in walk([weight]) if each.op == "var"]
            is_learned = any(leaf in self.setting.learned for leaf in leaves)
            if not leaves or (is_learned and self.setting.order):
                return None
            bound = select(node("eq", weight, 0), largest, math.inf)
            held = weight * node("min", node("max", tensor, -bound), bound)
            return held if is_learned else select(node("eq", weight, 0), held, found)

        return rewrite([root], strong)[0] if variable.op == "var" else root


def _centred(function: Node) -> tuple[Node, Node]:
    """A function of nothing but x - c has its 0 / 0, and its series, at c. Gives it in terms of that, and that."""
    for found in walk([function])[:-1]:
        if found.op in ("add", "sub") and _X in found.args and _is_linear(found):
            (marked,) = replaced([function], {found: _SHIFTED})
            sample = {leaf: 1.3 for leaf in walk([function]) if leaf.op == "var"} | {_X: _NEAR_ZERO, _SHIFTED: 0.0}
            (at_zero, beside), at_centre = evaluate([function, marked], sample)
            # The shift would round away the digits of a root at 0, as in sqrt(1 + x) - 1.
            if _X not in walk([marked]) and (np.isnan(at_centre) or not abs(at_zero) < 1e-4 * abs(beside)):
                return substitute([marked], {_SHIFTED: _X})[0], found
    return function, _X


def _has_flat_part(form: Node) -> bool:
    return form is ZERO or (form.op == "select" and any(map(_has_flat_part, form.args[1:])))


def _is_linear(function: Node) -> bool:
    """Whether each of its pieces reads the variable once, scales it, and shifts it once: nothing can go wrong there."""
    shifts = {_X: 0}
    for found in walk([function]):
        moving = [shifts[arg] for arg in found.args[found.op == "select" :] if arg in shifts]
        if moving and found.op not in CONDITIONS:
            is_plain = found.op in ("add", "sub", "mul") and len(moving) == 1
            if not is_plain and found.op not in ("select", "neg", "abs", "min", "max", "stop_gradient"):
                return False
            shifts[found] = max(moving) + (found.op in ("add", "sub"))
    return shifts.get(function, 0) < 2
