import json
import signal
import struct
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

from opreg import OpregError, core, optimizer, workspace
from opreg.base import dtypes
from opreg.proto import read_net
from opreg.proto.caffe2_pb2 import BlobProto, TensorProto
from tests.support import DATA
from tests.training import classifier, start, train

RECORDED = DATA / "saved" / "blobs.minidb"
each_format = pytest.mark.parametrize("db_type", ["minidb", "safetensors"])


def save(path, names, **args):
    workspace.RunOperatorOnce(core.CreateOperator("Save", names, [], db=str(path), **args))


def load(path, names=(), **args):
    workspace.RunOperatorOnce(core.CreateOperator("Load", [], names, db=str(path), load_all=not names, **args))


def feed(blobs):
    for name, value in blobs.items():
        workspace.FeedBlob(name, value)


def bits(blobs):
    return {name: (value.dtype, value.shape, value.tobytes()) for name, value in blobs.items()}


def everything():
    return {name: workspace.FetchBlob(name) for name in workspace.Blobs()}


def records(data):
    while data:
        key_length, length = struct.unpack_from("<ii", data)
        key, message, data = data[8 : 8 + key_length], data[8 + key_length :][:length], data[8 + key_length + length :]
        yield key, BlobProto.FromString(message)


def minidb(*messages):
    pairs = [(f"{message.name}#%{n}".encode(), message.SerializeToString()) for n, message in enumerate(messages)]
    return b"".join(struct.pack("<ii", len(key), len(value)) + key + value for key, value in pairs)


def tensor(**fields):
    return BlobProto(name="t", type="Tensor", tensor=TensorProto(**fields))


def test_caffe2s_file_gives_the_recorded_values():
    load(RECORDED, db_type="minidb", absolute_path=1)
    assert bits(everything()) == bits(np.load(RECORDED.with_suffix(".npz")))


def test_saved_records_hold_what_caffe2s_do(tmp_path):
    feed(np.load(RECORDED.with_suffix(".npz")))
    save(tmp_path / "db", workspace.Blobs(), chunk_size=64)
    ours, theirs = (dict(records(path.read_bytes())) for path in (tmp_path / "db", RECORDED))
    for message in (*ours.values(), *theirs.values()):
        message.DiscardUnknownFields()
        message.tensor.ClearField("data_format")
    assert ours == theirs
    assert BlobProto.FromString(workspace.SerializeBlob("t/float16")) == theirs[b"t/float16#%0"]


@each_format
def test_every_type_keeps_its_bits(db_type, tmp_path, rng):
    blobs = {}
    for name in dtypes.ALL:
        noise = rng.integers(2 if name == "bool" else 256, size=4096, dtype=np.uint8).view(dtypes.numpy_dtype(name))
        blobs |= {name: noise.reshape(2, -1), f"{name}/0-d#%1": noise[:1].reshape(()), f"{name} é": noise[:0]}
    blobs["signalling nan"] = np.uint32([0x7F800001]).view(np.float32)
    feed(blobs)
    save(tmp_path / "db", list(blobs), db_type=db_type, chunk_size=300)
    workspace.ResetWorkspace()
    load(tmp_path / "db", db_type=db_type)
    assert bits(everything()) == bits(blobs)


def test_text_goes_into_minidb_only(tmp_path):
    feed({"one": b"\xff\0", "many": np.array([["a", ""]])})
    with pytest.raises(OpregError, match="holds text"):
        save(tmp_path / "db.safetensors", ["one"])
    save(tmp_path / "db", ["one", "many"])
    serialized = workspace.SerializeBlob("many")
    workspace.ResetWorkspace()
    load(tmp_path / "db")
    workspace.DeserializeBlob("again", serialized)
    assert workspace.FetchBlob("one") == b"\xff\0"
    assert [blob.tolist() for blob in workspace.FetchBlobs(["many", "again"])] == [[[b"a", b""]]] * 2
    assert [path.name for path in tmp_path.iterdir()] == ["db"]


def test_the_safetensors_library_reads_ours_and_we_read_its(tmp_path):
    blobs = {"w": np.float32([[1, 2], [3, 4]])}
    safetensors.numpy.save_file(blobs, tmp_path / "theirs.safetensors")
    load(tmp_path / "theirs.safetensors")
    save(tmp_path / "ours.safetensors", ["w"])
    assert bits(safetensors.numpy.load_file(tmp_path / "ours.safetensors")) == bits(blobs)


