"""Drawing tracks onto frames: boxes, ids and trails."""

import colorsys
from collections import deque
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from trackweave.core.data.tracks import Tracks
from trackweave.io.frames import opencv
from trackweave.io.shape_drawing import FAR_OUTSIDE, ShapePainter

TRAIL_SECONDS = 1.0
GOLDEN_TURN = 0.618034  # steps of this size around the colour wheel keep neighbouring ids far apart
NAMED_WIDTH = 80  # a narrower box gets its id without its class, which would hide its neighbours
INK = (24, 24, 24)


@lru_cache(maxsize=1024)
def id_colour(track_id: int) -> tuple[int, int, int]:
    """The BGR colour of a track, light enough to carry dark text."""
    red, green, blue = colorsys.hsv_to_rgb(track_id * GOLDEN_TURN % 1, 0.62, 1)
    return round(255 * blue), round(255 * green), round(255 * red)


class Painter:
    """Draws the tracks of one sequence, and remembers their recent paths."""

    def __init__(self, class_names: Mapping[int, str] | None = None) -> None:
        self._class_names = {} if class_names is None else class_names
        self._trails: dict[int, deque[tuple[float, tuple[int, int]]]] = {}
        self._shapes = ShapePainter()

    def draw(self, image: np.ndarray, tracks: Tracks | np.ndarray, timestamp: float) -> np.ndarray:
        """Draw tracks with their shapes, or (M, 8) rows, into `image` itself, and return it."""
        cv2 = opencv()
        self._forget_before(timestamp - TRAIL_SECONDS)
        zoom = max(sum(image.shape[:2]) / 1500, 0.7)
        thickness = max(round(1.5 * zoom), 2)
        turned = self._shapes.draw(image, tracks, id_colour, thickness) if isinstance(tracks, Tracks) else {}
        tracks = np.asarray(tracks)
        tracks = tracks[np.argsort(tracks[:, 3])]  # what is lower in the picture is usually nearer, and goes on top
        are_fractions = (np.abs(tracks[:, :4]) <= 2).all()
        corners = tracks[:, :4] * (np.tile(image.shape[1::-1], 2) if are_fractions else 1)
        boxes = corners.clip(-FAR_OUTSIDE, FAR_OUTSIDE).round().astype(int).tolist()
        ids, classes = tracks[:, [4, 6]].T.astype(int).tolist()

        for (left, top, right, bottom), track_id in zip(boxes, ids, strict=True):
            trail = self._trails.setdefault(track_id, deque())
            trail.append((timestamp, ((left + right) // 2, (top + bottom) // 2)))
            path = np.array([point for _, point in trail], np.int32)
            cv2.polylines(image, [path], False, id_colour(track_id), thickness, cv2.LINE_AA)
            if track_id not in turned:
                cv2.rectangle(image, (left, top), (right, bottom), id_colour(track_id), thickness)
        for (left, top, right, _), track_id, class_id in zip(boxes, ids, classes, strict=True):
            has_room = right - left >= NAMED_WIDTH * zoom
            text = f"{self._class_names.get(class_id, '') if has_room else ''} {track_id}".lstrip()
            _tag(image, text, turned.get(track_id, (left - thickness // 2, top)), id_colour(track_id), zoom)
        return image

    def _forget_before(self, timestamp: float) -> None:
        for trail in self._trails.values():
            while trail and trail[0][0] < timestamp:
                trail.popleft()
        self._trails = {track_id: trail for track_id, trail in self._trails.items() if trail}


def _tag(image: np.ndarray, text: str, corner: tuple[int, int], colour: tuple[int, int, int], zoom: float) -> None:
    """Write a label that stands on `corner`, moved into view where the box has left it."""
    cv2 = opencv()
    font, scale, weight, padding = cv2.FONT_HERSHEY_SIMPLEX, 0.55 * zoom, max(round(zoom), 1), round(4 * zoom)
    (width, height), _ = cv2.getTextSize(text, font, scale, weight)
    width, height = width + 2 * padding, height + 2 * padding
    left = max(min(corner[0], image.shape[1] - width), 0)
    bottom = max(corner[1], height)
    cv2.rectangle(image, (left, bottom - height), (left + width, bottom), colour, cv2.FILLED)
    cv2.putText(image, text, (left + padding, bottom - padding), font, scale, INK, weight, cv2.LINE_AA)
