"""An ONNX file in OpenVINO, set for latency and for float32."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import openvino
from workloads import model_inputs

_config: dict[str, Any] = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}


def setup(threads: int) -> None:
    _config["INFERENCE_NUM_THREADS"] = threads


def prepare(path: Path) -> Any:
    try:
        model = openvino.Core().compile_model(path, "CPU", _config)
        run = partial(model.create_infer_request().infer, model_inputs([each.any_name for each in model.inputs]))
        run()
    except RuntimeError:  # It refuses some valid models.
        return None
    return run, lambda: run()[0]
