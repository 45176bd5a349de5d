"""Generated products and convolutions, on any processor. This file needs only NumPy."""

import itertools
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import opreg
from opreg import core, workspace
from opreg.backends import cpu
from opreg.backends.cpu.target import Target, host_target
from opreg.planner import tracing
from opreg.runtime.current import current
from tests.support import run_op


@pytest.fixture(autouse=True)
def generated(monkeypatch):
    monkeypatch.setenv("OPREG_PRODUCTS", "generated")
    tracing._fragments.clear()


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def assert_close(found, expected, tolerance=2e-6):
    assert_allclose(found, expected, 0, tolerance * np.abs(expected).max())


def run(net, feeds, keep=None):
    for name, value in feeds.items():
        workspace.FeedBlob(name, value)
    workspace.CreateNet(net, overwrite=True, keep=keep)
    workspace.RunNet(net)
    return current().net(net.Name()).segment(0).binding.plan


def fc_net():
    net = core.Net("fc")
    net.Relu(net.FC(["x", "w", "b"], "h"), "y")
    return net


def convolved(x, w, stride=1, pad=0, dilation=1, group=1):
    """NCHW of any rank, in float64."""
    rank = x.ndim - 2
    x = np.pad(x.astype("d"), [(0, 0)] * 2 + [(pad, pad)] * rank)
    windows = sliding_window_view(x, [(size - 1) * dilation + 1 for size in w.shape[2:]], range(2, x.ndim))
    windows = windows[:, :, *[slice(None, None, stride)] * rank, *[slice(None, None, dilation)] * rank]
    axes = [1, *range(x.ndim, windows.ndim)], range(1, w.ndim)
    parts = [np.tensordot(a, b, axes) for a, b in zip(np.split(windows, group, 1), np.split(w, group))]
    return np.moveaxis(np.concatenate(parts, -1), -1, 1)


@pytest.mark.parametrize(("depth", "columns"), [(1, 4), (7, 15), (64, 16), (33, 17), (193, 33), (385, 70), (1000, 300)])
def test_every_remainder_of_rows_packed_or_not(depth, columns, rng):
    w, b, net = normal(rng, columns, depth), normal(rng, columns), fc_net()
    for rows in (*range(1, 8), 271):
        x = normal(rng, rows, depth)
        plan = run(net, {"x": x, "w": w, "b": b}, keep=["y"])
        assert [step.work.kind for step in plan.steps] == ["product"]
        assert "packed" in str(plan.program)
        assert_close(workspace.FetchBlob("y"), np.maximum(x.astype("d") @ w.T + b, 0))
        assert_array_equal(workspace.FetchBlob("y"), run_op("Relu", run_op("FC", x, w, b)))


@pytest.mark.parametrize(("trans_a", "trans_b"), list(itertools.product((0, 1), repeat=2)))
def test_stacks_broadcast_and_transpose(trans_a, trans_b, rng):
    a, b = normal(rng, 2, 1, 13, 21), normal(rng, 3, 21, 37)
    given = [each.swapaxes(-1, -2) if flipped else each for each, flipped in ((a, trans_a), (b, trans_b))]
    net = core.Net("stacks")
    net.BatchMatMul(["a", "b"], "y", trans_a=trans_a, trans_b=trans_b, broadcast=1)
    run(net, dict(zip("ab", given)))
    assert_close(workspace.FetchBlob("y"), a.astype("d") @ b)
    assert_array_equal(workspace.FetchBlob("y"), run_op("BatchMatMul", a, b, broadcast=1))


