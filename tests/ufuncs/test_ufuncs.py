"""opreg.ufunc against the same formulas in NumPy."""

import itertools
import pickle

import numpy as np
import pytest

import opreg
from opreg import OpregError
from opreg.base import dtypes
from tests.support import needs

pytestmark = pytest.mark.filterwarnings("error")
equal, close = np.testing.assert_array_equal, np.testing.assert_allclose


def leaky(x, alpha):
    return np.where(x < 0, alpha * x, x)


@pytest.fixture
def f():
    return opreg.ufunc("LeakyRelu")


@pytest.mark.parametrize("dtype", dtypes.FLOATS)
def test_each_type_has_a_loop_of_its_own(f, dtype, rng):
    for size in 0, 1, 15, 17, 1027, 600_001:
        x = rng.standard_normal(size).astype(dtypes.numpy_dtype(dtype))
        equal(f(x, x.dtype.type(0.25)), leaky(x, x.dtype.type(0.25)), strict=True)


def test_it_is_a_ufunc_with_numpys_rules(f):
    assert isinstance(f, np.ufunc) and (f.__name__, f.nin, f.nout) == ("LeakyRelu", 2, 1)
    assert f(-2, 0.5) == -1 and f(np.arange(3), 1).dtype == np.float64
    assert (f(np.ones(2, "e"), 0.1).dtype, f(np.ones(2, "f"), np.ones(2)).dtype) == (np.float16, np.float64)
    assert pickle.loads(pickle.dumps(f)) is f is opreg.ufunc("LeakyRelu")
    with pytest.raises(TypeError):
        f(1j, 1)


def test_any_layout_broadcasts(f, rng):
    x, alpha = rng.standard_normal((40, 50)), rng.uniform(size=(40, 50))
    slopes = [alpha, alpha[0], alpha[:, :1], alpha[::-1, ::-1], 0.1]
    for data, slope in itertools.product([x, np.asfortranarray(x), x[::-1, ::-1], x[0], x.astype(">d"), -3.0], slopes):
        equal(f(data, slope), leaky(data, slope))
    long = rng.standard_normal(200_000)
    equal(f(long[::-3], 0.1), leaky(long[::-3], 0.1))


def test_out_and_where(f, rng):
    x = rng.standard_normal(300)
    expected, mask, out = leaky(x, 0.5), x > -1, np.full(600, 7.0)
    assert f(x, 0.5, out=out[::2], where=mask).base is out
    equal(out.reshape(-1, 2).T, [np.where(mask, expected, 7), np.full(300, 7)])
    equal(f(x, 0.5, out=x), expected)


def test_overlapping_operands_are_read_before_they_are_written(f, rng):
    x = -rng.uniform(0.9, 1.1, 600_000)
    for source, target in itertools.permutations([slice(1, None), slice(-1)]):
        y = x.copy()
        equal(f(y[source], 0.5, out=y[target]), leaky(x[source], 0.5))
    row = np.concatenate([[-1], -x[:99]])
    equal(f.accumulate(row), np.multiply.accumulate(row))
    assert f.reduce(row) == np.multiply.accumulate(row)[-1]


def test_fixed_arguments_and_several_outputs(load):
    load("""
        Both:
          doc: Two results.
          inputs: {A: One., B: Another.}
          outputs: {S: Sum., D: Difference.}
          args: {p: {type: float, default: 1.0}, q: {type: float, default: 1.0}}
          formula: |
            S = A + p * B
            D = A - q * B
    """)
    equal(opreg.ufunc("Both", p=2)([1.0, 2.0], 10, 3), [[21, 22], [-29, -28]])
    close(opreg.ufunc("Gelu", fast_gelu=True)(1.0), 0.5 + 0.5 * np.tanh(np.sqrt(2 / np.pi) * 1.044715), 1e-14)


def test_tails_warn_of_nothing_and_a_bad_argument_gives_nan():
    close(opreg.ufunc("Softplus")([-np.inf, -700, 1e308, np.nan]), [0, np.exp(-700), 1e308, np.nan], 1e-14)
    equal(opreg.ufunc("Swish")([-np.inf, np.inf], [[1], [-1]]), [[0, np.inf], [-np.inf, 0]])
    equal(opreg.ufunc("ClippedRelu")(3.0, [2, -1]), [2, np.nan])


def test_pandas_and_xarray_keep_their_labels(f):
    pandas, xarray = needs("pandas"), needs("xarray")
    series = pandas.Series([-2.0, 1.0], ["a", "b"])
    assert f(series, pandas.Series([9, 0.5], ["b", "a"])).to_dict() == {"a": -1, "b": 1}
    assert f(series.to_frame("c"), 0.25).to_dict() == {"c": {"a": -0.5, "b": 1}}
    grid = f(xarray.DataArray([-2.0, 1.0], dims="x"), xarray.DataArray([0.5, 2], dims="alpha"))
    assert (grid.dims, grid.values.tolist()) == (("x", "alpha"), [[-1, -4], [1, 1]])


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("Softmax", {}, "Softmax: only a pointwise formula"),
        ("Sum", {}, "fixed number"),
        ("Mush", {}, "Did you mean 'Mish'"),
        ("Elu", {"alpah": 1}, "unknown argument 'alpah'"),
        ("ClippedRelu", {"z": -1}, "must satisfy"),
        (np.exp, {}, "named by a string"),
    ],
)
def test_bad_requests(name, args, message):
    with pytest.raises(OpregError, match=message):
        opreg.ufunc(name, **args)
