import mmap
from pathlib import Path

import numpy as np
import pytest

from opreg import OpregError, brew, core, model_helper, workspace
from opreg.compat.utils import NumpyArrayToCaffe2Tensor
from opreg.formats import minidb
from opreg.predictor import predictor_exporter
from opreg.proto.caffe2_pb2 import BlobProto, DBReaderProto, TensorProto, TensorProtos
from tests.support import ROOT, needs


@pytest.fixture(params=["minidb", "lmdb"])
def db_type(request):
    if request.param == "lmdb":
        needs("lmdb")
    return request.param


def record(number, size=2):
    """As Caffe2's tools write MNIST: bytes, and a label with no axes."""
    pixels = TensorProto(dims=[size], data_type=TensorProto.BYTE, byte_data=bytes([number] * size))
    return TensorProtos(protos=[pixels, NumpyArrayToCaffe2Tensor(np.int32(number))]).SerializeToString()


def write(db_type, path, values, mode=core.C.Mode.new, first=0):
    transaction = core.C.create_db(db_type, path, mode).new_transaction()
    for number, value in enumerate(values, first):
        transaction.put(f"key{number:03}", value)
    return str(path)  # Dropping the transaction commits it.


def reading(db_type, path, batch_size):
    model = model_helper.ModelHelper("reads")
    brew.db_input(model, ["pixels", "label"], batch_size, path, db_type)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)
    return model


def labels(net):
    workspace.RunNet(net)
    return workspace.FetchBlob("label").tolist()


def test_a_cursor_gives_what_transactions_put(db_type, tmp_path):
    write(db_type, tmp_path / "db", [b"old"] * 4)
    write(db_type, tmp_path / "db", [b"a", "b"])
    write(db_type, tmp_path / "db", [b"\0c"], core.C.Mode.write, first=2)
    db = core.C.create_db(db_type, tmp_path / "db", core.C.Mode.read)
    cursor, found = db.new_cursor(), []
    while cursor.valid():
        found.append((cursor.key(), cursor.value()))
        cursor.next()
    assert found == [(b"key000", b"a"), (b"key001", b"b"), (b"key002", b"\0c")]
    with pytest.raises(OpregError, match="past the last record"):
        cursor.value()
    with pytest.raises(OpregError, match="open for reading"):
        db.new_transaction()


@pytest.mark.parametrize("batch_size", [1, 3, 5, 12])
def test_batches_go_round_the_database(db_type, batch_size, tmp_path):
    model = reading(db_type, write(db_type, tmp_path / "db", map(record, range(5))), batch_size)
    found = [labels(model.net) for _ in range(4)]
    assert found == (np.arange(4 * batch_size).reshape(4, -1) % 5).tolist()
    pixels = workspace.FetchBlob("pixels")
    assert (pixels.dtype, pixels.tolist()) == (np.uint8, [[label] * 2 for label in found[-1]])


def test_each_model_reads_the_whole_database(tmp_path):
    path = write("minidb", tmp_path / "db", map(record, range(6)))
    first, second = reading("minidb", path, 2), model_helper.ModelHelper("second")
    for outputs in (["skipped", "skipped_label"], ["pixels", "label"]):
        brew.db_input(second, outputs, 1, path, "minidb")
    workspace.RunNetOnce(second.param_init_net)
    workspace.CreateNet(second.net)
    assert [labels(model.net) for model in (first, second) * 2] == [[0, 1], [1], [2, 3], [3]]
    assert first.GetStateBlobs() == [f"dbreader_{path}"]


def test_a_shard_reads_its_own_records_one_by_one(db_type, tmp_path):
    path, init, net = write(db_type, tmp_path / "db", map(record, range(7))), core.Net("init"), core.Net("net")
    net.TensorProtosDBInput(
        init.CreateDB([], "reader", db=path, db_type=db_type, num_shards=3, shard_id=1), ["x", "label"]
    )
    workspace.RunNetOnce(init)
    workspace.CreateNet(net)
    assert [labels(net) for _ in range(5)] == [1, 4, 1, 4, 1]


@pytest.mark.parametrize("checkpoint", ["minidb", "safetensors"])
def test_a_checkpoint_resumes_at_the_same_record(db_type, checkpoint, tmp_path):
    model = reading(db_type, write(db_type, tmp_path / "db", map(record, range(9))), 2)
    where = {"db": str(tmp_path / "saved"), "db_type": checkpoint}
    labels(model.net)
    workspace.RunOperatorOnce(core.CreateOperator("Save", model.GetStateBlobs(), [], **where))
    labels(model.net)
    workspace.RunOperatorOnce(core.CreateOperator("Load", [], [], load_all=1, **where))
    assert labels(model.net) == [2, 3]


