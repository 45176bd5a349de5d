"""A bad index on a GPU stops the run before any blob takes a value from it."""

import numpy as np
import pytest

from opreg import OpregError, brew, core, model_helper, optimizer, workspace
from opreg.backends import backend_for
from opreg.runtime import eager
from tests.cuda.operators import CUDA


def picking(computed=""):
    """With `computed`, a kernel subtracts 1 from the labels, and writes them to that blob."""
    net = core.Net("picking")
    with core.DeviceScope(CUDA):
        workspace.FeedBlob("x", np.float32([[1, 2, 3], [4, 5, 6]]))
        workspace.FeedBlob("one", np.int64([1, 1]))
        if computed:
            net.Sub(["label", "one"], computed)
        net.PickLabel([net.Relu("x", "h"), computed or "label"], "y")
    workspace.CreateNet(net, input_blobs=["label"])
    return net


def run(net, labels):
    workspace.FeedBlob("label", np.int64(labels), CUDA)
    workspace.RunNet(net)


@pytest.mark.parametrize("label", [3, -1, 2**40])
def test_a_fed_label_is_refused_before_any_blob_changes(cupy, label):
    net = picking()
    run(net, [2, 0])
    workspace.FeedBlob("x", np.zeros((2, 3), "f"), CUDA)
    with pytest.raises(OpregError, match=f"PickLabel.*label {label} in row 1 is out of range for 3 classes"):
        run(net, [0, label])
    assert (workspace.FetchBlob("h").max(), workspace.FetchBlob("y").tolist()) == (6, [3, 4])


@pytest.mark.parametrize("label", [3, -1])
@pytest.mark.parametrize("computed", ["less", "label"])
def test_a_computed_label_is_refused_by_the_run(cupy, label, computed):
    net = picking(computed)
    run(net, [3, 1])
    with pytest.raises(OpregError, match=f"PickLabel.*label {label} in row 1 is out of range for 3 classes"):
        run(net, [1, label + 1])
    assert workspace.FetchBlob("y").tolist() == [3, 4]
    run(net, [3, 2])
    assert workspace.FetchBlob("y").tolist() == [3, 5]


def test_labels_that_a_kernel_has_mended_since_they_were_fed_are_accepted(cupy):
    run(picking(computed="label"), [3, 2])
    assert workspace.FetchBlob("y").tolist() == [3, 5]


def overwrite(array, values):
    backend = backend_for(0)
    backend._gpu.upload(array, np.asarray(values, array.dtype))  # As a user's kernel would: unseen.
    return array


def training(dtype):
    model = model_helper.ModelHelper()
    with core.DeviceScope(CUDA):
        workspace.FeedBlob("x", np.float32([[1, -2, 3], [0.5, 1, -1]]))
        workspace.FeedBlob("label", np.array([0, 1], dtype))
        scores = brew.fc(model, "x", "fc", 3, 3)
        model.AddGradientOperators([model.net.SoftmaxWithLoss([scores, "label"], ["p", "loss"])[1]])
    optimizer.build_adam(model, 0.1)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net)
    return model


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("way", ["copied", "computed", "borrowed", "lent"])
def test_a_bad_label_that_the_host_never_saw_changes_no_blob(cupy, way, dtype):
    model, mine = training(dtype), cupy.asarray(np.zeros(2, dtype))
    if way == "borrowed":
        workspace.FeedBlob("label", mine, CUDA, copy=False)
    elif way == "lent":
        mine = workspace.FetchBlob("label", copy=False)

    def step(labels):
        overwrite(mine, labels)
        if way in ("copied", "computed"):
            workspace.FeedBlob("label" if way == "copied" else "given", mine, CUDA)
        if way == "computed":
            workspace.RunOperatorOnce(core.CreateOperator("Add", ["given", "given"], "label", device_option=CUDA))
        workspace.RunNet(model.net)

    step([1, 0])
    step([0, 1])
    names = [*model.GetStateBlobs(), "loss", "fc_w_grad"]
    before = workspace.FetchBlobs(names)
    with pytest.raises(OpregError, match=r"label [48] in row 1 is out of range"):
        step([0, 4])
    np.testing.assert_equal(workspace.FetchBlobs(names), before)
    step([1, 1])
    assert workspace.FetchBlob("optimizer_iteration") == 4


def test_a_scatter_in_place_leaves_its_table_alone(cupy):
    net = core.Net("scatters")
    with core.DeviceScope(CUDA):
        for name, value in {
            "table": np.float32([1, 2, 3]),
            "half": np.int64([0, 2]),
            "new": np.float32([8, 9]),
        }.items():
            workspace.FeedBlob(name, value)
        net.ScatterElements(["table", net.Add(["half", "half"], "at"), "new"], "changed").Copy([], "table")
    with pytest.raises(OpregError, match="index 4 in row 1 is out of range"):
        workspace.RunNetOnce(net)
    assert workspace.FetchBlob("table").tolist() == [1, 2, 3]


def test_a_direct_call_looks_at_its_indexes_each_time(cupy):
    table, indexes = cupy.asarray(np.float32([1, 2, 3])), cupy.asarray(np.int64([2, 0]))
    assert eager.run_operator("Gather", [table, indexes], {})[0].get().tolist() == [3, 1]
    overwrite(indexes, [2, 3])
    with pytest.raises(OpregError, match="index 3 in row 1 is out of range"):
        eager.run_operator("Gather", [table, indexes], {})


@pytest.mark.parametrize(("source", "waits"), [("fed", 0), ("moved", 0), ("filled", 0), ("computed", 1)])
def test_only_indexes_that_the_host_has_not_seen_are_waited_for(fake, source, waits):
    net = core.Net("twice")
    workspace.FeedBlob("on_host", np.int64([2, 0]))
    with core.DeviceScope(CUDA):
        workspace.FeedBlob("x", np.float32([[1, 2, 3], [4, 5, 6]]))
        workspace.FeedBlob("fed", np.int64([1, 0]))
        net.CopyCPUToGPU("on_host", "moved")
        net.GivenTensorInt64Fill([], "filled", shape=[2], values=[0, 1])
        net.Add(["fed", "fed"], "computed")
        for output in "yz":
            net.PickLabel(["x", source], output)
    workspace.CreateNet(net)
    fake.log.clear()
    workspace.RunNet(net, 3)
    assert sum(kind in ("download", "synchronize") for kind, _ in fake.log) == 3 * waits


@pytest.mark.parametrize("dtype", ["int32", "bool"])
def test_weights_may_be_cast_from_gathered_whole_numbers(cupy, dtype):
    net = core.Net("weighted")
    with core.DeviceScope(CUDA):
        workspace.FeedBlob("x", np.zeros((2, 2), "f"))
        workspace.FeedBlob("table", np.array([1, 0], dtype))
        workspace.FeedBlob("label", np.int32([0, 1]))
        picked = net.Gather(["table", "label"])
        weight = net.Mul([net.Cast(picked, to=core.DataType.FLOAT) for _ in range(2)])
        grads = net.AddGradientOperators([net.SoftmaxWithLoss(["x", "label", weight], 2)[1]])
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob(grads["x"]).tolist() == [[-0.5, 0.5], [0, 0]]
