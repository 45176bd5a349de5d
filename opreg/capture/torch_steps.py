"""The ATen operations that a piece of code dispatches, and their meaning as nodes."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import torch

from opreg.capture.purity import UnfitError
from opreg.capture.torch_operations import ALONG_ROWS, CONSTANTS, PLAIN, WITH_CONTEXT, UnknownError
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import CONDITIONS, ONE, Node, const, node, var, variables
from opreg.formula.shorthands import as_condition, as_number, tests_for_a_fault

_NUMERIC_TYPES = ("Tensor", "number", "float", "Optional[Tensor]", "Optional[number]", "Optional[float]")
_TAKING_CONDITIONS = ("where", "masked_fill", "logical_", "bitwise_")


def name_of(op: Any) -> str:
    """That of an operation in place is its plain twin's."""
    return str(op.overloadpacket.__name__).removesuffix("_") if op.namespace == "aten" else str(op)


def is_known(op: Any) -> bool:
    return (name_of(op) in PLAIN or name_of(op) in WITH_CONTEXT) and not any(x.is_out for x in op._schema.arguments)


def only_asks(op: Any) -> bool:
    """For a tensor's device, say, or for a type."""
    return bool(op.namespace == "prim" or name_of(op) in ("promote_types", "result_type"))


class Step(NamedTuple):
    """Its tensors have no elements, but for the constant that `lift_fresh` takes."""

    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any
    line: str = ""

    @property
    def name(self) -> str:
        return name_of(self.op)

    @property
    def is_constant(self) -> bool:
        return self.name in CONSTANTS

    @property
    def tensors(self) -> list[Any]:
        given = () if self.is_constant else (*self.args, *self.kwargs.values())
        return [each for each in given if isinstance(each, torch.Tensor)]

    def unfit(self, problem: str = "") -> UnfitError:
        return UnfitError(f"{self.line}: a formula cannot express {self.name}{problem}".removeprefix(": "))


class Meaning(NamedTuple):
    value: Node
    lacks_last_axis: bool = False  # A reduction has dropped it.


def is_same(a: Any, b: Any) -> bool:
    """Of sizes, which may be symbols. It adds no guard."""
    return bool(torch.fx.experimental.symbolic_shapes.statically_known_true(a == b))


