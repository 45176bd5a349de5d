"""Array in, array out: every activation by its snake-case name, on NumPy or CuPy arrays or any DLPack tensor.

The functions come from the registry, users' operators included. Inputs come first, then the operator's arguments.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from opreg.backends import device_of
from opreg.errors import OpregError, UnknownNameError, suggest
from opreg.inspection.help import help_text
from opreg.registry import registry
from opreg.runtime.arrays import as_array, copy_to
from opreg.runtime.eager import run_operator
from opreg.schema.model import OpSchema

if TYPE_CHECKING:
    from opreg.nets.stubs.functional import *  # noqa: F403

# Names that are one word by custom, although their operator's is not.
_ONE_WORD = {"PRelu": "prelu", "CRelu": "crelu", "SwiGlu": "swiglu", "GeGlu": "geglu"}
_made: set[str] = set()


def _apply(op_type: str, inputs: list[Any], args: dict[str, Any]) -> Any:
    if len(inputs) > 1:
        inputs = [as_array(inputs[0]), *inputs[1:]]
        inputs[1:] = [_like(value, inputs[0]) for value in inputs[1:]]
    results = run_operator(op_type, inputs, args)
    return results[0] if len(results) == 1 else tuple(results)


def _like(value: Any, first: Any) -> Any:
    """Plain numbers and lists have no type of their own, so they take the first input's."""
    if type(value) not in (float, int, list, tuple):
        return value
    array = as_array(value)
    if array.dtype.kind not in ("iu" if first.dtype.kind in "iu" else "fiu"):
        return array
    converted = array.astype(first.dtype)
    if first.dtype.kind in "iu" and (converted != array).any():
        raise OpregError(f"{array[converted != array][0]} does not fit {first.dtype}, the type of the first input")
    return copy_to(converted, device_of(first))


def leaky_relu(x: Any, slope: float = 0.2) -> Any:
    """`slope * x` below 0, else `x`. The default is Chainer's; the LeakyRelu operator's `alpha` is 0.01."""
    return run_operator("LeakyRelu", [x], {"alpha": slope})[0]


def prelu(x: Any, W: Any, order: str = "NCHW") -> Any:
    """`W * x` below 0, else `x`. W has one element, or the shape `x.shape[1:1 + W.ndim]`."""
    return _apply("PRelu", [x, W], {"order": order})


def function_name(op_type: str) -> str:
    return _ONE_WORD.get(op_type) or re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", op_type).lower()


def is_offered(schema: OpSchema) -> bool:
    return (schema.family == "activation" or registry.is_users(schema.name)) and not schema.gradient_of


def _signature(schema: OpSchema) -> inspect.Signature:
    """Optional inputs are keywords under their own names, which keeps them apart from the arguments."""
    kinds, empty = inspect.Parameter, inspect.Parameter.empty
    later: Any
    if any(port.variadic for port in schema.inputs):
        inputs, later = [kinds("inputs", kinds.VAR_POSITIONAL)], kinds.KEYWORD_ONLY
    else:
        required, later = [port.name for port in schema.inputs if not port.optional], kinds.POSITIONAL_OR_KEYWORD
        lowered = [name.lower() for name in required]
        is_clear = len({*lowered, *schema.arguments}) == len(lowered) + len(schema.arguments)
        inputs = [kinds(name, later) for name in (lowered if is_clear else required)]
    args = [kinds(arg.name, later, default=empty if arg.required else arg.default) for arg in schema.args]
    optional = [port.name for port in schema.inputs if port.optional and not port.variadic]
    keywords = [kinds(name, kinds.KEYWORD_ONLY, default=None) for name in optional]
    return inspect.Signature(inputs + sorted(args, key=lambda arg: arg.default is not empty) + keywords)


def _make(schema: OpSchema) -> Callable[..., Any]:
    signature, op_type, arguments = _signature(schema), schema.name, schema.arguments
    count = sum(not port.optional for port in schema.inputs)

    def function(*positional: Any, **keywords: Any) -> Any:
        if len(positional) == count and keywords.keys() <= arguments.keys():
            return _apply(op_type, list(positional), keywords)
        for name in keywords.keys() - signature.parameters.keys():
            raise OpregError(f"{op_type}: unknown argument {name!r}.{suggest(name, signature.parameters)}")
        given = dict(signature.bind(*positional, **keywords).arguments)
        args = {name: given.pop(name) for name in arguments if name in given}
        optional = [port.name for port in schema.inputs if port.optional and given.get(port.name) is not None]
        if optional != [port.name for port in schema.inputs if port.optional][: len(optional)]:
            raise OpregError(f"{op_type}: {optional[-1]} can be given only with the optional inputs before it")
        inputs = given["inputs"] if "inputs" in given else [value for value in given.values() if value is not None]
        return _apply(op_type, list(inputs), args)

    function.__name__ = function.__qualname__ = function_name(op_type)
    function.__doc__ = help_text(schema)
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


@registry.on_change.append
def _forget_functions() -> None:
    while _made:
        globals().pop(_made.pop(), None)


def __dir__() -> list[str]:
    return sorted(function_name(schema.name) for schema in registry.schemas() if is_offered(schema))


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    # Plug-ins are looked for only if no loaded operator has the name.
    for listed in () if name.startswith("_") else (registry.loaded_names, registry.names):
        for op_type in listed():
            if function_name(op_type) == name and is_offered(schema := registry.schema(op_type)):
                globals()[name] = _make(schema)
                _made.add(name)
                return globals()[name]
    advice = "" if name.startswith("_") else suggest(name, __dir__())
    raise UnknownNameError(f"opreg.functional has no function {name!r}.{advice}")
