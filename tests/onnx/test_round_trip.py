"""All that is exported, in every operator set, gives the net's values in onnxruntime and when it is imported again."""

import itertools

import numpy as np
import pytest

from opreg import OpregError, core, workspace
from opreg.base import dtypes
from opreg.registry import registry
from opreg.schema.builtin import builtin_names
from opreg.schema.model import in_order, ports_for
from tests.onnx.models import assert_same, in_onnxruntime, in_opreg, one_op_net, onnx

from opreg.onnx import backend, from_onnx, to_onnx  # isort: skip
from opreg.onnx.exporter.graph import OLDEST_OPSET  # isort: skip
from opreg.onnx.exporter.writer import EXPORTERS  # isort: skip

pytestmark = pytest.mark.usefixtures("reference_backend")
OPSETS = range(OLDEST_OPSET, onnx.defs.onnx_opset_version() + 1)
NEWEST_IN_ONNXRUNTIME = 24
EXPORTED = [
    schema
    for schema in map(registry.schema, builtin_names())
    if schema.example and (schema.name in EXPORTERS or schema.onnx or schema.formula)
]


def there_and_back(net, feeds, expected, inputs=None, opsets=OPSETS):
    """The net's other inputs are weights in the workspace."""
    seen = set()
    for opset in opsets:
        model = to_onnx(net, inputs=inputs or feeds, opset=opset)
        versions = [onnx.defs.get_schema(each.op_type, opset).since_version for each in model.graph.node]
        if (meaning := (model.graph.SerializeToString(), *versions)) not in seen:
            seen.add(meaning)
            assert_same(workspace.Predictor(*from_onnx(model)).run(feeds), expected, atol=1e-5)
            if opset <= NEWEST_IN_ONNXRUNTIME:
                assert_same(in_onnxruntime(model, feeds), expected, atol=1e-5)


def round_trip(op_type, arrays, args, outputs=1, shapes=None, opsets=OPSETS):
    """The first arrays are the model's inputs, with these shapes; by default the first alone is."""
    given = {f"in{i}": array for i, array in enumerate(arrays)}
    net, inputs = (
        one_op_net(op_type, given, outputs, **args),
        dict(zip(given, arrays[:1] if shapes is None else shapes)),
    )
    there_and_back(net, {name: given[name] for name in inputs}, in_opreg(net, given), inputs, opsets)


def normal(rng, *shape):
    return np.array(rng.standard_normal(shape), np.float32)


@pytest.mark.parametrize("schema", EXPORTED, ids=lambda schema: schema.name)
def test_every_example(schema):
    values = in_order(schema.inputs, schema.example.inputs)
    types = [port.dtypes or schema.dtypes for port in ports_for(schema.inputs, len(values))]
    arrays = [np.array(x, "float32" if "float32" in allowed else allowed[-1]) for x, allowed in zip(values, types)]
    outputs = len(in_order(schema.outputs, schema.example.outputs))
    round_trip(schema.name, arrays, schema.example.args, outputs, [] if schema.name == "Range" else None)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("target", [np.int32([7, 3]), np.float32([1.5, 0.7])], ids=["sizes", "scales"])
def test_resize_of_some_axes(mode, target, rng):
    arrays, shapes = [normal(rng, 2, 3, 4, 5), target], [("N", 3, "H", "W")]
    for axes, exclude_outside in ([2, 3], 0), ([-1, -2], 1):
        round_trip("Resize", arrays, {"mode": mode, "axes": axes, "exclude_outside": exclude_outside}, shapes=shapes)
    args = {"mode": mode, "axes": [2, 3], "coordinate_transformation_mode": "half_pixel_symmetric"}
    round_trip("Resize", arrays, args, opsets=OPSETS if target.dtype == "int32" else range(19, OPSETS.stop))
    if target.dtype != "int32":
        with pytest.raises(OpregError, match="needs operator set 19"):
            round_trip("Resize", arrays, args, opsets=[18])


@pytest.mark.parametrize(
    ("order", "x", "slope"),
    [
        *(("NCHW", "NCW", slope) for slope in ("C", "CW", "1")),
        *(("NHWC", "NWC", slope) for slope in ("C", "WC", "1")),
        ("NHWC", "C", "C"),
    ],
)
def test_prelu_with_a_slope_that_is_a_weight_or_is_fed(order, x, slope, rng):
    sizes = {"N": 2, "C": 3, "W": 4, "1": 1}
    arrays = [normal(rng, *map(sizes.get, names)) for names in (x, slope)]
    for shapes in None, [tuple(x), (1,) if slope == "1" else tuple(slope)]:
        round_trip("PRelu", arrays, {"order": order}, shapes=shapes)


@pytest.mark.parametrize(("stride", "dilation", "pads"), list(itertools.product([1, 3], [1, 2], [[0, 0], [3, 1]])))
def test_conv_transpose(stride, dilation, pads, rng):
    args = {"strides": [stride], "dilations": [dilation], "pads": pads, "adj": stride - 1, "group": 2}
    x, w = normal(rng, 2, 4, 4), normal(rng, 4, 3, 3)
    round_trip("ConvTranspose", [x, w, normal(rng, 6)], args, shapes=[("N", 4, "W")])
    round_trip("ConvTranspose", [x, w], args | {"order": "NHWC"}, shapes=[("N", "W", 4), (4, 3, "C")])


@pytest.mark.parametrize(("op_type", "ends"), [("ConvTranspose", [3, 3, 2]), ("Conv", [3, 3, 2]), ("PRelu", [1, 1, 1])])
def test_weights_that_are_cut_from_an_input_of_free_size(op_type, ends, rng):
    net, feeds = core.Net("cut"), {"X": normal(rng, 4, 3, 5)}
    weights = net.Slice("X", "W", starts=[0, 0, 0], ends=ends)
    net.AddExternalOutput(getattr(net, op_type)(["X", weights], "Y", **{"kernels": [2]} if op_type == "Conv" else {}))
    there_and_back(net, feeds, in_opreg(net, feeds), {"X": ("N", 3, "W")})


@pytest.mark.parametrize("source", dtypes.FLOATS)
@pytest.mark.parametrize("target", dtypes.INTEGERS)
def test_a_cast_to_an_integer_saturates_in_onnxruntime(source, target):
    info, kind = np.iinfo(target), dtypes.numpy_dtype(source)
    with np.errstate(over="ignore"):
        ends = np.array([info.min, info.min - 1.0, info.max, info.max + 1.0, -0.9, 0.9, 300, 1e30, -1e30]).astype(kind)
        x = np.concatenate([ends, np.nextafter(ends, kind.type(0)), np.array([np.inf, -np.inf, np.nan], kind)])
    whole = [0 if np.isnan(v) else int(min(max(v, int(info.min)), int(info.max))) for v in x.astype(float).tolist()]
    net = core.Net("cast")
    net.Cast("X", "Y", to=dtypes.DATA_TYPE[target])
    model = to_onnx(net, inputs={"X": x})
    assert_same(backend.run_model(model, [x]), [np.array(whole, target)])
    if source != "bfloat16":  # onnxruntime takes no such array.
        assert_same(in_onnxruntime(model, {"X": x}), [np.array(whole, target)])
