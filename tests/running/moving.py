"""Red, speckled objects on a speckled ground, whose places are known exactly, and a detector that finds them."""

from typing import ClassVar

import cv2
import numpy as np

import trackweave

SIZE, SIDES = (320, 180), np.array([30, 44])


def speckles(seed, width, height, low=40, high=160):
    coarse = np.random.default_rng(seed).integers(low, high, (height // 4, width // 4), np.uint8)
    return cv2.cvtColor(cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC), cv2.COLOR_GRAY2BGR)


def picture(*corners, ground=None, plain=False):
    image = speckles(0, *SIZE) if ground is None else ground.copy()
    padded = np.pad(image, [(100, 100), (100, 100), (0, 0)])
    for seed, (x, y) in enumerate(np.reshape(corners, (-1, 2)).astype(int) + 100, 1):
        patch = padded[y : y + SIDES[1], x : x + SIDES[0]]
        patch[:] = 200 if plain else speckles(seed, *SIDES, high=220)
        patch[..., 0], patch[..., 2] = 0, 255
    return padded[100:-100, 100:-100].copy()


def box(corner):
    return np.r_[corner, np.add(corner, SIDES)].astype(float)


def zigzag(number):
    """It turns every 8 frames, which no filter foresees."""
    return 40 + 4 * abs(number % 16 - 8), 20 + 3 * abs((number + 4) % 16 - 8)


def red_boxes(image):
    _, _, stats, _ = cv2.connectedComponentsWithStats(((image[..., 2] > 190) & (image[..., 0] < 60)).astype(np.uint8))
    rows = [[x, y, x + width, y + height, 0.9] for x, y, width, height, area in stats[1:] if area > 100]
    return np.reshape(rows, (-1, 5)).astype(float)


class Red(trackweave.Detector):
    calls: ClassVar[list]

    def cache_key(self):
        return ()

    def detect(self, frame):
        self.calls.append(frame.number)
        boxes = red_boxes(frame.image)
        return boxes, {"left": boxes[:, 0].copy()}