def test_caffe2s_other_encodings(tmp_path):
    for message, expected in [
        (BlobProto(name="t", type="std::unique_ptr<std::mutex>", content=b""), np.uint8([])),
        (tensor(dims=[1], data_format=TensorProto.FMT_BFLOAT16, raw_data=b"\xc0\x3f"), np.float32([1.5])),
        (tensor(dims=[2], data_type=TensorProto.UINT8, byte_data=b"\1\2"), np.uint8([1, 2])),
    ]:
        (tmp_path / "db").write_bytes(minidb(message))
        load(tmp_path / "db")
        assert bits(everything()) == bits({"t": expected})


@each_format
def test_any_cut_or_changed_byte_is_refused_or_harmless(db_type, tmp_path):
    path, blobs = tmp_path / "db", {"a": np.float32([1, 2, 3]), "b": np.int32([4, 5])}
    feed(blobs)
    save(path, list(blobs), db_type=db_type, chunk_size=2)
    whole, before = path.read_bytes(), {"a": np.zeros(1), "b": np.zeros(1)}
    cut = [whole[:length] for length in range(len(whole))]
    changed = [whole[:n] + bytes([whole[n] ^ flip]) + whole[n + 1 :] for n in range(len(whole)) for flip in (1, 128)]
    for data in cut + changed:
        feed(before)
        path.write_bytes(data)
        try:
            load(path, db_type=db_type)
        except OpregError as error:
            assert str(path) in str(error)
            assert bits(everything()) == bits(before)
        else:
            assert len(data) == len(whole) and bits(everything()) == bits(blobs)


