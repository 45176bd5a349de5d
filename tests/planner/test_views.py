import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose, assert_array_equal

from opreg import core, workspace
from opreg.ir.kernel import Access
from opreg.ir.layouts import Layout, Sweep
from opreg.runtime.current import current


def factors(rng, size):
    """A random shape of this size."""
    shape = [1] * rng.integers(1, 5)
    for prime in (2, 3, 5, 7, 11, 13, size):
        while size > 1 and size % prime == 0:
            shape[rng.integers(len(shape))] *= prime
            size //= prime
    shape[-1] *= size
    return shape


def some_view(rng, flat):
    view = flat.reshape(factors(rng, flat.size))
    view = view.transpose(rng.permutation(view.ndim))
    cuts = [
        slice(rng.integers(n), None, rng.integers(1, 3)) if rng.random() < 0.25 else slice(None) for n in view.shape
    ]
    view = view[tuple(cuts)]
    view = np.broadcast_to(view, (2, *view.shape)) if rng.random() < 0.2 else view
    return view, Access(int(view.flat[0]), tuple(stride // 8 for stride in view.strides))


def test_a_view_of_a_view_finds_the_same_elements(rng):
    memory, composed = np.arange(720), 0
    for _ in range(1500):
        first, access = some_view(rng, memory)
        second, again = some_view(rng, np.arange(first.size))
        if sweep := Sweep.over(second.shape, [again]).through(0, Layout(first.shape, access)):
            offset, strides = sweep.accesses[0]
            found = as_strided(memory[offset:], sweep.shape, [8 * stride for stride in strides])
            assert_array_equal(found.ravel(), first.ravel()[second].ravel())
            composed += 1
    assert composed > 500


def grow(rng, net, blobs):
    """Add a random operator to the net, and its result by NumPy to `blobs`."""
    source, name = list(blobs)[-int(rng.choice([1, 1, 1, min(2, len(blobs)), len(blobs)]))], f"h{len(blobs)}"
    x = blobs[source]
    axis, kind = int(rng.integers(x.ndim)), rng.choice(list("TTTRRAAMMCSNU"))

    def fed(*shape):
        workspace.FeedBlob(f"{name}_fed", value := rng.standard_normal(shape, np.float32))
        return f"{name}_fed", value

    if kind == "T":
        axes = rng.permutation(x.ndim).tolist()
        net.Transpose(source, name, axes=axes)
        return x.transpose(axes)
    if kind == "R":
        net.Reshape(source, [name, f"{name}_old"], shape=(shape := factors(rng, x.size)))
        return x.reshape(shape)
    if kind == "M" and x.ndim > 1 and x.size < 40_000:
        other, w = fed(x.shape[-2], 8) if (is_right := rng.random() < 0.4) else fed(x.shape[-1], 8)
        net.BatchMatMul([other, source] if is_right else [source, other], name, broadcast=1, trans_a=is_right)
        return w.T @ x if is_right else x @ w
    if kind == "S":
        net.ReduceSum(source, name, axes=[axis])
        return x.sum(axis, keepdims=True)
    if kind == "N":
        net.Softmax(net.Tanh(source), name, axis=x.ndim - 1) if x.ndim > 1 else net.Softmax(net.Tanh(source), name)
        return np.exp(np.tanh(x)) / np.exp(np.tanh(x)).sum(-1, keepdims=True)
    other = rng.choice([each for each, value in blobs.items() if value.shape == x.shape])
    if kind == "C":
        net.Concat([source, str(other)], [name, f"{name}_sizes"], axis=axis)
        return np.concatenate([x, blobs[other]], axis)
    other, y = (str(other), blobs[other]) if kind == "A" else fed(*(n if rng.random() < 0.5 else 1 for n in x.shape))
    net.Add([source, other], name)
    return x + y


def check_random_net(seed):
    workspace.ResetWorkspace()
    rng, net = np.random.default_rng(seed), core.Net("views")
    workspace.FeedBlob("x", x := rng.standard_normal(factors(rng, int(rng.choice([576, 2304, 36864]))), np.float32))
    blobs = {"x": x.astype("d")}
    for index in range(1, 10):
        blobs[f"h{index}"] = grow(rng, net, blobs)
    results = []
    for keep in (None, ["h9", f"h{rng.integers(1, 9)}"]):
        workspace.CreateNet(net, overwrite=True, keep=keep)
        workspace.RunNet(net)
        results.append(workspace.FetchBlob("h9"))
        for name in keep or blobs:
            assert_allclose(workspace.FetchBlob(name), blobs[name], 0, 2e-4 * max(np.abs(blobs[name]).max(), 1))
    return results


def test_random_rearrangements_on_the_reference(reference_backend):
    for seed in range(60):
        check_random_net(seed)


@pytest.mark.parametrize("seed", range(4))
def test_random_rearrangements_keep_their_bits(seed, monkeypatch):
    monkeypatch.setenv("OPREG_PRODUCTS", "generated")
    assert_array_equal(*check_random_net(100 + seed))


def test_a_reshape_costs_no_step_and_a_view_outlives_an_update_of_its_source():
    workspace.FeedBlob("x", x := np.arange(24, dtype="d").reshape(4, 6))
    net = core.Net("update")
    view = net.Transpose(net.Reshape("x", ["r", "old"], shape=[6, 4])[0])
    net.Scale("x", "x", scale=2.0)
    net.Negative(view, "y")
    workspace.CreateNet(net, keep=["y"])
    workspace.RunNet(net)
    assert_array_equal(workspace.FetchBlob("y"), -x.reshape(6, 4).T)
    assert_array_equal(workspace.FetchBlob("x"), 2 * x)
    assert not any(0 in step.ops for step in current().net(net.Name()).segment(0).binding.plan.steps)
