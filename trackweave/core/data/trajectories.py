"""Whole tracks, as post-processing sees them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np


@dataclass(frozen=True)
class Trajectories:
    """Every row that a run reported."""

    frames: np.ndarray
    """(R,) int64: the frame of each row, from 1."""
    rows: np.ndarray
    """(R, 8): x1, y1, x2, y2, id, score, class, detection index."""
    length: int
    """The number of frames in the run."""
    warps: dict[int, np.ndarray] = field(default_factory=dict)
    """The camera's (2, 3) warp into each frame that has one."""
    steps: dict[int, float] = field(default_factory=dict)
    """`Frame.steps` of each frame where it is not 1."""

    @property
    def ids(self) -> np.ndarray:
        return self.rows[:, 4].astype(np.int64)

    def with_rows(self, frames: np.ndarray, rows: np.ndarray) -> "Trajectories":
        return replace(self, frames=np.asarray(frames, np.int64), rows=np.asarray(rows, np.float64))

    def select(self, rows: np.ndarray) -> "Trajectories":
        """Keep the rows that a mask or an index array picks."""
        return self.with_rows(self.frames[rows], self.rows[rows])

    def by_track(self) -> list[np.ndarray]:
        """For each id, the indices of its rows in time order."""
        order = np.lexsort((self.frames, self.ids))
        return np.split(order, np.flatnonzero(np.diff(self.ids[order])) + 1) if len(order) else []

    def by_frame(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each frame's number and its (M, 8) rows, empty frames included."""
        ordered = self.select(np.argsort(self.frames, kind="stable"))
        starts = np.searchsorted(ordered.frames, np.arange(1, self.length + 2)).tolist()
        for number in range(1, self.length + 1):
            yield number, ordered.rows[starts[number - 1] : starts[number]]

    def renumbered(self) -> "Trajectories":
        """The same tracks in frame order, with ids from 1 in order of appearance."""
        ordered = self.select(np.lexsort((self.ids, self.frames)))
        _, first_rows, track_of_row = np.unique(ordered.ids, return_index=True, return_inverse=True)
        ordered.rows[:, 4] = np.argsort(np.argsort(first_rows))[track_of_row] + 1
        return ordered
