"""A child has only the thread that forked, whatever the others were in the middle of."""

import gc
import os
import signal
import threading
import time

import numpy as np
import pytest

from opreg import core, functional, workspace
from opreg.base import forking
from opreg.formula import nodes
from opreg.nets import net
from opreg.registry import registry
from tests.support import run_op

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*")


def holds_in_child(check):
    if (pid := os.fork()) == 0:
        try:
            signal.alarm(30)
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    return os.waitpid(pid, 0)[1] == 0


def beside(work, check):
    """Forks while another thread is inside `work`, at the point where that calls its argument."""
    inside, go_on = threading.Event(), threading.Event()
    thread = threading.Thread(target=work, args=(lambda: (inside.set(), go_on.wait()),))
    thread.start()
    inside.wait()
    try:
        return holds_in_child(check)
    finally:
        go_on.set()
        thread.join()


def within(manager):
    def work(pause):
        with manager:
            pause()

    return work


@pytest.mark.parametrize("lock", [net._naming, nodes._interning])
def test_a_lock_of_another_thread_is_free(lock):
    assert beside(within(lock), lambda: core.Net("child") and functional.relu(np.float32([-1, 5, 2])).sum() == 7)


def test_a_running_predictor_can_be_used():
    pauses = []

    def copy(inputs, outputs):
        if pauses:
            pauses.pop()()
        outputs[0].feed(inputs[0].data)

    predict = core.Net("predict")
    predict.Python(copy)("x", "y")
    predictor = workspace.Predictor(core.Net("init"), predict)
    assert beside(
        lambda pause: (pauses.append(pause), predictor.run([np.ones(2)])),
        lambda: predictor.run([np.full(2, 3.0)])[0].tolist() == [3, 3],
    )


def test_the_collector_is_on_again():
    assert beside(within(forking.paused_collection()), gc.isenabled)


def test_the_users_own_choice_to_stop_the_collector_stands():
    gc.disable()
    try:
        assert beside(within(forking.paused_collection()), lambda: not gc.isenabled())
    finally:
        gc.enable()


def test_the_thread_that_forks_keeps_its_locks():
    lock = forking.new_lock()
    with lock:
        assert holds_in_child(lambda: lock.release() is None)


def test_a_fork_waits_for_a_plug_in(monkeypatch):
    inside, loaded = threading.Event(), []
    monkeypatch.setattr(registry, "_providers", [lambda: (inside.set(), time.sleep(0.2), loaded.append(True))])
    thread = threading.Thread(target=registry.names)
    thread.start()
    inside.wait()
    assert holds_in_child(lambda: loaded and "Relu" in registry.names())
    thread.join()


def test_a_sum_that_the_fork_cut_short_starts_afresh():
    x, stop = np.ones(1 << 22, np.float32), threading.Event()
    summing = core.Net("summing")
    summing.SumElements("x", "total")
    workspace.FeedBlob("x", x)
    workspace.CreateNet(summing)
    workspace.RunNet(summing)

    def keep_running():
        while not stop.is_set():
            workspace.RunNet(summing, 20)

    thread = threading.Thread(target=keep_running)
    thread.start()
    try:
        for _ in range(5):
            assert holds_in_child(lambda: workspace.RunNet(summing) and workspace.FetchBlob("total") == x.size)
    finally:
        stop.set()
        thread.join()
    assert run_op("SumElements", x) == x.size
