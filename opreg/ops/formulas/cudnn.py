"""The engine "CUDNN". Where cuDNN is missing, or has nothing to offer, the default engine runs."""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg.backends import backend_for
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder
from opreg.ops.formulas.lowering import lower_formula
from opreg.registry import Signature, registry


def clipped_relu(b: Builder, op: Signature, *inputs: Tensor) -> list[Tensor]:
    from opreg.backends.cuda import cudnn

    assert op.form is not None
    x, names = inputs[0], [operand.name for operand in op.form.inputs]
    is_plain = names == (["Y", "dY"] if op.form.order else ["X"]) and x.size and x.shape == inputs[-1].shape
    if not is_plain or x.dtype not in cudnn.DATA_TYPES or cudnn.library() is None:
        return lower_formula(b, op, *inputs)
    ceiling, direction, device = op.args.get("z", 6.0), "Forward", b.device
    if op.form.order:
        # Y stands in for X, and cuDNN passes a gradient at the ceiling itself. So it is given the next number down.
        with np.errstate(over="ignore"):
            stored = np.array(ceiling, "d" if x.dtype == "float64" else "f").astype(x.dtype)
        ceiling, direction, inputs = float(np.nextafter(stored, np.zeros_like(stored))), "Backward", (*inputs, x)

    def run(*arrays: Any) -> None:
        backend: Any = backend_for(device)
        backend.cudnn.clipped_relu(direction, ceiling, *arrays)

    result = b.new(x.shape, x.dtype)
    b.call(run, inputs, [result])
    return [result]


for _name in ("ClippedRelu", "ClippedReluGradient", "Relu6", "Relu6Gradient"):
    registry.register_implementation(_name, clipped_relu, "cuda", "CUDNN")
