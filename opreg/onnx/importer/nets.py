"""What a node's importer is given: its attributes and operands, and the nets to add operators to."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from onnx import AttributeProto, helper

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.onnx.counterparts import Counterpart, counterpart_for
from opreg.onnx.importer.symbols import SYMBOL, Size, fits
from opreg.onnx.problems import fresh_name
from opreg.onnx.tensors import Array, Declared, Dims, to_array
from opreg.planner.tracing import input_ports
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Entry, registry
from opreg.registry.definitions import holding
from opreg.registry.signatures import signature_of
from opreg.schema.layouts import normalize_axis


class NotKnownYet(OpregError):
    """The conversion needs the inputs' shapes, or the values of the input that `name` gives."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class Made(NamedTuple):
    type: str
    inputs: Sequence[Value]
    args: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """`data` is set where the contents are known. An array of objects holds sizes, with symbols for the free ones."""

    name: str
    dtype: str
    shape: Dims | None = None
    data: Array | None = None
    is_constant: bool = False
    made: Made | None = None  # the operator that has it as its first output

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


def of_sizes(sizes: Sequence[Size | None]) -> Value:
    """A vector of int64, which may depend on free sizes."""
    if any(isinstance(size, str) for size in sizes):
        return Value("", "int64", (len(sizes),), np.array(sizes, object))
    return known(np.array(sizes, np.int64))


def known(data: Array) -> Value:
    """A constant that the model has no name for."""
    return Value("", data.dtype.name, data.shape, data, True)


class Node:
    """`node[name]` is an attribute, its default or `None`. One that is set but never asked for is refused."""

    def __init__(self, proto: Any, schema: Any, is_read: Sequence[bool], outputs: Sequence[Declared | None]) -> None:
        self.type, self.version, self.is_read = proto.op_type, schema.since_version if schema else 0, is_read
        self.shape: Dims | None = None  # An importer sets this where it knows its output better than ONNX's inference.
        self.schema, self.outputs = schema, outputs  # ONNX has neither for the operators of other domains.
        self._defaults = {name: each.default_value for name, each in schema.attributes.items()} if schema else {}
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
        self.origins: dict[str, tuple[str, int]] = {}  # For a symbol, a blob and an axis that have that size.
        self._measures: dict[tuple[Any, ...], Value] = {}
        self.taken, self.prefix = taken, ""

    def add(self, op_type: str, *inputs: Value, dtype: str = "", **args: Any) -> Value:
        """The result has the first input's type unless `dtype` says otherwise."""
        return self.add_many(op_type, 1, inputs, dtype, **args)[0]

    def add_many(
        self, operator: Entry | str, count: int, inputs: Sequence[Value], dtype: str = "", /, **args: Any
    ) -> list[Value]:
        """A name means the built-in operator."""
        entry = registry.own(operator) if isinstance(operator, str) else operator
        op_type, names = entry.schema.name, [self.blob(x) for x in inputs]
        outputs = [fresh_name(f"{self.prefix}/{op_type}", self.taken) for _ in range(count)]
        op = holding(make_op(op_type, names, outputs, **args), entry)
        signature = signature_of(op, names, outputs)
        for port, x in zip(input_ports(signature), inputs):
            if x.dtype not in (port.dtypes or signature.schema.dtypes):
                raise OpregError(f"{x.dtype} data is not supported")
        is_constant = self.constants.issuperset(names)
        (self.init if is_constant else self.main).append(op)
        self.constants.update(outputs if is_constant else ())
        given = {name: value for name, value in args.items() if value is not None}
        made = None if entry.is_users else Made(op_type, inputs, given)
        dtype = dtype or inputs[0].dtype
        return [Value(name, dtype, None, None, is_constant, None if i else made) for i, name in enumerate(outputs)]

    def named(self, blob: str, shape: Dims | None) -> Dims | None:
        """The shape of a blob, with a new symbol for each size that is not known in terms of others."""
        if shape is None:
            return None
        sizes = list(shape)
        for axis, size in enumerate(shape):
            if size is None or not fits(size):
                sizes[axis] = symbol = f"s{len(self.origins)}"
                self.origins[symbol] = blob, axis
        return tuple(sizes)

    def rename(self, ops: Sequence[OperatorDef], old: str, new: str) -> None:
        """`ops` are all that name the blob."""
        for op in ops:
            for names in (op.input, op.output):
                names[:] = [new if name == old else name for name in names]
        self.constants.update([new] if old in self.constants else ())
        for symbol in itertools.takewhile(lambda each: self.origins[each][0] == old, reversed(self.origins)):
            self.origins[symbol] = new, self.origins[symbol][1]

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
        key, blobs = (x.dtype, x.data.shape, *x.data.flat), dict[str, int]()

        def spelt(symbol: re.Match[str]) -> str:
            blob, axis = self.origins[symbol[0]]
            return f"size({blobs.setdefault(blob, len(blobs))}, {axis})"

        if key not in self._measures:
            values = [SYMBOL.sub(spelt, str(size)) for size in x.data.flat]
            inputs, shape = [Value(blob, "float32") for blob in blobs], None if x.data.ndim == 1 else x.data.shape
            self._measures[key] = self.cast(
                self.add("Sizes", *inputs, dtype="int64", values=values, shape=shape), x.dtype
            )
        return self._measures[key]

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

    def widened(self, x: Value) -> Value:
        """A result of several steps is rounded to 16 bits once, at the end, since a step may overflow or cancel."""
        return self.cast(x, dtypes.compute_type(x.dtype)) if x.dtype in dtypes.FLOATS else x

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


def importer_for(domain: str, op_type: str, schema: Any) -> Importer | None:
    if not domain and op_type in IMPORTERS:
        return IMPORTERS[op_type]
    counterpart = counterpart_for(domain, op_type, schema)
    return partial(_as_counterpart, counterpart) if counterpart else None


def _as_counterpart(counterpart: Counterpart, n: Nets, node: Node, *inputs: Value | None) -> list[Value]:
    schema, given = counterpart.schema, list(filter(None, inputs))
    if not given or None in inputs[: len(given)]:
        raise OpregError("leaving out an input is supported only after the last that is given")
    args = {str(argument): node[attribute] for attribute, argument in counterpart.sources(node.schema).items()}
    results = n.add_many(counterpart.entry, len(node.is_read), given, **args)
    if node.schema is None and schema.formula and schema.shape == "same" and not schema.inputs[0].per_channel:
        node.shape = given[0].shape
    return [replace(y, dtype=declared.dtype) if declared else y for y, declared in zip(results, node.outputs)]
