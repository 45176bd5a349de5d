"""A module that is named on the command line."""

from __future__ import annotations

import importlib
import os
import sys
from types import ModuleType

from opreg.errors import OpregError


def imported(name: str) -> ModuleType:
    """By its name, or its file's."""
    folder, module = os.path.split(name.removesuffix(".py"))
    sys.path.insert(0, os.path.abspath(folder))
    try:
        return importlib.import_module(module)
    except (Exception, SystemExit) as error:
        if os.environ.get("OPREG_TRACEBACK"):
            raise
        raise OpregError(f"cannot import {name}: {type(error).__name__}: {error}") from None
