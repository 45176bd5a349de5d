import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opreg
from opreg import OpregError, core, workspace
from opreg.backends import cpu
from opreg.runtime.current import current

UNARY = ["Relu", "LeakyRelu", "HardSigmoid", "Relu6", "Sigmoid", "Tanh", "Elu", "Negative", "Scale"]  # in place too
OTHER = ["Swish", "Gelu", "Softmax", "PRelu", "Sum", "Add", "Sub", "Mul", "Transpose", "ReduceSum", "FC"]


def random_net(rng, side):
    """Blobs are (rows, side, side). It has fan-out, in-place operators, broadcasting, reductions and gradients."""
    net, live = core.Net("random"), ["x", "z"]
    for index in range(rng.integers(3, 9)):
        kind, source, name = rng.choice(UNARY + OTHER), str(rng.choice(live[-3:])), f"h{index}"
        if kind in UNARY:
            args = {"LeakyRelu": {"alpha": 0.3}, "Scale": {"scale": 1.7}}.get(kind, {})
            getattr(net, kind)(net.Add([source, "row"], name) if rng.random() < 0.4 else source, name, **args)
        elif kind == "PRelu":
            net.PRelu([source, "row"], name)
        elif kind in ("Sum", "Add", "Sub", "Mul"):
            other = rng.choice(live if kind == "Sum" else [*live, "row", "column", "one"])
            getattr(net, kind)([source, str(other)], name)
        elif kind == "ReduceSum":
            total = net.ReduceMean(source, axes=[int(rng.integers(3))])
            net.Sub([source, total], name)
        elif kind == "FC":
            net.FC([source, "w", "row"], name, axis=2)
        else:
            getattr(net, kind)(source, name, **{"Transpose": {"axes": [0, 2, 1]}, "Softmax": {"axis": 2}}.get(kind, {}))
        live.append(name)
    grads = net.AddGradientOperators([net.AveragedLoss(net.Sum(live[-2:]), "loss")])
    for name in sorted(set(map(str, grads)) & {"row", "z"}):  # state that is updated in place
        net.Sub([name, grads[name]], name)
    return net, ["loss", *(str(grads[name]) for name in ("x", "w") if name in grads)]


def results_of(net, keep, seed, side, dtype):
    workspace.ResetWorkspace()
    rng, found = np.random.default_rng(seed), []
    for name, shape in {"row": (side,), "column": (side, 1), "one": (), "w": (side, side)}.items():
        workspace.FeedBlob(name, (rng.normal(size=shape) / 4).astype(dtype))
    workspace.CreateNet(net, input_blobs=["x", "z"], keep=keep)
    for rows in (3, 3, 210):
        for name in ("x", "z"):
            workspace.FeedBlob(name, rng.normal(size=(rows, side, side)).astype(dtype))
        workspace.RunNet(net, 2)
        names = [*keep, "row", "z"] if keep else workspace.Blobs()
        found.append({name: workspace.FetchBlob(name).tobytes() for name in names})
    return found


@pytest.fixture
def threads(monkeypatch):
    """Sets opreg's thread count alone: the BLAS repeats its bits only at the same count."""
    monkeypatch.setattr(cpu, "_THREADED_WORK", 1)
    monkeypatch.setattr(cpu, "_THREADED_WORK_BESIDE_BLAS", 1)
    return lambda count: monkeypatch.setattr(opreg.backends.threads, "_chosen", count)


@pytest.mark.parametrize("seed", range(18))
def test_random_nets_give_the_same_bits_however_they_are_planned(seed, monkeypatch, threads):
    rng = np.random.default_rng(seed)
    side, dtype = int(rng.choice([19, 24])), ["f", "d", "e"][seed % 3]
    net, keep = random_net(rng, side)
    monkeypatch.setenv("OPREG_FUSION", "never")
    threads(1)
    plain = results_of(net, None, seed, side, dtype)
    for mode, kept, count in [("never", keep, 2), ("always", None, 2), ("always", keep, 1), ("always", keep, 2)]:
        monkeypatch.setenv("OPREG_FUSION", mode)
        threads(count)
        for found, expected in zip(results_of(net, kept, seed, side, dtype), plain):
            assert [name for name in found if found[name] != expected[name]] == [], (mode, kept, count)


def steps_of(net):
    """The operator types in each step of a created net's current plan."""
    runner = current().net(net.Name())
    return [[runner.ops[i].signature.schema.name for i in step.ops] for step in runner.segment(0).binding.plan.steps]


def run(net, keep=None, **feeds):
    for name, value in feeds.items():
        workspace.FeedBlob(name, value)
    workspace.CreateNet(net, keep=keep)
    workspace.RunNet(net)


def test_a_graph_with_its_backward_pass_and_reduction_is_one_kernel(monkeypatch):
    monkeypatch.setenv("OPREG_FUSION", "always")
    net = core.Net("graph")
    h = net.PRelu(["x", "slope"], "h")
    net.AddGradientOperators([net.Sum([net.Relu(h), net.Sigmoid(h)], "y")])
    run(net, ["x_grad", "slope_grad"], x=np.ones((2, 3, 40), "f"), slope=np.ones(3, "f"))
    (step,) = steps_of(net)
    assert {"PRelu", "ReluGradient", "SigmoidExactGradient", "Sum", "PReluGradient"} <= set(step)


