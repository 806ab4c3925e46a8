"""Trajectories laid out track by track, with the time and the camera's motion that lie between their rows."""

from typing import NamedTuple

import numpy as np

from trackweave.core.data.geometry import Box, box_at, store_box, warp_box
from trackweave.core.data.trajectories import Trajectories
from trackweave.core.limits import MAX_BOXES
from trackweave.core.runtime.compiled import helper, kernel

ID, SCORE, CLASS, DETECTION = 4, 5, 6, 7  # columns of a row, after its box
_SAMPLED_ROWS = 4000


class Warps(NamedTuple):
    """The camera's warps, as kernels take them."""

    frames: np.ndarray
    matrices: np.ndarray

    @classmethod
    def of(cls, warps: dict[int, np.ndarray]) -> "Warps":
        frames = sorted(warps)
        return cls(np.array(frames, np.int64), np.array([warps[at] for at in frames], np.float64).reshape(-1, 2, 3))


class Paths:
    """A copy of the rows, sorted by track and then by frame."""

    def __init__(self, trajectories: Trajectories) -> None:
        order = np.lexsort((trajectories.frames, trajectories.ids))
        self.frames, self.rows = trajectories.frames[order], trajectories.rows[order]
        self.warps = Warps.of(trajectories.warps)
        self._steps = sorted(trajectories.steps.items())
        self.times = self.time_of(self.frames)
        self.continues = np.diff(self.rows[:, ID], prepend=np.nan) == 0
        """Whether each row has the same id as the row before."""
        self.first = np.flatnonzero(~self.continues)
        """Each track's first row."""
        self.sizes = np.diff(self.first, append=len(order))
        self.last = self.first + self.sizes - 1

    def time_of(self, frames: np.ndarray) -> np.ndarray:
        """The time of these frames, in frames at the nominal rate. It outruns their numbers where some were dropped."""
        uneven, steps = np.array(self._steps, np.float64).reshape(-1, 2).T
        return frames + np.append(0, np.cumsum(steps - 1))[uneven.searchsorted(frames, "right")]

    def spaced_rows(self, frames: int) -> np.ndarray:
        """(3, N): a sample of rows, each between those that its track has this many frames before and after."""
        keys = (~self.continues).cumsum() * (self.frames.max(initial=0) + frames + 1) + self.frames
        middle = keys[:: len(keys) // _SAMPLED_ROWS + 1]
        wanted = np.stack([middle - frames, middle, middle + frames])
        rows = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        return rows[:, (keys[rows] == wanted).all(axis=0)]

    def camera_drift(self) -> np.ndarray:
        """(R, 4): how far the camera alone has moved each row's box since its track began.

        Summing along each track, instead of chaining warps from the first frame, keeps the errors of a long run small.
        """
        drift = np.zeros((len(self.rows), 4))
        if len(self.warps.frames):
            _sum_drift(self.rows, self.frames, self.continues, self.warps, drift)
        return drift


def detection_keys(frames: np.ndarray | int, detections: np.ndarray) -> np.ndarray:
    """A number for each detection of a run, which still finds it after stages have changed ids."""
    return frames * (MAX_BOXES + 1) + detections.astype(np.int64) + 1


def most_common(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each value, the one that its group has most often."""
    distinct, codes = np.unique(values, return_inverse=True)
    combinations, counts = np.unique(groups * len(distinct) + codes, return_counts=True)
    owners, codes = np.divmod(combinations, len(distinct))
    return distinct[codes[np.lexsort((-counts, owners))][owners.searchsorted(groups)]]


def centred(boxes: np.ndarray) -> np.ndarray:
    """Corners as centre x, centre y, width, height."""
    return np.hstack([(boxes[:, :2] + boxes[:, 2:4]) / 2, boxes[:, 2:4] - boxes[:, :2]])


def cornered(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])


@helper
def carried(box: Box, start: int, end: int, warps: Warps) -> Box:
    """Where the camera alone takes a box from one frame to a later one."""
    at = np.searchsorted(warps.frames, start + 1)
    while at < len(warps.frames) and warps.frames[at] <= end:
        box = warp_box(warps.matrices[at], box)
        at += 1
    return box


@kernel
def _sum_drift(rows: np.ndarray, frames: np.ndarray, continues: np.ndarray, warps: Warps, drift: np.ndarray) -> None:
    for row in range(1, len(rows)):
        if continues[row]:
            store_box(drift[row], carried(box_at(rows, row - 1), frames[row - 1], frames[row], warps))
            for side in range(4):
                drift[row, side] += drift[row - 1, side] - rows[row - 1, side]
