"""Caffe2's `optimizer`: appends the operators that update a model's parameters from their gradients."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

from opreg.base.lru import cached_property
from opreg.errors import OpregError
from opreg.model_helper import ModelHelper, check_gradients, device_of_gradient, own_blob
from opreg.nets import scopes
from opreg.nets.net import BuiltIns
from opreg.nets.references import BlobReference, ScopedBlobReference
from opreg.ops.host.model_blobs import without_suffix
from opreg.proto.caffe2_pb2 import PROTO_CPU, Argument, DeviceOption, TensorProto
from opreg.workspace import InferShapesAndTypes

__all__ = ["add_weight_decay", "build_adagrad", "build_adam", "build_sgd"]

_instances: dict[str, Iterator[int]] = defaultdict(itertools.count)


class AuxiliaryParameters(NamedTuple):
    local: list[BlobReference]  # each belongs to one parameter, as its momentum does
    shared: list[BlobReference]


@contextmanager
def _beside(model: ModelHelper, grad: BlobReference) -> Iterator[DeviceOption]:
    """The scope of the device that works a gradient out."""
    device = device_of_gradient(model, grad)
    with scopes.DeviceScope(device) if device else nullcontext():
        yield scopes.current.device or model.Proto().device_option


def _trained(model: ModelHelper) -> frozenset[str]:
    return frozenset(map(str, model.param_to_grad))


def _one(model: ModelHelper, device: DeviceOption) -> BlobReference:
    one = ScopedBlobReference(f"ONE_{device.device_type}_{device.device_id}")
    if not model.param_init_net.BlobIsDefined(one):
        BuiltIns(model.param_init_net).ConstantFill([], one, shape=[1], value=1.0)
    return one


def _decay(model: ModelHelper, value: float, device: DeviceOption) -> BlobReference:
    """One float on the device, under Caffe2's name for it unless that holds another value or is another model's."""
    base = str(ScopedBlobReference(f"wd_{device.device_type}_{device.device_id}"))
    fills = {name: op for op in model.InitProto().op for name in op.output if f"{name}_".startswith(f"{base}_")}
    for name, fill in fills.items():
        if Argument(name="value", f=value) in fill.arg:
            return BlobReference(name)
    params = _trained(model)
    decay = own_blob(f"{base}_{len(fills)}" if fills else base, [model.name, *sorted(params)], params)
    return BuiltIns(model.param_init_net).ConstantFill([], decay, shape=[1], value=value)


def _iteration(model: ModelHelper) -> BlobReference:
    """The counter, which all of a net's optimisers share. The first step sees 1.

    Like momentum, it goes with the parameters: nets that train the same ones count together.
    """
    usual, mutex = str(ScopedBlobReference("optimizer_iteration")), ScopedBlobReference("iteration_mutex")
    counted = (name for op in model.Proto().op for name in op.output if without_suffix(name) == usual)
    name, params = next(counted, None), _trained(model)
    counter = BlobReference(name) if name else own_blob(usual, sorted(params), params)
    with scopes.DeviceScope(scopes.DeviceOption(PROTO_CPU)):
        if not model.param_init_net.BlobIsDefined(counter):
            BuiltIns(model.param_init_net).ConstantFill([], counter, shape=[1], value=0, dtype=TensorProto.INT64)
        if not model.param_init_net.BlobIsDefined(mutex):
            BuiltIns(model.param_init_net).CreateMutex([], mutex)
        if not name:
            BuiltIns(model.net).AtomicIter([mutex, counter], counter)
    return counter


def _moved(model: ModelHelper, blob: BlobReference, source: DeviceOption, target: DeviceOption, name: str) -> Any:
    if (source.device_type, source.device_id) == (target.device_type, target.device_id):
        return blob
    if target.device_type:
        return BuiltIns(model.net).CopyCPUToGPU(blob, name, device_option=target)
    return BuiltIns(model.net).CopyGPUToCPU(blob, name, device_option=source)


def _clipping_factor(model: ModelHelper, name: str, limit: float) -> tuple[BlobReference, DeviceOption]:
    """limit / max(norm, limit), where the norm is that of all the gradients together, and the device that has it.

    That is the first gradient's, so that a model on one GPU never waits for it.
    """
    net, squares, devices, grads = BuiltIns(model.net), [], [], list(model.param_to_grad.values())
    with scopes.NameScope(f"{name}_clip"):
        for index, grad in enumerate(grads):
            with _beside(model, grad) as device:
                devices.append(device)
                wide = net.Cast(grad, f"wide_{index}", to=TensorProto.DOUBLE)  # Large squares overflow float32.
                square = net.ReduceSum(net.Sqr(wide, f"square_{index}"), f"sum_{index}", keepdims=0)
                squares.append(_moved(model, square, device, devices[0], f"moved_sum_{index}"))
        with _beside(model, grads[0]):
            norm = net.Clip(net.Sqrt(net.Sum(squares, "total"), "norm"), "held", min=limit, max=float("inf"))
            factor = net.Div([net.ConstantFill(norm, "limit", value=limit), norm], "wide_factor")
            return net.Cast(factor, "factor", to=TensorProto.FLOAT), devices[0]


def _vectors(model: ModelHelper) -> set[BlobReference]:
    """The parameters of one axis. Where a shape cannot be known yet, a bias is taken for one."""
    shapes = {str(param): shape for param, shape in model._shapes.items()}
    if any(param not in shapes for param in model.params):
        with suppress(OpregError):  # The init net may load its blobs, or read some that are yet to be fed.
            shapes = InferShapesAndTypes([model.param_init_net])[0] | shapes
    return {p for p in model.params if (len(shapes[str(p)]) == 1 if p in shapes else p in model.biases)}


class Optimizer:
    """What `build_*` returns. It has added its operators; it tells which blobs they keep."""

    def __init__(
        self, model: ModelHelper, rate: float, max_norm: float | None, schedule: Mapping[str, Any], **args: Any
    ) -> None:
        """`args` go to the step operator. `rate` has the sign that it needs: negative where it adds the step."""
        check_gradients(model, "building an optimizer")
        if max_norm is not None and not max_norm > 0:
            raise OpregError(f"max_gradient_norm must be above 0, found {max_norm!r}")
        kind = type(self).__name__.lstrip("_")  # Caffe2's classes of these names are built differently.
        self._model, self._args, self._name = model, args, f"{kind}_{next(_instances[kind])}"
        self._counter = _iteration(model)
        self._auxiliary = AuxiliaryParameters([], [self._counter])
        factor = None if max_norm is None else _clipping_factor(model, self._name, float(max_norm))
        rates: dict[str, BlobReference] = {}
        for param, grad in model.param_to_grad.items():
            with _beside(model, grad) as device:
                name = f"{self._name}_lr_" + (f"gpu{device.device_id}" if device.device_type else "cpu")
                if name not in rates:
                    rates[name] = BuiltIns(model.net).LearningRate(self._counter, name, base_lr=float(rate), **schedule)
                    if factor is not None:
                        here = _moved(model, *factor, device, f"{name}_factor")
                        rates[name] = BuiltIns(model.net).Mul([rates[name], here], f"{name}_clipped")
                self._step(param, grad, rates[name], device)

    def _step(self, param: BlobReference, grad: BlobReference, rate: BlobReference, device: DeviceOption) -> None:
        raise NotImplementedError

    def _zeros(self, param: BlobReference, suffix: str) -> BlobReference:
        self._auxiliary.local.append(
            BuiltIns(self._model.param_init_net).ConstantFill(param, param + suffix, value=0.0)
        )
        return self._auxiliary.local[-1]

    def get_auxiliary_parameters(self) -> AuxiliaryParameters:
        return self._auxiliary


class _SgdOptimizer(Optimizer):
    def _step(self, param: BlobReference, grad: BlobReference, rate: BlobReference, device: DeviceOption) -> None:
        net = BuiltIns(self._model.net)
        if self._args["momentum"]:
            last = self._zeros(param, "_momentum")
            updated = [grad, last, param]
            net.MomentumSGDUpdate([grad, last, rate, param], updated, **self._args)
        else:
            net.WeightedSum([param, _one(self._model, device), grad, rate], param)


class _AdamOptimizer(Optimizer):
    def _step(self, param: BlobReference, grad: BlobReference, rate: BlobReference, device: DeviceOption) -> None:
        state = [param, self._zeros(param, "_first_moment"), self._zeros(param, "_second_moment")]
        BuiltIns(self._model.net).Adam([*state, grad, rate, self._counter], state, **self._args)


class _AdagradOptimizer(Optimizer):
    @cached_property
    def _undecayed(self) -> set[BlobReference]:
        return _vectors(self._model) if self._args["weight_decay"] else set()

    def _step(self, param: BlobReference, grad: BlobReference, rate: BlobReference, device: DeviceOption) -> None:
        args = self._args | {"weight_decay": None} if param in self._undecayed else self._args
        state = [param, self._zeros(param, "_squared_sum")]
        BuiltIns(self._model.net).Adagrad([*state, grad, rate], state, **args)


def build_sgd(
    model: ModelHelper,
    base_learning_rate: float,
    max_gradient_norm: float | None = None,
    *,
    policy: str = "fixed",
    momentum: float = 0.0,
    nesterov: bool = True,
    **kwargs: Any,
) -> Optimizer:
    """Gradient descent. `policy` and the other keywords go to the LearningRate operator.

    Where the norm of all the gradients together exceeds `max_gradient_norm`, that step's rate shrinks in proportion.
    """
    if not momentum >= 0:
        raise OpregError(f"momentum must be 0 or more, found {momentum!r}")
    rate, schedule = base_learning_rate if momentum else -base_learning_rate, {"policy": policy, **kwargs}
    return _SgdOptimizer(model, rate, max_gradient_norm, schedule, momentum=float(momentum), nesterov=bool(nesterov))


def build_adam(
    model: ModelHelper,
    base_learning_rate: float,
    max_gradient_norm: float | None = None,
    *,
    policy: str = "fixed",
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    **kwargs: Any,
) -> Optimizer:
    """Adam. The other arguments are as for `build_sgd`."""
    args = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
    return _AdamOptimizer(model, -base_learning_rate, max_gradient_norm, {"policy": policy, **kwargs}, **args)


def build_adagrad(
    model: ModelHelper,
    base_learning_rate: float,
    max_gradient_norm: float | None = None,
    *,
    policy: str = "fixed",
    epsilon: float = 1e-4,
    decay: float = 1.0,
    weight_decay: float | None = None,
    **kwargs: Any,
) -> Optimizer:
    """Adagrad. `weight_decay` spares parameters of one axis. The other arguments are as for `build_sgd`."""
    args = {"epsilon": epsilon, "decay": float(decay), "weight_decay": weight_decay}
    return _AdagradOptimizer(model, -base_learning_rate, max_gradient_norm, {"policy": policy, **kwargs}, **args)


def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """Adds `weight_decay * w` to the gradient of each of `model.weights`. Call it before `build_*`."""
    check_gradients(model, "add_weight_decay", unapplied=True)
    weights = {param: grad for param, grad in model.param_to_grad.items() if param in model.weights}
    for param, grad in weights.items():
        with _beside(model, grad) as device:
            one, decay = _one(model, device), _decay(model, float(weight_decay), device)
            BuiltIns(model.net).WeightedSum([grad, one, param, decay], grad)
