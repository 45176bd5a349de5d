"""What each node means, in NumPy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opreg.base import dtypes
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import MEAN, Node, walk
from opreg.formula.random import uniform


class Computed(ABC):
    """The value of a node that does more than one operation. It gets leaves as they were given, not yet rounded."""

    @abstractmethod
    def evaluate(self, operands: Sequence[Any], shape: tuple[int, ...]) -> Any: ...

    def usually(self, operands: Sequence[Node]) -> Node | None:
        """The steps that it stands for, if any."""
        return None


def _divide(a: Any, b: Any) -> Any:
    if a.dtype.kind == "f":
        return a / b
    return (a - np.fmod(a, b)) // b  # Integers truncate, as in C.


# Evaluated in float64 and rounded once, so that the reference is at least as exact as the kernels.
_WIDE: dict[str, Callable[..., Any]] = {
    **{name: each.numpy for name, each in FUNCTIONS.items()},
    "hypot": np.hypot,
    "pow": np.power,
    "fma": lambda a, b, c: a * b + c,
    "row_sum": lambda x: np.sum(np.ascontiguousarray(x), axis=-1, keepdims=True),
}
_EXACT: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "neg": np.negative,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "select": np.where,
    "rarely": np.where,
    "stop_gradient": np.asarray,
    "as_written": np.asarray,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "signbit": np.signbit,
    "row_max": lambda x: np.max(x, axis=-1, keepdims=True),
    "row_min": lambda x: np.min(x, axis=-1, keepdims=True),
}


def apply(op: str, args: Sequence[Any]) -> Any:
    """One operation on float64 arrays."""
    return (_EXACT.get(op) or _WIDE[op])(*args)


def convert(values: Any, dtype: str) -> Any:
    """Round as a kernel's store does: a float becomes an integer by truncating and saturating, and NaN becomes 0."""
    if values.dtype.kind == "f" and dtype in dtypes.INTEGERS:
        wide, (low, high) = np.nan_to_num(values.astype(np.float64)), dtypes.integer_range(dtype)
        # float64 lacks int64's highest number, but has the one after it.
        whole = np.clip(wide, float(low), np.nextafter(float(high + 1), 0))
        values = np.where(wide >= float(high + 1), high, whole.astype(np.int64))
    return values.astype(dtypes.numpy_dtype(dtype))


def evaluate(
    roots: Sequence[Node], leaves: Mapping[Node, Any], compute: str = "float64", shape: tuple[int, ...] = (1,)
) -> list[Any]:
    """The values of `roots`, given those of their leaves, or of other parts. Row nodes and `random` need `shape`."""
    values: dict[Node, Any] = {}
    with np.errstate(all="ignore"):
        for current in walk(roots, leaves.__contains__):
            if current in leaves:
                values[current] = np.asarray(leaves[current]).astype(compute, copy=False)
                continue
            op, args = current.op, [values[arg] for arg in current.args]
            if op.startswith("row_"):
                args = [np.broadcast_to(args[0], shape)]
            if op in _EXACT:
                result = _EXACT[op](*args)
            elif op in _WIDE:
                result = _WIDE[op](*(arg.astype(np.float64) for arg in args))
                result = (result / max(shape[-1], 1) if current.value == MEAN else result).astype(compute)
            elif isinstance(current.value, Computed):
                given = [np.asarray(x.value if x.op == "const" else leaves.get(x, values[x])) for x in current.args]
                result = np.asarray(current.value.evaluate(given, shape)).astype(compute)
            elif op == "stored":
                result = convert(args[0], current.value or compute).astype(compute)
            elif op == "truth":
                result = current.value
            elif op == "random":
                result = uniform(shape, *args).astype(compute)
            elif op == "column":
                result = np.arange(shape[-1]).astype(compute)
            else:
                result = np.asarray(current.value if op == "const" else leaves[current]).astype(compute, copy=False)
            values[current] = np.asarray(result)
    return [values[root] for root in roots]
