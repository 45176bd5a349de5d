"""Lets programs that import `caffe2.python` and `caffe2.proto` run on opreg, unchanged."""

from __future__ import annotations

import os
import sys

__all__ = ["install"]


def install() -> None:
    """From here on, `import caffe2` gives opreg. `python -m opreg.compat script.py` calls this for a script.

    An unknown argument in an operator's definition becomes a warning, since Caffe2 ignored them, and
    `AddGradientOperators` gives Caffe2's definitions unless it is asked for exact ones.
    """
    from opreg.registry import registry

    registry.follows_caffe2 = True
    # A folder on the path, unlike an import hook, also reaches the processes that multiprocessing starts.
    folder = os.path.join(os.path.dirname(__file__), "path")
    if folder not in sys.path:
        sys.path.insert(0, folder)
