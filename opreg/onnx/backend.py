"""ONNX's standard back end interface: `prepare(model).run(inputs)`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import defs, helper
from onnx.backend.base import BackendRep, namedtupledict

from opreg import workspace
from opreg.backends import CPU
from opreg.base.forking import new_lock
from opreg.base.lru import LruCache
from opreg.errors import OpregError, suggest
from opreg.onnx.files import Model, as_model
from opreg.onnx.importer.graph import Converted, NeedsInputs, Source
from opreg.onnx.tensors import ELEMENT_TYPE, Array
from opreg.proto.caffe2_pb2 import PROTO_CPU, PROTO_CUDA, DeviceOption, NetDef
from opreg.registry.definitions import of_built_ins
from opreg.registry.signatures import device_number
from opreg.runtime.arrays import as_array, is_dense, spec_of, to_host
from opreg.runtime.space import Workspace

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_KEPT_CONVERSIONS = 4  # Each holds its own packed copy of the weights.


def prepare(model: Model | bytes | str | os.PathLike[str], device: str = "CPU", **unused: Any) -> PreparedModel:
    """Convert a model for "CPU", "CUDA" or "CUDA:1". Whatever it has that is not supported is refused here."""
    return PreparedModel(Source(as_model(model)), _device_option(device))


def run_model(model: Model, inputs: Any, device: str = "CPU", **unused: Any) -> tuple[Array, ...]:
    return prepare(model, device).run(inputs)


def run_node(
    node: Any, inputs: Any, device: str = "CPU", outputs_info: Any = None, opset_version: int = 0, **unused: Any
) -> tuple[Array, ...]:
    """One node, with the meaning that it has in `opset_version`, by default the newest."""
    arrays = _by_name(inputs, [name for name in node.input if name])
    specs = {name: spec_of(array) for name, array in arrays.items()}
    declared = [helper.make_tensor_value_info(name, ELEMENT_TYPE[x.dtype], x.shape) for name, x in specs.items()]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = helper.make_opsetid("", opset_version or defs.onnx_opset_version())
    model = helper.make_model(helper.make_graph([node], node.op_type, declared, outputs), opset_imports=[opset])
    return run_model(model, arrays, device)


def is_compatible(model: Model, device: str = "CPU", **unused: Any) -> bool:
    try:
        Source(as_model(model)).convert({})
    except OpregError as error:
        if not isinstance(error, NeedsInputs):
            return False
    return supports_device(device)


def supports_device(device: str) -> bool:
    try:
        option = _device_option(device)
    except OpregError:
        return False
    return option.device_type == PROTO_CPU or option.device_id < workspace.NumCudaDevices()


def _device_option(device: str) -> DeviceOption:
    match = re.fullmatch(r"(CPU|CUDA)(?::(\d{1,4}))?", str(device).upper())
    if not match:
        raise OpregError(f"the device must be 'CPU', 'CUDA' or 'CUDA:<number>', found {device!r}")
    return DeviceOption() if match[1] == "CPU" else DeviceOption(device_type=PROTO_CUDA, device_id=int(match[2] or 0))


def _by_name(inputs: Any, names: Sequence[str]) -> dict[str, Array]:
    if not isinstance(inputs, Mapping):
        listed = inputs if isinstance(inputs, list | tuple) else [inputs]
        if len(listed) != len(names):
            raise OpregError(f"the model takes {len(names)} input(s) ({', '.join(names)}), found {len(listed)}")
        inputs = dict(zip(names, listed))
    return {name: as_array(value) for name, value in inputs.items()}


class _Loaded:
    """One conversion, in a workspace of its own."""

    def __init__(self, converted: Converted, device: DeviceOption) -> None:
        weights, init, net = converted
        self._space, self._device = Workspace(), device_number(device)
        for name, array in weights.items():
            # Nothing writes to a weight, so all conversions share the model's one array.
            if self._device == CPU and is_dense(array) and name not in net.external_output:
                self._space.create(name).set(array, spec_of(array))
            else:
                self._space.feed(name, array, self._device)
        if init:
            self._space.run_once(of_built_ins(NetDef(name=f"{net.name}_init", op=init, device_option=device)))
        net.device_option.CopyFrom(device)
        self._net = self._space.create_net(net, keep=[], input_blobs=net.external_input)

    def run(self, arrays: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        for name, array in arrays.items():
            self._space.feed(name, array, self._device)
        (self._net.shortcut or self._net.run)()
        return [self._space.fetch(name) for name in outputs]


class PreparedModel(BackendRep):
    """A model whose operators depend on sizes that it leaves free is converted again for each set of them."""

    def __init__(self, source: Source, device: DeviceOption) -> None:
        self._source, self._device = source, device
        self._results = namedtupledict("Outputs", source.outputs)
        self._lock = new_lock()
        self._special: LruCache[_Loaded] = LruCache(_KEPT_CONVERSIONS)
        self._general: _Loaded | None = None
        self._deciding: list[str] = []  # The inputs whose values the conversion needs.
        try:
            self._general = _Loaded(source.convert({}), device)
        except NeedsInputs as needed:
            self._deciding = sorted(needed.names)

    def run(self, inputs: Any, **unused: Any) -> tuple[Array, ...]:
        """`inputs` is a dict, a list in the model's order, or a lone array. Results can be looked up by name too."""
        arrays = _by_name(inputs, self._source.required)
        self._check(arrays)
        with self._lock:
            is_plain = len(arrays) == len(self._source.required)
            loaded = self._general if self._general and is_plain else self._converted_for(arrays)
            return self._results(*loaded.run(arrays, self._source.outputs))

    def _check(self, arrays: Mapping[str, Array]) -> None:
        declared = self._source.inputs
        for name, array in arrays.items():
            if name not in declared:
                raise OpregError(f"the model has no input {name!r}.{suggest(str(name), declared)}")
            dtype, shape = declared[name]
            fits = shape is None or (
                len(shape) == array.ndim and all(not isinstance(n, int) or n == m for n, m in zip(shape, array.shape))
            )
            if not fits or spec_of(array).dtype != dtype:
                wanted = dtype if shape is None else f"{dtype} of shape {shape}"
                raise OpregError(f"the input {name!r} must be {wanted}, found {array.dtype} of shape {array.shape}")
        if missing := [name for name in self._source.required if name not in arrays]:
            raise OpregError(f"the model also needs the input(s) {', '.join(map(repr, missing))}")

    def _converted_for(self, arrays: Mapping[str, Array]) -> _Loaded:
        shapes = {name: array.shape for name, array in sorted(arrays.items())}
        while True:
            values = {name: np.array(to_host(arrays[name])) for name in self._deciding if name in arrays}
            key = (*shapes.items(), *((name, value.tobytes()) for name, value in values.items()))
            if loaded := self._special.get(key):
                return loaded
            try:
                self._special.put(key, _Loaded(self._source.convert(shapes, values), self._device))
            except NeedsInputs as needed:
                if set(needed.names) <= set(self._deciding):
                    raise
                self._deciding = sorted({*self._deciding, *needed.names})
