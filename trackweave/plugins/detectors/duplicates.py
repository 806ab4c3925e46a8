"""Non-maximum suppression, for the detectors that report an object more than once."""

import numpy as np

from trackweave.io.frames import opencv
from trackweave.plugins.costs.rotated_geometry import rotated_ious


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
    """The same by the overlap of (N, 5) rotated boxes."""
    kept = np.empty(0, int)
    for box in np.argsort(-rows[:, 4], kind="stable"):
        if not (rotated_ious(oriented[box], oriented[kept[rows[kept, 5] == rows[box, 5]]]) > max_iou).any():
            kept = np.append(kept, box)
    return kept
