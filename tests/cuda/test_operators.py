"""Every registered operator on CUDA: against its schema's example, against recordings, and against the CPU."""

import json
from contextlib import suppress

import numpy as np
import pytest

from opreg import core, workspace
from opreg.registry import registry
from tests import test_recordings as recordings
from tests.cuda.cases import compile_together
from tests.cuda.operators import CPU, CUDA, build, has_kernels, jobs, only_recording, registered_launches, results
from tests.support import DATA

TOLERANCE = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 2e-6, "float64": 1e-13}


def test_every_operator_is_enrolled():
    of_one_type = [job for job in jobs() if job.dtype not in ("float16", "bfloat16", "float64")]
    enrolled = {op.type for job in of_one_type for op in build(job, CPU)[0].Proto().op}
    elsewhere = {"Allreduce", "Broadcast", "CopyCPUToGPU", "CopyGPUToCPU", "CreateMutex"}  # in test_placement.py
    wanted = {
        each.name for each in registry.schemas() if has_kernels(each) and "cuda" in registry.entry(each.name).devices
    }
    missing = sorted(wanted - enrolled - elsewhere)
    assert not missing, f"no example in a schema reaches {missing}"


def check(job):
    found, tolerance = results(job, CUDA), TOLERANCE.get(job.dtype, 0)
    for ours, values in zip(found, job.expected):
        rough = max(4 * tolerance, 1e-5)  # Examples have few digits, and 16-bit types round their inputs.
        np.testing.assert_allclose(ours.astype("d"), np.array(values, "d"), rough, rough)
    if registry.schema(job.type).family == "activation" and job.inputs and found[0].shape == job.inputs[0].shape:
        assert np.isnan(found[0][np.isnan(job.inputs[0])]).all()
    assert [each.tobytes() for each in results(job, CUDA, shift=1)] == [each.tobytes() for each in found]
    for ours, theirs in zip(found, results(job, CPU), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        bound = TOLERANCE.get(ours.dtype.name, 0)
        np.testing.assert_allclose(ours.astype("d"), theirs.astype("d"), bound, bound)


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_operators_and_gradients_give_their_examples_and_the_cpus_values(cupy):
    compile_together(launch for launch, _ in registered_launches())
    faults = []
    for job in jobs():
        try:
            check(job)
        except AssertionError as error:
            faults.append(f"{job}: {error}")
    assert not faults, "\n".join(faults)


def recorded(file):
    return json.loads((DATA / file).read_text())


def replay_all():
    replays = [(recordings.test_edge_values, case) for case in recorded("edge-cases.json") if "expect" in case]
    replays += [(recordings.test_chainer_to_second_order, case) for case in recorded("chainer_ops.json")]
    for case in recorded("caffe2_ops.json"):
        if case["group"] == "activation":
            replays.append((recordings.test_caffe2_outputs, case))
            if "gradient_ops" in case:
                replays.append((recordings.test_our_gradient_definitions_give_caffe2s_values, case))
    return replays


def replay(test, case):
    workspace.ResetWorkspace()
    with core.DeviceScope(CUDA):
        test(case)


def test_activations_give_the_recorded_values(cupy):
    with only_recording() as launches:
        for each in replay_all():
            with suppress(AssertionError):
                replay(*each)
    compile_together(launches)
    for each in replay_all():
        replay(*each)
