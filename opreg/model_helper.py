"""Caffe2's `model_helper`: a net together with its parameters and the net that initialises them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any

from opreg.errors import GradientError, OpregError, UnknownNameError, suggest
from opreg.nets import scopes
from opreg.nets.net import BuiltIns, Net, NetLike, definition_of
from opreg.nets.references import BlobReference, Name, Names, as_list, blob_name, scoped_names
from opreg.nets.stubs.net import OperatorMethods
from opreg.ops.host import model_blobs
from opreg.planner.operations import Operations
from opreg.proto.caffe2_pb2 import DeviceOption, NetDef, OperatorDef
from opreg.proto.versions import Versions
from opreg.registry import registry
from opreg.registry.definitions import known_entry
from opreg.runtime.current import current

__all__ = ["ExternalInitializer", "ExtractPredictorNet", "Initializer", "ModelHelper", "ParameterTags"]


class ParameterTags:
    """Weights are what weight decay applies to. Computed parameters, such as running means, get no gradient step."""

    WEIGHT = "WEIGHT"
    BIAS = "BIAS"
    COMPUTED_PARAM = "COMPUTED_PARAM"


class BuiltInFill(str):
    """The name of a fill that opreg chooses itself."""


class Initializer:
    """A fill operator and its arguments, all but the shape."""

    def __init__(self, operator_name: str, **kwargs: Any) -> None:
        self.operator_name, self.operator_kwargs = operator_name, kwargs

    def create_param(self, param_name: BlobReference, init_net: Net, shape: Sequence[int]) -> None:
        fills = BuiltIns(init_net) if isinstance(self.operator_name, BuiltInFill) else init_net
        getattr(fills, self.operator_name)([], param_name, **{"shape": shape, **self.operator_kwargs})


class ExternalInitializer(Initializer):
    """For a parameter that is fed, loaded or filled by another model."""

    def __init__(self) -> None:
        super().__init__("")

    def create_param(self, param_name: BlobReference, init_net: Net, shape: Sequence[int]) -> None:
        pass


class ModelHelper(OperatorMethods):
    """`net` and `param_init_net`. Every operator is a method, which adds it to `net`.

    With `init_params=False` parameters are listed but not filled. With `param_model` they are that model's.
    `arg_scope` holds default keywords for the `brew` helpers.
    """

    def __init__(
        self,
        name: str | None = None,
        init_params: bool = True,
        allow_not_known_ops: bool = True,
        skip_sparse_optim: bool = False,
        param_model: ModelHelper | None = None,
        arg_scope: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name or "model"
        self.net = Net(self.name)
        self.init_params = init_params
        self.arg_scope = {"order": "NCHW", "use_cudnn": True, "cudnn_exhaustive_search": False, **(arg_scope or {})}
        self.param_init_net: Net = param_model.param_init_net if param_model else Net(f"{self.name}_init")
        self.params: list[BlobReference] = param_model.params if param_model else []
        self.weights: list[BlobReference] = param_model.weights if param_model else []
        self.biases: list[BlobReference] = param_model.biases if param_model else []
        self._computed: list[BlobReference] = param_model._computed if param_model else []
        self._shapes: dict[BlobReference, list[int]] = param_model._shapes if param_model else {}
        self._param_names: set[str] = param_model._param_names if param_model else set()
        self._readers: dict[str, BlobReference] = {}
        self.gradient_ops_added = False
        self.grad_map: dict[BlobReference, BlobReference] = {}
        self.param_to_grad: dict[BlobReference, BlobReference] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        names = set(map(str, [*state["params"], *state["_computed"]]))
        vars(self).update({"_param_names": names, "_readers": {}} | state)  # Pickles of format 2 lack these.

    def __repr__(self) -> str:
        return f"<ModelHelper {self.name!r} with {len(self.params)} parameters>"

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        if registry.find(op_type) is None:
            advice = registry.advice(op_type, dir(ModelHelper))
            raise UnknownNameError(f"{op_type!r} is not a registered operator or a method of ModelHelper.{advice}")
        return getattr(self.net, op_type)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *registry.names()})

    def Proto(self) -> NetDef:
        return self.net.Proto()

    def InitProto(self) -> NetDef:
        return self.param_init_net.Proto()

    def RunAllOnGPU(self, gpu_id: int = 0, use_cudnn: bool = False) -> None:
        self.param_init_net.RunAllOnGPU(gpu_id, use_cudnn)
        self.net.RunAllOnGPU(gpu_id, use_cudnn)

    def create_param(
        self, param_name: Name, shape: Sequence[int], initializer: Initializer, tags: str | Iterable[str] | None = None
    ) -> BlobReference:
        """A new parameter; or the one that has this name already, which is then shared."""
        param, shape = BlobReference(scoped_names(param_name)[0], self.param_init_net), list(shape)
        if param not in self._shapes:
            initializer.create_param(param, self.param_init_net, shape)
            self._shapes[param] = shape
            self.AddParameter(param, tags)
        elif self._shapes[param] != shape:
            raise OpregError(
                f"the parameter {str(param)!r} exists with the shape {self._shapes[param]}, not {shape}; "
                "give the layer an output name of its own"
            )
        return param

    def AddParameter(self, param: Name, tags: str | Iterable[str] | None = None) -> None:
        param, tags = param if isinstance(param, BlobReference) else BlobReference(param), as_list(tags)
        (self._computed if ParameterTags.COMPUTED_PARAM in tags else self.params).append(param)
        self._param_names.add(str(param))
        for tag, tagged in ((ParameterTags.WEIGHT, self.weights), (ParameterTags.BIAS, self.biases)):
            tagged += [param] if tag in tags else []

    def GetParams(self, namescope: str | None = None) -> list[BlobReference]:
        """The learned parameters in a name scope; by default in the current one."""
        return _in_scope(self.params, namescope)

    def GetComputedParams(self, namescope: str | None = None) -> list[BlobReference]:
        return _in_scope(self._computed, namescope)

    def GetAllParams(self, namescope: str | None = None) -> list[BlobReference]:
        return self.GetParams(namescope) + self.GetComputedParams(namescope)

    def Validate(self) -> None:
        """Raises if a parameter is listed twice, which would update it twice."""
        if twice := [name for name, count in Counter(map(str, self.params)).items() if count > 1]:
            raise OpregError(f"model {self.name!r} lists the parameters {twice[:8]} more than once")

    def get_param_to_grad(self, params: Names) -> dict[Name, BlobReference]:
        """The gradient of each of these that has one."""
        if not self.gradient_ops_added:
            raise OpregError(f"model {self.name!r}: call model.AddGradientOperators before get_param_to_grad")
        grads = self.grad_map | self.param_to_grad
        return {param: grads[BlobReference(param)] for param in as_list(params) if BlobReference(param) in grads}

    def TensorProtosDBInput(  # type: ignore[override]  # Caffe2's helper has other parameters than its operator.
        self, unused_blob_in: Names, blob_out: Names, batch_size: int, db: str | os.PathLike[str], db_type: str
    ) -> Any:
        """Opens the database in the init net, as `dbreader_<db>`, and reads a batch in each run of the net."""
        if as_list(unused_blob_in):
            raise OpregError("this makes a reader of its own; to give one, call model.net.TensorProtosDBInput")
        path = os.fspath(db)
        (usual,) = scoped_names(f"dbreader_{path}")
        if usual not in self._readers:
            self._readers[usual] = own_blob(usual, [self.name, *scoped_names(blob_out)], self._param_names)
        reader = BuiltIns(self.param_init_net).CreateDB([], self._readers[usual], db=path, db_type=db_type)
        return BuiltIns(self.net).TensorProtosDBInput(reader, blob_out, batch_size=batch_size)

    def GetStateBlobs(self) -> list[BlobReference]:
        """What a checkpoint needs for training to go on as if it had never stopped.

        That is the parameters, all that the init net fills, such as momentum, and the counters of seeded operators.
        """
        filled = [name for op in self.InitProto().op for name in op.output]
        counters = Operations.of(self.Proto(), self.net._origins, repeats=True).counters
        return [BlobReference(name) for name in dict.fromkeys(map(str, [*self.GetAllParams(""), *filled, *counters]))]

    def AddGradientOperators(
        self, ys: Names | Mapping[Name, Name | None], skip: int = 0, exact: bool | None = None
    ) -> dict[BlobReference, BlobReference]:
        """As `Net.AddGradientOperators`; it also fills in `param_to_grad`."""
        if self.gradient_ops_added:
            raise GradientError(
                f"model {self.name!r}: AddGradientOperators cannot be called twice; "
                "for a higher derivative, first call it on model.net"
            )
        self.grad_map = self.net.AddGradientOperators(ys, skip, exact)
        self.gradient_ops_added = True
        # Optimisers overwrite gradients, so parameters cannot share one, as the inputs of a Sum do.
        taken = {blob_name(seed) for seed in ys.values() if seed} if isinstance(ys, Mapping) else set()
        for param in map(BlobReference, dict.fromkeys(self.params)):
            if (grad := self.grad_map.get(param)) is not None:
                if grad in taken:
                    grad = BuiltIns(self.net).Copy(
                        grad, param + "_own_grad", device_option=device_of_gradient(self, grad)
                    )
                taken.add(str(grad))
                self.param_to_grad[BlobReference(param, self.param_init_net)] = grad
        return self.grad_map


def _in_scope(params: Iterable[BlobReference], namescope: str | None) -> list[BlobReference]:
    prefix = scopes.current.name if namescope is None else namescope and namescope.removesuffix("/") + "/"
    return [param for param in params if str(param).startswith(prefix)]


def own_blob(usual: str, identity: Iterable[str], params: Set[str]) -> BlobReference:
    """Caffe2's name for a blob of a model, or another if a second model in the workspace has taken that."""
    return BlobReference(model_blobs.claim(usual, identity, params, current(), current().resets))


