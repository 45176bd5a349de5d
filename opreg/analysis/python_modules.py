"""A formula as a module for torch, JAX or NumPy: its function, its rule for derivatives, and then the steps."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from opreg.analysis.layer import Layer
from opreg.backends.foreign import SOURCES, python_source
from opreg.backends.foreign.naming import HEADING, NAME, indented, listed
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import var, walk
from opreg.ops.formulas.lowering import forms_by_type
from opreg.registry.signatures import form_signature
from opreg.schema.forms import Form

PYTHON_TARGETS = ("torch", "jax", "numpy")
BY_TYPE = ("float32", "float16", "bfloat16", "float64")  # Source names a shared form after the first of its types.
_MAX_TWICE_DIFFERENTIATED = 3  # inputs; each pair of them has a second derivative to find and to print
_NUMBER = re.compile(r"((?<![\w.])\d+(?:\.\d+)?(?:e[-+]\d+)?(?![\w.]))")
_LONGEST_LINE = 116

_NUMPY = """
def {name}({inputs}):
    {x} = np.asarray({x})
    dtype = np.dtype(float) if {x}.dtype.kind in "biu" else {x}.dtype
    inputs = np.broadcast_arrays(*(np.asarray(each, np.promote_types(dtype, np.float32)) for each in [{inputs}]))
    with np.errstate(all="ignore"):  # Both arms of a choice are computed.
        return np.array(np.broadcast_to(_value(*inputs, dtype)[0], inputs[0].shape), dtype)
"""
_TORCH = """
def {name}({inputs}):
    {x} = {x} if {x}.is_floating_point() else {x}.float()
{broadcast}    return {function}.apply({given})[0]


class _Function(torch.autograd.Function):
    \"""Autograd never sees the steps below, whose unused branches may be NaN.\"""

    generate_vmap_rule = True
"""
_TORCH_BROADCAST = """    wide = torch.promote_types({x}.dtype, torch.float32)
    others = [each if torch.is_tensor(each) else {x}.new_tensor(each, dtype=wide) for each in [{others}]]
"""
# torch.compile refuses a jvp, and miscounts the arguments of a `forward` that does not name each.
_TORCH_CHOICE = "(_Function if torch.compiler.is_compiling() else _BothModes)"
_TORCH_POINTWISE = """
    @staticmethod
    def forward(order, {inputs}):
        if order > {highest}:
            raise NotImplementedError("this module has {derivatives}")
        wide = torch.promote_types({x}.dtype, torch.float32)
        results = [{orders}][order](*(each.to(wide) for each in [{inputs}]), {x}.dtype)
        return tuple(results) if order else (results[0].to({x}.dtype),)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.order, ctx.dtype = inputs[0], output[0].dtype
        ctx.save_for_backward(*inputs[1:])
        ctx.save_for_forward(*inputs[1:])

    @staticmethod
    def backward(ctx, *grads):
        slopes = {function}.apply(ctx.order + 1, *ctx.saved_tensors)
        return None, *(_dot(grads, slopes[by::{count}]) for by in range({count}))


class _BothModes(_Function):
    @staticmethod
    def jvp(ctx, _, *tangents):
        slopes, n = _BothModes.apply(ctx.order + 1, *ctx.saved_tensors), {count}
        return tuple(_dot(tangents, slopes[of : of + n]).to(ctx.dtype) for of in range(0, len(slopes), n))


def _dot(left, right):
    return sum((a * b for a, b in zip(left[1:], right[1:])), left[0] * right[0])
"""
_TORCH_ROWS = """
    @staticmethod
    def forward({inputs}):
        return (_computed(_value, {x}.dtype, [{inputs}])[0].expand_as({x}).to({x}.dtype, copy=True),)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, dy):
        return _Gradients.apply(*ctx.saved_tensors, dy)


class _Gradients(_Function):
    \"""As a step of its own, or autograd would take the gradients for constants.\"""

    @staticmethod
    def forward({inputs}, dy):
        return tuple(each.expand_as(dy) for each in _computed(_gradients, dy.dtype, [{inputs}, dy]))

    @staticmethod
    def backward(ctx, *grads):
        raise NotImplementedError("this module has one derivative")


def _computed(steps, dtype, inputs):
    return steps(*(each.to(torch.promote_types(dtype, torch.float32)) for each in inputs), dtype)
"""
_JAX = """
def {name}({inputs}):
    dtype = jnp.result_type(jnp.asarray({x}), float)
    inputs = [jnp.asarray(each, jnp.promote_types(dtype, jnp.float32)) for each in [{inputs}]]
    return _function({order}dtype, *jnp.broadcast_arrays(*inputs))[0].astype(dtype)

"""
_JAX_POINTWISE = '''
@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _function(order, dtype, *inputs):
    """JAX never differentiates the steps below, whose unused branches may be NaN."""
    if order > {highest}:
        raise NotImplementedError("this module has {derivatives}")
    return [{orders}][order](*inputs, dtype)


@_function.defjvp
def _tangents(order, dtype, inputs, tangents):
    slopes, n = _function(order + 1, dtype, *inputs), {count}
    changes = [sum(a * b for a, b in zip(slopes[of : of + n], tangents)) for of in range(0, len(slopes), n)]
    return _function(order, dtype, *inputs), changes
'''
_JAX_ROWS = '''
@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _function(dtype, *inputs):
    """JAX never differentiates the steps below, whose unused branches may be NaN."""
    return [jnp.broadcast_to(_value(*inputs, dtype)[0], inputs[0].shape)]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _backward(dtype, inputs, grads):
    return tuple(jnp.broadcast_to(each, inputs[0].shape) for each in _gradients(*inputs, *grads, dtype))


@_backward.defjvp
def _refuse(dtype, inputs, tangents):
    raise NotImplementedError("this module has one derivative")


_function.defvjp(lambda dtype, *inputs: (_function(dtype, *inputs), inputs), _backward)
'''


