"""A net's definitions, checked against their schemas and frozen."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from opreg.backends import CPU
from opreg.errors import OpregError, prefixed
from opreg.proto.caffe2_pb2 import DeviceOption, NetDef, OperatorDef
from opreg.registry import INFERENCE, Signature, registry
from opreg.registry.definitions import known_entry, settled
from opreg.registry.signatures import describe_op, device_number, signature_of

RANDOM_COUNTER_SUFFIX = "_random_counter"


class Origin(NamedTuple):
    """Where an operator was built."""

    op_type: str
    file: str
    line: int
    unused: object = None  # Pickled nets of format 2 have a fourth field.


Origins = Mapping[int, Origin]  # by the operator's index


class Operation(NamedTuple):
    signature: Signature
    inputs: list[str]
    outputs: list[str]


def locate(
    net: str | None, index: int, op_type: str, inputs: Sequence[str], outputs: Sequence[str], origins: Origins
) -> str:
    """Where an operator is, for the start of an error message."""
    place = "operator" if net is None else f"net {net!r}, op {index}"
    built_type, file, line, _ = origins.get(index, ("", "", 0, None))
    origin = f", built at {file}:{line}" if built_type == op_type else ""
    return f"{place} ({describe_op(op_type, inputs, outputs)}){origin}"


def locate_in(net: str | None, ops: Sequence[OperatorDef], origins: Origins, index: int) -> str:
    return locate(net, index, ops[index].type, ops[index].input, ops[index].output, origins)


class Operations(list[Operation]):
    """`name` is `None` for a lone operator. `repeats` tells that the net is created to be run again and again."""

    def __init__(
        self,
        ops: Sequence[OperatorDef],
        name: str | None = None,
        device_option: DeviceOption | None = None,
        origins: Origins | None = None,
        *,
        repeats: bool = False,
        on_cpu: bool = False,
    ) -> None:
        self.name, self.first = name, 0
        self.origins: Origins = dict(origins or {})
        self.counters: list[str] = []
        default, draws = device_option or DeviceOption(), 0
        for index, op in enumerate(ops):
            inputs, outputs = op.input[:], op.output[:]
            if not inputs and not on_cpu and (entry := known_entry(op)) and any(x.counter for x in entry.schema.inputs):
                inputs = outputs[:1]
                self.counters += inputs
            try:
                option = _merged(default, op.device_option) if op.HasField("device_option") else default
                device = CPU if on_cpu or not option.device_type else device_number(option)
                signature = signature_of(op, inputs, outputs, device)
                if on_cpu and option.device_type:
                    signature = replace(signature, engine=INFERENCE)
            except OpregError as error:
                problem = _unknown_operators(ops) if len(ops) > 1 and _is_unknown(op) else error
                raise OpregError(f"{locate(name, index, op.type, inputs, outputs, self.origins)}: {problem}") from None
            if signature.schema.random and option.HasField("random_seed") and not on_cpu:
                # A fill that runs once draws the same numbers each time, as in Caffe2, and so needs no state.
                counted = (repeats or signature.schema.family != "fill") and not signature.args.get("is_test")
                signature = replace(signature, seed=(option.random_seed, draws), counted=counted)
                draws += 1
                if counted:
                    self.counters.append(outputs[0] + RANDOM_COUNTER_SUFFIX)
                    inputs, outputs = [*inputs, self.counters[-1]], [*outputs, self.counters[-1]]
            self.append(Operation(signature, inputs, outputs))

    @classmethod
    def of(
        cls, net: NetDef, origins: Origins | None = None, *, repeats: bool = False, on_cpu: bool = False
    ) -> Operations:
        option = None if on_cpu else net.device_option
        return cls(settled(net).op, net.name, option, origins, repeats=repeats, on_cpu=on_cpu)

    def only(self, index: int) -> Operations:
        """One of the operators, which errors still name by its place in the net."""
        single = Operations([], self.name, origins=self.origins)
        single.append(self[index])
        single.first, single.counters = index, [name for name in self.counters if name in self[index].outputs]
        return single

    def locate(self, index: int) -> str:
        signature, inputs, outputs = self[index]
        names = inputs[: signature.input_count], outputs[: signature.output_count]
        return locate(self.name, self.first + index, signature.schema.name, *names, self.origins)

    def located(self, index: int, error: OpregError) -> OpregError:
        return prefixed(self.locate(index), error)


def _merged(net: DeviceOption, own: DeviceOption) -> DeviceOption:
    """As in Caffe2, what an operator's option leaves unsaid comes from the net's: a seed alone names no device."""
    merged = DeviceOption()
    merged.CopyFrom(net)
    merged.MergeFrom(own)
    return merged


def _is_unknown(op: OperatorDef) -> bool:
    return isinstance(op.type, str) and not op.domain and not registry.lookup(op.type)


def _unknown_operators(ops: Sequence[OperatorDef]) -> str:
    unknown = list(dict.fromkeys(op.type for op in ops if _is_unknown(op)))
    plural = "s" if len(unknown) > 1 else ""
    return f"unknown operator{plural} {', '.join(map(repr, unknown))}.{registry.advice(unknown[0])}"
