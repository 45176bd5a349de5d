"""Primitive nodes as CUDA C expressions, over the helpers in `prelude.cuh`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opreg.formula.nodes import Node

_SHARED = {
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "eq": "{0} == {1}",
    "ne": "{0} != {1}",
    "and": "{0} && {1}",
    "or": "{0} || {1}",
    "not": "!{0}",
    "select": "{0} ? {1} : {2}",
    "rarely": "{0} ? {1} : {2}",
    "signbit": "{signed}(bits({0})) < 0",
}
_ON_FLOATS = _SHARED | {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "abs": "fabs{f}({0})",
    "sqrt": "sqrt{f}({0})",
    "floor": "floor{f}({0})",
    "fma": "fma{f}({0}, {1}, {2})",
    "bit_and": "from_bits(bits({0}) & bits({1}))",
    "bit_or": "from_bits(bits({0}) | bits({1}))",
    "bit_xor": "from_bits(bits({0}) ^ bits({1}))",
    "bit_add": "from_bits(bits({0}) + bits({1}))",
    "bit_sub": "from_bits(bits({0}) - bits({1}))",
    "shl": "from_bits(bits({0}) << {value})",
    "shr": "from_bits(bits({0}) >> {value})",
    "sar": "from_bits(u{signed}({signed}(bits({0})) >> {value}))",
}
# Signed overflow is undefined in C, so integers wrap as unsigned ones.
_ON_INTEGERS = _SHARED | {
    "add": "bits({0}) + bits({1})",
    "sub": "bits({0}) - bits({1})",
    "mul": "bits({0}) * bits({1})",
    "fma": "bits({0}) * bits({1}) + bits({2})",
    "div": "divide({0}, {1})",
    "neg": "0 - bits({0})",
    "abs": "{0} < 0 ? 0 - bits({0}) : bits({0})",
    "floor": "{0}",
}
# The math library asks for these only where its own argument reduction runs out of bits.
_FAR_FROM_ZERO = {"sin": "far_sine({0}, 0)", "cos": "far_sine({0}, 1)"}


def c_type(dtype: str) -> str:
    return "boolean" if dtype == "bool" else dtype


def literal(value: float, dtype: str) -> str:
    """A constant that needs no brackets as an operand."""
    if dtype == "int64":
        whole = int(max(min(value, 2**63 - 1), -(2**63)))
        return f"int64({whole})" if whole > -(2**63) else "int64(1ull << 63)"
    with np.errstate(over="ignore"):
        rounded = np.array(value, dtype)
    if not math.isfinite(rounded) or 0 < abs(rounded) < np.finfo(dtype).tiny:
        return _from_bits(int(rounded.view(f"u{rounded.itemsize}")), dtype)
    # Nine digits pin a float32 down even if the compiler reads them as a double first.
    text = repr(float(rounded)) if dtype == "float64" else repr(float(f"{float(rounded):.9g}")) + "f"
    return f"({text})" if text.startswith("-") else text


def _from_bits(pattern: int, dtype: str) -> str:
    return f"from_bits({pattern % 2**32:#x}u)" if dtype == "float32" else f"from_bits({pattern % 2**64:#x}ull)"


def constant(current: Node, compute: str) -> str | None:
    """The text of a leaf that is known when compiling."""
    if current.op == "const":
        return literal(current.value, compute)
    if current.op in ("bits", "wide"):
        return _from_bits(current.value, compute if current.op == "bits" else "float64")
    return str(current.value).lower() if current.op == "truth" else None


def expression(current: Node, args: Sequence[str], compute: str) -> str:
    """`compute` is the type of the operands."""
    if current.op in ("widened", "narrowed"):
        return args[0]  # The variable that takes it converts it.
    suffix, signed = ("f", "int32") if compute == "float32" else ("", "int64")
    if current.op == "stored":
        return f"convert<{compute}>(convert<{c_type(current.value or compute)}>({args[0]}))"
    if current.op == "libm":
        call = _FAR_FROM_ZERO.get(current.value, "{name}({0})").format(", ".join(args[2:]), name=current.value + suffix)
        return f"{args[0]} ? {call} : {args[1]}"
    if current.op.startswith("quick_"):
        return f"{current.op}({', '.join(args)})"
    table = _ON_INTEGERS if compute == "int64" else _ON_FLOATS
    return table[current.op].format(*args, f=suffix, signed=signed, value=current.value)
