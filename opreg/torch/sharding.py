"""A formula on DTensors: each process runs it on its own shards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard


def run_on_shards(run: Callable[[list[Any]], Sequence[Any]], inputs: Sequence[Any], needs_rows: bool) -> list[Any]:
    """The inputs broadcast. Results are sharded as the first of the largest DTensors. Plain tensors are replicas."""
    shape = torch.broadcast_shapes(*(x.shape for x in inputs))
    lead = max((x for x in inputs if isinstance(x, DTensor)), key=lambda x: x.numel())
    mesh = lead.device_mesh
    # Axes are counted from the end, where broadcasting aligns them.
    axes = [each.dim % lead.dim() - lead.dim() if type(each) is Shard else None for each in lead.placements]
    axes = [
        None if axis is None or (needs_rows and axis == -1) or lead.shape[axis] != shape[axis] else axis
        for axis in axes
    ]

    def placements(sizes: Sequence[int], otherwise: Any) -> list[Any]:
        def along(axis: int) -> Any:
            return Shard(len(sizes) + axis) if -axis <= len(sizes) and sizes[axis] == shape[axis] else otherwise

        return [Replicate() if axis is None else along(axis) for axis in axes]

    def shard(x: Any) -> torch.Tensor:
        whole = x if isinstance(x, DTensor) else DTensor.from_local(x, mesh, [Replicate()] * mesh.ndim)
        moved = whole.redistribute(mesh, placements(x.shape, Replicate()))
        # What is broadcast along a sharded axis gets a part of its gradient in each process.
        return moved.to_local(grad_placements=placements(x.shape, Partial()))

    strides = torch.empty(shape, device="meta").stride()
    return [
        DTensor.from_local(y.contiguous(), mesh, placements(shape, None), shape=shape, stride=strides)
        for y in run([shard(x) for x in inputs])
    ]
