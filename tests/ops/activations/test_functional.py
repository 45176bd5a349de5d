"""Each activation under its snake-case name."""

import numpy as np
import pytest

from opreg import OpregError, functional
from opreg.registry import registry
from tests.ops.activations.definitions import CASES
from tests.ops.activations.measure import inputs_of
from tests.support import run_op

NAMES = {
    "Relu": "relu",
    "LeakyRelu": "leaky_relu",
    "PRelu": "prelu",
    "HardSigmoid": "hard_sigmoid",
    "ClippedRelu": "clipped_relu",
    "ReluN": "relu_n",
    "ThresholdedRelu": "thresholded_relu",
    "HardSwish": "hard_swish",
    "LogSigmoid": "log_sigmoid",
    "LogSoftmax": "log_softmax",
}
ALONG_AN_AXIS = ["Softmax", "LogSoftmax", "Hardmax", "Glu", "CRelu", "Maxout"]


def function_of(op):
    return getattr(functional, NAMES.get(op, op.lower()))


def test_every_built_in_activation_is_covered_here():
    schemas = [each for each in registry.schemas() if not registry.is_users(each.name) and not each.gradient_of]
    activations = {each.name for each in schemas if each.family == "activation"}
    assert activations == {case.op for case in CASES} | set(ALONG_AN_AXIS)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_pointwise_functions(case, rng):
    x = 3 * rng.standard_normal((4, 9))[::2].T
    args = {"slope": case.args.get("alpha", 0.01)} if case.op == "LeakyRelu" else case.args
    got = function_of(case.op)(*inputs_of(case, x), **args)
    np.testing.assert_allclose(got, case.wide(x), rtol=1e-10, strict=True)


@pytest.mark.parametrize("op", ALONG_AN_AXIS)
def test_functions_along_an_axis(op, rng):
    x = rng.standard_normal((2, 4, 6))
    np.testing.assert_array_equal(function_of(op)(x), run_op(op, x), strict=True)


@pytest.mark.parametrize("op", sorted({case.op for case in CASES} - {"Clip"}) + ALONG_AN_AXIS)
def test_integers_are_refused(op):
    with pytest.raises(OpregError, match="int32"):
        function_of(op)(*[np.ones((2, 2), np.int32)] * registry.schema(op).min_input)


def test_arguments_may_be_positional_and_keep_double_precision():
    assert functional.elu(np.array([-np.inf]), 0.1234567890123).tolist() == [-0.1234567890123]
    assert functional.maxout(np.array([[1.0], [5.0], [2.0]]), 3, 0).tolist() == [[5]]
    assert functional.leaky_relu(np.array([-1.0])).tolist() == [-0.2]
