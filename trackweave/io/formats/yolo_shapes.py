"""The rows of YOLO's tasks, which only their numbers tell apart. A score and an id may follow each."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trackweave.core.data.shapes import box_around
from trackweave.io.box_table import shape_columns
from trackweave.io.masks import StoredMask

Rows = Sequence[np.ndarray]
Split = tuple[np.ndarray, dict[str, Any]]  # the seven columns of plain boxes, and the table's columns of shapes

LAYOUTS = {
    "detect": "class, centre x, centre y, width, height",
    "segment": "class, then x and y of three or more corners",
    "obb": "class, then x and y of four corners",
    "pose": "class, centre x, centre y, width, height, as many keypoints as the other rows have",
}
_SAMPLE = 200  # rows


class OddRowError(ValueError):
    """Its argument is the index of a row that does not fit the others."""


def task_of(rows: Rows) -> str:
    widths = [len(row) for row in rows]
    if not rows or np.mean(np.greater(widths, 7)) < 0.5:
        return "detect"
    fewest, most = np.percentile(widths, [5, 95], method="nearest")  # a damaged row is named later
    if most - fewest > 1:  # an id may be missing, but only polygons differ by more
        return "segment"
    usual = [row[:fewest] for row in rows if len(row) >= fewest]
    sample = np.array(usual[:: len(usual) // _SAMPLE + 1])
    if 9 <= fewest <= 11 and _are_parallelograms(sample[:, 1:9].reshape(-1, 4, 2)):
        return "obb"
    return (
        "pose" if max(_share_in_box(sample, size) for size in (3, 2)) > 0.8 and not _are_outlines(sample) else "segment"
    )


def split_rows(rows: Rows, task: str) -> Split:
    splitters: dict[str, Callable[[Rows], Split]] = {
        "detect": _boxes,
        "segment": _segments,
        "obb": _obbs,
        "pose": _poses,
    }
    return splitters[task if rows else "detect"](rows)


def _boxes(rows: Rows) -> Split:
    return _padded(rows, 5), {}


def _obbs(rows: Rows) -> Split:
    table = _padded(rows, 9)
    corners = table[:, 1:9].reshape(-1, 4, 2)
    return np.column_stack([table[:, 0], _centred(box_around(corners)), table[:, 9:]]), {"corners": corners.copy()}


def _poses(rows: Rows) -> Split:
    width = max(int(np.percentile([len(row) for row in rows], 5, method="nearest")), 7)
    sample = np.array([row[:width] for row in rows if len(row) >= width][:_SAMPLE]).reshape(-1, width)
    size = max((3, 2), key=lambda size: _share_in_box(sample, size))
    end = width - (width - 5) % size
    if size == 2 and end == width and _end_in_ids(rows):
        end -= 2
    table = _padded(rows, end)
    points = table[:, 5:end].reshape(len(rows), -1, size)
    keypoints = points.copy() if size == 3 else np.dstack([points, points.any(axis=2)])
    return np.hstack([table[:, :5], table[:, end:]]), {"keypoints": keypoints}


def _segments(rows: Rows) -> Split:
    has_ids, table, masks = _end_in_ids(rows), np.full((len(rows), 7), np.nan), {}
    for index, row in enumerate(rows):
        end = len(row) - (has_ids and _is_id(row[-1]))
        end -= end % 2 == 0  # a score
        if end < 7:
            raise OddRowError(index)
        table[index, 0], table[index, 1:5] = row[0], box_around(row[1:end].reshape(-1, 2))
        table[index, 5 : 5 + len(row) - end] = row[end:]
        masks[index] = StoredMask(polygons=[row[1:end]], fractional=True)
    table[:, 1:5] = _centred(table[:, 1:5])
    return table, shape_columns(len(rows), masks=masks)


def _padded(rows: Rows, width: int) -> np.ndarray:
    """Rows of this width and two more columns, NaN where absent. Ultralytics gives no id to an untracked box."""
    table = np.full((len(rows), width + 2), np.nan)
    for index, row in enumerate(rows):
        if not width <= len(row) <= width + 2:
            raise OddRowError(index)
        table[index, : len(row)] = row
    return table


def _centred(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])


def _is_id(value: float) -> bool:
    return value >= 1 and value.is_integer()


def _end_in_ids(rows: Rows) -> bool:
    """A last 1 may also be a point on the image's border, unless all of several rows have it."""
    ids = [row[-1] for row in rows if _is_id(row[-1])]
    return max(ids, default=0) > 1 or len(ids) > max(0.9 * len(rows), 1)


def _are_parallelograms(corners: np.ndarray) -> bool:
    """Whether the diagonals share their midpoint, as a rectangle's do in fractions of any image."""
    gaps = np.linalg.norm(corners[:, 0] + corners[:, 2] - corners[:, 1] - corners[:, 3], axis=1)
    return bool(np.median(gaps - 0.1 * np.linalg.norm(corners[:, 0] - corners[:, 2], axis=1)) <= 0)


def _share_in_box(rows: np.ndarray, size: int) -> float:
    """The share of the keypoints that would lie in or near their boxes, if each had `size` values."""
    count = (rows.shape[1] - 5) // size
    points = rows[:, 5 : 5 + count * size].reshape(len(rows), count, size)
    is_given = points[..., :2].any(axis=2) & (points[..., :2] < 1).all(axis=2)
    is_inside = (np.abs(points[..., :2] - rows[:, None, 1:3]) <= 0.7 * rows[:, None, 3:5]).all(axis=2)
    return float(is_inside[is_given].mean()) if is_given.any() else 1.0


def _are_outlines(rows: np.ndarray) -> bool:
    """Whether the pairs of numbers go once round an object, the second being a corner like any other and no size."""
    count = (rows.shape[1] - 1) // 2 - (rows.shape[1] % 2 and _end_in_ids(list(rows)))
    points = rows[:, 1 : 1 + 2 * count].reshape(len(rows), count, 2)
    steps = np.linalg.norm(np.roll(points, -1, axis=1) - points, axis=2)
    is_even = steps[:, :2].min(axis=1) <= 1.5 * steps[:, 2:].max(axis=1)
    is_outline = [
        even and not _crosses_itself(polygon[:_SAMPLE]) for even, polygon in zip(is_even, points, strict=True)
    ]
    return bool(np.mean(is_outline) > 0.5)


def _crosses_itself(points: np.ndarray) -> bool:
    sides, offsets = np.roll(points, -1, axis=0) - points, points - points[:, None]
    turns = sides[:, None, 0] * offsets[..., 1] - sides[:, None, 1] * offsets[..., 0]  # of each corner from each side
    straddles = turns * np.roll(turns, -1, axis=1) < 0
    return bool((straddles & straddles.T).any())
