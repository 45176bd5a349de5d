"""The backward pass: names, seeds, stops, overwritten blobs and second calls."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from opreg import core, workspace
from opreg.errors import GradientError
from opreg.proto import caffe2_pb2

X = np.array([-1.5, 0.5, 2.0])
pytestmark = pytest.mark.usefixtures("reference_backend")


def listing(net, start=0):
    return [f"{op.type}({', '.join(op.input)}) -> {', '.join(op.output)}" for op in net.Proto().op[start:]]


def run(net, fetch, **feeds):
    for name, value in feeds.items():
        workspace.FeedBlob(name, value)
    workspace.RunNetOnce(net)
    return workspace.FetchBlob(fetch)


def test_a_blob_read_three_times_has_caffe2s_names():
    net = core.Net("fan")
    net.Sum([net.Relu("x", "a"), net.Tanh("x", "b"), net.Sigmoid("x", "c")], "y")
    grads = net.AddGradientOperators(["y"], exact=False)
    assert listing(net, 4) == [
        "ConstantFill(y) -> y_autogen_grad",
        "SigmoidGradient(c, y_autogen_grad) -> x_grad",
        "TanhGradient(b, y_autogen_grad) -> _x_grad_autosplit_0",
        "ReluGradient(a, y_autogen_grad) -> _x_grad_autosplit_1",
        "Sum(x_grad, _x_grad_autosplit_0, _x_grad_autosplit_1) -> x_grad",
    ]
    assert grads == {"x": "x_grad"} | dict.fromkeys("abcy", "y_autogen_grad")
    assert all(isinstance(each, core.BlobReference) for each in (*grads, *grads.values()))


def test_names_in_a_scope():
    net = core.Net("scoped")
    with core.NameScope("a"):
        y = net.Mul(["x", "x"], "y")
        net.AddGradientOperators([y])
    assert listing(net, 1) == [
        "ConstantFill(a/y) -> a/a/y_autogen_grad",
        "MulGradient(a/a/y_autogen_grad, a/x, a/x) -> a/x_grad, _a/x_grad_autosplit_0",
        "Sum(a/x_grad, _a/x_grad_autosplit_0) -> a/x_grad",
    ]


def test_one_name_serves_an_in_place_chain():
    net = core.Net("chain")
    net.Scale("a", "a", scale=3.0).Relu([], "a")
    assert net.AddGradientOperators({"a": "a_grad"}) == {"a": "a_grad"}
    assert listing(net, 2) == ["ReluGradient(a, a_grad) -> a_grad", "ScaleGradient(a_grad) -> a_grad"]
    assert run(net, "a_grad", a=X, a_grad=X).tolist() == [0, 1.5, 6]


def test_an_in_place_sum_adds_no_operator_and_its_shared_gradient_survives():
    net = core.Net("residual")
    net.Scale("x", "h", scale=3.0).Negative([], "h")
    net.Sum(["h", "skip"], "h").Scale([], "y", scale=2.0)
    grads = net.AddGradientOperators(["y"])
    assert [op.type for op in net.Proto().op[5:]] == ["ScaleGradient", "NegativeGradient", "ScaleGradient"]
    assert run(net, grads["x"], x=X, skip=X).tolist() == [-6] * 3
    assert workspace.FetchBlob(grads["skip"]).tolist() == [2] * 3


def test_gradient_operators_inherit_arguments_engine_and_device():
    net, device = core.Net("inherit"), core.DeviceOption(caffe2_pb2.CUDA, 1)
    net.Add([net.LeakyRelu("x", "h", alpha=0.3, engine="FAST", device_option=device), "x"], "y", device_option=device)
    net.AddGradientOperators(["y"])
    fill, *added = net.Proto().op[2:]
    assert all(op.is_gradient_op and op.device_option == device for op in added) and fill.device_option == device
    assert (added[1].type, added[1].engine, added[1].arg) == ("LeakyReluGradient", "FAST", net.Proto().op[0].arg)


def test_gradients_copied_back_from_a_gpu_are_summed_on_the_host():
    net = core.Net("upload")
    with core.DeviceScope(core.DeviceOption(caffe2_pb2.CUDA)):
        net.Add([net.CopyCPUToGPU("x"), net.CopyCPUToGPU("x")], "y")
    net.AddGradientOperators(["y"])
    last = net.Proto().op[-1]
    assert (last.type, last.device_option.device_type) == ("Sum", caffe2_pb2.CPU)


def test_a_forward_blob_with_a_gradients_name_is_left_alone():
    net = core.Net("clash")
    net.Mul(["x", "x_grad"], "y")
    grads = net.AddGradientOperators(["y"])
    assert run(net, grads["x"], x=X, x_grad=2 * X).tolist() == workspace.FetchBlob("x_grad").tolist() == [-3, 1, 4]


def test_a_reused_name_gives_each_version_its_own_gradient():
    net = core.Net("reuse")
    net.Scale("x", "t", scale=2.0).Exp([], "a")
    net.Scale("x", "t", scale=3.0).Exp([], "b")
    grads = net.AddGradientOperators(["a", "b"])
    assert_allclose(run(net, grads["x"], x=X), 2 * np.exp(2 * X) + 3 * np.exp(3 * X))
    assert_allclose(workspace.FetchBlob(grads["t"]), np.exp(2 * X))


def test_a_seed_is_not_overwritten_by_the_sum_that_it_joins():
    net = core.Net("seeds")
    net.Scale("x", "h", scale=2.0).Scale([], "y", scale=3.0)
    grads = net.AddGradientOperators({"y": "gy", "h": "h_grad"})
    run(net, grads["x"], x=X, gy=X, h_grad=np.ones(3))
    assert_allclose(run(net, grads["x"]), 2 * (3 * X + 1))


def test_a_forward_blob_may_be_the_seed():
    net = core.Net("self_seed")
    net.Exp("x", "y")
    assert_allclose(run(net, net.AddGradientOperators({"y": "y"})["x"], x=X), np.exp(2 * X))


def test_a_scalar_loss_takes_a_seed_of_one_element_and_its_gradient_keeps_that_shape():
    net = core.Net("lone")
    net.AveragedLoss("x", "loss")
    second = net.AddGradientOperators([net.AddGradientOperators({"loss": "seed"})["x"], net.Sqr("seed")])
    assert_allclose(run(net, second["seed"], x=X, seed=np.array([2.0])), np.array([5.0]), strict=True)


def test_skip_leaves_out_the_first_operators():
    net = core.Net("skip")
    net.Exp("x", "h").Sqr([], "y")
    assert net.AddGradientOperators(["y"], skip=1).keys() == {"h", "y"}
    assert_allclose(run(net, "h_grad", x=X), 2 * np.exp(X))
    with pytest.raises(GradientError, match="skip must be from 0 to 4"):
        net.AddGradientOperators(["y"], skip=5)


def test_stop_gradient_stops_one_path():
    net = core.Net("stop")
    net.Mul(["x", net.StopGradient("x", "fixed")], "y")
    assert run(net, net.AddGradientOperators(["y"])["x"], x=X).tolist() == X.tolist()


def test_a_blob_stopped_in_place_has_no_gradient():
    net = core.Net("frozen")
    net.Mul(["x", net.StopGradient("w", "w")], "y")
    assert net.AddGradientOperators(["y"]).keys() == {"x", "y"}


def test_a_stop_that_nothing_reads_is_a_value_error():
    net = core.Net("pointless")
    net.StopGradient("x", "unread")
    net.Relu("x", "y")
    with pytest.raises(ValueError, match="nothing reads 'unread'"):
        net.AddGradientOperators(["y"])


def test_integers_pass_no_gradient():
    net = core.Net("integers")
    rows, _ = net.Split(net.Shape("x"), 2, axis=0)
    whole = net.Cast("x", to=core.DataType.INT32).Cast([], to=core.DataType.DOUBLE)
    net.Div([net.Add(["x", whole]), net.Cast(rows, to=core.DataType.DOUBLE)], "y")
    assert run(net, net.AddGradientOperators(["y"])["x"], x=np.ones((4, 1))).tolist() == [[0.25]] * 4


def test_a_cast_gives_the_gradient_its_inputs_type():
    net = core.Net("mixed")
    net.Cast("x", "wide", to=core.DataType.DOUBLE).Sqr([], "y")
    slope = run(net, net.AddGradientOperators(["y"])["x"], x=X.astype(np.float16))
    assert_allclose(slope, 2 * X.astype(np.float16), strict=True)


def test_weights_without_a_first_gradient_get_no_second():
    net = core.Net("weights")
    net.WeightedSum(["x", "w"], "h").Sqr([], "y")
    first = net.AddGradientOperators(["y"])
    assert "w" not in first and "w" not in net.AddGradientOperators([first["x"]])


def test_an_overwritten_output_names_both_operators_and_leaves_the_net_unchanged():
    net = core.Net("clobber")
    net.Tanh("x", "h").Relu([], "h")
    with pytest.raises(GradientError, match=r"op 0 \(Tanh: x -> h\).* as op 0 wrote it, but op 1 \(Relu: h -> h\)"):
        net.AddGradientOperators(["h"], exact=False)
    assert len(net.Proto().op) == 2


def test_an_overwritten_input_names_both_operators():
    net = core.Net("clobber")
    net.Sqr("x", "y")
    net.Negative("x", "x")
    with pytest.raises(GradientError, match=r"op 0 \(Sqr: x -> y\).*'x' as it was given, but op 1 \(Negative"):
        net.AddGradientOperators(["y"], exact=False)


@pytest.mark.parametrize(("op_type", "inputs"), [("Sqr", "x"), ("Log", "x"), ("Mul", "xw"), ("Div", "wx")])
def test_in_place_operators_that_lose_what_their_gradient_needs_are_refused(op_type, inputs):
    net = core.Net("lossy")
    getattr(net, op_type)(list(inputs), "x")
    with pytest.raises(GradientError, match="overwrites"):
        net.AddGradientOperators(["x"], exact=False)
    with pytest.raises(GradientError, match="overwrites"):
        core.GradientRegistry.GetGradientForOp(net.Proto().op[0], ["x_grad"])


def test_a_shape_that_is_overwritten_is_saved():
    net = core.Net("reshaped")
    net.Add(["x", "b"], "y")
    net.Reshape("b", "b", shape=[1, 1, -1])
    assert run(net, net.AddGradientOperators(["y"])["b"], x=np.ones((2, 3)), b=X).tolist() == [2, 2, 2]


def test_an_empty_tensor_reshaped_in_place_gets_its_shape_back():
    net = core.Net("empty")
    net.Reshape("x", ["x", "old"], shape=[2, -1])
    assert run(net, net.AddGradientOperators(["x"])["x"], x=np.ones((0, 0))).shape == (0, 0)


def test_an_unknown_blob_gets_a_suggestion():
    net = core.Net("typo")
    net.Relu("x", "loss")
    with pytest.raises(GradientError, match=r"no blob 'los'.*'loss'"):
        net.AddGradientOperators(["los"])


def test_a_second_call_copies_what_an_in_place_gradient_overwrote():
    net = core.Net("twice")
    net.Tanh("x", "x").Sqr([], "y")
    first = net.AddGradientOperators(["y"], exact=False)
    second = net.AddGradientOperators([first["x"]], exact=False)
    assert listing(net)[4:6] == ["Copy(x_grad) -> _x_grad_saved", "TanhGradient(x, x_grad) -> x_grad"]
    t = np.tanh(X)
    assert_allclose(run(net, second["x"], x=X), (2 - 6 * t**2) * (1 - t**2))
    assert_allclose(workspace.FetchBlob(first["x"]), 2 * t * (1 - t**2))


def test_the_conventions_that_saved_nets_freeze():
    net = core.Net("frozen")
    net.Mul(["a", "b"], "y")
    net.AddGradientOperators({"y": "dy"})
    net.AddGradientOperators({"a_grad": "dda"})
    assert listing(net, 2) == ["MulGradientGradient(dy, a, b, dda) -> dy_grad, b_grad_2"]
    assert {arg.name: arg.ints for arg in net.Proto().op[2].arg} == {"no_output_grads_2": [1], "no_input_grads_2": [1]}


def test_a_saved_second_order_net_runs_in_a_new_process(tmp_path):
    net = core.Net("saved")
    net.Pow([net.Max(["x", "floor", "floor"]), "three"], "y")
    second = net.AddGradientOperators([net.AddGradientOperators(["y"])["x"]])
    (tmp_path / "net.pb").write_bytes(net.Proto().SerializeToString())
    script = f"""
from opreg import proto, workspace
for name, value in dict(x={X.tolist()}, floor=[0.0], three=[3.0]).items():
    workspace.FeedBlob(name, value)
workspace.RunNetOnce(proto.read_net("net.pb"))
print(workspace.FetchBlob("{second["x"]}").tolist())"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[0.0, 3.0, 12.0]\n", done.stderr


def test_one_operators_gradient_has_plain_names():
    op = core.CreateOperator("FC", ["x", "w", "b"], "y", axis=2)
    (made,), grads = core.GradientRegistry.GetGradientForOp(op, ["dy"])
    assert (made.type, made.input, made.arg) == ("FCGradient", ["x", "w", "dy"], op.arg)
    assert grads == ["x_grad", "w_grad", "b_grad"]
    assert core.GradientRegistry.GetGradientForOp(op, [None]) == ([], [None] * 3)
    with pytest.raises(GradientError, match="for each of its outputs"):
        core.GradientRegistry.GetGradientForOp(op, ["dy", "dz"])
