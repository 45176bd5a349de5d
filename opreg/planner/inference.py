"""Shapes, types and costs without running anything. They come from the same tracing as the plans, so they agree."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from opreg.backends import CPU
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.simplify import count_flops
from opreg.formula.uniform import settle_conditions
from opreg.ir.program import Fragment
from opreg.ir.tensor import Spec, checked_shape
from opreg.planner.operations import Operations
from opreg.planner.tracing import implementation_of, input_ports, shape_inputs, trace
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Direct, Signature
from opreg.schema.arguments import numeric_leaves


class Cost(NamedTuple):
    flops: int
    bytes_written: int
    bytes_read: int


class Inferred(NamedTuple):
    """One operator. An output is `None` where it is not written, or is known only once the operator has run."""

    inputs: list[Spec | None]
    outputs: list[Spec | None]
    cost: Cost


def _cost(signature: Signature, fragment: Fragment) -> Cost:
    written = [fragment.buffers[buffer] for buffer in fragment.outputs if buffer is not None]
    schema, per_element = signature.schema, signature.schema.flops
    if per_element is None and signature.form and schema.is_pointwise and schema.family == "activation":
        # Its definition counts, not the floating-point form that was picked for it.
        per_element = count_flops(settle_conditions(signature.form.values, numeric_leaves(signature.args))[0])
    counted = sum(step.work.flops for step in fragment.steps) + fragment.saved_flops
    flops = counted if per_element is None else round(per_element * written[0].size)
    read = fragment.buffers[: signature.input_count]
    return Cost(flops, sum(spec.nbytes for spec in written), sum(spec.nbytes for spec in read))


class Inference:
    """Follows operators made with `on_cpu=True`, one net after another. `specs` holds every blob met so far.

    A blob with a shape but no type is float32, or else of the type that its first reader asks for.
    `fallback` gives the array of any other blob, or raises.
    """

    def __init__(
        self,
        shapes: Mapping[str, Sequence[int]],
        types: Mapping[str, str] | None = None,
        fallback: Callable[[str], tuple[Spec, Callable[[], Any]]] | None = None,
    ) -> None:
        self.specs: dict[str, Spec] = {}
        self._shapes, self._types, self._fallback = shapes, types or {}, fallback
        self.values: dict[str, Callable[[], Any]] = {}
        self._unknowable: dict[str, str] = {}

    def given(self, name: str, allowed: Sequence[str] = ("float32",)) -> Spec:
        return Spec(checked_shape(self._shapes[name]), self._types.get(name, dtypes.likely(allowed)), CPU)

    def _spec(self, name: str, allowed: Sequence[str]) -> Spec:
        if name not in self.specs:
            if name in self._shapes:
                self.specs[name] = self.given(name, allowed)
            elif name in self._unknowable:
                raise OpregError(f"the shape of {name!r} is known only once {self._unknowable[name]} has run; give it")
            elif self._fallback is None:
                raise OpregError(f"the shape of {name!r} is not known; give it")
            else:
                spec, self.values[name] = self._fallback(name)
                self.specs[name] = spec._replace(device=CPU)
        return self.specs[name]

    def follow(self, ops: Operations) -> Iterator[Inferred]:
        for index, (signature, inputs, outputs) in enumerate(ops):
            try:
                yield self._follow_one(signature, inputs, outputs)
            except OpregError as error:
                raise ops.located(index, error) from None

    def _follow_one(self, signature: Signature, inputs: Sequence[str], outputs: Sequence[str]) -> Inferred:
        if isinstance(implementation_of(signature), Direct):
            known = [self.specs.get(name) for name in inputs]
            for name in outputs:
                self.specs.pop(name, None)
                self.values.pop(name, None)
                self._unknowable[name] = signature.schema.name
            return Inferred(known, [None] * len(outputs), Cost(0, 0, 0))
        ports = input_ports(signature)
        specs = [self._spec(name, port.dtypes or signature.schema.dtypes) for name, port in zip(inputs, ports)]
        for position in shape_inputs(signature):
            if inputs[position] not in self.values:
                raise OpregError(f"the values of {inputs[position]!r} decide a shape, and are not known before a run")
        values = {position: self.values[inputs[position]]() for position in shape_inputs(signature)}
        fragment = trace(signature, specs, inputs, values)
        results = [None if buffer is None else fragment.buffers[buffer] for buffer in fragment.outputs]
        for name, spec, value in zip(outputs, results, fragment.known_values):
            if spec is not None:
                self.specs[name] = spec
                self.values.pop(name, None)
            if value is not None:
                self.values[name] = value.copy
        return Inferred(list(specs), results, _cost(signature, fragment))


def infer_operator(op: OperatorDef, blob: Callable[[str], tuple[Spec, Callable[[], Any]]]) -> Inferred:
    """`blob` gives each input's spec, and a function that gives its values."""
    return next(Inference({}, {}, blob).follow(Operations([op], on_cpu=True)))
