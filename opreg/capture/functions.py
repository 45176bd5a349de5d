"""A Python function as the text of a formula."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from opreg.capture.kinks import chain_rule
from opreg.capture.numpy_code import Decide, IsTorchCode, Symbol
from opreg.capture.purity import Observer, UnfitError, apart, refuse
from opreg.capture.watching import UnwatchableError
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import Node, const, select, var, variables, walk
from opreg.formula.shorthands import as_number, written

_MAX_BRANCHES = 6  # on arguments; each doubles the traces
_TRIED_SHAPE, _TRIED_DEVIATIONS = (4, 16), [[0.1], [2.0], [2.0], [40.0]]
_AGREEMENT = 1e-3  # The code may compute in float32, and lose some digits there.
_OF_THE_TYPE = {const(float(getattr(np.finfo(np.float32), name))) for name in ("eps", "tiny", "min", "max")}
_DIFFERS = (
    "run on numbers, the function gives other values than its trace; it may test a type, or update a name in place"
)
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
Trace = Callable[[Decide], Node]


class Captured(NamedTuple):
    inputs: list[str]
    text: str
    defaults: dict[str, Any]
    of_torch: Node | None = None

    def gradients(self, output: str) -> dict[str, str]:
        return chain_rule(self.of_torch, self.inputs, output) if self.of_torch else {}


def capture(function: Callable[..., Any], settings: Mapping[str, Any], names: Sequence[str] = ()) -> Captured:
    """`settings` replace the defaults of its keywords. `names` are those of the inputs, if not the function's own."""
    if hasattr(function, "_parameters"):  # An nn.Module, whose signature is that of its forward.
        given, keywords = _parameters(function.forward)  # type: ignore[attr-defined]
    else:
        given, keywords = _parameters(function)
    given = [name for name in given if name not in settings]
    inputs = list(names) or (["X"] if len(given) == 1 else given)
    if len(inputs) != len(given) or not given:
        raise UnfitError(f"the function must take {len(inputs) or 'some'} input(s) without a default, found {given}")
    keywords |= settings
    numbers = {name: x for name, x in keywords.items() if isinstance(x, Real) and name != "inplace"}
    observer = Observer(function)
    call = partial(observer.run, function, **{k: x for k, x in settings.items() if k not in numbers})
    try:
        return _captured(call, inputs, numbers, observer.names)
    except UnfitError:
        floats = {name: x for name, x in numbers.items() if isinstance(x, float)}
        if len(floats) == len(numbers):
            raise
    # A whole number may be an axis or a count, which no formula can vary.
    call = partial(call, **{name: x for name, x in numbers.items() if name not in floats})
    return _captured(call, inputs, floats, observer.names)


def _parameters(function: Callable[..., Any]) -> tuple[list[str], dict[str, Any]]:
    """The names of its inputs, and its keywords with their defaults."""
    try:
        every = inspect.signature(function).parameters.values()
    except ValueError:  # Those of compiled functions are unknown.
        return [f"X{number}" for number in range(getattr(function, "nin", 1))], {}
    inputs = [each.name for each in every if each.kind in _POSITIONAL and each.default is each.empty]
    is_ufunc = hasattr(function, "nin")
    return inputs, {each.name: each.default for each in every if each.default is not each.empty and not is_ufunc}


def _captured(call: Callable[..., Any], inputs: list[str], defaults: dict[str, Any], read: Collection[str]) -> Captured:
    """Code that both libraries can run is PyTorch's, if that is loaded. `read` has the names that the code has read."""
    in_numpy = partial(_checked_numpy, call, inputs, defaults)
    if "torch" not in sys.modules:
        return Captured(inputs, written([in_numpy()]), defaults)
    try:
        value = _in_torch(call, inputs, defaults)
    except UnfitError as in_torch:
        try:
            return Captured(inputs, written([in_numpy()]), defaults)
        except IsTorchCode:
            raise in_torch from None
        except UnfitError as error:  # Where PyTorch itself has raised an error, the code was NumPy's.
            raise (error if in_torch.__cause__ or "__array__" in str(in_torch) else in_torch) from None
    other = value
    with suppress(IsTorchCode, UnfitError):
        other = value if {"var", "std"}.isdisjoint(read) else in_numpy()
    if other is not value:
        raise UnfitError("var and std differ between the libraries; call np.var or torch.var, not the method")
    return Captured(inputs, written([value]), defaults, value)


