"""Which labels and predictions overlap by half, found for a whole sequence at once, and the best matching of them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from trackweave.core.data.overlap import area, intersection, iou
from trackweave.io.boxes import BoxTable

EPSILON = float(np.finfo(float).eps)
MIN_OVERLAP = 0.5
CONTINUITY_BONUS = 1000.0
_SLACK = 1e-6  # of a box's width, so that rounding loses no candidate


@dataclass(frozen=True)
class LabelPairs:
    """Row numbers of labels and predictions of one frame whose IoU is at least a half, in the labels' order."""

    labels: BoxTable
    predictions: BoxTable
    label_rows: np.ndarray
    prediction_rows: np.ndarray
    overlaps: np.ndarray

    @classmethod
    def find(cls, labels: BoxTable, predictions: BoxTable) -> "LabelPairs":
        label_rows, prediction_rows = _candidates(labels, predictions)
        first, second = labels.boxes[label_rows].T, predictions.boxes[prediction_rows].T
        overlaps = iou(first, second)
        kept = (overlaps >= MIN_OVERLAP - EPSILON) & (area(first) > EPSILON) & (area(second) > EPSILON)
        return cls(labels, predictions, label_rows[kept], prediction_rows[kept], overlaps[kept])

    @property
    def frames(self) -> np.ndarray:
        return self.labels.frames[self.label_rows]

    @property
    def label_ids(self) -> np.ndarray:
        return self.labels.ids[self.label_rows]

    @property
    def prediction_ids(self) -> np.ndarray:
        return self.predictions.ids[self.prediction_rows]

    def match(self, previous: np.ndarray | None = None, among: np.ndarray | None = None) -> np.ndarray:
        """Which pairs make up each frame's one-to-one matching of greatest total overlap.

        `previous` gives for each pair the index of an earlier one, or -1; if that was matched, this one comes first.
        With `among`, only those pairs need a right answer.
        """
        rows, columns, frames = self.label_rows, self.prediction_rows, self.frames
        contested = (np.bincount(rows)[rows] > 1) | (np.bincount(columns)[columns] > 1)
        matched = np.append(~contested, False)  # the last entry answers for index -1
        to_solve = np.unique(frames[contested if among is None else contested & among])
        if len(to_solve):
            from scipy.optimize import linear_sum_assignment

        spans = [_spans(column, to_solve) for column in (frames, self.labels.frames, self.predictions.frames)]
        for (start, stop), (top, bottom), (left, right) in zip(*spans, strict=True):
            weights = self.overlaps[start:stop]
            if previous is not None:
                weights = weights + CONTINUITY_BONUS * matched[previous[start:stop]]
            # The frame's whole matrix, in file order, breaks ties as TrackEval does.
            row, column = rows[start:stop] - top, columns[start:stop] - left
            costs = np.zeros((bottom - top, right - left))
            costs[row, column] = -weights
            partners = np.full(bottom - top, -1)
            assigned_rows, assigned_columns = linear_sum_assignment(costs)
            partners[assigned_rows] = assigned_columns
            matched[start:stop] = partners[row] == column
        return matched[:-1]


def mostly_inside(predictions: BoxTable, regions: BoxTable) -> np.ndarray:
    """Which predictions have more than half of their area in one region."""
    region_rows, rows = _candidates(regions, predictions)
    boxes = predictions.boxes[rows].T
    shared, areas = intersection(regions.boxes[region_rows].T, boxes), area(boxes)
    share = np.divide(shared, areas, out=np.zeros(len(shared)), where=areas > EPSILON)
    return np.bincount(rows[share > MIN_OVERLAP + EPSILON], minlength=len(predictions)) > 0


def rows_by_frame(table: BoxTable, frames: np.ndarray) -> list[slice]:
    """The rows of each of `frames`, which are sorted and include all of the table's."""
    return [slice(*span) for span in pairwise([*table.frames.searchsorted(frames).tolist(), len(table)])]


def _spans(sorted_frames: np.ndarray, frames: np.ndarray) -> list[list[int]]:
    return sorted_frames.searchsorted(np.column_stack([frames, frames + 1])).tolist()


def _candidates(outer: BoxTable, inner: BoxTable) -> tuple[np.ndarray, np.ndarray]:
    """Rows of every pair that could share half of the inner box: its centre lies between the outer box's sides."""
    # NumPy orders complex numbers by real part, then imaginary: here by frame, then x.
    centres = inner.frames + 0.5j * (inner.boxes[:, 0] + inner.boxes[:, 2])
    order = centres.argsort(kind="stable")
    centres = centres[order]
    left, right = outer.boxes[:, 0], outer.boxes[:, 2]
    slack = _SLACK * (right - left)
    starts = centres.searchsorted(outer.frames + 1j * (left - slack))
    counts = np.maximum(centres.searchsorted(outer.frames + 1j * (right + slack), "right") - starts, 0)
    outer_rows = np.repeat(np.arange(len(outer)), counts)
    inner_rows = order[np.arange(len(outer_rows)) + np.repeat(starts + counts - counts.cumsum(), counts)]
    return outer_rows, inner_rows
