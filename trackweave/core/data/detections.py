"""One frame's detections, and what becomes of each."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

# Columns of `Detections.rows`, after the box.
SCORE, CLASS, GROUP, INDEX, OWN_SCORE = 4, 5, 6, 7, 8
WIDTH = 9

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


class Detections(NamedTuple):
    """The valid detections of a frame. Stages refer to them by row."""

    rows: np.ndarray
    """(N, 9): x1, y1, x2, y2, score, class, class group, the index in the caller's array, and the own score."""
    fates: np.ndarray
    """(N,) `Fate`s as int8."""
    given_fates: np.ndarray | None = None
    """If rows were left out: a `Fate` for each of the caller's rows, which says why."""
    unit: np.ndarray | None = None
    """The image's size as a box, if the caller's boxes were fractions of it."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def given(self) -> int:
        """How many rows the caller passed."""
        return len(self.rows if self.given_fates is None else self.given_fates)

    @property
    def boxes(self) -> np.ndarray:
        return self.rows[:, :4]

    @property
    def scores(self) -> np.ndarray:
        """The scores that thresholds and costs work with. A stage that calibrates them writes here."""
        return self.rows[:, SCORE]

    @property
    def own_scores(self) -> np.ndarray:
        """The detector's own scores, which are the ones reported."""
        return self.rows[:, OWN_SCORE]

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
