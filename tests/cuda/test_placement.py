"""Devices as users meet them, with the stand-in for CuPy and on a GPU."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from opreg import OpregError, core, functional, workspace
from opreg.backends import CPU as HOST
from opreg.backends import device_of
from opreg.digits import load_digits
from opreg.ops.training import mpi
from opreg.proto import caffe2_pb2, read_net
from tests.support import DATA

CPU, GPU = core.DeviceOption(caffe2_pb2.CPU), core.DeviceOption(caffe2_pb2.CUDA)
X = np.float32([[-4, 2, -8], [1, -2, 3]])
LEAKY = [[-1, 2, -2], [1, -0.5, 3]]


def where(name):
    return device_of(workspace.FetchBlob(name, copy=False))


def producers(array):
    return {
        "cupy": array,
        "dlpack": SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__),
        "interface": SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__, keeps_alive=array),
    }


def test_the_workspace_counts_devices(fake):
    assert (workspace.has_gpu_support, workspace.NumCudaDevices()) == (True, 2)


def test_importing_opreg_does_not_import_cupy(tmp_path):
    (tmp_path / "cupy.py").write_text("raise SystemExit('CuPy was imported')")
    script = "from opreg import core, functional, workspace; functional.relu([1.0])"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_without_cupy_nothing_falls_back_to_the_cpu(fake, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert (workspace.has_gpu_support, workspace.NumCudaDevices()) == (False, 0)
    with pytest.raises(OpregError, match=r"cannot feed 'x'.*pip install cupy-cuda13x"):
        workspace.FeedBlob("x", X, GPU)
    with pytest.raises(OpregError, match=r"ConstantFill.*pip install cupy-cuda13x"):
        workspace.RunOperatorOnce(core.CreateOperator("ConstantFill", [], "y", shape=[2], device_option=GPU))
    assert not workspace.Blobs()


def test_a_scope_places_feeds_and_operators_on_its_device(fake):
    net = core.Net("scoped")
    with core.DeviceScope(core.DeviceOption(caffe2_pb2.CUDA, 1)):
        workspace.FeedBlob("x", X)
        net.LeakyRelu("x", "y", alpha=0.25)
    workspace.RunNetOnce(net)
    assert (where("x"), where("y"), workspace.FetchBlob("y").tolist()) == (1, 1, LEAKY)
    with pytest.raises(OpregError, match="no CUDA device 2"):
        workspace.FeedBlob("x", X, core.DeviceOption(caffe2_pb2.CUDA, 2))


def test_run_all_on_gpu_places_gradients_too(cupy):
    net = core.Net("whole")
    net.PRelu(["x", "slope"], "y", engine="CUDNN")
    gradients = net.AddGradientOperators(["y"])
    net.RunAllOnGPU()
    workspace.FeedBlob("x", X, GPU)
    workspace.FeedBlob("slope", np.float32([0.25] * 3), GPU)
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob("y").tolist() == LEAKY
    assert (where(gradients["slope"]), workspace.FetchBlob(gradients["slope"]).tolist()) == (0, [-4, -2, -8])


def test_copies_carry_values_and_gradients_between_devices(cupy):
    net = core.Net("both")
    net.Relu6("x", "clipped")
    with core.DeviceScope(GPU):
        net.CopyGPUToCPU(net.HardSigmoid(net.CopyCPUToGPU("clipped", "there"), "h", alpha=0.125), "back")
    gradient = net.AddGradientOperators([net.AveragedLoss("back", "loss")])["x"]
    workspace.FeedBlob("x", X)
    workspace.RunNetOnce(net)
    assert [where(name) for name in ("clipped", "there", "h", "back", gradient)] == [HOST, 0, 0, HOST, HOST]
    np.testing.assert_array_equal(workspace.FetchBlob("back"), X.clip(0) / 8 + 0.5)
    np.testing.assert_allclose(workspace.FetchBlob(gradient), (X > 0) / 48, 1e-6)


@pytest.mark.parametrize(
    ("blob", "op", "message"),
    [
        (CPU, GPU, "'x'.* is on the CPU, but the operator runs on CUDA device 0.*CopyCPUToGPU"),
        (GPU, CPU, "'x'.* is on CUDA device 0, but the operator runs on the CPU.*CopyGPUToCPU"),
        (GPU, core.DeviceOption(caffe2_pb2.CUDA, 1), "on CUDA device 0, but .* on CUDA device 1.*CopyCPUToGPU"),
    ],
)
def test_a_blob_on_the_wrong_device_is_an_error(fake, blob, op, message):
    workspace.FeedBlob("x", X, blob)
    with pytest.raises(OpregError, match=message):
        workspace.RunOperatorOnce(core.CreateOperator("Relu", "x", "y", device_option=op))
    assert not workspace.HasBlob("y")


@pytest.mark.parametrize("blobs", [CPU, GPU], ids=["cpu", "gpu"])
@pytest.mark.parametrize("ops", [CPU, GPU], ids=["cpu", "gpu"])
def test_counters_and_shapes_come_from_either_device(cupy, blobs, ops):
    net = core.Net("counting")
    with core.DeviceScope(ops):
        net.AtomicIter([net.CreateMutex([], "mutex"), "iter"], "iter")
        net.LearningRate("iter", "lr", base_lr=1.0, policy="exp", gamma=0.5)
        net.ConstantFill("shape", "filled", input_as_shape=True, value=7.0)
    workspace.FeedBlob("iter", np.int64([0]), blobs)
    workspace.CreateNet(net, input_blobs=["shape"])
    for step, shape in enumerate([(2, 3), (2, 3), (4, 1)], 1):
        workspace.FeedBlob("shape", np.int64(shape), blobs)
        workspace.RunNet(net)
        assert (workspace.FetchBlob("lr"), workspace.FetchBlob("filled").shape) == (0.5**step, shape)
    assert (where("iter") == HOST, where("lr") == HOST) == (blobs is CPU, ops is CPU)


@pytest.mark.parametrize("kind", ["cupy", "dlpack", "interface"])
def test_feeding_follows_the_scope_and_functional_follows_its_arrays(cupy, kind):
    array = cupy.asarray(X)
    given = producers(array)[kind]
    workspace.FeedBlob("here", given)
    with core.DeviceScope(GPU):
        workspace.FeedBlob("copied", given)
        workspace.FeedBlob("shared", given, copy=False)
        assert isinstance(functional.leaky_relu(X), np.ndarray)
    assert [where(name) for name in ("here", "copied", "shared")] == [HOST, 0, 0]
    assert all(np.array_equal(workspace.FetchBlob(name), X) for name in ("here", "copied", "shared"))
    copied, shared = (workspace.FetchBlob(name, copy=False).data.ptr for name in ("copied", "shared"))
    assert copied != array.data.ptr == shared
    for result in (functional.leaky_relu(given, 0.25), functional.prelu(given, 0.25)):
        assert isinstance(result, cupy.ndarray) and result.get().tolist() == LEAKY


def test_functional_takes_strided_and_unaligned_views_but_not_mixed_devices(cupy):
    values = np.arange(-50, 50, dtype="e")
    array = cupy.asarray(values)
    for part in (slice(3, None), slice(None, None, -3), slice(0, 0)):
        np.testing.assert_array_equal(functional.relu(array[part]).get(), values[part].clip(0))
    with pytest.raises(OpregError, match="Slope is on the CPU"):
        functional.prelu(array, values[:1])


def test_a_net_runs_on_the_current_stream_and_waits_for_nothing(fake):
    net = core.Net("queued")
    net.AtomicIter([net.CreateMutex([], "mutex"), "iter"], "iter")
    net.LearningRate("iter", "lr", base_lr=0.1, policy="exp", gamma=0.5)
    net.AveragedLoss(net.Softmax(net.Relu(net.FC(["x", "x", "b"], "h"), "h"), "p"), "loss")
    net.AddGradientOperators(["loss"])
    net.RunAllOnGPU()
    workspace.FeedBlob("iter", np.int64([0]))
    workspace.FeedBlob("x", X, GPU)
    workspace.FeedBlob("b", X[:, 0], GPU)
    workspace.CreateNet(net)
    workspace.RunNet(net)
    fake.log.clear()
    with fake.Stream() as stream:
        workspace.RunNet(net)
    assert set(fake.log) == {("launch", stream), ("matmul", stream)}


@pytest.mark.parametrize("op_type", ["Allreduce", "Broadcast"])
def test_collectives_take_and_give_gpu_blobs(cupy, monkeypatch, op_type):
    def double(vector, *_):
        vector *= 2

    monkeypatch.setattr(mpi, "job", lambda: SimpleNamespace(sum_in_place=double, broadcast_in_place=double))
    with core.DeviceScope(GPU):
        workspace.FeedBlob("a", X)
        workspace.FeedBlob("b", X[0])
        workspace.RunOperatorOnce(core.CreateOperator(op_type, ["a", "b"], ["a", "b"]))
    assert (where("a"), where("b")) == (0, 0)
    assert [each.tolist() for each in workspace.FetchBlobs(["a", "b"])] == [(2 * X).tolist(), (2 * X[0]).tolist()]


def placed(name):
    """The recorded nets name the CPU for their counter, and leave the other options empty."""
    net = read_net(DATA / "training" / name)
    net.device_option.CopyFrom(GPU)
    for op in net.op:
        if not op.device_option.ListFields():
            op.ClearField("device_option")
    return net


@pytest.mark.parametrize(("name", "steps"), [("mlp", 20), ("lenet", 3)])
def test_training_follows_caffe2s_losses(cupy, name, steps):
    (images, labels), recorded = load_digits(), np.load(DATA / "training" / f"{name}.npz")
    workspace.RunNetOnce(placed(f"{name}_init.pbtxt"))
    parameters = [key.removeprefix("init.") for key in recorded if key.startswith("init.")]
    for parameter in parameters:
        workspace.FeedBlob(parameter, recorded[f"init.{parameter}"], GPU)
    train, losses = placed(f"{name}_train.pbtxt"), []
    workspace.CreateNet(train, input_blobs=["data", "label"], keep=["loss"])
    for rows in recorded["batches"][:steps]:
        workspace.FeedBlob("data", images[rows], GPU)
        workspace.FeedBlob("label", labels[rows], GPU)
        workspace.RunNet(train)
        losses.append(workspace.FetchBlob("loss"))
    np.testing.assert_allclose(losses, recorded["loss"][:steps], 1e-4, 1e-4)
    assert {where(name) for name in ("loss", *parameters)} == {0}


@pytest.mark.gpu
@pytest.mark.parametrize("cupy", ["gpu"], indirect=True)
def test_a_tensor_of_more_than_2_to_the_31_elements(cupy):
    size, net = 2**31 + 2**20 + 3, core.Net("huge")
    x = cupy.full(size, -2, cupy.float16)
    x[-5:] = 2**14
    workspace.FeedBlob("x", x, GPU, copy=False)
    net.AveragedLoss(net.LeakyRelu("x", "x", alpha=0.25), "mean")
    net.RunAllOnGPU()
    workspace.RunNetOnce(net)
    y = workspace.FetchBlob("x", copy=False)
    assert y[-5:].get().tolist() == [2**14] * 5
    assert all((y[start : min(start + 2**28, size - 5)] == -0.5).all() for start in range(0, size, 2**28))
    assert workspace.FetchBlob("mean") == np.float16((-0.5 * (size - 5) + 5 * 2**14) / size)
