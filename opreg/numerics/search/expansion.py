"""What series and tails share: following a formula into some kind of expansion, and deciding its conditions."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Generic, TypeVar

from opreg.formula.evaluate import evaluate
from opreg.formula.functions import elementary
from opreg.formula.nodes import CONDITIONS, EULER, PI, Node, const, node, walk
from opreg.formula.simplify import rational, simplify
from opreg.numerics.search.algebra import NOTHING, Algebra, Atom, Term, TooHardError
from opreg.numerics.search.rendering import Plain

Value = TypeVar("Value")


class Expansion(ABC, Generic[Value]):
    """`sample` has a typical value for each leaf but `x`. A result holds where all of `premises` do.

    With `names_constants`, one such as exp(10) stays a symbol. It is then exact, but cancels only against itself.
    """

    def __init__(self, x: Node, sample: Mapping[Node, float], names_constants: bool) -> None:
        self.x, self.sample, self.algebra, self._names_constants = x, sample, Algebra(), names_constants
        self.premises: list[Node] = []
        self._done: dict[Node, Value] = {}
        self._constants: dict[Node, Term] = {}
        self._varying = {x}

    def expand(self, root: Node) -> Value:
        (root,) = elementary([root])
        for found in walk([root]):
            if not self._varying.isdisjoint(found.args):
                self._varying.add(found)
        return self._value(root)

    def _value(self, found: Node) -> Value:
        if found not in self._done:
            self._done[found] = self._new_value(found)
        return self._done[found]

    def _new_value(self, found: Node) -> Value:
        if found is self.x:
            return self.variable()
        if found not in self._varying:
            return self.lifted(self._constant(found))
        if found.op == "select":  # The other branch may have no expansion.
            return self._value(found.args[1 if self._holds(found.args[0]) else 2])
        a, *others = map(self._value, found.args)
        match found.op:
            case "neg":
                return self.multiply(a, self.lifted(Term(-1.0)))
            case "add":
                return self.add(a, others[0])
            case "sub":
                return self.add(a, self._value_of_negation(found.args[1]))
            case "mul":
                return self.multiply(a, others[0])
            case "div":
                return self.multiply(a, self.power(others[0], -1))
            case "pow" if found.args[1].op == "const":
                return self.power(a, found.args[1].value)
            case "pow":
                return self.function("exp", self.multiply(others[0], self.function("log", a)))
            case "exp" | "log" | "erfc" | "sin" | "cos" | "atan":
                return self.function(found.op, a)
        raise TooHardError

    def _value_of_negation(self, found: Node) -> Value:
        return self.multiply(self._value(found), self.lifted(Term(-1.0)))

    def _holds(self, condition: Node) -> bool:
        op, args = condition.op, condition.args
        if op in ("and", "or", "not"):
            return not self._holds(args[0]) if op == "not" else (all if op == "and" else any)(map(self._holds, args))
        if condition in self._varying:
            other = self._value_of_negation(args[1]) if op != "signbit" else self.lifted(NOTHING)
            sign, is_certain = self.sign(self.add(self._value(args[0]), other))
            verdict = {"le": sign <= 0, "eq": sign == 0, "ne": sign != 0}.get(op, sign < 0)
        else:
            verdict, is_certain = bool(evaluate([condition], self.sample)[0]), False
        if not is_certain and verdict and op in ("lt", "le"):  # In this way it holds too where a side overflows to NaN.
            self.premises.append(~node("le" if op == "lt" else "lt", *args[::-1]))
        elif not is_certain:
            self.premises.append(condition if verdict else ~condition)
        return verdict

    def _constant(self, found: Node) -> Term:
        if found not in self._constants:
            self._constants[found] = self._new_constant(found)
        return self._constants[found]

    def _new_constant(self, found: Node) -> Term:
        if found.op == "const":
            if not math.isfinite(found.value):
                raise TooHardError
            return self._opaque(found) if abs(found.value) in (PI.value, EULER.value) else Term(float(found.value))
        if found.op in CONDITIONS or found.op not in ("neg", "add", "sub", "mul", "div", "pow"):
            return self._opaque(found)
        a, *others = map(self._constant, found.args)
        if found.op in ("add", "sub"):
            return self.algebra.add([a, others[0].times(1 if found.op == "add" else -1)])
        if found.op == "pow":
            return a.to(others[0].factor) if not others[0].powers else self._opaque(found)
        return a.times(-1) if found.op == "neg" else a.times(others[0]) if found.op == "mul" else a.over(others[0])

    def _opaque(self, found: Node) -> Term:
        value = float(evaluate([found], self.sample)[0])
        if not math.isfinite(value):
            raise TooHardError
        is_named = self._names_constants and rational(simplify([found])[0]) is None
        if not value or not (is_named or any(each in self.sample for each in walk([found]))):
            return Term(value)
        positive = found if value > 0 else -found
        atom = self.algebra.atom(found, lambda: Atom("constant", value=abs(value), build=lambda render: positive))
        return atom.times(math.copysign(1, value))

    def of_constant(self, op: str, argument: Term) -> Term:
        return self._opaque(node(op, Plain(self.algebra, const(math.nan))(argument)))

    @abstractmethod
    def variable(self) -> Value: ...

    @abstractmethod
    def lifted(self, constant: Term) -> Value: ...

    @abstractmethod
    def add(self, a: Value, b: Value) -> Value: ...

    @abstractmethod
    def multiply(self, a: Value, b: Value) -> Value: ...

    @abstractmethod
    def power(self, a: Value, exponent: float) -> Value: ...

    @abstractmethod
    def function(self, op: str, a: Value) -> Value: ...

    @abstractmethod
    def sign(self, a: Value) -> tuple[float, bool]:
        """Near the point of expansion; and whether it is the same on all of that side."""
