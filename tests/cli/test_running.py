import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opreg import core
from opreg.cli import main
from opreg.proto import write_net
from tests.support import DATA, cli


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = core.Net("small")
    net.LeakyRelu("X", "file", alpha=0.5).Log([], "L").Relu([], "Y")
    write_net(net.Proto(), "net.pbtxt")
    np.save("x.npy", np.array([-2, 1], "f"))
    np.save("pickled.npy", np.array([{}]))
    (tmp_path / "empty.pb").touch()
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-2])


def test_demo_learns_the_digits():
    done = subprocess.run([sys.executable, "-m", "opreg", "demo"], capture_output=True, text=True, check=True)
    label, _, accuracy = done.stdout.splitlines()[-1].rpartition(" ")
    assert label == "test accuracy:" and float(accuracy) >= 0.95


def test_run_saves_or_prints():
    assert cli("run", "net.pbtxt", "--feed", "X=x.npy", "--fetch", "file", "--out", "y.npz").exit_code == 0
    assert_array_equal(np.load("y.npz")["file"], np.array([-1, 1], "f"), strict=True)
    assert cli("run", "net.pbtxt", "--feed", "X=x.npy").stdout == "Y: float32 (2,)\n[nan  0.]\n"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("absent.pb", "cannot read absent.pb"),
        ("empty.pb", "empty"),
        ("net.pbtxt", "'X' does not exist"),
        ("net.pbtxt --feed x=x.npy", "Did you mean 'X'"),
        ("net.pbtxt --feed X=cut.npy", "cut off"),
        ("net.pbtxt --feed X=pickled.npy", "plain arrays"),
        ("net.pbtxt --feed X=x.npy --fetch fiel", "Did you mean 'file'"),
        ("net.pbtxt --feed X=x.npy --out nowhere/y.npz", "cannot write nowhere/y.npz"),
        ("net.pbtxt --feed X=x.npy --check-finite", "op 1 (Log: file -> L): its output 'L' has 1 NaN"),
    ],
)
def test_bad_input_exits_with_1_and_leaves_the_output_file(args, words, tmp_path):
    (tmp_path / "y.npz").write_text("earlier")
    result = cli("run", "--out", "y.npz", *args.split())
    assert result.exit_code == 1 and words in result.stderr and "Traceback" not in result.output
    assert (tmp_path / "y.npz").read_text() == "earlier"


@pytest.mark.parametrize("args", ["run", "run net.pbtxt --feed x.npy", "fly", "source Relu --target z80"])
def test_bad_usage_exits_with_2(args):
    assert cli(*args.split()).exit_code == 2


@pytest.mark.parametrize("name", main.list_commands(None))
def test_help_has_an_example(name):
    assert f"opreg {name}" in cli(name, "--help").stdout.partition("Example")[2]


@pytest.mark.parametrize(("target", "words"), [("llvm", " x float>"), ("asm", "kernel:"), ("cuda", "__global__")])
@pytest.mark.parametrize("operator", ["LeakyRelu", "PReluGradient", "Softmax"])
def test_source(operator, target, words):
    result = cli("source", operator, "--target", target, "--dtype", "float16")
    assert result.exit_code == 0 and words in result.stdout


def test_profile_shows_fusion_and_rates():
    nets = DATA / "training" / "mlp_train.pbtxt", "--init", DATA / "training" / "mlp_init.pbtxt"
    result = cli("profile", *nets, "--shape", "data=8,64", "--shape", "label=8", "--runs", 2)
    assert all(words in result.stdout for words in ("FC#0 + LeakyRelu#1", "GB/s", "GFLOP/s"))
    assert re.search(r"^ *FC +\d+ +[\d.]+ +[\d.]+%$", result.stdout, re.MULTILINE)


def test_odd_file_names_and_a_damaged_header(tmp_path):
    np.savez("lr=1.npz", X=np.ones(2, "f"))
    assert cli("run", "net.pbtxt", "--feed", "lr=1.npz", "--out", "y.NPY").exit_code == 0
    assert_array_equal(np.load("y.NPY"), [0, 0])
    (tmp_path / "bad.npy").write_bytes((tmp_path / "x.npy").read_bytes().replace(b"(2,)", b"(2, "))
    result = cli("run", "net.pbtxt", "--feed", "X=bad.npy")
    assert result.exit_code == 1 and "bad.npy: not a .npy" in result.output
