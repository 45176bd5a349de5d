"""ONNX's own node tests and light models."""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from opreg import OpregError
from tests.onnx.models import assert_same, onnx
from tests.support import ROOT, needs

from opreg.onnx import backend  # isort: skip

# The operators in the table of docs/onnx.md
_TABLE = (ROOT / "docs" / "onnx.md").read_text().partition("| Group | Operators |")[2].partition("\n\n")[0]
SUPPORTED = {name.strip() for row in _TABLE.splitlines()[2:] for name in row.split("|")[2].split(",")}

ACTIVATIONS = {
    *("Relu", "LeakyRelu", "PRelu", "HardSigmoid", "Clip", "Elu", "Selu", "Celu", "Gelu", "Sigmoid", "Tanh", "Swish"),
    *("Mish", "Softplus", "Softsign", "HardSwish", "ThresholdedRelu", "Shrink", "Softmax", "LogSoftmax", "Hardmax"),
    *("SwiGLU", "GeGLU"),
}
# The limits that docs/onnx.md states. Any other case of these operators must pass.
ANY_TYPE = ("the element type", "only tensors are supported")
LIMITS = {
    "AveragePool": ("dilations",),
    "BatchNormalization": ("training mode",),
    "Dropout": ("training mode",),
    "LRN": ("an even size",),
    "MaxPool": ("dilations", "Indices", "uint8 data"),
    "Mod": ("float16 data", "float32 data", "float64 data"),
    "ScatterElements": ("'reduction' must be",),
    "ScatterND": ("'reduction' must be",),
    "Pow": ("a base of int",),
    "Resize": ("found 'tf_crop_and_resize'", "antialias", "keep_aspect_ratio_policy"),
}
LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
LIGHT_MODELS = (
    *("bvlc_alexnet", "densenet121", "inception_v1", "inception_v2", "resnet50", "shufflenet", "squeezenet"),
    *("vgg19", "zfnet512"),
)


@cache
def node_cases():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    return [case for case in cases if "_expanded" not in case.name and len(case.model.graph.node) == 1]


def cases_of(*op_types):
    return [case for case in node_cases() if case.model.graph.node[0].op_type in op_types]


def arrays(values):
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in values]


def check(case):
    prepared = backend.prepare(case.model)
    for inputs, outputs in case.data_sets:
        expected = arrays(outputs)
        rtol = max(case.rtol, 2**-6) if expected[0].dtype.name == "bfloat16" else case.rtol  # as ONNX's runner does
        if "attention" in case.name and expected[0].dtype.name == "float16":
            rtol = 2**-9  # Two steps: the expected values come from a Softmax that rounds each intermediate.
        assert_same(prepared.run(arrays(inputs)), expected, rtol, case.atol)


def test_every_activation_has_node_tests():
    assert ACTIVATIONS <= SUPPORTED
    assert len(cases_of(*ACTIVATIONS)) >= 93


@pytest.mark.parametrize("op_type", sorted(SUPPORTED))
def test_node_tests(op_type, request):
    if op_type in _TABLE.splitlines()[-1].replace(",", "").split():  # Their parts have node tests of their own.
        request.getfixturevalue("reference_backend")
    allowed = () if op_type in ACTIVATIONS else (*ANY_TYPE, *LIMITS.get(op_type, ()))
    assert cases_of(op_type)
    for case in cases_of(op_type):
        try:
            check(case)
        except (OpregError, AssertionError) as error:
            if not isinstance(error, OpregError) or not any(limit in str(error) for limit in allowed):
                error.add_note(case.name)
                raise


@pytest.mark.parametrize("name", LIGHT_MODELS)
def test_light_model(name):
    """The 1,000 scores are tied, and huge, so a Softmax would magnify a last bit into the whole result."""
    model = onnx.load(LIGHT / f"light_{name}.onnx")
    if (last := model.graph.node[-1]).op_type == "Softmax":
        model.graph.output[0].CopyFrom(onnx.helper.make_empty_tensor_value_info(last.input[0]))
        del model.graph.node[-1]
    size = 3 * 224 * 224
    image = (np.arange(size).reshape(1, 3, 224, 224) / size).astype(np.float32)  # what ONNX's runner feeds
    session = needs("onnxruntime").InferenceSession(model.SerializeToString())
    expected = session.run(None, {session.get_inputs()[0].name: image})
    assert_same(backend.prepare(model).run([image]), expected, rtol=1e-3, atol=1e-7)
