"""A whole model as operators and weights. Types and shapes are followed from node to node with ONNX's inference."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import onnx
from onnx import defs, helper, shape_inference

from opreg.base import dtypes
from opreg.errors import OpregError, suggest
from opreg.ir.tensor import checked_shape
from opreg.onnx.counterparts import schema_in
from opreg.onnx.files import Model
from opreg.onnx.importer.folding import ALWAYS_FOLDED, ONLY_FOLDED, fold
from opreg.onnx.importer.functions import body_of, has_body
from opreg.onnx.importer.idioms import recognised
from opreg.onnx.importer.nets import Importer, Nets, Node, NotKnownYet, Value, importer_for
from opreg.onnx.problems import Problems, fresh_name
from opreg.onnx.tensors import ELEMENT_TYPE, Array, Declared, declared, to_array, to_tensor
from opreg.proto.caffe2_pb2 import NetDef, OperatorDef
from opreg.proto.input_shapes import note_inputs
from opreg.proto.versions import needed_places
from opreg.registry.definitions import of_built_ins

# Other versions of an operator may mean something else, so they are refused.
OLDEST_OPSET, NEWEST_OPSET = 6, 29
_MAX_INFERRED = 64  # elements of a constant
_INVALID = (onnx.checker.ValidationError, shape_inference.InferenceError, ValueError, RuntimeError, IndexError)


class Converted(NamedTuple):
    weights: dict[str, Array]
    init: list[OperatorDef]  # They run once, after the weights are there.
    net: NetDef


class NeedsInputs(OpregError):
    """Nothing stands in the way but unknown shapes, or the unknown values of the inputs in `names`."""

    def __init__(self, message: str, names: Collection[str]) -> None:
        super().__init__(message)
        self.names = names


class Source:
    """A model, read once, which can be converted for several sets of shapes."""

    def __init__(self, model: Model) -> None:
        self.opset = _opset(model)
        if model.functions:
            model = _inlined(model)
        graph = model.graph
        names = [each.name for each in (graph, *graph.input, *graph.output, *graph.initializer)]
        names += [text for node in graph.node for text in (node.op_type, node.domain, *node.input, *node.output)]
        names += [each.name for node in graph.node for each in node.attribute]
        if not all(isinstance(name, str) for name in names):
            raise OpregError("the ONNX model is damaged: a name in it is not UTF-8 text")
        # A part of a message keeps the whole alive, with its weights, so the nodes are copied.
        self.graph = onnx.GraphProto(name=graph.name, node=graph.node)
        self.outputs = [each.name for each in graph.output]
        self.nodes, self.read = _needed(self.graph.node, self.outputs)
        self.given = [*(each.name for each in graph.input), *(each.values.name for each in graph.sparse_initializer)]
        self.faults: list[tuple[str, OpregError]] = []
        self.initializers: dict[str, Array] = {}
        self.inputs: dict[str, Declared] = {}  # Those with an initializer too, which they may replace.
        for tensor in graph.initializer:
            try:
                if tensor.name in self.read:
                    self.initializers[tensor.name] = to_array(tensor)
            except OpregError as error:
                self.faults.append((f"initializer {tensor.name!r}", error))
        for sparse in graph.sparse_initializer:
            self.faults.append((f"initializer {sparse.values.name!r}", OpregError("sparse tensors are not supported")))
        self.defaults = {tensor.name for tensor in graph.initializer}
        for each in graph.input:
            try:
                self.inputs[each.name] = declared(each.type)
            except OpregError as error:
                self.faults.append((f"input {each.name!r}", error))
        self.required = [name for name in self.inputs if name not in self.defaults]

    def convert(self, shapes: Mapping[str, Sequence[int]], values: Mapping[str, Array] | None = None) -> Converted:
        """`shapes` replace the declared ones. The inputs in `values` are taken for constants."""
        for name in shapes:
            if name not in self.inputs:
                raise OpregError(f"the model has no input {name!r}.{suggest(name, self.inputs)}")
        fed = {name: self.inputs[name] for name in (*self.required, *shapes)}
        fed |= {name: Declared(fed[name].dtype, checked_shape(shape)) for name, shape in shapes.items()}
        constants = {name: array for name, array in self.initializers.items() if name not in fed}
        return _Conversion(self, fed, {**constants, **(values or {})}).run()


def _opset(model: Model) -> int:
    versions = [each.version for each in model.opset_import if each.domain in ("", "ai.onnx")]
    newest = defs.onnx_opset_version()
    if versions and not 1 <= versions[0] <= newest:
        raise OpregError(
            f"the model uses ONNX's operator set {versions[0]}; onnx {onnx.__version__} knows those from 1 to {newest}"
        )
    return versions[0] if versions else 0


def _inlined(model: Model) -> Model:
    from onnx import inliner

    try:
        return inliner.inline_local_functions(model)
    except _INVALID as error:
        raise OpregError(f"cannot expand the ONNX model's functions: {error}") from None


def _needed(nodes: Sequence[Any], outputs: Sequence[str]) -> tuple[list[tuple[int, Any]], set[str]]:
    """The nodes that the outputs depend on, with their places, and all the names that are read."""
    read = set(outputs)
    has_subgraphs = any(each.HasField("g") for node in nodes for each in node.attribute)  # They read unlisted names.
    return [(index, nodes[index]) for index in needed_places(nodes, read, keep_all=has_subgraphs)], read


class _Conversion:
    def __init__(self, source: Source, fed: Mapping[str, Declared], constants: Mapping[str, Array]) -> None:
        self.source, self.fed, self.read = source, fed, set(source.read)
        self.inferred: dict[tuple[Any, ...], list[Declared | None]] = {}
        self.importer_for = cache(importer_for)  # For this conversion only, since users may add operators.
        written = (name for node in source.graph.node for name in node.output)
        self.nets = Nets({*source.inputs, *source.defaults, *written})
        self.problems, self.is_hopeless, self.wanted = Problems(), bool(source.faults), set[str]()
        # None stands for what could not be converted, and has been complained of.
        self.values: dict[str, Value | None] = dict.fromkeys([*source.given, *source.defaults])
        for name, (dtype, shape) in fed.items():
            # A model may give one name to sizes that differ, so each gets a symbol of its own.
            free = None if shape is None else tuple(size if isinstance(size, int) else None for size in shape)
            self.values[name] = Value(name, dtype, self.nets.named(name, free))
        for name, data in constants.items():
            self.values[name] = Value(name, data.dtype.name, data.shape, data, True)
        for subject, error in source.faults:
            self.problems.add(subject, error)

    def _complain(self, subject: str, error: OpregError, place: str = "") -> None:
        self.problems.add(subject, error, place)
        if isinstance(error, NotKnownYet):
            self.wanted.update({error.name} & self.fed.keys())
        else:
            self.is_hopeless = True

    def run(self) -> Converted:
        nets, graph = self.nets, self.source.graph
        for index, proto in self.source.nodes:
            try:
                self._node(proto, self.source.opset)
            except OpregError as error:
                subject = proto.op_type if proto.domain in ("", "ai.onnx") else f"{proto.domain}.{proto.op_type}"
                self._complain(subject, error, f"node {proto.name!r}" if proto.name else f"node {index}")
            for name in proto.output:
                self.values.setdefault(name, None)
        for name in dict.fromkeys(self.source.outputs):
            try:
                self._output(name)
            except OpregError as error:
                self._complain(f"output {name!r}", error)
        if self.problems:
            refusal = self.problems.error(f"cannot convert the ONNX model {graph.name!r}")
            raise refusal if self.is_hopeless else NeedsInputs(str(refusal), self.wanted)
        read = set(self.source.outputs)
        main = [nets.main[index] for index in needed_places(nets.main, read)]
        init = [nets.init[index] for index in needed_places(nets.init, read)]
        net = NetDef(name=graph.name or "onnx", op=main, external_output=dict.fromkeys(self.source.outputs))
        of_built_ins(net)
        used = (name for op in main for name in op.input if name in nets.constants)
        net.external_input.extend(dict.fromkeys([*self.fed, *used]))
        note_inputs(net, {n: (dtypes.DATA_TYPE[x.dtype], x.shape) for n, x in self.fed.items() if x.shape is not None})
        return Converted({name: array for name, array in nets.weights.items() if name in read}, init, net)

    def _output(self, name: str) -> None:
        """Every output is written by the net itself, constants too."""
        if name not in self.values:
            raise OpregError("no node gives it")
        value = self.values[name]
        if value is None or (value.name == name and value.data is None and not value.is_constant):
            return
        self.nets.prefix = name
        source = self.nets.blob(replace(value, name="") if value.data is not None else value)
        self.nets.main.append(OperatorDef(type="Copy", input=[source], output=[name]))

    def _node(self, proto: Any, opset: int) -> None:
        for name in proto.input:
            if name and name not in self.values:
                raise OpregError(f"nothing before it gives its input {name!r}")
        outputs = [name for name in proto.output if name]
        if any(name in self.values for name in outputs) or len(set(outputs)) < len(outputs):
            raise OpregError("it writes a name that is already taken")
        inputs = [self.values[name] if name else None for name in proto.input]
        is_blind = any(name and x is None for name, x in zip(proto.input, inputs))
        domain = "" if proto.domain == "ai.onnx" else proto.domain
        schema = None if domain else schema_in(proto.op_type, opset)
        is_folded = not domain and proto.op_type in ALWAYS_FOLDED
        importer = None if is_folded else self.importer_for(domain, proto.op_type, schema)
        is_supported = importer or (not domain and proto.op_type in ONLY_FOLDED) or has_body(schema)
        try:
            types = {} if is_blind or schema is None else self._infer(proto, schema, inputs, opset)
        except OpregError:
            if is_supported:
                raise
            types = {}
        try:
            if not is_supported:
                raise OpregError("the operator is not supported")
            if not domain and (schema is None or not _is_known_version(schema)):
                raise OpregError(f"the operator is not supported in operator set {opset}")
            if not is_blind:
                self._convert(proto, schema, importer, inputs, types)
        except OpregError:  # The nodes after this one can still be looked at.
            self.values |= {name: Value(name, x.dtype, self.nets.named(name, x.shape)) for name, x in types.items()}
            raise

    def _convert(
        self,
        proto: Any,
        schema: Any,
        importer: Importer | None,
        inputs: list[Value | None],
        types: Mapping[str, Declared],
    ) -> None:
        nets, names = self.nets, list(proto.output)
        while len(names) > 1 and not names[-1]:
            names.pop()
        if None in inputs and schema and schema.inputs[-1].option == defs.OpSchema.FormalParameterOption.Variadic:
            raise OpregError("one of its inputs has no name")
        node = Node(proto, schema, [name in self.read for name in names], [types.get(name) for name in names])
        nets.prefix, starts = names[0], (len(nets.init), len(nets.main))
        if schema and (data := fold(node, inputs)) is not None:
            dtype = types[names[0]].dtype if names[0] in types else "int64" if data.dtype == object else data.dtype.name
            data = data if data.dtype == object else data.astype(dtypes.numpy_dtype(dtype), copy=False)
            self.values[names[0]] = Value(names[0], dtype, data.shape, data, data.dtype != object)
        elif importer is None:
            return self._expand(proto, schema, inputs, types)
        else:
            found = importer(nets, node, *inputs)
            results = [recognised(nets, found)] if isinstance(found, Value) else found
            added = [*nets.init[starts[0] :], *nets.main[starts[1] :]]
            for name, value in zip(names, results):
                # A constant output is copied by the net, so here it keeps a name of its own.
                is_renamed = name and not (value.is_constant and name in self.source.outputs)
                if is_renamed and any(value.name in op.output for op in added):
                    nets.rename(added, value.name, name)
                    value = replace(value, name=name)
                if name and value.data is None and value.shape is None:
                    shape = node.shape or (types[name].shape if name in types else None)
                    value = replace(value, shape=nets.named(value.name, shape))
                self.values[name] = value
        if unasked := node.unasked():
            raise OpregError(f"the attribute {', '.join(unasked)} is not supported with this value")

    def _expand(self, proto: Any, schema: Any, inputs: list[Value | None], types: Mapping[str, Declared]) -> None:
        if not has_body(schema):
            raise OpregError("the operator is supported only on constants and shapes")
        body, opset = body_of(
            proto, schema, inputs, types, lambda name: fresh_name(f"{proto.output[0]}/{name}", self.nets.taken)
        )
        needed, read = _needed(body, [name for name in proto.output if name in self.read])
        self.read.update(read)
        for _, each in needed:
            try:
                self._node(each, opset)
            except OpregError as error:
                error.args = (f"ONNX defines it by {each.op_type}: {error}",)
                raise

    def _infer(self, proto: Any, schema: Any, inputs: Sequence[Value | None], opset: int) -> dict[str, Declared]:
        """A model's layers repeat, so most nodes are like an earlier one."""
        if schema.deprecated and schema.name == "GroupNormalization":
            # Models have it, but onnx refuses to look. Its successor differs in the length of scale and bias.
            schema = schema_in(schema.name, NEWEST_OPSET)
            inputs = [*inputs[:1], *(x and Value(x.name, x.dtype) for x in inputs[1:])]
        small = [_shown_to_inference(x) for x in inputs]
        operands = (x and (x.dtype, x.shape, data is not None and data.tobytes()) for x, data in zip(inputs, small))
        attributes = tuple(each.SerializeToString() for each in proto.attribute)
        key = (proto.op_type, opset, attributes, tuple(map(bool, proto.output)), *operands)
        if key not in self.inferred:
            types = {
                n: helper.make_tensor_type_proto(ELEMENT_TYPE[x.dtype], x.shape)
                for n, x in zip(proto.input, inputs)
                if x
            }
            data = {name: to_tensor(each, name) for name, each in zip(proto.input, small) if each is not None}
            try:
                found = shape_inference.infer_node_outputs(
                    schema, proto, types, data, opset_imports=[helper.make_opsetid("", opset)]
                )
            except _INVALID as error:
                raise OpregError(f"it is not valid: {str(error).strip().splitlines()[0][:300]}") from None
            results = (found.get(name) if name else None for name in proto.output)
            self.inferred[key] = [declared(each) if each and each.WhichOneof("value") else None for each in results]
        return {name: each for name, each in zip(proto.output, self.inferred[key]) if each}


def _shown_to_inference(x: Value | None) -> Array | None:
    """Not int32, which some operators take though their inference cannot read it."""
    is_shown = x and x.is_constant and x.data is not None and x.data.size <= _MAX_INFERRED and x.dtype != "int32"
    return x.data if x and is_shown else None


def _is_known_version(schema: Any) -> bool:
    replaced = schema_in(schema.name, OLDEST_OPSET)
    return (replaced.since_version if replaced else 0) <= schema.since_version <= NEWEST_OPSET
