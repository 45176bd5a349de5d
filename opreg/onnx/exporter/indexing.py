"""Operators that pick, repeat or count elements, where ONNX takes as an input what opreg takes as an argument."""

from __future__ import annotations

import math
from functools import partial

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.onnx.exporter.writer import Op, Value, Writer, exports
from opreg.ops.tensors.sizes import ON_INTEGERS, evaluate_size
from opreg.schema.layouts import normalize_axes, normalize_axis

_TO_THE_END = 2**63 - 1


def _scalar(g: Writer, x: Value) -> Value:
    return g.reshape(x, lambda _: ())


@exports("Slice", moves_data=True)
def slice_(g: Writer, op: Op, x: Value, *given: Value) -> str:
    count = given[0].trials[0][0] if given else len(op["starts"])
    listed = op["starts"], op["ends"], op["steps"] or [1] * count
    *bounds, steps = [*(g.cast(each, "int64").name for each in given), *map(g.constant, listed[len(given) :])]
    for index, bound in enumerate(bounds) if not op["as_numpy"] else ():  # Caffe2's -1 lies after the last element.
        moved = g.add("Add", bound, g.add("Where", g.add("Less", bound, g.constant(0)), g.constant(1), g.constant(0)))
        bounds[index] = g.add("Where", g.add("Equal", bound, g.constant(-1)), g.constant(_TO_THE_END), moved)
    return g.add("Slice", x, *bounds, g.constant(op["axes"] or range(count)), steps)


@exports("Expand", moves_data=True)
def expand(g: Writer, op: Op, x: Value, shape: Value) -> str:
    return g.add("Expand", x, g.add("Abs", g.cast(shape, "int64")))


@exports("Tile", moves_data=True)
def tile(g: Writer, op: Op, x: Value, tiles: Value | None = None, axis: Value | None = None) -> str:
    if axis:
        raise OpregError("an axis that is an input is not supported")
    counts = g.cast(tiles, "int64").name if tiles else g.constant(op["tiles"])
    if not tiles or tiles.shape != (x.ndim,):
        chosen = g.constant([each == normalize_axis(op["axis"], x.ndim) for each in range(x.ndim)], "bool")
        counts = g.add("Where", chosen, counts, g.constant(1))
    return g.add("Tile", x, counts)


@exports("Range")
def range_(g: Writer, op: Op, *given: Value) -> Value:
    dtype = given[0].dtype if given[0].dtype in ("float32", "float64", "int32", "int64") else "float64"
    bounds = [g.cast(_scalar(g, each), dtype).name for each in given]
    bounds = [*[g.constant(0, dtype)] * (len(bounds) == 1), *bounds, g.constant(1, dtype)][:3]
    return g.cast(Value(g.add("Range", *bounds), dtype, op.output.trials), op.output.dtype)


@exports("Trilu", moves_data=True)
def triangle(g: Writer, op: Op, x: Value, k: Value | None = None) -> str:
    return g.add("Trilu", x, g.cast(_scalar(g, k), "int64") if k else g.constant(op["k"]), upper=int(op["upper"]))


@exports("CumSum")
def cumulative_sum(g: Writer, op: Op, x: Value) -> str:
    return g.add("CumSum", x, g.constant(op["axis"]), exclusive=int(op["exclusive"]), reverse=int(op["reverse"]))


@exports("Sizes", moves_data=True)
def sizes(g: Writer, op: Op, *inputs: Value) -> str:
    def size(position: int, axis: int) -> str:
        return g.add("Gather", g.add("Shape", inputs[position]), g.constant([axis]))

    functions = {name: partial(g.add, name.capitalize()) for name in ON_INTEGERS}
    parts = [evaluate_size(text, size, functions | {"number": lambda n: g.constant([n])}) for text in op["values"]]
    joined = g.add("Concat", *parts, axis=0) if parts else g.constant([])
    return joined if op["shape"] is None else g.add("Reshape", joined, g.constant(op["shape"]))


@exports("Resize")
def resize(g: Writer, op: Op, x: Value, target: Value) -> str:
    axes, are_scales = normalize_axes(op["axes"], x.ndim), target.dtype in dtypes.FLOATS
    # Only a cubic reaches past the edge's own value, and onnxruntime refuses the attribute for other modes.
    attributes = dict(
        op.signature.args, axes=None, exclude_outside=int(op["exclude_outside"] and op["mode"] == "cubic")
    )
    if op["coordinate_transformation_mode"] == "half_pixel_symmetric" and g.opset < 19:
        if are_scales:
            raise OpregError("half_pixel_symmetric with scales needs operator set 19")
        attributes["coordinate_transformation_mode"] = "half_pixel"  # Given sizes leave no fraction to share out.
    listed = g.cast(g.reshape(target, lambda shape: [math.prod(shape)]), "float32" if are_scales else "int64").name
    if axes and g.opset >= 18:
        attributes["axes"] = list(axes)
    elif axes:
        unchanged = g.constant([1] * x.ndim, "float32") if are_scales else g.add("Shape", x)
        picks = [x.ndim + axes.index(axis) if axis in axes else axis for axis in range(x.ndim)]
        listed = g.add("Gather", g.add("Concat", unchanged, listed, axis=0), g.constant(picks))
    return g.add("Resize", x, "", *([listed] if are_scales else ["", listed]), **attributes)


@exports("ResizeNearest")
def resize_nearest(g: Writer, op: Op, x: Value, given: Value | None = None) -> str:
    scales = g.cast(given, "float32") if given else g.constant([op["height_scale"], op["width_scale"]], "float32")
    one = g.constant([1], "float32")
    every = g.add("Concat", *([one, one, scales] if op["order"] == "NCHW" else [one, scales, one]), axis=0)
    return g.add("Resize", x, "", every, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
