"""Operators and bare formulas as they are typed on the command line."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from opreg.analysis import Activation, activation
from opreg.analysis.reading import as_function, operator_call, read_layer
from opreg.cli.options import argument_option
from opreg.custom.declare import define
from opreg.helptext.names import exact_schema


def activations(texts: Sequence[str], args: Mapping[str, Any]) -> list[Activation]:
    """Each takes those of the arguments that it has."""
    names = [_names_in(text) for text in texts]
    for name in args.keys() - set().union(*names):
        raise click.BadParameter(f"no function here has an argument {name!r}", param_hint="--arg")
    layers = [read_layer(text, {key: args[key] for key in args if key in own}) for text, own in zip(texts, names)]
    return [as_function(Activation, layer) for layer in layers]


def layer_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """What names a formula of several inputs, or with learned parameters."""
    inputs, learn = "An input of a formula, if not X alone.", "An argument or a learned input that stays a parameter."
    for flag, name, words in (("--learn", "learn", learn), ("--input", "inputs", inputs)):
        command = click.option(flag, name, multiple=True, metavar="NAME", help=f"{words} May be repeated.")(command)
    return argument_option(command)


def typed_activation(text: str, args: Mapping[str, Any], inputs: Sequence[str], learn: Sequence[str]) -> Any:
    return activation(text, **{key: x for key, x in (("inputs", inputs), ("learn", learn)) if x} | dict(args))


def _names_in(text: str) -> set[str]:
    if call := operator_call(text):
        schema = exact_schema(call[0])
        return {*schema.arguments, *(port.name for port in schema.inputs)}
    return set(re.findall(r"\w+", text))


def as_operator(text: str, args: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """An operator's name and its arguments. A bare formula is registered, for this command's sake."""
    if call := operator_call(text):
        return exact_schema(call[0]).name, {**call[1], **args}
    activation(text, **args)  # Its errors name no line of ours.
    return define("TypedFormula", text, **args).name, {}
