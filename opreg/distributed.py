"""Data-parallel training on MPI: every rank holds the whole model, and trains on its own part of each batch."""

from __future__ import annotations

import multiprocessing

from opreg.model_helper import ModelHelper, check_gradients, device_of_gradient
from opreg.nets.net import BuiltIns
from opreg.nets.references import BlobReference
from opreg.ops.training import mpi
from opreg.proto.caffe2_pb2 import DeviceOption

__all__ = ["data_parallel", "rank", "size"]

# A rank that failed before it had started MPI would leave the others waiting for it. Workers are not ranks.
if mpi.is_launched() and multiprocessing.current_process().name == "MainProcess":
    mpi.job()


def rank() -> int:
    """This process's number in the job, from 0."""
    return mpi.job().rank


def size() -> int:
    """The number of ranks; 1 without `mpiexec`."""
    return mpi.job().size


def data_parallel(model: ModelHelper, bucket_bytes: int | None = None) -> None:
    """Makes the init net give every rank the parameters of rank 0, and the net average their gradients.

    Call it after `model.AddGradientOperators` and before the optimiser. Tensors travel in buckets of `bucket_bytes`.
    """
    check_gradients(model, "data_parallel", unapplied=True)
    mpi.job()  # If MPI is missing, say so now.
    devices = {param: device_of_gradient(model, grad) for param, grad in model.param_to_grad.items()}
    first = next(iter(devices.values()))
    groups: dict[str, tuple[DeviceOption | None, list[BlobReference]]] = {}
    for param in dict.fromkeys(model.GetAllParams("")):
        device = devices.get(param, first)
        groups.setdefault(str(device), (device, []))[1].append(param)
    for device, params in groups.values():
        BuiltIns(model.param_init_net).Broadcast(params, params, bucket_bytes=bucket_bytes, device_option=device)
        grads = [model.param_to_grad[param] for param in params if param in model.param_to_grad]
        BuiltIns(model.net).Allreduce(grads, grads, average=1, bucket_bytes=bucket_bytes, device_option=device)
