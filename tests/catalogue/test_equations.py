"""The pages' equations, read back from their MathML, against what operators and their backward passes give."""

import re
from pathlib import Path

import numpy as np
import pytest

import opreg
from opreg.catalogue.equations import equations_html, flag_cases, length_name
from opreg.checks.cases import Case, differentiated, run
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import var
from opreg.registry import registry
from opreg.schema.builtin import builtin_names
from tests.catalogue.printed import equations_in, node_of

POINTS = np.arange(-28, 29) / 4  # The kinks of the built-in operators, at their examples' arguments, are among these.
USERS = ["Ties", "Ramp", "Closed", "Pair", "Scaled", "Topped", "Squares", "Wide"]
OTHER_ARGUMENTS = {"Ties": [{"alpha": -0.5}, {"alpha": 1.0}], "Clip": [{"Min": 2.0}, {"Min": 3.0}]}


def drawn(schema, rng):
    """One row for each input. A fold's terms lie along it."""
    size = 4 if schema.formula.fold else POINTS.size
    scalars = iter([0.25, 2.0])
    rows = {}
    for port in schema.inputs:
        is_single = port.scalar and not port.variadic
        rows[port.name] = np.array([next(scalars)]) if is_single else rng.permutation(POINTS)[:size]
    return rows | {"iter": np.array([3])} if "iter" in rows else rows


def run_both_ways(schema, rows, args, rng):
    """Its outputs, their gradients and those of its inputs, each as one row."""
    if schema.formula.fold:
        blobs = {f"{name}{index}": row[index : index + 1] for index in range(4) for name, row in rows.items()}
    else:
        blobs = {port.name: rows[port.name] if port.is_parameter else rows[port.name][None] for port in schema.inputs}
    case = Case(schema, blobs, args, len(schema.outputs))
    outputs = case.run()
    found = {name: value.ravel() for name, value in outputs.items()}
    if not schema.stops_gradient:
        seeds = {f"d{name}": rng.normal(size=value.shape) for name, value in outputs.items()}
        ops, grads = differentiated([case.definition()], {name: f"d{name}" for name in outputs}, blobs)
        values = run(ops, blobs | seeds, list(grads.values()))
        found |= {name: seed.ravel() for name, seed in seeds.items()}
        for name in rows:
            own = [f"{name}{index}" for index in range(4)] if schema.formula.fold else [name]
            found |= {f"d{name}": np.hstack([values[grads[each]].ravel() for each in own])} if own[0] in grads else {}
    return found


def assert_printed_right(schema, equations, settings):
    rng = np.random.default_rng(0)
    rows = drawn(schema, rng)
    rows |= {name: np.array([value]) for name, value in settings.items() if name in rows}
    args = {name: value for name, value in settings.items() if name not in rows and name != "exponent"}
    found, outputs = run_both_ways(schema, rows, args, rng), [port.name for port in schema.outputs]
    size = max(map(len, rows.values()))
    leaves = {arg.name: args.get(arg.name, arg.default) for arg in schema.args} | rows | {length_name(schema): size}
    leaves |= {f"d{name}": found[f"d{name}"] for name in outputs if f"d{name}" in found}

    def printed(name):
        values = {var(key): value for key, value in leaves.items()}
        return evaluate([node_of(name, equations, leaves)], values, shape=(size,))[0]

    pairs = {name: (printed(name), found[name]) for name in outputs}
    for name in (name for name in rows if f"d{name}" in found and schema.formula.fold not in ("max", "min")):
        slopes = (printed(f"d{output}/d{name}") * found[f"d{output}"] for output in outputs)
        gradient = np.broadcast_to(printed(f"d{name}") if f"d{name}" in equations else sum(slopes), size)
        pairs[f"d{name}"] = gradient.sum() if found[f"d{name}"].size == 1 else gradient, found[f"d{name}"]
    for name, pair in pairs.items():
        shown, computed = np.broadcast_arrays(*pair)
        is_defined = np.isfinite(shown)
        assert is_defined.any(), name
        np.testing.assert_allclose(shown[is_defined], computed[is_defined], 1e-6, 1e-12, err_msg=f"{name}, {settings}")


@pytest.mark.parametrize("name", [*(name for name in builtin_names() if registry.schema(name).formula), *USERS])
def test_a_page_prints_what_is_computed(name, scratch_registry):
    if name in USERS:
        opreg.load_schemas(Path(__file__).with_name("user_ops.yaml"))
    schema = registry.schema(name)
    cases = re.sub(r"<details>.*?</details>", "", equations_html(schema), flags=re.S).split('<div class="case">')[1:]
    stated = schema.example.args if schema.example else {}
    numbers = {key: value for key, value in stated.items() if schema.arguments[key].type == "float"}
    for flags, markup in zip(flag_cases(schema), cases, strict=True):
        for others in ({}, *OTHER_ARGUMENTS.get(name, ())):
            assert_printed_right(schema, equations_in(f"<div>{markup}"), numbers | flags | others)
