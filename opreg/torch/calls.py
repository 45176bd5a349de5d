"""One use of an operator as a string, which a compiled graph can hold; and the uses that give its gradient."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import opreg
from opreg.errors import OpregError, prefixed
from opreg.gradients.makers import make_gradient
from opreg.proto.arguments import arguments_of, make_op
from opreg.registry import Signature, registry
from opreg.registry.signatures import make_signature
from opreg.schema.arguments import holds
from opreg.schema.model import ports_for

_THIS_PROCESS = os.urandom(6).hex()


class Use(NamedTuple):
    op_type: str
    args: dict[str, Any]
    input_count: int
    output_count: int

    def signature(self) -> Signature:
        return make_signature(*self)


class GradientUse(NamedTuple):
    call: str
    inputs: list[str]
    outputs: list[str]


class Backward(NamedTuple):
    """The steps read the blobs `x0`, `y0` and `dy0` and so on. `results` has a blob or None for each input."""

    steps: list[GradientUse]
    results: list[str | None]
    reads: frozenset[str]


def encode(op_type: str, args: Mapping[str, Any], input_count: int, output_count: int | None = None) -> str:
    try:
        signature = make_signature(op_type, args, input_count, output_count)
    except OpregError as error:
        raise prefixed(op_type, error) from None
    given = {name: signature.args[name] for name in args if name in signature.args}
    call = [op_type, given, input_count, signature.output_count, _fingerprint(op_type)]
    return json.dumps(call, default=lambda array: array.tolist())


@lru_cache(maxsize=4096)
def decode(text: str) -> Use:
    op_type, args, input_count, output_count, _ = json.loads(text)
    hashable = {name: tuple(value) if isinstance(value, list) else value for name, value in args.items()}
    return Use(op_type, hashable, input_count, output_count)


def _fingerprint(op_type: str) -> str:
    """PyTorch caches compiled graphs on disk, and must not reuse one after a user has changed the operator."""
    root = registry.formula_root(op_type)[0] or registry.schema(op_type)
    if not registry.is_users(root.name):
        return opreg.__version__
    if root.formula is None or registry.maker(op_type):
        return _THIS_PROCESS
    formula = root.formula
    ports = [(port.name, port.per_channel, port.scalar, port.differentiable) for port in root.inputs]
    facts = [formula.text, formula.gradient_texts, formula.requires, formula.reads, formula.fold, root.shape]
    facts += [ports, [port.name for port in root.outputs], root.arguments, root.stops_gradient, opreg.__version__]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def is_elementwise(op_type: str) -> bool:
    """Whether all its tensors have one shape, and no element affects another."""
    root = registry.formula_root(op_type)[0]
    return root is not None and root.shape == "same" and not any(x.per_channel or x.scalar for x in root.inputs)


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


@lru_cache(maxsize=4096)
def differentiable_outputs(text: str) -> tuple[bool, ...]:
    signature = decode(text).signature()
    schema, count = signature.schema, signature.output_count
    if schema.stops_gradient or signature.form:
        return (not schema.stops_gradient,) * count
    return tuple(holds(port.differentiable, signature.args) for port in ports_for(schema.outputs, count))


def backward_of(text: str, has_gradient: tuple[bool, ...]) -> Backward:
    """`has_gradient` tells which outputs a gradient reaches."""
    return _backward_of(text, has_gradient, registry.maker(decode(text).op_type))


@lru_cache(maxsize=4096)
def _backward_of(text: str, has_gradient: tuple[bool, ...], maker: object) -> Backward:
    call = decode(text)
    inputs, outputs = [f"x{i}" for i in range(call.input_count)], [f"y{i}" for i in range(call.output_count)]
    seeds = [f"d{name}" if given else None for name, given in zip(outputs, has_gradient)]
    definition = make_op(call.op_type, inputs, outputs, **call.args)
    gradient = make_gradient(definition, call.signature(), seeds, _Names())
    rounded, steps = arguments_of(definition), []
    for op in gradient.ops:
        # A definition holds float32. What came from the forward operator unchanged gets its precision back.
        args = {
            name: call.args[name] if isinstance(value, float) and value == rounded.get(name) else value
            for name, value in arguments_of(op).items()
        }
        steps.append(GradientUse(encode(op.type, args, len(op.input), len(op.output)), op.input[:], op.output[:]))
    results = [(gradient.written | gradient.passed_on).get(position) for position in range(call.input_count)]
    return Backward(steps, results, frozenset(name for step in steps for name in step.inputs))
