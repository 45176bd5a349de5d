"""`core.C` and `workspace.C`: the part of Caffe2's native module that scripts use."""

from __future__ import annotations

from typing import Any

from opreg.backends import CPU
from opreg.errors import OpregError, prefixed
from opreg.formats import blob_proto, databases
from opreg.nets.net import Net, NetLike, definition_of
from opreg.nets.plans import ExecutionStep, Plan, plan_of
from opreg.nets.references import Name, blob_name
from opreg.proto.caffe2_pb2 import DeviceOption, NetDef, OperatorDef, PlanDef, TensorProto
from opreg.registry import registry
from opreg.registry.signatures import device_number
from opreg.runtime import space
from opreg.runtime.current import current
from opreg.runtime.execution_steps import run_plan
from opreg.schema import model


class Blob:
    """A blob of one workspace."""

    def __init__(self, store: space.Workspace, name: Name) -> None:
        self._store, self._name = store, blob_name(name)

    def feed(self, arg: Any, device_option: DeviceOption | None = None, copy: bool = True) -> bool:
        if device_option is not None and not isinstance(device_option, DeviceOption):
            raise OpregError(f"device_option must be a core.DeviceOption(...), found {type(device_option).__name__}")
        value = blob_proto.array_of(arg) if isinstance(arg, TensorProto) else arg
        self._store.feed(self._name, value, device_number(device_option) if device_option else CPU, copy)
        return True

    def fetch(self) -> Any:
        return self._store.fetch(self._name)

    def serialize(self, name: Name) -> bytes:
        return next(blob_proto.encode(blob_name(name), self.fetch()))

    def deserialize(self, content: bytes, device_option: DeviceOption | None = None) -> None:
        try:
            if not isinstance(content, bytes):
                raise OpregError(f"expected bytes, found {type(content).__name__}")
            value = blob_proto.assemble([blob_proto.decode(content)])
        except OpregError as error:
            raise prefixed(f"cannot deserialize {self._name!r}", error) from None
        self.feed(value, device_option)


class CreatedNet:
    def __init__(self, store: space.Workspace, name: str) -> None:
        self._store, self._name = store, name

    def run(self) -> None:
        with self._store.lock:
            runner = self._store.net(self._name)
            (runner.shortcut or runner.run)()


class _Current:
    def __get__(self, instance: object, owner: type[Workspace]) -> Workspace:
        handle = object.__new__(owner)
        handle._store = current()
        return handle


class Workspace:
    """A workspace as an object, apart from the named ones. `Workspace.current` is the current one of those."""

    current = _Current()

    def __init__(self) -> None:
        self._store = space.Workspace()

    @property
    def blobs(self) -> dict[str, Blob]:
        return {name: Blob(self._store, name) for name in self._store.names()}

    @property
    def nets(self) -> dict[str, CreatedNet]:
        return {name: CreatedNet(self._store, name) for name in self._store.nets}

    def create_blob(self, name: Name) -> Blob:
        self._store.create(blob_name(name))
        return Blob(self._store, name)

    def feed_blob(self, name: Name, arr: Any, device_option: DeviceOption | None = None) -> bool:
        return Blob(self._store, name).feed(arr, device_option)

    def fetch_blob(self, name: Name) -> Any:
        return Blob(self._store, name).fetch()

    def create_net(self, net: NetLike, overwrite: bool = False) -> CreatedNet:
        definition, origins = definition_of(net)
        self._store.create_net(definition, origins, overwrite=overwrite)
        return CreatedNet(self._store, definition.name)

    def run(self, obj: OperatorDef | Net | NetDef | Plan | ExecutionStep | PlanDef) -> None:
        """Runs an operator or a net once, or a plan."""
        if isinstance(obj, Plan | ExecutionStep | PlanDef):
            run_plan(self._store, *plan_of(obj))
        elif isinstance(obj, Net | NetDef):
            self._store.run_once(*definition_of(obj))
        elif isinstance(obj, OperatorDef):
            self._store.run_once(obj)
        else:
            raise OpregError(f"run takes an operator, a net or a plan, found {type(obj).__name__}")


class C:
    Mode = databases.Mode
    Workspace = Workspace
    create_db = databases.Database

    class OpSchema:
        @staticmethod
        def get(op_type: str) -> model.OpSchema | None:
            return registry.find(op_type)