def test_a_nan_or_an_infinity_stays_in_its_row_and_column(rng):
    x, w = normal(rng, 7, 9), normal(rng, 19, 9)
    x[6, 8], w[18, 0] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = (x[:, None].astype("d") * w).sum(-1)
    assert_allclose(run_op("FC", x, w, np.zeros(19, "f")), expected, 0, 1e-5)


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "args"),
    [
        ((2, 3, 17, 15), (20, 3, 3, 3), {"stride": 2, "pad": 1}),
        ((1, 150, 6, 5), (8, 150, 3, 3), {"pad": 1}),
        ((2, 24, 7, 7), (40, 24, 1, 1), {"stride": 2}),
        ((2, 12, 9, 9), (15, 4, 2, 3), {"group": 3, "dilation": 2, "pad": 2}),
        ((2, 32, 9, 8), (32, 1, 3, 3), {"group": 32, "pad": 1}),
        ((1, 21, 11, 11), (21, 1, 5, 5), {"group": 21, "pad": 2, "stride": 2}),
        ((1, 275, 9, 13), (275, 1, 8, 12), {"group": 275, "pad": 1}),
        ((3, 5, 30), (9, 5, 4), {"pad": 1}),
        ((2, 4, 5, 6, 7), (6, 4, 2, 3, 2), {"pad": 1}),
    ],
)
@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_convolutions(x_shape, w_shape, args, order, rng):
    x, w, net = normal(rng, *x_shape), normal(rng, *w_shape), core.Net("conv")
    rank, ordered = x.ndim - 2, (lambda each: np.moveaxis(each, 1, -1)) if order == "NHWC" else np.asarray
    lists = {f"{name}s": [args[name]] * rank * (1 + (name == "pad")) for name in args if name != "group"}
    arguments = {"kernels": w_shape[2:], "group": args.get("group", 1), "order": order, **lists}
    net.Conv(["x", "w"], "y", **arguments)
    plan = run(net, {"x": ordered(x), "w": ordered(w)})
    assert sum(step.work.kind == "product" for step in plan.steps) == 1
    assert_close(workspace.FetchBlob("y"), ordered(convolved(x, w, **args)))
    assert_array_equal(workspace.FetchBlob("y"), run_op("Conv", ordered(x), ordered(w), **arguments))


def block(rng):
    """An inverted residual with batch normalisation, a gate, a join and pooling."""
    net, shapes = core.Net("block"), {"x": (2, 16, 12, 12), "w1": (48, 16, 1, 1), "w2": (48, 1, 3, 3)}
    shapes |= {"w3": (16, 48, 1, 1), "w4": (16, 32, 3, 3), **dict.fromkeys(["scale", "bias", "mean"], (48,))}
    feeds = {name: normal(rng, *shape) / 3 for name, shape in shapes.items()} | {"var": np.ones(48, "f")}
    start = net.Conv(["x", "w0"], "start", kernel=1)
    h = net.SpatialBN([net.Conv([start, "w1"], kernel=1), "scale", "bias", "mean", "var"], is_test=1)
    h = net.Swish(net.Conv([net.Relu6(h), "w2"], kernel=3, pad=1, group=48))
    h = net.Mul([h, net.Sigmoid(net.AveragePool(h, global_pooling=1))])
    h = net.Concat([net.Add([net.Conv([h, "w3"], kernel=1), start]), start], ["joined", "sizes"], axis=1)[0]
    net.Conv([net.MaxPool(h, kernel=3, stride=2, pad=1), "w4"], "y", kernel=3)
    return net, feeds | {"w0": normal(rng, 16, 16, 1, 1)}


def test_a_block_stays_channels_last_and_keeps_its_bits(rng, monkeypatch):
    net, feeds = block(rng)
    plan = run(net, feeds, keep=["y"])
    expected = workspace.FetchBlob("y")
    launches = [step.launch or step.work.finish for step in plan.steps]
    transposing = [each for each in launches if each.size > 500 and any(a.strides[-1] > 1 for a in each.accesses)]
    assert len(transposing) == 2  # the input and the output
    assert [step.ops for step in plan.steps if step.work.kind == "product"][1] == (1, 2, 3, 4)  # to the next's padding
    for fusion, keep in ("auto", None), ("never", ["y"]):
        monkeypatch.setenv("OPREG_FUSION", fusion)
        run(net, feeds, keep)
        assert_array_equal(workspace.FetchBlob("y"), expected)
    workspace.RunOperatorsOnce(net.Proto().op)
    assert_array_equal(workspace.FetchBlob("y"), expected)


