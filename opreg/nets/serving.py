"""Serving a trained net from a workspace of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from opreg.backends import CPU
from opreg.errors import OpregError, suggest
from opreg.nets.net import NetLike, definition_of
from opreg.nets.references import Name, blob_name
from opreg.proto.versions import Versions, final_outputs
from opreg.runtime.space import Workspace


def is_exported_input(value: Any) -> bool:
    """Whether this is what `Export` puts in a GivenTensorFill in place of an input."""
    return value.shape == (1, 1) and value.dtype == "float32" and not any(value.tobytes())


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


class Predictor:
    """Runs `init_net` once, and `predict_net` on each `run`. Each is a Net, a NetDef or its bytes.

    Only the weights and the outputs are stored. Threads may share a predictor; their runs take turns.
    """

    def __init__(self, init_net: NetLike, predict_net: NetLike) -> None:
        net, origins = definition_of(predict_net, "predict_net")
        if not net.op:
            raise OpregError("predict_net has no operators; it is empty, cut off or not a net")
        versions = Versions((op.input, op.output) for op in net.op)
        self._outputs = final_outputs(net)
        self._declared = list(dict.fromkeys([*net.external_input, *versions.external]))
        self._space = space = Workspace()
        self._set_aside: dict[str, tuple[Any, Any]] = {}
        kept = [name for name in self._outputs if name in versions.names or name not in self._declared]
        self._runner = space.create_net(net, origins, kept, input_blobs=self._declared)
        init, init_origins = definition_of(init_net, "init_net")
        space.run_once(init, init_origins)
        ops, readers = self._runner.ops, versions.external
        self._devices = {name: ops[index].signature.device for name, index in readers.items()}
        read = [name for name in self._declared if name in readers]
        self._required = {name for name in read if space.blobs[name].value is None}
        self._inputs = [
            name for name in read if name in self._required or self._is_stand_in(name, ops[readers[name]].inputs[0])
        ]
        unread = [name for name in self._declared if name not in readers and space.blobs[name].value is None]
        if not self._required and unread[:1] == self._declared[:1]:  # Then a weight of zeros is no stand-in.
            self._inputs = unread
        if not self._inputs:  # An init net that was written by hand may fill the input with zeros of its full shape.
            first = [name for name in read if name == ops[readers[name]].inputs[0] and space.blobs[name].spec]
            self._inputs = [name for name in first if not space.fetch(name).any()]
        # Export's own stand-ins would broadcast as zeros if a run left them out.
        given = {name for op in init.op if op.type == "GivenTensorFill" for name in op.output}
        self._required.update(name for name in given.intersection(self._inputs) if is_exported_input(space.fetch(name)))

    def _is_stand_in(self, name: str, first_input: str) -> bool:
        """Exported init nets fill each input with one zero. A lone bias looks the same, but is never read first."""
        spec = self._space.blobs[name].spec
        is_small = spec is not None and spec.size <= 1 and (name == first_input or spec.shape == (1, 1))
        return is_small and not self._space.fetch(name).any()

    def _positional(self, count: int) -> list[str]:
        """The inputs that are not weights, if they are as many; else Caffe2's choice, the first external inputs."""
        for names in (self._inputs, [name for name in self._inputs if name in self._required]):
            if len(names) == count:
                return names
        names = self._declared[:count]
        if len(names) < count or not (set(names) <= set(self._inputs) or set(names) >= set(self._inputs)):
            raise OpregError(
                f"the net's inputs are {_listed(self._inputs or self._declared) or 'none'}, but {count} array(s) "
                "were given; pass {name: array} to say which is which"
            )
        return names

    def run(self, inputs: Mapping[Name, Any] | Sequence[Any]) -> list[Any]:
        """Copies of the net's external outputs; if it declares none, of the results that nothing reads."""
        with self._space.lock:
            fed = self._named(inputs)
            self._keep_defaults(fed)
            for name, value in fed.items():
                self._space.feed(name, value, self._devices.get(name, CPU))
            # What a run has replaced was a stand-in, so later runs must not compute with its zeros.
            self._required.update(name for name in self._inputs if name in fed)
            (self._runner.shortcut or self._runner.run)()
            return [self._space.fetch(name) for name in self._outputs]

    def _keep_defaults(self, fed: Mapping[str, Any]) -> None:
        """What the init net gave is set aside while runs give their own, and comes back for a run that does not."""
        blobs = self._space.blobs
        for name in self._set_aside.keys() - fed.keys():
            blobs[name].set(*self._set_aside.pop(name))
        for name in fed.keys() - self._set_aside.keys() - self._required:
            self._set_aside[name] = blobs[name].value, blobs[name].spec
            blobs[name].set(None, None)

    def _named(self, inputs: Mapping[Name, Any] | Sequence[Any]) -> dict[str, Any]:
        if isinstance(inputs, Mapping):
            fed = {blob_name(name): value for name, value in inputs.items()}
        elif isinstance(inputs, list | tuple):
            fed = dict(zip(self._positional(len(inputs)), inputs))
        else:
            raise OpregError(f"run takes {{name: array}} or a list of arrays, found {type(inputs).__name__}")
        for name in fed:
            if name not in self._devices and name not in self._declared:
                advice = suggest(name, self._declared) or f" Its inputs are {_listed(self._inputs or self._declared)}."
                raise OpregError(f"the net has no input {name!r}.{advice}")
        if not self._required <= fed.keys():
            missing = [name for name in self._inputs if name in self._required and name not in fed]
            raise OpregError(f"the net reads {_listed(missing)}, which neither the init net nor this run gives")
        return fed
