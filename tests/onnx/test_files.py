"""`.onnx` files and the commands that take them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from opreg import OpregError
from opreg.proto import read_net
from tests.onnx.models import assert_same, in_onnxruntime, model_of, node, onnx
from tests.support import cli

from opreg.onnx import backend, from_onnx, to_onnx  # isort: skip

X = np.linspace(-2, 2, 6, dtype=np.float32).reshape(2, 3)
WEIGHTS = {"W": np.arange(12, dtype=np.float32).reshape(4, 3) / 7, "B": np.ones(4, np.float32)}
Y = np.tanh(X @ WEIGHTS["W"].T + 1)


def dense(batch="N"):
    return model_of([node("Gemm", "X,W,B", "H", transB=1), node("Tanh", "H")], {"X": (batch, 3)}, weights=WEIGHTS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(dense(), "model.onnx")
    np.save("x.npy", X)


def test_run_summary_and_draw_read_onnx():
    assert cli("run", "model.onnx", "--feed", "X=x.npy", "--out", "y.npy").exit_code == 0
    assert_same([np.load("y.npy")], [Y])
    onnx.save(dense(5), "fixed.onnx")
    for batch, arguments in (5, ["fixed.onnx"]), (7, ["model.onnx", "--shape", "X=7,3"]):
        summary = json.loads(cli("summary", *arguments, "--json").stdout)
        assert summary["operators"][-1]["outputs"][0]["shape"] == [batch, 4]
        assert summary["total"]["parameters"] == 16
    assert "Tanh" in cli("draw", "model.onnx").stdout


def test_run_takes_axes_from_a_fed_input():
    np.save("axes.npy", [1])
    onnx.save(model_of([node("ReduceSum", "X,A", keepdims=0)], {"X": X, "A": np.array([1])}), "sum.onnx")
    assert cli("run", "sum.onnx", "--feed", "X=x.npy", "--feed", "A=axes.npy", "--out", "y.npy").exit_code == 0
    assert_same([np.load("y.npy")], [X.sum(1)])


def test_convert_goes_round_through_every_format():
    assert cli("convert", "model.onnx", "net.pb").stdout == "wrote net_init.pb\nwrote net.pb\n"
    assert cli("convert", "net.pb", "net.pbtxt", "--init", "net_init.pb", "--init-out", "w.pbtxt").exit_code == 0
    assert read_net("net.pbtxt") == read_net("net.pb")
    assert cli("convert", "net.pbtxt", "back.onnx", "--init", "w.pbtxt").exit_code == 0
    assert_same(in_onnxruntime(onnx.load("back.onnx"), {"X": X}), [Y])
    options = "--init", "net_init.pb", "--shape", "X=rows,3", "--fetch", "H", "--opset", 15
    assert cli("convert", "net.pb", "part.onnx", *options).exit_code == 0
    part = onnx.load("part.onnx")
    assert (part.opset_import[0].version, part.graph.input[0].type.tensor_type.shape.dim[0].dim_param) == (15, "rows")
    assert_same(in_onnxruntime(part, {"X": X}), [X @ WEIGHTS["W"].T + 1])


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("convert model.onnx net.json", 2, "must end in"),
        ("convert model.onnx net.pb --opset 15", 2, "writing ONNX"),
        ("convert model.onnx net.pb --init-out net.pb", 1, "a .pb or .pbtxt file of their own"),
        ("convert model.onnx net.pb --shape x=2,3", 1, "Did you mean 'X'"),
        ("convert model.onnx absent/net.pb", 1, "cannot write"),
        ("convert absent.onnx net.pb", 1, "cannot read absent.onnx"),
        ("run model.onnx --init net.pb", 2, "holds its weights"),
    ],
)
def test_bad_commands_write_nothing(arguments, code, message):
    result = cli(*arguments.split())
    assert (result.exit_code, message in result.stderr) == (code, True)
    assert sorted(path.name for path in Path().iterdir()) == ["model.onnx", "x.npy"]


def test_a_cut_off_file_is_refused_wherever_it_ends():
    data = dense().SerializeToString()
    for length in range(len(data)):
        with pytest.raises(OpregError, match="cut off"):
            from_onnx(data[:length])


def test_a_damaged_file_gives_only_our_errors(rng):
    data, refused = np.frombuffer(dense().SerializeToString(), np.uint8), 0
    for _ in range(1500):
        damaged = data.copy()
        damaged[rng.integers(len(data))] = rng.integers(256)
        try:
            from_onnx(damaged.tobytes())
        except OpregError:
            refused += 1
    assert refused > 500


def test_a_weight_that_claims_more_than_it_has_is_refused():
    model = dense()
    model.graph.initializer[0].dims[0] = 2**40
    with pytest.raises(OpregError, match=r"initializer 'W'.*does not fit"):
        from_onnx(model)


@pytest.fixture
def split_model():
    Path("split").mkdir()
    onnx.save(dense(), "split/model.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    return onnx.load("split/model.onnx", load_external_data=False)


def test_external_data_is_read_from_beside_the_model(split_model):
    assert_same(backend.prepare("split/model.onnx").run(X), [Y])
    with pytest.raises(OpregError, match="pass the model's path"):
        from_onnx(split_model)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "absent.bin", "no file 'absent.bin'"),
        ("location", "../x.npy", "outside the model's folder"),
        ("location", "link.bin", "outside the model's folder"),
        ("length", str(2**50), "cut off"),
        ("length", "8", "does not fit"),
        ("offset", "-1", "damaged"),
    ],
)
def test_bad_external_data_is_refused(split_model, key, value, message):
    Path("split/link.bin").symlink_to("../x.npy")
    next(entry for entry in split_model.graph.initializer[0].external_data if entry.key == key).value = value
    Path("split/model.onnx").write_bytes(split_model.SerializeToString())
    with pytest.raises(OpregError, match=message):
        from_onnx("split/model.onnx")


def move_behind_link(path, target):
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    Path(path).rename(target)
    Path(path).symlink_to(os.path.relpath(target, Path(path).parent))


@pytest.fixture
def snapshot(split_model):
    """As Hugging Face's cache lays a model out."""
    folder = Path("hub/models--mine/snapshots/main/onnx")
    folder.parent.mkdir(parents=True)
    Path("split").rename(folder)
    for name in "model.onnx", "weights.bin":
        move_behind_link(folder / name, f"hub/models--mine/blobs/{name[0]}")
    Path("hub/blobs").mkdir()
    Path("hub/blobs/.huggingface-shared-blobs").touch()
    return folder


