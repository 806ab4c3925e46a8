"""One picture of a whole scene: every camera's view side by side, and a map of the ground."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from trackweave.core.data.tracks import Tracks
from trackweave.core.runtime.kinds import Shape
from trackweave.io.drawing import PAPER, Painter, tag
from trackweave.io.frames import opencv
from trackweave.io.ground_map import BACKGROUND, GroundMap, footprints_by_ground

WIDEST_VIEW, NARROWEST_VIEW, WIDEST_GRID = 560, 240, 1440  # pixels
GAP = 4
SILENCE = 1.0  # seconds after which a camera has no signal, unless it is always that slow
BLANK = 56  # the grey behind boxes that have no pixels


class _Panel:
    """A camera's latest frame, with its tracks drawn."""

    def __init__(self, name: str, size: tuple[float, float], cell: np.ndarray, class_names: Mapping[int, str]) -> None:
        self._name, self._cell, self._size, self._painter = name, cell, size, Painter(class_names)
        self._time, self._interval, self._is_silent = 0.0, 0.0, False
        tag(cell, name, (0, 0), PAPER, 0.9)

    def show(self, image: np.ndarray | None, tracks: Tracks, shapes: Iterable[Shape]) -> None:
        room = np.array(self._cell.shape[1::-1])
        size = np.array(self._size if image is None else image.shape[1::-1])
        scale = (room / size).min()
        width, height = (size * scale).round().clip(1).astype(int).tolist()
        picture = np.full((height, width, 3), BLANK, np.uint8) if image is None else _shrunk(image, width, height)
        rows = np.array(tracks)
        if image is None or (rows[:, :4] > 2).any():  # the painter scales fractions itself
            rows[:, :4] *= scale
        self._painter.draw(
            picture, rows, tracks.time, [one._replace(points=scale * np.array(one.points)) for one in shapes]
        )
        left, top = (room - (width, height)) // 2
        if picture.shape != self._cell.shape:
            self._cell[:] = BACKGROUND
        self._cell[top : top + height, left : left + width] = picture
        tag(self._cell, self._name, (0, 0), PAPER, 0.9)
        self._interval = 0.0 if self._is_silent and self._interval else tracks.time - self._time
        self._time, self._is_silent = tracks.time, False

    def check_signal(self, time: float) -> None:
        if not self._is_silent and time - self._time > max(SILENCE, 2 * self._interval):
            self._cell //= 3
            tag(self._cell, f"{self._name}: no signal", (0, 0), PAPER, 0.9)
            self._is_silent = True


def _shrunk(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Halving is as smooth as averaging over areas, and many times faster at ratios that are not whole."""
    cv2 = opencv()
    while image.shape[1] > 2 * width and image.shape[0] > 1:
        image = cv2.resize(image, None, fx=0.5, fy=0.5)
    return cv2.resize(image, (width, height))


class Overview:
    """`sizes` are each camera's width and height. Cameras whose views lie far apart on the ground get a map each."""

    def __init__(
        self,
        sizes: Mapping[str, tuple[float, float]],
        homographies: Mapping[str, np.ndarray],
        class_names: Mapping[int, str],
    ) -> None:
        grounds = footprints_by_ground(homographies, sizes)
        columns = math.ceil(math.sqrt(len(sizes)))
        rows = math.ceil(len(sizes) / columns)
        width = min(WIDEST_VIEW, max(WIDEST_GRID // columns, NARROWEST_VIEW))
        height = round(width * float(np.median([down / across for across, down in sizes.values()]).clip(0.25, 2)))
        across, down = width + GAP, height + GAP
        side = (rows * down) // max(len(grounds), 1)
        self._canvas = np.full(
            (rows * down - GAP, columns * across + side * bool(grounds) - GAP, 3), BACKGROUND, np.uint8
        )
        self._panels = {}
        for index, (name, size) in enumerate(sizes.items()):
            top, left = index // columns * down, index % columns * across
            self._panels[name] = _Panel(name, size, self._canvas[top : top + height, left : left + width], class_names)
        self._maps = [
            GroundMap(footprints, self._canvas[index * side : (index + 1) * side - GAP, columns * across :])
            for index, footprints in enumerate(grounds)
        ]

    def show(self, camera: str, image: np.ndarray | None, tracks: Tracks, shapes: Iterable[Shape] = ()) -> None:
        """Take a camera's newest frame."""
        self._panels[camera].show(image, tracks, shapes)

    def draw(self, objects: Tracks, shapes: Iterable[Shape] = ()) -> np.ndarray:
        """The picture of this moment, which the next call draws over. `shapes` lie on the ground."""
        for panel in self._panels.values():
            panel.check_signal(objects.time)
        for ground in self._maps:
            ground.draw(objects, list(shapes))
        return self._canvas
