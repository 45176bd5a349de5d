"""One operator's output and gradients, from opreg and from torch in float64."""

import numpy as np
from numpy.testing import assert_allclose

from opreg import core, workspace
from opreg.base import dtypes
from tests.support import needs

torch = needs("torch")
functional = torch.nn.functional

# Of a result's largest magnitude. 16-bit results are rounded once, so they are within half a step of their own size.
_TOLERANCE = {"float64": 1e-13, "float32": 3e-6, "float16": 3e-6, "bfloat16": 3e-6}
_HALF_STEP = {"float16": 2.0**-11, "bfloat16": 2.0**-8}


def normal(rng, shape, dtype="float32"):
    return rng.standard_normal(shape).astype(dtypes.numpy_dtype(dtype))


def ordered(array, order):
    """From NCHW."""
    return np.moveaxis(array, 1, -1) if order == "NHWC" and array.ndim > 1 else array


def padded(x, pads, value=0.0):
    """`pads` are in Caffe2's order."""
    rank = len(pads) // 2
    return functional.pad(x, [pads[axis + side] for axis in reversed(range(rank)) for side in (0, rank)], value=value)


def assert_close(found, expected, dtype):
    assert found.dtype.name == dtype
    tolerance = _TOLERANCE[dtype] * max(np.abs(expected).max(initial=0), 1)
    assert_allclose(found.astype("d"), expected, _HALF_STEP.get(dtype, 0), tolerance, strict=True)


def compare(op_type, inputs, reference, rng, *, order="NCHW", outputs=("Y",), constants=(), twice=False, **args):
    """`inputs` are arrays by name, in NCHW order, as `reference` takes them. `twice` adds second derivatives."""
    dtype = inputs["X"].dtype.name
    names = [name for name in inputs if name not in constants]
    tensors = {name: torch.tensor(value.astype("d"), requires_grad=name in names) for name, value in inputs.items()}
    y = reference(*tensors.values())
    seeds = {"dY": normal(rng, y.shape, dtype)} | {
        f"dd{name}": normal(rng, inputs[name].shape, dtype) for name in names
    }
    tensors |= {name: torch.tensor(value.astype("d"), requires_grad=True) for name, value in seeds.items()}
    for name, value in (inputs | seeds).items():
        workspace.FeedBlob(name, ordered(value, order))

    net = core.Net("compared")
    getattr(net, op_type)(list(inputs), list(outputs), order=order, **args)
    first = net.AddGradientOperators({"Y": "dY"})
    theirs = torch.autograd.grad(y, [tensors[name] for name in names], tensors["dY"], create_graph=twice)
    expected = [("Y", y, dtype), *((first[n], grad, inputs[n].dtype.name) for n, grad in zip(names, theirs))]
    if twice:
        second, names = net.AddGradientOperators({first[name]: f"dd{name}" for name in names}), [*names, "dY"]
        total = sum((grad * tensors[f"dd{name}"]).sum() for name, grad in zip(names, theirs))
        for name, grad in zip(names, torch.autograd.grad(total, [tensors[n] for n in names], allow_unused=True)):
            if grad is not None and grad.any():
                expected.append((second[name], grad, dtype))
    workspace.RunNetOnce(net)
    for blob, value, blob_type in expected:
        assert_close(workspace.FetchBlob(blob), ordered(value.detach().numpy(), order), blob_type)
