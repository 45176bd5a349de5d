"""Caffe2's `workspace`: feed and fetch blobs, run operators and nets, infer shapes and costs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import partial
from numbers import Integral
from operator import index
from typing import Any
from weakref import WeakKeyDictionary, ref

from numpy import ndarray

from opreg.backends import CPU
from opreg.base import dtypes
from opreg.core import GlobalInit
from opreg.errors import OpregError
from opreg.nets import scopes
from opreg.nets.native import Blob, C
from opreg.nets.net import Net, NetLike, definition_of
from opreg.nets.plans import PlanLike, plan_of
from opreg.nets.references import Name, Names, as_list, blob_name, origin_of
from opreg.nets.serving import Predictor
from opreg.planner.inference import Cost, Inference, infer_operator
from opreg.planner.operations import Operations
from opreg.proto.arguments import operator_of
from opreg.proto.caffe2_pb2 import DeviceOption, NetDef, OperatorDef
from opreg.registry import registry
from opreg.runtime.current import (
    CurrentWorkspace,
    ResetWorkspace,
    RootFolder,
    SwitchWorkspace,
    WorkspaceGuard,
    Workspaces,
    chosen,
    current,
    spaces,
)
from opreg.runtime.execution_steps import run_plan
from opreg.runtime.runner import NetRunner, tensor_for_inference

__all__ = [
    "BenchmarkNet",
    "Blobs",
    "C",
    "CreateBlob",
    "CreateNet",
    "CurrentWorkspace",
    "DeserializeBlob",
    "FeedBlob",
    "FetchBlob",
    "FetchBlobs",
    "GetOperatorCost",
    "GlobalInit",
    "HasBlob",
    "InferShapesAndTypes",
    "Nets",
    "NumCudaDevices",
    "Predictor",
    "RegisteredOperators",
    "ResetWorkspace",
    "RootFolder",
    "RunNet",
    "RunNetOnce",
    "RunOperatorOnce",
    "RunOperatorsOnce",
    "RunPlan",
    "SerializeBlob",
    "SwitchWorkspace",
    "WorkspaceGuard",
    "Workspaces",
    "blobs",
]

_sources: WeakKeyDictionary[NetRunner, Callable[[], Net | None]] = WeakKeyDictionary()


def FeedBlob(name: Name, arr: Any, device_option: DeviceOption | None = None, copy: bool = True) -> bool:
    """Store a copy of an array, on the device in scope. With `copy=False` a dense, writable array is shared."""
    option = scopes.current.device if device_option is None else device_option
    if option is None and type(name) is str and type(arr) is ndarray:  # The usual call, which should cost little.
        current().feed(name, arr, CPU, copy)
        return True
    return Blob(current(), name).feed(arr, option, copy)


def FetchBlob(name: Name, copy: bool = True) -> Any:
    """A NumPy copy of a blob. With `copy=False`, its own memory and device; later runs and feeds change it."""
    space, name = current(), name if type(name) is str else blob_name(name)
    try:
        return space.fetch(name, copy)
    except OpregError:
        for runner in list(space.nets.values()):
            source = _sources.get(runner, lambda: None)()
            if source and name not in runner.versions.writers and any(name in op.output for op in source.Proto().op):
                raise OpregError(
                    f"the blob {name!r} is written by an operator that was added to net {runner.ops.name!r} after "
                    "CreateNet, which takes a snapshot; call CreateNet(net, overwrite=True) and run it again"
                ) from None
        raise


def FetchBlobs(names: Iterable[Name]) -> list[Any]:
    return [FetchBlob(name) for name in as_list(names)]


def SerializeBlob(name: Name) -> bytes:
    """A blob as a `BlobProto` in Caffe2's wire format."""
    return Blob(current(), name).serialize(name)


def DeserializeBlob(name: Name, content: bytes) -> None:
    """Feed what `SerializeBlob` gave."""
    Blob(current(), name).deserialize(content, scopes.current.device)


def Blobs() -> list[str]:
    return current().names()


def HasBlob(name: Name) -> bool:
    return blob_name(name) in current().blobs


def CreateBlob(name: Name) -> bool:
    current().create(blob_name(name))
    return True


class _BlobsByName:
    """`workspace.blobs[name]` fetches, and assigning to it feeds."""

    __getitem__ = staticmethod(FetchBlob)
    __setitem__ = staticmethod(FeedBlob)
    __contains__ = staticmethod(HasBlob)

    def __iter__(self) -> Iterator[str]:
        return iter(Blobs())

    def __len__(self) -> int:
        return len(Blobs())


blobs = _BlobsByName()


def RegisteredOperators() -> list[str]:
    return registry.names()


def RunOperatorOnce(operator: OperatorDef | bytes) -> bool:
    operator = operator_of(operator)
    origin = origin_of(operator)
    current().run_once(operator, origin and {0: origin})
    return True


def RunOperatorsOnce(operators: Iterable[OperatorDef | bytes]) -> bool:
    for operator in as_list(operators):
        RunOperatorOnce(operator)
    return True


