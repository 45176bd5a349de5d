"""`caffe2.python.cnn`, which older scripts use in place of `brew`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from opreg import brew
from opreg.model_helper import ModelHelper

__all__ = ["CNNModelHelper"]

_HELPERS = {
    "Accuracy": "accuracy",
    "AddWeightDecay": "add_weight_decay",
    "AveragePool": "average_pool",
    "Concat": "concat",
    "Conv": "conv",
    "DepthConcat": "concat",
    "Dropout": "dropout",
    "FC": "fc",
    "GroupConv": "group_conv",
    "Iter": "iter",
    "LRN": "lrn",
    "MaxPool": "max_pool",
    "PRelu": "prelu",
    "SpatialBN": "spatial_bn",
}


class CNNModelHelper(ModelHelper):
    """A model whose layer methods, such as `Conv` and `FC`, are the `brew` helpers and so make parameters."""

    def __init__(
        self,
        order: str = "NCHW",
        name: str | None = None,
        use_cudnn: bool = True,
        cudnn_exhaustive_search: bool = False,
        ws_nbytes_limit: int | None = None,
        init_params: bool = True,
        param_model: ModelHelper | None = None,
    ) -> None:
        scope = {"order": order, "use_cudnn": use_cudnn, "cudnn_exhaustive_search": cudnn_exhaustive_search}
        super().__init__(name or "CNN", init_params, param_model=param_model, arg_scope=scope)
        self.order = order
        self.XavierInit, self.MSRAInit, self.ZeroInit = (
            (fill, dict[str, Any]()) for fill in ("XavierFill", "MSRAFill", "ConstantFill")
        )

    def ConstantInit(self, value: float) -> tuple[str, dict[str, float]]:
        return "ConstantFill", {"value": float(value)}

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        return partial(getattr(brew, _HELPERS[op_type]), self) if op_type in _HELPERS else super().__getattr__(op_type)
