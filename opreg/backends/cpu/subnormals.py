"""Products and quotients that meet subnormal numbers go through float64, where a processor does not stall on them.

That gives the same bits. Samples tell which steps these are, so a wrong guess can only cost time.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from opreg.backends.cpu.convert import resized
from opreg.backends.cpu.ir import Function, Value, filled
from opreg.backends.cpu.pieces import roughly
from opreg.formula.evaluate import apply
from opreg.formula.nodes import CONDITIONS, Node, walk
from opreg.numerics.judge import USUAL, share_of_inputs

_FAR = np.geomspace(USUAL, 400, 100)[1:]
_EDGES = np.r_[-_FAR[::-1], np.linspace(-USUAL, USUAL, 801), _FAR]
_POINTS, _SHARES = _EDGES[1:].astype(np.float32), np.array(list(starmap(share_of_inputs, pairwise(_EDGES))))
_WORTH_WIDENING = 0.002  # of usual inputs. A stall takes 55 ns for a vector of 16, and the way round about 3.
# A test for far inputs costs an instruction, which pays for so many stalls, and is lost among so many nodes.
_WORTH_A_TEST, _HIDES_A_TEST = 3, 40
_MARGIN = 1.04  # from one far sample to the next
_MAX_INPUTS, _MAX_NODES = 3, 1000
_SLOW = ("mul", "div", "fma")
_ORDINARY = {"add", "sub", "mul", "div", "neg", "abs", "sqrt", "floor", "select", *CONDITIONS} - {"truth"}
_ON_BITS: dict[str, Callable[..., Any]] = {
    "bit_and": np.bitwise_and,
    "bit_or": np.bitwise_or,
    "bit_xor": np.bitwise_xor,
    "bit_add": np.add,
    "bit_sub": np.subtract,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "sar": lambda a, count: a.view(np.int32) >> count,
}


class Stalls(NamedTuple):
    usual: frozenset[Node] = frozenset()
    far: frozenset[Node] = frozenset()  # These too, where an input's size is beyond its limit.
    limits: Mapping[Node, float] = {}


def stalling_steps(roots: Sequence[Node], moving: Sequence[Node]) -> Stalls:
    """`roots` are of primitives. Each of the `moving` loads is swept in turn, while the others are 1."""
    nodes, usual, far, limits = walk(roots), set[Node](), set[Node](), dict[Node, float]()
    has_exponential = any(found.op == "shl" for found in nodes)
    for load in moving if has_exponential and len(moving) <= _MAX_INPUTS and len(nodes) <= _MAX_NODES else ():
        values = _traced(nodes, {each: _POINTS if each is load else np.float32(1) for each in moving})
        tiny = {found: _is_subnormal(x) for found, x in values.items() if x.ndim and x.dtype == np.float32}
        for found in (found for found in tiny if found.op in _SLOW):
            is_met = reduce(np.logical_or, [tiny[each] for each in (found, *found.args) if each in tiny])
            if _SHARES @ is_met > _WORTH_WIDENING:
                usual.add(found)
            elif (sizes := abs(_POINTS[is_met & (abs(_POINTS) > USUAL)])).size:
                far.add(found)
                limits[load] = min(limits.get(load, math.inf), float(sizes.min()) / _MARGIN)
    is_long = len(nodes) >= _HIDES_A_TEST or any(found.op == "cubic" for found in nodes)
    if len(far - usual) < _WORTH_A_TEST or not is_long:
        return Stalls(frozenset(usual))
    return Stalls(frozenset(usual), frozenset(far), limits)


def _is_subnormal(x: Any) -> Any:
    return (abs(x) < np.finfo(np.float32).tiny) & (x != 0)


def _traced(nodes: Sequence[Node], given: Mapping[Node, Any]) -> dict[Node, Any]:
    """Without what reads a parameter, or a number of another width."""
    values = dict(given)
    with np.errstate(all="ignore"):
        for found in (found for found in nodes if all(arg in values for arg in found.args)):
            op, args = found.op, [values[arg] for arg in found.args]
            if op in _ORDINARY:
                result = apply(op, args)
            elif op == "fma":
                result = (args[0].astype(np.float64) * args[1] + args[2]).astype(np.float32)
            elif op in _ON_BITS:
                count = [] if found.value is None else [found.value]
                result = _ON_BITS[op](*(arg.view(np.uint32) for arg in args), *count).view(np.float32)
            elif op in ("const", "truth", "bits"):
                result = np.uint32(found.value % 2**32).view(np.float32) if op == "bits" else np.float32(found.value)
            elif op == "cubic":
                result = roughly(found, args[2])
            elif op in ("stored", "places"):
                result = args[0]
            else:
                continue
            values[found] = np.asarray(result)
    return values


def in_float64(f: Function, op: str, args: Sequence[Value]) -> Value:
    """The same bits as in float32. A product is exact, and a quotient has digits enough to be rounded twice."""
    a, b, *addend = (resized(f, arg, "double") for arg in args)
    result = f.op("fdiv" if op == "div" else "fmul", a, b)
    return resized(f, _sum_rounded_to_odd(f, result, addend[0]) if addend else result, "float")


def _sum_rounded_to_odd(f: Function, a: Value, b: Value) -> Value:
    """Its last bit remembers that it is inexact, so rounding it again equals rounding once."""
    total = f.op("fadd", a, b)
    from_b = f.op("fsub", total, a)
    error = f.op("fadd", f.op("fsub", a, f.op("fsub", total, from_b)), f.op("fsub", b, from_b))
    bits = f.cast("bitcast", total, "i64")
    towards_zero = f.op("add", bits, f.op("ashr", f.op("xor", bits, f.cast("bitcast", error, "i64")), 63))
    is_inexact = f.compare("fcmp one", error, filled(error, "0.0"))
    return f.cast("bitcast", f.select(is_inexact, f.op("or", towards_zero, 1), bits), "double")
