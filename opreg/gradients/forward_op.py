"""What a gradient maker is given: a forward operator's names, and names for the gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from opreg.errors import GradientError, suggest
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature
from opreg.registry.definitions import as_built_in
from opreg.schema.model import Port, ports_for

Key = str | int  # a port's name in the schema, or a position


class BlobNamer(Protocol):
    """Chooses blob names, and knows which values are still there when the gradient runs."""

    def forward_value(self, position: int, is_output: bool, shape_only: bool, why: str) -> str: ...

    def input_grad(self, position: int) -> str: ...

    def temporary(self, hint: str) -> str: ...


class ForwardOp:
    """Ask only for what the gradient reads: a blob that has been overwritten costs a copy.

    The maker's operators take the device and engine of the forward one. Those that share its arguments by their
    schema, as `<Op>Gradient` does, take the arguments too. An input has a gradient if one of them writes it.
    """

    def __init__(
        self,
        definition: OperatorDef,
        signature: Signature,
        output_grads: Sequence[str | None],
        names: BlobNamer,
        exact: bool = False,
    ) -> None:
        self.definition, self.signature = definition, signature
        self.exact = exact  # Otherwise Caffe2's definitions are asked for, whatever they lose.
        self.input_count, self.output_count = signature.input_count, signature.output_count
        self._output_grads, self._names = output_grads, names
        self.preliminary_ops: list[OperatorDef] = []
        self.input_grads: dict[int, str] = {}
        self.passed_on: dict[int, int] = {}

    def arg(self, name: str) -> Any:
        """An argument's value, or its default."""
        if name not in self.signature.args:
            raise GradientError(f"{self.definition.type} has no argument {name!r}.{suggest(name, self.signature.args)}")
        return self.signature.args[name]

    def input(self, key: Key, why: str = "") -> str:
        return self._names.forward_value(self._input_position(key), False, False, why)

    def output(self, key: Key) -> str:
        return self._names.forward_value(self._output_position(key), True, False, "")

    def input_like(self, key: Key) -> str:
        """A blob with the input's shape and type, whose values may be anything."""
        return self._names.forward_value(self._input_position(key), False, True, "")

    def output_like(self, key: Key) -> str:
        return self._names.forward_value(self._output_position(key), True, True, "")

    def has_output_grad(self, key: Key) -> bool:
        return self._output_grads[self._output_position(key)] is not None

    def output_grad(self, key: Key) -> str:
        """The gradient of an output. If none reaches it, a blob of zeros is made."""
        name = self._output_grads[self._output_position(key)]
        if name is None:
            name = self.temporary("zeros")
            self.preliminary_ops.append(make_op("ZerosLike", [self.output_like(key)], [name]))
        return name

    def input_grad(self, key: Key) -> str:
        """The blob to write an input's gradient to."""
        position = self._input_position(key)
        if position not in self.input_grads:
            self.input_grads[position] = self._names.input_grad(position)
        return self.input_grads[position]

    def pass_gradient(self, input_key: Key, output_key: Key = 0) -> None:
        """The input's gradient is the output's, so no operator is needed."""
        self.passed_on[self._input_position(input_key)] = self._output_position(output_key)

    def temporary(self, hint: str) -> str:
        """A blob name that nothing else uses."""
        return self._names.temporary(hint)

    def add_terms(self, key: Key, terms: Sequence[OperatorDef]) -> list[OperatorDef]:
        """The operators that make an input's gradient the sum of `terms`, which are given without their one output."""
        if len(terms) == 1:
            terms[0].output.append(self.input_grad(key))
            return list(terms)
        for term in terms:
            term.output.append(self.temporary("term"))
        parts = [term.output[0] for term in terms]
        return [*terms, as_built_in(make_op("Sum", parts, [self.input_grad(key)]))] if terms else []

    def _input_position(self, key: Key) -> int:
        return self._position(key, self.signature.schema.inputs, self.input_count, "input")

    def _output_position(self, key: Key) -> int:
        return self._position(key, self.signature.schema.outputs, self.output_count, "output")

    def _position(self, key: Key, ports: Sequence[Port], count: int, side: str) -> int:
        if isinstance(key, int) and 0 <= key < count:
            return key
        names = [port.name for port in ports_for(ports, count)]
        if not isinstance(key, str) or key not in names:
            raise GradientError(f"this {self.definition.type} has no {side} {key!r}; it has {', '.join(names)}")
        return names.index(key)
