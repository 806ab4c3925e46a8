"""Cutting boxes out of an image."""

import numpy as np

from trackweave.io.frames import opencv

SAMPLES = 2  # along each side of a crop's pixel; averaging them keeps a large box from aliasing


def cut_crops(image: np.ndarray, boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Stretch each box of a BGR image to `size` (height, width), as RGB. Outside the image is black."""
    cv2 = opencv()
    height, width = size
    crops = np.empty((len(boxes), height, width, 3), np.uint8)
    image = np.ascontiguousarray(image)
    for crop, (x1, y1, x2, y2) in zip(crops, boxes.tolist(), strict=True):
        step_x, step_y = (x2 - x1) / (width * SAMPLES), (y2 - y1) / (height * SAMPLES)
        to_image = np.array([[step_x, 0, x1 + (step_x - 1) / 2], [0, step_y, y1 + (step_y - 1) / 2]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        fine = cv2.warpAffine(image, to_image, (width * SAMPLES, height * SAMPLES), flags=flags)
        cv2.cvtColor(cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2RGB, dst=crop)
    return crops


def in_image(image: np.ndarray, boxes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(N, P): whether each place in each box lies inside the image. A place is x and y from 0 to 1."""
    corners, sides = boxes[:, :2].T[..., None], (boxes[:, 2:] - boxes[:, :2]).T[..., None]
    x, y = corners + sides * places.T[:, None]
    return (x >= 0) & (x < image.shape[1]) & (y >= 0) & (y < image.shape[0])
