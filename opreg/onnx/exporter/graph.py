"""A whole net as an ONNX model: its inputs and weights, one name for each version of a blob, and the checks."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import onnx
from onnx import helper

import opreg
from opreg.base import dtypes
from opreg.base.files import atomic_write
from opreg.errors import OpregError, suggest
from opreg.nets.net import Net, definition_of
from opreg.onnx.exporter.counterparts import export_counterpart
from opreg.onnx.exporter.formulas import export_formula
from opreg.onnx.exporter.writer import EXPORTERS, MOVE_DATA, Exporter, Op, Value, Writer
from opreg.onnx.files import Model
from opreg.onnx.problems import Problems, fresh_name
from opreg.onnx.tensors import ELEMENT_TYPE, Array, Declared, to_tensor
from opreg.planner.free_sizes import FreeSizes
from opreg.planner.inference import Inference, Inferred
from opreg.planner.operations import Operations, Origins
from opreg.proto.caffe2_pb2 import NetDef
from opreg.proto.input_shapes import noted_inputs
from opreg.proto.netfile import MAX_NET_BYTES
from opreg.proto.strings import checked_name
from opreg.proto.versions import Versions, needed_places
from opreg.registry import Entry
from opreg.registry.definitions import known_entry
from opreg.runtime import current as workspaces
from opreg.runtime.arrays import as_array, spec_of, to_host
from opreg.runtime.runner import tensor_spec
from opreg.runtime.space import Workspace

OLDEST_OPSET = 14
_WITH_BY_PRODUCTS = ("Concat", "Dropout", "InstanceNorm", "LayerNorm", "LRN", "Reshape", "RMSNorm", "SpatialBN")


def to_onnx(
    net: Net | NetDef,
    init_net: Net | NetDef | None = None,
    *,
    inputs: Mapping[Any, Any] | None = None,
    outputs: Sequence[Any] | None = None,
    opset: int = 20,
    path: str | os.PathLike[str] | None = None,
) -> Model:
    """The operators that `outputs` depend on as an `onnx.ModelProto`, which is also written to `path` if given.

    `inputs` maps each input of the model to a sample array, or to a shape in which a name or `None` leaves a size free.
    The net's other inputs are weights: they come from `init_net`, or without one from the current workspace.
    """
    definition, origins = _definition(net)
    newest = onnx.defs.onnx_opset_version()
    if not isinstance(opset, int) or not OLDEST_OPSET <= opset <= newest:
        raise OpregError(f"opset must be from {OLDEST_OPSET} to {newest}, found {opset!r}")
    wanted = _wanted(definition, [outputs] if isinstance(outputs, str) else outputs)
    places = Versions((op.input, op.output) for op in definition.op).leading_to(wanted, ())
    problems, heading = Problems(), f"cannot export net {definition.name!r} to ONNX"
    for index in places:
        op = definition.op[index]
        entry = known_entry(op)
        if not entry or not (entry.has_formula or _exporter(entry)):
            reason = "it has neither an ONNX counterpart nor a formula" if entry else "unknown operator"
            problems.add(op.type, reason, f"op {index}")
    try:
        built = {position: origins[index] for position, index in enumerate(places) if index in origins}
        ops = Operations([definition.op[index] for index in places], definition.name, origins=built, on_cpu=True)
        versions = Versions(each[1:] for each in ops)
        external = [*versions.external, *sorted(set(wanted) - versions.names)]
        fed, weights = _sources(definition, init_net, inputs, external)
        trials, free = _infer(ops, fed, weights)
    except OpregError:
        if problems:
            raise problems.error(heading) from None
        raise
    graph = _Graph(opset, ops, versions, wanted, fed, weights, trials)
    for position, index in enumerate(places):
        try:
            graph.export(position)
        except OpregError as error:
            problems.add(definition.op[index].type, error, f"op {index}")
    if problems:
        raise problems.error(heading)
    model = graph.model(definition.name or "net", free)
    _check(model, heading)
    if path is not None:
        with atomic_write(path) as file:
            file.write(model.SerializeToString())
    return model


def _definition(net: Net | NetDef) -> tuple[NetDef, Origins]:
    if not isinstance(net, Net | NetDef):
        raise OpregError(f"expected a Net or a NetDef, found {type(net).__name__}")
    return definition_of(net)


def _wanted(net: NetDef, outputs: Sequence[Any] | None) -> list[str]:
    unread: dict[str, None] = {}
    for op in net.op:
        for name in op.input:
            unread.pop(name, None)
        has_by_products = op.type in _WITH_BY_PRODUCTS and not ((entry := known_entry(op)) and entry.is_users)
        unread |= dict.fromkeys(op.output[: 1 if has_by_products else None])
    wanted = list(dict.fromkeys(map(str, outputs or net.external_output or unread)))
    known = {*net.external_input, *(name for op in net.op for name in (*op.input, *op.output))}
    for name in wanted:
        if name not in known:
            raise OpregError(f"net {net.name!r} has no blob {name!r} to export.{suggest(name, known)}")
    if not wanted:
        raise OpregError(f"net {net.name!r} has no outputs to export")
    return wanted


def _sources(
    net: NetDef, init_net: Net | NetDef | None, inputs: Mapping[Any, Any] | None, external: Sequence[str]
) -> tuple[dict[str, Declared], dict[str, Array]]:
    """The model's inputs and its weights."""
    current = store = workspaces.current()
    if init_net is not None:
        store = Workspace(current.root_folder)
        store.run_once(*_definition(init_net))
    noted = {name: Declared(dtypes.from_data_type(code), shape) for name, (code, shape) in noted_inputs(net).items()}
    fed = {name: noted[name] for name in noted if name in external}
    for key, given in (inputs or {}).items():
        name = str(key)
        if name not in external:
            raise OpregError(f"the outputs do not depend on an input {name!r}.{suggest(name, external)}")
        held = current.blobs[name].spec if name in current.blobs and init_net is None else None
        fed[name] = _declare(name, given, noted[name].dtype if name in noted else held.dtype if held else "")
    if not fed and inputs is None:  # What the init net does not make is an input, shaped like the current blob.
        for name in external:
            if (init_net is None or name not in store.blobs) and name in current.blobs:
                fed[name] = Declared(tensor_spec(current, name).dtype, tensor_spec(current, name).shape)
    missing = [name for name in external if name not in fed and name not in store.blobs]
    if missing:
        listed = ", ".join(map(repr, missing[:8])) + (", ..." if len(missing) > 8 else "")
        raise OpregError(f"nothing gives {listed}: an input needs its shape, and a weight an init net or a blob")
    for name in set(external) - set(fed):
        tensor_spec(store, name)
    return fed, {name: to_host(store.read(name)) for name in external if name not in fed}


