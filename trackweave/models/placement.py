"""Fitting an image into a network's input, and boxes between the two. Needs no torch."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from trackweave.io.frames import opencv

Fit = Literal["area", "letterbox"]
COARSEST_STRIDE = 32
LARGEST_FRACTION = 1.5  # boxes that all lie within this are in fractions of the image, not pixels


@dataclass(frozen=True)
class Placement:
    """Where an image lies in a network's input. Sizes and the corner are (x, y), in pixels."""

    source: tuple[int, int]
    scaled: tuple[int, int]
    canvas: tuple[int, int]

    @classmethod
    def of(cls, image: np.ndarray, size: int, fit: Fit = "area") -> "Placement":
        """`area` gives about size² pixels in the image's own shape, so that the cost is the same for every shape and
        nothing is padded. `letterbox` centres the image in a square.
        """
        height, width = image.shape[:2]
        if fit == "letterbox":
            return cls.letterbox(image, (size, size))
        strides = size / math.sqrt(width * height) / COARSEST_STRIDE
        canvas = (COARSEST_STRIDE * max(1, round(width * strides)), COARSEST_STRIDE * max(1, round(height * strides)))
        return cls((width, height), canvas, canvas)

    @classmethod
    def letterbox(cls, image: np.ndarray, canvas: tuple[int, int]) -> "Placement":
        height, width = image.shape[:2]
        ratio = min(canvas[0] / width, canvas[1] / height)
        return cls((width, height), (max(1, round(width * ratio)), max(1, round(height * ratio))), canvas)

    @property
    def scale(self) -> np.ndarray:
        """Input pixels for each source pixel, along x and y."""
        return np.divide(self.scaled, self.source)

    @property
    def corner(self) -> np.ndarray:
        return np.subtract(self.canvas, self.scaled) // 2

    def apply(self, image: np.ndarray, fill: int = 0, antialias: bool = True) -> np.ndarray:
        """Return the network's input as (height, width, 3) uint8."""
        image = resize(image, self.scaled) if antialias else opencv().resize(image, self.scaled)
        if self.scaled == self.canvas:
            return image
        left, top = self.corner
        canvas = np.full((self.canvas[1], self.canvas[0], 3), fill, np.uint8)
        canvas[top : top + self.scaled[1], left : left + self.scaled[0]] = image
        return canvas

    def to_input(self, boxes: np.ndarray) -> np.ndarray:
        """Map (N, 4) corner boxes from source pixels to input pixels."""
        return boxes * np.tile(self.scale, 2) + np.tile(self.corner, 2)

    def to_source(self, boxes: np.ndarray) -> np.ndarray:
        """Map (N, 4) corner boxes from input pixels to source pixels."""
        return (boxes - np.tile(self.corner, 2)) / np.tile(self.scale, 2)

    def detections(self, rows: np.ndarray) -> np.ndarray:
        """Map (N, 6) rows of corners, score and class into the source, dropping those with no area there."""
        boxes, visible = self.clipped(rows[:, :4])
        return np.column_stack([boxes, rows[:, 4:]])[visible & (rows[:, 4] > 0)]

    def clipped(self, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Map (N, 4) corner boxes into the source and cut them to it. Also say which have some area left."""
        boxes = np.clip(self.to_source(boxes), 0, np.tile(self.source, 2))
        return boxes, (boxes[:, 2:] > boxes[:, :2]).all(axis=1)


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Scale to `size` (width, height), halving first: one bilinear step aliases beyond a factor of two."""
    cv2 = opencv()
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.resize(image, size)
