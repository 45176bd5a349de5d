"""ResNet-50 in onnxruntime, with all of its graph optimisations."""

from __future__ import annotations

from functools import partial
from typing import Any

import onnxruntime
import resnet_model

_options = onnxruntime.SessionOptions()


def setup(threads: int) -> None:
    _options.intra_op_num_threads, _options.inter_op_num_threads = threads, 1


def prepare(row: str) -> Any:
    model = resnet_model.load()
    runtime = onnxruntime.InferenceSession(model.SerializeToString(), _options, providers=["CPUExecutionProvider"])
    run = partial(runtime.run, None, {model.graph.input[0].name: resnet_model.IMAGE})
    return run, lambda: run()[1]
