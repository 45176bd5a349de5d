"""Which changes to XLA's c_api.h are followed, and which are refused."""

import re
from pathlib import Path

import pytest

from opreg import OpregError
from tests.support import needs

jax, checked_version = needs("jax"), needs("opreg.jax.header").checked_version
HEADER = Path(jax.ffi.include_dir(), "xla", "ffi", "api", "c_api.h").read_text()


def edited(old, new):
    header, count = re.subn(old, new, HEADER)
    assert count
    return header


def test_a_later_minor_version_is_followed():
    assert checked_version(edited(r"(define XLA_FFI_API_MINOR) \d+", r"\1 41")) == (0, 41)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r"XLA_FFI_(Extension_Base|InternalExtension)\b", "XLA_FFI_Link"),
        (r"XLA_FFI_ExecutionStage\b", "XLA_FFI_Phase"),
        (r"XLA_FFI_Args args;", "XLA_FFI_Args operands;"),
        (r"int major_version;", "int32_t major_version; /* out; always */"),
        (r"int64_t\* dims;", "int64_t* dims; double added[3];"),
        (r"XLA_FFI_Attrs attrs;", "XLA_FFI_Attrs attrs; XLA_FFI_Unheard_Of added;"),
        (r"XLA_FFI_DataType dtype;", "XLA_FFI_DataType dtype; int in_the_padding;"),
    ],
)
def test_changes_that_move_nothing_are_followed(old, new):
    assert checked_version(edited(old, new)) == checked_version(HEADER)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("define XLA_FFI_API_MAJOR 0", "define XLA_FFI_API_MAJOR 1", r"has version 1\.\d+, and opreg knows 0\.x"),
        ("define XLA_FFI_API_MINOR", "define XLA_FFI_API_SMALL", "has no XLA_FFI_API_MINOR"),
        ("XLA_FFI_Args args;", "void* added; XLA_FFI_Args args;", "XLA_FFI_CallFrame, with no args.size at byte 56"),
        ("XLA_FFI_Args args;", "char added[8]; XLA_FFI_Args args;", "XLA_FFI_CallFrame"),
        (r"void\*\* args;", "void** args; int added;", "XLA_FFI_CallFrame, with no rets.size"),
        (r"(XLA_FFI_Args args;)(\s+)(XLA_FFI_Rets rets;)", r"\3\2\1", "XLA_FFI_CallFrame"),
        ("int64_t size;", "int32_t size;", "XLA_FFI_CallFrame"),
        (r"void\* data;", "void* added; void* data;", "XLA_FFI_Buffer"),
        ("typedef uint32_t XLA_FFI_Handler_Traits", "typedef uint64_t XLA_FFI_Handler_Traits", "XLA_FFI_Metadata"),
        ("internal_api;", "internal_api; void* added;", "XLA_FFI_Api"),
    ],
)
def test_another_major_version_or_layout_is_refused(old, new, message):
    with pytest.raises(OpregError, match=f'{message}.*engine="lax"'):
        checked_version(edited(old, new))
