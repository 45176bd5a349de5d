"""ONNX's reductions."""

from __future__ import annotations

from collections.abc import Callable

from opreg.onnx.importer.nets import Nets, Node, Value, imports

_OF_ONE_ELEMENT = {"ReduceL1": "Abs", "ReduceL2": "Abs"}


def _reducer(n: Nets, node: Node, listed: Value | None) -> Callable[..., Value]:
    """Applies one of opreg's reductions along the node's axes."""
    axes, keeps, may_skip = node.ints("axes", listed), node["keepdims"], node["noop_with_empty_axes"]

    def reduced(op_type: str, x: Value, keepdims: int = keeps) -> Value:
        if axes or not may_skip:
            return n.add(op_type, x, axes=axes or None, keepdims=keepdims)
        return n.add(_OF_ONE_ELEMENT[op_type], x) if op_type in _OF_ONE_ELEMENT else x

    return reduced


@imports("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2")
def reduction(n: Nets, node: Node, x: Value, listed: Value | None = None) -> Value:
    return _reducer(n, node, listed)(node.type, x)


@imports("ReduceSumSquare")
def sum_of_squares(n: Nets, node: Node, x: Value, listed: Value | None = None) -> Value:
    return n.cast(_reducer(n, node, listed)("ReduceSum", n.add("Sqr", n.widened(x))), x.dtype)


@imports("ReduceLogSum")
def log_sum(n: Nets, node: Node, x: Value, listed: Value | None = None) -> Value:
    """In float64, where no sum of a narrower type overflows."""
    return n.cast(n.add("Log", _reducer(n, node, listed)("ReduceSum", n.cast(x, "float64"))), x.dtype)


@imports("ReduceLogSumExp")
def log_sum_exp(n: Nets, node: Node, x: Value, listed: Value | None = None) -> Value:
    """In float64, since the result is near 0 for logarithms of probabilities, and so cancels."""
    reduced, wide, one = _reducer(n, node, listed), n.cast(x, "float64"), n.number(1, "float64")
    # Any shift gives the same value, so it takes no gradient. Clip makes it finite, which avoids inf - inf.
    shift = n.add("StopGradient", n.add("Clip", reduced("ReduceMax", wide, keepdims=1)))
    terms = n.add("Exp", n.add("Sub", wide, shift))
    # The largest terms are 1, and are counted apart so that they cannot swamp the others.
    ones = n.cast(n.add("EQ", terms, one, dtype="bool"), "float64")
    small, count = reduced("ReduceSum", n.add("Sub", terms, ones)), reduced("ReduceSum", ones)
    logarithm = n.add("Log1p", n.add("Add", small, n.add("Sub", count, one)))
    return n.cast(n.add("Add", n.add("ResizeLike", shift, logarithm), logarithm), x.dtype)
