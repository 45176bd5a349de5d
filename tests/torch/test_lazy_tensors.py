"""Tensors whose memory does not hold their values, by every way in."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from opreg import OpregError, functional, workspace
from tests.custom.test_decorators import register_running_sum
from tests.support import needs

torch = needs("torch")

from torch._subclasses.fake_tensor import FakeTensorMode  # noqa: E402

from opreg.torch import function  # noqa: E402

VALUES = np.array([1.5, -2, 0.25, 4])
# Each has a plain twin of the same layout, which goes first so that the kernel is ready.
LAZY = {
    "conjugate": lambda x: (torch.complex(x, x).imag, torch.complex(x, -x).conj().imag, VALUES),
    "negated": lambda x: (x, (-x)._neg_view(), VALUES),
    "zeros": lambda x: (x, torch._efficientzerotensor(4, dtype=x.dtype), np.zeros(4)),
    "part of zeros": lambda x: (x, torch._efficientzerotensor(9, dtype=x.dtype)[5:], np.zeros(4)),
}


@pytest.fixture(params=LAZY)
def tensors(request):
    return LAZY[request.param](torch.tensor(VALUES))


def fed(x, **options):
    workspace.FeedBlob("x", x, **options)
    return workspace.FetchBlob("x")


def test_feeds_and_functional_read_the_values(tensors):
    _, x, values = tensors
    assert fed(x).tolist() == fed(x, copy=False).tolist() == values.tolist()
    assert_allclose(functional.sigmoid(x), expit(values))
    assert_allclose(functional.leaky_relu(-np.ones(4), alpha=x), -values)


def test_a_negated_bfloat16_tensor_is_fed():
    assert fed(torch.tensor(VALUES).bfloat16()._neg_view()).tolist() == (-VALUES).tolist()


def test_kernels_read_the_values_of_inputs_gradients_and_tangents(tensors):
    (plain, lazy, values), f, point = tensors, function("Sigmoid"), torch.tensor(VALUES, requires_grad=True)
    slope = expit(VALUES) * expit(-VALUES)
    for x, expected in (plain, VALUES), (lazy, values):
        assert_allclose(f(x), expit(expected))
        assert_allclose(torch.autograd.grad(f(point), point, x)[0], expected * slope)
        assert_allclose(torch.func.jvp(f, (point.detach(),), (x,))[1], expected * slope)
        assert_allclose(torch.vmap(f)(x), expit(expected))


def test_an_input_that_was_saved_for_the_gradient_keeps_its_sign():
    z = torch.tensor(-1j * VALUES, requires_grad=True)
    function("Softplus")(z.conj().imag).sum().backward()
    assert_allclose(z.grad, -1j * expit(VALUES))


def test_python_operators_read_the_values(tensors):
    register_running_sum()
    assert_allclose(function("RunningSum")(tensors[1]), tensors[2].cumsum())


@pytest.mark.parametrize("start", [0, 2])
@pytest.mark.parametrize("read", [fed, functional.relu, lambda x: function("Relu")(x)])
def test_freed_memory_is_refused(read, start):
    read(x := torch.ones(6)[start:])
    x.untyped_storage().resize_(0)
    with pytest.raises(OpregError, match="freed"):
        read(x)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("read", [fed, functional.relu])
def test_stand_ins_are_refused(read):
    x = torch.ones(4)
    for each in FakeTensorMode().from_tensor(x), torch.masked.masked_tensor(x, x > 0), x.to("meta"), x.to_sparse():
        with pytest.raises(OpregError):
            read(each)
    for transform in torch.func.functionalize, torch.vmap:
        with pytest.raises(OpregError):
            transform(read)(x)
