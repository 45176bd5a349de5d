"""Launches for the paths that only the CUDA back end has, beside those that every back end runs."""

from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
import pytest

from opreg.backends import backend_for, cuda
from opreg.backends.cuda.schedule import schedule
from opreg.backends.reference import ReferenceBackend
from opreg.base import dtypes
from opreg.formula.nodes import MEAN, node, rarely, select
from opreg.ir.kernel import Access
from tests.backends import launches
from tests.backends.launches import SCALAR, X, Y, access, by_rows, launch, product_and_sum

FULL = Access(0, (1,))
# Between them these have every layout, with whole packs and without.
LAYOUTS = ["leaky-float16-1027", "leaky-float32-64", "prelu-splits", "two-reductions-(300, 9)", "columns-whole"]
LAYOUTS += ["windows-max", "seven-axes", "row-with-label", "rows-3-1000", "rows-2-40001", "careful-sum"]


def two_reductions(shape, dtype):
    """As in the gradient of a sum whose operands are broadcast along different axes."""
    full, rows, columns = access(shape, [1, 1]), access(shape, [1, 0]), access(shape, [0, 1])
    writes = [(dtype, rows, X, "sum"), (dtype, full, X + 1), (dtype, columns, X * 2, "sum"), (dtype, rows, X, "max")]
    return launch(shape, dtypes.compute_type(dtype), [(dtype, full)], writes, divisor=4.0)


def windows(dtype, kind):
    """Overlapping 3 x 3 windows, 2 apart, as pooling reads them."""
    shape = (2, 3, 4, 5, 3, 3)
    read, write = Access(7, (400, 121, 22, 2, 11, 1)), access(shape, [1, 1, 1, 1, 0, 0])._replace(offset=3)
    return launch(shape, dtypes.compute_type(dtype), [(dtype, read)], [(dtype, write, X, kind)])


def many_operands(dtype):
    total = reduce(add, (node("load", value=number) for number in range(31)))
    return launch((77,), dtypes.compute_type(dtype), [(dtype, FULL)] * 31, [(dtype, FULL, total)])


def seven_axes():
    shape = (2, 3, 1, 2, 5, 3, 6)
    reads = [("float32", access(shape, [1, 0, 1, 0, 1, 0, 1])), ("int16", Access(5, (1, 2, 0, 6, 12, 60, 180)))]
    return launch(shape, "float32", reads, [("float16", access(shape, [1] * 7), X * Y)])


def row_with_label(rows, columns):
    shape, one = (rows, columns), access((rows, columns), [1, 0])
    picked = select(node("eq", node("column"), Y), X, 0)
    writes = [("float16", access(shape, [1, 1]), picked), ("float32", one, node("row_sum", picked) + Y)]
    return launch(shape, "float32", [("float16", access(shape, [1, 1])), ("int32", one)], writes)


def mean_beside_sum(rows, columns):
    full = access((rows, columns), [1, 1])
    value = X - node("row_sum", X, value=MEAN) + node("row_sum", X * X) / columns
    return launch((rows, columns), "float32", [("float32", full)], [("float32", full, value)])


def careful_sum():
    shape, value = (3, 1001), rarely(X > 8, X * Y, X - Y)
    full, rows = access(shape, [1, 1]), access(shape, [1, 0])
    writes = [("float16", full, value), ("float16", rows, value, "sum")]
    return launch(shape, "float32", [("float16", full), ("float16", rows)], writes)


def cases():
    found = launches.cases()
    for shape, kept in [((3, 0), (0, 1)), ((3, 0), (1, 0)), ((0,), (0,)), ((1,), (1,)), ((300, 2), (1, 0))]:
        found[f"max-{shape}-{kept}"] = product_and_sum(shape, kept, "float16", "max")
    for length in (17, 100, 250, 600, 1100, 2500):  # teams of 2 to 256 threads
        found[f"team-{length}"] = product_and_sum((7, length), (1, 0), "float32")
    found["finish-splits-again"] = product_and_sum((600_000, 1), (0, 1), "float64", "min")
    found["prelu-splits"] = product_and_sum((40, 3, 1800), (0, 1, 0), "float32")
    for shape in [(5, 7), (300, 9), (2, 70_000)]:
        found[f"two-reductions-{shape}"] = two_reductions(shape, "float32")
    found["windows-max"], found["windows-sum"] = windows("bfloat16", "max"), windows("int8", "sum")
    found["operands-float16"], found["operands-float64"] = many_operands("float16"), many_operands("float64")
    found["seven-axes"] = seven_axes()
    found["fill"] = launch((19,), "int64", [], [("int64", FULL, SCALAR), ("bool", FULL, SCALAR)], [2**60 + 1])
    found["count"] = launch((19,), "float32", [], [("int32", FULL, node("column") * SCALAR)], [3.0])
    found["stored"] = launch(
        (19,), "float32", [("int8", FULL)], [("float32", FULL, node("stored", X / 7, value="float16"))]
    )
    for rows, columns in [(0, 3), (3, 0), (700, 3), (3, 1000), (2, 16_381), (2, 40_001), (1, 70_000)]:
        found[f"rows-{rows}-{columns}"] = by_rows(rows, columns, "float32")
    found["row-with-label"], found["long-row-with-label"] = row_with_label(33, 21), row_with_label(3, 20_000)
    found["mean"], found["long-mean"] = mean_beside_sum(33, 21), mean_beside_sum(2, 40_001)
    found["columns-whole"], found["careful-sum"] = product_and_sum((301, 24), (0, 1), "bfloat16"), careful_sum()
    return found


@contextmanager
def as_if_large():
    """Small tensors get the 64-bit offsets, and the two packs in flight, of large ones."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(schedule.__globals__, "_MANY_PACKS", 0)
        patch.setitem(schedule.__globals__, "_MAX_32_BIT_OFFSET", 0)
        patch.setattr(cuda, "_schedule", schedule)
        yield


def compile_together(chosen):
    """For aligned arrays and for others. The host runner then builds them all in one go."""
    for case in chosen:
        for grid in schedule(case).grids:
            for variant in (grid.variant, replace(grid.variant, whole=False)):
                backend_for(0)._function(variant)


def run_reference(case, buffers, numbers=None):
    ReferenceBackend().prepare([(case, numbers or range(len(buffers)))])(buffers)()


def on_device(backend, values):
    array = backend.empty(values.shape, values.dtype.name)
    backend.assign(array, values)
    return array


def run(backend, case, buffers, numbers=None):
    """The buffers' contents after the launch, each in device memory of its exact size."""
    arrays = [on_device(backend, values) for values in buffers]
    backend.prepare([(case, numbers or range(len(arrays)))])(arrays)()
    return [backend.to_host(array) for array in arrays]


def check_between_guards(backend, case, shift):
    """Runs twice, on views that start `shift` elements past an aligned address."""
    (expected, parts), (given, _) = (launches.make_buffers(case, shift=shift) for _ in range(2))
    run_reference(case, parts)
    whole = [on_device(backend, values) for values in given]
    views = [
        backend.view(array, part.dtype.name, part.shape, Access(64 + shift, (1,))) for array, part in zip(whole, parts)
    ]
    binder = backend.prepare([(case, range(len(views)))])
    for _ in range(2):
        binder(views)()
    for array, values in zip(whole, expected):
        np.testing.assert_array_equal(backend.to_host(array), values)
