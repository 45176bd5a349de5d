"""onnxruntime with its inputs and outputs bound beforehand. It has no backward pass."""

from __future__ import annotations

from functools import partial
from typing import Any

import onnxruntime
from onnx import helper
from workloads import HARD_SIGMOID_SLOPE, Row

_options = onnxruntime.SessionOptions()


def setup(threads: int) -> None:
    _options.intra_op_num_threads, _options.inter_op_num_threads, _options.log_severity_level = threads, 1, 3


def _nodes(op: str, x: str, y: str) -> list[Any]:
    if op == "Relu6":
        return [helper.make_node("Clip", [x, "zero", "six"], [y])]
    if op == "Swish":  # It fuses this pair by itself.
        return [helper.make_node("Sigmoid", [x], [f"{y}s"]), helper.make_node("Mul", [x, f"{y}s"], [y])]
    return [helper.make_node(op, [x], [y], **({"alpha": HARD_SIGMOID_SLOPE} if op == "HardSigmoid" else {}))]


def prepare(row: Row) -> Any:
    if row.kind not in ("forward", "stored"):
        return None
    x = row.arrays()["x"]
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    names = ["x", *(f"y{index}" for index in range(len(row.ops)))]
    outputs = names[1:] if row.kind == "stored" else names[-1:]
    graph = helper.make_graph(
        [node for step in zip(row.ops, names, names[1:]) for node in _nodes(*step)],
        "benchmark",
        [helper.make_tensor_value_info("x", kind, x.shape)],
        [helper.make_tensor_value_info(name, kind, x.shape) for name in outputs],
        [helper.make_tensor(name, kind, [], [value]) for name, value in (("zero", 0.0), ("six", 6.0))],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    runtime = onnxruntime.InferenceSession(model.SerializeToString(), _options, providers=["CPUExecutionProvider"])
    values = {name: onnxruntime.OrtValue.ortvalue_from_shape_and_type(x.shape, x.dtype) for name in ("x", *outputs)}
    values["x"].update_inplace(x)
    binding = runtime.io_binding()
    binding.bind_ortvalue_input("x", values["x"])
    for name in outputs:
        binding.bind_ortvalue_output(name, values[name])
    return partial(runtime.run_with_iobinding, binding), lambda: values[outputs[-1]].numpy()
