"""One use of an operator, or of one of its derivatives. Its text is what a graph holds."""

from __future__ import annotations

import copy
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch

import opreg
from opreg.backends import CPU
from opreg.base.lru import cached_property
from opreg.errors import OpregError, prefixed
from opreg.gradients.makers import make_gradient
from opreg.proto.arguments import arguments_of, make_op
from opreg.registry import Entry, Signature, registry
from opreg.registry.definitions import entry_of, holding
from opreg.registry.marks import damaged, parsed
from opreg.registry.signatures import form_signature, make_signature
from opreg.schema import forms
from opreg.schema.arguments import holds, resolve_arguments
from opreg.schema.layouts import BROADCASTING
from opreg.schema.learned import reading_inputs
from opreg.schema.model import OpSchema, count_allowed, describe_count, ports_for
from opreg.schema.wanted import gradient_form
from opreg.torch.aten import HAS_TRITON, in_aten
from opreg.torch.in_triton import in_triton
from opreg.torch.kernels import FormulaKernels, run_registered

FORMAT = 2
ENGINES: dict[str, Callable[..., list[torch.Tensor]]] = {"aten": in_aten, "triton": in_triton}
GPU_ENGINE = "triton" if HAS_TRITON else "aten"
_MAX_INPUTS = 100_000
# Their results tell the slope exactly, and PyTorch's own save them. Other activations' gradients read the input.
_SAVING_THE_RESULT = ("Relu",)

Flags = tuple[bool, ...]
Tensors = Sequence[torch.Tensor]


class Step(NamedTuple):
    call: Call
    inputs: list[str]
    outputs: list[str]


class Backward(NamedTuple):
    """The steps read the blobs `x0`, `y0` and `dy0` and so on. `results` has a blob or None for each input."""

    steps: list[Step]
    results: list[str | None]
    reads: frozenset[str]  # Of the steps' other inputs, only the shapes and types matter.


class Call(ABC):
    """`args` are those that were given, and `signature` has them all."""

    signature: Signature
    flows: Flags  # the outputs that a gradient can reach
    broadcasts: bool  # as in NumPy, so that further axes in front change nothing
    engine: str | None = None  # Without one, it runs on our own kernels.
    compute: Callable[[Sequence[torch.Tensor]], list[torch.Tensor]]

    def __init__(self, entry: Entry, args: Mapping[str, Any]) -> None:
        self.entry, self.args, self.op_type = entry, args, entry.schema.name
        self._backwards: dict[tuple[Flags, Flags], Backward] = {}
        self._twins: dict[str, Call] = {}

    @cached_property
    def text(self) -> str:
        facts = {"format": FORMAT, "version": opreg.__version__, "meaning": json.loads(self.entry.mark)}
        args = {name: self.signature.args[name] for name in self.args if name in self.signature.args}
        return json.dumps(facts | {"args": args} | self._counts(), default=lambda array: array.tolist())

    def on(self, engine: str | None) -> Call:
        """Of a formula. Its gradients use that engine too."""
        if engine is None or engine == self.engine:
            return self
        if engine not in self._twins:
            twin = copy.copy(self)
            twin.engine, twin.compute, twin._backwards = engine, partial(ENGINES[engine], self.signature), {}
            self._twins[engine] = twin
        return self._twins[engine]

    def backward(self, has_gradient: Flags, wanted: Flags) -> Backward:
        """`has_gradient` tells which outputs a gradient reaches, and `wanted` which inputs need one."""
        key = has_gradient, wanted
        return self._backwards.get(key) or self._backwards.setdefault(key, self._backward(has_gradient, wanted))

    @abstractmethod
    def _backward(self, has_gradient: Flags, wanted: Flags) -> Backward: ...

    @abstractmethod
    def _counts(self) -> dict[str, Any]: ...


