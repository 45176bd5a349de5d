"""What one run, thread or blob must not leave behind for another."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from opreg import OpregError, core, workspace
from tests.support import needs


@pytest.mark.parametrize("between", ["nothing", "print", "python"])
@pytest.mark.parametrize("first", ["a", "b"])
def test_overlapping_blobs_are_separated_across_the_whole_net(between, first):
    data = np.float32([1, 2, 3])
    for name in sorted("ab", key=lambda name: name != first):
        workspace.FeedBlob(name, data[:2] if name == "a" else data[1:], copy=False)
    net = core.Net("overlap")
    net.Negative("a", "a")
    if between == "print":
        net.Print("a", [])
    if between == "python":
        net.Python(lambda inputs, outputs: None)("a", [])
    net.Add(["a", "b"], "y")
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob("y").tolist() == [1, 1]
    assert data.tolist() == [-1, -2, 3]


def test_two_overlapping_blobs_are_each_updated_once():
    data, net = np.float32([1, 2]), core.Net("both")
    for name in "ab":
        workspace.FeedBlob(name, data, copy=False)
        net.Scale(name, name, scale=2.0).Print([], [])
    workspace.RunNetOnce(net)
    assert [each.tolist() for each in workspace.FetchBlobs(["a", "b"])] == [[2, 4], [2, 4]]


def test_a_predictor_goes_back_to_the_init_nets_value():
    init, net = core.Net("init"), core.Net("predict")
    init.ConstantFill([], "mask", shape=[2], value=1.0)
    net.Mul(["x", "mask"], "y")
    predictor, x = workspace.Predictor(init, net), np.float32([3, 4])
    for _ in range(2):
        assert predictor.run({"x": x})[0].tolist() == [3, 4]
        assert predictor.run({"x": x, "mask": np.float32([0, 1])})[0].tolist() == [0, 4]
        assert predictor.run({"x": x, "mask": np.float32([2])})[0].tolist() == [6, 8]
    with pytest.raises(OpregError):
        predictor.run({"x": x, "mask": np.float32([1, 2, 3])})
    assert predictor.run({"x": x})[0].tolist() == [3, 4]


def test_a_guard_leaves_a_thread_as_it_found_it():
    def guarded():
        with workspace.WorkspaceGuard("scratch"):
            return workspace.CurrentWorkspace()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(guarded).result() == "scratch"
        workspace.SwitchWorkspace("second", True)
        assert pool.submit(workspace.CurrentWorkspace).result() == "second"
        pool.submit(workspace.SwitchWorkspace, "default").result()
        pool.submit(guarded).result()
        assert pool.submit(workspace.CurrentWorkspace).result() == "default"


def test_a_bfloat16_tensor_of_torch_is_fed():
    torch = needs("torch")
    workspace.FeedBlob("x", torch.tensor([[1.5, -2], [3, 4]], dtype=torch.bfloat16).T)
    got = workspace.FetchBlob("x")
    assert (got.dtype.name, got.astype("f").tolist()) == ("bfloat16", [[1.5, 3], [-2, 4]])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: workspace.SwitchWorkspace(["a"]), "named by a string, found list"),
        (lambda: workspace.ResetWorkspace(3), "root folder"),
        (lambda: workspace.ResetWorkspace("a\0b"), "root folder"),
        (lambda: workspace.FeedBlob("text", "\ud800"), "lone surrogate"),
        (lambda: workspace.FeedBlob("text", ["a", "\ud800"]), "lone surrogate"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(OpregError, match=cause):
        call()


def test_an_operator_added_after_create_net_is_pointed_out():
    net = core.Net("late")
    workspace.FeedBlob("x", np.ones(1))
    y = net.Relu("x", "y")
    workspace.CreateNet(net)
    y.Tanh([], "z")
    workspace.RunNet(net)
    with pytest.raises(OpregError, match="after CreateNet"):
        workspace.FetchBlob("z")
