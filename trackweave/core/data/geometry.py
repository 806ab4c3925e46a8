"""Box arithmetic for kernels. A box is `x1, y1, x2, y2`, and a table's boxes are its first four columns."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from trackweave.core.data import overlap
from trackweave.core.runtime.compiled import AllocatingFrameKernel, also_in_kernels, helper, kernel

Box = tuple[float, float, float, float]

_FEW_BOXES = 128  # testing this many boxes in a row is cheaper than finding their cells
_OWNER, _BEGINS = 0, 1  # of a cell's entry: its box, and a bit for each axis on which the box begins in this cell

# Python's own compile to faster code than NumPy's. In this order, a NaN side gives no area.
also_in_kernels(overlap.larger, lambda a, b: max(b, a))
also_in_kernels(overlap.smaller, lambda a, b: min(b, a))
area, intersection, iou = (also_in_kernels(plain) for plain in (overlap.area, overlap.intersection, overlap.iou))


@helper
def box_at(table: np.ndarray, row: int) -> Box:
    return table[row, 0], table[row, 1], table[row, 2], table[row, 3]


@helper
def store_box(target: np.ndarray, box: Box) -> None:
    target[0], target[1], target[2], target[3] = box


@helper
def grown(box: Box, share: float, margin: float) -> Box:
    """Move every side outwards by a share of the box's size plus a fixed margin."""
    dx, dy = share * (box[2] - box[0]) + margin, share * (box[3] - box[1]) + margin
    return box[0] - dx, box[1] - dy, box[2] + dx, box[3] + dy


@helper
def centre(box: Box) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


@helper
def hull(a: Box, b: Box) -> Box:
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


@helper
def between(a: Box, b: Box, share: float) -> Box:
    """The box that lies this share of the way from `a` to `b`; exactly `a` at 0 and `b` at 1."""
    rest = 1 - share
    return (
        rest * a[0] + share * b[0],
        rest * a[1] + share * b[1],
        rest * a[2] + share * b[2],
        rest * a[3] + share * b[3],
    )


@helper
def warp_point(warp: np.ndarray, x: float, y: float) -> tuple[float, float]:
    return warp[0, 0] * x + warp[0, 1] * y + warp[0, 2], warp[1, 0] * x + warp[1, 1] * y + warp[1, 2]


@helper
def warp_zoom(warp: np.ndarray) -> tuple[float, float]:
    """How much the warp stretches widths and heights, whatever its rotation."""
    return np.sqrt(warp[0, 0] ** 2 + warp[1, 0] ** 2), np.sqrt(warp[0, 1] ** 2 + warp[1, 1] ** 2)


@helper
def warp_box(warp: np.ndarray, box: Box) -> Box:
    """Carry a box along with the camera. It stays upright, so a rotation moves it without inflating it."""
    old_x, old_y = centre(box)
    x, y = warp_point(warp, old_x, old_y)
    zoom_x, zoom_y = warp_zoom(warp)
    half_width, half_height = zoom_x * (box[2] - box[0]) / 2, zoom_y * (box[3] - box[1]) / 2
    return x - half_width, y - half_height, x + half_width, y + half_height


@kernel
def warp_boxes(warp: np.ndarray, boxes: np.ndarray) -> None:
    """Carry (N, 4) boxes along with the camera, in place."""
    for row in range(len(boxes)):
        store_box(boxes[row], warp_box(warp, box_at(boxes, row)))


@helper
def _lay_grid(boxes: np.ndarray) -> tuple[float, float, float, float, int, int]:
    """Choose a grid over the boxes: its corner, cells per unit, and shape. A small frame gets one cell."""
    if len(boxes) <= _FEW_BOXES:
        return 0.0, 0.0, 0.0, 0.0, 1, 1
    left, top, right, bottom = box_at(boxes, 0)
    widths = heights = 0.0
    for row in range(len(boxes)):
        x1, y1, x2, y2 = box_at(boxes, row)
        left, top, right, bottom = min(left, x1), min(top, y1), max(right, x2), max(bottom, y2)
        widths += x2 - x1
        heights += y2 - y1
    # Cells keep the mean box's shape and at least twice its size, so a box lies in few of them.
    across, down = (right - left) * len(boxes) / widths / 2, (bottom - top) * len(boxes) / heights / 2
    cells = len(boxes)
    coarsen = min(1.0, np.sqrt(cells / (across * down)))
    columns, rows = int(max(1.0, min(cells, across * coarsen))), int(max(1.0, min(cells, down * coarsen)))
    return left, top, columns / (right - left), rows / (bottom - top), columns, rows


