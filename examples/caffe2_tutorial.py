"""Train a LeNet from an lmdb, with the calls of Caffe2's MNIST tutorial. The data are the bundled digits.

pip install '.[lmdb]'
python -m opreg.compat examples/caffe2_tutorial.py [FOLDER]
"""

import os
import sys

import caffe2.python.predictor.predictor_exporter as pe
import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import brew, core, model_helper, optimizer, utils, workspace

from opreg.digits import load_digits

STEPS, BATCH_SIZE, HELD_OUT = 100, 32, 300


def write_db(path, pixels, labels):
    db = core.C.create_db("lmdb", path, core.C.Mode.new)
    transaction = db.new_transaction()
    for index, example in enumerate(zip(pixels, labels)):
        record = caffe2_pb2.TensorProtos(protos=map(utils.NumpyArrayToCaffe2Tensor, example))
        transaction.put(f"{index:08}", record.SerializeToString())
    db.close()


def add_input(model, batch_size, db):
    pixels, label = brew.db_input(model, blobs_out=["pixels", "label"], batch_size=batch_size, db=db, db_type="lmdb")
    data = model.Cast(pixels, "data", to=core.DataType.FLOAT)
    data = model.Scale(data, data, scale=1 / 256)
    return model.StopGradient(data, data), label


def add_lenet(model, data):
    x = brew.max_pool(
        model, brew.conv(model, data, "conv1", dim_in=1, dim_out=20, kernel=5), "pool1", kernel=2, stride=2
    )
    x = brew.max_pool(model, brew.conv(model, x, "conv2", dim_in=20, dim_out=50, kernel=5), "pool2", kernel=2, stride=2)
    x = brew.fc(model, x, "fc3", dim_in=50 * 4 * 4, dim_out=500)
    x = brew.fc(model, brew.relu(model, x, x), "scores", dim_in=500, dim_out=10)
    return brew.softmax(model, x, "softmax")


def train(db):
    model = model_helper.ModelHelper(name="train", arg_scope={"order": "NCHW"})
    model.param_init_net.Proto().device_option.random_seed = 1
    data, label = add_input(model, BATCH_SIZE, db)
    loss = model.AveragedLoss(model.LabelCrossEntropy([add_lenet(model, data), label], "xent"), "loss")
    model.AddGradientOperators([loss])
    optimizer.build_sgd(model, base_learning_rate=0.1, policy="step", stepsize=1, gamma=0.995)
    model.Checkpoint([brew.iter(model, "iter"), *model.params], [], db="lenet_%05d.lmdb", db_type="lmdb", every=50)
    model.Print(loss, [], to_file=1)

    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net, overwrite=True)
    for step in range(20, STEPS + 1, 20):
        workspace.RunNet(model.net, 20)
        print(f"step {step}: loss {workspace.blobs['loss']:.4f}")


def test(db):
    model = model_helper.ModelHelper(name="test", init_params=False)
    data, label = add_input(model, 100, db)
    brew.accuracy(model, [add_lenet(model, data), label], "accuracy")
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net, overwrite=True)
    return np.mean([workspace.RunNet(model.net) and workspace.FetchBlob("accuracy") for _ in range(HELD_OUT // 100)])


def deploy(path, pixels):
    model = model_helper.ModelHelper(name="deploy", init_params=False)
    add_lenet(model, "data")
    meta = pe.PredictorExportMeta(model.net.Proto(), parameters=model.params, inputs=["data"], outputs=["softmax"])
    pe.save_to_db("minidb", path, meta)

    workspace.ResetWorkspace()
    net = pe.prepare_prediction_net(path, "minidb")
    workspace.FeedBlob("data", pixels.astype(np.float32) / 256)
    workspace.RunNetOnce(net)
    return workspace.FetchBlob("softmax").argmax(axis=1)


def main():
    folder = sys.argv[1] if len(sys.argv) > 1 else "lenet"
    core.GlobalInit(["caffe2", "--caffe2_log_level=0"])
    workspace.ResetWorkspace(folder)
    images, labels = load_digits()
    enlarged = np.pad(np.kron(images, np.ones((3, 3))), [(0, 0), (0, 0), (2, 2), (2, 2)])  # to MNIST's 28 by 28
    pixels = (enlarged * 255).astype(np.uint8)
    held_out, rest = np.split(np.random.default_rng(0).permutation(len(pixels)), [HELD_OUT])
    train_db, test_db, model_file = (os.path.join(folder, name) for name in ("train", "test", "lenet.minidb"))
    write_db(train_db, pixels[rest], labels[rest])
    write_db(test_db, pixels[held_out], labels[held_out])

    train(train_db)
    print(f"accuracy on {HELD_OUT} held-out digits: {test(test_db):.3f}")
    print(f"accuracy of the deployed model: {np.mean(deploy(model_file, pixels[held_out]) == labels[held_out]):.3f}")


if __name__ == "__main__":
    main()
