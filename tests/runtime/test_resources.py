"""Memory, caches and depth."""

import gc
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opreg import OpregError, core, functional, workspace
from opreg.backends import CPU, cpu, disk_cache
from opreg.ir.tensor import Spec
from opreg.planner.joining import build_program
from opreg.planner.operations import Operations
from opreg.planner.plan import Plan


@contextmanager
def traced():
    tracemalloc.start()
    try:
        yield tracemalloc.get_traced_memory
    finally:
        tracemalloc.stop()


def chain(length, kinds=("LeakyRelu", "HardSigmoid", "Tanh")):
    net, blob = core.Net("chain"), "x"
    for index in range(length):
        blob = getattr(net, kinds[index % len(kinds)])(blob, f"h{index}")
    return net, blob


def test_a_repeated_run_allocates_nothing_large():
    net, _ = chain(3)
    x = np.ones(1 << 20, "f")
    workspace.FeedBlob("x", x)
    workspace.CreateNet(net)
    workspace.RunNet(net)
    with traced() as memory:
        workspace.FeedBlob("x", x)
        workspace.RunNet(net, 3)
        assert memory()[1] < x.nbytes / 100


@pytest.mark.parametrize("fusion", ["never", "always"])
def test_a_kept_chain_needs_only_its_input_and_output(fusion, monkeypatch):
    monkeypatch.setenv("OPREG_FUSION", fusion)
    net, last = chain(50)
    x = np.ones(1 << 23, "f")
    with traced() as memory:
        workspace.FeedBlob("x", x)
        workspace.CreateNet(net, keep=[last])
        workspace.RunNet(net)
        assert 2 * x.nbytes < memory()[1] < 2.2 * x.nbytes


def test_resetting_frees_memory_without_a_garbage_collection():
    net, _ = chain(3)
    gc.disable()
    try:
        with traced() as memory:
            workspace.FeedBlob("x", np.ones(1 << 22, "f"))
            workspace.CreateNet(net)
            workspace.RunNet(net)
            workspace.RunNetOnce(net)
            workspace.ResetWorkspace()
            assert memory()[0] < 1 << 22
    finally:
        gc.enable()


def test_new_shapes_and_arguments_neither_compile_nor_pile_up():
    def stream(numbers):
        for number in numbers:
            x = np.full(number, -1, "f")
            workspace.FeedBlob("x", x)
            workspace.RunOperatorOnce(core.CreateOperator("LeakyRelu", "x", "y", alpha=number / 8192))
            assert workspace.FetchBlob("y")[0] == functional.leaky_relu(x, number / 8192)[0] == -number / 8192
        gc.collect()
        return len(gc.get_objects())

    stream(range(1, 3))
    compiled = cpu._kernel_code.cache_info().misses
    full, later = stream(range(3, 2300)), stream(range(2300, 3000))
    assert later - full < 700 and cpu._kernel_code.cache_info().misses == compiled


def test_nothing_recurses_on_a_nets_depth():
    net, blob = core.Net("deep"), "x"
    for _ in range(3000):
        blob = net.LeakyRelu(blob, alpha=0.999)
    grads = net.AddGradientOperators([blob])
    workspace.FeedBlob("x", np.array([-1.0, 1.0]))
    workspace.RunNetOnce(net)
    assert_allclose(workspace.FetchBlob(grads["x"]), [0.999**3000, 1], 1e-12)


def test_a_blob_read_hundreds_of_times():
    net = core.Net("wide")
    grads = net.AddGradientOperators([net.Sum([net.Relu("x") for _ in range(301)], "y")])
    workspace.FeedBlob("x", np.array([-1, 2], "e"))
    workspace.RunNetOnce(net)
    assert_array_equal(workspace.FetchBlobs(["y", grads["x"]]), [[0, 602], [0, 301]])


def test_a_tensor_beyond_memory_is_an_error():
    with pytest.raises(OpregError, match="not enough memory"):
        workspace.RunOperatorOnce(core.CreateOperator("ConstantFill", [], "y", shape=[2**47]))


