"""What is saved means the same in a process that has defined nothing, or something else."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import opreg
from opreg import GradientError, OpregError, brew, core, functional, workspace
from opreg.predictor import mobile_exporter, predictor_exporter
from opreg.proto import caffe2_pb2, read_net, write_net
from opreg.registry import registry
from tests.custom.test_replacing import built, result
from tests.support import DATA


def as_in_a_new_process():
    registry.restore(replace(registry.state, users={}, retired={}))


def by_file(suffix):
    def save(net, folder):
        write_net(net.Proto(), folder / f"net{suffix}")
        return lambda: read_net(folder / f"net{suffix}")

    return save


def by_predictor_file(net, folder):
    meta = predictor_exporter.PredictorExportMeta(net, [], ["x"], ["y"])
    predictor_exporter.save_to_db("minidb", folder / "db", meta)
    return lambda: predictor_exporter.prepare_prediction_net(folder / "db", "minidb")


def by_bytes(dump, load):
    return lambda net, folder: (lambda saved: lambda: load(saved))(dump(net))


WAYS = {
    "binary": by_file(".pb"),
    "text": by_file(".pbtxt"),
    "predictor": by_predictor_file,
    "pickle": by_bytes(pickle.dumps, pickle.loads),
    "bytes": by_bytes(lambda net: net.Proto().SerializeToString(), bytes),
    "export": by_bytes(lambda net: mobile_exporter.Export(workspace, net, [])[1].SerializeToString(), bytes),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_net_carries_each_formula_and_knows_its_built_ins(way, tmp_path):
    net = core.Net("n")
    net.Cube("x", "a")
    opreg.define("Cube", "X**3 / 4")
    net.Cube("a", "a")
    opreg.define("Inner", "X + 1")
    opreg.define("Cube", "k * Inner(X)", k=1.0)
    net.Sqr(net.Cube("a", "b", k=2.0), "y")
    opreg.define("Cube", "-X")
    load = WAYS[way](net, tmp_path)
    for names in ([], ["Cube", "Sqr", "Inner"]):
        as_in_a_new_process()
        for name in names:
            opreg.define(name, "0 * X")
        assert result(load()) == 258**2
        again = core.Net("again").AppendNet(load())
        assert result(again, again.AddGradientOperators(["y"])["x"]) == 2 * 258 * 2 * 48 * 12
        assert registry.is_users("Cube") == bool(names)


def test_gradient_operators_travel_too():
    opreg.define("Power", "X**4")
    net = built("Power")
    second = net.AddGradientOperators([net.AddGradientOperators(["y"])["x"]])["x"]
    as_in_a_new_process()
    assert result(net.Proto().SerializeToString(), second) == 48


@pytest.mark.parametrize("way", WAYS)
def test_an_operator_in_python_is_refused_until_it_is_registered(way, tmp_path):
    opreg.operator("Cube")(lambda X: X + 1)
    load = WAYS[way](built("Cube"), tmp_path)
    as_in_a_new_process()
    for _ in range(2):
        with pytest.raises(OpregError, match="Cube was saved as an operator of your own"):
            result(load())
        opreg.define("Cube", "7 * X")
    opreg.operator("Cube")(lambda X: 1 + X)
    assert result(load()) == 3


@pytest.mark.parametrize("way", ["binary", "pickle"])
def test_a_formula_runs_without_its_maker_but_gets_no_other_gradient(way, tmp_path):
    def add_maker():
        opreg.gradient_maker("Step")(lambda op: op.pass_gradient(0) or [])

    opreg.define("Step", "floor(X)")
    net = built("Step")
    add_maker()
    load = WAYS[way](net, tmp_path)
    as_in_a_new_process()
    net = core.Net("n").AppendNet(load())
    assert result(net) == 2
    with pytest.raises(GradientError, match="saved with a gradient maker"):
        net.AddGradientOperators(["y"])
    opreg.define("Step", "floor(X)")
    add_maker()
    assert result(net, net.AddGradientOperators(["y"])["x"]) == 1


def test_a_definition_that_says_nothing_means_its_name():
    bare = caffe2_pb2.NetDef(op=[caffe2_pb2.OperatorDef(type="Cube", input=["x"], output=["y"], domain="aten")])
    assert result(bare) == 8
    opreg.define("Cube", "X + 1")
    assert result(bare) == 3


@pytest.mark.parametrize("mark", ["", "{", "[]", '{"operator": "Cube", "learn": [], "future": 1}', "[" * 9999])
def test_a_damaged_mark_is_refused(mark):
    net = built("Cube")
    net.Proto().op[0].domain = f"opreg:{mark}"
    with pytest.raises(OpregError, match=r"op 0 .* damaged, or from a later version"):
        result(net)


def test_a_ufunc_and_a_net_run_in_a_worker():
    opreg.define("Cube", "a * X", a=2.0)
    saved = opreg.ufunc("Cube"), opreg.ufunc("Cube", a=3.0), built("Cube"), np.add
    opreg.define("Cube", "-X")
    script = """if True:
        import pickle, sys
        free, fixed, net, add = pickle.load(sys.stdin.buffer)
        from opreg import workspace
        workspace.FeedBlob("x", 5.0), workspace.RunNetOnce(net)
        print(free(5.0, 4.0), fixed(5.0), workspace.FetchBlob("y"), add(1, 2))
    """
    done = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(saved), capture_output=True)
    assert done.stdout.split() == [b"20.0", b"15.0", b"10.0", b"3"], done.stderr


def test_pickles_of_the_second_format_still_load():
    opreg.define("Snake", "X + 1")
    function, net = pickle.loads((DATA / "formats" / "ufunc_and_net_2.pickle").read_bytes())
    assert (function(2.0), result(net)) == (3, 3)
    assert result(net, net.AddGradientOperators(["y"])["x"]) == 1


@pytest.mark.parametrize("version", [2, 3])
def test_exact_gradients_of_each_format_still_run(version):
    """Sigmoid and then the user's Cube, 3 * X, with two orders of gradients."""
    opreg.define("Cube", "3 * X" if version == 2 else "0 * X")
    workspace.FeedBlob("x", np.float32([20]))
    workspace.RunNetOnce(read_net(DATA / "formats" / f"exact_{version}.pbtxt"))
    found = workspace.FetchBlobs(["x_grad", "x_grad_2"])
    np.testing.assert_allclose(found, [[3 * np.exp(-20)], [-3 * np.exp(-20)]], 1e-6)


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_a_pickled_function_keeps_its_meaning(protocol):
    functions = [functional.relu, functional.leaky_relu]
    opreg.define("Relu", "X + 1")
    functions.append(functional.relu)
    opreg.define("Relu", "X + 2")
    saved = pickle.dumps(functions, protocol)
    as_in_a_new_process()
    for name in ("Relu", "LeakyRelu"):
        opreg.define(name, "X + 3")
    assert [function(np.array([-5.0])).item() for function in pickle.loads(saved)] == [0, -1, -4]


def test_a_model_that_was_pickled_in_format_2_can_be_built_on():
    model = pickle.loads((DATA / "formats/model_2.pickle").read_bytes())
    brew.fc(model, "y", "z", 2, 2)
    assert list(map(str, model.params)) == ["y_w", "y_b", "z_w", "z_b"]
