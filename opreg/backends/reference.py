"""The NumPy back end: slow, plain, and what the others are compared with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from opreg.backends.host import HostBackend
from opreg.formula.evaluate import convert, evaluate
from opreg.formula.nodes import node
from opreg.ir.backend import Array, Binder, Placed
from opreg.ir.kernel import Launch, Read, Write


class ReferenceBackend(HostBackend):
    def prepare(self, launches: Sequence[Placed], beside_blas: bool = False) -> Binder:
        def run(arrays: Sequence[Array], scalars: Sequence[float]) -> None:
            with np.errstate(all="ignore"):
                for launch, buffers in launches:
                    given = replace(launch, scalars=tuple(scalars)) if scalars and launch is launches[0][0] else launch
                    self._launch(given, [arrays[buffer] for buffer in buffers])

        return lambda arrays, scalars=(): partial(run, arrays, scalars)

    def _launch(self, launch: Launch, arrays: Sequence[Array]) -> None:
        kernel = launch.kernel
        operands: list[Read | Write] = [*kernel.reads, *kernel.writes]
        views = []
        for array, operand, access in zip(arrays, operands, launch.accesses):
            shape = tuple(size if stride else 1 for size, stride in zip(launch.shape, access.strides))
            views.append(self.view(array, operand.dtype, shape, access))
        reads, targets = views[: len(kernel.reads)], views[len(kernel.reads) :]
        if launch.size:
            leaves = {node("load", value=index): view for index, view in enumerate(reads)}
            leaves |= {node("scalar", value=index): value for index, value in enumerate(launch.scalars)}
            values = evaluate([write.value for write in kernel.writes], leaves, kernel.compute, launch.shape)
        else:
            values = [np.zeros(launch.shape, kernel.compute)] * len(targets)
        # All are converted, and so copied, before any is stored: a target may be one of the reads.
        results = [_finish(launch, *each) for each in zip(kernel.writes, values, targets)]
        for target, write, result in zip(targets, kernel.writes, results):
            if launch.size or write.reduce:
                target[...] = result


def _finish(launch: Launch, write: Write, value: Array, target: Array) -> Array:
    if not write.reduce:
        return convert(value, write.dtype)
    is_float = launch.kernel.compute != "int64"
    full = np.broadcast_to(value, launch.shape).astype(np.float64 if is_float else np.int64)
    axes = tuple(axis for axis, size in enumerate(target.shape) if size == 1)
    if write.reduce == "sum":
        total = full.sum(axes, keepdims=True)
        return convert(total / launch.divisor if is_float else total, write.dtype)
    if write.reduce == "max":
        return convert(full.max(axes, keepdims=True, initial=-np.inf if is_float else -(2**63)), write.dtype)
    return convert(full.min(axes, keepdims=True, initial=np.inf if is_float else 2**63 - 1), write.dtype)
