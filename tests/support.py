"""What tests in every folder share."""

import importlib
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "tests" / "data"


def _missing(what):
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}", allow_module_level=True)


def needs(module):
    """Import an optional module. Without it the test is skipped, except in CI."""
    try:
        return importlib.import_module(module)
    except ImportError:
        _missing(module)


def needs_program(name):
    return shutil.which(name) or _missing(name)
