"""Building a net of operator definitions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain, count
from typing import Any

import numpy as np

from opreg.base import display
from opreg.base.forking import new_lock, paused_collection
from opreg.errors import GradientError, OpregError, UnknownNameError, suggest
from opreg.gradients.backward import backward_pass
from opreg.helptext.text import help_text
from opreg.nets import scopes
from opreg.nets.constants import fill_for
from opreg.nets.references import BlobReference, Names, as_list, blob_name, caller, define_operator, scoped_names
from opreg.nets.references import Name as BlobName
from opreg.nets.stubs.net import OperatorMethods
from opreg.ops.host.python import token_for
from opreg.planner.operations import Origin, Origins, locate_in
from opreg.proto.caffe2_pb2 import PROTO_CUDA, NetDef, OperatorDef
from opreg.proto.netfile import parse_net
from opreg.proto.strings import checked_name, damaged_field
from opreg.proto.versions import Versions
from opreg.registry import Entry, registry
from opreg.registry.definitions import for_saving, hold, holding, list_built_ins, mark_hidden, settled
from opreg.runtime.arrays import as_array

_net_names: dict[str, int] = {}
_naming = new_lock()


def _unique_net_name(base: str) -> str:
    with _naming:
        name = base
        while name in _net_names:
            _net_names[base] += 1
            name = f"{base}_{_net_names[base]}"
        _net_names[name] = 0
        return name


class Net(OperatorMethods):
    """A list of operator definitions. Every registered operator is a method: `net.Relu("x", "y")`.

    Its outputs are a name, a list of names, a count, or left out; the references to them are returned.
    """

    def __init__(self, name_or_proto: str | NetDef) -> None:
        self._net = NetDef()
        if isinstance(name_or_proto, NetDef):
            if field := damaged_field(name_or_proto):
                raise OpregError(f"the NetDef is damaged: {field} is not UTF-8 text")
            self._net.CopyFrom(name_or_proto)
        elif not isinstance(name_or_proto, str):
            raise OpregError(f"a Net is made from a name or a NetDef, found {type(name_or_proto).__name__}")
        base = name_or_proto if isinstance(name_or_proto, str) else self._net.name
        self._net.name = _unique_net_name(checked_name(base) or "net")
        self._origins: dict[int, Origin] = {}
        self._defined: set[str] = set()
        self._indexed = 0, 0  # how many operators and external inputs `_defined` covers
        self._handed_out: set[str] = set()
        self._automatic: dict[str, int] = {}
        self._hold_operators()

    def _hold_operators(self) -> None:
        self._marked_in: object = None  # the state of the registry in which hidden built-ins were last marked
        list_built_ins(self._net, [op.type for op in self.Proto().op if hold(op)])

    def Proto(self) -> NetDef:
        """The definition itself, not a copy."""
        if self._marked_in is not registry.state:
            self._marked_in = registry.state
            mark_hidden(self._net)
        return self._net

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_net": for_saving(self._net), "_marked_in": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._hold_operators()

    def Name(self) -> str:
        return self._net.name

    def __str__(self) -> str:
        return self._net.name

    def __repr__(self) -> str:
        return f"<Net {self._net.name!r} with {len(self._net.op)} operators>"

    def _repr_html_(self) -> str | None:
        return display.to_html(self._net)

    def _known(self) -> set[str]:
        """Blobs that are written or declared. Users may change the proto behind our back."""
        counts = len(self._net.op), len(self._net.external_input)
        if counts != self._indexed:
            self._defined = {*self._net.external_input, *(name for op in self._net.op for name in op.output)}
            self._indexed = counts
        return self._defined

    def BlobIsDefined(self, blob: BlobName) -> bool:
        return blob_name(blob) in self._known()

    def UsesBlob(self, blob: BlobName) -> bool:
        name = blob_name(blob)
        return name in self._net.external_input or any(name in op.input for op in self._net.op)

    def GetBlobRef(self, blob: BlobName) -> BlobReference:
        if not self.BlobIsDefined(blob):
            raise OpregError(f"net {self.Name()!r} has no blob {blob_name(blob)!r}.{suggest(str(blob), self._known())}")
        return BlobReference(blob, self)

    @property
    def external_inputs(self) -> list[BlobReference]:
        return [BlobReference(name, self) for name in self._net.external_input]

    @property
    def external_outputs(self) -> list[BlobReference]:
        return [BlobReference(name, self) for name in self._net.external_output]

    def AddExternalInput(self, *blobs: BlobName) -> Any:
        names = [checked_name(blob_name(blob)) for blob in blobs]
        self._net.external_input.extend(name for name in dict.fromkeys(names) if name not in self._net.external_input)
        references = [BlobReference(name, self) for name in names]
        return references[0] if len(references) == 1 else references

    AddExternalInputs = AddExternalInput

    def AddExternalOutput(self, *blobs: BlobName) -> None:
        names = [str(self.GetBlobRef(blob)) for blob in blobs]
        self._net.external_output.extend(name for name in dict.fromkeys(names) if name not in self._net.external_output)

    AddExternalOutputs = AddExternalOutput

    def NextName(self, prefix: str = "", output_id: int | None = None) -> str:
        """An unused name, to which the name scope is still to be added."""
        base, suffix = f"{self._net.name}/{prefix or 'blob'}", "" if output_id is None else f":{output_id}"
        key = scopes.current.name + base + suffix
        while True:
            number = self._automatic[key] = self._automatic.get(key, 0) + 1
            name = (base if number == 1 else f"{base}_{number}") + suffix
            if scopes.current.name + name not in self._known():
                return name

    def NextScopedBlob(self, prefix: str = "unnamed") -> BlobReference:
        return self.NextBlob(scopes.ScopedName(prefix))

    def NextBlob(self, prefix: str = "unnamed") -> BlobReference:
        """A blob that the net has neither used nor handed out: `prefix`, or else `prefix_auto_0` and so on."""
        names = chain([blob_name(prefix)], (f"{prefix}_auto_{number}" for number in count()))
        name = next(name for name in names if name not in self._handed_out and name not in self._known())
        self._handed_out.add(name)
        return BlobReference(name, self)

    def Const(self, array: Any, blob_out: BlobName | None = None, dtype: Any = None) -> BlobReference:
        """Adds a fill with these values. As in Caffe2, floats become float32, unless `dtype` says otherwise."""
        value = as_array(array if dtype is None else np.asarray(array, dtype))
        fill = fill_for("Const", value.astype(np.float32) if dtype is None and value.dtype == np.float64 else value)
        return getattr(BuiltIns(self), fill.type)([], blob_out, arg=fill.arg)

    def _append(self, op: OperatorDef, inputs: Iterable[str], outputs: Iterable[str], line: tuple[str, int]) -> None:
        known, net = self._known(), self._net
        for name in inputs:
            if name not in known:
                known.add(name)
                net.external_input.append(name)
        known.update(outputs)
        self._origins[self._indexed[0]] = Origin(op.type, *line)
        net.op.append(op)
        self._indexed = self._indexed[0] + 1, len(net.external_input)

    def _extend(self, ops: Iterable[OperatorDef], line: tuple[str, int]) -> None:
        start = len(self._net.op)
        for op in ops:
            self._append(op, op.input, op.output, line)
        list_built_ins(self._net, [op.type for op in self._net.op[start:] if hold(op)])

    def _add_operator(self, entry: Entry, inputs: Names, outputs: Names | int, kwargs: dict[str, Any]) -> Any:
        schema, sources = entry.schema, scoped_names(inputs)
        if outputs is None:
            outputs = schema.min_output
        if type(outputs) is not str and isinstance(outputs, int | np.integer):
            if outputs < 0:
                raise OpregError(f"{schema.name}: the number of outputs cannot be negative, found {outputs}")
            outputs = [self.NextName(schema.name, index if outputs > 1 else None) for index in range(outputs)]
        results = scoped_names(outputs)
        op = holding(define_operator(schema.name, sources, results, **kwargs), entry)
        self._append(op, sources, results, caller())
        if not entry.is_users:
            list_built_ins(self._net, [schema.name])
        references = tuple([BlobReference(name, self) for name in results])
        return references[0] if len(references) == 1 else references or None

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        entry = registry.lookup(op_type)
        if entry is None:
            raise UnknownNameError(f"{op_type!r} is not a registered operator.{registry.advice(op_type, dir(Net))}")
        return _Method(self, entry)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *registry.names()})

    def Python(
        self,
        f: Callable[..., object],
        grad_f: Callable[..., object] | None = None,
        pass_workspace: bool = False,
        grad_output_indices: Iterable[int] | None = None,
        grad_input_indices: Iterable[int] | None = None,
    ) -> Callable[..., Any]:
        """`net.Python(f)(inputs, outputs)` adds an operator that calls `f(inputs, outputs[, workspace])`.

        `grad_f` gets the inputs, the outputs and the outputs' gradients, and writes the inputs' gradients.
        """
        indices = {"grad_output_indices": grad_output_indices, "grad_input_indices": grad_input_indices}
        return partial(BuiltIns(self).Python, token=token_for(f, grad_f, pass_workspace), **indices)

    def AppendNet(self, net: Net | NetDef) -> Net:
        """Add another net's operators to this one's."""
        self._extend(list(definition_of(net)[0].op), caller())
        return self

    def Clone(
        self,
        name: str,
        blob_remap: Mapping[Any, BlobName] | None = None,
        op_id_mask: Iterable[int] | None = None,
    ) -> Net:
        """A copy, with blobs renamed, and only the operators with these indexes."""
        clone, places = Net(name), range(len(self._net.op))
        kept, unique, copy = list(places if op_id_mask is None else op_id_mask), clone.Name(), clone._net
        if any(index not in places for index in kept):
            raise OpregError(f"net {self.Name()!r} has {len(places)} operators; op_id_mask is {kept[:20]}")
        copy.CopyFrom(self.Proto())
        if op_id_mask is not None:
            del copy.op[:]
            copy.op.extend(self._net.op[index] for index in kept)
        if renamed := {blob_name(old): checked_name(blob_name(new)) for old, new in (blob_remap or {}).items()}:
            for names in (
                copy.external_input,
                copy.external_output,
                *(x for op in copy.op for x in (op.input, op.output)),
            ):
                names[:] = [renamed.get(each, each) for each in names]
        copy.name = unique
        clone._origins = {new: self._origins[old] for new, old in enumerate(kept) if old in self._origins}
        return clone

    def ClonePartial(
        self, name: str, inputs: Mapping[BlobName, BlobName] | Iterable[Any], outputs: Names
    ) -> tuple[Net, list[BlobReference]]:
        """The operators that lead from `inputs` to `outputs`, writing under `name/`; and the new outputs.

        `inputs` may map each to a new name. Other blobs that the operators need keep their names.
        """
        listed = inputs.items() if isinstance(inputs, Mapping) else as_list(inputs)
        pairs = [each if isinstance(each, tuple) else (each, each) for each in listed]
        given = {blob_name(old): blob_name(new) for old, new in pairs}
        wanted = [str(self.GetBlobRef(blob)) for blob in as_list(outputs)]
        versions = Versions((op.input, op.output) for op in self._net.op)
        kept = versions.leading_to(wanted, given)
        if shared := set(kept).intersection(versions.leading_to(given, ())):
            raise OpregError(
                f"net {self.Name()!r}: op {min(shared)} is needed for the outputs, but also makes an input"
            )
        part = Versions((self._net.op[index].input, self._net.op[index].output) for index in kept)
        prefix = f"{name}/" if name else ""
        renamed = {blob: prefix + blob for blob in part.writers if blob not in part.external} | given
        clone, results = self.Clone(name, renamed, kept), [renamed.get(blob, blob) for blob in wanted]
        clone._net.external_input[:] = dict.fromkeys(renamed.get(blob, blob) for blob in (*given, *part.external))
        clone._net.external_output[:] = results
        return clone, [BlobReference(blob, clone) for blob in results]

    def RunAllOnGPU(self, gpu_id: int = 0, use_cudnn: bool = False) -> None:
        """Run on this CUDA device every operator that names no device of its own."""
        self._net.device_option.device_type, self._net.device_option.device_id = PROTO_CUDA, gpu_id
        for op in self._net.op if use_cudnn else ():
            op.engine = "CUDNN"

    def AddGradientOperators(
        self, ys: Names | Mapping[BlobName, BlobName | None], skip: int = 0, exact: bool | None = None
    ) -> dict[BlobReference, BlobReference]:
        """Append the backward pass, and give each blob's gradient. On an error the net is unchanged.

        `ys` lists blobs, whose sum is differentiated, or maps each to the blob that holds its gradient. The first
        `skip` operators are left out. Calling this again differentiates the gradient operators too. Gradients
        are `exact`, unless that is False or `opreg.compat` is installed: then they are Caffe2's.
        """
        exact = not registry.follows_caffe2 if exact is None else bool(exact)
        net, seeds, line = self.Proto(), seeds_of(ys), caller()
        ops = list(net.op)
        if not isinstance(skip, int | np.integer) or not 0 <= skip <= len(ops):
            raise GradientError(f"net {net.name!r}: skip must be from 0 to {len(ops)}, found {skip}")
        place = partial(locate_in, net.name, ops, self._origins)
        with paused_collection():
            backward = backward_pass(ops, seeds, net.external_input, place, skip, scopes.current.name, exact)
            if backward.copies:
                self._insert(backward.copies, line)
            self._extend(backward.ops, line)
            return {BlobReference(blob, self): BlobReference(grad, self) for blob, grad in backward.grads.items()}

    def _insert(self, before: Mapping[int, list[OperatorDef]], line: tuple[str, int]) -> None:
        origins, moved = {}, 0
        for index in range(len(self._net.op)):
            for op in before.get(index, ()):
                self._net.op.insert(index + moved, op)
                origins[index + moved] = Origin(op.type, *line)
                moved += 1
            if index in self._origins:
                origins[index + moved] = self._origins[index]
        self._origins = origins
        list_built_ins(self._net, [op.type for ops in before.values() for op in ops])


def seeds_of(ys: Names | Mapping[BlobName, BlobName | None]) -> dict[str, str | None]:
    given = ys if isinstance(ys, Mapping) else dict.fromkeys(as_list(ys))
    return {blob_name(y): None if seed is None else blob_name(seed) for y, seed in given.items()}


class _Method:
    # Its docstring shows the gradient, so it is made only for whoever asks.
    __doc__ = property(lambda self: help_text(self._entry))

    def __init__(self, net: Net, entry: Entry) -> None:
        self._net, self._entry, self.__name__ = net, entry, entry.schema.name

    def __call__(self, inputs: Names = None, outputs: Names | int = None, **kwargs: Any) -> Any:
        return self._net._add_operator(self._entry, inputs, outputs, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> _Method:
        return self  # With this, `help` takes it for a function.


class BuiltIns(OperatorMethods):
    """A net's operator methods as opreg itself calls them, whichever names users have taken."""

    def __init__(self, net: Net) -> None:
        self._net = net

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        return _Method(self._net, registry.own(op_type))


NetLike = Net | NetDef | bytes


def definition_of(net: NetLike, what: str = "the bytes given") -> tuple[NetDef, Origins]:
    """The definition, and the lines that built its operators where those are known."""
    if isinstance(net, Net):
        return net.Proto(), net._origins
    if isinstance(net, bytes | NetDef):
        return settled(parse_net(net, what) if isinstance(net, bytes) else net), {}
    raise OpregError(f"expected a Net, a NetDef or a NetDef's bytes, found {type(net).__name__}")
