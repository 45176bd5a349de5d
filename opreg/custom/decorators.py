"""Decorators for operators that are no formula: an implementation, a shape rule and a gradient maker."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from opreg.backends import CPU
from opreg.custom import arrays
from opreg.custom.arrays import UserFunction
from opreg.custom.declare import calling_package, declare, fail_at_caller
from opreg.errors import suggest
from opreg.gradients.forward_op import ForwardOp
from opreg.gradients.given import as_maker
from opreg.nets import scopes
from opreg.registry import INFERENCE, Decorated, Direct, registry
from opreg.registry.entries import Code
from opreg.registry.plugins import foreign_package
from opreg.schema.forms import SUFFIX
from opreg.schema.model import OpSchema

_DEVICES = {"cpu": "cpu", "cuda": "cuda", "any": ""}
_ANNOTATED_TYPES = {"bool": "bool", "int": "int", "float": "float", "str": "string"}


def operator(
    name: str, *, outputs: Sequence[str] = ("Y",), dtypes: str | Sequence[str] = "float", device: str = "cpu"
) -> Callable[[Decorated], Decorated]:
    """Declare an operator from a function on arrays, and register that as its implementation.

    Positional parameters with no default, or with None, are the inputs. The others are the arguments.
    """
    _check_is_name(name, "operator")
    _check_device(device)
    names = [outputs] if isinstance(outputs, str) else outputs
    if not isinstance(names, Sequence) or not all(isinstance(each, str) for each in names):
        fail_at_caller(f"outputs must be a list of names, found {outputs!r:.60}")

    def register(function: Decorated) -> Decorated:
        entry = _entry(_wrapped(function, "implementation"))
        entry.update(outputs=dict.fromkeys(names, ""), dtypes=dtypes)
        if name.endswith(SUFFIX) and registry.is_users(name.removesuffix(SUFFIX)):
            entry["gradient_of"] = name.removesuffix(SUFFIX)
            # A parameter that only repeats the forward operator's argument must not take away its default.
            inherited = registry.schema(entry["gradient_of"]).arguments
            for section in ("inputs", "args"):
                entry[section] = {key: value for key, value in entry[section].items() if key not in inherited}
        if registry.is_users(name) and (owner := foreign_package(registry.entry(name).module, calling_package())):
            fail_at_caller(f"the operator {name} exists already, and one of the two belongs to the package {owner}")
        declare(name, entry)
        return implementation(name, device=device)(function)

    return register


def _entry(function: UserFunction) -> dict[str, Any]:
    inputs: dict[str, Any] = {}
    args: dict[str, Any] = {}
    for name, parameter in function.parameters.items():
        default, kind = parameter.default, parameter.kind
        is_positional = kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD) and not args
        if kind is parameter.VAR_POSITIONAL:
            inputs[name] = {"variadic": True, "optional": bool(inputs)}
        elif is_positional and (default is parameter.empty or default is None):
            inputs[name] = {"optional": default is None}
        elif kind is not parameter.VAR_KEYWORD:
            args[name] = _argument(parameter)
    if not function.parameters and not inspect.isfunction(function.function):
        fail_at_caller("the function's parameters cannot be read; wrap it in a function of your own")
    return {"doc": inspect.getdoc(function.function) or "Implemented in Python.", "inputs": inputs, "args": args}


def _argument(parameter: inspect.Parameter) -> dict[str, Any]:
    default, is_list = parameter.default, isinstance(parameter.default, tuple | list)
    annotation = getattr(parameter.annotation, "__name__", str(parameter.annotation)).removesuffix(" | None")
    if is_list:
        kinds = {type(each).__name__ for each in default}
        kind = "strings" if "str" in kinds else "floats" if "float" in kinds else "ints"
    else:
        kind = _ANNOTATED_TYPES.get(annotation) or _ANNOTATED_TYPES.get(type(default).__name__, "float")
    if default is parameter.empty or default is None:
        return {"type": kind, "optional": default is None}
    return {"type": kind, "default": default}


def implementation(name: str, *, device: str = "cpu", engine: str = "") -> Callable[[Decorated], Decorated]:
    """Register `function(*inputs, **arguments)`, which returns an array or a tuple of them, for a declared operator.

    `device` is "cpu" (NumPy arrays), "cuda" (CuPy arrays) or "any". A definition that names `engine` uses it.
    """
    schema = _declared(name, "implementation")
    _check_device(device)
    if not isinstance(engine, str) or "," in engine:
        fail_at_caller(f"engine must be one name, found {engine!r:.60}")
    if not engine and not _is_left_to_user(name):
        fail_at_caller(f"{name} has a default implementation already; give yours a name, as in engine='MINE'")

    def register(function: Decorated) -> Decorated:
        wrapped = _wrapped(function, "implementation", schema)
        code, key = registry.code(name), (_DEVICES[device], engine)
        changed = replace(code, array_functions={**code.array_functions, key: wrapped})
        registry.set_code(name, _with_implementations(name, changed), replaces=key in code.array_functions)
        return function

    return register


def shape_rule(name: str) -> Callable[[Decorated], Decorated]:
    """Register `function(*inputs, **arguments)`, which sees each input's `shape` and `dtype`.

    For each output it returns a shape, a (shape, dtype) pair, or the input that the output is like.
    """
    schema = _declared(name, "shape_rule")
    if not _is_left_to_user(name):
        fail_at_caller(f"{name} has a shape rule already, which holds for every engine")

    def register(function: Decorated) -> Decorated:
        rule = arrays.users_rule(_wrapped(function, "shape rule", schema))
        code = registry.code(name)
        changed = _with_implementations(name, replace(code, shape_rule=rule))
        registry.set_code(name, changed, replaces=bool(code.shape_rule))
        return function

    return register


def gradient_maker(name: str) -> Callable[[Decorated], Decorated]:
    """Register `function(op: ForwardOp)`, which returns the definitions that compute the inputs' gradients."""
    _check_takes_maker(name)

    def register(function: Decorated) -> Decorated:
        _wrapped(function, "gradient maker")
        _set_maker(name, _unscoped(function))
        return function

    return register


