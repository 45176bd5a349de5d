"""The engine "CUDNN": against a stand-in, against the wheel's header and library, and on a GPU."""

import ctypes
import re
from importlib import metadata

import numpy as np
import pytest

from opreg import OpregError, core, workspace
from opreg.backends.cuda import cudnn
from tests.cuda import fake_cupy
from tests.cuda.operators import CPU, CUDA


class StandIn:
    """Its gradient reads x alone and passes at the ceiling, as cuDNN 7.4 was seen to (Chainer's issue 5877)."""

    def __init__(self):
        self.objects, self.status = {}, 0

    def __getattr__(self, name):
        def call(*args):
            for kind, value in zip(cudnn.FUNCTIONS[name], args, strict=True):
                kind.from_param(value)
            verb = re.match("cudnn(Create|Set|Activation)", name)[1].lower()
            return self.status or getattr(self, verb)(name, *args)

        return call

    def cudnnGetErrorString(self, status):
        return b"CUDNN_STATUS_NOT_INITIALIZED"

    def create(self, name, where):
        ctypes.c_void_p.from_address(where).value = number = len(self.objects) + 1
        self.objects[number] = None

    def set(self, name, number, *settings):
        self.objects[number] = settings

    def activation(self, name, handle, activation, alpha, *rest):
        (stream,), (mode, nan, ceiling) = self.objects[handle], self.objects[activation]
        layout, code, *shape = self.objects[rest[0]]
        dtype, scale = [("float32",) * 2, ("float64",) * 2, ("float16", "float32")][code]
        assert (stream, mode, nan, layout) == (fake_cupy.get_current_stream().ptr, 3, 1, 0)
        assert [fake_cupy.memory_at(each, scale, (), ()) for each in (alpha, rest[-3])] == [1, 0]
        *given, result = (
            fake_cupy.memory_at(each, dtype, (np.prod(shape),), (1,)) for each in (*rest[1:-3:2], rest[-1])
        )
        x = given[-1].astype(scale)
        result[...] = np.where((x > 0) & (x <= ceiling), given[1], 0) if given[1:] else x.clip(0, ceiling)
        fake_cupy.log.append((name, fake_cupy.get_current_stream()))


def installed_files():
    found = [each for each in metadata.distributions() if each.name.startswith("nvidia-cudnn-cu")]
    return found[0].files if found else pytest.skip("needs the cudnn extra")


@pytest.fixture
def library(cupy, monkeypatch):
    if cupy is fake_cupy:
        stand_in = StandIn()
        monkeypatch.setattr(cudnn, "library", lambda: stand_in)
    else:
        installed_files()
    monkeypatch.setattr(cudnn, "_MAX_ELEMENTS", 8)
    return cudnn.library()


def run(name, x, device, engine, output="y", **args):
    workspace.ResetWorkspace()
    net = core.Net("clipping")
    with core.DeviceScope(device):
        workspace.FeedBlob("x", x)
        workspace.FeedBlob("dy", np.arange(1, x.size + 1).astype(x.dtype).reshape(x.shape))
        gradient = net.AddGradientOperators({getattr(net, name)("x", output, engine=engine, **args): "dy"})["x"]
    workspace.RunNetOnce(net)
    return np.array(workspace.FetchBlobs([output, gradient]))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(("name", "args"), [("Relu6", {}), ("ClippedRelu", {}), ("ClippedRelu", {"z": 0.1})])
def test_cudnn_gives_the_default_engines_values_at_and_beside_the_kinks(cupy, library, dtype, name, args):
    caps = np.array([0.1, 6, 20], dtype)
    x = np.concatenate([caps, np.nextafter(caps, 0 * caps), np.nextafter(caps, 2 * caps), caps / 2, -caps])
    x = np.append(x, np.array([0, np.inf, -np.inf], dtype)).reshape(3, 6)
    for output in ("y", "x"):
        np.testing.assert_array_equal(run(name, x, CUDA, "CUDNN", output, **args), run(name, x, CPU, "", **args))
    assert np.isnan(run(name, x * np.nan, CUDA, "CUDNN", **args)[0]).all()
    if cupy is fake_cupy:
        assert {"cudnnActivationForward", "cudnnActivationBackward"} <= {kind for kind, _ in cupy.log}


