"""Regions where nothing is scored, as VisDrone, UAVDT and UA-DETRAC mark them."""

from itertools import pairwise

import numpy as np

from trackweave.core.data.overlap import area, intersection
from trackweave.evaluation.overlaps import touching
from trackweave.evaluation.pairs import is_most_of
from trackweave.io.box_table import EVERY_FRAME, BoxTable

_BOXES_AT_ONCE = 2**14


def mostly_covered(table: BoxTable, regions: np.ndarray) -> np.ndarray:
    """Which boxes have more than half of their area in their frame's regions, taken together."""
    regions = regions[regions[:, 0].argsort(kind="stable")]
    lasting, regions = np.split(regions, [regions[:, 0].searchsorted(EVERY_FRAME, "right")])
    areas, inside = area(table.boxes.T), np.zeros(len(table))
    for start in range(0, len(table) if len(lasting) else 0, _BOXES_AT_ONCE):
        part = slice(start, start + _BOXES_AT_ONCE)
        inside[part] = _area_inside(table.boxes[part], lasting[:, 1:])

    numbers = np.arange(len(regions))
    passing = BoxTable(regions[:, 0].astype(np.int64), numbers, regions[:, 1:], numbers, source="the ignored regions")
    for own, other, rows, region_rows in touching(table, passing):
        rows, near = rows + own.start, passing.boxes[other][region_rows]
        shared = intersection(table.boxes[rows].T, near.T)
        at_most = inside[rows] + np.bincount(rows - own.start, shared)[rows - own.start]
        np.maximum.at(inside, rows, shared)
        # Regions may overlap, but that matters only where no single one decides.
        doubtful = np.flatnonzero(is_most_of(at_most, areas[rows]) & ~is_most_of(inside[rows], areas[rows]))
        doubtful = doubtful[rows[doubtful].argsort()]
        starts = np.unique(rows[doubtful], return_index=True)[1]
        for start, stop in pairwise([*starts.tolist(), len(doubtful)]):
            row, around = rows[doubtful[start]], np.concatenate([lasting[:, 1:], near[doubtful[start:stop]]])
            inside[row] = _area_inside(table.boxes[[row]], around)[0]
    return is_most_of(inside, areas)


def _area_inside(boxes: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """The regions' edges cut the picture into cells, so that an area which two of them cover counts once."""
    spans, overlaps = [], []
    for axis in (0, 1):
        edges = np.unique(regions[:, [axis, axis + 2]])
        spans.append((regions[:, [axis]] <= edges[:-1]) & (regions[:, [axis + 2]] >= edges[1:]))
        overlaps.append(np.diff(np.clip(edges, boxes[:, [axis]], boxes[:, [axis + 2]])))
    return ((overlaps[0] @ (spans[0].T @ spans[1])) * overlaps[1]).sum(axis=1)
