"""What an operator's exporter is given: its operands, and the graph to add nodes to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from onnx import helper

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.onnx.problems import fresh_name
from opreg.onnx.tensors import ELEMENT_TYPE, to_tensor
from opreg.registry import Signature
from opreg.schema.layouts import Shape, as_matrix


@dataclass(frozen=True)
class Value:
    """A tensor in the graph. Shapes are inferred for two trial values of each free size; what differs is free."""

    name: str
    dtype: str
    trials: tuple[Shape, ...]

    @property
    def shape(self) -> tuple[int | None, ...]:
        return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*self.trials))

    @property
    def ndim(self) -> int:
        return len(self.trials[0])

    def fixed(self, axes: slice = slice(None)) -> Shape:
        if None in self.shape[axes]:
            raise OpregError("it needs a size that was left free; give the inputs fixed shapes")
        return self.trials[0][axes]


@dataclass(frozen=True)
class Op:
    """The outputs have no names yet. One that nothing reads is `None`."""

    signature: Signature
    inputs: list[Value]
    outputs: list[Value | None]

    @property
    def type(self) -> str:
        return self.signature.schema.name

    @property
    def is_users(self) -> bool:
        return bool(self.signature.entry and self.signature.entry.is_users)

    @property
    def output(self) -> Value:
        return next(each for each in self.outputs if each)

    def __getitem__(self, argument: str) -> Any:
        return self.signature.args[argument]


class Writer:
    def __init__(self, opset: int, taken: set[str]) -> None:
        self.opset, self.taken = opset, taken
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []
        self.prefix = ""
        self.domains: set[str] = set()  # other than ONNX's own
        self._constants: dict[tuple[Any, ...], str] = {}

    def add(self, op_type: str, *inputs: Value | str, **attributes: Any) -> str:
        return self.add_many(op_type, 1, *inputs, **attributes)[0]

    def add_many(self, op_type: str, count: int, *inputs: Value | str, **attributes: Any) -> list[str]:
        outputs = [fresh_name(f"{self.prefix}/{op_type}", self.taken) for _ in range(count)]
        names = [each if isinstance(each, str) else each.name for each in inputs]
        self.nodes.append(helper.make_node(op_type, names, outputs, outputs[0], **attributes))
        return outputs

    def constant(self, values: Any, dtype: str = "int64") -> str:
        with np.errstate(over="ignore"):
            array = np.asarray(values, dtypes.numpy_dtype(dtype))
        key = (dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = fresh_name("constant", self.taken)
            self.initializers.append(to_tensor(array, self._constants[key]))
        return self._constants[key]

    def cast(self, x: Value, dtype: str) -> Value:
        return x if x.dtype == dtype else Value(self.add("Cast", x, to=ELEMENT_TYPE[dtype]), dtype, x.trials)

    def reduce(self, op_type: str, x: Value | str, axes: Sequence[int], keepdims: bool = True) -> str:
        if not axes:
            return x if isinstance(x, str) else x.name
        if op_type == "ReduceSum" or self.opset >= 18:
            return self.add(op_type, x, self.constant(axes), keepdims=int(keepdims))
        return self.add(op_type, x, axes=list(axes), keepdims=int(keepdims))

    def extreme(self, op_type: str, x: Value, axes: Sequence[int], keepdims: bool = True) -> str:
        """ReduceMax or ReduceMin, made NaN where an element is: ONNX leaves that case open."""
        result = self.reduce(op_type, x, axes, keepdims)
        if x.dtype not in dtypes.FLOATS:
            return result
        is_nan = self.add("Cast", self.add("Not", self.add("Equal", x, x)), to=ELEMENT_TYPE["float32"])
        has_nan = self.add("Less", self.constant(0, "float32"), self.reduce("ReduceMax", is_nan, axes, keepdims))
        return self.add("Where", has_nan, self.constant(np.nan, x.dtype), result)

    def transpose(self, x: Value, axes: Sequence[int]) -> Value:
        if list(axes) == sorted(axes):
            return x
        trials = tuple(tuple(shape[axis] for axis in axes) for shape in x.trials)
        return Value(self.add("Transpose", x, perm=list(axes)), x.dtype, trials)

    def reshape(
        self, x: Value, to: Sequence[Shape] | Callable[[Shape], Sequence[int]], like: Value | None = None
    ) -> Value:
        """`to` gives the new shape for each trial. Free sizes stay free; they are those of `like`, or else of `x`."""
        trials = tuple(tuple(to(shape)) for shape in x.trials) if callable(to) else tuple(to)
        if trials == x.trials:
            return x
        old, new, have = list(zip(*x.trials)), list(zip(*trials)), list(zip(*(like or x).trials))
        splits = [axis for axis in range(x.ndim) if tuple(as_matrix(shape, axis) for shape in x.trials) == trials]
        is_free = [len(set(sizes)) > 1 for sizes in new]
        dims = [
            sizes[0] if not free else 0 if old[axis : axis + 1] == [sizes] else -1
            for axis, (sizes, free) in enumerate(zip(new, is_free))
        ]
        is_empty = 0 in trials[0]
        if dims.count(-1) <= 1 and not (is_empty and any(is_free)):
            name = self.add("Reshape", x, self.constant(dims), **({"allowzero": 1} if is_empty else {}))
        elif splits:
            name = self.add("Flatten", x, axis=splits[0])
        elif all(sizes in have for sizes, free in zip(new, is_free) if free):
            listed = self.add("Concat", self.add("Shape", like or x), self.constant(trials[0]), axis=0)
            picks = [have.index(new[axis]) if free else len(have) + axis for axis, free in enumerate(is_free)]
            name = self.add("Reshape", x, self.add("Gather", listed, self.constant(picks)), allowzero=1)
        else:
            raise OpregError("it mixes several sizes that were left free; give the inputs fixed shapes")
        return Value(name, x.dtype, trials)


# Gives the outputs' names, or `None` to leave the operator to its formula.
Exporter = Callable[..., Value | str | Sequence[Value | str] | None]
Function = TypeVar("Function", bound=Exporter)

EXPORTERS: dict[str, Exporter] = {}
MOVE_DATA: set[str] = set()  # Operators that do no arithmetic, and so need no wider type.


def exports(*operators: str, moves_data: bool = False) -> Callable[[Function], Function]:
    """Registers `function(writer, op, *inputs)`."""

    def register(function: Function) -> Function:
        EXPORTERS.update(dict.fromkeys(operators, function))
        MOVE_DATA.update(operators if moves_data else ())
        return function

    return register
