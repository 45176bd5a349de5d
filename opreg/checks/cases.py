"""Inputs and arguments to try an operator on, and running it on them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opreg.backends import CPU
from opreg.backends.reference import ReferenceBackend
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import Node, walk
from opreg.gradients.backward import backward_pass
from opreg.helptext.samples import required_arguments
from opreg.planner.operations import Operations
from opreg.planner.tracing import shape_inputs, trace
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Direct, registry
from opreg.runtime.arrays import spec_of
from opreg.runtime.space import Workspace
from opreg.schema.model import OpSchema, Port, blob_names, in_order, ports_for

Arrays = dict[str, Any]
SEED = 20170418
_SPECIAL = (0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan)


class Failed(Exception):
    """The operator does not conform."""


class Skipped(Exception):
    """The check does not apply, for the reason given."""


class Inexact(Exception):
    """The operator is off by more than is promised, but only in its last bits."""


class AsWritten(Exception):
    """The operator is off, by its author's wish."""


@dataclass(frozen=True)
class Case:
    schema: OpSchema
    inputs: Arrays
    args: Mapping[str, Any]
    output_count: int

    @property
    def ports(self) -> dict[str, Port]:
        return dict(zip(self.inputs, ports_for(self.schema.inputs, len(self.inputs))))

    @property
    def outputs(self) -> list[str]:
        names = blob_names(self.schema.outputs, self.output_count)
        return [f"{name}_out" if name in self.inputs else name for name in names]

    def definition(self, engine: str = "") -> OperatorDef:
        op = make_op(self.schema.name, self.inputs, self.outputs, **self.args)
        op.engine, op.device_option.random_seed = engine, SEED
        return op

    def run(self, engine: str = "") -> Arrays:
        return run([self.definition(engine)], self.inputs, self.outputs)

    def __str__(self) -> str:
        inputs = [f"{name}: {array.dtype.name}{list(array.shape)}" for name, array in self.inputs.items()]
        return ", ".join(inputs + [f"{name}={value!r:.40}" for name, value in self.args.items()])


def run(ops: Sequence[OperatorDef], feeds: Arrays, fetches: Sequence[str], space: Workspace | None = None) -> Arrays:
    space = space or Workspace()
    for name, value in feeds.items():
        space.feed(name, value)
    for op in ops:
        space.run_once(op)
    return {name: space.fetch(name) for name in fetches if space.blobs[name].value is not None}


def differentiated(
    ops: Sequence[OperatorDef], seeds: Mapping[str, str | None], feeds: Iterable[str], exact: bool = False
) -> tuple[list[OperatorDef], dict[str, str]]:
    """The operators with their backward pass, and each blob's gradient."""
    backward = backward_pass(ops, seeds, feeds, lambda index: ops[index].type, exact=exact)
    forward = [each for index, op in enumerate(ops) for each in (*backward.copies.get(index, ()), op)]
    return forward + backward.ops, backward.grads


def uses(schema: OpSchema, wanted: str | Node) -> bool:
    """Whether the formula, or a gradient written for it, holds this function or this leaf."""
    roots = [*schema.formula.values, *schema.formula.gradients.values()] if schema.formula else []
    return any(wanted in (found, found.op) for found in walk(roots))


def run_on_reference(op: OperatorDef, feeds: Arrays) -> Arrays:
    """The steps as traced, with no planning, on the NumPy back end."""
    signature, backend = Operations([op])[0].signature, ReferenceBackend()
    signature = replace(signature, counted=False)
    arrays = [feeds[name] for name in op.input]
    deciding = {index: arrays[index] for index in shape_inputs(signature)}
    fragment = trace(signature, [spec_of(array) for array in arrays], op.input, deciding)
    arrays += [backend.empty(spec.shape, spec.dtype) for spec in fragment.buffers[len(arrays) :]]
    for step in fragment.steps:
        step.work.bind(lambda _: backend, CPU, [arrays[number] for number in (*step.reads, *step.writes)])()
    return {name: arrays[number] for name, number in zip(op.output, fragment.outputs) if number is not None}


def is_direct(schema: OpSchema) -> bool:
    return isinstance(registry.entry(schema.name).implementation(CPU), Direct)


