"""A net for every registered operator and type, with its gradient. Registering an operator enrols it."""

from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from opreg import core, workspace
from opreg.backends import backend_for
from opreg.backends.cuda import CudaBackend
from opreg.base import dtypes
from opreg.errors import GradientError
from opreg.ir.kernel import Access, dense_strides
from opreg.proto import caffe2_pb2
from opreg.registry import Direct, registry
from opreg.schema.model import in_order, ports_for
from tests.cuda import fake_cupy
from tests.cuda.cases import on_device
from tests.cuda.host_runner import FUNCTION_NAME

CPU, CUDA = (core.DeviceOption(kind, random_seed=5) for kind in (caffe2_pb2.CPU, caffe2_pb2.CUDA))
_SHAPE = (3, 5, 37)  # Rows of an odd length end in a tail, and most start off the 16-byte grid.
_SPECIAL = [0.0, -0.0, 1, -1, 6, 3, -3, 1e-40, -1e-7, 80, -80, 6e4, -6e4, np.inf, -np.inf, np.nan]


class Job(NamedTuple):
    type: str
    dtype: str
    inputs: list
    args: dict
    output_count: int
    expected: list
    exact: bool = False

    def __str__(self):
        return f"{self.type} on {self.dtype}"


def _type_of(port, dtype):
    return dtype if port.dtypes is None or dtype in port.dtypes else port.dtypes[0]


def _example(schema, dtype):
    given, arrays = in_order(schema.inputs, schema.example.inputs), []
    for port, values in zip(ports_for(schema.inputs, len(given)), map(np.array, given)):
        is_index = values.dtype.kind == "i" and "int32" in (port.dtypes or ())
        is_shape = port.decides_shape and schema.example.args.get("input_as_shape")
        arrays.append(values.astype(dtypes.numpy_dtype("int32" if is_index or is_shape else _type_of(port, dtype))))
    expected = in_order(schema.outputs, schema.example.outputs)
    return Job(schema.name, dtype, arrays, dict(schema.example.args), max(schema.min_output, len(expected)), expected)


def _generated(schema, dtype):
    rng, arrays = np.random.default_rng(0), []
    for port in schema.inputs:
        shape = _SHAPE[1:2] if port.per_channel else (1,) if port.scalar else _SHAPE
        values = rng.normal(0, 3, shape)
        if shape == _SHAPE and not arrays and schema in registry.pointwise():
            values[0, 0, : len(_SPECIAL)] = _SPECIAL
            values[0, 0, len(_SPECIAL)] = np.int64(2**63 - 1).view("d")  # the NaN that a GPU's arithmetic gives
        if not port.optional:
            arrays.append(values.astype(dtypes.numpy_dtype(_type_of(port, dtype))))
    return Job(schema.name, dtype, arrays, dict(schema.example.args if schema.example else {}), schema.min_output, [])


def has_kernels(schema):
    return not isinstance(registry.entry(schema.name).implementation(0), Direct)


@cache
def jobs():
    # Cast's example gives integers, which have no gradient, and Dropout's drops nothing.
    found = [_generated(registry.schema("Cast"), dtype)._replace(args={}) for dtype in dtypes.FLOATS]
    found += [job._replace(type="Dropout", output_count=2) for job in found]
    found += [_generated(registry.schema(name), "float32")._replace(exact=True) for name in ("Sigmoid", "Tanh", "Elu")]
    for schema in filter(has_kernels, registry.schemas()):
        floats = [dtype for dtype in dtypes.FLOATS if dtype in schema.dtypes]
        integers = [dtype for dtype in ("int32", "int64", "bool") if dtype in schema.dtypes]
        if schema.gradient_of or "cuda" not in registry.entry(schema.name).devices:
            continue
        if schema.example:
            found += [_example(schema, dtype) for dtype in floats or integers[:1]]
        if schema.shape in ("same", "rows") or (schema.formula and not schema.example):
            found += [_generated(schema, dtype) for dtype in floats]
    soft = [np.float32([[1, -2, 0], [3, 3, 4]]), np.float32([[0.5, 0.5, 0], [0.25, 0, 0.75]]), np.float32([1, 3])]
    found.append(Job("SoftmaxWithLoss", "float32", soft, {"label_prob": 1}, 2, [])._replace(exact=True))
    return found


def _feed(name, values, shift):
    if not shift:
        return workspace.FeedBlob(name, values)
    padded = on_device(backend_for(0), np.concatenate([np.zeros(shift, values.dtype), values.ravel()]))
    view = backend_for(0).view(padded, values.dtype.name, values.shape, Access(shift, dense_strides(values.shape)))
    return workspace.FeedBlob(name, view, copy=False)


def _differentiate(net, outputs, inputs, exact=False):
    """Gives the inputs' gradients, from all the outputs or, if that is refused, from the first."""
    (shapes, types), seeds = workspace.InferShapesAndTypes([net]), {}
    for name in outputs:
        if (dtype := dtypes.from_data_type(types[name])) in dtypes.FLOATS:
            seeds[name] = f"{name}_seed"
            values = np.random.default_rng(1).uniform(0.5, 2, shapes[name])
            workspace.FeedBlob(seeds[name], values.astype(dtypes.numpy_dtype(dtype)))
    try:
        found = net.AddGradientOperators(seeds, exact=exact) if seeds else {}
    except GradientError:
        found = net.AddGradientOperators(dict(list(seeds.items())[:1]))
    return [str(found[name]) for name in inputs if name in found]


def build(job, device, shift=0):
    """Feeds a fresh workspace, and gives the net and the blobs that hold its outputs and gradients.

    With a `shift`, the inputs are views that start so many elements past an aligned address.
    """
    workspace.ResetWorkspace()
    inputs, outputs = [f"x{n}" for n in range(len(job.inputs))], [f"y{n}" for n in range(job.output_count)]
    net, gradients = core.Net("job"), []
    with core.DeviceScope(device):
        for name, values in zip(inputs, job.inputs):
            _feed(name, values, shift)
        getattr(net, job.type)(inputs, outputs, **job.args)
        if job.dtype in dtypes.FLOATS and inputs and registry.entry(job.type).has_gradient:
            gradients = _differentiate(net, outputs, inputs, job.exact)
            if f"{job.type}GradientGradient" in registry.names():  # written by hand
                gradients += _differentiate(net, gradients, [*inputs, "y0_seed"])
    return net, outputs + gradients


def results(job, device, shift=0):
    net, names = build(job, device, shift)
    workspace.RunNetOnce(net)
    return workspace.FetchBlobs(names)


@contextmanager
def only_recording():
    """Gives the list of launches that CUDA is asked for. None runs, so results are meaningless."""
    launches = []

    def record(backend, placed, beside_blas=False):
        launches.extend(launch for launch, _ in placed)
        return lambda *_: lambda: None

    def write_word(arrays, words):
        """Fed numbers must arrive, for some decide a shape."""
        return lambda: fake_cupy.memory_at(arrays[0].data.ptr, "int64", (), ()).fill(*words)

    idle = SimpleNamespace(add=lambda source: FUNCTION_NAME.findall(source)[-1], launch=lambda *_: None)
    with fake_cupy.installed(idle), pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
        patch.setattr(CudaBackend, "prepare", record)
        patch.setattr(CudaBackend, "_word_writer", staticmethod(write_word))
        yield launches


def launches_of(chosen):
    """Each launch of each job, with its job."""
    found = []
    with only_recording() as launches:
        for job in chosen:
            results(job, CUDA)
            found += [(launch, job) for launch in launches]
            launches.clear()
    return found


@cache
def registered_launches():
    return launches_of(jobs())