def _in_torch(call: Callable[..., Any], inputs: list[str], defaults: dict[str, Any]) -> Node:
    import torch

    from opreg.capture.torch_code import NeedsModuleError, traced

    value, other = (_explored(partial(traced, call, inputs, defaults, sample=n), defaults) for n in range(2))
    if value is not other or not _OF_THE_TYPE.isdisjoint(walk([value])):
        raise NeedsModuleError(
            "the function depends on its input's sizes or type; write mean(...) for a sum over the count"
        )
    if not _is_what_it_gives(value, call, inputs, defaults, torch.from_numpy):
        raise NeedsModuleError(_DIFFERS)
    return value


def _checked_numpy(call: Callable[..., Any], inputs: list[str], defaults: dict[str, Any]) -> Node:
    value = _explored(partial(_in_numpy, call, inputs, defaults), defaults)
    if not _is_what_it_gives(value, call, inputs, defaults, np.asarray):
        raise UnfitError(_DIFFERS)
    return value


def _is_what_it_gives(
    value: Node, call: Callable[..., Any], inputs: list[str], defaults: dict[str, Any], convert: Callable[..., Any]
) -> bool:
    """A trace passes stand-ins, which a test of an argument's type or identity would tell from numbers."""
    arrays = np.random.default_rng(0).normal(0, _TRIED_DEVIATIONS, (len(inputs), *_TRIED_SHAPE))
    leaves = {var(name): x for name, x in (*zip(inputs, arrays), *defaults.items())}
    (traced,) = evaluate([value], leaves, shape=_TRIED_SHAPE)

    def run() -> Any:
        with np.errstate(all="ignore"):
            return call(*map(convert, arrays.copy()), **defaults)

    try:
        given = np.asarray(apart(run), np.float64)
    except Exception:  # Its trace went another way, or it is the other library's code.
        return False
    usual = np.median(abs(given[is_finite])) if (is_finite := np.isfinite(given + traced)).any() else 0
    return bool(np.isclose(given, traced, _AGREEMENT, _AGREEMENT * usual)[is_finite].all())


def _in_numpy(call: Callable[..., Any], inputs: list[str], defaults: Mapping[str, Any], decide: Decide) -> Node:
    result = call(*(Symbol(var(name), decide) for name in inputs), **{k: Symbol(var(k), decide) for k in defaults})
    if not isinstance(result, Symbol):
        refuse(f"the result must be one array, found {type(result).__name__}")
    return as_number(result.node)


def _explored(trace: Trace, defaults: Mapping[str, Any], taken: Mapping[Node, bool] = {}) -> Node:
    """A branch on arguments becomes a choice. A side that only raises an error, as a check does, is left out."""
    met: list[Node] = []

    def decide(test: Node) -> bool:
        if not variables([test]) <= defaults.keys():
            refuse("a formula cannot branch on an array's values; use where")
        if test not in taken:
            met.append(test)
            refuse(f"it branches on its arguments more than {_MAX_BRANCHES} times")
        return taken[test]

    try:
        return apart(partial(trace, decide))
    except UnfitError:
        if not met or len(taken) >= _MAX_BRANCHES:
            raise
    except UnwatchableError as error:
        raise UnfitError(str(error)) from None
    except Exception as error:
        raise UnfitError(f"tracing it raised {type(error).__name__}: {error}") from error
    usual = bool(evaluate(met, {var(name): x for name, x in defaults.items()})[0])
    first = _explored(trace, defaults, {**taken, met[0]: usual})
    try:
        second = _explored(trace, defaults, {**taken, met[0]: not usual})
    except UnfitError as error:
        if not isinstance(error.__cause__, ValueError | AssertionError):
            raise
        return first
    return select(met[0], *(first, second)[:: 1 if usual else -1])