def test_bias_fuses_with_its_activation_and_unkept_work_is_dropped(monkeypatch):
    monkeypatch.setenv("OPREG_FUSION", "always")
    net = core.Net("layer")
    net.FC(["x", "w", "b"], "h").Relu([], "y")
    net.Tanh("x", "unused")
    run(net, ["y"], x=np.ones((4, 3), "f"), w=np.ones((5, 3), "f"), b=-np.arange(5, dtype="f"))
    assert steps_of(net) in ([["FC", "Relu"]], [["FC"], ["FC", "Relu"]])  # generated, or by the BLAS
    assert_array_equal(workspace.FetchBlob("y")[0], [3, 2, 1, 0, 0])


def test_a_dropped_blob_is_never_fetched_stale():
    net = core.Net("dropping")
    net.Relu("x", "h").Negative([], "y")
    run(net, ["y"], x=np.ones(3, "f"), h=np.zeros(3, "f"))
    for _ in range(2):
        with pytest.raises(OpregError, match="'h' was not kept"):
            workspace.FetchBlob("h")
        workspace.FeedBlob("h", np.zeros(3, "f"))
        workspace.RunNet(net)
    with pytest.raises(OpregError, match=r"no blob 'yy' to keep. Did you mean 'y'"):
        workspace.CreateNet(net, overwrite=True, keep=["yy"])


def test_a_cheap_value_is_computed_again_rather_than_stored(monkeypatch):
    monkeypatch.setenv("OPREG_FUSION", "always")
    net = core.Net("again")
    h = net.Relu("x", "h")
    net.Mul([h, net.SumElements(h)], "y")
    run(net, ["y"], x=np.array([-1, 2, 3], "f"))
    assert steps_of(net) == [["Relu", "SumElements"], ["Relu", "Mul"]]
    assert_array_equal(workspace.FetchBlob("y"), [0, 10, 15])


def test_fusion_waits_until_it_pays(monkeypatch):
    monkeypatch.setattr("opreg.runtime.runner._CREATED_NET_BUDGET", 0)
    net, blob = core.Net("patient"), "x"
    for kind in ["Abs", "Negative", "Relu6", "Abs", "Negative", "HardSigmoid", "Sqr"]:
        blob = getattr(net, kind)(blob)
    run(net, [blob], x=np.ones(50_000, "f"))
    assert len(steps_of(net)) == 7
    workspace.RunNet(net, 1000)
    assert len(steps_of(net)) == 1
    assert_array_equal(workspace.FetchBlob(blob), 0.25)


def test_a_blob_overwritten_before_its_old_value_is_last_read():
    net = core.Net("swap")
    old = net.Copy("a", "old")
    net.Transpose("b", "a")
    net.Transpose(old, "b")
    a, b = np.arange(400, dtype="f").reshape(20, 20), -np.arange(400, dtype="f").reshape(20, 20)
    run(net, [], a=a, b=b)
    assert_array_equal(workspace.FetchBlobs(["a", "b"]), [b.T, a.T])


def test_shapes_that_depend_on_values_are_planned_when_those_are_known():
    net = core.Net("dynamic")
    net.Reshape(["x", "shape"], ["fed", "_"])
    net.Reshape([net.Relu("fed"), net.Add(["shape", "change"])], ["computed", "__"])
    run(net, ["fed", "computed"], x=np.ones(12, "f"), shape=np.array([3, 4]), change=np.array([1, -1]))
    assert [blob.shape for blob in workspace.FetchBlobs(["fed", "computed"])] == [(3, 4), (4, 3)]
    workspace.FeedBlob("shape", np.array([2, 6]))
    workspace.FeedBlob("change", np.array([10, -5]))
    workspace.RunNet(net)
    assert [blob.shape for blob in workspace.FetchBlobs(["fed", "computed"])] == [(2, 6), (12, 1)]


def test_benchmark_net_reports_each_operator(capsys, monkeypatch):
    monkeypatch.setenv("OPREG_FUSION", "always")
    net = core.Net("timed")
    net.Relu("x").Sigmoid().Softmax()
    run(net, x=np.ones((4, 8), "f"))
    times = workspace.BenchmarkNet(net.Name(), 1, 3, True)
    assert len(times) == 4 and min(times) > 0 and times[1] == times[2]
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("Relu#0 + Sigmoid#1", "GB/s", "GFLOP/s"))


def test_dropping_one_of_two_sums_changes_no_bit_of_the_other(monkeypatch, rng):
    feeds = {"a": rng.normal(size=(3000, 1)), "b": rng.normal(size=100), "g": rng.normal(size=(3000, 100))}
    found = []
    for mode, keep in [("never", None), ("always", ["b_grad"])]:
        monkeypatch.setenv("OPREG_FUSION", mode)
        net = core.Net("sums")
        net.AddGradientOperators({net.Negative(net.Mul(["a", "b"])): "g"})
        run(net, keep, **feeds)
        found.append(workspace.FetchBlob("b_grad"))
    assert_array_equal(*found)


def test_an_updated_blob_that_was_fed_from_another_blobs_memory(monkeypatch):
    monkeypatch.setenv("OPREG_FUSION", "always")
    x, net = np.arange(1e4).reshape(100, 100), core.Net("alias")
    workspace.FeedBlob("x", x)
    workspace.FeedBlob("z", workspace.FetchBlob("x", copy=False), copy=False)
    net.Add(["z", net.Transpose("x")], "z")
    run(net, [])
    assert_array_equal(workspace.FetchBlobs(["x", "z"]), [x, x + x.T])
