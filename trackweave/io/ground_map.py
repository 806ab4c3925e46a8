"""The ground as seen from above: a grid in its own unit, what each camera covers, and the objects."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from trackweave.core.data.tracks import Tracks
from trackweave.core.runtime.kinds import Shape
from trackweave.io.drawing import draw_shapes, id_colour
from trackweave.io.frames import opencv

BACKGROUND, GRID, TEXT, COVERED = (30, 28, 28), (66, 62, 60), (176, 172, 170), (12, 10, 8)
DEPTH = 4.0  # a footprint ends this many times as far from the camera as it starts
MOST_GROWTH = 3.0  # of the map, so that a stray box near the horizon does not shrink all else to a dot
BORDER = 0.1
TRAIL_SECONDS = 2.0
MOST_GRID_LINES = 8


class Footprint(NamedTuple):
    corners: np.ndarray
    """(P, 2) on the ground."""
    near: np.ndarray
    """(2,) the middle of the picture's lower edge."""
    is_mirrored: bool
    """Whether the ground's y must point up the map, if left and right are to be as the camera sees them."""

    @classmethod
    def of(cls, homography: np.ndarray, size: tuple[float, float]) -> "Footprint":
        near = homography @ (size[0] / 2, size[1], 1)
        homography = homography / (near[2] or 1)
        corners = np.array([(0, 0, 1), (size[0], 0, 1), (*size, 1), (0, size[1], 1)]) @ homography.T
        kept, beyond = [], 1 / DEPTH - corners[:, 2]  # the third coordinate is 1 at the lower edge, 0 at the horizon
        for this, following in zip(range(4), (1, 2, 3, 0), strict=True):
            kept += [corners[this]] if beyond[this] <= 0 else []
            if beyond[this] * beyond[following] < 0:
                share = beyond[this] / (beyond[this] - beyond[following])
                kept.append(corners[this] + share * (corners[following] - corners[this]))
        points = np.array(kept or corners)
        return cls(points[:, :2] / points[:, 2:], near[:2] / (near[2] or 1), bool(np.linalg.det(homography) < 0))

    def is_near(self, points: np.ndarray) -> bool:
        """Whether the box around these points comes within a few times its own size."""
        gap = np.maximum(points.min(axis=0) - self.near, self.near - points.max(axis=0))
        return bool(gap.max() < MOST_GROWTH * np.ptp(self.corners, axis=0).max())


def footprints_by_ground(
    homographies: Mapping[str, np.ndarray], sizes: Mapping[str, tuple[float, float]]
) -> list[dict[str, Footprint]]:
    """Cameras belong together if their footprints are near each other."""
    groups: list[dict[str, Footprint]] = []
    for name, homography in homographies.items():
        own = Footprint.of(homography, sizes[name])
        near = [group for group in groups if any(other.is_near(own.corners) for other in group.values())]
        joined = {camera: one for group in near for camera, one in group.items()} | {name: own}
        groups = [*(group for group in groups if group.keys().isdisjoint(joined)), joined]
    return groups


