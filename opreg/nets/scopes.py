"""Name and device scopes. Each thread has its own."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from opreg.errors import OpregError
from opreg.proto import caffe2_pb2


class _Scopes(threading.local):
    name = ""
    device: caffe2_pb2.DeviceOption | None = None


current = _Scopes()


def CurrentNameScope() -> str:
    return current.name


def CurrentDeviceScope() -> caffe2_pb2.DeviceOption | None:
    return current.device


@contextmanager
def NameScope(prefix: str, reset: bool = False) -> Iterator[None]:
    """Inside, blob names given as strings to operators gain `prefix/`."""
    if not isinstance(prefix, str):
        raise OpregError(f"a name scope must be a string, found {type(prefix).__name__}")
    with _setting("name", ("" if reset else current.name) + (f"{prefix}/" if prefix else "")):
        yield


def EmptyNameScope() -> AbstractContextManager[None]:
    return NameScope("", reset=True)


@contextmanager
def DeviceScope(scope: caffe2_pb2.DeviceOption | None, node_name: str | None = None) -> Iterator[None]:
    """Inside, new operators and fed blobs go to this device."""
    if not isinstance(scope, caffe2_pb2.DeviceOption) and (scope or not node_name):
        raise OpregError(f"DeviceScope takes a core.DeviceOption(...), found {type(scope).__name__}")
    outer, inner = current.device, caffe2_pb2.DeviceOption(node_name=node_name)
    if scope:
        inner.MergeFrom(scope)
    if outer is not None:  # As in Caffe2, tags add up.
        inner.extra_info[:] = sorted([*inner.extra_info, *outer.extra_info])
    with _setting("device", inner):
        yield


def EmptyDeviceScope() -> AbstractContextManager[None]:
    return _setting("device", None)


@contextmanager
def _setting(scope: str, value: object) -> Iterator[None]:
    outer = getattr(current, scope)
    setattr(current, scope, value)
    try:
        yield
    finally:
        setattr(current, scope, outer)


def DeviceOption(
    device_type: int,
    device_id: int = 0,
    random_seed: int | None = None,
    node_name: str | None = None,
    numa_node_id: int | None = None,
    extra_info: Iterable[str] | None = None,
) -> caffe2_pb2.DeviceOption:
    """`device_type` is `caffe2_pb2.CPU` or `caffe2_pb2.CUDA`."""
    try:
        return caffe2_pb2.DeviceOption(
            device_type=device_type,
            device_id=device_id,
            random_seed=random_seed,
            node_name=node_name,
            numa_node_id=numa_node_id,
            extra_info=extra_info,
        )
    except (TypeError, ValueError) as error:
        raise OpregError(f"DeviceOption takes whole numbers, and a seed from 0 to 2**32 - 1: {error}") from None


def ScopedName(name: str) -> str:
    return current.name + name
