"""The `median_flow` follower."""

import numpy as np

from trackweave.core.data.pairs import overlapping
from trackweave.io.frames import opencv
from trackweave.plugins.follower.kind import Follower

_SIDE = np.linspace(-1, 1, 4)
GRID = np.stack(np.meshgrid(0.2 * _SIDE, 0.3 * _SIDE), axis=-1).reshape(-1, 2)  # about a box's centre, by its size
WINDOW, LEVELS = 9, 2
ROUND_TRIP = 1.0  # pixels by which a point may miss its start when it is followed back
FEWEST_POINTS = 3
ENOUGH = 0.5  # the share of the points that gives full confidence


class MedianFlow(Follower):
    """Moves and scales each box by the median of a grid of points, followed with Lucas-Kanade (Kalal et al., 2010).

    A point counts if it comes back when followed the other way, and no nearer box covers it. Where too few do, as in
    blur or on a plain surface, it tries again in smaller images. The confidence is the share that counts.
    """

    def follow(
        self, before: np.ndarray, after: np.ndarray, boxes: np.ndarray, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        starts = _centres(boxes)[:, None] + GRID * _sizes(boxes)[:, None]
        usable = ((starts >= 0) & (starts < before.shape[::-1])).all(axis=2) & ~_covered(starts, boxes)
        guesses = starts + (_centres(expected) - _centres(boxes))[:, None]
        ends, good = _followed(before, after, starts, guesses, usable)

        first, second = np.triu_indices(len(GRID), 1)
        was, now = (np.linalg.norm(points[:, first] - points[:, second], axis=2) for points in (starts, ends))
        growth = _median((now / np.maximum(was, 1e-9) - 1)[..., None], good[:, first] & good[:, second])
        centres = _centres(boxes) + _median(ends - starts, good)
        sizes = ((1 + growth) * _sizes(boxes) + _sizes(expected)) / 2  # limbs change a box more than points show
        return np.hstack([centres - sizes / 2, centres + sizes / 2]), np.minimum(good.mean(axis=1) / ENOUGH, 1)


def _followed(
    before: np.ndarray, after: np.ndarray, starts: np.ndarray, guesses: np.ndarray, usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where each box's usable points went, and a mask of those that count."""
    cv2 = opencv()
    ends, good = guesses.copy(), np.zeros_like(usable)
    for shrink in (1, 4):
        asked = usable & ~good & (good.sum(axis=1) < ENOUGH * usable.sum(axis=1))[:, None]
        if not asked.any():
            break
        if shrink > 1:
            before, after = (cv2.pyrDown(cv2.pyrDown(grey)) for grey in (before, after))
        found, good[asked] = _there_and_back(before, after, starts[asked] / shrink, guesses[asked] / shrink)
        ends[asked] = found * shrink
    return ends, good & (good.sum(axis=1) >= FEWEST_POINTS)[:, None]


def _centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def _sizes(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, 2:] - boxes[:, :2]


def _covered(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Which of each box's points lie in a box that reaches lower in the image, and so is probably nearer."""
    own, other = overlapping(boxes, boxes).T
    nearer = boxes[other, 3] > boxes[own, 3]
    own, front = own[nearer], boxes[other[nearer], None]
    covered = np.zeros(points.shape[:2], np.bool_)
    np.logical_or.at(covered, own, ((points[own] > front[..., :2]) & (points[own] < front[..., 2:])).all(axis=2))
    return covered


def _there_and_back(
    before: np.ndarray, after: np.ndarray, starts: np.ndarray, guesses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where the points went, and a mask of those that can be followed back to their start."""
    cv2 = opencv()
    options = {
        "winSize": (WINDOW, WINDOW),
        "maxLevel": LEVELS,
        "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03),
        "flags": cv2.OPTFLOW_USE_INITIAL_FLOW,
    }
    starts, guesses = starts.astype(np.float32), guesses.astype(np.float32)
    ends, there, _ = cv2.calcOpticalFlowPyrLK(before, after, starts, guesses.copy(), **options)
    returns, back, _ = cv2.calcOpticalFlowPyrLK(after, before, ends, ends + starts - guesses, **options)
    return ends, (there & back).ravel().astype(np.bool_) & (np.linalg.norm(returns - starts, axis=1) < ROUND_TRIP)


def _median(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """(N, D): the medians of (N, P, D) values over the points that are counted; 0 where none is."""
    ordered = np.sort(np.where(counted[..., None], values, np.inf), axis=1)
    rows, counts = np.arange(len(values)), counted.sum(axis=1)
    return np.where(counts[:, None] > 0, (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2, 0.0)
