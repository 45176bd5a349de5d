"""A formula as a Triton module: functions of blocks of numbers, and a kernel that takes tiles of matrices to them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from textwrap import wrap

import numpy as np
from flint import arb

from opreg.backends.foreign.naming import HEADING, NAME, Computation, Shipment, indented, listed
from opreg.backends.foreign.typed import (
    COLUMN,
    COUNT,
    INFIX,
    RANKS,
    SUFFIXES,
    Library,
    Scalar,
    Stage,
    as_bits,
    kind_of,
    number_of,
    stages_of,
    statements,
)
from opreg.base import dtypes
from opreg.formula.nodes import ATOM, Node, Text, bracketed
from opreg.numerics.balls import working_with

_SPELLINGS = INFIX | {
    "not": "~{0}",
    "abs": "tl.abs({0})",
    "fma": "tl.fma({0}, {1}, {2})",
    "sqrt": "tl.sqrt({0})",
    "select": "tl.where({0}, {1}, {2})",
    "turn": "_within_a_turn({0})",
    **dict.fromkeys(("as_bits", "as_float"), "{0}.to(tl.{kind}, bitcast=True)"),
}
_IN_FLOAT32 = {"div": "tl.div_rn({0}, {1})", "sqrt": "tl.sqrt_rn({0})"}  # The plain ones are approximate.
_TAKING_LITERALS = (*INFIX, "select", "fma")
# A piece of 1 / (2 pi) times half a float64 is exact, and these reach 60 bits beyond the largest number's.
_PIECE_BITS, _PIECES = 26, 42
_STARTS = {"sum": "0.0", "max": 'float("-inf")', "min": 'float("inf")'}
_IMPORTS = "import torch\nimport triton\nimport triton.language as tl"
_LONGEST_LINE = 116
_JIT = "@triton.jit\ndef "

_AUTOGRAD = """
class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx, {inputs}):
        ctx.save_for_backward({inputs})
        shape = torch.broadcast_shapes({shapes})
        y = torch.empty_like({x}) if shape == {x}.shape else {x}.new_empty(shape)
        _launch(_forward_kernel, [{inputs}], [y], {x}.dtype, {is_rows})
        return y

    @staticmethod
    def backward(ctx, dy):
        return _Gradients.apply(dy, *ctx.saved_tensors)


class _Gradients(torch.autograd.Function):
    \"""As a step of its own, or autograd would take the gradients for constants.\"""

    @staticmethod
    def forward(ctx, dy, *inputs):
        gradients = [torch.empty_like(each) for each in inputs]
        _launch(_backward_kernel, [*inputs, dy], gradients, dy.dtype, {is_rows})
        return tuple(gradients)

    @staticmethod
    def backward(ctx, *grads):
        raise NotImplementedError("this module has one derivative")


def {name}({inputs}):
    if {x}.dtype not in _FLOATS or any(each.dtype != {x}.dtype for each in [{data}]):
        raise TypeError("the data must have one type, of float16, bfloat16, float32 and float64")
    return _Function.apply({given})
"""


def triton_source(shipment: Shipment) -> str:
    """With a function of tensors that has a gradient."""
    forward, backward, parameters, is_rows = shipment
    data = [each for each in forward.inputs if each not in parameters]
    wrapper = _AUTOGRAD.format(
        name=NAME,
        x=data[0],
        data=listed(data),
        inputs=listed(forward.inputs),
        shapes=listed(f"{each}.shape" for each in forward.inputs),
        given=listed(each if each in data else f"_as_tensor({each}, {data[0]})" for each in forward.inputs),
        is_rows=is_rows,
    )
    writer = _Writer()
    public = [] if is_rows else [_public(forward, data[0], parameters)]
    kernels = [writer.kernel("_forward", forward, is_rows), writer.kernel("_backward", backward, is_rows)]
    return writer.module([wrapper.strip(), *public, *kernels])


def triton_kernel(computation: Computation, is_rows: bool) -> str:
    """A module in which `_launch(_only_kernel, inputs, outputs, dtype, is_rows)` computes it."""
    writer = _Writer()
    return writer.module([writer.kernel("_only", computation, is_rows)])


def _public(forward: Computation, x: str, parameters: Sequence[str]) -> str:
    body = ['"""For other kernels: of blocks of numbers that broadcast, in the type of the first."""']
    for dtypes_, stem in _branches(forward, "_forward"):
        compute = dtypes.compute_type(dtypes_[0])
        given = [
            f"tl.broadcast(_parameter({each}, tl.{compute}), {x})[0]"
            if each in parameters
            else f"_widened({each}, tl.{compute})"
            for each in forward.inputs
        ]
        test = " or ".join(f"{x}.dtype == tl.{each}" for each in dtypes_)
        body += [f"{'elif' if body[1:] else 'if'} {test}:", f"    y = {stem}({listed(given)})"]
    return _function(f"{NAME}_one", forward.inputs, [*body, f"return _rounded(y, {x}.dtype)"])


