"""LayerNorm, RMSNorm and InstanceNorm, which scale each row by its own statistics."""

from __future__ import annotations

from typing import NamedTuple

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import MEAN, ONE, ZERO, Node, node
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.kernel import Shape
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder, check_output_shape
from opreg.ops.layers.normalisation import per_channel, refuse_other_gradients
from opreg.ops.tensors.shapes import around_channels
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering
from opreg.schema.layouts import as_matrix, normalize_axis


class _Statistics(NamedTuple):
    mean: Node | None
    deviation: Node
    normalised: Node


class _Rows:
    """One normalisation's views, in which a row is the last axis."""

    def __init__(self, b: Builder, op: Signature, x: Tensor) -> None:
        self.b, self.op, self.x, self.kind = b, op, x, op.schema.name.replace("Gradient", "")
        self.compute = dtypes.compute_type(x.dtype)
        self.axis = 2 if self.kind == "InstanceNorm" else normalize_axis(op.args["axis"], x.ndim)
        if self.axis >= x.ndim:
            raise OpregError(f"X must have a batch axis, a channel axis and at least one other, found shape {x.shape}")
        self.shape = self.view(x).shape

    def view(self, x: Tensor) -> Tensor:
        if self.kind != "InstanceNorm":
            return x.reshape(*as_matrix(x.shape, self.axis))
        if self.op.args["order"] == "NCHW":
            return around_channels(self.op, x)
        return x.reshape(x.shape[0], as_matrix(x.shape[1:], -1)[0], x.shape[-1]).T

    def parameter(self, name: str, given: Tensor) -> Tensor:
        if self.kind == "InstanceNorm":
            return per_channel(self.op, self.x, **{name: given})[0]
        if given.shape not in (self.x.shape[self.axis :], self.shape[1:]):
            raise OpregError(f"{name} must have a row's shape, {self.x.shape[self.axis :]}, found {given.shape}")
        return given.reshape(1, given.size)

    def average(self, value: Node) -> Node:
        return node("row_sum", value, value=MEAN)  # Rounded twice, a constant row's would be another number.

    def statistics(self) -> _Statistics:
        value, epsilon = self.b.load(self.view(self.x)), self.op.args["eps" if self.kind == "RMSNorm" else "epsilon"]
        mean = None if self.kind == "RMSNorm" else self.average(value)
        centred = value if mean is None else value - mean
        deviation = node("sqrt", self.average(centred * centred) + self.b.scalar(epsilon))
        return _Statistics(mean, deviation, centred * (1 / deviation))

    def passed_on(self, value: Node, normalised: Node) -> Node:
        """Normalising passes on only what is not along the normalised values, nor constant if it centres."""
        rest = value - normalised * self.average(value * normalised)
        return rest if self.kind == "RMSNorm" else rest - self.average(value)

    @property
    def statistics_shape(self) -> Shape:
        if self.kind == "InstanceNorm":
            return self.shape[:2]
        return (*self.x.shape[: self.axis], *[1] * (self.kind == "LayerNorm"))


@lowering("LayerNorm", "RMSNorm", "InstanceNorm")
def normalise(
    b: Builder, op: Signature, x: Tensor, gamma: Tensor | None = None, beta: Tensor | None = None
) -> list[Tensor]:
    if op.args.get("elementwise_affine") not in (None, gamma is not None):
        raise OpregError("elementwise_affine must be set if there is a gamma, and only then")
    rows, y = _Rows(b, op, x), b.new(x.shape, x.dtype)
    mean, deviation, value = rows.statistics()
    value = value * b.load(rows.parameter(op.schema.inputs[1].name, gamma)) if gamma else value
    value = value + b.load(rows.parameter(op.schema.inputs[2].name, beta)) if beta else value
    spread = deviation if rows.kind == "LayerNorm" else 1 / deviation
    wanted = ([spread] if mean is None else [mean, spread])[: op.output_count - 1]
    others = [b.new((*rows.shape[:-1], 1), rows.compute) for _ in wanted]
    b.write((rows.view(y), value), *zip(others, wanted))
    return [y, *(each.reshape(*rows.statistics_shape) for each in others)]