def python_module(f: Layer, target: str, held: Sequence[str]) -> str:
    """`held` stand for the inputs' names."""
    if target == "numpy":
        forms = {"_value": f.form}
    elif f.is_rows:
        forms = {"_value": f.form, "_gradients": f.backward}
    else:
        for name in filter(f.bends, f.inputs):
            raise OpregError(f"{f.label}: the gradient of {name} is no slope times the output's, as {target} needs")
        stems = ("_value", "_slopes", "_curvatures")[: 3 if len(held) <= _MAX_TWICE_DIFFERENTIATED else 2]
        forms = {stem: f.partials(order) for order, stem in enumerate(stems)}
    words = {"name": NAME, "x": held[0], "inputs": listed(held), "others": listed(held[1:]), "count": len(held)}
    order, derivatives = "" if f.is_rows else "0, ", "two derivatives" if len(forms) > 2 else "one derivative"
    words |= {"order": order, "orders": listed(forms), "highest": len(forms) - 1, "derivatives": derivatives}
    words["function"] = "_Function" if f.is_rows else _TORCH_CHOICE
    words["broadcast"] = _TORCH_BROADCAST.format(**words) if held[1:] else ""
    words["given"] = order + (f"*torch.broadcast_tensors({held[0]}, *others)" if held[1:] else held[0])
    rule = {
        "numpy": _NUMPY,
        "torch": _TORCH + (_TORCH_ROWS if f.is_rows else _TORCH_POINTWISE),
        "jax": _JAX + (_JAX_ROWS if f.is_rows else _JAX_POINTWISE),
    }[target]
    imports = "from functools import partial\n\nimport jax\n" * (target == "jax") + SOURCES[target].imports
    steps = [_steps(f, stem, form, target, [*held, "dy"][: len(form.inputs)]) for stem, form in forms.items()]
    return "\n\n\n".join([f'"""{HEADING}\n"""\n\n{imports}', rule.format(**words).strip(), *steps]) + "\n"


def _steps(f: Layer, stem: str, form: Form, target: str, names: Sequence[str]) -> str:
    """A function of arrays in the type that `dtype` is computed in, which gives a list."""
    module, x, is_second = SOURCES[target].module, names[0], stem == "_curvatures"
    rounds = any(found.op == "stored" for found in walk(form.values))
    # The steps along rows are meant for float64. A second derivative is long and seldom wanted, so one form will do.
    is_widened = "widened" in SOURCES[target].names and (f.is_rows or (is_second and not rounds))
    types = ("float64",) if is_widened and not rounds else BY_TYPE
    widened, narrowed = (SOURCES[target].names.get(op, "") for op in ("widened", "narrowed"))
    bodies: dict[tuple[str, ...], list[str]] = {}
    for dtype, roots in forms_by_type(form_signature(form, f.args), names, types, False).items():
        compute = "float64" if is_widened else dtypes.compute_type(dtype)
        lines, results = python_source(roots, SOURCES[target], compute, list(map(var, names)))
        if is_second:
            by_pair, places = dict(zip(f.pairs, results)), range(len(names))
            results = [by_pair.get((i, j)) or by_pair[j, i] for i in places for j in places]
        results = [f"{each} * 1" if each in names or each in results[:n] else each for n, each in enumerate(results)]
        if is_widened:
            wide = widened.format("each", like="like", m=module)
            lines[:0] = [f"like = {x}", f"[{listed(names)}] = [{wide} for each in [{listed(names)}]]"]
        ending = f"[{listed(results)}]"
        if len(ending) > _LONGEST_LINE - len("    return "):
            ending = "\n".join(["[", *indented(f"{each}," for each in results), "]"])
        ending = f"[{narrowed.format('each', like='like')} for each in {ending}]" if is_widened else ending
        lines += f"return {ending}".split("\n")
        largest = repr(float(np.finfo(compute).max))  # With it named, both types can often share a body.
        body = tuple(line.replace(largest, f"{module}.finfo({x}.dtype).max") for line in lines)
        bodies.setdefault(body, []).append(dtype)
    return "\n".join([f"def {stem}({listed(names)}, dtype):", *indented(_by_type(bodies, module))])


def _by_type(bodies: dict[tuple[str, ...], list[str]], module: str) -> Iterator[str]:
    def test(types: Sequence[str]) -> str:
        # NumPy has no bfloat16 of its own.
        return " or ".join(f'dtype.name == "{x}"' if module == "np" else f"dtype == {module}.{x}" for x in types)

    (usual, _), *others = bodies.items()
    if len(others) == 1 and (merged := _merged(usual, others[0][0], test(others[0][1]))):
        yield from merged
        return
    for body, types in others:
        yield from [f"if {test(types)}:", *indented(body)]
    yield from usual


def _merged(usual: Sequence[str], other: Sequence[str], test: str) -> list[str] | None:
    """Steps that differ only in some numbers are written once."""
    lines = []
    for ours, theirs in zip(map(_NUMBER.split, usual), map(_NUMBER.split, other)):
        if ours[::2] != theirs[::2] or len(usual) != len(other):
            return None
        lines.append("".join(a if a == b else f"({b} if {test} else {a})" for a, b in zip(ours, theirs)))
    return lines if max(map(len, lines)) <= _LONGEST_LINE else None
