"""Boxes against the edges of the image."""

from typing import NamedTuple

import numpy as np

from trackweave.core.data.frame import Frame

_EDGE = 0.01  # a side this near the edge, as a share of the image, is on it
_SLIVER = 0.005


class ImageBounds(NamedTuple):
    extent: np.ndarray
    """Width, height, width, height."""

    @classmethod
    def of(cls, frame: Frame) -> "ImageBounds":
        assert frame.image is not None
        return cls(np.tile(frame.image.shape[1::-1], 2))

    def clip(self, boxes: np.ndarray) -> np.ndarray:
        return boxes.clip(0, self.extent)

    def holds(self, boxes: np.ndarray) -> np.ndarray:
        """(N,): more than a sliver of the box is in the image."""
        shares = self.clip(boxes) / self.extent
        return (shares[:, 2:] - shares[:, :2]).min(axis=1) > _SLIVER

    def cuts(self, boxes: np.ndarray) -> np.ndarray:
        """(N, 4): the side lies on the image's edge."""
        return np.abs(self._outside(boxes)) <= _EDGE

    def overhangs(self, boxes: np.ndarray) -> np.ndarray:
        """(N, 4): the side lies beyond it."""
        return self._outside(boxes) > _EDGE

    def _outside(self, boxes: np.ndarray) -> np.ndarray:
        return (boxes / self.extent - [0, 0, 1, 1]) * [-1, -1, 1, 1]
