"""Built-in operators whose names were free in release 0.1. Programs that took such a name must keep working."""

from __future__ import annotations

from opreg.schema.forms import SUFFIX

_NAMES = """
    AffineChannel ArgMax ArgMin Atan AveragePool1D AveragePool2D AveragePool3D Cbrt Ceil ChannelShuffle Conv1D
    Conv2D Conv3D ConvTranspose Cosh CreateDB Cube CumSum DotProduct Expand Gather GatherElements GatherND
    InstanceNorm LayerNorm Log1p MaxPool1D MaxPool2D MaxPool3D RMSNorm Range Reciprocal ReduceBackMax ReduceBackMean
    ReduceBackSum ReduceFrontMax ReduceFrontMean ReduceFrontSum ReduceL1 ReduceL2 Resize ResizeNearest Round Rsqrt
    ScatterElements ScatterND
    SigmoidCrossEntropyWithLogits Sign Sinh Sizes Slice Tan TensorProtosDBInput Tile Trilu
"""


def is_newcomer(name: str) -> bool:
    return name.partition(SUFFIX)[0] in _NAMES.split()
