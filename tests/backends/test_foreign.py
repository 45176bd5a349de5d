"""The lowering to other systems' primitives, on each of them, against mpmath."""

from functools import cache

import mpmath
import numpy as np
import pytest

from opreg.backends.foreign import LAX, ONNX, SOURCES, lower, python_function, python_source
from opreg.formula.nodes import const, node, select, var, walk
from tests.support import needs

X = var("X")
TARGETS = ("onnx", "lax", *SOURCES)
FUNCTIONS = {
    **{name: getattr(mpmath, name) for name in ("exp", "expm1", "log", "log1p", "tanh", "erf", "atan", "sin", "cos")},
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "sech2": lambda x: mpmath.sech(x) ** 2,
    "ndtr": mpmath.ncdf,
    "round": mpmath.nint,
}


def in_onnxruntime(roots, x):
    from tests.onnx import models

    names, nodes, weights = {X: "X"}, [], {}
    roots = lower(roots, ONNX, x.dtype.name)
    for number, found in enumerate(walk(roots)):
        name = names.setdefault(found, f"v{number}")
        if found.op == "const":
            weights[name] = x.dtype.type(found.value)
        elif found.args:
            nodes.append(models.node(ONNX.names[found.op], ",".join(names[arg] for arg in found.args), name))
    model = models.model_of(nodes, {"X": x}, [names[root] for root in roots], weights=weights)
    return models.in_onnxruntime(model, {"X": x})


def run(target, roots, x):
    if target == "onnx":
        return in_onnxruntime(roots, x)
    library = needs({"lax": "jax"}.get(target, target))
    function = python_function(roots, SOURCES.get(target, LAX), x.dtype.name, [X])
    if target == "torch":
        return [y.numpy() for y in function(library.from_numpy(x))]
    if target == "numpy":
        with np.errstate(all="ignore"):
            return function(x)
    with library.enable_x64(x.dtype == np.float64):
        return [np.asarray(y) for y in library.jit(function)(x)]


@cache
def recorded(dtype):
    sizes = [*np.geomspace(1e-30, 1, 16), *np.linspace(0.3, 13, 40), 0.4142, 2.5, 30, 80, 300, 700, 1e4]
    sizes += [np.pi / 2 * n for n in (1, 2, 3, 6, 7, 1001)]
    x = np.array([*sizes, *(-size for size in sizes)], dtype)
    with mpmath.workdps(60):
        exact = {name: [function(mpmath.mpf(value)) for value in x.tolist()] for name, function in FUNCTIONS.items()}
    return x, {name: np.array([np.nan if mpmath.im(y) else float(y) for y in ys]) for name, ys in exact.items()}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("target", TARGETS)
def test_functions_keep_their_relative_precision(target, dtype):
    (x, exact), info = recorded(dtype), np.finfo(dtype)
    for (name, expected), found in zip(exact.items(), run(target, [node(name, X) for name in exact], x)):
        assert found.dtype == dtype
        through_erfc = name == "ndtr" and target in ("torch", "jax")
        allowed = (8 + through_erfc * x * x) * info.eps * np.abs(expected) + 4 * info.tiny
        with np.errstate(all="ignore"):
            same = (found == expected.astype(dtype)) | (np.isnan(found) & np.isnan(expected))
            assert not x[~(same | (np.abs(found - expected) <= allowed))].size, name


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("target", TARGETS)
def test_limits_and_nan(target, dtype):
    limits = {"expm1": (-1, np.inf), "sigmoid": (0, 1), "sech2": (0, 0), "ndtr": (0, 1), "erf": (-1, 1)}
    limits |= {"atan": (-np.pi / 2, np.pi / 2), "log1p": (np.nan, np.inf), "sin": (np.nan, np.nan)}
    found = run(target, [node(name, X) for name in limits], np.array([-np.inf, np.inf, np.nan], dtype))
    np.testing.assert_allclose(found, [(*each, np.nan) for each in limits.values()], np.finfo(dtype).eps)


@pytest.mark.parametrize("target", TARGETS)
def test_no_target_rearranges_the_arithmetic(target):
    x = np.array([1e-10, 3, 60, 100, 1e20, 1e30], np.float32)
    exp = node("exp", X)
    roots = [(X + 1) - 1, X / (X + 1) / (X + 2) / 1e-3, X / (X / (X + 1)), X * 1e-30 * 1e-20, node("log", exp)]
    with np.errstate(all="ignore"):
        expected = [(x + 1) - 1, x / (x + 1) / (x + 2) / 1e-3, x / (x / (x + 1)), x * 1e-30 * 1e-20, np.log(np.exp(x))]
    np.testing.assert_allclose(run(target, roots, x), expected, 1e-6, 1e-37)


@pytest.mark.parametrize("target", TARGETS[1:])
def test_numbers_and_rows_keep_the_type(target):
    x = np.array([[-0.0, -2, 5], [1, 2, 3]], np.float32)
    roots = [
        const(2),
        select(X < 0, -1, 1e300),
        node("rarely", X < 0, node("pow", 2, -X), node("min", 3, node("max", X, -3.4028235e38))),
        1 / (X + 0),
    ]
    roots += [X - node("row_max", X) + node("column") * node("row_sum", X) * 3 / node("row_sum", 1)]
    found = run(target, roots, x)
    expected = [[[2] * 3] * 2, [[np.inf, -1, np.inf], [np.inf] * 3], [[0, 4, 3], [1, 2, 3]]]
    expected += [[[np.inf, -0.5, 0.2], [1, 0.5, 1 / 3]], [[-5, -4, 6], [-2, 5, 12]]]
    np.testing.assert_allclose(found, expected, 1e-6)
    assert {y.dtype for y in found} == {x.dtype}


def test_source_names_shared_parts_and_keeps_lines_short():
    gate = node("sigmoid", X)
    lines, results = python_source([X * gate, gate - (1 - X)], SOURCES["torch"], "float32", [X])
    assert (lines, results) == (["t1 = torch.sigmoid(X)"], ["X * t1", "t1 - (1.0 - X)"])
    lines, results = python_source([node("ndtr", X)], SOURCES["numpy"], "float64", [X])
    assert max(map(len, lines + results)) <= 110