@pytest.mark.parametrize("checkpoint", ["caffe2.minidb", "opreg.minidb"])
def test_a_stored_plan_resumes_from_a_stored_checkpoint_as_caffe2_did(checkpoint, monkeypatch):
    monkeypatch.chdir(ROOT / "tests" / "data" / "resumed")
    workspace.RunOperatorOnce(core.CreateOperator("Load", [], [], db=checkpoint, load_all=1))
    workspace.RunPlan(Path("plan.pb").read_bytes())
    assert workspace.FetchBlobs(["loss", "optimizer_iteration"]) == [pytest.approx(0.66134155), 6]


def test_a_mutex_and_a_reader_are_saved_under_caffe2_s_types(tmp_path):
    path, net = write("minidb", tmp_path / "db", [record(1)]), core.Net("n")
    workspace.FeedBlob("empty", np.uint8([]))
    blobs = [net.CreateMutex([], "iteration_mutex"), net.CreateDB([], "reader", db=path, db_type="minidb"), "empty"]
    net.Save(blobs, [], db=str(tmp_path / "saved"), chunk_size=-1)
    workspace.RunNetOnce(net)
    with minidb.records(str(tmp_path / "saved")) as records:
        messages = [BlobProto.FromString(value) for _, value, _ in records]
    assert [message.type for message in messages] == ["std::unique_ptr<std::mutex>", "DBReader", "Tensor"]
    assert DBReaderProto.FromString(messages[1].content).source == path


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (None, "No such file"),
        ([], "the database is empty"),
        ([record(0), b"\xff\xff\xff"], "key001' is damaged or not a TensorProtos"),
        ([record(0), record(1)[:12]], "key001'"),
        ([record(0), record(1) * 2], "holds 4 tensor.s., for 2 output"),
        ([record(0), record(1, size=3)], r"shape \(3,\), where the first of its batch has uint8 of shape \(2,\)"),
    ],
)
def test_a_bad_database_is_named_and_changes_no_blob(db_type, values, message, tmp_path):
    path = str(tmp_path / "db") if values is None else write(db_type, tmp_path / "db", values)
    with pytest.raises(OpregError, match=f"cannot read {path}: .*{message}"):
        labels(reading(db_type, path, 2).net)
    with pytest.raises(OpregError):
        workspace.FetchBlob("pixels")


@pytest.mark.parametrize("kept", [0.0001, 0.3, 0.999])
def test_a_cut_database_is_an_error(db_type, kept, tmp_path):
    path = write(db_type, tmp_path / "db", [record(number, 200) for number in range(200)])
    file = tmp_path / "db" / "data.mdb" if db_type == "lmdb" else tmp_path / "db"
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * kept)])
    with pytest.raises(OpregError, match=r"cut off|damaged"):
        labels(reading(db_type, path, 200).net)


def test_a_gap_in_an_lmdb_is_an_error(tmp_path):
    needs("lmdb")
    path = write("lmdb", tmp_path / "db", [record(number, 600) for number in range(200)])
    file = tmp_path / "db" / "data.mdb"
    content = bytearray(file.read_bytes())
    start = len(content) // 2 // mmap.PAGESIZE * mmap.PAGESIZE
    content[start : start + mmap.PAGESIZE] = bytes(mmap.PAGESIZE)
    file.write_bytes(content)
    with pytest.raises(OpregError, match="damaged at page"):
        reading("lmdb", path, 200)


def test_the_other_kind_of_database_and_a_blob_that_is_no_reader_are_errors(tmp_path):
    needs("lmdb")
    for written, read in (("minidb", "lmdb"), ("lmdb", "minidb")):
        with pytest.raises(OpregError, match=r"not an lmdb|not a regular file"):
            reading(read, write(written, tmp_path / written, [record(0)]), 1)
    workspace.FeedBlob("x", np.uint8([1, 2]))
    with pytest.raises(OpregError, match="not a reader from CreateDB"):
        workspace.RunOperatorOnce(core.CreateOperator("TensorProtosDBInput", "x", "y"))


def test_a_named_predictor_in_chunks_replaces_an_earlier_file(db_type, tmp_path):
    path, net = str(tmp_path / "model"), core.Net("n")
    net.Mul(["x", "w"], "y")
    workspace.FeedBlob("w", np.zeros(30))
    workspace.RunOperatorOnce(core.CreateOperator("Save", "w", [], db=path, db_type=db_type, chunk_size=2))
    workspace.FeedBlob("w", np.arange(3.0))
    predictor_exporter.save_to_db(db_type, path, predictor_exporter.PredictorExportMeta(net, "w", "x", "y", name="v2"))
    workspace.ResetWorkspace()
    loaded = predictor_exporter.prepare_prediction_net(path, db_type)
    workspace.FeedBlob("x", np.full(3, 2.0))
    workspace.RunNet(loaded)
    assert workspace.FetchBlob("y").tolist() == [0, 2, 4]
