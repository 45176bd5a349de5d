"""What an implementation calls to describe its work."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from opreg.backends import CPU, backend_for
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import Node, Term, const, node, substitute, uses_rows, walk
from opreg.ir.contraction import MAX_AXES, Contraction, Repair
from opreg.ir.kernel import (
    CONTIGUOUS,
    Access,
    Launch,
    Read,
    Shape,
    Write,
    collapse,
    dense_strides,
    inner_mode,
)
from opreg.ir.layouts import shared_kernel
from opreg.ir.program import Fragment
from opreg.ir.steps import HostCall, MatMul, Step
from opreg.ir.tensor import Spec, Tensor, checked_shape
from opreg.ir.work import Work

_MAX_KNOWN_ELEMENTS = 1024
_MAX_DEPTH = 1 << 20
_SMALL_MATRIX, _FEWEST_COLUMNS = 1 << 14, 10


class Builder:
    """Records the steps of one operator. `load` and `scalar` give formula nodes; `write`, `map` and `reduce` run them.

    An operator never writes to its inputs: the planner decides where in-place is safe.
    """

    def __init__(self, device: int) -> None:
        self.device = device
        self.random_state: tuple[tuple[int, ...] | None, Tensor | None] = None, None  # seed and counter
        self.assumptions: tuple[Node, ...] | None = None  # see `Fragment`
        self._buffers: list[Spec] = []
        self._steps: list[Step] = []
        self._saved_flops = 0
        self._leaves: dict[Node, Tensor | float] = {}

    def new(self, shape: Sequence[int], dtype: str, device: int | None = None) -> Tensor:
        """An uninitialised tensor."""
        spec = Spec(checked_shape(shape), dtype, self.device if device is None else device)
        self._buffers.append(spec)
        return Tensor(len(self._buffers) - 1, spec.size, dtype, spec.device, spec.shape, dense_strides(spec.shape))

    def load(self, tensor: Tensor) -> Node:
        """An element of a tensor. The tensors of one formula broadcast as in NumPy."""
        return self._leaf(self.moved(tensor, self.device))

    def scalar(self, value: float) -> Node:
        """A number passed at run time, so that a new value needs no new kernel. Plain numbers are compiled in."""
        return self._leaf(value)

    def _leaf(self, meaning: Tensor | float) -> Node:
        leaf = node("var", value=len(self._leaves))
        self._leaves[leaf] = meaning
        return leaf

    def _loads(self, values: Sequence[Node]) -> list[Tensor]:
        return [
            meaning for found in _leaves_of(tuple(values))[0] if isinstance(meaning := self._leaves.get(found), Tensor)
        ]

    def write(
        self,
        *results: tuple[Tensor, Term],
        reduce: str = "",
        divisor: float = 1.0,
        compute: str = "",
        space: Shape = (),
    ) -> None:
        """One pass that stores each value in its view, over the broadcast of `space` and all the views.

        A view that is smaller than that is reduced into ("sum", "max" or "min"), or holds one value for each row.
        `compute` defaults to the widest type that the views need.
        """
        targets = [target for target, _ in results]
        values = tuple([value if isinstance(value, Node) else const(value) for _, value in results])
        leaves, by_rows = _leaves_of(values)
        loads = tuple([leaf for leaf in leaves if isinstance(self._leaves.get(leaf), Tensor)])
        others = tuple([leaf for leaf in leaves if leaf in self._leaves and leaf not in loads])
        sources = self._loads(values)
        shape = _broadcast([space, *[tensor.shape for tensor in (*sources, *targets)]])
        compute = compute or _compute_type([*sources, *targets])
        if by_rows and {source.buffer for source in sources} & {target.buffer for target in targets}:
            raise OpregError("a row kernel cannot write to a tensor that it reads")
        views = [tensor.broadcast_to(shape) for tensor in (*sources, *targets)]
        reduced = [target.size != view.size and not by_rows for target, view in zip(targets, views[len(sources) :])]
        if any(is_reduced and not (reduce and target.is_dense) for is_reduced, target in zip(reduced, targets)):
            raise OpregError(f"a result is smaller than {shape}, so it must be dense and name its reduction")
        sizes, accesses = collapse(shape, [view.access for view in views], by_rows)
        writes = tuple(
            Write(target.dtype, inner_mode(access), value, reduce if is_reduced else "")
            for target, access, value, is_reduced in zip(
                targets, accesses[len(sources) :], _numbered(values, loads, others), reduced
            )
        )
        reads = tuple(Read(source.dtype, inner_mode(access)) for source, access in zip(sources, accesses))
        scalars: list[Any] = [self._leaves[leaf] for leaf in others]
        numbers = tuple(
            int(value) if compute == "int64" else value if isinstance(value, float) else float(value)
            for value in scalars
        )
        launch = Launch(shared_kernel(compute, reads, writes, len(scalars)), sizes, accesses, numbers, divisor)
        self._add(launch, sources, targets)

    def filled(self, shape: Sequence[int], dtype: str, value: Term, *, reduce: str = "", compute: str = "") -> Tensor:
        """A new tensor that one `write` fills."""
        result = self.new(shape, dtype)
        self.write((result, value), reduce=reduce, compute=compute)
        return result

    def map(self, value: Term, dtype: str = "", compute: str = "") -> Tensor:
        """A new tensor of `value`; by default of the type of the first tensor in it."""
        sources = self._loads([value]) if isinstance(value, Node) else []
        shape = _broadcast([source.shape for source in sources])
        return self.filled(shape, dtype or sources[0].dtype, value, compute=compute)

    def reduce(
        self, value: Node, axes: Sequence[int], kind: str = "sum", dtype: str = "", divisor: float = 1.0
    ) -> Tensor:
        """A new tensor with `axes` reduced to size 1. A sum is divided by `divisor` before it is rounded."""
        sources = self._loads([value])
        shape = _broadcast([source.shape for source in sources])
        result = self.new([1 if axis in axes else size for axis, size in enumerate(shape)], dtype or sources[0].dtype)
        if divisor != 1 and result.shape == shape:  # Nothing is reduced, so nothing would apply the divisor.
            value, divisor = value / self.scalar(divisor), 1.0
        self.write((result, value), reduce=kind, divisor=divisor)
        return result

    def copy(self, tensor: Tensor, dtype: str = "") -> Tensor:
        """A dense copy, converted to `dtype`."""
        return self.map(self.load(tensor), dtype, dtypes.compute_type(tensor.dtype))

    def converted(self, tensor: Tensor, dtype: str) -> Tensor:
        return tensor if tensor.dtype == dtype else self.copy(tensor, dtype)

    def matmul(self, a: Tensor, b: Tensor, out: Tensor | None = None, *, by_weights: bool = False) -> Tensor:
        """`a @ b`; leading axes broadcast. For 16-bit data the result is float32, to be rounded once.

        `out`, if given, has the result's shape and type. For speed, one of a view's last two strides should be 1.
        `by_weights` tells that `b` is likely to be constant. Large products of other kinds are quicker by the BLAS.
        """
        if a.shape[-1] != b.shape[-2]:
            raise OpregError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
        dtype, batch = _compute_type([a, b]), _broadcast([a.shape[:-2], b.shape[:-2]])
        shape = (*batch, a.shape[-2], b.shape[-1])
        result = self.new(shape, dtype) if out is None else out
        if (result.shape, result.dtype) != (shape, dtype) or dtype == "int64":
            raise OpregError(f"a product of {dtype} matrices, of shape {shape}, does not fit its result")
        if not a.size or not b.size:
            self.write((result, 0))
            return result
        given = a.dtype if self.device != CPU and a.dtype == b.dtype else dtype  # Tensor cores take 16-bit factors.
        factors = [self.converted(x, given).broadcast_to((*batch, *x.shape[-2:])) for x in (a, b)]
        is_small = max(math.prod(x.shape[-2:]) for x in factors) <= _SMALL_MATRIX
        suits = is_small or (by_weights and factors[0].strides[-1] == 1 and shape[-1] >= _FEWEST_COLUMNS)
        if suits and len(batch) <= MAX_AXES and self.generates(dtype, a.shape[-1], shape[-1]):
            left = factors[0].reshape(*factors[0].shape, 1)
            self.contract(left, factors[1], result, len(batch), 1)
        else:
            self._add(MatMul((*factors, result)), factors, [result])
        return result

    def generates(self, dtype: str, depth: int, columns: int) -> bool:
        """Whether `contract` is to be had."""
        suits = dtype == "float32" and depth <= _MAX_DEPTH and columns > 1
        return suits and self.device == CPU and backend_for(CPU).panel > 0

    def contract(self, left: Tensor, right: Tensor, out: Tensor, batch_axes: int, depth_axes: int) -> None:
        """Sums of products, by generated code. `left` has the axes (*batch, *rows, *depth, 1 or columns), `right`
        (*batch, all of depth, columns), and `out` (*batch, *rows, columns). None is empty. See `Contraction`."""
        self._add(_contraction(left, right, out, batch_axes, depth_axes), [left, right], [out])

    def repair(self, left: Tensor, right: Tensor, out: Tensor, depth_axes: int, doubts: Tensor, limit: float) -> None:
        """As `contract` with one batch axis, but only where `doubts`, a whole tensor, is not below `limit`."""
        self._add(Repair(_contraction(left, right, out, 1, depth_axes), limit), [left, right, doubts], [out])

    @contextmanager
    def standing_for(self, flops: int) -> Iterator[None]:
        """The steps recorded inside are a quicker way to do this much, which is what the operator's cost should say."""
        start = len(self._steps)
        yield
        self._saved_flops += flops - sum(step.work.flops for step in self._steps[start:])

    def call(
        self, function: Callable[..., object], reads: Sequence[Tensor], writes: Sequence[Tensor], is_check: bool = False
    ) -> None:
        """Call `function(*reads, *writes)` on every run, with arrays of each tensor's device."""
        self._add(HostCall((*reads, *writes), function, is_check), reads, writes)

    def check(self, function: Callable[..., object], *tensors: Tensor) -> None:
        """Call `function` with the tensors' values as NumPy arrays on every run; it raises if they are wrong."""

        def on_host(*arrays: Any) -> None:
            function(*(backend_for(tensor.device).to_host(array) for tensor, array in zip(tensors, arrays)))

        is_here = all(tensor.device == CPU for tensor in tensors)
        self._add(HostCall(tensors, function if is_here else on_host, is_check=True), tensors, [])

    def constant(self, values: np.ndarray[Any, Any], device: int | None = None) -> Tensor:
        """A tensor of these values. Later operators may take their shape from a small one while they are planned."""
        result = self.new(values.shape, dtypes.name_of(values.dtype), device)
        self.call(lambda target: backend_for(result.device).assign(target, values), [], [result])
        return replace(result, value=values) if values.size <= _MAX_KNOWN_ELEMENTS else result

    def random(self, shape: Sequence[int], dtype: str, draw: Callable[[Any, Any], object]) -> Tensor:
        """A tensor that `draw(generator, out)` fills on every run. It is drawn on the host, so devices agree."""
        (seed, counter), result = self.random_state, self.new(shape, dtype, CPU)

        def fill(*arrays: Any) -> None:
            count = int(arrays[0][0]) % 2**64 if counter else 0
            draw(np.random.default_rng(seed and [*seed, count]), arrays[-1])

        self.call(fill, [counter] if counter else [], [result])
        return self.moved(result, self.device)

    def moved(self, tensor: Tensor, device: int) -> Tensor:
        """The tensor on `device`: itself, or a copy."""
        return tensor if tensor.device == device else self._transfer(tensor, device)

    def _transfer(self, tensor: Tensor, device: int) -> Tensor:
        result = self.new(tensor.shape, tensor.dtype, device)
        self.call(lambda source, target: backend_for(device).assign(target, source), [tensor], [result])
        return replace(result, value=tensor.value)

    def _add(self, work: Work, reads: Sequence[Tensor], writes: Sequence[Tensor]) -> None:
        if work.kind != HostCall.kind and any(tensor.device != self.device for tensor in (*reads, *writes)):
            raise OpregError("a kernel's operands must all be on its device")
        numbers = [tuple(tensor.buffer for tensor in group) for group in (reads, writes)]
        self._steps.append(Step(work, numbers[0], numbers[1], self.device))

    def finish(self, input_count: int, outputs: Sequence[Tensor | None]) -> Fragment:
        """Each output gets a whole buffer of its own; one that is a view of something else is copied."""
        if any(buffer < input_count for step in self._steps for buffer in step.writes):
            raise OpregError("an implementation must not write to its inputs")
        numbers: list[int | None] = []
        for tensor in outputs:
            if tensor is not None:
                is_whole = tensor.is_dense and tensor.size == tensor.capacity
                if tensor.buffer < input_count or tensor.buffer in numbers or not is_whole:
                    tensor = (
                        self.copy(tensor) if tensor.device == self.device else self._transfer(tensor, tensor.device)
                    )
                self._buffers[tensor.buffer] = Spec(checked_shape(tensor.shape), tensor.dtype, tensor.device)
            numbers.append(tensor.buffer if tensor else None)
        known = tuple(tensor and tensor.value for tensor in outputs)
        return Fragment(
            tuple(self._buffers), tuple(self._steps), tuple(numbers), known, self.assumptions, self._saved_flops
        )


