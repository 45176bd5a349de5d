"""Bad labels are found on a GPU without waiting for it."""

import numpy as np
import pytest

from opreg import OpregError, core, workspace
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
def test_a_computed_label_is_reported_once_by_the_next_fetch_even_after_good_runs(cupy, label):
    net = picking(computed="less")
    for labels in ([3, 1], [1, label + 1], [3, 1]):
        run(net, labels)
    with pytest.raises(OpregError, match=f"label {label} is out of range for 3 classes. A kernel on CUDA device 0"):
        workspace.FetchBlob("y")
    run(net, [3, 2])
    assert workspace.FetchBlob("y").tolist() == [3, 5]


def test_labels_that_a_kernel_has_mended_since_they_were_fed_are_accepted(cupy):
    run(picking(computed="label"), [3, 2])
    assert workspace.FetchBlob("y").tolist() == [3, 5]


def test_a_label_fed_from_the_gpu_stops_a_checkpoint(cupy, tmp_path):
    net = picking()
    run(net, [2, 0])
    workspace.FeedBlob("label", cupy.asarray(np.int64([0, 7])), CUDA)
    workspace.RunNet(net)
    with pytest.raises(OpregError, match="label 7 is out of range"):
        workspace.RunOperatorOnce(core.CreateOperator("Save", ["y"], [], db=str(tmp_path / "db"), absolute_path=1))
    assert not list(tmp_path.iterdir())
