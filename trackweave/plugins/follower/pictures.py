"""The small grey copies of frames that boxes are followed through."""

from typing import NamedTuple

import numpy as np

from trackweave.io.frames import opencv, sampled_grey
from trackweave.models.placement import resize

_SIDE, _MIDDLE = 12, 0.75  # the pixels along a side of a box's thumbnail, and the share of the box that they span
THUMBNAIL_SIZE = _SIDE**2
_THUMBNAIL = (32, 24)
_LEVELS = 16
_SAME_LAYOUT = 0.5  # correlation of two thumbnails
_SAME_GREYS = 0.8  # overlap of their histograms


class Picture(NamedTuple):
    grey: np.ndarray
    size: tuple[int, int]
    """The frame's own width and height."""
    warp: np.ndarray
    """(3, 3): the camera's motion since the picture before, in the frame's pixels."""
    steps: float = 1.0
    """The time since then, in frames."""

    @classmethod
    def of(cls, image: np.ndarray, longer_side: int, warp: np.ndarray | None = None, steps: float = 1.0) -> "Picture":
        matrix = np.eye(3) if warp is None else np.vstack([warp, [0, 0, 1]])
        return cls(small_grey(image, longer_side), (image.shape[1], image.shape[0]), matrix, steps)

    @property
    def scale(self) -> np.ndarray:
        """What to multiply a box of the frame by, to get it in `grey`."""
        return np.tile(np.divide(self.grey.shape[::-1], self.size), 2)

    def thumbnails(self, boxes: np.ndarray) -> np.ndarray:
        """The middle of each box as a vector. The product of two is their correlation; a plain one is all zeros."""
        corners = (boxes * self.scale).reshape(-1, 2, 2)
        steps = 0.5 + _MIDDLE * ((np.arange(2 * _SIDE) + 0.5) / (2 * _SIDE) - 0.5)
        points = corners[:, :1] + steps[:, None] * (corners[:, 1:] - corners[:, :1])
        x, y = np.moveaxis(points.clip(0, np.subtract(self.grey.shape[::-1], 1)).astype(np.int64), 2, 0)
        pixels = self.grey[y[:, :, None], x[:, None]].reshape(-1, _SIDE, 2, _SIDE, 2).mean(axis=(2, 4))
        pixels = pixels.reshape(-1, THUMBNAIL_SIZE) - pixels.mean(axis=(1, 2))[:, None]
        return pixels / np.maximum(np.linalg.norm(pixels, axis=1, keepdims=True), 1e-6)

    def after(self, skipped: "Picture") -> "Picture":
        """This picture as the successor of the one that came before `skipped`."""
        return self._replace(warp=self.warp @ skipped.warp, steps=self.steps + skipped.steps)


def small_grey(image: np.ndarray, longer_side: int) -> np.ndarray:
    """A much smaller copy is sampled at twice its size first: nearly as smooth as averaging every pixel, and faster."""
    cv2 = opencv()
    scale = min(1.0, longer_side / max(image.shape[:2]))
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    grey = sampled_grey(image, 2 * width, 2 * height) if scale < 0.25 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    return resize(grey, (width, height))


def is_cut(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether two grey images differ in both layout and greys. A swing or a change of light alters only one."""
    if before.shape != after.shape:
        return True
    cv2 = opencv()
    step = max(1, before.shape[1] // (4 * _THUMBNAIL[0]))
    samples = [np.ascontiguousarray(grey[::step, ::step]) for grey in (before, after)]
    counts = [cv2.calcHist([sample], [0], None, [_LEVELS], [0, 256]) for sample in samples]
    if np.minimum(*counts).sum() > _SAME_GREYS * samples[0].size:
        return False
    thumbnails = [cv2.resize(sample, _THUMBNAIL, interpolation=cv2.INTER_AREA) for sample in samples]
    return bool(cv2.matchTemplate(thumbnails[0], thumbnails[1], cv2.TM_CCOEFF_NORMED)[0, 0] < _SAME_LAYOUT)