class FormulaCall(Call):
    """`derivatives` has, for each order, the positions of the outputs and of the inputs that get no gradient."""

    def __init__(self, entry: Entry, args: Mapping[str, Any], count: int, derivatives: tuple[Any, ...]) -> None:
        super().__init__(entry, args)
        schema, self._count, self._derivatives = entry.schema, count, derivatives
        every = resolve_arguments(schema, args)
        if not count_allowed(schema.inputs, count):
            raise OpregError(f"the number of inputs must be {describe_count(schema.inputs)}, found {count}")
        form = forms.forward_form(_with_exact_gradient(schema), count)
        for absent_outputs, absent_inputs in derivatives:
            wanted = tuple(forms.positions_without(len(form.inputs), absent_inputs))
            form, _ = gradient_form(form, every, entry.is_users, wanted, absent_outputs)
        self.form, self.signature = form, form_signature(form, every)
        self.flows = (not schema.stops_gradient,) * len(form.outputs)
        self.broadcasts = schema.shape in BROADCASTING
        self.compute = FormulaKernels(form, every, partial(ENGINES[GPU_ENGINE], self.signature)).compute

    def _counts(self) -> dict[str, Any]:
        return {"inputs": self._count, "outputs": len(self.form.root.outputs), "derivatives": self._derivatives}

    def _backward(self, has_gradient: Flags, wanted: Flags) -> Backward:
        form, args = self.form, self.signature.args
        fixed = {role for role, port in form.ports.items() if not holds(port.differentiable, args)}
        wanted = tuple(flag and operand.role not in fixed for flag, operand in zip(wanted, form.inputs))
        results: list[str | None] = [f"dx{index}" if flag else None for index, flag in enumerate(wanted)]
        if not any(wanted):
            return Backward([], results, frozenset())
        absent = tuple(tuple(i for i, flag in enumerate(flags) if not flag) for flags in (has_gradient, wanted))
        call: Any = FormulaCall(self.entry, self.args, self._count, (*self._derivatives, absent))
        blobs = {operand.name: f"x{index}" for index, operand in enumerate(form.inputs)}
        blobs |= {operand.name: f"y{index}" for index, operand in enumerate(form.outputs)}
        present = [index for index, flag in enumerate(has_gradient) if flag]
        for operand in call.form.inputs:
            if operand.name not in blobs:
                present.remove(index := next(i for i in present if form.outputs[i].role == operand.role))
                blobs[operand.name] = f"dy{index}"
        call = call.on(self.engine)
        step = Step(call, [blobs[operand.name] for operand in call.form.inputs], list(filter(None, results)))
        return Backward([step], results, frozenset(blobs[name] for name in call.form.used if name in blobs))


@lru_cache(maxsize=512)
def _with_exact_gradient(schema: OpSchema) -> OpSchema:
    if schema.family != "activation" or not schema.is_pointwise or schema.name in _SAVING_THE_RESULT:
        return schema
    formula = reading_inputs(schema)
    return schema if formula is schema.formula else replace(schema, formula=formula)


