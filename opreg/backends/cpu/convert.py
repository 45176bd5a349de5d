"""Vector conversions between storage types and the types that kernels calculate in."""

from __future__ import annotations

from opreg.backends.cpu.ir import Function, Value, element_of, filled, lanes_of, vector
from opreg.backends.cpu.target import Target

STORAGE = {
    "float16": "i16",
    "bfloat16": "i16",
    "float32": "float",
    "float64": "double",
    "int8": "i8",
    "uint8": "i8",
    "bool": "i8",
    "int16": "i16",
    "uint16": "i16",
    "int32": "i32",
    "int64": "i64",
}


def widen(f: Function, target: Target, value: Value, dtype: str, element: str) -> Value:
    """Stored bits to `element`: float, double or i64."""
    if dtype == "float16":
        native = target.has_half
        value = f.cast("fpext", f.cast("bitcast", value, "half"), "float") if native else _from_half(f, value)
    elif dtype == "bfloat16":
        value = f.cast("bitcast", f.op("shl", f.cast("zext", value, "i32"), 16), "float")
    elif "float" not in dtype:
        signed = dtype.startswith("int")
        if element == "i64":
            return f.cast("sext" if signed else "zext", value, element)
        return f.cast("sitofp" if signed else "uitofp", value, element)
    return _truncate(f, value, "int64") if element == "i64" else resized(f, value, element)


def narrow(f: Function, target: Target, value: Value, dtype: str) -> Value:
    """A float, double or i64 vector to stored bits, rounded once."""
    is_integer = element_of(value) == "i64"
    if dtype == "bool":
        return f.cast("zext", f.compare("icmp ne" if is_integer else "fcmp une", value, _zero(value)), "i8")
    if "float" not in dtype:
        return f.cast("trunc", value, STORAGE[dtype]) if is_integer else _truncate(f, value, dtype)
    if is_integer:
        value = f.cast("sitofp", value, "float" if dtype == "float32" else "double")
    if dtype in ("float32", "float64"):
        return resized(f, value, STORAGE[dtype])
    if element_of(value) == "double":
        value = _round_to_odd(f, value)
    if dtype == "bfloat16":
        return _to_bfloat(f, value)
    return f.cast("bitcast", f.cast("fptrunc", value, "half"), "i16") if target.has_half else _to_half(f, value)


def resized(f: Function, value: Value, element: str) -> Value:
    """A float in another width. What has this type already stays."""
    return f.cast("fpext" if element == "double" else "fptrunc", value, element)


def _zero(like: Value) -> Value:
    return Value(like.type, "zeroinitializer")


def _truncate(f: Function, value: Value, dtype: str) -> Value:
    """Beyond the type's range to its nearer end, and NaN to 0."""
    kind, name = vector(STORAGE[dtype], lanes_of(value)), "fptosi.sat" if dtype.startswith("int") else "fptoui.sat"
    return f.intrinsic(name, kind, value, overloads=[kind, value.type])


def _round_to_odd(f: Function, wide: Value) -> Value:
    """To float32 in such a way that rounding again to 16 bits equals rounding once."""
    near = f.cast("fptrunc", wide, "float")
    back = f.cast("fpext", near, "double")
    overshot = f.compare("fcmp ogt", f.intrinsic("fabs", back.type, back), f.intrinsic("fabs", wide.type, wide))
    bits = f.op("sub", f.cast("bitcast", near, "i32"), f.cast("zext", overshot, "i32"))
    inexact = f.cast("zext", f.compare("fcmp one", back, wide), "i32")
    return f.cast("bitcast", f.op("or", bits, inexact), "float")


def _rounded_off(f: Function, bits: Value, count: int) -> Value:
    """Drop the lowest bits, rounding to nearest and ties to even."""
    odd = f.op("and", f.op("lshr", bits, count), 1)
    return f.op("lshr", f.op("add", f.op("add", bits, (1 << (count - 1)) - 1), odd), count)


def _to_bfloat(f: Function, value: Value) -> Value:
    bits = f.cast("bitcast", value, "i32")
    quiet = f.op("or", f.op("lshr", bits, 16), 0x40)
    return f.cast("trunc", f.select(f.compare("fcmp uno", value, value), quiet, _rounded_off(f, bits, 16)), "i16")


def _from_half(f: Function, half: Value) -> Value:
    bits = f.cast("zext", half, "i32")
    shifted = f.op("shl", f.op("and", bits, 0x7FFF), 13)
    unscaled = f.cast("bitcast", shifted, "float")
    finite = f.cast("bitcast", f.op("fmul", unscaled, filled(unscaled, f"{2**112}.0")), "i32")
    magnitude = f.select(f.compare("icmp sge", shifted, 0x7C00 << 13), f.op("or", shifted, 0x7F800000), finite)
    return f.cast("bitcast", f.op("or", magnitude, f.op("shl", f.op("and", bits, 0x8000), 16)), "float")


def _to_half(f: Function, value: Value) -> Value:
    bits = f.cast("bitcast", value, "i32")
    magnitude = f.op("and", bits, 0x7FFFFFFF)
    # Adding 0.5 lines a subnormal's bits up at the bottom, and the adder rounds them.
    lined_up = f.op("fadd", f.cast("bitcast", magnitude, "float"), filled(value, "0.5"))
    subnormal = f.op("sub", f.cast("bitcast", lined_up, "i32"), 0x3F000000)
    normal = _rounded_off(f, f.op("sub", magnitude, (127 - 15) << 23), 13)
    special = f.select(f.compare("icmp sgt", magnitude, 0x7F800000), filled(bits, 0x7E00), filled(bits, 0x7C00))
    finite = f.select(f.compare("icmp slt", magnitude, (127 - 14) << 23), subnormal, normal)
    half = f.select(f.compare("icmp sge", magnitude, (127 + 16) << 23), special, finite)
    return f.cast("trunc", f.op("or", half, f.op("and", f.op("lshr", bits, 16), 0x8000)), "i16")
