"""Kinds of Caffe2's operators and helpers that opreg does not have on purpose."""

from __future__ import annotations

import re

_KINDS = {
    r"If|While|Do|AsyncIf|ONNXWhile|cond|loop": "control flow; use a Plan with should_stop_blob, or a Python loop",
    r"Int8.*|.*(Quant|Dequant|Fused\d+Bit|\dBitsRowwise|8BitRowwise).*": "quantised operators",
    r".*Sparse.*|Lengths.*|.*Segment.*|EnsureDense": "sparse operators",
    r"Recurrent.*|.*LSTM.*|GRUUnit.*|rnn_internal.*": "recurrent operators",
    r".*(RoI|Proposals|NMS|BBox|Keypoint).*": "detection operators",
}


def left_out(name: str) -> str:
    """A sentence, with a leading space, if `name` is of such a kind."""
    kinds = (kind for pattern, kind in _KINDS.items() if re.fullmatch(pattern, name[:100]))
    return next((f" opreg leaves out Caffe2's {kind}." for kind in kinds), "")
