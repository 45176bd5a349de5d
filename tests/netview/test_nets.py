import base64
import json
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from opreg import core, net_drawer, workspace
from opreg.errors import OpregError
from opreg.netview.graph import render
from opreg.netview.groups import fused_groups, likely_groups
from opreg.netview.shapes import infer_net
from tests.support import DATA, cli, needs_program

TRAINING = DATA / "training"
LENET = ["--init", TRAINING / "lenet_init.pbtxt", "--shape", "data=8,1,8,8"]
AWKWARD_NAMES = ['a"]; x -> y [b="', "<b>bold</b>", "ends\\", "\\N \\l", "a:b", "&lt;&", "node", "{a|b}", "日本"]


@pytest.fixture
def block():
    net = core.Net("block")
    net.FC(["x", "w", "b"], "h").Gelu([], "a").Sigmoid([], "s").Softmax([], "p")
    net.AddGradientOperators({"p": "dp"})
    return net


def saved(net, folder):
    (folder / "net.pb").write_bytes(net.Proto().SerializeToString())
    return folder / "net.pb"


def svg_texts(data):
    return [element.text for element in ElementTree.fromstring(data).iter("{http://www.w3.org/2000/svg}text")]


def edges(graph):
    return {tuple(re.search(r"#(\d+)", end)[1] for end in edge.obj_dict["points"]) for edge in graph.get_edges()}


def test_summary_counts_parameters_flops_and_bytes():
    summary = json.loads(cli("summary", TRAINING / "lenet_forward.pbtxt", *LENET, "--json").stdout)
    dense = summary["operators"][4]
    assert dense["outputs"] == [{"name": "fc3", "shape": [8, 48], "dtype": "float32"}]
    assert (dense["parameters"], dense["flops"]) == (48 * 64 + 48, 8 * 48 * (2 * 64 + 1))
    assert (dense["bytes_read"], dense["bytes_written"]) == (4 * (8 * 64 + 48 * 64 + 48), 4 * 8 * 48)
    assert summary["total"]["parameters"] == 8 * (9 + 1) + 16 * (72 + 1) + 48 * (64 + 1) + 10 * (48 + 1)


def test_shapes_come_from_a_json_file(block, tmp_path):
    file, net = tmp_path / "shapes.json", saved(block, tmp_path)
    file.write_text('{"w": [7, 3], "b": [7], "x": [1, 3], "dp": [5, 7]}')
    assert re.search(r"FC +h +5x7 +28 ", cli("summary", net, "--shape", "x=5,3", "--shape", file).stdout)
    for text in "{", "[1]", '{"w": 3}', '{"w": [1.5]}':
        file.write_text(text)
        assert "expected a JSON object of shapes" in cli("summary", net, "--shape", file).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n  "w": [7, 3],\n}', r"json:2:14: .*comma"),
        ('{\n  "w": [7, 3]\n  "b": [7]}', r"""json:3:3: Expecting ',' delimiter, at '"b"""),
        ("{'w': [7, 3]}", "json:1:2: .*double quotes"),
        ('{"b": [7], "w": [7, "3"]}', r"""the shape of 'w' is \[7, "3"\]"""),
        ('{"w": [-1, 3]}', r"the shape of 'w' is \[-1, 3\]"),
        ('{"w": [7, 3], "w": [3, 7]}', r"'w' has two shapes, \[7, 3\] and \[3, 7\]"),
        ("[" * 100_000, "expected a JSON object"),
    ],
    ids=["last comma", "no comma", "quotes", "text", "negative", "twice", "deep"],
)
def test_a_fault_in_a_file_of_shapes_is_located(text, message, block, tmp_path):
    (file := tmp_path / "shapes.json").write_text(text)
    assert re.search(message, cli("summary", saved(block, tmp_path), "--shape", file).stderr)


