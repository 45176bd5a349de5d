"""`torch.compile(model, backend="opreg")`: each formula in a graph becomes one kernel, and the rest runs as it is."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import entry_points
from typing import Any

import torch
from torch import fx
from torch._subclasses import FakeTensor
from torch.utils._python_dispatch import TorchDispatchMode

from opreg.capture.torch_operations import AFTER_A_REDUCTION, ALONG_ROWS
from opreg.capture.torch_regions import (
    grown,
    has_shape,
    is_constant,
    is_plain_tensor,
    meanings,
    numbered,
    steps_of,
    value_of,
)
from opreg.capture.torch_steps import Step, Translator, is_known, name_of, only_asks
from opreg.errors import OpregError
from opreg.torch.aten import has_kernels
from opreg.torch.fusing import Fusion

_NAME = "opreg"
_FUSED_ALREADY = ("native_layer_norm", "_fused_rms_norm", "_softmax", "_log_softmax")  # PyTorch's own are quicker.
_TESTS_FOR_FAULTS = ("isnan", "isinf", "isfinite", "isposinf", "isneginf", "nan_to_num")
_SEGMENT = "opreg_segment"


class _NoFormulaError(Exception):
    pass


class _Steps(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[Step] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if only_asks(op):
            return op(*args, **kwargs or {})
        if not is_known(op) or op._schema.is_mutable or name_of(op) in _FUSED_ALREADY:
            raise _NoFormulaError
        result = op(*args, **kwargs or {})
        self.found.append(Step(op, args, kwargs or {}, result[0] if isinstance(result, tuple) else result))
        return result


def _name_of_call(found: fx.Node) -> str:
    return found.target if isinstance(found.target, str) else getattr(found.target, "__name__", "")


def _has_effects(found: fx.Node) -> bool:
    """Nothing moves past it. A write that its name does not show has raised the version of its tensors."""
    name = _name_of_call(found)
    is_write = name.endswith("_") and not name.endswith("__") and name not in ("and_", "or_")
    is_write = is_write or name.strip("_") in ("setitem", "iadd", "isub", "imul", "itruediv")
    is_write = is_write or any(kind in name for kind in ("batch_norm", "instance_norm"))  # in their running statistics
    gives_data = isinstance(
        value_of(found), torch.Tensor | tuple | list | torch.SymInt | torch.SymFloat | torch.SymBool
    )
    return found.op.startswith("call") and (is_write or not gives_data or not _is_torchs(found))


def _is_torchs(found: fx.Node) -> bool:
    """Not a graph of its own, nor a function that users have allowed into this one."""
    package = str(getattr(found.target, "__module__", "")).partition(".")[0]
    is_own = package in ("torch", "_operator") and not isinstance(found.target, torch._ops.HigherOrderOperator)
    return found.op == "call_method" or (found.op == "call_function" and is_own)


def _note_steps(found: fx.Node) -> None:
    tensors = list(map(value_of, (found, *found.all_input_nodes)))
    tensors = [x for x in tensors if not isinstance(x, torch.SymInt | torch.Size)]
    if _has_effects(found) or not _is_torchs(found) or not isinstance(value_of(found), torch.Tensor):
        return
    if not all(isinstance(x, FakeTensor) and is_plain_tensor(x) for x in tensors):  # as they are not under torch.func
        return
    if not all(has_kernels(x) and not x.is_inference() and not x._version for x in tensors):
        return
    args, kwargs = fx.map_arg((found.args, found.kwargs), value_of)
    call = getattr(torch.Tensor, found.target) if found.op == "call_method" else found.target
    with suppress(_NoFormulaError), torch.no_grad(), tensors[0].fake_mode, _Steps() as steps:
        result = call(*args, **kwargs)
        if steps.found or any(result is x for x in tensors):
            found.meta |= {"steps": steps.found, "result": result}
    if steps_of(found) is not None:  # Later nodes know the result by the graph's own tensor.
        own = value_of(found)
        found.meta["steps"] = [step._replace(result=own) if step.result is result else step for step in steps.found]
        found.meta["result"] = own if any(step.result is result for step in steps.found) else result


def _is_a_sum_of_tensors(found: fx.Node) -> bool:
    """Such as a residual stream. Its parts would both have to be saved."""
    shape, steps = value_of(found).shape, steps_of(found) or ()
    is_sum = len(steps) == 1 and steps[0].name in ("add", "sub")
    return is_sum and sum(has_shape(value_of(x), shape) and steps_of(x) is None for x in found.all_input_nodes) > 1


def _fusion_at(root: fx.Node) -> tuple[Fusion, Sequence[fx.Node]] | None:
    def may_join(found: fx.Node) -> bool:
        masks = (
            x for x in found.all_input_nodes if is_plain_tensor(value_of(x)) and not value_of(x).is_floating_point()
        )
        reads_a_mask = any(steps_of(x) is None or len(x.users) > 1 for x in masks)
        return found.meta[_SEGMENT] == root.meta[_SEGMENT] and not reads_a_mask and _is_translatable(found)

    if steps_of(root) is None or is_constant(root) or not may_join(root):
        return None
    region = grown(root, lambda found: may_join(found) and not _is_a_sum_of_tensors(found))
    fusion = Fusion(region)
    if all(isinstance(x if x._base is None else x._base, torch.nn.Parameter) for x in map(value_of, fusion.leaves)):
        return None  # Functions of parameters alone are mostly too small to gain.
    return (fusion, region.nodes) if fusion.is_possible and fusion.gains else None


def _is_translatable(found: fx.Node) -> bool:
    """By itself. Whether a cast may round is for its region to tell."""
    steps = steps_of(found) or ()
    if steps and steps[0].name in AFTER_A_REDUCTION:
        return any(step.name in ALONG_ROWS for x in found.all_input_nodes for step in steps_of(x) or ())
    read = [x for x in found.all_input_nodes if isinstance(value_of(x), torch.Tensor)]
    rows = [step.args[0] for step in steps if step.name in ALONG_ROWS and step.args[0].dim()]
    try:
        meanings(
            [found], Translator(value_of(found).dtype, lambda cast: True, rows and rows[0].shape[-1]), numbered(read)
        )
    except OpregError:
        return False
    return True


def _before_tests_for_faults(graph: fx.Graph) -> set[fx.Node]:
    """Code that looks for a NaN or an overflow counts on its steps' making them."""
    found = set[fx.Node]()
    for current in reversed(graph.nodes):
        name, args = _name_of_call(current).strip("_"), current.args
        is_special = len(args) == 2 and (args[0] is args[1] or args[1] in (math.inf, -math.inf))
        is_test = name in _TESTS_FOR_FAULTS or (name in ("eq", "ne", "lt", "gt") and is_special)
        if is_test or (
            current in found
            and (steps_of(current) is not None or getattr(value_of(current), "_base", None) is not None)
        ):
            found.update(current.all_input_nodes)
    return found


