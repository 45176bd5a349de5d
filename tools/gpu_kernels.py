"""Registers and instructions of each built-in activation's sm_90 kernels. It needs NVRTC and nvdisasm, and no GPU.

    python tools/gpu_kernels.py [OPERATOR ...] [--dtypes float16 float32] [--length N] [--listing]

Prints a Markdown table, and exits 1 if a limit is exceeded. "Instructions" are a thread's longest usual path through
the machine code, from entry to exit with each loop taken once, for each pack that it handles. Calls of slow paths and
the loop for careful arms are not usual. "Loads ahead" are the 128-bit loads that it starts before it uses one.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib import metadata
from typing import NamedTuple

from opreg import core
from opreg.backends.cuda import nvrtc
from opreg.backends.cuda.emit import Variant, complete_source, emit
from opreg.backends.cuda.schedule import schedule
from opreg.base.dtypes import FLOATS
from opreg.errors import OpregError
from opreg.ir.tensor import Spec
from opreg.planner.tracing import trace
from opreg.registry import registry
from opreg.registry.signatures import signature_of

GPU = 0  # Tracing for it needs none.
BATCH, CHANNELS, LENGTH = 1024, 64, 4096
MAX_FORWARD_INSTRUCTIONS = 300
MAX_PRELU_REGISTERS, MIN_PRELU_LOADS = 48, 4  # two packs each of X and dY
OTHER_FORMS = {"Gelu": [{"fast_gelu": True}]}
_INSTRUCTION = re.compile(r"^(\.L_x_\d+):|/\*[0-9a-f]{4,}\*/\s+(.*?) ?;", re.MULTILINE)


class Row(NamedTuple):
    operator: str
    direction: str
    dtype: str
    variant: Variant
    registers: int = 0
    path: tuple[str, ...] = ()

    @property
    def instructions(self) -> int:
        return -(-len(self.path) // self.variant.depth)

    @property
    def loads_ahead(self) -> int:
        awaited: set[int] = set()
        for instruction in self.path:
            registers = list(map(int, re.findall(r"\bR(\d+)", instruction)))
            if re.search(r"LDG\S*\.128", instruction):
                awaited.update(range(registers[0], registers[0] + 4))
            elif awaited.intersection(registers):
                break
        return len(awaited) // 4

    @property
    def is_within_limits(self) -> bool:
        if self.direction == "forward":
            return self.instructions <= MAX_FORWARD_INSTRUCTIONS
        if self.operator == "PRelu":
            return self.registers <= MAX_PRELU_REGISTERS and self.loads_ahead >= MIN_PRELU_LOADS
        return True


def activations() -> list[str]:
    return [each.name for each in registry.schemas() if each.family == "activation" and not each.gradient_of]


def forms(names: Sequence[str] = ()) -> list[tuple[str, dict]]:
    return [(name, args) for name in names or activations() for args in [{}, *OTHER_FORMS.get(name, ())]]


def kernels_of(name: str, args: dict, dtype: str, length: int = LENGTH) -> list[Row]:
    """The main kernel of each launch of the operator and of its gradient, on large tensors."""
    schema, specs = registry.schema(name), {}
    full = (BATCH * CHANNELS, length) if schema.shape == "rows" else (BATCH, CHANNELS, length)
    for port in schema.inputs[: schema.min_input]:
        specs[port.name] = Spec((1,) if port.scalar else full[1:2] if port.per_channel else full, dtype, GPU)
    required = {arg.name: schema.example.args[arg.name] for arg in schema.args if arg.required}
    forward = core.CreateOperator(name, list(specs), ["y"], **required, **args)
    label, rows = " ".join([name, *args]), []
    for op in [forward, *core.GradientRegistry.GetGradientForOp(forward, ["dy"])[0]]:
        inputs, outputs = op.input[:], op.output[:]
        fragment = trace(signature_of(op, inputs, outputs, GPU), [specs[each] for each in inputs], inputs)
        specs |= {each: fragment.buffers[number] for each, number in zip(outputs, fragment.outputs)}
        specs["dy"] = specs["y"]
        launches = [step.launch for step in fragment.steps if step.launch]
        direction = "forward" if op is forward else "backward"
        rows += [Row(label, direction, dtype, schedule(launch).grids[0].variant) for launch in launches]
    return rows


def disassembled(cubin: bytes) -> dict[str, str]:
    program = next(file for file in metadata.files("nvidia-cuda-nvdisasm") or () if file.stem == "nvdisasm").locate()
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        text = subprocess.run([program, "--print-code", file.name], check=True, capture_output=True, text=True).stdout
    parts = re.split(r"^\.text\.(\w+):", text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2]))


def usual_path(listing: str) -> tuple[str, ...]:
    code, labels = [], {}
    for label, instruction in _INSTRUCTION.findall(listing):
        if label:
            labels[label] = len(code)
        else:
            code.append(instruction)
    targets = {at: labels[found[1]] for at, text in enumerate(code) if (found := re.search(r"\bBRA\b.*\((.*)\)", text))}
    unusual = {at for at, text in enumerate(code) if re.match(r"CALL\b", text)}
    for at, target in targets.items():
        if target <= at and not re.search(r"\b(LDG|STG|LDS|SHFL)", "\n".join(code[target:at])):
            unusual.update(range(target, at + 1))
    longest: dict[int, tuple[str, ...]] = {}  # from each place that has a usual way to the end
    for at in reversed(range(len(code))):
        is_back, is_jump = targets.get(at, len(code)) <= at, at in targets or "EXIT" in code[at]
        ways = [()] if is_back or "EXIT" in code[at] else [longest.get(targets.get(at, -1))]
        if not is_jump or re.search(r"\bU?P\d", code[at]):
            ways.append(longest.get(at + 1))
        if at not in unusual and (open_ways := [way for way in ways if way is not None]):
            longest[at] = (code[at], *max(open_ways, key=len))
    return longest[0]


def measured(rows: list[Row]) -> list[Row]:
    functions = [emit(row.variant) for row in rows]
    compiled = nvrtc.compile_source(complete_source(functions), "sm_90", "--ptxas-options=-v")
    registers = dict(re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", compiled.log, re.DOTALL))
    listings = disassembled(compiled.cubin)
    return [
        row._replace(registers=int(registers[name]), path=usual_path(listings[name]))
        for row, (name, _) in zip(rows, functions)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("operators", nargs="*", metavar="OPERATOR", help="by default, every activation")
    parser.add_argument("--dtypes", nargs="+", choices=FLOATS, default=["float16", "bfloat16", "float32"])
    parser.add_argument("--length", type=int, default=LENGTH, help="of the last axis")
    parser.add_argument("--listing", action="store_true", help="print each usual path too")
    options = parser.parse_args()
    if unknown := set(options.operators) - set(activations()):
        parser.error(f"not an activation: {', '.join(sorted(unknown))}")
    cases = [(*form, dtype, options.length) for form in forms(options.operators) for dtype in options.dtypes]
    try:
        rows = measured([row for case in cases for row in kernels_of(*case)])
    except OpregError as error:  # A gated operator takes no odd length.
        parser.error(str(error))
    print("| Operator | Pass | Type | Layout | Pack | Registers | Instructions | Loads ahead | Limits |")
    print("|---" * 9 + "|")
    for row in rows:
        cells = [*row[:3], row.variant.traversal, row.variant.lanes, row.registers, row.instructions, row.loads_ahead]
        print("|", " | ".join(map(str, [*cells, "" if row.is_within_limits else "exceeded"])), "|")
        if options.listing:
            print(*row.path, sep="\n")
    return 0 if all(row.is_within_limits for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
