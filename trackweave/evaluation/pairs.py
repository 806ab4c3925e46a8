"""The labels and predictions that overlap, and the best matching of them in each frame."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trackweave.core.data.overlap import area, intersection, iou
from trackweave.evaluation.matching import match_in_frame, settle
from trackweave.evaluation.overlaps import require_few_pairs, touching
from trackweave.io.box_table import BoxTable

EPSILON = float(np.finfo(float).eps)
MIN_OVERLAP = 0.5
CONTINUITY_BONUS = 1000.0

Columns = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class LabelPairs:
    """Row numbers of labels and predictions of one frame, and their IoU, sorted by label and then by prediction."""

    labels: BoxTable
    predictions: BoxTable
    label_rows: np.ndarray
    prediction_rows: np.ndarray
    overlaps: np.ndarray

    @classmethod
    def find(cls, labels: BoxTable, predictions: BoxTable) -> "LabelPairs":
        """Those whose IoU is at least a half, in the whole sequence."""
        parts, count = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))], 0
        for own, other, (rows, columns, overlaps) in _overlapping(labels, predictions, by_half=True):
            parts.append((rows + own.start, columns + other.start, overlaps))
            require_few_pairs(count := count + len(rows), labels, predictions, "boxes that overlap by half")
        return cls(labels, predictions, *map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def in_blocks(cls, labels: BoxTable, predictions: BoxTable) -> Iterator["LabelPairs"]:
        """All that overlap at all. A crowd has many more of them than boxes, so they come a few frames at a time."""
        for own, other, columns in _overlapping(labels, predictions, by_half=False):
            yield cls(labels.select(own), predictions.select(other), *columns)

    def __len__(self) -> int:
        return len(self.overlaps)

    @property
    def frames(self) -> np.ndarray:
        return self.labels.frames[self.label_rows]

    @property
    def label_ids(self) -> np.ndarray:
        return self.labels.ids[self.label_rows]

    @property
    def prediction_ids(self) -> np.ndarray:
        return self.predictions.ids[self.prediction_rows]

    def match(
        self, weights: np.ndarray | None = None, previous: np.ndarray | None = None, among: np.ndarray | None = None
    ) -> np.ndarray:
        """Which pairs make up each frame's one-to-one matching of greatest total weight, by default overlap.

        `previous` gives for each pair the index of an earlier one, or -1; if that was matched, this one comes first.
        With `among`, only those pairs need a right answer.
        """
        weights = self.overlaps if weights is None else weights
        among = np.ones(len(self), bool) if among is None else among
        most = weights if previous is None else weights + CONTINUITY_BONUS * (previous >= 0)
        certain, is_open = settle(self.label_rows, self.prediction_rows, weights, most)
        matched = np.append(certain, False)  # the last entry answers for index -1
        frames = self.frames
        to_solve = np.unique(frames[is_open & among])
        tables = frames, self.labels.frames, self.predictions.frames
        spans = np.column_stack([table.searchsorted(to_solve + step) for table in tables for step in (0, 1)])
        for start, stop, top, bottom, left, right in map(np.ndarray.tolist, spans):
            own = weights[start:stop]
            if previous is not None:
                own = own + CONTINUITY_BONUS * matched[previous[start:stop]]
            rows, columns = self.label_rows[start:stop] - top, self.prediction_rows[start:stop] - left
            matched[start:stop] = match_in_frame(rows, columns, own, (bottom - top, right - left), among[start:stop])
        return matched[:-1]


def mostly_inside(predictions: BoxTable, regions: BoxTable) -> np.ndarray:
    """Which predictions have more than half of their area in one region."""
    inside = np.zeros(len(predictions), bool)
    for own, other, region_rows, rows in touching(regions, predictions, centres=True):
        boxes = _sides(predictions.boxes[other], rows)
        is_inside = is_most_of(intersection(_sides(regions.boxes[own], region_rows), boxes), area(boxes))
        inside[other][rows[is_inside]] = True
    return inside


def is_most_of(parts: np.ndarray, areas: np.ndarray) -> np.ndarray:
    return np.divide(parts, areas, out=np.zeros(len(parts)), where=areas > EPSILON) > MIN_OVERLAP + EPSILON


def _overlapping(labels: BoxTable, predictions: BoxTable, by_half: bool) -> Iterator[tuple[slice, slice, Columns]]:
    for own, other, rows, columns in touching(labels, predictions, centres=by_half):
        first, second = labels.boxes[own], predictions.boxes[other]
        rows, columns = np.divmod(np.sort(rows * len(second) + columns), len(second))
        overlaps = iou(_sides(first, rows), _sides(second, columns))
        kept = overlaps >= MIN_OVERLAP - EPSILON if by_half else overlaps > 0
        kept &= (area(first.T) > EPSILON)[rows] & (area(second.T) > EPSILON)[columns]
        yield own, other, (rows[kept], columns[kept], overlaps[kept])


def _sides(boxes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(4, K): each side in one piece of memory, where NumPy is fastest."""
    return np.ascontiguousarray(boxes.T).take(rows, axis=1)
