"""What a node's importer is given: its attributes and operands, and the nets to add operators to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from onnx import AttributeProto, helper

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.onnx.problems import fresh_name
from opreg.onnx.tensors import Array, Dims, to_array
from opreg.planner.tracing import input_ports
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry.signatures import signature_of
from opreg.schema.layouts import normalize_axis


class NotKnownYet(OpregError):
    """The conversion needs the inputs' shapes, or the values of the input that `name` gives."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


@dataclass(frozen=True, eq=False)
class Value:
    """`data` is set where the contents are known. An array of objects holds sizes, with symbols for the free ones."""

    name: str
    dtype: str
    shape: Dims | None = None
    data: Array | None = None
    is_constant: bool = False

    @property
    def dims(self) -> Dims:
        if self.shape is None:
            raise NotKnownYet("it needs the rank of its input; give the shapes of the model's inputs")
        return self.shape

    @property
    def ndim(self) -> int:
        return len(self.dims)

    def axis(self, axis: int) -> int:
        return normalize_axis(axis, self.ndim)

    def sizes(self, axes: slice = slice(None)) -> list[int]:
        sizes = [size for size in self.dims[axes] if isinstance(size, int)]
        if len(sizes) < len(self.dims[axes]):
            raise NotKnownYet("it needs a size that the model leaves free; give the shapes of the model's inputs")
        return sizes

    def size(self, axis: int) -> int:
        return self.sizes(slice(self.axis(axis), self.axis(axis) + 1))[0]

    @property
    def values(self) -> Array:
        if self.data is None or self.data.dtype == object:
            raise NotKnownYet(f"its input {self.name!r} must be a constant", self.name)
        return self.data


def known(data: Array) -> Value:
    """A constant that the model has no name for."""
    return Value("", data.dtype.name, data.shape, data, True)


class Node:
    """`node[name]` is an attribute, its default or `None`. One that is set but never asked for is refused."""

    def __init__(self, proto: Any, schema: Any, is_read: Sequence[bool]) -> None:
        self.type, self.version, self.is_read = proto.op_type, schema.since_version, is_read
        self.shape: Dims | None = None  # An importer sets this where it knows its output better than ONNX's inference.
        self._defaults = {name: each.default_value for name, each in schema.attributes.items()}
        self._given = {each.name: each for each in proto.attribute}
        self._asked: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self._asked.add(name)
        return _attribute(self._given.get(name) or self._defaults.get(name))

    def ignore(self, *names: str) -> None:
        self._asked.update(names)

    def unasked(self) -> list[str]:
        left = (name for name in self._given if name not in self._asked)
        return [name for name in left if _attribute(self._given[name]) != _attribute(self._defaults.get(name))]

    def ints(self, name: str, operand: Value | None) -> list[int] | None:
        """A list that was an attribute in older operator sets, and is an input in newer ones."""
        return self[name] if operand is None else operand.values.ravel().tolist()


def _attribute(proto: Any) -> Any:
    if proto is None or proto.type == AttributeProto.UNDEFINED:
        return None
    value = helper.get_attribute_value(proto)
    if proto.type == AttributeProto.TENSOR:
        return to_array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


class Nets:
    """Operators whose inputs are all constants go to `init`, and the others to `main`."""

    def __init__(self, taken: set[str]) -> None:
        self.init: list[OperatorDef] = []
        self.main: list[OperatorDef] = []
        self.weights: dict[str, Array] = {}
        self.constants: set[str] = set()
        self.origins: dict[str, tuple[str, int]] = {}  # For a free size, a blob and an axis that have it.
        self.taken, self.prefix = taken, ""

    def add(self, op_type: str, *inputs: Value, dtype: str = "", **args: Any) -> Value:
        """The result has the first input's type unless `dtype` says otherwise."""
        return self.add_many(op_type, 1, inputs, dtype, **args)[0]

    def add_many(
        self, op_type: str, count: int, inputs: Sequence[Value], dtype: str = "", /, **args: Any
    ) -> list[Value]:
        names = [self.blob(x) for x in inputs]
        outputs = [fresh_name(f"{self.prefix}/{op_type}", self.taken) for _ in range(count)]
        op = make_op(op_type, names, outputs, **args)
        signature = signature_of(op, names, outputs)
        for port, x in zip(input_ports(signature), inputs):
            if x.dtype not in (port.dtypes or signature.schema.dtypes):
                raise OpregError(f"{x.dtype} data is not supported")
        is_constant = self.constants.issuperset(names)
        (self.init if is_constant else self.main).append(op)
        self.constants.update(outputs if is_constant else ())
        return [Value(name, dtype or inputs[0].dtype, is_constant=is_constant) for name in outputs]

    def blob(self, x: Value) -> str:
        """The name of a blob that holds the value. A constant becomes a weight only once it is used."""
        if x.data is None:
            return x.name
        if x.data.dtype == object:
            return self._measured(x).name
        name = x.name or fresh_name(f"{self.prefix}/constant", self.taken)
        self.weights[name] = x.data
        self.constants.add(name)
        return name

    def _measured(self, x: Value) -> Value:
        assert x.data is not None
        parts = []
        for size in x.data.ravel():
            if not isinstance(size, str):
                parts.append(known(np.array([size], np.int64)))
            elif size in self.origins:
                name, axis = self.origins[size]
                parts.append(self.add("Shape", Value(name, "float32"), dtype="int64", axes=[axis]))
            else:
                raise NotKnownYet("it computes with sizes that the model leaves free; give the shapes of its inputs")
        joined = self.add("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]
        return self.cast(joined if x.data.ndim == 1 else self.reshape(joined, x.data.shape), x.dtype)

    def number(self, value: float, dtype: str) -> Value:
        return known(np.array(value, dtypes.numpy_dtype(dtype)))

    def fill(self, value: float, dtype: str, *like: Value, **args: Any) -> Value:
        """`value` must be exact in float32, or whole."""
        number = float(value) if dtype in dtypes.FLOATS else int(value)
        return self.add_many("ConstantFill", 1, like, dtype, value=number, dtype=dtypes.DATA_TYPE[dtype], **args)[0]

    def cast(self, x: Value, dtype: str) -> Value:
        if x.dtype == dtype:
            return x
        return replace(self.add("Cast", x, dtype=dtype, to=dtypes.DATA_TYPE[dtype]), shape=x.shape)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        if x.shape == tuple(shape):
            return x
        if x.data is not None and x.data.dtype != object:
            return known(x.data.reshape(shape))
        return replace(self.add("Reshape", x, shape=shape, allowzero=1 if 0 in shape else None), shape=tuple(shape))

    def transpose(self, x: Value, axes: Sequence[int]) -> Value:
        return x if list(axes) == sorted(axes) else self.add("Transpose", x, axes=axes)


Importer = Callable[..., Value | Sequence[Value]]
Function = TypeVar("Function", bound=Importer)

IMPORTERS: dict[str, Importer] = {}


def imports(*operators: str) -> Callable[[Function], Function]:
    """Registers `function(nets, node, *inputs)`. An input that the node leaves out is `None`."""

    def register(function: Function) -> Function:
        IMPORTERS.update(dict.fromkeys(operators, function))
        return function

    return register