def check_output_shape(name: str, found: Tensor, shape: Shape) -> None:
    if found.shape != shape:
        raise OpregError(f"{name} must have the output's shape, {shape}, found {found.shape}")


def _contraction(left: Tensor, right: Tensor, out: Tensor, batch_axes: int, depth_axes: int) -> Contraction:
    left = left.broadcast_to((*left.shape[:-1], out.shape[-1]))

    def joined(axes: slice, *tensors: Tensor) -> tuple[Shape, list[Shape]]:
        sizes, accesses = collapse(left.shape[axes], [Access(0, each.strides[axes]) for each in tensors])
        return sizes, [access.strides for access in accesses]

    batch, (left_batch, right_batch) = joined(slice(batch_axes), left, right)
    rows, (along_rows,) = joined(slice(batch_axes, -1 - depth_axes), left)
    depth, (along_depth,) = joined(slice(-1 - depth_axes, -1), left)
    shape, accesses = collapse(out.shape, [Access(0, dense_strides(out.shape)), out.access], keep_rows=True)
    store = Write(out.dtype, inner_mode(accesses[1]), node("load", value=0))
    return Contraction(
        batch,
        rows,
        depth,
        Access(left.offset, (*left_batch, *along_rows, *along_depth, left.strides[-1])),
        Access(right.offset, (*right_batch, *right.strides[-2:])),
        Launch(shared_kernel("float32", (Read("float32", CONTIGUOUS),), (store,), 0), shape, accesses, ()),
    )


@lru_cache(maxsize=1024)
def _leaves_of(values: tuple[Node, ...]) -> tuple[list[Node], bool]:
    """And whether they need whole rows. New shapes bring the same formulas again, so this and the next are cached."""
    nodes = walk(values)
    return [found for found in nodes if found.op == "var"], uses_rows(nodes)


@lru_cache(maxsize=1024)
def _numbered(values: tuple[Node, ...], loads: tuple[Node, ...], scalars: tuple[Node, ...]) -> list[Node]:
    numbers = {leaf: node("load", value=index) for index, leaf in enumerate(loads)}
    return substitute(values, numbers | {leaf: node("scalar", value=index) for index, leaf in enumerate(scalars)})


def _broadcast(shapes: Sequence[Shape]) -> Shape:
    if len(distinct := set(shapes) - {()}) == 1:
        return distinct.pop()
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise OpregError(f"shapes do not broadcast: {', '.join(str(shape) for shape in shapes if shape)}") from None


def _compute_type(tensors: Sequence[Tensor]) -> str:
    needed = {dtypes.compute_type(tensor.dtype) for tensor in tensors}
    return next(dtype for dtype in ("float64", "float32", "int64") if dtype in needed)
