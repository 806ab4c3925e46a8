"""Regions where nothing is scored, as VisDrone, UAVDT and UA-DETRAC mark them."""

import numpy as np

from trackweave.evaluation.pairs import EPSILON, MIN_OVERLAP
from trackweave.io.box_table import EVERY_FRAME, BoxTable


def mostly_covered(table: BoxTable, regions: np.ndarray) -> np.ndarray:
    """Which boxes have more than half of their area in their frame's regions, taken together."""
    regions = regions[regions[:, 0].argsort(kind="stable")]
    frames, covered = regions[:, 0], np.zeros(len(table), bool)
    lasting = regions[frames == EVERY_FRAME, 1:]
    for frame, rows in table.by_frame():
        own = regions[frames.searchsorted(frame) : frames.searchsorted(frame + 1), 1:]
        if len(own) or len(lasting):
            covered[rows] = _share_inside(table.boxes[rows], np.concatenate([lasting, own])) > MIN_OVERLAP + EPSILON
    return covered


def _share_inside(boxes: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """The regions' edges cut the picture into cells, so that an area which two of them cover counts once."""
    spans, overlaps = [], []
    for axis in (0, 1):
        edges = np.unique(regions[:, [axis, axis + 2]])
        spans.append((regions[:, [axis]] <= edges[:-1]) & (regions[:, [axis + 2]] >= edges[1:]))
        overlaps.append(np.diff(np.clip(edges, boxes[:, [axis]], boxes[:, [axis + 2]])))
    inside = ((overlaps[0] @ (spans[0].T @ spans[1])) * overlaps[1]).sum(axis=1)
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    return np.divide(inside, areas, out=np.zeros(len(boxes)), where=areas > EPSILON)
