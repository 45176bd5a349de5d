"""Trains a digit classifier with a penalty on the gradient of its loss by the pixels.

The penalty is made of gradients, so training on it takes a second backward pass through the first. It buys
resistance to small, hostile changes of an image, which the script measures with and without it.
"""

import numpy as np

from opreg import core, workspace
from opreg.digits import load_digits

BATCH, HIDDEN, RATE = 64, 64, 0.3


def initial_parameters(rng):
    return {
        "w1": rng.normal(0, 64**-0.5, (HIDDEN, 64)).astype(np.float32),
        "b1": np.zeros(HIDDEN, np.float32),
        "w2": rng.normal(0, HIDDEN**-0.5, (10, HIDDEN)).astype(np.float32),
        "b2": np.zeros(10, np.float32),
    }


def classifier(name):
    """The net, and the blob that holds the gradient of its loss by the pixels."""
    net = core.Net(name)
    scores = net.FC(["data", "w1", "b1"], "fc1").Swish([], "hidden").FC(["w2", "b2"], "scores")
    net.SoftmaxWithLoss([scores, "label"], ["softmax", "loss"])
    return net, net.AddGradientOperators(["loss"])["data"]


def train(parameters, batches, strength):
    """Gradient descent on loss + strength * penalty. Gives that sum for each batch of (images, labels)."""
    net, slope = classifier("train")
    # The loss is a mean, so an image's own gradient is BATCH times its row, and the penalty is their mean square.
    penalty = net.Scale(net.SumElements(net.Sqr(slope)), "penalty", scale=BATCH * strength)
    grads = net.AddGradientOperators([net.Add(["loss", penalty], "objective")])
    for name, value in parameters.items():
        workspace.FeedBlob(name, value)
        net.Sub([name, net.Scale(grads[name], scale=RATE)], name)

    workspace.CreateNet(net, input_blobs=["data", "label"], keep=["objective"])
    history = []
    for images, labels in batches:
        workspace.FeedBlob("data", images)
        workspace.FeedBlob("label", labels)
        workspace.RunNet(net)
        history.append(float(workspace.FetchBlob("objective")))
    return history


def accuracy(images, labels, attack):
    """The accuracy once each pixel has moved by `attack` in the direction that raises the loss."""
    net, slope = classifier("test")
    net.Accuracy(["softmax", "label"], "accuracy")
    workspace.FeedBlob("label", labels)
    workspace.FeedBlob("data", images)
    workspace.RunNetOnce(net)
    workspace.FeedBlob("data", images + attack * np.sign(workspace.FetchBlob(slope)))
    workspace.RunNetOnce(net)
    return float(workspace.FetchBlob("accuracy"))


def main():
    images, labels = load_digits()
    for strength in (0.0, 0.5):
        rng = np.random.default_rng(0)
        held_out, rest = np.split(rng.permutation(len(labels)), [360])
        batches = ((images[rows], labels[rows]) for rows in rng.choice(rest, (3000, BATCH)))
        train(initial_parameters(rng), batches, strength)
        clean, attacked = (accuracy(images[held_out], labels[held_out], attack) for attack in (0.0, 0.1))
        print(f"penalty {strength}: accuracy {clean:.3f}, under attack {attacked:.3f}")


if __name__ == "__main__":
    main()
