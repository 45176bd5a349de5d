"""Launches that exercise every path of a back end, and a way to run them between guard zones."""

import numpy as np

from opreg.base import dtypes
from opreg.formula.nodes import node, select
from opreg.ir.kernel import Access, Kernel, Launch, Read, Write, dense_strides, inner_mode

X, Y = node("load", value=0), node("load", value=1)
SCALAR = node("scalar", value=0)

_NUDGES = (0, *(sign * 2.0**-digits for sign in (1, -1) for digits in (7, 10, 23, 52)))


def access(shape, kept):
    """Dense over the axes marked 1, broadcast over those marked 0."""
    strides = dense_strides(tuple(size if keep else 1 for size, keep in zip(shape, kept)))
    return Access(0, tuple(stride * keep for stride, keep in zip(strides, kept)))


def launch(shape, compute, reads, writes, scalars=(), divisor=1.0):
    """`reads` are (dtype, access); `writes` are (dtype, access, value[, reduce])."""
    kernel = Kernel(
        compute,
        tuple(Read(dtype, inner_mode(where)) for dtype, where in reads),
        tuple(Write(dtype, inner_mode(where), *rest) for dtype, where, *rest in writes),
        len(scalars),
    )
    return Launch(kernel, shape, tuple(each[1] for each in (*reads, *writes)), tuple(scalars), divisor)


def span(shape, where):
    if any(size == 0 and stride for size, stride in zip(shape, where.strides)):
        return 0
    return where.offset + 1 + sum((size - 1) * stride for size, stride in zip(shape, where.strides))


def leaky(size, dtype):
    full = Access(0, (1,))
    value = select(X < 0, SCALAR * X, X)
    return launch((size,), dtypes.compute_type(dtype), [(dtype, full)], [(dtype, full, value)], [0.25])


def product_and_sum(shape, kept, dtype, reduce="sum"):
    full, part = access(shape, [1] * len(shape)), access(shape, kept)
    writes = [(dtype, full, X * Y), (dtype, part, X - Y, reduce)]
    return launch(shape, dtypes.compute_type(dtype), [(dtype, full), (dtype, part)], writes)


def transposed(rows, columns, dtype, scatter):
    accesses = [Access(0, (1, rows)), Access(0, (columns, 1))]
    source, target = reversed(accesses) if scatter else accesses
    return launch((rows, columns), dtypes.compute_type(dtype), [(dtype, source)], [(dtype, target, X)])


def by_rows(rows, columns, dtype):
    shape = (rows, columns)
    shifted = X - node("row_max", X)
    first = node("row_min", select(shifted < 0, float("inf"), node("column")))
    writes = [
        (dtype, access(shape, [1, 1]), shifted + node("row_sum", shifted)),
        ("int32", access(shape, [1, 0]), first),
    ]
    return launch(shape, dtypes.compute_type(dtype), [(dtype, access(shape, [1, 1]))], writes)


def cast(source, target):
    full = Access(0, (1,))
    return launch((37,), dtypes.compute_type(source), [(source, full)], [(target, full, X)])


def around_the_ends(source, target):
    """Floats on both sides of an integer type's limits, and what a cast must make of them."""
    low, high = int(np.iinfo(target).min), int(np.iinfo(target).max)
    near = [(end + step) * (1 + ratio) for end in (low, high) for step in (-1, -0.5, 0, 0.5, 1) for ratio in _NUDGES]
    with np.errstate(over="ignore"):
        x = np.array([*near, 300, -7, -0.9, 1e30, -1e30, np.inf, -np.inf, np.nan]).astype(dtypes.numpy_dtype(source))
    return x, [int(min(max(value, low), high)) if value == value else 0 for value in x.astype("d").tolist()]


def cases():
    found = {}
    for dtype in dtypes.FLOATS:
        for size in (0, 1, 7, 8, 9, 15, 16, 17, 63, 64, 65, 1027, 70_001):
            found[f"leaky-{dtype}-{size}"] = leaky(size, dtype)
    patterns = [
        ((5, 3, 37), (0, 1, 0)),
        ((41, 13), (0, 1)),
        ((41, 13), (1, 0)),
        ((100_003,), (0,)),
        ((3, 70_001), (1, 0)),
        ((2, 70_001), (0, 1)),
        ((9000, 11), (0, 1)),
        ((2, 3, 4, 5, 6), (1, 0, 1, 0, 1)),
        ((0, 3), (0, 1)),
    ]
    for shape, kept in patterns:
        for dtype, reduce in [("float32", "sum"), ("float16", "max"), ("float64", "min"), ("int32", "sum")]:
            found[f"{reduce}-{dtype}-{shape}-{kept}"] = product_and_sum(shape, kept, dtype, reduce)
    for dtype in ("float16", "float32", "float64", "int8"):
        for scatter in (False, True):
            found[f"transpose-{dtype}-{scatter}"] = transposed(13, 43, dtype, scatter)
    for dtype in ("float32", "float64"):
        for columns in (1, 10, 77, 5000):
            found[f"rows-{dtype}-{columns}"] = by_rows(5, columns, dtype)
    for dtype in dtypes.ALL:
        for other in ("float32", "float64", "int64"):
            found[f"cast-{dtype}-{other}"], found[f"cast-{other}-{dtype}"] = cast(dtype, other), cast(other, dtype)
    return found


def make_buffers(case, seed=0, shift=0):
    """Each buffer is a slice of a longer array, so that a stray store shows. Small whole numbers add exactly."""
    rng = np.random.default_rng(seed)
    whole = []
    for operand, where in zip([*case.kernel.reads, *case.kernel.writes], case.accesses):
        values = rng.integers(-9, 10, span(case.shape, where) + 128 + shift)
        whole.append(values.astype(dtypes.numpy_dtype(operand.dtype)))
    return whole, [array[64 + shift : -64] for array in whole]
