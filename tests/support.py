"""What tests in every folder share."""

import importlib
import shutil
from pathlib import Path

import pytest

from opreg import core, workspace

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "tests" / "data"


def _missing(what):
    pytest.skip(f"needs {what}", allow_module_level=True)


def needs(module):
    """Import an optional module. Without it the test is skipped."""
    try:
        return importlib.import_module(module)
    except ImportError:
        _missing(module)


def needs_program(name):
    return shutil.which(name) or _missing(name)


def cli(*args):
    """Run the command in this process. The result has `exit_code`, `stdout`, `stderr` and `output`."""
    from click.testing import CliRunner  # The GPU tests share this file, and start without click.

    from opreg.cli import main

    return CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)


def run_op(op_type, *inputs, outputs=1, **args):
    """One operator through a workspace: its output, or a list of them."""
    names, results = [f"in{i}" for i in range(len(inputs))], [f"out{i}" for i in range(outputs)]
    for name, value in zip(names, inputs):
        workspace.FeedBlob(name, value)
    workspace.RunOperatorOnce(core.CreateOperator(op_type, names, results, **args))
    return workspace.FetchBlob(results[0]) if outputs == 1 else workspace.FetchBlobs(results)
