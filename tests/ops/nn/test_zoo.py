"""Published nets, with stand-in weights, against what Caffe2 gave. Their files lie beside the checkout."""

import json
import runpy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from opreg import workspace
from opreg.proto import read_net
from tests.support import ROOT

ZOO = ROOT.parent / "shared" / "golden" / "zoo"
pytestmark = [
    pytest.mark.skipif(not ZOO.is_dir(), reason=f"needs the zoo at {ZOO}"),
    pytest.mark.parametrize("name", ["bvlc_alexnet", "inception_v1", "resnet50", "densenet121"]),
]


def load(name):
    records = (json.loads((ZOO / name / f"{file}.json").read_text()) for file in ("index", "weights", "blobs"))
    return read_net(ZOO / name / "predict_net.pbtxt"), *records


def test_every_blob_has_its_recorded_shape_without_a_run(name):
    net, index, weights, blobs = load(name)
    shapes, types = workspace.InferShapesAndTypes([net], weights | {index["input"]: index["input_shape"]})
    assert {blob for op in net.op for blob in (*op.input, *op.output)} <= shapes.keys() == types.keys()
    assert {blob: list(shapes[blob]) for blob in blobs} == {blob: each["shape"] for blob, each in blobs.items()}


def test_logits_match_caffe2s(name):
    net, index, weights, _ = load(name)
    make = runpy.run_path(str(ZOO.parent / "zoo_weights.py"))
    for blob, value in make["make_weights"](weights, index["seed"]).items():
        workspace.FeedBlob(blob, value, copy=False)
    workspace.FeedBlob(index["input"], make["make_input"](index["input_shape"], index["seed"]))
    workspace.CreateNet(net, input_blobs=index["unused_external_inputs"], keep=[index["logits"]])
    workspace.RunNet(net.name)
    assert_allclose(workspace.FetchBlob(index["logits"]), np.load(ZOO / name / "outputs.npz")["logits"], 1e-4, 1e-4)