def _branches(computation: Computation, stem: str) -> list[tuple[list[str], str]]:
    """The types that share a form, and the name of its function."""
    shared: dict[tuple[str, tuple[Node, ...]], list[str]] = {}
    for dtype, roots in computation.forms.items():
        shared.setdefault((dtypes.compute_type(dtype), tuple(roots)), []).append(dtype)
    return [(own, f"{stem}_{SUFFIXES[own[0]]}") for own in shared.values()]


def _function(name: str, inputs: Sequence[str], body: Sequence[str]) -> str:
    return "\n".join([f"{_JIT}{name}({listed(inputs)}):", *indented(body)])


class _Writer:
    def __init__(self) -> None:
        self.library, self.scalars = Library(), list[str]()

    def module(self, parts: Sequence[str]) -> str:
        library = [self._steps(f"_{name}", args, [body]) for name, args, body in self.library.functions()]
        code = "\n\n\n".join([*parts, *self.scalars, *library])
        runtime, waves = files(__package__).joinpath("runtime.py.txt").read_text().split("\n\n\n# For waves\n")
        waves = "\n\n\n" + waves.replace("PIECES", _pieces()) if "_within_a_turn(" in code else "\n"
        return f'"""{HEADING}\n"""\n\n{_IMPORTS}\n\n\n{code}\n\n\n{runtime}{waves}'

    def _spelt(self, found: Node, operands: Sequence[Text]) -> Text:
        op, (kind, detail) = found.op, found.value
        if op == "number":
            return _typed_literal(found), ATOM
        if op == "truth":
            return f"tl.full((), {int(detail)}, tl.int1)", ATOM
        if op == "call":
            if found.args[1:] and "number" in (x.op for x in found.args):  # The interpreter cannot spread a lone test.
                return f"_{self.library.name_of(detail)}(*tl.broadcast({listed(text for text, _ in operands)}))", ATOM
            return f"_{self.library.name_of(detail)}({listed(text for text, _ in operands)})", ATOM
        if op == "cast":
            is_narrow = dtypes.compute_type(kind) != kind
            return f"{'_rounded' if is_narrow else '_widened'}({operands[0][0]}, tl.{kind})", ATOM
        if kind == "float32" and op in _IN_FLOAT32:
            return _IN_FLOAT32[op].format(*(text for text, _ in _with_literals(found, operands))), ATOM
        rank, least = RANKS.get(op, (ATOM, (ATOM,) if op.startswith("as_") else (0, 0, 0)))
        operands = _with_literals(found, operands) if op in _TAKING_LITERALS else operands
        return _SPELLINGS[op].format(*bracketed(operands, least), kind=kind, detail=detail), rank

    def _steps(self, name: str, inputs: Sequence[str], roots: Sequence[Node]) -> str:
        lines, results = statements(roots, self._spelt)
        return _function(name, inputs, [*(line for _, line in lines), f"return {listed(results)}"])

    def _add_scalar(self, name: str, scalar: Scalar) -> None:
        if scalar.doubt is None:
            self.scalars.append(self._steps(name, scalar.inputs, scalar.usual))
            return
        lines, (doubt, *texts) = statements([scalar.doubt, *scalar.usual], self._spelt)
        usual, careful = ([f"{stem}{n}" for n in range(1, len(texts) + 1)] for stem in ("usual", "careful"))
        body = [*(line for _, line in lines), f"doubt = {doubt}"]
        body += [f"doubt = tl.broadcast(doubt, {each})[0]" for each in scalar.inputs if scalar.inputs[1:]]
        body += [f"{each} = tl.broadcast({text}, doubt)[0]" for each, text in zip(usual, texts)]
        lane = [f"{listed(careful)} = {name}_careful({listed(f'_lane({x}, doubt, lane)' for x in scalar.inputs)})"]
        lane += [f"{each} = _mended({each}, {other}, doubt, lane)" for each, other in zip(usual, careful)]
        rare = ["for lane in range(_LANES if doubt.numel >= _LANES else 1):", *indented(lane)]
        body += ["if _largest(doubt) > 0:", *indented(rare), f"return {listed(usual)}"]
        self.scalars.append(_function(name, scalar.inputs, body))
        self.scalars.append(self._steps(f"{name}_careful", scalar.inputs, scalar.careful))

    def kernel(self, stem: str, computation: Computation, is_rows: bool) -> str:
        """A program takes `steps` tiles, one below the other. Along rows it takes their whole width."""
        inputs, outputs, branches = computation.inputs, computation.outputs, list[str]()
        for own, name in _branches(computation, stem):
            stages = stages_of(computation.forms[own[0]], inputs, dtypes.compute_type(own[0]), is_c=False)
            passes = [
                line
                for number, stage in enumerate(stages, 1)
                for line in self._pass(f"{name}_pass{number}" if stage.totals else name, stage, computation, is_rows)
            ]
            test = " or ".join(f"DATA == tl.{each}" for each in own)
            branches += [f"{'elif' if branches else 'if'} {test}:", *indented(passes)]
        body = ["group = tl.program_id(0).to(tl.int64)"]
        if not is_rows:
            body = ["pieces = (columns - 1) // COLUMNS + 1", "group = (tl.program_id(0) // pieces).to(tl.int64)"]
            body += ["piece = (tl.program_id(0) % pieces).to(tl.int64)"]
        body += ["for step in range(steps):", "    row = (group * steps + step) * ROWS + tl.arange(0, ROWS)[:, None]"]
        arguments = [f"{each}_at, {each}_stride" for each in inputs] + [f"{each}_at" for each in outputs]
        constants = [*(f"{each}_KIND" for each in (*inputs, *outputs)), "DATA", "ROWS", "COLUMNS"]
        lines = [listed(arguments), "rows, columns, steps", listed(f"{each}: tl.constexpr" for each in constants)]
        wrapped = (part for line in lines for part in wrap(line.replace(": ", ":\0") + ",", _LONGEST_LINE))
        heading = "".join(f"\n    {part}" for part in wrapped).replace("\0", " ") + "\n"
        return _function(f"{stem}_kernel", [heading], body + indented(branches))

    def _pass(self, name: str, stage: Stage, computation: Computation, is_rows: bool) -> list[str]:
        scalar, totals = stage.scalar, dict(stage.totals)
        self._add_scalar(name, scalar)
        reads: Mapping[str, str] = {
            COUNT.value: "tl.zeros((1, 1), tl.float64) + columns",
            COLUMN.value: "column.to(tl.float64)",
        } | {each: f"{each}_tile" for each in computation.inputs}
        tile = ["column = piece * COLUMNS + tl.arange(0, COLUMNS)[None, :]"]
        tile += ["inside = (row < rows) & (column < columns)"]
        for each in (each for each in computation.inputs if each in scalar.inputs):
            place = f"{each}_at + row * {each}_stride, column, row < rows, inside"
            tile += [f"{each}_tile = _load({place}, {each}_KIND, tl.{scalar.kind})"]
        results = list(totals) or computation.outputs
        call = f"{name}({listed(reads.get(each, each) for each in scalar.inputs)})"
        tile += [f"{listed(f'{each}_tile' for each in results)} = {call}"]
        before, after = [], []
        for each in results:
            if each not in totals:
                tile += [f"_store({each}_at, {each}_tile, group, piece, row, column, rows, columns, {each}_KIND)"]
                continue
            how, start = totals[each], _STARTS[totals[each]]
            before += [f"{each}_lanes = tl.full((ROWS, COLUMNS), {start}, tl.float64)"]
            term = f"tl.where(inside, {each}_tile, {start})"
            if how == "sum":
                tile += [f"{each}_lanes += {term}"]
                after += [f"{each} = tl.sum({each}_lanes, 1)[:, None]"]
            else:
                tile += [f"{each}_lanes = tl.{how}imum({each}_lanes, {term}, tl.PropagateNan.ALL)"]
                after += [f"{each} = _unless_nan(tl.{how}({each}_lanes, 1), {each}_lanes)"]
        if not is_rows:
            return tile
        return [*before, "for piece in range((columns - 1) // COLUMNS + 1):", *indented(tile), *after]


