"""LLVM functions on a thread's floating-point state, for code that other libraries' threads call.

    i64 @reset_float_modes()        rounds to nearest, keeps subnormals and traps nothing; gives the modes before
    void @set_float_modes(i64)      takes what the first gave
    void @clear_float_flags()       forgets that anything overflowed or was invalid

They use the processor's registers, since C libraries disagree on <fenv.h>'s constants. `llvm.reset.fpenv` is no way
out: on ARM it passes glibc's FE_DFL_ENV, -1, to any library, and Apple's and Microsoft's take that for an address.
"""

from __future__ import annotations

from opreg.backends.cpu.target import Target

# MXCSR has the flags in its lowest six bits, and is 0x1F80 in a new process. Kernels do not use the x87.
_X86 = """
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)

define internal i64 @mxcsr() nounwind {
  %slot = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %slot)
  %bits = load i32, ptr %slot
  %wide = zext i32 %bits to i64
  ret i64 %wide
}

define internal void @set_float_modes(i64 %modes) nounwind {
  %slot = alloca i32
  %bits = trunc i64 %modes to i32
  store i32 %bits, ptr %slot
  call void @llvm.x86.sse.ldmxcsr(ptr %slot)
  ret void
}

define internal i64 @reset_float_modes() nounwind {
  %before = call i64 @mxcsr()
  call void @set_float_modes(i64 u0x1F80)
  ret i64 %before
}

define internal void @clear_float_flags() nounwind {
  %before = call i64 @mxcsr()
  %modes = and i64 %before, u0xFFFFFFC0
  call void @set_float_modes(i64 %modes)
  ret void
}
"""
# FPCR has the modes and FPSR the flags. Both are 0 in a new process.
_ARM = """
declare i64 @llvm.aarch64.get.fpcr()
declare void @llvm.aarch64.set.fpcr(i64)
declare void @llvm.aarch64.set.fpsr(i64)

define internal void @set_float_modes(i64 %modes) nounwind {
  call void @llvm.aarch64.set.fpcr(i64 %modes)
  ret void
}

define internal i64 @reset_float_modes() nounwind {
  %before = call i64 @llvm.aarch64.get.fpcr()
  call void @llvm.aarch64.set.fpcr(i64 0)
  ret i64 %before
}

define internal void @clear_float_flags() nounwind {
  call void @llvm.aarch64.set.fpsr(i64 0)
  ret void
}
"""
# XLA flushes subnormals on x86 and ARM only. Other processors run Linux, whose C libraries ignore unknown flags.
_OTHER = """
declare i32 @feclearexcept(i32)

define internal void @set_float_modes(i64 %modes) nounwind {
  ret void
}

define internal i64 @reset_float_modes() nounwind {
  ret i64 0
}

define internal void @clear_float_flags() nounwind {
  %status = call i32 @feclearexcept(i32 -1)
  ret void
}
"""


def float_state_functions(target: Target) -> str:
    return _X86 if target.is_x86 else _ARM if target.is_arm else _OTHER
