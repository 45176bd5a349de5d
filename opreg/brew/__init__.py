"""Caffe2's `brew`: helpers that add a layer to a `ModelHelper`, and make its parameters.

Each is called as `helper(model, blob_in, blob_out, ...)`. Every activation in the registry has one, users' too,
under its name in `opreg.functional`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opreg import functional
from opreg.brew.activations import activation_helper
from opreg.brew.defaults import Helper, arg_scope, with_defaults
from opreg.brew.layers import LAYERS
from opreg.errors import UnknownNameError, suggest
from opreg.registry.left_out import left_out

_ACTIVATIONS = ("relu", "tanh", "softmax", "prelu")  # among Caffe2's layers; they follow a name that a user takes
_registered: dict[str, Helper] = {}


def Register(helper: Callable[..., Any]) -> None:
    """Makes `helper(model, ...)` available as `brew.<its name>`. It may replace a helper that Caffe2 lacks."""
    name = helper.__name__
    if name in LAYERS or name in _registered or name in globals():
        raise UnknownNameError(f"brew.{name} exists already; give the helper another name")
    _registered[name] = with_defaults(helper)


def _find(name: str) -> Helper | None:
    layer = None if name in _ACTIVATIONS and functional._is_taken(name) else LAYERS.get(name)
    return _registered.get(name) or layer or activation_helper(name)


def has_helper(helper_or_helper_name: str | Callable[..., Any]) -> bool:
    return _find(getattr(helper_or_helper_name, "__name__", str(helper_or_helper_name))) is not None


def __dir__() -> list[str]:
    return sorted({"Register", arg_scope.__name__, "has_helper", *LAYERS, *_registered, *dir(functional)})


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return [each for each in __dir__() if each not in ("iter", "sum")]  # `import *` must not hide the builtins.
    found = None if name.startswith("_") else _find(name)
    if found is None:
        advice = "" if name.startswith("_") else left_out(name) or suggest(name, __dir__())
        raise UnknownNameError(f"brew has no helper {name!r}.{advice}")
    return found
