import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opreg import OpregError, core
from opreg.proto import caffe2_pb2
from tests.support import needs, run_op

RANDOM_FILLS = ["XavierFill", "MSRAFill", "GaussianFill", "UniformFill", "UniformIntFill"]


def seeded(seed):
    return core.DeviceOption(caffe2_pb2.CPU, random_seed=seed)


@pytest.mark.parametrize(
    ("op_type", "args", "distribution", "parameters"),
    [
        ("XavierFill", {}, "uniform", (-math.sqrt(3 / 500), 2 * math.sqrt(3 / 500))),
        ("MSRAFill", {}, "norm", (0, math.sqrt(2 / 1000))),
        ("GaussianFill", {"mean": 3.0, "std": 0.5}, "norm", (3, 0.5)),
        ("UniformFill", {"min": -2.0, "max": 5.0}, "uniform", (-2, 7)),
        ("UniformFill", {"min": -3e38, "max": 3e38}, "uniform", (-3e38, 6e38)),
    ],
)
def test_draws_follow_their_distribution(op_type, args, distribution, parameters):
    stats = needs("scipy.stats")
    values = run_op(op_type, shape=[40, 20, 5, 5], device_option=seeded(1), **args)
    assert (values.shape, values.dtype) == ((40, 20, 5, 5), np.float32)
    assert stats.kstest(values.ravel().astype("d"), getattr(stats, distribution)(*parameters).cdf).pvalue > 1e-3


@pytest.mark.parametrize("low", [-2, -(2**31), 2**31 - 4])
def test_whole_draws_are_even_and_include_both_ends(low):
    values = run_op("UniformIntFill", shape=[8000], min=low, max=low + 3, device_option=seeded(1))
    found, counts = np.unique(values, return_counts=True)
    assert_array_equal(found, np.int32([low + step for step in range(4)]), strict=True)
    assert abs(counts - 2000).max() < 160


def test_shape_and_bounds_may_be_inputs():
    values = run_op("UniformFill", np.array([50, 2]), np.float32([4]), np.float32([5]), input_as_shape=1)
    assert values.shape == (50, 2)
    assert 4 <= values.min() < values.max() <= 5
    with pytest.raises(OpregError, match="min must not exceed max"):
        run_op("UniformIntFill", np.array([2]), np.int32([4]), np.int32([3]), input_as_shape=1)


@pytest.mark.parametrize("op_type", RANDOM_FILLS)
def test_the_seed_decides_the_draw(op_type):
    first, again, other = (run_op(op_type, shape=[8, 8], device_option=seeded(seed)) for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).any()
    assert (run_op(op_type, shape=[8, 8]) != run_op(op_type, shape=[8, 8])).any()
    assert run_op(op_type, shape=[0, 3]).shape == (0, 3)


@pytest.mark.parametrize(
    ("op_type", "args", "expected"),
    [
        ("GivenTensorFill", {"values": [1, 2]}, np.float32([1, 2])),
        ("GivenTensorFill", {"values": [math.nan, -math.inf]}, np.float32([math.nan, -math.inf])),
        ("GivenTensorFill", {"values": [0.5]}, np.array(0.5, "f")),
        ("GivenTensorFill", {"values": []}, np.float32([])),
        ("GivenTensorFill", {"values": [1, -128], "dtype": core.DataType.INT8}, np.int8([1, -128])),
        ("GivenTensorFill", {"values": [0.5], "dtype": core.DataType.FLOAT16}, np.float16([0.5])),
        ("GivenTensorDoubleFill", {"values": [0.5, 3.0]}, np.float64([[0.5], [3]])),
        ("GivenTensorIntFill", {"values": []}, np.int32([])),
        ("GivenTensorInt64Fill", {"values": [2**63 - 1, -(2**63)]}, np.int64([2**63 - 1, -(2**63)])),
        ("GivenTensorBoolFill", {"values": [True, False]}, np.array([True, False])),
        ("GivenTensorByteStringToUInt8Fill", {"values": [bytes(range(256))]}, np.arange(256).astype(np.uint8)),
    ],
)
def test_given_values_arrive_exactly(op_type, args, expected):
    assert_array_equal(run_op(op_type, shape=expected.shape, **args), expected, strict=True)


@pytest.mark.parametrize(
    ("op_type", "args", "message"),
    [
        ("GivenTensorFill", {"shape": [3], "values": [1.0]}, "has 3 elements, but argument 'values' has 1"),
        ("GivenTensorFill", {"values": [0.5], "dtype": core.DataType.INT32}, "whole numbers"),
        ("GivenTensorFill", {"values": [2**60 + 1], "dtype": core.DataType.INT64}, "whole numbers"),
        ("GivenTensorIntFill", {"values": [2**31]}, "whole numbers"),
        ("GivenTensorBoolFill", {"values": [2]}, "from 0 to 1"),
        ("UniformFill", {"min": 2.0, "max": 1.0}, "min must not exceed max"),
        ("UniformFill", {"max": math.inf}, "must fit"),
        ("UniformIntFill", {"max": 2**31}, "must fit"),
        ("GaussianFill", {"std": -1.0}, "std >= 0"),
        ("GaussianFill", {"mean": math.inf}, "finite"),
        ("MSRAFill", {"shape": [3]}, "at least two axes"),
    ],
)
def test_bad_fills_are_refused(op_type, args, message):
    with pytest.raises(OpregError, match=message):
        run_op(op_type, **args)
