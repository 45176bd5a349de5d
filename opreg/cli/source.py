from __future__ import annotations

from typing import Any

import click

from opreg.analysis import Activation
from opreg.analysis.export import TARGETS
from opreg.analysis.quantised import SUFFIXES as TABLE_TYPES
from opreg.backends import CPU
from opreg.backends.foreign.c import C_TYPES
from opreg.base import dtypes
from opreg.cli.functions import as_operator, layer_options, typed_activation
from opreg.cli.options import read_sizes
from opreg.errors import OpregError
from opreg.ir.kernel import Launch
from opreg.ir.tensor import Spec, checked_shape
from opreg.planner.tracing import implementation_of, input_ports, trace
from opreg.registry import Direct, Signature, registry
from opreg.registry.signatures import make_signature

_SAMPLE_SHAPE = (8, 16, 1024)
_TYPES = list(dict.fromkeys([*dtypes.ALL, *TABLE_TYPES]))


@click.command("source")
@click.argument("operator")
@click.option("--target", type=click.Choice(["cuda", "llvm", "asm", *TARGETS]), default="llvm", show_default=True)
@click.option("--dtype", type=click.Choice(_TYPES), help="Of a kernel, by default float32; or of a table in C.")
@layer_options
@click.option("--name", help="Of the exported function.")
@click.option("--input-scale", type=float, default=1.0, help="Of a table.")
@click.option("--input-zero-point", type=int, default=0, help="Of a table.")
@click.option("--output-scale", type=float, default=1.0, help="Of a table.")
@click.option("--output-zero-point", type=int, default=0, help="Of a table.")
@click.option("--shape", "shapes", multiple=True, metavar="1,3,...", help="The shape of each input, in order.")
def command(
    operator: str,
    target: str,
    dtype: str | None,
    args: dict[str, Any],
    inputs: tuple[str, ...],
    learn: tuple[str, ...],
    name: str | None,
    shapes: tuple[str, ...],
    **scales: Any,
) -> None:
    """Print the source of an operator's kernels, which needs no GPU, or a file for C, Triton, torch, JAX or NumPy.

    OPERATOR may be a formula. Such a file serves every float type of its target, and needs nothing of opreg's.

    \b
    Example:
      opreg source "X * tanh(exp(X))" --target c --name telu
      opreg source "A * sigmoid(beta * A) * B" --input A --input B --learn beta --target triton
      opreg source Gelu --target c --dtype int8 --input-scale 0.05 --output-scale 0.025 --output-zero-point -120
      opreg source LeakyRelu --target cuda --dtype float16
      opreg source FC --shape 32,64 --shape 10,64 --shape 10 --target asm
    """
    sides = {side: (scales[f"{side}_scale"], scales[f"{side}_zero_point"]) for side in ("input", "output")}
    is_table = target == "c" and dtype in TABLE_TYPES
    if not is_table and (dtype not in (None, *dtypes.ALL) or {*sides.values()} != {(1, 0)}):
        raise click.UsageError(f"a table needs --target c, and a --dtype of {', '.join(TABLE_TYPES)}")
    if target not in TARGETS:
        if inputs or learn or name:
            raise click.UsageError(f"--input, --learn and --name go with the targets {', '.join(TARGETS)}")
        click.echo(_kernels(operator, target, dtype or "float32", args, shapes))
        return
    if not is_table and dtype not in (None, *(C_TYPES if target == "c" else dtypes.FLOATS)):
        raise OpregError(f"the target {target} has no type {dtype}")
    f = typed_activation(operator, args, inputs, learn)
    if is_table and not isinstance(f, Activation):
        raise OpregError(f"{f.label} is no function of one number, so it has no table")
    click.echo(f.source(target, name=name, **({"dtype": dtype, **sides} if is_table else {})), nl=False)
    ports = registry.schema(f.operator).inputs if f.operator and isinstance(f, Activation) and not is_table else ()
    for port in (port for port in ports if port.is_parameter and not port.optional and port.name not in args):
        click.echo(f"{port.name} is built in; --learn {port.name} would keep it a parameter", err=True)


def _kernels(operator: str, target: str, dtype: str, args: dict[str, Any], shapes: tuple[str, ...]) -> str:
    operator, given = as_operator(operator, args)
    schema = registry.schema(operator)
    try:
        device = 0 if target == "cuda" else CPU  # Tracing for a GPU needs none.
        signature = make_signature(registry.entry(operator), given, len(shapes) or schema.min_input, None, device)
        if isinstance(implementation_of(signature), Direct):
            raise OpregError("it runs in Python, and has no kernel")
        specs = _input_specs(signature, dtype, shapes)
        steps = trace(signature, specs, [""] * len(specs)).steps
    except OpregError as error:
        hint = "" if shapes or schema.formula else ". Give its inputs' shapes with --shape"
        raise OpregError(f"{operator}: {error}{hint}") from None
    launches = {step.launch.kernel: step.launch for step in steps if step.launch}
    if not launches:
        raise OpregError(f"{operator} has no generated kernel; it calls the BLAS or Python")
    return "\n".join(_source(launch, target) for launch in launches.values())


def _input_specs(signature: Signature, dtype: str, shapes: tuple[str, ...]) -> list[Spec]:
    specs = []
    for index, port in enumerate(input_ports(signature)):
        shape: tuple[int, ...] = (1,) if port.scalar else _SAMPLE_SHAPE[1:2] if port.per_channel else _SAMPLE_SHAPE
        shape = checked_shape(read_sizes(shapes[index])) if shapes else shape
        specs.append(
            Spec(shape, dtype if not port.dtypes or dtype in port.dtypes else port.dtypes[-1], signature.device)
        )
    return specs


def _source(launch: Launch, target: str) -> str:
    if target == "cuda":
        from opreg.backends import cuda

        return cuda.kernel_source(launch)
    from opreg.backends.cpu import emit, jit
    from opreg.backends.cpu.schedule import schedule
    from opreg.backends.cpu.target import host_target

    cuts = schedule(launch)
    source = emit.kernel_source(launch.kernel, host_target(), cuts.grid_rank, cuts.short_rows).text
    return source if target == "llvm" else jit.assembly(source, host_target())
