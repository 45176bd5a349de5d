"""A `Repair` as LLVM IR: it passes a chunk on to a contraction's kernel if that chunk's matrix is in doubt."""

from __future__ import annotations

from opreg.backends.cpu.ir import Function, Value, i64


def repair_source() -> str:
    """Its words: the doubts, their limit, the chunks of a matrix, the contraction's kernel, and that kernel's own."""
    f, chunk = Function("kernel"), Value("i64", "%chunk")
    doubt = f.let("float", f"load float, {f.offset(f.param(0, 'ptr'), f.op('udiv', chunk, f.param(2)), 'float')}")

    def multiply() -> list[Value]:
        f.do(f"call void {f.param(3, 'ptr').name}({f.offset(Value('ptr', '%params'), i64(4), 'i64')}, {chunk})")
        return []

    f.branch(f.compare("fcmp olt", f.cast("fpext", doubt, "double"), f.param(1, "double")), list, multiply)
    return f.text()
