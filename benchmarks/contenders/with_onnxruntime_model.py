"""An ONNX file in onnxruntime, with all of its graph optimisations."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime
from workloads import model_inputs

from contenders.with_onnxruntime import options, setup

__all__ = ["prepare", "setup"]


def prepare(path: Path) -> Any:
    runtime = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    run = partial(runtime.run, None, model_inputs([each.name for each in runtime.get_inputs()]))
    return run, lambda: run()[0]
