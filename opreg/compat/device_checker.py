"""`caffe2.python.device_checker`: whether devices agree on an operator or a net."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from opreg.nets.native import Workspace
from opreg.nets.net import NetLike, definition_of
from opreg.nets.references import Name, blob_name
from opreg.proto.caffe2_pb2 import DeviceOption, NetDef, OperatorDef

__all__ = ["DeviceChecker"]


class DeviceChecker:
    """Each device must match the first within `threshold * (1 + abs(value))`. What does not is printed."""

    def __init__(self, threshold: float, device_options: Sequence[DeviceOption]) -> None:
        self._threshold, self._device_options = threshold, device_options

    def CheckSimple(
        self,
        op: OperatorDef,
        inputs: Sequence[Any],
        outputs_to_check: Sequence[int],
        input_device_options: Mapping[str, DeviceOption] | None = None,
    ) -> bool:
        names = [op.output[position] for position in outputs_to_check]
        return self._agree(NetDef(op=[op]), dict(zip(op.input, inputs)), names, input_device_options or {})

    def CheckNet(
        self,
        net: NetLike,
        inputs: Mapping[Name, Any] | None = None,
        blobs_to_check: Sequence[Name] | None = None,
        ignore: Collection[Name] | None = None,
    ) -> bool:
        definition = definition_of(net)[0]
        names = [name for op in definition.op for name in op.output] if blobs_to_check is None else blobs_to_check
        return self._agree(definition, inputs or {}, [blob_name(x) for x in names if x not in (ignore or ())], {})

    def _agree(
        self, net: NetDef, inputs: Mapping[Any, Any], names: Sequence[str], placed: Mapping[str, DeviceOption]
    ) -> bool:
        results = []
        for option in self._device_options:
            space, moved = Workspace(), NetDef(name=net.name, op=net.op)
            for op in moved.op:
                op.device_option.CopyFrom(option)
            for name, value in inputs.items():
                space.feed_blob(name, value, placed.get(name, option))
            space.run(moved)
            results.append({name: np.asarray(space.fetch_blob(name)) for name in names})
        failures = [
            f"device option {index} differs from the first in {name!r}:\n{value}\n{results[0][name]}"
            for index, result in enumerate(results[1:], 1)
            for name, value in result.items()
            if value.shape != results[0][name].shape
            or not np.allclose(value, results[0][name], self._threshold, self._threshold, equal_nan=True)
        ]
        for failure in failures:
            print(failure)
        return not failures