def test_attention_copies_nothing_but_its_result(rng):
    x, net = normal(rng, 2, 9, 32), core.Net("attention")
    heads = net.Reshape("x", ["split", "old"], shape=[2, 9, 4, 8])[0]
    q, k = net.Transpose(heads, axes=[0, 2, 1, 3]), net.Transpose(heads, axes=[0, 2, 3, 1])
    weights = net.Softmax(net.Scale(net.BatchMatMul([q, k]), scale=0.1), axis=3)
    net.Transpose(net.BatchMatMul([weights, q]), "y", axes=[0, 2, 1, 3])
    plan = run(net, {"x": x}, keep=["y"])
    assert [step.work.kind for step in plan.steps] == ["product", "kernel", "product"]
    q = x.reshape(2, 9, 4, 8).swapaxes(1, 2).astype("d")
    e = np.exp(0.1 * q @ q.swapaxes(-1, -2))
    assert_close(workspace.FetchBlob("y"), (e / e.sum(-1, keepdims=True) @ q).swapaxes(1, 2))


def test_a_users_formula_finishes_the_product_on_any_number_of_threads(rng):
    opreg.define("ProductSnake", "X + sin(a * X)**2 / a", a=1.0)
    net, x, w = core.Net("snake"), normal(rng, 200, 300), normal(rng, 300, 260) / 17
    net.ProductSnake(net.MatMul(["x", "w"], "h"), "y", a=2.0)
    (step,) = run(net, {"x": x, "w": w}).steps
    assert step.ops == (0, 1)
    h, before, results = x.astype("d") @ w, opreg.get_num_threads(), []
    for threads in (1, 3, before):
        opreg.set_num_threads(threads)
        workspace.RunNet(net)
        results.append(workspace.FetchBlob("y"))
        assert_array_equal(results[-1], results[0])
    assert_close(workspace.FetchBlob("h"), h)
    assert_close(results[0], h + np.sin(2 * h) ** 2 / 2)


def feeding(w, tmp_path):
    return lambda new: workspace.FeedBlob("w", new)


def feeding_a_list_of_rows(w, tmp_path):
    return lambda new: workspace.FeedBlob("w", list(new))


def lending(w, tmp_path):
    workspace.FeedBlob("w", w, copy=False)
    return lambda new: np.copyto(w, new)


def borrowing(w, tmp_path):
    view = workspace.FetchBlob("w", copy=False)
    return lambda new: np.copyto(view, new)


def _through(net):
    workspace.FeedBlob("new", workspace.FetchBlob("w"))
    workspace.CreateNet(net)
    workspace.RunNet(net, 2)  # It is bound before the weights are packed.
    return lambda new: (workspace.FeedBlob("new", new), workspace.RunNet(net))


def another_net(w, tmp_path):
    net = core.Net("writer")
    net.Copy("new", "w")
    return _through(net)


def a_python_operator_that_writes_its_input(w, tmp_path):
    net = core.Net("writer")
    net.Python(lambda inputs, outputs: np.copyto(inputs[0].data, inputs[1].data))(["w", "new"], [])
    return _through(net)


def an_alias_that_a_net_updates(w, tmp_path):
    workspace.FeedBlob("alias", workspace.FetchBlob("w", copy=False), copy=False)
    net = core.Net("writer")
    net.Add([net.Scale("alias", scale=0.0), "new"], "alias")
    return _through(net)


def a_lone_operator(w, tmp_path):
    copy = core.CreateOperator("Copy", ["new"], ["w"])
    return lambda new: (workspace.FeedBlob("new", new), workspace.RunOperatorOnce(copy))


def loading(w, tmp_path):
    where = {"db": str(tmp_path / "w.minidb"), "db_type": "minidb", "absolute_path": 1}

    def write(new):
        with workspace.WorkspaceGuard("elsewhere"):
            workspace.FeedBlob("w", new)
            workspace.RunOperatorOnce(core.CreateOperator("Save", ["w"], [], **where))
        workspace.RunOperatorOnce(core.CreateOperator("Load", [], ["w"], **where))

    return write


WRITERS = [feeding, feeding_a_list_of_rows, lending, borrowing, another_net, a_python_operator_that_writes_its_input]
WRITERS += [an_alias_that_a_net_updates, a_lone_operator, loading]