def _declare(name: str, given: Any, dtype: str) -> Declared:
    """An empty dtype is settled by the operator that reads the input."""
    if not isinstance(given, tuple | list):
        spec = spec_of(as_array(given))
        return Declared(spec.dtype, spec.shape)
    if not all(size is None or isinstance(size, Integral) or (isinstance(size, str) and size) for size in given):
        raise OpregError(f"the shape of {name!r} must hold whole numbers, names or None, found {given!r}")
    return Declared(
        dtype, tuple(int(size) if isinstance(size, Integral) else size and checked_name(size) for size in given)
    )


def _infer(
    ops: Operations, fed: dict[str, Declared], weights: Mapping[str, Array]
) -> tuple[list[list[Inferred]], FreeSizes]:
    """Each operator's operands in each trial, and the free sizes' trial values. Completes `fed`."""
    free, trials = FreeSizes(), list[list[Inferred]]()
    for name, (dtype, shape) in fed.items():
        dims = tuple((f"axis{a}" if a else "batch") if size is None else size for a, size in enumerate(shape or ()))
        fed[name] = Declared(dtype, dims)
    while not trials or (free and len(trials) < 2):
        trial = len(trials)
        sizes = {
            name: [free.tried(n, axis, trial) if isinstance(n, str) else n or 0 for axis, n in enumerate(x.shape or ())]
            for name, x in fed.items()
        }
        types = {name: each.dtype for name, each in fed.items() if each.dtype}
        floats = [t for t in (*types.values(), *(w.dtype.name for w in weights.values())) if t in dtypes.FLOATS]
        if floats and floats[0] != "float32":  # An input that meets float64 weights is float64 too.
            types = dict.fromkeys(fed, floats[0]) | types
        inference = Inference(sizes, types, lambda name: (spec_of(weights[name]), weights[name].copy))
        try:
            trials.append(list(inference.follow(ops)))
        except OpregError as error:
            tried = ", ".join(f"{name} = {values[trial]}" for name, values in free.items())
            raise OpregError(f"{error} (free sizes were tried as {tried})" if free else str(error)) from None
        first_read = {n: s for op, each in zip(ops[::-1], trials[0][::-1]) for n, s in zip(op.inputs, each.inputs) if s}
        for name, each in fed.items():
            fed[name] = each._replace(dtype=each.dtype or (first_read.get(name) or inference.given(name)).dtype)
    return trials, free


