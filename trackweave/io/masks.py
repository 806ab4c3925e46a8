"""Masks as files hold them: COCO's run lengths, or polygons. They stay so until their frame is tracked.

Both come down to a mask's edges: the places where it turns on or off, counted down each column from the left.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from trackweave.core.data.shapes import cropped
from trackweave.io.frames import MAX_PIXELS

Size = tuple[int, int]  # width and height

# COCO spells a number in groups of five bits, lowest first, each added to "0". A sixth bit says that more follow.
_ZERO, _MORE, _SIGN, _BITS = ord("0"), 0x20, 0x10, 0x1F
_MOST_GROUPS = 7
_SPELT_NUMBERS = re.compile(rf"(?:[P-o]{{0,{_MOST_GROUPS - 1}}}[0-O])*+")


@dataclass(frozen=True, slots=True)
class StoredMask:
    """Its methods raise `ValueError` or `TypeError` where the file is malformed."""

    counts: Any = None
    """Run lengths, as COCO's text or as a list."""
    polygons: Any = ()
    """Lists of x, y, x, y..."""
    size: Size | None = None
    fractional: bool = False

    @classmethod
    def from_coco(cls, segmentation: Any, size: Size | None = None) -> "StoredMask":
        if not isinstance(segmentation, dict):
            return cls(polygons=segmentation if isinstance(segmentation[0], list) else [segmentation], size=size)
        height, width = segmentation["size"]
        return cls(segmentation["counts"], size=checked_size(width, height))

    def paint(self, mask: np.ndarray) -> None:
        """Add it to a bool image."""
        height, width = mask.shape
        if self.size not in (None, (width, height)):
            raise ValueError(f"it is of another size than this frame's first, which is {width}×{height}")
        for edges in filter(len, self._edges(width, height)):
            left, right = edges[0] // height, -(-edges[-1] // height)
            lengths = np.diff(edges, prepend=left * height, append=right * height)
            mask[:, left:right] |= np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(-1, height).T

    def box(self) -> list[float]:
        """The corners of the upright box around it."""
        if self.counts is None:
            points = np.concatenate(self.polygons, dtype=float).reshape(-1, 2)
            return [*points.min(axis=0), *points.max(axis=0)]
        assert self.size is not None
        height, runs = self.size[1], self._edges(*self.size)[0].reshape(-1, 2)
        columns, rows = np.divmod(runs[runs[:, 0] < runs[:, 1]] - [0, 1], height)  # of each run's first and last pixel
        if not len(rows):
            return [0, 0, 0, 0]
        wraps = (columns[:, 0] < columns[:, 1]).any()
        return [columns.min(), 0 if wraps else rows.min(), columns.max() + 1, height if wraps else rows.max() + 1]

    def _edges(self, width: int, height: int) -> list[np.ndarray]:
        if self.counts is None:
            scale = (width, height) if self.fractional else 1
            return [_scan(np.array(flat, float).reshape(-1, 2) * scale, width, height) for flat in self.polygons]
        counts = _read_counts(self.counts) if isinstance(self.counts, str) else np.array(self.counts, np.int64)
        if counts.ndim != 1 or (counts.view(np.uint64) > MAX_PIXELS).any() or counts.sum() != width * height:
            raise ValueError(f"its run lengths do not add up to {width}×{height} pixels")
        return [counts.cumsum()[: len(counts) // 2 * 2]]


def checked_size(width: Any, height: Any) -> Size:
    width, height = int(width), int(height)
    if min(width, height) < 1 or width * height > MAX_PIXELS:
        raise ValueError(f"a mask has from 1 to {MAX_PIXELS:,} pixels, not {width}×{height}")
    return width, height


def coco_run_lengths(mask: np.ndarray) -> dict[str, Any]:
    """A bool mask as COCO's compressed RLE."""
    part, left, top = cropped(mask)
    columns, rows = np.diff(part.T, prepend=False, append=False).nonzero()
    edges, repeats = np.unique((columns + left) * len(mask) + rows + top, return_counts=True)
    edges = edges[(repeats == 1) & (edges < mask.size)]  # a run may go on in the next column, or to the very end
    return {"size": list(mask.shape), "counts": _spell_counts(np.diff(edges, prepend=0, append=mask.size))}


def _spell_counts(counts: np.ndarray) -> str:
    """From the fourth on, a count is given as its change from the last but one."""
    numbers = np.concatenate([counts[:3], counts[3:] - counts[1:-2]])
    rests = numbers[:, None] >> 5 * np.arange(_MOST_GROUPS)
    more = (rests < -_SIGN) | (rests >= _SIGN)
    is_used = np.column_stack([np.ones(len(numbers), bool), more[:, :-1]])
    return ((rests & _BITS) + _MORE * more + _ZERO)[is_used].astype(np.uint8).tobytes().decode()


def _read_counts(text: str) -> np.ndarray:
    if not text or not _SPELT_NUMBERS.fullmatch(text):
        raise ValueError(f"{text[:20]!r} is not COCO's run-length text")
    groups = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - _ZERO
    is_last = groups < _MORE
    stops = is_last.nonzero()[0] + 1
    firsts = np.concatenate([[0], stops[:-1]])
    places = np.arange(len(groups)) - firsts.repeat(stops - firsts)
    counts = np.add.reduceat((groups & _BITS) - 2 * (groups & _SIGN) * is_last << 5 * places, firsts)
    counts[1::2], counts[2::2] = counts[1::2].cumsum(), counts[2::2].cumsum()
    return counts


def _scan(points: np.ndarray, width: int, height: int) -> np.ndarray:
    """The edges of the pixels whose centres lie in a polygon: where its sides cross the middle of each column."""
    if not np.isfinite(points).all():
        raise ValueError("a corner of its polygon is not finite")
    ends = np.roll(points, -1, axis=0)
    first, stop = np.ceil(np.sort([points[:, 0], ends[:, 0]], axis=0) - 0.5).clip(0, width).astype(np.int64)
    sides = np.repeat(np.arange(len(points)), stop - first)
    columns = np.arange(len(sides)) - (np.cumsum(stop - first) - stop)[sides]
    (x1, y1), (x2, y2) = points[sides].T, ends[sides].T
    rows = np.ceil(y1 + (columns + 0.5 - x1) / (x2 - x1) * (y2 - y1) - 0.5).clip(0, height)
    return np.sort(columns * height + rows.astype(np.int64))
