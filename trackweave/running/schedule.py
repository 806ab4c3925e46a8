"""In which frames the detector runs, where the options or a file of detections say so, and no `schedule` stage."""

import numpy as np

from trackweave.io.box_table import BoxTable

LONGEST_STRIDE = 2.0  # seconds
FEWEST_STEPS = 2


class FixedSchedule:
    """Every Nth frame; and of a file whose detector evidently skipped frames, only those that it saw."""

    def __init__(self, every: int, table: BoxTable | None, fps: float) -> None:
        self._every, self._table = every, table
        self.stride = 1 if table is None else _stride_of(table, fps)
        """How many frames apart the file's boxes are."""
        self._last = 0

    def is_due(self, number: int, count: int) -> bool:
        """Whether to detect in this frame, which follows `count` others."""
        if self.stride == 1 or self._table is None:
            return count % self._every == 0
        waited, rows = number - self._last, self._table.rows_at(number)
        has_boxes = rows.stop > rows.start and (waited >= self._every or not self._last)
        due = has_boxes or waited > 1.5 * max(self.stride, self._every)  # its turn has passed, so it found nothing
        self._last = number if due else self._last
        return due


def _stride_of(table: BoxTable, fps: float) -> int:
    """More than 1 only if no two frames in a row have boxes, and most of the steps between them are alike."""
    steps = np.diff(table.frames)
    steps = steps[steps > 0]
    if len(steps) < FEWEST_STEPS or steps.min() == 1:
        return 1
    usual = int(np.percentile(steps, 50, method="lower"))
    return usual if usual <= min(steps.min() + 1, LONGEST_STRIDE * fps) else 1
