"""Costs from how two boxes overlap."""

import numpy as np
from numpy import ndarray

from trackweave.core.data.detections import SCORE
from trackweave.core.data.frame import Reach
from trackweave.core.data.geometry import area, box_at, centre, grown, hull, intersection, iou
from trackweave.core.data.pairs import Pairs
from trackweave.core.runtime.compiled import FrameKernel, kernel
from trackweave.core.runtime.parameters import param
from trackweave.plugins.costs.compiled import CompiledCost


class Iou(CompiledCost):
    """One minus the intersection over union."""

    apart = 1.0

    times_score: bool = param(False, "Multiply the overlap by the detection's score first.")
    buffer: float = param(
        0.0, "Grow both boxes by this share of their size on every side, for fast objects.", ge=0, search=(0.0, 0.5)
    )
    inclusive: bool = param(False, "Add one pixel to widths and heights, as ByteTrack, BoT-SORT and GHOST do.")

    def reach(self) -> Reach:
        return Reach(self.buffer, 0.5 * self.inclusive)

    def settings(self) -> tuple[float, ...]:
        return self.reach().share, self.reach().margin, self.times_score

    @FrameKernel
    @staticmethod
    def loop(index: ndarray, boxes: ndarray, detections: ndarray, tracks: ndarray, settings: ndarray, clock: float,
             costs: ndarray) -> None:  # fmt: skip
        share, margin, times_score = settings[0], settings[1], settings[2]
        for pair in range(len(index)):
            a, b = box_at(boxes, index[pair, 0]), box_at(detections, index[pair, 1])
            trust = min(1.0, max(0.0, detections[index[pair, 1], SCORE])) if times_score else 1.0
            costs[pair] = 1 - trust * iou(grown(a, share, margin), grown(b, share, margin))


class GeneralisedIou(CompiledCost):
    """One minus GIoU, from 0 to 2: it also counts the empty part of the box around both."""

    @FrameKernel
    @staticmethod
    def loop(index: ndarray, boxes: ndarray, detections: ndarray, tracks: ndarray, settings: ndarray, clock: float,
             costs: ndarray) -> None:  # fmt: skip
        for pair in range(len(index)):
            a, b = box_at(boxes, index[pair, 0]), box_at(detections, index[pair, 1])
            costs[pair] = 2 - iou(a, b) - (area(a) + area(b) - intersection(a, b)) / area(hull(a, b))


class DistanceIou(CompiledCost):
    """One minus DIoU, from 0 to 2: it also counts the distance between the centres."""

    @FrameKernel
    @staticmethod
    def loop(index: ndarray, boxes: ndarray, detections: ndarray, tracks: ndarray, settings: ndarray, clock: float,
             costs: ndarray) -> None:  # fmt: skip
        for pair in range(len(index)):
            a, b = box_at(boxes, index[pair, 0]), box_at(detections, index[pair, 1])
            (ax, ay), (bx, by), (x1, y1, x2, y2) = centre(a), centre(b), hull(a, b)
            costs[pair] = 1 - iou(a, b) + ((ax - bx) ** 2 + (ay - by) ** 2) / ((x2 - x1) ** 2 + (y2 - y1) ** 2)


class HeightIou(CompiledCost):
    """One minus the overlap of the boxes' vertical extents, which tells near from far among upright objects."""

    @FrameKernel
    @staticmethod
    def loop(index: ndarray, boxes: ndarray, detections: ndarray, tracks: ndarray, settings: ndarray, clock: float,
             costs: ndarray) -> None:  # fmt: skip
        for pair in range(len(index)):
            a, b = box_at(boxes, index[pair, 0]), box_at(detections, index[pair, 1])
            costs[pair] = 1 - iou((0.0, a[1], 1.0, a[3]), (0.0, b[1], 1.0, b[3]))


def overlaps(pairs: Pairs) -> ndarray:
    """Each pair's plain IoU."""
    return _overlaps(pairs.index, pairs.track_table, pairs.detection_table)


@kernel
def _overlaps(index: ndarray, boxes: ndarray, detections: ndarray) -> ndarray:
    values = np.empty(len(index))
    for pair in range(len(index)):
        values[pair] = iou(box_at(boxes, index[pair, 0]), box_at(detections, index[pair, 1]))
    return values
