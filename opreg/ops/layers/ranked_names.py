"""Conv2D, MaxPool3D and the like: the operator itself, held to one number of spatial axes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from opreg.errors import OpregError
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder
from opreg.ops.linear import with_arguments_of
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering, registry

RANKED = {f"{name}{rank}D": name for name in ("Conv", "MaxPool", "AveragePool") for rank in (1, 2, 3)}


@lowering(*RANKED)
def of_one_rank(b: Builder, op: Signature, x: Tensor, *others: Tensor) -> Any:
    name, rank = RANKED[op.schema.name], int(op.schema.name[-2])
    if x.ndim != rank + 2:
        raise OpregError(f"X must have a batch axis, a channel axis and {rank} other(s), found shape {x.shape}")
    entry = registry.own(name)
    lower = entry.implementation(op.device)
    assert callable(lower)
    return lower(b, replace(op, schema=entry.schema, entry=entry), x, *others)


@gradient_maker(*RANKED)
def make_gradient_of_any_rank(op: ForwardOp) -> list[OperatorDef]:
    maker = registry.own(RANKED[op.definition.type]).code.maker
    assert maker is not None
    return [with_arguments_of(op, made) for made in maker(op)]
