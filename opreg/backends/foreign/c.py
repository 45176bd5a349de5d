"""A formula as one C99 file: scalar functions without branches, and loops over them that compilers vectorise."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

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
    variables_read,
)
from opreg.formula.nodes import ATOM, Node, Text, bracketed

C_TYPES = ("float32", "float64")
_TYPES = {"float32": "float", "float64": "double", "uint32": "unsigned", "uint64": "unsigned long long", "bool": "int"}
_SPELLINGS = INFIX | {
    "not": "!{0}",
    "abs": "fabs{f}({0})",
    "fma": "fma{f}({0}, {1}, {2})",
    "library": "{detail}{f}({0})",
    "cast": "({type})({0})",
    **{op: f"{NAME}_{op}_{{suffix}}({{0}})" for op in ("as_bits", "as_float")},
    "select": f"{NAME}_pick_{{suffix}}({{0}}, {{1}}, {{2}})",
}
_BLOCK = 128  # elements between two looks at the doubt. They stay in the first cache, and a lane in doubt delays few.
_STARTS = {"sum": "0", "max": "-HUGE_VAL", "min": "HUGE_VAL"}
_ENTRIES_IN_A_LINE = 16


def c_source(shipment: Shipment) -> str:
    writer = _Writer(shipment)
    for dtype in shipment.forward.forms:
        writer.add(NAME, shipment.forward, dtype)
        writer.add(f"{NAME}_backward", shipment.backward, dtype)
    library = [writer.function(f"{NAME}_{name}", kind_of(x), args, [x]) for name, args, x in writer.library.functions()]
    code = "\n\n".join([*library, *writer.scalars])
    frame, helpers = files(__package__).joinpath("frame.c.txt").read_text().split("/* For each type */\n")
    for kind, bits in (("float64", "uint64"), ("float32", "uint32")):
        own = helpers.replace("REAL", _TYPES[kind]).replace("BITS", _TYPES[bits]).replace("SUFFIX", SUFFIXES[kind])
        code = f"{own}\n{code}"
    return frame.replace("SCALARS", code).replace("ARRAYS", "\n\n".join(writer.arrays))


class _Writer:
    def __init__(self, shipment: Shipment) -> None:
        self.shipment, self.library = shipment, Library()
        self.scalars: list[str] = []
        self.arrays: list[str] = []

    def _spelt(self, found: Node, operands: Sequence[Text]) -> Text:
        kind, detail = found.value
        if found.op == "number":
            return _literal(found)
        if found.op == "truth":
            return str(int(detail)), ATOM
        if found.op == "call":
            return f"{NAME}_{self.library.name_of(detail)}({listed(text for text, _ in operands)})", ATOM
        rank, least = RANKS.get(found.op, (ATOM, (0, 0, 0)))
        suffix = SUFFIXES.get(kind_of(found.args[0]) if found.op == "as_bits" else kind)
        words = {"f": "f" * (kind == "float32"), "suffix": suffix, "type": _TYPES[kind], "detail": detail}
        args = bracketed(operands, least)
        # Between two calls, clang asks for an operator that branches, unless it sees an int.
        cast = "(int)" * (found.op in ("and", "or") and all(re.search(r"\w\(", each) for each in args))
        return cast + _SPELLINGS[found.op].format(*args, **words), rank

    def function(
        self,
        name: str,
        kind: str,
        inputs: Sequence[str],
        results: Sequence[Node],
        outputs: Sequence[str] = (),
        doubt: Node | None = None,
        is_rare: bool = False,
    ) -> str:
        roots = [*results, *filter(None, [doubt])]
        lines, texts = statements(roots, self._spelt)
        body = [f"(void){each};" for each in inputs if each not in variables_read(roots)]
        body += [f"const {_TYPES[own]} {line};" for own, line in lines]
        body += [f"*doubt |= {texts.pop()};"] if doubt else []
        body += [f"*{each} = {text};" for each, text in zip(outputs, texts)] if texts[1:] else [f"return {texts[0]};"]
        heading = _heading(name, kind, inputs, outputs, bool(doubt))
        return _braced(f"{NAME}_{'RARE' if is_rare else 'INLINE'} {heading}", body)

    def _add_scalar(self, stem: str, suffix: str, scalar: Scalar, outputs: Sequence[str]) -> None:
        inputs, kind = scalar.inputs, scalar.kind
        one, usual, careful = (f"{stem}_{role}_{suffix}" for role in ("one", "usual", "careful"))
        if scalar.doubt is None:
            self.scalars.append(self.function(one, kind, inputs, scalar.usual, outputs))
            return
        self.scalars.append(self.function(usual, kind, inputs, scalar.usual, outputs, scalar.doubt))
        self.scalars.append(self.function(careful, kind, inputs, scalar.careful, outputs, is_rare=True))
        if outputs[1:]:
            given = listed([*inputs, *outputs])
            body = [f"{usual}({given}, &doubt);", f"if (doubt) {careful}({given});"]
        else:
            body = [f"const {_TYPES[kind]} usual = {usual}({listed([*inputs, '&doubt'])});"]
            body += [f"return doubt ? {careful}({listed(inputs)}) : usual;"]
        self.scalars.append(_braced(f"{NAME}_INLINE {_heading(one, kind, inputs, outputs)}", ["int doubt = 0;", *body]))

    def add(self, name: str, computation: Computation, dtype: str) -> None:
        """An array function, and the scalar ones that it calls."""
        inputs, outputs, parameters = computation.inputs, computation.outputs, self.shipment.parameters
        real, suffix = _TYPES[dtype], SUFFIXES[dtype]
        stages = stages_of(computation.forms[dtype], inputs, dtype, is_c=True)
        wide = "" if stages[0].scalar.kind == dtype else "(double)"
        reads = {each: wide + (each if each in parameters else f"{each}[start + i]") for each in inputs}
        reads |= {COUNT.value: "(double)n", COLUMN.value: "(double)(start + i)"}
        summed = {f"d{each}" for each in parameters}
        body = [f"(void){each};" for each in inputs if all(each not in stage.scalar.inputs for stage in stages)]
        for number, stage in enumerate(stages, 1):
            stem = f"{name}_pass{number}" if stage.totals else name
            totals = dict(stage.totals) or {each: "sum" for each in outputs if each in summed}
            results = list(totals) if stage.totals else outputs
            self._add_scalar(stem, suffix, stage.scalar, results)
            body += _loop(stem, dtype, stage, reads, results, totals)
            if not stage.totals:
                body += [f"*{each} = ({real}){each}_lanes[0];" for each in totals]
            reads |= {each: f"{each}_lanes[0]" for each in totals}
        declared = [f"{real} {each}" if each in parameters else f"const {real} *{each}" for each in inputs]
        declared += [*(f"{real} *{each}" for each in outputs), "size_t n"]
        self.arrays.append(_braced(f"void {name}_{suffix}({listed(declared)})", body))


def _loop(
    stem: str, dtype: str, stage: Stage, reads: Mapping[str, str], results: Sequence[str], totals: Mapping[str, str]
) -> list[str]:
    """A block's results wait in arrays of their own, so that an output may be an input. Each lane has its own total."""
    scalar, suffix = stage.scalar, SUFFIXES[dtype]
    given = [reads[each] for each in scalar.inputs]
    narrow = "" if scalar.kind == dtype else f"({_TYPES[dtype]})"
    if scalar.doubt is None and not totals and not results[1:]:
        call = f"{stem}_one_{suffix}({listed(given)})".replace("start + i", "i")
        return [f"for (size_t i = 0; i < n; i++) {results[0]}[i] = {narrow}{call};"]

    def computed(role: str, *more: str) -> str:
        if results[1:]:
            return f"{stem}_{role}_{suffix}({listed([*given, *(f'&{each}_block[i]' for each in results), *more])});"
        return f"{results[0]}_block[i] = {stem}_{role}_{suffix}({listed([*given, *more])});"

    each_lane = "for (size_t i = 0; i < count; i++)"
    block = [f"const size_t count = n - start < {_BLOCK} ? n - start : {_BLOCK};"]
    block += [f"{_TYPES[scalar.kind]} {listed(f'{each}_block[{_BLOCK}]' for each in results)};"]
    if scalar.doubt is None:
        block += [f"{each_lane} {computed('one')}"]
    else:
        block += ["int doubt = 0;", f"{each_lane} {computed('usual', '&doubt')}"]
        block += ["if (doubt)", f"    {each_lane} {computed('one')}"]
    before, after = [], []
    for each in results:
        if each not in totals:
            block += [f"{each_lane} {each}[start + i] = {narrow}{each}_block[i];"]
            continue
        lanes, term = f"{each}_lanes", f"{'(double)' * (scalar.kind != 'float64')}{each}_block[i]"
        before += [f"double {lanes}[{_BLOCK}];"]
        before += [f"for (size_t i = 0; i < {_BLOCK}; i++) {lanes}[i] = {_STARTS[totals[each]]};"]
        block += [f"{each_lane} {_combined(totals[each], f'{lanes}[i]', term)}"]
        after += [f"for (size_t i = 1; i < {_BLOCK}; i++) {_combined(totals[each], f'{lanes}[0]', f'{lanes}[i]')}"]
    return [*before, f"for (size_t start = 0; start < n; start += {_BLOCK}) {{", *indented(block), "}", *after]