def _plain_literal(found: Node) -> str | None:
    """Some releases of Triton read every literal as a float32, and lose the sign of 0."""
    number = number_of(found)
    if kind_of(found) not in dtypes.FLOATS:
        return f"{number:#x}" if number < 2**31 else None
    with np.errstate(over="ignore"):
        single, info = np.float32(number), np.finfo(np.float32)
    is_plain = (single == number and info.tiny < abs(single) < info.max) or not found.value.detail
    return str(number) if is_plain else None


def _typed_literal(found: Node) -> str:
    kind, number = kind_of(found), number_of(found)
    if kind not in dtypes.FLOATS:
        return f"tl.full((), {number:#x}, tl.{kind})"
    if np.finfo(kind).tiny <= abs(number) < np.inf or not found.value.detail:
        return f"tl.full((), {_plain_literal(found) or float(number)}, tl.{kind})"
    return f"{_typed_literal(as_bits(found))}.to(tl.{kind}, bitcast=True)"


def _with_literals(found: Node, operands: Sequence[Text]) -> list[Text]:
    """A number takes its type from a block beside it."""
    if all(x.op == "number" for x in found.args[found.op == "select" :]):
        return list(operands)
    plain = [_plain_literal(x) if x.op == "number" else None for x in found.args]
    return [(text, RANKS["neg"][0] if text[0] == "-" else ATOM) if text else own for text, own in zip(plain, operands)]


@cache
def _pieces() -> str:
    bits = _PIECE_BITS * _PIECES
    with working_with(2 * bits):
        whole = int((arb(2) ** bits / (2 * arb.pi())).floor().unique_fmpz() or 0)
    pieces = [f"{whole >> shift & (2**_PIECE_BITS - 1):#09x}" for shift in range(bits - _PIECE_BITS, -1, -_PIECE_BITS)]
    return "".join(f"\n    {listed(pieces[start : start + 7])}," for start in range(0, _PIECES, 7)) + "\n"
