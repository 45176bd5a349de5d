"""Python values to `Argument` messages and back."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from opreg.errors import OpregError
from opreg.proto.caffe2_pb2 import Argument, NetDef, OperatorDef, TensorProto
from opreg.proto.strings import checked_name, damaged_field

_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


def make_op(op_type: str, inputs: Iterable[str], outputs: Iterable[str], /, **args: Any) -> OperatorDef:
    """An operator definition with these names as they stand: no scope applies."""
    op = OperatorDef(type=op_type, name="", input=map(checked_name, inputs), output=map(checked_name, outputs))
    for name, value in args.items():
        add_argument(op, name, value)
    return op


def operator_of(operator: OperatorDef | bytes) -> OperatorDef:
    if isinstance(operator, OperatorDef):
        return operator
    if not isinstance(operator, bytes):
        raise OpregError(f"expected an OperatorDef, as core.CreateOperator gives, found {type(operator).__name__}")
    try:
        parsed = OperatorDef.FromString(operator)
    except (DecodeError, UnicodeDecodeError):
        parsed = OperatorDef()
    if not parsed.type or damaged_field(parsed):
        raise OpregError("the bytes given are not an OperatorDef, or are damaged")
    return parsed


def add_argument(op: OperatorDef, name: str, value: Any) -> None:
    """Append an argument; `None` adds nothing."""
    if value is None:
        return
    try:
        op.arg.add(name=name, **_field(value))
    except (TypeError, ValueError, OverflowError) as error:
        raise OpregError(f"{op.type}: argument {name!r} cannot be stored in a definition: {error}") from None


def _field(value: Any) -> dict[str, Any]:
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.name == "bfloat16":
            value = value.astype(np.float32)
        value = value.item() if value.ndim == 0 else value.ravel().tolist()
    if isinstance(value, float):
        _check_range(value)
        return {"f": value}
    if isinstance(value, Integral):
        return {"i": int(value)}
    if isinstance(value, str | bytes):
        return {"s": _encode(value)}
    if isinstance(value, NetDef | TensorProto):
        return {"n" if isinstance(value, NetDef) else "t": value}
    if isinstance(value, Iterable) and not isinstance(value, dict | set):
        return _list_field(list(value))
    raise TypeError(f"expected a number, a string or a list of them, found {type(value).__name__}")


def _check_range(value: float) -> None:
    if _FLOAT32_OVERFLOW <= abs(value) < float("inf"):
        raise ValueError(f"{value} is beyond the range of float32")


def _list_field(items: list[Any]) -> dict[str, Any]:
    kinds = set(map(type, items))
    if all(issubclass(kind, Integral | np.bool_) for kind in kinds):
        return {"ints": [int(item) for item in items]}
    if all(issubclass(kind, Real) for kind in kinds):
        floats = items if kinds == {float} else [float(item) for item in items]
        if not sum(map(abs, floats)) < _FLOAT32_OVERFLOW:  # One quick pass settles it for nearly all weights.
            for value in floats:
                _check_range(value)
        return {"floats": floats}
    if all(issubclass(kind, str | bytes) for kind in kinds):
        return {"strings": [_encode(item) for item in items]}
    raise TypeError(f"a list must hold only numbers or only strings, found {sorted(kind.__name__ for kind in kinds)}")


def _encode(text: str | bytes) -> bytes:
    return text.encode("utf-8", "surrogateescape") if isinstance(text, str) else text


def _decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


@lru_cache(maxsize=1024)
def _shortest_decimal(value: float) -> float:
    return float(str(np.float32(value)))


def argument_value(argument: Argument) -> Any:
    """A float, int, str, message, tuple of ints or strs, or float32 array. An argument with no value is `()`."""
    fields = [(field.name, value) for field, value in argument.ListFields() if field.name != "name"]
    if not fields:
        return ()
    if len(fields) > 1:
        raise OpregError(f"argument {argument.name!r} has several values: {', '.join(name for name, _ in fields)}")
    kind, value = fields[0]
    if kind == "f":
        # So that alpha=0.2 means 0.2 on float64 data. Zeros skip the cache, where they would share an entry.
        return _shortest_decimal(value) if value else value
    if kind == "s":
        return _decode(value)
    if kind == "floats":
        return np.fromiter(value, np.float32, len(value))
    if kind == "strings":
        return tuple(map(_decode, value))
    return value if kind in ("i", "n", "t") else tuple(value)


def arguments_of(op: OperatorDef) -> dict[str, Any]:
    """The arguments written in a definition. One given twice must have the same value, as in Caffe2."""
    seen: dict[str, Argument] = {}
    for argument in op.arg:
        if seen.setdefault(argument.name, argument) != argument:
            raise OpregError(f"argument {argument.name!r} is given twice, with different values")
    return {name: argument_value(argument) for name, argument in seen.items()}