def device_of_gradient(model: ModelHelper, grad: BlobReference) -> DeviceOption | None:
    """The device of the operator that last writes it; `None` if that is the net's."""
    name = str(grad)
    writer = next((op for op in reversed(model.Proto().op) if name in op.output), None)
    if writer is None or not writer.device_option.HasField("device_type"):
        return None
    return scopes.DeviceOption(writer.device_option.device_type, writer.device_option.device_id)


def check_gradients(model: ModelHelper, caller: str, *, unapplied: bool = False) -> None:
    """Raises unless the model has gradients; with `unapplied`, also if it updates its parameters already."""
    if not isinstance(model, ModelHelper):
        raise OpregError(f"{caller} takes a ModelHelper, found {type(model).__name__}")
    if not model.gradient_ops_added:
        raise OpregError(f"model {model.name!r}: call model.AddGradientOperators before {caller}")
    if not model.param_to_grad:
        raise OpregError(f"model {model.name!r}: the loss depends on none of model.params, so {caller} has no work")
    written = (name for op in model.Proto().op for name in op.output if name in model.param_to_grad)
    if unapplied and (name := next(written, None)):
        raise OpregError(f"model {model.name!r}: call {caller} before the optimizer, which updates {name!r} already")


def ExtractPredictorNet(
    net_proto: NetLike,
    input_blobs: Names,
    output_blobs: Names,
    device: DeviceOption | None = None,
    renames: Mapping[Name, Name] | None = None,
) -> tuple[Net, list[str]]:
    """The operators that lead from the inputs to the outputs, in test mode, and the other blobs that they read."""
    source, origins = definition_of(net_proto)
    inputs, outputs = ([blob_name(name) for name in as_list(names)] for names in (input_blobs, output_blobs))
    needed = _needed_operators(source, inputs, outputs)
    ops = list(needed.values())
    new_names = {blob_name(old): blob_name(new) for old, new in (renames or {}).items()}

    def renamed(names: Iterable[str]) -> list[str]:
        return [new_names.get(name, name) for name in names]

    params = [name for name in Versions((op.input, op.output) for op in ops).external if name not in inputs]
    for op in ops:
        op.input[:], op.output[:] = renamed(op.input), renamed(op.output)
        if device is not None:
            op.device_option.CopyFrom(device)
    result = NetDef(
        name=f"{source.name}_predict",
        op=ops,
        device_option=device or (source.device_option if source.HasField("device_option") else None),
        external_input=renamed([*inputs, *params]),
        external_output=renamed(outputs),
    )
    net = Net(result)
    net._origins = {new: origins[old] for new, old in enumerate(needed) if old in origins}
    return net, renamed(params)


