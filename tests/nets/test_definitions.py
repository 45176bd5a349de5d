import pydoc
import threading

import numpy as np
import pytest

from opreg import OpregError, core, workspace
from opreg.backends import CPU
from opreg.planner.operations import Operations
from opreg.proto import caffe2_pb2, read_net, write_net
from opreg.proto.arguments import arguments_of
from tests.support import DATA


@pytest.mark.parametrize(
    ("value", "field", "stored"),
    [
        (0.5, "f", 0.5),
        (np.float32(0.5), "f", 0.5),
        (3, "i", 3),
        (True, "i", 1),
        (np.int8(3), "i", 3),
        (np.array(3), "i", 3),
        ("é", "s", "é".encode()),
        ([1, 2.5], "floats", [1, 2.5]),
        (np.array([[1.0], [2.0]]), "floats", [1, 2]),
        ((1, np.int64(2)), "ints", [1, 2]),
        (["a", b"b"], "strings", [b"a", b"b"]),
    ],
)
def test_keywords_become_arguments(value, field, stored):
    (argument,) = core.CreateOperator("Any", "x", "y", key=value).arg
    assert [(descriptor.name, found) for descriptor, found in argument.ListFields()] == [
        ("name", "key"),
        (field, stored),
    ]


def test_argument_order_is_kept_and_none_is_dropped():
    op = core.CreateOperator("Any", "x", ["y"], b=[], skipped=None, a=1)
    assert [argument.name for argument in op.arg] == ["b", "a"]
    assert op.HasField("name") and not op.HasField("device_option") and not op.HasField("engine")


@pytest.mark.parametrize("value", [{"a": 1}, [1, "a"], 2**70, 1e39, object(), [[1], [2]], 1j])
def test_values_that_no_argument_can_hold_are_refused(value):
    with pytest.raises(OpregError, match="argument 'key'"):
        core.CreateOperator("Any", "x", "y", key=value)


def test_float_arguments_read_as_their_shortest_decimal():
    assert arguments_of(core.CreateOperator("Any", "x", "y", alpha=0.2)) == {"alpha": 0.2}


def test_net_and_automatic_names():
    assert [core.Net("twin").Name() for _ in range(3)] == ["twin", "twin_1", "twin_2"]
    net = core.Net("auto")
    assert [net.Relu("x"), net.Relu("x")] == ["auto/Relu", "auto/Relu_2"]
    assert net.Split("x", 2) == ("auto/Split:0", "auto/Split:1")
    assert net.Relu("x", []) is None
    with core.NameScope("a"):
        assert net.Relu("x") == "a/auto/Relu"


def test_name_scopes_apply_to_strings_only():
    net, outside = core.Net("scoped"), core.BlobReference("raw")
    with core.NameScope("a"), core.NameScope("b"):
        net.Sum(["x", outside], "y")
        with core.NameScope("c", reset=True):
            assert core.ScopedName("z") == core.ScopedBlobReference("z") == "c/z"
        elsewhere = []
        thread = threading.Thread(target=lambda: elsewhere.append(core.ScopedName("z")))
        thread.start()
        thread.join()
    (op,) = net.Proto().op
    assert (op.input, op.output, elsewhere) == (["a/b/x", "raw"], ["a/b/y"], ["z"])


def test_blobs_read_before_they_are_written_become_external_inputs():
    net = core.Net("inputs")
    net.AddExternalInput("x").FC(["w", "b"], "h").Relu([], "h")
    assert net.Proto().external_input == ["x", "w", "b"]
    assert net.Proto().op[0].input == ["x", "w", "b"] and not net.Proto().external_output


def test_references_act_as_their_names():
    reference = core.BlobReference("w")
    assert {reference: 1}["w"] == 1 and reference + "_grad" == "w_grad" and "a/" + reference == "a/w"
    with pytest.raises(AttributeError, match="belongs to no net"):
        reference.Relu()


def test_unknown_operator_is_an_attribute_error_with_a_suggestion():
    with pytest.raises(AttributeError, match="Did you mean 'LeakyRelu'") as raised:
        core.Net("typo").LeakyRelU("x", "y")
    assert isinstance(raised.value, OpregError) and not core.IsOperator("LeakyRelU")


def test_help_shows_the_schema():
    text = pydoc.render_doc(core.Net("help").LeakyRelu, renderer=pydoc.plaintext)
    assert all(part in text for part in ("alpha * X", "0.01", "In place", "LeakyReluGradient(Y, ", "Example"))


def test_device_scope_marks_operators():
    with core.DeviceScope(core.DeviceOption(caffe2_pb2.CUDA, 1, random_seed=7)):
        option = core.CreateOperator("Relu", "x", "y").device_option
    assert (option.device_type, option.device_id, option.random_seed) == (1, 1, 7)


def test_caffe2s_view_of_a_schema():
    schema = workspace.C.OpSchema.get("PRelu")
    assert (schema.min_input, schema.max_input, schema.CalculateOutput(2)) == (2, 2, 1)
    assert [name for name, _ in schema.input_desc] == ["X", "Slope"] and not schema.num_inputs_allowed(3)
    with open(schema.file) as file:
        assert file.readlines()[schema.line - 1] == "PRelu:\n"
    assert workspace.C.OpSchema.get("Sum").max_input == 2**31 - 1 and workspace.C.OpSchema.get("Nothing") is None


def test_caffe2s_files_come_back_byte_for_byte(tmp_path):
    recorded = DATA / "training" / "mlp_forward.pb"
    write_net(read_net(recorded), tmp_path / "net.pbtxt")
    write_net(read_net(tmp_path / "net.pbtxt"), tmp_path / "net.pb")
    assert (tmp_path / "net.pb").read_bytes() == recorded.read_bytes()
    assert read_net(recorded.with_suffix(".pbtxt")) == read_net(recorded)


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])
@pytest.mark.parametrize("length", [0, 5, 333])
def test_cut_off_files_are_refused(tmp_path, suffix, length):
    path = tmp_path / f"cut{suffix}"
    path.write_bytes((DATA / "training" / f"mlp_forward{suffix}").read_bytes()[:length])
    with pytest.raises(OpregError, match=r"cut\.pb.*cut off"):
        read_net(path)


def test_an_operator_that_names_no_device_takes_the_nets():
    net = core.Net("placed")
    net.Dropout("x", ["y", "mask"], is_test=0, random_seed=3)
    net.Relu("y", device_option=caffe2_pb2.DeviceOption())
    net.Relu("y", device_option=core.DeviceOption(caffe2_pb2.CPU))
    net.RunAllOnGPU(1)
    ops = Operations(net.Proto().op, "placed", net.Proto().device_option)
    assert [op.signature.device for op in ops] == [1, 1, CPU]
    assert ops[0].signature.seed[0] == 3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda net: net.Sub({"a", "b"}, "c"), "a set has no order"),
        (lambda net: net.Relu("a", -1), "number of outputs"),
        (lambda net: net.AppendNet(3), "expected a Net"),
        (lambda net: net.GivenTensorFill([], "w", shape=[2], values=[1.0, -1e39]), "beyond the range of float32"),
    ],
)
def test_definitions_that_would_be_misread_are_refused(build, message):
    with pytest.raises(OpregError, match=message):
        build(core.Net("bad"))
