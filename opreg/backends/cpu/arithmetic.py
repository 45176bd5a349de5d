"""Primitive nodes as vector instructions."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence

import numpy as np

from opreg.backends.cpu.convert import STORAGE, narrow, resized, widen
from opreg.backends.cpu.ir import Function, Value, element_of, filled, lanes_of, vector
from opreg.backends.cpu.target import Target
from opreg.base import dtypes
from opreg.formula.nodes import Node, walk

_FLOAT_TESTS = {"lt": "fcmp olt", "le": "fcmp ole", "eq": "fcmp oeq", "ne": "fcmp une"}
_INTEGER_TESTS = {"lt": "icmp slt", "le": "icmp sle", "eq": "icmp eq", "ne": "icmp ne"}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "fma": "fmuladd"}
_SHIFTS = {"shl": "shl", "shr": "lshr", "sar": "ashr"}


def literal(value: float, element: str) -> str:
    if element == "i64":
        return str(int(max(min(value, 2**63 - 1), -(2**63))))
    if element == "float":
        with np.errstate(over="ignore"):
            value = float(np.float32(value))
    return f"0x{struct.unpack('<Q', struct.pack('<d', value))[0]:016X}"


class Arithmetic:
    def __init__(self, f: Function, target: Target, compute: str, lanes: int = 0) -> None:
        self._f, self._target = f, target
        self.element = STORAGE[compute]
        self.lanes = lanes or target.vector_bytes // dtypes.ITEMSIZE[compute]

    def constant(self, text: str, element: str) -> Value:
        return Value(vector(element, self.lanes), f"splat ({element} {text})")

    def emit_all(self, roots: Sequence[Node], leaves: Mapping[Node, Value]) -> list[Value]:
        values = dict(leaves)
        for found in walk(roots):
            values[found] = values.get(found) or self.emit(found, [values[arg] for arg in found.args])
        return [values[root] for root in roots]

    def emit(self, current: Node, args: Sequence[Value]) -> Value:
        f, op = self._f, current.op
        if op == "const":
            return self.constant(literal(current.value, self.element), self.element)
        if op == "wide":
            return self.constant(f"0x{current.value:016X}", "double")
        if op in ("widened", "narrowed"):
            return resized(f, args[0], "double" if op == "widened" else self.element)
        if op == "truth":
            return self.constant(str(current.value).lower(), "i1")
        if op in ("select", "rarely"):
            return f.select(*args)
        if op in ("and", "or"):
            return f.op(op, args[0], args[1])
        if op == "not":
            return f.op("xor", args[0], filled(args[0], "true"))
        if op == "signbit":
            return f.compare("icmp slt", self._bits(args[0]), 0)
        if op == "stored":
            return widen(f, self._target, narrow(f, self._target, args[0], current.value), current.value, self.element)
        return self._on_integers(op, args) if self.element == "i64" else self._on_floats(current, args)

    def _bits(self, value: Value) -> Value:
        return self._f.cast("bitcast", value, _integer_like(element_of(value)))

    def _on_floats(self, current: Node, args: Sequence[Value]) -> Value:
        f, op = self._f, current.op
        if op in ("add", "sub", "mul", "div"):
            return f.op("f" + op, args[0], args[1])
        if op in _FLOAT_TESTS:
            return f.compare(_FLOAT_TESTS[op], args[0], args[1])
        if op in _INTRINSICS:
            return f.intrinsic(_INTRINSICS[op], args[0].type, *args)
        if op == "neg":
            return f.let(args[0].type, f"fneg {args[0]}")
        if op == "libm":
            return self._libm(current.value, args[0], args[1], args[2:])
        element = element_of(args[0]) if args else self.element
        if op == "bits":
            width = int(_integer_like(element)[1:])
            bits = self.constant(str((current.value + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)), f"i{width}")
        elif op in _SHIFTS:
            bits = f.op(_SHIFTS[op], self._bits(args[0]), current.value)
        else:
            bits = f.op(op.removeprefix("bit_"), self._bits(args[0]), self._bits(args[1]))
        return f.cast("bitcast", bits, element)

    def _on_integers(self, op: str, args: Sequence[Value]) -> Value:
        f, a = self._f, args[0]
        if op in _INTEGER_TESTS:
            return f.compare(_INTEGER_TESTS[op], a, args[1])
        if op == "neg":
            return f.op("sub", filled(a, 0), a)
        if op == "abs":
            return f.intrinsic("abs", a.type, a, Value("i1", "false"))
        if op != "div":
            return f.op(op, a, args[1])
        # The processor traps on a divisor of 0, which spare lanes hold, and on the lowest number over -1.
        traps = f.compare("icmp ule", f.op("add", args[1], 1), 1)
        return f.select(traps, f.op("mul", a, args[1]), f.op("sdiv", a, f.select(traps, filled(a, 1), args[1])))

    def _libm(self, name: str, needed: Value, fast: Value, args: Sequence[Value]) -> Value:
        f, element = self._f, element_of(fast)

        def lane_by_lane() -> list[Value]:
            function, exact = name + "f" if element == "float" else name, fast
            for lane in range(self.lanes):
                result = f.call(element, function, *(f.lane(arg, lane) for arg in args))
                exact = f.let(exact.type, f"insertelement {exact}, {result}, i32 {lane}")
            return [f.select(needed, exact, fast)]

        def unless_infinite() -> list[Value]:
            is_finite = f.compare("fcmp oeq", f.op("fsub", args[0], args[0]), filled(fast, "0.0"))
            return f.branch(f.any(f.op("and", needed, is_finite)), lane_by_lane, lambda: [fast])

        return f.branch(f.any(needed), unless_infinite, lambda: [fast])[0]


def _integer_like(element: str) -> str:
    return "i32" if element == "float" else "i64"


def identity(reduce: str, element: str, lanes: int) -> Value:
    start = {"sum": 0.0, "max": float("-inf"), "min": float("inf")}[reduce]
    return Value(vector(element, lanes), f"splat ({element} {literal(start, element)})")


def combine(f: Function, reduce: str, total: Value, value: Value) -> Value:
    """One step of a reduction. A NaN stays."""
    if element_of(total) == "i64":
        return f.op("add", total, value) if reduce == "sum" else f.intrinsic("s" + reduce, total.type, total, value)
    if reduce == "sum":
        return f.op("fadd", total, value)
    better = f.select(f.compare("fcmp ogt" if reduce == "max" else "fcmp olt", value, total), value, total)
    return f.select(f.compare("fcmp uno", value, value), value, better)


def rounding_of_sum(f: Function, a: Value, b: Value, total: Value) -> Value:
    """What `total`, their sum, has lost."""
    part = f.op("fsub", total, a)
    return f.op("fadd", f.op("fsub", a, f.op("fsub", total, part)), f.op("fsub", b, part))


def pairwise(f: Function, reduce: str, values: Sequence[Value]) -> Value:
    """Of 1, 2 or 4 vectors, in their own type. One test finds a NaN in either of two."""
    if len(values) == 1:
        return values[0]
    pairs = list(zip(values[::2], values[1::2]))
    if reduce == "sum" or element_of(values[0]) == "i64":
        return pairwise(f, reduce, [combine(f, reduce, *pair) for pair in pairs])
    best, integer = values[0], _integer_like(element_of(values[0]))
    for value in values[1:]:
        best = f.select(f.compare("fcmp ogt" if reduce == "max" else "fcmp olt", value, best), value, best)
    bits = f.cast("bitcast", best, integer)
    for pair in pairs:
        bits = f.op("or", bits, f.cast("sext", f.compare("fcmp uno", *pair), integer))
    return f.cast("bitcast", bits, element_of(best))


def across_lanes(f: Function, reduce: str, total: Value) -> Value:
    """Reduce to a vector of one lane."""
    while (half := lanes_of(total) // 2) > 0:
        total = combine(f, reduce, f.shuffle(total, range(half)), f.shuffle(total, range(half, 2 * half)))
    return total
