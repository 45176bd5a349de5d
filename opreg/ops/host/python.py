"""Caffe2's Python operators: a function of this process, called with handles to blobs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from opreg.backends import CPU
from opreg.base import dtypes
from opreg.errors import NoGradientError, OpregError
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.tensor import checked_shape
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Blobs, Direct, Signature, gradient_maker, registry

Function = Callable[..., object]


class _Functions(NamedTuple):
    forward: Function
    gradient: Function | None
    pass_workspace: bool


_by_token: dict[str, _Functions] = {}


def token_for(forward: Function, gradient: Function | None, pass_workspace: bool) -> str:
    if not callable(forward) or not (gradient is None or callable(gradient)):
        raise OpregError("net.Python takes functions, and its result takes the blobs: net.Python(f)(inputs, outputs)")
    # Random, so that a net saved by another process never calls some other function of the same name.
    token = f"{getattr(forward, '__name__', 'function')}:{os.urandom(8).hex()}"
    _by_token[token] = _Functions(forward, gradient, bool(pass_workspace))
    return token


def _functions(token: str) -> _Functions:
    if token not in _by_token:
        raise OpregError(
            f"this process has no function for the token {token[:100]!r}. A Python operator runs only in the process "
            "that built it with net.Python; for one that can be saved, use opreg.operator"
        )
    return _by_token[token]


class _Handle:
    """A blob as a NumPy array. A new array reaches the workspace only once the function has returned."""

    def __init__(self, blobs: Blobs, name: str, device: int) -> None:
        self._blobs, self._name, self._device = blobs, name, device
        self._array: Any = None
        self._is_pending = False

    @property
    def data(self) -> Any:
        if self._array is None:
            try:
                held = self._blobs.read(self._name)
            except OpregError as error:
                raise OpregError(f"{error}; call reshape or feed on an output before using its data") from None
            self._is_pending = not isinstance(held, np.ndarray | bytes)  # A GPU's array is copied out and back.
            self._device = held.device.id if self._is_pending else CPU
            self._array = self._blobs.fetch(self._name, copy=self._is_pending)
        return self._array

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.data)

    def fetch(self) -> Any:
        return self.data if isinstance(self.data, bytes) else self.data.copy()

    def feed(self, value: Any) -> None:
        self._array, self._is_pending = value if isinstance(value, str | bytes) else np.array(value), True

    def init(self, shape: Sequence[int], data_type: int) -> None:
        self.feed(np.zeros(_shape(shape), dtypes.numpy_dtype(dtypes.from_data_type(data_type))))

    def reshape(self, shape: Sequence[int]) -> None:
        """Keeps the type, and the values if as many remain. A new blob is float32."""
        try:
            old = np.asarray(self.data)
        except OpregError:
            old = np.zeros(0, np.float32)
        new = np.zeros(_shape(shape), old.dtype)
        if new.size == old.size:
            new[...] = old.reshape(new.shape)
        self._array, self._is_pending = new, True

    def _store(self, device: int | None) -> None:
        if self._is_pending:
            self._blobs.feed(self._name, self._array, self._device if device is None else device)


def _shape(sizes: Any) -> tuple[int, ...]:
    return checked_shape(np.atleast_1d(sizes).tolist())


class _Workspace(Mapping[str, _Handle]):
    """What `pass_workspace` passes. It has one handle for each blob, however often that is named."""

    def __init__(self, blobs: Blobs, device: int) -> None:
        self._blobs, self._device = blobs, device
        self.handles: dict[str, _Handle] = {}

    @property
    def blobs(self) -> _Workspace:
        return self

    def create_blob(self, name: object) -> _Handle:
        return self.handles.setdefault(str(name), _Handle(self._blobs, str(name), self._device))

    def __getitem__(self, name: object) -> _Handle:
        if str(name) not in self.handles and not self._blobs.has(str(name)):
            raise KeyError(name)
        return self.create_blob(name)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._blobs.names(), *self.handles]))

    def __len__(self) -> int:
        return len({*self._blobs.names(), *self.handles})


def _run(op: Signature, inputs: Sequence[str], outputs: Sequence[str], blobs: Blobs) -> None:
    functions, space = _functions(op.args["token"]), _Workspace(blobs, op.device)
    function = functions.gradient if op.schema.gradient_of else functions.forward
    if function is None:
        raise OpregError("net.Python was given no grad_f")
    handles = [[space.create_blob(name) for name in names] for names in (inputs, outputs)]
    function(*handles, *([space] if functions.pass_workspace else []))
    for name, handle in space.handles.items():
        handle._store(op.device if name in outputs else None)


registry.register_implementation("Python", Direct(_run))
registry.register_implementation("PythonGradient", Direct(_run))


@gradient_maker("Python")
def python_gradient(op: ForwardOp) -> list[OperatorDef]:
    if _functions(op.arg("token")).gradient is None:
        raise NoGradientError("net.Python was given no grad_f. Give one, or put a StopGradient after the operator")
    inputs, outputs = range(op.input_count), range(op.output_count)
    reads = [*map(op.input, inputs), *map(op.output, outputs)]
    reads += map(op.output_grad, op.arg("grad_output_indices") or outputs)
    return [make_op("PythonGradient", reads, map(op.input_grad, op.arg("grad_input_indices") or inputs))]
