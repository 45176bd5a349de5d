"""A formula's text in mpmath, the unit of error of docs/inspecting.md, and the same formula in opreg."""

import ast
import math
from functools import cache
from typing import NamedTuple

import mpmath as mp
import numpy as np

import opreg
from opreg import core, workspace

ALLOWED = (8, 16, 32)
LEAST_UNIT = {"float32": 1e-36, "float64": 2e-306}
_STEP_BITS, _SPARE_BITS = 70, 600  # A fourth difference uses up four times the first.
_VAST = mp.mpf(2) ** 1100  # mpmath would run out of memory on exp of far more.


class UndefinedError(ArithmeticError):
    pass


def _real(function):
    def call(*args):
        if any(abs(x) > _VAST for x in args) or isinstance(found := function(*args), mp.mpc):
            raise UndefinedError
        return found

    return call


def _erfc(x):
    """mpmath's own overflows for huge operands, where the first term of the tail is enough."""
    if abs(x) < 1e100:
        return mp.erfc(x)
    return mp.mpf(2) if x < 0 else mp.exp(-x * x) / (x * mp.sqrt(mp.pi))


_OWN = "exp expm1 log log1p sqrt tanh sigmoid sin cos tan asin acos atan sinh cosh asinh acosh floor ceil hypot power"
FUNCTIONS = {name: getattr(mp, name) for name in _OWN.split()} | {
    "log2": lambda x: mp.log(x, 2),
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "sech2": lambda x: mp.sech(x) ** 2,
    "softplus": lambda x: mp.log1p(mp.exp(x)),
    "erf": lambda x: mp.erf(x) if abs(x) < 1e100 else mp.sign(x),
    "erfc": _erfc,
    "ndtr": lambda x: _erfc(-x / mp.sqrt(2)) / 2,
    "round": mp.nint,
}
_NAMES = {name: _real(function) for name, function in FUNCTIONS.items()}
_NAMES |= {"clip": lambda x, low, high: min(max(x, low), high), "number": mp.mpf, "pi": mp.pi, "e": mp.e, "inf": mp.inf}


class _Exact(ast.NodeTransformer):
    def visit_Constant(self, tree):
        return ast.parse(f"number({repr(tree.value)!r})", mode="eval").body

    def visit_BinOp(self, tree):
        self.generic_visit(tree)
        return ast.Call(ast.Name("power"), [tree.left, tree.right], []) if isinstance(tree.op, ast.Pow) else tree


def in_mpmath(text, inputs, args=()):
    """Constants and arguments mean their decimals. It raises an ArithmeticError where the formula is undefined."""
    *lines, result = ast.unparse(_Exact().visit(ast.parse(text))).splitlines()
    lines = [*(f"{name} = number({repr(value)!r})" for name, value in dict(args).items()), *lines, f"return {result}"]
    exec(f"def formula({', '.join(inputs)}): {'; '.join(lines)}", names := dict(_NAMES))
    return names["formula"]


@cache
def constants(text):
    return [1, *(each.value for each in ast.walk(ast.parse(text)) if isinstance(each, ast.Constant))]


def octaves(numbers):
    return max(abs(math.frexp(x)[1]) for x in numbers)


def true_values(text, inputs, points):
    """NaN where the formula is undefined."""
    function, found = in_mpmath(text, inputs), []
    for point in np.reshape(points, (len(points), -1)).tolist():
        with mp.workprec(_SPARE_BITS + octaves([*point, *constants(text)])):
            try:
                found.append(+function(*map(mp.mpf, point)))
            except ArithmeticError:
                found.append(mp.nan)
    return found


class _Stencil:
    """Differences about a point. `by` lists the inputs to differentiate by."""

    def __init__(self, function, point, least):
        self.point = list(map(mp.mpf, point))
        self.steps = [mp.ldexp(min(abs(x), 1) or least, -_STEP_BITS) for x in self.point]
        self._at = cache(lambda moves: function(*(x + n * h for x, n, h in zip(self.point, moves, self.steps))))

    def derivative(self, by, moves=None):
        moves = moves or (0,) * len(self.point)
        if not by:
            return self._at(moves)
        below, above = (self.derivative(by[1:], self._moved(by[0], n, moves)) for n in (-1, 1))
        return (above - below) / (2 * self.steps[by[0]])

    def _moved(self, index, count, moves=None):
        return tuple(n + count * (i == index) for i, n in enumerate(moves or [0] * len(self.point)))

    def scale(self, by):
        """What a unit is the rounding of. Of the two sides, the flatter counts."""
        total = abs(middle := self.derivative(by))
        for index, (x, step) in enumerate(zip(self.point, self.steps)):
            slopes, bends = [], []
            for side in (-1, 1) if x else ():
                near, far = (self.derivative(by, self._moved(index, side * n)) for n in (1, 2))
                slopes.append(abs(x * (near - middle)) / step)
                bends.append(min(x * x, 1) * abs(far - 2 * near + middle) / step**2)
            total += min(slopes, default=0) + min(bends, default=0)
        return total

    def is_smooth(self, order):
        """If it is, a third difference is far smaller than those of this order."""
        for index in range(len(self.point)):
            values = [self._at(self._moved(index, n)) for n in (-1, 0, 1, 2)]
            noise = 99 * mp.eps * abs(values[0])
            if abs(np.diff(values, 3)[0]) > 2**-30 * sum(abs(np.diff(values, order))) + noise:
                return False
        return True


