"""Filling in the frames on which a track was hidden."""

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.geometry import box_at, store_box
from trackweave.core.data.overlap import iou
from trackweave.core.data.trajectories import Trajectories
from trackweave.core.runtime.compiled import kernel
from trackweave.core.runtime.kinds import Postprocess
from trackweave.core.runtime.parameters import Duration, param
from trackweave.plugins.postprocess.paths import DETECTION, SCORE, Paths, Warps, carried, centred, cornered

_LEAST_IN_VIEW = 0.8
_LENGTHS_TRIED, _ENOUGH_TRIALS = 12, 10


class FillGaps(Postprocess):
    """Adds a row for each frame of a track's short gaps. The box moves evenly, and with the camera.

    Frames in which the camera had turned away from the object stay empty.
    """

    max_gap: Duration = param("1s", "Leave longer gaps empty.", search=["0.2s", "0.5s", "1s", "2s"])
    max_shift: float | None = param(
        None, "Leave a gap empty if the box moved further during it, in box widths and heights.", gt=0, search=(0.3, 4)
    )
    min_overlap: float | None = param(
        None,
        "Leave a gap empty if, over that much time, a straight line and this recording's real paths overlap less.",
        gt=0,
        lt=1,
        search=(0.5, 0.85),
    )

    def observe(self, frame: Frame) -> None:
        if frame.image is not None:
            self.state["image"] = np.array([(0, 0), frame.image.shape[1::-1]])

    def process(self, trajectories: Trajectories) -> Trajectories:
        paths = Paths(trajectories)
        after = np.flatnonzero(paths.continues & (np.diff(paths.frames, prepend=0) > 1))
        drift = paths.camera_drift()
        after = after[paths.times[after] - paths.times[after - 1] - 1 <= self._longest_gap(paths, drift)]
        start, end = centred(paths.rows[after - 1]), centred(paths.rows[after])
        arrival = centred(paths.rows[after - 1, :4] + drift[after] - drift[after - 1])
        if self.max_shift is not None:
            near = np.hypot(*(2 * (end - arrival)[:, :2] / (start + end)[:, 2:]).T) <= self.max_shift
            after, end, arrival = after[near], end[near], arrival[near]

        missing = paths.frames[after] - paths.frames[after - 1] - 1
        gap = np.repeat(np.arange(len(after)), missing)
        before = after[gap] - 1
        frames = paths.frames[before] + 1 + np.arange(len(gap)) - (np.cumsum(missing) - missing)[gap]
        share = (paths.time_of(frames) - paths.times[before]) / (paths.times[before + 1] - paths.times[before])

        rows = paths.rows[before]
        _carry_through_gaps(rows, frames, gap, paths.warps)
        boxes = centred(rows)
        boxes[:, :2] += share[:, None] * (end - arrival)[gap, :2]
        boxes[:, 2:] *= 1 + share[:, None] * (end[gap, 2:] / arrival[gap, 2:] - 1)
        rows[:, :4], rows[:, DETECTION] = cornered(boxes), -1
        rows[:, SCORE] = np.minimum(rows[:, SCORE], paths.rows[before + 1, SCORE])
        shown = self._cut_to_view(rows[:, :4], paths.rows[:, :4])
        return trajectories.with_rows(np.append(paths.frames, frames[shown]), np.vstack([paths.rows, rows[shown]]))

    def _longest_gap(self, paths: Paths, drift: np.ndarray) -> float:
        """Try straight lines over ever longer stretches on which the object was seen, until they miss it."""
        longest = self.context.frames(self.max_gap)
        if self.min_overlap is None or longest < 2:
            return longest
        steady, passed = paths.rows[:, :4] - drift, 1
        for half in np.unique(np.geomspace(1, longest / 2, _LENGTHS_TRIED).round()).astype(int).tolist():
            before, middle, after = paths.spaced_rows(half)
            guesses, seen = centred((steady[before] + steady[after]) / 2 + drift[middle]), paths.rows[middle, :4]
            guesses[:, 2:] = centred(seen)[:, 2:]  # a detector's unsteady sizes are no sign of a crooked path
            if len(middle) >= _ENOUGH_TRIALS and iou(cornered(guesses).T, seen.T).mean() < self.min_overlap:
                return passed
            passed = 2 * half
        return longest

    def _cut_to_view(self, boxes: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Clip boxes to the image and wherever else boxes were seen. Returns a mask of those mostly inside."""
        image = self.state.get("image", np.empty((0, 2)))
        corners = np.vstack([seen.reshape(-1, 2), image])
        area = centred(boxes)[:, 2:].prod(axis=1)
        if len(boxes):
            boxes[:] = boxes.clip(np.tile(corners.min(axis=0), 2), np.tile(corners.max(axis=0), 2))
        return centred(boxes)[:, 2:].prod(axis=1) >= _LEAST_IN_VIEW * area


@kernel
def _carry_through_gaps(rows: np.ndarray, frames: np.ndarray, gap: np.ndarray, warps: Warps) -> None:
    """Each row comes in as the box before its gap, and leaves where the camera alone has taken that box."""
    for row in range(len(rows)):
        source = row - 1 if row > 0 and gap[row - 1] == gap[row] else row
        store_box(rows[row], carried(box_at(rows, source), frames[row] - 1, frames[row], warps))
