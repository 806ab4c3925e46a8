"""Finding the tracks that start near where others have ended, and joining them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from trackweave.core.data.assignment import best_assignment
from trackweave.core.data.geometry import box_at, store_box
from trackweave.core.data.pairs import overlapping
from trackweave.core.runtime.compiled import kernel
from trackweave.plugins.postprocess.paths import ID, Paths, Warps, carried, centred
from trackweave.plugins.postprocess.smoothing import smoothed

_SPEED_SECONDS = 0.3  # how much of a track's end tells its speed


def velocities(paths: Paths, fps: float) -> np.ndarray:
    """(R, 2): how far each row's centre moves in a frame, apart from the camera."""
    steady, span = centred(paths.rows[:, :4] - paths.camera_drift())[:, :2], _SPEED_SECONDS * fps
    return np.ascontiguousarray(smoothed(paths, steady, np.ones(len(steady)), span, speed_variance=span**-2)[1])


def successions(
    paths: Paths, speeds: np.ndarray, max_gap: float, reach: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each frame in which tracks start: (K, 2) earlier and later tracks, and the earlier ones' last boxes there.

    The earlier one ended at most `max_gap` before. Run on at its speed, it misses the later one by less than `reach`
    times their mean width and height. The time is linear in the tracks and the pairs.
    """
    by_end, by_start = (paths.frames[rows].argsort(kind="stable") for rows in (paths.last, paths.first))
    ends, starts = paths.last[by_end], paths.first[by_start]
    boxes, frames, times, speeds = paths.rows[ends, :4].copy(), paths.frames[ends], paths.times[ends], speeds[ends]
    first_areas = np.empty((len(starts), 4))
    _scale(paths.rows[starts, :4].copy(), np.zeros((len(starts), 2)), reach, first_areas)
    bounds = np.flatnonzero(np.diff(paths.frames[starts], prepend=0, append=0))
    now = paths.times[starts[bounds[:-1]]]
    oldest, newest = times.searchsorted(now - 1 - max_gap), frames.searchsorted(paths.frames[starts[bounds[:-1]]])
    for (first, stop), waiting in zip(pairwise(bounds.tolist()), map(slice, oldest, newest), strict=True):
        if waiting.start >= waiting.stop:
            continue
        _carry(boxes[waiting], frames[waiting], paths.frames[starts[first]], paths.warps)
        areas = np.empty_like(boxes[waiting])
        _scale(boxes[waiting], speeds[waiting] * (paths.times[starts[first]] - times[waiting, None]), reach, areas)
        earlier, later = overlapping(areas, first_areas[first:stop]).T
        if len(earlier):
            yield np.column_stack([by_end[waiting][earlier], by_start[first + later]]), boxes[waiting][earlier]


def joined(paths: Paths, pairs: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The rows, once each later track of the best set of pairs has the earlier one's id. Only gains above 0 count."""
    order = np.flatnonzero(gains > 0)
    order = order[pairs[order, 0].argsort(kind="stable")]
    chosen = best_assignment(pairs[order], gains[order], len(paths.first), len(paths.first))
    links, ids = pairs[order[chosen[chosen >= 0]]], paths.rows[paths.first, ID]
    for earlier, later in links[paths.frames[paths.first[links[:, 0]]].argsort()].tolist():
        ids[later] = ids[earlier]
    rows = paths.rows.copy()
    rows[:, ID] = np.repeat(ids, paths.sizes)
    return rows


@kernel
def _carry(boxes: np.ndarray, frames: np.ndarray, to: int, warps: Warps) -> None:
    for row in range(len(boxes)):
        store_box(boxes[row], carried(box_at(boxes, row), frames[row], to, warps))
        frames[row] = to


@kernel
def _scale(boxes: np.ndarray, shifts: np.ndarray, factor: float, scaled: np.ndarray) -> None:
    for row in range(len(boxes)):
        for axis in range(2):
            middle = (boxes[row, axis] + boxes[row, axis + 2]) / 2 + shifts[row, axis]
            half = factor * (boxes[row, axis + 2] - boxes[row, axis]) / 2
            scaled[row, axis], scaled[row, axis + 2] = middle - half, middle + half
