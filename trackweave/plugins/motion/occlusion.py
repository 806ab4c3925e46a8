"""Which predicted boxes, and which of their edges, lie behind a much larger detection or outside the picture."""

import numpy as np

from trackweave.core.data.detections import SCORE
from trackweave.core.data.geometry import Box, area, box_at, centre, intersection, warp_point
from trackweave.core.data.table import SEEN_AT
from trackweave.core.runtime.compiled import FrameKernel, helper
from trackweave.plugins.motion.edge_filter import (
    HIDDEN,
    HIGH,
    HIGH_SPEED,
    HISTORY,
    LOW,
    MEAN,
    UNSEEN,
    VARIANCE,
    size_of,
    speed_of,
)
from trackweave.plugins.motion.scene import BORDER, BORDER_HITS, border_tolerance, find_borders

_LARGER, _CONFIDENT = 3.0, 0.5  # a box of much the same size could be the object's own
_COVERED, _SPANNED = 0.8, 0.9
_AT_BORDER, _PAST_BORDER, _STILL = 0.05, 0.08, 0.005  # in sizes


@helper
def _can_hide(detections: np.ndarray, row: int, box: Box) -> bool:
    return (detections[row, SCORE] >= _CONFIDENT) & (area(box_at(detections, row)) >= _LARGER * area(box))


@helper
def covers(detections: np.ndarray, row: int, box: Box) -> bool:
    """Whether this detection explains why nothing is seen of the box."""
    return _can_hide(detections, row, box) and intersection(box_at(detections, row), box) > _COVERED * area(box)


@helper
def _meet_borders(state: np.ndarray, scene: np.ndarray, outlook: np.ndarray, unseen: float, is_new: bool) -> bool:
    """Say how the picture's borders may cut the edges. Returns whether the object has gone out over one."""
    size, has_left = size_of(state), False
    for edge in range(2):
        outwards, is_sure = 2 * edge - 1, scene[BORDER_HITS + edge] >= 2
        beyond = outwards * state[MEAN, edge] - scene[BORDER + edge]
        last_gap = scene[BORDER + edge] - outwards * state[HISTORY, edge]
        tolerance = border_tolerance(scene, size)
        # An edge that merely runs along the border must stay measured, or its noise carries it outwards.
        is_crossing = beyond > tolerance or outwards * state[MEAN, HIGH_SPEED - edge] > _STILL * size
        outlook[HIDDEN + edge] = max(beyond, 0.0) if is_sure and is_crossing else 0.0
        outlook[UNSEEN + edge] = np.inf if (is_sure or is_new) and last_gap < tolerance else 0.0
        is_at_border = last_gap < max(_AT_BORDER * size, tolerance)
        has_left |= is_at_border and min(beyond, outwards * speed_of(state) * unseen) > _PAST_BORDER * size
    return has_left


@helper
def _stays_put(warp: np.ndarray, box: Box) -> bool:
    x, y = centre(box)
    new_x, new_y = warp_point(warp, x, y)
    return abs(new_x - x) < _STILL * (box[2] - box[0]) and abs(new_y - y) < _STILL * (box[3] - box[1])


@FrameKernel
def mark_hidden(
    tracks: np.ndarray, boxes: np.ndarray, filters: np.ndarray, outlooks: np.ndarray, covered: np.ndarray,
    scenes: np.ndarray, detections: np.ndarray, index: np.ndarray, warp: np.ndarray, clock: float,
) -> None:  # fmt: skip
    """Mark the boxes that are `covered`, and say in their outlooks how much of each edge may be cut off."""
    find_borders(scenes, detections)
    for track in range(len(tracks)):
        covered[track], unseen = False, 0.0
        if tracks[track].misses >= 2 and _stays_put(warp, box_at(boxes, track)):  # a camera that moves may come back
            unseen = clock - tracks[track].recent[0, SEEN_AT]
        is_new = tracks[track].hits == 1
        for axis in range(2):
            if _meet_borders(filters[track, axis], scenes[axis], outlooks[track, axis], unseen, is_new):
                outlooks[track, axis, VARIANCE] = np.inf  # nothing in the picture is likely to be it
    for pair in range(len(index)):
        track, row = index[pair, 0], index[pair, 1]
        if not _can_hide(detections, row, box_at(boxes, track)):
            continue
        box, front = boxes[track], detections[row]
        covered[track] |= covers(detections, row, box_at(boxes, track))
        for axis in range(2):
            across, outlook = 1 - axis, outlooks[track, axis]
            shared = min(front[across + 2], box[across + 2]) - max(front[across], box[across])
            if shared > _SPANNED * (box[across + 2] - box[across]):
                if front[axis] < box[axis] < front[axis + 2]:
                    outlook[HIDDEN + LOW] = max(outlook[HIDDEN + LOW], front[axis + 2] - box[axis])
                if front[axis] < box[axis + 2] < front[axis + 2]:
                    outlook[HIDDEN + HIGH] = max(outlook[HIDDEN + HIGH], box[axis + 2] - front[axis])
