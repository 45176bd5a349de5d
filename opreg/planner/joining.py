"""A run of operators as one list of steps, in which each version of a blob has a buffer of its own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from opreg.errors import OpregError
from opreg.ir.program import Program
from opreg.ir.steps import Step
from opreg.ir.tensor import Spec
from opreg.ops.layers.products import BLAS
from opreg.planner.operations import Operations
from opreg.planner.tracing import MAX_SHAPE_INPUT_ELEMENTS, implementation_of, shape_inputs, trace
from opreg.registry import INFERENCE, Direct, Signature

# Their gradients' large products go to the BLAS. Beside those, theirs do too: the weights change on every run, and two
# pools of threads would fight for the cores.
_PRODUCTS = ("FC", "MatMul", "BatchMatMul", "Conv")


@lru_cache(maxsize=1024)
def _by_blas(signature: Signature) -> Signature:
    return replace(signature, engine=f"{signature.engine},{BLAS}")


def build_program(
    ops: Operations, start: int, spec_of: Callable[[str], Spec], value_of: Callable[[str], Any]
) -> Program:
    """Covers operators from `start` until one that is direct, or whose shape needs values that are yet to come."""
    program = Program(stop=start)
    buffers, current = program.buffers, dict[str, int]()
    known: dict[int, Any] = {}
    needs: dict[Signature, list[int] | None] = {}
    is_training = cache(lambda: any(op.signature.schema.gradient_of in _PRODUCTS for op in ops))
    for index in range(start, len(ops)):
        signature, inputs, outputs = ops[index]
        if signature.schema.name in _PRODUCTS and signature.engine != INFERENCE and is_training():
            signature = _by_blas(signature)
        try:
            if signature not in needs:
                needs[signature] = None if isinstance(implementation_of(signature), Direct) else shape_inputs(signature)
            deciding = needs[signature]
            if deciding is None or any(
                inputs[i] in program.outputs and current[inputs[i]] not in known for i in deciding
            ):
                break
            for name in inputs:
                if name not in current:
                    current[name] = program.inputs[name] = program.add_buffer(spec_of(name))
            numbers = [current[name] for name in inputs]
            for i in deciding:
                if numbers[i] not in known:
                    if buffers[numbers[i]].size > MAX_SHAPE_INPUT_ELEMENTS:
                        raise OpregError(
                            f"{inputs[i]!r} decides a shape, but has {buffers[numbers[i]].size:,} elements"
                        )
                    known[numbers[i]] = value_of(inputs[i]).copy()
                    program.guards[inputs[i]] = known[numbers[i]].tobytes()
            fragment = trace(signature, [buffers[n] for n in numbers], inputs, {i: known[numbers[i]] for i in deciding})
        except OpregError as error:
            raise ops.located(index, error) from None
        first = len(buffers)
        buffers += fragment.buffers[len(numbers) :]
        numbers += range(first, len(buffers))
        for work, reads, writes, device, _ in fragment.steps:
            renumbered = tuple([numbers[n] for n in reads]), tuple([numbers[n] for n in writes])
            program.steps.append(Step(work, *renumbered, device, (index,)))
        for name, number, value in zip(outputs, fragment.outputs, fragment.known_values):
            if number is not None:
                current[name] = program.outputs[name] = numbers[number]
                if value is not None:
                    known[numbers[number]] = value
        program.stop = index + 1
    return program
