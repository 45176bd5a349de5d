"""A function as a Python module for torch, JAX or NumPy, which imports nothing of ours."""

from __future__ import annotations

import keyword
import textwrap

import numpy as np

from opreg.analysis.function import Function, X
from opreg.backends.foreign import SOURCES, python_source
from opreg.errors import OpregError
from opreg.functional import function_name

_BODIES = ("_value", "_slope", "_curvature")
_TAKEN = ("torch", "jax", "jnp", "lax", "np", "partial", "len")

_NUMPY = """
def {name}(x):
    x = np.asarray(x)
    x = x.astype(np.float64) if x.dtype.kind in "biu" else x
    with np.errstate(all="ignore"):  # Both arms of a choice are computed.
        y = _value64(x) if x.dtype == np.float64 else _value32(x.astype(np.float32))
    return np.array(y, x.dtype)
"""
_TORCH = '''
class _Derivative(torch.autograd.Function):
    """Of a given order. Autograd never sees the formulas above, whose unused branches may be NaN."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x, order):
        if order > 2:
            raise NotImplementedError("this module has two derivatives")
        if x.dtype == torch.float64:
            return (_value64, _slope64, _curvature64)[order](x)
        return (_value32, _slope32, _curvature32)[order](x.float()).to(x.dtype)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0])
        ctx.save_for_forward(inputs[0])
        ctx.order = inputs[1]

    @staticmethod
    def backward(ctx, grad):
        return grad * _Derivative.apply(*ctx.saved_tensors, ctx.order + 1), None

    @staticmethod
    def jvp(ctx, tangent, _):
        return tangent * _Derivative.apply(*ctx.saved_tensors, ctx.order + 1)


def {name}(x):
    return _Derivative.apply(x if x.is_floating_point() else x.float(), 0)
'''
_JAX = '''
@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _derivative(order, x):
    """JAX never differentiates the formulas above, whose unused branches may be NaN."""
    if order > 2:
        raise NotImplementedError("this module has two derivatives")
    if x.dtype == jnp.float64:
        return (_value64, _slope64, _curvature64)[order](x)
    return (_value32, _slope32, _curvature32)[order](x.astype(jnp.float32)).astype(x.dtype)


@_derivative.defjvp
def _tangent(order, primals, tangents):
    return _derivative(order, *primals), _derivative(order + 1, *primals) * tangents[0]


def {name}(x):
    x = jnp.asarray(x)
    return _derivative(0, x.astype(jnp.result_type(x, float)))
'''
# Each target's further imports, its number of orders, and the code after the formulas.
_TARGETS = {
    "torch": ("", 3, _TORCH),
    "jax": ("from functools import partial\n\nimport jax\n", 3, _JAX),
    "numpy": ("", 1, _NUMPY),
}
TARGETS = tuple(_TARGETS)


def module_source(f: Function, target: str, formula: str) -> str:
    """`formula` is the text that the module's docstring shows."""
    if target not in TARGETS:
        raise OpregError(f"the target must be one of {', '.join(TARGETS)}; found {target!r:.80}")
    imports, orders, rule = _TARGETS[target]
    name = function_name(f.operator) if f.operator and not f.order else "activation"
    name += "_" if keyword.iskeyword(name) or name in _TAKEN else ""
    title = textwrap.fill(f"{name}(X) = {formula}", 116, subsequent_indent="    ", break_long_words=False)
    remark = "Generated, in a form that keeps its digits. 16-bit data is computed in float32."
    parts = [f'"""{title}\n\n{remark}\n"""\n\n{imports}{SOURCES[target].imports}']
    for order, stem in enumerate(_BODIES[:orders]):
        single, double = (_body(f.derivative(order), target, dtype) for dtype in ("float32", "float64"))
        parts.append(f"def {stem}32(x):\n{single}")
        parts.append(f"{stem}64 = {stem}32" if single == double else f"def {stem}64(x):\n{double}")
    return "\n\n\n".join([*parts, rule.lstrip("\n").format(name=name)])


def _body(f: Function, target: str, dtype: str) -> str:
    lines, (result,) = python_source([f.checked_form(dtype)], SOURCES[target], dtype, X)
    result = "x * 1" if result == "x" else result  # A result is never its input itself.
    text, largest = "\n".join([*lines, f"return {result}"]), repr(float(np.finfo(dtype).max))
    # With the largest number named, both types can often share a body.
    return textwrap.indent(text.replace(largest, f"{SOURCES[target].module}.finfo(x.dtype).max"), "    ")
