"""Each order of an operator's gradient against central differences of the order below, in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from opreg import core, workspace
from opreg.base.dtypes import numpy_dtype
from opreg.registry import registry
from opreg.schema.model import ports_for

STEP = 1e-6
POINTWISE = [each for each in registry.pointwise() if each.family != "activation" and not each.stops_gradient]
LABELS, WEIGHTS = np.array([2, 0]), np.array([0.5, 2.0])


def check_orders(rng, op_type, inputs, args, outputs=1, seeded=(0,), orders=3):
    """An input is a shape, to be drawn and differentiated, or an array that stays fixed."""
    names = [f"x{index}" for index in range(len(inputs))]
    varied = {name: rng.uniform(0.5, 1.5, shape) for name, shape in zip(names, inputs) if isinstance(shape, tuple)}
    net = core.Net("orders")
    getattr(net, op_type)(names, [f"y{index}" for index in range(outputs)], **args)
    targets, levels = [f"y{index}" for index in seeded], []
    for _ in range(orders):
        # Softplus keeps every order alive, also where the operator is linear.
        objective = net.Sum([net.SumElements(net.Softplus(net.Scale(target, scale=0.5))) for target in targets])
        grads = net.AddGradientOperators([objective])
        # A gradient that is left out must be zero.
        grads = {name: grads.get(name) or net.ZerosLike(name) for name in varied}
        targets = list(grads.values())
        levels.append((objective, grads))
    workspace.CreateNet(net, input_blobs=names)

    def objectives(**changed):
        for name, value in (dict(zip(names, inputs)) | varied | changed).items():
            workspace.FeedBlob(name, value)
        workspace.RunNet(net)
        return np.array([workspace.FetchBlob(objective) for objective, _ in levels])

    for name, x in varied.items():
        direction = rng.normal(size=x.shape)
        ahead, behind = (objectives(**{name: x + sign * STEP * direction}) for sign in (1, -1))
        objectives()
        slopes = [workspace.FetchBlob(grads[name]) for _, grads in levels]
        assert all(slope.shape == x.shape for slope in slopes)
        assert_allclose([np.sum(slope * direction) for slope in slopes], (ahead - behind) / (2 * STEP), 1e-6, 2e-8)


@pytest.mark.parametrize("schema", POINTWISE, ids=lambda schema: schema.name)
def test_every_pointwise_operator(schema, rng):
    count = len(schema.inputs) * (2 if schema.formula.fold else 1)
    shapes = [(1,) if port.scalar else (3,) if port.per_channel else (2, 3) for port in ports_for(schema.inputs, count)]
    switches = {name: True for name in schema.arguments if name.startswith(("grad_on", "is_learnable"))}
    check_orders(rng, schema.name, shapes, {**schema.example.args, **switches})


CASES = [
    *[(op, [(2, 1, 3), (4, 1)], {}) for op in ("Add", "Sub", "Mul", "Div", "Pow", "Max")],
    *[(op, [(2, 3, 4), (3,)], {"broadcast": 1, "axis": 1}) for op in ("Sub", "Mul", "Div", "Pow")],
    *[("Pow", [(2, 3)], {"exponent": exponent}) for exponent in (-1.0, 0.5, 1.0, 2.0, 2.5, 3.0)],
    ("Min", [(2, 3), (3,), ()], {}),
    ("WeightedSum", [(2, 3), np.array([0.5]), (2, 3), np.array(-2.0)], {}),
    ("ReduceSum", [(2, 3, 4)], {"axes": [0, -1], "keepdims": 0}),
    ("ReduceMean", [(2, 3, 4)], {"axes": [1]}),
    ("SumElements", [(2, 3)], {"average": 1}),
    ("AveragedLoss", [(4,)], {}),
    ("SquaredL2Distance", [(2, 3, 2), (2, 3, 2)], {}),
    ("Cast", [(2, 3)], {"to": core.DataType.DOUBLE}),
    ("CopyOnDeviceLike", [(2, 3), LABELS], {}),
    ("Reshape", [(2, 3), np.array([3, -1])], {}),
    ("ResizeLike", [(2, 3), np.zeros(6)], {}),
    ("Flatten", [(2, 3, 2)], {"axis": 2}),
    ("FlattenToVec", [(2, 3)], {}),
    ("ExpandDims", [(2, 3)], {"dims": [0, -1]}),
    ("Squeeze", [(1, 3, 1)], {"dims": [-1, 0]}),
    ("Transpose", [(2, 3, 4)], {"axes": [1, -1, 0]}),
    ("Transpose", [(2, 3, 4)], {}),
    ("NCHW2NHWC", [(2, 3, 4, 1)], {}),
    ("NHWC2NCHW", [(2, 3, 4)], {}),
    ("Concat", [(2, 3), (2, 1)], {}),
    ("Concat", [(2, 3), (2, 3)], {"axis": -1, "add_axis": 1}, 2),
    ("Concat", [(1, 2, 1, 3), (1, 2, 1, 2)], {"order": "NHWC"}, 2),
    ("Split", [(2, 6)], {"split": [1, 3, 2]}, 3, (0, 2)),
    ("FC", [(2, 3), (4, 3), (4,)], {}),
    ("FC", [(2, 3, 2, 2), (1, 5, 4), (5,)], {"axis": 2, "axis_w": 2}),
    ("FC", [(3,), (4, 3), (4,)], {"axis": 0}),
    ("MatMul", [(2, 3), (3, 4)], {}),
    ("MatMul", [(3, 2), (4, 3)], {"trans_a": 1, "trans_b": 1}),
    ("MatMul", [(2, 2, 3), (4, 1, 3), np.zeros((2, 8))], {"axis_a": 2, "axis_b": -1, "trans_b": 1}),
    ("BatchMatMul", [(2, 3, 2), (2, 3, 4)], {"trans_a": 1}),
    ("BatchMatMul", [(2, 1, 2, 3), (3, 4, 3)], {"trans_b": 1, "broadcast": 1}),
    ("BatchMatMul", [(2, 2, 3), (1, 4, 3)], {"trans_b": 1, "broadcast": 1}),
    ("BatchMatMul", [(3,), (2, 3, 4)], {"broadcast": 1}),
    ("BatchMatMul", [(2, 3, 4), (3,)], {"trans_a": 1, "broadcast": 1}),
    ("BatchMatMul", [(3,), (3,)], {"broadcast": 1}),
    *[(op, [(2, 3), np.array([[1, -1], [0, 1]])], {}) for op in ("Gather", "GatherElements", "GatherND")],
    ("Slice", [(2, 5)], {"starts": [-1], "ends": [0], "steps": [-2], "axes": [1], "as_numpy": 1}),
    *[("ScatterND", [(3, 2), np.array([[2], [0]]), (2, 2)], {"reduction": kind}) for kind in ("none", "add")],
    ("ScatterElements", [(2, 3), np.array([[2], [0]]), (2, 1)], {"axis": 1}),
    ("Expand", [(2, 1), np.array([2, 1, 3])], {}),
    ("Tile", [(2, 3)], {"tiles": 2}),
    ("Trilu", [(3, 3)], {}),
    ("CumSum", [(2, 3)], {"axis": 1, "exclusive": 1}),
    ("Where", [np.array([True, False, True]), (2, 1), (3,)], {}),
    *[(f"Reduce{kind}", [(2, 3)], {"axes": [1]}) for kind in ("Max", "Min", "L1", "L2")],
    *[(f"Reduce{side}{kind}", [(2, 3)], {}) for side in ("Front", "Back") for kind in ("Sum", "Mean", "Max")],
    ("DotProduct", [(2, 3), (2, 3)], {}),
    ("SigmoidCrossEntropyWithLogits", [(2, 2), np.array([[0.3, 0.7], [1, 0]])], {}),
    ("PickLabel", [(2, 3), LABELS], {}),
    ("LabelCrossEntropy", [(2, 3), LABELS], {}),
    ("LabelCrossEntropy", [(3,), LABELS[:1]], {}),
    ("SoftmaxWithLoss", [(2, 3), LABELS], {"scale": 2.0}, 2, (1,)),
    ("SoftmaxWithLoss", [(2, 3), LABELS], {}, 2, (0,)),
    ("SoftmaxWithLoss", [(1, 2, 3), LABELS[None], WEIGHTS], {"axis": 2}, 2, (0, 1)),
    ("SoftmaxWithLoss", [(2, 2), np.array([[0.3, 0.7], [1, 0]]), WEIGHTS], {"label_prob": 1}, 2, (1,)),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_broadcasts_reductions_shapes_products_and_losses(case, rng, reference_backend):
    check_orders(rng, *case)


@pytest.mark.parametrize("batch", [0, 4])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_second_gradients_keep_their_blobs_shape_and_type(batch, dtype, rng, reference_backend):
    net, shapes = core.Net("narrow"), {"x": (batch, 2, 3), "m": (3, 3), "w": (4, 12), "b": (4,)}
    mixed = net.BatchMatMul(["x", "m"], broadcast=1).Transpose([], axes=[0, 2, 1]).Reshape([], shape=[0, 2, -1])
    scores = net.Concat([mixed, net.Max(["x", mixed])]).Flatten([]).FC(["w", "b"])
    p, loss = net.SoftmaxWithLoss([scores, "label"], 2)
    first = net.AddGradientOperators([loss, net.LabelCrossEntropy([p, "label"]).AveragedLoss([])])
    second = net.AddGradientOperators([net.Sqr(first[name]) for name in shapes])
    values, results = {name: rng.normal(0, 0.3, shape) for name, shape in shapes.items()}, []
    workspace.FeedBlob("label", np.arange(batch))
    for kind in (numpy_dtype(dtype), np.float64):
        for name, value in values.items():
            workspace.FeedBlob(name, value.astype(numpy_dtype(dtype)).astype(kind))
        workspace.RunNetOnce(net)
        results.append(workspace.FetchBlobs([second[name] for name in shapes]))
    for shape, narrow, wide in zip(shapes.values(), *results):
        assert (narrow.shape, narrow.dtype.name) == (shape, dtype)
        assert_allclose(narrow.astype(np.float64), wide, 0, 0.05 * abs(wide).max(initial=0))


def test_the_cases_cover_every_other_operator_of_their_families():
    families = ("math", "shape", "loss")
    expected = {each.name for each in registry.schemas() if each.family in families and not each.gradient_of}
    expected = {name for name in expected if registry.entry(name).has_gradient and not registry.is_users(name)}
    covered = {case[0] for case in CASES} | {schema.name for schema in POINTWISE}
    assert expected - covered == {"CopyCPUToGPU", "CopyGPUToCPU"}


def test_order_six_of_a_power():
    net, slope = core.Net("sixth"), "y"
    net.Pow("x", "y", exponent=7.0)
    for _ in range(6):
        slope = net.AddGradientOperators([slope])["x"]
    workspace.FeedBlob("x", np.array([0.0, -2.0]))
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob(slope).tolist() == [0, -2 * 5040]