class Case(NamedTuple):
    """`args` and `defaults` hold pairs. Several inputs get their slopes, and one gets two derivatives."""

    text: str
    inputs: tuple = ("X",)
    args: tuple = ()
    defaults: tuple = ()  # where they are not 1

    @property
    def results(self):
        count = len(self.inputs)
        return [(), *((index,) for index in range(count)), *[(0, 0)] * (count == 1)]

    def truths(self, points):
        """By point and result, the truth and its unit. NaN where it is undefined, and for derivatives at a kink."""
        function, dtype = in_mpmath(self.text, self.inputs, self.args), points.dtype.name
        found, least = np.full((len(points), len(self.results), 2), np.nan), LEAST_UNIT[dtype]
        for row, point in zip(found, points.tolist()):
            # Beside 1, a difference must still show the least unit, and at 0 its step is that small.
            with mp.workprec(_SPARE_BITS + 3 * octaves(point) + octaves([least]) * (1 if all(point) else 3)):
                try:
                    stencil = _Stencil(function, point, least)
                    row[0, 0] = value = stencil.derivative(())
                    row[0, 1] = abs(value) * float(np.finfo(dtype).epsneg)
                    for cell, by in zip(row, self.results):
                        if by and not stencil.is_smooth(len(by)):
                            break
                        cell[:] = stencil.derivative(by), stencil.scale(by) * float(np.finfo(dtype).epsneg)
                except ArithmeticError:
                    continue
        found[..., 1] = np.maximum(found[..., 1], least)
        return found

    def computed(self, points, count=None):
        """The first results, by default all."""
        defaults = dict.fromkeys(dict(self.args), 1.0) | dict(self.defaults)
        opreg.define(f"Typed({', '.join(self.inputs)})", self.text, **defaults)
        net = core.Net("case")
        blobs = [net.Typed(list(self.inputs), "result", **dict(self.args))]
        if count != 1:
            blobs += map(net.AddGradientOperators(blobs).get, self.inputs)
        if count != 1 and count != 2 and len(self.inputs) == 1:
            blobs.append(blobs[1] and net.AddGradientOperators([blobs[1]]).get(self.inputs[0]))
        for name, column in zip(self.inputs, np.reshape(points, (len(points), -1)).T):
            workspace.FeedBlob(name, np.ascontiguousarray(column))
        workspace.RunNetOnce(net)
        return [np.zeros(len(points)) if blob is None else workspace.FetchBlob(blob) for blob in blobs]

    def assert_right(self, points, truths=None, count=None):
        points = np.reshape(points, (len(points), -1))
        truths, largest = self.truths(points) if truths is None else truths, float(np.finfo(points.dtype).max)
        for by, found, (truth, unit) in zip(self.results, self.computed(points, count), truths.transpose(1, 2, 0)):
            with np.errstate(all="ignore"):
                gaps = np.clip(found.astype("d"), -largest, largest) - np.clip(truth, -largest, largest)
                units = np.where(np.isnan(truth), 0, np.where(np.isnan(found), np.inf, abs(gaps) / unit))
            worst = np.nan_to_num(units).argmax()
            assert not np.isnan(truth).all(), f"{self.text}: nothing to compare, by inputs {by}"
            assert not units[worst] > ALLOWED[len(by)], (
                f"{self.text}, by inputs {by}, at {points[worst].tolist()} in {points.dtype}: "
                f"{found[worst]!r} is {units[worst]:.3g} units from {truth[worst]!r}"
            )


def sample(text, width, count, dtype, seed=0):
    """Usual sizes, all sizes, the neighbourhood of each constant, and inputs that nearly agree; and 0."""
    rng, shape, reach = np.random.default_rng(seed), (count, width), math.log10(np.finfo(dtype).max) - 0.1
    nudges = 1 + rng.choice([-1, 1], shape) * 2 ** rng.uniform(-np.finfo(dtype).nmant, -1, shape)
    sizes = [rng.uniform(0, 4, shape), rng.uniform(0, 25, shape), 10 ** rng.uniform(-5, 3, shape)]
    sizes += [10 ** (reach * rng.uniform(-1, 1, shape) ** 3), rng.choice(constants(text), shape) * nudges]
    points = np.choose(rng.integers(0, len(sizes), shape), sizes) * rng.choice([-1, 1], shape)
    points[::4, 1:] = points[::4, :1] * nudges[::4, 1:]
    points[1, 0] = points[2, -1] = 0
    with np.errstate(over="ignore"):
        return np.clip(points, -(10**reach), 10**reach).astype(dtype)


_SHAPES = """
    # + #; # - #; # - #; # * #; # * #; # / #; -#; abs(#); max(#, #); min(#, #); hypot(#, #); #**2; #**3; #**-2; #**12;
    abs(#)**#; #**1.7; # if # < # else #; # if # >= 0 and # != # else #; exp(-#); exp(#) - 1; 1 - tanh(#)
"""
_CONSTANTS = "1 1 2 0.5 0.1 3 40 1e-6 1e30 1e-30 1e300 1e-300 pi (1/3) exp(800)"


def random_text(rng, inputs, depth):
    """Of every function and operator. Its steps often cancel, overflow or leave a domain."""
    if not depth:
        return rng.choice(inputs if rng.random() < 0.7 else _CONSTANTS.split())
    calls = [f"{name}(#)" for name in FUNCTIONS if name not in ("hypot", "power")]
    shape = rng.choice(calls if rng.random() < 0.45 else _SHAPES.split(";")).strip()
    parts = [random_text(rng, inputs, rng.randrange(max(depth - 2, 0), depth)) for _ in range(shape.count("#"))]
    return f"({shape.replace('#', '{}').format(*parts)})"
