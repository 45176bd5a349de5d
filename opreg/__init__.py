"""A Caffe2-style operator registry, built around activation functions."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from opreg.backends.threads import get_num_threads, set_num_threads
from opreg.base import display
from opreg.errors import GradientError, OpregError, SchemaError

if TYPE_CHECKING:
    from opreg.analysis import activation
    from opreg.checks import check
    from opreg.custom.declare import define, load_schemas
    from opreg.custom.decorators import gradient_maker, implementation, operator, shape_rule
    from opreg.ufuncs import ufunc

__version__ = "0.2.0"
__all__ = [
    "GradientError",
    "OpregError",
    "SchemaError",
    "activation",
    "check",
    "define",
    "get_num_threads",
    "gradient_maker",
    "implementation",
    "load_schemas",
    "operator",
    "set_num_threads",
    "shape_rule",
    "ufunc",
]

# Imported on first use, so that a program pays only for what it needs.
_MODULES = (
    "brew",
    "compat",
    "core",
    "distributed",
    "functional",
    "gradient_checker",
    "jax",
    "model_helper",
    "net_drawer",
    "onnx",
    "optimizer",
    "predictor",
    "proto",
    "torch",
    "workspace",
)
_FUNCTIONS = {"define": "custom.declare", "load_schemas": "custom.declare"}
_FUNCTIONS |= {"activation": "analysis", "check": "checks", "ufunc": "ufuncs"}
_FUNCTIONS |= dict.fromkeys(("gradient_maker", "implementation", "operator", "shape_rule"), "custom.decorators")

display.set_renderer(lambda subject: importlib.import_module("opreg.catalogue.notebook").to_html(subject))


def __getattr__(name: str) -> Any:
    if name in _FUNCTIONS:
        return getattr(importlib.import_module(f"opreg.{_FUNCTIONS[name]}"), name)
    if name in _MODULES:
        return importlib.import_module(f"opreg.{name}")
    raise AttributeError(f"module 'opreg' has no attribute {name!r}")
