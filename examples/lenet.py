"""Train a LeNet on the handwritten digits, save it, and serve it.

python examples/lenet.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np

from opreg import brew, core, model_helper, optimizer, workspace
from opreg.digits import load_digits
from opreg.predictor import mobile_exporter
from opreg.proto import caffe2_pb2, read_net, write_net

STEPS, BATCH_SIZE, HELD_OUT = 400, 32, 297


def add_lenet(model):
    x = brew.conv(model, "data", "conv1", dim_in=1, dim_out=8, kernel=3, pad=1)
    x = brew.max_pool(model, brew.leaky_relu(model, x, "act1", alpha=0.1), "pool1", kernel=2, stride=2)
    x = brew.conv(model, x, "conv2", dim_in=8, dim_out=16, kernel=3, pad=1)
    x = brew.max_pool(model, brew.prelu(model, x, "act2", num_channels=16), "pool2", kernel=2, stride=2)
    x = brew.relu(model, brew.fc(model, x, "fc3", dim_in=16 * 2 * 2, dim_out=48), "act3")
    return brew.softmax(model, brew.fc(model, x, "scores", dim_in=48, dim_out=10), "prob")


def train(images, labels, rng):
    model = model_helper.ModelHelper("lenet")
    with core.DeviceScope(core.DeviceOption(caffe2_pb2.CPU, random_seed=1)):
        loss = model.AveragedLoss(model.LabelCrossEntropy([add_lenet(model), "label"], "xent"), "loss")
    model.AddGradientOperators([loss])
    optimizer.build_sgd(model, 0.05, momentum=0.9, policy="step", stepsize=150, gamma=0.3)

    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net, input_blobs=["data", "label"], keep=[loss])
    for step in range(1, STEPS + 1):
        rows = rng.integers(len(images), size=BATCH_SIZE)
        workspace.FeedBlob("data", images[rows])
        workspace.FeedBlob("label", labels[rows])
        workspace.RunNet(model.net)
        if step % 100 == 0:
            print(f"step {step}: loss {workspace.FetchBlob(loss):.4f}")
    return model


def save(model, folder):
    net, params = model_helper.ExtractPredictorNet(model.Proto(), ["data"], ["prob"])
    init_net, predict_net = mobile_exporter.Export(workspace, net, params)
    folder.mkdir(parents=True, exist_ok=True)
    write_net(init_net, folder / "init_net.pb")
    write_net(predict_net, folder / "predict_net.pb")
    print(f"saved init_net.pb and predict_net.pb in {folder}")


def serve(folder, images):
    predictor = workspace.Predictor(read_net(folder / "init_net.pb"), read_net(folder / "predict_net.pb"))
    (prob,) = predictor.run({"data": images})
    return prob.argmax(axis=1)


def main():
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "lenet")
    images, labels = load_digits()
    rng = np.random.default_rng(0)
    held_out, rest = np.split(rng.permutation(len(images)), [HELD_OUT])

    save(train(images[rest], labels[rest], rng), folder)
    accuracy = np.mean(serve(folder, images[held_out]) == labels[held_out])
    print(f"accuracy on {HELD_OUT} held-out digits: {accuracy:.3f}")


if __name__ == "__main__":
    main()
