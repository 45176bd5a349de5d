"""An ONNX file through opreg's back end."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import onnx
from workloads import model_inputs

import opreg
from opreg.backends import CPU, backend_for
from opreg.onnx import backend


def setup(threads: int) -> None:
    opreg.set_num_threads(threads)
    backend_for(CPU)  # It is imported on first use, and no contender's imports are timed.


def prepare(path: Path) -> Any:
    model = onnx.load(path)
    run = partial(backend.prepare(model).run, model_inputs([each.name for each in model.graph.input]))
    return run, lambda: run()[0]
