from __future__ import annotations

from typing import Any

import click

from opreg.analysis import activation
from opreg.analysis.export import TARGETS
from opreg.backends import CPU
from opreg.base import dtypes
from opreg.cli.functions import as_operator
from opreg.cli.options import argument_option, read_sizes
from opreg.errors import OpregError
from opreg.ir.kernel import Launch
from opreg.ir.tensor import Spec, checked_shape
from opreg.planner.tracing import implementation_of, input_ports, trace
from opreg.registry import Direct, Signature, registry
from opreg.registry.signatures import make_signature

_SAMPLE_SHAPE = (8, 16, 1024)


@click.command("source")
@click.argument("operator")
@click.option("--target", type=click.Choice(["cuda", "llvm", "asm", *TARGETS]), default="llvm", show_default=True)
@click.option("--dtype", type=click.Choice(dtypes.ALL), default="float32", show_default=True, help="Of a kernel.")
@argument_option
@click.option("--shape", "shapes", multiple=True, metavar="1,3,...", help="The shape of each input, in order.")
def command(operator: str, target: str, dtype: str, args: dict[str, Any], shapes: tuple[str, ...]) -> None:
    """Print the complete source of an operator's kernels, which needs no GPU, or a module for torch, JAX or NumPy.

    OPERATOR may be a formula of X. A module serves every float type, and does not import opreg.

    \b
    Example:
      opreg source "X * tanh(exp(X))" --target torch
      opreg source LeakyRelu --target cuda --dtype float16
      opreg source FC --shape 32,64 --shape 10,64 --shape 10 --target asm
    """
    if target in TARGETS:
        click.echo(activation(operator, **args).source(target), nl=False)
        return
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
    click.echo("\n".join(_source(launch, target) for launch in launches.values()))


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
