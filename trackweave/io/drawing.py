"""Drawing tracks onto frames: boxes, ids and trails; what analysis stages show; and a grid of coordinates."""

import colorsys
from collections import deque
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import product

import numpy as np

from trackweave.core.data.tracks import Tracks
from trackweave.core.runtime.kinds import Shape
from trackweave.io.frames import opencv
from trackweave.io.shape_drawing import FAR_OUTSIDE, ShapePainter

TRAIL_SECONDS = 1.0
GOLDEN_TURN = 0.618034  # steps of this size around the colour wheel keep neighbouring ids far apart
NAMED_WIDTH = 80  # a narrower box gets its id without its class, which would hide its neighbours
INK, PAPER, SHAPE_COLOUR = (24, 24, 24), (255, 255, 255), (0, 230, 255)
MOST_GRID_LINES = 20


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

    def draw(
        self, image: np.ndarray, tracks: Tracks | np.ndarray, timestamp: float, shapes: Iterable[Shape] = ()
    ) -> np.ndarray:
        """Draw tracks with their shapes, or (M, 8) rows, into `image` itself, and return it."""
        cv2 = opencv()
        self._forget_before(timestamp - TRAIL_SECONDS)
        zoom = _zoom(image)
        thickness = max(round(1.5 * zoom), 2)
        turned = self._shapes.draw(image, tracks, id_colour, thickness) if isinstance(tracks, Tracks) else {}
        if isinstance(tracks, Tracks):  # a trail stays with a track that gets another id
            self._trails |= {one.id: self._trails.pop(one.details["was"], deque()) for one in tracks.corrections}
        tracks = np.asarray(tracks)
        tracks = tracks[np.argsort(tracks[:, 3])]  # what is lower in the picture is usually nearer, and goes on top
        boxes = _in_pixels(tracks[:, :4].reshape(-1, 2), image).reshape(-1, 4).tolist()
        ids, classes = tracks[:, [4, 6]].T.astype(int).tolist()

        for (left, top, right, bottom), track_id in zip(boxes, ids, strict=True):
            trail = self._trails.setdefault(track_id, deque())
            trail.append((timestamp, ((left + right) // 2, (top + bottom) // 2)))
            path = np.array([point for _, point in trail], np.int32)
            path = cv2.approxPolyDP(path, thickness / 3, False)  # smooth joints are dear, and most hide in the line
            cv2.polylines(image, [path], False, id_colour(track_id), thickness, cv2.LINE_AA)
            if track_id not in turned:
                cv2.rectangle(image, (left, top), (right, bottom), id_colour(track_id), thickness)
        for (left, top, right, _), track_id, class_id in zip(boxes, ids, classes, strict=True):
            has_room = right - left >= NAMED_WIDTH * zoom
            text = f"{self._class_names.get(class_id, '') if has_room else ''} {track_id}".lstrip()
            tag(image, text, turned.get(track_id, (left - thickness // 2, top)), id_colour(track_id), zoom)
        draw_shapes(image, shapes)
        return image

    def _forget_before(self, timestamp: float) -> None:
        for trail in self._trails.values():
            while trail and trail[0][0] < timestamp:
                trail.popleft()
        self._trails = {track_id: trail for track_id, trail in self._trails.items() if trail}


def draw_shapes(image: np.ndarray, shapes: Iterable[Shape]) -> None:
    """A line's label stands on its first point, an area's on its top left, and a single point's hangs below it."""
    cv2, zoom = opencv(), _zoom(image)
    placed = [(shape, _in_pixels(np.reshape(shape.points, (-1, 2)), image)) for shape in shapes if len(shape.points)]
    for shape, points in placed:
        for colour, thickness in ((INK, 5), (SHAPE_COLOUR, 3)) if len(points) > 1 else ():
            cv2.polylines(image, [points], shape.closed, colour, round(thickness * zoom), cv2.LINE_AA)
    for shape, points in placed:
        x, y = points[points.sum(axis=1).argmin() if shape.closed else 0].tolist()
        if shape.label and len(points) > 1:
            tag(image, shape.label, (x, min(y, len(image))), SHAPE_COLOUR, 1.2 * zoom)
        elif shape.label:
            tag(image, shape.label, (x, y + round(20 * zoom)), PAPER, 0.85 * zoom)


def draw_grid(image: np.ndarray) -> None:
    """Lines at round coordinates, numbered along the edges and where every other one meets another."""
    cv2, zoom, (height, width) = opencv(), 0.7 * _zoom(image), image.shape[:2]
    steps = (digit * 10**power for power in range(1, 6) for digit in (1, 2, 5))
    step = next(step for step in steps if step * MOST_GRID_LINES >= max(width, height) and step > 60 * zoom)
    for offset, colour in ((1, INK), (0, PAPER)):
        for lines in (image[offset::step], image[:, offset::step]):
            lines[:] = (lines + np.array(colour)) // 2
    for x in range(step, width, step):
        tag(image, str(x), (x, 0), PAPER, zoom)
    for y in range(step, height, step):
        tag(image, str(y), (0, y), PAPER, zoom)
    for x, y in product(range(2 * step, width - step, 2 * step), range(2 * step, height, 2 * step)):
        tag(image, f"{x},{y}", (x, y), PAPER, zoom)
        cv2.circle(image, (x, y), round(4 * zoom), SHAPE_COLOUR, cv2.FILLED, cv2.LINE_AA)


def _zoom(image: np.ndarray) -> float:
    return max(sum(image.shape[:2]) / 1500, 0.7)


def _in_pixels(points: np.ndarray, image: np.ndarray) -> np.ndarray:
    are_fractions = (np.abs(points) <= 2).all()
    return (points * (image.shape[1::-1] if are_fractions else 1)).clip(-FAR_OUTSIDE, FAR_OUTSIDE).round().astype("i4")


def tag(image: np.ndarray, text: str, corner: tuple[int, int], colour: tuple[int, int, int], zoom: float) -> None:
    """Write a label that stands on `corner`, moved into view where the box has left it."""
    label = _label(text, colour, zoom)
    height, width, _ = label.shape
    left, top = max(min(corner[0], image.shape[1] - width), 0), max(corner[1] + 1 - height, 0)
    place = image[top : top + height, left : left + width]
    place[:] = label[: place.shape[0], : place.shape[1]]


@lru_cache(maxsize=1024)
def _label(text: str, colour: tuple[int, int, int], zoom: float) -> np.ndarray:
    """Most labels last for many frames, and copying one is much quicker than setting its type."""
    cv2 = opencv()
    font, scale, weight, padding = cv2.FONT_HERSHEY_SIMPLEX, 0.55 * zoom, max(round(zoom), 1), round(4 * zoom)
    (width, height), _ = cv2.getTextSize(text, font, scale, weight)
    label = np.full((height + 2 * padding + 1, width + 2 * padding + 1, 3), colour, np.uint8)
    return cv2.putText(label, text, (padding, height + padding), font, scale, INK, weight, cv2.LINE_AA)
