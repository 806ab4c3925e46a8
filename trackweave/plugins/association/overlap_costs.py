"""Costs from how two boxes overlap."""

import numpy as np

from trackweave.core.compiled import FrameKernel
from trackweave.core.detections import SCORE
from trackweave.core.frame import Frame, Reach
from trackweave.core.geometry import area, box_at, centre, grown, hull, intersection, iou
from trackweave.core.kinds import Cost
from trackweave.core.pairs import Pairs
from trackweave.core.parameters import param


class Iou(Cost):
    """One minus the intersection over union."""

    apart = 1.0
    lowest = 0.0

    times_score: bool = param(False, "Multiply the overlap by the detection's score first.")
    buffer: float = param(
        0.0, "Grow both boxes by this share of their size on every side, for fast objects.", ge=0, search=(0.0, 0.5)
    )
    inclusive: bool = param(False, "Add one pixel to widths and heights, as ByteTrack, BoT-SORT and GHOST do.")

    def reach(self) -> Reach:
        return Reach(self.buffer, 0.5 * self.inclusive)

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        return iou_costs(pairs, self.buffer, 0.5 * self.inclusive, self.times_score)


class GeneralisedIou(Cost):
    """One minus GIoU, from 0 to 2: it also counts the empty part of the box around both."""

    lowest = 0.0

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        return pairs.apply(_giou_costs.call)


class DistanceIou(Cost):
    """One minus DIoU, from 0 to 2: it also counts the distance between the centres."""

    lowest = 0.0

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        return pairs.apply(_diou_costs.call)


class HeightIou(Cost):
    """One minus the overlap of the boxes' vertical extents, which tells near from far among upright objects."""

    lowest = 0.0

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        return pairs.apply(_height_costs.call)


def iou_costs(pairs: Pairs, share: float = 0.0, margin: float = 0.0, times_score: bool = False) -> np.ndarray:
    return pairs.apply(_iou_costs.call, share, margin, times_score)


@FrameKernel
def _iou_costs(
    index: np.ndarray, tracks: np.ndarray, detections: np.ndarray, costs: np.ndarray, share: float, margin: float,
    times_score: bool,
) -> None:  # fmt: skip
    for pair in range(len(index)):
        track, detection = box_at(tracks, index[pair, 0]), box_at(detections, index[pair, 1])
        trust = min(1.0, max(0.0, detections[index[pair, 1], SCORE])) if times_score else 1.0
        costs[pair] = 1 - trust * iou(grown(track, share, margin), grown(detection, share, margin))


@FrameKernel
def _giou_costs(index: np.ndarray, tracks: np.ndarray, detections: np.ndarray, costs: np.ndarray) -> None:
    for pair in range(len(index)):
        a, b = box_at(tracks, index[pair, 0]), box_at(detections, index[pair, 1])
        costs[pair] = 2 - iou(a, b) - (area(a) + area(b) - intersection(a, b)) / area(hull(a, b))


@FrameKernel
def _diou_costs(index: np.ndarray, tracks: np.ndarray, detections: np.ndarray, costs: np.ndarray) -> None:
    for pair in range(len(index)):
        a, b = box_at(tracks, index[pair, 0]), box_at(detections, index[pair, 1])
        (ax, ay), (bx, by), (x1, y1, x2, y2) = centre(a), centre(b), hull(a, b)
        costs[pair] = 1 - iou(a, b) + ((ax - bx) ** 2 + (ay - by) ** 2) / ((x2 - x1) ** 2 + (y2 - y1) ** 2)


@FrameKernel
def _height_costs(index: np.ndarray, tracks: np.ndarray, detections: np.ndarray, costs: np.ndarray) -> None:
    for pair in range(len(index)):
        a, b = box_at(tracks, index[pair, 0]), box_at(detections, index[pair, 1])
        costs[pair] = 1 - iou((0.0, a[1], 1.0, a[3]), (0.0, b[1], 1.0, b[3]))