@pytest.mark.parametrize("shared", ["", "m", "w", "mw"])
def test_external_data_is_read_from_a_download_cache(snapshot, shared):
    for blob in shared:
        move_behind_link(f"hub/models--mine/blobs/{blob}", f"hub/blobs/{blob * 2}/{blob}")
    assert_same(backend.prepare(snapshot / "model.onnx").run(X), [Y])


@pytest.mark.parametrize("target", ["w", "hub/w", "hub/models--other/blobs/w", "hub/models--mine/blobs/deeper/w"])
def test_a_link_that_leaves_the_cached_models_files_is_refused(snapshot, target):
    move_behind_link("hub/models--mine/blobs/w", target)
    with pytest.raises(OpregError, match="outside the model's folder"):
        from_onnx(snapshot / "model.onnx")


def test_a_cached_model_reaches_blobs_only_through_its_own_links(snapshot, split_model):
    split_model.graph.initializer[0].external_data[0].value = "../../../blobs/w"
    (snapshot / "model.onnx").write_bytes(split_model.SerializeToString())
    with pytest.raises(OpregError, match="outside the model's folder"):
        from_onnx(snapshot / "model.onnx")


def test_without_onnx_the_error_names_the_package():
    script = "import sys; sys.modules['onnx'] = None; from opreg.cli import main; main(['run', 'model.onnx'])"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, "pip install onnx" in result.stderr) == (1, True)


def test_a_git_lfs_pointer_is_named_as_model_or_external_data():
    onnx.save(dense(), "split.onnx", save_as_external_data=True, location="split.data", size_threshold=0)
    for name in "model.onnx", "split.data":
        Path(name).write_bytes(b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n")
    for model in "model.onnx", "split.onnx", Path("model.onnx").read_bytes():
        with pytest.raises(OpregError, match="is a Git LFS pointer"):
            from_onnx(model)


@pytest.mark.parametrize("op_type", ["Squeeze", "NonZero"])  # One needs sizes, and the other is not supported.
def test_draw_needs_no_shapes(op_type):
    onnx.save(model_of([node(op_type)], {"X": ("N", 1)}), "free.onnx")
    result = cli("draw", "free.onnx")
    assert result.exit_code == 0 and op_type in result.stdout and "without shapes" in result.stderr
    assert cli("draw", "free.onnx", "--shape", "Z=1").exit_code == 1
    assert cli("draw", "absent.onnx").exit_code == 1


@pytest.mark.parametrize(("shape", "sizes"), [((4,), (2, 2)), ((3, 0), (0, 5))])
def test_a_constant_is_reshaped_with_allowzero(shape, sizes):
    w = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    nodes = [node("Reshape", "W,S", "R", allowzero=1), node("Add", "X,R")]
    model = model_of(nodes, {"X": sizes}, weights={"W": w, "S": np.array(sizes, np.int64)})
    assert_same(backend.prepare(model).run([np.ones(sizes, np.float32)]), [w.reshape(sizes) + 1])


def test_a_free_size_with_a_lone_surrogate_is_refused():
    init_net, net = from_onnx("model.onnx")
    with pytest.raises(OpregError, match="lone surrogate"):
        to_onnx(net, init_net, inputs={"X": ("\ud800", 3)})
