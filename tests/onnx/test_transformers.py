"""Models whose shapes follow from free sizes, the idioms of exporters, and operators that a schema names."""

import runpy
from collections import Counter

import numpy as np
import pytest

from opreg import OpregError, core, workspace
from tests.onnx.models import assert_same, in_onnxruntime, in_opreg, model_of, node, one_op_net, onnx
from tests.scratch import load, scratch_registry  # noqa: F401
from tests.support import DATA, ROOT, needs

from opreg.onnx import backend, from_onnx, to_onnx  # isort: skip
from opreg.onnx.importer.graph import Source  # isort: skip


def types_in(model):
    return [op.type for op in from_onnx(model)[1].op]


def tokens(rng, batch, length):
    mask = np.ones((batch, length), np.int64)
    mask[-1, length // 2 + 1 :] = 0
    return {"input_ids": rng.integers(0, 1000, mask.shape), "attention_mask": mask}


@pytest.mark.parametrize(
    ("name", "recognised"), [("llama_dynamo", {"RMSNorm": 3, "Swish": 1}), ("gpt2_torchscript", {"Gelu": 1})]
)
def test_a_decoder_is_converted_once_for_all_sizes(name, recognised, rng, monkeypatch):
    model = onnx.load(DATA / f"{name}.onnx")
    assert Counter(types_in(model)).items() >= recognised.items()
    prepared, again = backend.prepare(model), to_onnx(*from_onnx(model)[::-1]) if "llama" in name else model
    monkeypatch.delattr(Source, "convert")
    for feeds in tokens(rng, 2, 9), tokens(rng, 3, 20), tokens(rng, 1, 1):
        expected = in_onnxruntime(model, feeds)
        assert_same(prepared.run(feeds), expected, 1e-4, 1e-5)
        assert_same(in_onnxruntime(again, feeds), expected, 1e-4, 1e-5)
    with pytest.raises(OpregError, match=r"index 1000 .* out of range"):
        prepared.run(feeds | {"input_ids": np.array([[1000]])})


def test_an_imported_decoder_has_gradients(rng, reference_backend):
    init, definition = from_onnx(DATA / "llama_dynamo.onnx")
    net, table = core.Net(definition), next(op.input[0] for op in definition.op if op.type == "Gather")
    workspace.RunNetOnce(init)
    loss = net.SumElements(net.Sin(definition.external_output[0]))
    gradient = net.AddGradientOperators([loss])[table]
    feeds, start = tokens(rng, 2, 5), workspace.FetchBlob(table)
    step = rng.normal(0, 1e-3, start.shape).astype("f")
    ahead, behind = (in_opreg(net, feeds | {table: start + sign * step}, [loss])[0] for sign in (1, -1))
    slopes = in_opreg(net, feeds | {table: start}, [gradient])[0]
    assert (slopes * step).sum() == pytest.approx((ahead - behind) / 2, rel=0.01)


def test_bounds_steps_and_pads_may_follow_from_free_sizes(rng):
    nodes = [
        node("Shape", "X", "n", start=1),
        node("Div", "n,two", "half"),
        node("Mod", "n,three", "rest"),
        node("Neg", "half", "back"),
        node("Slice", "X,back,zero,one,minus", "A"),
        node("Sub", "rest,one", "tail"),
        node("Concat", "zero,half,zero,tail", "pads", axis=0),
        node("Pad", "X,pads", "B"),
        node("Split", "X", "C,D", axis=1, num_outputs=2),
        node("Concat", "rest,two", "repeats", axis=0),
        node("Tile", "D,repeats", "E"),
    ]
    weights = {name: [n] for name, n in (("zero", 0), ("one", 1), ("two", 2), ("three", 3), ("minus", -1))}
    model = model_of(nodes, {"X": ("N", "L")}, "ABCE", weights=weights)
    predictor = workspace.Predictor(*from_onnx(model))
    for shape in (2, 7), (1, 6), (3, 8):
        feeds = {"X": rng.normal(size=shape).astype("f")}
        assert_same(predictor.run(feeds), in_onnxruntime(model, feeds))


def test_sizes_that_double_again_and_again_are_left_to_the_run():
    nodes = [node("Shape", "X", "n0"), *(node("Add", f"n{i},n{i}", f"n{i + 1}") for i in range(40))]
    found = backend.prepare(model_of(nodes, {"X": ("N",)}, ["n40"])).run([np.zeros(3, "f")])
    assert found[0].tolist() == [3 * 2**40]


def spelt_layer_norm(axis):
    return [
        node("ReduceMean", "X", "m", axes=[axis]),
        node("Sub", "X,m", "d"),
        node("Pow", "d,two", "s"),
        node("ReduceMean", "s", "v", axes=[axis]),
        node("Add", "v,half", "e"),
        node("Sqrt", "e", "r"),
        node("Div", "d,r", "n"),
        node("Mul", "G,n", "g"),
        node("Add", "g,G"),
    ]


def spelt_gelu(other="X"):
    gate = [node("Div", "X,root", "z"), node("Erf", "z", "e"), node("Add", "e,one", "g")]
    return [*gate, node("Mul", f"{other},g", "p"), node("Mul", "p,half")]


@pytest.mark.parametrize(
    ("nodes", "changes", "fused"),
    [
        (spelt_layer_norm(-1), {}, ["LayerNorm"]),
        (spelt_layer_norm(1), {"G": np.float32([[2], [3]])}, ["LayerNorm", "Mul", "Add"]),
        (spelt_layer_norm(0), {}, None),
        (spelt_gelu(), {}, ["Gelu"]),
        (spelt_gelu(), {"root": np.float32(1.414)}, None),
        (spelt_gelu("G"), {}, None),
        ([node("Mul", "two,X", "t"), node("Sigmoid", "t", "s"), node("Mul", "s,X")], {}, ["Swish"]),
    ],
)
def test_only_exact_spellings_are_recognised(nodes, changes, fused, rng, reference_backend):
    feeds = {"X": rng.normal(size=(2, 5)).astype("f")}
    weights = {name: np.float32(n) for name, n in (("two", 2), ("one", 1), ("half", 0.5), ("root", 2**0.5))}
    model = model_of(nodes, feeds, opset=13, weights=weights | {"G": rng.normal(size=5).astype("f")} | changes)
    assert types_in(model) == fused if fused else len(types_in(model)) == len(nodes)
    assert_same(backend.prepare(model).run(feeds), in_onnxruntime(model, feeds))


def test_a_refusal_has_one_line_for_each_operator():
    nodes = [node("Pad", f"x{i},P", f"x{i + 1}", mode=f"mode{i}") for i in range(40)] + [node("Det", "x40")]
    with pytest.raises(OpregError) as caught:
        from_onnx(model_of(nodes, {"x0": (2, 2)}, weights={"P": [0] * 4}))
    _, pads, det = str(caught.value).splitlines()
    assert pads.startswith("  Pad (node 0, node 1, node 2 and 37 more)") and det.startswith("  Det (node 40)")


def declare(load, **entries):  # noqa: F811
    common = "doc: Mine., inputs: {X: x}, outputs: {Y: y}"
    load("".join(f"{name}: {{{common}, {rest}}}\n" for name, rest in entries.items()))


def test_a_users_schema_adds_an_onnx_operator(load, rng):  # noqa: F811
    feeds = {"X": rng.normal(size=7).astype("f")}
    model = model_of([node("Asinh", "X", "A"), node("QuickGelu", "A", alpha=1.5, domain="com.microsoft")], feeds)
    model.opset_import.add(domain="com.microsoft", version=1)
    assert not backend.is_compatible(model)
    declare(
        load,
        AreaSine="formula: asinh(X), onnx: Asinh",
        Hasty="args: {k: 1.702}, formula: X * sigmoid(k * X), onnx: com.microsoft.QuickGelu(alpha=k)",
    )
    assert_same(backend.prepare(model).run(feeds), in_onnxruntime(model, feeds))
    exported = to_onnx(from_onnx(model)[1])
    assert exported.graph.node[0].op_type == "Asinh"
    assert_same(in_onnxruntime(exported, feeds), in_onnxruntime(model, feeds))


def test_a_key_that_names_a_mere_relative_leaves_the_formula(load):  # noqa: F811
    feeds = {"X": np.float32([-3, 1, 9])}
    declare(load, Capped="formula: 'min(X, 2)', onnx: Clip", Leaky="formula: 'max(X, X / 2)', onnx: LeakyRelu")
    for name in "Capped", "Leaky":
        net = one_op_net(name, feeds)
        assert_same(in_onnxruntime(to_onnx(net, inputs=feeds), feeds), in_opreg(net, feeds))
    declare(load, Misspelt="formula: X, onnx: Elu(alpha=absent)")
    with pytest.raises(OpregError, match="the onnx key of Misspelt"):
        to_onnx(one_op_net("Misspelt", feeds), inputs=feeds)


INDICES = np.int32([[1, -1], [0, 1]])


@pytest.mark.parametrize(
    ("op_type", "others", "args"),
    [
        ("Gather", [INDICES], {"axis": 2}),
        ("GatherND", [INDICES], {}),
        ("GatherElements", [INDICES[None, None]], {"axis": 3}),
        ("ScatterND", [INDICES, (2, 4, 5)], {"reduction": "add"}),
        ("Slice", [], {"starts": [0, 1, -3], "ends": [-1, -2, -1]}),
        ("Expand", [np.int32([3, -1, 1, 1, 1])], {}),
        ("Tile", [], {"tiles": 2, "axis": -1}),
        ("Trilu", [], {"k": -1, "upper": 0}),
        ("CumSum", [], {"axis": 1, "reverse": 1}),
        ("ArgMax", [], {}),
        ("ReduceL2", [], {"axes": [1]}),
        ("LayerNorm", [(20,), (20,)], {"axis": 2}),
        ("RMSNorm", [(5,), (5,)], {"axis": -1}),
        ("InstanceNorm", [(5,), (5,)], {"order": "NHWC"}),
        ("ConvTranspose", [(5, 3, 2, 2), (2,)], {"order": "NHWC", "stride": 3, "pad": 1, "adj": 2}),
        ("MaxPool2D", [], {"kernel": 2}),
        ("Resize", [np.array([2, 3, 7, 3])], {"mode": "linear"}),
        ("ResizeNearest", [], {"height_scale": 1.5, "width_scale": 2.0}),
    ],
)
def test_operators_are_exported_and_come_back(op_type, others, args, rng, reference_backend):
    arrays = [rng.normal(size=x).astype("f") if isinstance(x, tuple) else x for x in ((2, 3, 4, 5), *others)]
    given = {f"in{i}": array for i, array in enumerate(arrays)}
    net, feeds = one_op_net(op_type, given, **args), {"in0": given["in0"]}
    expected = in_opreg(net, given)
    model = to_onnx(net, inputs={"in0": ("N", 3, 4, 5)} if op_type != "Resize" else feeds)
    assert_same(in_onnxruntime(model, feeds), expected)
    assert_same(backend.prepare(model).run(feeds), expected)


def test_an_argument_that_onnx_lacks_is_refused():
    feeds = {"X": np.zeros((2, 3), "f"), "I": INDICES}
    with pytest.raises(OpregError, match=r"Gather .* no counterpart"):
        to_onnx(one_op_net("Gather", feeds, axis=1, match_outer=1), inputs=feeds)


def test_the_sentence_example_finds_the_paraphrase(capsys):
    needs("huggingface_hub"), needs("tokenizers")
    example = runpy.run_path(str(ROOT / "examples" / "sentences.py"))
    example["main"](example["SENTENCES"])
    assert capsys.readouterr().out.endswith("The cat is asleep on the sofa.\n  A kitten naps on the couch.\n")