@pytest.mark.parametrize("packs_first", [False, True])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_weight_is_never_stale(writer, packs_first, rng, tmp_path):
    net, x, w = core.Net("reader"), normal(rng, 3, 8), normal(rng, 16, 8)
    net.MatMul(["x", net.Transpose(net.Scale("w", scale=2.0))], "y")
    workspace.FeedBlob("w", w)
    if packs_first:
        assert len(run(net, {"x": x}, keep=["y"]).steps) == 1
    write = writer(w, tmp_path)
    if not packs_first:
        run(net, {"x": x}, keep=["y"])
    for _ in range(7):  # past the point where it gives up packing
        new = normal(rng, 16, 8)
        workspace.RunNet(net, 2)
        write(new)
        workspace.RunNet(net)
        assert_close(workspace.FetchBlob("y"), 2 * x.astype("d") @ new.T)


def test_a_new_batch_size_packs_and_compiles_nothing(rng):
    net, w = fc_net(), normal(rng, 40, 24)
    run(net, {"x": normal(rng, 9, 24), "w": w, "b": w[:, 0]})
    segment = current().net(net.Name()).segment(0)

    def state():
        (packed,) = segment._weights.arrays(segment.binding.plan).values()
        return id(packed), cpu._kernel_code.cache_info().misses, cpu._contraction_code.cache_info().misses

    before = state()
    for rows in (2, 50, 1):
        workspace.FeedBlob("x", normal(rng, rows, 24))
        workspace.RunNet(net)
        assert state()[0] == before[0] and (rows == 1 or state() == before)


@pytest.mark.parametrize(("shape", "filters", "pad"), [((2, 32, 25, 27), 40, 1), ((1, 144, 15, 14), 130, 0)])
def test_winograds_method_stays_close_and_counts_as_the_direct_one(shape, filters, pad, rng):
    x, w, net = np.maximum(normal(rng, *shape), 0), normal(rng, filters, shape[1], 3, 3), core.Net("winograd")
    net.Conv(["x", "w"], "y", kernel=3, pad=pad)
    plan, expected = run(net, {"x": x, "w": w}), convolved(x, w, pad=pad)
    direct = 2 * expected.size * w[0].size
    assert sum(step.work.flops for step in plan.steps) < 0.6 * direct
    assert workspace.GetOperatorCost(net.Proto().op[0]).flops == direct
    assert_close(workspace.FetchBlob("y"), expected, 5e-6)
    assert_array_equal(workspace.FetchBlob("y"), run_op("Conv", x, w, kernel=3, pad=pad))


def assert_close_in_each_window(found, x, w, pad):
    """Each output against the terms of its own sum, so that an outlier excuses no error elsewhere."""
    with np.errstate(all="ignore"):
        expected, scale = convolved(x, w, pad=pad), convolved(abs(x), abs(w), pad=pad)
    is_finite = np.isfinite(expected)
    assert_array_equal(found[~is_finite], expected[~is_finite])
    assert (abs(found[is_finite] - expected[is_finite]) <= 1e-5 * scale[is_finite]).all()


@pytest.mark.parametrize("outlier", [np.nan, np.inf, -np.inf, 3e38, -1e20])
@pytest.mark.parametrize(
    ("shape", "pad", "order"),
    [((3, 32, 25, 27), 1, "NCHW"), ((3, 32, 26, 26), 0, "NHWC"), ((2, 128, 12, 13), 1, "NCHW")],
)
def test_an_outlier_stays_in_its_windows(shape, pad, order, outlier, rng):
    x, w, net = normal(rng, *shape), normal(rng, shape[1] + 3, shape[1], 3, 3) / 16, core.Net("outlier")
    net.Conv(["x", "w"], "y", kernel=3, pad=pad, order=order)
    axes = (0, 1, 2, 3) if order == "NCHW" else (0, 2, 3, 1)

    def result(x, w):
        plan = run(net, {"x": x.transpose(axes), "w": w.transpose(axes)})
        assert "repair" in {step.work.kind for step in plan.steps} and len(plan.batches) == 1
        return workspace.FetchBlob("y").transpose(np.argsort(axes))

    usual = result(x, w)
    for place in (0, 0), (5, 6), (-1, -1), (4, 3):
        spoilt = x.copy()
        spoilt[1, 7, *place] = outlier
        assert_close_in_each_window(found := result(spoilt, w), spoilt, w, pad)
        assert_array_equal(np.delete(found, 1, 0), np.delete(usual, 1, 0))
    w[2, 5, 0, 1] = outlier
    x[:, 5] = np.where(x[:, 5] < 0, 0, np.tanh(x[:, 5]))
    assert_close_in_each_window(result(x, w), x, w, pad)