def safetensors_file(**entry):
    header = json.dumps({"t": entry}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(8)


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("db", struct.pack("<ii", 4, 2**31 - 1) + b"t#%0", "claims 4 . 2,147,483,647 bytes"),
        ("db", minidb(tensor(dims=[2**20, 2**20], float_data=[1])), "but holds 1"),
        ("db", minidb(tensor(dims=[2**40], float_data=[1], segment={"begin": 0, "end": 1})), "from 1 on are missing"),
        ("db", minidb(tensor(dims=[-1])), "negative size"),
        ("db", minidb(*[tensor(dims=[1], float_data=[1])] * 2), "stored twice"),
        ("db", minidb(tensor(data_type=TensorProto.INT8, int32_data=[300])), "beyond the range of int8"),
        ("db", minidb(BlobProto(name="t", type="BlobsQueue")), "the type 'BlobsQueue'"),
        ("db", RECORDED.read_bytes()[:-1], "cut off"),
        ("db.safetensors", struct.pack("<Q", 2**60) + b"{}", "not safetensors"),
        ("db.safetensors", safetensors_file(dtype="F32", shape=[2**40], data_offsets=[0, 2**42]), "damaged"),
        ("db.safetensors", safetensors_file(dtype="U64", shape=[1], data_offsets=[0, 8]), "the type U64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_false_claims_are_refused(name, data, words, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(OpregError, match=words):
        load(tmp_path / name)
    assert workspace.Blobs() == []


def test_names_and_the_root_folder(tmp_path):
    workspace.ResetWorkspace(tmp_path)
    feed({"gpu_0/w": np.int32(1), "gpu_1/w": np.int32(2)})
    save("first", ["gpu_0/w"], strip_prefix="_0/")
    save("second", ["gpu_1/w"], blob_name_overrides=["weight"])
    workspace.ResetWorkspace()
    load(tmp_path / "first", ["x", "y"], source_blob_names=["w", "w"])
    load("", dbs=["first", "second"], add_prefix="new/")
    load("first", ["w", "absent"], allow_incomplete=1)
    assert {name: workspace.FetchBlob(name) for name in ["x", "y", "new/w", "new/weight", "w"]} == {
        **dict.fromkeys(["x", "y", "new/w", "w"], 1),
        "new/weight": 2,
    }
    for call, words in [
        (lambda: load("second", ["weights"]), "no blob 'weights' in it. Did you mean 'weight'"),
        (lambda: load("", dbs=["first", "first"]), "2 stored blobs would be named 'w'"),
        (lambda: load("third"), "No such file"),
        (lambda: load(tmp_path), "not a regular file"),
        (lambda: load("first", db_type="leveldb"), "one of minidb, safetensors"),
        (lambda: save("no/folder", ["w"]), "cannot write"),
        (lambda: save("db", ["x", "y"], blob_name_overrides=["a", "a"]), "both be saved as 'a'"),
    ]:
        with pytest.raises(OpregError, match=words):
            call()


def test_a_net_loads_computes_and_checkpoints(tmp_path):
    workspace.ResetWorkspace(tmp_path)
    feed({"x": np.float32([-1, 2])})
    save("db", ["x"])
    workspace.ResetWorkspace()
    feed({"step": np.int64([0])})
    net = core.Net("pipeline")
    net.Load([], [], db="db", load_all=1)
    net.Checkpoint([net.Iter("step", "step"), net.Relu("x", "y")], [], db="at_%03d", every=2)
    workspace.CreateNet(net, keep=[])
    workspace.RunNet(net, 5)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["at_002", "at_004", "db"]
    load("at_002")
    assert [blob.tolist() for blob in workspace.FetchBlobs(["step", "y"])] == [[2], [0, 2]]


LIMITED_SAVE = """
import resource, signal, sys, numpy as np
from opreg import core, workspace
import opreg.formats.minidb, opreg.formats.safetensors
workspace.FeedBlob("w", np.ones(100_000))
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
workspace.RunOperatorOnce(core.CreateOperator("Save", ["w"], [], db=sys.argv[1]))
"""


@pytest.mark.skipif(not hasattr(signal, "SIGXFSZ"), reason="needs a limit on file sizes")
@pytest.mark.parametrize(
    ("name", "handler"), [("db", "SIG_DFL"), ("db.safetensors", "SIG_IGN")], ids=["killed", "full"]
)
def test_a_save_that_fails_midway_leaves_the_earlier_file(name, handler, tmp_path):
    feed({"w": np.zeros(3)})
    save(path := tmp_path / name, ["w"])
    earlier = path.read_bytes()
    done = subprocess.run([sys.executable, "-c", LIMITED_SAVE, path, handler], capture_output=True, text=True)
    assert path.read_bytes() == earlier
    if handler == "SIG_DFL":
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert "cannot write" in done.stderr and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("name", "stop"), [("db", 4), ("db.safetensors", 4), ("db", 0)])
def test_resumed_training_gives_the_same_bits(name, stop, tmp_path):
    def fresh():
        workspace.ResetWorkspace()
        model = classifier(dropout=True)
        optimizer.build_adam(model, 0.05, policy="step", stepsize=3, gamma=0.5)
        start(model)
        return model

    expected = train(fresh(), range(9))
    train(model := fresh(), range(stop))
    assert "dropped_random_counter" in model.GetStateBlobs()
    save(tmp_path / name, model.GetStateBlobs())
    train(model := fresh(), [20, 21])
    load(tmp_path / name)
    assert bits(train(model, range(stop, 9))) == bits(expected)


@pytest.mark.parametrize("suffix", ["minidb", "safetensors"])
def test_checkpoints_from_version_0_1_open_whole(suffix):
    load(DATA / "formats" / f"blobs.{suffix}")
    expected = {name: np.array([[0, 1, 2], [3, 4, 100]]).astype(dtypes.numpy_dtype(name)) for name in dtypes.ALL}
    assert bits(everything()) == bits(expected | {"scalar": np.array(0.1), "mutex": np.uint8([])})


@pytest.mark.parametrize("suffix", ["pb", "pbtxt"])
def test_second_derivatives_from_version_0_1_run(suffix):
    x = np.array([-1.5, 0.25, 2])
    feed({"x": x})
    net = read_net(DATA / "formats" / f"second_derivative.{suffix}")
    workspace.RunNetOnce(net)
    slope = np.where(x < 0, 0.25, 1)
    y = np.tanh(slope * x)
    expected = [y, slope * (1 - y**2), -2 * slope**2 * y * (1 - y**2)]
    np.testing.assert_allclose(workspace.FetchBlobs(net.external_output), expected, rtol=1e-12)
