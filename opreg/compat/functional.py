"""`caffe2.python.functional`: `Functional.Relu(x)` runs any operator on arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from opreg.errors import OpregError, UnknownNameError
from opreg.nets.native import Workspace
from opreg.nets.references import define_operator
from opreg.proto.caffe2_pb2 import DeviceOption
from opreg.registry import registry
from opreg.schema.model import UNBOUNDED, OpSchema

__all__ = ["Functional"]


class _Outputs(tuple[Any, ...]):
    """Each is found by its position too as `output_0`, by key or attribute."""

    def __getitem__(self, key: Any) -> Any:
        return self._asdict()[key] if isinstance(key, str) else super().__getitem__(key)

    def __getattr__(self, name: str) -> Any:
        return self[name] if name in self._asdict() else object.__getattribute__(self, name)

    def _asdict(self) -> dict[str, Any]:
        return {f"output_{index}": value for index, value in enumerate(self)}


def _run(schema: OpSchema, /, *inputs: Any, num_output: int | None = None, **args: Any) -> _Outputs:
    if num_output is None and schema.max_output == UNBOUNDED:
        raise OpregError(f"{schema.name} has any number of outputs; give num_output")
    count = schema.max_output if num_output is None else num_output
    sources, results = [f"input_{i}" for i in range(len(inputs))], [f"output_{i}" for i in range(count)]
    space, device = Workspace(), args.pop("device_option", None) or DeviceOption()
    for name, value in zip(sources, inputs):
        space.feed_blob(name, value, device)
    space.run(define_operator(schema.name, sources, results, device_option=device, **args))
    return _Outputs(map(space.fetch_blob, results))


class _Functional:
    def __getattr__(self, op_type: str) -> Callable[..., _Outputs]:
        if op_type.startswith("_") or registry.find(op_type) is None:
            raise UnknownNameError(f"{op_type!r} is not a registered operator.{registry.advice(op_type)}")
        return partial(_run, registry.schema(op_type))


Functional = _Functional()