def test_text_files_are_utf8_with_or_without_a_mark(block, tmp_path):
    net, shapes = tmp_path / "net.pbtxt", tmp_path / "shapes.json"
    texts = {net: str(block.Proto()), shapes: '{"w": [7, 3], "b": [7],\n"x": [5, 3], "dp": [5, 7]}'}
    for file, text in texts.items():
        file.write_text(text, "utf-8-sig", newline="\r\n")
    assert re.search(r"FC +h +5x7 +28 ", cli("summary", net, "--shape", shapes).stdout)
    for file, encoding in ((net, "utf-16"), (shapes, "latin-1")):
        file.write_text(texts[file].replace("dp", "d\xe9"), encoding)
        assert re.search(f"{file.name}: .*not UTF-8 text; save", cli("summary", net, "--shape", shapes).stderr)
        file.write_text(texts[file])


def test_a_table_shows_names_as_they_are_on_one_line(tmp_path):
    net, name = core.Net("n"), "[bold]:smile:" + "y" * 300
    net.Relu("x", name)
    lines = cli("summary", saved(net, tmp_path), "--shape", "x=2").stdout.splitlines()
    assert len(lines) == 3 and lines[1].split()[:4] == ["0", "Relu", name, "2"]


def test_training_adds_no_parameters():
    table = cli("summary", TRAINING / "lenet_train.pbtxt", *LENET, "--shape", "label=8").stdout
    assert table.splitlines()[-1].split()[:2] == ["Total", "4,858"]
    assert re.search(r"FCGradient +fc3_w_grad +48x64", table)


def test_summary_allocates_nothing(tmp_path):
    net = core.Net("huge")
    net.Relu("x", "y")
    assert "40,000,000,000,000" in cli("summary", saved(net, tmp_path), "--shape", "x=100000,100000,1000").stdout


def test_fed_values_decide_shapes_and_a_given_shape_replaces_the_init_nets(tmp_path):
    init, net = core.Net("init"), core.Net("net")
    init.ConstantFill([], "x", shape=[1])
    init.GivenTensorInt64Fill([], "to", shape=[2], values=[-1, 3])
    net.Reshape(["x", "to"], ["y", "old"])
    assert infer_net(net.Proto(), init.Proto(), {"x": (12,)}, {}).inferred[0].outputs[0].shape == (4, 3)
    np.savez(tmp_path / "in.npz", x=np.zeros(12, np.float16), to=np.array([2, -1]))
    assert "2x6 float16" in cli("summary", saved(net, tmp_path), "--feed", tmp_path / "in.npz").stdout


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (LENET[2:], "needs the shape of 'conv1_w'.*--init"),
        ([*LENET[:2], "--shape", "dta=1"], "Did you mean 'data'"),
        (["--shape", "image=1"], "first input is 'data'"),
        ([*LENET[:2], "--shape", "data=8,3,8,8"], r"op 0 \(Conv"),
    ],
)
def test_summary_says_what_is_wrong(args, words):
    result = cli("summary", TRAINING / "lenet_forward.pbtxt", *args)
    assert (result.exit_code, result.stdout) == (1, "") and re.search(words, result.stderr)


def test_groups_come_from_the_planner_or_else_from_the_schemas(block, monkeypatch):
    shapes = infer_net(block.Proto(), None, {"x": (64, 32), "w": (128, 32), "b": (128,), "dp": (64, 128)}, {})
    first, second = fused_groups(shapes)
    assert first == [0, 1, 2] and second[:2] == [5, 6]  # The bias joins the activations; Softmax works by rows.
    assert likely_groups(block.Proto().op) == [[1, 2], [5, 6]]
    monkeypatch.setenv("OPREG_FUSION", "never")
    assert fused_groups(shapes) == []


def test_groups_end_at_an_operator_that_runs_between_plans():
    net = core.Net("split")
    net.Tanh(net.Relu("x", "a"), "b")
    net.Save("b", [], db="unused", db_type="minidb")
    net.Tanh(net.Relu("b", "c"), "d")
    assert fused_groups(infer_net(net.Proto(), None, {"x": (99,)}, {})) == [[0, 1], [3, 4]]


