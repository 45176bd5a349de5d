"""An operator as a function on tensors."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from opreg.base.lru import LruCache
from opreg.errors import OpregError
from opreg.registry import registry
from opreg.schema.learned import can_learn
from opreg.schema.model import OpSchema, ports_for
from opreg.torch.calls import ENGINES, is_formula, make_call
from opreg.torch.library import run_text

CHANNEL_AXIS = "channel_axis"
AXIS_OF_ORDER = {"NCHW": 1, "NHWC": -1}
_NARROW = (torch.float16, torch.bfloat16)
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_traced: LruCache[Bound] = LruCache(256)

# A call's text; the channel axis; "" or "rows" if it broadcasts, else None; each parameter's position, its name and
# whether it is a scalar; and the other inputs' positions. `torch.compile` takes only plain tuples as constants.
_Use = tuple[str, int, str | None, tuple[tuple[int, str, bool], ...], tuple[int, ...]]


class Bound:
    """An operator with its arguments. It is plain data, so that it pickles and `torch.compile` can follow it."""

    def __init__(self, meaning: str, args: dict[str, Any], output_count: int | None, engine: str | None = None) -> None:
        """`meaning` is the operator's mark."""
        schema = (entry := registry.marked(meaning)).schema
        if schema.random:
            raise OpregError(
                f"{schema.name} draws random numbers, which PyTorch could not seed or replay; use torch's own"
            )
        self.meaning, self.op_type, self.args, self.output_count = meaning, schema.name, args, output_count
        self.engine, declared = checked_engine(engine), entry.declared.schema
        # The float arguments, those of them that are inputs already, and how many inputs come before these.
        may_learn = is_formula(entry) and can_learn(schema) and not entry.order
        self.floats = tuple(arg.name for arg in declared.args if arg.type == "float" and may_learn)
        self.learned, self.first_learned = entry.learn, declared.min_input
        self.uses: dict[int, _Use] = {}  # by the number of inputs
        if all(arg.name in args for arg in schema.args if arg.required):
            self.uses[schema.min_input] = _use(meaning, schema.min_input, output_count, **args)

    def __getstate__(self) -> dict[str, Any]:
        state = {"meaning": registry.marked(self.meaning).mark, "args": self.args, "output_count": self.output_count}
        return state | ({"engine": self.engine} if self.engine else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first format has only the operator's name.
        entry = registry.marked(state["meaning"]) if "meaning" in state else registry.entry(state["op_type"])
        Bound.__init__(self, entry.mark, state["args"], state["output_count"], state.get("engine"))

    def __prepare_scriptable__(self) -> None:
        raise OpregError(f"{self.op_type} cannot go through torch.jit.script; use torch.export or torch.jit.trace")

    def __repr__(self) -> str:
        return f"function({', '.join([repr(self.op_type), *(f'{k}={v!r}' for k, v in self.args.items())])})"

    def __call__(self, *inputs: Any, **args: Any) -> Any:
        if not inputs or not isinstance(inputs[0], torch.Tensor):
            if inputs and isinstance(inputs[0], torch.fx.Proxy):
                given, fixed = with_arguments(self.args, args), (self.meaning, self.output_count, self.engine)
                return inputs[0].tracer.create_proxy("call_function", call_bound, (*fixed, *inputs), given)
            found = type(inputs[0]).__name__ if inputs else "nothing"
            raise OpregError(f"{self.op_type}: the first input must be a torch.Tensor, found {found}")
        use = None if args or torch.compiler.is_dynamo_compiling() else self.uses.get(len(inputs))
        if use is None:
            meaning, inputs, given = self._with_changing_as_inputs(inputs, with_arguments(self.args, args))
            use = _use(meaning, len(inputs), self.output_count, **{k: _as_constant(x) for k, x in given.items()})
        is_simple = len(inputs) == 1 and type(inputs[0]) in _PLAIN
        results = run_text(use[0], inputs, self.engine) if is_simple else self._run(use, inputs)
        return results[0] if len(results) == 1 else tuple(results)

    def _with_changing_as_inputs(
        self, inputs: tuple[Any, ...], args: dict[str, Any]
    ) -> tuple[str, Any, dict[str, Any]]:
        """`torch.compile` makes a symbol of a float that changes between calls. As a tensor, it needs no guard."""
        if not torch.compiler.is_dynamo_compiling() or len(inputs) != self.first_learned + len(self.learned):
            return self.meaning, inputs, args
        is_fixed = torch.fx.experimental.symbolic_shapes.has_static_value
        changing = [name for name in self.floats if isinstance(args.get(name), float) and not is_fixed(args[name])]
        if not changing:
            return self.meaning, inputs, args
        x, late = inputs[0], dict(zip(self.learned, inputs[self.first_learned :]))
        one = torch.ones((), dtype=torch.float32 if x.is_mps or x.is_xpu else torch.float64)
        late |= {name: (one * args[name]).to(x.device) for name in changing}
        inputs = (*inputs[: self.first_learned], *[late[name] for name in self.floats if name in late])
        return _learning(self.meaning, *changing), inputs, {k: value for k, value in args.items() if k not in changing}

    def _run(self, use: _Use, inputs: tuple[Any, ...]) -> Any:
        (text, axis, broadcasting, parameters, data), x, tensors = use, inputs[0], list(inputs)
        if len(data) > 1:
            for position in data:
                if not isinstance(tensors[position], torch.Tensor):
                    tensors[position] = x.new_tensor(tensors[position])
            if (x.is_cpu or x.is_cuda) and torch.is_autocast_enabled(x.device.type):
                _promote(tensors, data)
        for position, name, is_scalar in parameters:
            if not isinstance(tensors[position], torch.Tensor):
                wide = torch.float32 if x.dtype in _NARROW else x.dtype
                tensors[position] = torch.tensor(tensors[position], dtype=wide, device=x.device)
            if broadcasting is not None:
                space = x.shape if data == (0,) else torch.broadcast_shapes(*[tensors[index].shape for index in data])
                tensors[position] = self._aligned(tensors[position], name, is_scalar, space, axis)
            elif x.is_floating_point():
                tensors[position] = tensors[position].to(tensors[0].dtype)
        for each in tensors:
            if type(each) not in _PLAIN and hasattr(each, "device_mesh"):
                return self._run_sharded(text, tensors, broadcasting)
            if type(each) not in _PLAIN and each.is_nested:
                return self._run_jagged(text, tensors, broadcasting)
        return run_text(text, tensors, self.engine)

    def _run_jagged(self, text: str, tensors: list[Any], broadcasting: str | None) -> Any:
        """On the values, which join the batch axis and the ragged one."""
        lead = next(each for each in tensors if each.is_nested)
        is_by_rows = broadcasting == "rows" or (broadcasting is None and self.args.get("axis") in (-1,))
        are_alike = all(
            x.shape == lead.shape if x.is_nested else x.dim() < lead.dim() - lead._ragged_idx for x in tensors
        )
        if not are_alike or not (broadcasting == "" or (is_by_rows and lead._ragged_idx < lead.dim() - 1)):
            raise OpregError(
                f"{self.op_type}: a jagged tensor goes only with others of its shape and with parameters for "
                "its later axes, through a pointwise formula or one along a last axis that is not ragged"
            )
        found = run_text(text, [x.values() if x.is_nested else x for x in tensors], self.engine)
        sizes = {"min_seqlen": lead._maybe_min_seqlen, "max_seqlen": lead._maybe_max_seqlen}
        return [
            torch.nested.nested_tensor_from_jagged(y, lead.offsets(), lead.lengths(), lead._ragged_idx, **sizes)
            for y in found
        ]

    def _run_sharded(self, text: str, tensors: list[Any], broadcasting: str | None) -> Any:
        if broadcasting is None:
            raise OpregError(
                f"{self.op_type}: only pointwise formulas, and those along the last axis, take a DTensor. "
                "Pass x.full_tensor(), or x.to_local() if the operator does not reach across the shards"
            )
        from opreg.torch.sharding import run_on_shards

        return run_on_shards(partial(run_text, text, engine=self.engine), tensors, broadcasting == "rows")

    def _aligned(self, parameter: torch.Tensor, name: str, is_scalar: bool, space: Any, axis: int) -> torch.Tensor:
        """With axes of size 1 behind it, so that it broadcasts. A sample that is all channels needs no batch axis."""
        shape = parameter.shape
        rank, own = len(space), len(shape)
        is_known = not torch.jit.is_tracing()  # It would warn of each size that is looked at.
        if parameter.numel() == 1 if is_known else not rank:
            return parameter if own <= rank else parameter.reshape(())
        if is_known and is_scalar:
            raise OpregError(f"{self.op_type}: input {name} must have one element, found shape {tuple(shape)}")
        start = 0 if (axis, rank) == (1, own) else axis if axis >= 0 else rank + axis + 1 - own
        if is_known and (start < 0 or space[start : start + own] != shape) and not _stretches(shape, space, start):
            raise OpregError(
                f"{self.op_type}: input {name} must have one element, or the shape of the channel axes of "
                f"{tuple(space)} at channel_axis={axis}; found {tuple(shape)}"
            )
        behind = rank - start - own
        return parameter.view(*shape, *[1] * behind) if behind > 0 and own else parameter


def _stretches(shape: Any, space: Any, start: int) -> bool:
    """Dynamo takes `a in (1, b)` for false if b is a symbol."""
    return 0 <= start <= len(space) - len(shape) and all(a == 1 or b == a for a, b in zip(shape, space[start:]))


def with_arguments(args: dict[str, Any], changed: dict[str, Any]) -> dict[str, Any]:
    """`order` and `channel_axis` say the same thing, so a new one of them replaces either."""
    outdated = ("order", CHANNEL_AXIS) if "order" in changed or CHANNEL_AXIS in changed else ()
    return {name: value for name, value in args.items() if name not in outdated} | changed


def _promote(tensors: list[torch.Tensor], data: tuple[int, ...]) -> None:
    """Autocast mixes 16-bit and float32 data. Its own rule for such a mix is the wider type."""
    if any(tensors[position].dtype == torch.float32 for position in data):
        for position in data:
            if tensors[position].dtype in _NARROW:
                tensors[position] = tensors[position].float()


def _as_constant(value: Any) -> Any:
    """A call's text needs the value of a number that `torch.compile` has made a symbol."""
    if torch.compiler.is_compiling() and isinstance(value, float | int):
        return torch.fx.experimental.symbolic_shapes.guard_scalar(value)
    return value


@torch.compiler.assume_constant_result
def _learning(meaning: str, *names: str) -> str:
    return registry.marked(meaning).learning(names).mark


@torch.compiler.assume_constant_result
def _use(meaning_text: str, input_count: int, output_count: int | None, /, **args: Any) -> _Use:
    return _find_use(meaning_text, input_count, output_count, args)


@torch.compiler.disable
def _find_use(meaning_text: str, input_count: int, output_count: int | None, args: dict[str, Any]) -> _Use:
    entry = registry.marked(meaning_text)
    schema = entry.schema
    for name, value in args.items():
        if isinstance(value, torch.Tensor):
            raise OpregError(
                f"{schema.name}: the argument {name!r} must be a plain value, found a tensor. "
                f"To learn it, use opreg.torch.module({schema.name!r}, learn=[{name!r}])"
            )
    axis = args.pop(CHANNEL_AXIS, None) if takes_channel_axis(schema) else None
    if axis is not None:
        if type(axis) is not int or "order" in args:
            raise OpregError(f"{schema.name}: channel_axis must be a whole number, and cannot go with order")
        if not is_formula(entry) and axis not in (1, -1):
            raise OpregError(f"{schema.name} has no formula, so its channel_axis must be 1 or -1, found {axis}")
        args["order"] = "NHWC" if axis < 0 else "NCHW"
    call = make_call(entry, args, input_count, output_count)
    ports = list(enumerate(ports_for(schema.inputs, input_count)))
    parameters = tuple((position, port.name, port.scalar) for position, port in ports if port.is_parameter)
    data = tuple(position for position, port in ports if not port.is_parameter)
    order = AXIS_OF_ORDER.get(call.signature.args.get("order", ""), 1)
    broadcasting = ("" if schema.is_pointwise else "rows") if call.broadcasts else None
    return call.text, order if axis is None else axis, broadcasting, parameters, data


def takes_channel_axis(schema: OpSchema) -> bool:
    return CHANNEL_AXIS not in schema.arguments and any(port.per_channel for port in schema.inputs)


def checked_engine(engine: str | None) -> str | None:
    if engine not in (None, *ENGINES):
        raise OpregError(f"engine must be {' or '.join(map(repr, ENGINES))}, or left out; found {engine!r:.80}")
    return engine


def call_bound(meaning: str, output_count: int | None, engine: str | None, /, *inputs: Any, **args: Any) -> Any:
    """What a graph of `torch.fx` holds."""
    key = meaning, output_count, engine, repr(args), registry.state
    return (_traced.get(key) or _traced.put(key, Bound(meaning, args, output_count, engine)))(*inputs)
