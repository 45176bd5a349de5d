"""Default keywords for helpers: a model's `arg_scope`, under those of `brew.arg_scope` blocks."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from opreg.errors import OpregError
from opreg.model_helper import ModelHelper
from opreg.registry import Entry, registry
from opreg.schema.arguments import ALWAYS_IGNORED

Helper = Callable[..., Any]
Scope = Mapping[str, Mapping[str, Any]]

_scope: ContextVar[Scope] = ContextVar("arg_scope")


@contextmanager
def arg_scope(helpers: Helper | Iterable[Helper] | Scope, **kwargs: Any) -> Iterator[Scope]:
    """Inside, these helpers get these keywords unless a call gives its own. What it yields can be entered again."""
    outer = _scope.get({})
    if isinstance(helpers, Mapping):
        if kwargs:
            raise OpregError("an earlier arg_scope is entered again without keywords")
        inner = dict(helpers)
    else:
        listed = list(helpers) if isinstance(helpers, Iterable) else [helpers]
        if not all(map(callable, listed)):
            raise OpregError(f"arg_scope takes helpers, such as [brew.conv, brew.fc]; found {helpers!r}")
        inner = {**outer, **{each.__name__: {**outer.get(each.__name__, {}), **kwargs} for each in listed}}
    token = _scope.set(inner)
    try:
        yield inner
    finally:
        _scope.reset(token)


def with_defaults(function: Helper, operator: Entry | str = "") -> Helper:
    """`operator` is where the function's spare keywords go; a model's defaults that mean nothing to it are left out."""
    parameters = inspect.signature(function).parameters
    has_spare = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    positional = [name for name, each in parameters.items() if each.kind is each.POSITIONAL_OR_KEYWORD]

    def applies(key: str) -> bool:
        if key in parameters or not has_spare:
            return key in parameters
        if not operator or key in ALWAYS_IGNORED or key == "engine":
            return True
        return key in (registry.own(operator) if isinstance(operator, str) else operator).schema.arguments

    @functools.wraps(function)
    def helper(*args: Any, **kwargs: Any) -> Any:
        model = args[0] if args else kwargs.get("model")
        if not isinstance(model, ModelHelper):
            raise OpregError(f"brew.{function.__name__} takes a ModelHelper first, found {type(model).__name__}")
        defaults = {key: value for key, value in model.arg_scope.items() if applies(key)}
        defaults |= _scope.get({}).get(function.__name__, {})
        for name in positional[: len(args)]:
            defaults.pop(name, None)
        return function(*args, **defaults | kwargs)

    return helper
