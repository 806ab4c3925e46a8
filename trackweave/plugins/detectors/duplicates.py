"""Non-maximum suppression, for the detectors that report an object more than once."""

import numpy as np

from trackweave.io.frames import opencv


def without_duplicates(rows: np.ndarray, max_iou: float) -> np.ndarray:
    return rows[distinct(rows, max_iou)]


def distinct(rows: np.ndarray, max_iou: float) -> np.ndarray:
    """Index, best first, the (N, 6) rows that overlap no better box of their class by more than `max_iou`."""
    if not len(rows):
        return np.empty(0, int)
    sized = np.column_stack([rows[:, :2], rows[:, 2:4] - rows[:, :2]]).astype(np.float64)
    sized[:, :2] -= sized[:, :2].min()  # OpenCV moves the classes apart by the largest coordinate alone
    kept = opencv().dnn.NMSBoxesBatched(sized, rows[:, 4].astype(np.float32), rows[:, 5].astype(np.int32), 0, max_iou)
    return np.array(kept, int)


def distinct_oriented(rows: np.ndarray, oriented: np.ndarray, max_iou: float) -> np.ndarray:
    """The same for (N, 5) rotated boxes, by ProbIoU (Llerena et al., 2021), the overlap that YOLO is trained with.

    Each box is a Gaussian, and two overlap by 1 - sqrt(1 - exp(-B)), where B is their Bhattacharyya distance.
    """
    order = np.argsort(-rows[:, 4], kind="stable")
    classes, (x, y, width, height, angle) = rows[order, 5], oriented[order].astype(np.float64).T
    mean, half_gap = (width**2 + height**2) / 24, (width**2 - height**2) / 24
    covariances = np.stack([mean + half_gap * np.cos(2 * angle), mean - half_gap * np.cos(2 * angle)])
    covariances = np.vstack([covariances, half_gap * np.sin(2 * angle)])
    spread = np.maximum(width * height / 12, 1e-9)  # the root of the covariance's determinant
    least_distance = -np.log1p(-((1 - max_iou) ** 2))

    def repeats_a_better(box: int) -> bool:
        better = np.flatnonzero(classes[:box] == classes[box])
        xx, yy, xy = (covariances[:, better] + covariances[:, box, None]) / 2
        dx, dy, determinant = x[better] - x[box], y[better] - y[box], np.maximum(xx * yy - xy**2, 1e-18)
        apart = (yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / (8 * determinant)
        unlike = np.log(determinant / (spread[better] * spread[box])) / 2
        return bool((np.maximum(apart + unlike, 0) < least_distance).any())

    return order[[box for box in range(len(order)) if not repeats_a_better(box)]]
