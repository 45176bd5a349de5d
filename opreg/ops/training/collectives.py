"""Allreduce and Broadcast. Tensors travel in buckets: vectors on the host that each hold several of one type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opreg.backends import CPU
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder
from opreg.ops.training import mpi
from opreg.registry import Signature, lowering


def _buckets(tensors: Sequence[Tensor], limit: int) -> list[list[int]]:
    """Positions, grouped by type. A tensor that is larger than the limit has a bucket to itself."""
    buckets: list[list[int]] = []
    filling: dict[str, tuple[list[int], int]] = {}
    for position, tensor in enumerate(tensors):
        size = tensor.size * dtypes.ITEMSIZE[tensor.dtype]
        bucket, used = filling.get(tensor.dtype, ([], 0))
        if not bucket or used + size > limit:
            bucket, used = [], 0
            buckets.append(bucket)
        bucket.append(position)
        filling[tensor.dtype] = bucket, used + size
    return buckets


def _exchange(
    b: Builder,
    op: Signature,
    tensors: Sequence[Tensor],
    communicate: Callable[[Any, str], None],
    wire_type: Callable[[str], str],
) -> list[Tensor]:
    """`communicate(vector, description)` changes each bucket in place."""
    if op.output_count != len(tensors):
        raise OpregError(f"there must be an output for each of the {len(tensors)} input(s), found {op.output_count}")

    def send(call: str, *arrays: Any) -> None:
        *parts, vector = arrays
        np.concatenate([part.reshape(-1) for part in parts], out=vector)
        communicate(vector, call)

    results = list(tensors)
    for bucket in _buckets(tensors, op.args["bucket_bytes"]):
        members = [tensors[position] for position in bucket]
        dtype, start = members[0].dtype, 0
        vector = b.new((sum(member.size for member in members),), wire_type(dtype), CPU)
        call = f"{op.schema.name} of {dtype} {[member.shape for member in members]} with {dict(op.args)}"
        b.call(partial(send, call), [b.moved(member, CPU) for member in members], [vector])
        received = b.moved(vector, b.device)
        for position, member in zip(bucket, members):
            results[position] = b.copy(received.narrow(0, start, member.size).reshape(*member.shape), dtype)
            start += member.size
    return results


@lowering("Allreduce")
def allreduce(b: Builder, op: Signature, *tensors: Tensor) -> list[Tensor]:
    average = op.args["average"]
    if average and any(tensor.dtype not in dtypes.FLOATS for tensor in tensors):
        raise OpregError("average=1 needs floating-point inputs")

    def communicate(vector: Any, call: str) -> None:
        job = mpi.job()
        job.sum_in_place(vector, call)
        if average:
            vector /= job.size

    return _exchange(b, op, tensors, communicate, lambda t: dtypes.compute_type(t) if t in dtypes.FLOATS else t)


@lowering("Broadcast")
def broadcast(b: Builder, op: Signature, *tensors: Tensor) -> list[Tensor]:
    def communicate(vector: Any, call: str) -> None:
        mpi.job().broadcast_in_place(vector, op.args["root"], call)

    return _exchange(b, op, tensors, communicate, lambda dtype: dtype)
