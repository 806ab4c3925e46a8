"""The overlap of rotated boxes, for matching and for finding duplicates. A box is a row of the field `oriented`."""

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.shapes import shapes_among
from trackweave.core.runtime.compiled import helper, kernel

Point = tuple[float, float]


def rotated_ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The IoU of each row of one (K, 5) array with the same row of another; NaN where one is no box."""
    first, second = (np.array(boxes, np.float64, order="C") for boxes in np.broadcast_arrays(first, second))
    return _rotated_ious(first.reshape(-1, 5), second.reshape(-1, 5))


def rotated_ious_among(frame: Frame, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The same for two lists of rows of a frame's detections, which have the field."""
    oriented = shapes_among({"oriented": frame.fields["oriented"]}).get("oriented")
    return np.full(len(first), np.nan) if oriented is None else rotated_ious(oriented[first], oriented[second])


@kernel
def _rotated_ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    values = np.full(len(first), np.nan)
    for row in range(len(first)):
        a, b = first[row], second[row]
        if is_box(a) and is_box(b):
            shared = min(_intersection(a, b), a[2] * a[3], b[2] * b[3])
            values[row] = shared / (a[2] * a[3] + b[2] * b[3] - shared)
    return values


@helper
def is_box(box: np.ndarray) -> bool:
    return box[2] > 0 and box[3] > 0 and np.isfinite(box[0] + box[1] + box[2] + box[3] + box[4])


@helper
def _intersection(a: np.ndarray, b: np.ndarray) -> float:
    """In coordinates where `a` is upright and centred, add up the signed area of `a` below each side of `b`."""
    cos, sin, dx, dy = np.cos(a[4]), np.sin(a[4]), b[0] - a[0], b[1] - a[1]
    x, y = dx * cos + dy * sin, dy * cos - dx * sin
    cos, sin = np.cos(b[4] - a[4]), np.sin(b[4] - a[4])
    along, across = (b[2] * cos, b[2] * sin), (-b[3] * sin, b[3] * cos)
    start, total = (x - (along[0] + across[0]) / 2, y - (along[1] + across[1]) / 2), 0.0
    for side in range(4):
        step, sign = across if side % 2 else along, 1 if side < 2 else -1
        end = start[0] + sign * step[0], start[1] + sign * step[1]
        total += _area_below(start, end, a[2] / 2, a[3] / 2)
        start = end
    return abs(total) if abs(total) > 1e-12 * a[2] * a[3] else 0.0


@helper
def _area_below(start: Point, end: Point, half_width: float, half_height: float) -> float:
    """The integral over x of a segment's y, with both held inside the box."""
    left, right = min(max(start[0], -half_width), half_width), min(max(end[0], -half_width), half_width)
    if left == right:
        return 0.0
    first = start[1] + (end[1] - start[1]) * ((left - start[0]) / (end[0] - start[0]))
    last = start[1] + (end[1] - start[1]) * ((right - start[0]) / (end[0] - start[0]))
    low, high = min(first, last), max(first, last)
    inner_low, inner_high = min(max(low, -half_height), half_height), min(max(high, -half_height), half_height)
    if inner_low == inner_high:
        return (right - left) * inner_low
    outside = half_height * ((high - inner_high) - (inner_low - low))
    return (right - left) * (outside + (inner_high - inner_low) * (inner_low + inner_high) / 2) / (high - low)
