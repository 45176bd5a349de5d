"""Several launches over the same elements as one."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Container, Sequence
from functools import lru_cache
from typing import NamedTuple

from opreg.formula.nodes import Node, node, substitute, walk
from opreg.ir.kernel import Access, Kernel, Launch, Read, Shape, Write, inner_mode
from opreg.ir.steps import Step


@lru_cache(maxsize=1024)
def common_shape(a: Shape, b: Shape) -> Shape | None:
    """The coarsest shape whose axes can be joined to give either of these, which have the same size."""
    cuts = sorted(
        {1, *itertools.accumulate(reversed(a), operator.mul), *itertools.accumulate(reversed(b), operator.mul)}
    )
    if any(outer % inner for inner, outer in itertools.pairwise(cuts)):
        return None
    return tuple(outer // inner for inner, outer in itertools.pairwise(cuts))[::-1] or (1,)


def refine(access: Access, shape: Shape, finer: Shape) -> Access:
    if shape == finer:
        return access
    strides, axis, covered = [], len(shape) - 1, 1
    for size in reversed(finer):
        strides.append(access.strides[axis] * covered)
        covered *= size
        if covered == shape[axis]:
            axis, covered = axis - 1, 1
    return Access(access.offset, tuple(reversed(strides)))


class Wiring(NamedTuple):
    """Steps without their buffer numbers, so that repeats of a pattern are merged once."""

    launches: tuple[Launch, ...]
    operands: tuple[tuple[int, ...], ...]
    stored: frozenset[int]
    shape: Shape


def needed_results(step: Step, wanted: set[int]) -> set[int]:
    """What to store for `wanted`. A launch's reductions stay or go together: their sizes decide the order of sums."""
    sums = {buffer for buffer, write in zip(step.writes, step.work.launch.kernel.writes) if write.reduce}
    return wanted if wanted.isdisjoint(sums) else wanted | sums


def wire(steps: Sequence[Step], needed: Container[int], shape: Shape) -> tuple[Wiring, list[int]]:
    """Gives the buffer behind each of the wiring's numbers too."""
    numbers: dict[int, int] = {}
    operands = tuple([tuple([numbers.setdefault(b, len(numbers)) for b in (*s.reads, *s.writes)]) for s in steps])
    stored = frozenset([numbers[buffer] for step in steps for buffer in step.writes if buffer in needed])
    launches = tuple([step.work.launch for step in steps])
    return Wiring(launches, operands, stored, shape), list(numbers)


def merged_step(steps: Sequence[Step], wiring: Wiring, buffers: Sequence[int]) -> Step:
    launch, reads, writes = _merge(wiring)
    ops = tuple(dict.fromkeys([index for step in steps for index in step.ops]))
    return Step(launch, tuple([buffers[n] for n in reads]), tuple([buffers[n] for n in writes]), steps[0].device, ops)


@lru_cache(maxsize=512)
def _merge(wiring: Wiring) -> tuple[Launch, list[int], list[int]]:
    assert math.prod(wiring.shape) == wiring.launches[0].size
    # Accesses and launches are numbered, so that what is left is the same for tensors of any size.
    places: dict[Access, int] = {}
    launches = {launch: number for number, launch in enumerate(dict.fromkeys(wiring.launches))}
    parts = []
    for launch, operands in zip(wiring.launches, wiring.operands):
        accesses = [refine(access, launch.shape, wiring.shape) for access in launch.accesses]
        own = [
            _Operand(n, places.setdefault(each, len(places)), inner_mode(each)) for n, each in zip(operands, accesses)
        ]
        parts.append((launch.kernel, launches[launch], tuple(own)))
    kernel, reads, writes, scalars, reducer = _merged_kernel(tuple(parts), wiring.stored)
    accesses, distinct = list(places), list(launches)
    merged = Launch(
        kernel,
        wiring.shape,
        tuple([accesses[operand.place] for operand in (*reads, *writes)]),
        tuple([distinct[launch].scalars[index] for launch, index in scalars]),
        1.0 if reducer is None else distinct[reducer].divisor,
    )
    return merged, [operand.buffer for operand in reads], [operand.buffer for operand in writes]


class _Operand(NamedTuple):
    buffer: int
    place: int
    inner: int


@lru_cache(maxsize=512)
def _merged_kernel(
    parts: tuple[tuple[Kernel, int, tuple[_Operand, ...]], ...], stored: frozenset[int]
) -> tuple[Kernel, list[_Operand], list[_Operand], list[tuple[int, int]], int | None]:
    """With its reads and writes, the launch and position of each scalar, and the launch that reduces."""
    sources: dict[tuple[_Operand, str], Node] = {}
    scalars: dict[tuple[int, int], Node] = {}
    produced: dict[int, Node] = {}
    results: list[tuple[_Operand, Write]] = []
    reducer = None
    for kernel, launch, operands in parts:
        leaves = {}
        for index, (read, operand) in enumerate(zip(kernel.reads, operands)):
            outside = (operand, read.dtype)
            leaf = produced.get(operand.buffer) or sources.setdefault(outside, node("load", value=len(sources)))
            leaves[node("load", value=index)] = leaf
        for index in range(kernel.scalars):
            leaves[node("scalar", value=index)] = scalars.setdefault(
                (launch, index), node("scalar", value=len(scalars))
            )
        values = substitute([write.value for write in kernel.writes], leaves)
        for write, value, operand in zip(kernel.writes, values, operands[len(kernel.reads) :]):
            # Even where it rounds nothing, this keeps rewrites from reaching across operators and changing bits.
            produced[operand.buffer] = node("stored", value, value=write.dtype)
            if operand.buffer in stored:
                results.append((operand, write._replace(value=value, inner=operand.inner)))
                reducer = launch if write.reduce else reducer
    used = set(walk(write.value for _, write in results))
    reads = [source for source, leaf in sources.items() if leaf in used]
    numbers = [scalar for scalar, leaf in scalars.items() if leaf in used]
    leaves = {sources[source]: node("load", value=index) for index, source in enumerate(reads)}
    leaves |= {scalars[scalar]: node("scalar", value=index) for index, scalar in enumerate(numbers)}
    values = substitute([write.value for _, write in results], leaves)
    kernel = Kernel(
        parts[0][0].compute,
        tuple(Read(dtype, operand.inner) for operand, dtype in reads),
        tuple(write._replace(value=value) for (_, write), value in zip(results, values)),
        len(numbers),
    )
    return kernel, [operand for operand, _ in reads], [operand for operand, _ in results], numbers, reducer