def compile_graph(graph_module: fx.GraphModule, example_inputs: Sequence[Any], **options: Any) -> Callable[..., Any]:
    graph, segment = graph_module.graph, 0
    # A write through `.data` raises no version, so beside one any other call may be such a write.
    hides_writes = any(
        "data" in (*_name_of_call(x).split("_"), *x.args[1:2]) for x in graph.nodes if x.op != "placeholder"
    )
    for found in graph.nodes:
        _note_steps(found)
        may_write = _has_effects(found) or (hides_writes and found.op.startswith("call") and steps_of(found) is None)
        found.meta[_SEGMENT] = segment = segment + may_write
    for found in _before_tests_for_faults(graph):
        found.meta["steps"] = None
    for root in reversed(list(graph.nodes)):
        with suppress(OpregError):  # Beyond the limits of a formula, PyTorch's operations stand.
            if root.users and (made := _fusion_at(root)):
                fusion, nodes = made
                with graph.inserting_after(root):
                    call = graph.call_function(fusion.function(), tuple(fusion.leaves))
                call.meta |= {"example_value": value_of(root), _SEGMENT: root.meta[_SEGMENT]}
                root.replace_all_uses_with(call)
                for found in reversed(nodes):
                    if not found.users:
                        graph.erase_node(found)
    graph_module.recompile()
    return graph_module.forward


def register() -> None:
    """An installed opreg is known by its entry point, and PyTorch refuses to learn a name twice."""
    if _NAME not in entry_points(group="torch_dynamo_backends").names:
        torch._dynamo.register_backend(compile_graph, _NAME)