def test_the_default_engine_runs_without_cudnn_and_where_it_is_not_named(fake, monkeypatch):
    x = np.float32([-1, 3, 7])
    for found, engine in ((None, "CUDNN"), (StandIn(), "")):
        monkeypatch.setattr(cudnn, "library", lambda found=found: found)
        assert run("Relu6", x, CUDA, engine).tolist() == [[0, 3, 6], [0, 2, 0]]
    assert not any(kind.startswith("cudnn") for kind, _ in fake.log)


def test_a_failure_names_the_call_and_the_way_out(fake, monkeypatch):
    stand_in = StandIn()
    stand_in.status = 1001
    monkeypatch.setattr(cudnn, "library", lambda: stand_in)
    with pytest.raises(
        OpregError, match=r"Relu6.*cudnnCreate failed with CUDNN_STATUS_NOT_INITIALIZED; without engine"
    ):
        run("Relu6", np.float32([1]), CUDA, "CUDNN")


@pytest.mark.gpu  # It needs only the wheel, which is too large for the dev extra.
def test_the_calls_follow_the_header():
    header = "".join(file.read_text() for file in installed_files() if file.name in ("cudnn_graph.h", "cudnn_ops.h"))
    header = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    for name, ours in cudnn.FUNCTIONS.items():
        theirs = re.search(rf"\b{name}\((.*?)\);", header, re.DOTALL)[1].split(",")
        pointers = [bool(re.search(r"\*|(Handle|Descriptor|Stream)_t", each)) for each in theirs]
        numbers = [ctypes.c_double if "double" in each else ctypes.c_int for each in theirs]
        assert ours == [ctypes.c_void_p if pointer else number for pointer, number in zip(pointers, numbers)], name
    constants = {name: value for name, value in vars(cudnn).items() if name.startswith("CUDNN_")}
    constants |= dict(zip(("CUDNN_DATA_FLOAT", "CUDNN_DATA_DOUBLE", "CUDNN_DATA_HALF"), cudnn.DATA_TYPES.values()))
    assert constants == {name: int(re.search(rf"\b{name}\b[\w ]*= (\d+)", header)[1]) for name in constants}


@pytest.mark.gpu  # As above.
def test_the_library_keeps_what_its_descriptors_are_given():
    installed_files()
    tensor, activation = cudnn.create("TensorDescriptor"), cudnn.create("ActivationDescriptor")
    cudnn.call(
        "cudnnSetTensor4dDescriptor", tensor, cudnn.CUDNN_TENSOR_NCHW, cudnn.DATA_TYPES["float16"], 1, 1, 1, 2**30
    )
    cudnn.call("cudnnSetActivationDescriptor", activation, cudnn.CUDNN_ACTIVATION_CLIPPED_RELU, 1, 0.1)
    found = [*(ctypes.c_int() for _ in range(11)), ctypes.c_double()]
    cudnn.call("cudnnGetTensor4dDescriptor", ctypes.c_void_p(tensor), *map(ctypes.byref, found[:9]))
    cudnn.call("cudnnGetActivationDescriptor", ctypes.c_void_p(activation), *map(ctypes.byref, found[9:]))
    assert [each.value for each in found] == [2, 1, 1, 1, *[2**30] * 4, 1, 3, 1, 0.1]
    with pytest.raises(OpregError, match="CUDNN_STATUS_BAD_PARAM"):
        cudnn.call("cudnnSetTensor4dDescriptor", tensor, 0, 0, 1, 1, 1, -1)
