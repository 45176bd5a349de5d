"""The `random` node as vector instructions."""

from __future__ import annotations

from collections.abc import Sequence

from opreg.backends.cpu.ir import Function, Value, element_of, filled, lanes_of, vector
from opreg.formula.random import HIGH_WORD_FACTOR, LAST_SHIFT, ROUNDS


def uniform(f: Function, position: Value, keys: Sequence[Value]) -> Value:
    """`position` is the first lane's."""
    lanes = lanes_of(keys[0])
    first, second = (f.cast("fptosi", key, "i32") for key in keys)
    steps = Value(vector("i64", lanes), f"<{', '.join(f'i64 {lane}' for lane in range(lanes))}>")
    positions = f.op("add", f.splat(position, lanes), steps)
    low, high = (f.cast("trunc", each, "i32") for each in (positions, f.op("lshr", positions, 32)))
    inner = f.op("add", _scrambled(f, f.op("add", low, first)), f.op("mul", high, HIGH_WORD_FACTOR - 2**32))
    drawn = f.cast("sitofp", f.op("lshr", _scrambled(f, f.op("xor", inner, second)), 8), element_of(keys[0]))
    return f.op("fmul", drawn, filled(drawn, f"{2.0**-24:.24f}"))


def _scrambled(f: Function, x: Value) -> Value:
    for shift, factor in ROUNDS:
        x = f.op("mul", f.op("xor", x, f.op("lshr", x, shift)), factor - 2**32)
    return f.op("xor", x, f.op("lshr", x, LAST_SHIFT))
