"""A `Repair` as LLVM IR: it passes a chunk on to a contraction's kernel if that chunk's matrix is in doubt."""

from __future__ import annotations

from opreg.backends.cpu.ir import Function, Value, i64


def repair_source() -> str:
    """Its words: the doubts, their limit, the chunks of a matrix, the contraction's kernel, and that kernel's own."""
    f, chunk = Function("kernel"), Value("i64", "%chunk")
    doubt = f.let("float", f"load float, {f.offset(f.param(0, 'ptr'), f.op('udiv', chunk, f.param(2)), 'float')}")
    is_in_doubt = f.compare("fcmp uge", f.cast("fpext", doubt, "double"), f.param(1, "double"))
    kernel, words = f.param(3, "ptr"), f.offset(Value("ptr", "%params"), i64(4), "i64")
    f.when(is_in_doubt, lambda: f.do(f"call void {kernel.name}({words}, {chunk})"))
    return f.text()
