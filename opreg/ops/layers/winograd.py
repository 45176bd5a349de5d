"""Winograd's convolution of 3x3 filters: fewer multiplications, for some additions before and after.

Filters and overlapping tiles of the image are taken as polynomials, and evaluated at a few points. There one product
of matrices for each pair of points does the work, and interpolation gives a tile of the output.

That mixes a tile's elements, so a NaN, an infinity or a huge number would spoil outputs whose windows do not hold it.
Each leaves its mark on the output, and an image that bears one is convolved again by the direct method.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache, reduce
from typing import Any

import numpy as np

from opreg.formula.nodes import Node, node
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder
from opreg.ops.layers.windows import Axis, Window, cut

# By the side of an output tile. Infinity is a point too. These round far less than 0, 1 and 2 would.
_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}
# The transformed filters are larger than the given ones; this holds the growth of one layer to 2 MB.
_MOST_FILTER_PAIRS = {4: 128 * 128, 2: 256 * 256}
_FEWEST_TILES, _FEWEST_CHANNELS = 36, {4: 32, 2: 128}
# For the sum of an image's squared outputs. Sound activations stay far below, and fill values such as 1e20 far above.
_SOUND_SQUARES = 2.0**80


def tile_side(window: Window, channels: int, filters: int) -> int:
    """That of the quickest tiles for one image; 0 where the direct method wins."""
    if [(axis.kernel, axis.stride, axis.dilation) for axis in window.axes] != [(3, 1, 1)] * 2:
        return 0
    for side, most in _MOST_FILTER_PAIRS.items():
        tiles = (window.output[0] // side) * (window.output[1] // side)
        if tiles >= _FEWEST_TILES and min(channels, filters) >= _FEWEST_CHANNELS[side] and channels * filters <= most:
            return side
    return 0


@cache
def _matrices(side: int) -> tuple[Any, Any, Any]:
    """What transforms a filter's taps, a line of a tile, and a line of the products."""
    points = np.array(_POINTS[side], np.float64)
    others = [np.delete(points, index) for index in range(len(points))]
    scales = np.array([np.prod(point - rest) for point, rest in zip(points, others)])
    of_filter = np.vstack([np.vander(points, 3, increasing=True) / scales[:, None], [0, 0, 1]])
    of_image = np.array([*([*np.poly(rest)[::-1], 0] for rest in others), np.poly(points)[::-1]])
    of_products = np.vstack([np.vander(points, side, increasing=True), np.eye(side)[-1]]).T
    return of_filter, of_image, of_products


def _combination(factors: Any, terms: list[Node]) -> Node:
    (factor, first), *rest = sorted(((float(f), t) for f, t in zip(factors, terms) if f), key=lambda pair: pair[0] != 1)
    start = first if factor == 1 else first * factor
    return reduce(lambda total, pair: node("fma", pair[1], pair[0], total), rest, start)


def _lines(b: Builder, matrix: Any, x: Tensor, out: Tensor) -> list[tuple[Tensor, Node]]:
    """`matrix` times `x` along its first axis, as each line of `out` and its value."""
    terms = [b.load(x.narrow(0, index, 1)) for index in range(x.shape[0])]
    return [(out.narrow(0, index, 1), _combination(row, terms)) for index, row in enumerate(matrix)]


def _transformed(b: Builder, matrix: Any, x: Tensor) -> Tensor:
    out = b.new((len(matrix), *x.shape[1:]), "float32")
    b.write(*_lines(b, matrix, x, out))
    return out


def _swapped(x: Tensor) -> Tensor:
    return x.transpose(1, 0, *range(2, x.ndim))


def convolved(b: Builder, window: Window, side: int, x: Tensor, w: Tensor) -> Tensor:
    """`x`, `w` and the result have their channels last. The window slides along axes 1 and 2."""
    of_filter, of_image, of_products = _matrices(side)
    size, images, filters = side + 2, x.shape[0], w.shape[0]
    axes = tuple(Axis(axis.size, size, side, 1, axis.head, -(-axis.output // side)) for axis in window.axes)
    tiles = replace(window, axes=axes)
    down, across = tiles.one_axis_at_a_time()
    x = tiles.pad(b, x, 0) if tiles.is_padded or x.is_dense else b.copy(x)
    # From here on the first axes are the points across and the points down.
    factors = _transformed(b, of_filter, _swapped(_transformed(b, of_filter, w.transpose(1, 2, 0, 3))))
    points = _transformed(b, of_image, replace(across, first=3).patches(_transformed(b, of_image, down.patches(x))))
    products = b.new((*points.shape[:-1], filters), "float32")
    b.contract(points.reshape(*points.shape, 1), factors.T, products, 2, 1)
    y = b.new((images, axes[0].output, side, axes[1].output, side, filters), "float32")
    lines = _lines(b, of_products, _swapped(_transformed(b, of_products, products)), y.transpose(2, 4, 0, 1, 3, 5))
    first, *others = (value for _, value in lines)
    squares = b.new((images, 1, 1, 1), "float32")
    b.write(*lines, (squares, reduce(lambda total, v: node("fma", v, v, total), others, first * first)), reduce="sum")
    y = y.reshape(images, axes[0].output * side, axes[1].output * side, filters)
    y = cut(y, [(axis, 0, length) for axis, length in enumerate(window.output, 1)])
    _repair(b, window.patches(x), w, y, squares)
    return y


def _repair(b: Builder, patches: Tensor, w: Tensor, y: Tensor, squares: Tensor) -> None:
    """The depth runs in the order in which the filters lie, so they need no copy."""
    left = patches.transpose(2, 3, 4, 0, 1, 5)  # (image, *places, *taps, channel)
    if not w.is_dense:
        left, w = left.transpose(0, 1, 2, 5, 3, 4), w.transpose(0, 3, 1, 2)
    right = w.reshape(w.shape[0], w.size // w.shape[0]).T
    right = right.broadcast_to((y.shape[0], *right.shape))
    b.repair(left.reshape(*left.shape, 1), right, y, 3, squares, _SOUND_SQUARES)
