"""A user's formula operator as plain data, which a saved model carries. It is read back as any schema entry is."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any

from opreg.errors import SchemaError
from opreg.formula.shorthands import written
from opreg.schema.builtin import builtin_names, builtin_schema
from opreg.schema.calls import Lookup
from opreg.schema.document import from_python
from opreg.schema.loader import read_schema
from opreg.schema.model import ALWAYS, Arg, Condition, OpSchema, Port
from opreg.schema.sections import PORT_FLAGS

_text = partial(written, names_means=False)  # Saved marks are compared by their text.


def read_entry(name: str, entry: Any) -> OpSchema:
    """It may call built-in operators only, and is not registered."""
    return read_schema(name, from_python(entry, "the saved formula", 1), Lookup(builtin_schema, builtin_names))


@lru_cache(maxsize=256)
def entry_of(schema: OpSchema) -> dict[str, Any] | None:
    """As it was written or, where that calls other users' operators, spelt out. None if neither reads back the same."""
    spelt_out = _entry(schema, False)
    for entry in (_entry(schema, True), spelt_out):
        try:
            if repr(_entry(read_entry(schema.name, entry), False)) == repr(spelt_out):
                return entry
        except SchemaError:
            continue
    return None


def _entry(schema: OpSchema, as_written: bool) -> dict[str, Any]:
    formula = schema.formula
    assert formula is not None
    gradient = {
        name: formula.gradient_texts[name] if as_written else _text([value], [f"d{name}"])
        for name, value in formula.gradients.items()
    }
    by_hand: dict[str, Any] = gradient | _present(
        requires=formula.requires is not ALWAYS and _test(formula.requires), reads=list(formula.reads)
    )
    return {
        "doc": "",
        "family": schema.family,
        "inputs": {port.name: _port(port) for port in schema.inputs},
        "outputs": {port.name: "" for port in schema.outputs},
        "dtypes": list(schema.dtypes),
        "formula": formula.text if as_written else _text(formula.values, [port.name for port in schema.outputs]),
    } | _present(
        args={arg.name: _argument(arg) for arg in schema.args},
        shape={"same": f"same_as({_first_data(schema)})", "broadcast": "broadcast"}.get(schema.shape),
        fold=formula.fold,
        gradient="none" if schema.stops_gradient else by_hand,
        ignores=sorted(schema.ignores),
        inplace={output: sorted(x for y, x in schema.inplace if y == output) for output, _ in sorted(schema.inplace)},
        flops=schema.flops,
        onnx=schema.onnx,
    )


def _first_data(schema: OpSchema) -> str:
    return next(port.name for port in schema.inputs if not port.is_parameter)


def _port(port: Port) -> dict[str, Any]:
    slope = port.differentiable
    return (
        {"doc": "An input.", "differentiable": _test(slope) if slope and slope is not ALWAYS else slope is ALWAYS}
        | _present(**{flag: getattr(port, flag) for flag in PORT_FLAGS})
        | _present(dtypes=list(port.dtypes or ()), default=port.default and _text([port.default]))
        | ({} if port.initial is None else {"initial": port.initial})
    )


def _argument(arg: Arg) -> dict[str, Any]:
    default = arg.default.tolist() if hasattr(arg.default, "tolist") else arg.default
    return (
        {"type": arg.type}
        | ({"optional": not arg.required} if default is None else {"default": default})
        | _present(choices=list(arg.choices), check=arg.check and _test(arg.check))
    )


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _test(condition: Condition) -> str:
    return _text([condition.test])
