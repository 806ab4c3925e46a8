"""One frame's detections, and what becomes of each."""

from enum import IntEnum

import numpy as np

# Columns of `Detections.rows`, after the box.
SCORE, CLASS, GROUP, INDEX = 4, 5, 6, 7

# Thresholds give way by this much, so that 0.7 stored as float32 still reaches 0.7.
SCORE_TOLERANCE = 1e-6


class Fate(IntEnum):
    """What became of a detection."""

    TOO_WEAK = 0  # no round took it and it started no track; until the frame ends, this means "still free"
    MATCHED = 1
    BORN = 2
    TENTATIVE = 3
    SUPPRESSED = 4
    INVALID = 5


class Detections:
    """The valid detections of a frame. Stages refer to them by row."""

    __slots__ = ("fates", "given_fates", "rows")

    def __init__(self, rows: np.ndarray, fates: np.ndarray, given_fates: np.ndarray | None = None) -> None:
        self.rows = rows
        """(N, 8): x1, y1, x2, y2, score, class, class group, and the index in the caller's array."""
        self.fates = fates
        """(N,) `Fate`s as int8."""
        self.given_fates = given_fates
        """If rows were left out: a `Fate` for each of the caller's rows, which says why."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def boxes(self) -> np.ndarray:
        return self.rows[:, :4]

    @property
    def scores(self) -> np.ndarray:
        return self.rows[:, SCORE]

    @property
    def classes(self) -> np.ndarray:
        return self.rows[:, CLASS].astype(np.int64)

    @property
    def groups(self) -> np.ndarray:
        """A detection may only continue a track of the same group."""
        return self.rows[:, GROUP].astype(np.int64)

    @property
    def indices(self) -> np.ndarray:
        """Where each detection stood in the caller's array."""
        return self.rows[:, INDEX].astype(np.int64)

    @property
    def free(self) -> np.ndarray:
        """Mask of the detections that no round has taken yet."""
        return self.fates == 0
