"""Formulas for the targets that have no host to call, with their values in mpmath and as their text is computed."""

import ast
import math
from functools import cache

import mpmath
import numpy as np

import opreg
from opreg import core

_DIGITS, _STEP = 250, "1e-60"
_COMMON = ["exp", "log", "sqrt", "tanh", "sin", "atan", "asinh", "asin", "acos", "acosh"]
_EXACT = {name: getattr(mpmath, name) for name in _COMMON} | {"max": max, "min": min, "number": mpmath.mpf}
_EXACT |= {"where": lambda test, a, b: a if test else b, "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x))}
_EXACT |= {"ndtr": mpmath.ncdf, "pi": mpmath.pi}
_STEPWISE = {name: getattr(np, name if name[0] != "a" else f"arc{name[1:]}") for name in _COMMON}
_STEPWISE |= {"max": np.maximum, "min": np.minimum, "where": np.where, "cbrt": np.cbrt, "number": np.float32}

# The text loses half of float32's digits, or overflows, at most of these points. Each has one number for each input.
HARD = {
    "X / (1 - exp(-X))": [-200, -30, -1e-3, 1e-30, 1e-7, 2, 1e20],
    "(X + sqrt(X * X + 4)) / 2": [-1e30, -1e6, -700, -80, -13, 0.5, 1e25],
    "log(1 + exp(X - 1)) - 0.3132616": [-3e-3, 1e-20, 2e-5, 95, 1e30],
    "sin(X - 3) / (X - 3)": [2.99, 3.0002, 3.001, 7],
    "log((1 + exp(10 * X)) / (1 + exp(10 * X - 10)))": [-3, -1, 0.4, 9.5],
    "asin(X / 4) + acos(X / 8) * cbrt(X) + where(X > 1, acosh(1 + abs(X)), 1)": [-3.9, -1e-9, 0.3, 1.5, 3.9],
    "sqrt(X * X - W * W)": [(0.3, 0.2999), (1e30, 9.999e29), (3e-25, -2e-25)],
    "log(exp(X) + exp(W)) - X": [(3, -8), (100, 92), (-200, -205)],
    "(exp(X) - exp(W)) / (X - W)": [(1, 1.001), (-30, -30.01), (88.9, 80)],
    "tanh(W * X * X) + X / (W + X * X)": [(1e25, 0.3), (-2e19, -2), (0.5, 0.25)],
    "W * log(exp(X) + exp(-X))": [(100, 9000), (1000, -1e20), (1e-4, 1e4)],
    "W * exp(X) / (1 + exp(X))**2": [(60, 9000), (95, 9000), (1000, 9000), (0.5, 1e30)],
    "log((exp(W * X) + exp(-W * X)) / 2) / W": [(1, 1e-4), (20, -1e-7), (1e8, 1e-4)],
}


class _Numbers(ast.NodeTransformer):
    def visit_Constant(self, tree):
        return ast.Call(ast.Name("number", ast.Load()), [ast.Constant(repr(tree.value))], [])


def inputs_of(formula):
    return [name for name in "XW" if name in formula]


def _function(formula, names):
    return eval(
        f"lambda {', '.join(inputs_of(formula))}: {ast.unparse(_Numbers().visit(ast.parse(formula)))}", {**names}
    )


def columns_of(points):
    return [np.ascontiguousarray(column) for column in np.array(points, "f").reshape(len(points), -1).T]


def stepwise(formula, columns):
    with np.errstate(all="ignore"):
        return _function(formula, _STEPWISE)(*columns)


def exact(formula, columns):
    """The value, then the slope by each input."""
    f, rows = _function(formula, _EXACT), []
    with mpmath.workdps(_DIGITS):
        for point in ([mpmath.mpf(x) for x in each] for each in np.transpose(columns).tolist()):
            value, steps = f(*point), [x * mpmath.mpf(_STEP) for x in point]
            moved = (f(*point[:n], point[n] + step, *point[n + 1 :]) for n, step in enumerate(steps))
            rows.append([float(value), *(float((y - value) / step) for y, step in zip(moved, steps))])
    return np.transpose(rows)


@cache
def hard(formula):
    columns = columns_of(HARD[formula])
    return columns, exact(formula, columns)


def assert_close(found, expected, formula):
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(found, np.float32(expected[: len(found)]), 1e-5, 1e-35, err_msg=formula)


def defined(formula):
    return opreg.define(f"Hard({', '.join(inputs_of(formula))})", formula).name


def net_of(formula):
    """And the blobs of its value and its slopes."""
    net, inputs = core.Net("hard"), inputs_of(formula)
    value = getattr(net, defined(formula))(inputs, "value")
    slopes = net.AddGradientOperators([value])
    return net, [str(value), *(str(slopes[name]) for name in inputs)]


def random_formulas(seed, count, inputs):
    """Each is defined for all numbers."""
    rng = np.random.default_rng(seed)
    shapes = ["tanh({})", "atan({})", "asinh({})", "cbrt({})", "log(1 + exp(min({}, 200)))", "sqrt({c} + ({})**2)"]
    shapes += ["exp(-abs({}))", "1 / ({c} + abs({}))", "({} - {})", "{} * {}", "max({}, {})", "where(X < {c}, {}, {})"]

    def grown(depth):
        shape = rng.choice(shapes if depth else ["{x}", "{x}", "({x} - {c})", "{c} * {x}"])
        parts = [grown(depth - 1) for _ in range(shape.count("{}"))]
        return shape.format(*parts, c=rng.choice([1e-3, 0.3, 1, 2, 40]), x=rng.choice(list(inputs)))

    found = []
    while len(found) < count:
        found += [formula] if inputs_of(formula := grown(2)) == list(inputs) else []
    return found


def assert_no_worse_than_the_text(formula, compute):
    """`compute` gives the value from the columns. An error is in units of what rounding the inputs and it costs."""
    rng, shape = np.random.default_rng(0), (120, len(inputs_of(formula)))
    sizes = np.where(rng.random(shape) < 0.6, 10 ** rng.uniform(-2, 2, shape), 10 ** rng.uniform(-30, 38, shape))
    columns = columns_of(sizes * rng.choice([-1, 1], shape))
    value, *slopes = exact(formula, columns)
    unit = np.maximum(2.0**-24 * (abs(value) + sum(abs(slope * x) for slope, x in zip(slopes, columns))), 1e-35)
    ours, text = (abs(y - value) / unit for y in (compute(columns), stepwise(formula, columns)))
    is_fine = (ours <= np.maximum(32, 4 * text)) | ~(text < math.inf)
    assert is_fine.all(), (formula, np.transpose(columns)[~is_fine], ours[~is_fine], text[~is_fine])