class _Graph:
    def __init__(
        self,
        opset: int,
        ops: Operations,
        versions: Versions,
        wanted: Sequence[str],
        fed: Mapping[str, Declared],
        weights: Mapping[str, Array],
        trials: Sequence[Sequence[Inferred]],
    ) -> None:
        self.ops, self.wanted, self.fed, self.weights, self.trials = ops, wanted, fed, weights, trials
        self.g = Writer(opset, {*fed, *weights, *versions.writers})
        self.current = {name: name for name in (*fed, *weights)}
        self.results: dict[str, Value] = {}
        self.versions, self.read = versions, versions.read.union(map(versions.latest, wanted))

    def export(self, position: int) -> None:
        g, (signature, inputs, outputs) = self.g, self.ops[position]
        inferred = [trial[position] for trial in self.trials]
        sources = [self.current.get(name, name) for name in inputs]
        for name in outputs:  # A blob's last version takes its name, unless an input of the model has that.
            is_last = self.versions.writers[name][-1] == position and name not in self.fed and name not in self.weights
            self.current[name] = name if is_last else fresh_name(name, g.taken)
        if _exporter(signature.entry) is None and signature.form is None:
            return
        given = [_value(name, specs) for name, specs in zip(sources, zip(*(each.inputs for each in inferred)))]
        expected = [
            _value(self.current[name], specs) if (name, number) in self.read else None
            for (name, number), specs in zip(self.versions.writes[position], zip(*(each.outputs for each in inferred)))
        ]
        g.prefix, start = outputs[0], len(g.nodes)
        found = _export_operator(g, Op(signature, given, expected))
        for index, (name, value) in enumerate(zip(outputs, expected)):
            if value is not None:
                if index >= len(found) or not found[index]:
                    raise OpregError(f"its output {name!r} has no ONNX counterpart")
                self._rename(found, index, value.name, start)
                self.results[name] = value

    def _rename(self, found: list[str], index: int, new: str, start: int) -> None:
        old, added = found[index], self.g.nodes[start:]
        if found.count(old) > 1 or not any(old in node.output for node in added):
            old = self.g.add("Identity", old)
        for node in self.g.nodes[start:]:
            for names in (node.input, node.output):
                names[:] = [new if name == old else name for name in names]

    def model(self, name: str, free: FreeSizes) -> Model:
        inputs = {n: helper.make_tensor_value_info(n, ELEMENT_TYPE[x.dtype], x.shape) for n, x in self.fed.items()}
        outputs = []
        for blob in self.wanted:
            if blob in self.results:
                y = self.results[blob]
                outputs.append(helper.make_tensor_value_info(y.name, ELEMENT_TYPE[y.dtype], free.recovered(y.trials)))
            elif blob in inputs:
                outputs.append(inputs[blob])
            else:
                weight = self.weights[blob]
                outputs.append(helper.make_tensor_value_info(blob, ELEMENT_TYPE[weight.dtype.name], weight.shape))
        size = sum(array.nbytes for array in self.weights.values())
        if size > MAX_NET_BYTES:
            raise OpregError(f"the weights take {size:,} bytes; the limit for a model is {MAX_NET_BYTES:,}")
        live = {each.name for each in outputs}
        nodes = [self.g.nodes[index] for index in needed_places(self.g.nodes, live)]
        opsets = [helper.make_opsetid("", self.g.opset)]
        model = helper.make_model(
            helper.make_graph(nodes, name, list(inputs.values()), outputs),
            opset_imports=[*opsets, *(helper.make_opsetid(domain, 1) for domain in sorted(self.g.domains))],
            ir_version=helper.find_min_ir_version_for(opsets),
            producer_name="opreg",
            producer_version=opreg.__version__,
        )
        model.graph.initializer.extend(to_tensor(array, n) for n, array in self.weights.items() if n in live)
        model.graph.initializer.extend(tensor for tensor in self.g.initializers if tensor.name in live)
        return model


def _value(name: str, specs: Sequence[Any]) -> Value:
    if None in specs:
        raise OpregError(f"it does not write {name!r}, which is read later")
    return Value(name, specs[0].dtype, tuple(spec.shape for spec in specs))


def _exporter(entry: Entry | None) -> Exporter | None:
    assert entry is not None
    own = None if entry.is_users else EXPORTERS.get(entry.schema.name)
    return own or (export_counterpart if entry.schema.onnx else None)


def _export_operator(g: Writer, op: Op) -> list[str]:
    found: Sequence[Value | str] | None = None
    if exporter := _exporter(op.signature.entry):
        # Few ONNX operators take bfloat16. opreg also computes it in float32, and rounds once.
        widens = (op.is_users or op.type not in MOVE_DATA) and any(x.dtype == "bfloat16" for x in op.inputs)
        wide = op
        if widens:
            inputs = [g.cast(x, "float32") if x.dtype == "bfloat16" else x for x in op.inputs]
            outputs = [replace(y, dtype="float32") if y and y.dtype == "bfloat16" else y for y in op.outputs]
            wide = Op(op.signature, inputs, outputs)
        result = exporter(g, wide, *wide.inputs)
        found = [result] if isinstance(result, str | Value) else result
        if found is not None and widens:
            pairs = zip(found, wide.outputs, op.outputs)
            found = [g.cast(replace(w, name=_name(each)), y.dtype) if w and y else "" for each, w, y in pairs]
    return [_name(each) for each in (export_formula(g, op) if found is None else found)]


def _name(value: Value | str) -> str:
    return value if isinstance(value, str) else value.name


def _check(model: Model, heading: str) -> None:
    """Catches what no exporter looks at, such as a type that ONNX's operator does not take."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        raise OpregError(f"{heading}: {str(error).strip()[:2000]}") from None