@helper
def _cells_under(grid: tuple[float, float, float, float, int, int], box: Box) -> tuple[int, int, int, int]:
    left, top, per_x, per_y, columns, rows = grid
    if columns * rows == 1:
        return 0, 0, 0, 0
    return (
        int(min(columns - 1.0, max(0.0, (box[0] - left) * per_x))),
        int(min(rows - 1.0, max(0.0, (box[1] - top) * per_y))),
        int(min(columns - 1.0, max(0.0, (box[2] - left) * per_x))),
        int(min(rows - 1.0, max(0.0, (box[3] - top) * per_y))),
    )


@helper
def _touching_bits(box: Box, sides: np.ndarray, first: int, count: int) -> int:
    """A bit for each of up to 64 boxes, set if it overlaps this one. The processor tests several at once."""
    bits = 0
    for place in range(count):
        at = np.uint64(first + place)  # unsigned, to spare numba's handling of negative indices
        across, down = (
            (sides[0, at] < box[2]) & (sides[2, at] > box[0]),
            (sides[1, at] < box[3]) & (sides[3, at] > box[1]),
        )
        bits |= (across & down) << place
    return bits


@AllocatingFrameKernel
def find_overlaps(
    queries: np.ndarray, boxes: np.ndarray, share: float, margin: float, min_score: float, found: np.ndarray
) -> int:
    """Write each (query, box) pair that overlaps once both are `grown`, in query order, and return their number.

    Boxes whose fifth column, if they have one, is under `min_score` are left out.
    Returns -1 if `found` has too little room. The time is linear in the boxes and the pairs.
    """
    if len(queries) == 0 or len(boxes) == 0:
        return 0
    grid = _lay_grid(boxes)
    columns, rows = grid[4], grid[5]

    # A counting sort by cell. Cell c ends up owning entries starts[c] to starts[c + 1].
    starts = np.zeros(columns * rows + 2, np.int64)
    for index in range(len(boxes)):
        if boxes.shape[1] > 4 and boxes[index, 4] < min_score:
            continue
        first_x, first_y, last_x, last_y = _cells_under(grid, grown(box_at(boxes, index), share, margin))
        for y in range(first_y, last_y + 1):
            for x in range(first_x, last_x + 1):
                starts[y * columns + x + 2] += 1
    for cell in range(2, len(starts)):
        starts[cell] += starts[cell - 1]
    sides = np.empty((4, starts[-1]))
    tags = np.empty((2, starts[-1]), np.int64)
    for index in range(len(boxes)):
        if boxes.shape[1] > 4 and boxes[index, 4] < min_score:
            continue
        box = grown(box_at(boxes, index), share, margin)
        first_x, first_y, last_x, last_y = _cells_under(grid, box)
        for y in range(first_y, last_y + 1):
            for x in range(first_x, last_x + 1):
                entry = starts[y * columns + x + 1]
                starts[y * columns + x + 1] += 1
                sides[0, entry], sides[1, entry], sides[2, entry], sides[3, entry] = box
                tags[_OWNER, entry], tags[_BEGINS, entry] = index, (x == first_x) + 2 * (y == first_y)

    count = 0
    for query in range(len(queries)):
        box = grown(box_at(queries, query), share, margin)
        first_x, first_y, last_x, last_y = _cells_under(grid, box)
        for y in range(first_y, last_y + 1):
            for x in range(first_x, last_x + 1):
                begin, end = starts[y * columns + x], starts[y * columns + x + 1]
                if count + end - begin > len(found):
                    return -1
                # Two boxes can share several cells; the pair counts in the first of them.
                must_begin = (x != first_x) + 2 * (y != first_y)
                for first in range(begin, end, 64):
                    touching = _touching_bits(box, sides, first, min(64, end - first))
                    while touching:
                        entry = first + trailing_zeros(touching)  # type: ignore[call-arg]
                        found[count, 0], found[count, 1] = query, tags[_OWNER, entry]
                        count += tags[_BEGINS, entry] & must_begin == must_begin
                        touching &= touching - 1
    return count
