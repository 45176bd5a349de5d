"""A stand-in for an array, which turns what NumPy's dispatch protocols hand it into nodes."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from numbers import Real
from typing import Any

import numpy as np

from opreg.capture.purity import refuse
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import CONDITIONS, PI, Node, const, node, select
from opreg.formula.shorthands import ALONG_LAST_AXIS, SPELLINGS, as_condition, as_number, tests_for_a_fault

Decide = Callable[[Node], bool]
mean, total, amax = (ALONG_LAST_AXIS[name][1] for name in ("mean", "sum", "amax"))

_ON_CONDITIONS = {f"{kind}_{op}": op for kind in ("logical", "bitwise") for op in ("and", "or", "not")} | {
    "invert": "not"
}
_COMPARISONS = {"less": "lt", "less_equal": "le", "equal": "eq", "not_equal": "ne"}
_NODES = {"subtract": "sub", "multiply": "mul", "divide": "div", "negative": "neg", "absolute": "abs", "fabs": "abs"}
_NODES |= {"rint": "round", "expit": "sigmoid"} | {name: name for name in (*FUNCTIONS, "add", "hypot", "signbit")}
_UFUNCS: dict[str, Callable[..., Node]] = {
    **{name: make for name, (_, make) in SPELLINGS.items()},
    **{name: partial(node, op) for name, op in (_NODES | _COMPARISONS).items()},
    **dict.fromkeys(("power", "float_power"), SPELLINGS["pow"][1]),
    "greater": Node.__gt__,
    "greater_equal": Node.__ge__,
    "isnan": lambda x: node("ne", x, x),
    "positive": lambda x: x,
    "reciprocal": lambda x: 1 / x,
    "arctanh": SPELLINGS["atanh"][1],
    "exp2": lambda x: const(2) ** x,
    "log10": lambda x: node("log", x) / node("log", 10),
    "logaddexp": lambda a, b: node("log", node("exp", a) + node("exp", b)),
    "log_expit": lambda x: -node("softplus", -x),
    "logit": lambda x: node("log", x / (1 - x)),
    "heaviside": lambda x, at_zero: select(x < 0, 0, select(x > 0, 1, select(node("eq", x, 0), at_zero, x))),
}


def _variance(x: Node) -> Node:
    return mean((x - mean(x)) ** 2)


_REDUCTIONS: dict[str, Callable[[Node], Node]] = {
    **{"mean": mean, "sum": total, "var": _variance, "std": lambda x: node("sqrt", _variance(x))},
    **dict.fromkeys(("max", "amax"), amax),
    **dict.fromkeys(("min", "amin"), lambda x: -amax(-x)),
    "norm": lambda x: node("sqrt", total(x**2)),
}


class IsTorchCode(BaseException):
    """The code has treated the stand-in as a tensor."""


def _number(value: Any) -> Node:
    if isinstance(value, Symbol):
        return as_number(value.node)
    if hasattr(value, "requires_grad"):
        raise IsTorchCode
    if isinstance(value, np.ndarray | np.generic) and not value.ndim:
        value = value.item()
    if not isinstance(value, Real) or math.isnan(value):
        refuse(f"a formula takes inputs, arguments and single numbers; found {type(value).__name__}")
    return const(float(value))


def _clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Node:
    bounds = ("max", a_min), ("max", min), ("min", a_max), ("min", max)
    return reduce(lambda y, bound: y if bound[1] is None else node(bound[0], y, _number(bound[1])), bounds, _number(x))


def _reduced(name: str, x: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
    if axis not in (-1, (-1,)) or keepdims is not True:
        refuse(f"a formula's {name} runs along the last axis; write axis=-1, keepdims=True")
    return _REDUCTIONS[name](_number(x))


def _cast(x: Any, dtype: Any, copy: bool = True) -> Node:
    if np.dtype(dtype) not in (np.float32, np.float64):
        refuse(f"a cast to {np.dtype(dtype)} rounds, and a formula means its value over the reals")
    return _number(x)


_FUNCTIONS: dict[str, Callable[..., Node]] = {
    **{name: partial(_reduced, name) for name in _REDUCTIONS},
    "where": lambda test, a, b: select(
        as_condition(getattr(test, "node", None) or _number(test)), _number(a), _number(b)
    ),
    "clip": _clip,
    "astype": _cast,
    "copy": _number,
    "round": lambda x: node("round", _number(x)),
    "sinc": lambda x: node("sin", PI * _number(x)) / (PI * _number(x)),
    "zeros_like": lambda x: const(0),
    "ones_like": lambda x: const(1),
    "full_like": lambda x, fill_value: _number(fill_value),
}


class Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """`decide` answers for a condition that the code branches on."""

    dtype = np.dtype(np.float64)

    def __init__(self, value: Node, decide: Decide) -> None:
        self.node, self._decide = value, decide

    def __bool__(self) -> bool:
        return self._decide(as_condition(self.node))

    def __float__(self) -> float:
        refuse("the value of an input or an argument is not known beforehand; use NumPy's or torch's functions on it")

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        refuse("np.asarray and functions outside NumPy's dispatch need an array's values, which a formula cannot give")

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Symbol:
        name, (out,) = ufunc.__name__, options.pop("out", (None,))
        if method != "__call__" or options or (name not in _UFUNCS and name not in _ON_CONDITIONS):
            refuse(f"a formula cannot express {name}" + f".{method}" * (method != "__call__"))
        if name in _ON_CONDITIONS:
            made = node(_ON_CONDITIONS[name], *(as_condition(getattr(x, "node", None) or _number(x)) for x in operands))
        else:
            made = _UFUNCS[name](*map(_number, operands))
        if tests_for_a_fault(made):
            refuse(f"{name} tests for a step's NaN or overflow, which a formula's steps do not have")
        are_tests = all(isinstance(x, Symbol) and x.node.op in CONDITIONS for x in operands)
        made = as_condition(made) if are_tests and name in ("add", "multiply") else made  # as NumPy's booleans do
        if out is None:
            return Symbol(made, self._decide)
        if not isinstance(out, Symbol) or out.node.op == "var":
            refuse(f"{name} writes to an input or an argument, which is a side effect")
        out.node = made
        return out

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Symbol:
        return self._call(function.__name__, *args, **kwargs)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Symbol:
        if name not in _FUNCTIONS:
            refuse(f"a formula cannot express {name}")
        try:
            return Symbol(_FUNCTIONS[name](*args, **kwargs), self._decide)
        except TypeError:
            refuse(f"a formula cannot express {name} with these arguments")

    def __getitem__(self, index: Any) -> Any:
        refuse("indexing is not part of a formula, which describes one element")

    def __getattr__(self, name: str) -> Any:
        if hasattr(np.ndarray, name) and name in _FUNCTIONS:
            return partial(self._call, name, self)
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(f"a formula cannot express {name}")

    @classmethod
    def __torch_function__(cls, *call: Any, **options: Any) -> Any:
        raise IsTorchCode
