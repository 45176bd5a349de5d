"""Finding the product that gives a classifier's scores.

Softmax turns an absolute error in a score into a relative one, and the BLAS rounds a product's rows differently by
their place and by the number of threads. So classes with equal, large scores get equal probabilities only if that
last product is wider than its result.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

MAX_WIDENED_WEIGHTS = 1 << 23

_PRODUCTS = ("Conv", "Gemm", "MatMul")
_BETWEEN = ("Add", "AveragePool", "Dropout", "Flatten", "GlobalAveragePool", "Identity", "Relu", "Reshape", "Squeeze")


def scoring_products(nodes: Sequence[Any], outputs: Sequence[str]) -> set[str]:
    """The results of the last products before the outputs that a Softmax gives."""
    writers = {name: node for node in nodes for name in node.output if node.input}
    found = set()
    for name in outputs:
        if name in writers and writers[name].op_type == "Softmax":
            # Taking each node out as it is passed ends the walk even in a graph with a cycle.
            node = writers.pop(writers[name].input[0], None)
            while node is not None and node.op_type in _BETWEEN:
                node = writers.pop(node.input[0], None)
            if node is not None and node.op_type in _PRODUCTS:
                found.add(node.output[0])
    return found
