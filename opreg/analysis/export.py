"""A formula as a file for another system, which needs nothing of ours."""

from __future__ import annotations

import re
from collections.abc import Sequence

from opreg.analysis.layer import SEED, Layer
from opreg.analysis.python_modules import BY_TYPE, PYTHON_TARGETS, python_module
from opreg.backends.foreign.c import C_TYPES, c_source
from opreg.backends.foreign.naming import NAME, Computation, Shipment, finished, listed, placeholder
from opreg.backends.foreign.triton import triton_source
from opreg.errors import OpregError
from opreg.functional import function_name
from opreg.ops.formulas.lowering import forms_by_type
from opreg.registry.signatures import form_signature
from opreg.schema.forms import Form

TARGETS = (*PYTHON_TARGETS, "c", "triton")
_KEEPS_DIGITS = "Generated, in a form that keeps its digits."


def source(f: Layer, target: str, name: str | None, formula: str) -> str:
    """`formula` is the text that the file's heading shows."""
    if target not in TARGETS:
        raise OpregError(f"the target must be one of {', '.join(TARGETS)}; found {target!r:.80}")
    held = [placeholder(number) for number in range(len(f.inputs))]
    wishes = {NAME: exported_name(f, name)} | {each: own.lower() for each, own in zip(held, f.inputs)}
    if target in PYTHON_TARGETS:
        width = (
            "Rows are computed in float64" if f.is_rows and target != "jax" else "16-bit data is computed in float32"
        )
        code, remarks = python_module(f, target, held), [f"{_KEEPS_DIGITS} {width}."]
    elif target == "c":
        code, remarks = c_source(_shipment(f, held, C_TYPES)), _about_c(f, held)
    else:
        code, remarks = triton_source(_shipment(f, held, BY_TYPE)), _about_triton(f)
    remarks += ["A row is the last axis, along which sums, means and maxima are taken."] * (f.is_rows and target != "c")
    return finished(code, wishes, [f"{NAME}({listed(f.inputs)}) = {formula}", *remarks])


def exported_name(f: Layer, name: str | None) -> str:
    if name is None:
        return function_name(f.operator) if f.operator and not f.order else "activation"
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise OpregError(f"the name must be a letter, and then letters, digits or underscores; found {name!r:.80}")
    return name


def _shipment(f: Layer, held: Sequence[str], types: Sequence[str]) -> Shipment:
    def computation(form: Form, outputs: Sequence[str]) -> Computation:
        inputs = [*held, *["dy"] * (SEED in form.leaves)]
        return Computation(inputs, outputs, forms_by_type(form_signature(form, f.args), inputs, types, True))

    parameters = [each for each, own in zip(held, f.inputs) if own in f.starts]
    backward = computation(f.backward, [f"d{each}" for each in held])
    return Shipment(computation(f.form, ["y"]), backward, parameters, f.is_rows)


def _about_c(f: Layer, held: Sequence[str]) -> list[str]:
    inputs, gradients = listed(held), listed(f"d{each}" for each in held)
    arrays = f"{NAME}_f32({inputs}, y, n) takes {'one row' if f.is_rows else 'arrays'} of n numbers, and "
    arrays += f"{NAME}_backward_f32({inputs}, dy, {gradients}, n) gives the gradients. An output may be an input."
    learned = " A learned parameter is one number, and its gradient one sum, in a fixed order." * bool(f.starts)
    scalar = f" {NAME}_one_f32({inputs}) is for your own loops, and for CUDA kernels." * (not f.is_rows)
    building = "It is quick with -O3 and an instruction for fma, as -march=native gives. Link with -lm."
    return [f"{arrays}{learned}{scalar} With f64 each takes doubles.", f"{_KEEPS_DIGITS} {building}"]


def _about_triton(f: Layer) -> list[str]:
    tensors = f"{NAME} takes tensors that broadcast, and has a gradient. Sums keep a fixed order."
    scalar = f" Other kernels can call {NAME}_one." * (not f.is_rows)
    return [
        tensors + scalar,
        f"{_KEEPS_DIGITS} It has its own math functions, so TRITON_INTERPRET=1 shows its results.",
    ]
