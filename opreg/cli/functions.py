"""Operators and bare formulas as they are typed on the command line."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import click

from opreg.analysis import Activation, activation
from opreg.analysis.reading import as_function, operator_call, read_layer
from opreg.cli.options import argument_option
from opreg.custom.declare import define
from opreg.helptext.names import exact_schema

_MOST_CANDIDATES = 32  # A plot has so many kinds of line.
_LONGEST_HEADING = 28


class Candidate(NamedTuple):
    """`swept` holds those of `args` that take several values in turn."""

    text: str
    args: dict[str, Any]
    swept: dict[str, Any]
    function: Activation


def candidates(texts: Sequence[str], sweeps: Mapping[str, Sequence[Any]]) -> list[Candidate]:
    """Each function with every combination of the values of those arguments that it has."""
    names = [_names_in(text) for text in texts]
    for name in sweeps.keys() - set().union(*names):
        raise click.BadParameter(f"no function here has an argument {name!r}", param_hint="--arg")
    choices = [{key: values for key, values in sweeps.items() if key in own} for own in names]
    count = sum(math.prod(map(len, own.values())) for own in choices)
    if count > max(_MOST_CANDIDATES, len(texts)):
        raise click.BadParameter(f"these make {count} functions; the limit is {_MOST_CANDIDATES}", param_hint="--arg")
    found = []
    for text, own in zip(texts, choices):
        for args in (dict(zip(own, values)) for values in product(*own.values())):
            swept = {key: value for key, value in args.items() if len(own[key]) > 1}
            found.append(Candidate(text, args, swept, as_function(Activation, read_layer(text, args))))
    return found


def headings(compared: Sequence[Candidate]) -> list[str]:
    """For the columns of a table. A long label gives way to a number, and to the values that tell it apart."""
    return [
        each.function.label
        if len(each.function.label) <= _LONGEST_HEADING
        else ", ".join([f"f{number}", *(f"{name}={value}" for name, value in each.swept.items())])
        for number, each in enumerate(compared, 1)
    ]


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
