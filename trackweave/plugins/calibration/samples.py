"""What can be told of a detection without labels: how well it repeats the last frame, and what it lies in."""

import numpy as np

from trackweave.core.data.detections import CLASS, OWN_SCORE
from trackweave.core.data.geometry import Box, area, box_at, centre, hull, intersection, iou, store_box
from trackweave.core.runtime.compiled import AllocatingFrameKernel, FrameKernel, helper

# A trail is a detection with its link to the frame before. These columns follow its box.
TRAIL_SCORE, STEP_X, STEP_Y, TRAVEL_X, TRAVEL_Y, SQUARED_STEPS, FIT, IS_LINKED, LAST_SCORE = range(4, 13)
TRAIL_WIDTH = 13

# The columns of a sample.
SCORE, CLEAR, CROWDING, REPEAT, JITTER, SCORE_BEFORE = range(6)
SAMPLE_WIDTH = 6

LINK_REACH = 0.5  # of a box's size, on every side
_DUPLICATE_IOU = 0.7  # boxes of different classes are one object only if they overlap by more
_MOST_PER_FRAME = 300
# A box travels if firm links take it this share of its size, as straight as so many equal steps. Jitter turns back.
_FIRM_IOU, _FAR, _STRAIGHT = 0.5, 0.2, 3.5


@helper
def _moved(box: Box, dx: float, dy: float) -> Box:
    return box[0] + dx, box[1] + dy, box[2] + dx, box[3] + dy


@AllocatingFrameKernel
def link(
    before: np.ndarray, detections: np.ndarray, near: np.ndarray, faint: float, trails: np.ndarray
) -> tuple[bool, float]:
    """Fill the detections' trails from the trails `before`.

    A box is compared with its predecessor both where that was and where it was heading, so speed is no unsteadiness.
    Returns whether a box scored under `faint` travels, and the best score.
    """
    best_before, best_now = np.zeros(len(before)), np.zeros(len(detections))
    successors, predecessors = np.full(len(before), -1), np.full(len(detections), -1)
    for pair in range(len(near)):
        old, new = near[pair, 0], near[pair, 1]
        was, now = box_at(before, old), box_at(detections, new)
        fit = max(iou(was, now), iou(_moved(was, before[old, STEP_X], before[old, STEP_Y]), now))
        nearness = fit + 0.1 * min(area(was), area(now)) / area(hull(was, now))  # decides where nothing overlaps
        if nearness > best_before[old]:
            best_before[old], successors[old] = nearness, new
        if nearness > best_now[new]:
            best_now[new], predecessors[new], trails[new, FIT] = nearness, old, fit
    travels, best = False, -np.inf
    for new in range(len(detections)):
        trail, now, old = trails[new], box_at(detections, new), predecessors[new]
        store_box(trail, now)
        trail[TRAIL_SCORE] = detections[new, OWN_SCORE]
        best = max(best, trail[TRAIL_SCORE])
        trail[LAST_SCORE] = before[old, TRAIL_SCORE] if old >= 0 else np.nan
        if old < 0 or successors[old] != new:
            continue
        (old_x, old_y), (x, y) = centre(box_at(before, old)), centre(now)
        trail[IS_LINKED], trail[STEP_X], trail[STEP_Y] = 1.0, x - old_x, y - old_y
        if trail[FIT] > _FIRM_IOU and max(trail[TRAIL_SCORE], trail[LAST_SCORE]) < faint:
            dx, dy = trail[STEP_X] / (now[2] - now[0]), trail[STEP_Y] / (now[3] - now[1])
            trail[TRAVEL_X], trail[TRAVEL_Y] = before[old, TRAVEL_X] + dx, before[old, TRAVEL_Y] + dy
            trail[SQUARED_STEPS] = before[old, SQUARED_STEPS] + dx * dx + dy * dy
            travels |= trail[TRAVEL_X] ** 2 + trail[TRAVEL_Y] ** 2 > max(_FAR**2, _STRAIGHT * trail[SQUARED_STEPS])
    return travels, best


@FrameKernel
def add_samples(
    detections: np.ndarray, trails: np.ndarray, touching: np.ndarray, has_past: bool, samples: np.ndarray, count: int
) -> int:
    """Write a frame's samples into the ring that has taken `count` so far, and return the new count.

    `touching` lists the pairs of detections that overlap, in order.
    """
    stride, pair = len(detections) // _MOST_PER_FRAME + 1, 0
    for row in range(0, len(detections), stride):
        box, inside, crowding = box_at(detections, row), 0.0, 0.0
        while pair < len(touching) and touching[pair, 0] <= row:
            is_own, other = touching[pair, 0] == row, touching[pair, 1]
            pair += 1
            if not is_own or other == row:
                continue
            overlap = iou(box, box_at(detections, other))
            if detections[other, CLASS] == detections[row, CLASS] or overlap > _DUPLICATE_IOU:
                crowding = max(crowding, overlap)
                if detections[other, OWN_SCORE] > detections[row, OWN_SCORE]:
                    inside = max(inside, intersection(box, box_at(detections, other)) / area(box))
        sample, trail = samples[count % len(samples)], trails[row]
        sample[SCORE], sample[CLEAR], sample[CROWDING] = detections[row, OWN_SCORE], 1 - 0.99 * inside, crowding
        sample[REPEAT] = trail[FIT] * trail[IS_LINKED] if has_past else np.nan
        sample[JITTER], sample[SCORE_BEFORE] = np.log(1.02 - trail[FIT]), trail[LAST_SCORE]
        count += 1
    return count
