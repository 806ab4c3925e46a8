"""Which parts of a box show its own object, and comparing descriptions by those parts alone."""

from functools import partial

import numpy as np

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.pairs import overlapping
from trackweave.core.runtime.compiled import helper, kernel

SAMPLES = 8  # points along each side of a box
_HEIGHT_SHARE = 0.1  # of two boxes that end on one line, as at the image's edge, the taller is nearer
_LEVEL = 0.05  # in heights: between boxes whose depths differ by less, either may be in front


def visible_points(boxes: np.ndarray, others: np.ndarray, size: tuple[int, int] | None = None) -> np.ndarray:
    """(N, 8, 8): how surely each point of a grid over each box is in view, from 0 to 1.

    A point is hidden outside an image of this width and height, and inside one of `others` that reaches lower, and so
    is nearer. `others` may include the box itself.
    """
    boxes, others = np.ascontiguousarray(boxes, np.float64), np.ascontiguousarray(others, np.float64)
    width, height = size or (np.inf, np.inf)
    return _visible_points(
        boxes, others, overlapping(boxes, others), 0.0 if size else -np.inf, 1.0 * width, 1.0 * height
    )


def part_weights(described: Descriptions, points: np.ndarray) -> np.ndarray:
    """(N, S): the share of each part that is in view, given `visible_points`. Its mean is the crop's quality."""
    return _part_shares(np.ascontiguousarray(described.positions), points) * described.valid


def compare_parts(
    first: np.ndarray, first_weights: np.ndarray, second: np.ndarray, second_weights: np.ndarray, index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compare `first[i]` with `second[j]` for each row (i, j) of `index`, over the parts that both show.

    They are (N, S, D) unit vectors with (N, S) weights. Returns the weighted mean of the parts' cosines, and the
    share of a whole box that it rests on. Where that is 0, so is the cosine.
    """
    arrays = (np.ascontiguousarray(array, np.float32) for array in (first, first_weights, second, second_weights))
    return _compare_parts(*arrays, np.ascontiguousarray(index, np.int64))


@helper
def _nearness(box: np.ndarray) -> float:
    return box[3] + _HEIGHT_SHARE * (box[3] - box[1])


@kernel
def _visible_points(
    boxes: np.ndarray, others: np.ndarray, index: np.ndarray, start: float, width: float, height: float
) -> np.ndarray:
    points = np.empty((len(boxes), SAMPLES, SAMPLES), np.float32)
    xs, ys = np.empty((len(boxes), SAMPLES)), np.empty((len(boxes), SAMPLES))
    for own in range(len(boxes)):
        for step in range(SAMPLES):
            xs[own, step] = boxes[own, 0] + (step + 0.5) / SAMPLES * (boxes[own, 2] - boxes[own, 0])
            ys[own, step] = boxes[own, 1] + (step + 0.5) / SAMPLES * (boxes[own, 3] - boxes[own, 1])
        for row in range(SAMPLES):
            for column in range(SAMPLES):
                points[own, row, column] = start <= xs[own, column] < width and start <= ys[own, row] < height
    for pair in range(len(index)):
        own = index[pair, 0]
        box, other = boxes[own], others[index[pair, 1]]
        if box[0] == other[0] and box[1] == other[1] and box[2] == other[2] and box[3] == other[3]:
            continue
        lead = (_nearness(other) - _nearness(box)) / (_LEVEL * (box[3] - box[1]))
        shown = min(1.0, max(0.0, 0.5 - lead / 2))
        for row in range(SAMPLES):
            for column in range(SAMPLES):
                if other[0] < xs[own, column] < other[2] and other[1] < ys[own, row] < other[3]:
                    points[own, row, column] *= shown
    return points


@kernel
def _part_shares(positions: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Each point belongs to the part whose centre is nearest."""
    shares, counts = np.zeros(positions.shape[:2], np.float32), np.zeros(positions.shape[:2], np.float32)
    for own in range(len(positions)):
        for row in range(SAMPLES):
            for column in range(SAMPLES):
                nearest, least = 0, np.inf
                for part in range(positions.shape[1]):
                    across = positions[own, part, 0] - (column + 0.5) / SAMPLES
                    down = positions[own, part, 1] - (row + 0.5) / SAMPLES
                    if across * across + down * down < least:
                        nearest, least = part, across * across + down * down
                shares[own, nearest] += points[own, row, column]
                counts[own, nearest] += 1
        for part in range(positions.shape[1]):
            shares[own, part] /= max(counts[own, part], 1.0)
    return shares


@partial(kernel, fastmath={"reassoc", "contract"})  # lets the dot product use vector instructions
def _compare_parts(
    first: np.ndarray, first_weights: np.ndarray, second: np.ndarray, second_weights: np.ndarray, index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    cosines, shares = np.zeros(len(index)), np.zeros(len(index))
    for pair in range(len(index)):
        one, other = index[pair, 0], index[pair, 1]
        total, weights = 0.0, 0.0
        for part in range(first.shape[1]):
            weight = first_weights[one, part] * second_weights[other, part]
            if weight > 0:
                cosine = np.float32(0)
                for value in range(first.shape[2]):
                    cosine += first[one, part, value] * second[other, part, value]
                total, weights = total + weight * cosine, weights + weight
        if weights > 0:
            cosines[pair], shares[pair] = total / weights, weights / first.shape[1]
    return cosines, shares
