"""Masks, keypoints and rotated boxes, from the network's input to the image's pixels."""

import numpy as np

from trackweave.io.frames import opencv
from trackweave.models.placement import Placement


def masks(coefficients: np.ndarray, prototypes: np.ndarray, boxes: np.ndarray, placement: Placement) -> np.ndarray:
    """(N, H, W) bool. Each is a weighted sum of the (C, h, w) prototypes, enlarged only inside its box."""
    cv2 = opencv()
    result = np.zeros((len(boxes), *placement.source[::-1]), bool)
    shrink = np.divide(prototypes.shape[:0:-1], placement.canvas)
    step = placement.scale * shrink
    for mask, weights, box in zip(result, coefficients, np.ceil(boxes).astype(int), strict=True):
        left, top, right, bottom = box.tolist()
        if right > left and bottom > top:
            start = (box[:2] + 0.5) * step + placement.corner * shrink - 0.5
            logits = cv2.warpAffine(
                np.tensordot(weights.astype(np.float32), prototypes, 1),
                np.column_stack([np.diag(step), start]),
                (right - left, bottom - top),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REPLICATE,
            )
            mask[top:bottom, left:right] = logits > 0
    return result


def keypoints(numbers: np.ndarray, shape: tuple[int, ...], placement: Placement) -> np.ndarray:
    """(N, K, 3): x, y and a confidence, which is 1 where the model gives none."""
    points = np.ones((len(numbers), shape[0], 3))
    points[..., : shape[1]] = numbers.reshape(len(numbers), *shape)
    points[..., :2] = np.clip((points[..., :2] - placement.corner) / placement.scale, 0, placement.source)
    return points


def oriented(rotated: np.ndarray, placement: Placement) -> np.ndarray:
    """(N, 5) centres, sizes and angles."""
    centres, sizes = (rotated[:, :2] - placement.corner) / placement.scale, rotated[:, 2:4] / placement.scale
    return np.hstack([centres, sizes, rotated[:, 4:]])