@lowering("LayerNormGradient", "RMSNormGradient", "InstanceNormGradient")
def normalise_gradient(b: Builder, op: Signature, *inputs: Tensor) -> list[Tensor]:
    """The statistics are worked out again: the row is in the cache, and the forward operator need not give them."""
    given = {port.name: tensor for port, tensor in zip(op.schema.inputs, inputs)}
    x, dy, gamma = given["X"], given["dY"], given.get("gamma") or given.get("scale")
    check_output_shape("dY", dy, x.shape)
    rows, dx = _Rows(b, op, x), b.new(x.shape, x.dtype)
    _, deviation, normalised = rows.statistics()
    factor, seed = gamma and rows.parameter("gamma", gamma), b.load(rows.view(dy))
    slope = seed * b.load(factor) if factor else seed
    result = (rows.view(dx), rows.passed_on(slope, normalised) * (1 / deviation))
    if gamma is None or factor is None or op.output_count == 1:
        b.write(result)
        return [dx]
    kept = b.new(rows.shape, rows.compute)
    b.write(result, (kept, normalised))
    totals = [b.new(factor.shape, gamma.dtype) for _ in range(op.output_count - 1)]
    b.write(*zip(totals, (seed * b.load(kept), seed)), reduce="sum")
    return [dx, *(total.reshape(*gamma.shape) for total in totals)]


@lowering("LayerNormGradientGradient", "RMSNormGradientGradient", "InstanceNormGradientGradient")
def normalise_gradient_gradient(
    b: Builder, op: Signature, x: Tensor, dy: Tensor, ddx: Tensor, *given: Tensor
) -> list[Tensor]:
    check_output_shape("dY", dy, x.shape)
    check_output_shape("ddX", ddx, x.shape)
    rows = _Rows(b, op, x)
    _, deviation, normalised = rows.statistics()
    parameters = [rows.parameter(port.name, each) for port, each in zip(op.schema.inputs[3:], given)]
    gamma, dd_gamma, dd_beta = [*map(b.load, parameters), *(ONE, ZERO, ZERO)[len(given) :]]
    dy_value, seed = (b.load(rows.view(each)) for each in (dy, ddx))
    slope = dy_value * gamma
    slope_passed, seed_passed = (rows.passed_on(each, normalised) for each in (slope, seed))
    curvature = (
        rows.average(slope * normalised) * seed_passed
        + rows.average(seed * normalised) * slope_passed
        + rows.average(seed * slope_passed) * normalised
    )
    dx, ddy, shares = b.new(x.shape, x.dtype), b.new(x.shape, x.dtype), b.new(rows.shape, rows.compute)
    b.write(
        (rows.view(dx), (rows.passed_on(dy_value * dd_gamma, normalised) - curvature / deviation) / deviation),
        (rows.view(ddy), seed_passed / deviation * gamma + normalised * dd_gamma + dd_beta),
        (shares, seed_passed / deviation * dy_value),
    )
    if not given:
        return [dx, ddy]
    d_gamma = b.filled(parameters[0].shape, given[0].dtype, b.load(shares), reduce="sum")
    return [dx, ddy, d_gamma.reshape(*given[0].shape)]


@gradient_maker("LayerNormGradient", "RMSNormGradient", "InstanceNormGradient")
def make_normalise_gradient_gradient(op: ForwardOp) -> list[OperatorDef]:
    gamma = [port.name for port in op.signature.schema.inputs[: op.input_count] if port.name in ("gamma", "scale")]
    inputs = [op.input("X"), op.input("dY"), op.output_grad(0), *map(op.input, gamma)]
    inputs += map(op.output_grad, range(1, op.output_count))
    return [make_op(f"{op.definition.type}Gradient", inputs, map(op.input_grad, ["X", "dY", *gamma]))]


@gradient_maker("LayerNorm", "RMSNorm", "InstanceNorm")
def make_normalise_gradient(op: ForwardOp) -> list[OperatorDef]:
    """X stands in for what Caffe2's signatures list and the gradient does not read."""
    refuse_other_gradients(op)
    x, dy, gamma = op.input(0), op.output_grad(0), [op.input(1)] if op.input_count > 1 else []
    inputs = {
        "LayerNorm": [dy, x, x, x, x, *gamma],
        "RMSNorm": [dy, x, *gamma],
        "InstanceNorm": [x, *gamma, *gamma, dy],
    }[op.definition.type]
    return [make_op(f"{op.definition.type}Gradient", inputs, map(op.input_grad, range(op.input_count)))]
