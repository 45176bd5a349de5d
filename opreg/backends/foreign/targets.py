"""What each target calls the operations that it computes to full relative precision. The rest are spelt out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace


@dataclass(frozen=True, eq=False)
class Target:
    names: Mapping[str, str]
    only_float32: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Dialect(Target):
    """A Python array library. Its names are patterns of text: `{m}` is its module, and `{like}` a full-size array."""

    module: str = ""
    imports: str = ""


_ONNX_OWN = "add sub mul div neg pow abs min max and or not exp log tanh erf atan sin cos sqrt floor round"

# onnxruntime's Sigmoid is 0 from -18 down. For doubles it has no Erf or Atan, and its Sin has no digit next to a root.
ONNX = Target(
    {op: op.capitalize() for op in _ONNX_OWN.split()}
    | {"lt": "Less", "le": "LessOrEqual", "eq": "Equal", "select": "Where", "rough_sin": "Sin", "rough_cos": "Cos"}
    | {"widened": "Cast", "narrowed": "Cast"},
    frozenset({"erf", "atan", "sin", "cos"}),
)

_CALLED = "abs exp expm1 log log1p tanh atan sin cos sqrt floor round signbit"
_ARRAYS = {
    **{op: f"{{m}}.{op}({{0}})" for op in _CALLED.split()},
    **{"add": "{0} + {1}", "sub": "{0} - {1}", "mul": "{0} * {1}", "div": "{0} / {1}", "pow": "{0} ** {1}"},
    **{"lt": "{0} < {1}", "le": "{0} <= {1}", "eq": "{0} == {1}", "ne": "{0} != {1}"},
    **{"and": "{0} & {1}", "or": "{0} | {1}", "not": "~{0}", "neg": "-{0}"},
    **{"min": "{m}.minimum({0}, {1})", "max": "{m}.maximum({0}, {1})", "select": "{m}.where({0}, {1}, {2})"},
    **{"rough_sin": "{m}.sin({0})", "rough_cos": "{m}.cos({0})"},
    **{
        f"row_{op}": f"{{m}}.{name}({{m}}.broadcast_to({{0}}, {{like}}.shape), axis=-1, keepdims=True)"
        for op, name in (("sum", "sum"), ("max", "amax"), ("min", "amin"))
    },
    "column": "{m}.arange({like}.shape[-1], dtype={like}.dtype)",
    "stored": "({0}).astype('{value}').astype({like}.dtype)",
    "full": "{m}.full_like({1}, {0})",
}

_WIDTHS = {"widened": "{0}.astype({m}.float64)", "narrowed": "{0}.astype({like}.dtype)"}

NUMPY = Dialect(_ARRAYS | _WIDTHS, module="np", imports="import numpy as np")
TORCH = Dialect(
    _ARRAYS
    | {op: f"torch.{op}({{0}})" for op in ("sigmoid", "erf", "erfc")}
    | {
        "min": "torch.clamp({0}, max={1})",
        "max": "torch.clamp({0}, min={1})",
        "column": "torch.arange({like}.shape[-1], dtype={like}.dtype, device={like}.device)",
        "stored": "({0}).to(torch.{value}).to({like}.dtype)",
        "widened": "({0}.cpu() if {like}.is_mps else {0}).double()",  # Apple's GPUs have no float64.
        "narrowed": "{0}.to({like})",
    },
    module="torch",
    imports="import torch",
)
# XLA's log1p is off by 128 ULP in float64. Rounding to a type's own precision changes nothing, but hides the operand.
JAX = Dialect(
    _ARRAYS
    | {"sigmoid": "lax.logistic({0})", "erf": "lax.erf({0})", "erfc": "lax.erfc({0})"}
    | {"opaque": "lax.reduce_precision({0}, 11, 52)"}
    | {"stored": "lax.reduce_precision({0}, 11, jnp.finfo('{value}').nmant).astype('{value}').astype({like}.dtype)"},
    frozenset({"log1p"}),
    module="jnp",
    imports="import jax.numpy as jnp\nfrom jax import lax",
)
# By way of erfc, ndtr is shorter to read but loses what rounding its argument loses.
LAX = replace(JAX, names={op: text for op, text in JAX.names.items() if op != "erfc"})
WIDE_LAX = replace(LAX, names={**LAX.names, **_WIDTHS})  # Trace it with x64 enabled.
SOURCES = {"torch": TORCH, "jax": JAX, "numpy": NUMPY}
