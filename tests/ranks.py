"""What each of two ranks runs: `python -m tests.ranks SCENARIO`."""

import os
import sys

import numpy as np

from opreg import distributed, optimizer
from opreg.base import dtypes
from tests import training
from tests.support import run_op

RANK = int(os.environ["PMI_RANK"])  # Asking opreg would start MPI, which importing must have done.


def check_operators():
    def tensors(rank, names):
        return [
            np.full(shape, 1 + 2 * rank).astype(dtypes.numpy_dtype(n)) for n in names for shape in [(2, 3), (), (0,)]
        ]

    for op_type, names, args, like_rank in [
        ("Allreduce", dtypes.FLOATS + dtypes.INTEGERS, {}, 1.5),
        ("Allreduce", dtypes.FLOATS, {"average": 1, "bucket_bytes": 16}, 0.5),
        ("Broadcast", dtypes.ALL, {"root": 1}, 1),
    ]:
        results = run_op(op_type, *tensors(RANK, names), outputs=3 * len(names), **args)
        for found, expected in zip(results, tensors(like_rank, names), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)
    assert run_op("Allreduce", np.float16([60000]), average=1) == 60000


def train(folder):
    check_operators()
    model = training.classifier(seed=RANK)
    distributed.data_parallel(model, bucket_bytes=128)
    optimizer.build_sgd(model, 0.1, momentum=0.9)
    training.start(model)
    np.savez(
        f"{folder}/{RANK}.npz", **training.train(model, range(20), slice(distributed.rank(), None, distributed.size()))
    )


def raises():
    if RANK == 1:
        raise ValueError("bad batch")
    run_op("Allreduce", np.ones(2))


def exits():
    run_op("Allreduce", np.ones(2))
    if RANK == 1:
        sys.exit(0)
    run_op("Allreduce", np.ones(2))


def differs():
    run_op("Allreduce", np.ones(2 + RANK))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