def test_a_repair_serves_computed_filters_gradients_and_what_follows(rng):
    x, w, net = normal(rng, 1, 32, 24, 24), normal(rng, 3, 3, 32, 32), core.Net("computed")
    net.Conv([net.Negative("x"), net.Transpose("w", axes=[3, 2, 0, 1])], kernel=3, pad=1).Negative([], "y")
    x[0, 3, 9, 9] = np.inf
    plan = run(net, {"x": x, "w": w}, keep=["y"])
    assert not any(plan.program.inputs["w"] in step.reads for step in plan.steps)
    assert_close_in_each_window(workspace.FetchBlob("y"), x, w := w.transpose(3, 2, 0, 1), 1)
    net = core.Net("transposed")
    grads = net.AddGradientOperators({net.ConvTranspose(["h", "w"], "y", kernel=3, pad=1): "dy"})
    run(net, {"h": np.ones_like(x), "w": w, "dy": x})
    assert_close_in_each_window(workspace.FetchBlob(grads["h"]), x, w, 1)


def test_a_long_chain_of_constants_is_packed_in_little_memory(rng):
    net, blob, w = core.Net("long"), "w", normal(rng, 256, 256)
    for _ in range(1000):
        blob = net.Negative(blob)
    net.MatMul(["x", blob], "y")
    tracemalloc.start()
    try:
        plan = run(net, {"x": np.eye(2, 256, dtype="f"), "w": w}, keep=["y"])
        assert tracemalloc.get_traced_memory()[1] < 40 * w.nbytes
    finally:
        tracemalloc.stop()
    assert len(plan.steps) == 1
    assert_array_equal(workspace.FetchBlob("y"), w[:2])


def test_recipes_that_share_a_chain_stay_linear_in_the_net():
    net, blob, products = core.Net("shared"), "w", []
    for _ in range(200):
        products.append(net.MatMul(["x", blob := net.Negative(blob)]))
    plan = run(net, {"x": np.ones((2, 16), "f"), "w": np.eye(16, dtype="f")}, keep=products)
    assert sum(len(recipe.program.steps) for recipe in plan.program.prepared.values()) < 10 * len(products)
    assert [workspace.FetchBlob(each).mean() for each in products] == [-1, 1] * 100


def test_large_products_go_to_the_blas_in_training_or_on_request(rng):
    feeds = {"x": normal(rng, 40, 500), "w": normal(rng, 50, 500), "b": normal(rng, 50)}
    asking, training = core.Net("asking"), fc_net()
    asking.FC(list(feeds), "h", engine="BLAS")
    training.AddGradientOperators([training.AveragedLoss("y")])
    for net in asking, training:
        kinds = {step.work.kind for step in run(net, feeds).steps if 0 in step.ops}
        assert kinds == {"matmul", "kernel"}
        assert_close(workspace.FetchBlob("h"), feeds["x"].astype("d") @ feeds["w"].T + feeds["b"])


@pytest.mark.parametrize(("features", "panel"), [("", 0), ("+avx2,+fma", 16), ("+avx2,+fma,+avx512bw", 32)])
def test_which_processors_get_generated_products(features, panel, monkeypatch):
    monkeypatch.delenv("OPREG_PRODUCTS")
    monkeypatch.setattr(cpu, "host_target", lambda: Target("x86_64-unknown-linux-gnu", features=features))
    assert cpu.CpuBackend().panel == panel


def test_the_panels_of_the_other_vector_width(tmp_path):
    """LLVM splits wide vectors up, so one processor can try the blocks of both AVX2 and AVX-512."""
    width = 32 if host_target().vector_bytes == 64 else 64
    script = (
        f"import pytest, {Target.__module__} as t; t.Target.vector_bytes = {width}; raise SystemExit(pytest.main())"
    )
    command = [
        sys.executable,
        "-c",
        script,
        "-q",
        "-p",
        "no:cacheprovider",
        __file__,
        "-k",
        "remainder or convolutions",
    ]
    done = subprocess.run(command, env=os.environ | {"OPREG_CACHE_DIR": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