def test_tensors_that_fit_one_by_one_but_not_together_are_refused_before_anything_runs(monkeypatch):
    def grants_256_megabytes(shape, dtype):
        if np.prod(shape) * np.dtype(dtype).itemsize > 1 << 28:
            raise MemoryError
        return empty(shape, dtype)

    empty, net = np.empty, core.Net("greedy")
    monkeypatch.setattr(np, "empty", grants_256_megabytes)
    net.ConstantFill([], "small", shape=[1])
    net.ConstantFill([], "x", shape=[1 << 25]).Relu([], "h").Relu([], "y")
    with pytest.raises(OpregError, match=r"op 1 .* not enough memory: the run needs 402,653,188 bytes.*\(33554432,\)"):
        workspace.RunNetOnce(net)
    assert not workspace.HasBlob("small")


@pytest.mark.parametrize(
    ("shape", "sizes", "mode"),
    [
        ((1 << 19,), [1 << 21], "cubic"),
        ((4, 256, 256), [4, 700, 700], "cubic"),
        ((1 << 19, 2), [2, 1 << 19], "linear"),
    ],
)
def test_resize_and_its_gradient_need_a_few_times_their_tensors(shape, sizes, mode):
    net, x = core.Net("large"), np.ones(shape, "f")
    net.AddGradientOperators({net.Resize(["x", "sizes"], "y", mode=mode): "y"})
    workspace.FeedBlob("x", x)
    workspace.FeedBlob("sizes", np.array(sizes))
    with traced() as memory:
        workspace.RunNetOnce(net)
        assert memory()[1] < 7 * (x.nbytes + workspace.FetchBlob("y", copy=False).nbytes)


@pytest.mark.parametrize(
    ("op_type", "shapes", "args"),
    [
        ("ConvTranspose", [(1, 16, 512, 512), (16, 16, 31, 31)], {}),
        ("ConvTranspose", [(1, 1, 1 << 22, 1), (1, 1, 255, 1)], {"order": "NHWC"}),
        ("Conv", [(1, 1, 1, 1 << 22), (2, 1, 1, 255)], {}),
        ("Conv", [(1, 1, (1 << 22) + 99), (1, 1, 1 << 22)], {}),
    ],
)
def test_convolutions_and_their_gradients_plan_a_few_times_their_tensors(op_type, shapes, args):
    net, specs = core.Net("large"), {name: Spec(shape, "float32", CPU) for name, shape in zip("xw", shapes)}
    net.AddGradientOperators({getattr(net, op_type)(["x", "w"], "y", **args): "y"})
    program = build_program(Operations(net.Proto().op, "large"), 0, specs.get, None)
    tensors = sum(spec.nbytes for spec in specs.values()) + program.buffers[program.outputs["y"]].nbytes
    plan = Plan(program, None)
    assert plan.scratch_bytes < 5 * tensors and len(plan.steps) < 8000


def test_disk_cache_replaces_damaged_entries_and_stays_bounded(tmp_path, monkeypatch):
    monkeypatch.setenv("OPREG_CACHE_DIR", str(tmp_path))
    assert [disk_cache.cached("key", lambda code=code: code) for code in (b"first", b"second")] == [b"first"] * 2
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert disk_cache.cached("key", lambda: b"again") == b"again"
    monkeypatch.setattr(disk_cache, "MAX_ENTRIES", 10)
    for number in range(1500):
        disk_cache.cached(str(number), lambda: b"code")
    assert len(list(tmp_path.iterdir())) < 1000
    monkeypatch.setenv("OPREG_CACHE_DIR", str(next(tmp_path.iterdir()) / "not a folder"))
    assert disk_cache.cached("key", lambda: b"uncached") == b"uncached"


@pytest.mark.parametrize(
    ("op_type", "size"), [("GivenTensorIntFill", 10**5), ("GivenTensorByteStringToUInt8Fill", 10**6)]
)
def test_no_cache_holds_on_to_weights(op_type, size):
    values = [b"a" * size] if "Byte" in op_type else np.arange(size)
    op = core.CreateOperator(op_type, [], "w", shape=[size], values=values)
    with traced() as memory:
        workspace.RunOperatorOnce(op)
        workspace.ResetWorkspace()
        gc.collect()
        assert memory()[0] < 500_000


def test_plans_of_earlier_shapes_hold_no_large_partial_sums():
    op, rows = core.CreateOperator("ReduceSum", "x", "y", axes=[1]), 200_000
    with traced() as memory:
        for extra in (0, 1, 2, 3, 4, 5, 0, 0):
            workspace.FeedBlob("x", np.full((rows + extra, 2), extra + 1.0))
            workspace.RunOperatorOnce(op)
            assert_array_equal(workspace.FetchBlob("y"), 2 * extra + 2)
        assert memory()[0] < 6 * rows * 8
