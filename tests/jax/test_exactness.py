"""Formulas as papers print them stay exact outside opreg's kernels: in lax, and in exported ONNX models."""

import numpy as np
import pytest

import opreg
from opreg import core
from opreg.checks.sweep import Subject, sweep
from opreg.checks.truth import quantities
from opreg.formula.nodes import var
from tests.onnx.models import in_onnxruntime
from tests.support import needs

jax, function, to_onnx = needs("jax"), needs("opreg.jax").function, needs("opreg.onnx").to_onnx

ORDERS = quantities(1, [0])


def in_lax(name):
    f = function(name, engine="lax")
    return jax.jit(jax.vmap(lambda x: (f(x), jax.grad(f)(x), jax.grad(jax.grad(f))(x))))


def in_onnx(name):
    net = core.Net("orders")
    blobs = [getattr(net, name)("x", "y")]
    for _ in range(2):
        blobs.append(net.AddGradientOperators([blobs[-1]])["x"])
    return lambda x: in_onnxruntime(to_onnx(net, inputs={"x": x}, outputs=list(map(str, blobs))), {"x": x})


@pytest.mark.parametrize("target", [in_lax, in_onnx])
@pytest.mark.parametrize("formula", ["X * tanh(exp(X))", "0.5 * X * (1 + erf(X / sqrt(2)))", "sin(X) / X"])
def test_values_and_two_derivatives_hold_over_all_of_float32(formula, target):
    values, run = opreg.define("Paper", formula).formula.values, target("Paper")
    subject = Subject(
        values, [var("X")], ["Y"], ORDERS, ["float32"], lambda x: dict(zip(ORDERS, map(np.array, run(*x))))
    )
    found = sweep(subject)
    assert len(found) == 3 and [str(each) for each in found if not each.holds] == []
