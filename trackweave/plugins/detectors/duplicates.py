"""Non-maximum suppression, for the detectors that report an object more than once."""

import numpy as np

from trackweave.io.frames import opencv


def without_duplicates(rows: np.ndarray, max_iou: float) -> np.ndarray:
    """Keep, best first, the (N, 6) rows that overlap no better box of their class by more than `max_iou`."""
    if not len(rows):
        return rows
    sized = np.column_stack([rows[:, :2], rows[:, 2:4] - rows[:, :2]]).astype(np.float64)
    kept = opencv().dnn.NMSBoxesBatched(sized, rows[:, 4].astype(np.float32), rows[:, 5].astype(np.int32), 0, max_iou)
    return rows[np.array(kept, int)]