def _needed_operators(net: NetDef, inputs: Sequence[str], outputs: Sequence[str]) -> dict[int, OperatorDef]:
    places = [index for index, op in enumerate(net.op) if not _does_nothing(op)]
    ops = [_in_test_mode(net.op[index]) for index in places]
    for role, names, known in (
        ("reads", inputs, {name for op in ops for name in op.input}),
        ("writes", outputs, {name for op in ops for name in op.output}),
    ):
        for name in names:
            if name not in known:
                raise OpregError(f"no operator of net {net.name!r} {role} {name!r}.{suggest(name, known)}")
    # An input stands for the value that its first reader sees, so whatever made that value is left out.
    first_reader = {name: next(i for i, op in enumerate(ops) if name in op.input) for name in inputs}
    needed, kept = set(outputs), []
    for index, op in reversed(list(enumerate(ops))):
        if any(name in needed and index >= first_reader.get(name, 0) for name in op.output):
            needed = needed.difference(op.output).union(op.input)
            kept.append((places[index], op))
    return dict(reversed(kept))


def _does_nothing(op: OperatorDef) -> bool:
    return op.input[:] == op.output[:] and bool((entry := known_entry(op)) and entry.schema.only_stops_gradient)


def _in_test_mode(source: OperatorDef) -> OperatorDef:
    op = OperatorDef()
    op.CopyFrom(source)
    schema = entry.schema if (entry := known_entry(op)) else None
    if schema and "is_test" in schema.arguments and not schema.gradient_of:
        flag = next((arg for arg in op.arg if arg.name == "is_test"), None) or op.arg.add(name="is_test")
        flag.i = 1
        del op.output[schema.min_output :]
    return op
