"""Blob references, and definitions made from names that scopes apply to."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

from opreg.base.lru import LruCache
from opreg.errors import OpregError, UnknownNameError
from opreg.nets import scopes
from opreg.planner.operations import Origin
from opreg.proto.arguments import add_argument
from opreg.proto.caffe2_pb2 import Argument, DeviceOption, OperatorDef
from opreg.registry import registry
from opreg.registry.definitions import holding

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
# Kept beside the definitions, not in their debug_info, so that saved nets hold no paths.
_lone_origins: LruCache[tuple[OperatorDef, Origin]] = LruCache(1024)
_MAX_REMEMBERED_BYTES = 4096


class BlobReference:
    """A blob's full name, which no scope changes. It compares and hashes as that name."""

    __slots__ = ("_from_net", "_name")

    def __init__(self, name: str | bytes | BlobReference, net: Any = None) -> None:
        self._name, self._from_net = name if type(name) is str else blob_name(name), net

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f'BlobReference("{self._name}")'

    def __hash__(self) -> int:
        return hash(self._name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | bytes | BlobReference) and self._name == blob_name(other)

    def __lt__(self, other: str | BlobReference) -> bool:
        return self._name < blob_name(other)

    def __add__(self, suffix: str) -> BlobReference:
        if not isinstance(suffix, str):
            raise OpregError("only a string can be added to a BlobReference; for arithmetic use net.Add")
        return BlobReference(self._name + suffix, self._from_net)

    def __radd__(self, prefix: str) -> BlobReference:
        if not isinstance(prefix, str):
            raise OpregError("a BlobReference can be added only to a string; for arithmetic use net.Add")
        return BlobReference(prefix + self._name, self._from_net)

    def Net(self) -> Any:
        return self._from_net

    def GetNameScope(self) -> str:
        return self._name[: self._name.rfind("/") + 1]

    def GetUnscopedName(self) -> str:
        return self._name.rpartition("/")[2]

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        """`X.FC([W, b], "Y")` adds an operator to X's net, with X as its first input."""
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        if self._from_net is None:
            raise UnknownNameError(f"{self!r} belongs to no net, so it cannot add {op_type}; call net.{op_type}")
        add = getattr(self._from_net, op_type)

        def with_this_input(inputs: Any = None, *args: Any, **kwargs: Any) -> Any:
            return add([self, *as_list(inputs)], *args, **kwargs)

        return with_this_input


Name = str | bytes | BlobReference
Names = Name | Iterable[Name] | None


def ScopedBlobReference(name: str, net: Any = None) -> BlobReference:
    return BlobReference(scopes.ScopedName(name), net)


def blob_name(blob: Any) -> str:
    if isinstance(blob, BlobReference):
        return blob._name
    if isinstance(blob, str | bytes):  # Escapes keep apart names that differ in bytes that are not UTF-8.
        return str(blob) if isinstance(blob, str) else blob.decode("utf-8", "backslashreplace")
    raise OpregError(f"a blob is named by a string or a BlobReference, found {type(blob).__name__}")


def as_list(blobs: Any) -> list[Any]:
    """A lone name counts as a list of one."""
    if blobs is None:
        return []
    return [blobs] if isinstance(blobs, Name) or not isinstance(blobs, Iterable) else list(blobs)


def scoped_names(blobs: Names) -> list[str]:
    prefix = scopes.current.name
    if type(blobs) is str:
        return [prefix + blobs]
    if isinstance(blobs, set | frozenset) and len(blobs) > 1:
        raise OpregError("the order of an operator's blobs matters, and a set has no order; pass a list")
    return [blob._name if isinstance(blob, BlobReference) else prefix + blob_name(blob) for blob in as_list(blobs)]


def calling_frame() -> FrameType:
    """The innermost frame outside opreg."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame


def caller() -> tuple[str, int]:
    frame = calling_frame()
    return frame.f_code.co_filename, frame.f_lineno


def define_operator(
    operator_type: str,
    inputs: list[str],
    outputs: list[str],
    /,
    name: str = "",
    control_input: Names = None,
    device_option: DeviceOption | None = None,
    arg: Iterable[Argument] | None = None,
    engine: str | None = None,
    debug_info: str | None = None,
    **kwargs: Any,
) -> OperatorDef:
    try:
        op = OperatorDef(type=operator_type, name=name, input=inputs, output=outputs)
        if control_input or arg or engine is not None or debug_info is not None:
            controls = scoped_names(control_input)
            op.MergeFrom(OperatorDef(control_input=controls, arg=arg, engine=engine, debug_info=debug_info))
        if (option := scopes.current.device if device_option is None else device_option) is not None:
            op.device_option.SetInParent()
            op.device_option.CopyFrom(option)
        if (seed := kwargs.pop("random_seed", None)) is not None:
            op.device_option.random_seed = seed
    except (TypeError, ValueError) as error:
        raise OpregError(f"cannot define the operator {operator_type!r}: {error}") from None
    for key, value in kwargs.items():
        add_argument(op, key, value)
    return op


def CreateOperator(
    operator_type: str,
    inputs: Names,
    outputs: Names,
    name: str = "",
    control_input: Names = None,
    device_option: DeviceOption | None = None,
    arg: Iterable[Argument] | None = None,
    engine: str | None = None,
    **kwargs: Any,
) -> OperatorDef:
    """An operator definition; the other keywords become its arguments. It is checked when it is run."""
    names = scoped_names(inputs), scoped_names(outputs)
    op = define_operator(operator_type, *names, name, control_input, device_option, arg, engine, **kwargs)
    is_small = op.ByteSize() <= _MAX_REMEMBERED_BYTES
    if registry.is_users(op.type):
        holding(op, registry.loaded(op.type))
    if is_small:
        _lone_origins.put(id(op), (op, Origin(operator_type, *caller())))  # Holding `op` keeps its id from reuse.
    return op


def origin_of(op: OperatorDef) -> Origin | None:
    found = _lone_origins.get(id(op))
    return found and found[1]
