"""One camera's tracks, as `align_views` takes them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from trackweave.core.data.tracks import Tracks
from trackweave.core.errors import InputError


@dataclass
class ViewTracks:
    """A row for each box that a tracker reported in one camera, in any order."""

    times: np.ndarray
    """Seconds on the camera's own clock."""
    ids: np.ndarray
    boxes: np.ndarray
    """x1, y1, x2, y2."""
    size: tuple[int, int] | None = None
    """The image's width and height."""

    def __post_init__(self) -> None:
        self.times, self.ids = np.asarray(self.times, float), np.asarray(self.ids)
        self.boxes = np.asarray(self.boxes, float) if len(self.boxes) else np.empty((0, 4))
        shapes = self.times.shape, self.ids.shape, self.boxes.shape
        if shapes != ((count := len(self.boxes),), (count,), (count, 4)):
            raise InputError(f"a view's times, ids and boxes need the shapes (N,), (N,) and (N, 4), not {shapes}")
        if not (np.isfinite(self.times).all() and np.isfinite(self.boxes).all()):
            raise InputError("a view's times and boxes must be finite numbers")

    @classmethod
    def of(cls, tracked: Iterable[tuple[Any, Tracks]], size: tuple[int, int] | None = None) -> "ViewTracks":
        """Gather what `trackweave.track` yields for one camera. Boxes without a detection are left out."""
        frames = [np.column_stack([np.full(len(tracks), frame.timestamp), tracks]) for frame, tracks in tracked]
        rows = np.concatenate([np.empty((0, 9)), *frames])
        rows = rows[rows[:, 8] >= 0]
        return cls(rows[:, 0], rows[:, 5], rows[:, 1:5], size)

    def select(self, rows: np.ndarray) -> "ViewTracks":
        return ViewTracks(self.times[rows], self.ids[rows], self.boxes[rows], self.size)

    @property
    def feet(self) -> np.ndarray:
        """The middle of each box's lower edge."""
        return np.column_stack([self.boxes[:, [0, 2]].mean(axis=1), self.boxes[:, 3]])

    @property
    def heights(self) -> np.ndarray:
        return self.boxes[:, 3] - self.boxes[:, 1]
