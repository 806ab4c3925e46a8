"""Rules that keep one object from having two tracks. Where there are rotated boxes, those are compared."""

import numpy as np

from trackweave.core.data.bookkeeping import is_birth
from trackweave.core.data.detections import CLASS, GROUP, OWN_SCORE, Fate
from trackweave.core.data.frame import Frame
from trackweave.core.data.geometry import Box, box_at, iou
from trackweave.core.data.pairs import Pairs, overlapping
from trackweave.core.data.shapes import is_shape
from trackweave.core.data.table import SEEN_AT, State
from trackweave.core.runtime.compiled import AllocatingFrameKernel, helper
from trackweave.plugins.costs.rotated_geometry import rotated_ious, rotated_ious_among

_UPRIGHT = np.empty(0)


def suppress_births(frame: Frame, max_iou: float, max_mixed_iou: float) -> int:
    """Cancel births on top of a matched detection or a better birth of the same group. Returns how many remain."""
    detections = frame.detections
    births = _births_by_score(detections.rows, detections.fates)
    neighbours = overlapping(detections.rows.take(births, axis=0), detections.rows)
    rotated = _UPRIGHT
    if "oriented" in frame.given_fields:
        rotated = rotated_ious_among(frame, births[neighbours[:, 0]], neighbours[:, 1])
    return _suppress.call(detections.rows, detections.fates, births, neighbours, rotated, max_iou, max_mixed_iou)


def end_duplicates(frame: Frame, max_iou: float) -> None:
    """Where a lost track lies on another track's detection, end the one that was followed for less time."""
    pairs = frame.any_close_pairs()
    rotated = _rotated_overlaps(frame, pairs) if "oriented" in frame.given_fields else _UPRIGHT
    tracks = frame.tracks.rows
    frame.compute(_end_duplicates.call, tracks, pairs.track_table, pairs.detection_table, pairs.index, rotated, max_iou)


def _rotated_overlaps(frame: Frame, pairs: Pairs) -> np.ndarray:
    """A track's rotated box is its last, moved to its prediction."""
    last, found = frame.tracks.fields.get("oriented", _UPRIGHT), frame.fields["oriented"]
    if not (is_shape("oriented", last) and is_shape("oriented", found)):
        return _UPRIGHT
    centres = (pairs.track_boxes[:, :2] + pairs.track_boxes[:, 2:]) / 2
    return rotated_ious(np.hstack([centres, last[pairs.tracks, 2:]]), found[pairs.detections])


@helper
def _overlap(first: Box, second: Box, rotated: np.ndarray, pair: int) -> float:
    return rotated[pair] if len(rotated) and not np.isnan(rotated[pair]) else iou(first, second)


def _births_by_score(detections: np.ndarray, fates: np.ndarray) -> np.ndarray:
    births = (fates > Fate.MATCHED.value).nonzero()[0]
    return births if len(births) == 1 else births[detections[births, OWN_SCORE].argsort(kind="stable")[::-1]]


@AllocatingFrameKernel
def _suppress(
    detections: np.ndarray, fates: np.ndarray, births: np.ndarray, neighbours: np.ndarray, rotated: np.ndarray,
    max_iou: float, max_mixed_iou: float,
) -> int:  # fmt: skip
    decided = np.zeros(len(detections), np.bool_)
    for pair in range(len(neighbours)):
        birth, other = births[neighbours[pair, 0]], neighbours[pair, 1]
        decided[birth] = True
        is_tracked = fates[other] == Fate.MATCHED or (is_birth(fates[other]) and decided[other] and other != birth)
        is_same_group = detections[birth, GROUP] == detections[other, GROUP]
        limit = max_iou if detections[birth, CLASS] == detections[other, CLASS] else max_mixed_iou
        boxes = box_at(detections, birth), box_at(detections, other)
        if is_tracked and is_same_group and _overlap(*boxes, rotated, pair) > limit:
            fates[birth] = Fate.SUPPRESSED
    count = 0
    for birth in births:
        count += is_birth(fates[birth])
    return count


@AllocatingFrameKernel
def _end_duplicates(
    tracks: np.ndarray, predicted: np.ndarray, detections: np.ndarray, index: np.ndarray, rotated: np.ndarray,
    max_iou: float,
) -> None:  # fmt: skip
    owners = np.zeros(len(detections), np.int64)  # a track's row + 1
    for row in range(len(tracks)):
        if tracks[row].detection >= 0 and tracks[row].state == State.ACTIVE:
            owners[tracks[row].detection] = row + 1
    for pair in range(len(index)):
        row, detection = index[pair, 0], index[pair, 1]
        if tracks[row].state == State.LOST and owners[detection]:
            lost, found = tracks[row], tracks[owners[detection] - 1]
            overlap = _overlap(box_at(predicted, row), box_at(detections, detection), rotated, pair)
            if lost.group == found.group and overlap > max_iou:
                if found.recent[0, SEEN_AT] - found.born_at > lost.recent[0, SEEN_AT] - lost.born_at:
                    lost.state = State.ENDED
                else:
                    found.state = State.ENDED
