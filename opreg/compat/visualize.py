"""`caffe2.python.visualize`: images and channels, tiled on matplotlib's current axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opreg.errors import OpregError, import_extra

__all__ = ["NCHW", "NHWC"]


class _Viewer:
    """Each method scales its values to the range from 0 to 1, and returns the picture that it shows."""

    def __init__(self, channel_axis: int) -> None:
        self._channel_axis = channel_axis

    def _channels_last(self, images: Any, rank: int) -> Any:
        images = np.asarray(images, np.float32)
        if images.ndim == rank - 1:
            return images[..., None]
        if images.ndim != rank or not images.size:
            raise OpregError(f"expected {rank} axes, none of them empty; found the shape {images.shape}")
        return np.moveaxis(images, self._channel_axis, -1)

    def ShowSingle(self, patch: Any, cmap: Any = None) -> Any:
        return _show(self._channels_last(patch, 3)[None], None, cmap)

    def ShowMultiple(self, patches: Any, ncols: int | None = None, cmap: Any = None) -> Any:
        return _show(self._channels_last(patches, 4), ncols, cmap)

    def ShowChannels(self, patch: Any, cmap: Any = None) -> Any:
        return _show(np.moveaxis(self._channels_last(patch, 3), -1, 0)[..., None], None, cmap)


def _show(images: Any, columns: int | None, cmap: Any) -> Any:
    count, height, width, channels = images.shape
    if channels not in (1, 3):
        raise OpregError(f"an image must have 1 or 3 channels, found {channels}; ShowChannels shows any number")
    columns = columns or math.ceil(math.sqrt(count))
    scaled = (images - images.min()) / (np.ptp(images) or 1)
    picture = np.zeros((math.ceil(count / columns) * (height + 1) - 1, columns * (width + 1) - 1, channels), np.float32)
    for index, image in enumerate(scaled):
        row, column = divmod(index, columns)
        picture[row * (height + 1) :][:height, column * (width + 1) :][:, :width] = image
    pyplot, shown = import_extra("matplotlib.pyplot", "plot"), picture[..., 0] if channels == 1 else picture
    pyplot.imshow(shown, cmap=cmap or "gray", interpolation="nearest")
    pyplot.axis("off")
    return shown


NCHW, NHWC = _Viewer(-3), _Viewer(-1)
