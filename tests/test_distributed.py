import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from opreg import OpregError, core, distributed, optimizer, workspace
from tests.support import ROOT, needs, needs_program
from tests.training import classifier, start, train


def two_ranks(*arguments):
    needs("mpi4py")
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or needs_program("mpiexec")
    launcher = [mpiexec, "-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo", "-n", "2"]
    command = [*launcher, sys.executable, *arguments]
    environment = os.environ | {"OPREG_NUM_THREADS": "1", "MPIEXEC_TIMEOUT": "100"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=120)
    assert "timed out" not in (done.stdout + done.stderr).lower()
    return done


def test_two_ranks_on_half_batches_match_one_process(tmp_path):
    done = two_ranks("-m", "tests.ranks", "train", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    model = classifier(seed=0)
    optimizer.build_sgd(model, 0.1, momentum=0.9)
    start(model)
    first, second = np.load(tmp_path / "0.npz"), np.load(tmp_path / "1.npz")
    for name, expected in train(model, range(20)).items():
        np.testing.assert_allclose(first[name], expected, rtol=0, atol=1e-5)
        np.testing.assert_array_equal(first[name], second[name])


@pytest.mark.parametrize(
    ("scenario", "words"),
    [("raises", "ValueError: bad batch"), ("exits", "rank 1 has exited"), ("differs", "differ in the operator")],
)
def test_a_rank_that_fails_ends_the_job(scenario, words):
    done = two_ranks("-m", "tests.ranks", scenario)
    assert done.returncode != 0
    assert words in done.stderr, done.stdout + done.stderr


OWN_MPI = """
from mpi4py import MPI
from tests.support import run_op
run_op("Allreduce", [1 / MPI.COMM_WORLD.rank])
"""


def test_a_rank_that_started_mpi_itself_and_raises_ends_the_job():
    done = two_ranks("-c", OWN_MPI)
    assert done.returncode != 0
    assert "ZeroDivisionError" in done.stderr


def test_shapes_are_inferred_without_mpi():
    net = core.Net("exchange")
    net.Allreduce(net.Broadcast(["a", "b"], ["c", "d"]), ["c", "e"])
    shapes, _ = workspace.InferShapesAndTypes([net], {"a": [2, 3], "b": []})
    assert (shapes["c"], shapes["e"]) == ([2, 3], [])
    net.Allreduce(["a", "b"], ["f"])
    with pytest.raises(OpregError, match="an output for each"):
        workspace.InferShapesAndTypes([net], {"a": [2, 3], "b": []})


def test_averaging_after_the_update_is_refused():
    model = classifier()
    optimizer.build_sgd(model, 0.1)
    with pytest.raises(OpregError, match="before the optimizer"):
        distributed.data_parallel(model)
