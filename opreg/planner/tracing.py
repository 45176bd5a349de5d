"""One operator and its inputs' types and shapes, to its steps. Types and devices are checked here for all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from opreg.backends import CPU, device_name
from opreg.base.lru import LruCache
from opreg.errors import OpregError
from opreg.ir.program import Fragment
from opreg.ir.tensor import Spec, Tensor
from opreg.ops.builder import Builder
from opreg.ops.formulas.lowering import lower_formula
from opreg.registry import Direct, Lowering, Signature
from opreg.schema.arguments import holds
from opreg.schema.builtin import builtin_schema
from opreg.schema.model import Port, ports_for

MAX_SHAPE_INPUT_ELEMENTS = 65_536
_MAX_CACHED_LENGTH = 1024
_fragments: LruCache[Fragment] = LruCache(2048)


def implementation_of(op: Signature) -> Lowering | Direct:
    found = (op.entry and op.entry.implementation(op.device, op.engine)) or (lower_formula if op.form else None)
    if found is None:
        have = op.entry.devices if op.entry else []
        raise OpregError(
            f"{op.schema.name} has no implementation for {device_name(op.device)}"
            + (f"; run it on {have[0]}, through its device_option" if have else "; register one")
        )
    return found


def input_ports(op: Signature) -> list[Port]:
    if op.form is None:
        return ports_for(op.schema.inputs, op.input_count)
    return [replace(op.form.ports.get(each.role, Port("")), name=each.name) for each in op.form.inputs]


def shape_inputs(op: Signature) -> list[int]:
    """The positions of the inputs whose values decide a shape."""
    if op.form or not any(port.decides_shape for port in op.schema.inputs):
        return []
    return [index for index, port in enumerate(input_ports(op)) if holds(port.decides_shape, op.args)]


def trace(op: Signature, specs: Sequence[Spec], names: Sequence[str], values: dict[int, Any] | None = None) -> Fragment:
    """`values` holds the inputs that decide a shape, by position. `names` are for messages."""
    key = (op, tuple(specs), *[value.tobytes() for value in (values or {}).values()])
    fragment = _fragments.get(key)
    if fragment is None:
        fragment = _trace(op, specs, names, values or {})
        if not any(map(_is_large, op.args.values())):  # Never hold on to weights.
            _fragments.put(key, fragment)
    return fragment


def _is_large(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return len(value) > _MAX_CACHED_LENGTH or any(map(_is_large, value))
    return (len(value) if isinstance(value, str | bytes) else getattr(value, "size", 0)) > _MAX_CACHED_LENGTH


def _trace(op: Signature, specs: Sequence[Spec], names: Sequence[str], values: dict[int, Any]) -> Fragment:
    lower = implementation_of(op)
    assert not isinstance(lower, Direct)
    check_inputs(op, specs, names)
    b = Builder(op.device)
    inputs = [replace(b.new(*spec), value=values.get(index)) for index, spec in enumerate(specs)]
    counter = None
    if op.counted:
        counter = inputs.pop()
        if (counter.shape, counter.dtype) != ((1,), "int64"):
            raise OpregError(
                f"the random counter {names[-1]!r} must be one int64, found {counter.dtype}{counter.shape}"
            )
    b.random_state = op.seed, counter and b.moved(counter, CPU)
    whole = _whole_type(op, specs)
    if whole:
        inputs = [x if port.dtypes else b.copy(x, "float64") for port, x in zip(input_ports(op), inputs)]
    results = lower(b, op, *_with_leading_ones(op, inputs))
    outputs = [results] if isinstance(results, Tensor) else list(results or ())[: op.output_count]
    if whole:
        outputs = [y and b.copy(y, whole) for y in outputs]
    if len(outputs) != op.output_count:
        raise OpregError(f"with these arguments it has {len(outputs)} output(s), found {op.output_count}")
    if counter:
        outputs.append(advanced := b.new((1,), "int64", CPU))
        b.call(lambda old, new: new.__setitem__(0, old[0] + 1), [b.moved(counter, CPU)], [advanced])
    return b.finish(len(specs), outputs)


def _whole_type(op: Signature, specs: Sequence[Spec]) -> str:
    """The data's type, where a gradient operator is for floats and its forward one has run on integers or bools.

    The backward pass knows no types, so it also goes through whatever made the input of a Cast.
    """
    forward = op.schema.gradient_of and op.entry and not op.entry.is_users and builtin_schema(op.schema.gradient_of)
    if not forward or op.form:
        return ""
    dtype = next((spec.dtype for port, spec in zip(input_ports(op), specs) if not port.dtypes), "")
    return dtype if dtype not in op.schema.dtypes and dtype in forward.dtypes else ""


def _with_leading_ones(op: Signature, inputs: list[Tensor]) -> list[Tensor]:
    """Caffe2's activation gradients only count elements, so dY may lack axes of size 1 in front of Y's."""
    if op.form is None or op.form.order != 1 or op.form.root.shape != "same" or len(op.form.ports) > 1:
        return inputs
    shape = max((x.shape for x in inputs), key=len)
    return [x.reshape(*shape) if (1,) * (len(shape) - x.ndim) + x.shape == shape else x for x in inputs]


def check_inputs(op: Signature, specs: Sequence[Spec], names: Sequence[str]) -> None:
    shared: tuple[str, str] | None = None
    for port, spec, name in zip(input_ports(op), specs, names):
        label = f"input {port.name}" + (f" ({name!r})" if name not in ("", port.name) else "")
        allowed = port.dtypes or op.schema.dtypes
        if spec.dtype not in allowed and (port.dtypes or spec.dtype != _whole_type(op, specs)):
            raise OpregError(f"{label} must be {_either(allowed)}, found {spec.dtype}")
        if port.dtypes is None:
            shared = shared or (label, spec.dtype)
            if spec.dtype != shared[1]:
                raise OpregError(f"{label} must have the type of {shared[0]}, {shared[1]}, found {spec.dtype}")
        if spec.device != op.device and not (port.any_device or port.decides_shape):
            copy = "CopyGPUToCPU" if op.device == CPU else "CopyCPUToGPU"
            raise OpregError(
                f"{label} is on {device_name(spec.device)}, but the operator runs on {device_name(op.device)}. "
                f"Feed it with that device_option, or move it with {copy}"
            )


def _either(names: tuple[str, ...]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} or {names[-1]}"
