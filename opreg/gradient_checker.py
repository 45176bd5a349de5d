"""Caffe2's `gradient_checker`: an operator's gradient against finite differences."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from opreg.backends import CPU
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.gradients.backward import Backward, backward_pass
from opreg.nets.net import Net
from opreg.nets.references import Name, Names, as_list, blob_name
from opreg.planner.inference import infer_operator
from opreg.planner.operations import RANDOM_COUNTER_SUFFIX, Operations, locate_in
from opreg.proto.caffe2_pb2 import DeviceOption, OperatorDef
from opreg.proto.versions import Versions
from opreg.registry import registry
from opreg.registry.definitions import entry_of
from opreg.registry.signatures import device_number
from opreg.runtime.current import current
from opreg.runtime.runner import tensor_for_inference, tensor_spec
from opreg.runtime.space import Workspace

__all__ = ["GradientChecker", "NetGradientChecker"]

Array = np.ndarray[Any, Any]
_MAX_PRINTED = 20


class MismatchError(OpregError, AssertionError):
    """A check failed. Caffe2 raises an AssertionError here."""


class GradientChecker:
    """Two numbers agree if they differ by at most `threshold * (1 + abs(numeric))`.

    Each check runs in a workspace of its own, which is then dropped; `workspace_name` is accepted and unused.
    """

    def __init__(
        self,
        stepsize: float,
        threshold: float,
        device_option: DeviceOption | None = None,
        workspace_name: str = "gradient_check",
        input_device_options: Mapping[str, DeviceOption] | None = None,
    ) -> None:
        if not all(isinstance(value, Real) and math.isfinite(value) for value in (stepsize, threshold)):
            raise OpregError(f"stepsize and threshold must be finite numbers, found {stepsize!r} and {threshold!r}")
        if stepsize <= 0 or threshold < 0:
            raise OpregError(f"stepsize must be above 0 and threshold at least 0, found {stepsize} and {threshold}")
        self._stepsize, self._threshold = float(stepsize), float(threshold)
        self._device_option, self._input_device_options = device_option, input_device_options or {}

    def CheckSimple(
        self,
        op: OperatorDef,
        inputs: Sequence[Any],
        input_to_check: int,
        outputs_with_grads: Sequence[int],
        grad_ops: Sequence[OperatorDef] | None = None,
        input_device_options: Mapping[str, DeviceOption] | None = None,
        ensure_outputs_are_inferred: bool = False,
    ) -> tuple[bool, Array, Array]:
        """Gives (passed, analytic, numeric) for the loss sum(y**2) / 2 of some outputs, and prints what fails.

        Within a step of a kink or a jump, the difference on one side counts in place of the central one.
        `grad_ops`, if given, must read `<output>_grad` and write `<input>_grad`.
        With `ensure_outputs_are_inferred`, it is an error unless shape inference foretells the gradient's operators.
        """
        if not isinstance(op, OperatorDef):
            raise OpregError(f"expected an OperatorDef, as core.CreateOperator gives, found {type(op).__name__}")
        if len(inputs) != len(op.input):
            raise OpregError(f"{op.type} has {len(op.input)} input(s), but {len(inputs)} value(s) are given")
        (name,) = _chosen(op.input, [input_to_check], "input_to_check")
        outputs = _chosen(op.output, outputs_with_grads, "outputs_with_grads")
        placed = input_device_options or self._input_device_options
        loss = _Loss(op, self._device_option, dict(zip(op.input, inputs)), placed, name, outputs)
        analytic = loss.gradient(grad_ops, ensure_outputs_are_inferred)
        numeric = np.empty(analytic.shape, np.promote_types(analytic.dtype, np.float32))
        with np.errstate(all="ignore"):
            for index in np.ndindex(analytic.shape):
                numeric[index] = self._estimate(loss, index, float(analytic[index]))
            failed = [i for i in np.ndindex(analytic.shape) if not self._agree(float(analytic[i]), float(numeric[i]))]
        if failed:
            print(f"{op.type}: the gradient of {name!r} fails at {len(failed)} of {analytic.size} entries")
            for index in failed[:_MAX_PRINTED]:
                print(f"  {list(index)}: analytic {float(analytic[index]):.6g}, numeric {numeric[index]:.6g}")
        return not failed, analytic, numeric

    def _agree(self, analytic: float, numeric: float) -> bool:
        return math.isfinite(numeric) and abs(analytic - numeric) <= self._threshold * (1 + abs(numeric))

    def _estimate(self, loss: _Loss, index: tuple[int, ...], analytic: float) -> float:
        (back, behind), (forth, ahead) = loss.change(index, -self._stepsize), loss.change(index, self._stepsize)
        if not back < 0 < forth:
            raise OpregError(
                f"a step of {self._stepsize} does not change the {loss.x.dtype} value {loss.x[index]} at {list(index)}"
            )
        central = (ahead - behind) / (forth - back)
        if self._agree(analytic, central):
            return central
        left = _one_sided(*loss.change(index, back / 2), back, behind)
        right = _one_sided(*loss.change(index, forth / 2), forth, ahead)
        return next((side for side in (left, right) if self._agree(analytic, side)), central)


class NetGradientChecker:
    """Checks of whole nets, which raise if they fail. Blobs that `input_values` lacks come from the current workspace,
    which is left as it is. Two numbers agree if they differ by at most `threshold * (1 + abs(expected))`."""

    @staticmethod
    def Check(
        net: Net,
        outputs_with_grad: Names,
        input_values: Mapping[Name, Any],
        input_to_check: Name,
        step_size: float = 0.0001,
        threshold: float = 0.05,
        print_net: bool = True,
    ) -> None:
        """The gradient of the sum of the outputs against central differences."""
        runs = _NetRuns(net, outputs_with_grad, input_values)
        (analytic,) = runs.gradients([input_to_check])
        x = runs.inputs[blob_name(input_to_check)] = np.array(runs.inputs[blob_name(input_to_check)])
        numeric = np.empty(x.shape)
        for index in np.ndindex(x.shape):
            start, sides = x[index], []
            for step in (step_size, -step_size):
                x[index] = start + step
                sides.append((float(x[index]), runs.results(net, runs.outputs)))
            x[index], ((high, above), (low, below)) = start, sides
            if high == low:
                raise OpregError(f"a step of {step_size} does not change the {x.dtype} value {start} at {list(index)}")
            numeric[index] = sum(np.sum(a.astype(np.float64) - b) for a, b in zip(above, below)) / (high - low)
        where = f"net {net.Name()!r}: the gradient of {blob_name(input_to_check)!r} and its finite difference"
        _check_close(analytic, numeric, threshold, where, f"\n{net.Proto()}" if print_net else "")

    @staticmethod
    def CompareNets(
        nets: Sequence[Net],
        outputs: Sequence[Sequence[Name]],
        outputs_with_grad_ids: Sequence[int],
        inputs_with_grads: Sequence[Name],
        input_values: Mapping[Name, Any] | None = None,
        threshold: float = 1e-7,
    ) -> None:
        """Each net's outputs, and the gradients of the sum of some of them, against the first net's."""
        if len(outputs) != len(nets) or len(set(map(len, outputs))) > 1:
            raise OpregError("outputs must have a list for each net, and all of one length")
        results = []
        for net, names in zip(nets, outputs):
            runs = _NetRuns(net, [names[position] for position in outputs_with_grad_ids], input_values or {})
            results.append([*runs.results(net, names), *runs.gradients(inputs_with_grads)])
            labels = [
                *(f"output {blob_name(x)!r}" for x in names),
                *(f"gradient of {blob_name(x)!r}" for x in inputs_with_grads),
            ]
            for label, found, first in zip(labels, results[-1], results[0]):
                _check_close(found, first, threshold, f"net {net.Name()!r}: the {label} and that of the first net")


def _check_close(found: Array, expected: Array, threshold: float, what: str, detail: str = "") -> None:
    if found.shape != expected.shape:
        raise MismatchError(f"{what} have the shapes {found.shape} and {expected.shape}{detail}")
    for index in np.argwhere(~np.isclose(found.astype(np.float64), expected.astype(np.float64), threshold, threshold)):
        raise MismatchError(f"{what} differ at {index.tolist()}: {found[*index]} and {expected[*index]}{detail}")


class _NetRuns:
    """Runs in a workspace of its own, each from the same inputs."""

    def __init__(self, net: Net, outputs: Names, values: Mapping[Name, Any]) -> None:
        self._net, self._space, self.outputs = net, Workspace(), as_list(outputs)
        definition, given = net.Proto(), {blob_name(name): value for name, value in values.items()}
        ops = Operations.of(definition, net._origins)
        readers = Versions((op.inputs, op.outputs) for op in ops).external
        self._devices = {name: CPU if name in ops.counters else ops[i].signature.device for name, i in readers.items()}
        self.inputs = dict.fromkeys(ops.counters, np.zeros(1, np.int64)) | given
        self.inputs |= {name: current().fetch(name) for name in readers if name not in self.inputs}

    def results(self, net: Net, names: Sequence[Name]) -> list[Array]:
        for name, value in self.inputs.items():
            self._space.feed(name, value, self._devices.get(name, CPU))
        self._space.run_once(net.Proto(), net._origins)
        return [self._space.fetch(blob_name(name)) for name in names]

    def gradients(self, names: Sequence[Name]) -> list[Array]:
        trained = self._net.Clone(f"{self._net.Name()}_checked")
        grads = {str(blob): grad for blob, grad in trained.AddGradientOperators(self.outputs).items()}
        for name in map(blob_name, names):
            if name not in grads or name not in self.inputs:
                raise MismatchError(f"net {self._net.Name()!r}: {name!r} is not an input that has a gradient")
        return self.results(trained, [grads[blob_name(name)] for name in names])


def _one_sided(near: float, near_change: float, far: float, far_change: float) -> float:
    """The slope at 0 of the parabola through the origin and two points."""
    if near in (0, far):  # The type has no number between them.
        return far_change / far
    return (near_change / near * far - far_change / far * near) / (far - near)


def _chosen(names: Sequence[str], positions: Any, what: str) -> list[str]:
    listed = list(positions) if isinstance(positions, Sequence | np.ndarray) else []
    if not listed or not all(isinstance(each, Integral) and 0 <= int(each) < len(names) for each in listed):
        raise OpregError(f"{what} must name positions from 0 to {len(names) - 1}, found {positions!r}")
    return list(dict.fromkeys(names[position] for position in listed))


class _Loss:
    """Half the sum of the squares of some outputs, as a function of the input `name`."""

    def __init__(
        self,
        op: OperatorDef,
        device_option: DeviceOption | None,
        inputs: Mapping[str, Any],
        placed: Mapping[str, DeviceOption],
        name: str,
        outputs: Sequence[str],
    ) -> None:
        self._op, self._name, self._outputs, self._space = deepcopy(op), name, outputs, Workspace()
        if device_option is not None:
            self._op.device_option.CopyFrom(device_option)
        self._placed = {str(blob): option for blob, option in placed.items()}
        self._inputs = dict(inputs)
        if (entry_of(op) or registry.entry(op.type)).schema.random:  # Every run must draw the same numbers.
            self._op.device_option.random_seed = self._op.device_option.random_seed
            self._inputs[op.output[0] + RANDOM_COUNTER_SUFFIX] = np.zeros(1, np.int64)
            self._placed[op.output[0] + RANDOM_COUNTER_SUFFIX] = DeviceOption()
        self._feed(name, inputs[name])
        self.x = self._inputs[name] = self._space.fetch(name)
        if not isinstance(self.x, np.ndarray) or dtypes.name_of(self.x.dtype) not in dtypes.FLOATS:
            raise OpregError(f"the input to check, {name!r}, must be floating-point, found {np.asarray(self.x).dtype}")
        self._centre = [y.astype(np.float64) for y in self._forward()]

    def _feed(self, name: str, value: Any) -> None:
        self._space.feed(name, value, device_number(self._placed.get(name, self._op.device_option)))

    def _forward(self, before: Sequence[OperatorDef] = ()) -> list[Array]:
        for name, value in self._inputs.items():
            self._feed(name, value)
        for op in (*before, self._op):
            self._space.run_once(op)
        return [self._space.fetch(name) for name in self._outputs]

    def change(self, index: tuple[int, ...], step: float) -> tuple[float, float]:
        """How far one element really moves, once it is rounded, and how much the loss changes."""
        start = self.x[index]
        self.x[index] = float(start) + step
        moved, outputs = float(self.x[index]) - float(start), self._forward()
        self.x[index] = start
        # A difference of squares, so that the outputs that stay put add no rounding error.
        return moved, sum(float(np.sum((y - y0) * (y + y0))) for y, y0 in zip(outputs, self._centre)) / 2

    def gradient(self, grad_ops: Sequence[OperatorDef] | None, must_infer: bool) -> Array:
        op, seeds = self._op, {name: f"{name}_grad" for name in self._outputs}
        if grad_ops is None:
            seeds = {name: f"_{seed}_checked" for name, seed in seeds.items()}
            backward = backward_pass([op], seeds, (), partial(locate_in, None, [op], {}))
        else:
            backward = Backward(list(grad_ops), {}, {self._name: f"{self._name}_grad"})
        for seed, value in zip(seeds.values(), self._forward(backward.copies.get(0, ()))):
            self._feed(seed, value)
        for each in backward.ops:
            inferred = infer_operator(each, partial(tensor_for_inference, self._space)).outputs if must_infer else []
            self._space.run_once(each)
            for name, spec in zip(each.output, inferred):
                if spec != (made := tensor_spec(self._space, name)._replace(device=CPU)):
                    raise MismatchError(f"{each.type}: shape inference gives {spec} for {name!r}, and the run {made}")
        found = self._space.fetch(backward.grads[self._name]) if self._name in backward.grads else np.zeros_like(self.x)
        if found.shape != self.x.shape:
            raise OpregError(f"the gradient of {self._name!r} has shape {found.shape}, not its own, {self.x.shape}")
        return np.asarray(found)