def RunNetOnce(net: NetLike) -> bool:
    current().run_once(*definition_of(net))
    return True


def CreateNet(net: NetLike, overwrite: bool = False, input_blobs: Names = None, keep: Names = None) -> bool:
    """Check a snapshot of the net, and make it ready for `RunNet`. Its inputs must exist, or be in `input_blobs`.

    With `keep`, only those blobs, the external outputs and the inputs that the net updates are stored.
    """
    kept = None if keep is None else [blob_name(name) for name in as_list(keep)]
    inputs = [blob_name(name) for name in as_list(input_blobs)]
    runner = current().create_net(*definition_of(net), kept, overwrite, inputs)
    if isinstance(net, Net):
        _sources[runner] = ref(net)
    return True


def Nets() -> list[str]:
    return list(current().nets)


def _net_name(net: Net | NetDef | str) -> str:
    return net if isinstance(net, str) else net.name if isinstance(net, NetDef) else definition_of(net)[0].name


def RunNet(name: Net | NetDef | str, num_iter: int = 1, allow_fail: bool = False) -> bool:
    """Run a created net `num_iter` times. With `allow_fail`, a failed run is logged and gives False."""
    space = spaces[chosen.name]
    key = name if type(name) is str else name._net.name if type(name) is Net else _net_name(name)
    with space.lock:
        runner = space.nets.get(key) or space.net(key)
        try:
            if num_iter == 1:
                (runner.shortcut or runner.run)()
                return True
            if not isinstance(num_iter, Integral) or num_iter < 0:
                raise OpregError(f"num_iter must be a whole number, 0 or more; found {num_iter!r}")
            for _ in range(num_iter):
                (runner.shortcut or runner.run)()
        except OpregError as error:
            if not allow_fail:
                raise
            import logging

            logging.getLogger("opreg").warning("%s", error)
            return False
    return True


def RunPlan(plan_or_step: PlanLike) -> bool:
    """Run a plan's steps in order. Its nets are created, in place of any that have their names."""
    run_plan(current(), *plan_of(plan_or_step))
    return True


def BenchmarkNet(
    name: Net | NetDef | str, warmup_runs: int = 1, main_runs: int = 10, run_individual: bool = True
) -> list[float]:
    """Run a created net and print its time; with `run_individual` also what was fused, and each step's time and rates.

    Gives milliseconds for a run, then for each operator. Operators that were fused share their step's time equally.
    """
    from opreg.runtime.profiling import profile_net

    profile = profile_net(current().net(_net_name(name)), warmup_runs, main_runs, run_individual)
    print(profile)
    return [1e3 * seconds for seconds in (profile.seconds, *(profile.by_operator() if run_individual else ()))]


def _dimensions(name: Name, dims: Any) -> list[int]:
    try:
        return list(map(index, dims))
    except TypeError:
        raise OpregError(f"the dimensions of {blob_name(name)!r} must be whole numbers, found {dims!r}") from None


def InferShapesAndTypes(
    nets: Sequence[NetLike],
    blob_dimensions: Mapping[Name, Sequence[int]] | None = None,
    nets_proto: bool = False,
    blob_types: Mapping[Name, int] | None = None,
) -> tuple[dict[str, list[int]], dict[str, int]]:
    """Each blob's dimensions and `DataType` after the nets, without running them.

    Inputs that `blob_dimensions` leaves out are looked up in the workspace. A mismatch or a missing input is an error.
    """
    shapes = {blob_name(name): _dimensions(name, dims) for name, dims in (blob_dimensions or {}).items()}
    types = {blob_name(name): dtypes.from_data_type(number) for name, number in (blob_types or {}).items()}
    inference = Inference(shapes, types, partial(tensor_for_inference, current()))
    for net in as_list(nets):
        list(inference.follow(Operations.of(*definition_of(net), on_cpu=True)))
    specs = {name: inference.given(name) for name in shapes}
    if blob_dimensions is None:
        specs = {name: blob.spec for name, blob in current().blobs.items() if blob.spec}
    specs |= inference.specs
    return {n: list(s.shape) for n, s in specs.items()}, {n: dtypes.DATA_TYPE[s.dtype] for n, s in specs.items()}


def GetOperatorCost(operator: OperatorDef | bytes, blobs: Names = None) -> Cost:
    """(flops, bytes written, bytes read) on these blobs of the workspace; by default on the operator's own inputs."""
    op = deepcopy(operator_of(operator))
    if blobs is not None:
        op.input[:] = [blob_name(name) for name in as_list(blobs)]
    return infer_operator(op, partial(tensor_for_inference, current())).cost


def NumCudaDevices() -> int:
    """0 without CuPy or a driver."""
    from opreg.backends.cuda import device_count

    return device_count()


def __getattr__(name: str) -> bool:
    # Worked out on demand, so that importing this module does not import CuPy.
    if name in ("has_gpu_support", "has_cuda_support"):
        return NumCudaDevices() > 0
    raise AttributeError(f"module 'opreg.workspace' has no attribute {name!r}")
