"""An operator's declaration."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

from opreg.base import display, dtypes
from opreg.formula.nodes import TRUE, Node

UNBOUNDED = 2**31 - 1


@dataclass(frozen=True)
class Condition:
    """A condition on arguments, with its text for messages."""

    text: str
    test: Node


ALWAYS = Condition("always", TRUE)


@dataclass(frozen=True)
class Port:
    """An input or an output. Variadic ports come last, and repeat as a group, at least once unless optional."""

    name: str
    doc: str = ""
    optional: bool = False
    variadic: bool = False
    dtypes: tuple[str, ...] | None = None  # None: the type that the operator's other inputs share
    per_channel: bool = False
    scalar: bool = False
    decides_shape: Condition | None = None  # when its values are read while planning
    any_device: bool = False
    on_host: bool = False  # it is meant to lie on the host, so its gradient belongs there
    counter: bool = False  # if it is left out, the first output's blob stands in for it, and starts at 0
    default: Node | None = None  # stands in for an optional input in the formula
    differentiable: Condition | None = ALWAYS
    initial: float | None = None  # where a learned input starts

    @property
    def is_parameter(self) -> bool:
        return self.per_channel or self.scalar


@dataclass(frozen=True)
class Arg:
    name: str
    type: str
    default: Any = None
    description: str = ""
    required: bool = False
    choices: tuple[Any, ...] = ()
    check: Condition | None = None


@dataclass(frozen=True)
class Formula:
    """`values` give the outputs. `gradients` are those written by hand, which hold where `requires` does."""

    text: str
    values: tuple[Node, ...]
    fold: str = ""
    gradients: Mapping[str, Node] = field(default_factory=dict)
    gradient_texts: Mapping[str, str] = field(default_factory=dict)
    requires: Condition = ALWAYS
    reads: tuple[str, ...] = ()


@dataclass(frozen=True)
class Example:
    """Inputs and expected outputs as nested lists, by port name. A variadic port has a list of them."""

    inputs: Mapping[str, Any]
    args: Mapping[str, Any]
    outputs: Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class OpSchema:
    name: str
    doc: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    arguments: Mapping[str, Arg] = field(default_factory=dict)
    family: str = "activation"
    file: str = ""
    line: int = 0
    dtypes: tuple[str, ...] = dtypes.FLOATS
    inplace: frozenset[tuple[str, str]] = frozenset()  # (output, input)
    shape: str = ""  # a formula's layout rule; other operators' shapes come from their implementation
    formula: Formula | None = None
    flops: float | None = None  # for each element of the first output; None: counted
    stops_gradient: bool = False
    random: bool = False
    ignores: frozenset[str] = frozenset()
    onnx: str = ""
    aliases: Mapping[str, str] = field(default_factory=dict)  # other frameworks' names, and how their meaning differs
    example: Example | None = None
    gradient_of: str = ""  # the operator whose arguments it shares

    def __repr__(self) -> str:
        return f"<OpSchema {self.name}>"

    def _repr_html_(self) -> str | None:
        return display.to_html(self)

    @property
    def is_pointwise(self) -> bool:
        """Whether a formula gives each element from the elements at the same place."""
        return self.formula is not None and self.shape in ("same", "broadcast")

    @property
    def only_stops_gradient(self) -> bool:
        return self.stops_gradient and self.formula is not None and all(x.op == "var" for x in self.formula.values)

    # The rest is Caffe2's view of a schema.

    @property
    def args(self) -> list[Arg]:
        return list(self.arguments.values())

    @property
    def min_input(self) -> int:
        return _fewest(self.inputs)

    @property
    def max_input(self) -> int:
        return _most(self.inputs)

    @property
    def min_output(self) -> int:
        return _fewest(self.outputs)

    @property
    def max_output(self) -> int:
        return _most(self.outputs)

    @property
    def input_desc(self) -> list[tuple[str, str]]:
        return [(port.name, port.doc) for port in self.inputs]

    @property
    def output_desc(self) -> list[tuple[str, str]]:
        return [(port.name, port.doc) for port in self.outputs]

    def num_inputs_allowed(self, count: int) -> bool:
        return count_allowed(self.inputs, count)

    def num_outputs_allowed(self, count: int) -> bool:
        return count_allowed(self.outputs, count)

    def CalculateOutput(self, num_inputs: int) -> int:
        """The number of outputs, or -1 where the caller must say."""
        return self.min_output if self.min_output == self.max_output else -1


def same_declaration(first: Any, second: Any) -> bool:
    """Whether two schemas, or parts of them, differ at most in where they were written."""
    if type(first) is not type(second):
        return False
    if is_dataclass(first):
        names = [each.name for each in fields(first) if each.name not in ("file", "line")]
        return all(same_declaration(getattr(first, name), getattr(second, name)) for name in names)
    if isinstance(first, Mapping):
        return same_declaration(list(first.items()), list(second.items()))
    if isinstance(first, tuple | list | np.ndarray):
        return len(first) == len(second) and all(map(same_declaration, first, second))
    return repr(first) == repr(second) if isinstance(first, float) else first == second


def _fewest(ports: Sequence[Port]) -> int:
    return sum(not port.optional for port in ports)


def _most(ports: Sequence[Port]) -> int:
    return UNBOUNDED if any(port.variadic for port in ports) else len(ports)


def count_allowed(ports: Sequence[Port], count: int) -> bool:
    group = sum(port.variadic for port in ports)
    return _fewest(ports) <= count <= _most(ports) and (group < 2 or (count - len(ports)) % group == 0)


def describe_count(ports: Sequence[Port]) -> str:
    low, high, group = _fewest(ports), _most(ports), sum(port.variadic for port in ports)
    count = f"{low}" if low == high else f"at least {low}" if high == UNBOUNDED else f"{low} to {high}"
    names = ", ".join(port.name for port in ports) + (", ..." if group else "")
    return count + (f", in groups of {group}" if group > 1 else "") + (f" ({names})" if ports else "")


def ports_for(ports: Sequence[Port], count: int) -> list[Port]:
    """The port of each of `count` blobs."""
    fixed = [port for port in ports if not port.variadic]
    repeated = ports[len(fixed) :]
    return fixed[:count] + [repeated[index % len(repeated)] for index in range(count - len(fixed))]


def blob_names(ports: Sequence[Port], count: int) -> list[str]:
    """A blob for each port, named after it. Those of a variadic port are numbered."""
    seen, names = Counter[str](), []
    for port in ports_for(ports, count):
        names.append(f"{port.name}{seen[port.name]}" if port.variadic else port.name)
        seen[port.name] += 1
    return names


def in_order(ports: Sequence[Port], by_name: Mapping[str, Any]) -> list[Any]:
    """An example's values, one for each blob."""
    given = [port for port in ports if port.name in by_name]
    groups = zip(*(by_name[port.name] for port in given if port.variadic))
    return [by_name[port.name] for port in given if not port.variadic] + [value for group in groups for value in group]