class GroundMap:
    """Draws into `canvas`. It starts with the ground nearest to the cameras, and grows when objects walk off it."""

    def __init__(self, footprints: Mapping[str, Footprint], canvas: np.ndarray) -> None:
        self._footprints, self._canvas = footprints, canvas
        corners = np.vstack([one.corners for one in footprints.values()])
        self._middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
        self._reach = MOST_GROWTH * np.ptp(corners, axis=0).max() / 2
        nearest = np.vstack(
            [one.corners[np.hypot(*(one.corners - one.near).T).argsort()[:2]] for one in footprints.values()]
        )
        self._low, self._high = nearest.min(axis=0), nearest.max(axis=0)
        self._is_mirrored = 2 * sum(one.is_mirrored for one in footprints.values()) > len(footprints)
        self._zoom = max(len(canvas) / 720, 0.75)
        self._trails: deque[tuple[float, dict[int, np.ndarray]]] = deque()
        self._background = self._drawn_background()

    def draw(self, objects: Tracks, shapes: Sequence[Shape]) -> None:
        cv2, canvas, places = opencv(), self._canvas, objects.fields["ground"]
        shapes = [shape for shape in shapes if self._is_within_reach(np.array(shape.points)).any()]
        own = self._is_within_reach(places)
        self._grow_around(np.vstack([places[own], *(shape.points for shape in shapes)]))
        now = dict(zip(objects.ids[own].tolist(), places[own], strict=True))
        self._trails.append((objects.time, now))
        while self._trails[0][0] < objects.time - TRAIL_SECONDS:
            self._trails.popleft()

        canvas[:] = self._background
        draw_shapes(canvas, [shape._replace(points=self._in_pixels(np.array(shape.points))) for shape in shapes])
        radius = round(6 * self._zoom)
        for track in now:
            path = self._in_pixels(np.array([then[track] for _, then in self._trails if track in then]))
            (x, y), colour = path[-1].tolist(), id_colour(track)
            cv2.polylines(canvas, [path], False, colour, max(radius // 3, 1), cv2.LINE_AA)
            cv2.circle(canvas, (x, y), radius, colour, cv2.FILLED, cv2.LINE_AA)
            self._write(canvas, str(track), (x + radius + 1, y - radius), colour)

    def _is_within_reach(self, points: np.ndarray) -> np.ndarray:
        return (np.abs(points - self._middle) < self._reach).all(axis=1)

    def _grow_around(self, points: np.ndarray) -> None:
        points = points[self._is_within_reach(points)]
        pixels = self._in_pixels(points)
        if (np.abs(pixels / len(self._canvas) - 0.5) > 0.5 - BORDER / 3).any():
            self._low, self._high = (
                np.minimum(self._low, points.min(axis=0)),
                np.maximum(self._high, points.max(axis=0)),
            )
            self._background = self._drawn_background()

    @property
    def _extent(self) -> float:
        return float((self._high - self._low).max()) * (1 + 2 * BORDER)

    def _in_pixels(self, points: np.ndarray) -> np.ndarray:
        shares = (points - (self._low + self._high) / 2) / self._extent * (1, -1 if self._is_mirrored else 1)
        return ((shares.clip(-8, 8) + 0.5) * len(self._canvas)).round().astype(np.int32)

    def _drawn_background(self) -> np.ndarray:
        cv2, image = opencv(), np.full_like(self._canvas, BACKGROUND)
        for footprint in self._footprints.values():
            cover = cv2.fillPoly(np.zeros_like(image), [self._in_pixels(footprint.corners)], COVERED, cv2.LINE_AA)
            image = np.maximum(image, np.minimum(cv2.add(image, cover), GRID).astype(np.uint8))
        least = self._extent / MOST_GRID_LINES
        power = 10.0 ** math.floor(math.log10(least))
        step = next(digit * power for digit in (1, 2, 5, 10) if digit * power >= least)
        first = np.round((self._low + self._high) / 2 / step) - MOST_GRID_LINES // 2
        marks = (first + np.arange(MOST_GRID_LINES + 1)[:, None]) * step + 0.0
        for (x, y), (column, row) in zip(marks, self._in_pixels(marks).tolist(), strict=True):
            cv2.line(image, (column, 0), (column, len(image)), TEXT if x == 0 else GRID)
            cv2.line(image, (0, row), (len(image), row), TEXT if y == 0 else GRID)
            self._write(image, f"x {x:.10g}", (column + 3, len(image) - 5), TEXT)
            self._write(image, f"y {y:.10g}", (3, row - 4), TEXT)
        for name, footprint in self._footprints.items():
            (width, height), _ = cv2.getTextSize(name, cv2.FONT_HERSHEY_SIMPLEX, 0.45 * self._zoom, 1)
            corner = self._in_pixels(footprint.near) - (width // 2, -height // 2)
            self._write(image, name, corner.clip((0, height), (len(image) - width, len(image))).tolist(), TEXT)
        return image

    def _write(self, image: np.ndarray, text: str, corner: Sequence[int], colour: tuple[int, int, int]) -> None:
        cv2 = opencv()
        cv2.putText(image, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.45 * self._zoom, colour, 1, cv2.LINE_AA)