class Translator:
    """For data of `dtype` with rows of `length`. `is_harmless` tells of a cast that rounds whether the code only goes
    back to its data's type by it. The code's plain numbers at the positions in `varying` become arguments.
    """

    def __init__(
        self,
        dtype: Any,
        is_harmless: Callable[[Step], bool],
        length: Any,
        varying: Collection[int] = (),
        defaults: Mapping[str, float] = {},
    ) -> None:
        self._dtype, self._is_harmless, self._length, self._varying = dtype, is_harmless, length, varying
        self.numbers: list[float] = []
        self.arguments = dict(defaults)

    def translate(self, step: Step, meaning_of: Callable[[Any], Meaning]) -> Meaning:
        self._step, self._drops = step, False
        operands = list(map(meaning_of, step.tensors))
        ports = {each.name: str(each.type) for each in step.op._schema.arguments}
        try:
            self._check(step)
            args = [self._operand(x, kind, meaning_of) for x, kind in zip(step.args, ports.values())]
            kwargs = {name: self._operand(x, ports[name], meaning_of) for name, x in step.kwargs.items()}
            value = (
                PLAIN[step.name](*args, **kwargs)
                if step.name in PLAIN
                else WITH_CONTEXT[step.name](self, *args, **kwargs)
            )
        except (UnknownError, TypeError) as error:
            raise step.unfit(
                f" {error}" if type(error) is UnknownError and error.args else " with these arguments"
            ) from None
        if step.result.dtype == torch.bool and tests_for_a_fault(value):
            raise step.unfit(" as a test for a step's NaN or overflow, which a formula's steps do not have")
        return Meaning(as_condition(value) if step.result.dtype == torch.bool else value, self._lacks_axis(operands))

    def _lacks_axis(self, operands: list[Meaning]) -> bool:
        step, lacks = self._step, any(each.lacks_last_axis for each in operands)
        if step.name == "unsqueeze":
            if not lacks or step.args[1] not in (-1, step.args[0].dim()):
                raise step.unfit(", except to put back the axis of a reduction")
            return False
        is_mixed = any(x.dim() and not each.lacks_last_axis for x, each in zip(step.tensors, operands))
        if lacks and (is_mixed or step.name in ALONG_ROWS):
            raise step.unfit(" on a reduction that has lost its axis; pass keepdim=True")
        return lacks or self._drops

    def _check(self, step: Step) -> None:
        kind, given = step.result.dtype, step.tensors
        if kind.is_complex or any(x.device != step.result.device and x.dim() for x in given):
            raise UnknownError("with complex numbers, or between devices")
        if step.kwargs.get("memory_format") not in (None, torch.preserve_format) and not step.is_constant:
            raise UnknownError("into another layout")
        is_cast = (step.name == "_to_copy" or step.kwargs.get("dtype")) and given and given[0].is_floating_point()
        rounds = is_cast and kind != torch.bool and torch.promote_types(kind, given[0].dtype) != kind
        if rounds and not (kind.is_floating_point and self._is_harmless(step)):
            raise UnknownError(f"to {kind}, which rounds")
        if step.name.startswith("bitwise") and kind != torch.bool:
            raise UnknownError("of whole numbers")

    def _operand(self, value: Any, kind: str, meaning_of: Callable[[Any], Meaning]) -> Any:
        step = self._step
        if kind not in _NUMERIC_TYPES or value is None:
            return value
        if isinstance(value, torch.Tensor) and not step.is_constant:
            found = meaning_of(value).value
            is_test = found.op in CONDITIONS and value.dtype == torch.bool and step.name.startswith(_TAKING_CONDITIONS)
            return found if is_test and (step.name != "where" or value is step.args[0]) else as_number(found)
        if step.name.startswith("lift_fresh"):
            if value.numel() != 1:
                raise UnknownError("of several numbers; make them a buffer")
            with torch.utils._python_dispatch._disable_current_modes():
                value = value.item()
        elif isinstance(value, torch.Tensor):  # Only its shape counts, unless it stands for an argument.
            return meaning_of(value).value if kind == "number" else None
        if not isinstance(value, int | float) or math.isnan(value):
            raise UnknownError("with a number that is NaN, complex or not known beforehand")
        if step.is_constant and step.result.dtype not in (torch.float64, self._dtype):
            value = _held(value, step.result.dtype)
        self.numbers.append(float(value))
        if len(self.numbers) - 1 not in self._varying:
            return const(float(value))
        self.arguments[name := f"a{len(self.numbers)}"] = float(value)
        return var(name)

    def bound(self, number: Node) -> Node:
        kind = self._step.args[0].dtype
        if not variables([number]) <= self.arguments.keys() or not kind.is_floating_point:
            # A tensor without axes is rounded as a plain number is.
            others = [x for x in self._step.tensors[1:] if not x.dim() and self._step.args[0].dim()]
            is_rounded = kind == self._dtype and any(torch.promote_types(kind, x.dtype) != kind for x in others)
            return node("stored", number) if is_rounded else number
        value = float(evaluate([number], {var(name): x for name, x in self.arguments.items()})[0])
        if _held(value, torch.bfloat16) == value == _held(value, torch.float16):
            return number
        if kind == self._dtype:
            return node("stored", number)
        return const(_held(value, kind)) if number.op == "const" else number

    def along_last_axis(self, dim: Any, keepdim: bool = True) -> None:
        x, axes = self._step.args[0], [dim] if isinstance(dim, int) else dim or []
        if not x.dim() or [axis % x.dim() for axis in axes] != [x.dim() - 1]:
            raise UnknownError("except along the last axis")
        if not is_same(x.shape[-1], self._length):
            raise UnknownError(
                f"{'' if keepdim else 'without keepdim=True, or '}unless the result keeps the rows' length"
            )
        self._drops = not keepdim

    def count(self) -> Node:
        return node("row_sum", ONE)


def _held(value: float, dtype: Any) -> float:
    with torch.utils._python_dispatch._disable_current_modes():
        return float(torch.tensor(value, dtype=torch.float64, device="cpu").to(dtype))
