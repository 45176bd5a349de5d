"""Files and names that are old, damaged or not what they seem."""

from pathlib import Path

import numpy as np
import pytest

from opreg import OpregError, core, workspace
from opreg.backends.disk_cache import cached
from opreg.predictor import mobile_exporter, predictor_exporter
from opreg.proto import caffe2_pb2, read_net, write_net
from tests.support import cli

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace.FeedBlob("x", np.ones(2, "f"))


def relu():
    net = core.Net("relu")
    net.Relu("x", "y")
    return net


def save(**args):
    workspace.RunOperatorOnce(core.CreateOperator("Save", ["x"], [], **args))


def test_early_text_spellings_are_read_outside_strings():
    Path("old.pbtxt").write_text("""
        # it's from 2016
        op { input: "\\" cuda_gpu_id: 1" output: 'device_type: CUDA' type: "Tanh"
             device_option { device_type: CUDA cuda_gpu_id: 3 } }
        device_option { device_type: 6 hip_gpu_id: 2 }
    """)
    net = read_net("old.pbtxt")
    assert [*net.op[0].input, *net.op[0].output] == ['" cuda_gpu_id: 1', "device_type: CUDA"]
    assert net.op[0].device_option == caffe2_pb2.DeviceOption(device_type=1, device_id=3)
    assert net.device_option == caffe2_pb2.DeviceOption(device_type=6, device_id=2)


@pytest.mark.parametrize(
    ("word", "field"),
    [
        (b"TITLE", "name"),
        (b"CUDNN", "op[0].engine"),
        (b"alpha", "op[0].arg[0].name"),
        (b"HOST", "op[0].device_option.node_name"),
        (b"SPARE", "external_input[1]"),
    ],
)
def test_a_string_field_that_is_not_utf8_is_named(word, field):
    net = core.Net("TITLE")
    net.Elu("x", "y", alpha=0.5, engine="CUDNN", device_option=caffe2_pb2.DeviceOption(node_name="HOST"))
    net.AddExternalInput("SPARE")
    data = net.Proto().SerializeToString().replace(word, b"\xc3" + word[1:])
    Path("net.pb").write_bytes(data)
    for use in lambda: read_net("net.pb"), lambda: core.Net(caffe2_pb2.NetDef.FromString(data)):
        with pytest.raises(OpregError) as caught:
            use()
        assert f"damaged: {field} is not UTF-8" in str(caught.value)


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("net.pb", read_net),
        ("net.pbtxt", read_net),
        ("net.pb", lambda name: workspace.RunNetOnce(Path(name).read_bytes())),
        ("w.minidb", lambda name: predictor_exporter.prepare_prediction_net(name, "minidb")),
        ("w.safetensors", lambda name: workspace.RunOperatorOnce(core.CreateOperator("Load", [], ["w"], db=name))),
    ],
)
def test_a_git_lfs_pointer_is_named(name, use):
    Path(name).write_bytes(POINTER)
    with pytest.raises(OpregError, match=r"is a Git LFS pointer.*git lfs pull"):
        use(name)


def test_run_names_a_pointer_for_an_array_and_writes_no_other_format():
    write_net(relu().Proto(), "net.pb")
    Path("x.npy").write_bytes(POINTER)
    assert "x.npy is a Git LFS pointer" in cli("run", "net.pb", "--feed", "x=x.npy").stderr
    np.save("x.npy", np.ones(2, "f"))
    result = cli("run", "net.pb", "--feed", "x=x.npy", "--out", "y.csv")
    assert result.exit_code == 2 and ".npz or .npy" in result.stderr and not Path("y.csv").exists()


@pytest.mark.parametrize("name", ["/", ".", "absent/"])
def test_a_directory_is_not_saved_to(name):
    with pytest.raises(OpregError, match="names a directory"):
        save(db=name)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("path", ["a\0.pb", "\ud800.pb", None, 2.5], ids=ascii)
def test_what_cannot_name_a_file_is_refused(path):
    for use in read_net, lambda path: write_net(relu().Proto(), path):
        with pytest.raises(OpregError, match="expected a file's name"):
            use(path)


@pytest.mark.parametrize(
    "use",
    [
        core.Net,
        lambda name: relu().AddExternalInput(name),
        workspace.SerializeBlob,
        lambda name: save(db="a.minidb", blob_name_overrides=[name]),
        lambda name: save(db="a.safetensors", blob_name_overrides=[name]),
        lambda name: mobile_exporter.Export(workspace, relu(), [name]),
        lambda name: predictor_exporter.PredictorExportMeta(relu(), [name], ["x"], ["y"]),
    ],
)
def test_a_name_with_a_lone_surrogate_is_not_stored(use):
    workspace.FeedBlob("a\udc80", np.ones(2, "f"))
    with pytest.raises(OpregError, match="lone surrogate"):
        use("a\udc80")


def test_names_that_differ_in_bytes_that_are_not_utf8_stay_apart():
    workspace.FeedBlob(b"\xfe", np.array([1]))
    workspace.FeedBlob(b"\xff", np.array([2]))
    assert workspace.FetchBlob(b"\xfe").tolist() == [1]


def test_a_tilde_in_the_cache_folder_is_the_home(tmp_path, monkeypatch):
    for name, value in {"HOME": tmp_path / "home", "USERPROFILE": tmp_path / "home", "OPREG_CACHE_DIR": "~/x"}.items():
        monkeypatch.setenv(name, str(value))
    cached("key", lambda: b"code")
    assert [path.parent for path in Path().rglob("*.kernel")] == [Path("home/x")]