def gradient_function(name: str) -> Callable[[Decorated], Decorated]:
    """Register `function(op, g_output) -> (ops, g_input)`, as Caffe2 has it. The operator need not be declared."""
    _check_is_name(name, "core.GradientRegistry.RegisterGradient")
    if registry.find(name):
        _check_takes_maker(name)

    def register(function: Decorated) -> Decorated:
        _wrapped(function, "gradient function")
        _set_maker(name, as_maker(_unscoped(function)), _unscoped(function))
        return function

    return register


def _check_takes_maker(name: str) -> None:
    schema = _declared(name, "gradient_maker")
    if schema.stops_gradient:
        fail_at_caller(f"{name} is declared with `gradient: none`")
    if registry.entry(name).has_gradient and not registry.is_users(name):
        fail_at_caller(f"{name} is built in and has a gradient already; define an operator of your own to change it")


def _unscoped(function: Callable[..., Any]) -> Callable[..., Any]:
    """The names that a maker is given are whole, and the device is the forward operator's: no scope applies."""

    def call(*args: Any) -> Any:
        with scopes.EmptyNameScope(), scopes.EmptyDeviceScope():
            return function(*args)

    return call


def _set_maker(name: str, maker: Callable[[ForwardOp], Any], function: Callable[..., Any] | None = None) -> None:
    code = registry.code(name)
    registry.set_code(name, replace(code, maker=maker, gradient_function=function), replaces=bool(code.maker))


def engines(name: str) -> list[str]:
    """Those that users have added for the CPU, beside the default one."""
    return sorted({engine for device, engine in registry.code(name).array_functions if engine and device != "cuda"})


def _is_left_to_user(name: str) -> bool:
    return registry.is_users(name) and not registry.entry(name).has_formula


def _with_implementations(name: str, code: Code) -> Code:
    """They are made again after each decorator, so that the decorators' order does not matter."""
    entry, is_left, made = registry.entry(name), _is_left_to_user(name), dict(code.implementations)
    rule = code.shape_rule or (arrays.rule_of_schema if entry.schema.shape else None)
    if not is_left and not isinstance(entry.implementation(CPU), Direct):
        rule = arrays.rule_of_default_engine
    for key, function in code.array_functions.items():
        made[key] = arrays.planned(function, rule) if rule else arrays.direct(function)
        if is_left:  # Shapes are inferred on the CPU, also for an operator that runs on CUDA alone.
            made["cpu", INFERENCE] = made[key]
    return replace(code, implementations=made)


def _check_is_name(name: Any, decorator: str) -> None:
    if not isinstance(name, str):
        fail_at_caller(f'the decorator takes the operator\'s name, as in @opreg.{decorator}("MyOp")')


def _check_device(device: Any) -> None:
    if not isinstance(device, str) or device not in _DEVICES:
        fail_at_caller(f"device must be one of {', '.join(map(repr, _DEVICES))}, found {device!r:.60}")


def _declared(name: str, decorator: str) -> OpSchema:
    _check_is_name(name, decorator)
    return registry.find(name) or fail_at_caller(
        f"unknown operator {name!r}.{suggest(name, registry.names())} "
        "Declare a new one first, with opreg.operator or opreg.load_schemas"
    )


def _wrapped(function: Any, role: str, schema: OpSchema | None = None) -> UserFunction:
    if not callable(function):
        fail_at_caller(f"the {role} must be a function, found {type(function).__name__}")
    wrapped = UserFunction(function, role)
    if schema is not None and wrapped.parameters:
        named = dict.fromkeys(filter(wrapped.takes, schema.arguments))
        try:
            inspect.signature(function).bind(*[None] * schema.min_input, **named)
        except TypeError as error:
            call = ", ".join([*(port.name for port in schema.inputs), *(f"{key}=..." for key in schema.arguments)])
            fail_at_caller(f"the {role} of {schema.name} cannot be called as f({call}): {error}")
    return wrapped
