"""An ONNX file through opreg's back end."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import onnx
from workloads import model_inputs

from contenders.with_opreg import setup
from opreg.onnx import backend

__all__ = ["prepare", "setup"]


def prepare(path: Path) -> Any:
    model = onnx.load(path)
    run = partial(backend.prepare(model).run, model_inputs([each.name for each in model.graph.input]))
    return run, lambda: run()[0]
