import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opreg
from opreg import core, functional, workspace

THREADED_NET = """
import os, signal, threading, time
import numpy as np, opreg
from opreg import core, workspace
opreg.set_num_threads(2)
workspace.FeedBlob("x", np.full(1 << 21, -2, "f"))
net = core.Net("n")
net.LeakyRelu("x", "y", alpha=0.5)
workspace.CreateNet(net)
workspace.RunNet(net, 5)
assert threading.active_count() == 2
"""


def python(script, **env):
    command = [sys.executable, "-W", "ignore", "-c", script]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_workers_sleep_when_idle():
    script = """
def state():
    worker = threading.enumerate()[1].native_id
    return open(f"/proc/self/task/{worker}/stat").read().rpartition(")")[2].split()[0]
while state() != "S":
    time.sleep(0.01)
print({state() for _ in range(200)})
"""
    assert python(THREADED_NET + script) == "{'S'}"


def test_a_forked_child_gets_workers_of_its_own():
    script = """
if (child := os.fork()) == 0:
    workspace.FeedBlob("x", np.full(1 << 21, -4, "f"))
    workspace.RunNet(net, 5)
    os._exit(int((workspace.FetchBlob("y") != -2).any() or threading.active_count() != 2))
print(os.waitpid(child, 0)[1])
"""
    assert python(THREADED_NET + script) == "0"


def test_a_child_forked_while_another_thread_compiles_can_plan():
    script = """
from opreg.backends.cpu import CpuBackend
prepare, inside = CpuBackend.prepare, threading.Event()
CpuBackend.prepare = lambda *args: (inside.set(), time.sleep(100))
relu = core.CreateOperator("Relu", "x", "y")
threading.Thread(target=workspace.RunOperatorOnce, args=(relu,), daemon=True).start()
inside.wait()
if (child := os.fork()) == 0:
    signal.alarm(30)
    CpuBackend.prepare = prepare
    workspace.RunOperatorOnce(relu)
    os._exit(int(workspace.FetchBlob("y").any()))
print(os.waitpid(child, 0)[1])
"""
    assert python(THREADED_NET + script) == "0"


def test_a_net_still_follows_its_input_after_an_interrupted_feed(monkeypatch):
    def interrupt(binding):
        raise KeyboardInterrupt

    net = core.Net("interrupted")
    net.Negative("x", "y")
    workspace.FeedBlob("x", np.ones(2))
    workspace.CreateNet(net)
    workspace.RunNet(net)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("opreg.runtime.binding.Binding.release", interrupt)
        workspace.FeedBlob("x", np.ones(3))
    workspace.FeedBlob("x", np.full(3, 5.0))
    workspace.RunNet(net)
    assert workspace.FetchBlob("y").tolist() == [-5, -5, -5]


def test_ctrl_c_stops_a_long_run():
    script = """
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    workspace.RunNet(net, 10**12)
except KeyboardInterrupt:
    workspace.RunNet(net)
    print(workspace.FetchBlob("y")[-1])
"""
    assert python(THREADED_NET + script) == "-1.0"


def test_thread_count_comes_from_the_environment_and_reaches_the_blas():
    script = """
import numpy, opreg, threadpoolctl
before = opreg.get_num_threads()
opreg.set_num_threads(1)
print(before, {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} <= {1})
"""
    assert python(script, OPREG_NUM_THREADS="", OMP_NUM_THREADS="3") == "3 True"
    assert python(script, OPREG_NUM_THREADS="5", OMP_NUM_THREADS="3") == "5 True"
    with pytest.raises(opreg.OpregError, match="from 1 to"):
        opreg.set_num_threads(0)


def test_workspaces_and_functions_run_from_several_threads(monkeypatch):
    monkeypatch.setattr(opreg.backends.threads, "_chosen", 2)

    def work(number):
        with workspace.WorkspaceGuard(f"thread {number}"):
            net = core.Net("threaded")
            net.LeakyRelu("x", "y", alpha=0.5)
            workspace.CreateNet(net, input_blobs="x")
            right = []
            for step in range(30):
                x = np.full(400_000 + step % 2, -2.0 * (number + step), "f")
                workspace.FeedBlob("x", x)
                workspace.RunNet(net)
                right += [np.array_equal(y, x / 2) for y in (workspace.FetchBlob("y"), functional.leaky_relu(x, 0.5))]
            workspace.ResetWorkspace()
        return all(right)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))
    assert workspace.CurrentWorkspace() == "default"


def test_start_up_imports_no_extra_and_the_reference_back_end_no_llvm():
    script = """
import sys, opreg
from opreg import core, functional, workspace
print(functional.relu6([7.0]), {"cupy", "torch", "click", "rich", "ml_dtypes", "llvmlite"} & set(sys.modules))
"""
    assert python(script, OPREG_BACKEND="numpy") == "[6.] set()"
