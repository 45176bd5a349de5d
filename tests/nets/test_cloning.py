import numpy as np
import pytest

from opreg import OpregError, brew, core, model_helper, workspace
from opreg.nets import scopes


def test_a_partial_clone_runs_between_new_inputs_and_scoped_outputs():
    net = core.Net("whole")
    net.Exp("x", "h").Mul(["w"], "m").Relu([], "m").Add(["h"], "y")
    net.AddGradientOperators(["y"])
    part, (y,) = net.ClonePartial("part", {"h": "given"}, ["y"])
    assert (len(part.Proto().op), part.external_inputs, part.external_outputs) == (3, ["given", "w"], ["part/y"])
    workspace.blobs["given"], workspace.blobs["w"] = np.array([2.0, -2.0]), np.array(3.0)
    workspace.RunNetOnce(part)
    assert workspace.FetchBlob(y).tolist() == [8, -2]
    with pytest.raises(OpregError, match="op 0 is needed for the outputs, but also makes an input"):
        net.ClonePartial("part", ["m"], ["y"])


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [(True, None, bool), ([[1, 2]], None, np.int64), (0.5, None, np.float32), ([0.1], np.float64, np.float64)],
)
def test_const(value, dtype, expected):
    net = core.Net("n")
    with core.NameScope("scope"):
        net.Const(value, "c", dtype)
    workspace.RunNetOnce(net)
    np.testing.assert_array_equal(workspace.FetchBlob("scope/c"), np.array(value, expected), strict=True)


def test_next_blob_and_the_empty_scopes():
    net = core.Net("n")
    net.AddExternalInputs("a", "b")
    with core.NameScope("s"), core.DeviceScope(core.DeviceOption(0, random_seed=1)):
        assert [net.NextBlob("a"), net.NextBlob("a"), net.NextScopedBlob("a")] == ["a_auto_0", "a_auto_1", "s/a"]
        with scopes.EmptyNameScope(), scopes.EmptyDeviceScope():
            bare = core.CreateOperator("Relu", "a", "b")
        assert scopes.CurrentDeviceScope().random_seed == 1
    assert (bare.input, bare.HasField("device_option")) == (["a"], False)


def test_a_model_s_parameters_are_validated_and_mapped_to_gradients():
    model = model_helper.ModelHelper("m")
    model.AddGradientOperators([brew.group_conv(model, "x", "c", 4, 6, 3, group=2)])
    assert model.InitProto().op[0].arg[0].ints == [6, 2, 3, 3]
    assert model.get_param_to_grad(["c_w", "absent"]) == {"c_w": "c_w_grad"}
    model.Validate()
    model.params.append("c_b")
    with pytest.raises(OpregError, match=r"\['c_b'\] more than once"):
        model.Validate()