def _combined(how: str, total: str, term: str) -> str:
    if how == "sum":
        return f"{total} += {term};"
    wins = f"({term} {'>' if how == 'max' else '<'} {total}) | ({term} != {term})"
    return f"{total} = {NAME}_pick_f64({wins}, {term}, {total});"


def _heading(name: str, kind: str, inputs: Sequence[str], outputs: Sequence[str], has_doubt: bool = False) -> str:
    """One result is returned, and several are written through pointers."""
    real = _TYPES[kind]
    declared = [f"{real} {each}" for each in inputs] + [f"{real} *{each}" for each in outputs if outputs[1:]]
    return f"{'void' if outputs[1:] else real} {name}({listed(declared + ['int *doubt'] * has_doubt) or 'void'})"


def _braced(heading: str, body: Sequence[str]) -> str:
    return "\n".join([f"{heading} {{", *indented(body), "}"])


def _literal(found: Node) -> Text:
    kind, number = kind_of(found), number_of(found)
    if kind not in C_TYPES:
        return f"{number:#x}{'u' if kind == 'uint32' else 'ull'}", ATOM
    if not np.isfinite(number):  # Device code has no header that would name it.
        return f"{NAME}_as_float_{SUFFIXES[kind]}({_literal(as_bits(found))[0]})", ATOM
    return str(number) + "f" * (kind == "float32"), RANKS["neg"][0] if np.signbit(number) else ATOM


def c_table(entries: np.ndarray[Any, Any], suffix: str) -> str:
    """`entries` are integers, for each input of their own type from the lowest up."""
    kind, lowest = f"{entries.dtype.name}_t", np.iinfo(entries.dtype).min
    width = len(str(lowest or np.iinfo(entries.dtype).max))
    rows = [listed(f"{x:{width}}" for x in row) + "," for row in entries.reshape(-1, _ENTRIES_IN_A_LINE).tolist()]
    table, index = f"{NAME}_table_{suffix}", f"x[i] + {-lowest}" if lowest else "x[i]"
    loop = f"for (size_t i = 0; i < n; i++) y[i] = {table}[{index}];"
    parts = [
        f"/*\n{HEADING}\n*/",
        "#include <stddef.h>\n#include <stdint.h>",
        _braced(f"static const {kind} {table}[{entries.size}] =", rows) + ";",
        _braced(f"void {NAME}_{suffix}(const {kind} *x, {kind} *y, size_t n)", [loop]),
    ]
    return "\n\n".join(parts) + "\n"