def is_float(array: Any) -> bool:
    return array.dtype.name in dtypes.FLOATS


def _dtype(schema: OpSchema, port: Port, wanted: str) -> np.dtype[Any]:
    return dtypes.numpy_dtype(dtypes.likely(port.dtypes or schema.dtypes, wanted))


def example_case(schema: OpSchema, dtype: str = "float32") -> Case:
    example = schema.example
    if example is None:
        raise Skipped("the schema has no example")
    if is_direct(schema) and not registry.is_users(schema.name):
        raise Skipped("it uses files, the terminal or other processes")
    given = in_order(schema.inputs, example.inputs)
    names, ports = blob_names(schema.inputs, len(given)), ports_for(schema.inputs, len(given))
    inputs = {}
    for name, array, port in zip(names, map(np.array, given), ports):
        # A port with types of its own, such as labels that may be classes or probabilities, goes by what is written.
        is_whole = array.dtype.kind == "i" and "int32" in (port.dtypes or ())
        inputs[name] = array.astype(_dtype(schema, port, "int32" if is_whole else dtype))
    return Case(schema, inputs, example.args, max(len(in_order(schema.outputs, example.outputs)), schema.min_output))


def _draw(rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype[Any], special: bool) -> Any:
    if dtype.name not in dtypes.FLOATS:  # Never 0, which a formula may divide by.
        return (rng.integers(1, 6, shape) * rng.choice([-1, 1] if dtype.kind == "i" else [1], shape)).astype(dtype)
    # Several scales, so that every branch of a formula is reached.
    values = np.array(rng.uniform(-1, 1, shape) * rng.choice([0.5, 2, 4, 8, 30], shape))
    if special:
        values = np.where(rng.random(shape) < 0.2, rng.choice(_SPECIAL, shape), values)
    return values.astype(dtype)


def drawn_case(schema: OpSchema, dtype: str, shape: tuple[int, int], special: bool = False) -> Case:
    """Random inputs of one shape. Its last axis is the channels."""
    rng = np.random.default_rng([SEED, *shape])
    count = schema.min_input + sum(port.variadic for port in schema.inputs)
    inputs = {
        name: _draw(
            rng, (1,) if port.scalar else shape[1:] if port.per_channel else shape, _dtype(schema, port, dtype), special
        )
        for name, port in zip(blob_names(schema.inputs, count), ports_for(schema.inputs, count))
    }
    stated = schema.example.args if schema.example else {}
    args = required_arguments(schema)
    args |= {name: value for name, value in stated.items() if schema.arguments[name].default is None}
    return Case(schema, inputs, args, schema.min_output)


def typical_cases(schema: OpSchema, dtype: str = "float32", size: int = 67) -> list[Case]:
    """The example; and random inputs for a pointwise formula, or for a user's operator that has no example."""
    if schema.is_pointwise:
        return [drawn_case(schema, dtype, (1, size)), *([example_case(schema, dtype)] if schema.example else [])]
    if schema.example or not registry.is_users(schema.name):
        return [example_case(schema, dtype)]
    if schema.gradient_of:
        raise Skipped(f"it has no example, and is checked as the gradient of {schema.gradient_of}")
    guess = drawn_case(schema, dtype, (4, 4))
    try:
        guess.run()
    except Exception as error:
        raise Failed(f"it has no example, and does not run on a guess ({guess}): {error}") from None
    return [guess]


def with_other_arguments(case: Case) -> Iterator[Case]:
    """A default such as 1 hides an argument that a gradient forgets. Values that the operator refuses are left out."""
    values = {arg.name: case.args.get(arg.name, arg.default) for arg in case.schema.args}
    moved = {
        arg.name: 1.3 * values[arg.name] + 0.1
        for arg in case.schema.args
        if arg.type == "float" and values[arg.name] is not None and abs(values[arg.name]) < 1e6
    }
    changes: list[dict[str, Any]] = [moved, {name: -value for name, value in moved.items()}] if moved else []
    changes += [{arg.name: not values[arg.name]} for arg in case.schema.args if arg.type == "bool"]
    for change in changes:
        changed = replace(case, args={**case.args, **change})
        try:
            changed.run()
        except OpregError:
            continue
        yield changed