def test_dot_needs_no_graphviz_and_other_formats_say_so(block, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    path = saved(block, tmp_path)
    assert cli("draw", path, "-o", tmp_path / "net.dot").exit_code == 0
    dot = (tmp_path / "net.dot").read_text()
    assert dot == cli("draw", path).stdout and dot.count("label=fusable") == 2
    assert dot.count("class=gradient") == dot.count("class=forward") == 4
    result = cli("draw", path, "-o", tmp_path / "net.svg")
    assert result.exit_code == 1 and "Graphviz" in result.stderr and not (tmp_path / "net.svg").exists()
    assert cli("draw", path, "-o", tmp_path / "net.txt").exit_code == 2
    assert "<img" not in block._repr_html_()


def test_a_drawing_shows_shapes_when_it_has_them_all(tmp_path):
    needs_program("dot")
    assert cli("draw", TRAINING / "lenet_forward.pbtxt", *LENET, "-o", tmp_path / "net.svg").exit_code == 0
    assert {"Conv (op#0)", "conv2", "8x16x4x4", "fused"} <= set(svg_texts((tmp_path / "net.svg").read_bytes()))
    result = cli("draw", TRAINING / "lenet_forward.pbtxt", *LENET[2:])
    assert result.exit_code == 0 and "Drawing without shapes" in result.stderr


def test_names_stay_text_in_a_drawing():
    needs_program("dot")
    ops = [core.CreateOperator(name, [name], [f"two\nlines{i}"], name="n") for i, name in enumerate(AWKWARD_NAMES)]
    expected = [[name, f"n/{name} (op#{i})", f"two\\nlines{i}"] for i, name in enumerate(AWKWARD_NAMES)]
    drawn = render(net_drawer.GetPydotGraph(ops, name=AWKWARD_NAMES[0]), "svg", 60)
    assert sorted(svg_texts(drawn)) == sorted(text for texts in expected for text in texts)


def test_graphviz_is_given_a_time_limit(block, monkeypatch):
    def stalls(command, timeout, **options):
        raise subprocess.TimeoutExpired(command, timeout)

    needs_program("dot")
    monkeypatch.setattr(subprocess, "run", stalls)
    with pytest.raises(OpregError, match="did not finish in 3 s"):
        render(net_drawer.GetPydotGraph(block), "svg", 3)


def test_net_drawer_versions_blobs_and_reduces_edges():
    needs_program("dot")
    net = core.Net("skip")
    net.FC(["x", "w", "b"], "h")
    net.Relu("h", "h")
    net.Add([net.Softmax("h", "p"), "h"], "y")
    graph = net_drawer.GetPydotGraph(net, rankdir="TB")
    assert graph.to_string().count('label="h"') == 2 and graph.get_node('"FC (op#0)"')
    assert graph.create_png().startswith(b"\x89PNG")
    assert edges(net_drawer.GetPydotGraphMinimal(net.Proto().op)) == {("0", "1"), ("1", "2"), ("2", "3"), ("1", "3")}
    assert ("1", "3") not in edges(net_drawer.GetPydotGraphMinimal(net.Proto(), minimal_dependency=True))
    for bad in ({"operators_or_net": "net.pb"}, {"operators_or_net": net, "rankdir": "up"}):
        with pytest.raises(OpregError, match="found"):
            net_drawer.GetPydotGraph(**bad)


def test_a_notebook_shows_a_net_as_a_picture_and_a_table(block):
    needs_program("dot")
    block.GivenTensorFill([], "<script>", shape=[10_000], values=np.zeros(10_000, np.float32))
    page = block._repr_html_()
    assert "GeluGradient (op#6)" in svg_texts(base64.b64decode(re.search(r'base64,([^"]+)', page)[1]))
    assert "<script>" not in page and "&lt;script&gt;" in page and len(page) < 30_000


def test_a_notebook_shows_a_schema_with_its_formula_and_plot():
    page = workspace.C.OpSchema.get("Gelu")._repr_html_()
    assert "<math" in page and "<svg" in page and "fast_gelu" in page
    assert "LeakyReluGradientGradient(" in workspace.C.OpSchema.get("LeakyReluGradient")._repr_html_()
    assert workspace.Blobs() == []
