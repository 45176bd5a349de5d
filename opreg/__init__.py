"""A Caffe2-style operator registry, built around activation functions."""

from __future__ import annotations

import importlib
from typing import Any

from opreg.backends.threads import get_num_threads, set_num_threads
from opreg.errors import GradientError, OpregError, SchemaError

__version__ = "0.1.0"
__all__ = ["GradientError", "OpregError", "SchemaError", "get_num_threads", "set_num_threads"]

# Imported on first use, so that a program pays only for what it needs.
_MODULES = ("core", "functional", "gradient_checker", "proto", "workspace")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"opreg.{name}")
    raise AttributeError(f"module 'opreg' has no attribute {name!r}")