class RegisteredCall(Call):
    """It runs, and is differentiated, as in a net."""

    def __init__(self, entry: Entry, args: Mapping[str, Any], input_count: int, output_count: int | None) -> None:
        super().__init__(entry, args)
        self.signature = op = make_signature(entry, args, input_count, output_count)
        if op.schema.stops_gradient or op.form:
            self.flows = (not op.schema.stops_gradient,) * op.output_count
        else:
            ports = ports_for(op.schema.outputs, op.output_count)
            self.flows = tuple(holds(port.differentiable, op.args) for port in ports)
        is_plain = op.form and not op.args.get("broadcast") and not any(x.is_parameter for x in op.form.ports.values())
        self.broadcasts = bool(is_plain and op.form and op.form.root.is_pointwise)
        self.compute = self._compute

    def _compute(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        return run_registered(self.entry, inputs, self.args, self.signature.output_count)

    def _counts(self) -> dict[str, Any]:
        return {"inputs": self.signature.input_count, "outputs": self.signature.output_count, "derivatives": None}

    def _backward(self, has_gradient: Flags, wanted: Flags) -> Backward:
        op = self.signature
        inputs, outputs = [f"x{i}" for i in range(op.input_count)], [f"y{i}" for i in range(op.output_count)]
        seeds = [f"d{name}" if given else None for name, given in zip(outputs, has_gradient)]
        definition = holding(make_op(self.op_type, inputs, outputs, **self.args), self.entry)
        gradient = make_gradient(definition, op, seeds, _Names(), exact=True)
        rounded, steps = arguments_of(definition), []
        for each in gradient.ops:
            # A definition holds float32. What came from the forward operator unchanged gets its precision back.
            args = {
                name: self.args[name] if isinstance(value, float) and value == rounded.get(name) else value
                for name, value in arguments_of(each).items()
            }
            call = RegisteredCall(entry_of(each) or registry.entry(each.type), args, len(each.input), len(each.output))
            steps.append(Step(call, each.input[:], each.output[:]))
        results = [(gradient.written | gradient.passed_on).get(position) for position in range(op.input_count)]
        return Backward(steps, results, frozenset(name for step in steps for name in step.inputs))


class _Names:
    def __init__(self) -> None:
        self._temporaries = 0

    def forward_value(self, position: int, is_output: bool, shape_only: bool, why: str) -> str:
        return f"{'y' if is_output else 'x'}{position}"

    def input_grad(self, position: int) -> str:
        return f"dx{position}"

    def temporary(self, hint: str) -> str:
        self._temporaries += 1
        return f"temporary{self._temporaries}"


def is_formula(entry: Entry) -> bool:
    """Whether its formula is all there is to it. Otherwise it runs as in a net."""
    schema = entry.schema
    family = filter(None, (entry, entry.declared.named(schema.name + forms.SUFFIX)))
    has_code = any(each.code.maker or each.implementation(device) for each in family for device in (CPU, 0))
    return schema.formula is not None and schema.shape in (*BROADCASTING, "rows") and not has_code


def make_call(entry: Entry, args: Mapping[str, Any], input_count: int, output_count: int | None = None) -> Call:
    is_legacy = entry.schema.shape == "broadcast" and "axis_str" in entry.schema.arguments and bool(args)
    try:
        if not is_formula(entry) or is_legacy:
            return RegisteredCall(entry, args, input_count, output_count)
        if output_count not in (None, len(outputs := entry.schema.outputs)):
            raise OpregError(f"the number of outputs must be {describe_count(outputs)}, found {output_count}")
        return FormulaCall(entry, args, input_count, ())
    except OpregError as error:
        raise prefixed(entry.schema.name, error) from None


def decode(text: str) -> Call:
    return _decoded(text, registry.state)


@lru_cache(maxsize=4096)
def _decoded(text: str, state: object) -> Call:
    """The registry's `state` decides what a text finds that names Python code."""
    try:
        if text.startswith("["):  # Format 1 names the operator, and leaves its inputs to be aligned as in a net.
            op_type, args, input_count, output_count, _ = parsed(f'{{"call": {text}}}')["call"]
            return RegisteredCall(registry.entry(op_type), args, input_count, output_count)
        facts = parsed(text, format=int, meaning=dict, args=dict, inputs=int, outputs=int)
        if facts["format"] != FORMAT or not 0 <= facts["inputs"] <= _MAX_INPUTS:
            raise damaged(text)
        return _call_of(text, registry.marked(json.dumps(facts["meaning"])))
    except (TypeError, ValueError, LookupError, AttributeError):
        raise damaged(text) from None


@lru_cache(maxsize=4096)
def _call_of(text: str, entry: Entry) -> Call:
    facts = json.loads(text)
    if facts["derivatives"] is None:
        return RegisteredCall(entry, facts["args"], facts["inputs"], facts["outputs"])
    if entry.schema.formula is None:
        raise OpregError(f"{entry.schema.name} had a formula when this graph was saved, and now has none")
    derivatives = tuple((tuple(outputs), tuple(inputs)) for outputs, inputs in facts["derivatives"])
    call = FormulaCall(entry, facts["args"], facts["inputs"], derivatives)
    if not call.form.inputs or not call.form.outputs:
        raise damaged(text)
    return call
