"""Finding the boxes of two tables that touch, in a time that follows the boxes and the pairs that are found."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from trackweave.core.data.ranges import expand_ranges
from trackweave.core.errors import InputError
from trackweave.io.box_table import BoxTable

MAX_PAIRS = 50_000_000
_ROWS_PER_BLOCK = 2**14
_PAIRS_PER_BLOCK = 2**20
_FEW_BOXES = 128  # in a frame, which is then searched faster whole than in strips


class Block(NamedTuple):
    """Whole frames of two tables, and pairs of their rows, counted from the block's start and in no order."""

    first: slice
    second: slice
    first_rows: np.ndarray
    second_rows: np.ndarray


def touching(first: BoxTable, second: BoxTable, centres: bool = False) -> Iterator[Block]:
    """Each pair of a frame's boxes that touch, a few frames at a time. With `centres`, those in which the first box
    holds the centre of the second, as it does whenever it holds half of it."""
    if not (len(first) and len(second)):
        return
    cuts = np.union1d(first.frames[::_ROWS_PER_BLOCK], second.frames[::_ROWS_PER_BLOCK]).tolist()
    waiting = list(pairwise([*cuts, max(first.last_frame, second.last_frame) + 1]))[::-1]
    while waiting:
        start, stop = waiting.pop()
        own, other = (slice(*table.frames.searchsorted([start, stop]).tolist()) for table in (first, second))
        if own.start == own.stop or other.start == other.stop:
            continue
        boxes = _centres(second.boxes[other]) if centres else second.boxes[other]
        sweep = _Sweep(first.frames[own], first.boxes[own], second.frames[other], boxes)
        if sweep.size > _PAIRS_PER_BLOCK and stop - start > 1:
            middle = (start + stop) // 2
            waiting += [(middle, stop), (start, middle)]
        else:
            require_few_pairs(sweep.size, first, second, f"boxes close together in frame {start}")
            yield Block(own, other, *sweep.pairs())


def require_few_pairs(count: int, first: BoxTable, second: BoxTable, kind: str) -> None:
    if count > MAX_PAIRS:
        raise InputError(f"{second.source} and {first.source} exceed the limit of {MAX_PAIRS:,} pairs of {kind}.")


def _centres(boxes: np.ndarray) -> np.ndarray:
    """Tiny boxes rather than points, so that rounding loses no pair."""
    centres, slack = (boxes[:, :2] + boxes[:, 2:]) / 2, 1e-6 * (boxes[:, 2:] - boxes[:, :2])
    return np.hstack([centres - slack, centres + slack])


class _Sweep:
    """Frames are cut into strips about two boxes tall, and the strips are laid end to end on one line.

    Two boxes of a strip meet on that line if one starts within the other, which a binary search finds.
    """

    def __init__(self, frames: np.ndarray, boxes: np.ndarray, other_frames: np.ndarray, others: np.ndarray) -> None:
        self._count = len(boxes)
        left, self._top, right, self._bottom = np.concatenate([boxes.T, others.T], axis=1)
        first_strips, last_strips = _strips(np.concatenate([frames, other_frames]), self._top, self._bottom)
        rows, strips = expand_ranges(first_strips, np.where(right < left, 0, last_strips + 1 - first_strips))
        least, span = left.min(), max(right.max() - left.min(), 1.0)
        starts, ends = (strips + (side[rows] - least) / (2 * span) for side in (left, right))

        split = rows.searchsorted(self._count)
        own, other = starts[:split].argsort(), split + starts[split:].argsort()
        self._rows, self._is_top = rows, strips == first_strips[rows]
        self._searches = []
        for outer, inner, side in (own, other, "left"), (other, own, "right"):  # equal starts count once
            found = starts[inner].searchsorted(starts[outer], side)
            self._searches.append((outer, inner, found, starts[inner].searchsorted(ends[outer], "right") - found))
        self.size = sum(int(counts.sum()) for *_, counts in self._searches)

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        parts = []
        top, bottom, is_top = self._top[self._rows], self._bottom[self._rows], self._is_top
        for outer, inner, found, counts in self._searches:
            owners, places = expand_ranges(found, counts)
            one, other = outer[owners], inner[places]
            # Two boxes can share several strips; the pair counts in the first of them.
            kept = np.flatnonzero(
                (top[one] <= bottom[other]) & (top[other] <= bottom[one]) & (is_top[one] | is_top[other])
            )
            parts.append((self._rows[one[kept]], self._rows[other[kept]]))
        (first, second), (more_second, more_first) = parts
        return np.concatenate([first, more_first]), np.concatenate([second, more_second]) - self._count


def _strips(frames: np.ndarray, top: np.ndarray, bottom: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last strip of each box. A frame has no more strips than boxes, and shares none with another."""
    frames = frames - frames.min()
    if frames.max() < _FEW_BOXES * len(frames) and np.bincount(frames).max() <= _FEW_BOXES:
        return frames, frames
    _, frames, crowds = np.unique(frames, return_inverse=True, return_counts=True)
    bottom = np.maximum(top, bottom)
    highest, lowest = np.full(len(crowds), np.inf), np.full(len(crowds), -np.inf)
    np.minimum.at(highest, frames, top)
    np.maximum.at(lowest, frames, bottom)
    heights = np.maximum(2 * np.bincount(frames, bottom - top), lowest - highest) / crowds + 1e-12
    earlier, highest, heights = (column[frames] for column in ((crowds + 1).cumsum() - crowds, highest, heights))
    first, last = (earlier + ((side - highest) / heights).astype(np.int64) for side in (top, bottom))
    return first, last
